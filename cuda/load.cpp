// Loading a compiled kernel. It is the one call of the platform that the tests' emulator replaces,
// since that runs the kernel's source.
#include "context.hpp"
#include "platform.hpp"

namespace xg::detail::cuda::platform {

const void* load(const std::string& image, const std::string& /*source*/) {
    const OnDevice guard;
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    check(cudaLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "loading a kernel");
    check(cudaLibraryGetKernel(&kernel, library, "statement"), "loading a kernel");
    return kernel;
}

}  // namespace xg::detail::cuda::platform
