// The GRU and the LSTM: cuBLAS for the products, and for the gates a kernel a step, or two for the
// GRU that resets first. The loop over the steps replays as a graph once it recurs.
//
// A row of working memory has parts of n. The GRU's are h·Uc + bhc or r∘h, then r, u, c, and the
// state before the step. The LSTM's are the cell before the step, then i, f, g, o, and that state.
#include "launch.cuh"

#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/backend/cuda/recording.hpp>

#include <optional>

namespace xg::detail::cuda {

template <class V>
Matrix<V> columns(const Matrix<V>& matrix, Index first, Index count) {
    return matrix.block(0, first, matrix.rows, count);
}

template <class T>
__device__ T sigmoid(T x) {
    return 1 / (1 + exp(-x));
}

/// The arrays of one call. The steps find them here, so that one graph serves every call.
template <class T>
struct Call {
    T* work;
    T* y;          // or its gradient
    T* gradients;  // of the parts of `work` but the last
};

/// All else that the steps use.
template <class T>
struct StepMemory {
    Scratch<Call<T>> call{1};
    Scratch<SequenceLane> lanes;
    Scratch<T> states;    // or their gradients
    Scratch<T> products;  // for each lane: those of the gates, then the GRU's r∘h
    Scratch<T> wh;
};

/// What one thread of a step works on: a unit of a lane.
template <class T>
struct Unit {
    T* row;
    T* y;
    T* d;
    T* h;  // the LSTM's c is n further on
    T* p;
};

template <class T>
struct Step {
    const Call<T>* call;
    const SequenceLane* lanes;
    T* states;
    T* products;
    Index n;
    Index gates;
    Index number;

    __device__ Unit<T> operator[](Index i) const {
        const Index lane = i / n;
        const Index unit = i % n;
        const Index at = lanes[lane].first + number * lanes[lane].stride;
        return {
            call->work + at * (gates + 2) * n + unit, call->y + at * n + unit,
            call->gradients != nullptr ? call->gradients + at * (gates + 1) * n + unit : nullptr,
            states + lane * (gates - 2) * n + unit, products + lane * 4 * n + unit};
    }
};

template <class T>
void gru_gates(const Step<T> step, Index live, bool after, int phase) {
    for_each(live * step.n, [=, n = step.n] __device__(Index i) {
        const auto [row, y, d, h, p] = step[i];
        if (phase == 0) {
            row[n] = sigmoid(row[n] + p[0]);
            row[2 * n] = sigmoid(row[2 * n] + p[n]);
            p[3 * n] = row[0] = after ? row[0] + p[2 * n] : row[n] * *h;
        }
        if (after || phase == 1) {
            const T c = row[3 * n] = tanh(row[3 * n] + (after ? row[n] * row[0] : p[2 * n]));
            row[4 * n] = *h;
            *y = *h = c + row[2 * n] * (*h - c);
        }
    });
}

template <class T>
void gru_gates_back(const Step<T> step, Index live, bool after, int phase) {
    for_each(live * step.n, [=, n = step.n] __device__(Index i) {
        const auto [row, dy, d, dh, p] = step[i];
        const T r = row[n];
        if (after || phase == 1) {
            const T u = row[2 * n];
            const T c = row[3 * n];
            const T adjoint = *dh + *dy;
            d[3 * n] = adjoint * (1 - u) * (1 - c * c);
            p[n] = d[2 * n] = adjoint * u * (1 - u) * (row[4 * n] - c);
            p[2 * n] = d[0] = after ? d[3 * n] * r : d[3 * n];
            *dh = adjoint * u;
        }
        if (phase == 0) {
            p[0] = d[n] = r * (1 - r) * (after ? d[3 * n] * row[0] : p[3 * n] * row[4 * n]);
            *dh += after ? 0 : p[3 * n] * r;
        }
    });
}

template <class T>
void lstm_gates(const Step<T> step, Index live) {
    for_each(live * step.n, [=, n = step.n] __device__(Index i) {
        const auto [row, y, d, h, p] = step[i];
        const T in = row[n] = sigmoid(row[n] + p[0]);
        const T f = row[2 * n] = sigmoid(row[2 * n] + p[n]);
        const T g = row[3 * n] = tanh(row[3 * n] + p[2 * n]);
        const T o = row[4 * n] = sigmoid(row[4 * n] + p[3 * n]);
        row[0] = h[n];
        row[5 * n] = *h;
        h[n] = f * h[n] + in * g;
        *y = *h = o * tanh(h[n]);
    });
}

template <class T>
void lstm_gates_back(const Step<T> step, Index live) {
    for_each(live * step.n, [=, n = step.n] __device__(Index i) {
        const auto [row, dy, d, dh, p] = step[i];
        const T in = row[n];
        const T f = row[2 * n];
        const T g = row[3 * n];
        const T o = row[4 * n];
        const T squashed = tanh(f * row[0] + in * g);
        const T adjoint = *dh + *dy;
        const T dc = dh[n] + adjoint * o * (1 - squashed * squashed);
        p[0] = d[n] = dc * g * in * (1 - in);
        p[n] = d[2 * n] = dc * row[0] * f * (1 - f);
        p[2 * n] = d[3 * n] = dc * in * (1 - g * g);
        p[3 * n] = d[4 * n] = adjoint * squashed * o * (1 - o);
        *dh = 0;
        dh[n] = dc * f;
    });
}

/// The steps of one call in one direction.
template <class T>
struct Steps {
    const Recurrent<T>& of;
    bool back;
    Index n = of.in.wh.rows;
    Index gates = gates_of(of.kind);
    Index state = states_of(of.kind) * n;
    Index count = std::ssize(of.lanes);
    Index longest = of.lanes.empty() ? 0 : of.lanes[0].length;

