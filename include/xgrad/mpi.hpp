// Data-parallel training over MPI. Link xgrad::mpi; xgrad.hpp does not include this.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/mpi/gpu.hpp>
#include <xgrad/mpi/parameters.hpp>

#include <xgrad/core/restore_macros.inc>
