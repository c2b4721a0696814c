// Products: matmul, linear, dot and outer.
#pragma once

#include <xgrad/backend/cpu/batched_product.hpp>
#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/graph/formula.hpp>
#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// An array as a batch of matrices.
template <class T>
struct Matrices : Batch<T> {
    using Batch<T>::first;
    using Batch<T>::places;

    /// The array's last axes are the rows, if it has them, and then the columns, if it has them.
    Matrices(ArrayView<T> array, bool has_rows, bool has_cols)
        : Batch<T>{{array.data(), 1, 1, 1, 1}} {
        std::size_t axis = array.rank();
        if (has_cols) {
            first.cols = array.shape(--axis);
            first.col_stride = array.stride(axis);
        }
        if (has_rows) {
            first.rows = array.shape(--axis);
            first.row_stride = array.stride(axis);
        }
        for (std::size_t i = 0; i < axis; ++i) {
            places.append(array.shape(i), array.stride(i));
        }
    }

    /// `count` matrices from number `index`, in a walk over the batch.
    MatrixRun<T> run(const Walk& walk, Index index, Index count) const {
        Matrix<T> matrix = first;
        matrix.data += index > 0 ? Block(walk, index, 1).offset : 0;
        return {matrix, walk.strides[0], count};
    }

    /// The whole batch as one tall matrix, if its rows are evenly spaced.
    std::optional<Matrix<T>> stacked() const {
        Layout rows = places;
        rows.append(first.rows, first.row_stride);
        const Walk walk(rows, rows.shape);
        if (walk.extents[1] > 1 || !(first.cols == 1 || first.col_stride == 1) ||
            walk.strides[0] < first.cols) {
            return std::nullopt;
        }
        return Matrix<T>{first.data, walk.extents[0], first.cols, walk.strides[0], 1};
    }
};

/// Calls `f` with runs of the matrices of a product c = a·b, or of their gradients. If b is one
/// matrix, that is one tall product wherever the layouts allow. The GPU gets the batch in one call.
template <class Device = Cpu, class A, class B, class C, class F>
void for_each_product(const Matrices<A>& a, const Matrices<B>& b, const Matrices<C>& c, F f) {
    const Shape& loop = c.places.shape;
    const Index count = loop.elements();
    if (count == 0 || a.first.cols == 0 || c.first.rows == 0 || c.first.cols == 0) {
        return;
    }
    if (count > 1 && b.places.shape.elements() == 1) {
        const auto tall_a = a.stacked();
        const auto tall_c = c.stacked();
        if (tall_a && tall_c) {
            if constexpr (IsCuda<Device>) {
                f(Batch<A>{*tall_a}, Batch<B>{b.first}, Batch<C>{*tall_c});
            } else {
                f(MatrixRun<A>{*tall_a, 0, 1}, MatrixRun<B>{b.first, 0, 1},
                  MatrixRun<C>{*tall_c, 0, 1});
            }
            return;
        }
    }
    if constexpr (IsCuda<Device>) {
        f(Batch<A>{a.first, a.places}, Batch<B>{b.first, b.places}, Batch<C>{c.first, c.places});
    } else {
        const Walk of_a(a.places, loop);
        const Walk of_b(b.places, loop);
        const Walk of_c(c.places, loop);
        const Index length = std::min({of_a.extents[0], of_b.extents[0], of_c.extents[0]});
        for (Index i = 0; i < count; i += length) {
            f(a.run(of_a, i, length), b.run(of_b, i, length), c.run(of_c, i, length));
        }
    }
}

/// c += a·b on the GPU, where zero times infinity stays a NaN.
template <class T>
void add_products(const Batch<const T>& a, const Batch<const T>& b, const Batch<T>& c,
                  Summing how) {
    const Shape loop = broadcast_shapes(
        "matmul", broadcast_shapes("matmul", a.places.shape, b.places.shape), c.places.shape);
    cuda::Math<T>::products(loop, a, b, c, !how.blank);
}

