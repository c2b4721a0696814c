#include "support/expect_op.hpp"

using namespace test;

namespace {

Cases matrices() {
    return {{{3, 4}}, {{2, 1}}, {{17, 33}}, {{3, 513}}, {{701, 3}}, {{2, 0}}};
}

/// The reference of an op that keeps the elements in order.
Reference reshaped(const std::function<Dims(const Dims&)>& shape) {
    return [shape](const Inputs& x) { return Plain{shape(x[0].shape), x[0].values}; };
}

}  // namespace

TEST_CASE("reshape") {
    expect_op<1>([](const auto& x) { return xg::reshape(x, {-1, 1, x.shape(0)}); },
                 reshaped([](const Dims& s) { return Dims{s[1], 1, s[0]}; }), matrices());
    const xg::Tensor<double> x = xg::arange<double>(6);
    CHECK_ERROR(ShapeError, "reshape: [6] does not fit [4, -1]", xg::reshape(x, {4, -1}));
    CHECK_ERROR(ShapeError, "does not fit", xg::reshape(x, {5}));
    CHECK_ERROR(ShapeError, "does not fit", xg::reshape(x, {0, -1}));
    CHECK_ERROR(ShapeError, "one extent may be -1", xg::reshape(x, {-1, -1}));
    CHECK_ERROR(ShapeError, "overflows", xg::reshape(x, {1LL << 62, 4, -1}));
}

TEST_CASE("squeeze and expand_dims") {
    expect_op<1>([](const auto& x) { return xg::expand_dims(x, -2); },
                 reshaped([](const Dims& s) { return Dims{s[0], 1, s[1]}; }), matrices());
    expect_op<1>([](const auto& x) { return xg::squeeze(x, 1); },
                 reshaped([](const Dims& s) { return Dims{s[0], s[2]}; }),
                 {{{3, 1, 17}}, {{513, 1, 1}}});
    CHECK_ERROR(ShapeError, "squeeze: axis 0 must have extent 1", xg::squeeze(vec({1, 2}), 0));
    CHECK_ERROR(IndexError, "expand_dims: axis 2", xg::expand_dims(vec({1, 2}), 2));
    CHECK_ERROR(ShapeError, "at most 8 axes",
                xg::expand_dims(xg::ones<double>({1, 1, 1, 1, 1, 1, 1, 1}), 0));
}

TEST_CASE("transpose") {
    expect_op<1>(
        OP(transpose),
        [](const Inputs& x) {
            return tabulate({x[0].shape[1], x[0].shape[0]},
                            [&](const Dims& i) { return x[0]({i[1], i[0]}); });
        },
        matrices());
    expect_op<1>([](const auto& x) { return xg::transpose(x, {1, -1, 0}); },
                 [](const Inputs& x) {
                     const Dims& s = x[0].shape;
                     return tabulate({s[1], s[2], s[0]},
                                     [&](const Dims& i) { return x[0]({i[2], i[0], i[1]}); });
                 },
                 {{{2, 3, 4}}, {{9, 5, 31}}});
    CHECK_ERROR(ShapeError, "transpose: [2, 2] needs 2 axes",
                xg::transpose(xg::eye<double>(2), {0}));
    CHECK_ERROR(IndexError, "repeated", xg::transpose(xg::eye<double>(2), {0, 0}));
}

TEST_CASE("slice, flip and subscripts") {
    expect_op<1>([](const auto& x) { return xg::slice(x, 1, 1, xg::none, 2); },
                 [](const Inputs& x) {
                     return tabulate({x[0].shape[0], x[0].shape[1] / 2},
                                     [&](const Dims& i) { return x[0]({i[0], 1 + 2 * i[1]}); });
                 },
                 matrices());
    expect_op<1>([](const auto& x) { return xg::flip(x, 0); },
                 [](const Inputs& x) {
                     return tabulate(x[0].shape, [&](const Dims& i) {
                         return x[0]({x[0].shape[0] - 1 - i[0], i[1]});
                     });
                 },
                 matrices());
    expect_op<1>([](const auto& x) { return x[-1]; },
                 [](const Inputs& x) {
                     return tabulate({x[0].shape[1]}, [&](const Dims& i) {
                         return x[0]({x[0].shape[0] - 1, i[0]});
                     });
                 },
                 matrices());
    CHECK_ERROR(IndexError, "index 2 is out of range for axis 0 of size 2", leaf({1, 2})[2]);
    CHECK_ERROR(IndexError, "index -3", vec({1, 2})[-3]);
    CHECK_ERROR(IndexError, "a scalar has no axis", vec({1, 2})[0][0]);
    CHECK_ERROR(IndexError, "flip: axis 1", xg::flip(vec({1, 2}), 1));
}

