// Probability: densities, tails, special functions, transforms and the NUTS sampler. It needs
// Boost.Math's headers.
#pragma once

#include <xgrad/xgrad.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/prob/densities.hpp>
#include <xgrad/prob/multivariate.hpp>
#include <xgrad/prob/nuts.hpp>
#include <xgrad/prob/tails.hpp>
#include <xgrad/prob/transforms.hpp>

#include <xgrad/core/restore_macros.inc>
