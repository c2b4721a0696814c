// The array ops that factor a matrix.
#pragma once

#include <xgrad/backend/cpu/lapack.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/triangle.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A matrix, or a vector as one column.
template <class T>
Dense<T> dense_of(ArrayView<const T> array) {
    const Index cols = array.rank() > 1 ? array.shape(1) : 1;
    return Dense<T>::from_row_major(array.data(), array.shape(0), cols);
}

template <class T>
void add_into(ArrayView<T> array, const Dense<T>& values, std::type_identity_t<T> factor = 1) {
    values.transposed().add_to(array.data(), factor);
}

inline void require_square(std::string_view op, std::string_view name, const Shape& a) {
    if (a.rank() != 2 || a[0] != a[1]) {
        fail<ShapeError>({op, ": ", name, " must be [n, n], got ", a});
    }
}

inline void require_system(std::string_view op, std::string_view name, const Shape& a,
                           const Shape& b) {
    require_square(op, name, a);
    if (b.rank() == 0 || b.rank() > 2 || b[0] != a[0]) {
        fail<ShapeError>({op, ": b must be [", a[0], "] or [", a[0], ", k], got ", b});
    }
}

template <class T>
Dense<T> finite(std::string_view op, Dense<T> a) {
    if (!a.is_finite()) {
        fail<NumericError>({op, ": the matrix holds a NaN or an infinity"});
    }
    return a;
}

/// The base of the ops that keep a factored matrix for their derivatives.
template <class T, class Device>
class FactoringOp : public BuiltInOp<T, Device> {
public:
    bool keeps_input(std::size_t i) const override { return i == 0; }

protected:
    /// Factors a matrix, unless it is a `triangle`. `NumericError` if it is singular.
    Factored<T> factor(const Forward<T, Device>& c, const Dense<T>& a, char triangle = 0) const {
        Factored<T> factors = triangle != 0 ? Factored<T>{triangle, a} : Factored<T>::lu(a);
        const auto solve = [&](Dense<T> b, bool transposed) {
            return factors.solve(std::move(b), transposed);
        };
        if (factors.has_zero_pivot() || (triangle == 0 && is_singular(a, solve))) {
            fail<NumericError>({this->name(), ": the matrix is singular"});
        }
        const Index n = factors.matrix.rows();
        std::copy_n(factors.matrix.data(), n * n, c.save({n, n}).data());
        std::copy(factors.pivots.begin(), factors.pivots.end(),
                  c.save({factors.pivots.size()}).data());
        return factors;
    }

    static Factored<T> kept(const Backward<T, Device>& c, char triangle = 0) {
        const ArrayView<const T> matrix = c.saved(0);
        const ArrayView<const T> pivots = c.saved(1);
        Factored<T> factors{triangle,
                            {matrix.shape(0), matrix.shape(0)},
                            {pivots.data(), pivots.data() + pivots.size()}};
        std::copy_n(matrix.data(), matrix.size(), factors.matrix.data());
        return factors;
    }
};

template <class T, class Device>
Var<T, Device> lower_part(const Var<T, Device>& a, Index diagonal = 0) {
    return xg::apply(make_pooled<Tril<T, Device>>(diagonal), a);
}

struct SolveForm {
    bool inverts = false;  // there is no b: it is the identity
    bool triangular = false;
    bool lower = false;
    bool transposed = false;
};

/// x = M⁻¹b, where M is a, or a triangle of a, or the transpose of that.
template <class T, class Device>
class Solve final : public FactoringOp<T, Device> {
public:
    explicit Solve(const SolveForm& form) : form_(form) {}

    std::string name() const override {
        return form_.inverts ? "inv" : form_.triangular ? "solve_triangular" : "solve";
    }
    State state() const override {
        return form_.triangular
                   ? State().set("lower", form_.lower).set("transpose", form_.transposed)
                   : State();
    }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    static std::shared_ptr<Solve> load(const SavedOp& saved) {
        if (saved.is("solve_triangular", "xx")) {
            return std::make_shared<Solve>(
                SolveForm{false, true, saved.get<bool>("lower"), saved.get<bool>("transpose")});
        }
        return saved.is("inv", "x") || saved.is("solve", "xx")
                   ? std::make_shared<Solve>(SolveForm{.inverts = saved.name == "inv"})
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_system(name(), form_.triangular ? "l" : "a", inputs[0], inputs.back());
        return inputs.back();
    }

    void forward(const Forward<T, Device>& c) const override {
        const Factored<T> factors =
            this->factor(c, finite(name(), system(dense_of(c.input(0)))), triangle());
        add_into(c.output(), factors.solve(form_.inverts ? Dense<T>::identity(factors.matrix.rows())
                                                         : dense_of(c.input(1))));
    }

    // db = M⁻ᵀ·dx and dM = -db·xᵀ.
    void backward(const Backward<T, Device>& c) const override {
        const Dense<T> db = this->kept(c, triangle()).solve(dense_of(c.output_grad()), true);
        if (c.needs(0)) {
            const Dense<T> dm = db * dense_of(c.output()).transposed();
            add_into(c.input_grad(0), masked(form_.transposed ? dm.transposed() : dm), -1);
        }
        if (!form_.inverts && c.needs(1)) {
            add_into(c.input_grad(1), db);
        }
    }

    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const SolveForm reverse{false, form_.triangular, form_.lower, !form_.transposed};
        const V db = form_.inverts
                         ? xg::matmul(xg::transpose(c.output()), c.output_grad())
                         : xg::apply(make_pooled<Solve>(reverse), c.input(0), c.output_grad());
        if (!form_.inverts) {
            c.add_to_grad(1, db);
        }
        if (c.needs(0)) {
            const Shape columns{db.shape(0), db.rank() > 1 ? db.shape(1) : 1};
            const V dm = xg::linear(xg::reshape(formula([](auto x) { return -x; }, db), columns),
                                    xg::reshape(c.output(), columns));
            const V da = form_.transposed ? xg::transpose(dm) : dm;
            c.add_to_grad(0, !form_.triangular ? da
                             : form_.lower     ? lower_part(da)
                                               : xg::transpose(lower_part(xg::transpose(da))));
        }
    }

