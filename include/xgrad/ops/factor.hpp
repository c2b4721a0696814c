// The array ops that solve systems with a matrix, or find its Cholesky factor.
#pragma once

#include <xgrad/backend/cpu/systems.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/triangle.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline void require_square(std::string_view op, std::string_view name, const Shape& a) {
    if (a.rank() < 2 || a[-2] != a[-1]) {
        fail<ShapeError>({op, ": ", name, " must be [..., n, n], got ", a});
    }
}

/// The shape of the solution.
inline Shape system_shape(std::string_view op, std::string_view name, const Shape& a,
                          const Shape& b) {
    require_square(op, name, a);
    if (b.rank() == 0 || b[b.rank() == 1 ? -1 : -2] != a[-1]) {
        fail<ShapeError>({op, ": b must be [", a[-1], "] or [..., ", a[-1], ", k], got ", b,
                          b.rank() > 1 && b[-1] == a[-1]
                              ? "; for a batch of vectors, use expand_dims(b, -1)"
                              : ""});
    }
    return splice(b, 0, batch_of(b, 2).rank(),
                  broadcast_shapes(op, batch_of(a, 2), batch_of(b, 2)));
}

template <class T>
MatrixBatch<T> matrices_of(std::string op, ArrayView<const T> a) {
    return {std::move(op), a.data(), a.shape()};
}

template <class T>
cuda::Square<T> squares_of(ArrayView<const T> a) {
    return {a.data(), batch_of(a.shape(), 2), a.shape(-1)};
}

/// Calls `write` with an array of an input's shape to fill, which ends up in its gradient.
template <class T, class Write>
void write_grad(const Backward<T>& c, std::size_t i, Write write) {
    const auto [gradient, blank] = c.blank_grad({}, i);
    T* const terms = blank ? gradient.data() : c.scratch(gradient.shape()).data();
    write(terms);
    if (!blank) {
        combine_into<Adding>(terms, std::ssize(gradient), gradient.data());
    }
}

template <class T, class Device>
Var<T, Device> lower_part(const Var<T, Device>& a, Index diagonal = 0) {
    return xg::apply(make_pooled<Tril<T, Device>>(diagonal), a);
}

template <class T, class Device>
Var<T, Device> upper_part(const Var<T, Device>& a) {
    return transposed(lower_part(transposed(a)));
}

struct SolveForm {
    bool inverts = false;  // there is no b: it is the identity
    bool triangular = false;
    bool lower = false;
    bool transposed = false;
};

/// x = M⁻¹b, where M is a, or a triangle of a, or the transpose of that.
template <class T, class Device>
class Solve final : public RuledOnGpu<T, Device> {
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
    bool keeps_input(std::size_t i) const override { return i == 0; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }
    bool overwrites() const override { return true; }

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
        return system_shape(name(), form_.triangular ? "l" : "a", inputs[0], inputs.back());
    }

    void forward(const Forward<T, Device>& c) const override {
        const std::size_t last = c.input_count() - 1;
        const Shape loop = batch_of(c.output().shape(), core(c));
        if constexpr (IsCuda<Device>) {
            const cuda::Square<T> matrices = squares_of(c.input(0));
            const ArrayView<T> x = c.output();
            form_.inverts
                ? matrices.identities(x.data())
                : copy_out<T, Device>(c.input(1).data(),
                                      broadcast_layout(dense_layout(c.input_shape(1)), x.shape()),
                                      x.data());
            matrices.solve(triangle(), form_.transposed, loop, core(c) == 2 ? x.shape(-1) : 1,
                           x.data());
            return;
        }
        const MatrixBatch<T> a(name(), c.input(0).data(), c.input_shape(0), loop);
        const MatrixBatch<T> b({}, c.input(last).data(), c.input_shape(last), loop, core(c));
        Systems<T> systems(a, triangle());
        systems.keep_in(
            c.save({size_of(batch_of(c.input_shape(0), 2)), systems.kept_size()}).data());
        systems.solve(form_.inverts ? nullptr : &b, form_.transposed, c.output().data());
    }

    // db = M⁻ᵀ·dx and dM = -db·xᵀ.
    void backward_on_cpu(const Backward<T>& c) const override {
        const Shape& shape = c.output().shape();
        const Shape loop = batch_of(shape, core(c));
        const MatrixBatch<T> a(name(), c.input(0).data(), c.input_shape(0), loop);
        const MatrixBatch<T> dx({}, c.output_grad().data(), shape, loop, core(c));
        const Layout layout = dense_layout(shape);
        T* const db = c.scratch(shape).data();
        Systems<T> systems(a, triangle());
        systems.recall_from(c.saved(0).data());
        systems.solve(&dx, !form_.transposed, db);
        if (!form_.inverts && c.needs(1) && layout.size > 0) {
            const Layout spread = broadcast_layout(dense_layout(c.input_shape(1)), shape);
            accumulate(db, Target<T>{c.input_grad(1).data(), &spread, false});
        }
        if (c.needs(0)) {
            std::transform(db, db + layout.size, db, std::negate<>{});
            const ArrayView<const T> minus_db(db, layout);
            form_.transposed ? add_outer_products(c, c.output(), minus_db)
                             : add_outer_products(c, minus_db, c.output());
        }
    }

    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const auto columns = [&](const V& x) { return core(c) == 1 ? xg::expand_dims(x, -1) : x; };
        const SolveForm reverse{false, form_.triangular, form_.lower, !form_.transposed};
        const V db = form_.inverts ? xg::matmul(transposed(c.output()), c.output_grad())
                                   : xg::apply(make_pooled<Solve>(reverse), c.input(0),
                                               columns(c.output_grad()));
        if (!form_.inverts) {
            c.add_to_grad(1, reduced_to(core(c) == 1 ? xg::squeeze(db, -1) : db, c.input_shape(1)));
        }
        if (c.needs(0)) {
            const V dm = reduced_to(
                xg::matmul(formula([](auto x) { return -x; }, db), transposed(columns(c.output()))),
                c.input_shape(0));
            const V da = form_.transposed ? transposed(dm) : dm;
            c.add_to_grad(0, !form_.triangular ? da
                             : form_.lower     ? lower_part(da)
                                               : upper_part(da));
        }
    }