/// With its last two axes swapped.
template <Native A>
A transposed(const A& x) {
    Shape axes;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        axes.push_back(static_cast<Index>(axis + 2 < x.rank() ? axis : 2 * x.rank() - 3 - axis));
    }
    return xg::transpose(x, Axes(std::span<const Index>(axes)));
}

/// y = a·b by NumPy's rules or, as `linear`, a·bᵀ plus an optional bias.
template <class T, class Device>
class Product final : public BuiltInOp<T, Device> {
public:
    /// In a product that is `chained`, as those of the chain rule are, zero wins.
    explicit Product(bool linear, bool chained = false) : linear_(linear), chained_(chained) {}

    std::string name() const override { return linear_ ? "linear" : "matmul"; }
    bool keeps_input(std::size_t i) const override { return i < 2; }
    bool takes_matrix(std::size_t /*i*/) const override { return true; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Product> load(const SavedOp& saved) {
        return saved.is("matmul", "xx") ||
                       saved.is("linear", saved.inputs.size() > 2 ? "xxx" : "xx")
                   ? std::make_shared<Product>(saved.name == "linear")
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return linear_ ? linear_shape(inputs) : matmul_shape(inputs[0], inputs[1]);
    }

    void forward(const Forward<T, Device>& c) const override {
        const bool has_terms = c.input_shape(0)[-1] > 0;
        const Summing how{chained_, has_terms && c.input_count() == 2};
        if (c.input_count() > 2) {
            write_bias(c.input(2), c.output());
        } else if (!has_terms) {
            fill_on<Device>(c.output().data(), std::ssize(c.output()), T{0});
        }
        for_each_product<Device>(left(c.input(0)), right(c.input(1)), result(c, c.output()),
                                 [&](auto a, auto b, auto y) { add_products<T>(a, b, y, how); });
    }

    // da = g·bᵀ and db = aᵀ·g, with vectors as rows and columns.
    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const Shape& of_a = c.input_shape(0);
        const Shape& of_b = c.input_shape(1);
        V a = c.input(0);
        V b = linear_ ? transposed(c.input(1)) : c.input(1);
        V g = c.output_grad();
        if (c.input_count() > 2 && c.needs(2)) {
            c.add_to_grad(2, reduced_to(g, c.input_shape(2)));
        }
        if (of_a.rank() == 2 && of_b.rank() == 1 && !c.needs(0)) {  // the commonest case in fits
            c.add_to_grad(1, times(g, a));
            return;
        }
        if (of_b.rank() <= 2) {  // one matrix for the whole batch
            const Index rows = size_of(batch_of(of_a, 1));
            const Index columns = b.rank() == 2 ? b.shape(1) : 1;
            a = shaped(a, {rows, of_a[-1]});
            b = shaped(b, {of_a[-1], columns});
            g = shaped(g, {rows, columns});
        } else if (of_a.rank() == 1) {
            a = shaped(a, {1, of_a[0]});
            g = shaped(g, splice(g.shape(), g.rank() - 1, g.rank() - 1, {1}));
        }
        if (c.needs(0)) {
            c.add_to_grad(0, shaped(reduced_to(times(g, transposed(b)), a.shape()), of_a));
        }
        if (c.needs(1)) {
            c.add_to_grad(1, linear_
                                 ? times(transposed(g), a)
                                 : shaped(reduced_to(times(transposed(a), g), b.shape()), of_b));
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        const ArrayView<const T> gradient = c.output_grad();
        add_factor_grads(c);
        if (c.input_count() > 2 && c.needs(2)) {
            const ArrayView<T> bias = c.input_grad(2);
            const Layout spread = broadcast_layout(bias_layout(bias), gradient.shape());
            accumulate<T, Device>(gradient.data(), Target<T>{bias.data(), &spread, false});
        }
    }

private:
    static void write_bias(ArrayView<const T> bias, ArrayView<T> y) {
        if (y.size() > 0) {
            copy_out<T, Device>(bias.data(), broadcast_layout(bias_layout(bias), y.shape()),
                                y.data());
        }
    }

    static Var<T, Device> times(const Var<T, Device>& a, const Var<T, Device>& b) {
        return xg::apply(make_pooled<Product>(false, true), a, b);
    }

    static Var<T, Device> shaped(const Var<T, Device>& x, const Shape& shape) {
        return x.shape() == shape ? x : xg::reshape(x, shape);
    }

    void add_factor_grads(const Backward<T, Device>& c) const {
        const ArrayView<const T> first = c.input(0);
        const ArrayView<const T> second = c.input(1);
        const Matrices<const T> dy = result(c, c.output_grad());
        // A factor that has the whole batch gets one product for each of its matrices.
        const auto gradient_of = [&](std::size_t i) {
            const bool once = dy.places.shape == batch_of(c.input_shape(i), 2) &&
                              c.output_grad().size() > 0 && first.size() > 0;
            return once ? c.blank_grad({}, i) : std::pair(c.input_grad(i), false);
        };
        if (c.needs(0)) {
            const auto gradient = gradient_of(0);
            sum_over_batch(gradient.first, dy, [&](auto sums) {
                for_each_product<Device>(left(sums), right(second), dy,
                                         [&](auto da, auto b, auto g) {
                                             add_terms(g, b.transposed(), da, gradient.second);
                                         });
            });
        }
        if (c.needs(1)) {
            const auto gradient = gradient_of(1);
            sum_over_batch(gradient.first, dy, [&](auto sums) {
                for_each_product<Device>(left(first), right(sums), dy,
                                         [&](auto a, auto db, auto g) {
                                             add_terms(a.transposed(), g, db, gradient.second);
                                         });
            });
        }
    }

    template <template <class> class Run, class V>
    static void add_terms(const Run<const T>& a, const Run<const T>& b, const Run<V>& sums,
                          [[maybe_unused]] bool blank) {
        if constexpr (std::same_as<V, T>) {
            add_products<T>(a, b, sums, {true, blank});
        } else {
            const OwnMatrix<T> term(sums.first.rows, sums.first.cols);
            for (Index i = 0; i < sums.count; ++i) {
                add_chained_product(a[i], b[i], term.matrix());
                term.add_to(sums[i]);
                term.clear();
            }
        }
    }

    /// Calls `add` with a factor's gradient or, if a long batch of floats shares that factor, with
    /// doubles that are then added to it.
    template <class Add>
    static void sum_over_batch(ArrayView<T> gradient, const Matrices<const T>& dy, Add add) {
        if constexpr (std::same_as<T, float> && !IsCuda<Device>) {
            constexpr Index most_added_plainly = 256;
            if (dy.places.shape.elements() >
                most_added_plainly * batch_of(gradient.shape(), 2).elements()) {
                const Layout layout = dense_layout(gradient.shape());
                const OwnMatrix<double> sums(1, layout.size);
                const OwnMatrix<T> rounded(1, layout.size);
                add(ArrayView<double>(sums.matrix().data, layout));
                sums.add_to(rounded.matrix());
                const Layout target = layout_of_view(gradient);
                accumulate(rounded.read().data, Target<T>{gradient.data(), &target, false});
                return;
            }
        }
        add(gradient);
    }

    static Shape matmul_shape(const Shape& a, const Shape& b) {
        if (a.rank() == 0 || b.rank() == 0 || a[-1] != b[b.rank() > 1 ? -2 : -1]) {
            fail<ShapeError>(
                {"matmul: the columns of a must equal the rows of b, got ", a, " and ", b});
        }
        Shape shape = broadcast_shapes("matmul (batch axes)", batch_of(a, 2), batch_of(b, 2));
        if (a.rank() > 1) {
            shape.push_back(a[-2]);
        }
        if (b.rank() > 1) {
            shape.push_back(b[-1]);
        }
        return shape;
    }

    static Shape linear_shape(std::span<const Shape> inputs) {
        const Shape& x = inputs[0];
        const Shape& w = inputs[1];
        if (w.rank() != 2) {
            fail<ShapeError>({"linear: w must be [out, in], got ", w});
        }
        if (x.rank() == 0 || x[-1] != w[1]) {
            fail<ShapeError>({"linear: x must be [..., ", w[1], "] for w ", w, ", got ", x});
        }
        if (inputs.size() > 2) {
            require_shape("linear", "b", {w[0]}, inputs[2]);
        }
        return splice(x, x.rank() - 1, x.rank(), {w[0]});
    }

    template <class V>
    static Layout bias_layout(ArrayView<V> bias) {
        Layout layout;
        layout.append(bias.shape(0), bias.stride(0));
        return layout;
    }

    template <class V>
    static Matrices<V> left(ArrayView<V> a) {
        return {a, a.rank() > 1, true};
    }

    template <class V>
    Matrices<V> right(ArrayView<V> b) const {
        Matrices<V> matrices(b, true, b.rank() > 1);
        matrices.first = linear_ ? matrices.first.transposed() : matrices.first;
        return matrices;
    }

    template <class V>
    static Matrices<V> result(const OpContext<T, Device>& c, ArrayView<V> y) {
        return {y, c.input_shape(0).rank() > 1, c.input_shape(1).rank() > 1};
    }

    bool linear_;
    bool chained_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Product)

template <class... A>
auto product(bool linear, A&&... operands) {
    using C = Common<A...>;
    static_assert(Floating<typename C::T>,
                  "Indices have no arithmetic: convert with xg::cast<T>(x)");
    return xg::apply(make_pooled<Product<typename C::T, typename C::Device>>(linear),
                     std::forward<A>(operands)...);
}

using Products = List<ArrayOp<Product>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The matrix product by NumPy's rules: leading axes are batches and broadcast, and a vector is a
/// row on the left or a column on the right. Transposes and blocks reach BLAS without a copy.
template <detail::ArrayLike A, detail::ArrayLike B>
auto matmul(A&& a, B&& b) {
    return detail::product(false, std::forward<A>(a), std::forward<B>(b));
}

/// x·wᵀ for `x[..., in]` and `w[out, in]`.
template <detail::ArrayLike A, detail::ArrayLike W>
auto linear(A&& x, W&& w) {
    return detail::product(true, std::forward<A>(x), std::forward<W>(w));
}

/// x·wᵀ + b, with `b[out]`.
template <detail::ArrayLike A, detail::ArrayLike W, detail::ArrayLike B>
auto linear(A&& x, W&& w, B&& b) {
    return detail::product(true, std::forward<A>(x), std::forward<W>(w), std::forward<B>(b));
}

/// The inner product of two vectors; `matmul` if either is a matrix. `ShapeError` for other ranks.
template <detail::ArrayLike A, detail::ArrayLike B>
auto dot(A&& a, B&& b) {
    const Shape left = a.shape();
    const Shape right = b.shape();
    if (left.empty() || right.empty() || left.rank() > 2 || right.rank() > 2 ||
        left[-1] != right[0]) {
        detail::fail<ShapeError>(
            {"dot: needs vectors or matrices with one inner extent, got ", left, " and ", right});
    }
    return xg::matmul(std::forward<A>(a), std::forward<B>(b));
}

/// `[a.size(), b.size()]`: every product of an element of a and one of b.
template <detail::ArrayLike A, detail::ArrayLike B>
auto outer(A&& a, B&& b) {
    using C = detail::Common<A, B>;
    return (xg::reshape(detail::eager<C>(std::forward<A>(a)), {-1, 1}) *
            xg::reshape(detail::eager<C>(std::forward<B>(b)), {-1}))
        .eval();
}

}}  // namespace xg::XGRAD_ISA
