// Functions that make Tensors: constants, ranges, and views of the host's memory.
#pragma once

#include <xgrad/core/tensor.hpp>

namespace xg {

/// The order of a borrowed array's elements in memory.
enum class Order : std::uint8_t { row_major, col_major };
inline constexpr Order row_major = Order::row_major;
inline constexpr Order col_major = Order::col_major;

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// A Tensor whose element i, in row-major order, is `next(i)`.
template <class T, class Device, class F>
Tensor<T, Device> generate(std::string_view op, const Shape& shape, F next) {
    ArrayRef array = allocate<T, Cpu>(op, shape);
    T* out = array->data<T>();
    for (Index i = 0, size = array->size(); i < size; ++i) {
        out[i] = static_cast<T>(next(i));
    }
    return Access::make<Tensor<T, Device>>(on_device<T, Device>(*array));
}

/// A traced function takes the shape from `like` at run time.
template <class A>
auto filled_like(std::string_view op, const A& like, int value) {
    using T = typename A::value_type;
    using Device = typename A::device_type;
    ArrayRef array = filled<T, Device>(op, like.shape(), static_cast<T>(value));
    if (tracer() != nullptr) {
        trace_unary(op, {}, {&Access::array(like.value())}, {array.get()});
    }
    return Access::make<Tensor<T, Device>>(std::move(array));
}

/// Floats stay floats, other reals become doubles, and integers Indices.
template <class V>
using ElementFor = std::conditional_t<std::integral<V>, std::int64_t,
                                      std::conditional_t<std::same_as<V, float>, float, double>>;

/// A number of a list in which integers and reals are mixed.
struct Mixed {
    double value;

    Mixed(Arithmetic auto number) : value(static_cast<double>(number)) {}
};

/// The numbers of nested lists, and their shape.
template <class T>
struct NestedLists {
    Shape shape;
    std::vector<T> values;

    template <class List>
    void add(const List& list, std::size_t axis = 0) {
        if (axis == shape.rank()) {
            shape.push_back(std::ssize(list));
        } else if (shape[axis] != std::ssize(list)) {
            fail<ShapeError>({"tensor: the lists along axis ", axis, " must be of one length, got ",
                              shape[axis], " and ", list.size()});
        }
        for (const auto& item : list) {
            if constexpr (Arithmetic<typename List::value_type>) {
                values.push_back(convert<T>(item));
            } else if constexpr (std::same_as<typename List::value_type, Mixed>) {
                values.push_back(item.value);
            } else {
                add(item, axis + 1);
            }
        }
    }
};

template <class V, class List>
Tensor<ElementFor<V>> listed(const List& list) {
    NestedLists<ElementFor<V>> listing;
    listing.add(list);
    return {listing.shape, listing.values};
}

template <Element T, class Device = Cpu>
Tensor<T, Device> borrow_layout(const T* data, const Layout& layout) {
    if (data == nullptr && layout.size > 0) {
        fail<ShapeError>({"borrow: shape ", layout.shape, " needs memory, got a null pointer"});
    }
    ArrayRef array = make_header(layout, const_cast<T*>(data), dtype_of<T>);
    array->residence = IsCpu<Device> ? Residence::borrowed : Residence::borrowed_on_device;
    return Access::make<Tensor<T, Device>>(std::move(array));
}

inline Layout ordered_layout(const Shape& shape, Order order) {
    checked_size("borrow", shape);
    Layout layout = dense_layout(shape);
    if (order == col_major) {
        Index stride = 1;
        for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
            layout.strides[axis] = stride;
            stride *= layout.extent(axis);
        }
        layout.refresh();
    }
    return layout;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// A Tensor of a list of numbers, of floats or doubles as they are. Integers give Indices.
template <detail::Arithmetic V>
auto tensor(std::initializer_list<V> values) {
    return detail::listed<V>(values);
}

template <detail::Arithmetic V>
auto tensor(const std::vector<V>& values) {
    return detail::listed<V>(values);
}

template <detail::Arithmetic V, std::size_t count>
auto tensor(const std::array<V, count>& values) {
    return detail::listed<V>(values);
}

/// Integers among reals, as in `{1, 2.5}`, give doubles.
template <std::same_as<double> T = double>
Tensor<T> tensor(std::initializer_list<detail::Mixed> values) {
    return detail::listed<T>(values);
}

template <std::same_as<double> T = double>
Tensor<T> tensor(std::initializer_list<std::initializer_list<detail::Mixed>> rows) {
    return detail::listed<T>(rows);
}

/// The same from rows. `ShapeError` if they differ in length.
template <detail::Arithmetic V>
auto tensor(std::initializer_list<std::initializer_list<V>> rows) {
    return detail::listed<V>(rows);
}

template <detail::Arithmetic V>
auto tensor(const std::vector<std::vector<V>>& rows) {
    return detail::listed<V>(rows);
}

/// The same from matrices.
template <detail::Arithmetic V>
auto tensor(std::initializer_list<std::initializer_list<std::initializer_list<V>>> matrices) {
    return detail::listed<V>(matrices);
}

/// Every element is `value`. Like all factories, `ShapeError` for a negative or overflowing size.
template <class T, class Device = Cpu>
Tensor<T, Device> full(const Shape& shape, detail::Arithmetic auto value) {
    return detail::Access::make<Tensor<T, Device>>(
        detail::filled<T, Device>("full", shape, detail::convert<T>(value)));
}

template <class T, class Device = Cpu>
Tensor<T, Device> zeros(const Shape& shape) {
    return detail::Access::make<Tensor<T, Device>>(detail::filled<T, Device>("zeros", shape, 0));
}

template <class T, class Device = Cpu>
Tensor<T, Device> ones(const Shape& shape) {
    return detail::Access::make<Tensor<T, Device>>(detail::filled<T, Device>("ones", shape, 1));
}

/// A Tensor of zeros with the shape, type and device of a Tensor, Var or expression.
template <detail::Native A>
auto zeros_like(const A& like) {
    return detail::filled_like("zeros_like", like, 0);
}

/// As `zeros_like`, with ones.
template <detail::Native A>
auto ones_like(const A& like) {
    return detail::filled_like("ones_like", like, 1);
}

/// `[n]`: 0, 1, ..., n - 1.
template <class T, class Device = Cpu>
Tensor<T, Device> arange(detail::Integer n) {
    return detail::generate<T, Device>("arange", {n}, [](detail::Index i) { return i; });
}

/// The identity matrix, `[n, n]`.
template <class T, class Device = Cpu>
Tensor<T, Device> eye(detail::Integer n) {
    return detail::generate<T, Device>("eye", {n, n},
                                       [n](detail::Index i) { return i % (n + 1) == 0; });
}

/// A Tensor on the host's memory, without a copy. xgrad never writes to that memory, which must
/// stay alive and unchanged until the Tensor, and any backward that needs it, is done with.
template <detail::Element T>
Tensor<T> borrow(const T* data, const Shape& shape, Order order = row_major) {
    return detail::borrow_layout(data, detail::ordered_layout(shape, order));
}

/// Borrows an xtensor container, adaptor or strided view.
template <detail::XtensorStrided E>
auto borrow(E&& array) {
    using Plain = std::remove_cvref_t<E>;
    static_assert(
        std::is_lvalue_reference_v<E> || !std::same_as<Plain, typename Plain::temporary_type>,
        "borrow would outlive this temporary array: construct a Tensor to copy it");
    const Plain& source = array;
    return detail::borrow_layout(source.data() + source.data_offset(), detail::layout_of(source));
}

}}  // namespace xg::XGRAD_ISA
