// Fusion: what runs in one loop, what is split off, and elementwise ops of one's own.
#include "support/expect_op.hpp"
#include "support/softsign.hpp"

#include <cmath>

using namespace test;

namespace {

constexpr xg::Elementwise<Softsign> softsign;

/// The identity, counting the elements that it is evaluated on.
struct Counted {
    static constexpr std::string_view name = "counted";
    static inline std::int64_t elements = 0;
    static auto value(auto x) {
        if constexpr (requires { x.lanes; }) {
            elements += decltype(x)::width;
        }
        return x;
    }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{1}; }
};
constexpr xg::Elementwise<Counted> counted;

std::int64_t evaluations(const std::function<void()>& f) {
    Counted::elements = 0;
    f();
    return Counted::elements;
}

template <int terms>
auto series(const xg::Var<double>& x) {
    if constexpr (terms == 0) {
        return x * 1;
    } else {
        return series<terms - 1>(x) * x + 1;
    }
}

}  // namespace

TEST_CASE("an elementwise op of one's own fuses like a built-in", "[slow]") {
    own_ops<float>().add<Softsign>();
    own_ops<double>().add<Softsign>();
    expect_elementwise([](const auto& a, const auto& b) { return softsign(a * b) + a; },
                       +[](double a, double b) { return a * b / (1 + std::abs(a * b)) + a; });
    CHECK(Softsign::value(1.0) == 0.5);
}

TEST_CASE("every arrangement of cheap and costly ops, also when it is loaded", "[slow]") {
    const auto mixed = [](const auto& a, const auto& b, const auto& c) {
        using std::sin;
        return (a - b) * (c + a * b) - (c - -(a * a - sin(b - 1))) * b + (2 - c) * sin(c) * (b + c);
    };
    expect_op<3>([&](const auto& a, const auto& b,
                     const auto& c) { return xg::square(mixed(a, b, c)) - xg::square(b); },
                 [&](const Inputs& x) {
                     return map(x, [&](const Values& v) {
                         return std::pow(mixed(v[0], v[1], v[2]), 2) - v[1] * v[1];
                     });
                 },
                 {{{1301}, {1301}, {1301}}, {{37, 31}, {31}, {37, 1}}},
                 std::vector<Domain>(3, {0.1, 0.6, 0x1p-17}));
}

TEST_CASE("backward of a sum or mean is one pass") {
    const xg::Var<double> x(xg::ones<double>({4096}));
    CHECK(evaluations([&] { CHECK_VALUES(xg::backward(xg::sum(counted(x) * x)), {4096}); }) ==
          4096);
    CHECK(evaluations([&] { CHECK_VALUES(xg::backward(xg::mean(counted(x) * x)), {1}); }) == 4096);
}

TEST_CASE("a sum in a Var is computed by its backward, or when it is first read") {
    const xg::Var<double> x(xg::ones<double>({4096}));
    xg::Var<double> loss = xg::mean(counted(x) * 3);
    x.set_value(2);
    CHECK(evaluations([&] { CHECK_VALUES(xg::backward(loss), {3}); }) == 4096);
    CHECK(evaluations([&] { CHECK(loss.item() == 3); }) == 0);
    loss = xg::mean(counted(x) * 3);
    CHECK(evaluations([&] { CHECK_VALUES(loss + loss, {12}); }) == 4096);
    CHECK(evaluations([&] { CHECK_VALUES(xg::backward(loss), {6}); }) == 4096);
    const auto f = [](const xg::Var<double>& v) { return xg::sum(counted(v)); };
    CHECK(evaluations([&] { CHECK_VALUES(std::get<0>(xg::value_and_grad(f, x)), {8192}); }) ==
          4096);

    // Borrowed memory need not outlive a graph that is never differentiated.
    std::vector<double> host{5};
    loss = xg::sum(x * xg::borrow(host.data(), {1})[0]);
    host[0] = 0;
    CHECK(loss.item() == 40960);
}

TEST_CASE("multiples of sums, added up, take one pass each") {
    const xg::Var<double> x(xg::full<double>({4096}, 2));
    const xg::Var<double> b(3);
    const auto loss = [&] {
        return -xg::mean(counted(x) * x) / 2 + 0.25 * xg::sum(counted(x)) + b * b;
    };
    CHECK(evaluations([&] { CHECK_VALUES(xg::backward(loss()), {2055}); }) == 8192);
    CHECK_VALUES(x.grad()[7], {0.25 - 2.0 / 4096});
    CHECK_VALUES(b.grad(), {6});

    xg::Var<double> kept = loss();
    b.set_value(0);
    CHECK(evaluations([&] { CHECK_VALUES(std::get<0>(xg::grad(kept, b)), {6}); }) == 0);
    CHECK(evaluations([&] { CHECK_VALUES(kept, {2055}); }) == 8192);

    // The value is still there after a backward that did not reach the sums.
    kept = loss();
    x.set_requires_grad(false);
    CHECK_VALUES(xg::backward(kept), {2046});
    CHECK_VALUES(kept, {2046});
}

