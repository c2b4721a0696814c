// From a file's graph to a Block, by the table of ops.
#pragma once

#include <xgrad/graph/parameters.hpp>
#include <xgrad/onnx/ops/branch.hpp>
#include <xgrad/onnx/ops/elementwise.hpp>
#include <xgrad/onnx/ops/normalization.hpp>
#include <xgrad/onnx/ops/products.hpp>
#include <xgrad/onnx/ops/recurrent.hpp>
#include <xgrad/onnx/ops/reductions.hpp>
#include <xgrad/onnx/ops/windows.hpp>
#include <xgrad/onnx/order.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
std::vector<Family<T>> families() {
    return {arithmetic_ops<T>(),    shape_ops<T>(),     indexing_ops<T>(),
            reduction_ops<T>(),     product_ops<T>(),   image_ops<T>(),
            normalization_ops<T>(), recurrent_ops<T>(), {"branches", {{"If", if_op<T>}}}};
}

/// What the copies of a Model share. A call's values are its inputs and then its parameters.
template <class T>
struct Imported {
    ModelProto file;  // without the data of the parameters
    std::vector<ValueInfoProto> inputs{};
    std::vector<DataType> outputs{};
    Block<T> block{};
    std::vector<std::size_t> sources{};  // the value for each of the block's
};

template <class T>
class Importer {
    using List = std::vector<Wire<T>>;

public:
    explicit Importer(ModelProto file) : model_{std::move(file)} {
        for (const Family<T>& family : families<T>()) {
            for (const Entry<T>& entry : family.entries) {
                table_.emplace(entry.name, entry.lower);
            }
        }
    }

    Imported<T> import(Parameters<T>& parameters) {
        GraphProto& graph = model_.file.graph;
        scopes_.emplace_back();
        read_inputs(graph);
        for (TensorProto& tensor : graph.initializers) {
            if (is_real(tensor.type)) {
                define(tensor.name, builder_.source(tensor.type));
                parameters.add(tensor.name, Var<T>(values_of<T>(tensor)));
                parameters[-1].set_requires_grad(false);
                std::string().swap(tensor.data);
            }
        }
        const auto read = [&] {
            const List outputs = read_graph(graph, true);
            for (const Wire<T>& output : outputs) {
                model_.outputs.push_back(output.type);
            }
            require_supported();
            return outputs;
        };
        model_.block = builder_.block(read, model_.sources);
        return std::move(model_);
    }

private:
    /// Old files list their initialisers among the inputs.
    void read_inputs(const GraphProto& graph) {
        std::set<std::string_view> initialized;
        for (const TensorProto& tensor : graph.initializers) {
            initialized.insert(tensor.name);
        }
        for (const ValueInfoProto& input : graph.inputs) {
            if (initialized.contains(input.name)) {
                continue;
            }
            const bool is_supported = encoding_of(input.type).has_value();
            if (!is_supported) {
                builder_.refuse(
                    join({"the input '", input.name, "', which is ",
                          input.is_tensor ? "of " + to_string(input.type) : "no tensor"}));
            }
            define(input.name, builder_.source(is_supported ? input.type : DataType::unknown));
            model_.inputs.push_back(input);
        }
    }

    void require_supported() const {
        if (!builder_.refused().empty()) {
            fail<FormatError>({"xgrad " XGRAD_VERSION " does not support: ",
                               join_all(builder_.refused(), {}, "; ")});
        }
    }

    void define(const std::string& name, const Wire<T>& value) {
        if (!scopes_.back().emplace(name, value).second) {
            fail<FormatError>({"'", name, "' is defined twice"});
        }
    }

    Wire<T> find(const std::string& name) {
        for (const auto& scope : scopes_ | std::views::reverse) {
            if (const auto found = scope.find(name); found != scope.end()) {
                return found->second;
            }
        }
        if (builder_.refused().empty()) {
            fail<FormatError>({"'", name, "' is used, but never defined"});
        }
        return builder_.source(DataType::unknown);
    }

    // NOLINTBEGIN(misc-no-recursion): as deep as graphs nest
    List read_graph(const GraphProto& graph, bool has_parameters) {
        builder_.op.clear();
        if (graph.has_sparse_initializers) {
            builder_.refuse("sparse initialisers");
        }
        for (const TensorProto& tensor : graph.initializers) {
            if (!has_parameters || !is_real(tensor.type)) {
                define(tensor.name, constant_of(builder_, tensor));
            }
        }
        for (const NodeProto* node : in_order(graph)) {
            const List outputs = read_node(*node);
            for (std::size_t k = 0; k < node->outputs.size(); ++k) {
                if (!node->outputs[k].empty()) {
                    define(node->outputs[k], k < outputs.size() && outputs[k]
                                                 ? outputs[k]
                                                 : builder_.source(DataType::unknown));
                }
            }
        }
        List outputs;
        for (const ValueInfoProto& output : graph.outputs) {
            outputs.push_back(find(output.name));
        }
        return outputs;
    }

    List read_inner(const GraphProto& graph) {
        const Override<std::string> op(builder_.op, {});
        const Override<std::string> node(builder_.node, {});
        scopes_.emplace_back();
        List outputs = read_graph(graph, false);
        scopes_.pop_back();
        return outputs;
    }

    /// Once something has been refused, an error may be only its consequence.
    List read_node(const NodeProto& proto) {
        const auto entry = is_standard(proto.domain) ? table_.find(proto.op) : table_.end();
        builder_.op = is_standard(proto.domain)
                          ? join({proto.op, " (opset ", model_.file.opset, ")"})
                          : join({proto.domain, ".", proto.op});
        builder_.node = proto.name.empty() ? proto.op : join({proto.op, " '", proto.name, "'"});
        const std::size_t depth = scopes_.size();
        try {
            if (entry == table_.end()) {
                builder_.refuse("");
                for (const AttributeProto& attribute : proto.attributes) {
                    std::ranges::for_each(attribute.graphs,
                                          [&](auto& graph) { read_inner(*graph); });
                }
                return {};
            }
            List inputs;
            for (const std::string& name : proto.inputs) {
                inputs.push_back(name.empty() ? Wire<T>() : find(name));
            }
            Node<T> node(proto, std::move(inputs), builder_, model_.file.opset,
                         [this](const GraphProto& graph) { return read_inner(graph); });
            return node.finish(entry->second(node));
        } catch (const Error&) {
            if (builder_.refused().empty()) {
                rethrow_in(builder_.node);
            }
            scopes_.resize(depth);
            return {};
        }
    }
    // NOLINTEND(misc-no-recursion)

    Imported<T> model_;
    std::map<std::string_view, Wire<T> (*)(Node<T>&)> table_;
    Builder<T> builder_;
    std::vector<std::map<std::string, Wire<T>>> scopes_;
};

}}  // namespace xg::detail::onnx::XGRAD_ISA
