// The two GRU functions.
#include "support/expect_op.hpp"
#include "support/files.hpp"

#include <cmath>

using namespace test;

namespace {

/// One step for one sequence. The inputs are x, h0, wx, wh and one or two biases.
Values plain_step(const Inputs& in, const double* x, const Values& h) {
    const std::size_t n = h.size();
    const bool after = in.size() == 6;
    const auto times = [&](const double* row, const Plain& w, std::size_t col) {
        double sum = 0;
        for (std::int64_t k = 0; k < w.shape[0]; ++k) {
            sum += row[k] * w.values[k * 3 * n + col];
        }
        return sum;
    };
    const auto from_x = [&](std::size_t col) { return times(x, in[2], col) + in[4].values[col]; };
    const auto from_h = [&](const Values& state, std::size_t col) {
        return times(state.data(), in[3], col) + (after ? in[5].values[col] : 0);
    };
    const auto gate = [&](std::size_t col) {
        return 1 / (1 + std::exp(-from_x(col) - from_h(h, col)));
    };
    Values reset(n);
    Values next(n);
    for (std::size_t j = 0; j < n; ++j) {
        reset[j] = gate(j) * h[j];
    }
    for (std::size_t j = 0; j < n; ++j) {
        const double c = std::tanh(from_x(2 * n + j) + (after ? gate(j) * from_h(h, 2 * n + j)
                                                              : from_h(reset, 2 * n + j)));
        next[j] = gate(n + j) * h[j] + (1 - gate(n + j)) * c;
    }
    return next;
}

/// `offsets` is empty for dense x.
Reference plain_gru(const Dims& offsets) {
    return [offsets](const Inputs& in) {
        const std::int64_t batch = in[1].shape[0];
        const std::int64_t n = in[1].shape[1];
        Plain y = tabulate(with(in[0].shape, in[0].shape.size() - 1, n),
                           [](const Dims& /*i*/) { return 0; });
        for (std::int64_t i = 0; i < batch; ++i) {
            Values h(in[1].values.begin() + i * n, in[1].values.begin() + (i + 1) * n);
            for (std::int64_t t = 0;
                 t < (offsets.empty() ? in[0].shape[0] : offsets[i + 1] - offsets[i]); ++t) {
                const std::int64_t row = offsets.empty() ? t * batch + i : offsets[i] + t;
                h = plain_step(in, in[0].values.data() + row * in[0].shape.back(), h);
                std::copy(h.begin(), h.end(), y.values.begin() + row * n);
            }
        }
        return y;
    };
}

void expect_gru(bool after, const Dims& x, std::int64_t batch, std::int64_t n,
                const Dims& offsets = {}) {
    const auto call = [=](const auto& v) {
        const auto on = [&](const auto& input) {
            return after ? xg::gru_reset_after(input, v[1], v[2], v[3], v[4], v[5])
                         : xg::gru(input, v[1], v[2], v[3], v[4]);
        };
        return offsets.empty() ? on(v[0]) : on(xg::Ragged(v[0], xg::Offsets(offsets))).values();
    };
    Case shapes{x, {batch, n}, {x.back(), 3 * n}, {n, 3 * n}, {3 * n}, {3 * n}};
    shapes.resize(after ? 6 : 5);
    Subject subject = subject_of_vars(shapes.size(), call);
    expect_subject(subject, plain_gru(offsets), {shapes},
                   std::vector<Domain>(6, {-0.5, 0.5, 0x1p-17}));
}

}  // namespace

TEST_CASE("gru and gru_reset_after, dense and ragged", "[slow]") {
    const bool after = GENERATE(false, true);
    CAPTURE(after);
    expect_gru(after, {1, 1, 1}, 1, 1);
    expect_gru(after, {3, 15, 2}, 15, 5);
    expect_gru(after, {2, 3, 5}, 3, 16);
    expect_gru(after, {2, 1, 3}, 1, 65);
    expect_gru(after, {0, 2, 3}, 2, 4);
    expect_gru(after, {2, 0, 3}, 0, 4);
    expect_gru(after, {2, 2, 0}, 2, 3);
    expect_gru(after, {70, 3}, 6, 9, {0, 0, 2, 63, 63, 64, 70});
    expect_gru(after, {0, 3}, 2, 3, {0, 0, 0});
}

