// Compiled functions, traced ones that save, load and run without their source, streams of
// those, and the registry of your own ops.
#pragma once

#include <xgrad/ops.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/core/random.hpp>
#include <xgrad/function/compile.hpp>
#include <xgrad/function/registry.hpp>
#include <xgrad/function/stream.hpp>
#include <xgrad/function/trace.hpp>
#include <xgrad/io/parameters.hpp>
#include <xgrad/nn/losses.hpp>
#include <xgrad/seq/recurrence.hpp>

#ifdef XGRAD_DEFINITIONS
#include <xgrad/function/compiled.hpp>
#include <xgrad/function/members.hpp>
#include <xgrad/function/stream/planner.hpp>
#include <xgrad/function/tracing.hpp>
#endif

#include <xgrad/core/restore_macros.inc>
