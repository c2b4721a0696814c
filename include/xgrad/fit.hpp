// Jacobians, Hessians, dual numbers and the two solvers.
#pragma once

#include <xgrad/derivative.hpp>
#include <xgrad/ops.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/fit/least_squares.hpp>
#include <xgrad/fit/minimize.hpp>
#include <xgrad/lifted/apply_scalar.hpp>
#include <xgrad/lifted/reverse_mode.hpp>
#include <xgrad/lifted/vmap.hpp>

#ifdef XGRAD_DEFINITIONS
#include <xgrad/fit/find_minimum.hpp>
#include <xgrad/fit/fit_residuals.hpp>
#endif

#include <xgrad/core/restore_macros.inc>
