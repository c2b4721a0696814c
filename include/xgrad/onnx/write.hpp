// Writing messages as an ONNX file.
#pragma once

#include <xgrad/onnx/messages.hpp>

#include <protozero/pbf_writer.hpp>

namespace xg::detail::onnx {

/// A message that is being written. Parts are encoded first, since their lengths precede them.
class Message {
public:
    Message& add(std::uint32_t tag, std::string_view bytes) {
        if (bytes.size() + bytes_.size() > max_file_bytes - 16) {
            fail<FormatError>({"the model is over the limit of ", max_file_bytes, " bytes"});
        }
        protozero::pbf_writer(bytes_).add_bytes(tag, bytes.data(), bytes.size());
        return *this;
    }

    Message& add(std::uint32_t tag, Integer value) {
        protozero::pbf_writer(bytes_).add_int64(tag, value);
        return *this;
    }

    Message& add(std::uint32_t tag, float value) {
        protozero::pbf_writer(bytes_).add_float(tag, value);
        return *this;
    }

    // NOLINTBEGIN(misc-no-recursion): as deep as graphs nest
    template <class List>
    Message& add_each(std::uint32_t tag, const List& list) {
        for (const auto& item : list) {
            if constexpr (requires { encoded(item); }) {
                add(tag, encoded(item));
            } else if constexpr (std::integral<typename List::value_type>) {
                add(tag, Integer(item));
            } else {
                add(tag, item);
            }
        }
        return *this;
    }

    std::string end(std::string_view other = {}) { return std::move(bytes_ += other); }

private:
    std::string bytes_;
};

inline std::string encoded(const GraphProto& graph);

inline std::string encoded(const std::shared_ptr<const GraphProto>& graph) {
    return encoded(*graph);
}

inline std::string encoded(const TensorProto& tensor) {
    return Message()
        .add_each(1, tensor.shape)
        .add(2, Integer(static_cast<int>(tensor.type)))
        .add(8, tensor.name)
        .add(9, tensor.data)
        .end(tensor.other);
}

/// An axis that is not fixed gets a name of its own.
inline std::string encoded(const ValueInfoProto& value) {
    if (!value.encoded.empty()) {
        return value.encoded;
    }
    Message shape;
    std::size_t axis = 0;
    for (const Index extent : value.shape.value_or(Shape())) {
        shape.add(1, extent < 0 ? Message().add(2, join({value.name, "_", axis})).end()
                                : Message().add(1, Integer(extent)).end());
        ++axis;
    }
    const std::string type =
        Message().add(1, Integer(static_cast<int>(value.type))).add(2, shape.end()).end();
    return Message().add(1, value.name).add(2, Message().add(1, type).end()).end();
}

inline std::string encoded(const AttributeProto& attribute) {
    const std::uint32_t shift = attribute.kind >= AttributeProto::reals ? 5 : 0;
    return Message()
        .add(1, attribute.name)
        .add_each(2 + shift, attribute.floats)
        .add_each(3 + shift, attribute.ints)
        .add_each(4 + shift, attribute.strings)
        .add_each(5, attribute.tensors)
        .add_each(6, attribute.graphs)
        .add(20, Integer(static_cast<int>(attribute.kind)))
        .end(attribute.other);
}

inline std::string encoded(const NodeProto& node) {
    return Message()
        .add_each(1, node.inputs)
        .add_each(2, node.outputs)
        .add(3, node.name)
        .add(4, node.op)
        .add_each(5, node.attributes)
        .add(7, node.domain)
        .end(node.other);
}

inline std::string encoded(const GraphProto& graph) {
    return Message()
        .add_each(1, graph.nodes)
        .add_each(5, graph.initializers)
        .add_each(11, graph.inputs)
        .add_each(12, graph.outputs)
        .end(graph.other);
}
// NOLINTEND(misc-no-recursion)

/// The version of the format comes first, by which readers tell such a file.
inline std::vector<std::byte> file_of(const ModelProto& model) {
    const std::string graph = Message().add(7, encoded(model.graph)).end();
    std::vector<std::byte> file;
    file.reserve(model.other.size() + graph.size());
    for (const std::string* part : {&model.other, &graph}) {
        const auto bytes = std::as_bytes(std::span(*part));
        file.insert(file.end(), bytes.begin(), bytes.end());
    }
    return file;
}

/// A model around a graph that xgrad has made, in version 9 of the format.
inline ModelProto new_model(GraphProto graph, Index opset) {
    graph.other = Message().add(2, "main").end();
    return {std::move(graph), opset,
            Message()
                .add(1, Integer(9))
                .add(2, "xgrad")
                .add(3, XGRAD_VERSION)
                .add(8, Message().add(1, "").add(2, Integer(opset)).end())
                .end()};
}

}  // namespace xg::detail::onnx
