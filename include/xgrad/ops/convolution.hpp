// Convolutions over one or two axes, and their transposes.
#pragma once

#include <xgrad/backend/cpu/convolution.hpp>
#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/graph/formula.hpp>
#include <xgrad/ops/shape.hpp>
#include <xgrad/ops/sliding.hpp>

namespace xg {

struct ConvOptions {
    PerAxis stride = 1;
    PerAxis padding = 0;  ///< zeros at both ends
    PerAxis dilation = 1;
    detail::Integer groups = 1;
};

struct ConvTransposeOptions {
    PerAxis stride = 1;
    PerAxis padding = 0;         ///< is cut off both ends of the result
    PerAxis output_padding = 0;  ///< is added to its far end
    PerAxis dilation = 1;
    detail::Integer groups = 1;
};

}  // namespace xg

namespace xg::detail {

struct ConvSettings {
    bool transposed;
    std::size_t rank;
    Sliding sliding;
    Index groups;
    Shape output_padding{};

    static std::string name(bool transposed, std::size_t rank) {
        return join({transposed ? "conv_transpose" : "conv", rank, "d"});
    }
    std::string name() const { return name(transposed, rank); }

    static ConvSettings of(std::size_t rank, const ConvOptions& o) {
        return {false, rank, Sliding::of(name(false, rank), rank, o.stride, o.padding, o.dilation),
                o.groups};
    }

    static ConvSettings of(std::size_t rank, const ConvTransposeOptions& o) {
        const std::string op = name(true, rank);
        return {true, rank, Sliding::of(op, rank, o.stride, o.padding, o.dilation), o.groups,
                Sliding::on_axes(op, "output_padding", rank, o.output_padding)};
    }

    /// Nothing for a step that is another op.
    static std::optional<ConvSettings> read(std::string_view op, const State& state) {
        const bool is_transposed = op == "conv_transpose1d" || op == "conv_transpose2d";
        if (!is_transposed && op != "conv1d" && op != "conv2d") {
            return std::nullopt;
        }
        return ConvSettings{is_transposed, op.ends_with("1d") ? 1U : 2U, Sliding::read(state),
                            state.get<Index>("groups"),
                            is_transposed ? Sliding::read(state, "output_padding") : Shape()};
    }

    State state() const {
        State all = sliding.state().set("groups", groups);
        return transposed ? all.set("output_padding", Sliding::listed(output_padding)) : all;
    }

    void require_groups(Index channels) const {
        if (groups < 1 || groups > Sliding::most || channels % groups != 0) {
            fail<ShapeError>({name(), ": groups must be positive and divide the ", channels,
                              " channels, got ", groups});
        }
    }

    /// Checks all that does not depend on x, and returns the kernel's extents.
    Shape kernel_of(const Shape& w) const {
        const std::string op = name();
        if (w.rank() != rank + 2) {
            fail<ShapeError>({op, ": w must be [",
                              transposed ? "in, out / groups, " : "out, in / groups, ",
                              rank == 1 ? "kernel" : "height, width", "], got ", w});
        }
        const Shape kernel = splice(w, 0, 2);
        sliding.check(op, rank, kernel);
        require_groups(w[0]);
        if (transposed) {
            Sliding::require(op, "output_padding", rank, output_padding, 0);
        }
        for (std::size_t axis = 0; axis < output_padding.rank(); ++axis) {
            if (output_padding[axis] >= std::max(sliding.stride[axis], sliding.dilation[axis])) {
                fail<ShapeError>({op, ": output_padding must be below stride or dilation, got ",
                                  output_padding});
            }
        }
        return kernel;
    }

