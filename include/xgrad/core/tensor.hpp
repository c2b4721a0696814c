// Tensor: plain data with value semantics and O(1) copies.
#pragma once

#include <xgrad/core/strided.hpp>
#include <xgrad/core/tracing.hpp>
#include <xgrad/core/xtensor.hpp>

#include <ostream>
#include <span>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The door through which the library reaches the private parts of its public types.
struct Access {
    template <class A>
    static Array& array(const A& a) {
        return a.array();
    }

    template <class A>
    static const Shape& shape(const A& a) {
        return a.stored_shape();
    }

    template <class A>
    static auto& parts(A& a) {
        return a.parts_;
    }

    template <class A, class... Parts>
    static A make(Parts&&... parts) {
        return A(Access{}, std::forward<Parts>(parts)...);
    }

    /// Runs an expression, which that uses up.
    template <class E, class... Mode>
    static auto execute(E& expression, Mode... mode) {
        return expression.execute(mode...);
    }
};

// The bases and template arguments of the types that users hold are in this namespace, which has
// no functions. Argument-dependent lookup would otherwise offer all internals to a host's calls.
namespace sealed {

struct ShapedTag {};
struct VarTag {};
struct LazyTag {};

/// The shape queries that Tensors, Vars and expressions share.
template <class Derived, class... Tags>
class Shaped : ShapedTag, Tags... {
public:
    const Shape& shape() const& { return Access::shape(static_cast<const Derived&>(*this)); }
    Shape shape() const&& { return shape(); }

    /// The extent of an axis; negative axes count from the end. `IndexError` if there is none.
    std::int64_t shape(Integer axis) const { return shape()[axis]; }

    std::size_t rank() const { return shape().rank(); }

    /// The number of elements.
    std::size_t size() const { return static_cast<std::size_t>(shape().elements()); }
};

}  // namespace sealed

/// A Tensor, a Var or an expression.
template <class A>
concept Native = std::is_base_of_v<sealed::ShapedTag, std::remove_cvref_t<A>>;

template <class A>
concept HoldsVar = Native<A> && std::is_base_of_v<sealed::VarTag, std::remove_cvref_t<A>>;

/// An expression, which is computed when it is converted.
template <class A>
concept Lazy = Native<A> && std::is_base_of_v<sealed::LazyTag, std::remove_cvref_t<A>>;

/// An expression that evaluates to `Result`.
template <class A, class Result>
concept LazyOf = Lazy<A> && std::same_as<decltype(std::declval<A>().eval()), Result>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// An array of float, double or std::int64_t. Copies share memory until one is written to.
template <class T, class Device = Cpu>
class Tensor : public detail::sealed::Shaped<Tensor<T, Device>> {
    static_assert(detail::Element<T>, "a Tensor holds float, double or std::int64_t");

public:
    using value_type = T;
    using device_type = Device;

    /// An empty array, of shape `[0]`.
    Tensor() = default;

    /// A scalar, of shape `[]`.
    template <std::floating_point V>
        requires detail::Floating<T>
    explicit Tensor(V value) : parts_(detail::filled<T, Device>("Tensor", {}, T(value))) {}

    /// A copy of `values`, in row-major order. `ShapeError` unless they fill `shape`.
    Tensor(const Shape& shape, const std::vector<T>& values) {
        const detail::Index size = detail::checked_size("Tensor", shape);
        if (size != std::ssize(values)) {
            detail::fail<ShapeError>(
                {"Tensor: shape ", shape, " needs ", size, " values, got ", values.size()});
        }
        parts_ = detail::allocate<T, Cpu>("Tensor", shape);
        std::copy(values.begin(), values.end(), parts_->data<T>());
        parts_ = detail::on_device<T, Device>(*parts_);
    }

    /// A copy of an xtensor expression of any layout and numeric type.
    template <detail::XtensorExpression E>
    Tensor(const E& expression) {
        if constexpr (detail::XtensorStrided<E> && std::same_as<typename E::value_type, T>) {
            parts_ = detail::allocate<T, Cpu>("Tensor", Shape(expression.shape()));
            detail::copy_out(expression.data() + expression.data_offset(),
                             detail::layout_of(expression), parts_->data<T>());
        } else {
            parts_ = detail::copy_expression<T, Cpu>(expression);
        }
        parts_ = detail::on_device<T, Device>(*parts_);
    }

    /// Evaluates an expression that has no Var in it.
    template <detail::LazyOf<Tensor> E>
    Tensor(E&& expression) : Tensor(std::forward<E>(expression).eval()) {}

    // The compiler quotes these lines. An expression's is explicit, or a call would be ambiguous
    // between a Tensor and a Var.
    template <detail::HoldsVar A>
    explicit(detail::Lazy<A>) Tensor(A&&) = delete;  // a Tensor cannot take a Var: use x.value()
    template <detail::HoldsVar A>
    void operator=(A&&) = delete;  // a Tensor cannot take a Var: use x.value()

    Tensor(const Tensor&) = default;
    Tensor(Tensor&&) noexcept = default;
    Tensor& operator=(const Tensor&) & = default;
    Tensor& operator=(Tensor&&) & noexcept = default;
    ~Tensor() = default;

