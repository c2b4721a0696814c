// Loops over the parts of an array: chains of views, and updates. Memory is checked here, and time
// by the benchmarks in bench/cliffs.cpp.
#include "support/expect.hpp"

using namespace test;

namespace {

using Part = xg::Var<double>;

std::size_t peak_of(const std::function<void()>& f) {
    xg::reset_peak_memory();
    const std::size_t before = xg::memory_stats().live_bytes;
    f();
    return xg::memory_stats().peak_bytes - before;
}

/// x[i] = w[i] + x[i - 1] / 2, by one of four ways to write an element.
Part filled_by_loop(const Part& w, int way) {
    Part x = xg::constant(xg::zeros<double>(w.shape()));
    for (std::int64_t i = 0; i < w.shape(0); ++i) {
        const Part element = w[i] + x[i - 1] / 2;
        const xg::Indices at({1}, {i});
        x = way == 0   ? xg::with_slice(x, 0, i, i + 1, element)
            : way == 1 ? xg::with_slice(std::move(x), 0, i, i + 1, element)
            : way == 2 ? xg::index_add(x, at, element, 0)
                       : xg::index_add(std::move(x), at, element, 0);
    }
    return x;
}

}  // namespace

TEST_CASE("views of views send gradients to the right elements") {
    const xg::Tensor<double> places = xg::reshape(xg::arange<double>(120), {4, 5, 6});
    xg::Rng rng(3);
    const auto below = [&](std::int64_t n) { return xg::permutation(n, rng)(0); };
    for (int program = 0; program < 300; ++program) {
        const Part x(places);
        Part view = x;
        Values want(120);
        Part loss = xg::constant(0.0);
        for (int step = 0; step < 6 && view.rank() > 0; ++step) {
            const std::int64_t axis = below(static_cast<std::int64_t>(view.rank()));
            const std::int64_t kind = below(6);
            view =
                kind == 0   ? xg::transpose(view)
                : kind == 1 ? xg::flip(view, axis)
                : kind == 2 ? xg::slice(view, axis, below(view.shape(axis)), xg::none, 1 + below(2))
                : kind == 3 ? xg::reshape(view, {view.shape(axis), -1})
                : kind == 4
                    ? view[below(view.shape(0))]
                    : xg::slice(xg::broadcast_to(view, view.shape()), axis, xg::none, xg::none, -2);
            // Each element's value is its place in x.
            const xg::Tensor<double> weights =
                xg::reshape(xg::arange<double>(view.size()), view.shape());
            const Values seen = values_of(view);
            for (std::size_t i = 0; i < seen.size(); ++i) {
                want[static_cast<std::size_t>(seen[i])] += static_cast<double>(i);
            }
            loss += xg::sum(view * weights);
        }
        xg::backward(loss);
        CAPTURE(program);
        CHECK(values_of(x.grad()) == want);
    }
}

TEST_CASE("a statement that keeps its costly result has the gradient of one that does not") {
    // Around the least and the most that are kept, with a tail, and in both orders of the axes.
    const std::int64_t rows = GENERATE(31, 33, 1985, 1987);
    const bool transposed = GENERATE(false, true);
    const Part leaf(wave(1, transposed ? xg::Shape{33, rows} : xg::Shape{rows, 33}));
    const Part x = transposed ? xg::transpose(leaf) : leaf;
    const Part k(wave(2, {33}));
    const xg::Tensor<double> slope = 1 - xg::square(xg::tanh(x.value() * k.value()));
    const auto expect = [&](const Part& y, const xg::Tensor<double>& weights) {
        const auto [by_x, by_k] = xg::grad(xg::sum(y * weights), x, k);
        CHECK(xg::allclose(by_x, weights * slope * k.value(), 1e-12, 1e-12));
        CHECK(xg::allclose(by_k, xg::sum(weights * slope * x.value(), 0), 1e-12, 1e-12));
    };
    const Part y = xg::tanh(x * k);
    xg::Tensor<double> copy = y.value();
    copy *= 0;  // which must not reach what the node has kept
    expect(y, wave(3, {rows, 33}));
    expect(xg::sum(xg::tanh(x * k), 1, xg::keep_dims), wave(4, {rows, 1}));
}

