// The activation functions of neural networks.
#pragma once

#include <xgrad/graph/expression.hpp>

#include <numbers>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

struct Sigmoid {
    static constexpr std::string_view name = "sigmoid";
    static auto value(auto x) { return math::sigmoid(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{y * (1 - y)}; }
};

struct Relu {
    static constexpr std::string_view name = "relu";
    static constexpr int cost = 1;
    static auto value(auto x) { return math::where(x <= 0, 0, x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::only_if(!(x <= 0))}; }
};

struct LeakyRelu {
    static constexpr std::string_view name = "leaky_relu";
    static constexpr int cost = 2;
    static auto value(auto x, auto slope) { return math::where(x > 0, x, slope * x); }
    static auto partials(auto /*y*/, auto x, auto slope) {
        return std::tuple{math::where(x > 0, 1, slope), math::only_if(x <= 0, x)};
    }
};

struct Gelu {
    static constexpr std::string_view name = "gelu";
    static constexpr int cost = 40;
    static constexpr bool keeps_value = false;

    /// The normal distribution function, and its density.
    template <class N>
    static std::array<N, 2> normal(N x) {
        if constexpr (std::same_as<N, Pack<float>>) {
            return simd::normal_distribution(x);
        } else {
            return {0.5 + 0.5 * math::erf(std::numbers::sqrt2 / 2 * x),
                    std::numbers::inv_sqrtpi / std::numbers::sqrt2 * math::exp(-0.5 * x * x)};
        }
    }

    static auto value(auto x) { return math::where(x < -40, 0, x * normal(x)[0]); }
    static auto partials(auto /*y*/, auto x) {
        const auto [cdf, density] = normal(x);
        return std::tuple{cdf + math::where(density == 0, 0, x * density)};
    }
};

struct Silu {
    static constexpr std::string_view name = "silu";
    static auto value(auto x) {
        const auto s = math::sigmoid(x);
        return math::where(s == 0, 0, x * s);
    }
    static auto partials(auto y, auto x) {
        const auto s = math::sigmoid(x);
        return std::tuple{s + math::where(s == 1, 0, y * (1 - s))};
    }
};

/// softplus(z) - z·t, arranged so that large logits cancel exactly.
struct BceWithLogits {
    static constexpr std::string_view name = "bce_with_logits";
    static constexpr int cost = 40;
    static auto value(auto z, auto t) {
        const auto slope = math::where(z < 0, -t, 1 - t);
        return math::where(slope == 0, 0, slope * z) + softplus_excess(z);
    }
    static auto partials(auto /*y*/, auto z, auto t) {
        return std::tuple{math::sigmoid(z) - t, -z};
    }
};

using Activations = List<Sigmoid, Relu, LeakyRelu, Gelu, Silu, BceWithLogits>;

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// 1/(1 + e⁻ˣ).
template <class A>
    requires detail::Arguments<A>
auto sigmoid(A&& x) {
    return detail::elementwise<detail::ops::Sigmoid>(std::forward<A>(x));
}

/// log(1 + eˣ) without overflow.
template <class A>
    requires detail::Arguments<A>
auto softplus(A&& x) {
    return detail::elementwise<detail::ops::Softplus>(std::forward<A>(x));
}

/// max(x, 0). Its gradient at 0 is 0.
template <class A>
    requires detail::Arguments<A>
auto relu(A&& x) {
    return detail::elementwise<detail::ops::Relu>(std::forward<A>(x));
}

/// x where it is positive, else slope·x.
template <class A, class B = double>
    requires detail::Arguments<A, B>
auto leaky_relu(A&& x, B&& slope = 0.01) {
    return detail::elementwise<detail::ops::LeakyRelu>(std::forward<A>(x), std::forward<B>(slope));
}

/// x·Φ(x), with the exact normal distribution function.
template <class A>
    requires detail::Arguments<A>
auto gelu(A&& x) {
    return detail::elementwise<detail::ops::Gelu>(std::forward<A>(x));
}

/// x·sigmoid(x).
template <class A>
    requires detail::Arguments<A>
auto silu(A&& x) {
    return detail::elementwise<detail::ops::Silu>(std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
