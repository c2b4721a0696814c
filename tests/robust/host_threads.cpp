// Host threads that build and differentiate graphs at once, sharing all that they may share. It is
// meant for ThreadSanitizer, and so has no Catch2 and no OpenMP, whose locks that cannot see.
#include "../support/system.hpp"

#include <xgrad/xgrad.hpp>

#include <barrier>

int main() {
    using Var = xg::Var<double>;
    constexpr int count = 4;
    constexpr int rounds = 20;
    xg::Rng rng(1);
    const xg::Tensor<double> data = xg::normal<double>({3000, 3}, 0, 1, rng);
    const xg::nn::Linear<double> layer(3, 3, rng);
    const Var w = layer.parameters()["weight"];
    const auto f = xg::trace_function<double>([&](const Var& x) { return xg::tanh(layer(x)); },
                                              layer.parameters(), xg::Input{"x", {xg::dynamic, 3}});
    const auto loss = [&](const Var& shared, const Var& own) {
        return xg::sum(f(data) * own) + shared;
    };
    const Var ones(xg::ones<double>({3}));
    const auto [want] = xg::grad(loss(xg::sum(xg::sin(w)), ones), w);

    Var pending;  // a sum whose value the threads race to compute
    std::barrier start(count, [&]() noexcept { pending = 1 * xg::sum(xg::sin(w)); });
    std::array<std::array<Var, count>, 2> handed_on;
    std::atomic<int> right = 0;
    const auto work = [&](int thread) {
        for (int round = 0; round < rounds; ++round) {
            start.arrive_and_wait();
            std::optional<xg::DetectAnomaly> guard;
            if (thread == round % count) {
                guard.emplace();
            }
            const auto [got] = xg::grad(loss(pending, ones), w);
            right += xg::allclose(got, want, 1e-12, 1e-12) ? 1 : 0;

            // A graph of this thread's own, which the next one will differentiate and free.
            const Var own(data);
            handed_on[round % 2][thread] = xg::mean(xg::square(own[thread] - data));
            if (round > 0) {
                xg::backward(std::exchange(handed_on[1 - round % 2][(thread + 1) % count], {}));
            }
            xg::Tensor<double> copy = data;
            copy += 1;
            xg::memory_stats();
            xg::release_memory();
        }
    };
    {
        test::Workers threads;
        for (int thread = 0; thread < count; ++thread) {
            threads.start(work, thread);
        }
    }
    return right == count * rounds ? 0 : 1;
}
