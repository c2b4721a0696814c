// ONNX's own tests of its ops, and the manual's table of those that are supported.
#include "models.hpp"

#include <iostream>

using namespace test;

namespace {

using OnnxValues = std::vector<xg::onnx::Value<double>>;

/// The tensors of the files `KIND_0.pb`, `KIND_1.pb` and so on.
std::vector<proto::TensorProto> stored_tensors(const Path& folder, const std::string& kind) {
    proto::Message graph;
    for (int i = 0; exists(folder / (kind + "_" + std::to_string(i) + ".pb")); ++i) {
        graph.add(5, contents(folder / (kind + "_" + std::to_string(i) + ".pb")));
    }
    const std::string file =
        proto::Message().add(1, xg::detail::Integer(9)).add(7, graph.end()).end();
    return proto::Reader({}).read(xg::detail::Bytes(bytes(file))).graph.initializers;
}

template <class T>
std::vector<xg::onnx::Value<T>> stored_inputs(const Path& folder) {
    std::vector<xg::onnx::Value<T>> inputs;
    for (const proto::TensorProto& tensor : stored_tensors(folder, "input")) {
        is_real(tensor.type) ? inputs.emplace_back(xg::Var<T>(proto::values_of<T>(tensor)))
                             : inputs.emplace_back(proto::values_of<std::int64_t>(tensor));
    }
    return inputs;
}

bool has_plain_types(const proto::GraphProto& graph) {
    using enum proto::DataType;
    const auto is_plain = [](const proto::ValueInfoProto& value) {
        return std::set{float32, float64, int32, int64, boolean}.contains(value.type);
    };
    return std::ranges::all_of(graph.inputs, is_plain) &&
           std::ranges::all_of(graph.outputs, is_plain);
}

/// With the standard's own relative tolerance.
template <class T>
void check_outputs(const xg::onnx::Model<T>& model, const Path& data) {
    const std::vector<proto::TensorProto> wanted = stored_tensors(data, "output");
    const std::vector<xg::onnx::Value<T>> outputs = model(stored_inputs<T>(data));
    REQUIRE(outputs.size() == wanted.size());
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        CHECK((outputs[k].index() == 0) == is_real(wanted[k].type));
        const auto check = [&](const auto& got) {
            CHECK(got.shape() == wanted[k].shape);
            CHECK(difference(values_of(got), values_of(proto::values_of<double>(wanted[k])),
                             is_real(wanted[k].type) ? 1e-3 : 0, 1e-3) == "");
        };
        std::visit(check, outputs[k]);
    }
}

/// By the first input, along one direction, at a point that is moved off any ties.
void check_slope(const xg::onnx::Model<double>& model, OnnxValues inputs) {
    const auto* given = inputs.empty() ? nullptr : std::get_if<xg::Var<double>>(inputs.data());
    if (given == nullptr || model(inputs)[0].index() != 0) {
        return;
    }
    const xg::Tensor<double> direction = wave(2, given->shape());
    const xg::Tensor<double> point = given->value() + 1e-3 * wave(1, given->shape());
    const auto loss_at = [&](const xg::Var<double>& x) -> xg::Var<double> {
        inputs[0] = x;
        const xg::Var<double> y = first_output(model, inputs);
        return xg::sum(y * wave(3, y.shape()));
    };
    const double above = loss_at(xg::constant(point + 1e-7 * direction)).item();
    const double below = loss_at(xg::constant(point - 1e-7 * direction)).item();
    const xg::Var<double> x(point);
    const xg::Var<double> loss = loss_at(x);
    const double slope =
        loss.requires_grad() ? xg::sum(std::get<0>(xg::grad(loss, x)) * direction).item() : 0;
    if (std::isfinite(loss.item())) {
        CHECK(std::abs(slope - (above - below) / 2e-7) <= 1e-5 * (1 + std::abs(loss.item())));
    }
}

bool names_a_node(const std::string& message, const proto::GraphProto& graph) {
    return std::ranges::any_of(graph.nodes, [&](const proto::NodeProto& node) {
        return message.find(node.op, message.find(".onnx") + 1) != std::string::npos;
    });
}

}  // namespace

TEST_CASE("each of ONNX's node tests passes, or is refused by name", "[long]") {
    const Path root = "/usr/share/libonnx-testdata/data/node";
    if (!exists(root)) {
        std::cout << "skipped: it needs libonnx-testdata\n";
        return;
    }
    int passed = 0;
    for (const auto& entry : std::filesystem::directory_iterator(root)) {
        const Path file = entry.path() / "model.onnx";
        const Path data = entry.path() / "test_data_set_0";
        const proto::GraphProto graph = proto::Reader(file).read(xg::detail::Bytes(file)).graph;
        INFO(entry.path().filename());
        try {
            if (has_plain_types(graph)) {
                const auto model = xg::onnx::Model<double>::load(file);
                check_outputs(model, data);
                check_outputs(xg::onnx::Model<float>::load(model.to_bytes()), data);
                check_slope(model, stored_inputs<double>(data));
                ++passed;
            }
        } catch (const xg::FormatError& error) {
            INFO(error.what());
            CHECK(names_a_node(error.what(), graph));
        }
    }
    CHECK(passed >= 743);
}

TEST_CASE("the manual's table of ONNX's ops is the importer's") {
    std::string table = "| family | ops |\n|---|---|\n";
    for (proto::Family<float> family : proto::families<float>()) {
        std::ranges::sort(family.entries, {}, &proto::Entry<float>::name);
        table += "| " + std::string(family.name) + " |";
        for (const proto::Entry<float>& entry : family.entries) {
            table += (table.back() == '|' ? " " : ", ") + std::string(entry.name);
        }
        table += " |\n";
    }
    INFO("docs/onnx.md must have:\n" << table);
    CHECK(contents(reference_file("../../../docs/onnx.md")).find(table + "\n") !=
          std::string::npos);
}