    struct Kept {
        std::optional<StepMemory<T>> memory;
        Recording steps;
    };

    /// From the states in `first`, or zeros, to those that are added to `last` unless it is null.
    void run(const Call<T>& call, const T* first, T* last) const {
        const std::shared_ptr<Kept> recurring = kept();
        Kept own;
        Kept& at = recurring ? *recurring : own;
        if (!at.memory) {
            at.memory.emplace(StepMemory<T>{.lanes = Scratch<SequenceLane>(count),
                                            .states = Scratch<T>(count * state),
                                            .products = Scratch<T>(count * 4 * n),
                                            .wh = Scratch<T>(n * gates * n)});
        }
        const StepMemory<T>& memory = *at.memory;
        start(memory, call, first);
        if (at.steps) {
            at.steps.replay();
        } else if (recurring) {
            at.steps = Recording([&] { loop(memory); });
        } else {
            loop(memory);
        }
        for_each(
            last != nullptr ? count * state : 0,
            [last, lanes = memory.lanes.data(), h = memory.states.data(), width = state] __device__(
                Index i) { last[lanes[i / width].sequence * width + i % width] += h[i]; });
    }

    Index live(Index step) const {
        return std::partition_point(of.lanes.begin(), of.lanes.end(),
                                    [&](const SequenceLane& lane) { return lane.length > step; }) -
               of.lanes.begin();
    }

    /// Null unless these steps recur. Large ones have no use for a graph, and would hold much.
    std::shared_ptr<Kept> kept() const {
        static Recurring& loops = *new Recurring(32);
        if (!Recording::is_allowed() || is_recording() || longest < 4 ||
            (count + n) * 4 * n > Index{1} << 21) {
            return nullptr;
        }
        std::vector<Index> key{static_cast<Index>(of.kind), n, back ? 1 : 0};
        for (const SequenceLane& lane : of.lanes) {
            key.push_back(lane.length);
        }
        return loops.take<Kept>(key);
    }

    void start(const StepMemory<T>& memory, const Call<T> call, const T* first) const {
        upload(memory.lanes.data(), of.lanes.data(), of.lanes.size_bytes());
        for_each(std::max({count * state, n * gates * n, Index{1}}),
                 [=, to = memory.call.data(), lanes = memory.lanes.data(), h = memory.states.data(),
                  wh = memory.wh.data(), given = of.in.wh, width = state,
                  size = count * state] __device__(Index i) {
                     if (i == 0) {
                         *to = call;
                     }
                     if (i < size) {
                         h[i] = first != nullptr
                                    ? first[lanes[i / width].sequence * width + i % width]
                                    : 0;
                     }
                     if (i < given.rows * given.cols) {
                         wh[i] = given.data[i / given.cols * given.row_stride +
                                            i % given.cols * given.col_stride];
                     }
                 });
    }