TEST_CASE("many statements on one array do not each keep a result") {
    const Part x(wave(1, {64, 64}));
    CHECK(peak_of([&] {
              std::vector<Part> sums(100);
              for (std::size_t i = 0; i < sums.size(); ++i) {
                  sums[i] = xg::sum(xg::tanh(xg::transpose(x) * i), 0);
              }
          }) < 20 * x.size() * sizeof(double));
}

TEST_CASE("loops over the elements of views") {
    constexpr std::int64_t n = 300;
    const Part x(xg::ones<double>({n, 2}));
    Part total = xg::constant(0.0);
    Part rest = x;
    for (std::int64_t i = 0; i < n; ++i) {
        total += i * xg::transpose(x)[1][i] + rest[0][0];
        rest = xg::slice(rest, 0, 1, xg::none);
    }
    xg::backward(total);
    CHECK(values_of(xg::transpose(x.grad())[0]) == Values(n, 1));
    CHECK(values_of(xg::transpose(x.grad())[1]) == values_of(xg::arange<double>(n)));
}

TEST_CASE("filling an array in a loop has the right gradient, in linear memory") {
    const int way = GENERATE(0, 1, 2, 3);
    const auto peak = [&](std::int64_t n) {
        const Part w(wave(1, {n}));
        const std::size_t bytes =
            peak_of([&] { xg::backward(xg::sum(xg::square(filled_by_loop(w, way)))); });
        Values x = values_of(w);
        for (std::int64_t i = 1; i < n; ++i) {
            x[i] += x[i - 1] / 2;
        }
        Values want(n + 1);
        for (std::int64_t i = n; i-- > 0;) {
            want[i] = 2 * x[i] + want[i + 1] / 2;
        }
        want.pop_back();
        CHECK(difference(values_of(w.grad()), want, 1e-13, 1) == "");
        return bytes;
    };
    CHECK(peak(1600) < 5 * peak(400));
}

TEST_CASE("an update reuses the array that is moved in, unless something else holds it") {
    xg::Tensor<double> x = vec({1, 2, 3});
    const double* const memory = x.mutable_data().data();
    x = xg::with_slice(std::move(x), 0, 0, 1, 5);
    x = xg::index_add(std::move(x), xg::Indices({2}, {1, 1}), 1, 0);
    CHECK(x.mutable_data().data() == memory);

    const xg::Tensor<double> copy = x;
    const xg::Tensor<double> reversed = xg::flip(x, 0);
    x = xg::with_slice(std::move(x), 0, 0, 3, reversed);
    CHECK_VALUES(x, {3, 4, 5});
    CHECK_VALUES(copy, {5, 4, 3});

    // An error leaves it as it was.
    CHECK_ERROR(IndexError, "index_add",
                xg::index_add(std::move(x), xg::Indices({2}, {0, 3}), 1, 0));
    CHECK_VALUES(x, {3, 4, 5});  // NOLINT(bugprone-use-after-move)

    // A pending backward keeps the version that it read.
    const Part w = leaf({1, 2});
    Part y = w * 3;
    const Part before = xg::sum(y * y);
    y = xg::with_slice(std::move(y), 0, 0, 1, w[1]);
    xg::backward(before + xg::sum(y));
    CHECK_VALUES(w.grad(), {18, 40});

    Part handle = w;
    const Part changed = xg::with_slice(std::move(handle), 0, 0, 1, 9);
    CHECK_VALUES(changed, {9, 2});
    CHECK_VALUES(w, {1, 2});
}

TEST_CASE("take reads only its rows of a strided table") {
    const Part table(wave(1, {8, 50000}));
    const xg::Indices picks({3}, {7, 49999, 7});
    xg::backward(xg::sum(table));  // the gradient's memory is not counted below
    CHECK(peak_of([&] {
              const Part rows = xg::take(xg::transpose(table), picks, 0);
              CHECK(values_of(rows[1]) == values_of(xg::transpose(table)[-1]));
              xg::backward(xg::sum(rows));
          }) < table.size() * std::int64_t{sizeof(double)} / 20);
    CHECK_VALUES(xg::slice(table.grad()[5], 0, 6, 9), {1, 3, 1});
}