    Shape output_shape(std::span<const Shape> inputs) const {
        const std::string op = name();
        const Shape& x = inputs[0];
        const Shape& w = inputs[1];
        const Shape kernel = kernel_of(w);
        Shape extents = Sliding::extents_of(op, rank, x);
        const std::size_t channel_axis = x.rank() - rank - 1;
        const Index grouped = checked_size(op, {groups, w[1]});
        if (const Index in = transposed ? w[0] : grouped; x[channel_axis] != in) {
            fail<ShapeError>({op, ": x must have ", in, " channels for w ", w,
                              " and groups = ", groups, ", got ", x});
        }
        const Index out = transposed ? grouped : w[0];
        if (inputs.size() > 2) {
            require_shape(op, "b", {out}, inputs[2]);
        }
        for (std::size_t axis = 0; transposed && axis < rank; ++axis) {
            extents[axis] = checked_size(op, {extents[axis] - 1, sliding.stride[axis]}) +
                            sliding.reach(axis, kernel) + 1 + output_padding[axis] -
                            2 * sliding.padding[axis];
            if (extents[axis] < 1) {
                fail<ShapeError>({op, ": padding ", sliding.padding, " leaves nothing of x ", x});
            }
        }
        return splice(
            x, channel_axis, x.rank(),
            splice(transposed ? extents : sliding.windows(op, extents, kernel), 0, 0, {out}));
    }
};

}  // namespace xg::detail

namespace xg::detail { inline namespace XGRAD_ISA {

/// The sum of y·conv(x, w) is linear in each of the three, and this op is its gradient by one of
/// them, from the other two. So its own gradients are such ops again, to any order.
template <class T, class Device>
class Convolution final : public BuiltInOp<T, Device> {
    enum Part : std::uint8_t { x, w, y };

public:
    /// The inputs are x, or y if it is transposed, then w and an optional bias.
    explicit Convolution(const ConvSettings& settings)
        : settings_(settings),
          made_(settings.transposed ? x : y),
          given_{settings.transposed ? y : x, w} {}

