// Scalar code as one node.
#include "support/expect_op.hpp"

#include <cmath>

using namespace test;

TEST_CASE("apply_scalar has every derivative, for any number of inputs") {
    const auto code = [](auto in, auto out) {
        for (std::size_t j = 0; j < in.size(); ++j) {
            using std::sin;
            out[j % 2] += in[j] > 0 ? sin(in[j]) * in[j / 2] : in[j] * in[in.size() - 1] / 3;
        }
    };
    Subject subject = subject_of<1>([&](const auto& x) { return xg::apply_scalar(code, x, 3); });
    subject.can_be_saved = false;
    subject.order = 2;
    expect_subject(subject,
                   [&](const Inputs& x) {
                       Plain y{{3}, Values(3)};
                       code(std::span(x[0].values), std::span(y.values));
                       return y;
                   },
                   {{{}}, {{0}}, {{4}}, {{5}}, {{3, 6}}}, {});
}

TEST_CASE("apply_scalar's code may capture what dies with the call") {
    const auto f = [](const xg::Var<double>& x) {
        const std::vector<double> local{3};
        return xg::apply_scalar(
            [&](auto in, auto out) { out[0] = local[0] * in[0] * in[0] * in[1]; }, x, 1);
    };
    CHECK_VALUES(xg::hessian(f, vec({2, 5})), {30, 12, 12, 0});

    CHECK_ERROR(ShapeError, "negative",
                xg::apply_scalar([](auto /*in*/, auto /*out*/) {}, vec({1}), -1));
}
