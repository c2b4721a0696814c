// The members of Function that do not depend on the types of a call's arguments.
#pragma once

#include <xgrad/function/format.hpp>
#include <xgrad/function/function.hpp>
#include <xgrad/function/planned/call.hpp>
#include <xgrad/function/print.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline void require_count(const Graph& graph, std::size_t count) {
    if (count != graph.arguments.size()) {
        fail<ShapeError>({"Function: takes (", join_all(graph.arguments, &Argument::name),
                          "), got ", count, " arguments"});
    }
}

inline void require_fit(const Graph& graph, const Argument& argument, const Type& got) {
    const Type want{graph.dtype_of(argument), argument.shape};
    if (want.dtype != got.dtype ||
        !std::equal(want.shape.begin(), want.shape.end(), got.shape.begin(), got.shape.end(),
                    [](Index a, Index b) { return a == dynamic || a == b; })) {
        fail<ShapeError>(
            {"Function: ", argument.name, " must be ", text_of(want), ", got ", text_of(got)});
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class T, class Device>
Var<T, Device> Function<T, Device>::operator()(const std::vector<Named>& values) const {
    detail::PoolVector<detail::Given> handles;
    for (const Argument& argument : graph().arguments) {
        const auto found = std::find_if(values.begin(), values.end(), [&](const Named& value) {
            return value.name_ == argument.name;
        });
        if (found != values.end()) {
            handles.push_back(found->value_);
        }
    }
    if (handles.size() != graph().arguments.size() || handles.size() != values.size()) {
        detail::fail<IndexError>({"Function: takes (",
                                  detail::join_all(graph().arguments, &Argument::name), "), got (",
                                  detail::join_all(values, &Named::name_), ")"});
    }
    return call(handles);
}

template <class T, class Device>
std::vector<Argument> Function<T, Device>::arguments() const {
    return graph().arguments;
}

template <class T, class Device>
Shape Function<T, Device>::output_shape() const {
    return graph().types[graph().output].shape;
}

template <class T, class Device>
Shape Function<T, Device>::output_shape(const std::vector<Shape>& shapes) const {
    detail::require_count(graph(), shapes.size());
    std::vector<std::int64_t> sizes;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        const Argument& argument = graph().arguments[i];
        detail::require_fit(graph(), argument, {graph().dtype_of(argument), shapes[i]});
        detail::checked_size(argument.name, shapes[i]);
        for (std::size_t axis = 0; axis < shapes[i].rank(); ++axis) {
            if (argument.shape[axis] == dynamic) {
                sizes.push_back(shapes[i][axis]);
            }
        }
    }
    const auto at_length = [&](detail::Index length) {
        const auto size = [&](const Argument& /*a*/, std::size_t n) { return sizes[n]; };
        return graph().infer(graph().example_with(size, length))[graph().output].shape;
    };
    return detail::varying(at_length(3), at_length(4));
}

template <class T, class Device>
Function<T, Device> Function<T, Device>::clone() const {
    return {detail::Access{}, graph_, detail::cloned(parameters_)};
}

template <class T, class Device>
std::string Function<T, Device>::to_dot() const {
    return detail::Listing(graph(), parameters_.names()).dot();
}

template <class T, class Device>
std::string Function<T, Device>::summary() const {
    return detail::Listing(graph(), parameters_.names()).summary();
}

template <class T, class Device>
void Function<T, Device>::save(const std::filesystem::path& path, const Metadata& metadata) const {
    detail::replace_file(path, [&](const detail::Sink& sink) {
        detail::write_function(sink, graph(), parameters_, metadata);
    });
}

template <class T, class Device>
std::vector<std::byte> Function<T, Device>::to_bytes(const Metadata& metadata) const {
    std::vector<std::byte> file;
    detail::write_function(
        [&](std::span<const std::byte> more) { file.insert(file.end(), more.begin(), more.end()); },
        graph(), parameters_, metadata);
    return file;
}

template <class T, class Device>
Var<T, Device> Function<T, Device>::call(std::span<detail::Given> given) const {
    detail::require_count(graph(), given.size());
    detail::PoolVector<detail::Handle> values;
    values.reserve(graph().sources());
    for (std::size_t i = 0; i < given.size(); ++i) {
        const Argument& argument = graph().arguments[i];
        auto& [array, offsets, converts] = given[i];
        if (converts && !argument.is_indices) {
            array = detail::cast_handle<T, std::int64_t, Device>(array);
        }
        if (argument.is_ragged != static_cast<bool>(offsets)) {
            detail::fail<ShapeError>(
                {"Function: ", argument.name, offsets ? " must not be" : " must be", " a Ragged"});
        }
        detail::require_fit(graph(), argument, {array.value->dtype, array.value->shape()});
        values.push_back(std::move(array));
        if (offsets) {
            values.push_back({std::move(offsets)});
        }
    }
    for (const auto& entry : parameters_) {
        values.push_back(detail::handle_of(entry.var));
    }
    return detail::wrap<Var<T, Device>>(detail::call_graph<T, Device>(graph_, std::move(values)));
}

template <class T, class Device>
Function<T, Device> Function<T, Device>::read(detail::Bytes bytes, const Registry<T, Device>& ops) {
    auto [steps, leaves] =
        detail::read_function<T, Device>(std::move(bytes), detail::RegistryAccess::ops(ops));
    return {detail::Access{}, std::make_shared<detail::Graph>(std::move(steps)), std::move(leaves)};
}

XGRAD_CLASS_COMPILED_ONCE(FUNCTION, Function)

}}  // namespace xg::XGRAD_ISA
