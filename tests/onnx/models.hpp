// Small ONNX models, written by hand.
#pragma once

#include "support/expect.hpp"
#include "support/files.hpp"

#include <xgrad/onnx.hpp>

namespace test {

namespace proto = xg::detail::onnx;

inline proto::NodeProto onnx_node(const std::string& op, const std::vector<std::string>& inputs,
                                  const std::vector<std::string>& outputs,
                                  const std::vector<proto::Setting>& settings = {}) {
    return {op, inputs, outputs, {settings.begin(), settings.end()}};
}

inline proto::ValueInfoProto onnx_input(const std::string& name, const xg::Shape& shape,
                                        proto::DataType type = proto::DataType::float64) {
    return {name, type, true, shape};
}

template <class V>
proto::TensorProto onnx_tensor(const std::string& name, const xg::Tensor<V>& values,
                               proto::DataType type = proto::data_type_of<V>) {
    proto::TensorProto tensor{name, type};
    proto::set_values(tensor, values);
    return tensor;
}

/// Its one output is "y", and its one input a vector "x" unless others are given.
inline proto::GraphProto onnx_graph(const std::vector<proto::NodeProto>& nodes,
                                    const std::vector<proto::TensorProto>& tensors = {},
                                    const std::vector<proto::ValueInfoProto>& inputs = {
                                        onnx_input("x", {xg::dynamic})}) {
    return {nodes, tensors, inputs, {onnx_input("y", {xg::dynamic})}};
}

inline std::string onnx_file(const proto::GraphProto& graph, std::int64_t opset = 17) {
    const std::vector<std::byte> file = proto::file_of(proto::new_model(graph, opset));
    return {reinterpret_cast<const char*>(file.data()), file.size()};
}

inline xg::onnx::Model<double> onnx_model(const proto::GraphProto& graph, std::int64_t opset = 17) {
    return xg::onnx::Model<double>::load(bytes(onnx_file(graph, opset)));
}

/// The first output, which is real.
template <class T>
xg::Var<T> first_output(const xg::onnx::Model<T>& model, const std::vector<xg::onnx::Value<T>>& x) {
    return std::get<xg::Var<T>>(model(x).at(0));
}

}  // namespace test
