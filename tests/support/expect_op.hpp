// The test that every op passes: values against a plain reference, and gradients against that
// reference's central differences. It runs in float and double, with each operand as a Tensor, a
// constant Var and a leaf, and with operands that are dense, offset, stepped and transposed.
// The op must pass again after it is traced, saved and loaded, and its derivatives up to the third
// are checked: against differences, forward against reverse, and for symmetry.
#pragma once

#include "expect.hpp"

#include <array>
#include <functional>
#include <utility>
#include <vector>

namespace test {

/// Where an operand's random elements lie, and how far differences move them. The default step is
/// too short to cross a kink; a smooth op that moves many outputs at once needs a longer one, to
/// rise above their rounding.
struct Domain {
    double lo = -2;
    double hi = 2;
    double step = 0x1p-21;
};

using Case = std::vector<Dims>;  // a shape for each operand
using Cases = std::vector<Case>;
using Reference = std::function<Plain(const Inputs&)>;

/// Entry m calls the op with operand i as a Var if bit i of m is set, and as a Tensor otherwise.
template <class T>
using Mixes = std::vector<std::function<xg::Var<T>(const std::vector<xg::Var<T>>&)>>;

struct Subject {
    Mixes<float> in_float;
    Mixes<double> in_double;
    bool can_be_saved = true;
    int order =
        3;  // the highest that is checked; less for an op of one's own that has only kernels
};

/// Where a test registers the ops of its own that a saved copy needs.
template <class T>
xg::Registry<T>& own_ops() {
    static xg::Registry<T> ops;
    return ops;
}

/// What is wrong with the op, or nothing.
std::string find_fault(const Subject& subject, const Reference& reference, const Case& shapes,
                       const std::vector<Domain>& domains);

void expect_subject(const Subject& subject, const Reference& reference, const Cases& cases,
                    const std::vector<Domain>& domains);

/// Vector lengths around every SIMD width and the tile length.
Dims edge_lengths();

/// Equal shapes of those lengths, scalars, empty arrays, and broadcasts of each operand.
Cases elementwise_cases(std::size_t operands);

template <bool as_var, class T>
auto operand(const xg::Var<T>& x) {
    if constexpr (as_var) {
        return x;
    } else {
        return x.value();
    }
}

template <class T, std::size_t mix, class F, std::size_t... i>
xg::Var<T> call_mix(const F& f, const std::vector<xg::Var<T>>& x,
                    std::index_sequence<i...> /*all*/) {
    auto result = f(operand < (mix >> i & 1) != 0 > (x[i])...).eval();
    static_assert(
        std::same_as<decltype(result), std::conditional_t<mix != 0, xg::Var<T>, xg::Tensor<T>>>);
    if constexpr (mix != 0) {
        return result;
    } else {
        return xg::constant(result);
    }
}

template <std::size_t operands, class F>
Subject subject_of(const F& f) {
    const auto mixes = [&]<class T, std::size_t... mix>(T /*type*/, std::index_sequence<mix...>) {
        return Mixes<T>{[f](const std::vector<xg::Var<T>>& x) {
            return call_mix<T, mix>(f, x, std::make_index_sequence<operands>{});
        }...};
    };
    constexpr std::make_index_sequence<1U << operands> all;
    return {mixes(0.0F, all), mixes(0.0, all)};
}

template <std::size_t operands, class F>
void expect_op(const F& f, const Reference& reference, const Cases& cases,
               const std::vector<Domain>& domains = {}) {
    expect_subject(subject_of<operands>(f), reference, cases, domains);
}

/// For an op of many operands, whose every mix of Tensors and Vars would take long to compile.
/// `f` takes a vector of Vars, which are still leaves and constants in every mix.
template <class F>
Subject subject_of_vars(std::size_t operands, const F& f) {
    return {Mixes<float>(1U << operands, f), Mixes<double>(1U << operands, f)};
}

/// `reference` takes one double for each operand.
template <class F, class... D>
void expect_elementwise(const F& f, double (*reference)(D...),
                        const std::vector<Domain>& domains = {}) {
    const auto on_values = [&](const Values& x) {
        std::array<double, sizeof...(D)> arguments{};
        std::copy_n(x.begin(), arguments.size(), arguments.begin());
        return std::apply(reference, arguments);
    };
    expect_op<sizeof...(D)>(
        f, [&](const Inputs& x) { return map(x, on_values); }, elementwise_cases(sizeof...(D)),
        domains);
}

}  // namespace test

/// A function of xgrad as a generic callable.
#define OP(name) [](const auto&... x) { return xg::name(x...); }
