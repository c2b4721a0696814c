// Ops that put an array together from parts: concat, stack and with_slice. All take Indices too.
#pragma once

#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/ops/shape.hpp>

#include <ranges>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Joins its inputs along an axis that they have or, when stacking, along a new one.
template <class T, class Device>
class Join final : public LinearOp<T, Device> {
public:
    Join(Index axis, bool stacks) : axis_(axis), stacks_(stacks) {}

    std::string name() const override { return stacks_ ? "stack" : "concat"; }
    State state() const override { return State().set("axis", axis_); }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Join> load(const SavedOp& saved) {
        const std::string signature(saved.inputs.size(), 'x');
        return saved.is("concat", signature) || saved.is("stack", signature)
                   ? std::make_shared<Join>(saved.get("axis"), saved.name == "stack")
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        if (inputs.empty()) {
            fail<ShapeError>({name(), ": needs at least one array"});
        }
        const std::size_t axis = resolve_axis(name(), axis_, inputs[0].rank() + (stacks_ ? 1 : 0));
        Index total = 0;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            Shape want = inputs[0];
            if (!stacks_ && inputs[i].rank() == want.rank()) {
                want[axis] = inputs[i][axis];
            }
            if (want != inputs[i]) {
                fail<ShapeError>({name(), ": array ", i, " must be ", want, ", got ", inputs[i]});
            }
            total = std::min(total + (stacks_ ? 1 : want[axis]), max_elements + 1);
        }
        return splice(inputs[0], axis, stacks_ ? axis : axis + 1, {total});
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<T> out = c.output();
        for_each_part(c, out.shape(), [&](std::size_t i, const Placement& part) {
            copy_rows<T, Device>({c.input(i).data(), part.length},
                                 {out.data() + part.offset, part.stride}, part.rows, part.length);
        });
    }

    void backward(const Backward<T, Device>& c) const override {
        const ArrayView<const T> whole = c.output_grad();
        for_each_part(c, whole.shape(), [&](std::size_t i, const Placement& part) {
            if (c.needs(i)) {
                add_rows<T, Device>({whole.data() + part.offset, part.stride},
                                    {c.input_grad(i).data(), part.length}, part.rows, part.length);
            }
        });
    }

private:
    /// Where one input lies in the output.
    struct Placement {
        Index offset;
        Index stride;
        Index rows;
        Index length;
    };

    template <class F>
    void for_each_part(const OpContext<T, Device>& c, const Shape& output, F f) const {
        const std::size_t axis = resolve_axis("concat", axis_, output.rank());
        const AxisSplit split(output, axis);
        Placement part{0, split.extent * split.inner, split.outer, 0};
        for (std::size_t i = 0; i < c.input_count(); ++i, part.offset += part.length) {
            part.length = (stacks_ ? 1 : c.input_shape(i)[axis]) * split.inner;
            f(i, part);
        }
    }

    Index axis_;
    bool stacks_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Join)

template <class R>
concept RangeOfArrays = std::ranges::sized_range<R> && Native<std::ranges::range_value_t<R>> &&
                        !Lazy<std::ranges::range_value_t<R>>;

/// A number in the shape of another array, which may be dynamic.
template <class T, class Device>
Tensor<T, Device> filled_with(const Tensor<T, Device>& like, const Tensor<T, Device>& number);

template <class Result, class Parts>
Result join_parts(const Parts& parts, Index axis, bool stacks) {
    using T = typename Result::value_type;
    using Device = typename Result::device_type;
    PoolVector<Handle> inputs;
    inputs.reserve(std::size(parts));
    for (const auto& part : parts) {
        inputs.push_back(handle_of(part));
    }
    if constexpr (requires { std::begin(parts)->is_number; }) {
        const auto is_array = [](const auto& part) { return !part.is_number; };
        const auto model = std::find_if(std::begin(parts), std::end(parts), is_array);
        for (std::size_t i = 0; stacks && model != std::end(parts) && i < inputs.size(); ++i) {
            if (std::begin(parts)[i].is_number && model->rank() > 0) {
                inputs[i] = handle_of(filled_with(model->value(), std::begin(parts)[i].value()));
            }
        }
    }
    Handle output;
    run_op<T, Device>(make_pooled<Join<T, Device>>(axis, stacks), inputs, {&output, 1});
    return wrap<Result>(std::move(output));
}

/// An element of a braced list in which Tensors, Vars, expressions and numbers are mixed.
template <class T, class Device>
struct Part : Var<T, Device> {
    bool is_number = false;

    template <Arithmetic V>
    Part(V number) : Var<T, Device>(constant(full<T, Device>({}, number))), is_number(true) {}

    template <ArrayLike A>
        requires OfType<A, T> && OnDevice<A, Device>
    Part(A&& part)
        : Var<T, Device>(wrap<Var<T, Device>>(capture<T, Device>(std::forward<A>(part)))) {}
};

/// The same for a list that has no Var in it.
template <class T, class Device>
struct DataPart : Tensor<T, Device> {
    bool is_number = false;

