// Folding contiguous values into a strided or broadcast array: sums, products and extremes.
#pragma once

#include <xgrad/backend/cpu/pass.hpp>
#include <xgrad/math/functions.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

struct Adding {
    static constexpr double identity = 0;
    static auto combine(auto a, auto b) { return a + b; }
};

struct Multiplying {
    static constexpr double identity = 1;
    static auto combine(auto a, auto b) { return a * b; }
};

/// The greater or the lesser, or a NaN. The compiler's own conditional becomes the instruction for
/// that, where `math::maximum` would mispredict a branch on scalars.
template <bool greater, class N>
N extreme_of(N a, N b) {
    const auto choose = [](auto x, auto y) {
        const auto chosen = (greater ? x > y : x < y) ? x : y;
        return x != x ? x : chosen;  // NOLINT(misc-redundant-expression): a NaN
    };
    if constexpr (Floating<N>) {
        return choose(a, b);
    } else {
        return typename N::Register(choose(a.raw(), b.raw()));
    }
}

struct Maximising {
    static constexpr double identity = -std::numeric_limits<double>::infinity();
    static auto combine(auto a, auto b) { return extreme_of<true>(a, b); }
};

struct Minimising {
    static constexpr double identity = std::numeric_limits<double>::infinity();
    static auto combine(auto a, auto b) { return extreme_of<false>(a, b); }
};

/// Folds a number into the element at `at`.
template <class Rule>
struct Plainly {
    template <class N, class T, class Lanes = AllLanes>
    void operator()(N value, T* at, const Lanes& lanes = {}) const {
        lanes.store(Rule::combine(lanes.template load<N>(at), value), at);
    }
};

/// Adds a number to the element at `at`, carrying the rounding error in the one `distance` further
/// on (Kahan's summation, with Knuth's exact error term).
struct Compensated {
    Index distance;

    template <class N, class T, class Lanes = AllLanes>
    void operator()(N value, T* at, const Lanes& lanes = {}) const {
        const N a = lanes.template load<N>(at);
        const N b = value + lanes.template load<N>(at + distance);
        const N sum = a + b;
        const N rounded_b = sum - a;
        const N error = (a - (sum - rounded_b)) + (b - rounded_b);
        lanes.store(sum, at);
        lanes.store(math::where(math::isnan(error), 0, error), at + distance);
    }
};

/// Folds contiguous rows of one length, each into a pack.
template <class Rule, class T>
class RowFolder {
    using P = Pack<T>;

public:
    explicit RowFolder(Index length)
        : last_((length - 1) / P::width * P::width), tail_(length - last_) {}

    P operator()(const T* row) const {
        P even = tail_.load(row + last_, Rule::identity);
        if (last_ > 0) {
            P odd = P::load(row);
            Index i = P::width;
            for (; i + 2 * P::width <= last_; i += 2 * P::width) {
                even = Rule::combine(even, P::load(row + i));
                odd = Rule::combine(odd, P::load(row + i + P::width));
            }
            even = Rule::combine(i < last_ ? Rule::combine(even, P::load(row + i)) : even, odd);
        }
        return even;
    }

    /// Folds each pair of neighbouring lanes.
    static P halve(P a, P b) {
        return Rule::combine(simd::alternate<0>(a, b), simd::alternate<1>(a, b));
    }

    /// Lane i is the fold of the pack `row(i)`.
    template <Index first = 0, Index count = P::width, class Row>
    static P across(Row row) {
        if constexpr (count == 1) {
            return row(first);
        } else {
            const P front = across<first, count / 2>(row);
            return halve(front, across<first + count / 2, count / 2>(row));
        }
    }

private:
    Index last_;
    FirstLanes<T> tail_;
};

template <class Rule, class T>
T fold_lanes(Pack<T> pack) {
#pragma GCC unroll 4
    for (Index lanes = Pack<T>::width; lanes > 1; lanes /= 2) {
        pack = RowFolder<Rule, T>::halve(pack, pack);
    }
    return pack.raw()[0];
}

/// The fold of at least one contiguous element.
template <class Rule, class T>
[[gnu::flatten]] Scalar<T> fold_run(const T* from, Index count) {
    return fold_lanes<Rule>(RowFolder<Rule, T>(count)(from));
}

/// The sum of at least one contiguous element, which does not drift.
template <class T>
T long_sum(const T* from, Index count) {
    double sum = 0;
    for (Index at = 0; at < count; at += max_tile) {
        sum += fold_run<Adding>(from + at, std::min(max_tile, count - at)).lanes;
    }
    return static_cast<T>(sum);
}

/// Calls `update(value, at)` for a row's elements, a pack at a time where it can.
template <class T, class Update>
[[gnu::flatten]] void fold_row(const T* from, Index count, T* into, Index step, Update update) {
    Index i = 0;
    if (step == 1) {
        for (; i + Pack<T>::width <= count; i += Pack<T>::width) {
            update(Pack<T>::load(from + i), into + i);
        }
        if constexpr (std::invocable<Update, Pack<T>, T*, FirstLanes<T>>) {
            if (count - i > 2) {
                const FirstLanes<T> tail(count - i);
                update(tail.load(from + i), into + i, tail);
                return;
            }
        }
    }
    for (; i < count; ++i) {
        update(Scalar<T>(from[i]), into + i * step);
    }
}

