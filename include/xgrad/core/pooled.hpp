// Containers and owning pointers whose memory comes from the pool.
#pragma once

#include <xgrad/core/pool.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace xg::detail {

template <class V>
struct PoolAllocator {
    using value_type = V;

    PoolAllocator() = default;
    template <class U>
    PoolAllocator(const PoolAllocator<U>& /*other*/) {}

    V* allocate(std::size_t count) { return static_cast<V*>(pool::allocate(count * element)); }
    void deallocate(V* block, std::size_t count) {
        pool::deallocate(static_cast<void*>(block), count * element);
    }
    friend bool operator==(PoolAllocator /*a*/, PoolAllocator /*b*/) { return true; }

private:
    static constexpr std::size_t element = sizeof(V);
};

template <class V>
using PoolVector = std::vector<V, PoolAllocator<V>>;

template <class V>
struct UnsetAllocator : PoolAllocator<V> {
    template <class U>
    void construct(U* /*element*/) {}
};

/// A vector of numbers that `resize` leaves uninitialised.
template <class V>
using UnsetVector = std::vector<V, UnsetAllocator<V>>;

template <class V, class... Args>
std::shared_ptr<V> make_pooled(Args&&... args) {
    return std::allocate_shared<V>(PoolAllocator<V>{}, std::forward<Args>(args)...);
}

/// Uninitialised, aligned working memory.
template <class T>
class Buffer {
public:
    explicit Buffer(std::int64_t count)
        : bytes_(static_cast<std::size_t>(count) * sizeof(T)),
          data_(static_cast<T*>(pool::allocate(bytes_))) {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { pool::deallocate(data_, bytes_); }

    T* data() const { return data_; }

private:
    std::size_t bytes_;
    T* data_;
};

/// Working memory for one call: from the stack while that lasts, then from the pool.
class Arena {
public:
    Arena() {}  // NOLINT(modernize-use-equals-default): the storage must stay uninitialised
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena() {
        while (overflow_ != nullptr) {
            const Overflow block = *overflow_;
            pool::deallocate(std::exchange(overflow_, block.next), block.bytes);
        }
    }

    /// Uninitialised, aligned, and valid as long as the arena.
    template <class T>
    T* take(std::int64_t count) {
        const std::size_t bytes = (static_cast<std::size_t>(count) * sizeof(T) + 63) / 64 * 64;
        if (bytes > storage_.size() - used_) {
            return static_cast<T*>(take_from_pool(bytes));
        }
        return static_cast<T*>(static_cast<void*>(&storage_[std::exchange(used_, used_ + bytes)]));
    }

private:
    struct alignas(64) Overflow {
        Overflow* next;
        std::size_t bytes;
    };

    [[gnu::noinline]] void* take_from_pool(std::size_t bytes) {
        bytes += sizeof(Overflow);
        overflow_ = new (pool::allocate(bytes)) Overflow{overflow_, bytes};
        return overflow_ + 1;
    }

    alignas(64) std::array<std::byte, 16384> storage_;
    std::size_t used_ = 0;
    Overflow* overflow_ = nullptr;
};

/// The base of objects that `Ref` shares. They start with one owner.
class Counted {
public:
    void retain() const { change(1); }
    std::int32_t owners() const { return owners_.load(std::memory_order_acquire); }
    bool unique() const { return owners() == 1; }

    /// Drops one owner, and says whether it was the last.
    bool drop() const { return unique() || change(-1) == 1; }

private:
    /// Returns the count from before. As with std::shared_ptr, a process that has never started a
    /// thread does without the locked instruction.
    std::int32_t change(std::int32_t by) const {
        if (platform::has_never_had_threads()) {
            const std::int32_t before = owners_.load(std::memory_order_relaxed);
            owners_.store(before + by, std::memory_order_relaxed);
            return before;
        }
        return owners_.fetch_add(by, std::memory_order_acq_rel);
    }

    mutable std::atomic<std::int32_t> owners_{1};
};

/// An intrusive shared pointer. `V::release(V*)` drops an owner and destroys the last.
template <class V>
class Ref {
public:
    Ref() = default;
    Ref(const Ref& other) : Ref(share(other.object_)) {}
    Ref(Ref&& other) noexcept : object_(other.leak()) {}
    Ref& operator=(Ref other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Ref() {
        if (object_ != nullptr) {
            V::release(object_);
        }
    }

    /// Takes over one of the object's counts.
    static Ref adopt(V* object) {
        Ref ref;
        ref.object_ = object;
        return ref;
    }

    /// Becomes a further owner.
    static Ref share(V* object) {
        if (object != nullptr) {
            object->retain();
        }
        return adopt(object);
    }

    /// Hands the count to the caller.
    V* leak() { return std::exchange(object_, nullptr); }

    V* get() const { return object_; }
    V& operator*() const { return *object_; }
    V* operator->() const { return object_; }
    explicit operator bool() const { return object_ != nullptr; }

private:
    V* object_ = nullptr;
};

}  // namespace xg::detail
