// Ops that shift an array along an axis: pad, roll and diff.
#pragma once

#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/join.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Its second input is the one number that fills the margins.
template <class T, class Device>
class PadAxis final : public LinearOp<T, Device> {
public:
    PadAxis(Index axis, Index before, Index after) : axis_(axis), before_(before), after_(after) {}

    std::string name() const override { return "pad"; }
    bool overwrites() const override { return true; }

    State state() const override {
        return State().set("axis", axis_).set("before", before_).set("after", after_);
    }

    static std::shared_ptr<PadAxis> load(const SavedOp& saved) {
        return saved.is("pad", "xx")
                   ? std::make_shared<PadAxis>(saved.get("axis"), saved.get("before"),
                                               saved.get("after"))
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const std::size_t axis = resolve_axis("pad", axis_, inputs[0].rank());
        if (std::min(before_, after_) < 0 || std::max(before_, after_) > max_elements) {
            fail<ShapeError>(
                {"pad: before and after must be in [0, 2^58], got ", before_, " and ", after_});
        }
        require_shape("pad", "the value", {}, inputs[1]);
        return splice(inputs[0], axis, axis + 1, {before_ + inputs[0][axis] + after_});
    }

    void forward(const Forward<T, Device>& c) const override {
        const auto [rows, first, length, rest] = cut(c.input_shape(0));
        const Index stride = first + length + rest;
        T* const out = c.output().data();
        const T* const margin = spread_input(c, 1, {rows > 0 ? std::max(first, rest) : 0});
        copy_rows<T, Device>({margin, 0}, {out, stride}, rows, first);
        copy_rows<T, Device>({c.input(0).data(), length}, {out + first, stride}, rows, length);
        copy_rows<T, Device>({margin, 0}, {out + first + length, stride}, rows, rest);
    }

    void backward(const Backward<T, Device>& c) const override {
        const Cut part = cut(c.input_shape(0));
        const auto add = [&, stride = part.first + part.length + part.rest](Index from, Index count,
                                                                            T* to) {
            add_rows<T, Device>({c.output_grad().data() + from, stride}, {to, count}, part.rows,
                                count);
        };
        if (c.needs(0)) {
            add(part.first, part.length, c.input_grad(0).data());
        }
        if (c.needs(1)) {
            add_spread_grad(c, 1, {part.rows, part.first}, [&](T* to) { add(0, part.first, to); });
            add_spread_grad(c, 1, {part.rows, part.rest},
                            [&](T* to) { add(part.first + part.length, part.rest, to); });
        }
    }

private:
    /// The output as rows of three parts.
    struct Cut {
        Index rows;
        Index first;
        Index length;
        Index rest;
    };

    Cut cut(const Shape& x) const {
        const AxisSplit split(x, resolve_axis("pad", axis_, x.rank()));
        return {split.outer, before_ * split.inner, split.extent * split.inner,
                after_ * split.inner};
    }

    Index axis_;
    Index before_;
    Index after_;
};

/// Slices would not serve, since where to cut depends on an extent that may be dynamic.
template <class T, class Device>
class Roll final : public LinearOp<T, Device> {
public:
    Roll(Index shift, Index axis) : shift_(shift), axis_(axis) {}

    std::string name() const override { return "roll"; }
    State state() const override { return State().set("shift", shift_).set("axis", axis_); }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Roll> load(const SavedOp& saved) {
        return saved.is("roll", "x") ? std::make_shared<Roll>(saved.get("shift"), saved.get("axis"))
                                     : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        resolve_axis("roll", axis_, inputs[0].rank());
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        swap_parts(copy_rows<T, Device>, c.input(0), c.output().data(), false);
    }

    void backward(const Backward<T, Device>& c) const override {
        swap_parts(add_rows<T, Device>, c.output_grad(), c.input_grad(0).data(), true);
    }

private:
    template <class Move>
    void swap_parts(Move move, ArrayView<const T> from, T* to, bool back) const {
        const AxisSplit split(from.shape(), resolve_axis("roll", axis_, from.rank()));
        if (from.size() > 0) {
            const Index row = split.extent * split.inner;
            const Index shift = (shift_ % split.extent + split.extent) % split.extent * split.inner;
            const Index tail = back ? row - shift : shift;
            move({from.data(), row}, {to + tail, row}, split.outer, row - tail);
            move({from.data() + row - tail, row}, {to, row}, split.outer, tail);
        }
    }

    Index shift_;
    Index axis_;
};

using ShiftingOps = List<ArrayOp<PadAxis, Takes::any>, ArrayOp<Roll, Takes::any>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `x` with `before` and `after` copies of `value` at the ends of an axis. `value` is a number, or
/// an array of shape `[]`.
template <detail::ArrayLike A, class B = int>
    requires detail::Arguments<A, B>
auto pad(A&& x, detail::Integer axis, detail::Integer before, detail::Integer after,
         B&& value = 0) {
    using C = detail::Common<A, B>;
    return xg::apply(detail::make_pooled<detail::PadAxis<typename C::T, typename C::Device>>(
                         axis, before, after),
                     std::forward<A>(x), std::forward<B>(value));
}

/// Each element moved `shift` places along an axis. Those that leave one end enter at the other.
template <detail::ArrayLike A>
auto roll(A&& x, detail::Integer shift, detail::Integer axis) {
    using C = detail::Common<A>;
    return xg::apply(
        detail::make_pooled<detail::Roll<typename C::T, typename C::Device>>(shift, axis),
        std::forward<A>(x));
}

/// Each element less the one before it along an axis, which gets one shorter. An expression.
template <detail::ArrayLike A>
auto diff(A&& x, detail::Integer axis) {
    const auto whole = detail::eager(std::forward<A>(x));
    detail::resolve_axis("diff", axis, whole.rank());
    return xg::slice(whole, axis, 1, none) - xg::slice(whole, axis, none, -1);
}

}}  // namespace xg::XGRAD_ISA
