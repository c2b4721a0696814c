// Jacobians, Hessians, dual numbers and the two solvers.
#pragma once

#include <xgrad/ops.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/derivative/jacobian.hpp>
#include <xgrad/fit/apply_scalar.hpp>
#include <xgrad/fit/least_squares.hpp>
#include <xgrad/fit/minimize.hpp>

#include <xgrad/core/restore_macros.inc>
