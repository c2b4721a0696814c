// The kernels that move data, for every element type.
#include "launch.cuh"

#include <vector>

namespace xg::detail::cuda {

template <class T>
__device__ void add_atomically(T* at, T value) {
    if constexpr (std::is_integral_v<T>) {
        atomicAdd(reinterpret_cast<unsigned long long*>(at),
                  static_cast<unsigned long long>(value));
    } else {
        atomicAdd(at, value);
    }
}

template <class T>
void Memory<T>::fill(T* to, Index count, T value) {
    for_each(count, [=] __device__(Index i) { to[i] = value; });
}

template <class T>
void Memory<T>::move(const T* from, const Layout& source, T* to, const Layout& target, bool add) {
    if (source.size == 0) {
        return;
    }
    const Axes axes(source, target);
    for_each(axes.size, [=] __device__(Index i) {
        const Axes::Offsets at = axes[i];
        to[at.to] = add ? to[at.to] + from[at.from] : from[at.from];
    });
}

/// So many floats may be added atomically to one element before their rounding errors matter.
constexpr Index few_terms = 32;

/// Whether more runs than that have one origin.
inline bool pile_up(std::span<const Run> runs) {
    std::vector<Index> origins(runs.size());
    std::transform(runs.begin(), runs.end(), origins.begin(),
                   [](const Run& run) { return run.from; });
    std::sort(origins.begin(), origins.end());
    for (Index i = few_terms; i < std::ssize(origins); ++i) {
        if (origins[i] == origins[i - few_terms]) {
            return true;
        }
    }
    return false;
}

/// Adds the runs' destinations to their origins through `scatter_add`, which keeps long sums
/// accurate.
template <class T>
void scatter_runs(const T* from, T* to, std::span<const Run> runs) {
    std::vector<Index> origins;
    std::vector<Index> destinations;
    for (const Run& run : runs) {
        for (Index row = 0; row < run.rows; ++row) {
            origins.push_back(run.from + row * run.from_step);
            destinations.push_back(run.to + row * run.to_step);
        }
    }
    const Index count = std::ssize(origins);
    if (count == 0) {
        return;
    }
    const Index width = runs[0].width;
    const Scratch<T> rows(count * width);
    const auto table_for = [&](const std::vector<Index>& indices) {
        return AxisSplit({*std::max_element(indices.begin(), indices.end()) + 1, width}, 0);
    };
    Data<T>::take(from, table_for(destinations), Scratch<Index>(destinations).data(), count,
                  rows.data(), false);
    Data<T>::scatter_add(rows.data(), table_for(origins), Scratch<Index>(origins).data(), count,
                         to);
}

template <class T>
void Data<T>::move_runs(const T* from, T* to, std::span<const Run> runs, bool back) {
    if (std::is_same_v<T, float> && back && pile_up(runs)) {
        scatter_runs(from, to, runs);
        return;
    }
    const Scratch<Run> copy(runs);
    const Run* all = copy.data();
    const Index width = runs.empty() ? 0 : runs[0].width;
    for_each(std::ssize(runs) * width, [=] __device__(Index i) {
        const Run run = all[i / width];
        for (Index row = 0; row < run.rows; ++row) {
            const Index origin = (run.from + row * run.from_step) * width + i % width;
            const Index destination = (run.to + row * run.to_step) * width + i % width;
            if (back) {
                add_atomically(to + origin, from[destination]);
            } else {
                to[destination] = from[origin];
            }
        }
    });
}

/// Where the elements of a gathered array lie in its table.
struct Gathering {
    AxisSplit split;
    const Index* indices;
    Index count;
    Fault* fault;
    int kind;

    /// One thread for each index, even if nothing is gathered, so that all are checked.
    Index threads() const { return std::max(size(), count); }
    __host__ __device__ Index size() const { return split.outer * count * split.inner; }

