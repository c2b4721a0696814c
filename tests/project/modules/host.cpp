// A host made of several modules: this program, a library with hidden symbols, and one that it
// opens as it runs. It has worker threads, forks, and is built without RTTI.
#include "library.hpp"

#include <xgrad/io/bytes.hpp>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <future>
#include <thread>

namespace {

using Var = xg::Var<double>;

void require(bool holds, const char* what) {
    if (!holds) {
        std::fprintf(stderr, "failed: %s\n", what);
        std::_Exit(EXIT_FAILURE);
    }
}

void acts_as_one_file(const Library& other, std::launch where) {
    const std::function<Var(const Var&)> f = [&](const Var& x) -> Var {
        return xg::sum(x * x) + std::async(where, other.five_squares, x).get();
    };
    const xg::Tensor<double> one = xg::ones<double>({1});
    require(std::get<1>(xg::value_and_grad(f, one)).item() == 12, "its term has a gradient");
    require(xg::hessian(f, one).item() == 12, "its term has a Hessian");
    require(xg::hessian(other.rooted, one).item() == -0.25, "so have its array ops");

    const std::size_t before = xg::memory_stats().live_bytes;
    {
        const Var x(xg::ones<double>({1000}));
        const Var y = std::async(where, other.rooted, x).get();
        require(xg::memory_stats().live_bytes >= before + 16000, "its memory is counted");
        require(other.live_bytes() == xg::memory_stats().live_bytes, "it sees the same count");
    }
    require(xg::memory_stats().live_bytes == before, "its memory is freed here");
}

void obeys_guards(const Library& other) {
    const Var x(xg::full<double>({1}, -1));
    {
        const xg::NoGrad guard;
        require(!other.five_squares(x).requires_grad(), "NoGrad reaches it");
    }
    try {
        const xg::DetectAnomaly guard;
        other.rooted(x);
        require(false, "DetectAnomaly reaches it");
    } catch (const xg::NumericError&) {  // NOLINT(bugprone-empty-catch)
    }
}

/// Large enough to be shared among threads.
bool step_is_right(const Library& other) {
    const Var x(xg::ones<double>({300000}));
    return xg::backward(other.five_squares(x)).item() == 1.5e6 && x.grad()(-1) == 10;
}

void forks(const Library& other) {
    require(step_is_right(other), "a step before the fork");
#ifndef _WIN32
    // This one holds the pool's lock at some of the forks.
    std::atomic_flag done;
    std::thread busy([&] {
        while (!done.test()) {
            xg::memory_stats();
        }
    });
    for (int round = 0; round < 5; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(120);  // a child that hangs must not outlive the test
            std::_Exit(step_is_right(other) ? EXIT_SUCCESS : EXIT_FAILURE);
        }
        int status = -1;
        require(waitpid(child, &status, 0) == child && status == 0, "a step in the child");
    }
    done.test_and_set();
    busy.join();
    require(step_is_right(other), "a step after the fork");
#endif
}

}  // namespace

int main() {
    xg::set_threads(2);
    namespace platform = xg::detail::platform;
    static const auto& opened = *new platform::Handle(platform::open_library(OPENED_LIBRARY));
    const auto entry = reinterpret_cast<decltype(&library)>(platform::symbol_of(opened, "library"));
    require(entry() != library(), "there are two libraries");
    for (const Library* other : {library(), entry()}) {
        acts_as_one_file(*other, std::launch::deferred);
        acts_as_one_file(*other, std::launch::async);
        obeys_guards(*other);
        forks(*other);
    }
}
