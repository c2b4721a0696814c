// Learns a pair potential from the forces on three atoms, and saves those forces as a Function.
#include <xgrad/xgrad.hpp>

#include <cstdio>

using Array = xg::Var<double>;

/// The forces on `positions[frames, 3, 3]`, for an `energy` of each distance between two atoms.
Array forces(const Array& positions, const std::function<Array(const Array&)>& energy) {
    const Array next = xg::take(positions, xg::Indices({3}, {1, 2, 0}), 1);
    const Array distances = xg::norm(next - positions, 2, xg::keep_dims);
    const auto [slope] = xg::grad(xg::create_graph, xg::sum(energy(distances)), positions);
    return -slope;
}

int main() {
    xg::Rng rng(1);
    const auto frames = [&](int count) -> xg::Tensor<double> {
        return xg::eye<double>(3) * 0.8 + xg::normal<double>({count, 3, 3}, 0, 0.08, rng);
    };
    const auto morse = [](const Array& r) -> Array { return xg::square(1 - xg::exp(1.1 - r)); };
    const xg::Tensor<double> seen = frames(64);
    const xg::Tensor<double> measured = forces(Array(seen), morse).value();

    const xg::nn::Linear<double> hidden(1, 16, rng);
    const xg::nn::Linear<double> output(16, 1, rng, {.bias = false});
    xg::Parameters<double> parameters;
    parameters.add("hidden", hidden.parameters());
    parameters.add("output", output.parameters());
    const auto learnt = [&](const Array& positions) {
        return forces(positions, [&](const Array& r) { return output(xg::tanh(hidden(r - 1.1))); });
    };
    xg::optim::Adam<double> opt(parameters, {.lr = 0.02});
    for (int step = 0; step < 2000; ++step) {
        opt.zero_grad();
        xg::backward(xg::nn::mse(learnt(Array(seen)), measured));
        opt.step();
    }

    xg::trace_function<double>(learnt, parameters, xg::Input{"positions", {xg::dynamic, 3, 3}})
        .save("force_field.safetensors");
    const auto loaded = xg::Function<double>::load("force_field.safetensors");

    const xg::Tensor<double> unseen = frames(100);
    const Array truth = forces(Array(unseen), morse);
    const double error = (xg::norm(loaded(unseen) - truth) / xg::norm(truth)).item();
    const bool equal = xg::allclose(loaded(unseen), learnt(Array(unseen)), 0, 1e-12);
    std::printf("error of the forces %.1f%%; the loaded ones are %s\n", 100 * error,
                equal ? "equal" : "different");
    return error < 0.05 && equal ? 0 : 1;
}
