// Compiling a kernel's source with NVRTC, through a cache on disk.
#pragma once

#include <string>

namespace xg::detail::cuda {

/// The image for a compute capability: machine code or, for a GPU that NVRTC does not know, PTX
/// that the driver will compile. It needs no GPU.
std::string compile(const std::string& source, int architecture);

}  // namespace xg::detail::cuda
