// Ops on one matrix: its parts, its factors, and the systems that it solves.
#pragma once

#include <xgrad/ops/factor.hpp>
#include <xgrad/ops/reduce.hpp>

namespace xg {

struct TriangularOptions {
    bool lower = true;
    bool transpose = false;
};

}  // namespace xg

namespace xg::detail::inline XGRAD_ISA {

inline void require_matrix(std::string_view op, const Shape& a) {
    if (a.rank() != 2) {
        fail<ShapeError>({op, ": a must be [rows, columns], got ", a});
    }
}

template <class T, class Device>
class Diag final : public LinearOp<T, Device> {
public:
    std::string name() const override { return "diag"; }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const Shape& a = inputs[0];
        if (a.rank() != 1 && a.rank() != 2) {
            fail<ShapeError>({"diag: a must be a vector or a matrix, got ", a});
        }
        return a.rank() == 1 ? Shape{a[0], a[0]} : Shape{std::min(a[0], a[1])};
    }

    void forward(const Forward<T, Device>& c) const override { add(c.input(0), c.output()); }
    void backward(const Backward<T, Device>& c) const override {
        add(c.output_grad(), c.input_grad(0));
    }

private:
    static void add(ArrayView<const T> from, ArrayView<T> to) {
        const auto step = [](const Shape& shape) { return shape.rank() == 1 ? 1 : shape[1] + 1; };
        add_rows<T>({from.data(), step(from.shape())}, {to.data(), step(to.shape())},
                    from.rank() == 1 ? from.shape(0) : to.shape(0), 1);
    }
};

template <class T, class Device>
class Tril final : public LinearOp<T, Device> {
public:
    explicit Tril(Index diagonal) : diagonal_(diagonal) {}

    std::string name() const override { return "tril"; }
    State state() const override { return State().set("diagonal", diagonal_); }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_matrix("tril", inputs[0]);
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override { add(c.input(0), c.output()); }
    void backward(const Backward<T, Device>& c) const override {
        add(c.output_grad(), c.input_grad(0));
    }

private:
    void add(ArrayView<const T> from, ArrayView<T> to) const {
        const Index cols = from.shape(1);
        for (Index row = 0; row < from.shape(0); ++row) {
            add_rows<T>({from.data() + row * cols, 0}, {to.data() + row * cols, 0}, 1,
                        std::min(row + 1 + std::min(diagonal_, cols), cols));
        }
    }

    Index diagonal_;
};

[[noreturn]] inline void refuse_on_cuda(std::string_view op) {
    fail<DeviceError>({op, ": has no CUDA kernel; the matrix ops run on the CPU"});
}

template <template <class, class> class Kind, class... Settings>
auto matrix_op(Settings... settings) {
    return [=]<class... A>(A&&... inputs) {
        using C = Common<A...>;
        static_assert(Real<typename C::T>,
                      "Indices have no arithmetic: convert with xg::cast<T>(x)");
        if constexpr (IsCuda<typename C::Device>) {
            refuse_on_cuda(Kind<typename C::T, Cpu>(settings...).name());
            return typename C::Result();
        } else {
            return xg::apply(make_pooled<Kind<typename C::T, Cpu>>(settings...),
                             std::forward<A>(inputs)...);
        }
    };
}

}  // namespace xg::detail::inline XGRAD_ISA

// Those that factor a matrix throw `NumericError` if it holds a NaN or an infinity.
namespace xg::inline XGRAD_ISA {

/// The diagonal of a matrix, or the diagonal matrix of a vector.
template <detail::ArrayLike A>
auto diag(A&& a) {
    return detail::matrix_op<detail::Diag>()(std::forward<A>(a));
}

template <detail::ArrayLike A>
auto trace(A&& a) {
    detail::require_matrix("trace", a.shape());
    if constexpr (detail::IsCuda<typename detail::Common<A>::Device>) {
        detail::refuse_on_cuda("trace");
    }
    return xg::sum(xg::diag(std::forward<A>(a))).eval();
}

/// A copy with zeros above a diagonal, which counts upward from the main one.
template <detail::ArrayLike A>
auto tril(A&& a, detail::Integer diagonal = 0) {
    return detail::matrix_op<detail::Tril>(detail::Index{diagonal})(std::forward<A>(a));
}

/// `NumericError` if `a` is singular.
template <detail::ArrayLike A>
auto inv(A&& a) {
    return detail::matrix_op<detail::Solve>(detail::SolveForm{.inverts = true})(std::forward<A>(a));
}

/// The logarithm of the determinant. `NumericError` unless that is positive.
template <detail::ArrayLike A>
auto logdet(A&& a) {
    return detail::matrix_op<detail::Logdet>()(std::forward<A>(a));
}

/// The lower triangular l with l·lᵀ = (a + aᵀ)/2. `NumericError` unless that is positive definite.
template <detail::ArrayLike A>
auto cholesky(A&& a) {
    return detail::matrix_op<detail::Cholesky>()(std::forward<A>(a));
}

/// The x with a·x = b, for `b[n]` or `b[n, k]`. `NumericError` if `a` is singular.
template <detail::ArrayLike A, detail::ArrayLike B>
auto solve(A&& a, B&& b) {
    return detail::matrix_op<detail::Solve>(detail::SolveForm{})(std::forward<A>(a),
                                                                 std::forward<B>(b));
}

/// As `solve`, for one triangle of `l` or its transpose. The other triangle is not read.
template <detail::ArrayLike A, detail::ArrayLike B>
auto solve_triangular(A&& l, B&& b, const TriangularOptions& options = {}) {
    return detail::matrix_op<detail::Solve>(detail::SolveForm{
        false, true, options.lower, options.transpose})(std::forward<A>(l), std::forward<B>(b));
}

/// As `solve`, for l·lᵀ.
template <detail::ArrayLike A, detail::ArrayLike B>
auto cholesky_solve(A&& l, B&& b) {
    detail::require_system("cholesky_solve", "l", l.shape(), b.shape());
    if constexpr (detail::IsCuda<typename detail::Common<A, B>::Device>) {
        detail::refuse_on_cuda("cholesky_solve");
    }
    const auto factor = detail::eager<detail::Common<A, B>>(std::forward<A>(l));
    return xg::solve_triangular(factor, xg::solve_triangular(factor, std::forward<B>(b)),
                                {.transpose = true});
}

}  // namespace xg::inline XGRAD_ISA
