// In the chain rule, a product with an exact zero factor is zero, so the two modes agree.
#include "support/expect.hpp"

using namespace test;

namespace {

using Chain = std::function<xg::Var<double>(const xg::Var<double>&)>;

/// The Jacobian by rows, in reverse mode, and by columns, in forward mode.
void check_both_modes(const Chain& f, const Values& at, const Values& want) {
    const xg::Var<double> x = leaf(at);
    const xg::Var<double> y = f(x);
    std::vector<xg::Tensor<double>> rows;
    std::vector<xg::Tensor<double>> columns;
    for (std::size_t i = 0; i < y.size(); ++i) {
        rows.push_back(std::get<0>(xg::vjp(y, xg::eye<double>(y.size())[i], x)));
    }
    for (std::size_t j = 0; j < x.size(); ++j) {
        columns.push_back(std::get<1>(xg::jvp(f, x.value(), xg::eye<double>(x.size())[j])));
    }
    CHECK(difference(values_of(xg::stack(rows, 0)), want, 1e-15) == "");
    CHECK(difference(values_of(xg::stack(columns, 1)), want, 1e-15) == "");
}

}  // namespace

TEST_CASE("a zero partial wins over an infinite adjoint") {
    // Sizes of the scalar loop's tail, of one tile, and of many.
    for (const std::int64_t repeats : {1, 40, 4000}) {
        const xg::Var<double> p(0.5);
        const xg::Tensor<double> t = xg::broadcast_to(vec({0, 2}), {repeats, 2});
        const double want = static_cast<double>(repeats);
        CHECK_NEAR(std::get<0>(xg::grad(xg::sum(xg::sqrt(p * t)), p)), 1e-14, {want});
        const xg::Var<double> product = p * t;
        CHECK_NEAR(std::get<0>(xg::grad(xg::sum(xg::sqrt(product)), p)), 1e-14, {want});
    }
    const xg::Var<double> p(0.5);
    CHECK_VALUES(std::get<0>(xg::grad(xg::sqrt(p * 0) + p, p)), {1});
}

TEST_CASE("forward and reverse mode agree where zero meets infinity") {
    const xg::Tensor<double> mask = vec({0, 1});
    const xg::Tensor<double> picks({2, 2}, {0, 0, 0, 1});
    const Values want{0, 0, 0, 0.25};
    using V = const xg::Var<double>&;
    check_both_modes([&](V x) { return (mask * xg::sqrt(x)).eval(); }, {0, 4}, want);
    check_both_modes([&](V x) { return (mask * xg::sqrt(x).eval()).eval(); }, {0, 4}, want);
    check_both_modes([&](V x) { return xg::sqrt(mask * x).eval(); }, {0, 4}, want);
    check_both_modes([&](V x) { return xg::matmul(picks, xg::sqrt(x)); }, {0, 4}, want);
    check_both_modes([&](V x) { return xg::sqrt(xg::matmul(picks, x)).eval(); }, {0, 4}, want);
    check_both_modes([&](V x) { return xg::sqrt(xg::linear(x, picks)).eval(); }, {0, 4}, want);
    const auto in_a_batch = [&](V x) {
        const auto columns = xg::broadcast_to(xg::reshape(xg::sqrt(x).eval(), {2, 1}), {9, 2, 1});
        return xg::reshape(xg::matmul(picks, columns)[8], {2});
    };
    check_both_modes(in_a_batch, {0, 4}, want);
    check_both_modes(in_a_batch, {4, 0}, {0, 0, 0, inf});
    const auto code = [](auto in, auto out) {
        using std::sqrt;
        out[0] = 0 * sqrt(in[0]) + sqrt(in[0]) * (in[1] - 4) * 0.0 + sqrt(in[0]) * in[0];
        out[1] = sqrt(in[1]) + sqrt(in[0] * 0) + in[0] * sqrt(in[0]) / (1 + in[1]);
    };
    check_both_modes([&](V x) { return xg::apply_scalar(code, x, 2); }, {0, 4}, want);
    // An infinity that meets no zero stays.
    check_both_modes([&](V x) { return xg::matmul(picks, xg::sqrt(x)); }, {4, 0}, {0, 0, 0, inf});
}
