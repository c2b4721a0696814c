// Opens the files in a folder, which this program wrote there at 1102e42 when given "write" as
// well.
#include <xgrad/xgrad.hpp>

int main(int argc, char** argv) {
    using Array = xg::Var<double>;
    const std::span arguments(argv, static_cast<std::size_t>(argc));
    const std::filesystem::path folder = arguments[1];
    xg::Rng rng(1);
    const xg::nn::Embedding<double> table(7, 3, rng);
    const xg::nn::Gru<double> rnn(3, 4, rng, {.bidirectional = true});
    const xg::nn::LayerNorm<double> norm(4);
    xg::Parameters<double> parameters;
    parameters.add("table", table.parameters());
    parameters.add("rnn", rnn.parameters());
    parameters.add("norm", norm.parameters());
    const auto model = [&](const xg::Indices& ids) -> Array {
        const Array h = xg::gelu(norm(rnn(table(ids)).h));
        return xg::log_softmax(xg::cumsum(h, 0), 2) * xg::max(h, 2, xg::keep_dims) + xg::stddev(h);
    };
    const xg::Indices ids({3, 2}, {0, 6, 2, 2, 5, 1});
    xg::optim::Adam<double> opt(parameters, {.lr = 0.01});
    const auto step = [&] {
        opt.zero_grad();
        xg::backward(xg::sum(model(ids)));
        opt.step();
        return model(ids).value();
    };

    const xg::Tensor<double> first = step();
    if (argc > 2) {
        xg::save(folder / "adam.safetensors", opt);
        xg::trace_function<double>(model, parameters, xg::IndexInput{"ids", {xg::dynamic, 2}})
            .save(folder / "function.safetensors");
    }
    const xg::Tensor<double> second = step();
    xg::load(folder / "adam.safetensors", opt);
    const auto function = xg::Function<double>::load(folder / "function.safetensors");
    return xg::allclose(step(), second, 0, 1e-9) && xg::allclose(function(ids), first, 0, 1e-9) ? 0
                                                                                                : 1;
}
