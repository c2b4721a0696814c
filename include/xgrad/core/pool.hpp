// The memory pool behind every buffer and graph node, and its statistics.
#pragma once

#include <xgrad/core/process.hpp>

#include <memory>

namespace xg {

/// What the pool holds, over all threads.
struct MemoryStats {
    std::size_t live_bytes = 0;          ///< in use by arrays and graphs
    std::size_t peak_bytes = 0;          ///< the most in use since `reset_peak_memory`
    std::size_t cached_bytes = 0;        ///< free, and kept for reuse
    std::size_t system_allocations = 0;  ///< blocks ever taken from the system
};

namespace detail::pool {

/// Moves this thread's count of live bytes to the shared one. The caller holds the lock.
inline void settle(Shared& shared, Local& local) {
    shared.live.set(shared.live.get() + local.live.get());
    local.live.set(0);
}

/// The same for a thread that is about to idle, whose count the others would not see.
inline void settle_thread() {
    if (Local& local = this_thread().pool; local.live.get() != 0) {
        const std::lock_guard lock(process().pool.mutex);
        settle(process().pool, local);
    }
}

inline void note_peak(Shared& shared, const Local& local) {
    const std::ptrdiff_t live = shared.live.get() + local.live.get();
    std::ptrdiff_t peak = shared.peak.load(std::memory_order_relaxed);
    while (live > peak && !shared.peak.compare_exchange_weak(peak, live)) {
    }
}

/// Keeps a thread's cache in the shared list while the thread lives.
struct Enrolment {
    Shared& shared = process().pool;
    Local& local = this_thread().pool;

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
        settle(shared, local);
    }
};

/// Takes spare tiny blocks, so that a loop which holds on to a result or two from its last round
/// does not go back to the system. The caller holds the lock.
inline void stock_up(Shared& shared, Local& local, std::size_t size_class) {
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

[[gnu::noinline]] inline void* allocate_shared(std::size_t bytes, std::size_t size_class) {
    if (size_class >= class_bytes.size()) {
        throw std::bad_alloc();
    }
    Shared& shared = process().pool;
    Local& local = this_thread().pool;
    if (!local.enrolled) {
        platform::hold_with_thread_state<Enrolment>();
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
        platform::advise_huge_pages(block, bytes);
        stock_up(shared, local, size_class);
    }
    shared.live.add(bytes);
    settle(shared, local);
    note_peak(shared, local);
    return expose(block, size_class, bytes);
}

[[gnu::noinline]] inline void deallocate_shared(void* block, std::size_t bytes,
                                                std::size_t size_class) noexcept {
    Shared& shared = process().pool;
    Local& local = this_thread().pool;
    const std::lock_guard lock(shared.mutex);
    shared.live.subtract(bytes);
    settle(shared, local);
    if (bytes > shared_cap) {
        ::operator delete(block, alignment);
        return;
    }
    shared.trim(shared_cap - class_bytes[size_class]);
    shared.push(block, size_class);
}

/// A block aligned to 64 bytes.
[[gnu::noinline]] inline void* allocate(std::size_t bytes, Lifetime lifetime = Lifetime::passing) {
    const std::size_t size_class = class_of(bytes, lifetime);
    ThreadState* const thread = found_thread;  // `this_thread` would make a call, and so a frame
    void* block = thread != nullptr ? thread->pool.pop(size_class) : nullptr;
    if (block == nullptr) {
        return allocate_shared(bytes, size_class);
    }
    thread->pool.live.add(bytes);
    note_peak(thread->process->pool, thread->pool);
    return expose(block, size_class, bytes);
}

[[gnu::noinline]] inline void deallocate(void* block, std::size_t bytes,
                                         Lifetime lifetime = Lifetime::passing) noexcept {
    const std::size_t size_class = class_of(bytes, lifetime);
    ThreadState* const thread = found_thread;
    if (thread == nullptr || bytes > largest_local_block ||
        thread->pool.cached.bytes() + largest_local_block > thread->pool.cap) {
        deallocate_shared(block, bytes, size_class);
        return;
    }
    thread->pool.live.subtract(bytes);
    thread->pool.push(block, size_class);
}

}  // namespace detail::pool

/// The pool's figures. `peak_bytes` is exact on one thread, and within 8 MiB per further thread.
inline MemoryStats memory_stats() {
    detail::pool::Shared& shared = detail::process().pool;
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
    detail::process().pool.peak.store(static_cast<std::ptrdiff_t>(memory_stats().live_bytes));
}

/// Returns cached blocks to the system: the shared ones and the calling thread's own.
inline void release_memory() {
    detail::pool::Shared& shared = detail::process().pool;
    const std::lock_guard lock(shared.mutex);
    detail::this_thread().pool.trim(0);
    shared.trim(0);
}

}  // namespace xg
