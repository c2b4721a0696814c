// Gathering and scattering by Indices: take, take_along_axis, index_add and one_hot.
#pragma once

#include <xgrad/ops/cast.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/join.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// `IndexError` unless every index is in `[0, extent)`.
inline void require_indices(std::string_view op, std::string_view what,
                            ArrayView<const std::int64_t> indices, Index extent) {
    for (std::size_t i = 0; i < indices.size(); ++i) {
        if (const Index index = indices.data()[i]; index < 0 || index >= extent) {
            fail<IndexError>(
                {op, ": ", what, " must be in [0, ", extent, "), got ", index, " at position ", i});
        }
    }
}

/// What the ops whose inputs start with an array and its Indices have in common.
template <class T, class Device>
class Indexing : public LinearOp<T, Device> {
public:
    Indexing(const char* op, Index axis) : op_(op), axis_(axis) {}

    std::string name() const override { return op_; }
    State state() const override { return State().set("axis", axis_); }

    Shape gathered_shape(const Shape& table, const Shape& indices) const {
        const std::size_t axis = resolve_axis(op_, axis_, table.rank());
        return splice(table, axis, axis + 1, indices);
    }

protected:
    /// The GPU's kernels check for themselves.
    void check_indices(const Forward<T, Device>& c) const {
        if constexpr (!IsCuda<Device>) {
            require_indices(op_, "indices", c.indices(1), c.input_shape(0)[axis_]);
        }
    }

    bool takes_rows(const OpContext<T, Device>& c) const {
        return resolve_axis(op_, axis_, c.input_shape(0).rank()) == 0;
    }

    AxisSplit split_of(const OpContext<T, Device>& c) const {
        return {c.input_shape(0), resolve_axis(op_, axis_, c.input_shape(0).rank())};
    }

    IndexedRows<T> rows_of(const OpContext<T, Device>& c, const Layout& table) const {
        return {table,
                resolve_axis(op_, axis_, table.rank()),
                {c.indices(1).data(), c.indices(1).size()}};
    }

    /// Adds into `gathered`, or just copies if that is known to be `blank`.
    void gather_rows(const OpContext<T, Device>& c, ArrayView<const T> table, T* gathered,
                     bool blank) const {
        if constexpr (IsCuda<Device>) {
            cuda::Data<T>::take(table.data(), split_of(c), c.indices(1).data(),
                                std::ssize(c.indices(1)), gathered, !blank);
        } else {
            const IndexedRows<T> rows = rows_of(c, layout_of_view(table));
            blank ? rows.copy(table.data(), gathered) : rows.add_from(table.data(), gathered);
        }
    }

    void scatter_add(const OpContext<T, Device>& c, const T* gathered, ArrayView<T> table) const {
        if constexpr (IsCuda<Device>) {
            cuda::Data<T>::scatter_add(gathered, split_of(c), c.indices(1).data(),
                                       std::ssize(c.indices(1)), table.data());
        } else {
            rows_of(c, layout_of_view(table)).add_to(table.data(), gathered);
        }
    }

private:
    const char* op_;
    Index axis_;
};

template <class T, class Device>
class Take final : public Indexing<T, Device> {
public:
    explicit Take(Index axis) : Indexing<T, Device>("take", axis) {}

    static std::shared_ptr<Take> load(const SavedOp& saved) {
        return saved.is("take", "xi") ? std::make_shared<Take>(saved.get("axis")) : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return this->gathered_shape(inputs[0], inputs[1]);
    }

    bool overwrites() const override { return true; }

    /// Rows that are taken many times over are read faster from a row-major copy.
    bool takes_strided(std::span<const Shape> inputs) const override {
        return !IsCuda<Device> &&
               checked_size("take", output_shape(inputs, 0)) <= size_of(inputs[0]);
    }

    void forward(const Forward<T, Device>& c) const override {
        this->check_indices(c);
        this->gather_rows(c, c.input(0), c.output().data(), true);
    }

