// The solvers' arithmetic. They compute in double, whatever the type of f.
#pragma once

#include <xgrad/core/config.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

using Vector = std::vector<double>;

inline constexpr double unbounded = std::numeric_limits<double>::infinity();

/// Σ term(i), for i from 0 to n in order. Eight partial sums let the compiler use SIMD.
template <class F>
double sum_of(std::size_t n, F term) {
    std::array<double, 8> sums{};
    std::size_t i = 0;
    for (; i + 8 <= n; i += 8) {
#pragma GCC unroll 8
        for (std::size_t k = 0; k < 8; ++k) {
            sums[k] += term(i + k);
        }
    }
    double sum = 0;
    for (; i < n; ++i) {
        sum += term(i);
    }
    for (const double part : sums) {
        sum += part;
    }
    return sum;
}

inline double inner(const double* a, const double* b, std::size_t n) {
    return sum_of(n, [=](std::size_t i) { return a[i] * b[i]; });
}

inline double inner(const Vector& a, const Vector& b) {
    return inner(a.data(), b.data(), a.size());
}

/// a += factor·b.
inline void add_scaled(double* a, double factor, const double* b, std::size_t n) {
    std::size_t i = 0;
    for (; i + 8 <= n; i += 8) {
        std::array<double, 8> sums;  // all are read before any is written, as SIMD needs
#pragma GCC unroll 8
        for (std::size_t k = 0; k < 8; ++k) {
            sums[k] = a[i + k] + factor * b[i + k];
        }
#pragma GCC unroll 8
        for (std::size_t k = 0; k < 8; ++k) {
            a[i + k] = sums[k];
        }
    }
    for (; i < n; ++i) {
        a[i] += factor * b[i];
    }
}

inline void add_scaled(Vector& a, double factor, const Vector& b) {
    add_scaled(a.data(), factor, b.data(), a.size());
}

inline void multiply(Vector& a, double factor) {
    for (double& element : a) {
        element *= factor;
    }
}

inline void multiply(Vector& a, const Vector& factors) {
    for (std::size_t i = 0; i < a.size(); ++i) {
        a[i] *= factors[i];
    }
}

/// to = a − b, in the memory that `to` has.
inline void subtract(const Vector& a, const Vector& b, Vector& to) {
    to.resize(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) {
        to[i] = a[i] - b[i];
    }
}

/// The Euclidean norm, without overflow.
inline double length_of(const double* a, std::size_t n) {
    double length = std::sqrt(inner(a, a, n));
    if (!(length > 1e-140 && length < 1e140)) {
        length = 0;
        for (std::size_t i = 0; i < n; ++i) {
            length = a[i] == 0 ? length : std::hypot(length, a[i]);
        }
    }
    return length;
}

inline double length_of(const Vector& a) {
    return length_of(a.data(), a.size());
}

inline bool all_finite(const Vector& a) {
    return sum_of(a.size(), [&](std::size_t i) { return 0 * a[i]; }) == 0;
}

}}  // namespace xg::detail::XGRAD_ISA
