// Trains a small causal network to sound like a distortion circuit, saves it, and streams the file.
// Usage: amp [FILE]
#include "wavenet.hpp"

#include <iostream>

namespace {

/// The sound to imitate: a filter, a clipper, and another filter.
xg::Tensor<float> circuit(const xg::Tensor<float>& x) {
    return xg::linear_scan(0.6, 0.4 * xg::tanh(3 * xg::linear_scan(0.3, x, -1)), -1);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::filesystem::path path = argc > 1 ? argv[1] : "amp.safetensors";
    xg::Rng rng(1);
    const amp::WaveNet model({.channels = {8}, .layers = 3, .gain = 1}, rng);
    xg::optim::Adam<float> opt(model.parameters(), {.lr = 0.02});
    for (int step = 0; step < 600; ++step) {
        const auto dry = xg::normal<float>({4, 1, 256}, 0, 0.3, rng);
        opt.zero_grad();
        xg::backward(xg::nn::mse(model(xg::constant(dry)), circuit(dry)));
        opt.step();
        opt.set_lr(0.995 * opt.lr());
    }
    model.traced().save(path);

    // A plug-in needs only this part, and the file.
    xg::Stream<float> stream(xg::Function<float>::load(path), {.max_frames = 64});
    const auto dry = xg::normal<float>({4800}, 0, 0.3, rng);
    std::vector<float> signal = dry.to_vector();
    for (std::size_t first = 0; first < signal.size(); first += 48) {
        const std::span block(&signal[first], 48);
        stream.process(block, block);  // all that the real-time thread does
    }

    const xg::Tensor<float> wanted = circuit(dry);
    const float ratio =
        xg::nn::mse(xg::tensor(signal), wanted).item() / xg::mean(wanted * wanted).item();
    std::cout << "saved " << path.string() << "; its stream's error has " << 100 * ratio
              << "% of the signal's energy\n";
    return ratio < 0.01F ? 0 : 1;
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
