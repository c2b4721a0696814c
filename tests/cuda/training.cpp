// Layers, optimisers, files, Functions and ops of one's own on the GPU.
#include "model.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

template <template <class, class> class Optimizer, class Device, class Options>
Values trained(const Options& options) {
    const Folder folder;
    Model<Device> model;
    Optimizer<float, Device> first(model.params, options);
    model.step(first);
    xg::save(folder / "run", first);
    model.params[0].set_value(0);
    Optimizer<float, Device> resumed(model.params);
    xg::load(folder / "run", resumed);
    model.step(resumed);
    xg::optim::clip_grad_norm(model.params, 0.01);
    resumed.step();
    return model.weights();
}

/// A copy. Its contexts hold device memory, which it would hand to a kernel of its own.
struct Copy : xg::Op<float, xg::Cuda> {
    std::string name() const override { return "copy"; }
    xg::Shape output_shape(std::span<const xg::Shape> inputs, std::size_t /*k*/) const override {
        return inputs[0];
    }
    void forward(const xg::Forward<float, xg::Cuda>& c) const override {
        add(c.input(0), c.output());
    }
    void backward(const xg::Backward<float, xg::Cuda>& c) const override {
        add(c.output_grad(), c.input_grad(0));
    }

    static void add(xg::ArrayView<const float> from, xg::ArrayView<float> to) {
        xg::detail::add_rows<float, xg::Cuda>({from.data(), 0}, {to.data(), 0}, 1,
                                              std::ssize(from));
    }
};

}  // namespace

TEST_CASE("cuda: training, saved and resumed, matches the CPU's") {
    using namespace xg::optim;
    const AdamWOptions adam{.lr = 0.01, .eps = 1e-3};
    const SgdOptions sgd{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true};
    CHECK(difference(trained<AdamW, xg::Cuda>(adam), trained<AdamW, xg::Cpu>(adam), 1e-5, 1) == "");
    CHECK(difference(trained<Sgd, xg::Cuda>(sgd), trained<Sgd, xg::Cpu>(sgd), 1e-5, 1) == "");
}

TEST_CASE("cuda: a file from the CPU normalises rows on the GPU") {
    const xg::nn::LayerNorm<float> layer(5);
    const auto f =
        xg::trace_function<float>([&](const xg::Var<float>& x) { return xg::softmax(layer(x), 1); },
                                  layer.parameters(), xg::Input{"x", {xg::dynamic, 5}});
    const auto loaded = xg::Function<float, xg::Cuda>::load(f.to_bytes());
    const xg::Var<float> x(wave<float>(1, {3, 5}));
    const xg::Var<float, xg::Cuda> there(x.value().to<xg::Cuda>());
    const xg::Tensor<float> seed = wave<float>(2, {3, 5});
    CHECK(xg::allclose(xg::backward(loaded(there), seed.to<xg::Cuda>()), xg::backward(f(x), seed),
                       1e-5, 1e-6));
    CHECK(xg::allclose(there.grad(), x.grad(), 1e-4, 1e-6));
    CHECK(xg::allclose(loaded.parameters()[0].grad(), f.parameters()[0].grad(), 1e-4, 1e-6));
}

TEST_CASE("cuda: a Function traces, saves and loads on the GPU") {
    using Ids = Model<xg::Cuda>::Ids;
    const Model<xg::Cuda> model;
    const auto code = [&](const xg::Ragged<Ids>& ids, const Ids& chosen) {
        return xg::apply(std::make_shared<Copy>(), model(xg::seq::take(ids, chosen)));
    };
    xg::Registry<float, xg::Cuda> ops;
    ops.add("copy", [](const xg::State& /*state*/) { return std::make_shared<Copy>(); });
    const auto traced = xg::trace_function<float, xg::Cuda>(
        code, model.params, xg::RaggedIndexInput{"ids"}, xg::IndexInput{"chosen", {3}});
    const auto loaded = xg::Function<float, xg::Cuda>::load(traced.to_bytes(), ops);
    const Ids chosen({3}, {0, 1, 2});
    const Model<xg::Cpu> on_cpu;
    CHECK(xg::allclose(xg::backward(loaded(model.ids, chosen)[1][0]),
                       xg::backward(on_cpu(on_cpu.ids)[1][0]), 1e-5, 1e-6));
    CHECK(xg::allclose(loaded.parameters()[0].grad(), on_cpu.params[0].grad(), 1e-4, 1e-6));

    const std::string from_cpu = contents(reference_file("function_v1.safetensors"));
    const auto f = xg::Function<float, xg::Cuda>::load(bytes(from_cpu));
    CHECK_NEAR(f(xg::Tensor<float, xg::Cuda>({2, 3}, {1, -2, 0.5, 0, 3, -1}), Ids({2}, {2, 0})),
               1e-5, {-2.02844524, -0.56115586, -3.11430407, -1.86229479});
    CHECK_ERROR(DeviceError, "expm: has no CUDA kernel",
                xg::Function<float, xg::Cuda>::load(
                    xg::trace_function<float>([](const xg::Var<float>& a) { return xg::expm(a); },
                                              xg::Parameters<float>(), xg::Input{"a", {2, 2}})
                        .to_bytes()));
}
