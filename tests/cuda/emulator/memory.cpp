// The emulated GPU's memory. It is stricter than a real one's: host code that touches it crashes,
// new and freed memory holds NaNs, and a write beside a block is fatal.
#include "emulator.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace emulator {
namespace {

constexpr std::size_t capacity = std::size_t{1} << 35;
constexpr std::size_t margin = 256;

struct Memory {
    char* base = static_cast<char*>(
        ::mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    std::size_t used = 0;
    std::map<const char*, std::size_t> live;
    std::multimap<std::size_t, char*> free;
    std::mutex mutex;

    // Each access changes the protection of every page in use.
    Memory() { ::madvise(base, capacity, MADV_HUGEPAGE); }

    void protect(int how) const {
        constexpr std::size_t whole_pages = std::size_t{1} << 26;
        ::mprotect(base, std::min(capacity, (used / whole_pages + 1) * whole_pages), how);
    }
};

Memory& memory() {
    static Memory& instance = *new Memory;
    return instance;
}

/// How much of a block is filled with NaNs.
std::size_t poisoned(std::size_t bytes) {
    return controls().idle ? 0 : std::min(bytes, std::size_t{1} << 26);
}

}  // namespace

Access::Access() : lock_(memory().mutex) {
    memory().protect(PROT_READ | PROT_WRITE);
}

Access::~Access() {
    memory().protect(PROT_NONE);
}

bool Access::holds(const void* start, std::size_t bytes) const {
    const auto* first = static_cast<const char*>(start);
    auto block = memory().live.upper_bound(first);
    return bytes > 0 && block != memory().live.begin() &&
           (--block, first + bytes <= block->first + block->second);
}

void Access::require(const void* start, std::size_t bytes) const {
    if (!holds(start, bytes)) {
        die("a range is empty, or is not within one block of device memory");
    }
}

void* Access::allocate(std::size_t bytes) const {
    Memory& all = memory();
    char* block = all.base + all.used + margin;
    if (const auto reused = all.free.find(bytes); reused != all.free.end()) {
        block = all.free.extract(reused).mapped();
    } else if (bytes + 3 * margin > capacity - all.used) {
        return nullptr;
    } else {
        all.used += (bytes / margin + 3) * margin;
        all.protect(PROT_READ | PROT_WRITE);
    }
    std::memset(block - margin, 0xff, margin + poisoned(bytes));
    std::memset(block + bytes, 0xff, margin);
    all.live[block] = bytes;
    ++controls().live_blocks;
    return block;
}

void Access::release(void* block) const {
    require(block, 1);
    auto* first = static_cast<char*>(block);
    const std::size_t bytes = memory().live.extract(first).mapped();
    if (std::count(first - margin, first, '\xff') +
            std::count(first + bytes, first + bytes + margin, '\xff') !=
        2 * margin) {
        die("a kernel wrote beside a block");
    }
    std::memset(first, 0xff, poisoned(bytes));
    memory().free.emplace(bytes, first);
    --controls().live_blocks;
}

}  // namespace emulator
