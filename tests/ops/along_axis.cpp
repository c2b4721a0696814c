// softmax, log_softmax, cumsum, argmax and the per-sample ops.
#include "support/expect_op.hpp"

#include <cmath>
#include <numbers>

using namespace test;

namespace {

/// Runs the op test on `f(x, axis)` against `reference(x, axis)`.
template <class F>
void expect_along(const F& f, const std::function<Plain(const Plain&, std::size_t)>& reference) {
    std::size_t axis = 0;
    const Subject subject = subject_of<1>([&](const auto& x) { return f(x, axis); });
    for (; axis < 2; ++axis) {
        CAPTURE(axis);
        Cases cases{{{3, 4}}, {{2, 5, 3}}, {{701, 3}}, {{0, 2}}};
        for (const std::int64_t length : edge_lengths()) {
            cases.push_back({with({1, 1}, axis, length)});
        }
        expect_subject(subject, [&](const Inputs& x) { return reference(x[0], axis); }, cases,
                       {{.step = 0x1p-14}});
    }
}

Plain log_softmax(const Plain& x, std::size_t axis) {
    const Plain powers = map({x}, [](const Values& v) { return std::exp(v[0]); });
    return map({x, reduce(powers, {static_cast<std::int64_t>(axis)}, true, total)},
               [](const Values& v) { return v[0] - std::log(v[1]); });
}

/// An argument in the shape of one sample, unless it has fewer elements and so broadcasts.
Plain fitted(Plain argument, const Plain& batch) {
    const Dims sample(batch.shape.begin() + 1, batch.shape.end());
    if (count_of(sample) == count_of(argument.shape)) {
        argument.shape = sample;
    }
    return argument;
}

}  // namespace

TEST_CASE("softmax") {
    expect_along(OP(softmax), [](const Plain& x, std::size_t axis) {
        return map({log_softmax(x, axis)}, [](const Values& v) { return std::exp(v[0]); });
    });
    CHECK_VALUES(xg::softmax(vec<float>({3e8, -inf, 3e8}), -1), {0.5, 0, 0.5});
    CHECK_ERROR(IndexError, "softmax: axis 1", xg::softmax(vec({1}), 1));

    // An infinite adjoint meets a weight of 0, and a row of NaNs an adjoint of 0.
    const xg::Var<double> masked({2, 3}, {0, -inf, 0, -inf, -inf, -inf});
    xg::backward(xg::softmax(masked, 1), xg::Tensor<double>({2, 3}, {4, inf, 0, 0, 0, 0}));
    CHECK_VALUES(masked.grad(), {1, 0, -1, 0, 0, 0});
}

TEST_CASE("layer normalisation") {
    const auto normalize = [](const auto& x) {
        using T = typename std::remove_cvref_t<decltype(x[0])>::value_type;
        return xg::apply(std::make_shared<xg::detail::NormalizeLayer<T, xg::Cpu>>(0.5), x[0], x[1],
                         x[2]);
    };
    const auto reference = [](const Inputs& x) {
        const auto mean = [](const Plain& of) {
            return reduce(of, {std::ssize(of.shape) - 1}, true,
                          [](const Values& v) { return total(v) / static_cast<double>(v.size()); });
        };
        const Plain centred = map({x[0], mean(x[0])}, [](const Values& v) { return v[0] - v[1]; });
        const Plain squares = map({centred}, [](const Values& v) { return v[0] * v[0]; });
        return map({centred, mean(squares), x[1], x[2]},
                   [](const Values& v) { return v[0] / std::sqrt(v[1] + 0.5) * v[2] + v[3]; });
    };
    Cases cases{{{300, 2}, {2}, {2}}, {{0, 4}, {4}, {4}}, {{2, 3, 5}, {5}, {5}}};
    for (const std::int64_t n : {1, 7, 16, 33, 1100}) {
        cases.push_back({{2, n}, {n}, {n}});
    }
    const Domain smooth{.step = 0x1p-16};
    expect_subject(subject_of_vars(3, normalize), reference, cases, {smooth, smooth, smooth});
}

