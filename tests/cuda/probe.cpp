// With a command, runs it if a GPU works, reports a skip if there is none, and fails if there is
// one that does not work. Without a command, hides any GPU and checks that this is a clean error.
#include <xgrad/core.hpp>

#include <unistd.h>

#include <cstdlib>
#include <iostream>

namespace {

bool absence_is_an_error() {
    ::setenv("CUDA_VISIBLE_DEVICES", "", 1);
    try {
        xg::ones<float, xg::Cuda>({1}).item();
    } catch (const xg::DeviceError& error) {
        std::cout << "with the GPUs hidden: " << error.what() << '\n';
        return xg::ones<float>({1}).item() == 1 &&
               std::string_view(error.what()).starts_with("CUDA: ");
    }
    return false;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc == 1) {
        return absence_is_an_error() ? 0 : 1;
    }
    if (xg::cuda_device_count() == 0) {
        std::cout << "skipped: no GPU, or no driver\n";
        return 0;
    }
    if (const float got = xg::full<float, xg::Cuda>({1}, 7).item(); got != 7) {
        std::cerr << "failed: a kernel wrote 7, and " << got << " was read back\n";
        return 1;
    }
    ::execvp(argv[1], argv + 1);
    std::cerr << "failed: " << argv[1] << " cannot be run\n";
    return 1;
} catch (const xg::DeviceError& error) {
    std::cerr << "failed: " << error.what() << '\n';
    return 1;
}
