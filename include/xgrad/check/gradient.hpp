// check_gradient: gradients against central differences.
#pragma once

#include <xgrad/check/allclose.hpp>
#include <xgrad/core/random.hpp>
#include <xgrad/graph/backward.hpp>

#include <ostream>

namespace xg {

/// The outcome of `check_gradient`, and the element that came closest to failing.
struct GradientCheck {
    std::size_t argument = 0;
    std::size_t element = 0;  ///< in row-major order
    double analytic = 0;
    double numeric = 0;
    double excess = 0;  ///< their difference over what is allowed; infinite for a NaN

    operator bool() const { return excess <= 1; }

    friend std::ostream& operator<<(std::ostream& out, const GradientCheck& check) {
        return out << "gradient check " << (check ? "passed" : "failed") << "; worst at argument "
                   << check.argument << ", element " << check.element << ": backward gives "
                   << check.analytic << ", differences give " << check.numeric;
    }
};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// A derivative by differences, and a bound on its error.
struct Estimate {
    double value = 0;
    double error = 0;
};

/// d(weights · outputs(x))/dx. Outputs that do not move add neither signal nor rounding noise.
template <class T, class F>
Estimate central_difference(const F& outputs, const std::vector<double>& weights, T x, T step) {
    const T high = x + step;
    const T low = x - step;
    const std::vector<double> above = outputs(high);
    const std::vector<double> below = outputs(low);
    Estimate sum;
    for (std::size_t j = 0; j < weights.size(); ++j) {
        if (above.at(j) != below.at(j) || weights.size() == 1) {
            sum.value += weights[j] * (above[j] - below[j]);
            sum.error += 2 * std::numeric_limits<T>::epsilon() * std::abs(weights[j] * above[j]);
        }
    }
    return {sum.value / (high - low), sum.error / (high - low)};
}

/// Richardson's extrapolation from two steps, whose disagreement bounds the truncation error.
template <class T, class F>
Estimate differentiate(const F& outputs, const std::vector<double>& weights, T x) {
    const T step =
        2 * std::cbrt(std::numeric_limits<T>::epsilon()) * std::max(std::abs(x), T(0.25));
    const Estimate coarse = central_difference(outputs, weights, x, step);
    const Estimate fine = central_difference(outputs, weights, x, step / 2);
    return {(4 * fine.value - coarse.value) / 3, fine.error + std::abs(fine.value - coarse.value)};
}

template <class T, class Device, std::size_t count, class F>
GradientCheck check_at(F& f, const std::array<Tensor<T, Device>, count>& point) {
    using C = Common<Tensor<T, Device>>;
    constexpr double rtol = std::same_as<T, float> ? 1e-2 : 1e-6;
    constexpr double atol = std::same_as<T, float> ? 1e-3 : 1e-8;
    const Override<bool> recording(modes().recording, true);
    std::array<Var<T, Device>, count> vars;
    std::transform(point.begin(), point.end(), vars.begin(),
                   [](const auto& x) { return Var<T, Device>(x); });
    const auto run = [&] { return eager<C>(std::apply(f, std::as_const(vars))); };

    const auto y = run();
    Rng rng;
    const auto seed = y.size() == 1 ? ones_like(y) : uniform<T, Device>(y.shape(), 0.5, 1.5, rng);
    const std::vector<double> weights = doubles_of(seed);
    GradientCheck worst;
    for (std::size_t argument = 0; argument < count; ++argument) {
        const auto [gradient] = gradients_of<T, Device>("check_gradient", 0, handle_of(y),
                                                        Access::array(seed), vars[argument]);
        const std::vector<double> analytic = doubles_of(gradient);
        std::vector<T> values = point[argument].to_vector();
        const NoGrad guard;
        for (std::size_t i = 0; i < values.size(); ++i) {
            const auto outputs = [&](T x) {
                const Override<T> moved(values[i], x);
                vars[argument].set_value(Tensor<T, Device>(point[argument].shape(), values));
                return doubles_of(run());
            };
            const Estimate numeric = differentiate(outputs, weights, values[i]);
            double excess = std::abs(analytic[i] - numeric.value) /
                            (atol + rtol * std::abs(numeric.value) + numeric.error);
            excess = std::isnan(excess) ? std::numeric_limits<double>::infinity() : excess;
            if (excess > worst.excess || (argument == 0 && i == 0)) {
                worst = {argument, i, analytic[i], numeric.value, excess};
            }
        }
        vars[argument].set_value(point[argument]);
    }
    return worst;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Compares the gradients of `f(x...)` with central differences, element by element. `f` takes
/// `const Var<T>&`; a result that is not a scalar is summed with fixed random weights. The
/// tolerance is 1e-6 relative in double and 1e-2 in float, so prefer double.
template <class F, detail::ArrayLike... A>
GradientCheck check_gradient(F&& f, const A&... arguments) {
    using C = detail::Common<A...>;
    return detail::check_at(f, std::array{detail::eager<C>(arguments).value()...});
}

}}  // namespace xg::XGRAD_ISA
