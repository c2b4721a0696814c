// With a command, runs it if there is a GPU and reports a skip if not. Without one, hides any GPU
// and checks that this is a clean error.
#include <xgrad/core.hpp>

#include <unistd.h>

#include <cstdlib>
#include <iostream>

int main(int argc, char** argv) {
    if (argc == 1) {
        ::setenv("CUDA_VISIBLE_DEVICES", "", 1);
    }
    try {
        xg::ones<float, xg::Cuda>({1}).item();
    } catch (const xg::DeviceError& error) {
        std::cout << (argc > 1 ? "skipped: " : "") << error.what() << '\n';
        return xg::ones<float>({1}).item() == 1 &&
                       std::string_view(error.what()).starts_with("CUDA: ")
                   ? 0
                   : 1;
    }
    if (argc > 1) {
        ::execvp(argv[1], argv + 1);
    }
    return 1;
}
