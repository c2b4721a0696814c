// The logsumexp of a vector. Size: its length.
#include "harness.hpp"
#include "inputs.hpp"

namespace {

void logsumexp(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> x(bench::fill<double>(sizes, 1));
    bench::time_step(state, [&] {
        x.zero_grad();
        return xg::backward(xg::logsumexp(x)).item();
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv, "logsumexp", {16384}, logsumexp);
}
