// From a sentence to MiniLM's tokens.
#pragma once

#include <xgrad/xgrad.hpp>

#include <fstream>

namespace minilm {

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
        if (tokens.size() > 512) {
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

}  // namespace minilm
