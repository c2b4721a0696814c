// What may be an operand, and the element type and device that a call's operands agree on.
#pragma once

#include <xgrad/graph/var.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A>
concept ArrayLike = Native<A> || XtensorExpression<A>;

/// Arrays and numbers, at least one of them an array.
template <class... A>
concept Arguments = ((ArrayLike<A> || Arithmetic<A>) && ...) && (ArrayLike<A> || ...);

/// As `Arguments`, with at least one of ours: operators on xtensor arrays alone are xtensor's.
template <class... A>
concept OperatorArguments = Arguments<A...> && (Native<A> || ...);

/// The first of our arrays sets the type. Without one, the first xtensor expression does.
template <class... A>
struct Leading {
    using value_type = double;
    using device_type = Cpu;
};

template <class First, class... Rest>
struct Leading<First, Rest...> : Leading<Rest...> {};

template <Native First, class... Rest>
struct Leading<First, Rest...> {
    using value_type = typename First::value_type;
    using device_type = typename First::device_type;
};

template <XtensorExpression First, class... Rest>
    requires(!(Native<Rest> || ...))
struct Leading<First, Rest...> {
    using value_type =
        std::conditional_t<std::same_as<typename First::value_type, float>, float, double>;
    using device_type = Cpu;
};

template <class A, class T>
concept OfType = !Native<A> || std::same_as<typename std::remove_cvref_t<A>::value_type, T>;

template <class A, class Device>
concept OnDevice = !Native<A> || std::same_as<typename std::remove_cvref_t<A>::device_type, Device>;

template <class T, class Device, bool holds_var>
using ResultOf = std::conditional_t<holds_var, Var<T, Device>, Tensor<T, Device>>;

/// Instantiated once for each kind of mismatch, so that a call that checks twice gives one error.
template <class T, class Device, class OtherT, class OtherDevice>
struct Agreement {
    static_assert(std::same_as<T, OtherT>,
                  "these operands differ in element type: convert one with xg::cast<T>(x)");
    static_assert(std::same_as<Device, OtherDevice>,
                  "these operands are on different devices: move one with x.to<Device>()");
};

template <class T, class Device, class A>
inline constexpr bool agreement_checked = true;

template <class T, class Device, Native A>
inline constexpr bool agreement_checked<T, Device, A> =
    sizeof(Agreement<T, Device, typename std::remove_cvref_t<A>::value_type,
                     typename std::remove_cvref_t<A>::device_type>) > 0;

template <class... A>
struct Common {
    using T = typename Leading<std::remove_cvref_t<A>...>::value_type;
    using Device = typename Leading<std::remove_cvref_t<A>...>::device_type;
    static constexpr bool holds_var = (HoldsVar<A> || ...);
    using Result = ResultOf<T, Device, holds_var>;

    static_assert((agreement_checked<T, Device, A> && ...));
};

/// The Tensor, Var or Indices that holds an operand.
template <class A>
struct StoredAs {
    using type = typename Common<A>::Result;
};

template <XtensorExpression A>
    requires std::integral<typename std::remove_cvref_t<A>::value_type>
struct StoredAs<A> {
    using type = Indices;
};

template <class A>
using Stored = typename StoredAs<A>::type;

/// Runs an expression, or a copy of one that is not a temporary.
template <Lazy E, class... Mode>
Handle run_expression(E&& expression, Mode... mode) {
    if constexpr (std::same_as<E, std::remove_cvref_t<E>>) {
        return Access::execute(expression, mode...);
    } else {
        return run_expression(std::remove_cvref_t<E>(expression), mode...);
    }
}

/// Any operand as a value and a node. Expressions are evaluated, and xtensor's are copied.
template <class T, class Device, class A>
Handle capture(A&& operand) {
    if constexpr (Lazy<A>) {
        return run_expression(std::forward<A>(operand));
    } else if constexpr (Native<A>) {
        return handle_of(operand);
    } else if constexpr (Arithmetic<A>) {
        return handle_of(full<T, Device>({}, operand));
    } else {
        return handle_of(Tensor<T, Device>(operand));
    }
}

/// A handle as the Var or Tensor that an op returns.
template <class Result>
Result wrap(Handle handle) {
    if constexpr (HoldsVar<Result>) {
        return Access::make<Result>(std::move(handle));
    } else {
        return Access::make<Result>(std::move(handle.value));
    }
}

/// An operand as a Tensor or a Var, with the element type and device of `C`.
template <class C, class A>
auto eager(A&& operand) {
    using Result = ResultOf<typename C::T, typename C::Device, HoldsVar<A>>;
    return wrap<Result>(capture<typename C::T, typename C::Device>(std::forward<A>(operand)));
}

template <ArrayLike A>
auto eager(A&& operand) {
    return eager<Common<A>, A>(std::forward<A>(operand));
}

/// An operand as a Var, whose value may be pending.
template <class C, class A>
Var<typename C::T, typename C::Device> as_var(A&& operand) {
    if constexpr (HoldsVar<A>) {
        return std::forward<A>(operand).eval();
    } else {
        return constant(eager<C>(std::forward<A>(operand)));
    }
}

/// The shape of any operand, without evaluating it.
template <class A>
Shape shape_of(const A& operand) {
    if constexpr (Arithmetic<A>) {
        return {};
    } else {
        return operand.shape();
    }
}

}}  // namespace xg::detail::XGRAD_ISA
