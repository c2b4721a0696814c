// Linear systems, Cholesky factors and determinants, on cuBLAS and cuSOLVER. Those are
// column-major, so they see each matrix as its transpose: they factor P·aᵀ = L·U, and solve xᵀ·aᵀ =
// bᵀ.
#include "launch.cuh"

#include <vector>

namespace xg::detail::cuda {

/// The addresses of dense matrices of `size` elements, in a batch that broadcasts to `loop`.
template <class V>
std::vector<V*> addresses(V* first, Index size, const Shape& batch, const Shape& loop) {
    const Layout places = broadcast_layout(dense_layout(batch), loop);
    const Axes axes(places, places);
    std::vector<V*> list(static_cast<std::size_t>(size_of(loop)));
    for (Index i = 0; i < std::ssize(list); ++i) {
        list[i] = first + axes[i].from * size;
    }
    return list;
}

/// A pivot is lost in rounding if it is at most this share of what cancelled in it.
template <class T>
T lost_share(Index n) {
    return 2 * std::sqrt(static_cast<T>(n)) * std::numeric_limits<T>::epsilon();
}

template <class T>
struct Lu {
    Index n;
    Index count;
    Scratch<T> factors{count * n * n};
    Scratch<int> pivots{count * n};

    Lu(const T* a, const Shape& batch, Index order) : n(order), count(size_of(batch)) {
        require_blas_extents(count, n, n);
        spoil_recording();
        copy(a);
        if (count * n > 0) {
            platform::Libraries<T>::lu(addresses(factors.data(), n * n, batch, batch),
                                       static_cast<int>(n), pivots.data(),
                                       Scratch<int>(count).data());
        }
    }

    void copy(const T* a) const {
        for_each(count * n * n, [a, to = factors.data(), size = n * n,
                                 fault = fault_record()] __device__(Index i) {
            if (!is_finite(to[i] = a[i])) {
                report(fault, Fault::not_finite, i / size);
            }
        });
    }

    void require_regular() const {
        for_each(count * n, [all = factors.data(), order = n, share = lost_share<T>(n),
                             fault = fault_record()] __device__(Index i) {
            const T* const f = all + i / order * order * order;
            const Index k = i % order;
            T cancelled = 0;
            for (Index j = 0; j < k; ++j) {
                cancelled += fabs(f[j * order + k] * f[k * order + j]);
            }
            if (!(fabs(f[k * order + k]) > share * cancelled)) {
                report(fault, Fault::singular, i / order);
            }
        });
    }