    void backward(const Backward<T, Device>& c) const override {
        if (!IsCuda<Device> && this->takes_rows(c)) {
            c.add_to_grad_rows(0, {c.indices(1).data(), c.indices(1).size()},
                               c.output_grad().data());
        } else {
            this->scatter_add(c, c.output_grad().data(), c.input_grad(0));
        }
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Take)

template <class T, class Device>
class IndexAdd final : public Indexing<T, Device> {
public:
    explicit IndexAdd(Index axis) : Indexing<T, Device>("index_add", axis) {}

    bool is_update() const override { return true; }

    static std::shared_ptr<IndexAdd> load(const SavedOp& saved) {
        return saved.is("index_add", "xix") ? std::make_shared<IndexAdd>(saved.get("axis"))
                                            : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_spreadable("index_add", inputs[2], this->gathered_shape(inputs[0], inputs[1]));
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        this->check_indices(c);
        const T* const values = spread_input(c, 2, values_shape(c));
        if (c.output().data() != c.input(0).data()) {
            copy_rows<T, Device>({c.input(0).data(), 0}, {c.output().data(), 0}, 1,
                                 std::ssize(c.output()));
        }
        this->scatter_add(c, values, c.output());
    }

    void backward(const Backward<T, Device>& c) const override {
        if (c.needs(2)) {
            add_spread_grad(c, 2, values_shape(c), [&](T* values) {
                this->gather_rows(c, c.output_grad(), values, false);
            });
        }
    }

private:
    Shape values_shape(const OpContext<T, Device>& c) const {
        return this->gathered_shape(c.input_shape(0), c.input_shape(1));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, IndexAdd)

template <class T, class Device>
class TakeAlongAxis final : public Indexing<T, Device> {
public:
    explicit TakeAlongAxis(Index axis)
        : Indexing<T, Device>("take_along_axis", axis), axis_(axis) {}

    bool overwrites() const override { return true; }

    static std::shared_ptr<TakeAlongAxis> load(const SavedOp& saved) {
        return saved.is("take_along_axis", "xi")
                   ? std::make_shared<TakeAlongAxis>(saved.get("axis"))
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const Shape& x = inputs[0];
        const std::size_t axis = resolve_axis("take_along_axis", axis_, x.rank());
        if (inputs[1].rank() != x.rank()) {
            fail<ShapeError>(
                {"take_along_axis: indices must have the rank of ", x, ", got ", inputs[1]});
        }
        return broadcast_shapes("take_along_axis", splice(x, axis, axis + 1, {1}), inputs[1]);
    }

    void forward(const Forward<T, Device>& c) const override {
        this->check_indices(c);
        move<false>(c, c.output().shape(), c.input(0).data(), c.output().data());
    }

    void backward(const Backward<T, Device>& c) const override {
        move<true>(c, c.output_grad().shape(), c.output_grad().data(), c.input_grad(0).data());
    }

private:
    /// Copies from x to each position in the output or, going `back`, adds the other way.
    template <bool back>
    void move(const OpContext<T, Device>& c, const Shape& loop, const T* from, T* to) const {
        const Index size = size_of(loop);
        Layout lines = dense_layout(c.input_shape(0));
        const std::size_t axis = resolve_axis("take_along_axis", axis_, lines.rank());
        const Index extent = std::exchange(lines.shape[axis], 1);
        const Index stride = lines.strides[axis];
        lines = broadcast_layout(lines, loop);
        const Layout picks = broadcast_layout(dense_layout(c.input_shape(1)), loop);
        const Index* const indices = c.indices(1).data();
        if constexpr (IsCuda<Device>) {
            cuda::Data<T>::along_axis(from,
                                      {lines, picks, indices, std::ssize(c.indices(1)), extent,
                                       stride, size_of(c.input_shape(0))},
                                      back, to);
            return;
        }
        const std::size_t last = loop.rank() - 1;
        for (Index row = 0; row * loop[last] < size; ++row) {
            Index line = 0;
            Index pick = 0;
            Index rest = row;
            for (std::size_t k = last; k-- > 0; rest /= loop.data()[k]) {
                line += rest % loop.data()[k] * lines.strides[k];
                pick += rest % loop.data()[k] * picks.strides[k];
            }
            for (Index j = 0, length = loop[last]; j < length; ++j) {
                const Index at = line + j * lines.strides[last] +
                                 indices[pick + j * picks.strides[last]] * stride;
                back ? to[at] += from[row * length + j] : to[row * length + j] = from[at];
            }
        }
    }

