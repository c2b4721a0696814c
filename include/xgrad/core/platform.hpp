// All that is particular to a compiler or an operating system. Elsewhere there are only `gnu::`
// attributes and `#pragma GCC`, which other compilers ignore.
//
// The system's headers would bring a host thousands of names, so the few functions needed are
// declared here under private ones. The part for files does include some, and so is read only
// where XGRAD_PLATFORM_FILES is defined, which io/bytes.hpp does.
#ifndef XGRAD_PLATFORM_INCLUDED
#define XGRAD_PLATFORM_INCLUDED

// ---- The compiler

#if __cplusplus < 202002L
#error "xgrad needs C++20: compile with -std=c++20"
#endif

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "xgrad needs IEEE arithmetic: add -fno-fast-math for the files that include it"
#endif

#ifndef __cpp_exceptions
#error "xgrad reports errors by exceptions: add -fexceptions for the files that include it"
#endif

// On Windows, g++ has two faults that only flags avoid. It spills AVX registers with aligned moves
// to a stack that it does not align. And a caller counts on the registers that its own copy of an
// inline function leaves alone, though the linker may keep another file's, which gives wrong
// results.
#if defined(__MINGW64__) && !defined(__clang__) && !defined(XGRAD_MINGW_FLAGS)
#error "MinGW's g++ needs -fno-ipa-ra -Wa,-mbig-obj,-muse-unaligned-vector-move -DXGRAD_MINGW_FLAGS"
#endif

#include <xgrad/core/version.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

// Without optimisation, GCC makes two intrinsics macros that xsimd 8 does not compile with.
#if defined(__AVX512BW__) && !defined(__clang__) && !defined(__OPTIMIZE__)
#define XGRAD_BROKEN_BLENDS
#endif

// GCC 12 warns of uninitialised values inside its own AVX-512 intrinsics.
#ifdef __clang__
#define XGRAD_IGNORE_UNINITIALIZED
#else
#define XGRAD_IGNORE_UNINITIALIZED                        \
    _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
        _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#endif

// Whatever holds or calls SIMD code sits in an inline namespace of this name, so that the linker
// cannot merge the kernels of files built for different instruction sets.
#if defined(__AVX512BW__) && defined(__AVX512DQ__)
#define XGRAD_ISA avx512
#elif defined(__AVX512F__)
#define XGRAD_ISA avx512f
#elif defined(__AVX2__) && defined(__FMA__)
#define XGRAD_ISA avx2_fma
#elif defined(__AVX2__)
#define XGRAD_ISA avx2
#elif defined(__AVX__) && defined(__FMA__)
#define XGRAD_ISA avx_fma
#elif defined(__AVX__)
#define XGRAD_ISA avx
#elif defined(__SSE4_2__)
#define XGRAD_ISA sse4_2
#elif defined(__SSE4_1__)
#define XGRAD_ISA sse4_1
#elif defined(__SSSE3__)
#define XGRAD_ISA ssse3
#elif defined(__SSE3__)
#define XGRAD_ISA sse3
#elif defined(__SSE2__)
#define XGRAD_ISA sse2
#elif defined(__ARM_NEON)
#define XGRAD_ISA neon
#else
#define XGRAD_ISA other_isa
#endif

// For what must be inlined to be fast. In a debug build that would only slow the compiler.
#ifdef __OPTIMIZE__
#define XGRAD_INLINE gnu::always_inline
#else
#define XGRAD_INLINE
#endif

#define XGRAD_QUOTE_TOKEN(x) #x
#define XGRAD_QUOTE(x) XGRAD_QUOTE_TOKEN(x)

// A lambda takes no attribute in C++20's own syntax.
#define XGRAD_LAMBDA(attribute) __attribute__((attribute))

#define XGRAD_PREFETCH(...) __builtin_prefetch(__VA_ARGS__)
#define XGRAD_IS_CONSTANT(x) (__builtin_constant_p(x) != 0)
#define XGRAD_PRODUCT_OVERFLOWS(a, b, product) __builtin_mul_overflow(a, b, product)
#define XGRAD_SHUFFLE(...) __builtin_shufflevector(__VA_ARGS__)

