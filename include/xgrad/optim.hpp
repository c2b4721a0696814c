// Optimisers and gradient clipping.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/optim/adam.hpp>
#include <xgrad/optim/clip.hpp>
#include <xgrad/optim/sgd.hpp>

#include <xgrad/core/restore_macros.inc>
