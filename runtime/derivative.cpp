// The part of xgrad::runtime that has higher derivatives and the solvers.
#define XGRAD_DEFINITIONS
#define XGRAD_IN_DERIVATIVE template

#include <xgrad/derivative.hpp>
#include <xgrad/fit.hpp>
