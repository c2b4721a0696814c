// Tensors, their factories, random numbers, the errors and xg::math.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/backend/cuda/memory.hpp>
#include <xgrad/core/factories.hpp>
#include <xgrad/core/random.hpp>
#include <xgrad/core/tensor.hpp>
#include <xgrad/graph/vjp.hpp>
#include <xgrad/math/functions.hpp>
#include <xgrad/scalar/dual.hpp>

#include <xgrad/core/restore_macros.inc>