    template <Arithmetic V>
    DataPart(V number) : Tensor<T, Device>(full<T, Device>({}, number)), is_number(true) {}

    template <DataFor<Tensor<T, Device>> A>
    DataPart(A&& part) : Tensor<T, Device>(std::forward<A>(part)) {}
};

// A braced list deduces nothing, so each element type and device has its own overloads. They are
// templates only so that they are compiled when used. An array loses to an initializer list, so a
// list without a Var gives a Tensor.
// NOLINTBEGIN(bugprone-macro-parentheses,modernize-avoid-c-arrays)
#define XGRAD_JOIN_DATA(name, stacks, Element, Device)                                        \
    template <std::same_as<Element> T = Element>                                              \
    auto name(std::initializer_list<std::type_identity_t<detail::DataPart<T, Device>>> parts, \
              detail::Integer axis = 0) {                                                     \
        return detail::join_parts<Tensor<T, Device>>(parts, axis, stacks);                    \
    }
#define XGRAD_JOIN_MIXED(name, stacks, T, Device)                                       \
    XGRAD_JOIN_DATA(name, stacks, T, Device)                                            \
    template <std::size_t count>                                                        \
    auto name(const detail::Part<T, Device>(&parts)[count], detail::Integer axis = 0) { \
        return detail::join_parts<Var<T, Device>>(parts, axis, stacks);                 \
    }
#define XGRAD_JOIN_LISTS(name, stacks, Device)     \
    XGRAD_JOIN_MIXED(name, stacks, float, Device)  \
    XGRAD_JOIN_MIXED(name, stacks, double, Device) \
    XGRAD_JOIN_DATA(name, stacks, std::int64_t, Device)
// NOLINTEND(bugprone-macro-parentheses,modernize-avoid-c-arrays)

inline void require_spreadable(std::string_view op, const Shape& values, const Shape& shape) {
    if (!broadcasts_to(values, shape)) {
        fail<ShapeError>({op, ": values must broadcast to ", shape, ", got ", values});
    }
}

/// The elements of an input, broadcast to `shape`.
template <class T, class Device>
const T* spread_input(const OpContext<T, Device>& c, std::size_t i, const Shape& shape) {
    const ArrayView<const T> input = c.input(i);
    if (input.shape() == shape || shape.elements() == 0) {
        return input.data();
    }
    T* spread = c.scratch(shape).data();
    copy_out<T, Device>(input.data(), broadcast_layout(dense_layout(input.shape()), shape), spread);
    return spread;
}

/// Calls `add` with an array of `shape` to add into, which ends up in that input's gradient.
template <class T, class Device, class Add>
void add_spread_grad(const Backward<T, Device>& c, std::size_t i, const Shape& shape, Add add) {
    if (c.input_shape(i) == shape) {
        add(c.input_grad(i).data());
    } else if constexpr (Floating<T>) {
        const Layout layout = broadcast_layout(dense_layout(c.input_shape(i)), shape);
        T* spread = c.scratch(shape).data();
        fill_on<Device>(spread, layout.size, T{0});
        add(spread);
        accumulate<T, Device>(spread, Target<T>{c.input_grad(i).data(), &layout, false});
    }
}

/// Where a Tensor or a Var holds its array. A leaf's is elsewhere, and this is null.
template <class A>
ArrayRef& stored_array(A& x) {
    if constexpr (HoldsVar<A>) {
        return Access::parts(x).value;
    } else {
        return Access::parts(x);
    }
}

/// As `apply`, for an op that `is_update`. It may take over the array of an `x` that is moved in,
/// which an error leaves as it was.
template <class O, class A, class... More>
auto update(std::shared_ptr<O> op, A&& x, More&&... more) {
    using T = typename O::value_type;
    using Device = typename O::device_type;
    std::array inputs{capture<T, Device>(std::forward<A>(x)),
                      capture<T, Device>(std::forward<More>(more))...};
    Handle output;
    if constexpr (std::same_as<A, Tensor<T, Device>> || std::same_as<A, Var<T, Device>>) {
        ArrayRef& own =
            stored_array(x);  // NOLINT(bugprone-use-after-move): `capture` only copied it
        const bool had = static_cast<bool>(std::exchange(own, {}));
        const auto give_back = [&] { own = had ? inputs[0].value : ArrayRef(); };
        try {
            run_op<T, Device>(std::move(op), inputs, {&output, 1});
        } catch (...) {
            give_back();
            throw;
        }
        output.value.get() == inputs[0].value.get() ? void(x = A()) : give_back();
    } else {
        run_op<T, Device>(std::move(op), inputs, {&output, 1});
    }
    return wrap<ResultOf<T, Device, HoldsVar<A> || (HoldsVar<More> || ...)>>(std::move(output));
}

template <class T, class Device>
class WithSlice final : public LinearOp<T, Device> {
public:
    WithSlice(Index axis, Index begin, Index end) : axis_(axis), begin_(begin), end_(end) {}

    std::string name() const override { return "with_slice"; }
    bool is_update() const override { return true; }

    State state() const override {
        return State().set("axis", axis_).set("begin", begin_).set("end", end_);
    }

