// The memory pool behind every buffer and graph node, and its statistics.
#pragma once

#include <xgrad/core/config.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

// Declared here, since <sys/mman.h> would define macros such as MAP_TYPE.
#if defined(__linux__) && defined(__GLIBC__)
// NOLINTNEXTLINE(readability-redundant-declaration)
extern "C" int madvise(void* /*start*/, std::size_t /*bytes*/, int /*advice*/) noexcept;
#endif

#if defined(__SANITIZE_ADDRESS__)
#define XGRAD_UNDER_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define XGRAD_UNDER_ASAN
#endif
#endif
#ifdef XGRAD_UNDER_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace xg {

/// What the pool holds, over all threads.
struct MemoryStats {
    std::size_t live_bytes = 0;          ///< in use by arrays and graphs
    std::size_t peak_bytes = 0;          ///< the most in use since `reset_peak_memory`
    std::size_t cached_bytes = 0;        ///< free, and kept for reuse
    std::size_t system_allocations = 0;  ///< blocks ever taken from the system
};

// Freed blocks wait in lists by size class. Small ones stay with the thread that freed them, so
// the common case takes no lock; the rest are shared. Both levels are constant-initialised and
// never destroyed, which lets arrays outlive their thread or main.
namespace detail::pool {

inline constexpr std::align_val_t alignment{64};
inline constexpr std::size_t shared_cap = std::size_t{1} << 30;
inline constexpr std::size_t local_cap = std::size_t{8} << 20;
inline constexpr std::size_t largest_local_block = std::size_t{64} << 10;

/// Blocks that outlive a training step, such as a leaf's gradient, have lists of their own.
/// Otherwise the first step would hand them its temporaries, and the second would allocate anew.
enum class Lane : std::uint8_t { passing, lasting };

/// Sizes step by 64 bytes up to 1 KiB, then by an eighth of a power of two.
constexpr std::size_t class_of(std::size_t bytes, Lane lane) {
    std::size_t step = bytes == 0 ? 1 : (bytes + 63) / 64;
    if (bytes > 1024) {
        const auto power = static_cast<std::size_t>(63 - std::countl_zero(bytes - 1));
        step = 17 + (power - 10) * 8 + (((bytes - 1) >> (power - 3)) & 7);
    }
    return 2 * step + static_cast<std::size_t>(lane);
}

inline constexpr auto class_bytes = [] {
    std::array<std::size_t, class_of(std::size_t{1} << 62, Lane::lasting) + 1> bytes{};
    for (std::size_t size_class = 0; size_class < bytes.size(); ++size_class) {
        const std::size_t step = size_class / 2;
        bytes[size_class] = step <= 16 ? step * 64 : (9 + (step - 17) % 8) << (7 + (step - 17) / 8);
    }
    return bytes;
}();

/// Tells AddressSanitizer that only the first `used` bytes of a block may be touched, or its link.
inline void* expose(void* block, [[maybe_unused]] std::size_t size_class,
                    [[maybe_unused]] std::size_t used) {
#ifdef XGRAD_UNDER_ASAN
    ASAN_POISON_MEMORY_REGION(block, class_bytes[size_class]);
    ASAN_UNPOISON_MEMORY_REGION(block, std::max(used, sizeof(void*)));
#endif
    return block;
}

/// A counter that one thread at a time writes and any thread may read.
class Counter {
public:
    std::ptrdiff_t get() const { return value_.load(std::memory_order_relaxed); }
    std::size_t bytes() const { return static_cast<std::size_t>(get()); }
    void set(std::ptrdiff_t value) { value_.store(value, std::memory_order_relaxed); }
    void add(std::size_t bytes) { set(get() + static_cast<std::ptrdiff_t>(bytes)); }
    void subtract(std::size_t bytes) { set(get() - static_cast<std::ptrdiff_t>(bytes)); }

private:
    std::atomic<std::ptrdiff_t> value_{0};
};

/// Free lists for blocks of up to `largest` bytes, linked through the blocks themselves.
template <std::size_t largest>
struct Cache {
    std::array<void*, class_of(largest, Lane::lasting) + 1> heads{};
    Counter cached;
    Counter live;

    void push(void* block, std::size_t size_class) {
        *static_cast<void**>(block) = std::exchange(heads[size_class], block);
        cached.add(class_bytes[size_class]);
        expose(block, size_class, 0);
    }

    void* pop(std::size_t size_class) {
        void* block = size_class < heads.size() ? heads[size_class] : nullptr;
        if (block != nullptr) {
            heads[size_class] = *static_cast<void**>(block);
            cached.subtract(class_bytes[size_class]);
        }
        return block;
    }

