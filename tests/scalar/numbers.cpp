// Dual and Real as numbers, against differences of the C library's functions.
#include "support/expect.hpp"

#include <cmath>
#include <sstream>

using namespace test;

namespace {

template <class F>
void expect_dual(const char* name, double x, F f) {
    using Inner = xg::Dual<double, 2>;
    const xg::Dual<Inner> y = f(xg::Dual<Inner>::variable(Inner::variable(x, 1)));
    const double h = 1e-4;
    CAPTURE(name, x);
    CHECK(difference({y.value.value}, {f(x)}, 1e-14) == "");
    CHECK(
        difference({y.value.tangent[0], y.value.tangent[1], y.tangent[0].tangent[1]},
                   {0, (f(x + h) - f(x - h)) / (2 * h), (f(x + h) - 2 * f(x) + f(x - h)) / (h * h)},
                   1e-6, 1) == "");

    // The reverse of forward mode, and the tape that has second partials.
    using D = xg::Dual<double>;
    xg::Tape<D> tape;
    const xg::Real<D> input = tape.input(D::variable(x));
    const xg::Real<D> result = f(input);
    tape.backward(result);
    const auto g = [&](auto in) { return f(in[0]); };
    const Values curvature = xg::sparse_hessian(g, Values{x}, {1, {0, 1}, {0}}).values;
    CHECK(difference(
              {xg::value_of(result), tape.grad(input).value, tape.grad(input).tangent[0],
               curvature[0]},
              {y.value.value, y.value.tangent[1], y.tangent[0].tangent[1], y.tangent[0].tangent[1]},
              1e-13, 1) == "");
}

}  // namespace

#define EXPECT_DUAL(at, ...)                   \
    expect_dual(#__VA_ARGS__, at, [](auto x) { \
        using namespace std;                   \
        return __VA_ARGS__;                    \
    })

TEST_CASE("Dual and Real have first and second derivatives of <cmath>") {
    EXPECT_DUAL(0.7, (2 - x) * (x + 1) / (3 * x - 0.5) + 1 / x - x / 4 + -x);
    EXPECT_DUAL(0.7, sqrt(x) + cbrt(x) * exp(x) + exp2(x) * expm1(x));
    EXPECT_DUAL(0.7, log(x) + 2 * log2(x) + 3 * log10(x) + 5 * log1p(x));
    EXPECT_DUAL(0.4, sin(x) + 2 * cos(x) + tan(x) + asin(x) + 3 * acos(x) + atan(x));
    EXPECT_DUAL(0.4, sinh(x) + 2 * cosh(x) + tanh(x) + asinh(x) + acosh(x + 2) + atanh(x));
    EXPECT_DUAL(1.7, erf(x) + 3 * erfc(x) + lgamma(x) + tgamma(x));
    EXPECT_DUAL(-1.4, lgamma(x) + abs(x) * fabs(x) + pow(x, 3));
    EXPECT_DUAL(1.3, pow(x, x) + pow(2, x) + hypot(x, x * x) + atan2(x, 1 - x) + fma(x, x, 2));
    EXPECT_DUAL(1.3, x * (floor(x) + ceil(x) + round(x) + trunc(x)) + fmod(5 * x, x * x));
    EXPECT_DUAL(1.3, fmin(x, x * x) + fmax(x * x, 1) + copysign(x, -1.0));
    EXPECT_DUAL(1.3, fdim(x * x, 1) + remainder(7 * x, x * x) + ldexp(x, 3) * scalbn(x, -1) +
                         hypot(x, 2, x) + lerp(x, 3, x));
    EXPECT_DUAL(1.3, x * (rint(x) + nearbyint(x) + logb(3 * x) + lround(x) + ilogb(5 * x)) +
                         max(x, x * x) * min(x, -x) + nextafter(x, 9));
    EXPECT_DUAL(0.0, hypot(x, 2 * x, 1) + max(x, numeric_limits<decltype(x)>::lowest() + 0 * x));
    expect_dual("frexp, modf and remquo", 5.3, [](auto x) {
        using namespace std;
        int e = 0;
        int quotient = 0;
        auto whole = x;
        const auto y = frexp(x, &e) * modf(x, &whole) * remquo(x, 2, &quotient);
        return y * e * quotient + whole;
    });
}

TEST_CASE("a Real mixes with plain numbers, compares, casts to an index and prints") {
    using R = xg::Real<float>;
    R x = 2.75;
    CHECK(((x > 2) && (3.0 >= x) && (x != 0) && (x == 2.75F) && isnormal(x) && !signbit(x) &&
           signbit(-R())));
    CHECK((isinf(1 / R()) && isnan(R() / 0) && !isfinite(R(std::numeric_limits<R>::infinity())) &&
           isless(x, 3)));
    constexpr R one = 1;
    enum { two = 2 };
    CHECK(std::max(x * two, std::numeric_limits<R>::epsilon()) == 5.5 * one);
    CHECK(static_cast<int>(-x) == -2);
    CHECK(x++ == 2.75);
    CHECK(xg::value_of(--x) + xg::value_of(1) + xg::value_of(xg::Dual<float>(2)) == 5.75F);
    CHECK((std::ostringstream() << x).str() == "2.75");
    static_assert(std::numeric_limits<R>::digits == 24 && !std::is_constructible_v<float, R>);
}

TEST_CASE("Dual compares by value, and a zero tangent stays zero") {
    using D = xg::Dual<float, 4>;
    D x = D::variable(0, 2);
    CHECK(((x == 0) && (x < 1) && (1 > x) && (x >= D(0)) && (x != 2) && !isnan(x) && isfinite(x)));
    CHECK(sqrt(x).tangent == D::Tangent{0, 0, INFINITY, 0});
    CHECK(sqrt(x * x).tangent == D::Tangent{});
    CHECK(pow(x, 0).tangent == D::Tangent{});
    CHECK(pow(x, x + 2).tangent == D::Tangent{});
    CHECK(xg::math::softplus(x).tangent[2] == 0.5);
    CHECK(xg::math::sigmoid(x - 800).tangent[2] == 0);
    x += 3;
    x *= x;
    CHECK(x.tangent[2] == 6);
    CHECK_ERROR(IndexError, "no direction 4", D::variable(0, 4));
}
