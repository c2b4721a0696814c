// The examples' networks, with their published weights, beside PyTorch.
#include "../../examples/minilm/minilm.hpp"
#include "../../examples/resnet/resnet.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

TEST_CASE("ResNet-18 gives timm's logits", "[long]") {
    if (const auto folder = data_file("resnet18.a1_in1k", "XGRAD_MODELS_DIR")) {
        xg::Rng rng;
        const resnet::ResNet18 network(rng);
        xg::load(*folder / "model.safetensors", network.parameters());
        const xg::Safetensors want(reference_file("pretrained.safetensors"));
        const xg::Var<float> image(xg::cast<float>(wave(1, {1, 3, 224, 224})));
        CHECK(xg::allclose(network(image), want.get<float>("logits"), 0, 1e-4));
    }
}

TEST_CASE("MiniLM gives the states that transformers does", "[long]") {
    if (const auto folder = data_file("all-MiniLM-L6-v2", "XGRAD_MODELS_DIR")) {
        xg::Rng rng;
        const minilm::MiniLm network(rng);
        network.load(*folder);
        const xg::Safetensors want(reference_file("pretrained.safetensors"));
        CHECK(xg::allclose(network(want.get<std::int64_t>("tokens")), want.get<float>("states"), 0,
                           1e-4));
    }
}
