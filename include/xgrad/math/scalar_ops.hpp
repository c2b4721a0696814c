// The rest of <cmath> as ops, most of them for scalar code alone. On packs they call the C library,
// unless they have a formula, as those that arrays have too do.
#pragma once

#include <xgrad/math/primitives.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

/// The op `Self`, whose value on a plain number is `Self::plain`.
template <class Self>
struct FromLibrary {
    template <class N, class... More>
    static N value(N x, More... more) {
        if constexpr (ScalarNumber<N>) {
            return ScalarRule<N>::template apply<Self>(x, more...);
        } else if constexpr (Floating<N>) {
            return Self::plain(x, more...);
        } else if constexpr (requires { Self::formula(x); }) {
            return Self::formula(x);
        } else if constexpr (IsSymbol<N>) {
            return N::template of<Self>(x, more...);
        } else if constexpr (N::width == 1) {
            return Self::plain(x.lanes, more.lanes...);
        } else {
            return per_lane([](auto... lanes) { return Self::plain(lanes...); }, x, more...);
        }
    }
};

/// A function without a slope.
struct Stepwise {
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{math::zero}; }
};

struct Cbrt : FromLibrary<Cbrt> {
    static auto plain(auto x) { return std::cbrt(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{1 / (3 * y * y)}; }
};

struct Exp2 : FromLibrary<Exp2> {
    static auto plain(auto x) { return std::exp2(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{std::numbers::ln2 * y}; }
};

struct Log2 : FromLibrary<Log2> {
    static auto plain(auto x) { return std::log2(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{std::numbers::log2e / x}; }
};

struct Log10 : FromLibrary<Log10> {
    static auto plain(auto x) { return std::log10(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{std::numbers::log10e / x}; }
};

/// Beyond this, a square may overflow, and adding 1 changes nothing.
inline constexpr double vast = 1e18;

struct Asinh : FromLibrary<Asinh> {
    static constexpr std::string_view name = "asinh";
    static auto formula(auto x) {
        const auto a = math::abs(x);
        const auto excess = a + a * a / (1 + math::sqrt(1 + a * a));
        const auto y = math::log1p(math::where(a > vast, a, excess)) +
                       math::where(a > vast, std::numbers::ln2, 0);
        return math::where(x < 0, -y, y);
    }
    static auto plain(auto x) { return std::asinh(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{1 / math::hypot(x, 1)}; }
};

struct Acosh : FromLibrary<Acosh> {
    static constexpr std::string_view name = "acosh";
    static auto formula(auto x) {
        const auto excess = (x - 1) + math::sqrt(x - 1) * math::sqrt(x + 1);
        return math::log1p(math::where(x > vast, x, excess)) +
               math::where(x > vast, std::numbers::ln2, 0);
    }
    static auto plain(auto x) { return std::acosh(x); }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{math::rsqrt(x - 1) * math::rsqrt(x + 1)};
    }
};

struct Atanh : FromLibrary<Atanh> {
    static constexpr std::string_view name = "atanh";
    static auto formula(auto x) {
        const auto a = math::abs(x);
        return math::where(x < 0, -0.5, 0.5) * math::log1p(2 * a / (1 - a));
    }
    static auto plain(auto x) { return std::atanh(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{1 / ((1 - x) * (1 + x))}; }
};

struct Tgamma : FromLibrary<Tgamma> {
    static auto plain(auto x) { return std::tgamma(x); }
    static auto partials(auto y, auto x) { return std::tuple{y * math::digamma(x)}; }
};

struct Round : FromLibrary<Round>, Stepwise {
    static auto plain(auto x) { return std::round(x); }
};

/// A half goes to the even neighbour. For arrays, as in NumPy, this is `round`.
struct Nearbyint : FromLibrary<Nearbyint>, Stepwise {
    static constexpr std::string_view name = "round";
    static constexpr int cost = 6;
    static auto formula(auto x) {
        const auto a = math::abs(x);
        const auto below = math::floor(a);
        const auto is_odd = 2 * math::floor(below / 2) != below;
        const auto y = below + math::where(a - below > 0.5 || (a - below == 0.5 && is_odd), 1, 0);
        return math::where(x < 0, -y, y);
    }
    static auto plain(auto x) { return std::nearbyint(x); }
};

struct Logb : FromLibrary<Logb>, Stepwise {
    static auto plain(auto x) { return std::logb(x); }
};

/// The kind of a number, as `std::fpclassify` gives it.
struct Classify : FromLibrary<Classify>, Stepwise {
    template <class T>
    static T plain(T x) {
        return static_cast<T>(std::fpclassify(x));
    }
};

/// -1 where the sign bit is set, else 1.
struct Unit : FromLibrary<Unit>, Stepwise {
    template <class T>
    static T plain(T x) {
        return std::copysign(T{1}, x);
    }
};

struct Ceil : Stepwise {
    static constexpr std::string_view name = "ceil";
    static constexpr int cost = 2;
    static auto value(auto x) { return -math::floor(-x); }
};

struct Trunc : Stepwise {
    static auto value(auto x) { return math::where(x < 0, Ceil::value(x), math::floor(x)); }
};

/// y = a - n·b, for a whole n.
struct Residue {
    static auto partials(auto y, auto a, auto b) {
        return std::tuple{math::one, -Nearbyint::value((a - y) / b)};
    }
};

struct Fmod : FromLibrary<Fmod>, Residue {
    static constexpr std::string_view name = "fmod";
    static constexpr std::string_view source = "fmod($0, $1)";
    static auto value(auto a, auto b) { return FromLibrary::value(a, b); }
    static auto plain(auto a, auto b) { return std::fmod(a, b); }
};

struct Remainder : FromLibrary<Remainder>, Residue {
    static auto plain(auto a, auto b) { return std::remainder(a, b); }
};

struct Nextafter : FromLibrary<Nextafter> {
    static auto plain(auto a, auto b) { return std::nextafter(a, b); }
    static auto partials(auto /*y*/, auto /*a*/, auto /*b*/) {
        return std::tuple{math::one, math::zero};
    }
};

/// x·2ᵉ, for a whole e.
struct Ldexp : FromLibrary<Ldexp> {
    static constexpr Linearity linearity = Linearity::first;
    static auto plain(auto x, auto e) { return std::ldexp(x, static_cast<int>(e)); }
    static auto partials(auto /*y*/, auto /*x*/, auto e) {
        return std::tuple{Exp2::value(e), math::zero};
    }
};

/// b where `Self::takes_second`, else a. The derivative is that of whichever it takes.
template <class Self>
struct Choice {
    static constexpr Linearity linearity = Linearity::joint;  // but for its kink
    static auto value(auto a, auto b) { return math::where(Self::takes_second(a, b), b, a); }
    static auto partials(auto /*y*/, auto a, auto b) {
        const auto second = Self::takes_second(a, b);
        return std::tuple{math::only_if(!second), math::only_if(second)};
    }
};

struct Larger : Choice<Larger> {
    static auto takes_second(auto a, auto b) { return a < b; }
};

struct Smaller : Choice<Smaller> {
    static constexpr std::string_view name = "smaller";
    static constexpr int cost = 2;
    static auto takes_second(auto a, auto b) { return b < a; }
};

struct Fmax : Choice<Fmax> {
    static auto takes_second(auto a, auto b) { return a < b || math::isnan(a); }
};

struct Fmin : Choice<Fmin> {
    static auto takes_second(auto a, auto b) { return b < a || math::isnan(a); }
};

using CmathOps = List<Asinh, Acosh, Atanh, Nearbyint, Ceil, Smaller, Fmod>;

}}  // namespace xg::detail::ops::XGRAD_ISA
