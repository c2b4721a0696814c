// Derivatives of any order: create_graph, Jacobians and Hessians.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/derivative/create_graph.hpp>
#include <xgrad/derivative/jacobian.hpp>

#include <xgrad/core/restore_macros.inc>
