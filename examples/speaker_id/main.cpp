// Tells nine speakers apart by utterances of different lengths, with no padding.
#include <xgrad/xgrad.hpp>

#include <cstdio>
#include <iostream>

namespace {

using Utterances = xg::Ragged<xg::Tensor<float>>;

constexpr const char* usage = R"(usage: speaker_id FILE
FILE is the Japanese Vowels data set as safetensors: for each of "train." and "test.",
"values" [frames, 12], "offsets" [utterances + 1] and "labels" [utterances], from 0 to 8.
Kudo, Toyama and Shimbo (1999) published it under CC BY 4.0 in the UCI Machine Learning
Repository: https://archive.ics.uci.edu/dataset/128/japanese+vowels
)";

struct Split {
    Utterances utterances;
    xg::Indices speakers;

    Split(const xg::Safetensors& file, const std::string& name)
        : utterances(file.get<float>(name + ".values"),
                     xg::Offsets(file.get<std::int64_t>(name + ".offsets"))),
          speakers(file.get<std::int64_t>(name + ".labels")) {}
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << usage;
        return 2;
    }
    const xg::Safetensors file(argv[1]);
    const Split train(file, "train");
    const Split test(file, "test");

    xg::Rng rng(0);
    const auto standardize = xg::nn::Standardize<float>::fit(train.utterances.values());
    const xg::nn::Gru<float> rnn(12, 64, rng);
    const xg::nn::Linear<float> output(64, 9, rng);
    const auto logits = [&](const Utterances& batch) {
        return output(rnn(standardize(batch)).h[0]);
    };
    xg::Parameters<float> params;
    params.add("rnn", rnn.parameters());
    params.add("output", output.parameters());
    xg::optim::Adam<float> opt(params, {.lr = 0.01});

    constexpr int batch_size = 30;
    const std::int64_t count = train.speakers.shape(0);
    for (int epoch = 0; epoch < 30; ++epoch) {
        const xg::Indices order = xg::permutation(count, rng);
        for (std::int64_t first = 0; first < count; first += batch_size) {
            const xg::Indices batch = xg::slice(order, 0, first, first + batch_size);
            opt.zero_grad();
            xg::backward(xg::nn::cross_entropy(logits(xg::seq::take(train.utterances, batch)),
                                               xg::take(train.speakers, batch, 0)));
            opt.step();
        }
    }

    const xg::NoGrad guard;
    const auto guesses = xg::cast<float>(xg::argmax(logits(test.utterances), 1));
    std::printf("test accuracy: %.1f%%\n",
                100 * xg::mean(xg::equal(guesses, xg::cast<float>(test.speakers))).item());
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
