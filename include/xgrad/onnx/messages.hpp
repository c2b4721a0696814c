// The messages of an ONNX file, as far as xgrad reads them. Each keeps its `other` fields as they
// were encoded, so that a file can be written back whole.
#pragma once

#include <xgrad/io/elements.hpp>

#include <optional>
#include <string>
#include <vector>

namespace xg::detail::onnx {

inline constexpr Index newest_opset = 29;
inline constexpr std::uint64_t max_file_bytes = (std::uint64_t{1} << 31) - 1;  // protobuf's
inline constexpr std::size_t max_parts = std::size_t{1} << 21;
inline constexpr std::size_t max_graph_depth = 16;

/// ONNX's numbers for its element types.
enum class DataType : std::uint8_t {
    unknown,
    float32,
    uint8,
    int8,
    uint16,
    int16,
    int32,
    int64,
    string,
    boolean,
    float16,
    float64,
    uint32,
    uint64,
    complex64,
    complex128,
    bfloat16,
};

inline DataType data_type(Index number) {
    return static_cast<DataType>(number < 0 || number > 255 ? 255 : number);
}

template <class T>
inline constexpr DataType data_type_of = std::same_as<T, float>    ? DataType::float32
                                         : std::same_as<T, double> ? DataType::float64
                                                                   : DataType::int64;

inline std::string to_string(DataType type) {
    constexpr std::array names{"undefined",  "float",   "uint8",  "int8",   "uint16",
                               "int16",      "int32",   "int64",  "string", "bool",
                               "float16",    "double",  "uint32", "uint64", "complex64",
                               "complex128", "bfloat16"};
    const auto number = static_cast<std::size_t>(type);
    return number < names.size() ? names.at(number) : join({"number ", number});
}

/// Nothing for a type that is not supported.
inline std::optional<Encoding> encoding_of(DataType type) {
    using enum Encoding::Kind;
    constexpr std::array<std::pair<DataType, Encoding>, 12> known{{
        {DataType::float32, {real, 4}},
        {DataType::float64, {real, 8}},
        {DataType::float16, {real, 2, 5}},
        {DataType::bfloat16, {real, 2, 8}},
        {DataType::boolean, {boolean, 1}},
        {DataType::int8, {signed_integer, 1}},
        {DataType::int16, {signed_integer, 2}},
        {DataType::int32, {signed_integer, 4}},
        {DataType::int64, {signed_integer, 8}},
        {DataType::uint8, {unsigned_integer, 1}},
        {DataType::uint16, {unsigned_integer, 2}},
        {DataType::uint32, {unsigned_integer, 4}},
    }};
    const auto found = std::ranges::find(known, type, &std::pair<DataType, Encoding>::first);
    return found != known.end() ? std::optional(found->second) : std::nullopt;
}

inline bool is_integer(DataType type) {
    return (type >= DataType::uint8 && type <= DataType::int64) || type == DataType::uint32;
}

inline bool is_real(DataType type) {
    return encoding_of(type) && !is_integer(type) && type != DataType::boolean;
}

struct TensorProto {
    std::string name{};
    DataType type{};
    Shape shape{};
    std::string data{};  // little-endian, however the file held it
    std::string other{};
};

struct GraphProto;

/// A single value is a list of one.
struct AttributeProto {
    enum Kind : std::uint8_t { none, real, integer, text, tensor, graph, reals, integers, texts };

    std::string name{};
    Kind kind = none;
    std::vector<Index> ints{};
    std::vector<float> floats{};
    std::vector<std::string> strings{};
    std::vector<TensorProto> tensors{};
    std::vector<std::shared_ptr<const GraphProto>> graphs{};
    std::string other{};
};

struct NodeProto {
    std::string op{};
    std::vector<std::string> inputs{};  // an empty name leaves one out
    std::vector<std::string> outputs{};
    std::vector<AttributeProto> attributes{};
    std::string name{};
    std::string domain{};
    std::string other{};
};

/// An input or an output of a graph.
struct ValueInfoProto {
    std::string name{};
    DataType type{};
    bool is_tensor = true;
    std::optional<Shape> shape{};  // with -1 for what is not fixed
    std::string encoded{};         // all of it, if it comes from a file
};

inline std::vector<std::string> names_of(const std::vector<ValueInfoProto>& values) {
    std::vector<std::string> names(values.size());
    std::ranges::transform(values, names.begin(), &ValueInfoProto::name);
    return names;
}

struct GraphProto {
    std::vector<NodeProto> nodes{};
    std::vector<TensorProto> initializers{};
    std::vector<ValueInfoProto> inputs{};
    std::vector<ValueInfoProto> outputs{};
    bool has_sparse_initializers = false;
    std::string other{};
};

struct ModelProto {
    GraphProto graph{};
    Index opset = 0;
    std::string other{};  // the opsets among them
};

inline bool is_standard(std::string_view domain) {
    return domain.empty() || domain == "ai.onnx";
}

}  // namespace xg::detail::onnx
