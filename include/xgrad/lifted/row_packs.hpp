// Rows as the lanes of packs: which run together, and which run again. See scalar/lanes.hpp.
#pragma once

#include <xgrad/backend/cpu/threads.hpp>
#include <xgrad/core/pooled.hpp>
#include <xgrad/graph/guards.hpp>
#include <xgrad/scalar/cmath.hpp>

#include <numeric>
#include <span>

namespace xg::detail { inline namespace XGRAD_ISA {

namespace sealed {

/// A number for each of several rows, without derivatives. `Cpu` makes ADL find the functions in
/// `xg`.
template <class T, class = Cpu>
struct Lanes : Operators<Lanes<T>, Pack<T>> {
    Pack<T> value = 0;

    Lanes() = default;
    template <ConstantFor<Pack<T>> V>
    Lanes(const V& constant) : value(constant_as<Pack<T>>(constant)) {}
};

}  // namespace sealed

using sealed::Lanes;

template <class T>
struct ScalarRule<Lanes<T>> {
    using Value = Pack<T>;

    static Value value(const Lanes<T>& x) { return x.value; }

    template <class Op, class... A>
    [[XGRAD_INLINE]] static Lanes<T> apply(const A&... x) {
        return Value(Op::value(primal<Lanes<T>>(x)...));
    }
};

/// The rows in a pack. Spare lanes repeat the first, and count as dropped.
template <class T>
class RowPack {
public:
    static constexpr std::size_t width = Pack<T>::width;

    explicit RowPack(std::span<const Index> rows)
        : state_(this_thread().lanes, {~0U << rows.size()}) {
        std::fill(std::copy(rows.begin(), rows.end(), rows_.begin()), rows_.end(), rows[0]);
    }

    /// Column `j` of a row-major table with `columns`.
    Pack<T> gather(const T* table, Index columns, Index j) const {
        std::array<T, width> lanes;
        for (std::size_t lane = 0; lane < width; ++lane) {
            lanes[lane] = table[rows_[lane] * columns + j];
        }
        return Pack<T>::load(lanes.data());
    }

    /// Calls `f(row, value)` for each lane that has followed the first.
    template <class F>
    void for_each_finished(Pack<T> values, F f) const {
        const auto lanes = std::bit_cast<std::array<T, width>>(values);
        for (std::size_t lane = 0; lane < width; ++lane) {
            if (!is_dropped(lane)) {
                f(rows_[lane], lanes[lane]);
            }
        }
    }

    /// `values`, with 0 for the other lanes.
    Pack<T> of_finished(Pack<T> values) const {
        auto lanes = std::bit_cast<std::array<T, width>>(values);
        for (std::size_t lane = 0; lane < width; ++lane) {
            lanes[lane] = is_dropped(lane) ? 0 : lanes[lane];
        }
        return Pack<T>::load(lanes.data());
    }

    bool is_dropped(std::size_t lane) const { return (lanes_.dropped >> lane & 1) != 0; }

    /// A hash of the code's branches, which a T holds exactly.
    T path() const { return static_cast<T>(lanes_.path >> 40); }

private:
    std::array<Index, width> rows_;
    const LaneState& lanes_ = this_thread().lanes;
    Override<LaneState> state_;
};

/// Calls `run(pack)` until each of the rows `[first, last)` has finished once. Given the `paths`
/// that they took before, those with the same one run together.
template <class T, class Run>
void for_each_pack(Index first, Index last, const T* paths, Run run) {
    constexpr Index window = 1024;
    PoolVector<Index> rows;
    for (; first < last; first += window) {
        rows.resize(std::min(window, last - first));
        std::iota(rows.begin(), rows.end(), first);
        const auto by_path = [paths](Index a, Index b) {
            return std::pair(paths[a], a) < std::pair(paths[b], b);
        };
        if (paths != nullptr && !std::is_sorted(rows.begin(), rows.end(), by_path)) {
            std::sort(rows.begin(), rows.end(), by_path);
        }
        for (std::size_t at = 0, count = 0; at < rows.size(); at += count) {
            count = std::min(RowPack<T>::width, rows.size() - at);
            const RowPack<T> pack({&rows[at], count});
            run(pack);
            for (std::size_t lane = 0; lane < count; ++lane) {
                if (pack.is_dropped(lane)) {
                    rows.push_back(Index{rows[at + lane]});
                }
            }
        }
    }
}

/// How the rows are shared among threads. Their cost is unknown, so each gets at least 8 packs.
template <class T>
struct RowShares {
    Index rows;
    Index count = threads_for(static_cast<double>(rows) / (8 * Pack<T>::width), rows);
    Index each = even_part(rows, count, Pack<T>::width);

    /// Calls `work(share, first, last)` for each.
    template <class Work>
    void run(Work work) const {
        run_shares(count, [&](Index share) {
            work(share, share * each, std::min(rows, (share + 1) * each));
        });
    }
};

}}  // namespace xg::detail::XGRAD_ISA

template <class T>
struct std::numeric_limits<xg::detail::Lanes<T>> : xg::detail::LimitsOf<xg::detail::Lanes<T>> {};
