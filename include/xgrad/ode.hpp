// Differential and implicit equations: odeint and root. With XGRAD_HAS_SUNDIALS, stiff ones too.
#pragma once

#include <xgrad/xgrad.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/ode/odeint.hpp>
#include <xgrad/ode/root.hpp>

#include <xgrad/core/restore_macros.inc>
