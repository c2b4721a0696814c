// Files for tests: a temporary folder, their bytes, and the optional folder of real data.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace test {

using Path = std::filesystem::path;

/// A new, empty folder, whose name fits no one code page, and that is removed with its contents.
class Folder {
public:
    Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();

    Path operator/(const std::string& name) const {
        return path_ / std::u8string(name.begin(), name.end());
    }
    std::ptrdiff_t file_count() const;

private:
    Path path_;
};

std::string contents(const Path& path);
void write_file(const Path& path, const std::string& text);

inline std::span<const std::byte> bytes(const std::string& text) {
    return std::as_bytes(std::span(text));
}

/// A file that tests/reference/make_files.py makes or checks.
Path reference_file(const std::string& name);

/// A file in the folder that a variable names. Without that, it has ctest show the test as skipped.
std::optional<Path> data_file(const std::string& name, const char* variable = "XGRAD_DATA_DIR");

/// A safetensors file of this header and data.
std::string safetensors_of(const std::string& header, const std::string& data = "");

/// A safetensors file with the first `from` in its header replaced.
std::string with_header_edit(const std::string& file, const std::string& from,
                             const std::string& to);

}  // namespace test
