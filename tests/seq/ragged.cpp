// Offsets, Ragged, and the ops that act row by row.
#include "support/expect.hpp"

#include <list>

using namespace test;

TEST_CASE("offsets come from any integer range, or from lengths") {
    const xg::Offsets offsets({0, 3, 3, 5});
    CHECK(offsets.sequences() == 3);
    CHECK(offsets.rows() == 5);
    CHECK(offsets.longest() == 3);
    CHECK(offsets[1] == 3);
    CHECK(offsets.length(-1) == 2);
    CHECK((offsets == xg::Offsets(std::list<std::uint8_t>{0, 3, 3, 5})));
    CHECK((offsets == xg::Offsets(xt::xarray<int>{0, 3, 3, 5})));
    CHECK((offsets == xg::Offsets(xg::Indices({4}, {0, 3, 3, 5}))));
    CHECK((offsets == xg::Offsets::from_lengths({3, 0, 2})));
    CHECK((offsets == xg::Offsets::from_lengths(std::vector<std::size_t>{3, 0, 2})));
    CHECK((offsets == xg::Offsets::from_lengths(xg::Indices({3}, {3, 0, 2}))));
    CHECK_FALSE((offsets == xg::Offsets({0, 3, 5})));
    CHECK(xg::Offsets({0}).sequences() == 0);
    CHECK_VALUES(xg::Ragged(vec({1, 2, 3, 4, 5}) * 2, offsets)[2], {8, 10});

    std::array<std::int64_t, 2> host{0, 2};
    const xg::Offsets borrowed(xg::borrow(host.data(), {2}));
    host[1] = 9;
    CHECK(borrowed[1] == 2);
}

TEST_CASE("bad offsets name the position") {
    CHECK_ERROR(ShapeError, "a 0 at position 0, got none", xg::Offsets(std::vector<int>{}));
    CHECK_ERROR(ShapeError, "a 0 at position 0, got 1", xg::Offsets({1, 2}));
    CHECK_ERROR(ShapeError, "got 1 at position 2 after 2", xg::Offsets({0, 2, 1, 3}));
    CHECK_ERROR(ShapeError, "row count, 3, got 2 at position 2",
                xg::Ragged(vec({1, 2, 3}), xg::Offsets({0, 1, 2})));
    CHECK_ERROR(ShapeError, "got -1 at position 1", xg::Offsets::from_lengths({2, -1}));
    CHECK_ERROR(ShapeError, "overflow", xg::Offsets::from_lengths({SIZE_MAX}));
    CHECK_ERROR(ShapeError, "[sequences + 1]", xg::Offsets(xg::Indices({1, 2}, {0, 1})));
    CHECK_ERROR(ShapeError, "[rows, ...]",
                xg::Ragged(xg::Tensor<double>(1.0), xg::Offsets({0, 1})));
    CHECK_ERROR(ShapeError, "features",
                xg::linear(xg::Ragged(vec({1, 2}), xg::Offsets({0, 2})), xg::eye<double>(2)));
}

TEST_CASE("ragged linear matches a plain loop") {
    const xg::Offsets offsets = GENERATE(xg::Offsets({0, 1, 3}), xg::Offsets({0, 3, 4, 5}));
    const int in = GENERATE(2, 9);
    const int out = GENERATE(3, 5);
    const bool biased = GENERATE(false, true);
    const int rows = static_cast<int>(offsets.rows());
    const auto ramp = [](const xg::Shape& shape, double slope) {
        return xg::Var<float>(xg::reshape(slope * xg::arange<float>(shape.elements()), shape));
    };
    const auto x = ramp({rows, in}, 0.125);
    const auto w = ramp({out, in}, 0.5);
    const auto b = ramp({out}, 0.5);
    const xg::Ragged seqs(x, offsets);
    const auto y = biased ? xg::linear(seqs, w, b) : xg::linear(seqs, w);
    xg::backward(xg::sum(y.values()));

    Values want;
    Values dx(x.size());
    Values dw(w.size());
    for (int row = 0; row < rows; ++row) {
        for (int o = 0; o < out; ++o) {
            want.push_back(biased ? 0.5 * o : 0);
            for (int i = 0; i < in; ++i) {
                want.back() += 0.125 * (row * in + i) * 0.5 * (o * in + i);
                dx[row * in + i] += 0.5 * (o * in + i);
                dw[o * in + i] += 0.125 * (row * in + i);
            }
        }
    }
    CHECK((y.offsets() == offsets));
    CHECK(difference(values_of(y.values()), want, 1e-5) == "");
    CHECK(difference(values_of(x.grad()), dx, 1e-5) == "");
    CHECK(difference(values_of(w.grad()), dw, 1e-5) == "");
    CHECK(values_of(b.grad()) == Values(out, biased ? rows : 0));
}

TEST_CASE("layers and per-sample ops take the rows of a Ragged") {
    xg::Rng rng;
    const xg::nn::Embedding<double> embedding(3, 2, rng);
    embedding.parameters()[0].set_value(xg::reshape(xg::arange<double>(6), {3, 2}));
    const xg::Offsets offsets({0, 0, 2, 3});
    const auto rows = embedding(xg::Ragged(xg::Indices({3}, {2, 0, 2}), offsets));
    CHECK_VALUES(xg::sum_per_sample(rows).values(), {9, 1, 9});
    CHECK_VALUES(xg::diag_times(vec({1, 2}), rows).values(), {4, 10, 0, 2, 4, 10});
    CHECK_VALUES(xg::mean_var_normalize(rows, vec({4, 5}), 2).values(), {0, 0, -8, -8, 0, 0});
    const xg::nn::Linear<double> linear(2, 4, rng);
    CHECK(values_of(linear(rows).values()) == values_of(linear(rows.values())));
    xg::backward(xg::sum(rows.values()));
    CHECK_VALUES(embedding.parameters()[0].grad(), {1, 1, 0, 0, 2, 2});
    CHECK_ERROR(IndexError, "got 3 at position 1",
                embedding(xg::Ragged(xg::Indices({3}, {2, 3, 2}), offsets)));
}
