// The accuracy of xg::math on packs, against the C library in long double.
#include "support/expect.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#ifdef __MINGW32__
#include <quadmath.h>
#endif

using namespace test;

namespace {

// MinGW's C library is no reference: the sine of a large angle has no right digit. What
// xgrad leaves to it is only as good, and so is not checked there.
#ifdef __MINGW32__
#define EXACT(name, ...) static_cast<long double>(name##q(__VA_ARGS__))
constexpr bool trusts_c_library = false;
#else
#define EXACT(name, ...) std::name(__VA_ARGS__)
constexpr bool trusts_c_library = true;
#endif

template <class T>
bool is_left_to_c_library(std::string_view function, T x) {
    return function == "lgamma" ? x <= 0
                                : (function == "sin" || function == "cos" || function == "tan") &&
                                      std::abs(x) > (sizeof(T) == 4 ? 8192 : 1048576);
}

/// Special values, the floats nearest to multiples of π/2, every magnitude, and `[-range, range]`.
template <class T>
std::vector<T> arguments(double range, int rounds = 20000) {
    using Limits = std::numeric_limits<T>;
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    std::vector<T> x{0,
                     T(-0.0),
                     1,
                     -1,
                     T(inf),
                     T(-inf),
                     T(qnan),
                     Limits::denorm_min(),
                     Limits::min(),
                     Limits::max(),
                     -Limits::max()};
    std::mt19937_64 random(1);
    for (int i = 1; i < rounds; ++i) {
        const double unit = static_cast<double>(random()) * 0x1p-63 - 1;
        x.insert(x.end(), {static_cast<T>(i * std::numbers::pi_v<long double> / 2),
                           std::bit_cast<T>(static_cast<Bits>(random())),
                           static_cast<T>(range * unit), static_cast<T>(2 * unit)});
    }
    return x;
}

template <class T>
using Function = std::function<xg::Tensor<T>(const xg::Tensor<T>&)>;

/// The largest error in ulp. Zeros, infinities and NaNs must be exact, and a zero's sign too.
template <class T>
double worst_ulp(const Function<T>& f, const std::function<long double(long double)>& exact,
                 double range, int rounds, std::string_view name = {}) {
    std::vector<T> x = arguments<T>(range, rounds);
    std::erase_if(x, [&](T at) { return !trusts_c_library && is_left_to_c_library(name, at); });
    const std::vector<T> y = f(xg::borrow(x.data(), {x.size()})).to_vector();
    double worst = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
        const long double want = exact(x[i]);
        const T size = std::abs(static_cast<T>(want));
        if (want == 0 || !std::isfinite(size) || !std::isfinite(y[i])) {
            const bool same =
                y[i] == static_cast<T>(want) && std::signbit(y[i]) == std::signbit(want);
            worst = same || (std::isnan(want) && std::isnan(y[i])) ? worst : inf;
        } else {
            const T ulp =
                std::max(size - std::nextafter(size, T{0}), std::numeric_limits<T>::denorm_min());
            worst = std::max(worst, static_cast<double>(std::abs(y[i] - want) / ulp));
        }
    }
    return worst;
}

/// Whether an element's bits are the same wherever it stands, and whatever stands beside it.
template <class T>
bool is_position_independent(const Function<T>& f) {
    const std::vector<T> all = arguments<T>(50);
    const xg::Tensor<T> x = xg::borrow(all.data(), {600});
    const Values whole = values_of(f(x));
    for (std::size_t i = 0; i < whole.size(); ++i) {
        if (!difference(values_of(f(xg::slice(x, 0, i, i + 1))), {whole[i]}, 0).empty()) {
            return false;
        }
    }
    return true;
}

/// ψ(x) - ψ(root) for x > 0, term by term, so that nothing cancels near the root.
long double exact_digamma(long double x) {
    const long double past = (x - 1.4616321449683623) - 9.549995429965697e-17L;
    long double root = 1.46163214496836234126L;
    long double sum = 0;
    for (int k = 0; k < 100; ++k) {
        sum += past / x++ / root++;
    }
    const auto tail = [](long double y) {
        const long double z = 1 / (y * y);
        return z * (1 - z * (0.1L - z * (1 - z * 1.05L) / 21)) / 12;
    };
    return sum + std::log1p(past / root) + past / (2 * x * root) + (tail(root) - tail(x));
}

template <class T>
struct Elementary {
    const char* name;
    Function<T> f;
    long double (*exact)(long double);
    double range;
    double limit;
};

// Those of two arguments are swept along the first.
#define FUNCTION(name, range, limit, ...)                                                         \
    Elementary<T> {                                                                               \
        #name,                                                                                    \
            [](const xg::Tensor<T>& x) -> xg::Tensor<T> {                                         \
                return xg::name(x __VA_OPT__(, ) __VA_ARGS__);                                    \
            },                                                                                    \
            [](long double x) { return EXACT(name, x __VA_OPT__(, ) __VA_ARGS__); }, range, limit \
    }

