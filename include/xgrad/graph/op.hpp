// Op: the interface of array ops, which the library's own extend. It holds no SIMD code.
#pragma once

#include <xgrad/core/state.hpp>
#include <xgrad/core/xtensor.hpp>

#include <span>

namespace xg {

namespace detail {

/// An op cannot go forward, which a Jacobian can work around.
struct XGRAD_VISIBLE MissingRule : GraphError {
    using GraphError::GraphError;
};

struct BuiltIn {};

}  // namespace detail

template <class T, class Device = Cpu>
class Op;

template <class T, class Device = Cpu>
class Vjp;

/// An array that an op reads or writes, valid during that call. It is contiguous and row-major,
/// unless the op `takes_matrix`.
template <class T>
class ArrayView {
public:
    ArrayView(T* data, const detail::Layout& layout) : data_(data), layout_(&layout) {}

    T* data() const { return data_; }
    const Shape& shape() const { return layout_->shape; }
    std::int64_t shape(detail::Integer axis) const { return shape()[axis]; }
    std::size_t rank() const { return shape().rank(); }
    std::size_t size() const { return static_cast<std::size_t>(layout_->size); }

    /// The distance, in elements, between neighbours along an axis.
    std::int64_t stride(detail::Integer axis) const {
        return layout_->strides[detail::resolve_axis("stride", axis, rank())];
    }

    /// An xtensor adaptor on the same memory. `ShapeError` if that is not contiguous.
    auto xt() const {
        if (!layout_->dense) {
            detail::fail<ShapeError>({"xt: this array is strided, since its op takes_matrix"});
        }
        return detail::adapt_dense(data_, *layout_);
    }

private:
    T* data_;
    const detail::Layout* layout_;
};

/// What both directions of an op can use. A position that does not exist is an `IndexError`.
template <class T, class Device = Cpu>
class OpContext {
public:
    virtual std::size_t input_count() const = 0;
    virtual const Shape& input_shape(std::size_t i) const = 0;

    /// An input of type T. `GraphError` if it is `Indices`, or in backward if it was not kept.
    virtual ArrayView<const T> input(std::size_t i) const = 0;

    /// An input that was passed as `Indices`. These are always kept.
    virtual ArrayView<const std::int64_t> indices(std::size_t i) const = 0;

    /// Whether an input's gradient is wanted; in forward, whether it may be.
    virtual bool needs(std::size_t i) const = 0;

    /// Uninitialised working memory, valid until the call returns.
    virtual ArrayView<T> scratch(const Shape& shape) const = 0;

protected:
    ~OpContext() = default;
};

/// What `Op::forward` reads and writes, valid during that call.
template <class T, class Device = Cpu>
class Forward : public OpContext<T, Device> {
public:
    /// An output, which starts as zeros.
    ArrayView<T> output(std::size_t k = 0) const { return output_at(k); }

    /// An uninitialised array that backward reads as `saved(j)`, numbered in the order asked for.
    virtual ArrayView<T> save(const Shape& shape) const = 0;

protected:
    ~Forward() = default;

private:
    virtual ArrayView<T> output_at(std::size_t k) const = 0;
};

/// What `Op::backward` reads and adds to, valid during that call.
template <class T, class Device = Cpu>
class Backward : public OpContext<T, Device> {
public:
    /// An output's value. `GraphError` if it was not kept.
    ArrayView<const T> output(std::size_t k = 0) const { return output_at(k); }

    /// An output's gradient; zeros if it was not used.
    ArrayView<const T> output_grad(std::size_t k = 0) const { return output_grad_at(k); }

    /// The gradient to add into, never to overwrite. It overlaps no other. If the input `needs`
    /// none, what is added is discarded.
    virtual ArrayView<T> input_grad(std::size_t i) const = 0;

    /// As `input_grad`, for some indices of the first axis: adds one row of `values` to each. The
    /// table of a sparse Embedding then keeps only those rows. Host memory only.
    virtual void add_to_grad_rows(std::size_t i, std::span<const std::int64_t> rows,
                                  const T* values) const = 0;

    /// An array that forward asked `save` for.
    virtual ArrayView<const T> saved(std::size_t j) const = 0;

    /// For the library: adds a whole row-major array, or takes it over.
    virtual void give(detail::BuiltIn key, std::size_t i, detail::ArrayRef gradient) const = 0;

