#include "support/expect_op.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace test;

namespace {

using Fold = std::function<double(const Values&)>;

/// Runs the op test on `f(x, axes, keep)` for every way of choosing axes.
template <class F>
void expect_reduction(const F& f, const Fold& fold, Domain domain = {}) {
    Dims axes;
    bool keep = false;
    const Subject subject = subject_of<1>(
        [&](const auto& x) { return keep ? f(x, axes, xg::keep_dims).eval() : f(x, axes).eval(); });
    const auto expect = [&](const Dims& over, const Cases& cases) {
        axes = over;
        keep = !keep;
        CAPTURE(axes, keep);
        expect_subject(subject, [&](const Inputs& x) { return reduce(x[0], axes, keep, fold); },
                       cases, {domain});
    };
    Cases vectors;
    for (const std::int64_t length : edge_lengths()) {
        vectors.push_back({{length}});
    }
    expect({0}, vectors);
    expect({}, {{Dims{}}, {{2, 3}}});
    for (const Dims& over : {Dims{0}, Dims{-1}, Dims{0, 1}}) {
        expect(over, {{{1, 1}}, {{3, 4}}, {{701, 3}}, {{3, 701}}, {{130, 17}}, {{33, 64}}});
    }
    for (const Dims& over : {Dims{1}, Dims{2, 0}, Dims{1, 2}}) {
        expect(over, {{{2, 3, 4}}, {{5, 90, 3}}, {{7, 5, 35}}});
    }
}

double mean(const Values& v) {
    return total(v) / static_cast<double>(v.size());
}

double sum_of(Values v, const std::function<double(double)>& f) {
    std::transform(v.begin(), v.end(), v.begin(), f);
    return total(v);
}

double variance(const Values& v) {
    return sum_of(v, [m = mean(v)](double x) { return (x - m) * (x - m); }) /
           static_cast<double>(v.size());
}

}  // namespace

TEST_CASE("sum") {
    expect_reduction(OP(sum), total);
}

TEST_CASE("mean") {
    expect_reduction(OP(mean), mean);
}

TEST_CASE("prod") {
    expect_reduction(OP(prod),
                     [](const Values& v) {
                         return static_cast<double>(
                             std::accumulate(v.begin(), v.end(), 1.0L, std::multiplies<>{}));
                     },
                     {0.95, 1.05});
}

TEST_CASE("max") {
    expect_reduction(OP(max),
                     [](const Values& v) { return *std::max_element(v.begin(), v.end()); });
}

TEST_CASE("min") {
    expect_reduction(OP(min),
                     [](const Values& v) { return *std::min_element(v.begin(), v.end()); });
}

TEST_CASE("var") {
    expect_reduction(OP(var), variance);
}

TEST_CASE("stddev") {
    expect_reduction(OP(stddev), [](const Values& v) { return std::sqrt(variance(v)); });
}

TEST_CASE("norm") {
    expect_reduction(OP(norm), [](const Values& v) {
        return std::sqrt(sum_of(v, [](double x) { return x * x; }));
    });
}

TEST_CASE("logsumexp") {
    expect_reduction(OP(logsumexp), [](const Values& v) {
        return std::log(sum_of(v, [](double x) { return std::exp(x); }));
    });
}

TEST_CASE("logsumexp is the same whether or not it keeps its powers") {
    for (const std::int64_t cols : {100, 1001, 30000}) {
        const xg::Var<double> x(wave(1, {3, cols}));
        const Values z = values_of(x);
        Values expected;
        Values slopes;
        for (auto row = z.begin(); row != z.end(); row += cols) {
            const double total =
                sum_of(Values(row, row + cols), [](double v) { return std::exp(v); });
            expected.push_back(std::log(total));
            std::transform(row, row + cols, std::back_inserter(slopes),
                           [&](double v) { return std::exp(v) / total; });
        }
        CHECK_NEAR(xg::backward(xg::logsumexp(x, 1), vec({1, 1, 1})), 1e-12, (expected));
        CHECK_NEAR(x.grad(), 1e-11, (slopes));
    }
}

TEST_CASE("reductions fuse with the expression under them") {
    expect_op<2>([](const auto& a,
                    const auto& b) { return xg::max(a * b + 0.3, 1) + xg::sum(a * b + 0.3, 1); },
                 [](const Inputs& x) {
                     return reduce(map(x, [](const Values& v) { return v[0] * v[1] + 0.3; }), {1},
                                   false, [](const Values& v) {
                                       return *std::max_element(v.begin(), v.end()) + total(v);
                                   });
                 },
                 {{{4, 5}, {4, 5}}, {{701, 3}, {3}}, {{9, 1}, {130}}});
}

