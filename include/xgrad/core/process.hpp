// All of xgrad's mutable state. A process has one `Process`, and each of its threads one
// `ThreadState`, however many shared libraries include xgrad. Both are constant-initialised and
// never destroyed, which lets arrays outlive their thread or main.
#pragma once

#include <xgrad/core/free_lists.hpp>

#include <chrono>

namespace xg::detail {

class TapeState;
class Tracer;
struct Process;

/// What the guards and the functions that take derivatives have switched on a thread.
struct Modes {
    bool recording = true;
    bool detecting = false;
    std::uint64_t scope = 0;  // of the function that is being differentiated, traced or rerun
};

/// A constant's is `none`.
enum class RecordingNumber : std::uint32_t { none };

/// Where the thread's current tape records: see scalar/tape_state.hpp.
struct TapeCursor {
    RecordingNumber recording{};
    std::size_t size = 0;
    std::size_t room = 0;        // the size at which its block is full
    std::uintptr_t origin = 0;   // where entry 0 would be, if that block began with it
    TapeState* tapes = nullptr;  // the current one, and from it the thread's others
};

/// What has become of the lanes that scalar code runs on: see scalar/lanes.hpp.
struct LaneState {
    std::uint32_t dropped = 0;  // a bit for each
    std::uint64_t path = 0;     // a hash of the answers that the code has had
};

struct ThreadState {
    Process* process = nullptr;
    Modes modes;
    Tracer* tracer = nullptr;
    pool::Local pool;
    std::uint64_t oldest_target = 0;  // the lowest scope that a derivative was lately taken by
    TapeCursor tape;
    LaneState lanes;
    bool is_one_of_many = false;  // xgrad has started it for a task, so its loops start no threads
};

/// OpenMP's threads do not survive a fork, and it would wait for them forever.
enum class Team : std::uint8_t { unused, started, lost };

struct Process {
    ThreadState& (*enter)();  // gives the calling thread's state
    pool::Shared pool{};
    std::atomic<std::int64_t> thread_limit{0};  // 0 leaves the choice to OpenMP
    std::atomic<std::chrono::steady_clock::time_point> blas_spins_until{};
    std::atomic<Team> team{Team::unused};
    std::atomic<int> tracers{
        0};  // while there are none, no operand need be checked for their marks
    alignas(64) std::atomic<std::uint64_t> last_scope{0};
    std::atomic<std::uint32_t> last_recording{0};
};

[[XGRAD_PER_MODULE]] inline ThreadState& enter_module();

// Each module has one, and only the first module's is used.
[[XGRAD_PER_MODULE, gnu::used]] inline constinit Process module_process XGRAD_NOTED{enter_module};

/// Where a module has found the thread's state.
[[XGRAD_PER_MODULE]] inline constinit thread_local ThreadState* found_thread = nullptr;

[[XGRAD_PER_MODULE, gnu::cold, gnu::noinline]] inline ThreadState& find_thread() noexcept {
    static constinit std::atomic<Process*> found_process{nullptr};
    if (found_process == nullptr) {
        found_process = static_cast<Process*>(platform::first_copy(&module_process));
    }
    return *(found_thread = &found_process.load()->enter());
}

inline ThreadState& this_thread() {
    ThreadState* const thread = found_thread;
    return thread != nullptr ? *thread : find_thread();
}

inline Process& process() {
    return *this_thread().process;
}

inline Modes& modes() {
    return this_thread().modes;
}

/// A number above those of all scopes so far.
inline std::uint64_t new_scope() {
    return ++process().last_scope;
}

/// In the child of a fork, which has only the thread that called it.
inline void forget_other_threads() {
    pool::Shared& shared = process().pool;
    pool::Local* own = nullptr;
    for (pool::Local* local = shared.threads; local != nullptr; local = local->next) {
        if (local == &this_thread().pool) {
            own = local;
        } else {
            shared.live.set(shared.live.get() + local->live.get());
        }
    }
    if ((shared.threads = own) != nullptr) {
        own->next = nullptr;
    }
    if (process().team == Team::started) {
        process().team = Team::lost;
    }
}

inline ThreadState& enter_module() {
    // No other thread may hold the pool's lock at a fork, or the child could never take it.
    [[maybe_unused]] static const bool watching = platform::at_fork(
        [] { process().pool.mutex.lock(); }, [] { process().pool.mutex.unlock(); },
        [] {
            forget_other_threads();
            process().pool.mutex.unlock();
        });
    auto& thread = platform::thread_state<ThreadState>();
    thread.process = &module_process;
    return thread;
}

}  // namespace xg::detail
