// All of xgrad but <xgrad/prob.hpp>, <xgrad/ode.hpp>, <xgrad/onnx.hpp>, <xgrad/eigen.hpp> and
// <xgrad/mpi.hpp>.
#pragma once

#include <xgrad/check.hpp>
#include <xgrad/core.hpp>
#include <xgrad/cuda.hpp>
#include <xgrad/derivative.hpp>
#include <xgrad/fit.hpp>
#include <xgrad/function.hpp>
#include <xgrad/graph.hpp>
#include <xgrad/io.hpp>
#include <xgrad/nn.hpp>
#include <xgrad/ops.hpp>
#include <xgrad/optim.hpp>
#include <xgrad/scalar.hpp>
#include <xgrad/seq.hpp>
