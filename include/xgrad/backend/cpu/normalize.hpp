// softmax and layer normalisation of contiguous rows, each while it is in the L1 cache.
#pragma once

#include <xgrad/backend/cpu/parallel.hpp>
#include <xgrad/math/chain_rule.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <Floating T>
class RowKernels {
    using P = Pack<T>;

public:
    /// `length` is at least 1.
    RowKernels(Index size, Index length, Index most_threads = max_elements)
        : rows_(size / length),
          length_(length),
          last_((length - 1) / P::width * P::width),
          tail_(length - last_),
          shares_(threads_for(static_cast<double>(size) * default_cost / work_per_thread,
                              std::min(rows_, most_threads))) {}

    void softmax(const T* from, T* to) const {
        for_each_share([&](Index /*share*/, Index first, Index end) XGRAD_LAMBDA(flatten) {
            for (Index at = first * length_; at < end * length_; at += length_) {
                const T most = fold_run<Maximising>(from + at, length_).lanes;
                const P shift = std::isfinite(most) ? most : 0;
                const T total = sum([&](Index i, const auto& lanes) {
                    const P power = math::exp(load(lanes, from + at + i, shift) - shift);
                    lanes.store(power, to + at + i);
                    return power;
                });
                each([&](Index i, const auto& lanes) {
                    lanes.store(load(lanes, to + at + i) / total, to + at + i);
                });
            }
        });
    }

    /// dx += y·(g - Σ g·y), where a `blank` dx is written.
    void softmax_back(const T* y, const T* g, T* dx, bool blank) const {
        for_each_share([&](Index /*share*/, Index first, Index end) XGRAD_LAMBDA(flatten) {
            for (Index at = first * length_; at < end * length_; at += length_) {
                const T mean = sum([&](Index i, const auto& lanes) {
                    return chained(load(lanes, g + at + i), load(lanes, y + at + i));
                });
                each([&](Index i, const auto& lanes) {
                    add(lanes, chained(load(lanes, y + at + i), load(lanes, g + at + i) - mean),
                        dx + at + i, blank);
                });
            }
        });
    }

    /// `moments` gets each row's mean, and the reciprocal of its spread.
    void layer_norm(const T* x, const T* weight, const T* bias, T eps, T* y, T* moments) const {
        for_each_share([&](Index /*share*/, Index first, Index end) XGRAD_LAMBDA(flatten) {
            const auto count = static_cast<T>(length_);
            for (Index row = first, at = first * length_; row < end; ++row, at += length_) {
                const T mean =
                    sum([&](Index i, const auto& lanes) { return load(lanes, x + at + i); }) /
                    count;
                const T squares = sum([&](Index i, const auto& lanes) {
                    const P centred = load(lanes, x + at + i) - mean;
                    return centred * centred;
                });
                const T scale = 1 / std::sqrt(squares / count + eps);
                each([&](Index i, const auto& lanes) {
                    lanes.store(fma((load(lanes, x + at + i) - mean) * scale,
                                    load(lanes, weight + i), load(lanes, bias + i)),
                                y + at + i);
                });
                moments[2 * row] = mean;
                moments[2 * row + 1] = scale;
            }
        });
    }

    /// With n for the normalised x and u = g·weight, dx += scale·(u - mean(u) - n·mean(u·n)). It
    /// may be null. `sums` gets the gradients of the weight and then of the bias added.
    void layer_norm_back(const T* x, const T* weight, const T* moments, const T* g, T* dx,
                         bool blank, std::array<T*, 2> sums) const {
        constexpr Index block = 256;  // of the rows that are added up in T
        const Index room = last_ + P::width;
        const Buffer<T> partial(shares_ * 2 * room);
        const Buffer<double> totals(shares_ * 2 * room);
        std::fill_n(totals.data(), shares_ * 2 * room, 0);
        for_each_share([&](Index share, Index first, Index end) XGRAD_LAMBDA(flatten) {
            T* const own = partial.data() + share * 2 * room;
            const auto count = static_cast<T>(length_);
            for (Index row = first, at = first * length_; row < end; ++row, at += length_) {
                const bool starts = (row - first) % block == 0;
                const P mean = moments[2 * row];
                const P scale = moments[2 * row + 1];
                const auto normal = [&](Index i, const auto& lanes) {
                    return (load(lanes, x + at + i) - mean) * scale;
                };
                const auto weighted = [&](Index i, const auto& lanes) {
                    return chained(load(lanes, g + at + i), load(lanes, weight + i));
                };
                const T level = sum(weighted) / count;
                const T slope =
                    sum([&](Index i, const auto& lanes) {
                        const P term = chained(load(lanes, g + at + i), normal(i, lanes));
                        add(AllLanes{}, term, own + i, starts);
                        add(AllLanes{}, load(lanes, g + at + i), own + room + i, starts);
                        return chained(term, load(lanes, weight + i));
                    }) /
                    count;
                if (dx != nullptr) {
                    each([&](Index i, const auto& lanes) {
                        const P rest = weighted(i, lanes) - level;
                        add(lanes, chained(rest - chained(normal(i, lanes), P(slope)), scale),
                            dx + at + i, blank);
                    });
                }
                for (Index i = 0;
                     (row + 1 == end || (row + 1 - first) % block == 0) && i < 2 * room; ++i) {
                    totals.data()[share * 2 * room + i] += own[i];
                }
            }
        });
        for (Index part = 0; part < 2 * shares_; ++part) {
            for (Index i = 0; i < length_ && sums[part % 2] != nullptr; ++i) {
                sums[part % 2][i] += static_cast<T>(totals.data()[part * room + i]);
            }
        }
    }

private:
    static P load(const AllLanes& /*lanes*/, const T* from, P /*others*/ = 0) {
        return P::load(from);
    }
    static P load(const FirstLanes<T>& lanes, const T* from) { return lanes.load(from); }
    static P load(const FirstLanes<T>& lanes, const T* from, P others) {
        return lanes.load(from, others);
    }

    template <class Lanes>
    static void add(const Lanes& lanes, P term, T* to, bool blank) {
        lanes.store(blank ? term : term + load(lanes, to), to);
    }

    template <class F>
    void for_each_share(F f) const {
        const Index each = even_part(rows_, shares_, 1);
        run_shares(shares_, [&](Index share) {
            f(share, share * each, std::min(rows_, (share + 1) * each));
        });
    }

    /// Calls `f(i, lanes)` for each pack of a row.
    template <class F>
    void each(F f) const {
        for (Index i = 0; i < last_; i += P::width) {
            f(i, AllLanes{});
        }
        f(last_, tail_);
    }

    /// The same, and adds up what it returns, without drifting on a long row.
    template <class F>
    T sum(F f) const {
        double total = 0;
        P part = 0;
        for (Index i = 0; i < last_;) {
            for (const Index end = std::min(last_, i + max_tile); i < end; i += P::width) {
                part += f(i, AllLanes{});
            }
            total += i < last_ ? fold_lanes<Adding>(std::exchange(part, 0)) : 0;
        }
        return static_cast<T>(total +
                              fold_lanes<Adding>(part + select(tail_.mask(), f(last_, tail_), 0)));
    }

    Index rows_;
    Index length_;
    Index last_;
    FirstLanes<T> tail_;
    Index shares_;
};

}}  // namespace xg::detail::XGRAD_ISA
