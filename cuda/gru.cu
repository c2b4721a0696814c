// The GRU: cuBLAS for the products, and for the gates a kernel a step, or two with the reset first.
//
// A row of working memory has five parts of n, as on the CPU: h·Uc + bhc or r∘h, then r, u, c, and
// the state before the step.
#include "launch.cuh"

namespace xg::detail::cuda {

template <class V>
Matrix<V> columns(const Matrix<V>& matrix, Index first, Index count) {
    return matrix.block(0, first, matrix.rows, count);
}

template <class V>
Matrix<V> dense_rows(V* data, Index rows, Index cols) {
    return {data, rows, cols, cols, 1};
}

/// The lanes on the device, and a state for each.
template <class T>
struct Lanes {
    std::span<const SequenceLane> host;
    Index n;
    Scratch<SequenceLane> copy{host};
    Scratch<T> states{std::ssize(host) * n};

    Index live(Index step) const {
        return std::partition_point(host.begin(), host.end(),
                                    [&](const SequenceLane& lane) { return lane.length > step; }) -
               host.begin();
    }

    Index longest() const { return host.empty() ? 0 : host[0].length; }

    /// From `[sequences, n]`, or zeros.
    void load(const T* from) const {
        for_each(std::ssize(host) * n, [from, lanes = copy.data(), h = states.data(),
                                        width = n] __device__(Index i) {
            h[i] = from != nullptr ? from[lanes[i / width].sequence * width + i % width] : 0;
        });
    }

