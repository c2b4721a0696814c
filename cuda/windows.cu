// Convolutions and pooling. A convolution lays its windows out as columns, and is then a product.
// Each gradient is gathered by the element that gets it, so none needs an atomic addition.
#include "launch.cuh"

#include <xgrad/backend/cuda/layers.hpp>

namespace xg::detail::cuda {

/// Calls `f(tap, window)` for each window that holds an element, both counted within the plane.
template <class F>
__device__ void for_each_holder(const WindowAxis& rows, const WindowAxis& cols, Index element,
                                F f) {
    const auto along = [](const WindowAxis& axis, Index at, auto visit) {
        const Index reach = at + axis.before - (axis.taps - 1) * axis.dilation;
        for (Index window = reach > 0 ? divided_up(reach, axis.stride) : 0;
             window < axis.windows && axis.element(window, 0) <= at; ++window) {
            if (const Index distance = at - axis.element(window, 0);
                distance % axis.dilation == 0) {
                visit(distance / axis.dilation, window);
            }
        }
    };
    along(rows, element / cols.size, [&](Index i, Index row) {
        along(cols, element % cols.size,
              [&](Index j, Index col) { f(i * cols.taps + j, row * cols.windows + col); });
    });
}

/// The element that a window has at a tap, or -1 for padding.
__device__ inline Index element_at(const WindowAxis& rows, const WindowAxis& cols, Index window,
                                   Index tap) {
    const Index row = rows.element(window / cols.windows, tap / cols.taps);
    const Index col = cols.element(window % cols.windows, tap % cols.taps);
    return rows.holds(row) && cols.holds(col) ? row * cols.size + col : -1;
}

/// The sizes of one plane.
struct Plane {
    WindowAxis rows;
    WindowAxis cols;
    Index elements = rows.size * cols.size;
    Index windows = rows.windows * cols.windows;
    Index taps = rows.taps * cols.taps;
};

/// From `[planes, elements]` to `[planes, taps, windows]`.
template <class T>
void unfold(const Plane at, Index planes, const T* x, T* columns) {
    for_each(planes * at.taps * at.windows, [=] __device__(Index i) {
        const Index line = i / at.windows;
        const Index element = element_at(at.rows, at.cols, i % at.windows, line % at.taps);
        columns[i] = element >= 0 ? x[line / at.taps * at.elements + element] : 0;
    });
}

/// Adds the adjoint of that.
template <class T>
void add_folded(const Plane at, Index planes, const T* columns, T* x) {
    for_each(planes * at.elements, [=] __device__(Index i) {
        const T* const own = columns + i / at.elements * at.taps * at.windows;
        Running<T> sum(fold_sum);
        for_each_holder(at.rows, at.cols, i % at.elements,
                        [&](Index tap, Index window) { sum.add(own[tap * at.windows + window]); });
        x[i] += sum.total();
    });
}

/// The arrays of a convolution as matrices, for as many images as bounded memory takes at once.
template <class T>
struct Unfolded {
    static constexpr Index most_elements = Index{1} << 26;

    ConvSizes n;
    Plane at;
    Index depth = n.in * at.taps;
    Index at_once = std::clamp<Index>(
        most_elements / (n.groups * depth * std::max(at.windows, n.out)), 1, n.images);
    Scratch<T> memory{at_once * n.groups * depth * at.windows};

    template <class V>
    Batch<V> per_image(V* data, Index images, Index rows) const {
        return {{data, rows, at.windows, at.windows, 1},
                {{images, n.groups}, {n.groups * rows * at.windows, rows * at.windows}}};
    }

    template <class V>
    Batch<V> weights(V* w) const {
        return {{w, n.out, depth, depth, 1}, {{n.groups}, {n.out * depth}}};
    }

