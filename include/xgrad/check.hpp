// Testing and inspection.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/check/allclose.hpp>
#include <xgrad/check/build_info.hpp>
#include <xgrad/check/gradient.hpp>

#include <xgrad/core/restore_macros.inc>
