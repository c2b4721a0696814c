// Reductions. Each is `f(x)`, `f(x, axis)` or `f(x, {axes})`, with an optional `xg::keep_dims`.
#pragma once

#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/reducers.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

/// √x with gradient 0 at 0, the kink of a norm.
struct NormRoot {
    static constexpr std::string_view name = "norm_root";
    static constexpr int cost = 5;
    static auto value(auto x) { return math::sqrt(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{math::only_if(y != 0, 0.5 / y)}; }
};

/// An infinite maximum is no use as a shift.
struct FiniteOrZero {
    static constexpr std::string_view name = "finite_or_zero";
    static constexpr int cost = 2;
    static auto value(auto x) { return math::where(math::isfinite(x), x, 0); }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{math::only_if(math::isfinite(x))};
    }
};

struct ShiftedExp {
    static constexpr std::string_view name = "shifted_exp";
    static auto value(auto x, auto shift) { return math::exp(x - shift); }
    static auto partials(auto y, auto /*x*/, auto /*shift*/) { return std::tuple{y, -y}; }
};

/// log(sum) + shift. A sum of 0 comes from terms that are all -inf, which get gradient 0.
struct ShiftedLog {
    static constexpr std::string_view name = "shifted_log";
    static auto value(auto sum, auto shift) { return math::log(sum) + shift; }
    static auto partials(auto /*y*/, auto sum, auto /*shift*/) {
        return std::tuple{math::only_if(sum != 0, 1 / sum), math::one};
    }
};

using ReductionParts = List<NormRoot, FiniteOrZero, ShiftedExp, ShiftedLog>;

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class Kind, class A>
auto extreme(std::string_view op, A&& x, Over over) {
    require_elements(op, x.shape(), over);
    return reduction<Kind>(std::forward<A>(x), over);
}

/// The corrected two-pass formula. Shifting by a first estimate of the mean changes no derivative,
/// and makes the spread of equal elements exactly 0.
template <class A>
auto variance(A&& operand, Over over) {
    auto x = reusable(std::forward<A>(operand));
    const auto estimate = reduction<reducers::Mean>(x, over.kept()).value();
    auto shifted = std::move(x) - estimate;
    auto correction = eval_part(reduction<reducers::Mean>(shifted, over.kept()));
    return reduction<reducers::Mean>(square(std::move(shifted) - std::move(correction)), over);
}

/// The constant to subtract before exponentiating. It changes no derivative.
template <class A>
auto exp_shift(const A& x, Over over) {
    return elementwise<ops::FiniteOrZero>(reduction<reducers::ConstantMax>(x, over.kept()).value())
        .eval();
}

/// Σ e^(x - shift). Its logarithm is taken next, so it is not left pending, and may keep its
/// powers.
template <class A, class Shift>
auto sum_of_powers(A x, const Shift& shift, Over over) {
    return eval_part(
        reduction<reducers::Sum>(elementwise<ops::ShiftedExp>(std::move(x), shift), over),
        RunMode::normal);
}

template <class A>
auto log_sum_exp(A&& operand, Over over) {
    auto x = reusable(std::forward<A>(operand));
    auto shift = exp_shift(x, over);
    auto sum = sum_of_powers(std::move(x), shift, over);
    for (std::size_t axis = shift.rank(); !over.keep && axis-- > 0;) {
        shift = (over.axes >> axis & 1) != 0 ? xg::squeeze(shift, axis) : shift;
    }
    return elementwise<ops::ShiftedLog>(sum, shift);
}

template <class A>
auto euclidean_norm(A&& x, Over over) {
    return elementwise<ops::NormRoot>(reduction<reducers::Sum>(square(std::forward<A>(x)), over));
}

template <class A, class... Where>
Over over_of(std::string_view op, const A& x, const Where&... where) {
    return over(op, std::size(x.shape()), where...);
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The sum, with compensated rounding.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto sum(A&& x, K... keep) {
    return detail::reduction<detail::reducers::Sum>(std::forward<A>(x),
                                                    detail::over_of("sum", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto sum(A&& x, const detail::Axes& axes, K... keep) {
    return detail::reduction<detail::reducers::Sum>(std::forward<A>(x),
                                                    detail::over_of("sum", x, axes, keep...));
}

/// The mean; NaN of no elements.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto mean(A&& x, K... keep) {
    return detail::reduction<detail::reducers::Mean>(std::forward<A>(x),
                                                     detail::over_of("mean", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto mean(A&& x, const detail::Axes& axes, K... keep) {
    return detail::reduction<detail::reducers::Mean>(std::forward<A>(x),
                                                     detail::over_of("mean", x, axes, keep...));
}

/// The product. Its gradient is right where factors are 0.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto prod(A&& x, K... keep) {
    return detail::reduction<detail::reducers::Prod>(std::forward<A>(x),
                                                     detail::over_of("prod", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto prod(A&& x, const detail::Axes& axes, K... keep) {
    return detail::reduction<detail::reducers::Prod>(std::forward<A>(x),
                                                     detail::over_of("prod", x, axes, keep...));
}

/// The largest element, or NaN if any is. Ties share the gradient. `ShapeError` of no elements.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto max(A&& x, K... keep) {
    return detail::extreme<detail::reducers::Max>("max", std::forward<A>(x),
                                                  detail::over_of("max", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto max(A&& x, const detail::Axes& axes, K... keep) {
    return detail::extreme<detail::reducers::Max>("max", std::forward<A>(x),
                                                  detail::over_of("max", x, axes, keep...));
}

/// As `max`, the smallest.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto min(A&& x, K... keep) {
    return detail::extreme<detail::reducers::Min>("min", std::forward<A>(x),
                                                  detail::over_of("min", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto min(A&& x, const detail::Axes& axes, K... keep) {
    return detail::extreme<detail::reducers::Min>("min", std::forward<A>(x),
                                                  detail::over_of("min", x, axes, keep...));
}

/// The variance, dividing by n.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto var(A&& x, K... keep) {
    return detail::variance(std::forward<A>(x), detail::over_of("var", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto var(A&& x, const detail::Axes& axes, K... keep) {
    return detail::variance(std::forward<A>(x), detail::over_of("var", x, axes, keep...));
}

/// The root of `var`. Its gradient is 0 where all elements are equal.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto stddev(A&& x, K... keep) {
    return detail::elementwise<detail::ops::NormRoot>(
        detail::variance(std::forward<A>(x), detail::over_of("stddev", x, keep...)));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto stddev(A&& x, const detail::Axes& axes, K... keep) {
    return detail::elementwise<detail::ops::NormRoot>(
        detail::variance(std::forward<A>(x), detail::over_of("stddev", x, axes, keep...)));
}

/// The root of the sum of squares. Its gradient at 0 is 0.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto norm(A&& x, K... keep) {
    return detail::euclidean_norm(std::forward<A>(x), detail::over_of("norm", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto norm(A&& x, const detail::Axes& axes, K... keep) {
    return detail::euclidean_norm(std::forward<A>(x), detail::over_of("norm", x, axes, keep...));
}

/// log Σ eˣ without overflow. Elements of -inf get gradient 0.
template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto logsumexp(A&& x, K... keep) {
    return detail::log_sum_exp(std::forward<A>(x), detail::over_of("logsumexp", x, keep...));
}

template <detail::ArrayLike A, std::same_as<KeepDims>... K>
auto logsumexp(A&& x, const detail::Axes& axes, K... keep) {
    return detail::log_sum_exp(std::forward<A>(x), detail::over_of("logsumexp", x, axes, keep...));
}

}}  // namespace xg::XGRAD_ISA
