// Staging, reduction and threading, over shapes that take each of the driver's paths.
#include "support/expect_op.hpp"
#include "support/system.hpp"

#include <cmath>

using namespace test;

TEST_CASE("broadcasts of every kind", "[slow]") {
    Cases cases;
    // Periods that divide a tile, that do not, and that are too long to stage.
    for (const std::int64_t row : {2, 3, 16, 100, 784, 1001, 2049}) {
        const std::int64_t rows = 9000 / row + 1;
        cases.push_back({{rows, row}, {row}});
        cases.push_back({{rows, 1}, {row}});
    }
    cases.insert(cases.end(), {{{20000, 3}, {3}},
                               {{40000}, {}},
                               {{70, 2100}, {2100}},
                               {{4, 700, 3}, {4, 1, 3}},
                               {{30, 20, 5}, {20, 1}},
                               {{3, 1, 5, 1, 2}, {4, 1, 30, 1}},
                               {{0, 3}, {1, 3}}});
    expect_op<2>(
        [](const auto& a, const auto& b) { return a * b + b; },
        [](const Inputs& x) { return map(x, [](const Values& v) { return v[0] * v[1] + v[1]; }); },
        cases, {{0.5, 2}, {0.5, 2}});
}

TEST_CASE("broadcast on both sides, and of size 0") {
    const xg::Var<double> a({2, 1}, {2, 5});
    const xg::Var<double> b = leaf({1, 3, 4});
    for (const xg::Var<double>& loss : {xg::sum(a * b).eval(), xg::sum(b * a).eval()}) {
        const auto [da, db] = xg::grad(loss, a, b);
        CHECK(da.shape() == xg::Shape{2, 1});
        CHECK_VALUES(da, {8, 8});
        CHECK_VALUES(db, {7, 7, 7});
    }
    const xg::Tensor<double> empty = xg::zeros<double>({0, 3});
    xg::backward(xg::sum(empty * b));
    CHECK_VALUES(b.grad(), {0, 0, 0});
    CHECK_ERROR(ShapeError, "multiply: shapes [0, 3] and [2, 3] do not broadcast",
                empty * xg::ones<double>({2, 3}));
}

TEST_CASE("long float sums keep their precision", "[slow]") {
    const xg::Tensor<float> one = xg::ones<float>({});
    CHECK_NEAR(xg::sum(xg::broadcast_to(one, {100000000})), 1e-6, {1e8});

    const xg::Var<float> scalar(1);
    const xg::Var<float> row = leaf<float>({1, 1, 1});
    const xg::Tensor<float> tenths = xg::broadcast_to(xg::full<float>({}, 0.1), {2, 5000000, 3});
    CHECK_NEAR(xg::backward(xg::sum(tenths * scalar * row)), 1e-6, {3e6});
    CHECK_NEAR(scalar.grad(), 1e-6, {3e6});
    CHECK_NEAR(row.grad(), 1e-6, {1e6, 1e6, 1e6});
    CHECK_NEAR(xg::sum(tenths, 1), 1e-6, (Values(6, 5e5)));
    CHECK_NEAR(xg::sum(xg::broadcast_to(tenths[0][0][0], {10000, 3000}), 0), 1e-6,
               (Values(3000, 1e3)));
    CHECK_VALUES(xg::sum(xg::broadcast_to(vec<float>({inf, 1}), {100000, 2}), 0), {inf, 1e5});
}

TEST_CASE("a tail never reads past the end") {
    const Pages memory(70 * sizeof(float));
    float* const end = memory.end<float>();
    std::fill(end - 70, end, 2.0F);
    for (int n = 1; n <= 70; ++n) {
        const xg::Var<float> x(xg::borrow(end - n, {n}));
        CHECK(xg::backward(xg::sum(x * x) + xg::max(x)).item() == static_cast<float>(4 * n + 2));
    }
}

