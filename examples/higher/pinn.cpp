// A physics-informed network: solves u'' + u² = f on [0, 1], with u(0) = 0 and u(1) = 1.
#include <xgrad/xgrad.hpp>

#include <cstdio>

using Array = xg::Var<double>;

int main() {
    // The rows of p are the weights, the biases and the output weights of 10 units.
    const auto network = [](const Array& p, const Array& x) -> Array {
        const Array units = xg::tanh(xg::expand_dims(x, 1) * p[0] + p[1]);
        return x + x * (1 - x) * xg::matmul(units, p[2]);  // which meets both boundary values
    };
    const auto exact = [](const xg::Tensor<double>& x) {
        return (xg::sin(4 * x) / std::sin(4)).eval();
    };

    const xg::Tensor<double> points = xg::arange<double>(40) / 39;
    const xg::Tensor<double> f = xg::square(exact(points)) - 16 * exact(points);
    const auto loss = [&](const Array& p) -> Array {
        const Array x(points);
        const Array u = network(p, x);
        const auto [slope] = xg::grad(xg::create_graph, xg::sum(u), x);
        const auto [bend] = xg::grad(xg::create_graph, xg::sum(slope), x);
        return xg::mean(xg::square(bend + u * u - f));
    };
    xg::Rng rng(1);
    const auto fit =
        xg::minimize(loss, xg::normal<double>({3, 10}, 0, 1, rng), {.max_iterations = 500});

    const xg::Tensor<double> between = xg::arange<double>(1001) / 1000;
    const Array u = network(xg::constant(fit.x), xg::constant(between));
    const double error = xg::max(xg::abs(u - exact(between))).item();
    std::printf("mean squared residual %.1e, largest error %.1e\n", fit.value, error);
    return error < 1e-3 ? 0 : 1;
}