/// Ends the declaration of a function that is the C symbol `name` of another library.
// NOLINTNEXTLINE(bugprone-macro-parentheses): strings are joined
#define XGRAD_SYMBOL(name) __asm__(XGRAD_QUOTE(__USER_LABEL_PREFIX__) name) XGRAD_VISIBLE

#ifdef _WIN32
#define XGRAD_VISIBLE
#define XGRAD_EXPORT gnu::dllexport
#else
#define XGRAD_VISIBLE __attribute__((visibility("default")))
#define XGRAD_EXPORT gnu::visibility("default")
#endif

#if defined(_LIBCPP_VERSION)
#define XGRAD_STANDARD_LIBRARY "libc++ ABI " XGRAD_QUOTE(_LIBCPP_ABI_VERSION)
#elif defined(_GLIBCXX_DEBUG)
#define XGRAD_STANDARD_LIBRARY "debug libstdc++ ABI " XGRAD_QUOTE(_GLIBCXX_USE_CXX11_ABI)
#else
#define XGRAD_STANDARD_LIBRARY "libstdc++ ABI " XGRAD_QUOTE(_GLIBCXX_USE_CXX11_ABI)
#endif

#ifndef _WIN32
#define XGRAD_C_LIBRARY ""
#elif defined(_UCRT)
#define XGRAD_C_LIBRARY " on UCRT"
#else
#define XGRAD_C_LIBRARY " on MSVCRT"
#endif

namespace xg::detail::platform {

/// Whether arguments on the stack lie closer than a word apart.
#if defined(__APPLE__) && defined(__aarch64__)
inline constexpr bool packs_arguments = true;
#else
inline constexpr bool packs_arguments = false;
#endif

/// OpenBLAS's own functions, which are null with any other BLAS or where that cannot be told.
#ifdef __ELF__
[[gnu::weak]] char* openblas_configuration() XGRAD_SYMBOL("openblas_get_config");
[[gnu::weak]] int openblas_thread_count() XGRAD_SYMBOL("openblas_get_num_threads");
[[gnu::weak]] int openblas_threading() XGRAD_SYMBOL("openblas_get_parallel");
#else
inline char* (*openblas_configuration)() = nullptr;
inline int (*openblas_thread_count)() = nullptr;
inline int (*openblas_threading)() = nullptr;
#endif

/// While it lives, this thread takes denormal numbers for zeros, which are quick.
class NoDenormals {
public:
    NoDenormals() { set(before_ | flags); }
    NoDenormals(const NoDenormals&) = delete;
    NoDenormals& operator=(const NoDenormals&) = delete;
    ~NoDenormals() { set(before_); }

private:
#ifdef __SSE2__
    static constexpr unsigned flags = 0x8040;
    static void set(unsigned mode) { _mm_setcsr(mode); }
    unsigned before_ = _mm_getcsr();
#elif defined(__aarch64__)
    static constexpr std::uint64_t flags = 1 << 24;
    static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
    std::uint64_t before_ = [] {
        std::uint64_t mode = 0;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }();
#else
    static constexpr unsigned flags = 0;
    static void set(unsigned /*mode*/) {}
    unsigned before_ = 0;
#endif
};

}  // namespace xg::detail::platform

// ---- The process

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif
#ifndef _WIN32
#include <pthread.h>
#endif

namespace xg::detail::platform {

/// False also where that cannot be told.
inline bool has_never_had_threads() {
#if __has_include(<sys/single_threaded.h>)
    return __libc_single_threaded != 0;
#else
    return false;
#endif
}

#ifdef __linux__
int advise(void* start, std::size_t bytes, int advice) noexcept XGRAD_SYMBOL("madvise");
#endif

/// Asks for huge pages within a large block, which saves page faults and misses of the TLB.
inline void advise_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
    constexpr int madv_hugepage = 14;
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    if (std::align(huge_page, huge_page, block, bytes) != nullptr) {
        advise(block, bytes / huge_page * huge_page, madv_hugepage);
    }
#endif
}

using Hook = void (*)();

inline bool at_fork([[maybe_unused]] Hook before, [[maybe_unused]] Hook in_parent,
                    [[maybe_unused]] Hook in_child) {
#ifdef _WIN32
    return true;
#else
    return ::pthread_atfork(before, in_parent, in_child) == 0;
#endif
}

}  // namespace xg::detail::platform

// The modules of a process, its program and its shared libraries, must agree on one variable.
#if defined(__ELF__) && defined(__LP64__)

