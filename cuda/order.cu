// Kernels that put lines in order. The order is total, since equal elements keep theirs, so each
// element can find its own place: in a short run by counting, and then in runs of doubling length
// by a search of the run that its own is merged with.
#include "launch.cuh"

namespace xg::detail::cuda {

template <class T>
struct Lines {
    const T* x;
    Index extent;
    Index inner;
    bool descends;

    __device__ T at(Index line, Index position) const {
        return x[(line / inner * extent + position) * inner + line % inner];
    }

    /// A NaN is the largest number, unless it is to come first.
    __device__ bool precedes(Index line, Index a, Index b, bool nan_first = false) const {
        const T low = at(line, descends ? b : a);
        const T high = at(line, descends ? a : b);
        if (is_nan(low) != is_nan(high)) {
            return nan_first ? is_nan(at(line, a)) : is_nan(high);
        }
        return low < high || (!(high < low) && a < b);
    }
};

template <class T>
void Order<T>::first(const T* x, const AxisSplit& split, bool descends, Index* positions) {
    const Lines<T> lines{x, split.extent, split.inner, descends};
    const int lanes = split.extent > 32 ? 32 : 1;  // the threads of a line
    for_each(split.outer * split.inner * lanes, [=] __device__(Index i) {
        const Index line = i / lanes;
        Index best = i % lanes;
        for (Index at = best + lanes; at < lines.extent; at += lanes) {
            best = lines.precedes(line, at, best, true) ? at : best;
        }
        for (int distance = lanes / 2; distance > 0; distance /= 2) {
            const Index other = __shfl_xor_sync(0xffffffffU, best, distance);
            best = lines.precedes(line, other, best, true) ? other : best;
        }
        if (i % lanes == 0) {
            positions[line] = best;
        }
    });
}

template <class T>
void Order<T>::sort(const T* x, const AxisSplit& split, bool descends, Index count,
                    Index* positions) {
    constexpr Index counted_run = 128;
    const Lines<T> lines{x, split.extent, split.inner, descends};
    const Index extent = split.extent;
    const Index inner = split.inner;
    const Index size = split.outer * extent * inner;
    const Scratch<Index> memory(extent > counted_run ? 2 * size : 0);
    Index* from = memory.data();
    Index* to = from + (extent > counted_run ? size : 0);
    for (Index run = counted_run; run == counted_run || run < 2 * extent; run *= 2) {
        for_each(size, [=] __device__(Index i) {
            const Index line = i / extent;
            const Index first = i % extent / run * run;
            const Index end = first + run < extent ? first + run : extent;
            Index own = i % extent;
            Index place = first;
            if (run == counted_run) {
                for (Index other = first; other < end; ++other) {
                    place += lines.precedes(line, other, own) ? 1 : 0;
                }
            } else {
                const Index middle = first + run / 2 < end ? first + run / 2 : end;
                const bool in_first = own < middle;
                Index low = in_first ? middle : first;
                Index high = in_first ? end : middle;
                place = own - middle;
                own = from[i];
                while (low < high) {
                    const Index half = (low + high) / 2;
                    lines.precedes(line, from[line * extent + half], own) ? low = half + 1
                                                                          : high = half;
                }
                place += low;
            }
            if (run < extent) {
                to[line * extent + place] = own;
            } else if (place < count) {
                positions[(line / inner * count + place) * inner + line % inner] = own;
            }
        });
        std::swap(from, to);
    }
}

template struct Order<float>;
template struct Order<double>;
template struct Order<Index>;

}  // namespace xg::detail::cuda
