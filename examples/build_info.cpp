// Prints the instruction set, BLAS and threads that this build uses.
#include <xgrad/check/build_info.hpp>

#include <iostream>

int main() {
    std::cout << xg::build_info();
}
