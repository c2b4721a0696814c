// All built-in ops.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/ops/activation.hpp>
#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/assign.hpp>
#include <xgrad/ops/attention.hpp>
#include <xgrad/ops/cast.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/convolution.hpp>
#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/geometry.hpp>
#include <xgrad/ops/index.hpp>
#include <xgrad/ops/join.hpp>
#include <xgrad/ops/matrix.hpp>
#include <xgrad/ops/parts.hpp>
#include <xgrad/ops/per_sample.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/pooling.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/ops/scan.hpp>
#include <xgrad/ops/shape.hpp>
#include <xgrad/ops/shift.hpp>
#include <xgrad/ops/softmax.hpp>
#include <xgrad/ops/sort.hpp>
#include <xgrad/ops/trigonometric.hpp>

#include <xgrad/core/restore_macros.inc>
