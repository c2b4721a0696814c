// The part of xgrad::runtime that has the larger array ops.
#define XGRAD_DEFINITIONS
#define XGRAD_IN_OPS template

#include <xgrad/nn.hpp>
#include <xgrad/ops.hpp>
#include <xgrad/seq.hpp>
