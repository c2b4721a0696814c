#include "support/expect_op.hpp"

#include <cmath>
#include <numbers>

using namespace test;

namespace {

constexpr double ln2 = std::numbers::ln2;

Plain mean_of(const Plain& terms) {
    return {{}, {total(terms.values) / static_cast<double>(terms.values.size())}};
}

Cases prediction_cases() {
    Cases cases{{{}, {}}, {{5, 3}, {3}}};
    for (const std::int64_t length : edge_lengths()) {
        cases.push_back({{length}, {length}});
    }
    return cases;
}

}  // namespace

TEST_CASE("mse", "[slow]") {
    expect_op<2>(
        OP(nn::mse),
        [](const Inputs& x) {
            return mean_of(map(x, [](const Values& v) { return (v[0] - v[1]) * (v[0] - v[1]); }));
        },
        prediction_cases());
    CHECK_ERROR(ShapeError, "mse: target must be [2, 1], got [2]",
                xg::nn::mse(xg::ones<double>({2, 1}), vec({1, 2})));
}

TEST_CASE("bce_with_logits", "[slow]") {
    expect_op<2>(OP(nn::bce_with_logits),
                 [](const Inputs& x) {
                     return mean_of(map(x, [](const Values& v) {
                         const double p = 1 / (1 + std::exp(-v[0]));
                         return -v[1] * std::log(p) - (1 - v[1]) * std::log(1 - p);
                     }));
                 },
                 prediction_cases(), {{-4, 4}, {0, 1}});

    const xg::Var<double> z = leaf({0, 0, 150, -150});
    const xg::Tensor<double> target = vec({0, 1, 0, 1});
    const auto term = [&](int i) { return xg::nn::bce_with_logits(z[i], target[i]); };
    CHECK_NEAR(xg::stack({term(0), term(1), term(2), term(3)}), 1e-15, {ln2, ln2, 150, 150});
    xg::backward(4 * xg::nn::bce_with_logits(z, target));
    CHECK_VALUES(z.grad(), {0.5, -0.5, 1, -1});
    CHECK_VALUES(xg::nn::bce_with_logits(vec({inf, -inf}), vec({1, 0})), {0});
}

TEST_CASE("cross_entropy") {
    const auto labels_for = [](Dims shape) {
        const std::int64_t classes = shape.back();
        shape.pop_back();
        std::int64_t next = 0;
        return tabulate(shape, [&](const Dims& /*index*/) {
            return static_cast<double>((next += 7) % classes);
        });
    };
    expect_op<1>(
        [&](const auto& z) {
            const Plain labels = labels_for({z.shape().begin(), z.shape().end()});
            return xg::nn::cross_entropy(
                z, xg::Indices(labels.shape, Dims(labels.values.begin(), labels.values.end())));
        },
        [&](const Inputs& x) {
            const Plain labels = labels_for(x[0].shape);
            std::size_t row = 0;
            return mean_of(reduce(x[0], {-1}, false, [&](Values z) {
                const double chosen = z[static_cast<std::size_t>(labels.values[row++])];
                std::transform(z.begin(), z.end(), z.begin(), [](double v) { return std::exp(v); });
                return std::log(total(z)) - chosen;
            }));
        },
        {{{4}}, {{3, 1}}, {{5, 10}}, {{2, 16}}, {{3, 17}}, {{2, 513}}, {{701, 3}}, {{2, 3, 4}}});
}

TEST_CASE("cross_entropy of huge and masked logits") {
    const xg::Indices first({1}, {0});
    const xg::Var<float> huge({1, 2}, {3e8F, 3e8F});
    const xg::Var<float> masked({1, 3}, {1, -INFINITY, 1});
    CHECK_NEAR(xg::backward(xg::nn::cross_entropy(huge, first)), 1e-6, {ln2});
    CHECK_NEAR(xg::backward(xg::nn::cross_entropy(masked, first)), 1e-6, {ln2});
    CHECK_VALUES(huge.grad(), {-0.5, 0.5});
    CHECK_VALUES(masked.grad(), {-0.5, 0, 0.5});
    CHECK_ERROR(IndexError, "cross_entropy: labels must be in [0, 2), got 2 at position 0",
                xg::nn::cross_entropy(huge, xg::Indices({1}, {2})));
    CHECK_ERROR(IndexError, "got -1", xg::nn::cross_entropy(huge, xg::Indices({1}, {-1})));
    CHECK_ERROR(ShapeError, "cross_entropy: labels must be [1], got [2]",
                xg::nn::cross_entropy(huge, xg::Indices({2}, {0, 0})));
}
