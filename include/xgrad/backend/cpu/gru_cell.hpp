// One step of a GRU for a batch of rows: its packed recurrent weights, and the fused gates.
#pragma once

#include <xgrad/backend/cpu/driver.hpp>
#include <xgrad/backend/cpu/packed.hpp>
#include <xgrad/math/functions.hpp>

#include <functional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Where things lie in the row that a GRU works on for one step of one sequence. Each part is
/// padded to whole packs. The input product fills r, u and c, which are adjacent in that order.
/// With the reset after it, the recurrent product fills `inner`, r and u, which are adjacent too.
struct GruRow {
    static constexpr Index inner = 0;  // h·Uc + bhc or, with the reset before the product, r∘h
    Index n;
    Index padded;
    Index r = padded;
    Index u = 2 * padded;
    Index c = 3 * padded;
    Index previous = 4 * padded;  // the state before the step; rows of gradients end before this
    Index size = 5 * padded;

    /// The place of a gate, numbered as in the weights.
    Index gate(Index number) const { return (1 + number) * padded; }

    /// The same for the recurrent product.
    Index recurrent_gate(Index number, bool reset_after) const {
        return reset_after && number == 2 ? inner : gate(number);
    }

    /// Adds the biases, each `[3n]`, into a row. `bh` is null with the reset before the product.
    template <class T>
    void add_biases(const T* bx, const T* bh, T* row) const {
        for (Index number = 0; number < 3; ++number) {
            for (Index j = 0; j < n; ++j) {
                row[gate(number) + j] += bx[number * n + j];
                row[recurrent_gate(number, true) + j] += bh != nullptr ? bh[number * n + j] : 0;
            }
        }
    }
};

template <class T>
GruRow gru_row(Index n) {
    return {n, round_up_to_packs<T>(n)};
}

/// The rows of the sequences that are live at one step, and their states.
template <class T>
struct GruBatch {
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

/// The recurrent weights `[n, 3n]`, packed for the product with states or, `transposed`, with rows.
template <class T>
struct GruWeights {
    GruRow at;
    bool reset_after;
    Index first = reset_after ? GruRow::inner : at.r;  // of the parts of a row that `gates` covers
    PackedMatrix<T> gates;
    PackedMatrix<T> candidate;  // apart only if the reset comes before it

    GruWeights(const Matrix<const T>& wh, bool is_reset_after, bool transposed)
        : at(gru_row<T>(wh.rows)),
          reset_after(is_reset_after),
          gates(transposed ? at.u + at.n - first : at.n, transposed ? at.padded : at.c - first),
          candidate(reset_after ? 0 : at.n, at.padded) {
        for (Index number = 0; number < 3; ++number) {
            const Matrix<const T> part = wh.block(0, number * at.n, at.n, at.n);
            const bool apart = !reset_after && number == 2;
            const Index place = apart ? 0 : at.recurrent_gate(number, reset_after) - first;
            (apart ? candidate : gates)
                .set(transposed ? place : 0, transposed ? 0 : place,
                     transposed ? part.transposed() : part);
        }
    }
};

template <Floating T>
class GruCell {
    using P = Pack<T>;

public:
    GruCell(const Matrix<const T>& wh, bool reset_after) : w_(wh, reset_after, false) {}

    /// Takes rows that hold the biases and the input product, and advances the states. The rows
    /// are left with what backward needs. `clean` may cut off tiny values.
    template <class Clean = std::identity>
    [[gnu::flatten]] void step(const GruBatch<T>& batch, Clean clean = {}) const {
        const GruRow at = w_.at;
        // Gates need only absolute accuracy, and tanh is quicker than a sigmoid through exp.
        const auto activate = [clean](T* gate) {
            const P y = fma(math::tanh(0.5 * clean(P::load(gate))), 0.5, 0.5);
            y.store(gate);
            return y;
        };
        w_.gates.add_products(batch.states, 0, batch.rows, w_.first, batch.count);
        // Two loops have shorter chains of dependent steps than one.
        batch.for_each_pack(at.padded, [&](T* row, const T* h, Index /*i*/, Index /*j*/) {
            const P r = activate(row + at.r);
            activate(row + at.u);
            if (w_.reset_after) {
                fma(r, P::load(row + GruRow::inner), P::load(row + at.c)).store(row + at.c);
            } else {
                (r * P::load(h)).store(row + GruRow::inner);
            }
        });
        if (!w_.reset_after) {
            w_.candidate.add_products(batch.rows, GruRow::inner, batch.rows, at.c, batch.count);
        }
        batch.for_each_pack(at.padded, [&](T* row, T* h, Index /*i*/, Index /*j*/) {
            const P c = math::tanh(clean(P::load(row + at.c)));
            const P before = P::load(h);
            c.store(row + at.c);
            before.store(row + at.previous);
            clean(fma(P::load(row + at.u), before - c, c)).store(h);
        });
    }

private:
    GruWeights<T> w_;
};

/// A step backward. Its states are the gradients of the states, and its rows those of the rows.
template <Floating T>
class GruAdjointCell {
    using P = Pack<T>;

public:
    GruAdjointCell(const Matrix<const T>& wh, bool reset_after) : w_(wh, reset_after, true) {}

    /// Writes the rows, and takes the states back by one step.
    [[gnu::flatten]] void step(const GruBatch<T>& batch, const T* const* saved) const {
        const GruRow at = w_.at;
        batch.for_each_pack(at.padded, [&](T* row, T* h, Index i, Index j) {
            const auto value = [from = saved[i] + j](Index part) { return P::load(from + part); };
            const P u = value(at.u);
            const P c = value(at.c);
            const P kept = P::load(h) * u;
            const P dc = P::load(h) * (1 - u) * (1 - c * c);
            dc.store(row + at.c);
            (kept * (1 - u) * (value(at.previous) - c)).store(row + at.u);
            kept.store(h);
            if (w_.reset_after) {
                const P r = value(at.r);
                (dc * r).store(row + GruRow::inner);
                (dc * r * (1 - r) * value(GruRow::inner)).store(row + at.r);
            } else {
                P(0).store(row + GruRow::inner);
            }
        });
        if (!w_.reset_after) {
            w_.candidate.add_products(batch.rows, at.c, batch.rows, GruRow::inner, batch.count);
            batch.for_each_pack(at.padded, [&](T* row, T* h, Index i, Index j) {
                const P r = P::load(saved[i] + j + at.r);
                const P through = P::load(row + GruRow::inner) * r;
                (through * (1 - r) * P::load(saved[i] + j + at.previous)).store(row + at.r);
                (P::load(h) + through).store(h);
            });
        }
        w_.gates.add_products(batch.rows, w_.first, batch.states, 0, batch.count);
    }

private:
    GruWeights<T> w_;
};

}}  // namespace xg::detail::XGRAD_ISA
