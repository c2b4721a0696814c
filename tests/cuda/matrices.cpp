// Linear systems, factors and determinants, against the CPU.
#include "same.hpp"

using namespace test;

namespace {

/// Well conditioned, with its large elements off the diagonal, so that it needs pivoting.
template <class V>
V regular(const V& x) {
    const auto n = x.shape(-1);
    const auto unit = xg::eye<typename V::value_type, typename V::device_type>(n);
    return x / std::max<std::int64_t>(n, 1) + 2 * xg::roll(unit, 1, 0);
}

template <class V>
V definite(const V& x) {
    return xg::roll(regular(x), -1, -2);
}

}  // namespace

TEST_CASE("cuda: solve and inv") {
    const auto f = [](const auto& x) { return xg::solve(regular(x[0]), x[1]); };
    expect_same(f, {{{4, 4}, {4}},
                    {{2, 1, 3, 3}, {4, 3, 2}},
                    {{3, 5, 5}, {5}},
                    {{130, 130}, {2, 130, 1}},
                    {{0, 3, 3}, {3, 2}},
                    {{3, 3}, {3, 0}}});
    expect_same_again(f, {{{2, 3, 3}, {3, 2}}});
    expect_same([](const auto& x) { return xg::inv(regular(x[0])); },
                {{{3, 4, 4}}, {{1, 1}}, {{0, 0}}});
}

TEST_CASE("cuda: Cholesky factors and triangles") {
    const auto f = [](const auto& x) {
        return xg::cholesky_solve(xg::cholesky(definite(x[0])), x[1]);
    };
    expect_same(f, {{{3, 4, 4}, {4, 2}}, {{2, 2}, {2}}, {{130, 130}, {130}}, {{0, 2, 2}, {2, 1}}});
    expect_same_again(f, {{{3, 3}, {3}}});
    for (const bool transpose : {false, true}) {
        expect_same(
            [&](const auto& x) {
                return xg::solve_triangular(definite(x[0]), x[1],
                                            {.lower = false, .transpose = transpose});
            },
            {{{2, 4, 4}, {4, 3}}});
    }
    expect_same(
        [](const auto& x) {
            return xg::trace(xg::tril(x[0], 1)) * xg::trace(xg::diag(x[1])) +
                   xg::sum(xg::tril(x[0], -1));
        },
        {{{2, 3, 5}, {4}}, {{2, 5, 3}, {0}}});
}

TEST_CASE("cuda: determinants") {
    const auto f = [](const auto& x) {
        const auto [sign, size] = xg::slogdet(regular(x[0]));
        return xg::stack(
            {(sign * size).eval(), xg::det(regular(x[0])), xg::logdet(definite(x[0]))});
    };
    expect_same(f, {{{3, 4, 4}}, {{3, 3}}, {{2, 0, 0}}});
    expect_same_again(f, {{{2, 2}}});
    const auto singular = xg::reshape(on_gpu({1, 2, 2, 4}), {2, 2});
    CHECK_VALUES(xg::det(singular), {0});
    CHECK_VALUES(xg::det(xg::diag(on_gpu({0x1p900, 0x1p900, -0x1p-900, 5}))), {-5 * 0x1p900});
    CHECK_VALUES(xg::slogdet(singular).log_abs, {-inf});
}

TEST_CASE("cuda: a matrix that does not suit is reported at the next read") {
    const auto matrices = [](const Values& values) {
        return xg::reshape(on_gpu(values), {-1, 2, 2});
    };
    CHECK_ERROR(NumericError, "is singular (number 1 of its batch)",
                xg::inv(matrices({1, 0, 0, 1, 1, 2, 2, 4})).to_vector());
    CHECK_ERROR(
        NumericError, "is singular",  // to rounding
        xg::inv(xg::reshape((xg::arange<double, xg::Cuda>(9) + 1) / 10, {3, 3})).to_vector());
    CHECK_NEAR(xg::inv(matrices({1e-200, 0, 0, 1e200})), 1e-15, {1e200, 0, 0, 1e-200});
    CHECK_ERROR(NumericError, "holds a NaN or an infinity",
                xg::inv(matrices({1, qnan, 0, 1})).to_vector());
    CHECK_ERROR(NumericError, "not positive definite",
                xg::cholesky(matrices({1, 2, 2, 1})).to_vector());
    CHECK_ERROR(NumericError, "logdet: the determinant",
                xg::logdet(matrices({1, 2, 2, 1})).to_vector());
    const auto b = on_gpu({1, 1});
    CHECK_ERROR(NumericError, "is singular",
                xg::solve_triangular(matrices({1, 5, 1, 0}), b).to_vector());
    CHECK_VALUES(xg::solve_triangular(matrices({1, qnan, 1, 1}), b), {1, 0});
}
