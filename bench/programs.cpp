// Array programs as users write them. programs.py has their twins in JAX, and names their sizes.
#include "training.hpp"

namespace {

using bench::fill;
using bench::Sizes;
using bench::time_loss;
using Doubles = xg::Var<double>;
using Floats = xg::Var<float>;

void kmeans(benchmark::State& state, const Sizes& sizes) {
    const Doubles centres(fill<double>({sizes[1], sizes[2]}, 1));
    const xg::Tensor<double> points = fill<double>({sizes[0], sizes[2]}, 2);
    time_loss<double>(state, {centres}, [&] {
        const Doubles distances = xg::sum(xg::square(xg::expand_dims(points, 1) - centres), 2);
        return xg::sum(xg::min(distances, 1));
    });
}

void mixture(benchmark::State& state, const Sizes& sizes) {
    const Doubles logits(fill<double>({sizes[1]}, 1));
    const Doubles means(fill<double>({sizes[1], sizes[2]}, 2));
    const Doubles log_widths(fill<double>({sizes[1], sizes[2]}, 3, 0.3));
    const xg::Tensor<double> points = fill<double>({sizes[0], sizes[2]}, 4);
    time_loss<double>(state, {logits, means, log_widths}, [&] {
        const auto z = (xg::expand_dims(points, 1) - means) * xg::exp(-log_widths);
        const Doubles parts = xg::sum(-0.5 * xg::square(z) - log_widths, 2);
        return -xg::sum(xg::logsumexp(parts + xg::log_softmax(logits, 0), 1));
    });
}

void stencil(benchmark::State& state, const Sizes& sizes) {
    const std::int64_t n = sizes[0];
    const Doubles start(fill<double>({n, n}, 1));
    const Doubles rate(0.2);
    time_loss<double>(state, {start, rate}, [&] {
        Doubles u = start;
        for (std::int64_t step = 0; step < sizes[1]; ++step) {
            const auto at = [&](int i, int j) {
                return xg::slice(xg::slice(u, 0, 1 + i, n - 1 + i), 1, 1 + j, n - 1 + j);
            };
            const Doubles inner =
                at(0, 0) + rate * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1) - 4 * at(0, 0));
            u = xg::with_slice(u, 0, 1, -1,
                               xg::with_slice(xg::slice(u, 0, 1, -1), 1, 1, -1, inner));
        }
        return xg::sum(xg::square(u));
    });
}

void bodies(benchmark::State& state, const Sizes& sizes) {
    const Doubles x(fill<double>({sizes[0], 3}, 1, 5));
    const xg::Tensor<double> mass = fill<double>({sizes[0]}, 2) + 2;
    time_loss<double>(state, {x}, [&] {
        const Doubles squares = xg::sum(xg::square(xg::expand_dims(x, 1) - x), 2);
        return -0.5 * xg::sum(xg::expand_dims(mass, 1) * mass * xg::rsqrt(squares + 0.01));
    });
}

void polynomial(benchmark::State& state, const Sizes& sizes) {
    const Doubles c(fill<double>({sizes[1] + 1}, 1));
    const xg::Tensor<double> t = fill<double>({sizes[0]}, 2);
    const xg::Tensor<double> y = fill<double>({sizes[0]}, 3);
    time_loss<double>(state, {c}, [&] {
        Doubles p = c[0];
        for (std::int64_t k = 1; k <= sizes[1]; ++k) {
            p = p * t + c[k];
        }
        return xg::mean(xg::square(p - y));
    });
}

void attention(benchmark::State& state, const Sizes& sizes) {
    const Floats q(fill<float>(sizes, 1));
    const Floats k(fill<float>(sizes, 2));
    const Floats v(fill<float>(sizes, 3));
    time_loss<float>(state, {q, k, v}, [&] {
        const Floats scores = xg::matmul(q, xg::transpose(k, {0, 2, 1}));
        return xg::sum(xg::square(xg::matmul(xg::softmax(scores / std::sqrt(sizes[2]), -1), v)));
    });
}

