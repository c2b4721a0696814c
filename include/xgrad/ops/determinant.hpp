// The array ops behind det, logdet and slogdet.
#pragma once

#include <xgrad/ops/factor.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One number for each matrix, in a shape that broadcasts to the matrices.
template <class T, class Device>
Var<T, Device> per_matrix(const Var<T, Device>& x) {
    return xg::expand_dims(xg::expand_dims(x, -1), -1);
}

/// The gradient of a determinant. It and its own first derivative exist at a singular matrix.
template <class T, class Device>
class Cofactors final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "det"; }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        determinant_gradients(matrices_of(name(), c.input(0)), false, c.output().data());
    }

    // A Hessian is symmetric, so the gradient is the slope along the adjoint.
    void backward(const Backward<T, Device>& c) const override {
        const MatrixBatch<T> a = matrices_of(name(), c.input(0));
        const MatrixBatch<T> g = matrices_of({}, c.output_grad());
        write_grad(c, 0, [&](T* to) {
            for (Index i = 0; i < a.count; ++i) {
                DiagonalForm<T>(a.dense(i))
                    .cofactor_slopes(g.dense(i))
                    .to_row_major(to + i * a.size());
            }
        });
    }

    // With y = det·b for b = a⁻ᵀ, that slope is (b:g)·y - y·gᵀ·b.
    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        V b;
        try {
            b = transposed(inverse_of(c.input(0)));
        } catch (const NumericError&) {
            c.declined = true;  // in favour of the kernel
            return;
        }
        const V y = c.output();
        const V g = c.output_grad();
        const V trace = reduced_to(formula([](auto p, auto q) { return p * q; }, b, g),
                                   splice(y.shape(), y.rank() - 2, y.rank(), {1, 1}));
        c.add_to_grad(0, formula([](auto t, auto own, auto rest) { return t * own - rest; }, trace,
                                 y, xg::matmul(xg::matmul(y, transposed(g)), b)));
    }

    void jvp(const Jvp<T, Device>& /*c*/) const override {
        fail<NumericError>({"det: at a singular matrix, it has derivatives up to the second only"});
    }
};

enum class DeterminantForm : std::uint8_t { det, logdet, slogdet };

/// The second output of `slogdet` is the sign.
template <class T, class Device>
class Determinant final : public RuledOnGpu<T, Device> {
    using Form = DeterminantForm;

public:
    explicit Determinant(Form form) : form_(form) {}

    std::string name() const override {
        return form_ == Form::det ? "det" : form_ == Form::logdet ? "logdet" : "slogdet";
    }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Determinant> load(const SavedOp& saved) {
        return saved.is("det", "x")             ? std::make_shared<Determinant>(Form::det)
               : saved.is("logdet", "x")        ? std::make_shared<Determinant>(Form::logdet)
               : saved.is("slogdet", "x", 2, 2) ? std::make_shared<Determinant>(Form::slogdet)
                                                : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_square(name(), "a", inputs[0]);
        return batch_of(inputs[0], 2);
    }

    void forward(const Forward<T, Device>& c) const override {
        const MatrixBatch<T> a = matrices_of(name(), c.input(0));
        T* const signs = form_ == Form::det       ? nullptr
                         : form_ == Form::slogdet ? c.output(1).data()
                                                  : c.scratch({a.count}).data();
        if constexpr (IsCuda<Device>) {
            squares_of(c.input(0)).determinants(form_ == Form::logdet, c.output().data(), signs);
            return;
        }
        determinants(a, form_ == Form::logdet, c.output().data(), signs);
        for (Index i = 0; form_ == Form::logdet && i < a.count; ++i) {
            if (signs[i] < 0) {
                a.refuse(i, "the determinant is negative");
            }
        }
    }

    void backward_on_cpu(const Backward<T>& c) const override {
        const MatrixBatch<T> a = matrices_of(name(), c.input(0));
        write_grad(c, 0, [&](T* to) {
            determinant_gradients(a, form_ != Form::det, to);
            for (Index i = 0; i < a.count; ++i) {
                std::transform(to + i * a.size(), to + (i + 1) * a.size(), to + i * a.size(),
                               [g = c.output_grad().data()[i]](T x) { return chained(g, x); });
            }
        });
    }

    void vjp(const Vjp<T, Device>& c) const override {
        c.add_to_grad(0, formula([](auto g, auto x) { return chained(g, x); },
                                 per_matrix(c.output_grad()), slopes(c.input(0))));
    }

private:
    /// On the GPU they need an inverse, which a singular matrix lacks.
    Var<T, Device> slopes(const Var<T, Device>& a) const {
        if (form_ != Form::det) {
            return transposed(inverse_of(a));
        }
        if constexpr (IsCuda<Device>) {
            return formula([](auto y, auto x) { return y * x; },
                           per_matrix(xg::apply(make_pooled<Determinant>(form_), a)),
                           transposed(inverse_of(a)));
        } else {
            return xg::apply(make_pooled<Cofactors<T, Device>>(), a);
        }
    }

    Form form_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Determinant)

using DeterminantOps = List<ArrayOp<Determinant>>;

}}  // namespace xg::detail::XGRAD_ISA
