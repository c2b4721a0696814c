// The workloads' inputs, the same numbers as peers.py makes.
#pragma once

#include <xgrad/xgrad.hpp>

#include <cmath>
#include <vector>

namespace bench {

/// Input number `k` of a workload.
template <class T>
xg::Tensor<T> fill(const xg::Shape& shape, int k, double scale = 1) {
    std::vector<T> values(static_cast<std::size_t>(shape.elements()));
    for (std::size_t i = 0; i < values.size(); ++i) {
        const auto cycle = static_cast<double>(i % 1013);
        values[i] = static_cast<T>(
            scale * std::sin(0.7 * static_cast<double>(i) + 1e-3 * cycle * cycle + k));
    }
    return {shape, values};
}

/// Sequences of 1 to 125 steps.
inline xg::Offsets ragged_offsets(std::int64_t count) {
    std::vector<std::int64_t> lengths(count);
    for (std::int64_t i = 0; i < count; ++i) {
        lengths[i] = 1 + (i * 37 % 64) * (i * 37 % 64) / 32;
    }
    return xg::Offsets::from_lengths(lengths);
}

}  // namespace bench
