// The gradient of a table of which a step uses only a few rows.
#pragma once

#include <xgrad/backend/cpu/indexed_rows.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The rows that have a gradient, in the order of their first use, and those gradients.
class SparseRows {
public:
    SparseRows(Index table_rows, Index length)
        : length_(length), places_(static_cast<std::size_t>(table_rows), absent) {}

    Index length() const { return length_; }
    std::span<const Index> rows() const { return rows_; }

    /// Whether a gradient has arrived since `clear`, even one of no rows.
    bool is_set() const { return is_set_; }

    /// `rows().size()` rows of `length()` elements.
    template <class T>
    T* values() const {
        return values_ ? values_->data<T>() : nullptr;
    }

    void clear() {
        for (const Index row : rows_) {
            places_[row] = absent;
        }
        rows_.clear();
        is_set_ = false;
    }

    /// One row's gradient, zeros at first. It stays in place until another row is added.
    template <class T>
    T* row(Index number) {
        if (places_[number] == absent) {
            const Index count = std::ssize(rows_);
            reserve<T>(count + 1);
            rows_.push_back(number);
            places_[number] = count;
            is_set_ = true;
            fill(values<T>() + count * length_, length_, T{0});
        }
        return values<T>() + places_[number] * length_;
    }

    /// Makes room for this many rows, or all of the table's.
    template <class T>
    void reserve(Index count) {
        count = std::min(count, std::ssize(places_));
        if (!values_ || count > values_->shape()[0]) {
            const Index room =
                std::min(std::max(count, 2 * std::ssize(rows_)), std::ssize(places_));
            rows_.reserve(static_cast<std::size_t>(room));
            ArrayRef larger =
                allocate<T, Cpu>("backward", {room, length_}, pool::Lifetime::lasting);
            std::copy_n(values<T>(), std::ssize(rows_) * length_, larger->data<T>());
            values_ = std::move(larger);
        }
    }

    /// Adds a row of `values` to each of the rows, or throws and adds none.
    template <class T>
    void add(std::span<const Index> numbers, const T* values) {
        RowSums<T> sums(numbers, length_);
        prepare<T>(std::ssize(numbers));
        sums.run(values, [&](Index number, const T* from) {
            combine_into<Adding>(from, length_, row<T>(number));
        });
    }

    template <class T>
    void add_to(T* table) const {
        for (Index i = 0; i < std::ssize(rows_); ++i) {
            combine_into<Adding>(values<T>() + i * length_, length_, table + rows_[i] * length_);
        }
    }

    /// Adds those rows of a whole table's gradient that are not all zeros, or throws and adds none.
    template <class T>
    void add_from(const T* table) {
        PoolVector<Index> used;
        for (Index number = 0; number < std::ssize(places_); ++number) {
            const T* from = table + number * length_;
            if (std::any_of(from, from + length_, [](T value) { return value != 0; })) {
                used.push_back(number);
            }
        }
        prepare<T>(std::ssize(used));
        for (const Index number : used) {
            combine_into<Adding>(table + number * length_, length_, row<T>(number));
        }
    }

private:
    static constexpr Index absent = -1;

    template <class T>
    void prepare(Index further_rows) {
        reserve<T>(std::ssize(rows_) + further_rows);
        is_set_ = true;
    }

    Index length_;
    bool is_set_ = false;
    PoolVector<Index> places_;  // of each of the table's rows in `rows_`
    PoolVector<Index> rows_;
    ArrayRef values_;
};

}}  // namespace xg::detail::XGRAD_ISA