    Shape slice_shape(const Shape& whole) const {
        const std::size_t axis = resolve_axis("with_slice", axis_, whole.rank());
        return splice(whole, axis, axis + 1, {range(whole[axis]).count});
    }

    static std::shared_ptr<WithSlice> load(const SavedOp& saved) {
        return saved.is("with_slice", "xx")
                   ? std::make_shared<WithSlice>(saved.get("axis"), saved.get("begin"),
                                                 saved.get("end"))
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_spreadable("with_slice", inputs[1], slice_shape(inputs[0]));
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<T> out = c.output();
        const auto [rows, stride, first, length] = cut(out.shape());
        const T* const values = spread_input(c, 1, slice_shape(out.shape()));
        if (const T* const old = c.input(0).data(); old != out.data()) {
            const Index rest = first + length;
            copy_rows<T, Device>({old, stride}, {out.data(), stride}, rows, first);
            copy_rows<T, Device>({old + rest, stride}, {out.data() + rest, stride}, rows,
                                 stride - rest);
        }
        copy_rows<T, Device>({values, length}, {out.data() + first, stride}, rows, length);
    }

    void clear_replaced(ArrayView<T> gradient) const override {
        const auto [rows, stride, first, length] = cut(gradient.shape());
        if (rows == 1) {
            fill_on<Device>(gradient.data() + first, length, T{0});
            return;
        }
        const ArrayRef zeros = filled<T, Device>("backward", {length}, 0);
        copy_rows<T, Device>({zeros->data<const T>(), 0}, {gradient.data() + first, stride}, rows,
                             length);
    }

    void backward(const Backward<T, Device>& c) const override {
        const T* gradient = c.output_grad().data();
        const Cut part = cut(c.input_shape(0));
        const bool is_whole = c.needs(1) && c.input_shape(1) == slice_shape(c.input_shape(0));
        if (is_whole && c.blank_grad({}, 1).second) {
            copy_rows<T, Device>({gradient + part.first, part.stride},
                                 {c.input_grad(1).data(), part.length}, part.rows, part.length);
        } else if (c.needs(1)) {
            add_spread_grad(c, 1, slice_shape(c.input_shape(0)), [&](T* values) {
                add_rows<T, Device>({gradient + part.first, part.stride}, {values, part.length},
                                    part.rows, part.length);
            });
        }
    }

private:
    Range range(Index extent) const { return resolve_range("with_slice", extent, begin_, end_, 1); }

    /// The array as rows, and the start and length of the slice in each.
    struct Cut {
        Index rows;
        Index stride;
        Index first;
        Index length;
    };

    Cut cut(const Shape& whole) const {
        const AxisSplit split(whole, resolve_axis("with_slice", axis_, whole.rank()));
        const Range part = range(split.extent);
        return {split.outer, split.extent * split.inner, part.first * split.inner,
                part.count * split.inner};
    }

    Index axis_;
    Index begin_;
    Index end_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, WithSlice)

template <class T, class Device>
Tensor<T, Device> filled_with(const Tensor<T, Device>& like, const Tensor<T, Device>& number) {
    return xg::apply(make_pooled<WithSlice<T, Device>>(0, 0, std::numeric_limits<Index>::max()),
                     zeros_like(like), number);
}

using JoiningOps = List<ArrayOp<Join, Takes::any>, ArrayOp<WithSlice, Takes::any>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Joins arrays along an axis; their other extents must be equal. Takes a container of Tensors
/// or Vars, or a braced list that may mix them with expressions.
template <detail::RangeOfArrays R>
auto concat(const R& parts, detail::Integer axis = 0) {
    return detail::join_parts<std::ranges::range_value_t<R>>(parts, axis, false);
}

XGRAD_JOIN_LISTS(concat, false, Cpu)
XGRAD_JOIN_LISTS(concat, false, Cuda)

/// As `concat`, for arrays of one shape, along a new axis. A number among them fills that shape.
template <detail::RangeOfArrays R>
auto stack(const R& parts, detail::Integer axis = 0) {
    return detail::join_parts<std::ranges::range_value_t<R>>(parts, axis, true);
}

XGRAD_JOIN_LISTS(stack, true, Cpu)
XGRAD_JOIN_LISTS(stack, true, Cuda)

#undef XGRAD_JOIN_LISTS
#undef XGRAD_JOIN_MIXED
#undef XGRAD_JOIN_DATA

/// A copy of `x` with `begin:end` along an axis replaced by `values`, which broadcast to fit.
/// If `x` is moved in, its memory is reused.
template <detail::ArrayLike A, class B>
    requires detail::Arguments<A, B>
auto with_slice(A&& x, detail::Integer axis, detail::Bound begin, detail::Bound end, B&& values) {
    using C = detail::Common<A, B>;
    const detail::Slicing part = detail::slicing(axis, begin, end, 1);
    return detail::update(detail::make_pooled<detail::WithSlice<typename C::T, typename C::Device>>(
                              axis, part[1], part[2]),
                          std::forward<A>(x), std::forward<B>(values));
}

}}  // namespace xg::XGRAD_ISA
