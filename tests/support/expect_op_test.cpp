// The shared op test must itself be able to fail.
#include "expect_op.hpp"

using namespace test;

TEST_CASE("the op test finds wrong values and wrong gradients") {
    const Reference doubled = [](const Inputs& x) {
        return map(x, [](const Values& v) { return 2 * v[0]; });
    };
    const auto fault = [&](const auto& f) {
        return find_fault(subject_of<1>(f), doubled, {{600}}, {});
    };
    CHECK(fault([](const auto& x) { return x * 2; }) == "");
    CHECK(fault([](const auto& x) { return x * 2.001; }).starts_with("value"));
    // The right value, with one element's gradient halved.
    CHECK(fault([](const auto& x) {
              return x + xg::with_slice(x, 0, 300, 301, xg::slice(x.value(), 0, 300, 301));
          }).starts_with("gradient"));
}
