// The pool's size classes, and the lists in which its free blocks wait.
#pragma once

#include <xgrad/core/config.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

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

// Freed blocks wait in lists by size class. Small ones stay with the thread that freed them, so
// the common case takes no lock; the rest are shared.
namespace xg::detail::pool {

inline constexpr std::align_val_t alignment{64};
inline constexpr std::size_t shared_cap = std::size_t{1} << 30;
inline constexpr std::size_t local_cap = std::size_t{8} << 20;
inline constexpr std::size_t largest_local_block = std::size_t{64} << 10;

/// Blocks that outlive a training step, such as a leaf's gradient, have lists of their own.
/// Otherwise the first step would hand them its temporaries, and the second would allocate anew.
enum class Lifetime : std::uint8_t { passing, lasting };

/// Sizes step by 64 bytes up to 1 KiB, then by an eighth of a power of two.
constexpr std::size_t class_of(std::size_t bytes, Lifetime lifetime) {
    if (bytes - 1 < 1024) [[likely]] {
        return 2 * ((bytes + 63) / 64) + static_cast<std::size_t>(lifetime);
    }
    std::size_t step = 1;
    if (bytes > 0) {
        const auto power = static_cast<std::size_t>(63 - std::countl_zero(bytes - 1));
        step = 17 + (power - 10) * 8 + (((bytes - 1) >> (power - 3)) & 7);
    }
    return 2 * step + static_cast<std::size_t>(lifetime);
}

inline constexpr auto class_bytes = [] {
    std::array<std::size_t, class_of(std::size_t{1} << 62, Lifetime::lasting) + 1> bytes{};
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
    std::array<void*, class_of(largest, Lifetime::lasting) + 1> heads{};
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
    platform::Mutex mutex;
    std::atomic<std::ptrdiff_t> peak{0};
    std::size_t system_allocations = 0;
    Local* threads = nullptr;
};

}  // namespace xg::detail::pool
