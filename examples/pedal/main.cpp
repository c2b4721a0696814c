// Streams a guitar pedal that was trained in PyTorch, in blocks as an audio callback would.
#include <xgrad/xgrad.hpp>

#include <iostream>

namespace {

constexpr const char* usage = R"(usage: pedal MODEL [SIGNALS]
MODEL is a NeuralSeed model as safetensors, with PyTorch's names: y = lin(rec(x)) + x, where rec
is a GRU from 1 to 8. GuitarML publishes such models as JSON, under the MIT licence:
https://github.com/GuitarML/NeuralSeed
SIGNALS is a safetensors file with an input "x" and the output "y" to compare with. The default
is MODEL's name with _io before its extension.
)";

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) {
        std::cerr << usage;
        return 2;
    }
    xg::Rng rng;
    const xg::nn::Gru<float> rec(1, 8, rng);
    const xg::nn::Linear<float> lin(8, 1, rng);
    xg::Parameters<float> params;
    params.add("rec", rec.parameters());
    params.add("lin", lin.parameters());
    std::filesystem::path path = argv[1];
    xg::load(path, params);
    xg::nn::GruStream<float> stream = rec.stream(lin);

    path.replace_filename(path.stem().string() + "_io" + path.extension().string());
    const xg::Safetensors signals(argc == 3 ? argv[2] : path);
    const std::vector<float> dry = signals.get<float>("x").to_vector();
    std::vector<float> wet(dry.size());
    constexpr std::size_t block = 48;
    for (std::size_t first = 0; first < dry.size(); first += block) {
        // This is all that the real-time thread does.
        const std::size_t frames = std::min(block, dry.size() - first);
        stream.process({&dry[first], frames}, {&wet[first], frames});
        for (std::size_t i = first; i < first + frames; ++i) {
            wet[i] += dry[i];
        }
    }

    const float error =
        xg::max(xg::abs(xg::borrow(wet.data(), {wet.size()}) - signals.get<float>("y"))).item();
    std::cout << wet.size() << " frames; largest difference from the reference: " << error << '\n';
    return error <= 1e-5F ? 0 : 1;
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
