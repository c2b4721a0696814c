// A recurrence written with other ops, step by step. Its derivatives past the first come from this.
#pragma once

#include <xgrad/backend/recurrent_arrays.hpp>
#include <xgrad/ops/index.hpp>
#include <xgrad/ops/product.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class V>
struct RecurrentVars {
    CellKind kind;
    V x;  // [rows, in]
    V wx;
    V wh;
    V bx;
    std::optional<V> bh;  // not for `CellKind::gru`
    V h0;
};

/// The next states, from the last and the inputs' share of the gates.
template <class V>
V gru_step(const RecurrentVars<V>& gru, const V& h, const V& inputs) {
    const Index n = h.shape(1);
    const auto gate = [n](const V& joined, Index k) {
        return xg::slice(joined, -1, k * n, (k + 1) * n);
    };
    const auto add = [](auto a, auto b) { return a + b; };
    const auto blend = [](auto before, auto x_u, auto h_u, auto x_c, auto h_c) {
        const auto c = math::tanh(x_c + h_c);
        return c + math::sigmoid(x_u + h_u) * (before - c);
    };
    const auto reset = [](auto x_r, auto h_r, auto what) {
        return math::sigmoid(x_r + h_r) * what;
    };

    const V states = gru.bh ? formula(add, xg::matmul(h, gru.wh), *gru.bh)
                            : xg::matmul(h, xg::slice(gru.wh, 1, 0, 2 * n));
    const V kept = formula(reset, gate(inputs, 0), gate(states, 0), gru.bh ? gate(states, 2) : h);
    return formula(blend, h, gate(inputs, 1), gate(states, 1), gate(inputs, 2),
                   gru.bh ? kept : xg::matmul(kept, gate(gru.wh, 2)));
}

template <class V>
V lstm_step(const RecurrentVars<V>& lstm, const V& state, const V& inputs) {
    const Index n = lstm.wh.shape(0);
    const auto part = [n](const V& joined, Index k) {
        return xg::slice(joined, -1, k * n, (k + 1) * n);
    };
    const auto remember = [](auto before, auto i, auto f, auto g) {
        return math::sigmoid(f) * before + math::sigmoid(i) * math::tanh(g);
    };
    const V gates = formula([](auto a, auto b) { return a + b; }, inputs,
                            xg::linear(part(state, 0), xg::transpose(lstm.wh), *lstm.bh));
    const V c = formula(remember, part(state, 1), part(gates, 0), part(gates, 1), part(gates, 2));
    const V h = formula([](auto o, auto cell) { return math::sigmoid(o) * math::tanh(cell); },
                        part(gates, 3), c);
    return xg::concat(std::array{h, c}, 1);
}

/// The output at each row, and the last state of each sequence. `lanes` are sorted by falling
/// length.
template <class T, class Device, class V = Var<T, Device>>
std::array<V, 2> composed_recurrence(const RecurrentVars<V>& cell,
                                     std::span<const SequenceLane> lanes) {
    const auto pick = [](const V& table, const std::vector<Index>& rows) {
        return xg::take(table, Tensor<Index, Device>({rows.size()}, rows), 0);
    };
    // All states go in one table: those at the start, then those after each step in turn.
    std::vector<Index> sequences;
    std::vector<Index> last(lanes.size());
    for (const SequenceLane& lane : lanes) {
        last[lane.sequence] = std::ssize(sequences);
        sequences.push_back(lane.sequence);
    }
    std::vector<Index> rows;
    std::vector<Index> places(cell.x.shape(0));
    std::vector<Index> ends{0};  // of each step's rows
    for (Index step = 0; !lanes.empty() && step < lanes[0].length; ++step) {
        for (std::size_t i = 0; i < lanes.size() && step < lanes[i].length; ++i) {
            rows.push_back(lanes[i].first + step * lanes[i].stride);
            places[rows.back()] = last[lanes[i].sequence] =
                std::ssize(lanes) + std::ssize(rows) - 1;
        }
        ends.push_back(std::ssize(rows));
    }

    const V inputs = xg::linear(pick(cell.x, rows), xg::transpose(cell.wx), cell.bx);
    const auto advance = cell.kind == CellKind::lstm ? lstm_step<V> : gru_step<V>;
    std::vector<V> states{pick(cell.h0, sequences)};
    for (std::size_t step = 1; step < ends.size(); ++step) {
        states.push_back(advance(cell, xg::slice(states.back(), 0, 0, ends[step] - ends[step - 1]),
                                 xg::slice(inputs, 0, ends[step - 1], ends[step])));
    }
    const V table = xg::concat(states);
    return {xg::slice(pick(table, places), 1, 0, cell.wh.shape(0)), pick(table, last)};
}

}}  // namespace xg::detail::XGRAD_ISA