void denoising(benchmark::State& state, const Sizes& sizes) {
    const Floats u(fill<float>({sizes[0], sizes[0]}, 1));
    const xg::Tensor<float> noisy = fill<float>({sizes[0], sizes[0]}, 2);
    time_loss<float>(state, {u}, [&] {
        const Floats top = xg::slice(u, 0, xg::none, -1);
        const Floats here = xg::slice(top, 1, xg::none, -1);
        const auto across = xg::slice(top, 1, 1, xg::none) - here;
        const auto down = xg::slice(xg::slice(u, 0, 1, xg::none), 1, xg::none, -1) - here;
        return xg::sum(xg::square(u - noisy)) +
               0.1 * xg::sum(xg::sqrt(xg::square(across) + xg::square(down) + 1e-3));
    });
}

void kriging(benchmark::State& state, const Sizes& sizes) {
    const Doubles logs(fill<double>({3}, 1, 0.5));
    const xg::Tensor<double> t = fill<double>({sizes[0]}, 2, 5);
    const xg::Tensor<double> y = fill<double>({sizes[0]}, 3);
    const xg::Tensor<double> squares = xg::square(xg::expand_dims(t, 1) - t);
    const xg::Tensor<double> identity = xg::eye<double>(sizes[0]);
    time_loss<double>(state, {logs}, [&] {
        const Doubles p = xg::exp(logs);
        const Doubles root = xg::cholesky(p[0] * xg::exp(-p[1] * squares) + p[2] * identity);
        return 0.5 * xg::dot(y, xg::cholesky_solve(root, y)) + xg::sum(xg::log(xg::diag(root)));
    });
}

void markov(benchmark::State& state, const Sizes& sizes) {
    const std::int64_t k = sizes[1];
    const xg::Tensor<double> y = fill<double>({sizes[0], 1}, 2);
    const auto loss = [&](const Doubles& p) {
        const Doubles moves = xg::softmax(xg::slice(p, 0, 1, xg::none), 1);
        const Doubles likelihoods = xg::exp(-0.5 * xg::square(y - p[0]));
        Doubles belief = xg::constant(xg::full<double>({k}, 1.0 / static_cast<double>(k)));
        Doubles total = xg::constant(0.0);
        for (std::int64_t t = 0; t < sizes[0]; ++t) {
            const Doubles joint = xg::matmul(belief, moves) * likelihoods[t];
            const Doubles evidence = xg::sum(joint);
            belief = joint / evidence;
            total -= xg::log(evidence);
        }
        return total;
    };
    bench::time_compiled(state, loss, fill<double>({k + 1, k}, 1));
}

void ratings(benchmark::State& state, const Sizes& sizes) {
    const Floats users(fill<float>({sizes[1], sizes[2]}, 1, 0.3));
    const Floats items(fill<float>({sizes[1], sizes[2]}, 2, 0.3));
    const xg::Indices who(xt::arange(sizes[0]) * 7919 % sizes[1]);
    const xg::Indices what(xt::arange(sizes[0]) * 104729 / 13 % sizes[1]);
    const xg::Tensor<float> stars = fill<float>({sizes[0]}, 3);
    time_loss<float>(state, {users, items}, [&] {
        const Floats guesses = xg::sum(xg::take(users, who, 0) * xg::take(items, what, 0), 1);
        return xg::mean(xg::square(guesses - stars));
    });
}

void counts(benchmark::State& state, const Sizes& sizes) {
    const Doubles w(fill<double>({sizes[1]}, 1, 0.3));
    const Doubles log_shape(0.5);
    const xg::Tensor<double> x = fill<double>(sizes, 2);
    const xg::Tensor<double> y = xg::floor(4 * fill<double>({sizes[0]}, 3) + 4);
    time_loss<double>(state, {w, log_shape}, [&] {
        const Doubles eta = xg::matmul(x, w);
        const Doubles r = xg::exp(log_shape);
        return -xg::sum(xg::lgamma(y + r) - xg::lgamma(r) + r * log_shape + y * eta -
                        (y + r) * xg::log(r + xg::exp(eta)));
    });
}

const bench::Offer programs{
    {"kmeans", {10000, 10, 8}, kmeans},     {"mixture", {5000, 8, 4}, mixture},
    {"stencil", {128, 20}, stencil},        {"bodies", {256}, bodies},
    {"polynomial", {10000, 8}, polynomial}, {"attention", {8, 128, 32}, attention},
    {"denoising", {256}, denoising},        {"kriging", {128}, kriging},
    {"markov", {200, 8}, markov},           {"ratings", {20000, 1000, 16}, ratings},
    {"counts", {10000, 8}, counts}};

}  // namespace
