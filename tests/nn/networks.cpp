// Convolutions, pooling, attention, their layers, the LSTM and the loss's options, beside PyTorch.
#include "reference/networks.hpp"
#include "support/expect_op.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

template <class T>
using Vars = std::vector<xg::Var<T>>;

/// Within ±1, and exact in float but for the shift.
template <class T>
xg::Tensor<T> noise(std::int64_t k, const xg::Shape& shape) {
    std::vector<T> values(shape.elements());
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] = static_cast<T>(
            static_cast<double>((i * i * 7919 + i * 104729 + k * 15485863) % 2039) / 1024 - 0.995);
    }
    return {shape, values};
}

/// Gives a layer's leaves that train the values of the last inputs, which they then stand for.
template <class T>
void adopt(const xg::Parameters<T>& parameters, Vars<T>& x, std::size_t first) {
    for (const auto& [name, var] : parameters) {
        if (var.requires_grad()) {
            var.set_value(0.3 * x.at(first).value());
            x[first++] = var;
        }
    }
}

template <class T>
xg::Var<T> convolved(const std::string& name, const Dims& s, const Vars<T>& x) {
    const xg::ConvOptions plain{{s[0], s[1]}, {s[2], s[3]}, {s[6], s[7]}, s[8]};
    const xg::ConvTransposeOptions back{
        plain.stride, plain.padding, {s[4], s[5]}, plain.dilation, s[8]};
    const auto with = [&](const auto&... a) {
        return name == "conv1d"             ? xg::conv1d(a..., plain)
               : name == "conv2d"           ? xg::conv2d(a..., plain)
               : name == "conv_transpose1d" ? xg::conv_transpose1d(a..., back)
                                            : xg::conv_transpose2d(a..., back);
    };
    return x.size() > 2 ? with(x[0], x[1], x[2]) : with(x[0], x[1]);
}

template <class T>
xg::Var<T> pooled(const std::string& name, const Dims& s, const xg::Var<T>& x) {
    const xg::MaxPoolOptions most{
        {s[0], s[1]}, xg::PerAxis{s[2], s[3]}, {s[4], s[5]}, {s[6], s[7]}, s[8] != 0};
    const xg::AvgPoolOptions mean{most.kernel, most.stride, most.padding, most.ceil_mode,
                                  s[9] != 0};
    const xg::Var<T> rounded = x - x.value() + xg::floor(4 * x.value());
    return name == "max_pool1d"   ? xg::max_pool1d(rounded, most)
           : name == "max_pool2d" ? xg::max_pool2d(rounded, most)
           : name == "avg_pool1d" ? xg::avg_pool1d(x, mean)
                                  : xg::avg_pool2d(x, mean);
}

template <class T>
xg::Var<T> recurred(const Dims& s, Vars<T>& x) {
    xg::Rng rng;
    const xg::nn::Lstm<T> rnn(x[0].shape(-1), x[1].shape(-1), rng, {s[0], s[1] != 0});
    adopt(rnn.parameters(), x, 3);
    const auto flat = [](const auto& result) {
        return xg::concat(std::array{xg::reshape(xg::detail::rows_of(result.y), {-1}),
                                     xg::reshape(result.h, {-1}), xg::reshape(result.c, {-1})});
    };
    return s.size() == 2
               ? flat(rnn(x[0], x[1], x[2]))
               : flat(rnn(xg::Ragged(x[0], xg::Offsets::from_lengths(Dims(s.begin() + 2, s.end()))),
                          x[1], x[2]));
}

/// As the function of that name in make_networks.py.
template <class T>
xg::Var<T> run_case(const std::string& name, const Dims& s, Vars<T>& x) {
    xg::Rng rng;
    if (name.starts_with("conv")) {
        return convolved(name, s, x);
    }
    if (name.find("pool") != std::string::npos) {
        return pooled(name, s, x[0]);
    }
    if (name == "attention") {
        return x.size() == 3 ? xg::attention(x[0], x[1], x[2], {.causal = s[0] != 0})
                             : xg::attention(x[0], x[1], x[2], xg::where(x[3] > 0.4, -inf, x[3]),
                                             {.causal = s[0] != 0});
    }
    if (name == "multihead") {
        const xg::nn::MultiheadAttention<T> layer(x[0].shape(-1), s[0], rng, {.bias = s[2] != 0});
        adopt(layer.parameters(), x, 4);
        return layer(x[0], x[1], x[2], x[3], {.causal = s[1] != 0});
    }
    if (name == "batch_norm") {
        const xg::nn::BatchNorm<T> layer(x[0].shape(1), {.eps = 0.01, .momentum = 0.3});
        adopt(layer.parameters(), x, 1);
        layer(3 * x[0].value() + 1, true);
        return layer(x[0], s[0] != 0);
    }
    if (name == "cross_entropy") {
        xg::nn::CrossEntropyOptions<T> options{.ignore_index = s[1],
                                               .label_smoothing = static_cast<double>(s[2]) / 10,
                                               .reduction = static_cast<xg::nn::Reduction>(s[3])};
        if (s[0] != 0) {
            options.weight = noise<T>(9, {x[0].shape(1)}) + 1;
        }
        return xg::nn::cross_entropy(x[0], xg::tensor(Dims(s.begin() + 4, s.end())), options);
    }
    return recurred(s, x);
}

