// Real and Dual as Eigen scalars, and copies between Eigen's matrices and Tensors.
#pragma once

#include <xgrad/core.hpp>
#include <xgrad/scalar.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/eigen/convert.hpp>
#include <xgrad/eigen/traits.hpp>
#include <xgrad/eigen/zeros.hpp>

#include <xgrad/core/restore_macros.inc>
