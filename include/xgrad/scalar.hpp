// Scalar code: Real and Tape, Dual, and sparse derivatives. It needs neither xtensor nor BLAS.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/scalar/dual.hpp>
#include <xgrad/scalar/sparse.hpp>
#include <xgrad/scalar/tape.hpp>

#include <xgrad/core/restore_macros.inc>
