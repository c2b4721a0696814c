// The matrix ops, against elimination by plain loops.
#include "support/expect_op.hpp"

#include <cmath>

using namespace test;

namespace {

/// The op test's random matrices get this on their diagonal, which makes them positive definite.
constexpr int boost = 9;

template <class A>
auto boosted(const A& a) {
    return (a + boost * xg::eye<typename A::value_type>(a.shape(0))).eval();
}

Plain boosted_plain(const Plain& a) {
    return tabulate(a.shape, [&](const Dims& i) { return a(i) + (i[0] == i[1] ? boost : 0); });
}

Plain part_of(const Plain& a, bool lower, bool transposed) {
    return tabulate(a.shape, [&](const Dims& i) {
        const Dims at = transposed ? Dims{i[1], i[0]} : i;
        return (lower ? at[0] >= at[1] : at[0] <= at[1]) ? a(at) : 0;
    });
}

/// Gauss-Jordan without pivoting. Returns the logarithm of the determinant.
double eliminate(Plain a, Plain& b) {
    const std::int64_t n = a.shape[0];
    const std::int64_t k = b.shape.size() > 1 ? b.shape[1] : 1;
    double logdet = 0;
    for (std::int64_t p = 0; p < n; ++p) {
        const double pivot = a({p, p});
        logdet += std::log(pivot);
        for (std::int64_t step = 1; step <= n; ++step) {
            const std::int64_t i = (p + step) % n;
            const double factor = i == p ? 1 - 1 / pivot : a({i, p}) / pivot;
            for (const auto& [m, cols] : {std::pair{&a, n}, std::pair{&b, k}}) {
                for (std::int64_t j = 0; j < cols; ++j) {
                    m->values[i * cols + j] -= factor * m->values[p * cols + j];
                }
            }
        }
    }
    return logdet;
}

Plain solved(const Plain& a, Plain b) {
    eliminate(a, b);
    return b;
}

const Cases squares{{{0, 0}}, {{1, 1}}, {{2, 2}}, {{7, 7}}};
const Cases systems{
    {{0, 0}, {0}}, {{1, 1}, {1}}, {{5, 5}, {5}}, {{7, 7}, {7, 3}}, {{2, 2}, {2, 0}}};
const std::vector<Domain> mild(2, {-1, 1, 0x1p-17});

}  // namespace

TEST_CASE("trace, diag and tril") {
    const Cases matrices{{{3, 5}}, {{5, 3}}, {{0, 2}}, {{17, 17}}};
    const Reference diagonal = [](const Inputs& x) {
        return tabulate({std::min(x[0].shape[0], x[0].shape[1])},
                        [&](const Dims& i) { return x[0]({i[0], i[0]}); });
    };
    expect_op<1>(OP(diag), diagonal, matrices);
    expect_op<1>(
        OP(trace), [&](const Inputs& x) { return Plain{{}, {total(diagonal(x).values)}}; },
        matrices);
    expect_op<1>(OP(diag),
                 [](const Inputs& x) {
                     return tabulate({x[0].shape[0], x[0].shape[0]},
                                     [&](const Dims& i) { return i[0] == i[1] ? x[0](i) : 0; });
                 },
                 {{{0}}, {{4}}});
    for (const int k : {-20, -1, 0, 2}) {
        expect_op<1>([k](const auto& a) { return xg::tril(a, k); },
                     [k](const Inputs& x) {
                         return tabulate(x[0].shape, [&](const Dims& i) {
                             return i[1] <= i[0] + k ? x[0](i) : 0;
                         });
                     },
                     matrices);
    }
}

TEST_CASE("inv, logdet and solve") {
    const auto identity = [](const Plain& a) {
        return tabulate(a.shape, [](const Dims& i) { return i[0] == i[1] ? 1 : 0; });
    };
    expect_op<1>([](const auto& a) { return xg::inv(boosted(a)); },
                 [&](const Inputs& x) { return solved(boosted_plain(x[0]), identity(x[0])); },
                 squares, mild);
    expect_op<1>([](const auto& a) { return xg::logdet(boosted(a)); },
                 [&](const Inputs& x) {
                     Plain b = identity(x[0]);
                     return Plain{{}, {eliminate(boosted_plain(x[0]), b)}};
                 },
                 squares, mild);
    expect_op<2>([](const auto& a, const auto& b) { return xg::solve(boosted(a), b); },
                 [](const Inputs& x) { return solved(boosted_plain(x[0]), x[1]); }, systems, mild);

    const xg::Var<double> swaps({3, 3}, {0, 2, 0, 0, 0, 4, 1, 0, 0});
    CHECK_VALUES(xg::solve(swaps, vec({2, 8, 3})), {3, 1, 2});
    CHECK_NEAR(xg::backward(xg::logdet(swaps)), 1e-15, {std::log(8)});
    CHECK_VALUES(swaps.grad(), {0, 0.5, 0, 0, 0, 0.25, 1, 0, 0});
    CHECK_VALUES(xg::diag(xg::inv(xg::diag(vec({0x1p-300, 0x1p300})))), {0x1p300, 0x1p-300});
}

