// onnx::save: a Function or a Model as an ONNX file.
#pragma once

#include <xgrad/function/function.hpp>
#include <xgrad/onnx/export/statement.hpp>
#include <xgrad/onnx/export/steps.hpp>
#include <xgrad/onnx/model.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

inline DataType type_for(Dtype dtype) {
    return with_type(dtype, []<class V>(V /*type*/) { return data_type_of<V>; });
}

template <class Device>
std::vector<Name> step_nodes(GraphWriter& writer, const Step& step, const std::vector<Name>& inputs,
                             const std::vector<Shape>& shapes) {
    return with_type(step.dtype, [&]<class V>(V /*type*/) -> std::vector<Name> {
        if (step.constant) {
            return {writer.constant(wrap<Tensor<V>>({step.constant}))};
        }
        if constexpr (Floating<V>) {
            if (step.op == "statement") {
                return {statement_nodes(
                    static_cast<const StatementAction<V, Device>&>(*step.action).recipe(), inputs)};
            }
        }
        const bool is_known = !inputs.empty() && !step.op.starts_with(custom_prefix);
        return is_known ? StepNodes(step, inputs, shapes, data_type_of<V>).write()
                        : std::vector<Name>();
    });
}

template <class T, class Device>
GraphProto exported(const Graph& graph, const Parameters<T, Device>& parameters) {
    GraphWriter writer;
    std::vector<Name> values;
    for (const Argument& argument : graph.arguments) {
        values.push_back(writer.name(argument.name, type_for(graph.dtype_of(argument))));
        writer.graph.inputs.push_back({argument.name, values.back().type, true, argument.shape});
        if (argument.is_ragged) {
            writer.refuse(join({"the ragged argument '", argument.name, "'"}));
            values.push_back(writer.name("", DataType::int64));
        }
    }
    for (const auto& [name, var] : parameters) {
        values.push_back(writer.name(name, data_type_of<T>));
        writer.graph.initializers.push_back({values.back().text, data_type_of<T>});
        set_values(writer.graph.initializers.back(), var.value().template to<Cpu>());
    }
    const Name output = writer.name("output", type_for(graph.types[graph.output].dtype));
    for (const Step& step : graph.steps) {
        std::vector<Name> inputs;
        std::vector<Shape> shapes;
        for (const std::size_t input : step.inputs) {
            inputs.push_back(values[input]);
            shapes.push_back(graph.types[input].shape);
        }
        std::vector<Name> outputs = step_nodes<Device>(writer, step, inputs, shapes);
        if (outputs.empty()) {
            writer.refuse(step.op);
        }
        outputs.resize(step.outputs, {&writer, "", type_for(step.dtype)});
        values.insert(values.end(), outputs.begin(), outputs.end());
    }
    writer.graph.nodes.push_back({"Identity", {values[graph.output].text}, {output.text}});
    writer.graph.outputs.push_back(
        {output.text, output.type, true, graph.types[graph.output].shape});
    return writer.finish();
}

}}  // namespace xg::detail::onnx::XGRAD_ISA

namespace xg::onnx { inline namespace XGRAD_ISA {

/// What `save` writes. `FormatError`, which lists them, if it has ops that ONNX cannot express.
template <class T, class Device>
std::vector<std::byte> to_bytes(const Function<T, Device>& function) {
    return file_of(new_model(
        detail::onnx::exported(detail::FunctionAccess::graph(function), function.parameters()),
        detail::onnx::exported_opset));
}

/// Writes a Function, with its dynamic axes and its weights, atomically.
template <class T, class Device>
void save(const std::filesystem::path& path, const Function<T, Device>& function) {
    detail::replace_file(path, [&](const detail::Sink& sink) { sink(to_bytes(function)); });
}

/// The same for a Model, with its parameters' present values.
template <class T>
void save(const std::filesystem::path& path, const Model<T>& model) {
    detail::replace_file(path, [&](const detail::Sink& sink) { sink(model.to_bytes()); });
}

}}  // namespace xg::onnx::XGRAD_ISA