    void loop(const StepMemory<T>& memory) const {
        const int phases = of.kind == CellKind::gru ? 2 : 1;
        const bool after = of.kind == CellKind::gru_reset_after;
        for (Index turn = 0; turn < longest * phases; ++turn) {
            const Index at = back ? longest * phases - 1 - turn : turn;
            const int phase = static_cast<int>(at % phases);
            const Step<T> step{memory.call.data(),
                               memory.lanes.data(),
                               memory.states.data(),
                               memory.products.data(),
                               n,
                               gates,
                               at / phases};
            const Index lanes = live(step.number);
            // The gates of this phase are the product of the states, or of r∘h, and their weights.
            const Index width = phases == 1 ? gates * n : phase == 0 ? 2 * n : n;
            const Matrix<T> products = dense_rows(step.products, lanes, 4 * n);
            const Matrix<T> factor = phase == 0
                                         ? columns(dense_rows(step.states, lanes, state), 0, n)
                                         : columns(products, 3 * n, n);
            const Matrix<T> result = columns(products, 2 * n * phase, width);
            const Matrix<const T> weights =
                columns(dense_rows<const T>(memory.wh.data(), n, gates * n), 2 * n * phase, width);
            if (back) {
                gates == 4 ? lstm_gates_back(step, lanes)
                           : gru_gates_back(step, lanes, after, phase);
                Math<T>::product(result.read_only(), weights.transposed(), factor, phase == 0);
            } else {
                Math<T>::product(factor.read_only(), weights, result, false);
                gates == 4 ? lstm_gates(step, lanes) : gru_gates(step, lanes, after, phase);
            }
        }
    }
};

template <class T>
void Recurrent<T>::forward(T* work, T* y, T* last) const {
    const Steps<T> steps{*this, false};
    const Index n = steps.n;
    const Index width = steps.gates * n;
    // bhc goes first, as it is reset with h·Uc. The other biases join their gates.
    const Index joined = kind == CellKind::lstm ? width : 2 * n;
    for_each(in.x.rows * (n + width), [=, bx = in.bx, bh = in.bh] __device__(Index i) {
        const Index col = i % (n + width) - n;
        const T own = col >= 0 ? bx[col] : 0;
        const Index from = col >= 0 ? col : col + n + joined;
        work[i / (n + width) * (2 * n + width) + n + col] =
            own + (bh != nullptr && col < joined && from < width ? bh[from] : 0);
    });
    Math<T>::product(in.x, in.wx, columns(dense_rows(work, in.x.rows, 2 * n + width), n, width));
    steps.run({work, y, nullptr}, in.h0, last);
}

template <class T>
void Recurrent<T>::backward(const T* work, const T* dy, const T* dlast,
                            const RecurrentArrays<T>& into) const {
    const Steps<T> steps{*this, true};
    const Index n = steps.n;
    const Index width = steps.gates * n;
    const Index joined = kind == CellKind::lstm ? width : 2 * n;
    const Scratch<T> gradients(in.x.rows * (n + width));
    steps.run({const_cast<T*>(work), const_cast<T*>(dy), gradients.data()}, dlast, into.h0);

    const auto saved = dense_rows(work, in.x.rows, 2 * n + width);
    const auto rows = dense_rows<const T>(gradients.data(), in.x.rows, n + width);
    const auto add_to_bias = [&](Index place, Index count, T* bias) {
        const Shape shape{rows.rows, count};
        Math<T>::fold(rows.data + place, {shape, {rows.row_stride, 1}, rows.rows * count}, bias,
                      broadcast_layout(dense_layout({count}), shape), Folding::sum);
    };
    if (into.x.data != nullptr) {
        Math<T>::product(columns(rows, n, width), in.wx.transposed(), into.x);
    }
    if (into.wx.data != nullptr) {
        Math<T>::product(in.x.transposed(), columns(rows, n, width), into.wx);
    }
    if (into.wh.data != nullptr) {
        Math<T>::product(columns(saved, n + width, n).transposed(), columns(rows, n, joined),
                         columns(into.wh, 0, joined));
        Math<T>::product(columns(saved, kind == CellKind::gru ? 0 : n + width, n).transposed(),
                         columns(rows, 0, width - joined), columns(into.wh, joined, n));
    }
    if (into.bx != nullptr) {
        add_to_bias(n, width, into.bx);
    }
    if (into.bh != nullptr) {
        add_to_bias(n, joined, into.bh);
        add_to_bias(0, width - joined, into.bh + joined);
    }
}

template struct Recurrent<float>;
template struct Recurrent<double>;

}  // namespace xg::detail::cuda
