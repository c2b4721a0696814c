// Says how alike some sentences are, by their embeddings in a trained MiniLM.
#include "minilm.hpp"

#include <fstream>
#include <iomanip>
#include <iostream>

namespace {

constexpr const char* usage = R"(usage: minilm FOLDER [SENTENCE...]
FOLDER has model.safetensors and vocab.txt of
https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2, which scripts/models downloads.
Each sentence is compared with the first. They must be in ASCII.
)";

/// BERT's WordPiece: each word is cut into the longest pieces that the vocabulary has.
class Tokenizer {
public:
    explicit Tokenizer(const std::filesystem::path& path) {
        std::ifstream file(path);
        std::int64_t number = 0;
        for (std::string line; std::getline(file, line); ++number) {
            numbers_.emplace(line.substr(0, line.find('\r')), number);
        }
        if (!numbers_.contains("[CLS]") || !numbers_.contains("[SEP]") ||
            !numbers_.contains("[UNK]")) {
            throw xg::FormatError(path.string() + " is missing, or is no BERT vocabulary");
        }
    }

    xg::Indices operator()(const std::string& text) const {
        std::vector<std::int64_t> tokens{numbers_.at("[CLS]")};
        std::string word;
        for (const unsigned char letter : text + ' ') {
            if (letter > 127) {
                throw xg::FormatError("this tokenizer takes only ASCII: " + text);
            }
            if (std::isalnum(letter) != 0) {
                word += static_cast<char>(std::tolower(letter));
                continue;
            }
            add(std::exchange(word, ""), tokens);
            add(std::string(std::ispunct(letter) != 0 ? 1 : 0, static_cast<char>(letter)), tokens);
        }
        tokens.push_back(numbers_.at("[SEP]"));
        if (tokens.size() > minilm::MiniLm::most_tokens) {
            throw xg::ShapeError("a sentence may have at most 512 tokens");
        }
        return xg::tensor(tokens);
    }

private:
    void add(const std::string& word, std::vector<std::int64_t>& tokens) const {
        const std::size_t before = tokens.size();
        for (std::size_t first = 0, length = 0; first < word.size(); first += length) {
            const auto piece = [&] { return (first > 0 ? "##" : "") + word.substr(first, length); };
            for (length = word.size() > 100 ? 0 : word.size() - first;
                 length > 0 && !numbers_.contains(piece());) {
                --length;
            }
            if (length == 0) {
                tokens.resize(before);
                tokens.push_back(numbers_.at("[UNK]"));
                return;
            }
            tokens.push_back(numbers_.at(piece()));
        }
    }

    std::map<std::string, std::int64_t> numbers_;
};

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
    const Tokenizer tokenize(std::filesystem::path(argv[1]) / "vocab.txt");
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