    /// -1 if there is no such element.
    __device__ Index operator[](Index i) const {
        const Index position = size() > 0 ? i / split.inner % count : i;
        if (!in_range(fault, kind, indices[position], split.extent, position) || size() == 0) {
            return -1;
        }
        return (i / split.inner / count * split.extent + indices[position]) * split.inner +
               i % split.inner;
    }
};

template <class T>
void Data<T>::take(const T* table, const AxisSplit& split, const Index* indices, Index count,
                   T* gathered, bool adds) {
    const Gathering places{split, indices, count, fault_record(), Fault::take};
    for_each(places.threads(), [=] __device__(Index i) {
        if (const Index at = places[i]; i < places.size()) {
            gathered[i] = (adds ? gathered[i] : 0) + (at >= 0 ? table[at] : 0);
        }
    });
}

/// Adds into sums of double, and rounds each once. There is a sum for each element of the table or,
/// if that is larger, for each gathered one: one of the positions that name a row stands for all.
template <class T>
void scatter_in_double(const T* gathered, const Gathering places, T* table) {
    const Index extent = places.split.extent;
    const Index inner = places.split.inner;
    const Index slots = std::min(extent, places.count);
    const Index size = places.split.outer * slots * inner;
    const Scratch<double> sum_memory(size);
    const Scratch<Index> slot_memory(slots < extent ? extent : 0);
    double* sums = sum_memory.data();
    Index* slot_of = slots < extent ? slot_memory.data() : nullptr;  // set only for the rows named
    Memory<double>::fill(sums, size, 0);
    for_each(slot_of != nullptr ? places.count : 0, [=] __device__(Index position) {
        if (const Index row = places.indices[position]; row >= 0 && row < extent) {
            slot_of[row] = position;
        }
    });
    for_each(places.size(), [=] __device__(Index i) {
        if (places[i] >= 0) {
            const Index row = places.indices[i / inner % places.count];
            const Index slot = slot_of != nullptr ? slot_of[row] : row;
            atomicAdd(sums + (i / inner / places.count * slots + slot) * inner + i % inner,
                      static_cast<double>(gathered[i]));
        }
    });
    for_each(size, [=] __device__(Index i) {
        if (sums[i] != 0) {  // which leaves one thread for each element
            const Index at = slot_of != nullptr ? places[i] : i;
            table[at] = static_cast<T>(static_cast<double>(table[at]) + sums[i]);
        }
    });
}

template <class T>
void Data<T>::scatter_add(const T* gathered, const AxisSplit& split, const Index* indices,
                          Index count, T* table) {
    const Gathering places{split, indices, count, fault_record(), Fault::index_add};
    if constexpr (std::is_same_v<T, float>) {
        if (count > few_terms && places.size() > 0) {
            scatter_in_double(gathered, places, table);
            return;
        }
    }
    for_each(places.threads(), [=] __device__(Index i) {
        if (const Index at = places[i]; at >= 0) {
            add_atomically(table + at, gathered[i]);
        }
    });
}

template <class T>
void Data<T>::along_axis(const T* from, const Picks& picks, bool back, T* to) {
    const Axes axes(picks.lines, picks.choices);
    const Index count = size_of(picks.lines.shape);
    const Scratch<Index> memory(count);
    Index* const places = memory.data();
    // Only to check the indices, there is a thread for each even if nothing is taken.
    for_each(std::max(count, picks.count),
             [=, indices = picks.indices, given = picks.count, extent = picks.extent,
              stride = picks.stride, fault = fault_record()] __device__(Index i) {
                 if (i < given) {
                     in_range(fault, Fault::take_along_axis, indices[i], extent, i);
                 }
                 if (i < count) {
                     const Axes::Offsets at = axes[i];
                     const Index index = indices[at.to];
                     places[i] = index >= 0 && index < extent ? at.from + index * stride : -1;
                 }
             });
    const AxisSplit flat({picks.size}, 0);
    back ? scatter_add(from, flat, places, count, to) : take(from, flat, places, count, to, false);
}

template <class T>
void Data<T>::sum_segments(const T* from, std::span<const Index> starts, Index width, bool averages,
                           bool back, T* to) {
    const Scratch<Index> copy(starts);
    const Index* offsets = copy.data();
    for_each((std::ssize(starts) - 1) * width, [=] __device__(Index i) {
        const Index first = offsets[i / width];
        const Index length = offsets[i / width + 1] - first;
        const auto divisor = static_cast<T>(averages && length > 0 ? length : 1);
        double sum = 0;
        for (Index at = first * width + i % width, left = length; left > 0; --left, at += width) {
            if (back) {
                to[at] += from[i] / divisor;
            } else {
                sum += static_cast<double>(from[at]);
            }
        }
        if (!back) {
            to[i] += static_cast<T>(sum) / divisor;
        }
    });
}

template <class To, class From>
void cast(const From* from, Index count, To* to) {
    constexpr bool checked = std::is_integral_v<To> && !std::is_integral_v<From>;
    Fault* fault = checked ? fault_record() : nullptr;
    for_each(count, [=] __device__(Index i) {
        const auto value = static_cast<double>(from[i]);
        const bool fits = !checked || (value >= -0x1p63 && value < 0x1p63);
        if (!fits) {
            report(fault, Fault::cast, i);
        }
        to[i] = fits ? static_cast<To>(from[i]) : 0;
    });
}

template struct Memory<float>;
template struct Memory<double>;
template struct Memory<Index>;
template struct Data<float>;
template struct Data<double>;
template struct Data<Index>;
template void cast(const float*, Index, float*);
template void cast(const float*, Index, double*);
template void cast(const float*, Index, Index*);
template void cast(const double*, Index, float*);
template void cast(const double*, Index, double*);
template void cast(const double*, Index, Index*);
template void cast(const Index*, Index, float*);
template void cast(const Index*, Index, double*);
template void cast(const Index*, Index, Index*);

}  // namespace xg::detail::cuda
