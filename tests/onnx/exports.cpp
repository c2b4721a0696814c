// Exporting Functions. Each is loaded again here, and left for check_exports.py, which gives it to
// ONNX's checker and to ONNX Runtime, if XGRAD_TEST_EXPORTS names a folder.
#include "models.hpp"

using namespace test;

namespace {

using Floats = xg::Var<float>;

struct Squashing {
    static constexpr std::string_view name = "relu";  // a user's op is known by its formula alone
    static auto value(auto x) { return x / (1 + x * x); }
    static auto partials(auto y, auto x) { return std::tuple{(1 - 2 * x * y) / (1 + x * x)}; }
};

template <class T>
void check_export(const std::string& name, const xg::Function<T>& f) {
    INFO(name);
    const Folder own;
    const char* const shared = std::getenv("XGRAD_TEST_EXPORTS");  // NOLINT(concurrency-mt-unsafe)
    const Path base = shared != nullptr ? Path(shared) / name : own / name;
    const auto file = [&](const std::string& ending) { return Path(base).concat(ending); };
    xg::onnx::save(file(".onnx"), f);
    const auto model = xg::onnx::Model<T>::load(file(".onnx"));
    CHECK(model.arguments()[0].shape == f.arguments()[0].shape);
    for (const int size : {1, 7}) {
        xg::Shape shape = f.arguments()[0].shape;
        for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
            shape[axis] =
                shape[axis] == xg::dynamic ? size + 6 * static_cast<int>(axis) : shape[axis];
        }
        const xg::Tensor<T> x = wave<T>(size, shape);
        const xg::Tensor<T> y = f(x).value();
        CHECK(xg::allclose(first_output(model, {xg::constant(x)}), y, 1e-5, 1e-5));
        xg::save_npy(file("." + std::to_string(size) + ".x.npy"), x);
        xg::save_npy(file("." + std::to_string(size) + ".y.npy"), y);
    }
}

/// Of several arrays, all flattened into one.
void check_export(const std::string& name, const xg::Shape& shape,
                  const std::function<std::vector<Floats>(const Floats&)>& f,
                  const xg::Parameters<float>& leaves = {}) {
    const auto all = [&](const Floats& x) {
        std::vector<Floats> parts = f(x);
        for (Floats& part : parts) {
            part = xg::reshape(part, {-1});
        }
        return xg::concat(parts);
    };
    check_export(name, xg::trace_function<float>(all, leaves, xg::Input{"x", shape}));
}

Floats as_floats(const xg::Indices& indices) {
    return xg::constant(xg::cast<float>(indices));
}

template <class... Layers>
xg::Parameters<float> leaves_of(const Layers&... layers) {
    xg::Parameters<float> all;
    (all.add(std::to_string(all.size()), layers.parameters()), ...);
    return all;
}

}  // namespace

TEST_CASE("exports: statements") {
    using namespace xg;
    check_export("statements", {dynamic, 6}, [](const Floats& x) -> std::vector<Floats> {
        const Floats y = flip(x, 1);
        return {
            sin(x) * cos(y) + tan(x) - asin(x / 2) / acos(y / 2) + atan(x) + sinh(x) * cosh(y) +
                tanh(x),
            exp(x) + expm1(y) + log(2 + x) + log1p(y / 2) + erf(x) * erfc(y) + pow(2 + x, y) +
                sqrt(abs(x)),
            asinh(x) + acosh(3 + y) + atanh(x / 2) + atan2(x, y) + hypot(x, y) + logaddexp(x, y),
            relu(x) + sigmoid(x) + softplus(y) + silu(x) + gelu(y) + leaky_relu(x) +
                rsqrt(2 - square(y)),
            sign(x) + floor(3 * x) + ceil(3 * y) + round(4 * x) + minimum(x, y) - maximum(x, 0.5),
            where(x < y && !(y >= 0.5), clip(x, -0.3, 0.4),
                  (x > 0 || y <= 0) + equal(x, y) + isfinite(x)),
            xlogy(relu(x), 2 + y) + isnan(x) + Elementwise<Squashing>{}(-x),
            sum(x, 0) + mean(x * y) + prod(x, 0) + max(x, 0) + min(y, {0, 1}, keep_dims),
            logsumexp(x, 1) + norm(x, 1) + stddev(x, 1),
            softmax(x, 1) + softmax(x, 0) + log_softmax(x, 1) + nn::bce_with_logits(x, y),
        };
    });
    const Var<double> w(wave(1, {6}));
    check_export("doubles",
                 trace_function<double>([&](const Var<double>& x) { return exp(matmul(x, w)); },
                                        Parameters{w}, Input{"0", {dynamic, 6}}));
}

