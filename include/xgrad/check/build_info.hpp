// build_info: what decides this build's speed.
#pragma once

#include <xgrad/backend/cpu/blas.hpp>
#include <xgrad/backend/cpu/threads.hpp>
#include <xgrad/core/number.hpp>

#include <string>

namespace xg { inline namespace XGRAD_ISA {

/// The version, instruction set, BLAS and threads, a line each, and a warning if unoptimised.
inline std::string build_info() {
#ifdef _OPENMP
    const char* threading = "OpenMP";
#else
    const char* threading = "built without OpenMP";
#endif
#ifdef __OPTIMIZE__
    const char* warning = "";
#else
    const char* warning = "not optimised: loops are many times slower than with -O2\n";
#endif
    return detail::join(
        {"xgrad " XGRAD_VERSION "\ninstruction set: " XGRAD_QUOTE(XGRAD_ISA) " (",
         detail::Pack<float>::width, " floats a pack)\nBLAS: ", detail::blas_description(),
         "\nthreads: ", detail::available_threads(), " (", threading, ")\n", warning});
}

}}  // namespace xg::XGRAD_ISA
