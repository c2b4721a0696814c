// Hand-written kernels and cuBLAS, against the CPU.
#include "same.hpp"

#if __has_include(<boost/math/special_functions/beta.hpp>)
#include <xgrad/prob.hpp>
#endif

using namespace test;

TEST_CASE("cuda: tensors, factories and casts") {
    using Floats = xg::Tensor<float, xg::Cuda>;
    const Floats t({2, 3}, {1, 2, 3, 4, 5, 6});
    CHECK(t(1, -1) == 6);
    CHECK(xg::transpose(t).xt()(2, 0) == 3);
    CHECK_VALUES(xg::transpose(t).to<xg::Cpu>(), {1, 4, 2, 5, 3, 6});
    CHECK_VALUES(xg::flip(vec({1, 2}), 0).to<xg::Cuda>(), {2, 1});
    Floats sum = xg::eye<float, xg::Cuda>(2);
    sum += xt::arange(2);
    CHECK_VALUES(sum, {1, 1, 0, 2});
    CHECK_VALUES(xg::ones_like(t[0]), {1, 1, 1});
    CHECK(Floats().to_vector().empty());
    CHECK_VALUES(xg::cast<std::int64_t>(on_gpu({-1.5, 2.5})), {-1, 2});
    CHECK_VALUES(xg::argmax(Floats({2, 3}, {1, 7, 7, NAN, 9, NAN}), 1), {1, 0});
    const xg::Var<float, xg::Cuda> x(t);
    xg::backward(xg::cast<double>(x[0]), on_gpu({1, 2, 3}));
    CHECK_VALUES(x.grad(), {1, 2, 3, 0, 0, 0});
    CHECK_ERROR(DeviceError, "eigh: has no CUDA kernel", xg::eigh(sum));
}

TEST_CASE("cuda: shifts and views of several axes") {
    expect_same(
        [](const auto& x) {
            const auto shifted = xg::roll(xg::pad(x[0], 1, 2, 1, x[1]), 2, 0);
            return xg::with_view(shifted, xg::view(x[0], 1, xg::range(0, 2)), xg::all,
                                 xg::range(0, 4, 2));
        },
        {{{5, 3}, {}}});
}

TEST_CASE("cuda: orders, with ties and NaNs") {
    xg::Rng rng;
    for (const xg::Shape& shape :
         {xg::Shape{2, 5, 3}, {1, 128, 1}, {2, 129, 1}, {1, 700, 2}, {0, 4, 2}}) {
        CAPTURE(shape);
        const xg::Tensor<float> drawn = xg::floor(xg::uniform<float>(shape, -20, 20, rng));
        for (const auto& x : {drawn, xg::where(drawn > 17, qnan, drawn).eval()}) {
            const auto there = x.to<xg::Cuda>();
            CHECK(xg::argsort(there, 1).to_vector() == xg::argsort(x, 1).to_vector());
            CHECK(xg::topk(there, 3, 1).indices.to_vector() ==
                  xg::topk(x, 3, 1).indices.to_vector());
            CHECK(xg::argmin(there, 1).to_vector() == xg::argmin(x, 1).to_vector());
            CHECK(xg::argmax(there, 1).to_vector() == xg::argmax(x, 1).to_vector());
        }
    }
    expect_same([](const auto& x) { return xg::sort(x[0], 0) * xg::topk(x[0], 1, 1).values; },
                {{{40, 3}}, {{0, 3}}});
    const auto x = on_gpu({1, 2, 3});
    CHECK_ERROR(IndexError, "take_along_axis: indices must be in [0, 3), got 3 at position 1",
                xg::take_along_axis(x, indices_like(x, {0, 3}), 0).to_vector());
}

TEST_CASE("cuda: recurrences along an axis") {
    const auto f = [](const auto& x) { return xg::cumprod(xg::linear_scan(x[0], x[1], 1), 0); };
    expect_same(f, {{{3, 7, 2}, {7, 1}}, {{3, 0}, {}}});
    expect_same_again(f, {{{3, 4}, {4}}});
}