    /// For the library: `input_grad` for a caller that can write all of it, and whether it must.
    virtual std::pair<ArrayView<T>, bool> blank_grad(detail::BuiltIn /*key*/, std::size_t i) const {
        return {input_grad(i), false};
    }

protected:
    ~Backward() = default;

private:
    friend Op<T, Device>;

    /// Adds what the op's `vjp` gives.
    virtual void run_vjp() const = 0;
    virtual ArrayView<const T> output_at(std::size_t k) const = 0;
    virtual ArrayView<const T> output_grad_at(std::size_t k) const = 0;
};

/// For forward mode: how the outputs move as the inputs do. An input moves if it `needs` that.
template <class T, class Device = Cpu>
class Jvp : public OpContext<T, Device> {
public:
    /// An output's value. `GraphError` if it was not kept.
    ArrayView<const T> output(std::size_t k = 0) const { return output_at(k); }
    /// An array that forward asked `save` for.
    virtual ArrayView<const T> saved(std::size_t j) const = 0;

    /// An input's tangent; zeros if it does not move.
    virtual ArrayView<const T> input_tangent(std::size_t i) const = 0;

    /// The tangent to compute, which starts as zeros.
    ArrayView<T> output_tangent(std::size_t k = 0) const { return output_tangent_at(k); }

protected:
    ~Jvp() = default;

private:
    virtual ArrayView<const T> output_at(std::size_t k) const = 0;
    virtual ArrayView<T> output_tangent_at(std::size_t k) const = 0;
};

/// For Hessians: backward's context, and the tangents of the values.
template <class T, class Device = Cpu>
class Curvature : public Backward<T, Device> {
public:
    /// An input's tangent; zeros unless it `needs` a gradient.
    virtual ArrayView<const T> input_tangent(std::size_t i) const = 0;
    ArrayView<const T> output_tangent(std::size_t k = 0) const { return output_tangent_at(k); }

protected:
    ~Curvature() = default;

private:
    virtual ArrayView<const T> output_tangent_at(std::size_t k) const = 0;
};

/// An op on whole arrays, run by `xg::apply`. It must be immutable and re-entrant.
template <class T, class Device>
class Op {
public:
    using value_type = T;
    using device_type = Device;

    virtual ~Op() = default;

    /// Names the op in errors and in files.
    virtual std::string name() const = 0;

    /// The shape of one output. This is the place to throw `ShapeError` for unfit inputs.
    virtual Shape output_shape(std::span<const Shape> inputs, std::size_t output) const = 0;

    /// Fills the outputs, which start as zeros.
    virtual void forward(const Forward<T, Device>& c) const = 0;

    /// The derivative as code on Vars, which serves every mode and order.
    virtual void vjp(const Vjp<T, Device>& c) const { c.declined = true; }

    /// The gradient as a kernel. An op needs this or `vjp`, and with both, this serves first order.
    virtual void backward(const Backward<T, Device>& c) const { c.run_vjp(); }

    /// The settings that distinguish this op from others of its name.
    virtual State state() const { return {}; }

    /// Which values backward reads. The rest are freed as soon as nothing else holds them.
    virtual bool keeps_input(std::size_t /*i*/) const { return true; }
    virtual bool keeps_output(std::size_t /*k*/) const { return true; }

    /// Whether an input and its gradient may come strided, as BLAS takes them: positive strides,
    /// with contiguous rows or columns in the last two axes. This saves copying transposes.
    virtual bool takes_matrix(std::size_t /*i*/) const { return false; }

    /// On the GPU: whether an input of Indices is to come in host memory, as offsets do.
    virtual bool reads_on_host(std::size_t /*i*/) const { return false; }

    /// Whether the outputs are linear in all inputs together, so that its two kernels serve every
    /// order.
    virtual bool is_linear() const { return false; }

    /// Without `vjp`, the kernel for forward mode and Hessians.
    virtual void jvp(const Jvp<T, Device>& /*c*/) const {
        detail::fail<detail::MissingRule>(
            {name(), ": has no jvp rule, which forward mode and Hessians need"});
    }

    /// Without `vjp`, the kernel for Hessians: adds into each `input_grad` the tangent of what
    /// `backward` adds, with `output_grad` held fixed.
    virtual void curvature(const Curvature<T, Device>& /*c*/) const {
        detail::fail<GraphError>({name(), ": has no curvature rule, which Hessians need"});
    }

    /// For the library, which works without RTTI.
    virtual bool is_built_in(detail::BuiltIn /*key*/) const { return false; }
};

}  // namespace xg
