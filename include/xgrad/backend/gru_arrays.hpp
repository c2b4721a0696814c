// What a GRU kernel is given, on either device.
#pragma once

#include <xgrad/backend/matrix.hpp>

namespace xg::detail {

/// Which rows one sequence takes, in the order of its steps.
struct GruLane {
    Index sequence;
    Index length;
    Index first;
    Index stride;
};

/// The arguments of a GRU, or their gradients. Any but the weights may be null.
template <class V>
struct GruArrays {
    Matrix<V> x;   // [rows, in], row-major
    Matrix<V> wx;  // [in, 3n]
    Matrix<V> wh;  // [n, 3n]
    V* bx;
    V* bh;  // only with the reset after the product
    V* h0;  // [sequences, n]
};

}  // namespace xg::detail
