// How many threads xgrad's own loops may use, and how work is shared among them.
#pragma once

#include <xgrad/core/pool.hpp>
#include <xgrad/core/shape.hpp>

#include <atomic>
#include <chrono>
#include <exception>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace xg {
namespace detail {

/// A BLAS with a thread pool of its own keeps those threads spinning for a while after a product.
/// Starting ours against them makes both several times slower, so until then we use one thread.
inline void note_blas_threads() {
    process().blas_spins_until = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
}

inline bool blas_is_spinning() {
    return std::chrono::steady_clock::now() < process().blas_spins_until.load();
}

}  // namespace detail

/// Bounds the threads of xgrad's own loops, for the whole process. BLAS has its own setting.
/// `NumericError` if `count` is below 1.
inline void set_threads(detail::Integer count) {
    if (count < 1) {
        detail::fail<NumericError>({"set_threads: needs at least 1, got ", detail::Index{count}});
    }
    detail::process().thread_limit = count;
}

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// The threads that a loop may start here: one inside a parallel region or without OpenMP.
inline int available_threads() {
#ifdef _OPENMP
    constexpr Index most = 256;
    const Index limit = process().thread_limit.load(std::memory_order_relaxed);
    const Index wanted = limit > 0 ? limit : omp_get_max_threads();
    return omp_in_parallel() != 0 || this_thread().is_one_of_many
               ? 1
               : static_cast<int>(std::min(wanted, most));
#else
    return 1;
#endif
}

/// The threads for work that is `worth` that many, and can be cut into `parts`.
inline Index threads_for(double worth, Index parts) {
    if (worth < 2 || parts < 2) {
        return 1;
    }
    const Index most = std::min<Index>(available_threads(), parts);
    return worth < static_cast<double>(most) ? static_cast<Index>(worth) : most;
}

/// The least multiple of `unit` of which `parts` cover `extent`.
inline Index even_part(Index extent, Index parts, Index unit) {
    return divided_up(extent, parts * unit) * unit;
}

[[gnu::noinline]] inline void run_on_threads(Index shares, void (*run)(const void*, Index),
                                             const void* work) {
    std::exception_ptr error;
    std::atomic_flag failed;
#ifdef _OPENMP
    const bool alone = blas_is_spinning() || process().team == Team::lost;
    if (!alone && process().team == Team::unused) {
        process().team = Team::started;
    }
#pragma omp parallel for schedule(static) num_threads(alone ? 1 : shares)
#endif
    for (Index share = 0; share < shares; ++share) {
        try {
            run(work, share);
        } catch (...) {
            if (!failed.test_and_set()) {
                error = std::current_exception();
            }
        }
        pool::settle_thread();
    }
    if (error) {
        std::rethrow_exception(error);
    }
}

/// Calls `work(share)` for each share, on a thread of its own if OpenMP grants it. If any throws,
/// so does this, once all have ended.
template <class Work>
void run_shares(Index shares, const Work& work) {
    const auto run = [](const void* erased, Index share)
                         XGRAD_LAMBDA(noinline) { (*static_cast<const Work*>(erased))(share); };
    shares == 1 ? run(&work, 0) : run_on_threads(shares, run, &work);
}

}}  // namespace xg::detail::XGRAD_ISA
