// One step of a GRU or an LSTM for a batch of rows: its packed recurrent weights, and the fused
// gates.
#pragma once

#include <xgrad/backend/cpu/driver.hpp>
#include <xgrad/backend/cpu/packed.hpp>
#include <xgrad/backend/recurrent_arrays.hpp>
#include <xgrad/math/functions.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Where things lie in the row that a cell works on for one step of one sequence. Each part is
/// padded to whole packs, and the input product fills the gates, which are adjacent.
///
///     GRU    inner, r, u, c       h before
///     LSTM   i, f, g, o           h before, c before, tanh of c after
///
/// With the reset after it, a GRU's recurrent product fills `inner`, r and u.
struct CellRow {
    static constexpr Index inner = 0;  // h·Uc + bhc or, with the reset before the product, r∘h
    CellKind kind;
    Index n;
    Index padded;
    Index gates = gates_of(kind);
    Index states = states_of(kind);
    Index previous = 4 * padded;  // rows of gradients end before this
    Index size = (kind == CellKind::lstm ? 7 : 5) * padded;

    /// The place of a gate, numbered as in the weights.
    Index gate(Index number) const { return (4 - gates + number) * padded; }

    /// The same for the recurrent product.
    Index recurrent_gate(Index number) const {
        return kind == CellKind::gru_reset_after && number == 2 ? inner : gate(number);
    }

    /// Adds the biases into a row. `bh` may be null.
    template <class T>
    void add_biases(const T* bx, const T* bh, T* row) const {
        for (Index number = 0; number < gates; ++number) {
            for (Index j = 0; j < n; ++j) {
                row[gate(number) + j] += bx[number * n + j];
                row[recurrent_gate(number) + j] += bh != nullptr ? bh[number * n + j] : 0;
            }
        }
    }
};

template <class T>
CellRow cell_row(CellKind kind, Index n) {
    return {kind, n, round_up_to_packs<T>(n)};
}

/// The rows of the sequences that are live at one step, and their states.
template <class T>
struct CellBatch {
    T* const* rows;
    T* const* states;
    Index count;

    /// Calls `f(row + j, state + j, i, j)` for each pack j of each sequence i.
    template <class F>
    void for_each_pack(Index padded, F f) const {
        for (Index i = 0; i < count; ++i) {
            T* const row = rows[i];
            T* const state = states[i];
            for (Index j = 0; j < padded; j += Pack<T>::width) {
                f(row + j, state + j, i, j);
            }
        }
    }
};

/// The recurrent weights, packed for the product with states or, `transposed`, with rows.
template <class T>
struct CellWeights {
    CellRow at;
    bool resets_first = at.kind == CellKind::gru;
    Index first = resets_first ? at.gate(0) : 0;  // of the parts of a row that `gates` covers
    Index width = (resets_first ? 2 : at.gates) * at.padded;
    PackedMatrix<T> gates;
    PackedMatrix<T> candidate;  // apart only if the reset comes before it

    CellWeights(const Matrix<const T>& wh, CellKind kind, bool transposed)
        : at(cell_row<T>(kind, wh.rows)),
          gates(transposed ? width - at.padded + at.n : at.n, transposed ? at.padded : width),
          candidate(resets_first ? at.n : 0, at.padded) {
        for (Index number = 0; number < at.gates; ++number) {
            const Matrix<const T> part = wh.block(0, number * at.n, at.n, at.n);
            const bool apart = resets_first && number == 2;
            const Index place = apart ? 0 : at.recurrent_gate(number) - first;
            (apart ? candidate : gates)
                .set(transposed ? place : 0, transposed ? 0 : place,
                     transposed ? part.transposed() : part);
        }
    }
};

template <Floating T>
class ForwardCell {
    using P = Pack<T>;

public:
    ForwardCell(const Matrix<const T>& wh, CellKind kind) : w_(wh, kind, false) {}

    /// Takes rows that hold the biases and the input product, and advances the states. The rows
    /// are left with what backward needs.
    void step(const CellBatch<T>& batch) const {
        w_.gates.add_products(batch.states, 0, batch.rows, w_.first, batch.count);
        w_.at.kind == CellKind::lstm ? lstm(batch) : gru(batch);
    }

private:
    /// Gates need only absolute accuracy, and tanh is quicker than a sigmoid through exp.
    static P activate(T* gate) {
        const P y = fma(math::tanh(0.5 * P::load(gate)), 0.5, 0.5);
        y.store(gate);
        return y;
    }