// The dynamic linker does not do it for them: -fvisibility=hidden, a version script, or a program
// that calls dlopen and was linked without -rdynamic each leave a module with a copy of its own.
// So every module carries an ELF note that points at its copy, and all use that of the module
// which was loaded first. Notes stay in the program headers whatever is hidden or stripped.

#define XGRAD_PER_MODULE gnu::visibility("hidden")

/// Gives a `XGRAD_PER_MODULE` variable the name by which the note knows it.
#define XGRAD_NOTED asm("xgrad_process")

namespace xg::detail::platform::elf {

struct Segment {
    std::uint32_t type, flags;
    std::uint64_t offset, address, physical_address, file_size, size, alignment;
};

struct Module {
    std::uintptr_t base;
    const char* name;  // empty for the program
    const Segment* segments;
    std::uint16_t segment_count;
};

struct NoteHeader {
    std::uint32_t name_size, content_size, type;
};

int for_each_module(int (*visit)(Module*, std::size_t, void*), void* data) asm("dl_iterate_phdr");

/// Weak, so that it needs no -ldl. A process without it cannot unload anything either.
[[gnu::weak]] void* open_module(const char* name, int flags) asm("dlopen");

/// The variable that a module's note points at, or null.
inline void* noted_variable(const Module& module) {
    constexpr std::uint32_t note_segment = 4;
    constexpr std::uint32_t name_size = sizeof(XGRAD_INTERFACE);
    for (std::size_t i = 0; i < module.segment_count; ++i) {
        const Segment& segment = module.segments[i];
        const std::size_t unit = segment.alignment == 8 ? 8 : 4;
        const auto padded = [unit](std::size_t size) { return (size + unit - 1) / unit * unit; };
        for (std::size_t at = 0;
             segment.type == note_segment && at + sizeof(NoteHeader) <= segment.size;) {
            auto* const note = reinterpret_cast<char*>(module.base + segment.address + at);
            NoteHeader header{};
            std::memcpy(&header, note, sizeof(header));
            const std::size_t content = padded(sizeof(header) + header.name_size);
            if (header.name_size == name_size &&
                std::memcmp(note + sizeof(header), XGRAD_INTERFACE, name_size) == 0) {
                std::int32_t distance = 0;
                std::memcpy(&distance, note + content, sizeof(distance));
                return note + content + distance;
            }
            at += content + padded(header.content_size);
        }
    }
    return nullptr;
}

}  // namespace xg::detail::platform::elf

namespace xg::detail::platform {

/// The first module's copy of the `XGRAD_NOTED` variable. If that is a library other than the
/// caller's, it is kept loaded from now on.
[[XGRAD_PER_MODULE]] inline void* first_copy(void* own) {
    asm(".pushsection .note.xgrad, \"a\", %note\n"
        ".balign 4\n"
        ".long 3f - 2f, 4, 1\n"
        "2: .asciz \"" XGRAD_INTERFACE
        "\"\n"
        "3: .balign 4\n"
        ".long xgrad_process - .\n"
        ".popsection");
    struct Found {
        void* copy = nullptr;
        const char* module = "";
    } found;
    elf::for_each_module(
        [](elf::Module* module, std::size_t /*size*/, void* result) {
            void* const copy = elf::noted_variable(*module);
            *static_cast<Found*>(result) = {copy, module->name};
            return copy != nullptr ? 1 : 0;
        },
        &found);
    if (found.copy == nullptr || found.copy == own) {  // a linker script may have dropped notes
        return own;
    }
    if (*found.module != '\0' && elf::open_module != nullptr) {
        constexpr int lazy = 1;  // RTLD_LAZY. The handle is never closed.
        elf::open_module(found.module, lazy);
    }
    return found.copy;
}

}  // namespace xg::detail::platform

#elif defined(_WIN32)

#define XGRAD_PER_MODULE
#define XGRAD_NOTED

