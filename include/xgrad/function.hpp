// Traced functions that save, load and run without their source, and the registry of your own ops.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/function/registry.hpp>
#include <xgrad/function/trace.hpp>

#include <xgrad/core/restore_macros.inc>
