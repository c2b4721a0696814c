// Loads MiniLM from its ONNX file, teaches it that a mouse is no animal here, and writes it back.
#include "../minilm/tokenizer.hpp"

#include <xgrad/onnx.hpp>

#include <iostream>

namespace {

constexpr const char* usage = R"(usage: onnx_tuning FOLDER [OUTPUT]
FOLDER has onnx/model.onnx and vocab.txt of https://huggingface.co/Xenova/all-MiniLM-L6-v2, which
scripts/models downloads. OUTPUT is tuned.onnx unless it is given.
)";

using Model = xg::onnx::Model<float>;

/// How alike a sentence is to one about a computer, and to one about an animal.
xg::Var<float> likeness(const Model& model, const minilm::Tokenizer& tokenize) {
    const auto embed = [&](const char* text) -> xg::Var<float> {
        const xg::Indices ids = xg::expand_dims(tokenize(text), 0);
        const auto outputs = model({ids, xg::ones_like(ids), xg::zeros_like(ids)});
        const xg::Var<float> mean = xg::mean(std::get<xg::Var<float>>(outputs[0]), {0, 1});
        return mean / xg::norm(mean);
    };
    return xg::matmul(
        xg::stack({embed("The pointer does not move."), embed("My hamster has died.")}),
        embed("My mouse is dead."));
}

void report(const std::string& when, const xg::Var<float>& scores) {
    std::cout << when << ": " << std::fixed << scores[0].item() << " and " << scores[1].item()
              << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) {
        std::cerr << usage;
        return 2;
    }
    const std::filesystem::path folder = argv[1];
    const std::string output = argc == 3 ? argv[2] : "tuned.onnx";
    const minilm::Tokenizer tokenize(folder / "vocab.txt");
    const Model model = Model::load(folder / "onnx/model.onnx");
    report("at first", likeness(model, tokenize));

    for (const auto& [name, var] : model.parameters()) {
        var.set_requires_grad(name.starts_with("encoder.layer."));  // the biases and the norms
    }
    xg::optim::Adam<float> opt(model.parameters(), {.lr = 0.003});
    for (int step = 0; step < 40; ++step) {
        opt.zero_grad();
        xg::backward(xg::nn::mse(likeness(model, tokenize), xg::tensor({1.0F, 0.0F})));
        opt.step();
    }

    xg::onnx::save(output, model);
    report("from " + output, likeness(Model::load(output), tokenize));
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
