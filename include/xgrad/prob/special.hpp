// The special functions of statistics, as SciPy names them. Like the densities, they take arrays,
// the numbers of scalar code, and plain numbers.
#pragma once

#include <xgrad/prob/incomplete.hpp>
#include <xgrad/prob/terms.hpp>
#include <xgrad/scalar/curved_tape.hpp>

#include <boost/math/special_functions/erf.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

struct Ndtri : FromLibrary<Ndtri> {
    static constexpr std::string_view name = "ndtri";
    static constexpr int cost = 200;
    static constexpr std::string_view source = "normcdfinv($0)";
    template <class T>
    static T plain(T p) {
        const double y = p > 0 && p < 1 ? boost::math::erfc_inv(2.0 * p, incomplete::Quiet())
                         : p == 0       ? infinity
                         : p == 1       ? -infinity
                                        : not_a_number;
        return static_cast<T>(0 - std::numbers::sqrt2 * y);
    }
    static auto partials(auto y, auto /*p*/) {
        return std::tuple{root_of_tau * math::exp(0.5 * y * y)};
    }
};

/// A function of incomplete.hpp or, by its first operand, any derivative of it.
template <class F>
struct Incomplete : FromLibrary<Incomplete<F>> {
    static constexpr std::string_view name = F::name;
    static constexpr int cost = 2000;

    template <class T, class... X>
    static T plain(T orders, X... x) {
        const bool is_order = orders >= 0 && orders < incomplete::order_of_argument(sizeof...(X));
        return static_cast<T>(is_order ? incomplete::evaluate<F>(orders, static_cast<double>(x)...)
                                       : not_a_number);
    }

    template <class N, class... X>
    static auto partials(N /*y*/, N orders, X... x) {
        return [&]<std::size_t... i>(std::index_sequence<i...> /*arguments*/) {
            return std::tuple{
                math::zero, Incomplete::value(orders + incomplete::order_of_argument(i), x...)...};
        }(std::index_sequence_for<X...>{});
    }
};

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// The highest order of derivative that a number carries.
template <class N>
constexpr int order_carried() {
    if constexpr (!ScalarNumber<N>) {
        return 0;
    } else {
        using Value = typename ScalarRule<N>::Value;
        return std::same_as<N, Curved<Value>> ? 2 : 1 + order_carried<Value>();
    }
}

/// A function of incomplete.hpp in scalar code, whose ops have at most two operands: its Taylor
/// polynomial, to the order that the numbers carry, in steps whose values are 0.
template <class F, class... A>
auto taylor_of(const A&... x) {
    using N = typename ScalarAmong<A...>::type;
    const auto step_of = [](const auto& a) {
        return std::isfinite(value_of(a)) ? N(a - value_of(a)) : N(0);
    };
    const std::array steps{step_of(x)...};
    constexpr std::array varies{ScalarNumber<A>...};
    // NOLINTNEXTLINE(misc-no-recursion): once for each order
    const auto expand = [&](const auto& self, double orders, int depth, std::size_t last,
                            int repeats) -> N {
        N sum = incomplete::evaluate<F>(orders, static_cast<double>(value_of(x))...);
        for (std::size_t i = last; depth > 0 && i < steps.size(); ++i) {
            if (const int power = i == last ? repeats + 1 : 1; varies[i]) {
                const double next = orders + incomplete::order_of_argument(i);
                sum +=
                    scalar_op<ops::Chain>(steps[i], self(self, next, depth - 1, i, power)) / power;
            }
        }
        return sum;
    };
    return expand(expand, 0, order_carried<N>(), 0, 0);
}

/// As `of`, for an op that needs Boost, which a program can load once it has used it.
template <class Op, class... A>
auto of_offered(const A&... x) {
    if constexpr ((ArrayLike<A> || ...)) {
        static_cast<void>(offer<typename Common<A...>::T, Op, sizeof...(A)>);
    }
    return of<Op>(x...);
}

template <class F, class... A>
auto of_incomplete(const A&... x) {
    if constexpr ((ScalarNumber<A> || ...)) {
        return taylor_of<F>(x...);
    } else {
        return of_offered<ops::Incomplete<F>>(0, x...);
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The standard normal distribution function Φ.
auto ndtr(const detail::Quantity auto& x) {
    return detail::of<detail::ops::Ndtr>(std::get<0>(detail::terms(x)));
}

/// log Φ(x), accurate in both tails.
auto log_ndtr(const detail::Quantity auto& x) {
    return detail::of<detail::ops::LogNdtr>(std::get<0>(detail::terms(x)));
}

/// The inverse of `ndtr`.
auto ndtri(const detail::Quantity auto& p) {
    return detail::of_offered<detail::ops::Ndtri>(std::get<0>(detail::terms(p)));
}

/// log(1 - eˣ), for x ≤ 0.
auto log1mexp(const detail::Quantity auto& x) {
    return detail::of<detail::ops::Log1mexp>(std::get<0>(detail::terms(x)));
}

/// log|B(a, b)|, accurate for large arguments too.
auto lbeta(const detail::Quantity auto& a, const detail::Quantity auto& b) {
    const auto [first, second] = detail::terms(a, b);
    return detail::of<detail::ops::Lbeta>(first, second);
}

/// The regularised lower incomplete gamma function. NaN unless 0 < a ≤ 1e10 and x ≥ 0.
auto gammainc(const detail::Quantity auto& a, const detail::Quantity auto& x) {
    const auto [shape, at] = detail::terms(a, x);
    return detail::of_incomplete<detail::incomplete::Gamma>(shape, at);
}

/// The regularised incomplete beta function. NaN unless 0 < a, b ≤ 1e10 and 0 ≤ x ≤ 1.
auto betainc(const detail::Quantity auto& a, const detail::Quantity auto& b,
             const detail::Quantity auto& x) {
    const auto [first, second, at] = detail::terms(a, b, x);
    return detail::of_incomplete<detail::incomplete::Beta>(first, second, at);
}

}}  // namespace xg::XGRAD_ISA

namespace xg::prob { inline namespace XGRAD_ISA {

/// Lets this program load a Function with `ndtri`, `gammainc`, `betainc`, or the tails of `gamma`
/// or `student_t`, on T. One that uses the same op on arrays itself need not call it.
template <detail::Floating T>
void enable_loading() {
    using namespace detail;
    static_cast<void>(offer<T, ops::Ndtri, 1>);
    static_cast<void>(offer<T, ops::Incomplete<incomplete::Gamma>, 3>);
    static_cast<void>(offer<T, ops::Incomplete<incomplete::LogGammaTail<false>>, 3>);
    static_cast<void>(offer<T, ops::Incomplete<incomplete::LogGammaTail<true>>, 3>);
    static_cast<void>(offer<T, ops::Incomplete<incomplete::Beta>, 4>);
    static_cast<void>(offer<T, ops::Incomplete<incomplete::LogStudentTail>, 3>);
}

}}  // namespace xg::prob::XGRAD_ISA