TEST_CASE("threads give the same results as one, and repeat bit for bit", "[slow]") {
    xg::Rng rng(3);
    const xg::Var<double> x(xg::uniform<double>({1001, 1001}, 0.5, 1, rng));
    const xg::Var<double> row(xg::uniform<double>({1001}, 0.5, 1, rng));
    const auto run = [&](int threads) {
        const Threads guard(threads);
        const xg::Var<double> h = xg::sin(x * row) * x;
        const auto shifted = xg::slice(x, 0, 1, xg::none) * xg::slice(x, 0, 0, -1);
        const xg::Var<double> loss = xg::sum(xg::max(h, 0)) + xg::sum(h * xg::transpose(h)) +
                                     xg::sum(shifted) + xg::norm(xg::sum(h, 1));
        const auto [dx, drow] = xg::grad(loss, x, row);
        return values_of(xg::concat({xg::reshape(dx, {-1}), drow, xg::reshape(loss.value(), {1})}));
    };
    const Values alone = run(1);
    const Values shared = run(3);
    CHECK(difference(shared, alone, 1e-12) == "");
    CHECK(difference(run(3), shared, 0) == "");
#ifdef _OPENMP
    const Threads guard(3);
    CHECK(xg::build_info().find("threads: 3") != std::string::npos);
    CHECK(difference(shared, alone, 0) != "");  // the sums were split
#endif
    CHECK_ERROR(NumericError, "set_threads: needs at least 1, got 0", xg::set_threads(0));
}

TEMPLATE_TEST_CASE("statements on the rows of slices equal a plain loop", "", float, double) {
    using V = xg::Var<TestType>;
    for (const std::int64_t n : {5, 49, 101, 128, 255, 1027}) {
        const std::int64_t m = 40000 / n;
        // The last column is in no slice, and is what a loop would run on into.
        std::vector<TestType> u = wave<TestType>(1, {m + 1, n + 2}).to_vector();
        const auto at = [&](std::int64_t i, std::int64_t j) { return i * (n + 2) + j; };
        for (std::int64_t i = 0; i <= m; ++i) {
            u[at(i, n + 1)] = static_cast<TestType>(i % 2 == 0 ? qnan : inf);
        }
        const V grid({m + 1, n + 2}, u);
        const V row(wave<TestType>(2, {n}));
        const V column(wave<TestType>(3, {m, 1}));
        const xg::Tensor<TestType> seed = wave<TestType>(4, {m, n});
        Values y;
        Values du(u.size());
        Values drow(n);
        Values dcolumn(m);
        for (std::int64_t i = 0; i < m; ++i) {
            for (std::int64_t j = 0; j < n; ++j) {
                const double a = u[at(i, j)], b = u[at(i, j + 1)], c = u[at(m - i, j)];
                const double r = row.value()(j), k = column.value()(i, 0), g = seed(i, j);
                y.push_back(a * b * r + c * k);
                du[at(i, j)] += g * b * r;
                du[at(i, j + 1)] += g * a * r;
                du[at(m - i, j)] += g * k;
                drow[j] += g * a * b;
                dcolumn[i] += g * c;
            }
        }
        const auto part = [&](const V& of, int j) {
            return xg::slice(xg::slice(of, 0, 0, m), 1, j, j + n);
        };
        const double tolerance = 100 * std::numeric_limits<TestType>::epsilon();
        for (const int threads : {1, 3}) {
            CAPTURE(n, threads);
            const Threads guard(threads);
            // The powers only make it worth sharing among threads.
            const auto one = xg::pow(xg::pow(xg::ones<TestType>({m, n}), 0.5), 0.5);
            const V result =
                part(grid, 0) * part(grid, 1) * row * one + part(xg::flip(grid, 0), 0) * column;
            const auto [a, b, c] = xg::vjp(result, seed, grid, row, column);
            CHECK(difference(values_of(result), y, tolerance, 1) == "");
            CHECK(difference(values_of(a), du, tolerance, 1) == "");
            CHECK(difference(values_of(b), drow, tolerance, 30) == "");
            CHECK(difference(values_of(c), dcolumn, tolerance, 30) == "");
        }
    }
}

TEMPLATE_TEST_CASE("short axes fold as a plain loop does", "", float, double) {
    const auto most = [](const Values& v) { return *std::ranges::max_element(v); };
    for (const std::int64_t n : {1, 2, 3, 4, 7, 8, 9, 16, 17, 40}) {
        for (const Dims& shape : {Dims{301, n}, Dims{67, 10, n}, Dims{3, 600, n}}) {
            const xg::Tensor<TestType> x = wave<TestType>(1, shape);
            for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
                CAPTURE(shape, axis);
                const Plain plain{shape, values_of(x)};
                CHECK_VALUES(xg::max(x, axis), (reduce(plain, {axis}, false, most).values));
                CHECK(difference(values_of(xg::sum(x, axis)),
                                 reduce(plain, {axis}, false, total).values,
                                 100 * std::numeric_limits<TestType>::epsilon(), 1) == "");
            }
        }
    }
}
