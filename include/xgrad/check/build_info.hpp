// build_info: what decides this build's speed.
#pragma once

#include <xgrad/core/number.hpp>
#include <xgrad/cpu/blas.hpp>
#include <xgrad/cpu/threads.hpp>

#include <string>

#ifdef __ELF__
// Weak, so that it is null with any other BLAS.
extern "C" [[gnu::weak]] char* openblas_get_config();  // NOLINT(readability-redundant-declaration)
#endif

namespace xg::inline XGRAD_ISA {

/// The version, instruction set, BLAS and threads, a line each, and a warning if unoptimised.
inline std::string build_info() {
    // Without a reference, the linker drops a BLAS that the program does not otherwise call.
    [[maybe_unused]] auto* volatile linked = &::cblas_sgemm;
    const char* blas = "a CBLAS other than OpenBLAS";
#ifdef __ELF__
    blas = openblas_get_config != nullptr ? openblas_get_config() : blas;
#endif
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
    return detail::join({"xgrad " XGRAD_VERSION "\ninstruction set: " XGRAD_QUOTE(XGRAD_ISA) " (",
                         detail::Pack<float>::width, " floats a pack)\nBLAS: ", blas, "\nthreads: ",
                         detail::available_threads(), " (", threading, ")\n", warning});
}

}  // namespace xg::inline XGRAD_ISA