TEST_CASE("a sum is computed first wherever a derivative or an array needs its value") {
    const auto f = [](const xg::Var<double>& x, const xg::Var<double>& b,
                      int form) -> xg::Var<double> {
        switch (form) {
            case 0:
                return b * xg::sum(x * x) + 1;
            case 1:
                return xg::sum(x * x) / b;
            case 2:
                return 2 / xg::sum(x * x) + b;
            case 3:
                return xg::sum(x * x) * xg::mean(x);
            case 4:
                return xg::log(xg::sum(x * x) + b) - xg::mean(x);
            case 5:
                return xg::sum(xg::square(x - xg::mean(x)));
            case 6:
                return (x - 2 * xg::mean(x))[1];
            default:
                return xg::max(x) - xg::sum(x * x);
        }
    };
    const Values want{29, 7, 1.0 / 7 + 2, 28, std::log(16) - 2, 2, -2, -11};
    for (int form = 0; form < std::ssize(want); ++form) {
        CHECK_NEAR(xg::backward(f(leaf({1, 2, 3}), xg::Var<double>(2), form)), 1e-15, {want[form]});
        CHECK(xg::check_gradient([&](const auto& x, const auto& b) { return f(x, b, form); },
                                 vec({1, 2, 3}), xg::Tensor<double>(2.0)));
    }
}

TEST_CASE("rank 0 runs on scalars") {
    const xg::Var<double> x(3);
    CHECK(evaluations([&] { xg::backward(counted(x) * x); }) == 2);
    CHECK_VALUES(x.grad(), {6});
}

TEST_CASE("a costly subtree that is broadcast is computed once", "[slow]") {
    const xg::Var<double> k(0.5);
    const xg::Tensor<double> x = xg::ones<double>({100000});
    CHECK(evaluations([&] { xg::backward(xg::sum(xg::exp(counted(k)) * x)); }) < 100);
    CHECK_NEAR(k.grad(), 1e-14, {1e5 * std::exp(0.5)});

    expect_op<3>(
        [](const auto& a, const auto& b, const auto& c) {
            return xg::sum(xg::exp(xg::sin(a)) * b + 2 * xg::tanh(c * 3) * b, -1);
        },
        [](const Inputs& v) {
            return reduce(map(v,
                              [](const Values& e) {
                                  return std::exp(std::sin(e[0])) * e[1] +
                                         2 * std::tanh(e[2] * 3) * e[1];
                              }),
                          {-1}, false, total);
        },
        {{{}, {301, 9}, {9}}, {{301, 1}, {9}, {}}, {{9}, {301, 9}, {301, 9}}},
        // b has one sign and tanh is not saturated, so that neither the sums nor 1 - y² cancel.
        {{}, {0.5, 2}, {-0.5, 0.5, 0x1p-16}});
}

TEST_CASE("a statement past the size limit is split, with the same result") {
    const xg::Var<double> x = leaf({0.5, -1});
    STATIC_REQUIRE(xg::detail::TreeOf<decltype(series<40>(x))>::ops <= 32);
    Values value{0.5, -1};
    Values slope{1, 1};
    for (std::size_t i = 0; i < 2; ++i) {
        const double at = value[i];
        for (int term = 0; term < 40; ++term) {
            slope[i] = slope[i] * at + value[i];
            value[i] = value[i] * at + 1;
        }
    }
    CHECK_NEAR(xg::backward(series<40>(x), vec({1, 1})), 1e-14, (value));
    CHECK_NEAR(x.grad(), 1e-14, (slope));
}

TEST_CASE("expressions own their operands") {
    const xg::Var<double> x = leaf({1, 4});
    const auto expression = [&] {
        const xg::Var<double> t = x + 1;
        const xg::Tensor<double> c(0.5);
        return t * t * c;
    }();
    CHECK((expression.shape(0) == 2 && expression.rank() == 1 && expression.size() == 2));
    CHECK_VALUES(xg::backward(expression, vec({1, 1})), {2, 12.5});
    CHECK_VALUES(x.grad(), {2, 5});
}

TEST_CASE("what converts to what") {
    using V = xg::Var<double>;
    using T = xg::Tensor<double>;
    using WithVar = decltype(V() * T());
    using WithoutVar = decltype(T() * 2);
    STATIC_REQUIRE((std::is_convertible_v<WithVar, V> && !std::is_constructible_v<T, WithVar>));
    STATIC_REQUIRE((std::is_convertible_v<WithoutVar, T> && !std::is_convertible_v<WithoutVar, V>));
    STATIC_REQUIRE((!std::is_convertible_v<T, V> && !std::is_constructible_v<T, V>));
    STATIC_REQUIRE(!std::is_constructible_v<xg::Var<float>, WithVar>);
    STATIC_REQUIRE(!std::is_assignable_v<decltype(V().grad()), T>);
    STATIC_REQUIRE(!std::is_assignable_v<decltype(T()[0]), T>);
    STATIC_REQUIRE(!std::is_assignable_v<decltype(xg::Parameters<double>()["w"]), V>);
    const V x = leaf({1});
    CHECK((V(x.value() * 2).is_leaf() && !V(x * 2).is_leaf() &&
           !V(xg::constant(x.value()) * 2).is_leaf()));
}
