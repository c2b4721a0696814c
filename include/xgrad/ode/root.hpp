// root: the x with r(x, p) = 0 as one op.
//
// Its derivatives owe nothing to the iterations. With J = ∂r/∂x at the root, the implicit function
// theorem gives dx = -J⁻¹·∂r/∂p·dp.
#pragma once

#include <xgrad/ode/newton.hpp>

namespace xg::detail::equations { inline namespace XGRAD_ISA {

template <class T>
class Root final : public SolvingOp<T> {
    using Matrix = Dense<double>;

public:
    Root(std::shared_ptr<const Equations> f, const RootOptions& options)
        : SolvingOp<T>(std::move(f)), options_(options) {
        if (!(options.rtol >= 0 && options.atol >= 0 && options.max_iterations >= 0)) {
            fail<NumericError>({"root: rtol, atol and max_iterations must be 0 or more, got ",
                                options.rtol, ", ", options.atol, " and ", options.max_iterations});
        }
        options_.rtol = std::max(options.rtol, 256 * std::numeric_limits<double>::epsilon());
    }

    std::string name() const override { return "root"; }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return inputs[0];
    }

    void forward(const Forward<T>& c) const override {
        const Index n = std::ssize(c.input(0));
        const Vector values = this->joined(c.input(0), c.input(1));
        this->require_start(values, n, "guess");
        Newton newton(this->f(), values, n);
        std::copy_n(newton.solve(options_).data(), n, c.output().data());
        const Vector r = residuals(
            Inputs(this->joined({c.output().data(), dense_layout({n})}, c.input(1)), n, 1));
        std::copy(r.begin(), r.end(), c.save({n}).data());
    }

    void backward(const Backward<T>& c) const override {
        if (c.needs(1)) {
            const Solution at = solution(c);
            subtract_pullback(c, at, at.lu.solve(column(c.output_grad()), true));
        }
    }

    void jvp(const Jvp<T>& c) const override {
        const Solution at = solution(c);
        Inputs inputs(at.values, at.n, first_order);
        for (Index j = at.n; j < std::ssize(at.values); ++j) {
            inputs(j, 1) = -c.input_tangent(1).data()[j - at.n];
        }
        const Vector r = residuals(inputs);
        const auto slope = [&](Index i, Index /*j*/) { return r[i * first_order + 1]; };
        std::copy_n(at.lu.solve(Matrix::tabulate(at.n, 1, slope)).data(), at.n,
                    c.output_tangent().data());
    }

    // With λ = J⁻ᵀ·g, let w be the Hessian of λᵀ·r times the tangents of x and p. The gradient
    // -λᵀ·∂r/∂p moves by -w's part for p, and by what λ does: -J⁻ᵀ times its part for x.
    void curvature(const Curvature<T>& c) const override {
        const Solution at = solution(c);
        const Matrix lambda = at.lu.solve(column(c.output_grad()), true);
        const Vector v = this->joined(c.output_tangent(), c.input_tangent(1));
        Matrix of_x(at.n, 1);
        for (Index first = 0; first < std::ssize(v); first += lanes) {
            Inputs inputs(at.values, at.n, second_order);
            const Index end = std::min(std::ssize(v), first + lanes);
            for (Index j = 0; j < std::ssize(v); ++j) {
                inputs(j, first_order) = v[j];
                inputs(j, 1 + j % lanes) = j >= first && j < end ? 1 : 0;
            }
            const Vector r = residuals(inputs);
            for (Index j = first; j < end; ++j) {
                double w = 0;
                for (Index i = 0; i < at.n; ++i) {
                    w += chained(lambda(i), r[i * second_order + first_order + 1 + j - first]);
                }
                j < at.n ? void(of_x(j) = -w)
                         : void(c.input_grad(1).data()[j - at.n] -= static_cast<T>(w));
            }
        }
        subtract_pullback(c, at, at.lu.solve(of_x, true));
    }

private:
    struct Solution {
        Index n;
        Vector values;  // the root, and then the parameters
        Factored<double> lu;
    };

    template <class Context>
    Solution solution(const Context& c) const {
        const Index n = std::ssize(c.output());
        Vector values = this->joined(c.output(), c.input(1));
        Newton newton(this->f(), values, n);
        if (!std::equal(c.saved(0).data(), c.saved(0).data() + n, newton.residuals().data(),
                        [](T before, double again) { return before == static_cast<T>(again); })) {
            this->refuse_changed();
        }
        const Matrix j = newton.slopes();
        auto lu = Factored<double>::lu(j);
        const auto solve = [&](Matrix b, bool transposed) {
            return lu.solve(std::move(b), transposed);
        };
        if (lu.has_zero_pivot() || is_singular(j, solve)) {
            fail<NumericError>(
                {"root: there is no gradient, since the Jacobian at the root is singular"});
        }
        return {n, std::move(values), std::move(lu)};
    }

    static Matrix column(ArrayView<const T> x) {
        return Matrix::tabulate(std::ssize(x), 1,
                                [&](Index i, Index /*j*/) { return x.data()[i]; });
    }

    Vector residuals(const Inputs& inputs) const {
        Vector r(inputs.n() * inputs.width());
        inputs.field_of(this->f())(0, inputs.unknowns(), r.data());
        return r;
    }

    void subtract_pullback(const Backward<T>& c, const Solution& at, const Matrix& lambda) const {
        Vector sums(at.values.size());
        this->f().pullback(at.n, std::span(at.values).subspan(at.n))(0, at.values.data(),
                                                                     lambda.data(), sums.data());
        T* const gradient = c.input_grad(1).data();
        std::transform(sums.begin() + at.n, sums.end(), gradient, gradient,
                       [](double term, T sum) { return static_cast<T>(sum - term); });
    }

    RootOptions options_;
};

}}  // namespace xg::detail::equations::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// An x in the shape of `guess` at which all the residuals that `f(x, p, r)` writes are 0. `f` is
/// as for `odeint`, with one residual for each unknown. `NumericError`, with the residual reached,
/// if none is found from this guess.
template <class F, detail::equations::Given X = std::vector<double>,
          detail::equations::Given P = std::vector<detail::equations::ElementOf<X>>>
auto root(F f, const X& guess, const P& params = {}, const RootOptions& options = {}) {
    using namespace detail::equations;
    auto timeless = [code = std::move(f)](auto /*t*/, auto x, auto p, auto r) mutable {
        code(x, p, r);
    };
    return solve_with<Root>(std::move(timeless), as_array(guess), as_array(params), options);
}

}}  // namespace xg::XGRAD_ISA