TEST_CASE("the spellings of axes") {
    const xg::Tensor<double> x = xg::ones<double>({2, 3, 4});
    CHECK(xg::sum(x).shape() == xg::Shape{});
    CHECK(xg::sum(x, xg::keep_dims).shape() == xg::Shape{1, 1, 1});
    CHECK(xg::sum(x, -2).shape() == xg::Shape{2, 4});
    CHECK(xg::sum(x, std::size_t{1}, xg::keep_dims).shape() == xg::Shape{2, 1, 4});
    CHECK(xg::sum(x, {0, -1}).shape() == xg::Shape{3});
    CHECK(xg::sum(x, {}).shape() == x.shape());
    STATIC_REQUIRE_FALSE(std::is_convertible_v<double, xg::detail::Axes>);
    CHECK_ERROR(IndexError, "sum: axis 3 is out of range for rank 3", xg::sum(x, 3));
    CHECK_ERROR(IndexError, "logsumexp: axis -4", xg::logsumexp(x, -4));
    CHECK_ERROR(IndexError, "mean: axis -1 is repeated", xg::mean(x, {2, -1}));
}

TEST_CASE("reductions of no elements") {
    const xg::Var<double> x(xg::zeros<double>({0, 2}));
    CHECK_VALUES(xg::backward(xg::sum(x)), {0});
    CHECK_VALUES(xg::backward(xg::mean(x)), {qnan});
    CHECK_VALUES(xg::prod(x, 0), {1, 1});
    CHECK_VALUES(xg::logsumexp(x, 0), {-inf, -inf});
    CHECK(xg::max(x, 1).eval().shape() == xg::Shape{0});
    CHECK_ERROR(ShapeError, "max: axis 0 of [0, 2] is empty", xg::max(x, 0));
    CHECK(x.grad().shape() == xg::Shape{0, 2});
}

TEST_CASE("norm and spread at zero") {
    const xg::Var<double> zeros = leaf({0, 0, 0});
    CHECK_VALUES(xg::backward(xg::norm(zeros)), {0});
    CHECK_VALUES(zeros.grad(), {0, 0, 0});
    for (const std::size_t n : {3, 1000}) {
        const xg::Var<double> equal = leaf(Values(n, 0.1));
        CHECK_VALUES(xg::backward(xg::stddev(equal)), {0});
        CHECK_VALUES(equal.grad(), (Values(n, 0.0)));
    }
    CHECK_NEAR(xg::var(vec<float>({1e6 + 1, 1e6 + 2, 1e6 + 4})), 1e-6, {14.0 / 9});
}

TEST_CASE("logsumexp of -inf") {
    const xg::Var<double> x({2, 3}, {-inf, -inf, -inf, -inf, 2, 2});
    CHECK_NEAR(xg::backward(xg::logsumexp(x, 1), vec({1, 1})), 1e-9, {-inf, 2.693147181});
    CHECK_VALUES(x.grad(), {0, 0, 0, 0, 0.5, 0.5});
    CHECK_VALUES(xg::logsumexp(vec({1e300, inf})), {inf});
    CHECK_VALUES(xg::logsumexp(vec({1e300, 0})), {1e300});
}

TEST_CASE("ties share the gradient of max") {
    const xg::Var<double> x = leaf({4, -1, 4, 4});
    CHECK_VALUES(xg::backward(xg::max(x)), {4});
    CHECK_VALUES(x.grad(), {1.0 / 3, 0, 1.0 / 3, 1.0 / 3});
}

TEST_CASE("the gradient of prod with zero factors") {
    const xg::Var<double> x({3, 3}, {2, -3, 4, 2, 0, 4, 0, 5, 0});
    CHECK_VALUES(xg::backward(xg::prod(x, 1), vec({1, 1, 1})), {-24, 0, 0});
    CHECK_VALUES(x.grad(), {-12, 8, -6, 0, 8, 0, 0, 0, 0});
}

TEST_CASE("the gradient of a product is right where the product is out of range") {
    const auto slopes = [](const Values& factors) {
        const xg::Var<double> x = leaf(factors);
        return std::get<0>(xg::grad(xg::prod(x), x));
    };
    CHECK_NEAR(slopes({1e-200, 1e-200, 3}), 1e-14, {3e-200, 3e-200, 0});
    CHECK_NEAR(slopes({1e200, -1e200, 3}), 1e-14, {-3e200, 3e200, -inf});
    CHECK_NEAR(slopes({1e-160, 1e-160, 1e100}), 1e-14, {1e-60, 1e-60, 1e-320});
    CHECK_NEAR(slopes({0, 1e200, 1e200, 1e-300}), 1e-14, {1e100, 0, 0, 0});
    const xg::Var<float> rows({2, 3}, {1e-30F, 1e-30F, 3, 2, 3, 4});
    xg::backward(xg::sum(xg::prod(rows, 1)));
    CHECK_NEAR(rows.grad(), 1e-6, {3e-30, 3e-30, 0, 12, 8, 6});
}