template <class T>
std::vector<Elementary<T>> elementary_functions() {
    const double overflow = sizeof(T) == 4 ? 110 : 750;
    const double reduced = sizeof(T) == 4 ? 9e3 : 1.1e6;
    const Elementary<T> softplus{
        "softplus", [](const xg::Tensor<T>& x) -> xg::Tensor<T> { return xg::softplus(x); },
        [](long double x) { return std::max(x, 0.0L) + std::log1p(std::exp(-std::abs(x))); },
        overflow, 4};
    const Elementary<T> digamma{
        "digamma",
        [](const xg::Tensor<T>& x) -> xg::Tensor<T> {
            const xg::Var<T> positive(
                xg::Tensor<T>(xg::where(xg::abs(x) > 0 && xg::abs(x) < inf, xg::abs(x), 1)));
            xg::backward(xg::sum(xg::lgamma(positive)));
            return positive.grad();
        },
        [](long double x) { return exact_digamma(x != 0 && std::isfinite(x) ? std::abs(x) : 1); },
        20, 8};
    return {FUNCTION(sqrt, 10, 1, ),
            FUNCTION(floor, 10, 0, ),
            FUNCTION(exp, overflow, 2, ),
            FUNCTION(expm1, 50, 3, ),
            FUNCTION(log, 10, 2, ),
            FUNCTION(log1p, 10, 3, ),
            FUNCTION(sin, reduced, 4, ),
            FUNCTION(cos, reduced, 4, ),
            FUNCTION(tan, reduced, 5, ),
            FUNCTION(asin, 1, 4, ),
            FUNCTION(acos, 1, 4, ),
            FUNCTION(atan, 10, 4, ),
            FUNCTION(sinh, overflow, 4, ),
            FUNCTION(cosh, overflow, 4, ),
            FUNCTION(tanh, 25, 4, ),
            FUNCTION(erf, 6, 4, ),
            FUNCTION(erfc, 30, 5, ),
            FUNCTION(lgamma, 10, 10, ),
            FUNCTION(atan2, 10, 4, -0.75),
            FUNCTION(hypot, 10, 2, 0.75),
            FUNCTION(pow, 10, 2, 2.5),
            softplus,
            digamma};
}

template <class T>
double swept_error(std::size_t function) {
    const Elementary<T> row = elementary_functions<T>()[function];
    const double ulp = worst_ulp(row.f, row.exact, row.range, 1000000, row.name);
    CHECK(ulp <= row.limit);
    return ulp;
}

}  // namespace

TEMPLATE_TEST_CASE("elementary functions are accurate over their whole range", "", float, double) {
    for (const Elementary<TestType>& row : elementary_functions<TestType>()) {
        const double ulp = worst_ulp(row.f, row.exact, row.range, 20000, row.name);
        CAPTURE(row.name);
        CHECK(ulp <= row.limit);
        CHECK(is_position_independent(row.f));
    }
}

TEST_CASE("a longer sweep prints each function's largest error", "[.][ulp]") {
    std::size_t function = 0;
    for (const Elementary<float>& row : elementary_functions<float>()) {
        std::printf("| `%s` | %.1f | %.1f |\n", row.name, swept_error<float>(function),
                    swept_error<double>(function));
        ++function;
    }
}

TEMPLATE_TEST_CASE("pow agrees with the C library for every kind of base and power", "", float,
                   double) {
    using T = TestType;
    for (const double power :
         {0.5, -0.5, 1 / 3.0, 5.0, -6.0, -7.0, 130.5, -1999.0, 0x1p24 + 2, 1e30, inf, -inf, qnan}) {
        const auto p = static_cast<T>(power);
        CAPTURE(p);
        CHECK(
            worst_ulp<T>([&](const xg::Tensor<T>& x) -> xg::Tensor<T> { return xg::pow(x, p); },
                         [p](long double x) { return EXACT(pow, x, static_cast<long double>(p)); },
                         10, 3000) < 1);
    }
}

TEMPLATE_TEST_CASE("powers that can be exact are", "", float, double) {
    const xg::Tensor<TestType> roots = xt::arange(1, 4000);
    CHECK_VALUES(xg::pow(roots * roots, 0.5), (values_of(roots)));
    for (const int base : {2, 3, -3, 5, 7, 10, 11, -12}) {
        Values powers{1};
        while (std::abs(powers.back() * base) < 1 / std::numeric_limits<TestType>::epsilon()) {
            powers.push_back(powers.back() * base);
        }
        const xg::Tensor<TestType> exponents = xt::arange(powers.size());
        CHECK_VALUES(xg::pow(base, exponents), (powers));
    }
}

TEMPLATE_TEST_CASE("quotients are rounded correctly", "", float, double) {
    const xg::Tensor<TestType> a = xt::arange(1, 500);
    Values expected = values_of(a);
    for (double& v : expected) {
        v = static_cast<TestType>(v) / static_cast<TestType>(v + 2);
    }
    CHECK_VALUES(a / (a + 2), (expected));
}

TEST_CASE("xg::math takes plain numbers too") {
    CHECK(xg::math::maximum(2.0, 3) == 3);
    CHECK(xg::math::sign(-2.5F) == -1);
    CHECK(xg::math::sigmoid(0.0) == 0.5);
    CHECK(xg::math::pow(2.0, 3) == 8);
    CHECK(difference({xg::math::digamma(1.0), xg::math::digamma(0.5), xg::math::digamma(-3.0)},
                     {-std::numbers::egamma, -std::numbers::egamma - 2 * std::numbers::ln2, qnan},
                     1e-14) == "");
}