TEST_CASE("exports: shapes and indices") {
    using namespace xg;
    check_export("shapes", {dynamic, 4, 3}, [](const Floats& x) -> std::vector<Floats> {
        const Indices some = tensor({2, 0, 2});
        return {
            x[-1] * transpose(transpose(x, {-1, 0, 1}))[0][0],
            squeeze(slice(expand_dims(x, -2), 1, -2, none, -2), 2) + broadcast_to(x[0][1], {2, 3}),
            concat({slice(x, 0, -5, none, -1), x}) + atan2(x[0], -0.0 * abs(x[0])),
            stack({x, 1.5, constant(zeros_like(x))}, -1),
            concat({pad(x, 0, 1, 2, 0.5), roll(x, -9, 0), detach(roll(x, 1, -1))}, 0),
            take(x, some, -1) + take_along_axis(x, argsort(x, 0), 0) + cumsum(x, 0),
            take_along_axis(x, reshape(some, {1, 3, 1}), 1),
            topk(x, 2, 1).values + as_floats(topk(x, 2, 1).indices),
            as_floats(argmax(x, 1)) - as_floats(argmin(x, 1)) +
                cast<float>(cast<double>(x[0][0]) / 3),
            index_add(x, some, x[0][0], 1) + with_slice(x, 0, -1, none, x[0][1]),
            det(slice(x, 1, 0, 3) + eye<float>(3)) * nn::cross_entropy(x[0], tensor({2, 0, 1, 1})),
            tril(matmul(x, transpose(x[0])), -1),
        };
    });
}

TEST_CASE("exports: networks") {
    using namespace xg;
    Rng rng(1);
    const nn::Conv2d<float> conv(
        2, 4, {3, 2}, rng, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
    const nn::ConvTranspose2d<float> up(4, 2, 3, rng,
                                        {.stride = 2, .padding = 1, .output_padding = 1});
    const nn::Conv1d<float> line(4, 3, 2, rng, {.bias = false});
    const nn::BatchNorm<float> norm(4);
    check_export(
        "images", {dynamic, 2, 8, 7},
        [&](const Floats& x) -> std::vector<Floats> {
            const Floats h = norm(conv(x), false);
            return {up(h),
                    line(h[0]),
                    conv(x[0]),
                    max_pool2d(h, {.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true}),
                    avg_pool2d(h, {.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true}),
                    avg_pool1d(h[0][0], {.kernel = 2, .padding = 1, .count_include_pad = false}),
                    max_pool1d(h[0], {.kernel = 2, .dilation = 2})};
        },
        leaves_of(conv, up, line, norm));

    const nn::MultiheadAttention<float> heads(4, 2, rng);
    const nn::LayerNorm<float> layer(4);
    const nn::Linear<float> fc(4, 3, rng);
    const nn::Gru<float> rnn(4, 3, rng, {.layers = 2, .bidirectional = true});
    const nn::Lstm<float> lstm(4, 3, rng, {.bidirectional = true});
    check_export(
        "sequences", {dynamic, dynamic, 4},
        [&](const Floats& x) -> std::vector<Floats> {
            const Floats mask = where(slice(x, 2, 0, 1) > 0, 0, -inf);  // it hides whole rows
            const auto [y, h, c] = lstm(x);
            const auto again = lstm(x, c, h);
            return {
                fc(layer(heads(x, x, x, {.causal = true}))),
                fc(x[0]),
                fc(x[0][0]),
                attention(x, x[0], sin(x), mask, {.scale = 0.3}),
                rnn(x).y,
                rnn(x).h,
                y,
                again.y,
                again.c,
                gru(x, h[0], wave<float>(1, {4, 9}), wave<float>(2, {3, 9}), wave<float>(3, {9}))};
        },
        leaves_of(heads, layer, fc, rnn, lstm));
}

TEST_CASE("a Function's arguments and parameters keep their names in ONNX") {
    xg::Rng rng(1);
    const xg::nn::Embedding<float> table(5, 2, rng);
    const auto f = xg::trace_function<float>(
        [&](const xg::Indices& ids, const Floats& scale) { return table(ids) * scale * 3; },
        table.parameters(), xg::IndexInput{"output", {xg::dynamic}}, xg::Input{"\"é\n", {}});
    const auto model = xg::onnx::Model<float>::load(xg::onnx::to_bytes(f));
    CHECK(model.input_names() == std::vector<std::string>{"output", "\"é\n"});
    CHECK(model.parameters().names() == std::vector<std::string>{"weight"});
    const xg::Indices ids = xg::tensor({4, 1});
    CHECK(xg::allclose(first_output(model, {ids, Floats(2)}), f(ids, 2)));
}

TEST_CASE("what ONNX cannot express is refused by name, and nothing is written") {
    const Folder folder;
    const auto f = xg::trace_function<float>(
        [](const Floats& x) { return xg::cholesky(xg::lgamma(x) * 0.01 + xg::eye<float>(2)); },
        xg::Input{"x", {2, 2}});
    CHECK_ERROR(FormatError, "ONNX: cholesky, lgamma", xg::onnx::save(folder / "f.onnx", f));
    const auto pooled = xg::trace_function<float>([](const auto& x) { return xg::seq::sum(x); },
                                                  xg::RaggedInput{"rows", {xg::dynamic, 2}});
    CHECK_ERROR(FormatError, "seq.sum, the ragged argument 'rows'",
                xg::onnx::save(folder / "f.onnx", pooled));
    CHECK(folder.file_count() == 0);
}