namespace xg::detail::platform::win32 {

using Word = unsigned long;

Word process_id() XGRAD_SYMBOL("GetCurrentProcessId");
Word thread_id() XGRAD_SYMBOL("GetCurrentThreadId");
void* open_thread(Word access, int inherited, Word id) XGRAD_SYMBOL("OpenThread");
Word wait_for(void* handle, Word milliseconds) XGRAD_SYMBOL("WaitForSingleObject");
int close(void* handle) XGRAD_SYMBOL("CloseHandle");
void lock(void** slim_lock) XGRAD_SYMBOL("AcquireSRWLockExclusive");
void unlock(void** slim_lock) XGRAD_SYMBOL("ReleaseSRWLockExclusive");
void* shared_memory(std::intptr_t file, void* security, Word protection, Word high, Word low,
                    const char* name) XGRAD_SYMBOL("CreateFileMappingA");
void* map(void* memory, Word access, Word high, Word low, std::size_t bytes)
    XGRAD_SYMBOL("MapViewOfFile");
int find_module(Word flags, const void* address, void** module) XGRAD_SYMBOL("GetModuleHandleExW");

}  // namespace xg::detail::platform::win32

namespace xg::detail::platform {

/// The copy of the first module to ask, which stays loaded from then on. Its address is kept in
/// memory that is named for the process.
inline void* first_copy(void* own) {
    constexpr win32::Word read_and_write = 4;
    constexpr win32::Word writable = 2;
    constexpr win32::Word pinned_by_address = 5;
    const std::string name = "Local\\" XGRAD_INTERFACE
                             " with " XGRAD_STANDARD_LIBRARY XGRAD_C_LIBRARY " in " +
                             std::to_string(win32::process_id());
    auto* const slot = static_cast<std::atomic<void*>*>(win32::map(
        win32::shared_memory(-1, nullptr, read_and_write, 0, sizeof(void*), name.c_str()), writable,
        0, 0, sizeof(void*)));
    void* first = nullptr;
    if (slot != nullptr && !slot->compare_exchange_strong(first, own)) {
        return first;
    }
    win32::find_module(pinned_by_address, own, &first);
    return own;
}

}  // namespace xg::detail::platform

#else  // the linker is relied on

#define XGRAD_PER_MODULE gnu::visibility("default")
#define XGRAD_NOTED

namespace xg::detail::platform {

inline void* first_copy(void* own) {
    return own;
}

}  // namespace xg::detail::platform

#endif

namespace xg::detail::platform {

#ifdef _WIN32

/// One that can be constant-initialised, as MinGW's `std::mutex` cannot.
class Mutex {
public:
    void lock() { win32::lock(&slim_lock_); }
    void unlock() { win32::unlock(&slim_lock_); }

private:
    void* slim_lock_ = nullptr;
};

// MinGW frees a thread's variables before it runs their destructors. So a state lies on the heap
// and is never destroyed: once its thread has ended, it passes to a new one.

template <class State>
State& thread_state() {
    struct Held {
        void* thread;
        State state{};
    };
    constexpr win32::Word synchronize = 0x100000;
    static constinit thread_local Held* own = nullptr;
    static constinit Mutex mutex;
    static auto& all = *new std::vector<Held*>;
    if (own == nullptr) {
        void* const self = win32::open_thread(synchronize, 0, win32::thread_id());
        const std::lock_guard lock(mutex);
        for (Held* held : all) {
            if (own == nullptr && win32::wait_for(held->thread, 0) == 0) {
                win32::close(std::exchange((own = held)->thread, self));
            }
        }
        own = own != nullptr ? own : all.emplace_back(new Held{self});
    }
    return own->state;
}

template <class Guard>
void hold_with_thread_state() {
    new Guard;
}

#else

using Mutex = std::mutex;

/// The calling thread's own, which has no destructor.
template <class State>
[[XGRAD_PER_MODULE]] State& thread_state() {
    static constinit thread_local State state;
    return state;
}

/// Makes a guard that lives as long as that state is in use. Call it once for each state.
template <class Guard>
void hold_with_thread_state() {
    thread_local const Guard guard;
}

#endif

}  // namespace xg::detail::platform

#endif

// ---- Files and plug-ins. A call that fails throws `std::system_error`.
#if defined(XGRAD_PLATFORM_FILES) && !defined(XGRAD_PLATFORM_FILES_INCLUDED)
#define XGRAD_PLATFORM_FILES_INCLUDED

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>