/// Rounding errors add up as the root of the terms' squares does.
template <class T>
void expect_sum(const xg::Tensor<T>& got, double want, double tolerance) {
    const Values values = values_of(got);
    const Values weights = values_of(noise<double>(21, got.shape()));
    const double sum = std::inner_product(values.begin(), values.end(), weights.begin(), 0.0);
    const double size =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 1.0));
    CHECK(difference({sum}, {want}, tolerance, size) == "");
}

/// A window's elements, where those outside x are left out.
Plain plain_windows(const Plain& x, std::int64_t kernel,
                    const std::function<double(const Values&)>& f) {
    return tabulate(
        {x.shape[0], (x.shape[1] + 2 - kernel) / 2 + 1, (x.shape[2] + 2 - kernel) / 2 + 1},
        [&](const Dims& at) {
            Values inside;
            for_each_index({kernel, kernel}, [&](const Dims& tap) {
                const Dims from{at[0], 2 * at[1] + tap[0] - 1, 2 * at[2] + tap[1] - 1};
                if (std::min(from[1], from[2]) >= 0 && from[1] < x.shape[1] &&
                    from[2] < x.shape[2]) {
                    inside.push_back(x(from));
                }
            });
            return f(inside);
        });
}

}  // namespace

TEMPLATE_TEST_CASE("the ops and layers of networks equal PyTorch's, to second order", "", float,
                   double) {
    using T = TestType;
    const double tolerance = sizeof(T) == 4 ? 5e-5 : 1e-10;
    for (const reference::OfNetworks& want : reference::of_networks()) {
        CAPTURE(want.name, want.settings, want.inputs);
        Vars<T> x;
        for (const Dims& shape : want.inputs) {
            x.emplace_back(noise<T>(std::ssize(x), shape));
        }
        const Vars<T> given = x;
        const xg::Var<T> y = run_case(want.name, want.settings, x);
        REQUIRE(y.shape() == xg::Shape(want.result));
        expect_sum(y.value(), want.sums[0], tolerance);

        const xg::Var<T> loss = xg::sum(noise<T>(20, y.shape()) * y + y * y / 16);
        // A layer's leaf is 0.3 times the input that it stands for.
        const auto factor = [&](std::size_t i) {
            return values_of(x[i]) == values_of(given[i]) ? 1 : 0.3;
        };
        xg::Var<T> squares = xg::constant(xg::zeros<T>({}));
        for (std::size_t i = 0; i < x.size(); ++i) {
            CAPTURE(i);
            const auto [plain] = xg::grad(loss, x[i]);
            const auto [recorded] = xg::grad(xg::create_graph, loss, x[i]);
            expect_sum<T>(factor(i) * plain, want.sums[1 + i], tolerance);
            expect_sum<T>(factor(i) * recorded.value(), want.sums[1 + i], tolerance);
            squares = squares + xg::sum(xg::square(factor(i) * recorded));
        }
        xg::backward(squares);
        for (std::size_t i = 0; i < x.size(); ++i) {
            CAPTURE(i);
            expect_sum<T>(factor(i) / 2 * x[i].grad(), want.sums[1 + x.size() + i], tolerance);
        }
    }
}

