// Ragged batches, the ops within their sequences, and the GRU.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/seq/functions.hpp>
#include <xgrad/seq/recurrence.hpp>

#include <xgrad/core/restore_macros.inc>
