// Sums of millions of floats keep their accuracy, wherever they arise.
#include "support/expect.hpp"

using namespace test;

namespace {

constexpr std::int64_t many = 40'000'000;

xg::Tensor<float> slope_of(const xg::Var<float>& loss, const xg::Var<float>& w) {
    return std::get<0>(xg::grad(loss, w));
}

}  // namespace

TEST_CASE("a row that is taken many times over gets the whole of its gradient", "[slow]") {
    const xg::Indices zeros = xg::zeros<std::int64_t>({many});
    const xg::Var<float> w = leaf<float>({1, 2});
    CHECK_NEAR(slope_of(xg::mean(xg::take(w, zeros, 0)), w), 1e-5, {1, 0});
    CHECK_NEAR(xg::index_add(w.value(), zeros, 0.1F, 0), 1e-5, {4e6 + 1, 2});
    xg::Rng rng(1);
    for (const bool sparse : {false, true}) {
        const xg::nn::Embedding<float> table(2, 1, rng, {.sparse = sparse});
        xg::backward(xg::mean(table(zeros)));
        CHECK_NEAR(table.parameters()["weight"].grad(), 1e-5, {1, 0});
    }
}

TEST_CASE("rows that are taken often and rows that are not add up alike") {
    constexpr std::int64_t rows = 500;
    std::vector<std::int64_t> picks;
    Values want(2 * rows);
    for (std::int64_t i = 0; i < 30000; ++i) {
        picks.push_back(i % 3 == 0 ? i * i % rows : i % 7);
        want[picks.back()] = want[rows + picks.back()] += 1;
    }
    const xg::Var<float> w(xg::zeros<float>({2, rows}));
    const xg::Indices indices({picks.size()}, picks);
    CHECK(values_of(slope_of(xg::sum(xg::take(w, indices, 1)), w)) == want);
    CHECK(values_of(slope_of(xg::sum(xg::take(xg::transpose(w), indices, 0)), w)) == want);
}

TEST_CASE("long products of floats do not drift", "[slow]") {
    const xg::Tensor<float> ones = xg::ones<float>({many});
    CHECK_NEAR(xg::dot(xg::full<float>({many}, 0.1F), ones), 1e-5, {4e6});
    const xg::Var<float> w = leaf<float>({1});
    CHECK_NEAR(slope_of(xg::mean(xg::matmul(xg::reshape(ones, {many, 1}), w)), w), 1e-5, {1});

    const xg::Var<float> square(xg::ones<float>({2, 2}));
    const xg::Var<float> bias = leaf<float>({0, 0});
    const xg::Var<float> loss = xg::mean(xg::linear(xg::reshape(ones, {-1, 2}), square, bias));
    CHECK_NEAR(slope_of(loss, square), 1e-5, {0.5, 0.5, 0.5, 0.5});
    CHECK_NEAR(slope_of(loss, bias), 1e-5, {0.5, 0.5});

    const xg::Tensor<float> batch = xg::reshape(xg::slice(ones, 0, 0, many / 10), {-1, 2, 2});
    CHECK_NEAR(slope_of(xg::mean(xg::matmul(square, batch)), square), 1e-5, {0.5, 0.5, 0.5, 0.5});
}

TEST_CASE("running sums and wide rows of floats do not drift", "[slow]") {
    const xg::Var<float> x(xg::full<float>({many}, 0.1F));
    const xg::Var<float> sums = xg::cumsum(x, 0);
    CHECK_NEAR(sums[-1], 1e-5, {4e6});
    CHECK_NEAR(slope_of(xg::mean(sums), x)[0], 1e-5, {1});
    CHECK_NEAR(xg::nn::cross_entropy(xg::expand_dims(x, 0), xg::Indices({1}, {0})), 1e-5,
               {std::log(many)});
}

TEST_CASE("a float gradient does not drift over many statements") {
    const xg::Var<float> w({2}, {1, 2});
    const xg::Var<float> first = w[0];
    const xg::Var<float> doubled = w[1] * 2;
    std::vector<xg::Var<float>> terms;
    for (int i = 0; i < 200000; ++i) {
        terms.emplace_back(first * 0.1F + doubled * 0.1F);
    }
    const xg::Var<float> total = xg::sum(xg::stack(terms));
    CHECK_NEAR(std::get<0>(xg::grad(total, doubled)), 1e-5, {20000});
    w.set_grad(1000);
    xg::backward(total);
    CHECK_NEAR(w.grad(), 1e-5, {21000, 41000});
}
