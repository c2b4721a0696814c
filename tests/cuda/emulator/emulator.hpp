// The emulated GPU: its controls and counters, and what its parts share. It stands in for the CUDA
// runtime, cuBLAS and cuSOLVER. A call that those refuse, or whose result they leave open, is
// fatal.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <set>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace emulator {

/// What the host has asked for. The work inside a graph is not counted.
struct Counts {
    int launches = 0;  // of kernels
    int library_calls = 0;
    int graphs = 0;  // that were launched
    int uploads = 0;
    int waits = 0;  // of the host for the device

    friend bool operator==(const Counts&, const Counts&) = default;
};

struct Controls {
    bool reversed = false;    // the order in which blocks and threads run
    bool idle = false;        // kernels and library calls do nothing
    int removed_barrier = 0;  // the line of a __syncthreads that does nothing
    std::set<int> barriers;   // the lines of those that were met
    Counts counts{};
    std::size_t live_blocks = 0;
};

Controls& controls();

/// What `cudaLaunchKernel` takes.
struct Kernel {
    void (*call)(const void* function, const void* parameter);
    const void* function;
    std::size_t parameter_bytes;
};

/// Runs `thread` for every thread of a grid.
void run_grid(unsigned blocks, const std::function<void()>& thread);

/// Opens the device's memory while it lives.
class Access {
public:
    Access();
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();

    bool holds(const void* start, std::size_t bytes) const;
    void require(const void* start, std::size_t bytes) const;

    /// Null if there is too little.
    void* allocate(std::size_t bytes) const;
    void release(void* block) const;

private:
    std::lock_guard<std::mutex> lock_;
};

/// Runs work in a stream's order and counts it, or adds it to the graph that the stream captures.
void submit(CUstream_st* stream, int Counts::* count, std::function<void(const Access&)> work);

/// Fatal while this thread captures.
void require_no_capture(const char* call);

[[noreturn]] void die(const char* why);

}  // namespace emulator
