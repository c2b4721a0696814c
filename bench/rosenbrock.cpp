// The Rosenbrock function, written with slices. Size: the number of variables.
#include "harness.hpp"
#include "inputs.hpp"

namespace {

void rosenbrock(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> x(bench::fill<double>(sizes, 1));
    bench::time_step(state, [&] {
        x.zero_grad();
        const xg::Var<double> head = xg::slice(x, 0, xg::none, -1);
        const xg::Var<double> tail = xg::slice(x, 0, 1, xg::none);
        return xg::backward(
                   xg::sum(100 * xg::square(tail - xg::square(head)) + xg::square(1 - head)))
            .item();
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv, "rosenbrock", {32}, rosenbrock);
}
