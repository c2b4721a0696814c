// Staging, reduction and threading, over shapes that take each of the driver's paths.
#include "support/expect_op.hpp"

#include <sys/mman.h>
#include <unistd.h>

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
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    void* memory =
        mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    float* end = static_cast<float*>(memory) + page / sizeof(float);
    std::fill(static_cast<float*>(memory), end, 2.0F);
    REQUIRE(mprotect(end, page, PROT_NONE) == 0);
    for (int n = 1; n <= 70; ++n) {
        const xg::Var<float> x(xg::borrow(end - n, {n}));
        CHECK(xg::backward(xg::sum(x * x) + xg::max(x)).item() == static_cast<float>(4 * n + 2));
    }
    munmap(memory, 2 * page);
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
