// Scaled dot-product attention.
#pragma once

#include <xgrad/backend/cpu/attention.hpp>
#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/reduce.hpp>

namespace xg {

struct AttentionOptions {
    bool causal = false;                         ///< query i sees the keys up to i
    std::optional<double> scale = std::nullopt;  ///< of the scores; 1/√d unless given
};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// Its inputs are q, k, v and an optional mask. With `heads`, their last axes hold that many heads
/// side by side, which no reshape could split while both batch and time are dynamic.
template <class T, class Device>
class Attention final : public BuiltInOp<T, Device> {
    using V = Var<T, Device>;

public:
    explicit Attention(const AttentionOptions& options, Index heads = 0)
        : options_(options), heads_(heads) {}

    std::string name() const override { return "attention"; }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool takes_matrix(std::size_t i) const override { return i < 3; }

    State state() const override {
        State all = State().set("causal", options_.causal).set("heads", heads_);
        return options_.scale ? all.set("scale", *options_.scale) : all;
    }

    static std::shared_ptr<Attention> load(const SavedOp& saved) {
        if (!saved.is("attention", saved.inputs.size() > 3 ? "xxxx" : "xxx")) {
            return nullptr;
        }
        AttentionOptions options{saved.get<bool>("causal")};
        if (saved.state.contains("scale")) {
            options.scale = saved.get<double>("scale");
        }
        return std::make_shared<Attention>(options, saved.get("heads"));
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const Shape& q = inputs[0];
        const Shape& k = inputs[1];
        const Shape& v = inputs[2];
        if (std::min({q.rank(), k.rank(), v.rank()}) < 2 || q[-1] != k[-1] || k[-2] != v[-2]) {
            fail<ShapeError>(
                {"attention: q, k and v must be [..., queries, d], [..., keys, d] and "
                 "[..., keys, features], got ",
                 q, ", ", k, " and ", v});
        }
        if (heads_ < 0 || q[-1] % parts() != 0 || v[-1] % parts() != 0) {
            fail<ShapeError>({"attention: ", heads_, " heads do not divide q ", q, " and v ", v});
        }
        if (!std::isfinite(options_.scale.value_or(0))) {
            fail<NumericError>({"attention: scale must be finite, got ", *options_.scale});
        }
        const char* const axes = "attention (batch axes of q, k and v)";
        const Shape batch = broadcast_shapes(
            axes, broadcast_shapes(axes, batch_of(q, 2), batch_of(k, 2)), batch_of(v, 2));
        const Shape y = splice(batch, batch.rank(), batch.rank(), {q[-2], v[-1]});
        if (const Shape scores = scores_of(y, k);
            inputs.size() > 3 && !broadcasts_to(inputs[3], scores)) {
            fail<ShapeError>(
                {"attention: the mask must broadcast to ", scores, ", got ", inputs[3]});
        }
        return y;
    }

