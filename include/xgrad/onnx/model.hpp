// onnx::Model: a model from an ONNX file, which runs on Vars.
#pragma once

#include <xgrad/function/argument.hpp>
#include <xgrad/onnx/import.hpp>
#include <xgrad/onnx/read.hpp>
#include <xgrad/onnx/write.hpp>

#include <variant>

namespace xg::onnx { inline namespace XGRAD_ISA {

/// An input or an output. Integers and bools are Indices.
template <class T>
using Value = std::variant<Var<T>, Indices>;

/// It computes all reals in T. Copies share their parameters, and threads may call one at once.
template <class T>
class Model {
    static_assert(detail::Floating<T>, "a Model computes in float or double");

public:
    /// From a path or a span of bytes. `FormatError` if it is damaged or past a limit, or with a
    /// list of all in it that is not supported.
    template <detail::Readable S>
    static Model load(const S& source) {
        if constexpr (std::convertible_to<const S&, std::filesystem::path>) {
            return read(detail::Bytes(source), source);
        } else {
            return read(detail::Bytes(source), {});
        }
    }

    /// The outputs, from the inputs, both in the graph's order. Gradients reach the inputs and the
    /// parameters. `ShapeError`, which names it, for an input that is not as declared.
    std::vector<Value<T>> operator()(const std::vector<Value<T>>& inputs) const;

    /// In the order in which a call takes the inputs, and gives the outputs.
    std::vector<std::string> input_names() const;
    std::vector<std::string> output_names() const;

    /// The inputs' names and shapes, with `xg::dynamic` for the extents that are not fixed. An
    /// input that declares no shape has `[]`.
    std::vector<Argument> arguments() const;

    /// The real initialisers, by their names. They are frozen at first.
    Parameters<T> parameters() const { return parameters_; }

    /// The same model with leaves of its own, which start at these values.
    Model clone() const { return {imported_, detail::cloned(parameters_)}; }

    /// The file that it was loaded from, with the parameters' present values and no external data.
    std::vector<std::byte> to_bytes() const;

private:
    using Imported = detail::onnx::Imported<T>;
    using Item = detail::onnx::Item<T>;

    Model(std::shared_ptr<const Imported> imported, Parameters<T> leaves)
        : imported_(std::move(imported)), parameters_(std::move(leaves)) {}

    static Model read(const detail::Bytes& bytes, const std::filesystem::path& path);
    static Item checked(const detail::onnx::ValueInfoProto& input, const Value<T>& value);

    const Imported& imported() const {
        if (imported_ == nullptr) {
            detail::fail<GraphError>({"an onnx::Model was used after it was moved from"});
        }
        return *imported_;
    }

    std::shared_ptr<const Imported> imported_;
    Parameters<T> parameters_;
};

template <class T>
Model<T> Model<T>::read(const detail::Bytes& bytes, const std::filesystem::path& path) {
    detail::require_no_tracer("onnx::Model::load", "load it outside the traced function");
    return bytes.naming_errors([&] {
        Parameters<T> leaves;
        detail::onnx::Importer<T> importer(detail::onnx::Reader(path).read(bytes));
        auto imported = std::make_shared<const Imported>(importer.import(leaves));
        return Model(std::move(imported), std::move(leaves));
    });
}

template <class T>
auto Model<T>::checked(const detail::onnx::ValueInfoProto& input, const Value<T>& value) -> Item {
    using detail::fail;
    const Item item = std::visit([](const auto& array) { return Item(array); }, value);
    if (item.is_integer() == is_real(input.type)) {
        fail<ShapeError>({"onnx::Model: the input '", input.name, "' is of ", input.type,
                          ", so it must be ", item.is_integer() ? "a Var" : "Indices"});
    }
    const auto fits = [](std::int64_t want, std::int64_t got) { return want < 0 || want == got; };
    if (input.shape && !std::ranges::equal(*input.shape, item.shape(), fits)) {
        fail<ShapeError>({"onnx::Model: the input '", input.name, "' must be ", *input.shape,
                          ", where -1 is any extent, got ", item.shape()});
    }
    if (item.is_integer() && input.type != detail::onnx::DataType::int64 && !item.is_traced()) {
        const detail::onnx::Narrowing narrow(input.type);
        for (const std::int64_t element : item.integers()) {
            if (narrow(element) != element) {
                fail<NumericError>({"onnx::Model: the input '", input.name, "' has ", element,
                                    ", which ", input.type, " cannot hold"});
            }
        }
    }
    return input.type == detail::onnx::DataType::boolean ? xg::cast<T>(item.indices()) : item;
}

template <class T>
std::vector<Value<T>> Model<T>::operator()(const std::vector<Value<T>>& inputs) const {
    const Imported& model = imported();
    if (inputs.size() != model.inputs.size()) {
        detail::fail<ShapeError>({"onnx::Model: takes (", detail::join_all(input_names()),
                                  "), got ", inputs.size(), " inputs"});
    }
    std::vector<Item> given;
    std::ranges::transform(model.inputs, inputs, std::back_inserter(given), checked);
    std::vector<Item> sources;
    for (const std::size_t source : model.sources) {
        sources.push_back(source < given.size() ? given[source]
                                                : parameters_[source - given.size()]);
    }
    std::vector<Value<T>> outputs;
    for (const Item& result : model.block.run(sources)) {
        if (result.is_integer()) {
            outputs.emplace_back(result.indices());
        } else if (model.outputs[outputs.size()] == detail::onnx::DataType::boolean) {
            outputs.emplace_back(xg::cast<std::int64_t>(result.real()));
        } else {
            outputs.emplace_back(result.real());
        }
    }
    return outputs;
}

template <class T>
std::vector<std::string> Model<T>::input_names() const {
    return detail::onnx::names_of(imported().inputs);
}

template <class T>
std::vector<std::string> Model<T>::output_names() const {
    return detail::onnx::names_of(imported().file.graph.outputs);
}

template <class T>
std::vector<Argument> Model<T>::arguments() const {
    std::vector<Argument> all;
    for (const detail::onnx::ValueInfoProto& input : imported().inputs) {
        all.push_back({input.name, input.shape.value_or(Shape()), !is_real(input.type), {5, 12}});
    }
    return all;
}

template <class T>
std::vector<std::byte> Model<T>::to_bytes() const {
    detail::onnx::ModelProto file = imported().file;
    for (detail::onnx::TensorProto& tensor : file.graph.initializers) {
        if (is_real(tensor.type)) {
            detail::onnx::set_values(tensor, parameters_[tensor.name].value());
        }
    }
    return file_of(file);
}

}}  // namespace xg::onnx::XGRAD_ISA
