// A block's threads as fibers. Each runs until it must wait, so a missing barrier shows.
#include "emulator.hpp"

#include "dialect.hpp"

#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace emulator {

Position thread_index;
Position block_index;
Position grid_size;

namespace {

constexpr unsigned threads = 256;
constexpr unsigned warp = 32;

struct Meeting {
    unsigned arrived = 0;
    unsigned round = 0;
};

struct Fiber {
    std::vector<char> stack = std::vector<char>(1 << 16);
    ucontext_t context{};
    unsigned thread = 0;
    const Meeting* awaits = nullptr;  // null once it has ended
    unsigned round = 0;
};

struct Block {
    const std::function<void()>* body = nullptr;
    std::array<Fiber, threads> fibers;
    Fiber* running = nullptr;
    ucontext_t scheduler{};
    unsigned started = 0;
    unsigned ready = 0;  // threads whose wait is over
    Meeting all;
    std::array<Meeting, threads / warp> warps;
    std::array<std::array<double, threads>, 2> offered{};
} block;

/// Threads that never wait share one fiber, which saves switching.
void run_threads() {
    while (block.started < threads) {
        const unsigned next = block.started++;
        block.running->thread = thread_index.x = controls().reversed ? threads - 1 - next : next;
        (*block.body)();
    }
    block.running->awaits = nullptr;
}

void meet(Meeting& meeting, unsigned count) {
    Fiber& self = *block.running;
    self.awaits = &meeting;
    self.round = meeting.round;
    if (++meeting.arrived == count) {
        meeting = {0, meeting.round + 1};
        block.ready += count;
    }
    swapcontext(&self.context, &block.scheduler);
}

void resume(Fiber& fiber) {
    block.running = &fiber;
    thread_index.x = fiber.thread;
    swapcontext(&block.scheduler, &fiber.context);
}

[[gnu::noinline]] void prepare(Fiber& fiber) {
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = fiber.stack.data();
    fiber.context.uc_stack.ss_size = fiber.stack.size();
    fiber.context.uc_link = &block.scheduler;
    makecontext(&fiber.context, run_threads, 0);
}

void run_block() {
    block.started = 0;
    const auto ready = [](const Fiber& fiber) {
        return fiber.awaits != nullptr && fiber.awaits->round != fiber.round;
    };
    for (std::size_t used = 0, last = 0;;) {
        // A thread that can go on does so before any new one starts, and a warp runs as far ahead
        // of the others as it can.
        std::size_t next = used;
        for (std::size_t i = 0; i < used && next == used && block.ready > 0; ++i) {
            next = ready(block.fibers[(last + i) % used]) ? (last + i) % used : used;
        }
        last = next / warp * warp;
        block.ready -= next < used ? 1 : 0;
        if (next == used && block.started == threads) {
            for (std::size_t i = 0; i < used; ++i) {
                if (block.fibers[i].awaits != nullptr) {
                    die("some threads wait at a barrier or shuffle that others never reach");
                }
            }
            return;
        }
        Fiber& fiber = block.fibers[next];
        if (next == used) {
            ++used;
            prepare(fiber);
        }
        resume(fiber);
    }
}

}  // namespace

Controls& controls() {
    static Controls instance{.reversed = std::getenv("XGRAD_EMULATOR_REVERSED") != nullptr,
                             .barriers = {}};
    return instance;
}

void die(const char* why) {
    std::fprintf(stderr, "emulator: %s\n", why);
    std::abort();
}

void barrier(int line) {
    controls().barriers.insert(line);
    if (line != controls().removed_barrier) {
        meet(block.all, threads);
    }
}

double exchange(double value, int mask) {
    const unsigned self = thread_index.x;
    Meeting& meeting = block.warps[self / warp];
    auto& offered = block.offered[meeting.round % 2];  // a thread may be one shuffle ahead
    offered[self] = value;
    meet(meeting, warp);
    return offered[self ^ static_cast<unsigned>(mask)];
}

void run_grid(unsigned blocks, const std::function<void()>& thread) {
    block.body = &thread;
    grid_size.x = blocks;
    for (unsigned i = 0; i < blocks; ++i) {
        block_index.x = controls().reversed ? blocks - 1 - i : i;
        run_block();
    }
}

}  // namespace emulator
