// What a recurrence's kernel is given, on either device.
#pragma once

#include <xgrad/backend/matrix.hpp>

namespace xg::detail {

enum class CellKind : std::uint8_t { gru, gru_reset_after, lstm };

constexpr Index gates_of(CellKind kind) {
    return kind == CellKind::lstm ? 4 : 3;
}

/// A state is h or, for the LSTM, h and then c.
constexpr Index states_of(CellKind kind) {
    return kind == CellKind::lstm ? 2 : 1;
}

/// Which rows one sequence takes, in the order of its steps.
struct SequenceLane {
    Index sequence;
    Index length;
    Index first;
    Index stride;
};

/// The arguments of a recurrence, or their gradients. Any but the weights may be null.
template <class V>
struct RecurrentArrays {
    Matrix<V> x;   // [rows, in], row-major
    Matrix<V> wx;  // [in, gates·n]
    Matrix<V> wh;  // [n, gates·n]
    V* bx;
    V* bh;  // not for `CellKind::gru`
    V* h0;  // [sequences, states·n]
};

}  // namespace xg::detail
