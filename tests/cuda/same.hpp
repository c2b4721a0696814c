// The test that every op passes on the GPU: the CPU's values and gradients, in both types.
#pragma once

#include "support/expect.hpp"

namespace test {

template <class T, class Device>
using Computation = std::function<xg::Var<T, Device>(const std::vector<xg::Var<T, Device>>&)>;

using Shapes = std::vector<xg::Shape>;

/// The result, then each operand's gradient after two rounds with a seed.
template <class T, class Device>
std::vector<Values> outcome(const Computation<T, Device>& f, const Shapes& shapes, double lo,
                            double hi) {
    xg::Rng rng;
    std::vector<xg::Var<T, Device>> leaves;
    for (const xg::Shape& shape : shapes) {
        leaves.emplace_back(xg::uniform<T, Device>(shape, lo, hi, rng));
    }
    std::vector<Values> all(1);
    for (int round = 0; round < 2; ++round) {
        const xg::Var<T, Device> y = f(leaves);
        all[0] = values_of(y);
        all[0].insert(all[0].end(), y.shape().begin(), y.shape().end());
        xg::backward(y, xg::uniform<T, Device>(y.shape(), 0.5, 1.5, rng));
    }
    for (const auto& leaf : leaves) {
        all.push_back(values_of(leaf.grad()));
    }
    return all;
}

template <class T>
void expect_same_in(const Computation<T, xg::Cpu>& on_cpu, const Computation<T, xg::Cuda>& on_gpu,
                    const std::vector<Shapes>& cases, double lo, double hi) {
    for (const Shapes& shapes : cases) {
        const auto want = outcome(on_cpu, shapes, lo, hi);
        const auto got = outcome(on_gpu, shapes, lo, hi);
        for (std::size_t i = 0; i < want.size(); ++i) {
            INFO(sizeof(T) << " bytes, first shape " << shapes[0] << ", value or gradient " << i);
            CHECK(difference(got[i], want[i], sizeof(T) == 4 ? 1e-5 : 1e-12, 1) == "");
        }
    }
}

/// `f` takes a vector of Vars of any type and device, whose elements lie in `[lo, hi)`.
template <class F>
void expect_same(const F& f, const std::vector<Shapes>& cases, double lo = 0.1, double hi = 0.9) {
    expect_same_in<float>(f, f, cases, lo, hi);
    expect_same_in<double>(f, f, cases, lo, hi);
}

/// The same for the gradients of f's gradients, in double.
template <class F>
void expect_same_again(const F& f, const std::vector<Shapes>& cases) {
    const auto again = [&](const auto& x) {
        const auto loss = xg::sum(xg::square(f(x))).eval();
        std::decay_t<decltype(x)> gradients;
        for (const auto& leaf : x) {
            gradients.push_back(
                xg::reshape(std::get<0>(xg::grad(xg::create_graph, loss, leaf)), {-1}));
        }
        return xg::concat(gradients);
    };
    expect_same_in<double>(again, again, cases, 0.1, 0.9);
}

template <class V>
auto indices_like(const V& /*array*/, const std::vector<std::int64_t>& values) {
    return xg::Tensor<std::int64_t, typename V::device_type>({values.size()}, values);
}

inline xg::Tensor<double, xg::Cuda> on_gpu(const Values& values) {
    return vec(values).to<xg::Cuda>();
}

}  // namespace test
