// The one place that includes xtensor, and the conversions between its arrays and ours.
#pragma once

#include <xgrad/core/array.hpp>

// The headers moved into folders in xtensor 0.26.
#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/generators/xbuilder.hpp>
#include <xtensor/io/xio.hpp>
#elif __has_include(<xtensor/xarray.hpp>)
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xbuilder.hpp>
#include <xtensor/xio.hpp>
#include <xtensor/xtensor.hpp>
#else
#error "xgrad needs xtensor: install libxtensor-dev, or xtensor from conda-forge"
#endif

#include <cmath>

namespace xg::detail {

template <class E>
concept XtensorExpression = xt::is_xexpression<std::remove_cvref_t<E>>::value;

/// An xtensor container or view whose elements lie in memory at fixed strides.
template <class E>
concept XtensorStrided =
    XtensorExpression<E> && xt::has_data_interface<std::remove_cvref_t<E>>::value;

using XtensorShape = xt::svector<std::size_t, max_rank>;

/// An adaptor on row-major memory that it does not own.
template <class T>
auto adapt_dense(T* data, const Layout& layout) {
    using Storage =
        xt::xbuffer_adaptor<T*, xt::no_ownership, std::allocator<std::remove_const_t<T>>>;
    return xt::xarray_adaptor<Storage, xt::layout_type::row_major, XtensorShape>(
        Storage(+data, static_cast<std::size_t>(layout.size)),
        XtensorShape(layout.shape.begin(), layout.shape.end()));
}

/// A read-only adaptor that keeps the array alive.
template <class T>
auto adapt_shared(const ArrayRef& array) {
    using Storage = xt::xbuffer_adaptor<const T*, xt::smart_ownership, std::shared_ptr<ArrayRef>>;
    using Adaptor = xt::xarray_adaptor<Storage, xt::layout_type::dynamic, XtensorShape>;
    const Layout& layout = array->layout;
    Storage storage(array->data<const T>(), static_cast<std::size_t>(layout.size),
                    make_pooled<ArrayRef>(array));
    const XtensorShape shape(layout.shape.begin(), layout.shape.end());
    if (layout.dense) {
        return Adaptor(std::move(storage), shape, xt::layout_type::row_major);
    }
    const Layout strided = broadcast_layout(layout, layout.shape);  // xtensor wants 0 for extent 1
    const typename Adaptor::strides_type strides(strided.strides.data(),
                                                 strided.strides.data() + layout.rank());
    return Adaptor(std::move(storage), shape, strides);
}

template <XtensorStrided E>
Layout layout_of(const E& array) {
    Layout layout{.shape = Shape(array.shape())};
    std::copy(array.strides().begin(), array.strides().end(), layout.strides.begin());
    layout.refresh();
    return layout;
}

/// `value` as a T. Integers truncate towards zero, and refuse what they cannot hold.
template <Element T, class V>
T convert(const V& value) {
    if constexpr (!Floating<T> && std::floating_point<V>) {
        if (!(value >= -0x1p63 && value < 0x1p63)) {
            fail<NumericError>({"cast: ", static_cast<double>(value), " is not a 64-bit integer"});
        }
    }
    return static_cast<T>(value);
}

/// A row-major copy of any xtensor expression.
template <Element T, class Device, XtensorExpression E>
ArrayRef copy_expression(const E& expression) {
    ArrayRef array = allocate<T, Device>("Tensor", Shape(expression.shape()));
    T* out = array->data<T>();
    auto in = expression.template begin<xt::layout_type::row_major>();
    for (Index left = array->size(); left > 0; --left, ++in) {
        *out++ = convert<T>(static_cast<typename E::value_type>(*in));
    }
    return array;
}

}  // namespace xg::detail
