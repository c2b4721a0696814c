// trace_function, and the descriptions of its inputs.
#pragma once

#include <xgrad/function/function.hpp>

namespace xg {

/// An argument of a traced function, which receives it as a `const Var<T>&`.
struct Input {
    std::string name;
    Shape shape;  ///< extents, or `xg::dynamic`
    /// The two extents at which its dynamic axes are traced.
    std::array<std::int64_t, 2> sizes{5, 12};
};

/// As `Input`, received as `const Indices&`. It is traced with zeros.
struct IndexInput {
    std::string name;
    Shape shape;
    std::array<std::int64_t, 2> sizes{5, 12};
};

/// Received as `const Ragged<Var<T>>&`. `shape` is `{xg::dynamic, features...}`, or the features
/// alone. It is traced with `sizes` sequences, of three and then of four rows.
struct RaggedInput {
    std::string name;
    Shape shape{};
    std::array<std::int64_t, 2> sizes{5, 12};
};

/// As `RaggedInput`, received as `const Ragged<Indices>&`.
struct RaggedIndexInput {
    std::string name;
    Shape shape{};
    std::array<std::int64_t, 2> sizes{5, 12};
};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
std::shared_ptr<const Graph> trace_graph(std::function<Handle(std::span<Handle>)> code,
                                         const Parameters<T, Device>& parameters,
                                         std::vector<Argument> arguments);

template <class A>
concept IsRaggedInput = std::same_as<A, RaggedInput> || std::same_as<A, RaggedIndexInput>;

template <class A>
concept IsIndexInput = std::same_as<A, IndexInput> || std::same_as<A, RaggedIndexInput>;

template <class A>
concept IsInput = std::same_as<A, Input> || IsIndexInput<A> || IsRaggedInput<A>;

template <class A>
Argument argument_of(const A& input) {
    const bool lacks_rows = IsRaggedInput<A> && (input.shape.empty() || input.shape[0] != dynamic);
    return {input.name, lacks_rows ? splice(input.shape, 0, 0, {dynamic}) : input.shape,
            IsIndexInput<A>, input.sizes, IsRaggedInput<A>};
}

/// What a traced function receives for an input, from the next of its values.
template <class T, class Device, class A>
auto receive(Handle*& next) {
    auto values =
        wrap<std::conditional_t<IsIndexInput<A>, Tensor<std::int64_t, Device>, Var<T, Device>>>(
            *next++);
    if constexpr (IsRaggedInput<A>) {
        return Ragged(values, Offsets(wrap<Indices>(*next++)));
    } else {
        return values;
    }
}

/// A ragged result stands for its rows.
template <class A>
auto rows_of(A result) {
    if constexpr (IsRagged<A>) {
        return result.values();
    } else {
        return result;
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The Function that `f` computes from `inputs` and `parameters`, whose leaves it shares. `f` is
/// called at least twice. Tensors and frozen leaves that it captures become constants. `GraphError`
/// if `f` reads a value that depends on an input or parameter, draws random numbers, uses another
/// leaf, or does not do the same at every size.
template <class T, class Device = Cpu, class F, detail::IsInput... Inputs>
Function<T, Device> trace_function(F&& f,
                                   const std::type_identity_t<Parameters<T, Device>>& parameters,
                                   const Inputs&... inputs) {
    const auto code = [&](std::span<detail::Handle> values) {
        [[maybe_unused]] detail::Handle* next = values.data();
        const std::tuple<decltype(detail::receive<T, Device, Inputs>(next))...> received{
            detail::receive<T, Device, Inputs>(next)...};
        auto result = detail::rows_of(std::apply(f, received));
        static_assert(
            detail::Native<decltype(result)> && detail::OfType<decltype(result), T>,
            "a traced function must return one array of its own element type: use xg::cast<T>(x)");
        return detail::capture<T, Device>(std::move(result));
    };
    return detail::Access::make<Function<T, Device>>(
        detail::trace_graph<T, Device>(code, parameters, {detail::argument_of(inputs)...}),
        parameters);
}

/// As above, without parameters.
template <class T, class Device = Cpu, class F, detail::IsInput... Inputs>
Function<T, Device> trace_function(F&& f, const Inputs&... inputs) {
    return trace_function<T, Device>(std::forward<F>(f), Parameters<T, Device>(), inputs...);
}

}}  // namespace xg::XGRAD_ISA