TEST_CASE("conv1d and its transpose") {
    const auto forward = [](const auto& x) {
        return xg::conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 1, .dilation = 3});
    };
    expect_subject(
        subject_of_vars(3, forward),
        [](const Inputs& in) {
            const std::int64_t length = in[0].shape[2];
            return tabulate(
                {in[0].shape[0], in[1].shape[0], (length + 1 - 3 * (in[1].shape[2] - 1)) / 2 + 1},
                [&](const Dims& at) {
                    double sum = in[2]({at[1]});
                    for_each_index({in[1].shape[1], in[1].shape[2]}, [&](const Dims& k) {
                        const std::int64_t from = 2 * at[2] + 3 * k[1] - 1;
                        sum += from >= 0 && from < length
                                   ? in[0]({at[0], k[0], from}) * in[1]({at[1], k[0], k[1]})
                                   : 0;
                    });
                    return sum;
                });
        },
        {{{2, 3, 9}, {5, 3, 2}, {5}}, {{0, 1, 4}, {2, 1, 1}, {2}}, {{1, 0, 4}, {2, 0, 1}, {2}}},
        {});

    const auto back = [](const auto& x) {
        return xg::conv_transpose1d(x[0], x[1], x[2], {.stride = 2});
    };
    expect_subject(subject_of_vars(3, back),
                   [](const Inputs& in) {
                       return tabulate({in[1].shape[1], 2 * in[0].shape[1] - 2 + in[1].shape[2]},
                                       [&](const Dims& at) {
                                           double sum = in[2]({at[0]});
                                           for_each_index(in[0].shape, [&](const Dims& from) {
                                               const std::int64_t tap = at[1] - 2 * from[1];
                                               sum +=
                                                   tap >= 0 && tap < in[1].shape[2]
                                                       ? in[0](from) * in[1]({from[0], at[0], tap})
                                                       : 0;
                                           });
                                           return sum;
                                       });
                   },
                   {{{3, 4}, {3, 2, 3}, {2}}, {{0, 2}, {0, 2, 1}, {2}}}, {});
}

TEST_CASE("max_pool2d and avg_pool2d") {
    const Cases shapes{{{2, 5, 6}}, {{0, 3, 3}}, {{1, 1, 35}}};
    expect_op<1>(
        [](const auto& x) { return xg::max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1}); },
        [](const Inputs& x) {
            return plain_windows(x[0], 3, [](const Values& v) { return std::ranges::max(v); });
        },
        shapes);
    expect_op<1>([](const auto& x) { return xg::avg_pool2d(x, {.kernel = 2, .padding = 1}); },
                 [](const Inputs& x) {
                     return plain_windows(x[0], 2, [](const Values& v) { return total(v) / 4; });
                 },
                 shapes);

    const xg::Var<double> x({1, 6}, {-inf, -inf, 1, qnan, qnan, 2});
    const xg::Var<double> y = xg::max_pool1d(x, {.kernel = 3, .stride = 2, .padding = 1});
    xg::backward(y, xg::tensor({{1.0, 2.0, 4.0}}));
    CHECK_VALUES(y, {-inf, qnan, qnan});
    CHECK_VALUES(x.grad(), {1, 0, 0, 2, 4, 0});
}

TEST_CASE("attention") {
    const auto attend = [](const auto& x) {
        return xg::attention(x[0], x[1], x[2], x[3], {.causal = true, .scale = 0.7});
    };
    expect_subject(subject_of_vars(4, attend),
                   [](const Inputs& in) {
                       return tabulate(with(in[0].shape, 2, in[2].shape[1]), [&](const Dims& at) {
                           double sum = 0;
                           double weights = 0;
                           for (std::int64_t key = 0; key <= at[1] && key < in[1].shape[0]; ++key) {
                               double score = in[3]({at[1], key});
                               for (std::int64_t d = 0; d < in[1].shape[1]; ++d) {
                                   score += 0.7 * in[0]({at[0], at[1], d}) * in[1]({key, d});
                               }
                               sum += std::exp(score) * in[2]({key, at[2]});
                               weights += std::exp(score);
                           }
                           return weights > 0 ? sum / weights : 0;
                       });
                   },
                   {{{2, 4, 3}, {3, 3}, {3, 2}, {4, 3}},
                    {{1, 2, 1}, {0, 1}, {0, 2}, {1}},
                    {{0, 2, 1}, {2, 1}, {2, 1}, {2}}},
                   {});
}

TEST_CASE("attention's memory grows with the length, and not with its square") {
    const auto peak = [](std::int64_t length) {
        const Threads one(1);
        const xg::Var<float> x(wave<float>(0, {length, 8}));
        xg::reset_peak_memory();
        const auto before = xg::memory_stats().live_bytes;
        xg::backward(xg::sum(xg::attention(x, x, x)));
        return xg::memory_stats().peak_bytes - before;
    };
    CHECK(peak(4000) < 5 * peak(1000));
}

