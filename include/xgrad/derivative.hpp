// Derivatives of any order: create_graph, Jacobians and Hessians.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/derivative/create_graph.hpp>
#include <xgrad/derivative/jacobian.hpp>

#ifdef XGRAD_DEFINITIONS
#include <xgrad/derivative/derive.hpp>
#endif

#include <xgrad/core/restore_macros.inc>
