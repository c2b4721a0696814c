// Sparse Jacobians and Hessians of scalar code, and their patterns.
//
// A pattern that lacks an entry would fold it into another of the same colour. So the matrix is
// compared with one more product, in an irregular direction. Rounding can upset that too, so a
// mismatch only leads to finding the pattern again, and that decides.
#pragma once

#include <xgrad/scalar/dependence.hpp>
#include <xgrad/scalar/pattern.hpp>

#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// What has the elements of a range, a Tensor or a Var.
template <class X>
decltype(auto) elements_of(const X& x) {
    if constexpr (requires { x.value().to_vector(); }) {
        return x.value().to_vector();
    } else {
        return (x);
    }
}

template <class X>
using ElementOf = std::remove_cvref_t<decltype(*std::begin(
    std::declval<const std::remove_cvref_t<decltype(elements_of(std::declval<X>()))>&>()))>;

/// The code runs in double whatever T is, since float's rounding would hide a missing entry.
template <class X>
auto point_in_double(const X& x) {
    static_assert(Floating<ElementOf<X>>, "x must hold float or double");
    if constexpr (std::convertible_to<const X&, std::span<const double>>) {
        return std::span<const double>(x);
    } else {
        const auto& elements = elements_of(x);
        return PoolVector<double>(std::begin(elements), std::end(elements));
    }
}

inline int checked_extent(const char* op, const char* what, std::int64_t count) {
    if (count < 0 || count > std::numeric_limits<int>::max() - 2) {
        fail<ShapeError>(
            {op, ": the number of ", what, " must be from 0 to 2^31 - 3, got ", count});
    }
    return static_cast<int>(count);
}

