// Node: one node of a file, as its op's entry in the table reads it. An attribute, an input or an
// output that the entry does not ask for is refused, so none is ever ignored.
#pragma once

#include <xgrad/onnx/builder.hpp>
#include <xgrad/onnx/tensors.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// A tensor of a file as a constant.
template <class T>
Wire<T> constant_of(Builder<T>& builder, const TensorProto& tensor) {
    if (!encoding_of(tensor.type)) {
        builder.refuse(join({builder.op.empty() ? "" : "with ", "tensors of ", tensor.type}));
        return builder.source(DataType::unknown);
    }
    return builder.constant(
        is_integer(tensor.type) ? Item<T>(values_of<Index>(tensor)) : Item<T>(values_of<T>(tensor)),
        tensor.type);
}

template <class T>
class Node {
    using Kind = AttributeProto::Kind;
    using List = std::vector<Wire<T>>;

public:
    Node(const NodeProto& proto, List inputs, Builder<T>& own, Index version,
         std::function<List(const GraphProto&)> read_graph)
        : builder(own),
          opset(version),
          proto_(proto),
          inputs_(std::move(inputs)),
          outputs_(std::max<std::size_t>(proto.outputs.size(), 1)),
          read_graph_(std::move(read_graph)) {}

    Builder<T>& builder;
    const Index opset;

    const std::string& op() const { return proto_.op; }

    // Inputs and outputs.

    Wire<T> optional(std::size_t i) {
        read_inputs_.insert(i);
        return i < inputs_.size() ? inputs_[i] : Wire<T>();
    }

    Wire<T> operator[](std::size_t i) {
        if (!optional(i)) {
            fail<FormatError>({"it lacks its input ", i});
        }
        return inputs_[i];
    }

    /// An input that is not supported as integers.
    Wire<T> real(std::size_t i) {
        const Wire<T> x = (*this)[i];
        if (is_integer(x.type)) {
            refuse(join({"on ", x.type}));
        }
        return is_integer(x.type) ? x.as(DataType::unknown) : x;
    }

    /// At least one.
    List all() {
        List list{(*this)[0]};
        while (list.size() < inputs_.size()) {
            list.push_back((*this)[list.size()]);
        }
        return list;
    }

    /// Integers that older opsets have as an attribute, and newer ones as input i.
    Wire<T> optional(std::size_t i, const char* name) {
        const AttributeProto* const attribute = find(name);
        return attribute == nullptr               ? optional(i)
               : attribute->kind == Kind::integer ? builder.list(std::array{integer(name)})
                                                  : builder.list(integers(name));
    }

    Wire<T> required(std::size_t i, const char* name) {
        return has(name) ? optional(i, name) : (*this)[i];
    }

    std::size_t output_count() const { return proto_.outputs.size(); }

    /// An output after the first, which the entry returns.
    void give(std::size_t k, const Wire<T>& output) {
        if (k < outputs_.size()) {
            outputs_[k] = output;
        }
    }

    /// All of them. Returns the first.
    Wire<T> give(const List& outputs) {
        std::copy_n(outputs.begin(), std::min(outputs.size(), outputs_.size()), outputs_.begin());
        return outputs[0];
    }

    // Attributes. One without a default is required.

    bool has(const char* name) { return find(name) != nullptr; }

    Index integer(const char* name, std::optional<Index> otherwise = {}) {
        const AttributeProto* const own = find(name, Kind::integer, otherwise.has_value());
        return own == nullptr ? otherwise.value_or(0) : own->ints.empty() ? 0 : own->ints.back();
    }

    bool flag(const char* name, bool otherwise = false) {
        return integer(name, otherwise ? 1 : 0) != 0;
    }

    double number(const char* name, double otherwise) {
        const AttributeProto* const own = find(name, Kind::real);
        return own == nullptr ? otherwise : own->floats.empty() ? 0 : own->floats.back();
    }

    std::vector<Index> integers(const char* name, const std::vector<Index>& otherwise = {}) {
        const AttributeProto* const own = find(name, Kind::integers);
        return own != nullptr ? own->ints : otherwise;
    }