TEST_CASE("gru gives the values of Deeplearning4j and ONNX") {
    const auto path = data_file("gru_cases.safetensors");
    if (!path) {
        return;
    }
    const xg::Safetensors file(*path);
    for (const std::string name : {"nd4j_gru_test1.", "nd4j_gru_1.", "onnx."}) {
        const auto get = [&](const char* part) { return file.get<double>(name + part); };
        CAPTURE(name);
        CHECK(xg::allclose(xg::gru(get("x"), get("h0"), get("wx"), get("wh"), get("b"))[-1],
                           get("last_h"), 0, 1e-5));
    }
}

TEST_CASE("gru converts integer xtensor arrays to the weights' type") {
    const xt::xarray<int> x = xg::Indices({2, 1, 2}, {1, -2, 0, 3}).xt();
    const xt::xarray<int> h0 = xt::ones<int>({1, 1});
    const xt::xarray<float> wx = wave<float>(0, {2, 3}).xt();
    const xg::Tensor<float> wh = wave<float>(1, {1, 3});
    const xg::Tensor<float> b = wave<float>(2, {3});
    const xg::Tensor<float> y = xg::gru(x, h0, wx, wh, b);
    CHECK(values_of(y) ==
          values_of(xg::gru(xg::Tensor<float>(x), xg::Tensor<float>(h0), wx, wh, b)));
}

TEST_CASE("gru names the argument whose shape is wrong") {
    const auto with_wrong = [](std::size_t i, const xg::Shape& shape) {
        std::vector<xg::Shape> s{{5, 2, 8}, {2, 32}, {8, 96}, {32, 96}, {96}};
        s[i] = shape;
        const auto z = xg::zeros<float>;
        return xg::gru(z(s[0]), z(s[1]), z(s[2]), z(s[3]), z(s[4]));
    };
    CHECK_ERROR(ShapeError, "gru: x must be [5, 2, 8], got [5, 2, 7]", with_wrong(0, {5, 2, 7}));
    CHECK_ERROR(ShapeError, "gru: x must be [time, batch, 8], got [5, 8]", with_wrong(0, {5, 8}));
    CHECK_ERROR(ShapeError, "gru: h0 must be [2, 32], got [3, 32]", with_wrong(1, {3, 32}));
    CHECK_ERROR(ShapeError, "gru: h0 must be [2, 32], got [2, 31]", with_wrong(1, {2, 31}));
    CHECK_ERROR(ShapeError, "gru: wx must be [8, 96], got [8, 64]", with_wrong(2, {8, 64}));
    CHECK_ERROR(ShapeError, "wx must be [8, 96], got [7, 96]", with_wrong(2, {7, 96}));
    CHECK_ERROR(ShapeError, "gru: wx must be [8, 96], got [96, 8]", with_wrong(2, {96, 8}));
    CHECK_ERROR(ShapeError, "gru: wh must be [32, 96], got [32, 64]", with_wrong(3, {32, 64}));
    CHECK_ERROR(ShapeError, "gru: wh must be [32, 96], got [96, 32]", with_wrong(3, {96, 32}));
    CHECK_ERROR(ShapeError, "gru: b must be [96], got []", with_wrong(4, {}));
}

TEST_CASE("gru's memory is linear in the steps, and nothing is kept without gradients") {
    const xg::Var<float> wh(wave<float>(0, {16, 48}));
    const auto run = [&](int steps) {
        return xg::gru(xg::ones<float>({steps, 1, 2}), xg::zeros<float>({1, 16}),
                       wave<float>(1, {2, 48}), wh, xg::zeros<float>({48}));
    };
    const auto peak = [&](int steps) {
        xg::reset_peak_memory();
        xg::backward(xg::sum(run(steps)));
        return xg::memory_stats().peak_bytes;
    };
    CHECK(peak(10000) <= 10 * peak(1000));

    const xg::NoGrad guard;
    const std::size_t before = xg::memory_stats().live_bytes;
    const auto y = run(1000);
    CHECK(xg::memory_stats().live_bytes - before < y.size() * sizeof(float) + 1000);
}
