// ONNX's ops that make arrays, or rearrange them.
#pragma once

#include <xgrad/onnx/ops/parts.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
Wire<T> constant_op(Node<T>& n) {
    if (n.has("value_int") || n.has("value_ints")) {
        return n.has("value_int")
                   ? n.builder.constant(full<Index>({}, n.integer("value_int")), DataType::int64)
                   : n.builder.list(n.integers("value_ints"));
    }
    if (n.has("value_float") || n.has("value_floats")) {
        return n.has("value_float")
                   ? n.builder.literal(n.number("value_float", 0), DataType::float32)
                   : n.builder.constant(xg::cast<T>(tensor(n.numbers("value_floats"))),
                                        DataType::float32);
    }
    for (const char* name : {"sparse_value", "value_string", "value_strings"}) {
        if (n.has(name)) {
            n.refuse(join({"with the attribute ", name}));
            return n.builder.source(DataType::unknown);
        }
    }
    return n.tensor("value");
}

template <class T>
Wire<T> range_op(Node<T>& n) {
    n.without_effect("stash_type");
    const Wire<T> count = n[0].into(DataType::int64, {n[1], n[2]}, [](Items<T> in) {
        return Item<T>(
            full<Index>({}, std::ceil((in[1].number() - in[0].number()) / in[2].number())));
    });
    return n[0] + counted(count).as(n[0].type) * n[2];
}

/// An extent of 0 copies the input's, unless it is `literal`.
template <class T>
Item<T> reshape_to(const Item<T>& x, Shape shape, bool literal) {
    for (std::size_t axis = 0; axis < shape.rank() && !literal; ++axis) {
        shape[axis] = shape[axis] == 0 ? x.shape(axis) : shape[axis];
    }
    return x.reshaped(shape);
}

/// The rows are left open where they can be, so that a trace does not hold their number.
template <class T>
Item<T> as_matrix(const Item<T>& x, Index axis) {
    const AxisSplit split(x.shape(), axis == std::ssize(x.shape()) ? x.rank() : x.axis(axis));
    const Index cols = split.extent * split.inner;
    return x.reshaped({cols > 0 ? -1 : split.outer, cols});
}

template <class T>
Item<T> squeeze_axes(Items<T> in) {
    Item<T> x = in[0];
    const std::uint32_t chosen = in[1] ? Axes(in[1].integers()).bits("axes", x.rank()) : 0;
    for (Index axis = std::ssize(x.shape()); axis-- > 0;) {
        x = (chosen != 0 ? (chosen >> axis & 1) != 0 : x.shape(axis) == 1) ? x.squeezed(axis) : x;
    }
    return x;
}

template <class T>
Item<T> unsqueeze_axes(Items<T> in) {
    Item<T> x = in[0];
    const Axes axes(in[1].integers());
    for (std::uint32_t left = axes.bits("axes", x.rank() + axes.list().rank()); left != 0;
         left &= left - 1) {
        x = x.unsqueezed(std::countr_zero(left));
    }
    return x;
}

/// A list with `each` integers for each of `count` axes. If it is left out, `otherwise(k)`.
template <class T, class F>
std::vector<Index> per_axis(const char* what, const Item<T>& list, std::size_t count, F otherwise) {
    std::vector<Index> values =
        list ? list.integers() : make_indices({count}, otherwise).to_vector();
    require_shape("input", what, {count}, {values.size()});
    return values;
}

template <class T>
Item<T> slice_axes(Items<T> in) {
    const std::vector<Index> starts = in[1].integers();
    const auto ends = per_axis("ends", in[2], starts.size(), std::identity());
    const auto axes = per_axis("axes", in[3], starts.size(), std::identity());
    const auto steps = per_axis("steps", in[4], starts.size(), [](Index) { return 1; });
    Item<T> x = in[0];
    Axes(axes).bits("axes", x.rank());
    for (std::size_t k = 0; k < starts.size(); ++k) {
        const bool is_before_first = steps[k] < 0 && starts[k] < -x.shape(axes[k]);
        x = x.sliced(axes[k], is_before_first ? 0 : starts[k], ends[k], steps[k]);
    }
    return x;
}