#if __has_include(<boost/math/special_functions/beta.hpp>)
TEST_CASE("cuda: densities") {
    expect_same(
        [](const auto& x) {
            return xg::prob::beta_lpdf(x[0], 20 * x[1], 2) + xg::log_ndtr(-30 * x[0]) +
                   xg::asinh(x[1]);
        },
        {{{40}, {40}}});
    using namespace xg::prob;
    const auto single = [](const auto& x) {
        const auto n = xg::floor(9 * x[0].value()).eval();
        const auto& [y, a, b] = std::tie(x[0], x[1], x[2]);
        return xg::stack(
            {(normal_lpdf(y, a, b) + lognormal_lpdf(y, a, b) + cauchy_lpdf(y, a, b)).eval(),
             (student_t_lpdf(y, 3 + a, a, b) + logistic_lpdf(y, a, b)).eval(),
             (double_exponential_lpdf(y, a, b) + exponential_lpdf(y, a) + weibull_lpdf(y, a, b))
                 .eval(),
             (gamma_lpdf(y, a, b) + inv_gamma_lpdf(y, a, b) + uniform_lpdf(y, -a, 1 + b)).eval(),
             (bernoulli_logit_lpmf(n > 4, a) + binomial_logit_lpmf(n, 9, b)).eval(),
             (poisson_lpmf(n, a) + poisson_log_lpmf(n, b) + neg_binomial_2_lpmf(n, a, b)).eval(),
             (normal_lcdf(y, a, b) + weibull_lccdf(y, a, b) + xg::ndtri(y)).eval()},
            0);
    };
    expect_same_in<double>(single, single, {Shapes(3, {20})}, 0.1, 0.9);
    const auto joint = [](const auto& x) {
        const auto [l, volume] = cholesky_corr(x[0]);
        return multi_normal_cholesky_lpdf(x[1], x[2], l) + lkj_corr_cholesky_lpdf(l, 2) + volume +
               dirichlet_lpdf(xg::softmax(x[1], -1), x[2]) + categorical_logit_lpmf(1, x[1]);
    };
    expect_same_in<double>(joint, joint, {{{3}, {4, 3}, {3}}}, 0.1, 0.9);
    CHECK_ERROR(DeviceError, "gammainc: has no CUDA kernel", xg::gammainc(2, on_gpu({0.5})).eval());
}
#endif

TEST_CASE("cuda: joins, gathers and scans") {
    expect_same(
        [](const auto& x) { return xg::concat({x[0], xg::stack({x[1], x[1]}, 1), x[0]}, 1); },
        {{{5, 3}, {5}}, {{0, 3}, {0}}});
    expect_same([](const auto& x) { return xg::cumsum(xg::with_slice(x[0], 1, 1, 3, x[1]), 1); },
                {{{4, 5, 70}, {4, 2, 70}}, {{4, 5, 3}, {3}}});
    expect_same(
        [](const auto& x) {
            return xg::take(xg::index_add(x[0], indices_like(x[0], {2, 0, 2}), x[1], 1),
                            indices_like(x[0], {1, 2, 2, 0}), 1);
        },
        {{{2, 3, 50}, {2, 3, 50}}, {{2, 3, 5}, {}}, {{2, 3, 0}, {}}});
}

TEST_CASE("cuda: products") {
    expect_same([](const auto& x) { return xg::matmul(x[0], x[1]); }, {{{3, 5}, {5, 7}},
                                                                       {{5}, {5, 7}},
                                                                       {{3, 5}, {5}},
                                                                       {{5}, {5}},
                                                                       {{3, 1}, {1, 7}},
                                                                       {{2, 1, 3, 5}, {4, 5, 2}},
                                                                       {{2, 3, 5}, {5, 2}},
                                                                       {{4, 3, 5}, {4, 5, 2}},
                                                                       {{3, 5}, {4, 5, 2}},
                                                                       {{5}, {4, 5, 2}},
                                                                       {{2, 2, 4100}, {2, 4100, 1}},
                                                                       {{2, 0}, {0, 3}},
                                                                       {{0, 2}, {2, 3}}});
    expect_same(
        [](const auto& x) {
            return xg::linear(xg::transpose(xg::slice(x[0], 1, 1, 4)), xg::transpose(x[1]), x[2]);
        },
        {{{5, 6}, {5, 7}, {7}}});
    expect_same(
        [](const auto& x) {
            return xg::outer(
                xg::sum_per_sample(xg::diag_times(x[1], xg::mean_var_normalize(x[0], x[1], 2))),
                x[1]);
        },
        {{{3, 4}, {4}}});
}

