// Ops that put the elements along an axis in order, or find the first of that order.
#pragma once

#include <xgrad/ops/index.hpp>

#include <numeric>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One of the ops that give positions along an axis. In a trace its arguments are the axis and,
/// for `topk`, the count.
class Ranking {
public:
    /// 0 for the name of any other op.
    static std::size_t argument_count(std::string_view op) {
        return op == "topk" ? 2 : op == "argmax" || op == "argmin" || op == "argsort" ? 1 : 0;
    }

    Ranking(std::string_view op, std::span<const Index> arguments, const Shape& x)
        : axis_(resolve_axis(op, arguments[0], x.rank())),
          split_(x, axis_),
          count_(op == "topk" ? arguments[1] : split_.extent),
          single_(op == "argmax" || op == "argmin"),
          descends_(op == "argmax" || op == "topk"),
          shape_(splice(x, axis_, axis_ + 1, single_ ? Shape{} : Shape{count_})) {
        if (single_ && split_.extent == 0) {
            fail<ShapeError>({op, ": axis ", axis_, " of ", x, " is empty"});
        }
        if (count_ < 0 || count_ > split_.extent) {
            fail<ShapeError>({op, ": k must be in [0, ", split_.extent, "], got ", count_});
        }
    }

    const Shape& shape() const { return shape_; }

    template <class T>
    void on_gpu(const T* x, Index* positions) const {
        single_ ? cuda::Order<T>::first(x, split_, descends_, positions)
                : cuda::Order<T>::sort(x, split_, descends_, count_, positions);
    }

    template <class T>
    void operator()(const T* x, Index* positions) const {
        const auto [outer, extent, inner] = split_;
        PoolVector<std::pair<T, Index>> line(static_cast<std::size_t>(single_ ? 0 : extent));
        for (Index i = 0; i < outer * inner && count_ > 0; ++i) {
            const T* const from = x + i / inner * extent * inner + i % inner;
            if (single_) {
                positions[i] = first_extreme(from);
                continue;
            }
            for (Index at = 0; at < extent; ++at) {
                line.data()[at] = {from[at * inner], at};
            }
            const auto precedes = [this](const auto& a, const auto& b) {
                const auto [low, high] =
                    descends_ ? std::pair(b.first, a.first) : std::pair(a.first, b.first);
                return low < high ||
                       (!(high < low) && (std::isnan(low) == std::isnan(high) ? a.second < b.second
                                                                              : std::isnan(high)));
            };
            std::nth_element(line.begin(), line.begin() + count_, line.end(), precedes);
            std::sort(line.begin(), line.begin() + count_, precedes);
            for (Index at = 0; at < count_; ++at) {
                positions[(i / inner * count_ + at) * inner + i % inner] = line.data()[at].second;
            }
        }
    }

private:
    template <class T>
    Index first_extreme(const T* line) const {
        Index best = 0;
        for (Index at = 1; at < split_.extent && !std::isnan(line[best * split_.inner]); ++at) {
            const T value = line[at * split_.inner];
            const T record = line[best * split_.inner];
            best = (descends_ ? value <= record : value >= record) ? best : at;
        }
        return best;
    }

    std::size_t axis_;
    AxisSplit split_;
    Index count_;
    bool single_;
    bool descends_;
    Shape shape_;
};

template <class T, class Device>
Tensor<Index, Device> ranked(std::string_view op, const Tensor<T, Device>& x,
                             const Shape& arguments) {
    const Ranking ranking(op, arguments, x.shape());
    ArrayRef positions = allocate<Index, Device>(op, ranking.shape());
    const ArrayRef values = contiguous<T, Device>(Access::array(x));
    if constexpr (IsCuda<Device>) {
        ranking.on_gpu(values->data<const T>(), positions->data<Index>());
    } else {
        ranking(values->data<const T>(), positions->data<Index>());
    }
    trace_unary(op, arguments, {&Access::array(x)}, {positions.get()});
    return Access::make<Tensor<Index, Device>>(std::move(positions));
}

template <class A>
auto ranks_of(std::string_view op, A&& x, const Shape& arguments) {
    const NoGrad guard;
    return ranked(op, eager(std::forward<A>(x)).value(), arguments);
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The position of the first maximum, or first NaN, along an axis, which is dropped.
/// `ShapeError` if that axis is empty.
template <detail::ArrayLike A>
auto argmax(A&& x, detail::Integer axis) {
    return detail::ranks_of("argmax", std::forward<A>(x), {axis});
}

/// As `argmax`, of the first minimum.
template <detail::ArrayLike A>
auto argmin(A&& x, detail::Integer axis) {
    return detail::ranks_of("argmin", std::forward<A>(x), {axis});
}

/// The positions that put an axis in ascending order. Equal elements keep theirs; NaNs come last.
template <detail::ArrayLike A>
auto argsort(A&& x, detail::Integer axis) {
    return detail::ranks_of("argsort", std::forward<A>(x), {axis});
}

/// The elements in the order of `argsort`.
template <detail::ArrayLike A>
auto sort(A&& x, detail::Integer axis) {
    const auto values = detail::eager(std::forward<A>(x));
    return xg::take_along_axis(values, xg::argsort(values, axis), axis);
}

template <class Values>
struct TopK {
    Values values;
    Tensor<std::int64_t, typename Values::device_type> indices;
};

/// The `k` largest elements along an axis, from the largest down, and their positions. A NaN counts
/// as largest, and the first of equal elements as larger. `ShapeError` if there are fewer than `k`.
template <detail::ArrayLike A>
auto topk(A&& x, detail::Integer k, detail::Integer axis) {
    auto values = detail::eager(std::forward<A>(x));
    const auto indices = detail::ranks_of("topk", values, {axis, k});
    return TopK<decltype(values)>{xg::take_along_axis(values, indices, axis), indices};
}

}}  // namespace xg::XGRAD_ISA