    // Two loops have shorter chains of dependent steps than one.
    [[gnu::flatten]] void gru(const CellBatch<T>& batch) const {
        const Index part = w_.at.padded;
        batch.for_each_pack(part, [&](T* row, const T* h, Index /*i*/, Index /*j*/) {
            const P r = activate(row + part);
            activate(row + 2 * part);
            if (w_.resets_first) {
                (r * P::load(h)).store(row);
            } else {
                fma(r, P::load(row), P::load(row + 3 * part)).store(row + 3 * part);
            }
        });
        if (w_.resets_first) {
            w_.candidate.add_products(batch.rows, 0, batch.rows, 3 * part, batch.count);
        }
        batch.for_each_pack(part, [&](T* row, T* h, Index /*i*/, Index /*j*/) {
            const P c = math::tanh(P::load(row + 3 * part));
            const P before = P::load(h);
            c.store(row + 3 * part);
            before.store(row + 4 * part);
            fma(P::load(row + 2 * part), before - c, c).store(h);
        });
    }

    [[gnu::flatten]] void lstm(const CellBatch<T>& batch) const {
        const Index part = w_.at.padded;
        batch.for_each_pack(part, [&](T* row, T* state, Index /*i*/, Index /*j*/) {
            const P g = math::tanh(P::load(row + 2 * part));
            const P before = P::load(state + part);
            g.store(row + 2 * part);
            before.store(row + 5 * part);
            fma(activate(row + part), before, activate(row) * g).store(state + part);
        });
        batch.for_each_pack(part, [&](T* row, T* state, Index /*i*/, Index /*j*/) {
            const P squashed = math::tanh(P::load(state + part));
            squashed.store(row + 6 * part);
            P::load(state).store(row + 4 * part);
            (activate(row + 3 * part) * squashed).store(state);
        });
    }

    CellWeights<T> w_;
};

/// A step backward. Its states are the gradients of the states, and its rows those of the rows.
template <Floating T>
class AdjointCell {
    using P = Pack<T>;

public:
    AdjointCell(const Matrix<const T>& wh, CellKind kind) : w_(wh, kind, true) {}

    /// Writes the rows, and takes the states back by one step.
    void step(const CellBatch<T>& batch, const T* const* saved) const {
        w_.at.kind == CellKind::lstm ? lstm(batch, saved) : gru(batch, saved);
        w_.gates.add_products(batch.rows, w_.first, batch.states, 0, batch.count);
    }

private:
    [[gnu::flatten]] void gru(const CellBatch<T>& batch, const T* const* saved) const {
        const Index part = w_.at.padded;
        batch.for_each_pack(part, [&](T* row, T* h, Index i, Index j) {
            const auto value = [&](Index number) { return P::load(saved[i] + j + number * part); };
            const P u = value(2);
            const P c = value(3);
            const P kept = P::load(h) * u;
            const P dc = P::load(h) * (1 - u) * (1 - c * c);
            dc.store(row + 3 * part);
            (kept * (1 - u) * (value(4) - c)).store(row + 2 * part);
            kept.store(h);
            if (w_.resets_first) {
                P(0).store(row);
            } else {
                const P r = value(1);
                (dc * r).store(row);
                (dc * r * (1 - r) * value(0)).store(row + part);
            }
        });
        if (w_.resets_first) {
            w_.candidate.add_products(batch.rows, 3 * part, batch.rows, 0, batch.count);
            batch.for_each_pack(part, [&](T* row, T* h, Index i, Index j) {
                const P r = P::load(saved[i] + j + part);
                const P through = P::load(row) * r;
                (through * (1 - r) * P::load(saved[i] + j + 4 * part)).store(row + part);
                (P::load(h) + through).store(h);
            });
        }
    }

    [[gnu::flatten]] void lstm(const CellBatch<T>& batch, const T* const* saved) const {
        const Index part = w_.at.padded;
        batch.for_each_pack(part, [&](T* row, T* state, Index lane, Index j) {
            const T* const from = saved[lane] + j;
            const auto value = [&](Index number) { return P::load(from + number * part); };
            const auto [i, f, g, o] = std::array{value(0), value(1), value(2), value(3)};
            const P squashed = value(6);
            const P through = P::load(state) * o;
            const P dc = fma(through, 1 - squashed * squashed, P::load(state + part));
            (dc * i * g * (1 - i)).store(row);
            (dc * f * value(5) * (1 - f)).store(row + part);
            (dc * i * (1 - g * g)).store(row + 2 * part);
            (through * squashed * (1 - o)).store(row + 3 * part);
            P(0).store(state);
            (dc * f).store(state + part);
        });
    }

    CellWeights<T> w_;
};

}}  // namespace xg::detail::XGRAD_ISA