template <class T>
Wire<T> split_op(Node<T>& n) {
    const Index axis = n.integer("axis", 0);
    const auto count = static_cast<Index>(std::max<std::size_t>(n.output_count(), 1));
    n.only("num_outputs", count);
    const auto ends = [=](Items<T> in) {
        const Index whole = in[0].shape(axis);
        const Index most = divided_up(whole, count);
        const auto sizes = per_axis("split", in[1], count, [&](Index k) {
            return std::clamp<Index>(whole - k * most, 0, most);
        });
        Index end = 0;
        const Indices all = make_indices({count + 1}, [&](Index k) {
            return end += k > 0 ? bounded("a part", sizes[k - 1], 0) : 0;
        });
        require_shape("input", "the parts' total", {whole}, {end});
        return Item<T>(all);
    };
    const Wire<T> bounds = n[0].into(DataType::int64, {n.optional(1, "split")}, ends);
    const auto part = [&](Index k) {
        return n[0].then({bounds}, [=](Items<T> in) {
            return in[0].sliced(axis, in[1].indices()(k), in[1].indices()(k + 1));
        });
    };
    for (Index k = 1; k < count; ++k) {
        n.give(k, part(k));
    }
    return part(0);
}

template <class T>
Item<T> tile_axes(Items<T> in) {
    Item<T> x = in[0];
    const auto repeats = per_axis("repeats", in[1], x.rank(), std::identity());
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        if (repeats[axis] != 1) {
            const Shape shape = x.shape();
            x = x.unsqueezed(static_cast<Index>(axis))
                    .broadcast(splice(shape, axis, axis, {repeats[axis]}));
            x = x.reshaped(splice(shape, axis, axis + 1, {repeats[axis] * shape[axis]}));
        }
    }
    return x;
}

/// The position within an axis that stands for one outside it.
inline Index mapped_inside(std::string_view mode, Index at, Index extent) {
    if (mode == "edge" || extent <= 1) {
        return std::max<Index>(std::min(at, extent - 1), 0);
    }
    const Index period = mode == "wrap" ? extent : 2 * extent - 2;
    const Index place = (at % period + period) % period;
    return place < extent ? place : period - place;
}

template <class T>
Wire<T> pad_op(Node<T>& n) {
    const std::string mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
    const auto rule = [=](Items<T> in) {
        Item<T> x = in[0];
        const auto axes = per_axis("axes", in[3], in[3] ? in[3].size() : x.rank(), std::identity());
        const auto pads = per_axis("pads", in[1], 2 * axes.size(), std::identity());
        Axes(axes).bits("axes", x.rank());
        for (std::size_t k = 0; k < axes.size(); ++k) {
            const std::size_t axis = x.axis(axes[k]);
            const Index before = bounded("pads", pads[k]);
            const Index after = bounded("pads", pads[axes.size() + k]);
            if (mode == "constant") {
                x = x.padded(axis, before, after, in[2]);
            } else if (before != 0 || after != 0) {
                x = x.padded(axis, std::min<Index>(before, 0), std::min<Index>(after, 0), {});
                const Index first = -std::max<Index>(before, 0);
                const Index size = x.shape(axis);
                const auto source = [&](Index i) { return mapped_inside(mode, first + i, size); };
                x = x.taken(make_indices({size - first + std::max<Index>(after, 0)}, source),
                            axes[k]);
            }
        }
        return x;
    };
    const Wire<T> value = n.optional(2).or_else(n.builder.literal(n.number("value", 0), n[0].type));
    return n[0].then({n.required(1, "pads"), value, n.optional(3)}, rule, Folding::never);
}

