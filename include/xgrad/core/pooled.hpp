// Containers and owning pointers whose memory comes from the pool.
#pragma once

#include <xgrad/core/pool.hpp>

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
    void deallocate(V* block, std::size_t count) { pool::deallocate(block, count * element); }
    friend bool operator==(PoolAllocator /*a*/, PoolAllocator /*b*/) { return true; }

private:
    static constexpr std::size_t element = sizeof(V);
};

template <class V>
using PoolVector = std::vector<V, PoolAllocator<V>>;

template <class V, class... Args>
std::shared_ptr<V> make_pooled(Args&&... args) {
    return std::allocate_shared<V>(PoolAllocator<V>{}, std::forward<Args>(args)...);
}

/// Uninitialised, aligned working memory.
template <class T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(std::int64_t count) { allocate(count); }
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() {
        if (data_ != nullptr) {
            pool::deallocate(data_, bytes_);
        }
    }

    /// Gives an empty buffer its memory.
    void allocate(std::int64_t count) {
        bytes_ = static_cast<std::size_t>(count) * sizeof(T);
        data_ = static_cast<T*>(pool::allocate(bytes_));
    }

    T* data() const { return data_; }

private:
    T* data_ = nullptr;
    std::size_t bytes_ = 0;
};

/// The base of objects that `Ref` shares. They start with one owner.
class Counted {
public:
    void retain() const { owners_.fetch_add(1, std::memory_order_relaxed); }
    bool unique() const { return owners_.load(std::memory_order_acquire) == 1; }

    /// Drops one owner, and says whether it was the last.
    bool drop() const { return unique() || owners_.fetch_sub(1, std::memory_order_acq_rel) == 1; }

private:
    mutable std::atomic<std::uint32_t> owners_{1};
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
