// Classifies an image with a trained ResNet-18, or gives that a new head and trains it.
#include "resnet.hpp"

#include <iostream>

namespace {

constexpr const char* usage = R"(usage: resnet FOLDER [IMAGE]
FOLDER has model.safetensors of https://huggingface.co/timm/resnet18.a1_in1k, which scripts/models
downloads. IMAGE is an npy file of [height, width, 3] from 0 to 255, and gets its likeliest ImageNet
classes. Without it, a new head learns to tell four shapes apart.
)";

xg::Var<float> normalised(const xg::Tensor<float>& images) {
    return xg::constant((images - xg::Tensor<float>({3, 1, 1}, {0.485, 0.456, 0.406})) /
                        xg::Tensor<float>({3, 1, 1}, {0.229, 0.224, 0.225}));
}

/// Discs, squares, rings and crosses in turn, of random colours, sizes and places.
xg::Tensor<float> shapes(int count, xg::Rng& rng) {
    constexpr int side = 64;
    std::vector<float> pixels = xg::uniform<float>({count, 3, side, side}, 0, 0.2, rng).to_vector();
    auto pixel = pixels.begin();
    for (int i = 0; i < count; ++i) {
        const std::vector<float> own = xg::uniform<float>({6}, 0.4, 0.8, rng).to_vector();
        for (int at = 0; at < 3 * side * side; ++at) {
            const auto from_centre = [&](int position, float centre) {
                return std::abs(static_cast<float>(position % side) - 53 * centre) / (28 * own[5]);
            };
            const float x = from_centre(at, own[3]);
            const float y = from_centre(at / side, own[4]);
            const std::array inside{std::hypot(x, y) < 1, std::max(x, y) < 1,
                                    std::abs(std::hypot(x, y) - 0.8F) < 0.2F,
                                    std::max(x, y) < 1 && std::min(x, y) < 0.25F};
            *pixel++ += inside[i % 4] ? own[at / (side * side)] : 0;
        }
    }
    return {{count, 3, side, side}, pixels};
}

/// Returns the accuracy on new images.
float fine_tune(const resnet::ResNet18& network, xg::Rng& rng) {
    for (const auto& [name, var] : network.body_parameters()) {
        var.set_requires_grad(false);
    }
    constexpr int count = 120;
    const xg::Indices labels = xt::arange<std::int64_t>(count) % 4;
    const xg::Var<float> features = network.body(normalised(shapes(count, rng)));
    const xg::nn::Linear<float> head(resnet::ResNet18::features, 4, rng);
    xg::optim::AdamW<float> opt(head.parameters(), {.lr = 0.01});
    for (int step = 0; step <= 100; ++step) {
        opt.zero_grad();
        const auto loss =
            xg::backward(xg::nn::cross_entropy(head(features), labels, {.label_smoothing = 0.05}));
        opt.step();
        if (step % 25 == 0) {
            std::cout << "step " << step << ": loss " << loss.item() << '\n';
        }
    }
    const xg::Indices guesses = xg::argmax(head(network.body(normalised(shapes(count, rng)))), 1);
    return xg::mean(xg::equal(xg::cast<float>(guesses), xg::cast<float>(labels))).item();
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) {
        std::cerr << usage;
        return 2;
    }
    const std::filesystem::path file = std::filesystem::path(argv[1]) / "model.safetensors";
    xg::Rng rng;
    const resnet::ResNet18 network(rng);
    if (argc == 2) {
        for (const std::string& name :
             xg::load(file, network.body_parameters(), {.strict = false}).unexpected) {
            std::cout << "not loaded: " << name << '\n';
        }
        const float accuracy = fine_tune(network, rng);
        std::cout << "accuracy on new images: " << 100 * accuracy << "%\n";
        return 0;
    }
    xg::load(file, network.parameters());
    const xg::NoGrad guard;
    const xg::Tensor<float> image = xg::transpose(xg::load_npy<float>(argv[2]), {2, 0, 1}) / 255;
    const auto [chances, classes] =
        xg::topk(xg::softmax(network(normalised(xg::expand_dims(image, 0)))[0], 0), 5, 0);
    for (int i = 0; i < 5; ++i) {
        std::cout << "class " << classes[i].item() << ": " << 100 * chances[i].item() << "%\n";
    }
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
