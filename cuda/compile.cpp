// A cache entry is all that the image depends on, the image's checksum, and the image. Entries are
// replaced atomically, and one that does not match is compiled again.
#include "compile.hpp"

#include <xgrad/io/replace_file.hpp>

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

namespace xg::detail::cuda {
namespace {

void check(nvrtcResult status, const std::string& log = "") {
    if (status != NVRTC_SUCCESS) {
        fail<DeviceError>(
            {"NVRTC: ", std::string(nvrtcGetErrorString(status)), log.empty() ? "" : "\n", log});
    }
}

/// The newest architecture that NVRTC knows and whose PTX runs on this one.
int nearest_known(int architecture) {
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    std::vector<int> known(static_cast<std::size_t>(count));
    check(nvrtcGetSupportedArchs(known.data()));
    const auto newer = std::upper_bound(known.begin(), known.end(), architecture);
    if (newer == known.begin()) {
        fail<DeviceError>({"NVRTC: this toolkit is too new for a GPU of compute capability ",
                           architecture / 10, ".", architecture % 10});
    }
    return *std::prev(newer);
}

std::string run_nvrtc(const std::string& source, std::span<const char* const> options, bool ptx) {
    nvrtcProgram program = nullptr;
    check(nvrtcCreateProgram(&program, source.c_str(), "statement.cu", 0, nullptr, nullptr));
    const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(&program,
                                                                              nvrtcDestroyProgram);
    const auto fetch = [&](auto get_size, auto get) {
        std::size_t size = 0;
        check(get_size(program, &size));
        std::string text(size, '\0');
        check(get(program, text.data()));
        return text;
    };
    const nvrtcResult status =
        nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
    check(status, fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
    return ptx ? fetch(nvrtcGetPTXSize, nvrtcGetPTX) : fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

/// FNV-1a.
std::uint64_t checksum(std::string_view text) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const char c : text) {
        hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
    }
    return hash;
}

/// Empty if there is to be no cache.
std::filesystem::path cache_folder() {
    if (const char* chosen = std::getenv("XGRAD_CUDA_CACHE")) {
        return chosen;
    }
    for (const auto& [variable, below] :
         {std::pair{"XDG_CACHE_HOME", "xgrad"}, {"HOME", ".cache/xgrad"}}) {
        if (const char* folder = std::getenv(variable); folder != nullptr && *folder == '/') {
            return std::filesystem::path(folder) / below;
        }
    }
    return {};
}

std::optional<std::string> read_entry(const std::filesystem::path& path,
                                      const std::string& key) try {
    const Bytes file(path);
    const std::uint64_t stated = little_endian(file.text(key.size(), 8, "the checksum"));
    std::string image = file.text(key.size() + 8, file.size() - key.size() - 8, "the image");
    return file.start(key.size()) == key && checksum(image) == stated
               ? std::optional(std::move(image))
               : std::nullopt;
} catch (const FormatError&) {
    return std::nullopt;
}

void write_entry(const std::filesystem::path& path, const std::string& entry) try {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    replace_file(path, [&](const Sink& sink) { sink(std::as_bytes(std::span(entry))); });
} catch (const FormatError&) {  // NOLINT(bugprone-empty-catch): without a cache it is only slower
}

}  // namespace

std::string compile(const std::string& source, int architecture) {
    const int known = nearest_known(architecture);
    const bool ptx = known != architecture;
    const std::string target = join({"--gpu-architecture=", ptx ? "compute_" : "sm_", known});
    // Without contraction, every kernel computes the same bits from one expression. The gradient
    // of max relies on that to find the elements that equal it.
    const std::array options{target.c_str(), "--std=c++17", "--fmad=false"};
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    const std::string key = join({major, ".", minor, std::string(options[0]),
                                  std::string(options[1]), std::string(options[2]), "\n", source});
    const std::filesystem::path folder = cache_folder();
    if (folder.empty()) {
        return run_nvrtc(source, options, ptx);
    }
    const std::filesystem::path path = folder / join({checksum(key), ".kernel"});
    if (std::optional<std::string> image = read_entry(path, key)) {
        return std::move(*image);
    }
    std::string image = run_nvrtc(source, options, ptx);
    write_entry(path, key + little_endian_text(checksum(image), 8) + image);
    return image;
}

}  // namespace xg::detail::cuda
