// GraphWriter: collects the nodes of a graph that is exported. A Name stands for a value there.
#pragma once

#include <xgrad/core/factories.hpp>
#include <xgrad/onnx/tensors.hpp>

#include <ranges>
#include <set>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

inline constexpr Index exported_opset = 19;

struct Setting : AttributeProto {
    template <Whole V>
    Setting(const char* key, V value) : AttributeProto{key, integer, {value}} {}
    Setting(const char* key, DataType type) : Setting(key, static_cast<int>(type)) {}
    Setting(const char* key, const Shape& values)
        : AttributeProto{key, integers, {values.begin(), values.end()}} {}
    Setting(const char* key, const char* value) : AttributeProto{key, text, {}, {}, {value}} {}
    template <std::floating_point V>
    Setting(const char* key, V value)
        : AttributeProto{key, real, {}, {static_cast<float>(value)}} {}
    Setting(const char* key, TensorProto value) : AttributeProto{key, tensor} {
        tensors.push_back(std::move(value));
    }
};

class GraphWriter;

struct Name {
    GraphWriter* writer = nullptr;
    std::string text{};  // empty for an input that is left out
    DataType type{};
    std::string truth{};  // the bool that it was cast from, if any
};

class GraphWriter {
public:
    GraphProto graph;

    /// The wanted name, unless that is taken.
    Name name(std::string wanted, DataType type) {
        while (wanted.empty() || !names_.insert(wanted).second) {
            wanted += '_';
        }
        return {this, std::move(wanted), type};
    }

    std::vector<Name> add(std::string_view op, const std::vector<Name>& inputs,
                          const std::vector<Setting>& settings,
                          const std::vector<DataType>& types) {
        NodeProto& node = graph.nodes.emplace_back(NodeProto{std::string(op)});
        node.attributes.assign(settings.begin(), settings.end());
        std::ranges::transform(inputs, std::back_inserter(node.inputs), &Name::text);
        std::vector<Name> outputs;
        for (const DataType type : types) {
            outputs.push_back(name(join({op, "_", names_.size()}), type));
            node.outputs.push_back(outputs.back().text);
        }
        node.name = node.outputs[0];
        return outputs;
    }

    /// A node, so that a reader does not take it for a parameter.
    template <class V>
    Name constant(const Tensor<V>& values) {
        TensorProto tensor{.type = data_type_of<V>};
        set_values(tensor, values);
        return add("Constant", {}, {{"value", std::move(tensor)}}, {data_type_of<V>})[0];
    }

    Name number(double value, DataType type) {
        return type == DataType::float32   ? constant(full<float>({}, value))
               : type == DataType::float64 ? constant(full<double>({}, value))
                                           : constant(full<Index>({}, value));
    }

    Name list(const std::vector<Index>& values) {
        return constant(Indices({values.size()}, values));
    }

    /// Notes an op that ONNX lacks. Writing goes on, so that all can be listed.
    void refuse(std::string what) { refused_.insert(std::move(what)); }

    /// The graph, without what its outputs do not need.
    GraphProto finish() {
        if (!refused_.empty()) {
            fail<FormatError>({"onnx::save: these have no form in ONNX: ", join_all(refused_)});
        }
        const std::vector<std::string> outputs = names_of(graph.outputs);
        std::set<std::string> needed(outputs.begin(), outputs.end());
        const auto is_unused = [&](const NodeProto& node) {
            return std::ranges::none_of(node.outputs,
                                        [&](auto& own) { return needed.contains(own); });
        };
        for (const NodeProto& node : graph.nodes | std::views::reverse) {
            if (!is_unused(node)) {
                needed.insert(node.inputs.begin(), node.inputs.end());
            }
        }
        std::erase_if(graph.nodes, is_unused);
        std::erase_if(graph.initializers,
                      [&](auto& tensor) { return !needed.contains(tensor.name); });
        return std::move(graph);
    }

private:
    std::set<std::string> names_;
    std::set<std::string> refused_;
};

/// Its result has the type of its first input, unless another is given.
inline Name node(std::string_view op, const std::vector<Name>& inputs,
                 const std::vector<Setting>& settings = {}, DataType type = DataType::unknown) {
    return inputs[0].writer->add(op, inputs, settings,
                                 {type != DataType::unknown ? type : inputs[0].type})[0];
}

inline Name converted(const Name& x, DataType to) {
    if (to == x.type || (to == DataType::boolean && !x.truth.empty())) {
        return to == x.type ? x : Name{x.writer, x.truth, to};
    }
    Name y = node("Cast", {x}, {{"to", to}}, to);
    y.truth = x.type == DataType::boolean ? x.text : "";
    return y;
}

inline Name truth_of(const Name& x) {
    return converted(x, DataType::boolean);
}

inline Name number_like(const Name& x, double value) {
    return x.writer->number(value, x.type);
}

inline Name compared(std::string_view op, const Name& a, const Name& b) {
    return node(op, {a, b}, {}, DataType::boolean);
}

inline Name chosen(const Name& holds, const Name& a, const Name& b) {
    return node("Where", {truth_of(holds), a, b}, {}, a.type);
}

inline Name operator+(const Name& a, const Name& b) {
    return node("Add", {a, b});
}
inline Name operator-(const Name& a, const Name& b) {
    return node("Sub", {a, b});
}
inline Name operator*(const Name& a, const Name& b) {
    return node("Mul", {a, b});
}
inline Name operator/(const Name& a, const Name& b) {
    return node("Div", {a, b});
}

/// An op whose second input is a list of axes.
inline Name on_axes(std::string_view op, const Name& x, const Shape& axes,
                    const std::vector<Setting>& settings = {}) {
    return node(op, {x, x.writer->list({axes.begin(), axes.end()})}, settings);
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
