// A loop of one scalar statement. Size: the number of rounds.
#include "harness.hpp"

#include <xgrad/xgrad.hpp>

namespace {

void scalar(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> a(0.5);
    const xg::Var<double> b(0.3);
    const xg::Var<double> start(1.0);
    const xg::Parameters<double> leaves{a, b, start};
    bench::time_step(state, [&] {
        leaves.zero_grad();
        xg::Var<double> y = start;
        for (std::int64_t i = 0; i < sizes[0]; ++i) {
            y = y * a + xg::sin(y) * b + 0.1;
        }
        return xg::backward(y).item();
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv, "scalar", {1000}, scalar);
}
