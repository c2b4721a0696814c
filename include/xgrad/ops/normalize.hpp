// The ops that normalise the last axis.
#pragma once

#include <xgrad/backend/cpu/normalize.hpp>
#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/ops/reduce.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// What both have in common.
template <class T, class Device>
class RowOp : public BuiltInOp<T, Device> {
public:
    bool overwrites() const final { return true; }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const final {
        if (inputs[0].empty()) {
            fail<ShapeError>({this->name(), ": x must have an axis, got ", inputs[0]});
        }
        for (const Shape& features : inputs.subspan(1)) {
            require_shape(this->name(), "a parameter", {inputs[0][-1]}, features);
        }
        return inputs[0];
    }

protected:
    using V = Var<T, Device>;

    using Kernels = std::conditional_t<IsCuda<Device>, cuda::Rows<T>, RowKernels<T>>;

    static Kernels kernels(const OpContext<T, Device>& c) {
        return {size_of(c.input_shape(0)), std::max<Index>(c.input_shape(0)[-1], 1)};
    }

    static V of_rows(const V& x, const Reducer<T>& reducer) {
        return reduced_to(x, splice(x.shape(), x.rank() - 1, x.rank(), {1}), reducer);
    }

    static V mean(const V& x) { return of_rows(x, reducers::Mean::on<T, Device>); }

    static V times(const V& a, const V& b) {
        return formula([](auto x, auto y) { return chained(x, y); }, a, b);
    }
};

template <class T, class Device>
class Softmax final : public RowOp<T, Device> {
    using V = Var<T, Device>;

public:
    std::string name() const override { return "softmax"; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    static std::shared_ptr<Softmax> load(const SavedOp& saved) {
        return saved.is("softmax", "x") ? std::make_shared<Softmax>() : nullptr;
    }

    void forward(const Forward<T, Device>& c) const override {
        this->kernels(c).softmax(c.input(0).data(), c.output().data());
    }

    void vjp(const Vjp<T, Device>& c) const override {
        const V y = c.output();
        const V g = c.output_grad();
        c.add_to_grad(
            0, formula([](auto p, auto slope, auto mean) { return chained(p, slope - mean); }, y, g,
                       this->of_rows(this->times(g, y), sum_reducer<T>)));
    }

    void backward(const Backward<T, Device>& c) const override {
        const auto [dx, blank] = c.blank_grad({}, 0);
        this->kernels(c).softmax_back(c.output().data(), c.output_grad().data(), dx.data(), blank);
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Softmax)

/// Its inputs are x, the weight and the bias.
template <class T, class Device>
class NormalizeLayer final : public RowOp<T, Device> {
    using V = Var<T, Device>;

public:
    explicit NormalizeLayer(double eps) : eps_(eps) {}

    std::string name() const override { return "layer_norm"; }
    State state() const override { return State().set("eps", eps_); }
    bool keeps_input(std::size_t i) const override { return i < 2; }

    static std::shared_ptr<NormalizeLayer> load(const SavedOp& saved) {
        return saved.is("layer_norm", "xxx")
                   ? std::make_shared<NormalizeLayer>(saved.get<double>("eps"))
                   : nullptr;
    }

    void forward(const Forward<T, Device>& c) const override {
        const Index rows = size_of(c.input_shape(0)) / std::max<Index>(c.input_shape(0)[-1], 1);
        this->kernels(c).layer_norm(c.input(0).data(), c.input(1).data(), c.input(2).data(),
                                    static_cast<T>(eps_), c.output().data(),
                                    c.save({rows, 2}).data());
    }

    // As in the kernel.
    void vjp(const Vjp<T, Device>& c) const override {
        const auto [n, scale] = normal(c.input(0));
        const V g = c.output_grad();
        if (c.needs(0)) {
            const auto slope = [](auto u, auto level, auto along, auto normal, auto factor) {
                return chained(u - level - chained(normal, along), factor);
            };
            const V u = this->times(g, c.input(1));
            c.add_to_grad(
                0, formula(slope, u, this->mean(u), this->mean(this->times(u, n)), n, scale));
        }
        if (c.needs(1)) {
            c.add_to_grad(1, reduced_to(this->times(g, n), c.input_shape(1)));
        }
        if (c.needs(2)) {
            c.add_to_grad(2, reduced_to(g, c.input_shape(2)));
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        const auto sink = [&](std::size_t i) {
            return c.needs(i) ? c.input_grad(i).data() : nullptr;
        };
        const bool blank = c.needs(0) && c.blank_grad({}, 0).second;
        this->kernels(c).layer_norm_back(c.input(0).data(), c.input(1).data(), c.saved(0).data(),
                                         c.output_grad().data(), sink(0), blank,
                                         {sink(1), sink(2)});
    }

private:
    /// The normalised x, and what each row was scaled by.
    std::pair<V, V> normal(const V& x) const {
        const V centred = formula([](auto a, auto mean) { return a - mean; }, x, this->mean(x));
        const V scale =
            formula([](auto variance, auto eps) { return 1 / math::sqrt(variance + eps); },
                    this->mean(formula([](auto a) { return a * a; }, centred)), eps_);
        return {formula([](auto a, auto b) { return a * b; }, centred, scale), scale};
    }

    double eps_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, NormalizeLayer)

using NormalizingOps = List<ArrayOp<Softmax>, ArrayOp<NormalizeLayer>>;

}}  // namespace xg::detail::XGRAD_ISA