template <class T>
Wire<T> move_blocks(Node<T>& n) {
    const Index b = bounded("blocksize", n.integer("blocksize"), 1);
    const bool depth_first = n.choice("mode", {"DCR", "CRD"}) == "DCR";
    return n[0].then({}, [=, to_space = n.op() == "DepthToSpace"](Items<T> in) {
        require_shape("input", "the rank", {4}, {in[0].rank()});
        const Index batch = in[0].shape(0);
        const Index c = in[0].shape(1) / (to_space ? b * b : 1);
        const Index h = in[0].shape(2) / (to_space ? 1 : b);
        const Index w = in[0].shape(3) / (to_space ? 1 : b);
        const Shape space{batch, c, h, b, w, b};
        checked_size("blocks", space);
        return to_space ? in[0]
                              .reshaped(depth_first ? Shape{batch, b, b, c, h, w}
                                                    : Shape{batch, c, b, b, h, w})
                              .transposed(depth_first ? Shape{0, 3, 4, 1, 5, 2}
                                                      : Shape{0, 1, 4, 2, 5, 3})
                              .reshaped({batch, c, h * b, w * b})
                        : in[0]
                              .reshaped(space)
                              .transposed(depth_first ? Shape{0, 3, 5, 1, 2, 4}
                                                      : Shape{0, 1, 3, 5, 2, 4})
                              .reshaped({batch, c * b * b, h, w});
    });
}

/// Each element's column less its row.
template <class T>
Wire<T> diagonal_of(const Wire<T>& x) {
    return positions(x, -1) - positions(x, -2);
}

template <class T>
Family<T> shape_ops() {
    using N = Node<T>&;
    using In = Items<T>;
    return {
        "shapes",
        {
            {"Concat", [](N n) { return joined(n.all(), n.integer("axis")); }},
            {"Constant", constant_op<T>},
            {"ConstantOfShape",
             [](N n) {
                 const Wire<T> value =
                     n.has("value") ? n.tensor("value") : n.builder.literal(0, DataType::float32);
                 return value.then(
                     {n[0]}, [](In in) { return in[0].reshaped({}).broadcast(in[1].integers()); });
             }},
            {"DepthToSpace", move_blocks<T>},
            {"Expand",
             [](N n) {
                 return n[0].then({n[1]}, [](In in) {
                     return in[0].broadcast(
                         broadcast_shapes("shape", in[0].shape(), in[1].integers()));
                 });
             }},
            {"EyeLike",
             [](N n) {
                 return equal(diagonal_of(n[0]), static_cast<double>(n.integer("k", 0)))
                     .as(n.type("dtype", n[0].type));
             }},
            {"Flatten",
             [](N n) {
                 return n[0].then(
                     {}, [axis = n.integer("axis", 1)](In in) { return as_matrix(in[0], axis); });
             }},
            {"Pad", pad_op<T>},
            {"Range", range_op<T>},
            {"Reshape",
             [](N n) {
                 return n[0].then({n.required(1, "shape")}, [literal = n.flag("allowzero")](In in) {
                     return reshape_to(in[0], in[1].integers(), literal);
                 });
             }},
            {"Shape",
             [](N n) {
                 const auto all = [](In in) { return Item<T>(list_of(in[0].shape())); };
                 return sliced(n[0].into(DataType::int64, {}, all), 0, n.integer("start", 0),
                               n.integer("end", open_end));
             }},
            {"Size",
             [](N n) {
                 return n[0].into(DataType::int64, {},
                                  [](In in) { return Item<T>(full<Index>({}, in[0].size())); });
             }},
            {"Slice",
             [](N n) {
                 return n[0].then({n.required(1, "starts"), n.required(2, "ends"),
                                   n.optional(3, "axes"), n.optional(4)},
                                  slice_axes<T>);
             }},
            {"SpaceToDepth", move_blocks<T>},
            {"Split", split_op<T>},
            {"Squeeze", [](N n) { return n[0].then({n.optional(1, "axes")}, squeeze_axes<T>); }},
            {"Tile", [](N n) { return n[0].then({n[1]}, tile_axes<T>, Folding::never); }},
            {"Transpose",
             [](N n) {
                 return n[0].then({}, [order = Shape(n.integers("perm"))](In in) {
                     return order.empty() ? in[0].visit([](auto x) { return xg::transpose(x); })
                                          : in[0].transposed(order);
                 });
             }},
            {"Trilu",
             [](N n) {
                 const Wire<T> k = n.optional(1).or_else(0);
                 return where(n.flag("upper", true) ? diagonal_of(n[0]) < k : diagonal_of(n[0]) > k,
                              0, n[0]);
             }},
            {"Unsqueeze",
             [](N n) { return n[0].then({n.required(1, "axes")}, unsqueeze_axes<T>); }},
        }};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
