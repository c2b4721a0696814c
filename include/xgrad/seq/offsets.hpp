// Offsets: where each sequence of a ragged batch starts.
#pragma once

#include <xgrad/core/factories.hpp>

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

/// `ShapeError` unless the offsets start at 0 and never decrease. Returns the longest length.
inline Index checked_longest(std::string_view op, std::span<const Index> starts) {
    if (starts.empty()) {
        fail<ShapeError>({op, ": offsets must have a 0 at position 0, got none"});
    }
    if (starts[0] != 0) {
        fail<ShapeError>({op, ": offsets must have a 0 at position 0, got ", starts[0]});
    }
    Index longest = 0;
    for (std::size_t i = 1; i < starts.size(); ++i) {
        if (starts[i] < starts[i - 1]) {
            fail<ShapeError>({op, ": offsets must not decrease, got ", starts[i], " at position ",
                              i, " after ", starts[i - 1]});
        }
        longest = std::max(longest, starts[i] - starts[i - 1]);
    }
    return longest;
}

inline void require_end(std::string_view op, std::size_t position, Index end, Index rows) {
    if (end != rows) {
        fail<ShapeError>({op, ": offsets must end at the row count, ", rows, ", got ", end,
                          " at position ", position});
    }
}

/// The number of sequences, from the shape of their offsets.
inline Index sequence_count(std::string_view op, const Shape& starts) {
    if (starts.rank() != 1 || starts[0] == 0) {
        fail<ShapeError>({op, ": offsets must be [sequences + 1], got ", starts});
    }
    return starts[0] - 1;
}

/// An empty array of shape `[rows, longest, 0]`. An op's output shape follows from its input
/// shapes alone, so the ops that need these two extents take this array.
inline Indices frame_of(const Indices& offsets) {
    const ArrayRef dense = contiguous<Index, Cpu>(Access::array(offsets));
    const std::span starts(dense->data<const Index>(), offsets.size());
    const Index longest = checked_longest("Offsets", starts);
    sequence_count("Offsets", offsets.shape());
    Indices frame = zeros<Index>({starts.back(), longest, 0});
    trace_unary("seq.frame", {}, {&Access::array(offsets)}, {&Access::array(frame)});
    return frame;
}

template <class R>
concept IntegerRange =
    std::ranges::input_range<const R&> && Whole<std::ranges::range_value_t<const R&>>;

template <class R>
std::vector<Index> integers_of(const R& range) {
    std::vector<Index> values;
    for (const Integer value : range) {
        values.push_back(value);
    }
    return values;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Sequence i has the rows from `offsets[i]` up to `offsets[i + 1]`. Copies cost O(1).
class Offsets {
public:
    /// No sequences.
    Offsets() : Offsets(zeros<std::int64_t>({1})) {}

    /// `ShapeError`, naming the position, unless they start at 0 and never decrease.
    explicit Offsets(const Indices& offsets)
        : frame_(detail::frame_of(offsets)), starts_(owned(offsets)) {}

    Offsets(std::initializer_list<detail::Integer> offsets)
        : Offsets(as_indices(detail::integers_of(offsets))) {}

    template <detail::IntegerRange R>
    explicit Offsets(const R& offsets) : Offsets(as_indices(detail::integers_of(offsets))) {}

    /// `ShapeError` for a negative length.
    template <class R = std::initializer_list<detail::Integer>>
    static Offsets from_lengths(const R& lengths) {
        std::vector<std::int64_t> starts;
        if constexpr (std::same_as<R, Indices>) {
            detail::require_shape("from_lengths", "lengths", {lengths.size()}, lengths.shape());
            starts = lengths.to_vector();
        } else {
            starts = detail::integers_of(lengths);
        }
        starts.insert(starts.begin(), 0);
        for (std::size_t i = 1; i < starts.size(); ++i) {
            if (starts[i] < 0 || starts[i] > detail::max_elements - starts[i - 1]) {
                detail::fail<ShapeError>(
                    {"from_lengths: a length must not be negative or overflow, got ", starts[i],
                     " at position ", i - 1});
            }
            starts[i] += starts[i - 1];
        }
        return Offsets(as_indices(starts));
    }

    /// The number of sequences, of their rows together, and of the rows of the longest.
    std::int64_t sequences() const { return starts_.shape(0) - 1; }
    std::int64_t rows() const { return frame_.shape(0); }
    std::int64_t longest() const { return frame_.shape(1); }

    /// An offset, and a sequence's length; negatives wrap. `IndexError` if there is none.
    std::int64_t operator[](detail::Integer i) const { return starts_(std::int64_t{i}); }
    std::int64_t length(detail::Integer sequence) const {
        const std::int64_t i = detail::resolve_index("length", sequence, 0, sequences());
        return starts_(i + 1) - starts_(i);
    }

    /// All `sequences() + 1` offsets.
    Indices indices() const { return starts_; }
    std::vector<std::int64_t> to_vector() const { return starts_.to_vector(); }

    friend bool operator==(const Offsets& a, const Offsets& b) {
        return a.to_vector() == b.to_vector();
    }

private:
    friend detail::Access;

    static Indices as_indices(const std::vector<std::int64_t>& values) {
        return {{values.size()}, values};
    }

    /// The host could change borrowed offsets after they were checked.
    static Indices owned(const Indices& offsets) {
        return detail::Access::array(offsets).is_borrowed() ? as_indices(offsets.to_vector())
                                                            : offsets;
    }

    detail::Array& array() const { return detail::Access::array(frame_); }

    Indices frame_;
    Indices starts_;
};

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

inline Indices frame(const Offsets& offsets) {
    return Access::make<Indices>(ArrayRef::share(&Access::array(offsets)));
}

}}  // namespace xg::detail::XGRAD_ISA
