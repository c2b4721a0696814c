#include "files.hpp"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <stdexcept>

namespace test {

Folder::Folder() {
    const Path base = std::filesystem::temp_directory_path() / u8"xgrad-tést-試験-";
    do {
        path_ = Path(base).concat(std::to_string(std::random_device()()));
    } while (!create_directory(path_));
}

Folder::~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::ptrdiff_t Folder::file_count() const {
    return std::distance(std::filesystem::directory_iterator(path_), {});
}

std::string contents(const Path& path) {
    std::string text(std::filesystem::file_size(path), 0);
    std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text));
    return text;
}

void write_file(const Path& path, const std::string& text) {
    std::ofstream(path, std::ios::binary) << text;
}

Path reference_file(const std::string& name) {
    return Path(TEST_FILES) / name;
}

std::optional<Path> data_file(const std::string& name, const char* variable) {
    const char* folder = std::getenv(variable);
    if (folder == nullptr) {
        std::cout << "skipped: " << variable << " must name a folder with " << name << '\n';
        return std::nullopt;
    }
    return Path(folder) / name;
}

std::string safetensors_of(const std::string& header, const std::string& data) {
    const std::uint64_t size = header.size();
    std::string start(sizeof(size), 0);
    std::memcpy(start.data(), &size, sizeof(size));
    return start + header + data;
}

std::string with_header_edit(const std::string& file, const std::string& from,
                             const std::string& to) {
    std::uint64_t size = 0;
    std::memcpy(&size, file.data(), sizeof(size));
    std::string header = file.substr(sizeof(size), size);
    if (header.find(from) == std::string::npos) {
        throw std::runtime_error(from + " is not in " + header);
    }
    return safetensors_of(header.replace(header.find(from), from.size(), to),
                          file.substr(sizeof(size) + size));
}

}  // namespace test
