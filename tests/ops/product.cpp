#include "support/expect_op.hpp"

using namespace test;

namespace {

Plain matmul(Plain a, Plain b) {
    const bool row = a.shape.size() == 1;
    const bool column = b.shape.size() == 1;
    a.shape.insert(a.shape.begin(), row ? 1 : 0, 1);
    b.shape.insert(b.shape.end(), column ? 1 : 0, 1);
    const std::int64_t m = a.shape[a.shape.size() - 2];
    const std::int64_t k = a.shape.back();
    const std::int64_t n = b.shape.back();
    Dims shape =
        broadcast({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
    shape.insert(shape.end(), {m, n});
    const std::size_t last = shape.size() - 1;
    Plain c = tabulate(shape, [&](const Dims& i) {
        const std::size_t left = a.position(with(i, last, 0));
        const std::size_t right = b.position(with(i, last - 1, 0));
        double sum = 0;
        for (std::int64_t j = 0; j < k; ++j) {
            sum += a.values[left + j] * b.values[right + j * n];
        }
        return sum;
    });
    c.shape.erase(c.shape.end() - (row ? 2 : 1), c.shape.end() - (column ? 0 : 1));
    return c;
}

Plain linear(const Inputs& x) {
    const Plain& w = x[1];
    return matmul(
        x[0], tabulate({w.shape[1], w.shape[0]}, [&](const Dims& i) { return w({i[1], i[0]}); }));
}

constexpr Domain small{-0.5, 0.5};

}  // namespace

TEST_CASE("matmul") {
    Cases cases{{{5}, {5}},
                {{513}, {513}},
                {{3, 17}, {17}},
                {{17}, {17, 3}},
                {{2, 3, 4}, {4}},
                {{4}, {2, 4, 3}},
                {{2, 3, 4}, {4, 5}},
                {{3, 4}, {2, 4, 5}},
                {{2, 1, 3, 4}, {3, 4, 2}},
                {{3, 1, 4}, {1, 4, 2}},
                {{4, 3, 1}, {1, 2}},
                {{0, 3, 4}, {4, 2}},
                {{33, 17}, {17, 65}}};
    for_each_index({4, 4, 4},
                   [&](const Dims& i) { cases.push_back({{i[0], i[1]}, {i[1], i[2]}}); });
    expect_op<2>(OP(matmul), [](const Inputs& x) { return matmul(x[0], x[1]); }, cases,
                 {small, small});
}

TEST_CASE("batches of small products, which have their own kernel") {
    const Cases cases{
        {{19, 3, 3}, {19, 3, 3}}, {{16, 1, 5}, {16, 5, 1}},        {{9, 2, 1}, {9, 1, 4}},
        {{9, 8, 8}, {9, 8, 8}},   {{9, 5, 13}, {9, 13, 2}},        {{3, 2}, {11, 2, 4}},
        {{2}, {11, 2, 3}},        {{2, 1, 9, 3, 2}, {3, 9, 2, 2}}, {{2, 3, 1, 2, 2}, {3, 10, 2, 2}},
        {{0, 3, 3}, {0, 3, 3}}};
    expect_op<2>(OP(matmul), [](const Inputs& x) { return matmul(x[0], x[1]); }, cases,
                 {small, small});
}

TEST_CASE("thin products, which have their own kernel") {
    expect_op<2>(OP(matmul), [](const Inputs& x) { return matmul(x[0], x[1]); },
                 {{{48, 384}, {384, 64}}, {{37, 301}, {301, 101}}, {{401, 35}, {35, 83}}},
                 {small, small});
}

TEST_CASE("short rows times a vector, which have their own kernel") {
    expect_op<2>(OP(matmul), [](const Inputs& x) { return matmul(x[0], x[1]); },
                 {{{128, 16}, {16}}, {{131, 5}, {5}}, {{160, 47}, {47, 1}}, {{145}, {145, 13}}},
                 {small, small});
    // What lies between the rows, or in another row, must not reach a result.
    xg::Tensor<float> wide = xg::full<float>({200, 7}, inf);
    wide = xg::with_slice(wide, 1, 0, 5, 1);
    wide.set({3, 0}, std::numeric_limits<float>::infinity());
    const xg::Tensor<float> a = xg::slice(wide, 1, 0, 5);
    Values want(200, 5);
    want[3] = inf;
    CHECK_VALUES(xg::matmul(a, xg::ones<float>({5})), (want));
    CHECK_VALUES(xg::matmul(xg::ones<float>({200}), a), {inf, 200, 200, 200, 200});
}

TEST_CASE("linear") {
    expect_op<2>(OP(linear), linear, {{{3}, {2, 3}}, {{5, 17}, {9, 17}}, {{2, 3, 4}, {1, 4}}},
                 {small, small});
    expect_op<3>(OP(linear), [](const Inputs& x) { return map({linear(x), x[2]}, total); },
                 {{{3}, {2, 3}, {2}},
                  {{5, 17}, {9, 17}, {9}},
                  {{2, 3, 4}, {1, 4}, {1}},
                  {{701, 2}, {3, 2}, {3}},
                  {{2, 3}, {513, 3}, {513}},
                  {{0, 3}, {2, 3}, {2}},
                  {{2, 0}, {3, 0}, {3}}},
                 {small, small});
}

TEST_CASE("dot and outer") {
    expect_op<2>(OP(dot), [](const Inputs& x) { return matmul(x[0], x[1]); },
                 {{{17}, {17}}, {{513}, {513}}, {{0}, {0}}, {{2, 3}, {3}}}, {small, small});
    expect_op<2>(OP(outer),
                 [](const Inputs& x) {
                     return matmul({{count_of(x[0].shape), 1}, x[0].values},
                                   {{1, count_of(x[1].shape)}, x[1].values});
                 },
                 {{{3}, {17}}, {{513}, {3}}, {{2, 2}, {}}});
}

TEST_CASE("views go into BLAS") {
    const std::vector<double> by_rows{1, 0, 2, -1, 3, 1};
    const std::vector<double> by_columns{1, -1, 0, 3, 2, 1};
    for (const auto& data : {xg::borrow(by_rows.data(), {2, 3}),
                             xg::borrow(by_columns.data(), {2, 3}, xg::col_major)}) {
        const xg::Var<double> a(data);
        CHECK_VALUES(xg::backward(xg::matmul(xg::transpose(a), a), xg::ones<double>({3, 3})),
                     {2, -3, 1, -3, 9, 3, 1, 3, 5});
        CHECK_VALUES(a.grad(), {6, 6, 6, 6, 6, 6});
    }
    // Blocks, rows and columns of one matrix, and a broadcast.
    xg::Rng rng(1);
    CHECK(xg::check_gradient(
        [](const xg::Var<double>& m) {
            const auto block = xg::slice(xg::slice(m, 0, 1, 4), 1, 2, 6);
            const auto column = xg::slice(xg::transpose(m)[1], 0, 0, 4);
            return xg::matmul(block, column) +
                   xg::matmul(m[0], xg::broadcast_to(xg::slice(m[1], 0, 0, 3), {7, 3}));
        },
        xg::normal<double>({5, 7}, 0, 1, rng)));
}

TEST_CASE("products refuse shapes that do not fit") {
    const xg::Tensor<double> m = xg::ones<double>({2, 3});
    CHECK_ERROR(ShapeError,
                "matmul: the columns of a must equal the rows of b, got [2, 3] and [2, 3]",
                xg::matmul(m, m));
    CHECK_ERROR(ShapeError, "matmul", xg::matmul(m, xg::ones<double>({})));
    CHECK_ERROR(ShapeError, "matmul (batch axes)",
                xg::matmul(xg::ones<double>({2, 1, 1}), xg::ones<double>({3, 1, 1})));
    CHECK_ERROR(ShapeError, "linear: x must be [..., 3] for w [2, 3], got [2]",
                xg::linear(vec({1, 2}), m));
    CHECK_ERROR(ShapeError, "linear: w must be [out, in], got [3]", xg::linear(m, m[0]));
    CHECK_ERROR(ShapeError, "linear: b must be [2], got [3]", xg::linear(m, m, m[0]));
    CHECK_ERROR(ShapeError, "dot: needs", xg::dot(vec({1}), vec({1, 2})));
}
