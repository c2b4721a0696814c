// Trains a 784-128-10 network on Fashion-MNIST, or one with two convolutions in front. Under
// mpirun, the processes share every batch.
#include "dataset.hpp"
#include "team.hpp"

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

template <class Device>
class Network {
public:
    Network(bool convolutional, xg::Rng& rng)
        : hidden_(convolutional ? 32 * 7 * 7 : fashion::pixels, 128, rng),
          output_(128, fashion::classes, rng) {
        if (convolutional) {
            convolutions_.push_back({1, 16, 3, rng, {.padding = 1}});
            convolutions_.push_back({16, 32, 3, rng, {.padding = 1}});
        }
    }

    xg::Var<float, Device> operator()(const auto& images) const {
        return output_(xg::relu(convolutions_.empty() ? hidden_(images) : hidden_(maps(images))));
    }

    xg::Parameters<float, Device> parameters() const {
        xg::Parameters<float, Device> all;
        for (std::size_t i = 0; i < convolutions_.size(); ++i) {
            all.add("conv" + std::to_string(i + 1), convolutions_[i].parameters());
        }
        all.add("hidden", hidden_.parameters());
        all.add("output", output_.parameters());
        return all;
    }

private:
    xg::Var<float, Device> maps(const auto& images) const {
        const auto pooled = [](const xg::Var<float, Device>& x) -> xg::Var<float, Device> {
            return xg::relu(xg::max_pool2d(x, {.kernel = 2}));
        };
        const auto first = pooled(convolutions_[0](xg::reshape(images, {-1, 1, 28, 28})));
        return xg::reshape(pooled(convolutions_[1](first)), {-1, 32 * 7 * 7});
    }

    std::vector<xg::nn::Conv2d<float, Device>> convolutions_;
    xg::nn::Linear<float, Device> hidden_;
    xg::nn::Linear<float, Device> output_;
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
template <class Device>
double train_epoch(const Network<Device>& network, xg::optim::Adam<float, Device>& opt,
                   const xg::Tensor<float, Device>& images,
                   const xg::Tensor<std::int64_t, Device>& labels, xg::Rng& rng,
                   const fashion::Team& team) {
    const std::int64_t samples = labels.shape(0);
    const auto order = xg::permutation<Device>(samples, rng);
    auto total = xg::zeros<float, Device>({});  // reading each loss would wait for a GPU
    for (std::int64_t first = 0; first < samples; first += batch_size) {
        const std::int64_t count = std::min(batch_size, samples - first);
        const auto own = xg::slice(order, 0, first + team.rank, first + count, team.size);
        opt.zero_grad();
        if (own.size() > 0) {
            const auto loss =
                xg::nn::cross_entropy(network(xg::take(images, own, 0)), xg::take(labels, own, 0));
            // The parts may differ in size, so each counts by its share of the batch.
            const double weight =
                static_cast<double>(own.shape(0) * team.size) / static_cast<double>(count);
            total += xg::backward(weight * loss) * count;
        }
        team.average_grads(opt.parameters());
        opt.step();
        if (team.rank == 0) {
            show_progress(first + batch_size, samples);
        }
    }
    return team.mean(total.item()) / static_cast<double>(samples);
}

struct Options {
    std::filesystem::path data = fashion::debian_folder;
    std::filesystem::path save;
    bool on_cuda = false;
    bool convolutional = false;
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
        } else if (flag == "--device" && (value == "cpu" || value == "cuda")) {
            options.on_cuda = value == "cuda";
        } else if (flag == "--model" && (value == "mlp" || value == "cnn")) {
            options.convolutional = value == "cnn";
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

template <class Device>
void run(const Options& options, const fashion::Split& train, const fashion::Split& test,
         const fashion::Team& team) {
    if (team.rank > 0) {
        std::cout.setstate(std::ios::failbit);  // one process reports for all
    }
    std::cout << "Fashion-MNIST: " << train.labels.size() << " training and " << test.labels.size()
              << " test images\n"
              << std::fixed;
    const auto standardize = xg::nn::Standardize<float, Device>::fit(train.images.to<Device>());
    const auto standardized = standardize(train.images.to<Device>());
    const auto labels = train.labels.to<Device>();

    xg::Rng rng(options.seed);
    const Network<Device> network(options.convolutional, rng);
    team.broadcast(network.parameters());
    xg::optim::Adam<float, Device> opt(network.parameters(), {.lr = 1e-3});
    for (unsigned epoch = 0; epoch < options.epochs; ++epoch) {
        if (options.convolutional && epoch > 0 && epoch + 1 == options.epochs) {
            opt.set_lr(opt.lr() / 5);
        }
        const auto start = std::chrono::steady_clock::now();
        const double loss = train_epoch(network, opt, standardized, labels, rng, team);
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        std::cout << "epoch " << epoch + 1 << ": loss " << std::setprecision(4) << loss << ", "
                  << std::setprecision(3) << time.count() << " s\n"
                  << std::flush;
    }

    team.finish();
    if (team.rank > 0) {
        return;
    }

    const auto from_pixels = [&](const auto& images) { return network(standardize(images)); };
    if (!options.save.empty()) {
        xg::Parameters<float, Device> all = network.parameters();
        all.add("standardize", standardize.parameters());
        xg::trace_function<float, Device>(from_pixels, all,
                                          xg::Input{"images", {xg::dynamic, fashion::pixels}})
            .save(options.save);
    }
    const xg::NoGrad guard;
    fashion::print_accuracy(
        xg::argmax(from_pixels(test.images.to<Device>()), 1).template to<xg::Cpu>(), test.labels);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::optional<Options> options = parse({argv, static_cast<std::size_t>(argc)});
    if (!options) {
        std::cerr << "usage: fashion_mnist [--data DIR] [--device cpu|cuda] [--model mlp|cnn] "
                     "[--epochs N] [--seed N] [--save FILE]\n";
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
    const fashion::Team team;
    if (!options->on_cuda) {
        run<xg::Cpu>(*options, train, test, team);
        return 0;
    }
#ifdef XGRAD_HAS_CUDA
    team.choose_gpu();
    run<xg::Cuda>(*options, train, test, team);
#else
    std::cerr << "--device cuda needs a build with -DXGRAD_CUDA=ON\n";
    return exit_usage;
#endif
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
