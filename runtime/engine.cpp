// The part of xgrad::runtime that has statements, sweeps, the driver and the optimisers.
#define XGRAD_DEFINITIONS
#define XGRAD_IN_ENGINE template

#include <xgrad/graph.hpp>
#include <xgrad/optim.hpp>