    /// The only element. `ShapeError` unless there is exactly one.
    T item() const {
        if (array().size() != 1) {
            detail::fail<ShapeError>({"item: needs one element, got shape ", this->shape()});
        }
        return read("item", 0);
    }

    /// One element, by an index for every axis; negatives wrap. `IndexError` otherwise.
    template <detail::Whole... Position>
    T operator()(Position... position) const {
        return read("operator()", locate("operator()", {position...}));
    }

    /// Writes one element, first copying the array if it is shared.
    void set(std::initializer_list<detail::Integer> position, T value) & {
        detail::require_untraced("set", array());
        locate("set", position);
        T* elements = mutable_data().data();
        elements[locate("set", position)] = value;
    }

    /// A view of one index of the first axis; negatives wrap.
    Tensor operator[](detail::Integer index) const {
        detail::ArrayRef view = detail::handed_out<T, Device>(
            detail::make_view<T>(array(), detail::subscript_layout(array().layout, index)));
        detail::trace_unary("index", std::array<detail::Index, 1>{index}, {&array()}, {view.get()});
        return {detail::Access{}, std::move(view)};
    }

    /// A read-only xtensor adaptor that shares ownership of the memory, or of its copy on the host.
    /// A reversed view is copied too, since xtensor cannot index below an adaptor's pointer.
    auto xt() const {
        detail::require_untraced("xt", array());
        const detail::ArrayRef host = detail::on_host<T, Device>(array());
        const auto& strides = host->layout.strides;
        const bool reversed = std::any_of(strides.begin(), strides.begin() + this->rank(),
                                          [](detail::Index stride) { return stride < 0; });
        return detail::adapt_shared<T>(reversed ? detail::clone<T, Cpu>(*host) : host);
    }

    /// The elements in row-major order.
    std::vector<T> to_vector() const {
        detail::require_untraced("to_vector", array());
        std::vector<T> values(this->size());
        copy_to(values);
        return values;
    }

    /// Copies the elements in row-major order. `ShapeError` unless `out` has `size()` of them.
    void copy_to(std::span<T> out) const {
        if (out.size() != this->size()) {
            detail::fail<ShapeError>(
                {"copy_to: the span must hold ", this->size(), " elements, got ", out.size()});
        }
        detail::require_untraced("copy_to", array());
        // The host may be copying a borrowed array onto its own memory.
        const detail::ArrayRef source = array().residence == detail::Residence::borrowed
                                            ? detail::clone<T, Cpu>(array())
                                            : detail::on_host<T, Device>(array());
        detail::copy_out(source->data<const T>(), source->layout, out.data());
    }

    /// The elements in row-major order, unshared first. Valid until this is next copied or used.
    std::span<T> mutable_data() & {
        static_assert(detail::IsCpu<Device>,
                      "set and mutable_data need host memory: use x.to<xg::Cpu>()");
        detail::require_untraced("mutable_data", array());
        if (!array().writable()) {
            parts_ = detail::clone<T, Device>(array());
        }
        return {parts_->data<T>(), static_cast<std::size_t>(parts_->size())};
    }

    /// The same values on another device.
    template <class To>
    Tensor<T, To> to() const {
        if constexpr (std::same_as<To, Device>) {
            return *this;
        } else {
            detail::require_untraced("to", array());
            return detail::Access::make<Tensor<T, To>>(
                detail::on_device<T, To>(*detail::on_host<T, Device>(array())));
        }
    }

    /// The Tensor itself, so that generic code can treat it as it would an expression or a Var.
    Tensor eval() const { return *this; }
    Tensor value() const { return *this; }

    friend std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
        return tensor.rank() == 0 ? out << tensor.item() : out << tensor.xt();
    }

private:
    friend detail::Access;

    Tensor(detail::Access /*key*/, detail::ArrayRef array) : parts_(std::move(array)) {}

    detail::Array& array() const { return parts_ ? *parts_ : detail::empty_array<T>(); }
    const Shape& stored_shape() const { return array().shape(); }
    T read(std::string_view op, detail::Index offset) const {
        detail::require_untraced(op, array());
        const T* element = array().template data<T>() + offset;
        if constexpr (!detail::IsCpu<Device>) {
            T value{};
            detail::DeviceMemory<Device>::download(&value, element, sizeof(T));
            return value;
        } else {
            return *element;
        }
    }

    detail::Index locate(std::string_view op,
                         std::initializer_list<detail::Integer> position) const {
        const detail::Layout& layout = array().layout;
        if (position.size() != layout.rank()) {
            detail::fail<IndexError>({op, ": shape ", layout.shape, " needs ", layout.rank(),
                                      " indices, got ", position.size()});
        }
        detail::Index offset = 0;
        std::size_t axis = 0;
        for (const detail::Index index : position) {
            offset +=
                detail::resolve_index(op, index, axis, layout.extent(axis)) * layout.strides[axis];
            ++axis;
        }
        return offset;
    }

    detail::ArrayRef parts_;
};

/// Labels and positions. They have shape ops, `take` and `cast`, but no arithmetic.
using Indices = Tensor<std::int64_t>;

}}  // namespace xg::XGRAD_ISA
