// Multivariate densities against PyTorch, and transforms against their Jacobians.
#include "support/science.hpp"

#include <xgrad/prob.hpp>

using namespace test;

namespace multivariate {

using V = xg::Var<double>;
using Tensor = xg::Tensor<double>;
namespace prob = xg::prob;

TEST_CASE("multivariate densities equal PyTorch's") {
    expect_reference("multi_normal", [](const V& a) {
        return prob::multi_normal_cholesky_lpdf(xg::view(a, xg::all, 0), xg::view(a, 0, 1),
                                                V(a + 3 * xg::eye<double>(3)));
    });
    expect_reference("dirichlet", [](const V& a) {
        return prob::dirichlet_lpdf(xg::softmax(a, -1), V(a[0] + 1.5));
    });
    expect_reference("lkj", [](const V& a) {
        const V rows = xg::tril(a + 2 * xg::eye<double>(a.shape(-1)));
        return prob::lkj_corr_cholesky_lpdf(V(rows / xg::norm(rows, -1, xg::keep_dims)),
                                            V(2 + a(0, 0, -1)));
    });
    expect_reference("categorical", [](const V& a) {
        return end_to_end(prob::categorical_logit_lpmf(xg::tensor({{3}, {0}}), a));
    });

    const auto of = [](const Values& values) { return xg::constant(vec(values)); };
    const auto factors = [](const Values& values) {
        return xg::constant(Tensor({3, 2, 2}, values));
    };
    CHECK_NEAR(prob::multi_normal_cholesky_lpdf(of({0, 0}), of({0}),
                                                factors({1, qnan, 0, 1, 1, 0, 0, 0, 1, 0, inf, 1})),
               1e-15, {-std::log(2 * std::numbers::pi), qnan, qnan});
    CHECK_VALUES(
        prob::dirichlet_lpdf(xg::constant(Tensor({3, 2}, {0, 1, 0.5, 0.6, -1, 2})), of({1, 1})),
        {0, -inf, -inf});
    CHECK_VALUES(prob::dirichlet_lpdf(of({0.5, 0.5}), of({1, 0})), {qnan});
    const V correlations = factors({1, 0, 0.6, 0.8, 1, 0, 0.6, -0.8, 1, 0, 1, 1});
    CHECK_NEAR(prob::lkj_corr_cholesky_lpdf(correlations, xg::constant(1.0)), 1e-15,
               {-std::log(2), -inf, -inf});
    CHECK_VALUES(prob::lkj_corr_cholesky_lpdf(correlations, xg::constant(0.0)), {qnan, qnan, qnan});
    CHECK_VALUES(prob::categorical_logit_lpmf(xg::tensor({-1, 0, 1, 2}), of({0, -inf})),
                 {-inf, 0, -inf, -inf});
    CHECK_ERROR(ShapeError, "y must be [..., 2], got [3]",
                prob::multi_normal_cholesky_lpdf(of({0, 0, 0}), of({0}), correlations));
}

/// `free` are the elements of the value that determine the rest.
void check_jacobian(const std::function<prob::Constrained<V>(const V&)>& transform,
                    const Dims& free) {
    const auto values = [&](const V& u) {
        return xg::take(xg::reshape(transform(u).value, {-1}), free, 0);
    };
    const Tensor rows = 2 * scattered({2, free.size()});
    double total = 0;
    for (const int row : {0, 1}) {
        total += xg::slogdet(xg::jacobian(values, rows[row])).log_abs.item();
        CHECK_NEAR(transform(V(rows)).value[row], 1e-14,
                   (values_of(transform(V(rows[row])).value)));
    }
    const V log_jacobian = transform(V(rows)).log_jacobian;
    CHECK(log_jacobian.rank() == 0);
    CHECK_NEAR(log_jacobian, 1e-12, {total});
}

TEST_CASE("a transform's log_jacobian is that of its Jacobian") {
    check_jacobian([](const V& u) { return prob::positive(u); }, {0, 1, 2});
    for (const Values& ends : {Values{-1, 3}, {2, inf}, {-inf, 2}, {-inf, inf}}) {
        check_jacobian([&](const V& u) { return prob::bounded(u, ends[0], ends[1]); }, {0, 1});
    }
    check_jacobian([](const V& u) { return prob::bounded(u, 0, leaf({1, 4})); }, {0, 1});
    check_jacobian([](const V& u) { return prob::bounded(u, leaf({1, 4}), inf); }, {0, 1});
    check_jacobian([](const V& u) { return prob::ordered(u); }, {0, 1, 2});
    check_jacobian([](const V& u) { return prob::positive_ordered(u); }, {0, 1, 2});
    check_jacobian([](const V& u) { return prob::simplex(u); }, {0, 1, 2});
    check_jacobian([](const V& u) { return prob::cholesky_corr(u); }, {4, 8, 9, 12, 13, 14});
}

TEST_CASE("a transform's value meets its constraint, far out too") {
    CHECK_VALUES(prob::ordered(leaf({-2, 0, 0})).value, {-2, -1, 0});
    CHECK_VALUES(prob::positive_ordered(leaf({0, 0})).value, {1, 2});
    CHECK_NEAR(prob::simplex(leaf({0, 0, 0})).value, 1e-15, {0.25, 0.25, 0.25, 0.25});
    CHECK_VALUES(prob::simplex(leaf({})).value, {1});
    CHECK_NEAR(prob::simplex(leaf({100})).value, 1e-13, {1, std::exp(-100)});
    CHECK_NEAR(prob::simplex(leaf({1000})).log_jacobian, 1e-15, {-1000});
    CHECK_NEAR(prob::bounded(leaf({-1000}), 0.0, 1.0).log_jacobian, 1e-15, {-1000});
    CHECK(prob::bounded(40, 0.3, 0.9).value == 0.9);
    const V l = prob::cholesky_corr(leaf({0.3, -40, 2})).value;
    CHECK_NEAR(xg::diag(xg::linear(l, l)), 1e-15, {1, 1, 1});
    CHECK((l(2, 2).item() > 0 && l(0, 1).item() == 0));
    CHECK_ERROR(ShapeError, "cholesky_corr: u must be", prob::cholesky_corr(leaf({1, 2})));
    CHECK_ERROR(NumericError, "needs lo < hi", prob::bounded(leaf({0}), 1.0, 1.0));

    const auto [value, log_jacobian] = prob::bounded(xg::Dual<double>::variable(0), 1, 3);
    CHECK((value.value == 2 && value.tangent[0] == 0.5 && log_jacobian.value == -std::log(2)));
}

}  // namespace multivariate
