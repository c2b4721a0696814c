// MiniLM, a small BERT, with the parameter names of Hugging Face's BertModel.
#pragma once

#include <xgrad/xgrad.hpp>

namespace minilm {

class MiniLm {
    using Array = xg::Var<float>;
    using Linear = xg::nn::Linear<float>;
    using Norm = xg::nn::LayerNorm<float>;
    using Embedding = xg::nn::Embedding<float>;

public:
    static constexpr int features = 384;
    static constexpr int heads = 12;
    static constexpr int most_tokens = 512;

    explicit MiniLm(xg::Rng& rng)
        : words_(named("embeddings.word_embeddings", Embedding(30522, features, rng))),
          positions_(
              named("embeddings.position_embeddings", Embedding(most_tokens, features, rng))),
          types_(named("embeddings.token_type_embeddings", Embedding(2, features, rng))),
          norm_(norm("embeddings.LayerNorm")) {
        for (int i = 0; i < 6; ++i) {
            const std::string name = "encoder.layer." + std::to_string(i) + ".";
            const auto linear = [&](const char* part, int in = features, int out = features) {
                return named(name + part, Linear(in, out, rng));
            };
            layers_.push_back({linear("attention.self.query"), linear("attention.self.key"),
                               linear("attention.self.value"), linear("attention.output.dense"),
                               norm(name + "attention.output.LayerNorm"),
                               linear("intermediate.dense", features, 4 * features),
                               linear("output.dense", 4 * features),
                               norm(name + "output.LayerNorm")});
        }
    }

    /// One text's tokens to `[tokens, features]`.
    Array operator()(const xg::Indices& tokens) const {
        Array x = norm_(words_(tokens) + xg::slice(positions_.weight(), 0, 0, tokens.size()) +
                        types_.weight()[0]);
        const auto by_head = [](const Array& rows) {
            return xg::transpose(xg::reshape(rows, {-1, heads, features / heads}), {1, 0, 2});
        };
        for (const Layer& layer : layers_) {
            const Array mixed = xg::attention(by_head(layer.query(x)), by_head(layer.key(x)),
                                              by_head(layer.value(x)));
            x = layer.first_norm(
                x + layer.out(xg::reshape(xg::transpose(mixed, {1, 0, 2}), {-1, features})));
            x = layer.second_norm(x + layer.down(xg::gelu(layer.up(x))));
        }
        return x;
    }

    /// The file also has a pooler, which sentence embeddings do not use.
    void load(const std::filesystem::path& folder) const {
        const xg::LoadReport report =
            xg::load(folder / "model.safetensors", parameters_, {.strict = false});
        if (!report.missing.empty()) {
            throw xg::FormatError("the model lacks " + report.missing[0]);
        }
    }

    const xg::Parameters<float>& parameters() const { return parameters_; }

private:
    struct Layer {
        Linear query;
        Linear key;
        Linear value;
        Linear out;
        Norm first_norm;
        Linear up;
        Linear down;
        Norm second_norm;
    };

    template <class L>
    L named(const std::string& name, L layer) {
        parameters_.add(name, layer.parameters());
        return layer;
    }

    Norm norm(const std::string& name) { return named(name, Norm(features, {.eps = 1e-12})); }

    xg::Parameters<float> parameters_;
    Embedding words_;
    Embedding positions_;
    Embedding types_;
    Norm norm_;
    std::vector<Layer> layers_;
};

}  // namespace minilm
