// The array ops behind eigh, svd and qr. Their derivatives are rules on Vars.
#pragma once

#include <xgrad/ops/join.hpp>
#include <xgrad/ops/ties.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
Var<T> sum_of(const Var<T>& a, const Var<T>& b, double factor = 1) {
    return formula([](auto x, auto y, auto scale) { return x + scale * y; }, a, b, factor);
}

/// (a - aᵀ)/2.
template <class T>
Var<T> skew_part(const Var<T>& a) {
    return formula([](auto x, auto y) { return x / 2 - y / 2; }, a, transposed(a));
}

/// a·diag(factors).
template <class T>
Var<T> scaled_columns(const Var<T>& a, const Var<T>& factors) {
    return formula([](auto x, auto y) { return chained(x, y); }, a, xg::expand_dims(factors, -2));
}

/// `a`'s batch, with other last axes.
inline Shape with_core(const Shape& a, const Shape& core) {
    return splice(a, a.rank() - 2, a.rank(), core);
}

/// Gives w, v, and a mark for `watched`.
template <class T, class Device>
class Eigh final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "eigh"; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    static std::shared_ptr<Eigh> load(const SavedOp& saved) {
        return saved.is("eigh", "x", 3, 3) ? std::make_shared<Eigh>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t output) const override {
        require_square(name(), "a", inputs[0]);
        return output == 0 ? batch_of(inputs[0], 1) : output == 1 ? inputs[0] : Shape{};
    }

    void forward(const Forward<T, Device>& c) const override {
        eigen_decompositions(matrices_of(name(), c.input(0)), c.needs(0), c.output(0).data(),
                             c.output(1).data());
    }

    // da = v·(diag(dw) + skew(vᵀ·dv)[i, j] / (w[j] - w[i]))·vᵀ.
    void vjp(const Vjp<T, Device>& c) const override {
        const Var<T> v = watched(c.output(1), c.output(2));
        Var<T> left = scaled_columns(v, c.output_grad(0));
        if (Elements<T>(c.output_grad(2))[0] != 0) {
            const Var<T> dv = c.output_grad(1);
            const Ties<T> ties("eigh", c.output(0), c.output_grad(0), dv, dv);
            left = sum_of(
                left, xg::matmul(v, ties.divided(skew_part(xg::matmul(transposed(v), dv)), -1)));
        }
        c.add_to_grad(0, xg::matmul(left, transposed(v)));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Eigh)

/// Gives u, s, vh, and a mark for `watched`.
template <class T, class Device>
class Svd final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "svd"; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    static std::shared_ptr<Svd> load(const SavedOp& saved) {
        return saved.is("svd", "x", 4, 4) ? std::make_shared<Svd>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t output) const override {
        const Shape& a = inputs[0];
        require_matrix(name(), a);
        const Index k = std::min(a[-2], a[-1]);
        return output == 0   ? with_core(a, {a[-2], k})
               : output == 1 ? with_core(a, {k})
               : output == 2 ? with_core(a, {k, a[-1]})
                             : Shape{};
    }

    void forward(const Forward<T, Device>& c) const override {
        singular_decompositions(matrices_of(name(), c.input(0)), c.needs(0), c.output(0).data(),
                                c.output(1).data(), c.output(2).data());
    }

    // With p = skew(uᵀ·du) and q = skew(vᵀ·dv), da = u·(diag(ds) + x)·vᵀ, where
    // x[i, j] = (p + q)[i, j] / (s[j] - s[i]) + (p - q)[i, j] / (s[j] + s[i]). The longer side adds
    // what its adjoint has outside the span of its vectors, over s.
    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T>;
        const bool is_wide = c.input_shape(0)[-2] < c.input_shape(0)[-1];
        V u = watched(c.output(0), c.output(3));
        V v = transposed(watched(c.output(2), c.output(3)));
        V du = c.output_grad(0);
        V dv = transposed(c.output_grad(2));
        if (is_wide) {
            std::swap(u, v);
            std::swap(du, dv);
        }
        V left = scaled_columns(u, c.output_grad(1));
        if (Elements<T>(c.output_grad(3))[0] != 0) {
            const Ties<T> ties("svd", c.output(1), c.output_grad(1), du, dv);
            const V within = xg::matmul(transposed(u), du);
            const V p = skew_part(within);
            const V q = skew_part(xg::matmul(transposed(v), dv));
            const V x = sum_of(ties.divided(sum_of(p, q), -1), ties.divided(sum_of(p, q, -1), 1));
            left = sum_of(left, xg::matmul(u, x));
            if (u.shape(-2) > u.shape(-1)) {
                left = sum_of(left, ties.divided(sum_of(du, xg::matmul(u, within), -1), 0));
            }
        }
        c.add_to_grad(0,
                      is_wide ? xg::matmul(v, transposed(left)) : xg::matmul(left, transposed(v)));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Svd)