private:
    char triangle() const { return !form_.triangular ? 0 : form_.lower ? 'L' : 'U'; }

    /// The rank of one solution.
    template <class Context>
    static std::size_t core(const Context& c) {
        return std::min<std::size_t>(c.input_shape(c.input_count() - 1).rank(), 2);
    }

    /// Adds p·qᵀ to the part of a's gradient that was read.
    void add_outer_products(const Backward<T>& c, ArrayView<const T> p,
                            ArrayView<const T> q) const {
        const ArrayView<T> gradient = c.input_grad(0);
        const ArrayView<T> sums = form_.triangular ? c.scratch(gradient.shape()) : gradient;
        fill(sums.data(), form_.triangular ? std::ssize(sums) : 0, T{0});
        for_each_product(Matrices<T>(sums, true, true), Matrices<const T>(q, true, core(c) == 2),
                         Matrices<const T>(p, true, core(c) == 2),
                         [](auto to, auto right, auto left) {
                             add_products<T>(left, right.transposed(), to, {true});
                         });
        const Index n = gradient.shape(-1);
        for (Index row = 0; form_.triangular && row * n < std::ssize(gradient); ++row) {
            const Index first = row * n + (form_.lower ? 0 : row % n);
            add_rows<T>({sums.data() + first, 0}, {gradient.data() + first, 0}, 1,
                        form_.lower ? row % n + 1 : n - row % n);
        }
    }

    SolveForm form_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Solve)

template <class T, class Device>
Var<T, Device> inverse_of(const Var<T, Device>& a) {
    return xg::apply(make_pooled<Solve<T, Device>>(SolveForm{.inverts = true}), a);
}

template <class T, class Device>
class Cholesky final : public RuledOnGpu<T, Device> {
public:
    std::string name() const override { return "cholesky"; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Cholesky> load(const SavedOp& saved) {
        return saved.is("cholesky", "x") ? std::make_shared<Cholesky>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_square(name(), "a", inputs[0]);
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        if constexpr (IsCuda<Device>) {
            squares_of(c.input(0)).cholesky(c.output().data());
        } else {
            cholesky_factors(matrices_of(name(), c.input(0)), c.output().data());
        }
    }

    void backward_on_cpu(const Backward<T>& c) const override {
        write_grad(c, 0, [&](T* to) {
            cholesky_gradients(matrices_of({}, c.output()), matrices_of({}, c.output_grad()), to);
        });
    }

    // As `cholesky_gradients`.
    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const auto mean = [](auto a, auto b) { return a / 2 + b / 2; };
        const auto solved = [&](const V& b) {  // (L⁻ᵀ·b)ᵀ
            const auto op = make_pooled<Solve<T, Device>>(SolveForm{false, true, true, true});
            return transposed(xg::apply(op, c.output(), b));
        };
        const V product = xg::matmul(transposed(c.output()), lower_part(c.output_grad()));
        const V s = solved(solved(formula(mean, lower_part(product), lower_part(product, -1))));
        c.add_to_grad(0, formula(mean, s, transposed(s)));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Cholesky)

using FactoringOps = List<ArrayOp<Solve>, ArrayOp<Cholesky>>;

}}  // namespace xg::detail::XGRAD_ISA
