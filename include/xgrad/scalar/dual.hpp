// Dual: a number that carries its derivatives along N directions, with its arithmetic.
#pragma once

#include <xgrad/core/errors.hpp>
#include <xgrad/scalar/cmath.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <ostream>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, std::size_t N>
inline constexpr bool fills_register = Floating<T> && std::has_single_bit(N) &&
                                       N * sizeof(T) >= 16 && N * sizeof(T) <= sizeof(Pack<float>);

/// Whether a number's value is finite and not zero, so that no product with it is zero times
/// infinity. The lanes of a pack are not looked at, and so are not known to be.
template <class T>
bool is_plain_factor(const T& x) {
    if constexpr (IsDual<T>) {
        return is_plain_factor(x.value);
    } else if constexpr (Floating<T>) {
        using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
        constexpr Bits infinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
        return 2 * std::bit_cast<Bits>(x) - 1 < 2 * infinity - 1;  // without the sign
    } else {
        return false;
    }
}

/// tangent · slope, but zero if either is, whatever the other.
template <class T, class S>
T along(const T& tangent, const S& slope) {
    if constexpr (IsDual<T>) {
        return product_unless_zero(tangent, slope);
    } else if constexpr (Floating<S>) {  // the tangent may be a register of them
        return ((tangent != 0) & (slope - T{} != 0)) ? tangent * slope : T{};
    } else {
        return chained(tangent, slope);
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Numbers convert to it as constants, and comparisons look at the value alone. T may be a Dual
/// itself, for second derivatives.
template <class T, std::size_t N = 1>
struct Dual {
    using Tangent = std::array<T, N>;

    T value{};
    alignas(detail::fills_register<T, N> ? sizeof(Tangent) : alignof(Tangent)) Tangent tangent{};

    Dual() = default;

    template <detail::ConstantFor<T> V>
    constexpr Dual(const V& constant) : value(detail::constant_as<T>(constant)) {}

    Dual(const T& at, const Tangent& slopes) : value(at), tangent(each(std::identity{}, slopes)) {}

    // Copies go part by part. Copied as bytes, an array of Duals is loaded in wider pieces than it
    // was stored in, which stalls.
    Dual(const Dual& other) : Dual(other.value, other.tangent) {}
    Dual& operator=(const Dual& other) {  // NOLINT(bugprone-unhandled-self-assignment)
        value = other.value;
        tangent = each(std::identity{}, other.tangent);
        return *this;
    }
    ~Dual() = default;

    /// Variable number `i`, whose tangent there is 1. `IndexError` unless `i` is below N.
    static Dual variable(const T& at, std::size_t i = 0) {
        if (i >= N) {
            detail::fail<IndexError>({"Dual::variable: there is no direction ", i, ", only ", N});
        }
        Dual x(at);
        x.tangent[i] = 1;
        return x;
    }

    /// f(*this), given f's `result` and `slope` at the value. Zero wins, in either factor.
    Dual chain(const T& result, const T& slope) const {
        if constexpr (detail::Floating<T>) {
            if (detail::is_plain_factor(slope)) [[likely]] {
                return {result, each([&](auto t) { return t * slope; }, tangent)};
            }
        }
        return {result, each([&](auto t) { return detail::along(t, slope); }, tangent)};
    }

    friend Dual product_unless_zero(const Dual& a, const Dual& b) {
        return {detail::chained(a.value, b.value), (a * b).tangent};
    }

    friend Dual operator+(const Dual& a) { return a; }
    friend Dual operator-(const Dual& a) {
        return {-a.value, each([](auto t) { return -t; }, a.tangent)};
    }

    friend Dual operator+(const Dual& a, const Dual& b) {
        return {a.value + b.value,
                each([](auto s, auto t) { return s + t; }, a.tangent, b.tangent)};
    }
    friend Dual operator-(const Dual& a, const Dual& b) {
        return {a.value - b.value,
                each([](auto s, auto t) { return s - t; }, a.tangent, b.tangent)};
    }
    friend Dual operator*(const Dual& a, const Dual& b) {
        const T product = a.value * b.value;
        if (!detail::is_plain_factor(product)) [[unlikely]] {
            return {product, (a.chain(T(), b.value) + b.chain(T(), a.value)).tangent};
        }
        return {product, each([&](auto s, auto t) { return s * b.value + t * a.value; }, a.tangent,
                              b.tangent)};
    }
    friend Dual operator/(const Dual& a, const Dual& b) {
        const T quotient = a.value / b.value;
        return (a - b.chain(T(), quotient)).chain(quotient, 1 / b.value);
    }

    // A constant needs no tangent of its own.
    template <detail::ConstantFor<T> V>
    friend Dual operator+(const Dual& a, const V& b) {
        return {a.value + T(b), a.tangent};
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator+(const V& a, const Dual& b) {
        return b + a;
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator-(const Dual& a, const V& b) {
        return {a.value - T(b), a.tangent};
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator-(const V& a, const Dual& b) {
        return -b + a;
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator*(const Dual& a, const V& b) {
        if (!detail::is_plain_factor(T(b))) [[unlikely]] {
            return a.chain(a.value * T(b), T(b));
        }
        return {a.value * T(b), each([factor = T(b)](auto t) { return t * factor; }, a.tangent)};
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator*(const V& a, const Dual& b) {
        return b * a;
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator/(const Dual& a, const V& b) {
        return a.chain(a.value / T(b), 1 / T(b));
    }
    template <detail::ConstantFor<T> V>
    friend Dual operator/(const V& a, const Dual& b) {
        const T quotient = T(a) / b.value;
        return b.chain(quotient, -quotient / b.value);
    }

    Dual& operator+=(const auto& b) { return *this = *this + b; }
    Dual& operator-=(const auto& b) { return *this = *this - b; }
    Dual& operator*=(const auto& b) { return *this = *this * b; }
    Dual& operator/=(const auto& b) { return *this = *this / b; }

    Dual& operator++() { return *this += 1; }
    Dual& operator--() { return *this -= 1; }
    friend Dual operator++(Dual& a, int) { return std::exchange(a, a + 1); }
    friend Dual operator--(Dual& a, int) { return std::exchange(a, a - 1); }

    friend auto operator<(const Dual& a, const Dual& b) { return a.value < b.value; }
    friend auto operator<=(const Dual& a, const Dual& b) { return a.value <= b.value; }
    friend auto operator>(const Dual& a, const Dual& b) { return a.value > b.value; }
    friend auto operator>=(const Dual& a, const Dual& b) { return a.value >= b.value; }
    friend auto operator==(const Dual& a, const Dual& b) -> decltype(T() == T()) {
        return a.value == b.value;
    }
    friend auto operator!=(const Dual& a, const Dual& b) { return a.value != b.value; }

    friend Dual max(const Dual& a, const Dual& b) {
        return detail::scalar_op<detail::ops::Larger>(a, b);
    }
    friend Dual min(const Dual& a, const Dual& b) {
        return detail::scalar_op<detail::ops::Smaller>(a, b);
    }

    /// Truncates the value, for an index.
    template <std::integral I>
    explicit operator I() const {
        return static_cast<I>(value);
    }

    /// Prints the value.
    friend std::ostream& operator<<(std::ostream& out, const Dual& x) { return out << x.value; }

private:
    /// `f` of the tangents, as one SIMD operation where they fill a register.
    template <class F, class... More>
    static Tangent each(F f, const Tangent& first, const More&... more) {
        if constexpr (detail::fills_register<T, N>) {
            using Register [[gnu::vector_size(sizeof(Tangent))]] = T;
            // With std::bit_cast, g++ 12 copies halves for AVX2 and reloads the whole, which
            // stalls.
            const auto load = [](const Tangent& from) {
                Register loaded;
                std::memcpy(&loaded, from.data(), sizeof(loaded));
                return loaded;
            };
            const Register lanes = f(load(first), load(more)...);
            Tangent result;
            std::memcpy(result.data(), &lanes, sizeof(lanes));
            return result;
        } else {
            Tangent result;
#pragma GCC unroll 8
            for (std::size_t i = 0; i != N; ++i) {
                result[i] = f(first[i], more[i]...);
            }
            return result;
        }
    }
};

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, std::size_t N>
struct ScalarRule<Dual<T, N>> {
    using D = Dual<T, N>;
    using Value = T;

    static const T& value(const D& x) { return x.value; }

    template <class Op, class... A>
    static D apply(const A&... x) {
        const auto y = static_cast<T>(Op::value(primal<D>(x)...));
        return std::apply([&](const auto&... partials) { return sum(y, term(y, x, partials)...); },
                          Op::partials(y, primal<D>(x)...));
    }

private:
    template <class A, class Partial>
    static auto term(const T& y, const A& x, const Partial& partial) {
        if constexpr (is_active<D, A, Partial> && N > 0) {
            return x.chain(y, chain_rule(T(1), partial));
        } else {
            return Zero{};
        }
    }

    template <class A, class B = Zero>
    static D sum(const T& y, const A& a, const B& b = {}) {
        if constexpr (!std::same_as<A, Zero> && !std::same_as<B, Zero>) {
            return {y, (a + b).tangent};
        } else if constexpr (!std::same_as<A, Zero>) {
            return a;
        } else if constexpr (!std::same_as<B, Zero>) {
            return b;
        } else {
            return y;
        }
    }
};

}}  // namespace xg::detail::XGRAD_ISA

template <class T, std::size_t N>
struct std::numeric_limits<xg::Dual<T, N>> : std::numeric_limits<T> {};
