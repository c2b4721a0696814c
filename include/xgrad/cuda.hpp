// What the Cuda tag needs beyond the other headers. It includes nothing of the CUDA toolkit.
#pragma once

#include <xgrad/ops.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/backend/cuda/backend.hpp>
#include <xgrad/backend/cuda/interop.hpp>
#include <xgrad/ops/join.hpp>

#include <xgrad/core/restore_macros.inc>
