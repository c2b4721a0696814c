// Tensors, their factories, random numbers, the errors and xg::math.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/core/dual_math.hpp>
#include <xgrad/core/factories.hpp>
#include <xgrad/core/math.hpp>
#include <xgrad/core/op.hpp>
#include <xgrad/core/random.hpp>
#include <xgrad/core/tensor.hpp>

#include <xgrad/core/restore_macros.inc>