    /// Calls `f(batch, planes, x, y, columns)` for each part of the images.
    template <class X, class Y, class F>
    void for_each_part(X* x, Y* y, F f) const {
        for (Index first = 0; first < n.images; first += at_once) {
            const Index images = std::min(at_once, n.images - first);
            f(Shape{images, n.groups}, images * n.groups * n.in,
              x + first * n.groups * n.in * at.elements,
              per_image(y + first * n.groups * n.out * at.windows, images, n.out),
              per_image<const T>(memory.data(), images, depth));
        }
    }
};

template <class T>
void Convolving<T>::make_y(const T* x, const T* w, T* y, bool adds, const T* bias) const {
    const Unfolded<T> all{n, {rows, cols}};
    const bool biased = !adds && bias != nullptr;
    if (biased) {
        const Layout target = dense_layout({n.images, n.groups * n.out, all.at.windows});
        Memory<T>::move(bias, broadcast_layout(dense_layout({target.shape[1], 1}), target.shape), y,
                        target, false);
    }
    all.for_each_part(x, y, [&](auto batch, Index planes, auto images, auto results, auto columns) {
        unfold(all.at, planes, images, all.memory.data());
        Math<T>::products(batch, all.weights(w), columns, results, adds || biased);
    });
}

template <class T>
void Convolving<T>::add_to_x(const T* y, const T* w, T* x) const {
    const Unfolded<T> all{n, {rows, cols}};
    all.for_each_part(
        x, y, [&](auto batch, Index planes, auto images, auto results, auto /*from*/) {
            Math<T>::products(batch, all.weights(w).transposed(), results,
                              all.per_image(all.memory.data(), batch[0], all.depth), false);
            add_folded(all.at, planes, all.memory.data(), images);
        });
}

template <class T>
void Convolving<T>::add_to_w(const T* y, const T* x, T* w) const {
    const Unfolded<T> all{n, {rows, cols}};
    all.for_each_part(x, y, [&](auto batch, Index planes, auto images, auto results, auto columns) {
        unfold(all.at, planes, images, all.memory.data());
        Math<T>::products(batch, results, columns.transposed(), all.weights(w), true);
    });
}

template <class T>
void Pooling<T>::maximum(const T* x, T* y, T* taps) const {
    const Plane at{rows, cols};
    for_each(planes * at.windows, [=] __device__(Index i) {
        const T* const plane = x + i / at.windows * at.elements;
        T best = identity<T>(fold_max);
        Index chosen = -1;
        for (Index tap = 0; tap < at.taps; ++tap) {
            const Index element = element_at(at.rows, at.cols, i % at.windows, tap);
            if (element >= 0 && (chosen < 0 || plane[element] > best || is_nan(plane[element]))) {
                best = plane[element];
                chosen = tap;
            }
        }
        y[i] = best;
        if (taps != nullptr) {
            taps[i] = static_cast<T>(chosen);
        }
    });
}

template <class T>
void Pooling<T>::add_to_chosen(const T* taps, const T* y, T* x) const {
    const Plane at{rows, cols};
    for_each(planes * at.elements, [=] __device__(Index i) {
        const Index first = i / at.elements * at.windows;
        T sum = 0;
        for_each_holder(at.rows, at.cols, i % at.elements, [&](Index tap, Index window) {
            sum += taps[first + window] == static_cast<T>(tap) ? y[first + window] : 0;
        });
        x[i] += sum;
    });
}

template <class T>
void Pooling<T>::add_from_chosen(const T* taps, const T* x, T* y) const {
    const Plane at{rows, cols};
    for_each(planes * at.windows, [=] __device__(Index i) {
        if (const auto tap = static_cast<Index>(taps[i]); tap >= 0) {
            y[i] +=
                x[i / at.windows * at.elements + element_at(at.rows, at.cols, i % at.windows, tap)];
        }
    });
}

template <class T>
__device__ T divisor_of(const Plane& at, Index window, bool counts_padding) {
    return static_cast<T>(at.rows.counted(window / at.cols.windows, counts_padding) *
                          at.cols.counted(window % at.cols.windows, counts_padding));
}

template <class T>
void Pooling<T>::mean(const T* x, bool counts_padding, T* y) const {
    const Plane at{rows, cols};
    for_each(planes * at.windows, [=] __device__(Index i) {
        Running<T> sum(fold_sum);
        for (Index tap = 0; tap < at.taps; ++tap) {
            const Index element = element_at(at.rows, at.cols, i % at.windows, tap);
            sum.add(element >= 0 ? x[i / at.windows * at.elements + element] : 0);
        }
        y[i] = sum.total() / divisor_of<T>(at, i % at.windows, counts_padding);
    });
}

template <class T>
void Pooling<T>::mean_back(const T* g, bool counts_padding, T* dx) const {
    const Plane at{rows, cols};
    for_each(planes * at.elements, [=] __device__(Index i) {
        T sum = 0;
        for_each_holder(at.rows, at.cols, i % at.elements, [&](Index /*tap*/, Index window) {
            sum += g[i / at.elements * at.windows + window] /
                   divisor_of<T>(at, window, counts_padding);
        });
        dx[i] += sum;
    });
}

template struct Convolving<float>;
template struct Convolving<double>;
template struct Pooling<float>;
template struct Pooling<double>;

}  // namespace xg::detail::cuda
