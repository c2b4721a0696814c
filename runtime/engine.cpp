// The part of xgrad::runtime that has statements, sweeps and the driver.
#define XGRAD_IN_ENGINE template

#include <xgrad/graph.hpp>
