#include "support/expect.hpp"

#include <sstream>

using namespace test;

namespace {

/// x², with a derivative that is 5% off above 1.
struct WrongSquare {
    static constexpr std::string_view name = "wrong_square";
    static auto value(auto x) { return x * x; }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{xg::math::where(x > 1, 2.1 * x, 2 * x)};
    }
};

}  // namespace

TEST_CASE("allclose") {
    CHECK(xg::allclose(vec({1, inf}), leaf<float>({1.05, inf}) * 1, 0.05, 0));
    CHECK_FALSE(xg::allclose(vec({1.06}), vec({1}), 0.05, 0));
    CHECK(xg::allclose(vec({0.01}), xt::xarray<int>{0}, 0, 0.02));
    CHECK_FALSE(xg::allclose(vec({qnan}), vec({qnan}), 1, 1));
    CHECK_FALSE(xg::allclose(vec({1}), vec({inf}), 1, 1));
    CHECK_ERROR(ShapeError, "allclose: b must be [2], got [1]",
                xg::allclose(vec({1, 1}), vec({1})));
}

TEMPLATE_TEST_CASE("check_gradient passes right gradients and names the worst wrong one", "", float,
                   double) {
    using Var = xg::Var<TestType>;
    const auto x = vec<TestType>({0.5, 0.02, 3});
    const auto y = vec<TestType>({0.1, 2, -300});
    CHECK(xg::check_gradient([](const Var& a, const Var& b) { return xg::log(a) * b; }, x, y));
    CHECK(xg::check_gradient([](const Var& a) { return xg::logsumexp(a); }, x));

    const xg::GradientCheck wrong = xg::check_gradient(
        [](const Var& a, const Var& b) { return a + xg::Elementwise<WrongSquare>{}(b); }, x, y);
    CHECK_FALSE(wrong);
    std::ostringstream text;
    text << wrong;
    CHECK(text.str().starts_with(
        "gradient check failed; worst at argument 1, element 1: backward gives"));
    CHECK_FALSE(xg::check_gradient([](const Var& a) { return xg::sum(a * xg::detach(a)); }, x));
    CHECK_FALSE(xg::check_gradient([](const Var& a) { return xg::sqrt(a); }, y));
}

TEST_CASE("build_info names the instruction set and BLAS") {
    const std::string info = xg::build_info();
    CHECK(info.find("instruction set: " XGRAD_QUOTE(XGRAD_ISA)) != std::string::npos);
    CHECK(info.find("BLAS: ") != std::string::npos);
}
