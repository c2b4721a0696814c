// The platform without a GPU. It is stricter than a real one: host code that touches device memory
// crashes, new memory holds NaNs, and a write beside a block or a call that CUDA refuses is fatal.
#include "emulator.hpp"

#include <platform.hpp>
#include <xgrad/core/errors.hpp>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <vector>

namespace xg::detail::cuda::platform {
namespace {

constexpr std::size_t capacity = std::size_t{1} << 35;
constexpr std::size_t margin = 256;
constexpr std::size_t largest_poisoned = std::size_t{1} << 26;

struct Memory {
    char* base = static_cast<char*>(
        ::mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    std::size_t used = 0;
    std::map<const char*, std::size_t> live;
    std::multimap<std::size_t, char*> free;
    std::mutex mutex;
};

/// Opens the device's memory while it lives.
class Access {
public:
    Access() { ::mprotect(memory().base, memory().used, PROT_READ | PROT_WRITE); }
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access() { ::mprotect(memory().base, memory().used, PROT_NONE); }

    static Memory& memory() {
        static Memory& instance = *new Memory;
        return instance;
    }

    void require(const void* start, std::size_t bytes) const {
        const auto* first = static_cast<const char*>(start);
        auto block = memory().live.upper_bound(first);
        if (bytes == 0 || block == memory().live.begin() ||
            (--block, first + bytes > block->first + block->second)) {
            emulator::die("a range is empty, or is not within one block of device memory");
        }
    }

private:
    std::lock_guard<std::mutex> lock_{memory().mutex};
};

}  // namespace

int architecture() {
    return 90;
}

void* allocate(std::size_t bytes) {
    const Access access;
    Memory& memory = Access::memory();
    char* block = memory.base + memory.used + margin;
    if (const auto reused = memory.free.find(bytes); reused != memory.free.end()) {
        block = memory.free.extract(reused).mapped();
    } else if (bytes + 3 * margin > capacity - memory.used) {
        fail<DeviceError>({"CUDA: an allocation failed: out of memory"});
    } else {
        memory.used += (bytes / margin + 3) * margin;
        ::mprotect(memory.base, memory.used, PROT_READ | PROT_WRITE);
    }
    std::memset(block - margin, 0xff, margin + std::min(bytes, largest_poisoned));
    std::memset(block + bytes, 0xff, margin);
    memory.live[block] = bytes;
    ++emulator::controls().live_blocks;
    return block;
}

void release(void* memory) noexcept {
    const Access access;
    access.require(memory, 1);
    auto* block = static_cast<char*>(memory);
    const std::size_t bytes = Access::memory().live.extract(block).mapped();
    if (std::count(block - margin, block, '\xff') +
            std::count(block + bytes, block + bytes + margin, '\xff') !=
        2 * margin) {
        emulator::die("a kernel wrote beside a block");
    }
    std::memset(block, 0xff, std::min(bytes, largest_poisoned));
    Access::memory().free.emplace(bytes, block);
    --emulator::controls().live_blocks;
}

void upload(void* to, const void* host, std::size_t bytes) {
    const std::vector<char> staged(static_cast<const char*>(host),
                                   static_cast<const char*>(host) + bytes);
    const Access access;
    access.require(to, bytes);
    std::memcpy(to, staged.data(), bytes);
}

void download(void* host, const void* from, std::size_t bytes) {
    const Access access;
    access.require(from, bytes);
    std::memcpy(host, from, bytes);
    ++emulator::controls().waits;
}

Kernel load(const std::string& image, const std::string& source) {
    if (!image.starts_with("\177ELF")) {
        emulator::die("NVRTC's image is no cubin");
    }
    const std::string text =
        source +
        R"(extern "C" void call(const void*, const void* p) { statement(*static_cast<const Parameter*>(p)); })";
    const std::string name = join({EMULATED_KERNELS "/", std::hash<std::string>{}(text), ".so"});
    if (!std::filesystem::exists(name)) {
        const std::string own = join({name, ::getpid()});
        std::filesystem::create_directories(EMULATED_KERNELS);
        std::ofstream(own + ".cpp") << text;
        const std::string command =
            join({"'" HOST_COMPILER "' -std=c++17 -ffreestanding -ffp-contract=off -fPIC -shared "
                  "-nostdlib -include '" DIALECT "' '",
                  own, ".cpp' -o '", own, "'"});
        if (std::system(command.c_str()) != 0) {
            emulator::die("a generated kernel does not compile for the host");
        }
        std::filesystem::remove(own + ".cpp");
        std::filesystem::rename(own, name);
    }
    void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        emulator::die(::dlerror());
    }
    return {library, reinterpret_cast<decltype(Kernel::call)>(::dlsym(library, "call"))};
}

void launch(const Kernel& kernel, unsigned blocks, const void* parameter) {
    if (blocks == 0 || blocks > 0x7fffffff) {
        emulator::die("invalid configuration argument");
    }
    const Access access;
    ++emulator::controls().launches;
    emulator::run_grid(blocks, [&] { kernel.call(kernel.entry, parameter); });
}

/// It adds one term after the other, which is the least accurate order that cuBLAS could take.
template <class T>
static void multiply(const Access& access, bool transpose_a, bool transpose_b, int m, int n, int k,
                     const T* a, int lda, const T* b, int ldb, T beta, T* c, int ldc) {
    const auto require = [&](const T* matrix, int rows, int cols, int leading) {
        if (rows < 1 || cols < 1 || leading < rows) {
            emulator::die("gemm: an extent or a leading dimension has an illegal value");
        }
        access.require(matrix, (static_cast<std::size_t>(cols - 1) * leading + rows) * sizeof(T));
    };
    require(a, transpose_a ? k : m, transpose_a ? m : k, lda);
    require(b, transpose_b ? n : k, transpose_b ? k : n, ldb);
    require(c, m, n, ldc);
    for (std::ptrdiff_t j = 0; j < n; ++j) {
        for (std::ptrdiff_t i = 0; i < m; ++i) {
            T sum = beta != 0 ? beta * c[i + j * ldc] : 0;
            for (std::ptrdiff_t p = 0; p < k; ++p) {
                sum += a[transpose_a ? p + i * lda : i + p * lda] *
                       b[transpose_b ? j + p * ldb : p + j * ldb];
            }
            c[i + j * ldc] = sum;
        }
    }
}

template <class T>
void gemm(bool transpose_a, bool transpose_b, int m, int n, int k, const T* a, int lda, const T* b,
          int ldb, T beta, T* c, int ldc) {
    multiply(Access(), transpose_a, transpose_b, m, n, k, a, lda, b, ldb, beta, c, ldc);
}

template void gemm(bool, bool, int, int, int, const float*, int, const float*, int, float, float*,
                   int);
template void gemm(bool, bool, int, int, int, const double*, int, const double*, int, double,
                   double*, int);

void gemm_batch(bool transpose_a, bool transpose_b, int m, int n, int k, const float* a, int lda,
                std::ptrdiff_t a_step, const float* b, int ldb, std::ptrdiff_t b_step, float* c,
                int count) {
    if (count < 1) {
        emulator::die("gemm_batch: the batch is empty");
    }
    const Access access;
    for (std::ptrdiff_t i = 0; i < count; ++i) {
        multiply(access, transpose_a, transpose_b, m, n, k, a + i * a_step, lda, b + i * b_step,
                 ldb, 0.0F, c + i * m * n, m);
    }
}

}  // namespace xg::detail::cuda::platform
