// ONNX's ops that find elements, or take and put them by their positions.
#pragma once

#include <xgrad/onnx/ops/parts.hpp>
#include <xgrad/ops/sort.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// Where in the flattened x lie the elements that have these indices along one axis.
template <class T>
Wire<T> element_places(const Wire<T>& x, const Wire<T>& indices, Index signed_axis) {
    return x.into(DataType::int64, {indices}, [=](Items<T> in) {
        const Shape& shape = in[1].shape();
        require_shape("indices", "the rank", {in[0].rank()}, {shape.rank()});
        const std::size_t chosen = in[0].axis(signed_axis);
        const Layout layout = dense_layout(in[0].shape());
        const std::vector<Index> given = in[1].integers();
        return Item<T>(make_indices(shape, [&](Index k) {
            Index place = 0;
            Index rest = k;
            for (std::size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis]) {
                const Index at = axis == chosen ? given[k] : rest % shape[axis];
                place +=
                    resolve_index("indices", at, axis, layout.extent(axis)) * layout.strides[axis];
            }
            return place;
        }));
    });
}

/// The same for the slices that rows of indices lead to, after some axes that both share.
template <class T>
Wire<T> slice_places(const Wire<T>& x, const Wire<T>& indices, Index shared) {
    return x.into(DataType::int64, {indices}, [=](Items<T> in) {
        const Shape& shape = in[0].shape();
        const Shape rows = batch_of(in[1].shape(), 1);
        const Index depth = in[1].shape(-1);
        if (shared > std::ssize(rows) || shared + depth > std::ssize(shape) ||
            !std::equal(rows.begin(), rows.begin() + shared, shape.begin())) {
            fail<ShapeError>({"the indices ", in[1].shape(), " do not fit ", shape});
        }
        const Shape slice = splice(shape, 0, shared + depth);
        const Index rows_in_batch = size_of(splice(rows, 0, shared));
        const Index size = size_of(slice);
        const std::vector<Index> given = in[1].integers();
        return Item<T>(make_indices(splice(slice, 0, 0, rows), [&](Index k) {
            Index place = k / size / rows_in_batch;
            for (Index axis = shared; axis < shared + depth; ++axis) {
                place = place * shape[axis] + resolve_index("indices",
                                                            given[k / size * depth + axis - shared],
                                                            axis, shape[axis]);
            }
            return place * size + k % size;
        }));
    });
}

template <class T>
Wire<T> gathered(const Wire<T>& x, const Wire<T>& places) {
    return x.then({places}, [](Items<T> in) { return in[0].flat().taken(in[1].indices(), 0); });
}

template <class T>
Wire<T> scattered(Node<T>& n, const Wire<T>& places) {
    const bool adds = n.choice("reduction", {"none", "add"}) == "add";
    const auto rule = [=](Items<T> in) {
        require_shape("input", "updates", in[1].shape(), in[2].shape());
        const Item<T> old = in[0].flat();
        if (adds && !old.is_integer()) {
            return Item<T>(xg::index_add(old.real(), in[1].indices(), in[2].real(), 0))
                .reshaped(in[0].shape());
        }
        const std::vector<Index> at = in[1].integers();
        if (adds) {
            std::vector<Index> sums = old.integers();
            auto place = at.begin();
            for (const Index term : in[2].integers()) {
                Index& sum = sums[*place++];
                sum = wrapping_sum(sum, term);
            }
            return Item<T>(Indices(in[0].shape(), sums));
        }
        std::vector<Index> sources = arange<Index>(old.size()).to_vector();
        Index update = old.size();
        for (const Index place : at) {
            sources[place] = update++;
        }
        return Item<T>::joined(std::array{old, in[2].flat()}, 0)
            .taken(Indices(in[0].shape(), sources), 0);
    };
    const DataType widest = is_integer(n[0].type) ? DataType::int64 : data_type_of<T>;
    return n[0].into(adds ? widest : n[0].type, {places, n[2]}, rule).as(n[0].type);
}

template <class T>
Wire<T> scatter_elements(Node<T>& n) {
    return scattered(n, element_places(n[0], n[1], n.integer("axis", 0)));
}

/// The position of the first extreme, or of the last.
template <class T>
Wire<T> arg_extreme(const Wire<T>& x, Index axis, bool largest, bool last) {
    const Wire<T> seen = last ? sliced(as_real(x), axis, open_end, -open_end, -1) : as_real(x);
    const Wire<T> at = seen.into(DataType::int64, {}, [=](Items<T> in) {
        return Item<T>(largest ? xg::argmax(in[0].real(), axis) : xg::argmin(in[0].real(), axis));
    });
    return last ? extent(x, axis) - 1 - at : at;
}

