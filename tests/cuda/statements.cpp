// Generated kernels, against the CPU.
#include "same.hpp"
#include "support/softsign.hpp"

using namespace test;

namespace {

/// The built-in op of a name. This goes past the public functions so that nothing is compiled for
/// each op but its description.
template <class T, class Device>
xg::Var<T, Device> by_name(std::string_view name, const std::vector<xg::Var<T, Device>>& x) {
    namespace detail = xg::detail;
    const detail::OpInfo* op = detail::find_elementwise<T>(name);
    detail::Operands<3> operands;
    std::vector<const detail::OpInfo*> program(op->arity);
    for (std::size_t i = 0; i < op->arity; ++i) {
        operands.push(name, detail::handle_of(x[i]));
    }
    program.push_back(op);
    return detail::wrap<xg::Var<T, Device>>(detail::interpret<T, Device>(
        std::make_shared<detail::OwnedCode>(program), operands, nullptr, {}));
}

}  // namespace

TEST_CASE("cuda: every elementwise op") {
    std::vector<std::string_view> names;
    xg::detail::for_each_op(xg::detail::ElementwiseOps{},
                            [&](auto op) { names.push_back(decltype(op)::name); });
    CHECK(names.size() >= 57);
    for (const std::string_view name : names) {
        CAPTURE(name);
        // What is outside an op's domain must be a NaN on both devices.
        expect_same([&](const auto& x) { return by_name(name, x); }, {Shapes(3, {300})}, -0.95,
                    0.95);
    }
}

TEST_CASE("cuda: derivatives of higher orders") {
    const auto again = [](const auto& y, const auto& x) {
        return std::get<0>(xg::grad(xg::create_graph, xg::sum(y * y), x));
    };
    const auto f = [&](const auto& x) {
        const auto y =
            (xg::tanh(xg::matmul(x[0], x[1])) + xg::lgamma(x[2] + 3) * xg::max(x[1])).eval();
        return xg::jvp(xg::create_graph, again(xg::cumsum(xg::flip(y, 1), 0), x[1]), x[2], x[2]);
    };
    expect_same_in<double>(f, f, {{{5, 4}, {4, 3}, {3}}}, -0.9, 0.9);
}

TEST_CASE("cuda: broadcasts in every form of kernel") {
    const auto f = [](const auto& x) {
        return xg::Elementwise<Softsign>{}(x[0] * x[1]) * 1.5 + xg::square(x[2]);
    };
    expect_same(f, {{{}, {}, {}},
                    {{0, 3}, {3}, {}},
                    {{701, 3}, {3}, {701, 1}},
                    {{19, 300}, {300}, {19, 1}},
                    {{1031}, {}, {1031}},
                    {{5, 1, 7}, {6, 1}, {7}},
                    {{2, 1, 2, 1, 2, 1, 2, 1}, {3, 1, 2, 1, 2, 1, 2}, {}}});
}

TEST_CASE("cuda: large loops go in packs, where their arrays allow it") {
    const auto f = [](const auto& x) { return xg::tanh(x[0] * x[1] + x[2]) * x[0]; };
    expect_same(f, {{{130, 128}, {128}, {130, 1}},
                    {{16388}, {}, {16388}},
                    {{3, 43, 128}, {43, 1}, {3, 1, 128}}});
    const auto shifted = [&](const auto& x) {  // not aligned
        return xg::mean(f(std::vector{xg::slice(x[0], 1, 1, 129), x[1], x[2]}), 0);
    };
    expect_same(shifted, {{{130, 132}, {128}, {130, 1}}});
    expect_same([](const auto& x) { return xg::max(x[0], 1) + xg::mean(x[0], 0); }, {{{128, 128}}});
}

TEST_CASE("cuda: views, and operands that overlap") {
    expect_same([](const auto& x) { return x[0] * xg::transpose(x[0]) + x[0] * x[0][1]; },
                {{{33, 33}}});
    expect_same(
        [](const auto& x) {
            return xg::slice(x[0], 0, 1, xg::none) * xg::slice(x[0], 0, 0, -1) *
                   xg::flip(xg::slice(x[0], 0, 1, xg::none), 0);
        },
        {{{600}}});
    expect_same(
        [](const auto& x) {
            const auto stepped =
                xg::reshape(xg::transpose(xg::slice(x[0], 1, xg::none, xg::none, -2)), {-1, 1});
            return xg::broadcast_to(xg::expand_dims(xg::squeeze(stepped, 1), 0), {3, 20});
        },
        {{{5, 7}}});
}

TEST_CASE("cuda: reductions") {
    for (const std::vector<int>& axes : {std::vector{0}, {1}, {2}, {0, 2}, {0, 1, 2}}) {
        CAPTURE(axes);
        expect_same([&](const auto& x) { return xg::mean(x[0] * x[1], axes); },
                    {{{3, 37, 41}, {41}}});
    }
    expect_same(
        [](const auto& x) {
            return xg::max(xg::floor(4 * x[0]) + x[1], 1) + xg::min(x[0]) + xg::prod(x[0] + 0.5, 1);
        },
        {{{9, 35}, {}}});
    expect_same(
        [](const auto& x) {
            return xg::stddev(x[0], 0) + xg::norm(x[0]) * xg::softmax(x[0], 1) +
                   xg::logsumexp(x[0]) + xg::log_softmax(x[0], 0);
        },
        {{{9, 35}}});
    expect_same([](const auto& x) { return xg::sum(x[0], 0); }, {{{70001, 2}}, {{0, 2}}});
}

TEST_CASE("cuda: masks, ties, zeros and NaNs") {
    const xg::Var<double, xg::Cuda> x(on_gpu({-9, 0, 16}));
    CHECK_VALUES(xg::backward(xg::sum(xg::where(x > 0, xg::sqrt(x), 2 * x))), {-14});
    CHECK_VALUES(x.grad(), {2, 2, 0.125});
    CHECK_VALUES(std::get<0>(xg::grad(xg::prod(x), x)), {0, -144, 0});
    const xg::Var<double, xg::Cuda> tied(on_gpu({4, -1, 4, 4}));
    CHECK_VALUES(std::get<0>(xg::grad(xg::max(tied), tied)), {1.0 / 3, 0, 1.0 / 3, 1.0 / 3});
    CHECK_VALUES(xg::max(on_gpu({1, qnan, 2})), {qnan});
    CHECK_VALUES(xg::logsumexp(on_gpu({-inf, -inf})), {-inf});
    const xg::DetectAnomaly guard;
    CHECK_ERROR(NumericError, "sqrt: its result holds a NaN", xg::sqrt(x).eval());
}

TEST_CASE("cuda: offsets past 2^31") {
    namespace detail = xg::detail;
    constexpr std::int64_t step = (std::int64_t{1} << 30) + 1;
    // Three elements of an array that is otherwise never touched.
    const auto huge = detail::Access::make<xg::Tensor<float, xg::Cuda>>(
        detail::allocate<float, xg::Cuda>("test", {2 * step + 1}));
    for (const float value : {0.0F, 1.0F, 2.0F}) {
        detail::cuda::upload(
            detail::Access::array(huge).data<float>() + static_cast<int>(value) * step, &value,
            sizeof(value));
    }
    const auto ends = xg::slice(huge, 0, 0, xg::none, step);
    CHECK_VALUES(ends, {0, 1, 2});
    CHECK_VALUES(ends + 1, {1, 2, 3});
    CHECK_VALUES(xg::take(huge, indices_like(huge, {2 * step}), 0), {2});
}
