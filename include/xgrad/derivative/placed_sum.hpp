// PlacedSum: the op that adds up the terms of one gradient.
#pragma once

#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/graph/op_node.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Each input is added at its own place in the output. As one op takes all the terms, the gradient
/// of a loop over `x[i]` costs what its elements do, and not an array for each.
template <class T, class Device>
class PlacedSum final : public LinearOp<T, Device> {
public:
    PlacedSum(const Shape& shape, PoolVector<Layout> places)
        : shape_(shape), places_(std::move(places)) {}

    std::string name() const override { return "a sum of gradients"; }
    Shape output_shape(std::span<const Shape> /*inputs*/, std::size_t /*output*/) const override {
        return shape_;
    }

    void forward(const Forward<T, Device>& c) const override {
        for (std::size_t i = 0; i < places_.size(); ++i) {
            accumulate<T, Device>(
                c.input(i).data(),
                Target<T>{c.output().data() + places_[i].offset, &places_[i], false});
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        for (std::size_t i = 0; i < places_.size(); ++i) {
            const Layout& place = places_[i];
            if (!c.needs(i) || place.size == 0) {
                continue;
            }
            ArrayRef part = allocate<T, Device>("backward", place.shape);
            copy_out<T, Device>(c.output_grad().data() + place.offset, place, part->data<T>());
            c.give({}, i, std::move(part));
        }
    }

private:
    Shape shape_;
    PoolVector<Layout> places_;
};

/// `places` are in a row-major array of `shape`.
template <class T, class Device>
Handle placed_sum(std::span<Handle> terms, PoolVector<Layout> places, const Shape& shape) {
    Handle sum;
    run_op<T, Device>(make_pooled<PlacedSum<T, Device>>(shape, std::move(places)), terms,
                      {&sum, 1});
    return sum;
}

/// The elements of `x` at a place in its row-major order.
template <class T, class Device>
[[gnu::noinline]] Handle part_at(Handle x, const Layout& place) {
    Handle part{make_view<T>(*contiguous<T, Device>(*x.value), place)};
    if (x.node) {
        part.node = record_view<T, Device>("view", place, std::move(x.node));
    }
    return part;
}

}}  // namespace xg::detail::XGRAD_ISA