template <class T, class Device>
class Qr final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "qr"; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Qr> load(const SavedOp& saved) {
        return saved.is("qr", "x", 2, 2) ? std::make_shared<Qr>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t output) const override {
        const Shape& a = inputs[0];
        require_matrix(name(), a);
        const Index k = std::min(a[-2], a[-1]);
        return with_core(a, output == 0 ? Shape{a[-2], k} : Shape{k, a[-1]});
    }

    void forward(const Forward<T, Device>& c) const override {
        qr_decompositions(matrices_of(name(), c.input(0)), c.output(0).data(), c.output(1).data());
    }

    // da = (dq + q·m)·r⁻ᵀ, where m is symmetric, with the lower triangle of r·drᵀ - dqᵀ·q. The
    // further columns y of a wide matrix give qᵀ·y to r.
    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T>;
        const V q = c.output(0);
        const Index k = q.shape(-1);
        const auto square = [k](const V& x) { return xg::slice(x, -1, none, k); };
        const auto further = [k](const V& x) { return xg::slice(x, -1, k, none); };
        const V r = square(c.output(1));
        const V dr = upper_part(c.output_grad(1));
        require_full_rank(r);
        const V dq = sum_of(c.output_grad(0), xg::matmul(xg::matmul(q, further(c.output(1))),
                                                         transposed(further(dr))));
        const V m =
            sum_of(xg::matmul(r, transposed(square(dr))), xg::matmul(transposed(dq), q), -1);
        const V top =
            sum_of(dq, xg::matmul(q, sum_of(lower_part(m), transposed(lower_part(m, -1)))));
        const V da = transposed(xg::apply(make_pooled<Solve<T, Cpu>>(SolveForm{.triangular = true}),
                                          r, transposed(top)));
        c.add_to_grad(0, xg::concat(std::array{da, xg::matmul(q, further(dr))}, -1));
    }

private:
    /// A column of r is as long as a's, and its last element is what the earlier ones do not span.
    static void require_full_rank(const Var<T>& r) {
        const Elements<T> elements(r);
        const Index k = r.shape(-1);
        for (Index row = 0; row * k < std::ssize(r); ++row) {
            const T* const on_diagonal = elements.from(row * k + row % k);
            T largest = 0;
            for (Index up = 1; up <= row % k; ++up) {
                largest = std::max(largest, std::abs(on_diagonal[-up * k]));
            }
            if (std::abs(*on_diagonal) <= 16 * std::numeric_limits<T>::epsilon() * largest) {
                fail<NumericError>({"qr: there is no gradient, since column ", row % k,
                                    " depends on those before it"});
            }
        }
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Qr)

using Decompositions = List<ArrayOp<Eigh, Takes::reals_on_cpu>, ArrayOp<Svd, Takes::reals_on_cpu>,
                            ArrayOp<Qr, Takes::reals_on_cpu>>;

}}  // namespace xg::detail::XGRAD_ISA
