// See two_files_a.cpp. This one takes the folders' headers, after the system's <cblas.h>, and on
// x86-64 it is built for SSE2.
#if __has_include(<cblas.h>)
#include <cblas.h>
#endif

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define I 2

#include <xgrad/check.hpp>
#include <xgrad/core.hpp>
#include <xgrad/cuda.hpp>
#include <xgrad/fit.hpp>
#include <xgrad/function.hpp>
#include <xgrad/graph.hpp>
#include <xgrad/io.hpp>
#include <xgrad/nn.hpp>
#include <xgrad/ops.hpp>
#include <xgrad/optim.hpp>
#include <xgrad/seq.hpp>

std::string other_build_info() {
    return xg::build_info();
}

double slope_of_cube(double x, const xg::Shape& shape) {
    const xg::Var<double> v(xg::full<double>(shape, x));
    xg::backward(xg::sum(v * v * v));
    return v.grad()(-1);
}
