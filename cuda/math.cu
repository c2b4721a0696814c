// The kernels of reductions, scans, losses and optimisers.
#include "launch.cuh"

#include <bit>

namespace xg::detail::cuda {

/// A block folds one chunk of the reduced axes for `lanes` outputs.
template <class T>
struct FoldJob {
    const T* from;
    T* to;
    T* partials;  // [chunks, outputs], or null if there is one chunk
    Axes kept;
    Axes reduced;
    Fold how;
    int lanes;
    Index groups;  // of outputs
    Index chunk;
    Index blocks;
};

template <class T>
__global__ void fold_chunks(FoldJob<T> job) {
    const int thread = static_cast<int>(threadIdx.x);
    for (Index block = blockIdx.x; block < job.blocks; block += gridDim.x) {
        const Index output = block % job.groups * job.lanes + thread % job.lanes;
        const Index first = block / job.groups * job.chunk;
        const bool live = output < job.kept.size;
        const Axes::Offsets at = job.kept[live ? output : 0];
        Running<T> running(job.how);
        for (Index i = first + thread / job.lanes;
             live && i < first + job.chunk && i < job.reduced.size;
             i += platform::block_size / job.lanes) {
            running.add(job.from[at.from + job.reduced[i].from]);
        }
        const T value = fold_in_block(job.how, running.total(), job.lanes);
        if (live && thread < job.lanes && job.partials != nullptr) {
            job.partials[block / job.groups * job.kept.size + output] = value;
        } else if (live && thread < job.lanes) {
            job.to[at.to] = combine(job.how, job.to[at.to], value);
        }
    }
}

template <class T>
void Math<T>::fold(const T* from, const Layout& source, T* to, const Layout& target, Folding how) {
    constexpr Index per_thread = 64;
    if (source.size == 0) {
        return;
    }
    const Axes kept(source, target, [](Index stride) { return stride != 0; });
    const Axes reduced(source, target, [](Index stride) { return stride == 0; });
    // Neighbouring threads read neighbouring outputs, unless the reduced axis is contiguous.
    const auto covering = [](Index count) {
        return static_cast<int>(
            std::bit_ceil(static_cast<unsigned>(std::min<Index>(count, platform::block_size))));
    };
    const int lanes = std::max(platform::block_size / covering(reduced.size),
                               reduced.axes[0].from == 1 ? 1 : std::min(covering(kept.size), 32));
    const Index chunk = platform::block_size / lanes * per_thread;
    const Index chunks = divided_up(reduced.size, chunk);
    const Index groups = divided_up(kept.size, lanes);
    FoldJob<T> job{from,  to,     nullptr, kept,           reduced, static_cast<Fold>(how),
                   lanes, groups, chunk,   chunks * groups};
    if (chunks == 1) {
        launch(fold_chunks<T>, job.blocks, job);
        return;
    }
    const Scratch<T> partials(chunks * kept.size);
    job.partials = partials.data();
    launch(fold_chunks<T>, job.blocks, job);
    Layout rest;
    rest.append(chunks, 0);
    for (int axis = kept.rank; axis-- > 0;) {
        rest.append(kept.axes[axis].extent, kept.axes[axis].to);
    }
    fold(partials.data(), dense_layout(rest.shape), to, rest, how);
}

template <class T>
void Math<T>::divide(T* values, Index count, T divisor) {
    for_each(count, [=] __device__(Index i) { values[i] /= divisor; });
}

template <class T>
void Math<T>::add_cumsum(const T* in, const AxisSplit& split, bool from_end, T* out) {
    const Index extent = split.extent;
    const Index inner = split.inner;
    for_each(split.outer * inner, [=] __device__(Index i) {
        double sum = 0;
        for (Index step = 0; step < extent; ++step) {
            const Index at =
                (i / inner * extent + (from_end ? extent - 1 - step : step)) * inner + i % inner;
            sum += in[at];
            out[at] += static_cast<T>(sum);
        }
    });
}

template <class T>
void Math<T>::linear_scan(const T* a, const T* b, const AxisSplit& split, bool is_chained, T* h) {
    const Index extent = split.extent;
    const Index inner = split.inner;
    for_each(split.outer * inner, [=] __device__(Index i) {
        double state = 0;
        for (Index step = 0; step < extent; ++step) {
            const Index at = (i / inner * extent + step) * inner + i % inner;
            const double factor = step > 0 ? a[at] : 0;
            state = (is_chained ? chained(factor, state) : factor * state) + b[at];
            h[at] = static_cast<T>(state);
        }
    });
}

template <class T>
void Math<T>::add_tril(const T* from, Index size, Index rows, Index cols, Index diagonal, T* to) {
    for_each(size, [=] __device__(Index i) {
        if (i % cols - i / cols % rows <= diagonal) {
            to[i] += from[i];
        }
    });
}

// Philox 4×32-10, of Salmon, Moraes, Dror and Shaw. A counter gives four elements 32 bits each.
template <class T>
void Math<T>::draw_mask(std::uint64_t key, double p, Index count, T* kept) {
    for_each(divided_up(count, 4), [=] __device__(Index i) {
        using Word = std::uint32_t;
        using Wide = std::uint64_t;
        // NOLINTNEXTLINE(modernize-avoid-c-arrays)
        Word x[] = {static_cast<Word>(i), static_cast<Word>(i >> 32), 0, 0};
        for (Word round = 0; round < 10; ++round) {
            const Wide first = Wide{0xD2511F53} * x[0];
            const Wide second = Wide{0xCD9E8D57} * x[2];
            x[0] = static_cast<Word>(second >> 32) ^ x[1] ^
                   (static_cast<Word>(key) + round * 0x9E3779B9);
            x[1] = static_cast<Word>(second);
            x[2] = static_cast<Word>(first >> 32) ^ x[3] ^
                   (static_cast<Word>(key >> 32) + round * 0xBB67AE85);
            x[3] = static_cast<Word>(first);
        }
        for (Index lane = 0; lane < 4 && 4 * i + lane < count; ++lane) {
            kept[4 * i + lane] = x[lane] * 0x1p-32 >= p ? 1 : 0;
        }
    });
}

template <class T>
void Math<T>::cross_entropy(const T* logits, const Index* labels, Index rows, Index classes,
                            T* powers, T* sums, T* loss) {
    const Scratch<T> scratch(rows);
    T* terms = scratch.data();
    Fault* fault = fault_record();
    for_each(32 * rows, [=] __device__(Index i) {  // a warp for each row
        const Index row = i / 32;
        const T* z = logits + row * classes;
        T peak = identity<T>(fold_max);
        for (Index j = i % 32; j < classes; j += 32) {
            peak = combine(fold_max, peak, z[j]);
        }
        peak = fold_in_warp(fold_max, peak, 32);
        Running<T> running(fold_sum);
        for (Index j = i % 32; j < classes; j += 32) {
            running.add(powers[row * classes + j] = exp(z[j] - peak));
        }
        const T sum = fold_in_warp(fold_sum, running.total(), 32);
        if (i % 32 == 0) {
            sums[row] = sum;
            terms[row] = in_range(fault, Fault::label, labels[row], classes, row)
                             ? (peak - z[labels[row]] + log(sum)) / static_cast<T>(rows)
                             : 0;
        }
    });
    fold(terms, dense_layout({rows}), loss, broadcast_layout(scalar_layout, {rows}), Folding::sum);
    divide(loss, rows == 0 ? 1 : 0, 0);  // the mean of nothing is a NaN
}

template <class T>
void Math<T>::cross_entropy_back(const T* powers, const T* sums, const Index* labels, Index rows,
                                 Index classes, const T* adjoint, T* gradient) {
    for_each(rows * classes, [=] __device__(Index i) {
        const Index label = labels[i / classes];
        if (*adjoint != 0 && label >= 0 && label < classes) {
            gradient[i] += *adjoint / static_cast<T>(rows) *
                           (powers[i] / sums[i / classes] - (i % classes == label ? 1 : 0));
        }
    });
}

template <class T>
void Math<T>::segment_max(const T* rows, std::span<const Index> starts, Index width, T* peaks) {
    const Scratch<Index> copy(starts);
    const Index* offsets = copy.data();
    for_each((std::ssize(starts) - 1) * width, [=] __device__(Index i) {
        T peak = identity<T>(fold_max);
        for (Index row = offsets[i / width]; row < offsets[i / width + 1]; ++row) {
            peak = combine(fold_max, peak, rows[row * width + i % width]);
        }
        peaks[i] = offsets[i / width] < offsets[i / width + 1] ? peak : 0;
    });
}

template <class T>
void Math<T>::segment_max_back(const T* rows, const T* peaks, const T* adjoint,
                               std::span<const Index> starts, Index width, T* gradient) {
    const Scratch<Index> copy(starts);
    const Index* offsets = copy.data();
    for_each((std::ssize(starts) - 1) * width, [=] __device__(Index i) {
        const auto wins = [&](Index at) { return rows[at] == peaks[i] || is_nan(rows[at]); };
        const Index first = offsets[i / width] * width + i % width;
        const Index end = offsets[i / width + 1] * width;
        Index ties = 0;
        for (Index at = first; at < end; at += width) {
            ties += wins(at) ? 1 : 0;
        }
        for (Index at = first; at < end; at += width) {
            gradient[at] += wins(at) ? adjoint[i] / static_cast<T>(ties) : 0;
        }
    });
}

template <class T>
void Math<T>::adam(const AdamStep& step, Index count, const T* gradient, T* values, T* mean,
                   T* mean_square) {
    const AdamStep o = step;
    for_each(count, [=] __device__(Index i) {
        const T g = o.decay != 0 ? gradient[i] + T(o.decay) * values[i] : gradient[i];
        const T m = mean[i] = T(o.beta1) * mean[i] + T(1 - o.beta1) * g;
        const T v = mean_square[i] = T(o.beta2) * mean_square[i] + T(1 - o.beta2) * g * g;
        values[i] = T(o.shrink) * values[i] - T(o.rate) * m / (sqrt(v) * T(o.unbias) + T(o.eps));
    });
}

template <class T>
void Math<T>::sgd(const SgdStep& step, Index count, const T* gradient, T* values, T* velocity) {
    const SgdStep o = step;
    for_each(count, [=] __device__(Index i) {
        T g = o.decay != 0 ? gradient[i] + T(o.decay) * values[i] : gradient[i];
        if (velocity != nullptr) {
            velocity[i] = T(o.momentum) * velocity[i] + g;
            g = o.nesterov ? g + T(o.momentum) * velocity[i] : velocity[i];
        }
        values[i] -= T(o.lr) * g;
    });
}

template struct Math<float>;
template struct Math<double>;

}  // namespace xg::detail::cuda
