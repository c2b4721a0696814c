// Programs whose cost is easily far above their work. Each takes one size, which the work is
// mostly proportional to, and bench/compare.py runs it at that and at ten times that.
#include "training.hpp"

namespace {

using Array = xg::Var<double>;

/// Times `loss` and its gradient with respect to one leaf.
void time_gradient(benchmark::State& state, const xg::Shape& shape,
                   const std::function<Array(const Array&)>& loss) {
    const Array x(bench::fill<double>(shape, 1));
    bench::time_training(state, [&] {
        x.zero_grad();
        return backward(loss(x)).item();
    });
}

Array sum_of(std::int64_t count, const std::function<Array(std::int64_t)>& term) {
    Array total = xg::constant(0.0);
    for (std::int64_t i = 0; i < count; ++i) {
        total += term(i);
    }
    return total;
}

void transposed_elements(benchmark::State& state, const bench::Sizes& sizes) {
    time_gradient(state, {sizes[0], 2}, [&](const Array& x) {
        return sum_of(sizes[0], [&](std::int64_t i) { return xg::transpose(x)[1][i]; });
    });
}

void flipped_elements(benchmark::State& state, const bench::Sizes& sizes) {
    time_gradient(state, {sizes[0], 2}, [&](const Array& x) {
        const Array part = xg::flip(xg::slice(x, 1, 1, 2), 0);
        return sum_of(sizes[0], [&](std::int64_t i) { return part[i][0]; });
    });
}

void shrinking_slice(benchmark::State& state, const bench::Sizes& sizes) {
    time_gradient(state, {sizes[0]}, [&](Array x) {
        return sum_of(sizes[0], [&](std::int64_t /*i*/) {
            return std::exchange(x, xg::slice(x, 0, 1, xg::none))[0];
        });
    });
}

/// x[i] = w[i] + x[i - 1] / 2.
template <bool by_index>
void fill_by_loop(benchmark::State& state, const bench::Sizes& sizes) {
    time_gradient(state, {sizes[0]}, [&](const Array& w) -> Array {
        Array x = xg::constant(xg::zeros_like(w));
        for (std::int64_t i = 0; i < sizes[0]; ++i) {
            const Array element = w[i] + x[i - 1] / 2;
            x = by_index ? xg::index_add(std::move(x), xg::Indices({1}, {i}), element, 0)
                         : xg::with_slice(std::move(x), 0, i, i + 1, element);
        }
        return xg::sum(x * x);
    });
}

void adam_setup(benchmark::State& state, const bench::Sizes& sizes) {
    std::vector<Array> leaves;
    std::generate_n(std::back_inserter(leaves), sizes[0], [] { return Array(1.0); });
    bench::time_training(state, [&] {
        return static_cast<double>(xg::optim::Adam<double>(leaves).parameters().size());
    });
}

/// Takes the same 8 rows whatever the size, so its time should not grow at all.
void strided_take(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Tensor<double> table = xg::transpose(bench::fill<double>({16, sizes[0]}, 1));
    const xg::Indices rows = xg::arange<std::int64_t>(8);
    bench::time_training(state, [&] { return xg::take(table, rows, 0)(-1, -1); });
}

template <bool transposed>
void whole_sum(benchmark::State& state, const bench::Sizes& sizes) {
    time_gradient(state, {sizes[0], 1000}, [](const Array& x) -> Array {
        return xg::sum(transposed ? xg::transpose(x) : x);
    });
}

template <bool greatest>
void short_rows(benchmark::State& state, const bench::Sizes& sizes) {
    xg::Rng rng(1);  // regular data would let the processor predict each comparison
    const xg::Tensor<double> x = xg::normal<double>({sizes[0], 4}, 0, 1, rng);
    bench::time_training(
        state, [&] { return (greatest ? xg::max(x, 1).eval() : xg::sum(x, 1).eval())(-1); });
}

/// 50 iterations on a badly conditioned quadratic.
void wide_minimize(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Tensor<double> weights = xg::exp(5 * bench::fill<double>({sizes[0]}, 1));
    const auto f = [&](const Array& x) -> Array { return xg::sum(weights * xg::square(x - 1)); };
    bench::time_training(state, [&] {
        return xg::minimize(f, xg::zeros_like(weights), {.max_iterations = 50}).value;
    });
}

/// 3 iterations on a dense fit with twice as many residuals as parameters. Its work is cubic.
void wide_least_squares(benchmark::State& state, const bench::Sizes& sizes) {
    xg::Rng rng(1);
    const xg::Tensor<double> a = xg::normal<double>({2 * sizes[0], sizes[0]}, 0, 1, rng);
    const xg::Tensor<double> y = xg::normal<double>({2 * sizes[0]}, 0, 1, rng);
    const auto f = [&](const Array& x) -> Array { return xg::matmul(a, xg::sinh(x)) - y; };
    bench::time_training(state, [&] {
        return xg::least_squares(f, xg::zeros<double>({sizes[0]}), {.max_iterations = 3}).value;
    });
}

const bench::Offer cliffs{{"transposed_elements", {6400}, transposed_elements},
                          {"flipped_elements", {6400}, flipped_elements},
                          {"shrinking_slice", {6400}, shrinking_slice},
                          {"with_slice_loop", {6400}, fill_by_loop<false>},
                          {"index_add_loop", {6400}, fill_by_loop<true>},
                          {"adam_setup", {1600}, adam_setup},
                          {"strided_take", {100000}, strided_take},
                          {"dense_sum", {4000}, whole_sum<false>},
                          {"transposed_sum", {4000}, whole_sum<true>},
                          {"row_sum", {1000000}, short_rows<false>},
                          {"row_max", {1000000}, short_rows<true>},
                          {"wide_minimize", {30000}, wide_minimize},
                          {"wide_least_squares", {120}, wide_least_squares}};

}  // namespace