TEST_CASE("rows are normalised alike on any number of threads, and long sums do not drift") {
    const xg::nn::LayerNorm<float> layer(3);
    const xg::Var<float> x(wave<float>(1, {200000, 3}));
    const auto run = [&](int threads) {
        const Threads guard(threads);
        const xg::Var<float> y = layer(xg::softmax(x, 1));
        const auto [dx, dbias] =
            xg::grad(xg::sum(y * vec<float>({0.1, 0.2, 0.7})), x, layer.parameters()["bias"]);
        CHECK_NEAR(dbias, 5e-6, {2e4, 4e4, 14e4});
        return values_of(xg::concat({y.value(), dx}, 0));
    };
    CHECK(difference(run(3), run(1), 0) == "");
}

TEST_CASE("log_softmax") {
    expect_along(OP(log_softmax), log_softmax);
    CHECK_NEAR(xg::log_softmax(vec<float>({3e8, -inf, 3e8}), 0), 1e-6,
               {-std::numbers::ln2, -inf, -std::numbers::ln2});
}

TEST_CASE("cumsum") {
    expect_along(OP(cumsum), [](Plain x, std::size_t axis) {
        for_each_index(x.shape, [&](const Dims& i) {
            x.values[x.position(i)] += i[axis] > 0 ? x(with(i, axis, i[axis] - 1)) : 0;
        });
        return x;
    });
    CHECK_ERROR(IndexError, "cumsum: axis -2", xg::cumsum(vec({1}), -2));
}

TEMPLATE_TEST_CASE("argmax gives the first maximum or NaN", "", float, double) {
    const xg::Var<TestType> x({2, 4}, {1, 5, 5, -2, 7, qnan, 9, qnan});
    CHECK_VALUES(xg::argmax(x, -1), {1, 1});
    CHECK_VALUES(xg::argmax(x, 0), {1, 1, 1, 1});
    CHECK_VALUES(xg::argmax(-xg::transpose(x), 0), {3, 1});
    CHECK(xg::argmax(x[0], 0).shape() == xg::Shape{});
    CHECK_ERROR(ShapeError, "argmax: axis 1 of [2, 0] is empty",
                xg::argmax(xg::zeros<TestType>({2, 0}), 1));
}

TEST_CASE("sum_per_sample") {
    expect_op<1>(OP(sum_per_sample),
                 [](const Inputs& x) { return reduce(x[0], {1, 2, 3}, false, total); },
                 {{{5}}, {{3, 17}}, {{2, 513}}, {{701, 3}}, {{2, 3, 4, 5}}, {{0, 3}}, {{3, 0}}});
    CHECK_ERROR(ShapeError, "sum_per_sample: x must be [batch, ...]",
                xg::sum_per_sample(xg::ones<double>({})));
}

TEST_CASE("mean_var_normalize") {
    expect_op<3>(OP(mean_var_normalize),
                 [](const Inputs& x) {
                     return map({x[0], fitted(x[1], x[0]), fitted(x[2], x[0])},
                                [](const Values& v) { return (v[0] - v[1]) * v[2]; });
                 },
                 {{{3, 17}, {17}, {17}},
                  {{701, 3}, {3}, {}},
                  {{3, 513}, {1, 513}, {513, 1}},
                  {{4, 1, 1, 4}, {4, 1}, {4}},
                  {{2, 3, 5}, {3, 1}, {5}},
                  {{0, 2}, {2}, {2}},
                  {{5}, {}, {1}}});
    const xg::Tensor<double> x = xg::ones<double>({2, 3});
    CHECK_VALUES(xg::mean_var_normalize(x, 3, 0.5), {-1, -1, -1, -1, -1, -1});
    CHECK_ERROR(ShapeError, "mean_var_normalize: mean must fit one sample, [3], got [2, 3]",
                xg::mean_var_normalize(x, x, 1));
    CHECK_ERROR(ShapeError, "inv_std must fit one sample, [3], got [2, 1]",
                xg::mean_var_normalize(x, 0, xg::ones<double>({2, 1})));
}

TEST_CASE("diag_times") {
    expect_op<2>(OP(diag_times),
                 [](const Inputs& x) {
                     return map({fitted(x[0], x[1]), x[1]},
                                [](const Values& v) { return v[0] * v[1]; });
                 },
                 {{{17}, {3, 17}},
                  {{3}, {701, 3}},
                  {{513}, {3, 513}},
                  {{4, 1}, {4, 4}},
                  {{4, 1}, {2, 1, 1, 4}}});
    CHECK_ERROR(ShapeError, "diag_times: d must fit one sample",
                xg::diag_times(vec({1, 2}), xg::ones<double>({2, 3})));
}