    /// Returns blocks to the system, largest first, until at most `bytes` are cached.
    void trim(std::size_t bytes) {
        for (std::size_t size_class = heads.size(); size_class-- > 0 && cached.bytes() > bytes;) {
            while (heads[size_class] != nullptr && cached.bytes() > bytes) {
                ::operator delete(pop(size_class), alignment);
            }
        }
    }
};

struct Local : Cache<largest_local_block> {
    std::size_t cap = 0;  // 0 before the thread's first allocation and after its exit
    bool enrolled = false;
    Local* next = nullptr;
};

struct Shared : Cache<shared_cap> {
    std::mutex mutex;
    std::atomic<std::ptrdiff_t> peak{0};
    std::size_t system_allocations = 0;
    Local* threads = nullptr;
};

inline constinit Shared shared;
inline constinit thread_local Local local;

/// Moves this thread's count of live bytes to the shared one. The caller holds the lock.
inline void settle() {
    shared.live.set(shared.live.get() + local.live.get());
    local.live.set(0);
}

inline void note_peak() {
    const std::ptrdiff_t live = shared.live.get() + local.live.get();
    std::ptrdiff_t peak = shared.peak.load(std::memory_order_relaxed);
    while (live > peak && !shared.peak.compare_exchange_weak(peak, live)) {
    }
}

/// Keeps a thread's cache in the shared list while the thread lives.
struct Enrolment {
    Enrolment() {
        const std::lock_guard lock(shared.mutex);
        local.next = std::exchange(shared.threads, &local);
        local.cap = local_cap;
        local.enrolled = true;
    }
    Enrolment(const Enrolment&) = delete;
    Enrolment& operator=(const Enrolment&) = delete;
    ~Enrolment() {
        const std::lock_guard lock(shared.mutex);
        Local** link = &shared.threads;
        while (*link != &local) {
            link = &(*link)->next;
        }
        *link = local.next;
        local.cap = 0;
        local.trim(0);
        settle();
    }
};

/// Takes spare tiny blocks, so that a loop which holds on to a result or two from its last round
/// does not go back to the system. The caller holds the lock.
inline void stock_up(std::size_t size_class) {
    constexpr std::size_t spare_bytes = 8192;
    const std::size_t bytes = class_bytes[size_class];
    if (bytes > 1024 || local.cached.bytes() + spare_bytes > local.cap) {
        return;
    }
    for (std::size_t left = spare_bytes / bytes; left > 0; --left) {
        if (void* block = ::operator new(bytes, alignment, std::nothrow)) {
            local.push(block, size_class);
            ++shared.system_allocations;
        }
    }
}

/// Asks for huge pages within a large block, which saves page faults and misses of the TLB.
inline void advise_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#if defined(__linux__) && defined(__GLIBC__)
    constexpr int madv_hugepage = 14;
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    if (std::align(huge_page, huge_page, block, bytes) != nullptr) {
        madvise(block, bytes / huge_page * huge_page, madv_hugepage);
    }
#endif
}

[[gnu::noinline]] inline void* allocate_shared(std::size_t bytes, std::size_t size_class) {
    if (size_class >= class_bytes.size()) {
        throw std::bad_alloc();
    }
    if (!local.enrolled) {
        thread_local const Enrolment enrolment;
    }
    const std::lock_guard lock(shared.mutex);
    void* block = shared.pop(size_class);
    if (block == nullptr) {
        block = ::operator new(class_bytes[size_class], alignment, std::nothrow);
        if (block == nullptr) {
            shared.trim(0);
            block = ::operator new(class_bytes[size_class], alignment);
        }
        ++shared.system_allocations;
        advise_huge_pages(block, bytes);
        stock_up(size_class);
    }
    shared.live.add(bytes);
    settle();
    note_peak();
    return expose(block, size_class, bytes);
}

[[gnu::noinline]] inline void deallocate_shared(void* block, std::size_t bytes,
                                                std::size_t size_class) noexcept {
    const std::lock_guard lock(shared.mutex);
    shared.live.subtract(bytes);
    settle();
    if (bytes > shared_cap) {
        ::operator delete(block, alignment);
        return;
    }
    shared.trim(shared_cap - class_bytes[size_class]);
    shared.push(block, size_class);
}

/// A block aligned to 64 bytes.
[[gnu::noinline]] inline void* allocate(std::size_t bytes, Lane lane = Lane::passing) {
    const std::size_t size_class = class_of(bytes, lane);
    void* block = local.pop(size_class);
    if (block == nullptr) {
        return allocate_shared(bytes, size_class);
    }
    local.live.add(bytes);
    note_peak();
    return expose(block, size_class, bytes);
}

[[gnu::noinline]] inline void deallocate(void* block, std::size_t bytes,
                                         Lane lane = Lane::passing) noexcept {
    const std::size_t size_class = class_of(bytes, lane);
    if (bytes > largest_local_block || local.cached.bytes() + largest_local_block > local.cap) {
        deallocate_shared(block, bytes, size_class);
        return;
    }
    local.live.subtract(bytes);
    local.push(block, size_class);
}

}  // namespace detail::pool

/// The pool's figures. `peak_bytes` is exact on one thread, and within 8 MiB per further thread.
inline MemoryStats memory_stats() {
    using detail::pool::shared;
    const std::lock_guard lock(shared.mutex);
    MemoryStats stats{shared.live.bytes(), 0, shared.cached.bytes(), shared.system_allocations};
    for (const auto* thread = shared.threads; thread != nullptr; thread = thread->next) {
        stats.live_bytes += thread->live.bytes();
        stats.cached_bytes += thread->cached.bytes();
    }
    stats.peak_bytes = std::max(stats.live_bytes, static_cast<std::size_t>(shared.peak.load()));
    return stats;
}

/// Restarts `peak_bytes` from what is live now.
inline void reset_peak_memory() {
    detail::pool::shared.peak.store(static_cast<std::ptrdiff_t>(memory_stats().live_bytes));
}

/// Returns cached blocks to the system: the shared ones and the calling thread's own.
inline void release_memory() {
    const std::lock_guard lock(detail::pool::shared.mutex);
    detail::pool::local.trim(0);
    detail::pool::shared.trim(0);
}

}  // namespace xg
