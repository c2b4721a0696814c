// Reading and adding to the rows of a table that a list of indices picks.
#pragma once

#include <xgrad/backend/cpu/rows.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Adds rows to a table's. A float that takes one addition after another drifts, and stops growing
/// at 2²⁴ of them. So the rows that are picked often are summed in double first.
template <class T>
class RowSums {
public:
    RowSums(std::span<const Index> indices, Index length) : indices_(indices), length_(length) {
        if (std::same_as<T, float> && std::ssize(indices) > most_added_plainly) {
            find_busy_buckets();
        }
    }

    /// Has `add(index, row)` add `values`, which hold a row for each of the indices.
    template <class Add>
    void run(const T* values, Add add) {
        const Index length = length_;
        const bool has_busy = !busy_.empty();
        for (const Index index : indices_) {
            double* const sums = has_busy ? sums_of(index) : nullptr;
            if (sums == nullptr) {
                add(index, values);
            }
            for (Index i = 0; sums != nullptr && i < length; ++i) {
                sums[i] += static_cast<double>(values[i]);
            }
            values += length;
        }
        double* sum = sums_.data();
        for (const Busy& row : busy_) {
            for (T& element : rounded_) {
                element = static_cast<T>(std::exchange(*sum++, 0));
            }
            add(row.index, rounded_.data());
        }
    }

private:
    static constexpr Index most_added_plainly = 256;
    static constexpr Index none = -1;

    struct Busy {
        Index index;
        Index next;  // in its bucket
    };

    Index& bucket(Index index) {
        return buckets_[static_cast<std::uint64_t>(index) * 0x9e3779b97f4a7c15 >> shift_];
    }

    /// Counting by hash takes far less memory than the indices do, and misses no frequent row.
    [[gnu::noinline]] void find_busy_buckets() {
        buckets_.resize(std::min(std::bit_floor(indices_.size() / 8), std::size_t{1} << 22));
        shift_ = 64 - std::countr_zero(buckets_.size());
        for (const Index index : indices_) {
            ++bucket(index);
        }
        if (*std::max_element(buckets_.begin(), buckets_.end()) <= most_added_plainly) {
            return;
        }
        constexpr Index empty = none - 1;
        for (Index& count : buckets_) {
            count = count > most_added_plainly ? empty : none;
        }
        for (const Index index : indices_) {
            if (Index& first = bucket(index); first != none && find(index) < 0) {
                busy_.push_back({index, first});
                first = std::ssize(busy_) - 1;
            }
        }
        sums_.resize(busy_.size() * static_cast<std::size_t>(length_));
        rounded_.resize(static_cast<std::size_t>(length_));
    }

    /// The place of a row in `busy_`, or a negative number.
    Index find(Index index) {
        Index place = bucket(index);
        while (place >= 0 && busy_[place].index != index) {
            place = busy_[place].next;
        }
        return place;
    }

    double* sums_of(Index index) {
        const Index place = find(index);
        return place >= 0 ? sums_.data() + place * length_ : nullptr;
    }

    std::span<const Index> indices_;
    Index length_;
    int shift_ = 0;
    PoolVector<Index> buckets_;
    PoolVector<Busy> busy_;
    PoolVector<double> sums_;
    PoolVector<T> rounded_;
};

/// The slices of a table of any strides along one axis. What they are read into, or added from,
/// is row-major, with the indices in place of that axis.
template <class T>
class IndexedRows {
public:
    IndexedRows(const Layout& table, std::size_t axis, std::span<const Index> indices)
        : indices_(indices), stride_(table.strides[axis]) {
        for (std::size_t i = 0; i < table.rank(); ++i) {
            if (i != axis) {
                (i < axis ? outer_ : row_).append(table.extent(i), table.strides[i]);
            }
        }
        outer_.refresh();
        row_.refresh();
        if (table.size == 0) {
            outer_.size = 0;
        } else if (!row_.dense) {
            walk_ = Walk(row_, row_.shape);
        }
    }

    [[gnu::noinline, gnu::flatten]] void copy(const T* table, T* to) const {
        for_each_part([&](Index offset) {
            // A store of a pack may alias anything, so what the loop reads is copied first.
            const T* const first = table + offset;
            const Index stride = stride_;
            const Index length = row_.size;
            const bool dense = row_.dense;
            T* next = std::exchange(to, to + std::ssize(indices_) * length);
            for (const Index index : indices_) {
                const T* const row = first + index * stride;
                dense ? copy_rows<T>({row, 0}, {next, 0}, 1, length)
                      : gather(row, walk_, 0, length, next);
                next += length;
            }
        });
    }

    /// For a table whose rows are contiguous.
    void add_from(const T* table, T* to) const {
        for_each_part([&](Index offset) {
            for (const Index index : indices_) {
                add_rows<T>({table + offset + index * stride_, 0}, {to, 0}, 1, row_.size);
                to += row_.size;
            }
        });
    }

    [[gnu::noinline]] void add_to(T* table, const T* values) const {
        RowSums<T> sums(indices_, row_.size);
        for_each_part([&](Index offset) {
            sums.run(values, [&, first = table + offset, stride = stride_, length = row_.size,
                              dense = row_.dense](Index index, const T* from) {
                T* const row = first + index * stride;
                if (dense) {
                    add_rows<T>({from, 0}, {row, 0}, 1, length);
                } else if constexpr (Floating<T>) {
                    scatter<Adding>(from, walk_, 0, length, row);
                }
            });
            values += std::ssize(indices_) * row_.size;
        });
    }

private:
    /// Calls `f(offset)` for each position on the axes before the indexed one.
    template <class F>
    void for_each_part(F f) const {
        if (outer_.size == 0) {
            return;
        }
        const Walk walk(outer_, outer_.shape);
        for (Block block(walk, 0, outer_.size); block.rows > 0; block.advance()) {
            for (Index row = 0; row < block.rows; ++row) {
                for (Index i = 0; i < block.length; ++i) {
                    f(block.offset + row * walk.strides[1] + i * walk.strides[0]);
                }
            }
        }
    }

    std::span<const Index> indices_;
    Index stride_;
    Layout outer_;
    Layout row_;
    Walk walk_{};  // of a row that is not dense
};

}}  // namespace xg::detail::XGRAD_ISA
