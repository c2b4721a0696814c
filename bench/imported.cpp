// The ONNX file that XGRAD_BENCH_ONNX names, forward, on the inputs of onnx_peer.py.
//   onnx_resnet  batch x side
//   onnx_minilm  tokens
#include "training.hpp"

#include <xgrad/onnx.hpp>

namespace {

void imported(benchmark::State& state, const bench::Sizes& sizes) {
    const char* const path = std::getenv("XGRAD_BENCH_ONNX");  // NOLINT(concurrency-mt-unsafe)
    if (path == nullptr) {
        state.SkipWithError("XGRAD_BENCH_ONNX must name a model");
        return;
    }
    const auto model = xg::onnx::Model<float>::load(path);
    std::vector<xg::onnx::Value<float>> inputs;
    if (model.arguments()[0].is_indices) {
        const xg::Indices ids = xg::expand_dims(xg::Indices(xt::arange(sizes[0]) * 59), 0);
        inputs = {ids, xg::ones_like(ids), xg::zeros_like(ids)};
    } else {
        inputs = {xg::constant(bench::fill<float>({sizes[0], 3, sizes[1], sizes[1]}, 5))};
    }
    bench::time_training(
        state, [&] { return xg::mean(xg::square(std::get<0>(model(inputs)[0]))).item(); });
}

const bench::Offer models{{"onnx_resnet", {1, 224}, imported}, {"onnx_minilm", {32}, imported}};

}  // namespace
