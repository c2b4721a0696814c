#include "allocator.hpp"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::size_t> calls{0};
std::atomic<bool> scarce{false};
std::atomic<std::ptrdiff_t> left{0};
std::atomic<std::size_t> largest{SIZE_MAX};
std::atomic<std::size_t> requested{0};

void* allocate(std::size_t bytes, std::size_t alignment, bool optional) {
    ++calls;
    requested += bytes;
    void* block = nullptr;
    if (!(scarce && (optional || --left < 0)) && bytes <= largest) {
#ifdef _WIN32
        block = _aligned_malloc(bytes, alignment);
#else
        block = posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
#endif
    }
    return block != nullptr || optional ? block : throw std::bad_alloc();
}

void release(void* block) {
#ifdef _WIN32
    _aligned_free(block);
#else
    std::free(block);
#endif
}

}  // namespace

std::size_t test::allocation_count() {
    return calls;
}

std::size_t test::allocated_bytes() {
    return requested;
}

test::Scarcity::Scarcity(std::ptrdiff_t granted) {
    left = granted;
    scarce = true;
}

test::Scarcity::~Scarcity() {
    scarce = false;
}

void test::limit_allocations(std::size_t bytes) {
    largest = bytes;
}

void* operator new(std::size_t bytes) {
    return allocate(bytes, alignof(std::max_align_t), false);
}

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
    return allocate(bytes, alignof(std::max_align_t), true);
}

void* operator new(std::size_t bytes, std::align_val_t alignment) {
    return allocate(bytes, static_cast<std::size_t>(alignment), false);
}

void* operator new(std::size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
    return allocate(bytes, static_cast<std::size_t>(alignment), true);
}

void operator delete(void* block) noexcept {
    release(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept {
    release(block);
}

void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
    release(block);
}

void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
    release(block);
}
