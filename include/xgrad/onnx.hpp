// ONNX: loading, differentiating and saving models. It needs protozero's headers.
#pragma once

#include <xgrad/xgrad.hpp>

#include <xgrad/core/hide_macros.inc>

#include <xgrad/onnx/model.hpp>
#include <xgrad/onnx/save.hpp>

#include <xgrad/core/restore_macros.inc>
