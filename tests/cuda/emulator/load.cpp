// Stands in for cuda/load.cpp: the host's compiler builds a generated kernel's source.
#include "emulator.hpp"

#include <platform.hpp>
#include <xgrad/core/errors.hpp>

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace xg::detail::cuda::platform {

const void* load(const std::string& image, const std::string& source) {
    emulator::require_no_capture("loading a kernel");
    if (!image.starts_with("\177ELF")) {
        emulator::die("NVRTC's image is no cubin");
    }
    const std::string text =
        source +
        R"(extern "C" void call(const void*, const void* p) { statement(*static_cast<const Parameter*>(p)); })"
        R"(extern "C" const unsigned long bytes = sizeof(Parameter);)";
    const std::string name = join({EMULATED_KERNELS "/", std::hash<std::string>{}(text), ".so"});
    if (!std::filesystem::exists(name)) {
        const std::string own = join({name, ::getpid()});
        std::filesystem::create_directories(EMULATED_KERNELS);
        std::ofstream(own + ".cpp") << text;
        const std::string command =
            join({"'" HOST_COMPILER "' -std=c++17 -ffreestanding -ffp-contract=off -fPIC -shared "
                  "-nostdlib -include '" DIALECT "' '",
                  own, ".cpp' -o '", own, "'"});
        if (std::system(command.c_str()) != 0) {
            emulator::die("a generated kernel does not compile for the host");
        }
        std::filesystem::remove(own + ".cpp");
        std::filesystem::rename(own, name);
    }
    void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        emulator::die(::dlerror());
    }
    return new emulator::Kernel{
        reinterpret_cast<decltype(emulator::Kernel::call)>(::dlsym(library, "call")), nullptr,
        *static_cast<const std::size_t*>(::dlsym(library, "bytes"))};
}

}  // namespace xg::detail::cuda::platform
