// Any bytes as an ONNX model: they are a FormatError, or give one that is written back, and runs
// forward and backward with no worse than an xg::Error or a refused allocation.
#include "../support/allocator.hpp"
#include "harness.hpp"

#include <xgrad/onnx.hpp>

namespace {

using Model = xg::onnx::Model<float>;

void run_model(const Model& model) {
    std::vector<xg::onnx::Value<float>> inputs;
    for (auto [name, shape, is_indices, sizes, is_ragged] : model.arguments()) {
        for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
            shape[axis] = shape[axis] == xg::dynamic ? 2 : shape[axis];
        }
        is_indices ? inputs.emplace_back(xg::ones<std::int64_t>(shape))
                   : inputs.emplace_back(xg::Var<float>(xg::ones<float>(shape)));
    }
    for (const xg::onnx::Value<float>& output : model(inputs)) {
        if (const auto* y = std::get_if<xg::Var<float>>(&output)) {
            xg::backward(xg::sum(*y));
        }
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string file(data, data + size);
    std::optional<Model> model;
    fuzz::unless<xg::FormatError>([&] { model = Model::load(std::as_bytes(std::span(file))); });
    if (model) {
        fuzz::require(Model::load(model->to_bytes()).output_names() == model->output_names());
        // These two give a view of any size, with no allocation to refuse.
        if (file.find("Expand") == std::string::npos && file.find("OfShape") == std::string::npos) {
            test::limit_allocations(1 << 20);
            fuzz::unless<std::bad_alloc>(
                [&] { fuzz::unless<xg::Error>([&] { run_model(*model); }); });
            test::limit_allocations(SIZE_MAX);
        }
    }
    return 0;
}
