// What the libFuzzer targets share. scripts/fuzz builds and runs them.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>

namespace fuzz {

/// Runs `f`, which may throw `Allowed` and nothing else.
template <class Allowed, class F>
void unless(F f) {
    try {
        f();
    } catch (const Allowed&) {  // NOLINT(bugprone-empty-catch)
    }
}

inline void require(bool holds) {
    if (!holds) {
        std::abort();
    }
}

/// Sets the length at the start of a safetensors file to that of its header, which is taken to
/// end at the last `}` before a byte that JSON cannot hold. Few edits would get past it otherwise.
inline std::string with_mended_length(const std::uint8_t* data, std::size_t size) {
    std::string file(data, data + size);
    std::size_t end = 8;
    while (end < size && data[end] >= ' ' && data[end] < 127) {
        ++end;
    }
    if (size > 8 && (end = file.rfind('}', end - 1)) != std::string::npos && end > 8) {
        const std::size_t length = std::min(file.find_first_not_of(' ', end + 1), size) - 8;
        for (std::size_t i = 0; i < 8; ++i) {
            file[i] = static_cast<char>(length >> 8 * i);
        }
    }
    return file;
}

}  // namespace fuzz