TEST_CASE("cholesky and the triangular solves") {
    expect_op<1>([](const auto& a) { return xg::cholesky(boosted(a)); },
                 [](const Inputs& x) {
                     const Plain a = boosted_plain(x[0]);
                     Plain l{a.shape, Values(a.values.size())};
                     for_each_index(a.shape, [&](const Dims& i) {
                         double rest = (a(i) + a({i[1], i[0]})) / 2;
                         for (std::int64_t k = 0; k < i[1]; ++k) {
                             rest -= l({i[0], k}) * l({i[1], k});
                         }
                         l.values[l.position(i)] = i[1] > i[0]    ? 0
                                                   : i[1] == i[0] ? std::sqrt(rest)
                                                                  : rest / l({i[1], i[1]});
                     });
                     return l;
                 },
                 squares, mild);
    for (const xg::TriangularOptions how :
         {xg::TriangularOptions{}, {true, true}, {false, false}, {false, true}}) {
        expect_op<2>([how](const auto& l,
                           const auto& b) { return xg::solve_triangular(boosted(l), b, how); },
                     [how](const Inputs& x) {
                         return solved(part_of(boosted_plain(x[0]), how.lower, how.transpose),
                                       x[1]);
                     },
                     systems, mild);
    }
    expect_op<2>([](const auto& l, const auto& b) { return xg::cholesky_solve(boosted(l), b); },
                 [](const Inputs& x) {
                     const Plain l = boosted_plain(x[0]);
                     return solved(part_of(l, true, true), solved(part_of(l, true, false), x[1]));
                 },
                 systems, mild);
    CHECK_VALUES(xg::solve_triangular(xg::Tensor<double>({2, 2}, {2, qnan, 1, 1}), vec({2, 3})),
                 {1, 2});
}

TEST_CASE("a singular matrix is refused whatever its factors round to") {
    xg::Rng rng;
    for (const int n : {2, 3, 10, 50}) {
        for (int round = 0; round < 100; ++round) {
            const auto draw = [&] {
                return xg::floor(xg::uniform<double>({n, n - 1}, -4, 5, rng)).eval();
            };
            const xg::Tensor<double> thin = draw();
            CHECK_THROWS_AS(xg::inv(xg::linear(thin, draw())), xg::NumericError);
            CHECK_THROWS_AS(xg::cholesky(xg::linear(thin, thin)), xg::NumericError);
        }
    }
    const xg::Tensor<double> hilbert =
        1 / (xg::reshape(xg::arange<double>(10), {10, 1}) + xg::arange<double>(10) + 1);
    CHECK_NEAR(xg::inv(hilbert)[0][0], 1e-3, {100});
    CHECK(xg::cholesky(hilbert)(9, 9) > 0);
}

TEST_CASE("a matrix that an op cannot take") {
    const xg::Tensor<double> counting = xg::reshape(xg::arange<double>(9) + 1, {3, 3});
    const xg::Tensor<double> swap({2, 2}, {0, 1, 1, 0});
    CHECK_ERROR(NumericError, "inv: the matrix is singular", xg::inv(counting));
    CHECK_ERROR(NumericError, "solve: the matrix is singular",
                xg::solve(counting / 10, vec({1, 2, 3})));
    CHECK_ERROR(NumericError, "singular", xg::solve_triangular(swap, vec({1, 2})));
    CHECK_ERROR(NumericError, "singular", xg::logdet(xg::zeros<float>({2, 2})));
    CHECK_ERROR(NumericError, "negative", xg::logdet(swap));
    CHECK_ERROR(NumericError, "not positive definite", xg::cholesky(swap + 0.5));
    CHECK_ERROR(NumericError, "NaN", xg::cholesky(swap * qnan));
    CHECK_ERROR(ShapeError, "inv: a must be [..., n, n], got [2, 3]",
                xg::inv(xg::ones<double>({2, 3})));
    CHECK_ERROR(ShapeError, "cholesky_solve: b must be [2] or [..., 2, k], got [3]",
                xg::cholesky_solve(swap, vec({1, 2, 3})));
    CHECK_ERROR(ShapeError, "trace: a must be", xg::trace(vec({1})));
}