#ifndef _WIN32
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace xg::detail::platform {

using Path = std::filesystem::path;

/// An open file or library, which its last copy closes.
using Handle = std::shared_ptr<void>;

#ifdef _WIN32

namespace win32 {

struct Position {
    std::uintptr_t status = 0;
    std::uintptr_t count = 0;
    std::uint64_t offset;
    void* event = nullptr;
};

Word last_error() XGRAD_SYMBOL("GetLastError");
void* open(const wchar_t* path, Word access, Word sharing, void* security, Word creation,
           Word flags, void* model) XGRAD_SYMBOL("CreateFileW");
int facts_of(void* file, Word* facts) XGRAD_SYMBOL("GetFileInformationByHandle");
int size(void* file, std::uint64_t* bytes) XGRAD_SYMBOL("GetFileSizeEx");
int read(void* file, void* to, Word bytes, Word* done, Position* at) XGRAD_SYMBOL("ReadFile");
int write(void* file, const void* from, Word bytes, Word* done, Position* at)
    XGRAD_SYMBOL("WriteFile");
int flush(void* file) XGRAD_SYMBOL("FlushFileBuffers");
int move(const wchar_t* from, const wchar_t* to, Word flags) XGRAD_SYMBOL("MoveFileExW");
void* load(const wchar_t* path, void* reserved, Word flags) XGRAD_SYMBOL("LoadLibraryExW");
int unload(void* library) XGRAD_SYMBOL("FreeLibrary");
void* symbol(void* library, const char* name) XGRAD_SYMBOL("GetProcAddress");

inline void require(bool succeeded) {
    if (!succeeded) {
        throw std::system_error(static_cast<int>(last_error()), std::system_category());
    }
}

/// Others may read, write, rename or delete the file meanwhile.
inline Handle open_shared(const Path& path, Word access, Word creation) {
    constexpr Word folders_too = 0x2000000;
    void* const file = open(path.c_str(), access, 7, nullptr, creation, folders_too, nullptr);
    require(reinterpret_cast<std::intptr_t>(file) != -1);
    return {file, close};
}

}  // namespace win32

inline Handle open_to_read(const Path& path) {
    return win32::open_shared(path, 0x80000000, 3);
}

inline std::optional<std::uint64_t> regular_size(const Handle& file) {
    std::array<win32::Word, 13> facts{};  // the first has the attributes
    constexpr win32::Word is_folder = 16;
    if (win32::facts_of(file.get(), facts.data()) == 0 || (facts[0] & is_folder) != 0) {
        return std::nullopt;
    }
    std::uint64_t bytes = 0;
    win32::require(win32::size(file.get(), &bytes) != 0);
    return bytes;
}

inline std::size_t read_some(const Handle& file, std::uint64_t offset, std::span<std::byte> to) {
    constexpr win32::Word at_end = 38;
    win32::Position at{.offset = offset};
    win32::Word done = 0;
    win32::require(
        win32::read(file.get(), to.data(), static_cast<win32::Word>(to.size()), &done, &at) != 0 ||
        win32::last_error() == at_end);
    return done;
}

inline void require_writable(const Path& path) {
    win32::open_shared(path, 0x40000000, 3);
}

inline Handle create_for(const Path& path, const Path& /*target*/) {
    return std::filesystem::exists(path) ? nullptr : win32::open_shared(path, 0x40000000, 1);
}

inline std::size_t write_some(const Handle& file, std::span<const std::byte> from) {
    win32::Word done = 0;
    win32::require(win32::write(file.get(), from.data(), static_cast<win32::Word>(from.size()),
                                &done, nullptr) != 0);
    return done;
}

// A file that is open cannot be replaced, but it can be renamed, and then deleted.
inline void put_in_place(Handle file, const Path& path, const Path& target) {
    win32::require(win32::flush(file.get()) != 0);
    file = nullptr;
    const auto moves = [](const Path& from, const Path& to) {
        constexpr win32::Word replacing_at_once = 9;
        return win32::move(from.c_str(), to.c_str(), replacing_at_once) != 0;
    };
    if (moves(path, target)) {
        return;
    }
    const Path aside = Path(path).replace_extension(".old");
    const bool is_aside = moves(target, aside);
    if (!moves(path, target)) {
        const auto error = static_cast<int>(win32::last_error());
        if (is_aside) {
            moves(aside, target);
        }
        throw std::system_error(error, std::system_category());
    }
    std::error_code ignored;
    std::filesystem::remove(aside, ignored);
}

inline unsigned long process_id() {
    return win32::process_id();
}

inline Handle open_library(const Path& path) {
    constexpr win32::Word with_its_neighbours = 8;
    void* const library =
        win32::load(absolute(path).make_preferred().c_str(), nullptr, with_its_neighbours);
    win32::require(library != nullptr);
    return {library, win32::unload};
}

inline void* symbol_of(const Handle& library, const char* name) {
    return win32::symbol(library.get(), name);
}

#else

namespace posix {

inline void require(bool succeeded) {
    if (!succeeded) {
        throw std::system_error(errno, std::generic_category());
    }
}

inline int number_of(const Handle& file) {
    return *static_cast<int*>(file.get());
}

/// Null if it fails.
inline Handle open(const Path& path, int flags, int mode = 0) {
    const std::shared_ptr<int> number(new int(-1), [](const int* own) {
        const int error = errno;
        ::close(*own);
        delete own;
        errno = error;
    });
    return (*number = ::open(path.c_str(), flags | O_CLOEXEC, mode)) >= 0 ? number : nullptr;
}

inline std::size_t uninterrupted(auto call) {
    for (;;) {
        if (const auto done = call(); done >= 0) {
            return static_cast<std::size_t>(done);
        }
        require(errno == EINTR);
    }
}

}  // namespace posix

/// It does not wait for a pipe's writer.
inline Handle open_to_read(const Path& path) {
    Handle file = posix::open(path, O_RDONLY | O_NONBLOCK);
    posix::require(file != nullptr);
    return file;
}

/// Nothing for a folder, a pipe or a device.
inline std::optional<std::uint64_t> regular_size(const Handle& file) {
    struct stat status{};
    posix::require(::fstat(posix::number_of(file), &status) == 0);
    return S_ISREG(status.st_mode) ? std::optional<std::uint64_t>(status.st_size) : std::nullopt;
}

/// Returns 0 at the file's end. Threads may read one file at once.
inline std::size_t read_some(const Handle& file, std::uint64_t offset, std::span<std::byte> to) {
    return posix::uninterrupted([&] {
        return ::pread(posix::number_of(file), to.data(), to.size(), static_cast<off_t>(offset));
    });
}

inline void require_writable(const Path& path) {
    posix::require(::access(path.c_str(), W_OK) == 0);
}

/// A new file that is to replace `target`, with its owner and mode. Null if `path` is taken.
inline Handle create_for(const Path& path, const Path& target) {
    struct stat old{};
    const bool exists = ::stat(target.c_str(), &old) == 0;
    posix::require(exists || errno == ENOENT);
    Handle file = posix::open(path, O_WRONLY | O_CREAT | O_EXCL, exists ? 0600 : 0666);
    posix::require(file != nullptr || errno == EEXIST);
    if (file && exists) {  // as far as we may; some file systems have neither owners nor modes
        [[maybe_unused]] const int owned = ::fchown(posix::number_of(file), old.st_uid, old.st_gid);
        ::fchmod(posix::number_of(file), old.st_mode & 0777);
    }
    return file;
}

inline std::size_t write_some(const Handle& file, std::span<const std::byte> from) {
    return posix::uninterrupted(
        [&] { return ::write(posix::number_of(file), from.data(), from.size()); });
}

/// Renames the file at `path` over `target`, once it is on the disk.
// NOLINTNEXTLINE(performance-unnecessary-value-param): Windows must close it first
inline void put_in_place(Handle file, const Path& path, const Path& target) {
    const Handle folder = posix::open(target.parent_path() / ".", O_RDONLY);
    posix::require(::fsync(posix::number_of(file)) == 0 || errno == EINVAL);
    posix::require(std::rename(path.c_str(), target.c_str()) == 0);
    if (folder) {
        ::fsync(posix::number_of(folder));
    }
}

inline unsigned long process_id() {
    return static_cast<unsigned long>(::getpid());
}

/// The path is not searched for. It throws a plain `std::runtime_error`.
inline Handle open_library(const Path& path) {
    void* const library = ::dlopen((Path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        throw std::runtime_error(::dlerror());
    }
    return {library, ::dlclose};
}

inline void* symbol_of(const Handle& library, const char* name) {
    return ::dlsym(library.get(), name);
}

#endif

}  // namespace xg::detail::platform

#endif