TEST_CASE("in the gradients of a convolution, zero wins") {
    for (const std::int64_t channels : {1, 20}) {
        const xg::Var<double> x({1, 4}, {1, 2, inf, 4});
        const xg::Var<double> w(xg::broadcast_to(xg::tensor({inf, 3.0}), {channels, 1, 2}));
        xg::backward(xg::sum(xg::conv1d(x, w)[0][0]));
        CHECK_VALUES(x.grad(), {inf, 3, 0, 0});
        CHECK_VALUES(w.grad()[0], {1, 2});
        CHECK(xg::sum(w.grad()).item() == 3);
    }
}

TEST_CASE("a convolution's long sums stay accurate in float, and threads do not change it") {
    const auto run = [](int threads, const xg::Shape& input, std::int64_t out) {
        const Threads limit(threads);
        const xg::Var<float> x(xg::full<float>(input, 0.1));
        const xg::Var<float> w(xg::ones<float>({out, input[1], 1}));
        const xg::Var<float> y = xg::conv1d(x, w);
        xg::backward(xg::sum(y));
        const auto sizes =
            (xg::cast<float>(xg::tensor({input[0] * input[2], input[1], 10 * out})) / 10).eval();
        CHECK(xg::allclose(w.grad(), xg::broadcast_to(sizes[0], w.shape()), 1e-5, 0));
        CHECK(xg::allclose(y, xg::broadcast_to(sizes[1], y.shape()), 1e-5, 0));
        CHECK(xg::allclose(x.grad(), xg::broadcast_to(sizes[2], x.shape()), 1e-5, 0));
    };
    for (const int threads : {1, 3}) {
        run(threads, {5, 1, 200'000}, 9);
        run(threads, {1, 1, 2'000'000}, 1);
        run(threads, {50'000, 1, 4}, 1);
        run(threads, {1, 70, 3000}, 70);
    }
}

TEST_CASE("a bad stride, group count, kernel or mask is named") {
    xg::Rng rng;
    const auto x = xg::ones<float>({1, 4, 5, 5});
    const auto w = xg::ones<float>({6, 2, 3, 3});
    CHECK_ERROR(ShapeError, "conv2d: stride must be from 1",
                xg::conv2d(x, w, {.stride = {1, 0}, .groups = 2}));
    CHECK_ERROR(ShapeError, "padding must be from 0", xg::conv2d(x, w, {.padding = -1}));
    CHECK_ERROR(ShapeError, "dilation must be from 1 to 2^30",
                xg::conv2d(x, w, {.dilation = 1LL << 40}));
    CHECK_ERROR(ShapeError, "groups must be positive and divide the 6",
                xg::conv2d(x, w, {.groups = 4}));
    CHECK_ERROR(ShapeError, "groups must be positive", xg::conv2d(x, w, {.groups = 0}));
    CHECK_ERROR(ShapeError, "x must have 2 channels", xg::conv2d(x, w));
    CHECK_ERROR(ShapeError, "kernel [3, 3] with dilation [3, 3] does not fit",
                xg::conv2d(x, w, {.dilation = 3, .groups = 2}));
    CHECK_ERROR(ShapeError, "b must be [6]", xg::conv2d(x, w, x, {.groups = 2}));
    CHECK_ERROR(ShapeError, "w must be [out, in / groups, kernel]", xg::conv1d(x, w));
    CHECK_ERROR(ShapeError, "stride must be one number",
                xg::conv1d(x[0], w[0], {.stride = {1, 2}}));
    CHECK_ERROR(ShapeError, "output_padding must be below",
                xg::conv_transpose2d(x, x, {.output_padding = 1}));
    CHECK_ERROR(ShapeError, "kernel must be from 1", xg::max_pool2d(x, {}));
    CHECK_ERROR(ShapeError, "padding must be at most half",
                xg::avg_pool2d(x, {.kernel = 3, .padding = 2}));
    CHECK_ERROR(ShapeError, "x must be [batch, channels, length]",
                xg::max_pool1d(x, {.kernel = 2}));
    CHECK_ERROR(ShapeError, "mask must broadcast to [1, 4, 5, 5]", xg::attention(x, x, x, w));
    CHECK_ERROR(ShapeError, "q, k and v must be", xg::attention(x, w, x));
    CHECK_ERROR(ShapeError, "groups", xg::nn::Conv2d<float>(3, 4, 1, rng, {.groups = 2}));
    CHECK_ERROR(ShapeError, "kernel", xg::nn::Conv1d<float>(3, 4, 0, rng));
    CHECK_ERROR(ShapeError, "heads", xg::nn::MultiheadAttention<float>(10, 3, rng));
    CHECK_ERROR(ShapeError, "k must be [batch, time, 5]",
                xg::nn::MultiheadAttention<float>(5, 1, rng)(x, w, x));
    CHECK_ERROR(ShapeError, "x must be [batch, 3, ...]", xg::nn::BatchNorm<float>(3)(x, false));
    CHECK_ERROR(ShapeError, "two values",
                xg::nn::BatchNorm<float>(3)(xg::ones<float>({1, 3}), true));
    const auto h0 = xg::zeros<float>({1, 5, 2});
    CHECK_ERROR(ShapeError, "c0 must be [1, 5, 2]", xg::nn::Lstm<float>(5, 2, rng)(x[0], h0, x[0]));
    const auto loss = [&](int label, const xg::nn::CrossEntropyOptions<float>& options) {
        return xg::nn::cross_entropy(xg::reshape(vec<float>({0, -inf, 0}), {1, 3}),
                                     xg::tensor({label}), options);
    };
    CHECK_NEAR(loss(2, {}), 1e-6, {std::log(2)});
    CHECK_ERROR(IndexError, "labels must be in [0, 3), got -1", loss(-1, {}));
    CHECK_ERROR(ShapeError, "weight must be [3]", loss(0, {.weight = x}));
    CHECK_ERROR(NumericError, "label_smoothing", loss(0, {.label_smoothing = 2}));
}

TEST_CASE("layers have PyTorch's parameters, clone, and trace with dynamic axes") {
    using Listed = std::vector<std::string>;
    xg::Rng rng;
    const xg::nn::Conv2d<double> conv(4, 6, {3, 1}, rng, {.padding = {1, 0}, .groups = 2});
    const xg::nn::ConvTranspose1d<double> up(6, 4, 2, rng, {.stride = 2, .bias = false});
    const xg::nn::BatchNorm<double> norm(6);
    const xg::nn::MultiheadAttention<double> heads(4, 2, rng);
    const xg::nn::Lstm<double> rnn(4, 3, rng);
    CHECK(conv.weight().shape() == xg::Shape{6, 2, 3, 1});
    CHECK(xg::max(xg::abs(conv.bias())).item() < 1 / std::sqrt(6));
    CHECK(up.weight().shape() == xg::Shape{6, 4, 2});
    CHECK_ERROR(IndexError, "no 'bias'", up.bias());
    CHECK(norm.parameters().names() ==
          Listed{"weight", "bias", "running_mean", "running_var", "num_batches_tracked"});
    CHECK(heads.parameters().names() ==
          Listed{"in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"});

    xg::Parameters<double> all;
    const auto add = [&](const char* name, const auto& layer) {
        const xg::Parameters<double> own = layer.parameters();
        const xg::Parameters<double> copies = layer.clone().parameters();
        for (const auto& [key, var] : copies) {
            CHECK(values_of(var) == values_of(own[key]));
            CHECK(var.requires_grad() == own[key].requires_grad());
            var.set_value(7);
            CHECK(values_of(var) != values_of(own[key]));
        }
        all.add(name, own);
    };
    add("conv", conv);
    add("up", up);
    add("norm", norm);
    add("heads", heads);
    add("rnn", rnn);
    add("fc", xg::nn::Linear<double>(2, 2, rng));

    const auto model = [&](const xg::Var<double>& images, const xg::Indices& labels,
                           bool training = false) {
        const xg::Var<double> rows =
            xg::transpose(up(xg::mean(norm(conv(images), training), -1)), {0, 2, 1});
        const auto state = rnn(xg::transpose(heads(rows, rows, rows, {.causal = true}), {1, 0, 2}));
        return xg::nn::cross_entropy(state.c[0], labels, {.label_smoothing = 0.1});
    };
    const xg::Input images{"images", {xg::dynamic, 4, xg::dynamic, 2}};
    const xg::IndexInput labels{"labels", {xg::dynamic}};
    const auto loaded = xg::Function<double>::load(
        xg::trace_function<double>(model, all, images, labels).to_bytes());
    const xg::Var<double> x(wave(1, {3, 4, 7, 2}));
    const xg::Indices y = xg::tensor({2, -100, 0});
    CHECK(xg::allclose(loaded(x, y), model(x, y), 1e-12, 0));
    CHECK(xg::allclose(std::get<0>(xg::grad(loaded(x, y), x)),
                       std::get<0>(xg::grad(model(x, y), x)), 0, 1e-12));
    CHECK_ERROR(IndexError, "got -1", loaded(x, xg::tensor({2, -1, 0})));
    CHECK_ERROR(
        GraphError, "BatchNorm in training mode",
        xg::trace_function<double>([&](const auto& a, const auto& b) { return model(a, b, true); },
                                   all, images, labels));
}
