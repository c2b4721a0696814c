// What the number types of scalar code share: how an op is applied to them, and their operators.
//
// Each says once, in its `ScalarRule`, what it does with an op's value and partials. `exp(x)` is
// then `ScalarRule<N>::apply<ops::Exp>(x)`, on the same struct that arrays use.
#pragma once

#include <xgrad/math/scalar_ops.hpp>
#include <xgrad/scalar/lanes.hpp>

#include <ostream>

namespace xg { inline namespace XGRAD_ISA {

/// The plain number within a Real or a Dual, however they are nested, without its derivatives.
template <class N>
auto value_of(const N& x) {
    if constexpr (detail::ScalarNumber<N>) {
        return value_of(detail::ScalarRule<N>::value(x));
    } else if constexpr (detail::Arithmetic<N>) {
        return x;
    } else {
        return detail::leading_value(x);
    }
}

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// What a number over T treats as a constant.
template <class V, class T>
concept ConstantFor =
    Arithmetic<V> || std::same_as<V, T> || (std::is_enum_v<V> && std::convertible_to<V, int>);

template <class T, class V>
constexpr T constant_as(const V& constant) {
    if constexpr (std::is_enum_v<V>) {
        return static_cast<T>(+constant);
    } else {
        return static_cast<T>(constant);
    }
}

/// An operand of an op on numbers of type N, which may be a constant, without its derivative.
template <class N, class A>
[[XGRAD_INLINE]] inline auto primal(const A& x) {
    if constexpr (std::same_as<A, N>) {
        return ScalarRule<N>::value(x);
    } else {
        return constant_as<typename ScalarRule<N>::Value>(x);
    }
}

/// Whether a derivative passes through an operand of type A that has this partial.
template <class N, class A, class Partial>
inline constexpr bool is_active = std::same_as<A, N> && !std::same_as<Partial, Zero>;

namespace sealed {

/// The operators of a number N over T. Comparisons look at the value alone.
template <class N, class T>
class Operators {
    template <class Op, class... A>
    [[XGRAD_INLINE]] static N of(const A&... x) {
        return ScalarRule<N>::template apply<Op>(x...);
    }

    static T plain(const N& x) { return ScalarRule<N>::value(x); }

public:
    friend N operator+(const N& a) { return a; }
    [[XGRAD_INLINE]] friend N operator-(const N& a) { return of<ops::Negate>(a); }

    [[XGRAD_INLINE]] friend N operator+(const N& a, const N& b) { return of<ops::Add>(a, b); }
    [[XGRAD_INLINE]] friend N operator-(const N& a, const N& b) { return of<ops::Subtract>(a, b); }
    [[XGRAD_INLINE]] friend N operator*(const N& a, const N& b) { return of<ops::Multiply>(a, b); }
    [[XGRAD_INLINE]] friend N operator/(const N& a, const N& b) { return of<ops::Divide>(a, b); }

    // A constant is known to have no derivative, which costs less than finding that out.
    [[XGRAD_INLINE]] friend N operator+(const N& a, const ConstantFor<T> auto& b) {
        return of<ops::Add>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator-(const N& a, const ConstantFor<T> auto& b) {
        return of<ops::Subtract>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator*(const N& a, const ConstantFor<T> auto& b) {
        return of<ops::Multiply>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator/(const N& a, const ConstantFor<T> auto& b) {
        return of<ops::Divide>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator+(const ConstantFor<T> auto& a, const N& b) {
        return of<ops::Add>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator-(const ConstantFor<T> auto& a, const N& b) {
        return of<ops::Subtract>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator*(const ConstantFor<T> auto& a, const N& b) {
        return of<ops::Multiply>(a, b);
    }
    [[XGRAD_INLINE]] friend N operator/(const ConstantFor<T> auto& a, const N& b) {
        return of<ops::Divide>(a, b);
    }

    [[XGRAD_INLINE]] N& operator+=(const auto& b) { return self() = self() + b; }
    [[XGRAD_INLINE]] N& operator-=(const auto& b) { return self() = self() - b; }
    [[XGRAD_INLINE]] N& operator*=(const auto& b) { return self() = self() * b; }
    [[XGRAD_INLINE]] N& operator/=(const auto& b) { return self() = self() / b; }

    N& operator++() { return *this += 1; }
    N& operator--() { return *this -= 1; }
    friend N operator++(N& a, int) { return std::exchange(a, a + 1); }
    friend N operator--(N& a, int) { return std::exchange(a, a - 1); }

    friend bool operator<(const N& a, const N& b) { return decide(plain(a) < plain(b)); }
    friend bool operator<=(const N& a, const N& b) { return decide(plain(a) <= plain(b)); }
    friend bool operator>(const N& a, const N& b) { return b < a; }
    friend bool operator>=(const N& a, const N& b) { return b <= a; }
    friend bool operator==(const N& a, const N& b) { return decide(plain(a) == plain(b)); }

    // As std::max and std::min, but the rows of a vmap need not agree.
    friend N max(const N& a, const N& b) { return of<ops::Larger>(a, b); }
    friend N min(const N& a, const N& b) { return of<ops::Smaller>(a, b); }

    /// Truncates, for an index. There is no cast to a real, which would lose the derivative unseen.
    template <std::integral I>
    explicit operator I() const {
        const N& x = static_cast<const N&>(*this);
        return std::same_as<I, bool> ? x != 0 : static_cast<I>(value_of(of<ops::Trunc>(x)));
    }

    /// Prints the value.
    friend std::ostream& operator<<(std::ostream& out, const N& x) { return out << value_of(x); }

private:
    N& self() { return static_cast<N&>(*this); }
};

}  // namespace sealed

/// The `std::numeric_limits` of a number N are those of the plain type within it.
template <class N, class Plain = std::numeric_limits<decltype(value_of(std::declval<N>()))>>
struct LimitsOf : Plain {
    static constexpr N min() { return Plain::min(); }
    static constexpr N max() { return Plain::max(); }
    static constexpr N lowest() { return Plain::lowest(); }
    static constexpr N epsilon() { return Plain::epsilon(); }
    static constexpr N round_error() { return Plain::round_error(); }
    static constexpr N infinity() { return Plain::infinity(); }
    static constexpr N denorm_min() { return Plain::denorm_min(); }
    // NOLINTBEGIN(readability-identifier-naming)
    static constexpr N quiet_NaN() { return Plain::quiet_NaN(); }
    static constexpr N signaling_NaN() { return Plain::signaling_NaN(); }
    // NOLINTEND(readability-identifier-naming)
};

}}  // namespace xg::detail::XGRAD_ISA
