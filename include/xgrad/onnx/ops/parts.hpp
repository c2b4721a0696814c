// What the ops of several families are made of.
#pragma once

#include <xgrad/onnx/node.hpp>
#include <xgrad/ops/reduce.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
Wire<T> squeezed(const Wire<T>& x, Index axis) {
    return x.then({}, [=](Items<T> in) { return in[0].squeezed(axis); });
}

template <class T>
Wire<T> unsqueezed(const Wire<T>& x, Index axis) {
    return x.then({}, [=](Items<T> in) { return in[0].unsqueezed(axis); });
}

template <class T>
Wire<T> sliced(const Wire<T>& x, Index axis, Index begin, Index end, Index step = 1) {
    return x.then({}, [=](Items<T> in) { return in[0].sliced(axis, begin, end, step); });
}

template <class T>
Wire<T> joined(const std::vector<Wire<T>>& parts, Index axis) {
    return parts[0].then({parts.begin() + 1, parts.end()},
                         [=](Items<T> in) { return Item<T>::joined(in, axis); });
}

template <class T>
Wire<T> shaped_like(const Wire<T>& x, const Wire<T>& model) {
    return x.then({model}, [](Items<T> in) { return in[0].reshaped(in[1].shape()); });
}

/// Negative positions count from the end.
template <class T>
Wire<T> taken(const Wire<T>& x, const Wire<T>& positions, Index axis) {
    return x.then({positions}, [=](Items<T> in) {
        const ArrayRef dense = contiguous<Index, Cpu>(Access::array(in[1].indices()));
        const std::span<const Index> given(dense->data<const Index>(), dense->size());
        const std::size_t along = in[0].axis(axis);
        const auto is_plain = [n = in[0].shape(along)](Index k) { return k >= 0 && k < n; };
        if (in[1].is_traced() || std::ranges::all_of(given, is_plain)) {
            return in[0].taken(in[1].indices(), axis);
        }
        const auto position = [&](Index k) {
            return resolve_index("indices", given[k], along, in[0].shape(along));
        };
        return in[0].taken(make_indices(in[1].shape(), position), axis);
    });
}

template <class T>
Wire<T> extent(const Wire<T>& x, Index axis) {
    return x.into(DataType::int64, {},
                  [=](Items<T> in) { return Item<T>(full<Index>({}, in[0].shape(axis))); });
}

/// A vector with as many further axes as lie after `axis` in `x`, so that it runs along that.
template <class T>
Item<T> along(const Item<T>& vector, const Item<T>& x, Index axis) {
    Shape shape{vector.size()};
    while (shape.rank() < x.rank() - x.axis(axis)) {
        shape.push_back(1);
    }
    return vector.reshaped(shape);
}

template <class T>
Wire<T> along(const Wire<T>& vector, const Wire<T>& x, Index axis) {
    return vector.then({x}, [=](Items<T> in) { return along(in[0], in[1], axis); });
}

/// 0, 1, ... up to a count, or none for one below 1.
template <class T>
Wire<T> counted(const Wire<T>& count) {
    const auto rule = [](Items<T> in) {
        return Item<T>(arange<Index>(std::max<Index>(in[0].integer(), 0)));
    };
    return count.as(DataType::int64).then({}, rule, Folding::never);
}

/// Each element's position along an axis.
template <class T>
Wire<T> positions(const Wire<T>& x, Index axis) {
    return along(counted(extent(x, axis)), x, axis);
}

/// The numbers of the axes from `first` on.
template <class T>
Wire<T> axes_from(const Wire<T>& x, Index first) {
    return x.into(DataType::int64, {}, [=](Items<T> in) {
        const auto rank = static_cast<Index>(in[0].rank());
        const Index begin = first == rank ? rank : static_cast<Index>(in[0].axis(first));
        return Item<T>(make_indices({rank - begin}, [&](Index k) { return begin + k; }));
    });
}

/// For ops that compare reals. T must hold each integer exactly.
template <class T>
Wire<T> as_real(const Wire<T>& x) {
    const auto checked = [](Items<T> in) {
        constexpr int digits = std::numeric_limits<T>::digits;
        for (const Index value : in[0].is_traced() ? std::vector<Index>() : in[0].integers()) {
            if (value < -(Index{1} << digits) || value > Index{1} << digits) {
                fail<NumericError>({"it takes integers up to 2^", digits, " only, got ", value});
            }
        }
        return in[0];
    };
    return is_integer(x.type) ? x.then({}, checked).as(data_type_of<T>) : x;
}

enum class Fold : std::uint8_t { sum, mean, prod, max, min, log_sum_exp };

template <class T>
Item<T> fold_integers(Fold fold, Item<T> x, Over over, DataType type) {
    const std::array names{"add", "add", "multiply", "maximum", "minimum"};
    const IntegerOp op = find_integer_op(names.at(static_cast<std::size_t>(fold)));
    const Shape shape = over.result(x.shape());
    const Item<T> count(full<Index>({}, fold == Fold::mean ? x.size() / size_of(shape) : 1));
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        if ((over.axes >> axis & 1) != 0) {
            x = Item<T>(scan_integers(op, x.indices(), axis, DataType::int64))
                    .sliced(static_cast<Index>(axis), -1, open_end);
        }
    }
    return map_integers<T>(truncated_quotient, std::array{x.reshaped(shape), count}, type);
}

/// What a fold of no elements like those of `x` gives.
template <class T>
Item<T> identity_of(Fold fold, const Item<T>& x, DataType type) {
    if (fold < Fold::max) {
        return x.like(fold == Fold::prod ? 1 : 0);
    }
    if (type == DataType::boolean) {
        return x.like(fold == Fold::min ? 1 : 0);
    }
    if (!x.is_integer()) {
        return x.like(fold == Fold::min ? infinity : -infinity);
    }
    const auto [least, most] = Narrowing(type).limits();
    return full<Index>({}, fold == Fold::min ? most : least);
}

template <class T>
[[gnu::noinline]] Item<T> folded(Fold fold, const Item<T>& x, Over over, DataType type) {
    if (x.size() == 0 && (x.is_integer() || fold >= Fold::max)) {
        return identity_of(fold, x, type).broadcast(over.result(x.shape()));
    }
    if (x.is_integer()) {
        return fold_integers(fold, x, over, type);
    }
    const Var<T> y = x.real();
    switch (fold) {
        case Fold::sum:
            return reduction<reducers::Sum>(y, over);
        case Fold::mean:
            return reduction<reducers::Mean>(y, over);
        case Fold::prod:
            return reduction<reducers::Prod>(y, over);
        case Fold::max:
            return reduction<reducers::Max>(y, over);
        case Fold::min:
            return reduction<reducers::Min>(y, over);
        default:
            return log_sum_exp(y, over);
    }
}

/// Over a list of axes. If that is empty or left out, over all of them, or else over none.
template <class T>
Wire<T> folded(Fold fold, const Wire<T>& x, const Wire<T>& axes, bool keep = true,
               bool all = false) {
    return x.then({axes}, [=, type = x.type](Items<T> in) {
        const Axes list(in[1] ? in[1].integers() : std::vector<Index>());
        const std::size_t rank = in[0].rank();
        const bool is_all = all && list.list().empty();
        return folded(fold, in[0], {is_all ? (1U << rank) - 1 : list.bits("axes", rank), keep},
                      type);
    });
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