    void add_to(T* to) const {
        for_each(to != nullptr ? std::ssize(host) * n : 0,
                 [to, lanes = copy.data(), h = states.data(), width = n] __device__(Index i) {
                     to[lanes[i / width].sequence * width + i % width] += h[i];
                 });
    }
};

/// Adds `width` elements of a bias to every row, from `place` on.
template <class T>
void add_bias(const T* bias, Index width, const Matrix<T>& rows, Index place) {
    const Shape shape{rows.rows, width};
    Memory<T>::move(bias, broadcast_layout(dense_layout({width}), shape), rows.data + place,
                    {shape, {rows.row_stride, 1}}, true);
}

/// The adjoint of that.
template <class T>
void add_bias_gradient(const Matrix<const T>& rows, Index place, Index width, T* bias) {
    const Shape shape{rows.rows, width};
    Math<T>::fold(rows.data + place, {shape, {rows.row_stride, 1}, rows.rows * width}, bias,
                  broadcast_layout(dense_layout({width}), shape), Folding::sum);
}

template <class T>
void Gru<T>::forward(T* work, T* y, T* last) const {
    const Index n = in.wh.rows;
    const Matrix<T> rows = dense_rows(work, in.x.rows, 5 * n);
    Memory<T>::fill(work, rows.rows * rows.cols, 0);
    add_bias(in.bx, 3 * n, rows, n);
    if (reset_after) {
        add_bias(in.bh, 2 * n, rows, n);
        add_bias(in.bh + 2 * n, n, rows, 0);
    }
    Math<T>::product(in.x, in.wx, columns(rows, n, 3 * n));

    const Lanes<T> batch{lanes, n};
    const Scratch<T> scratch(std::ssize(lanes) * 4 * n);  // the three recurrent products, then r∘h
    const SequenceLane* order = batch.copy.data();
    T* h = batch.states.data();
    T* products = scratch.data();
    const bool after = reset_after;
    batch.load(in.h0);
    for (Index step = 0; step < batch.longest(); ++step) {
        const Index live = batch.live(step);
        const Matrix<T> out = dense_rows(products, live, 4 * n);
        for (int phase = 0; phase < (after ? 1 : 2); ++phase) {
            const Index width = after ? 3 * n : phase == 0 ? 2 * n : n;
            const Matrix<const T> from = phase == 0
                                             ? dense_rows<const T>(h, live, n)
                                             : Matrix<const T>{products + 3 * n, live, n, 4 * n, 1};
            Math<T>::product(from, columns(in.wh, 2 * n * phase, width),
                             columns(out, 2 * n * phase, width), 0);
            for_each(live * n, [=] __device__(Index i) {
                const Index at = order[i / n].first + step * order[i / n].stride;
                T* row = work + at * 5 * n + i % n;
                T* p = products + i / n * 4 * n + i % n;
                if (phase == 0) {
                    row[n] = 1 / (1 + exp(-row[n] - p[0]));
                    row[2 * n] = 1 / (1 + exp(-row[2 * n] - p[n]));
                    p[3 * n] = row[0] = after ? row[0] + p[2 * n] : row[n] * h[i];
                }
                if (after || phase == 1) {
                    const T c = row[3 * n] =
                        tanh(row[3 * n] + (after ? row[n] * row[0] : p[2 * n]));
                    row[4 * n] = h[i];
                    y[at * n + i % n] = h[i] = c + row[2 * n] * (h[i] - c);
                }
            });
        }
    }
    batch.add_to(last);
}

template <class T>
void Gru<T>::backward(const T* work, const T* dy, const T* dlast,
                      const RecurrentArrays<T>& into) const {
    const Index n = in.wh.rows;
    const Lanes<T> batch{lanes, n};
    const Scratch<T> all(in.x.rows * 4 * n);
    const Scratch<T> scratch(std::ssize(lanes) * 4 * n);  // the gradients of forward's scratch
    const SequenceLane* order = batch.copy.data();
    T* dh = batch.states.data();
    T* gradients = all.data();
    T* products = scratch.data();
    const bool after = reset_after;
    batch.load(dlast);
    for (Index step = batch.longest(); step-- > 0;) {
        const Index live = batch.live(step);
        for (int phase = after ? 0 : 1; phase >= 0; --phase) {
            for_each(live * n, [=] __device__(Index i) {
                const Index at = order[i / n].first + step * order[i / n].stride;
                const T* row = work + at * 5 * n + i % n;
                T* d = gradients + at * 4 * n + i % n;
                T* p = products + i / n * 4 * n + i % n;
                const T r = row[n];
                if (after || phase == 1) {
                    const T u = row[2 * n];
                    const T c = row[3 * n];
                    const T adjoint = dh[i] + dy[at * n + i % n];
                    d[3 * n] = adjoint * (1 - u) * (1 - c * c);
                    p[n] = d[2 * n] = adjoint * u * (1 - u) * (row[4 * n] - c);
                    p[2 * n] = d[0] = after ? d[3 * n] * r : d[3 * n];
                    dh[i] = adjoint * u;
                }
                if (phase == 0) {
                    p[0] = d[n] = r * (1 - r) * (after ? d[3 * n] * row[0] : p[3 * n] * row[4 * n]);
                    dh[i] += after ? 0 : p[3 * n] * r;
                }
            });
            const Index width = after ? 3 * n : phase == 0 ? 2 * n : n;
            const Matrix<T> to = phase == 0 ? dense_rows(dh, live, n)
                                            : Matrix<T>{products + 3 * n, live, n, 4 * n, 1};
            Math<T>::product(
                columns(dense_rows<const T>(products, live, 4 * n), 2 * n * phase, width),
                columns(in.wh, 2 * n * phase, width).transposed(), to, phase == 0 ? 1 : 0);
        }
    }
    batch.add_to(into.h0);

    const auto saved = dense_rows(work, in.x.rows, 5 * n);
    const auto rows = dense_rows<const T>(gradients, in.x.rows, 4 * n);
    if (into.x.data != nullptr) {
        Math<T>::product(columns(rows, n, 3 * n), in.wx.transposed(), into.x);
    }
    if (into.wx.data != nullptr) {
        Math<T>::product(in.x.transposed(), columns(rows, n, 3 * n), into.wx);
    }
    if (into.wh.data != nullptr) {
        Math<T>::product(columns(saved, 4 * n, n).transposed(), columns(rows, n, 2 * n),
                         columns(into.wh, 0, 2 * n));
        Math<T>::product(columns(saved, after ? 4 * n : 0, n).transposed(), columns(rows, 0, n),
                         columns(into.wh, 2 * n, n));
    }
    if (into.bx != nullptr) {
        add_bias_gradient(rows, n, 3 * n, into.bx);
    }
    if (into.bh != nullptr) {
        add_bias_gradient(rows, n, 2 * n, into.bh);
        add_bias_gradient(rows, 0, n, into.bh + 2 * n);
    }
}

template struct Gru<float>;
template struct Gru<double>;

}  // namespace xg::detail::cuda
