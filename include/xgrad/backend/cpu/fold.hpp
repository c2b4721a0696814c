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
    template <class N, class T>
    void operator()(N value, T* at) const {
        Rule::combine(N::load(at), value).store(at);
    }
};

/// Adds a number to the element at `at`, carrying the rounding error in the one `distance` further
/// on (Kahan's summation, with Knuth's exact error term).
struct Compensated {
    Index distance;

    template <class N, class T>
    void operator()(N value, T* at) const {
        const N a = N::load(at);
        const N b = value + N::load(at + distance);
        const N sum = a + b;
        const N rounded_b = sum - a;
        const N error = (a - (sum - rounded_b)) + (b - rounded_b);
        sum.store(at);
        math::where(math::isnan(error), 0, error).store(at + distance);
    }
};

/// The fold of at least one contiguous element.
template <class Rule, class T>
[[gnu::flatten]] Scalar<T> fold_run(const T* from, Index count) {
    using P = Pack<T>;
    Scalar<T> total = from[0];
    Index i = 1;
    if (count >= P::width) {
        P even = P::load(from);
        P odd = Rule::identity;
        for (i = P::width; i + 2 * P::width <= count; i += 2 * P::width) {
            odd = Rule::combine(odd, P::load(from + i));
            even = Rule::combine(even, P::load(from + i + P::width));
        }
        if (i + P::width <= count) {
            odd = Rule::combine(odd, P::load(from + i));
            i += P::width;
        }
        std::array<T, P::width> lanes;
        Rule::combine(even, odd).store(lanes.data());
#pragma GCC unroll 4
        for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
            for (std::size_t lane = 0; lane < half; ++lane) {
                lanes[lane] = Rule::combine(lanes[lane], lanes[lane + half]);
            }
        }
        total = lanes[0];
    }
    for (; i < count; ++i) {
        total = Rule::combine(total, Scalar<T>(from[i]));
    }
    return total;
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

template <class T, class Update>
[[gnu::flatten]] void fold_row(const T* from, Index count, T* into, Index step, Update update) {
    Index i = 0;
    if (step == 1) {
        for (; i + Pack<T>::width <= count; i += Pack<T>::width) {
            update(Pack<T>::load(from + i), into + i);
        }
    }
    for (; i < count; ++i) {
        update(Scalar<T>(from[i]), into + i * step);
    }
}

template <class Rule, class T, class Update>
void scatter_with(const T* from, const Walk& walk, Index begin, Index count, T* data,
                  Update update) {
    const Index step = walk.strides[0];
    const Index row_step = walk.strides[1];
    for (Block block(walk, begin, count); block.rows > 0; block.advance()) {
        const T* in = from + block.done;
        if (walk.is_transposed()) {
            for_each_across(block, walk, [&](Index at, Index offset) {
                update(Scalar<T>(in[at]), data + block.offset + offset);
            });
            continue;
        }
        for (Index row = 0; row < block.rows; ++row, in += block.length) {
            T* out = data + block.offset + row * row_step;
            if (step == 0) {
                update(fold_run<Rule>(in, block.length), out);
            } else {
                fold_row(in, block.length, out, step, update);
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
