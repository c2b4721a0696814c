// With two_files_b.cpp: the headers define nothing twice, and survive a host's macros.
#include <cstdlib>

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define I 2

#include <xgrad/xgrad.hpp>

xg::Var<double> cube(const xg::Var<double>& x);

int main() {
    const xg::Var<double> x(max(I, min(0, 1)));  // the host's macros are back
    xg::backward(cube(x));
    return x.grad().item() == 12 ? EXIT_SUCCESS : EXIT_FAILURE;
}