private:
    char triangle() const {
        return !form_.triangular ? 0 : form_.lower != form_.transposed ? 'L' : 'U';
    }

    Dense<T> masked(const Dense<T>& a) const {
        return form_.triangular ? a.weighted(form_.lower, 1, !form_.lower) : a;
    }
    Dense<T> system(const Dense<T>& a) const {
        return form_.transposed ? masked(a).transposed() : masked(a);
    }

    SolveForm form_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Solve)

template <class T, class Device>
class Logdet final : public FactoringOp<T, Device> {
public:
    std::string name() const override { return "logdet"; }

    static std::shared_ptr<Logdet> load(const SavedOp& saved) {
        return saved.is("logdet", "x") ? std::make_shared<Logdet>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_square(name(), "a", inputs[0]);
        return {};
    }

    void forward(const Forward<T, Device>& c) const override {
        const auto factors = this->factor(c, finite(name(), dense_of(c.input(0))));
        bool negative = false;
        double sum = 0;
        for (int i = 0; i < factors.matrix.rows(); ++i) {
            negative = negative != ((factors.matrix(i, i) < 0) != (factors.pivots[i] != i + 1));
            sum += std::log(std::abs(factors.matrix(i, i)));
        }
        if (negative) {
            fail<NumericError>({"logdet: the determinant is negative"});
        }
        *c.output().data() = static_cast<T>(sum);
    }

    void backward(const Backward<T, Device>& c) const override {
        add_into(c.input_grad(0),
                 this->kept(c).solve(Dense<T>::identity(c.input_shape(0)[0]), true),
                 *c.output_grad().data());
    }

    void vjp(const Vjp<T, Device>& c) const override {
        const auto inverse =
            xg::apply(make_pooled<Solve<T, Device>>(SolveForm{.inverts = true}), c.input(0));
        c.add_to_grad(0, formula([](auto g, auto x) { return chained(g, x); }, c.output_grad(),
                                 xg::transpose(inverse)));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Logdet)

/// With Φ for the lower triangle with half the diagonal, the gradient is the
/// symmetric part of S = L⁻ᵀ·Φ(Lᵀ·dL)·L⁻¹ (Murray, "Differentiation of the Cholesky
/// decomposition").
template <class T, class Device>
class Cholesky final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "cholesky"; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    static std::shared_ptr<Cholesky> load(const SavedOp& saved) {
        return saved.is("cholesky", "x") ? std::make_shared<Cholesky>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_square(name(), "a", inputs[0]);
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        const Dense<T> a = finite(name(), symmetric(dense_of(c.input(0))));
        Factored<T> l{'L', a};
        if (const int order = factor_cholesky(l.matrix); order != 0) {
            fail<NumericError>(
                {"cholesky: the matrix is not positive definite, from its leading minor of order ",
                 order});
        }
        if (is_singular(a, [&](Dense<T> b, bool /*transposed*/) {
                return l.solve(l.solve(std::move(b)), true);
            })) {
            fail<NumericError>(
                {"cholesky: the matrix is not positive definite, but singular to rounding"});
        }
        add_into(c.output(), l.matrix.weighted(1, 1, 0));
    }

    void backward(const Backward<T, Device>& c) const override {
        const Factored<T> l{'L', dense_of(c.output())};
        add_into(c.input_grad(0),
                 symmetric(between(l, phi(l.matrix.transposed() * lower_grad(c)))));
    }

    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const auto mean = [](auto a, auto b) { return a / 2 + b / 2; };
        const auto solved = [&](const V& b) {  // (L⁻ᵀ·b)ᵀ
            const auto op = make_pooled<Solve<T, Device>>(SolveForm{false, true, true, true});
            return xg::transpose(xg::apply(op, c.output(), b));
        };
        const V product = xg::matmul(xg::transpose(c.output()), lower_part(c.output_grad()));
        const V s = solved(solved(formula(mean, lower_part(product), lower_part(product, -1))));
        c.add_to_grad(0, formula(mean, s, xg::transpose(s)));
    }

private:
    static Dense<T> phi(const Dense<T>& a) { return a.weighted(1, 0.5, 0); }
    static Dense<T> lower_grad(const Backward<T, Device>& c) {
        return dense_of(c.output_grad()).weighted(1, 1, 0);
    }

    static Dense<T> symmetric(const Dense<T>& a) {
        Dense<T> mean = a.transposed();
        a.add_to(mean.data(), 0.5, 0.5);
        return mean;
    }

    /// L⁻ᵀ·a·L⁻¹.
    static Dense<T> between(const Factored<T>& l, const Dense<T>& a) {
        return l.solve(l.solve(a, true).transposed(), true).transposed();
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Cholesky)

using FactoringOps = List<ArrayOp<Solve, Takes::reals_on_cpu>, ArrayOp<Logdet, Takes::reals_on_cpu>,
                          ArrayOp<Cholesky, Takes::reals_on_cpu>>;

}}  // namespace xg::detail::XGRAD_ISA
