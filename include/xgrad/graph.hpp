// Vars, gradients, checkpoints, parameters and ops of your own.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/graph/apply.hpp>
#include <xgrad/graph/backward.hpp>
#include <xgrad/graph/checkpoint.hpp>
#include <xgrad/graph/parameters.hpp>

#include <xgrad/core/restore_macros.inc>
