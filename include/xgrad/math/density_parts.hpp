// The ops that densities are made of, beside the public ones: checks of a parameter or of the
// support, and terms that would lose their digits in a tail if they were composed.
#pragma once

#include <xgrad/math/special.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

/// A parameter where `Self::holds`, and NaN elsewhere.
template <class Self>
struct Checked {
    static constexpr int cost = 2;
    static auto value(auto x) { return math::where(Self::holds(x), x, not_a_number); }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{math::one}; }
};

struct Finite : Checked<Finite> {
    static constexpr std::string_view name = "finite_or_nan";
    static auto holds(auto x) { return math::isfinite(x); }
};

struct Positive : Checked<Positive> {
    static constexpr std::string_view name = "positive_or_nan";
    static auto holds(auto x) { return x > 0 && x < infinity; }
};

struct NonNegative : Checked<NonNegative> {
    static constexpr std::string_view name = "non_negative_or_nan";
    static auto holds(auto x) { return x >= 0 && x < infinity; }
};

struct Count : Checked<Count> {
    static constexpr std::string_view name = "count_or_nan";
    static auto holds(auto x) { return NonNegative::holds(x) && x == math::floor(x); }
};

/// A term of a log density where x passes a check, NaN where x is, and -inf elsewhere.
template <class Check>
struct Supported {
    static constexpr int cost = 4;
    static auto value(auto term, auto x) {
        return math::where(Check::holds(x), term, math::where(math::isnan(x), x, -infinity));
    }
    static auto partials(auto /*y*/, auto /*term*/, auto x) {
        return std::tuple{math::only_if(Check::holds(x)), math::zero};
    }
};

struct OnPositive : Supported<Positive> {
    static constexpr std::string_view name = "on_positive";
};

struct OnNonNegative : Supported<NonNegative> {
    static constexpr std::string_view name = "on_non_negative";
};

struct OnCounts : Supported<Count> {
    static constexpr std::string_view name = "on_counts";
};

/// x·log(1 + y), and 0 where x is 0.
struct Xlog1py : ByFormula<Xlog1py> {
    static constexpr std::string_view name = "xlog1py";
    template <class N>
    static N formula(N x, N y) {
        return math::where(x == 0 && !math::isnan(y), 0, x * math::log1p(y));
    }
    static auto partials(auto /*result*/, auto x, auto y) {
        return std::tuple{math::only_if(x != 0 || y > -1, math::log1p(y)),
                          math::only_if(x != 0 || y > -1, x / (1 + y))};
    }
};

/// log(1 + x²), even where the square overflows.
struct Log1pSquare : ByFormula<Log1pSquare> {
    static constexpr std::string_view name = "log1p_square";
    template <class N>
    static N formula(N x) {
        const auto is_vast = math::abs(x) > vast;
        return math::where(is_vast, 2, 1) * math::log1p(math::where(is_vast, math::abs(x), x * x));
    }
    static auto partials(auto /*y*/, auto x) {
        const auto is_vast = math::abs(x) > vast;
        return std::tuple{math::where(is_vast, 2, 2 * x) / math::where(is_vast, x, 1 + x * x)};
    }
};

/// The logarithm of the sigmoid's slope.
struct LogLogistic : ByFormula<LogLogistic> {
    static constexpr std::string_view name = "log_logistic";
    static constexpr int cost = 40;
    template <class N>
    static N formula(N x) {
        return -math::abs(x) - 2 * softplus_excess(x);
    }
    static auto partials(auto /*y*/, auto x) { return std::tuple{-math::tanh(x / 2)}; }
};

/// log(1 - exp(-eˣ)), even where eˣ underflows.
struct LogExponentialCdf : ByFormula<LogExponentialCdf> {
    static constexpr std::string_view name = "log_exponential_cdf";
    static constexpr int cost = 100;
    template <class N>
    static N formula(N x) {
        const N t = math::exp(x);
        return math::where(x < -20, x - t / 2, Log1mexp::formula(N(-t)));
    }
    static auto partials(auto /*y*/, auto x) {
        const auto t = math::exp(x);
        return std::tuple{
            math::only_if(!(t == infinity),
                          math::where(x < -20, 1 - t / 2, math::exp(x - t) / -math::expm1(-t)))};
    }
};

using DensityParts = List<Finite, Positive, NonNegative, Count, OnPositive, OnNonNegative, OnCounts,
                          Xlog1py, Log1pSquare, LogLogistic, LogExponentialCdf>;

}}  // namespace xg::detail::ops::XGRAD_ISA