    std::string name() const override { return settings_.name(); }
    State state() const override { return settings_.state(); }
    bool keeps_input(std::size_t i) const override { return i < 2; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Convolution> load(const SavedOp& saved) {
        const std::optional<ConvSettings> settings = ConvSettings::read(saved.name, saved.state);
        return settings && saved.is(saved.name, saved.inputs.size() > 2 ? "xxx" : "xx")
                   ? std::make_shared<Convolution>(*settings)
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return of_gradient_ ? *of_gradient_ : settings_.output_shape(inputs);
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<T> out = c.output();
        const T* const bias = c.input_count() > 2 ? c.input(2).data() : nullptr;
        const bool writes = made_ == y && c.input(0).size() > 0;
        if (!writes && bias != nullptr && out.size() > 0) {
            copy_out<T, Device>(bias, spread_bias(c.input_shape(2), out.shape()), out.data());
        } else if (!writes) {
            fill_on<Device>(out.data(), std::ssize(out), T{0});
        }
        run(c, out.shape(), made_, nullptr, out.data(), !writes, of_gradient_.has_value(), bias);
    }

    void backward(const Backward<T, Device>& c) const override {
        const ArrayView<const T> g = c.output_grad();
        for (std::size_t i = 0; i < 2; ++i) {
            if (c.needs(i)) {
                run(c, g.shape(), given_[i], g.data(), c.input_grad(i).data(), true, true, nullptr);
            }
        }
        if (c.input_count() > 2 && c.needs(2)) {
            const Layout spread = spread_bias(c.input_shape(2), g.shape());
            accumulate<T, Device>(g.data(), Target<T>{c.input_grad(2).data(), &spread, false});
        }
    }

    void vjp(const Vjp<T, Device>& c) const override {
        for (std::size_t i = 0; i < 2; ++i) {
            if (c.needs(i)) {
                auto op = make_pooled<Convolution>(settings_);
                op->made_ = given_[i];
                op->given_ = {made_, given_[1 - i]};
                op->of_gradient_ = c.input_shape(i);
                c.add_to_grad(i, xg::apply(std::move(op), c.output_grad(), c.input(1 - i)));
            }
        }
        if (c.input_count() > 2 && c.needs(2)) {
            const Shape& bias = c.input_shape(2);
            c.add_to_grad(2, xg::reshape(reduced_to(c.output_grad(), as_channels(bias)), bias));
        }
    }

private:
    Shape as_channels(const Shape& bias) const {
        return settings_.rank == 1 ? Shape{bias[0], 1} : Shape{bias[0], 1, 1};
    }

    Layout spread_bias(const Shape& bias, const Shape& output) const {
        return broadcast_layout(dense_layout(as_channels(bias)), output);
    }

    /// Computes one part from the others, among which `seed` stands for the output.
    void run(const OpContext<T, Device>& c, const Shape& output, Part part, const T* seed, T* into,
             bool adds, bool is_chained, const T* bias) const {
        std::array<const Shape*, 3> shapes{};
        std::array<const T*, 3> data{};
        shapes[made_] = &output;
        data[made_] = seed;
        for (std::size_t i = 0; i < 2; ++i) {
            shapes[given_[i]] = &c.input_shape(i);
            data[given_[i]] = c.input(i).data();
        }
        if (std::ranges::any_of(shapes, [](const Shape* shape) { return size_of(*shape) == 0; })) {
            return;
        }
        const Shape& weights = *shapes[w];
        const std::array<WindowAxis, 2> axes =
            settings_.sliding.axes(*shapes[x], *shapes[y], weights);
        const ConvSizes sizes{size_of(batch_of(*shapes[x], settings_.rank + 1)), settings_.groups,
                              weights[1], weights[0] / settings_.groups};
        const auto kernels = [&] {
            if constexpr (IsCuda<Device>) {
                return cuda::Convolving<T>{sizes, axes[0], axes[1]};
            } else {
                return ConvolutionKernels<T>(sizes, axes[0], axes[1], is_chained);
            }
        }();
        part == y   ? kernels.make_y(data[x], data[w], into, adds, bias)
        : part == x ? kernels.add_to_x(data[y], data[w], into)
                    : kernels.add_to_w(data[y], data[x], into);
    }

    ConvSettings settings_;
    Part made_;
    std::array<Part, 2> given_;
    std::optional<Shape> of_gradient_;  // the output's shape, for an op that a rule has made
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Convolution)

using Convolutions = List<ArrayOp<Convolution>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define XGRAD_CONVOLUTION(name, rank, Options)                                                \
    template <detail::ArrayLike X, detail::ArrayLike W>                                       \
    auto name(X&& x, W&& w, const Options& options = {}) {                                    \
        return detail::real_op<detail::Convolution>(detail::ConvSettings::of(rank, options))( \
            std::forward<X>(x), std::forward<W>(w));                                          \
    }                                                                                         \
    template <detail::ArrayLike X, detail::ArrayLike W, detail::ArrayLike B>                  \
    auto name(X&& x, W&& w, B&& b, const Options& options = {}) {                             \
        return detail::real_op<detail::Convolution>(detail::ConvSettings::of(rank, options))( \
            std::forward<X>(x), std::forward<W>(w), std::forward<B>(b));                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

/// `conv1d(x, w, b, options)` as in PyTorch, for `x[batch, in, length]`, `w[out, in / groups,
/// kernel]` and `b[out]`. The batch axis, `b` and the options may each be left out.
XGRAD_CONVOLUTION(conv1d, 1, ConvOptions)

/// The same for `x[batch, in, height, width]` and `w[out, in / groups, height, width]`.
XGRAD_CONVOLUTION(conv2d, 2, ConvOptions)

/// The transpose of `conv1d`, with `w[in, out / groups, ...]`.
XGRAD_CONVOLUTION(conv_transpose1d, 1, ConvTransposeOptions)

/// The same for `x[batch, in, height, width]`.
XGRAD_CONVOLUTION(conv_transpose2d, 2, ConvTransposeOptions)

#undef XGRAD_CONVOLUTION

}}  // namespace xg::XGRAD_ISA
