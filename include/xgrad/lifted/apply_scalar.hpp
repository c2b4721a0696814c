// apply_scalar: scalar code as one graph node, differentiated with dual numbers.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/scalar/dual.hpp>

#include <cstring>

namespace xg::detail { inline namespace XGRAD_ISA {

[[noreturn]] inline void refuse_second_order() {
    fail<GraphError>(
        {"apply_scalar: has second derivatives only within hvp, value_grad_hvp and "
         "hessian, since its code runs before create_graph asks for them"});
}

/// The argument of an op that runs scalar code.
template <class A>
auto scalar_code_input(std::string_view op, A&& x) {
    static_assert(OnDevice<A, Cpu>, "apply_scalar and vmap run on the CPU");
    require_no_tracer(op, "a graph cannot hold its code; write it with array ops, or as an xg::Op");
    return eager(std::forward<A>(x));
}

/// Keeps the derivatives of scalar code, as `[inputs, outputs]` and, for Hessians,
/// `[inputs, inputs, outputs]`. The code runs only in forward, so what it captures may then die.
template <class T>
class ScalarResult : public BuiltInOp<T, Cpu> {
public:
    ScalarResult(Index outputs, int order) : order_(order), outputs_(outputs) {}

    std::string name() const override { return "apply_scalar"; }
    Shape output_shape(std::span<const Shape> /*inputs*/, std::size_t /*output*/) const override {
        return {outputs_};
    }

    void backward(const Backward<T>& c) const override { pull(c.saved(0).data(), c, 1); }

    void jvp(const Jvp<T>& c) const override {
        const ArrayView<const T> tangent = c.input_tangent(0);
        for (Index j = 0; j < std::ssize(tangent); ++j) {
            fold_row(c.saved(0).data() + j * outputs_, tangent.data()[j] != 0 ? outputs_ : 0,
                     c.output_tangent().data(), 1, [t = tangent.data()[j]](auto slope, T* at) {
                         Plainly<Adding>{}(chained<decltype(slope)>(slope, t), at);
                     });
        }
    }

    void curvature(const Curvature<T>& c) const override {
        if (order_ < 2) {
            refuse_second_order();
        }
        const ArrayView<const T> tangent = c.input_tangent(0);
        for (Index j = 0; j < std::ssize(tangent); ++j) {
            if (tangent.data()[j] != 0) {
                pull(c.saved(1).data() + j * std::ssize(tangent) * outputs_, c, tangent.data()[j]);
            }
        }
    }

protected:
    int order_;  // of the derivatives that will be taken

private:
    void pull(const T* slopes, const Backward<T>& c, T factor) const {
        const T* adjoint = c.output_grad().data();
        const ArrayView<T> gradient = c.input_grad(0);
        for (std::size_t j = 0; j < gradient.size(); ++j, slopes += outputs_) {
            double sum = 0;
            for (Index i = 0; i < outputs_; ++i) {
                sum += along(adjoint[i], slopes[i]);
            }
            gradient.data()[j] += factor * static_cast<T>(sum);
        }
    }

    Index outputs_;
};

/// `code` need only outlive `forward`. Without `derivatives`, those are not even compiled.
template <class T, class Body, bool derivatives>
class ScalarCode : public ScalarResult<T> {
public:
    ScalarCode(Body& code, Index outputs, int order)
        : ScalarResult<T>(outputs, order), code_(code) {}