    std::vector<float> numbers(const char* name) {
        const AttributeProto* const own = find(name, Kind::reals);
        return own != nullptr ? own->floats : std::vector<float>();
    }

    std::string text(const char* name, std::string_view otherwise = {}) {
        const AttributeProto* const own = find(name, Kind::text);
        return own == nullptr         ? std::string(otherwise)
               : own->strings.empty() ? ""
                                      : own->strings[0];
    }

    std::vector<std::string> texts(const char* name) {
        const AttributeProto* const own = find(name, Kind::texts);
        return own != nullptr ? own->strings : std::vector<std::string>();
    }

    /// The first is the default, and any other than these is refused.
    std::string choice(const char* name, std::initializer_list<std::string_view> supported) {
        std::string value = text(name, *supported.begin());
        if (std::ranges::find(supported, value) == supported.end()) {
            refuse(join({"with ", name, "=", value}));
        }
        return value;
    }

    /// Refuses any other value than its default.
    void only(const char* name, Index value) {
        if (integer(name, value) != value) {
            refuse(join({"with ", name, "=", integer(name)}));
        }
    }

    DataType type(const char* name, std::optional<DataType> otherwise = {}) {
        const DataType own = otherwise && !has(name) ? *otherwise : data_type(integer(name));
        if (has(name) && !encoding_of(own)) {
            refuse(join({"with ", name, "=", own}));
            return DataType::unknown;
        }
        return own;
    }

    Wire<T> tensor(const char* name) {
        return constant_of(builder, one(name, find(name, Kind::tensor, false)->tensors));
    }

    /// Reads a graph, and returns its outputs.
    List graph(const char* name) {
        return read_graph_(*one(name, find(name, Kind::graph, false)->graphs));
    }

    /// For attributes that choose the precision of a step, since all are computed in T.
    void without_effect(const char* name) { find(name); }

    void refuse(std::string_view what) { builder.refuse(what); }

    /// The outputs, once the entry has run.
    List finish(const Wire<T>& first) {
        outputs_[0] = first;
        for (const AttributeProto& attribute : proto_.attributes) {
            if (!read_attributes_.contains(&attribute)) {
                refuse("with the attribute " + attribute.name);
            }
        }
        for (std::size_t i = 0; i < inputs_.size(); ++i) {
            if (inputs_[i] && !read_inputs_.contains(i)) {
                refuse(join({"with input ", i}));
            }
        }
        for (std::size_t k = 0; k < output_count(); ++k) {
            if (!outputs_[k] && !proto_.outputs[k].empty()) {
                refuse(join({"with output ", k}));
            }
        }
        return outputs_;
    }

private:
    const AttributeProto* find(std::string_view name, Kind kind = Kind::none,
                               bool may_lack = true) {
        const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
        if (found == proto_.attributes.end()) {
            return may_lack ? nullptr
                            : (fail<FormatError>({"it lacks its attribute ", name}), nullptr);
        }
        if (kind != Kind::none && found->kind != kind) {
            fail<FormatError>({"its attribute ", name, " has the wrong type"});
        }
        return *read_attributes_.insert(&*found).first;
    }

    template <class V>
    static const V& one(const char* name, const std::vector<V>& values) {
        if (values.size() != 1) {
            fail<FormatError>({"its attribute ", name, " must have one value"});
        }
        return values[0];
    }

    const NodeProto& proto_;
    List inputs_;
    List outputs_;
    std::function<List(const GraphProto&)> read_graph_;
    std::set<std::size_t> read_inputs_;
    std::set<const AttributeProto*> read_attributes_;
};

/// An op of ONNX, and how to write it with xgrad's. `lower` returns its first output.
template <class T>
struct Entry {
    std::string_view name;
    Wire<T> (*lower)(Node<T>&);
};

template <class T>
struct Family {
    std::string_view name;
    std::vector<Entry<T>> entries;
};

}}  // namespace xg::detail::onnx::XGRAD_ISA