/// Writes the fold of each row to `totals`, which has room for a whole number of packs. One row
/// goes to each lane, which takes a fraction of the shuffles that each would on its own.
template <class Rule, class T>
[[gnu::noinline, gnu::flatten]] void fold_each_row(const T* from, Index rows, Index length,
                                                   T* totals) {
    using Folder = RowFolder<Rule, T>;
    constexpr Index width = Pack<T>::width;
    const Folder folder(length);
    const FirstLanes<T> used(std::min(length, width));
    Index row = 0;
    for (; length <= width && row + width <= rows; row += width) {
        const T* const first = from + row * length;
        Folder::across([&](Index i) {
            return used.load(first + i * length, Rule::identity);
        }).store(totals + row);
    }
    for (; row < rows; row += width) {
        simd::Square<T> packs;
        for (Index i = 0; i < width; ++i) {
            packs[i] = row + i < rows ? folder(from + (row + i) * length) : Rule::identity;
        }
        Folder::across([&](Index i) { return packs[i]; }).store(totals + row);
    }
}

/// Writes the fold of each column to `totals`, which has room for a whole number of packs.
template <class Rule, class T>
[[gnu::noinline, gnu::flatten]] void fold_each_column(const T* from, Index rows, Index length,
                                                      T* totals) {
    using P = Pack<T>;
    for (Index col = 0; col < length; col += P::width) {
        const FirstLanes<T> lanes(std::min(length - col, P::width));
        const auto at = [&](Index row) { return lanes.load(from + row * length + col); };
        P even = at(0);
        P odd = Rule::identity;
        Index row = 1;
        for (; row + 4 <= rows; row += 4) {
            even = Rule::combine(even, Rule::combine(at(row), at(row + 1)));
            odd = Rule::combine(odd, Rule::combine(at(row + 2), at(row + 3)));
        }
        for (; row < rows; ++row) {
            odd = Rule::combine(odd, at(row));
        }
        Rule::combine(even, odd).store(totals + col);
    }
}

template <class Rule, class T, class Update>
void scatter_with(const T* from, const Walk& walk, Index begin, Index count, T* data,
                  Update update) {
    const Index step = walk.strides[0];
    const Index row_step = walk.strides[1];
    constexpr Index most = max_tile / 2;
    alignas(64) std::array<T, most> totals;
    for (Block block(walk, begin, count); block.rows > 0; block.advance()) {
        const T* in = from + block.done;
        T* out = data + block.offset;
        Index rows = block.rows;
        Index length = block.length;
        Index along = step;
        if (walk.is_transposed()) {
            for_each_across(block, walk, [&](Index at, Index offset) {
                update(Scalar<T>(in[at]), out + offset);
            });
            continue;
        }
        // A block that folds along one of its axes first becomes a single row.
        if (step == 0 && rows > 2 && rows <= most) {
            fold_each_row<Rule>(std::exchange(in, totals.data()), rows, length, totals.data());
            length = std::exchange(rows, 1);
            along = row_step;
        } else if (step != 0 && row_step == 0 && rows > 1 && length <= most) {
            fold_each_column<Rule>(std::exchange(in, totals.data()), rows, length, totals.data());
            rows = 1;
        }
        for (; rows > 0; --rows, in += length, out += row_step) {
            if (along == 0) {
                update(fold_run<Rule>(in, length), out);
            } else {
                fold_row(in, length, out, along, update);
            }
        }
    }
}

template <class Rule, class T>
[[gnu::noinline]] void scatter(const T* from, const Walk& walk, Index begin, Index count, T* data) {
    scatter_with<Rule>(from, walk, begin, count, data, Plainly<Rule>{});
}

template <class Rule, class T>
[[gnu::noinline]] void combine_into(const T* from, Index count, T* into) {
    fold_row(from, count, into, 1, Plainly<Rule>{});
}

template <class Rule, class T>
[[gnu::noinline]] void total_into(const T* from, Index count, T* into) {
    Plainly<Rule>{}(fold_run<Rule>(from, count), into);
}

template <class Rule, class T>
[[gnu::noinline, gnu::flatten]] void narrow_into(const T* from, Index count, T* into) {
    using P = Pack<T>;
    std::array<P, 4> sums{Rule::identity, Rule::identity, Rule::identity, Rule::identity};
    Index i = 0;
    for (; i + 4 * P::width <= count; i += 4 * P::width) {
#pragma GCC unroll 4
        for (Index k = 0; k < 4; ++k) {
            sums[k] = Rule::combine(sums[k], P::load(from + i + k * P::width));
        }
    }
    for (; i < count; i += P::width) {
        sums[0] = Rule::combine(sums[0], P::load(from + i));
    }
    Plainly<Rule>{}(Rule::combine(Rule::combine(sums[0], sums[1]), Rule::combine(sums[2], sums[3])),
                    into);
}

template <class Rule, class T>
inline constexpr Fold<T> fold_of{static_cast<T>(Rule::identity), scatter<Rule, T>,
                                 combine_into<Rule, T>, total_into<Rule, T>, narrow_into<Rule, T>};

}}  // namespace xg::detail::XGRAD_ISA