    void forward(const Forward<T, Device>& c) const override {
        const Shape& shape = c.output().shape();
        const Heads<const T> in = inputs(c, shape);
        const Batch<T> y = spread(c.output(), shape);
        if (has_no_terms(c, shape)) {
            return;
        }
        if constexpr (IsCuda<Device>) {
            const ArrayView<T> shares = c.save(scores_of(shape, c.input_shape(1)));
            on_gpu(c, in).forward(in.parts[3], shares.data(), y);
        } else {
            for_each_head(c, shape, true, [&](const AttentionKernels<T>& kernels, Index head) {
                kernels.forward(in[head], y[head]);
            });
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        const Shape& shape = c.output_grad().shape();
        const Heads<const T> in = inputs(c, shape);
        const Batch<const T> g = spread(c.output_grad(), shape);
        Heads<T> into;
        bool apart = true;
        for (std::size_t i = 0; i < c.input_count(); ++i) {
            if (c.needs(i)) {
                into.parts[i] = part(c, i, c.input_grad(i), shape);
                apart = apart && size_of(batch_of(c.input_shape(i), 2)) * (i < 3 ? parts() : 1) ==
                                     size_of(batch_of(shape, 2)) * parts();
            }
        }
        if (has_no_terms(c, shape)) {
            return;
        }
        if constexpr (IsCuda<Device>) {
            on_gpu(c, in).backward(c.saved(0).data(), g, into.parts);
        } else {
            for_each_head(c, shape, apart, [&](const AttentionKernels<T>& kernels, Index head) {
                kernels.backward(in[head], g[head], into[head]);
            });
        }
    }

    /// The same from other ops, with all scores at once.
    void vjp(const Vjp<T, Device>& c) const override {
        const Shape& shape = c.output_grad().shape();
        if (has_no_terms(c, shape)) {
            return;
        }
        V scores = formula([](auto s, auto scale, auto mask) { return s * scale + mask; },
                           xg::matmul(split(c.input(0)), transposed(split(c.input(1)))),
                           scale(c.input_shape(0)),
                           c.input_count() > 3 ? c.input(3) : constant(zeros<T, Device>({})));
        if (options_.causal) {
            scores = formula([](auto s, auto query, auto key,
                                auto hidden) { return math::where(key > query, hidden, s); },
                             scores, xg::reshape(arange<T, Device>(shape[-2]), {shape[-2], 1}),
                             arange<T, Device>(scores.shape(-1)),
                             -std::numeric_limits<double>::infinity());
        }
        const Shape rows = splice(scores.shape(), scores.rank() - 1, scores.rank(), {1});
        const V powers = formula(
            [](auto s, auto most) { return math::exp(s - ops::FiniteOrZero::value(most)); }, scores,
            wrap<V>(reduced_to<T, Device>({handle_of(scores).value}, rows,
                                          reducers::ConstantMax::on<T, Device>)));
        const V y = xg::matmul(
            formula([](auto power, auto sum) { return power / math::where(sum == 0, 1, sum); },
                    powers, reduced_to(powers, rows)),
            split(c.input(2)));
        c.call().composed = {handle_of(heads_ > 0 ? xg::reshape(heads_first(y), shape) : y)};
    }

private:
    template <class E>
    struct Heads {
        std::array<Batch<E>, 4> parts{};

        HeadArrays<E> operator[](Index head) const {
            return {parts[0][head], parts[1][head], parts[2][head], parts[3][head]};
        }
    };

    Index parts() const { return std::max<Index>(heads_, 1); }

    double scale(const Shape& q) const {
        const Index features = std::max<Index>(q[-1] / parts(), 1);
        return options_.scale.value_or(1 / std::sqrt(static_cast<double>(features)));
    }

    Shape scores_of(const Shape& y, const Shape& k) const {
        return splice(y, y.rank() - 2, y.rank(),
                      heads_ > 0 ? Shape{heads_, y[-2], k[-2]} : Shape{y[-2], k[-2]});
    }

    /// An array as one matrix for each head of each item of the batch.
    template <class E>
    Batch<E> spread(ArrayView<E> array, const Shape& y) const {
        const Matrices<E> all(array, true, true);
        Batch<E> each{all.first, broadcast_layout(all.places, batch_of(y, 2))};
        each.first.cols /= parts();
        each.places.append(parts(), each.first.cols * each.first.col_stride);
        return each;
    }

    template <class E>
    Batch<E> part(const OpContext<T, Device>& c, std::size_t i, ArrayView<E> array,
                  const Shape& y) const {
        if (i < 3) {
            return spread(array, y);
        }
        const Layout whole =
            broadcast_layout(layout_of_view(array), scores_of(y, c.input_shape(1)));
        const Matrices<E> all(ArrayView<E>(array.data(), whole), true, true);
        return {all.first, all.places};
    }

    Heads<const T> inputs(const OpContext<T, Device>& c, const Shape& y) const {
        Heads<const T> in;
        for (std::size_t i = 0; i < c.input_count(); ++i) {
            in.parts[i] = part(c, i, c.input(i), y);
        }
        return in;
    }

    static bool has_no_terms(const auto& c, const Shape& y) {
        return size_of(y) == 0 || c.input_shape(1)[-2] == 0;
    }

    cuda::Attending<T> on_gpu(const OpContext<T, Device>& c, const Heads<const T>& in) const {
        return {in.parts[0].places.shape,
                in.parts[0],
                in.parts[1],
                in.parts[2],
                static_cast<T>(scale(c.input_shape(0))),
                options_.causal};
    }

    /// Threads share the heads, if what those write lies `apart`.
    template <class F>
    void for_each_head(const OpContext<T, Device>& c, const Shape& y, bool apart, F f) const {
        const Index keys = c.input_shape(1)[-2];
        const Index count = size_of(batch_of(y, 2)) * parts();
        const Index shares =
            threads_for(static_cast<double>(size_of(y)) * static_cast<double>(keys) / 0x1p20,
                        apart ? count : 1);
        run_shares(shares, [&](Index share) {
            const AttentionKernels<T> kernels(y[-2], keys, static_cast<T>(scale(c.input_shape(0))),
                                              options_.causal);
            for (Index i = count * share / shares; i < count * (share + 1) / shares; ++i) {
                f(kernels, i);
            }
        });
    }

    /// Swaps the two axes before the last.
    static V heads_first(const V& x) {
        Shape axes;
        for (std::size_t axis = 0; axis < x.rank(); ++axis) {
            axes.push_back(axis);
        }
        std::swap(axes[-3], axes[-2]);
        return xg::transpose(x, Axes(std::span<const Index>(axes)));
    }

    V split(const V& x) const {
        return heads_ == 0 ? x
                           : heads_first(xg::reshape(x, splice(x.shape(), x.rank() - 1, x.rank(),
                                                               {heads_, x.shape(-1) / heads_})));
    }

    AttentionOptions options_;
    Index heads_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Attention)

using AttentionOps = List<ArrayOp<Attention>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// softmax(q·kᵀ/√d)·v for `q[..., queries, d]`, `k[..., keys, d]` and `v[..., keys, features]`,
/// whose leading axes broadcast. On the CPU its memory grows with the length, not its square.
template <detail::ArrayLike Q, detail::ArrayLike K, detail::ArrayLike V>
auto attention(Q&& q, K&& k, V&& v, const AttentionOptions& options = {}) {
    return detail::real_op<detail::Attention>(options)(std::forward<Q>(q), std::forward<K>(k),
                                                       std::forward<V>(v));
}

/// The mask is added to the scores `[..., queries, keys]`, to which it must broadcast. A query
/// whose scores are all -inf gives zeros.
template <detail::ArrayLike Q, detail::ArrayLike K, detail::ArrayLike V, detail::ArrayLike M>
auto attention(Q&& q, K&& k, V&& v, M&& mask, const AttentionOptions& options = {}) {
    return detail::real_op<detail::Attention>(options)(std::forward<Q>(q), std::forward<K>(k),
                                                       std::forward<V>(v), std::forward<M>(mask));
}

}}  // namespace xg::XGRAD_ISA
