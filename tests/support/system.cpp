#include "system.hpp"

#include <new>

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace test {
namespace {

constexpr std::size_t page = 1 << 16;  // or a multiple of it

}  // namespace

#ifdef _WIN32

Pages::Pages(std::size_t bytes)
    : bytes_((bytes + page - 1) / page * page),
      first_(static_cast<char*>(VirtualAlloc(nullptr, bytes_ + page, MEM_RESERVE, PAGE_NOACCESS))) {
    if (first_ == nullptr || VirtualAlloc(first_, bytes_, MEM_COMMIT, PAGE_READWRITE) == nullptr) {
        throw std::bad_alloc();
    }
}

Pages::~Pages() {
    VirtualFree(first_, 0, MEM_RELEASE);
}

#else

Pages::Pages(std::size_t bytes)
    : bytes_((bytes + page - 1) / page * page),
      first_(static_cast<char*>(mmap(nullptr, bytes_ + page, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (first_ == MAP_FAILED || mprotect(first_ + bytes_, page, PROT_NONE) != 0) {
        throw std::bad_alloc();
    }
#ifdef MADV_HUGEPAGE
    madvise(first_, bytes_, MADV_HUGEPAGE);
#endif
}

Pages::~Pages() {
    munmap(first_, bytes_ + page);
}

#endif

}  // namespace test