    /// Multiplies each x[n, k] by its P, or by Pᵀ.
    void permute(const Axes& owners, Index k, bool transposed, T* x) const {
        for_each(owners.size * k, [=, all = pivots.data(), order = n] __device__(Index i) {
            const int* const swaps = all + owners[i / k].from * order;
            T* const column = x + i / k * order * k + i % k;
            for (Index step = 0; step < order; ++step) {
                const Index row = transposed ? order - 1 - step : step;
                // A NaN may leave a pivot unset.
                if (const Index other = swaps[row] - 1; other > row && other < order) {
                    const T held = column[row * k];
                    column[row * k] = column[other * k];
                    column[other * k] = held;
                }
            }
        });
    }
};

template <class T>
void require_regular_triangle(const T* a, Index count, Index n, bool lower) {
    for_each(count * n * n, [=, fault = fault_record()] __device__(Index i) {
        const Index row = i / n % n;
        const Index col = i % n;
        if ((lower ? col <= row : col >= row) && (!is_finite(a[i]) || (row == col && a[i] == 0))) {
            report(fault, a[i] == 0 ? Fault::singular : Fault::not_finite, i / n / n);
        }
    });
}

template <class T>
void Square<T>::solve(char triangle, bool transposed, const Shape& loop, Index k, T* x) const {
    require_blas_extents(size_of(loop), n, k);
    spoil_recording();
    const bool is_empty = size_of(loop) * n * k == 0;
    const auto divide_by = [&](const T* by, typename platform::Libraries<T>::Triangle part) {
        if (!is_empty) {
            platform::Libraries<T>::divide_by(addresses(by, n * n, batch, loop), part,
                                              addresses(x, n * k, loop, loop), static_cast<int>(k),
                                              static_cast<int>(n));
        }
    };
    if (triangle != 0) {
        require_regular_triangle(a, size_of(batch), n, triangle == 'L');
        divide_by(a, {triangle != 'L', transposed});
        return;
    }
    const Lu<T> lu(a, batch, n);
    lu.require_regular();
    const Layout places = broadcast_layout(dense_layout(batch), loop);
    const Axes owners(places, places);
    lu.permute(owners, transposed && !is_empty ? k : 0, false, x);
    divide_by(lu.factors.data(), {transposed, transposed, transposed});
    divide_by(lu.factors.data(), {!transposed, transposed, !transposed});
    lu.permute(owners, transposed || is_empty ? 0 : k, true, x);
}

template <class T>
void Square<T>::identities(T* to) const {
    for_each(size_of(batch) * n * n, [to, order = n] __device__(Index i) {
        to[i] = i / order % order == i % order ? 1 : 0;
    });
}

template <class T>
void Square<T>::cholesky(T* l) const {
    const Index count = size_of(batch);
    const Index order = n;
    const Index size = n * n;
    if (count * size == 0) {
        return;
    }
    require_blas_extents(count, n, n);
    spoil_recording();
    const Scratch<T> memory(count * size);
    const Scratch<int> failures(count);
    T* const factors = memory.data();
    const T* const given = a;
    Fault* const fault = fault_record();
    for_each(count * size, [=] __device__(Index i) {
        factors[i] = given[i] / 2 + given[i - i % size + i % order * order + i / order % order] / 2;
        if (!is_finite(given[i])) {
            report(fault, Fault::not_finite, i / size);
        }
    });
    platform::Libraries<T>::cholesky(addresses(factors, size, batch, batch), static_cast<int>(n),
                                     failures.data());
    for_each(count * size,
             [=, info = failures.data(), share = lost_share<T>(n)] __device__(Index i) {
                 const Index row = i / order % order;
                 const Index col = i % order;
                 l[i] = col <= row ? factors[i - i % size + col * order + row] : 0;
                 if (row == col && (info[i / size] != 0 || !(l[i] * l[i] > share * given[i]))) {
                     report(fault, Fault::indefinite, i / size);
                 }
             });
}

template <class T>
void Square<T>::determinants(bool positive, T* values, T* signs) const {
    const Lu<T> lu(a, batch, n);
    if (positive) {
        lu.require_regular();
    }
    for_each(lu.count, [=, all = lu.factors.data(), swaps = lu.pivots.data(), order = n,
                        fault = fault_record()] __device__(Index i) {
        double mantissa = 1;  // kept apart from its exponent, so that it cannot overflow
        int exponent = 0;
        for (Index k = 0; k < order; ++k) {
            int own = 0;
            int carried = 0;
            const double pivot = frexp(static_cast<double>(all[(i * order + k) * order + k]), &own);
            mantissa = frexp(swaps[i * order + k] == k + 1 ? mantissa * pivot : -mantissa * pivot,
                             &carried);
            exponent += own + carried;
        }
        const int sign = mantissa > 0 ? 1 : mantissa < 0 ? -1 : 0;
        const double size = ldexp(fabs(mantissa), exponent);
        const double logarithm = size > 0x1p-1000 && size < 0x1p1000
                                     ? log(size)
                                     : log(fabs(mantissa)) + exponent * log(2.0);
        values[i] = static_cast<T>(signs != nullptr ? logarithm : sign * size);
        if (signs != nullptr) {
            signs[i] = static_cast<T>(sign);
        }
        if (positive && sign <= 0) {
            report(fault, Fault::negative, i);
        }
    });
}

template struct Square<float>;
template struct Square<double>;

}  // namespace xg::detail::cuda
