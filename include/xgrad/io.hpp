// Files: safetensors and npy, parameters and optimisers.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/io/npy.hpp>
#include <xgrad/io/optimizer.hpp>
#include <xgrad/io/parameters.hpp>
#include <xgrad/io/safetensors.hpp>

#ifdef XGRAD_DEFINITIONS
#include <xgrad/io/npy_format.hpp>
#include <xgrad/io/safetensors_format.hpp>
#endif

#include <xgrad/core/restore_macros.inc>
