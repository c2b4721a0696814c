// SparsityPattern: where a matrix may be other than zero, and how few products give all of that.
//
// Columns that share no row get one colour, and one product with the sum of their unit vectors
// gives them all: three do for any tridiagonal matrix. A long row would need a colour for each of
// its entries, so the longest rows are computed on their own.
#pragma once

#include <xgrad/core/errors.hpp>

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace xg {
namespace detail {
struct Colouring;
}

/// Compressed rows: row i has `columns` and `values` from `row_starts[i]` up to `row_starts[i +
/// 1]`, with its columns in order.
template <class T>
struct SparseMatrix {
    int rows = 0;
    int cols = 0;
    std::vector<int> row_starts{0};
    std::vector<int> columns{};
    std::vector<T> values{};
};

/// Made by `jacobian_pattern` or `hessian_pattern`, or from what you know. It never changes.
class SparsityPattern {
public:
    /// As in a `SparseMatrix`. `ShapeError` if these are no such rows.
    SparsityPattern(int cols, std::vector<int> row_starts, std::vector<int> columns)
        : cols_(cols), row_starts_(std::move(row_starts)), columns_(std::move(columns)) {
        if (cols < 0 || row_starts_.empty() || row_starts_[0] != 0 ||
            row_starts_.back() != std::ssize(columns_) ||
            !std::is_sorted(row_starts_.begin(), row_starts_.end())) {
            detail::fail<ShapeError>(
                {"SparsityPattern: cols must not be negative, and row_starts must rise from 0 to "
                 "the ",
                 columns_.size(), " entries"});
        }
        for (int i = 0; i < rows(); ++i) {
            int least = 0;
            for (const int j : row(i)) {
                if (j < least || j >= cols) {
                    detail::fail<ShapeError>({"SparsityPattern: the columns of row ", i,
                                              " must rise from 0 to below ", cols, ", got ", j});
                }
                least = j + 1;
            }
        }
        choose_long_rows();
        colour();
        for (std::uint64_t j = 1; std::cmp_less_equal(j, cols); ++j) {
            const std::uint64_t bits = j * 0x9e3779b97f4a7c15;
            probe_.push_back(
                1 + static_cast<double>((bits ^ bits >> 31) * 0xbf58476d1ce4e5b9 >> 12) * 0x1p-52);
        }
    }

    int rows() const { return static_cast<int>(row_starts_.size()) - 1; }
    int cols() const { return cols_; }
    const std::vector<int>& row_starts() const { return row_starts_; }
    const std::vector<int>& columns() const { return columns_; }

    /// How many directions a derivative takes: one for each colour, and one for each long row.
    int directions() const { return colour_count_ + static_cast<int>(long_rows_.size()); }

    /// The entries of either, as for two branches of the code. `ShapeError` if their sizes differ.
    friend SparsityPattern operator|(const SparsityPattern& a, const SparsityPattern& b) {
        if (a.rows() != b.rows() || a.cols() != b.cols()) {
            detail::fail<ShapeError>({"SparsityPattern: cannot unite [", a.rows(), ", ", a.cols(),
                                      "] and [", b.rows(), ", ", b.cols(), "]"});
        }
        std::vector<int> starts{0};
        std::vector<int> columns(a.columns_.size() + b.columns_.size());
        for (int i = 0; i < a.rows(); ++i) {
            const auto [x, y] = std::pair(a.row(i), b.row(i));
            const auto end = std::set_union(x.begin(), x.end(), y.begin(), y.end(),
                                            columns.begin() + starts.back());
            starts.push_back(static_cast<int>(end - columns.begin()));
        }
        columns.resize(starts.back());
        return {a.cols(), std::move(starts), std::move(columns)};
    }

private:
    friend detail::Colouring;

    std::span<const int> row(int i) const {
        return {columns_.data() + row_starts_[i], columns_.data() + row_starts_[i + 1]};
    }

    /// The longest of the other rows is about the number of colours. A long row costs as several
    /// do.
    void choose_long_rows() {
        constexpr std::size_t cost = 4;
        std::vector<int> lengths(row_starts_.size());
        std::adjacent_difference(row_starts_.begin(), row_starts_.end(), lengths.begin());
        std::sort(lengths.begin(), lengths.end());
        std::size_t least = longest_ = lengths.back();
        for (std::size_t apart = 1; apart < lengths.size(); ++apart) {
            const std::size_t length = lengths[lengths.size() - 1 - apart];
            if (length + cost * (apart + 1) < least) {
                least = length + cost * (apart + 1);
                longest_ = length;
            }
        }
        for (int i = 0; i < rows(); ++i) {
            if (row(i).size() > longest_) {
                long_rows_.push_back(i);
            }
        }
    }

    /// Each column takes the first colour that none of its rows has yet.
    void colour() {
        std::vector<int> starts(cols_ + std::size_t{2});
        const auto for_each_entry = [&](auto f) {
            for (int i = 0; i < rows(); ++i) {
                for (const int j : row(i).first(row(i).size() > longest_ ? 0 : row(i).size())) {
                    f(i, j);
                }
            }
        };
        for_each_entry([&](int /*i*/, int j) { ++starts[j + 2]; });
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
        std::vector<int> rows_of(starts.back());
        for_each_entry([&](int i, int j) { rows_of[starts[j + 1]++] = i; });

        colours_.assign(cols_, 0);
        std::vector<int> taken_for(cols_ + std::size_t{1}, -1);
        for (int j = 0; j < cols_; ++j) {
            for (int at = starts[j]; at < starts[j + 1]; ++at) {
                for (const int* other = row(rows_of[at]).data(); *other < j; ++other) {
                    taken_for[colours_[*other]] = j;
                }
            }
            while (taken_for[colours_[j]] == j) {
                ++colours_[j];
            }
            colour_count_ = std::max(colour_count_, colours_[j] + 1);
        }
    }

    int cols_;
    std::vector<int> row_starts_;
    std::vector<int> columns_;
    std::size_t longest_ = 0;  // of the rows that are coloured
    std::vector<int> long_rows_;
    std::vector<int> colours_;
    int colour_count_ = 0;
    std::vector<double>
        probe_;  // an irregular direction, from 1 to 2, in which a matrix is checked
};

namespace detail {

/// The inside of a pattern.
struct Colouring {
    std::size_t longest;
    std::span<const int> long_rows;
    std::span<const int> colours;
    int count;
    std::span<const double> probe;

    explicit Colouring(const SparsityPattern& pattern)
        : longest(pattern.longest_),
          long_rows(pattern.long_rows_),
          colours(pattern.colours_),
          count(pattern.colour_count_),
          probe(pattern.probe_) {}
};

}  // namespace detail
}  // namespace xg
