// Says how alike some sentences are, by their embeddings in a trained MiniLM.
#include "minilm.hpp"
#include "tokenizer.hpp"

#include <iomanip>
#include <iostream>

namespace {

constexpr const char* usage = R"(usage: minilm FOLDER [SENTENCE...]
FOLDER has model.safetensors and vocab.txt of
https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2, which scripts/models downloads.
Each sentence is compared with the first. They must be in ASCII.
)";

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 2) {
        std::cerr << usage;
        return 2;
    }
    std::vector<std::string> sentences(argv + 2, argv + argc);
    if (sentences.empty()) {
        sentences = {"The cat naps on the windowsill.", "A kitten is sleeping by the window.",
                     "Interest rates rose in March."};
    }
    const minilm::Tokenizer tokenize(std::filesystem::path(argv[1]) / "vocab.txt");
    xg::Rng rng;
    const minilm::MiniLm model(rng);
    model.load(argv[1]);

    const xg::NoGrad guard;
    const auto embed = [&](const std::string& text) -> xg::Var<float> {
        const xg::Var<float> mean = xg::mean(model(tokenize(text)), 0);
        return mean / xg::norm(mean);
    };
    const xg::Var<float> first = embed(sentences[0]);
    for (const std::string& sentence : sentences) {
        std::cout << std::fixed << std::setprecision(4) << std::setw(7)
                  << xg::dot(first, embed(sentence)).item() << "  " << sentence << '\n';
    }
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