template <class T>
Wire<T> arg_op(Node<T>& n) {
    const Index axis = n.integer("axis", 0);
    const Wire<T> at = arg_extreme(n[0], axis, n.op() == "ArgMax", n.flag("select_last_index"));
    return n.flag("keepdims", true) ? unsqueezed(at, axis) : at;
}

template <class T>
Wire<T> top_k(Node<T>& n) {
    const Index axis = n.integer("axis", -1);
    n.without_effect("sorted");  // any order will do otherwise
    const auto rule = [=, largest = n.flag("largest", true)](Items<T> in) {
        const Index k = in[1].integer();
        if (k < 0 || k > in[0].shape(axis)) {
            fail<IndexError>({"k must be from 0 to ", in[0].shape(axis), ", got ", k});
        }
        return largest ? Item<T>(ranks_of("topk", in[0].real(), {axis, k}))
                       : Item<T>(xg::argsort(in[0].real(), axis)).sliced(axis, 0, k);
    };
    const Wire<T> at = as_real(n[0]).into(DataType::int64, {n.required(1, "k")}, rule);
    n.give(1, at);
    return gathered(n[0], element_places(n[0], at, axis));
}

/// `[rank, count]`.
template <class T>
Wire<T> non_zero(const Wire<T>& x) {
    return x.as(DataType::boolean).into(DataType::int64, {}, [](Items<T> in) {
        std::vector<Index> places;
        Index place = 0;
        for (const T value : in[0].real().value().to_vector()) {
            value != 0 ? places.push_back(place++) : void(++place);
        }
        const Layout layout = dense_layout(in[0].shape());
        return Item<T>(make_indices({layout.rank(), places.size()}, [&](Index k) {
            const auto axis = static_cast<std::size_t>(k) / places.size();
            return places[k % places.size()] / layout.strides[axis] % layout.extent(axis);
        }));
    });
}

template <class T>
Wire<T> one_hot_op(Node<T>& n) {
    const Index axis = n.integer("axis", -1);
    const Wire<T> depth = n[1].as(DataType::int64);
    const Wire<T> given = unsqueezed(n[0].as(DataType::int64), axis);
    const Wire<T> chosen = where(given < 0, given + depth, given);
    return where(equal(chosen, along(counted(depth), given, axis)),
                 squeezed(sliced(n[2], 0, 1, 2), 0), squeezed(sliced(n[2], 0, 0, 1), 0));
}

template <class T>
Wire<T> reverse_sequence(Node<T>& n) {
    const Index time = n.integer("time_axis", 0);
    const Wire<T> length = along(n[1].as(DataType::int64), n[0], n.integer("batch_axis", 1));
    const Wire<T> step = positions(n[0], time);
    const Wire<T> source =
        where(step < length, length - 1 - step, step).then({n[0]}, [](Items<T> in) {
            return in[0].broadcast(in[1].shape());
        });
    return gathered(n[0], element_places(n[0], source, time));
}

template <class T>
Family<T> indexing_ops() {
    using N = Node<T>&;
    return {
        "indexing",
        {
            {"ArgMax", arg_op<T>},
            {"ArgMin", arg_op<T>},
            {"Compress",
             [](N n) {
                 const Wire<T> chosen = squeezed(non_zero(n[1]), 0);
                 return n.has("axis") ? taken(n[0], chosen, n.integer("axis"))
                                      : gathered(n[0], chosen);
             }},
            {"Gather", [](N n) { return taken(n[0], n[1], n.integer("axis", 0)); }},
            {"GatherElements",
             [](N n) { return gathered(n[0], element_places(n[0], n[1], n.integer("axis", 0))); }},
            {"GatherND",
             [](N n) {
                 const Index shared = bounded("batch_dims", n.integer("batch_dims", 0), 0);
                 return gathered(n[0], slice_places(n[0], n[1], shared));
             }},
            {"NonZero", [](N n) { return non_zero(n[0]); }},
            {"OneHot", one_hot_op<T>},
            {"ReverseSequence", reverse_sequence<T>},
            {"Scatter", scatter_elements<T>},
            {"ScatterElements", scatter_elements<T>},
            {"ScatterND", [](N n) { return scattered(n, slice_places(n[0], n[1], 0)); }},
            {"TopK", top_k<T>},
        }};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
