// The controls and counters of the emulated GPU.
#pragma once

#include <cstddef>
#include <functional>
#include <set>

namespace emulator {

struct Controls {
    bool reversed = false;    // the order in which blocks and threads run
    int removed_barrier = 0;  // the line of a __syncthreads that does nothing
    std::set<int> barriers;   // the lines of those that were met
    std::size_t launches = 0;
    std::size_t waits = 0;  // of the host for the device
    std::size_t live_blocks = 0;
};

Controls& controls();

/// Runs `thread` for every thread of a grid.
void run_grid(unsigned blocks, const std::function<void()>& thread);

[[noreturn]] void die(const char* why);

}  // namespace emulator
