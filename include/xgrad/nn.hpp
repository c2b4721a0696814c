// Layers and losses.
#pragma once

#include <xgrad/core/hide_macros.inc>

#include <xgrad/nn/attention.hpp>
#include <xgrad/nn/batch_norm.hpp>
#include <xgrad/nn/conv.hpp>
#include <xgrad/nn/dropout.hpp>
#include <xgrad/nn/embedding.hpp>
#include <xgrad/nn/linear.hpp>
#include <xgrad/nn/losses.hpp>
#include <xgrad/nn/normalization.hpp>
#include <xgrad/nn/recurrent.hpp>

#include <xgrad/core/restore_macros.inc>
