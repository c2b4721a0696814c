// The ops of networks, against the CPU.
#include "same.hpp"

using namespace test;

TEST_CASE("cuda: softmax and layer norm, by warps and by blocks") {
    const auto f = [](const auto& x) {
        const auto layer = xg::detail::real_op<xg::detail::NormalizeLayer>(1e-5);
        return layer(xg::softmax(x[0], -1) + x[0], x[1], x[2]);
    };
    expect_same(f, {{{9, 35}, {35}, {35}},
                    {{2, 1100}, {1100}, {1100}},
                    {{0, 3}, {3}, {3}},
                    {{2, 0}, {0}, {0}}});
    expect_same_again(f, {{{2, 5}, {5}, {5}}});
    CHECK_VALUES(xg::softmax(on_gpu({-inf, 800, 800}), 0), {0, 0.5, 0.5});
}

TEST_CASE("cuda: convolutions") {
    const auto grouped = [](const auto& x) {
        return xg::conv2d(x[0], x[1], x[2],
                          {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
    };
    expect_same(grouped,
                {{{3, 4, 7, 6}, {6, 2, 3, 2}, {6}},
                 {{2, 5, 5}, {2, 1, 1, 1}, {2}},
                 {{0, 4, 7, 6}, {6, 2, 3, 2}, {6}}},
                -0.5, 0.5);
    expect_same_again(grouped, {{{2, 2, 4, 3}, {2, 1, 2, 2}, {2}}});
    expect_same([](const auto& x) { return xg::conv1d(x[0], x[1], {.stride = 3}); },
                {{{2, 3, 17}, {4, 3, 2}}, {{2, 1, 5}, {1, 1, 5}}}, -0.5, 0.5);
    expect_same(
        [](const auto& x) {
            return xg::conv_transpose2d(x[0], x[1], x[2],
                                        {.stride = 2, .padding = 1, .output_padding = 1});
        },
        {{{2, 3, 4, 5}, {3, 2, 3, 3}, {2}}}, -0.5, 0.5);
}

TEST_CASE("cuda: pooling") {
    const auto f = [](const auto& x) {
        // The floor makes ties.
        const auto peaks = xg::max_pool2d(
            xg::floor(4 * x[0]) + x[0] - xg::detach(x[0]),
            {.kernel = {3, 2}, .stride = 2, .padding = 1, .dilation = {1, 2}, .ceil_mode = true});
        return xg::avg_pool2d(peaks, {.kernel = 3,
                                      .stride = 2,
                                      .padding = 1,
                                      .ceil_mode = true,
                                      .count_include_pad = false});
    };
    expect_same(f, {{{2, 3, 9, 8}}, {{0, 3, 9, 8}}});
    expect_same(
        [](const auto& x) {
            return xg::avg_pool1d(xg::max_pool1d(x[0], {.kernel = 2}),
                                  {.kernel = 3, .stride = 1, .padding = 1});
        },
        {{{3, 11}}});
    expect_same_again(
        [](const auto& x) {
            return xg::avg_pool2d(xg::max_pool2d(x[0], {.kernel = 2, .stride = 1}), {.kernel = 2});
        },
        {{{2, 5, 5}}});
    CHECK_VALUES(xg::max_pool1d(xg::reshape(on_gpu({qnan, 1, -inf, -inf}), {1, 4}), {.kernel = 2}),
                 {qnan, -inf});
}

TEST_CASE("cuda: attention") {
    const auto masked = [](const auto& x) {
        return xg::attention(x[0], x[1], x[2], x[3], {.causal = true});
    };
    expect_same(masked, {{{2, 3, 4, 5}, {2, 3, 6, 5}, {2, 3, 6, 2}, {2, 1, 1, 6}},
                         {{2, 3, 4, 5}, {3, 6, 5}, {2, 1, 6, 2}, {4, 6}},
                         {{1, 1}, {40, 1}, {40, 1}, {}},
                         {{4, 0}, {6, 0}, {6, 2}, {4, 1}},
                         {{4, 5}, {0, 5}, {0, 2}, {}}});
    expect_same_again(masked, {{{2, 3, 2}, {2, 4, 2}, {4, 3}, {4}}});
    const auto in_heads = [](const auto& x) {
        return xg::detail::real_op<xg::detail::Attention>(xg::AttentionOptions{.scale = 0.7}, 3)(
            x[0], x[1], x[2], x[3]);
    };
    expect_same(in_heads,
                {{{2, 4, 6}, {2, 5, 6}, {2, 5, 3}, {3, 4, 5}}, {{1, 6}, {5, 6}, {5, 9}, {5}}});
    const auto x = xg::reshape(on_gpu({1, 2}), {2, 1});
    CHECK_VALUES(xg::attention(x, x, x, xg::reshape(on_gpu({-inf, -inf, -inf, 0}), {2, 2})),
                 {0, 2});
}

TEST_CASE("cuda: both GRUs, dense and ragged") {
    const auto both = [](const auto& input, const auto& x) {
        using xg::detail::rows_of;
        return xg::stack({rows_of(xg::gru(input, x[1], x[2], x[3], x[4])),
                          rows_of(xg::gru_reset_after(input, x[1], x[2], x[3], x[4], x[5]))},
                         0);
    };
    const auto shapes = [](const xg::Shape& x, int batch, int n) {
        return Shapes{x, {batch, n}, {x[-1], 3 * n}, {n, 3 * n}, {3 * n}, {3 * n}};
    };
    expect_same([&](const auto& x) { return both(x[0], x); },
                {shapes({4, 9, 3}, 9, 31), shapes({3, 1, 1}, 1, 1), shapes({0, 2, 3}, 2, 2)}, -0.4,
                0.4);
    expect_same(
        [&](const auto& x) { return both(xg::Ragged(x[0], xg::Offsets({0, 2, 2, 7, 8})), x); },
        {shapes({8, 3}, 4, 5)}, -0.4, 0.4);
}

// Each shape runs four times, on other values: the later runs replay the steps as a graph.
TEST_CASE("cuda: the LSTM, dense and ragged") {
    const auto lstm = [](const auto& input, const auto& x) {
        const auto [y, last] = xg::detail::run_recurrence<2>(
            {.kind = xg::detail::CellKind::lstm, .reversed = true}, input, xg::transpose(x[2]),
            xg::transpose(x[3]), x[4], x[5], x[1]);
        return xg::concat({xg::reshape(y, {-1}), xg::reshape(last, {-1})});
    };
    const auto shapes = [](const xg::Shape& x, int batch, int n) {
        return Shapes{x, {batch, 2 * n}, {4 * n, x[-1]}, {4 * n, n}, {4 * n}, {4 * n}};
    };
    const auto dense = [&](const auto& x) { return lstm(x[0], x); };
    const auto ragged = [&](const auto& x) {
        return lstm(xg::Ragged(x[0], xg::Offsets({0, 2, 2, 7, 8})), x);
    };
    for (const double bound : {0.4, 0.3}) {
        expect_same(dense, {shapes({5, 3, 2}, 3, 7), shapes({4, 1, 1}, 1, 1)}, -bound, bound);
        expect_same(ragged, {shapes({8, 3}, 4, 5)}, -bound, bound);
    }
    expect_same_again(dense, {shapes({2, 2, 2}, 2, 2)});
}

TEST_CASE("cuda: dropout draws Philox's numbers") {
    const auto mask = [](double p) {
        const auto kept = xg::zeros<float, xg::Cuda>({4});
        xg::detail::cuda::Math<float>::draw_mask(0, p, 4, const_cast<float*>(xg::cuda_data(kept)));
        return kept;
    };
    // The published words for a key and a counter of 0.
    const std::array<double, 4> words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    for (std::size_t i = 0; i < words.size(); ++i) {
        CHECK(mask(words[i] * 0x1p-32)(i) == 1);
        CHECK(mask((words[i] + 1) * 0x1p-32)(i) == 0);
    }

    xg::Rng rng;
    xg::Rng same;
    const xg::Var<float, xg::Cuda> x(xg::ones<float, xg::Cuda>({10001}));
    const auto first = xg::nn::dropout(x, 0.75, rng);
    CHECK(std::abs(xg::mean(first).item() - 1) < 0.06);  // 3.5 standard errors
    CHECK(values_of(xg::nn::dropout(x, 0.75, same)) == values_of(first));
    CHECK(std::abs(xg::mean(first * xg::nn::dropout(x, 0.75, rng)).item() - 1) < 0.14);
    xg::backward(xg::sum(first));
    CHECK(values_of(x.grad()) == values_of(first));
    CHECK(xg::max(xg::nn::dropout(x, 1, rng)).item() == 0);
}

TEST_CASE("cuda: clipping many gradients, and huge ones") {
    std::vector<xg::Var<double, xg::Cuda>> leaves;
    for (int size = 0; size < 70; ++size) {
        leaves.emplace_back(xg::ones<double, xg::Cuda>({size}));
        xg::backward(leaves.back(), xg::full<double, xg::Cuda>({size}, 2));
    }
    const double norm = 2 * std::sqrt(69 * 35);
    CHECK(xg::optim::clip_grad_norm(leaves, 1) == norm);
    CHECK_NEAR(xg::slice(leaves[69].grad(), 0, 68, 69), 1e-7, {2 / norm});
    xg::backward(leaves[4], xg::full<double, xg::Cuda>({4}, 1e200));
    CHECK(std::abs(xg::optim::clip_grad_norm(leaves, 1) / 2e200 - 1) < 1e-14);
}
