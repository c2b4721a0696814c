// The hand-written kernels, compiled for the host.
#include <runtime.hpp>

#include <bit>

#include "dialect.hpp"

// NOLINTBEGIN(bugprone-suspicious-include)
#include <data.cu>
#include <gru.cu>
#include <math.cu>
// NOLINTEND(bugprone-suspicious-include)