template <class Positions>
SparsityPattern pattern_of(const char* op, int rows, int cols, const Positions& positions) {
    std::vector<int> starts(rows + 1);
    std::vector<int> columns;
    columns.reserve(checked_extent(op, "entries", std::ssize(positions)));
    for (const auto& [i, j] : positions) {
        ++starts[i + 1];
        columns.push_back(static_cast<int>(j));
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    return {cols, std::move(starts), std::move(columns)};
}

/// Fills a matrix from its products, and notes whether they disagree with its pattern.
template <class T>
class Recovery {
public:
    SparseMatrix<T> matrix;
    const Colouring colouring;
    bool is_suspect = false;

    Recovery(const char* op, const SparsityPattern& pattern, std::size_t inputs)
        : colouring(pattern), op_(op) {
        if (std::cmp_not_equal(inputs, pattern.cols())) {
            fail<ShapeError>(
                {op, ": the pattern is for ", pattern.cols(), " inputs, got ", inputs});
        }
        matrix = {pattern.rows(), pattern.cols(), pattern.row_starts(), pattern.columns(),
                  std::vector<T>(pattern.columns().size())};
    }

    /// Element j of the direction that checks.
    T probe(int j) const { return colouring.probe[j]; }

    /// Takes `product(i, k)`, row i of the product for colour `first + k`, for each k below
    /// `width`. The colour after the last is the probe.
    template <unsigned width, class Product>
    [[gnu::noinline]] void take_colours(int first, Product product) {
        const int* const starts = matrix.row_starts.data();
        const int* const columns = matrix.columns.data();
        const int* const colours = colouring.colours.data();
        const double* const probe = colouring.probe.data();
        T* const values = matrix.values.data();
        const auto probing = static_cast<unsigned>(colouring.count - first);
        const auto longest = static_cast<int>(colouring.longest);
        bool agrees = true;
        for (int i = 0, rows = matrix.rows; i < rows; ++i) {
            T sum = 0;
            T size = 0;
            const int end = starts[i + 1];
            if (end - starts[i] > longest) {
                continue;
            }
            for (int at = starts[i]; at < end; ++at) {
                const auto k = static_cast<unsigned>(colours[columns[at]] - first);
                const T value = values[at] = k < width ? product(i, k) : values[at];
                sum += value * probe[columns[at]];
                size += std::abs(value);
            }
            // An infinity would hide any difference, and so makes a NaN here.
            agrees &=
                probing >= width || std::abs(sum - product(i, probing)) - tolerance * size <= 0;
        }
        is_suspect = is_suspect || !agrees;
    }

    /// Takes all of row i.
    void take_row(int i, const T* row) {
        int at = matrix.row_starts[i];
        for (int j = 0; j < matrix.cols; ++j) {
            if (at < matrix.row_starts[i + 1] && matrix.columns[at] == j) {
                matrix.values[at++] = row[j];
            } else {
                is_suspect = is_suspect || row[j] != 0;
            }
        }
    }

    void require_within(const PoolVector<Cell>& found) const {
        for (const auto& [i, j] : found) {
            const int* const columns = matrix.columns.data();
            if (!std::binary_search(columns + matrix.row_starts[i],
                                    columns + matrix.row_starts[i + 1], static_cast<int>(j))) {
                fail<GraphError>({op_, ": the pattern lacks entry (", i, ", ", j,
                                  "), as when the code takes another branch here; find the pattern "
                                  "at this x, and unite the two with |"});
            }
        }
    }

private:
    static constexpr T tolerance = 1e-12;

    const char* op_;
};

/// The Jacobian's products with four directions at a time.
template <class T, class Code>
void take_jacobian_colours(Code& code, std::span<const T> x, Recovery<T>& recovery) {
    constexpr int width = 4;
    using D = Dual<T, width>;
    const Colouring& colouring = recovery.colouring;
    const auto rows = static_cast<std::size_t>(recovery.matrix.rows);
    const Buffer<D> numbers(static_cast<std::int64_t>(x.size() + rows));
    D* const out = numbers.data() + x.size();
    for (int first = 0; first <= colouring.count; first += width) {
        // A unit vector for each of these colours, and zeros for any other.
        std::array<typename D::Tangent, width + 1> units{};
        for (int k = 0; k < width; ++k) {
            units[k][k] = 1;
        }
        const auto unit = [&](int colour) -> auto& {
            return units[std::min<unsigned>(colour - first, width)];
        };
        const D probing(0, unit(colouring.count));
        for (int j = 0; j < std::ssize(x); ++j) {
            std::construct_at(numbers.data() + j,
                              D(x[j], unit(colouring.colours[j])) + probing * recovery.probe(j));
        }
        std::memset(static_cast<void*>(out), 0, rows * sizeof(D));
        code(std::span<const D>(numbers.data(), x.size()), std::span<D>(out, rows));
        recovery.template take_colours<width>(
            first, [out](int i, unsigned k) { return out[i].tangent[k]; });
    }
}

template <class T>
SparseMatrix<T> rounded_to(SparseMatrix<double> m) {
    if constexpr (std::same_as<T, double>) {
        return m;
    } else {
        return {m.rows,
                m.cols,
                std::move(m.row_starts),
                std::move(m.columns),
                {m.values.begin(), m.values.end()}};
    }
}

/// A function that returns a number, as code that writes it.
template <class G>
auto writing(G& g) {
    return [&g](auto in, auto out) { out[0] = g(in); };
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Which of the `outputs` of `code(in, out)` depend on which elements of `x`, on the branches that
/// the code takes there. `x` is a Tensor or a range, and `code` is as for
/// `apply_scalar`.
template <class Code, class X>
SparsityPattern jacobian_pattern(Code&& code, const X& x, std::int64_t outputs) {
    const auto point = detail::point_in_double(x);
    const int rows = detail::checked_extent("jacobian_pattern", "outputs", outputs);
    const int cols = detail::checked_extent("jacobian_pattern", "inputs", std::ssize(point));
    const detail::CurvedTape<double> tape(code, point, rows);
    return detail::pattern_of("jacobian_pattern", rows, cols,
                              detail::Dependence<double>::jacobian(tape));
}

/// The same for the second derivatives of `g(in)`, which returns a number. It has both triangles.
template <class G, class X>
SparsityPattern hessian_pattern(G&& g, const X& x) {
    const auto point = detail::point_in_double(x);
    const int size = detail::checked_extent("hessian_pattern", "inputs", std::ssize(point));
    const auto code = detail::writing(g);
    const detail::CurvedTape<double> tape(code, point, 1);
    return detail::pattern_of("hessian_pattern", size, size,
                              detail::Dependence<double>::hessian(tape));
}

/// The Jacobian at `x`, with a value for each entry of `pattern`. `GraphError` if that lacks one.
template <class Code, class X, class T = detail::ElementOf<X>>
SparseMatrix<T> sparse_jacobian(Code&& code, const X& x, const SparsityPattern& pattern) {
    const auto point = detail::point_in_double(x);
    detail::Recovery<double> recovery("sparse_jacobian", pattern, point.size());
    detail::take_jacobian_colours<double>(code, point, recovery);
    if (recovery.is_suspect || !recovery.colouring.long_rows.empty()) {
        const detail::CurvedTape<double> tape(code, point, pattern.rows());
        detail::PoolVector<double> seeds(pattern.rows());
        for (const int i : recovery.colouring.long_rows) {
            seeds[i] = 1;
            recovery.take_row(i, tape.adjoints(seeds).data() + 1);
            seeds[i] = 0;
        }
        if (recovery.is_suspect) {
            recovery.require_within(detail::Dependence<double>::jacobian(tape));
        }
    }
    return detail::rounded_to<T>(std::move(recovery.matrix));
}

/// The same for the Hessian of `g(in)`.
template <class G, class X, class T = detail::ElementOf<X>>
SparseMatrix<T> sparse_hessian(G&& g, const X& x, const SparsityPattern& pattern) {
    const auto point = detail::point_in_double(x);
    if (pattern.rows() != pattern.cols()) {
        detail::fail<ShapeError>({"sparse_hessian: the pattern must be square, got [",
                                  pattern.rows(), ", ", pattern.cols(), "]"});
    }
    detail::Recovery<double> recovery("sparse_hessian", pattern, point.size());
    const detail::Colouring& colouring = recovery.colouring;
    const auto code = detail::writing(g);
    const detail::CurvedTape<double> tape(code, point, 1);
    const auto adjoints = tape.adjoints(std::array{1.0});
    detail::PoolVector<double> v(point.size());
    const auto product = [&](auto element) {
        for (int j = 0; j < pattern.cols(); ++j) {
            v[j] = element(j);
        }
        return tape.curvatures(adjoints, v);
    };
    for (int colour = 0; colour <= colouring.count; ++colour) {
        const auto h = product([&](int j) {
            return colour == colouring.count        ? recovery.probe(j)
                   : colouring.colours[j] == colour ? 1
                                                    : 0;
        });
        recovery.template take_colours<1>(colour, [&](int i, unsigned /*k*/) { return h[i + 1]; });
    }
    for (const int i : colouring.long_rows) {  // a row is also a column
        recovery.take_row(i, product([i](int j) { return j == i ? 1 : 0; }).data() + 1);
    }
    if (recovery.is_suspect) {
        recovery.require_within(detail::Dependence<double>::hessian(tape));
    }
    return detail::rounded_to<T>(std::move(recovery.matrix));
}

}}  // namespace xg::XGRAD_ISA