TEST_CASE("slices have Python's bounds") {
    const xg::Indices x = xg::arange<std::int64_t>(5);
    CHECK_VALUES(xg::slice(x, 0, -2, 99), {3, 4});
    CHECK_VALUES(xg::slice(x, 0, -99, 2), {0, 1});
    CHECK_VALUES(xg::slice(x, 0, 3, 1), {});
    CHECK_VALUES(xg::slice(x, 0, 3, xg::none, -2), {3, 1});
    CHECK_VALUES(xg::slice(x, 0, 99, -99, -1), {4, 3, 2, 1, 0});
    CHECK_VALUES(xg::slice(x, 0, xg::none, 0, -3), {4, 1});
    CHECK_VALUES(xg::slice(x, 0, 1, SIZE_MAX, INT64_MAX), {1});
    CHECK_VALUES(xg::slice(x, 0, xg::none, xg::none, INT64_MIN), {4});
    CHECK_ERROR(IndexError, "slice: step must not be 0", xg::slice(x, 0, 0, 1, 0));
}

TEST_CASE("broadcast_to") {
    expect_op<1>([](const auto& x) { return xg::broadcast_to(x, {2, 301, 3}); },
                 [](const Inputs& x) { return tabulate({2, 301, 3}, x[0]); },
                 {{Dims{}}, {{3}}, {{301, 1}}, {{2, 1, 3}}, {{2, 301, 3}}});
    CHECK_ERROR(ShapeError, "[2] does not broadcast to [3]", xg::broadcast_to(vec({1, 2}), {3}));
    CHECK_ERROR(ShapeError, "overflows", xg::broadcast_to(vec({1}), {1LL << 40, 1LL << 40}));
}

TEST_CASE("operands that overlap add into one gradient") {
    expect_op<1>(
        [](const auto& x) { return x * xg::transpose(x) + x + xg::broadcast_to(x[0], x.shape()); },
        [](const Inputs& x) {
            return tabulate(x[0].shape, [&](const Dims& i) {
                return x[0](i) * x[0]({i[1], i[0]}) + x[0](i) + x[0]({0, i[1]});
            });
        },
        {{{3, 3}}, {{48, 48}}});
    expect_op<1>(
        [](const auto& x) { return xg::slice(x, 0, 1, xg::none) * xg::slice(x, 0, 0, -1); },
        [](const Inputs& x) {
            return tabulate({x[0].shape[0] - 1},
                            [&](const Dims& i) { return x[0](i) * x[0]({i[0] + 1}); });
        },
        {{{2}}, {{33}}, {{1541}}});
}

TEST_CASE("views copy nothing, forward or backward") {
    const xg::Var<double> x(xg::ones<double>({256, 256}));
    xg::backward(xg::sum(x));
    const std::size_t before = xg::memory_stats().live_bytes;
    xg::reset_peak_memory();
    const xg::Var<double> view =
        xg::transpose(xg::slice(xg::reshape(x, {2, 128, -1})[1], 0, 1, -1));
    CHECK_VALUES(xg::backward(xg::sum(view * 2)), {2 * 126 * 256});
    CHECK(xg::memory_stats().peak_bytes - before < 32768);
    CHECK(x.grad()(128, 7) == 1);
    CHECK(x.grad()(129, 7) == 3);
}

TEST_CASE("cast converts values and passes gradients") {
    expect_op<1>(
        [](const auto& x) {
            using T = typename std::remove_cvref_t<decltype(x)>::value_type;
            return xg::cast<T>(xg::square(xg::cast<double>(x)));
        },
        [](const Inputs& x) { return map(x, [](const Values& v) { return v[0] * v[0]; }); },
        elementwise_cases(1));
    const xg::Var<double> x = leaf({-1.75, 2.5});
    xg::backward(xg::sum(xg::cast<float>(x) * 3));
    CHECK_VALUES(x.grad(), {3, 3});
    const xg::Indices whole = xg::cast<std::int64_t>(x);
    CHECK_VALUES(xg::cast<float>(whole), {-1, 2});
    CHECK_ERROR(NumericError, "cast: nan", xg::cast<std::int64_t>(vec({qnan})));
    CHECK_ERROR(NumericError, "not a 64-bit integer", xg::cast<std::int64_t>(vec({1e19})));
}
