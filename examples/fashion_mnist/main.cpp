// Trains a 784-128-10 network on Fashion-MNIST.
#include "dataset.hpp"

#include <xgrad/xgrad.hpp>

#include <unistd.h>

#include <charconv>
#include <chrono>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <optional>

namespace {

constexpr std::int64_t batch_size = 64;
constexpr int exit_usage = 2;
constexpr int exit_no_data = 3;

class Network {
public:
    explicit Network(xg::Rng& rng)
        : hidden_(fashion::pixels, 128, rng), output_(128, fashion::classes, rng) {}

    xg::Var<float> operator()(const auto& images) const {
        return output_(xg::relu(hidden_(images)));
    }

    xg::Parameters<float> parameters() const {
        xg::Parameters<float> all;
        all.add("hidden", hidden_.parameters());
        all.add("output", output_.parameters());
        return all;
    }

private:
    xg::nn::Linear<float> hidden_;
    xg::nn::Linear<float> output_;
};

/// Draws a bar on a terminal, and erases it when full.
void show_progress(std::int64_t done, std::int64_t total) {
    static const bool terminal = isatty(STDOUT_FILENO) != 0;
    constexpr std::int64_t width = 40;
    const std::int64_t filled = done * width / total;
    if (!terminal || (filled == (done - batch_size) * width / total && done < total)) {
        return;
    }
    if (done >= total) {
        std::cout << '\r' << std::string(width + 2, ' ') << '\r' << std::flush;
    } else {
        std::cout << "\r[" << std::string(filled, '#') << std::string(width - filled, '.') << ']'
                  << std::flush;
    }
}

/// One pass over the data in a random order. Returns the mean loss.
double train_epoch(const Network& network, xg::optim::Adam<float>& opt, const fashion::Split& data,
                   xg::Rng& rng) {
    const std::int64_t samples = data.labels.shape(0);
    const xg::Indices order = xg::permutation(samples, rng);
    double total = 0;
    for (std::int64_t first = 0; first < samples; first += batch_size) {
        const xg::Indices batch = xg::slice(order, 0, first, first + batch_size);
        opt.zero_grad();
        const xg::Var<float> logits = network(xg::take(data.images, batch, 0));
        const xg::Tensor<float> loss =
            xg::backward(xg::nn::cross_entropy(logits, xg::take(data.labels, batch, 0)));
        opt.step();
        total += static_cast<double>(loss.item()) * static_cast<double>(batch.size());
        show_progress(first + batch_size, samples);
    }
    return total / static_cast<double>(samples);
}

struct Options {
    std::filesystem::path data = fashion::debian_folder;
    std::filesystem::path save;
    unsigned epochs = 5;
    unsigned seed = 0;
};

std::optional<Options> parse(std::span<char*> arguments) {
    Options options;
    for (std::size_t i = 1; i < arguments.size(); i += 2) {
        if (i + 1 == arguments.size()) {
            return std::nullopt;
        }
        const std::string_view flag = arguments[i];
        const std::string_view value = arguments[i + 1];
        if (flag == "--data") {
            options.data = value;
        } else if (flag == "--save") {
            options.save = value;
        } else if (flag == "--epochs" || flag == "--seed") {
            const char* end = value.data() + value.size();
            const auto [last, error] = std::from_chars(
                value.data(), end, flag == "--seed" ? options.seed : options.epochs);
            if (error != std::errc{} || last != end) {
                return std::nullopt;
            }
        } else {
            return std::nullopt;
        }
    }
    return options;
}

void run(const Options& options, fashion::Split train, const fashion::Split& test) {
    std::cout << "Fashion-MNIST: " << train.labels.size() << " training and " << test.labels.size()
              << " test images\n"
              << std::fixed;
    const auto standardize = xg::nn::Standardize<float>::fit(train.images);
    train.images = standardize(train.images);

    xg::Rng rng(options.seed);
    const Network network(rng);
    xg::optim::Adam<float> opt(network.parameters(), {.lr = 1e-3});
    for (unsigned epoch = 0; epoch < options.epochs; ++epoch) {
        const auto start = std::chrono::steady_clock::now();
        const double loss = train_epoch(network, opt, train, rng);
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        std::cout << "epoch " << epoch + 1 << ": loss " << std::setprecision(4) << loss << ", "
                  << std::setprecision(3) << time.count() << " s\n"
                  << std::flush;
    }

    const auto from_pixels = [&](const auto& images) { return network(standardize(images)); };
    if (!options.save.empty()) {
        xg::Parameters<float> all = network.parameters();
        all.add("standardize", standardize.parameters());
        xg::trace_function<float>(from_pixels, all,
                                  xg::Input{"images", {xg::dynamic, fashion::pixels}})
            .save(options.save);
    }
    const xg::NoGrad guard;
    fashion::print_accuracy(xg::argmax(from_pixels(test.images), 1), test.labels);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::optional<Options> options = parse({argv, static_cast<std::size_t>(argc)});
    if (!options) {
        std::cerr << "usage: fashion_mnist [--data DIR] [--epochs N] [--seed N] [--save FILE]\n";
        return exit_usage;
    }
    fashion::Split train;
    fashion::Split test;
    try {
        train = fashion::load(options->data, "train");
        test = fashion::load(options->data, "t10k");
    } catch (const xg::FormatError& error) {
        std::cerr
            << "Fashion-MNIST cannot be read: " << error.what()
            << "\nInstall Debian's dataset-fashion-mnist, or pass --data with a folder of the four "
               "files from https://github.com/zalandoresearch/fashion-mnist\n";
        return exit_no_data;
    }
    run(*options, std::move(train), test);
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
