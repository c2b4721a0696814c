// Views of several axes, shifts, scans, orders, and the ways to write an array down.
#include "support/expect_op.hpp"

#include <cmath>

using namespace test;

namespace parts {

/// The op test of a function of a vector of Vars.
template <class F>
void expect_of_vars(const F& f, const Reference& reference, const Cases& cases) {
    expect_subject(subject_of_vars(cases[0].size(), f), reference, cases, {});
}

/// x along axis 1 at the positions that `from` gives, and `outside` where it gives -1.
Plain moved(const Plain& x, std::int64_t extent,
            const std::function<std::int64_t(std::int64_t)>& from, double outside = 0) {
    return tabulate(with(x.shape, 1, extent), [&](const Dims& i) {
        return from(i[1]) < 0 ? outside : x(with(i, 1, from(i[1])));
    });
}

const Cases blocks{{{2, 5, 3}}, {{3, 1}}, {{2, 0}}, {{0, 4}}};

TEST_CASE("tensor, and the other places that take a list") {
    const xg::Tensor<double> m = xg::tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
    CHECK(m.shape() == xg::Shape{2, 3});
    CHECK_VALUES(m, {1, 2, 3, 4, 5, 6});
    CHECK(xg::Tensor<float>(xg::tensor({1.0F, 2.0F})).shape() == xg::Shape{2});
    CHECK(xg::Indices(xg::tensor({{{1}, {2}}})).shape() == xg::Shape{1, 2, 1});
    CHECK(xg::tensor(std::vector<std::vector<double>>{{1}, {2}}).shape() == xg::Shape{2, 1});
    CHECK_VALUES(xg::tensor({{1.5, 0}, {0, 1}}), {1.5, 0, 0, 1});
    CHECK(xg::Tensor<double>(xg::tensor({1, 2.5})).shape() == xg::tensor(std::array{1, 2}).shape());
    CHECK(xg::tensor({{0.5}}).rank() == 2);
    CHECK(xg::tensor(std::vector<double>()).shape() == xg::Shape{0});
    CHECK_ERROR(ShapeError, "along axis 1 must be of one length, got 2 and 1",
                xg::tensor({{1.0, 2.0}, {3.0}}));

    CHECK_VALUES(xg::take(m, {2, 0}, 1), {3, 1, 6, 4});
    CHECK_VALUES(xg::take(m, {1}, 0), {4, 5, 6});
    CHECK_VALUES(xg::take(m, std::vector<std::size_t>{1, 1}, -1), {2, 2, 5, 5});
    CHECK_ERROR(IndexError, "got 3", xg::take(m, {3}, 1));

    const xg::Var<double> x(m);
    const xg::Var<double> mixed = xg::stack({x(0, 1), 7, x(-1, 0) * 2});
    CHECK_VALUES(mixed, {2, 7, 8});
    xg::backward(xg::sum(mixed));
    CHECK_VALUES(x.grad(), {0, 1, 0, 2, 0, 0});
    CHECK_VALUES(xg::stack({0.5, m[0]}, 1), {0.5, 1, 0.5, 2, 0.5, 3});
    CHECK_ERROR(IndexError, "needs 2 indices, got 1", x(0));
    CHECK_ERROR(IndexError, "index 3 is out of range for axis 1", x(0, 3));

    const auto gap = [](const xg::Var<double>& p) { return p - xg::tensor({1.0, 2.0}); };
    const std::vector start{0.0, 0.0};
    CHECK_NEAR(xg::least_squares(gap, start).x, 1e-9, {1, 2});
    CHECK_NEAR(xg::minimize([&](const auto& p) { return xg::sum(xg::square(gap(p))); }, start).x,
               1e-9, {1, 2});
}

TEST_CASE("view, with_view and split") {
    using xg::range;
    expect_of_vars([](const auto& x) { return xg::view(x[0], range(1, -1), xg::all, -1); },
                   [](const Inputs& x) {
                       return tabulate({2, 3},
                                       [&](const Dims& i) { return x[0]({i[0] + 1, i[1], 4}); });
                   },
                   {{{4, 3, 5}}});
    expect_of_vars(
        [](const auto& x) { return xg::with_view(x[0], x[1], range(1, -1), 1, range(4, 0, -2)); },
        [](const Inputs& x) {
            return tabulate(x[0].shape, [&](const Dims& i) {
                const bool inside = i[0] % 3 != 0 && i[1] == 1 && (i[2] == 4 || i[2] == 2);
                return inside ? x[1]({i[0] - 1, (4 - i[2]) / 2}) : x[0](i);
            });
        },
        {{{4, 3, 5}, {2, 2}}, {{4, 3, 5}, {2, 1}}, {{4, 3, 5}, {2}}, {{4, 3, 5}, {}}});
    const auto comb = [](const auto& x) {
        return xg::with_view(x, 0, xg::all, range(0, xg::none, 2));
    };
    CHECK_VALUES(xg::trace_function<double>(
                     comb, xg::Input{"x", {xg::dynamic, 3}})(xg::ones<double>({1, 3})),
                 {0, 1, 0});
    xg::Indices m = xg::tensor({{1, 2, 3}, {4, 5, 6}});
    CHECK_VALUES(xg::view(m, 1, range(xg::none, xg::none, -2)), {6, 4});
    CHECK_VALUES(xg::with_view(m, xg::tensor({7, 8}), xg::all, 0), {7, 2, 3, 8, 5, 6});
    CHECK_ERROR(IndexError, "view: index 3 is out of range for axis 1", xg::view(m, 0, 3));
    CHECK_ERROR(IndexError, "takes at most 2", xg::view(m, 0, 0, 0));
    CHECK_ERROR(ShapeError, "with_view: values must broadcast to [2], got [3]",
                xg::with_view(std::move(m), xg::tensor({7, 8, 9}), xg::all, 0));
    // NOLINTBEGIN(bugprone-use-after-move): an error loses nothing
    CHECK_VALUES(m, {1, 2, 3, 4, 5, 6});
    CHECK_VALUES(xg::split(m, 3, 1).at(2), {3, 6});
    CHECK_VALUES(xg::split(m, {1}, -1).at(1), {2, 3, 5, 6});
    CHECK_ERROR(ShapeError, "has no 2 equal parts", xg::split(m, 2, 1));
    // NOLINTEND(bugprone-use-after-move)
}

TEST_CASE("pad, roll and diff") {
    expect_of_vars([](const auto& x) { return xg::pad(x[0], 1, 2, 1, x[1]); },
                   [](const Inputs& x) {
                       const std::int64_t n = x[0].shape[1];
                       return moved(
                           x[0], n + 3, [n](std::int64_t j) { return j < n + 2 ? j - 2 : -1; },
                           x[1].values[0]);
                   },
                   {{{2, 5, 3}, {}}, {{2, 0}, {}}, {{0, 4}, {}}});
    for (const int shift : {-7, 0, 2}) {
        expect_of_vars([shift](const auto& x) { return xg::roll(x[0], shift, 1); },
                       [shift](const Inputs& x) {
                           const std::int64_t n = x[0].shape[1];
                           return moved(x[0], n,
                                        [&](std::int64_t j) { return (j - shift + 7 * n) % n; });
                       },
                       blocks);
    }
    CHECK_VALUES(xg::diff(xg::tensor({{1.0, 4.0, 9.0}, {0.0, 1.0, 0.0}}), -1), {3, 5, 1, -1});
    CHECK_VALUES(xg::pad(xg::tensor({1, 2}), 0, 1, 0), {0, 1, 2});
    CHECK_ERROR(ShapeError, "pad: before and after", xg::pad(vec({1}), 0, -1, 0));
}

TEST_CASE("linear_scan and cumprod") {
    const auto scanned = [](const Plain& a, const Plain& b, double start) {
        return tabulate(broadcast(a.shape, b.shape), [&](const Dims& i) {
            double h = start;
            for (std::int64_t t = 0; t <= i[1]; ++t) {
                h = a(with(i, 1, t)) * h + b(with(i, 1, t));
            }
            return h;
        });
    };
    expect_of_vars([](const auto& x) { return xg::linear_scan(x[0], x[1], 1); },
                   [&](const Inputs& x) { return scanned(x[0], x[1], 0); },
                   {{{2, 5, 3}, {2, 5, 3}}, {{}, {2, 6}}, {{2, 4, 1}, {3}}, {{2, 0}, {1}}});
    expect_of_vars([](const auto& x) { return xg::cumprod(x[0], 1); },
                   [&](const Inputs& x) { return scanned(x[0], {{}, {0}}, 1); }, blocks);
    const xg::Var<double> x = leaf({2, 0, 3, 0});
    xg::backward(xg::sum(xg::cumprod(x, 0)));
    CHECK_VALUES(x.grad(), {1, 8, 0, 0});
    CHECK_VALUES(xg::cumprod(vec({inf, 2}), 0), {inf, inf});
    CHECK_VALUES(xg::linear_scan(0.5, vec({4, 0, 1}), 0), {4, 2, 2});
}

TEST_CASE("argmin, argsort, topk, take_along_axis and one_hot") {
    const xg::Tensor<double> x =
        xg::tensor({{3.0, qnan, 1.0, 3.0, 1.0}, {5.0, 4.0, -inf, 0.0, 4.0}});
    CHECK_VALUES(xg::argmin(x, 1), {1, 2});
    CHECK_VALUES(xg::argmin(x, 0), {0, 0, 1, 1, 0});
    CHECK_VALUES(xg::argsort(x, -1), {2, 4, 0, 3, 1, 2, 3, 1, 4, 0});
    CHECK_VALUES(xg::argsort(x, 0), {0, 1, 1, 1, 0, 1, 0, 0, 0, 1});
    CHECK_VALUES(xg::sort(xg::tensor({3, 1, 2}), 0), {1, 2, 3});
    const auto [values, indices] = xg::topk(x, 2, 1);
    CHECK_VALUES(values, {qnan, 3, 5, 4});
    CHECK_VALUES(indices, {1, 0, 0, 1});
    CHECK_ERROR(ShapeError, "topk: k must be in [0, 5], got 6", xg::topk(x, 6, 1));

    expect_of_vars([](const auto& a) { return xg::topk(a[0], 2, 1).values; },
                   [](const Inputs& a) {
                       return tabulate(with(a[0].shape, 1, 2), [&](const Dims& i) {
                           Values line;
                           for (std::int64_t j = 0; j < a[0].shape[1]; ++j) {
                               line.push_back(a[0](with(i, 1, j)));
                           }
                           std::sort(line.rbegin(), line.rend());
                           return line[i[1]];
                       });
                   },
                   {{{2, 5, 3}}, {{0, 4}}});
    const Plain picks{{1, 2, 3}, {1, 0, 1, 3, 3, 1}};
    expect_of_vars(
        [](const auto& a) {
            return xg::take_along_axis(a[0], xg::tensor({{{1, 0, 1}, {3, 3, 1}}}), 1);
        },
        [&](const Inputs& a) {
            return tabulate({2, 2, 3}, [&](const Dims& i) {
                return a[0](with(i, 1, static_cast<std::int64_t>(picks(i))));
            });
        },
        {{{2, 4, 3}}, {{2, 4, 1}}});
    CHECK_ERROR(ShapeError, "must have the rank of", xg::take_along_axis(x, xg::tensor({0}), 1));
    CHECK_ERROR(IndexError, "got 5", xg::take_along_axis(x, xg::tensor({{5}}), 1));
    CHECK_VALUES(xg::one_hot<float>(xg::tensor({2, 0}), 3), {0, 0, 1, 1, 0, 0});
    CHECK_ERROR(IndexError, "one_hot: indices must be in [0, 2)",
                xg::one_hot<float>(xg::tensor({2}), 2));
}

TEST_CASE("cross and cdist") {
    expect_of_vars([](const auto& x) { return xg::cross(x[0], x[1]); },
                   [](const Inputs& x) {
                       return tabulate({2, 3}, [&](const Dims& i) {
                           const Dims j = with(i, 1, (i[1] + 1) % 3);
                           const Dims k = with(i, 1, (i[1] + 2) % 3);
                           return x[0](j) * x[1](k) - x[0](k) * x[1](j);
                       });
                   },
                   {{{2, 3}, {3}}});
    const xg::Var<double> points(xg::tensor({{0.0, 0.0}, {3.0, 4.0}}));
    CHECK_VALUES(xg::backward(xg::sum(xg::cdist(points, points))), {10});
    CHECK_NEAR(points.grad(), 1e-15, {-1.2, -1.6, 1.2, 1.6});
    CHECK_ERROR(ShapeError, "cross: needs two of [..., 3]", xg::cross(points, points));
    CHECK_ERROR(ShapeError, "cdist: needs", xg::cdist(points, points[0]));
}

TEST_CASE("inverse hyperbolic functions, rounding and digamma") {
    const auto each = [](double (*f)(double)) -> Reference {
        return [f](const Inputs& x) { return map(x, [f](const Values& v) { return f(v[0]); }); };
    };
    const auto expect = [&](const auto& op, double (*f)(double), Domain domain) {
        const auto on_vars = [op](const auto& x) { return op(x[0]).eval(); };
        expect_subject(subject_of_vars(1, on_vars), each(f), {{{}}, {{37}}}, {domain});
    };
    expect(OP(asinh), std::asinh, {});
    expect(OP(acosh), std::acosh, {1.2, 5});
    expect(OP(atanh), std::atanh, {-0.8, 0.8});
    expect(OP(ceil), std::ceil, {});
    expect(OP(round), std::nearbyint, {});
    const auto on_all = [&](const auto& op, double (*f)(double), const Values& at) {
        const Values want = each(f)({{{std::ssize(at)}, at}}).values;
        CHECK(difference(values_of(op(xg::constant(vec(at)))), want, 5e-16) == "");
    };
    const Values edges{0,          1e-300, -1e-9, 0.5,    1 - 1e-12, 1,
                       1 + 1e-12,  -1,     1.5,   2.5,    -3.5,      0.49999999999999994,
                       0x1p52 + 1, 1e18,   2e18,  -1e308, 1e308,     inf,
                       -inf,       qnan};
    on_all(OP(asinh), std::asinh, edges);
    // MinGW's std::acosh loses digits near 1.
    const auto exact_acosh = [](double x) {
        return x >= 1 && x < 2 ? std::log1p((x - 1) + std::sqrt((x - 1) * (x + 1))) : std::acosh(x);
    };
    on_all(OP(acosh), exact_acosh, edges);
    on_all(OP(atanh), std::atanh, edges);
    on_all(OP(ceil), std::ceil, edges);
    on_all(OP(round), std::nearbyint, edges);

    const xg::Var<double> x = leaf({1, 0.5});
    CHECK_NEAR(xg::digamma(x), 1e-14, {-std::numbers::egamma, -std::numbers::egamma - std::log(4)});
    xg::backward(xg::sum(xg::digamma(x)));
    CHECK_NEAR(x.grad(), 1e-14,
               {std::pow(std::numbers::pi, 2) / 6, std::pow(std::numbers::pi, 2) / 2});
}

}  // namespace parts