    void forward(const Forward<T>& c) const override {
        const Index n = std::ssize(c.input(0));
        const Index m = std::ssize(c.output());
        if constexpr (derivatives) {
            if (c.needs(0)) {
                T* slopes = c.save({n, m}).data();
                n <= 4 ? differentiate<4>(c, slopes) : differentiate<8>(c, slopes);
                if (this->order_ > 1) {
                    differentiate_twice(c, c.save({n, n, m}).data());
                }
                return;
            }
        }
        const T* x = c.input(0).data();
        T* y = c.output().data();
        run<Dual<T, 0>>(
            c, [&](Index j) { return x[j]; }, [&](Index i, const auto& out) { y[i] = out.value; });
    }

private:
    /// Runs the code on `make(j)` for each input, and calls `use(i, output)` for each output.
    template <class D, class Make, class Use>
    void run(const Forward<T>& c, Make make, Use use) const {
        const std::size_t n = c.input(0).size();
        const std::size_t m = c.output().size();
        const Buffer<D> numbers(static_cast<Index>(n + m));
        const std::span<D> in(numbers.data(), n);
        const std::span<D> out(numbers.data() + n, m);
        for (std::size_t j = 0; j < n; ++j) {
            std::construct_at(&in[j], make(static_cast<Index>(j)));
        }
        std::memset(static_cast<void*>(out.data()), 0, out.size_bytes());
        code_(std::span<const D>(in), std::span<D>(out));
        for (std::size_t i = 0; i < m; ++i) {
            use(static_cast<Index>(i), out[i]);
        }
    }

    /// Input j as a variable if it is among the N from `first` on.
    template <class D>
    static D seeded(const decltype(D::value)& value, Index j, Index first) {
        return j >= first && j - first < std::ssize(D().tangent) ? D::variable(value, j - first)
                                                                 : D(value);
    }

    /// Unless all of the code is inlined, its duals pass through memory, at twice the time.
    template <Index N>
    [[gnu::flatten]] void differentiate(const Forward<T>& c, T* slopes) const {
        const Index n = std::ssize(c.input(0));
        const Index m = std::ssize(c.output());
        const T* x = c.input(0).data();
        T* y = c.output().data();
        for (Index first = 0; first == 0 || first < n; first += N) {
            run<Dual<T, N>>(
                c, [&](Index j) { return seeded<Dual<T, N>>(x[j], j, first); },
                [y, m, to = slopes + first * m, count = n - first](Index i, const Dual<T, N>& out) {
                    y[i] = out.value;
#pragma GCC unroll 8
                    for (Index k = 0; k < N; ++k) {
                        if (k < count) {
                            to[k * m + i] = out.tangent[k];
                        }
                    }
                });
        }
    }

    void differentiate_twice(const Forward<T>& c, T* curvatures) const {
        constexpr Index width = 4;
        using Inner = Dual<T, width>;
        const Index n = std::ssize(c.input(0));
        const Index m = std::ssize(c.output());
        const T* x = c.input(0).data();
        for (Index outer = 0; outer < n; ++outer) {
            for (Index first = 0; first <= outer; first += width) {
                run<Dual<Inner>>(
                    c,
                    [&](Index j) {
                        return seeded<Dual<Inner>>(seeded<Inner>(x[j], j, first), j, outer);
                    },
                    [&](Index i, const Dual<Inner>& out) {
                        for (Index j = first; j < std::min(first + width, outer + 1); ++j) {
                            curvatures[(outer * n + j) * m + i] =
                                curvatures[(j * n + outer) * m + i] =
                                    out.tangent[0].tangent[j - first];
                        }
                    });
            }
        }
    }

    Body& code_;
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `[outputs]`, from `code(in, out)` on two spans of `Dual`s: the elements of `x`, and outputs
/// that start at 0. `code` must be generic and repeatable, since it runs once for every 8 inputs.
/// It cannot be traced.
template <class Body, detail::ArrayLike A>
auto apply_scalar(Body&& code, A&& x, detail::Integer outputs) {
    using T = typename detail::Common<A>::T;
    using Kind = detail::ScalarCode<T, std::remove_reference_t<Body>, detail::HoldsVar<A>>;
    const auto input = detail::scalar_code_input("apply_scalar", std::forward<A>(x));
    const int order = detail::order_of(detail::slot_of(input).node);
    return xg::apply(detail::make_pooled<Kind>(code, outputs, order), input);
}

}}  // namespace xg::XGRAD_ISA
