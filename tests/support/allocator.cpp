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

void* allocate(std::size_t bytes, std::size_t alignment, bool optional) {
    ++calls;
    void* block = nullptr;
    if ((scarce && (optional || --left < 0)) || bytes > largest ||
        posix_memalign(&block, alignment, bytes) != 0) {
        return optional ? nullptr : throw std::bad_alloc();
    }
    return block;
}

}  // namespace

std::size_t test::allocation_count() {
    return calls;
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
    std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept {
    std::free(block);
}

void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
    std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
    std::free(block);
}