TEST_CASE("cuda: losses") {
    expect_same(
        [](const auto& x) {
            return xg::nn::cross_entropy(x[0], indices_like(x[0], {0, 2, 1, 2, 2, 0, 1, 1, 0}));
        },
        {{{9, 3}}, {{9, 75}}}, -3, 3);
    expect_same(
        [](const auto& x) { return xg::nn::mse(x[0], x[1]) + xg::nn::bce_with_logits(x[0], x[1]); },
        {{{70}, {70}}});
}

TEST_CASE("cuda: a bad index, label or cast is reported at the next read, once") {
    const auto x = on_gpu({1, 2, 3});
    const auto taken = xg::take(x, indices_like(x, {0, 3}), 0);
    CHECK_ERROR(IndexError, "take: indices must be in [0, 3), got 3 at position 1", x(0));
    CHECK(taken(0) == 1);
    CHECK_ERROR(IndexError, "index_add: indices must be in [0, 3), got -1",
                xg::index_add(x, indices_like(x, {-1}), 1, 0).to_vector());
    CHECK_ERROR(IndexError, "labels must be in [0, 3), got 7",
                xg::nn::cross_entropy(xg::expand_dims(x, 0), indices_like(x, {7})).item());
    CHECK_ERROR(NumericError, "cast: element 1",
                xg::cast<std::int64_t>(on_gpu({1, qnan})).to_vector());
    CHECK_VALUES(x, {1, 2, 3});
}

TEST_CASE("cuda: no memory left is an error, and work goes on") {
    CHECK_ERROR(DeviceError, "out of memory", xg::zeros<float, xg::Cuda>({std::int64_t{1} << 42}));
    CHECK_VALUES(on_gpu({1, 2}) + 1, {2, 3});
}

TEST_CASE("cuda: ragged linear") {
    for (const auto& offsets : {xg::Offsets({0, 1, 3}), xg::Offsets({0, 3, 4, 5})}) {
        std::vector<Shapes> cases;
        for (const int in : {2, 9}) {
            for (const int out : {3, 5}) {
                cases.push_back({{offsets.rows(), in}, {out, in}});
                cases.push_back({{offsets.rows(), in}, {out, in}, {out}});
            }
        }
        expect_same(
            [&](const auto& x) {
                const xg::Ragged seqs(x[0], offsets);
                return (x.size() > 2 ? xg::linear(seqs, x[1], x[2]) : xg::linear(seqs, x[1]))
                    .values();
            },
            cases);
    }
}

TEST_CASE("cuda: the ops within sequences") {
    namespace seq = xg::seq;
    const xg::Offsets offsets({0, 0, 3, 4, 4, 13});
    expect_same(
        [&](const auto& x) {
            const xg::Ragged s(x[0], offsets);
            return xg::stack({seq::sum(s), seq::mean(s), seq::max(s), seq::first(s), seq::last(s)},
                             0);
        },
        {{{13, 60}}, {{13}}});
    expect_same(
        [&](const auto& x) {
            const xg::Ragged s(x[0], offsets);
            const auto chosen =
                seq::take(seq::reverse(seq::softmax(s)), xg::Indices({4}, {4, 0, 1, 4}));
            const auto padded = seq::pad(seq::log_softmax(chosen), x[1]);
            return xg::concat(
                {xg::reshape(padded, {-1, 3}), seq::unpad(padded, chosen.offsets()).values()}, 0);
        },
        {{{13, 3}, {}}});
}
