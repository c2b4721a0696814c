// Matrix products, single and in batches.
#include "runtime.hpp"

#include <optional>

namespace xg::detail::cuda {
namespace {

/// c = alpha·a·b + kept·c, for `count` triples that lie `steps` apart.
template <class T>
void multiply(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, std::array<Index, 3> steps,
              Index count, T alpha, T kept) {
    if (!c.row_major()) {
        multiply(b.transposed(), a.transposed(), c.transposed(), {steps[1], steps[0], steps[2]},
                 count, alpha, kept);
        return;
    }
    // Read as column-major, a row-major matrix is its transpose, and cᵀ = bᵀ·aᵀ.
    gemm<T>({static_cast<int>(c.cols),
             static_cast<int>(c.rows),
             static_cast<int>(a.cols),
             static_cast<int>(count),
             alpha,
             {b.data, b.leading(), steps[1], !b.row_major()},
             {a.data, a.leading(), steps[0], !a.row_major()},
             kept,
             {c.data, c.leading(), steps[2]}});
}

// cuBLAS may add a product's terms one after the other, and a float sum stops growing at 2^24 equal
// terms. So a long inner extent is cut into pieces, whose products are then folded.
constexpr Index longest_plain_product = 4096;

/// Each piece costs a pass over the result, so a large result has the longest pieces.
template <class T>
Index piece_length(const Matrix<T>& c) {
    return c.rows * c.cols < Index{1} << 20 ? 256 : longest_plain_product;
}

/// `count` matrices that all lie on `c`.
template <class T>
Layout repeated(const Matrix<T>& c, Index count) {
    return Batch<T>{c, {{count}, {0}}}.elements();
}

/// c += alpha·a·b, with the products of all pieces in memory at once.
template <class T>
void add_pieces(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, T alpha) {
    const Index piece = piece_length(c);
    const Index size = c.rows * c.cols;
    const Layout target = repeated(c, divided_up(a.cols, piece));
    const Scratch<T> products(target.size);
    for (Index first = 0; first < a.cols;) {  // the whole pieces, then what is left
        const Index length = std::min(piece, a.cols - first);
        const Index count = (a.cols - first) / length;
        multiply<T>(a.block(0, first, a.rows, length), b.block(first, 0, length, b.cols),
                    dense_rows(products.data() + first / piece * size, c.rows, c.cols),
                    {length * a.col_stride, length * b.row_stride, size}, count, alpha, 0);
        first += count * length;
    }
    Math<T>::fold(products.data(), dense_layout(target.shape), c.data, target, Folding::sum);
}

/// As `add_pieces`, in bounded memory. The sums form a tree, so that none has many terms.
template <class T>
void add_long_product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, T alpha) {
    constexpr Index branches = 16;
    constexpr Index most_floats = Index{1} << 24;
    constexpr Index most_pieces = 4096;
    const Index size = c.rows * c.cols;
    const Index at_once = piece_length(c) * std::clamp<Index>(most_floats / size, 1, most_pieces);
    Index span = at_once;
    while (span * branches < a.cols) {
        span *= branches;
    }
    for (Index first = 0; first < a.cols; first += span) {
        const Matrix<const T> left = a.block(0, first, a.rows, span);
        const Matrix<const T> right = b.block(first, 0, span, b.cols);
        if (span == at_once) {
            add_pieces(left, right, c, alpha);
        } else {
            const Scratch<T> sum(size);
            const Layout target = repeated(c, 1);
            Memory<T>::fill(sum.data(), size, 0);
            add_long_product(left, right, dense_rows(sum.data(), c.rows, c.cols), alpha);
            Memory<T>::move(sum.data(), dense_layout(target.shape), c.data, target, true);
        }
    }
}

/// The distance from each matrix of a batch to the next, if that is one number and not negative.
std::optional<Index> even_step(const Layout& batch) {
    std::optional<Index> step;
    Index count = 1;
    for (std::size_t axis = batch.rank(); axis-- > 0; count *= batch.extent(axis)) {
        if (batch.extent(axis) > 1) {
            step = step.value_or(batch.strides[axis]);
            if (*step < 0 || batch.strides[axis] != *step * count) {
                return std::nullopt;
            }
        }
    }
    return step.value_or(0);
}

/// A factor as cuBLAS takes it: evenly spaced, if need be in a copy.
template <class T>
struct Factor {
    Matrix<const T> first;
    Index step;
    std::optional<Scratch<T>> copy;

    Factor(const Batch<const T>& given, const Shape& loop) : first(given.first) {
        const Layout batch = broadcast_layout(given.places, loop);
        const std::optional<Index> even = even_step(batch);
        step = even.value_or(first.rows * first.cols);
        if (!even) {
            const Layout source = Batch<const T>{first, batch}.elements();
            T* const to = copy.emplace(source.size).data();
            Memory<T>::move(first.data, source, to, dense_layout(source.shape), false);
            first = dense_rows<const T>(to, first.rows, first.cols);
        }
    }

    Matrix<const T> operator[](Index i) const {
        Matrix<const T> matrix = first;
        matrix.data += i * step;
        return matrix;
    }
};

}  // namespace

template <class T>
void Math<T>::products(const Shape& loop, const Batch<const T>& a, const Batch<const T>& b,
                       const Batch<T>& c, bool adds, T alpha) {
    const Index count = size_of(loop);
    const Index size = c.first.rows * c.first.cols;
    if (count == 0 || size == 0 || a.first.cols == 0) {
        return;
    }
    require_blas_extents(std::max(c.first.rows, count), c.first.cols, a.first.cols);
    const Factor<T> left(a, loop);
    const Factor<T> right(b, loop);
    const Layout results = broadcast_layout(c.places, loop);
    const bool is_long = sizeof(T) == 4 && a.first.cols > longest_plain_product;
    const Index step = even_step(results).value_or(0);
    // cuBLAS wants no result to start before the one before it has ended.
    const Index span = c.first.leading() * (c.first.row_major() ? c.first.rows : c.first.cols);
    if (!is_long && (count == 1 || step >= span)) {
        multiply<T>(left.first, right.first, c.first, {left.step, right.step, step}, count, alpha,
                    adds ? 1 : 0);
        return;
    }
    if (is_long && count == 1 && adds) {
        add_long_product(left.first, right.first, c.first, alpha);
        return;
    }
    const Layout target = Batch<T>{c.first, results}.elements();
    const Scratch<T> terms(target.size);
    const auto term = [&](Index i) {
        return dense_rows(terms.data() + i * size, c.first.rows, c.first.cols);
    };
    if (is_long) {
        Memory<T>::fill(terms.data(), target.size, 0);
        for (Index i = 0; i < count; ++i) {
            add_long_product(left[i], right[i], term(i), alpha);
        }
    } else {
        multiply<T>(left.first, right.first, term(0), {left.step, right.step, size}, count, alpha,
                    0);
    }
    adds ? fold(terms.data(), dense_layout(target.shape), c.first.data, target, Folding::sum)
         : Memory<T>::move(terms.data(), dense_layout(target.shape), c.first.data, target, false);
}

template void Math<float>::products(const Shape&, const Batch<const float>&,
                                    const Batch<const float>&, const Batch<float>&, bool, float);
template void Math<double>::products(const Shape&, const Batch<const double>&,
                                     const Batch<const double>&, const Batch<double>&, bool,
                                     double);

}  // namespace xg::detail::cuda
