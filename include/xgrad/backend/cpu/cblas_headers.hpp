// Lets a host include <cblas.h>, xtensor-blas and GSL after xgrad, in any order. Each of them
// declares CBLAS in its own way, so one set of declarations must serve all. xgrad uses none.
#pragma once

// MKL's header has much that the others lack, so where it could follow, nothing is declared.
#if __has_include(<cblas.h>) && !__has_include(<mkl_cblas.h>) && !defined(__MKL_CBLAS_H__) && \
    !defined(__GSL_CBLAS_H__) && !defined(CXXBLAS_DRIVERS_CBLAS_H) && !defined(XGRAD_NO_CBLAS_H)
#include <cblas.h>
#endif

#if defined(CBLAS_H) && !defined(__GSL_CBLAS_H__)
#define __GSL_CBLAS_H__  // NOLINT(bugprone-reserved-identifier)
#endif

#if defined(CBLAS_H) && !defined(CXXBLAS_DRIVERS_CBLAS_H)
#define CXXBLAS_DRIVERS_CBLAS_H 1

// xtensor-blas names this extension of OpenBLAS's, which Netlib's header lacks.
// NOLINTBEGIN(readability-identifier-naming)
namespace cxxblas::CBLAS {
inline constexpr auto CblasConjNoTrans = static_cast<CBLAS_TRANSPOSE>(114);
}
// NOLINTEND(readability-identifier-naming)
#endif