    Index axis_;
};

/// A braced list or a vector of integers.
struct IndexList {
    std::vector<Index> values;

    IndexList(std::initializer_list<Integer> list) : values(list.begin(), list.end()) {}
    template <Whole V>
    IndexList(const std::vector<V>& list) {
        std::transform(list.begin(), list.end(), std::back_inserter(values),
                       [](V value) -> Index { return Integer(value); });
    }

    template <class Device>
    Tensor<Index, Device> on() const {
        return {{values.size()}, values};
    }
};

template <class... A>
using IndicesFor = Tensor<std::int64_t, typename Common<A...>::Device>;

using IndexingOps = List<ArrayOp<Take, Takes::any>, ArrayOp<IndexAdd, Takes::any>,
                         ArrayOp<TakeAlongAxis, Takes::any>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The slices of `x` at `indices` along an axis, which their shape replaces, as in NumPy.
/// `IndexError` for an index that is negative or too large.
template <detail::ArrayLike A>
auto take(A&& x, const detail::IndicesFor<A>& indices, detail::Integer axis) {
    using C = detail::Common<A>;
    return xg::apply(detail::make_pooled<detail::Take<typename C::T, typename C::Device>>(axis),
                     std::forward<A>(x), indices);
}

/// The same for a braced list or a vector of integers.
template <detail::ArrayLike A, detail::Whole V>
auto take(A&& x, std::initializer_list<V> indices, detail::Integer axis) {
    return xg::take(
        std::forward<A>(x),
        detail::IndexList(std::vector(indices)).template on<typename detail::Common<A>::Device>(),
        axis);
}

template <detail::ArrayLike A, detail::Whole V>
auto take(A&& x, const std::vector<V>& indices, detail::Integer axis) {
    return xg::take(std::forward<A>(x),
                    detail::IndexList(indices).template on<typename detail::Common<A>::Device>(),
                    axis);
}

/// For each line of `x` along an axis, its elements at that line of `indices`. The two have one
/// rank, and their other axes broadcast. `IndexError` as for `take`.
template <detail::ArrayLike A>
auto take_along_axis(A&& x, const detail::IndicesFor<A>& indices, detail::Integer axis) {
    using C = detail::Common<A>;
    return xg::apply(
        detail::make_pooled<detail::TakeAlongAxis<typename C::T, typename C::Device>>(axis),
        std::forward<A>(x), indices);
}

/// `[..., classes]`: 1 at each index and 0 elsewhere. `IndexError` for one outside `[0, classes)`.
template <detail::Element T, class Device>
Tensor<T, Device> one_hot(const Tensor<std::int64_t, Device>& indices, detail::Integer classes) {
    detail::checked_size("one_hot", {classes});
    if (detail::IsCpu<Device> && !detail::Access::array(indices).traced) {
        const auto dense = detail::contiguous<std::int64_t, Device>(detail::Access::array(indices));
        detail::require_indices("one_hot", "indices",
                                {dense->template data<const std::int64_t>(), dense->layout},
                                classes);
    }
    const Tensor<double, Device> numbers = arange<double, Device>(classes);
    return xg::cast<T>(xg::equal(xg::expand_dims(xg::take(numbers, indices, 0), -1), numbers));
}

/// A copy of `x` with `values` added at `indices` along an axis; repeated indices add up.
/// `values` broadcast to the shape of `take(x, indices, axis)`. If `x` is moved in, its memory is
/// reused.
template <detail::ArrayLike A, class B>
    requires detail::Arguments<A, B>
auto index_add(A&& x, const detail::IndicesFor<A, B>& indices, B&& values, detail::Integer axis) {
    using C = detail::Common<A, B>;
    return detail::update(
        detail::make_pooled<detail::IndexAdd<typename C::T, typename C::Device>>(axis),
        std::forward<A>(x), indices, std::forward<B>(values));
}

}}  // namespace xg::XGRAD_ISA
