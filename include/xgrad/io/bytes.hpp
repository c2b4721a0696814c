// Bytes: a file or a span of memory, read with every range checked against its size.
#pragma once

#include <xgrad/core/errors.hpp>

#define XGRAD_PLATFORM_FILES
#include <xgrad/core/platform.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace xg::detail {

/// A path, or the contents of a file.
template <class S>
concept Readable = std::convertible_to<const S&, std::filesystem::path> ||
                   std::convertible_to<const S&, std::span<const std::byte>>;

/// Messages, and the names that files hold, are in UTF-8 whatever the system's own encoding is.
inline std::string path_text(const std::filesystem::path& path) {
    const std::u8string text = path.u8string();
    return {text.begin(), text.end()};
}

inline std::filesystem::path path_from(std::string_view text) {
    return std::u8string(text.begin(), text.end());
}

/// The system would take a path to end at its first NUL, and so use another file.
inline void require_no_nul(const std::filesystem::path& path) {
    const std::string text = path_text(path);
    if (const std::size_t at = text.find('\0'); at != std::string::npos) {
        fail<FormatError>({text.substr(0, at), "\\0...: a path cannot contain a NUL"});
    }
}

/// Calls `f`, and reports a fault of the system as a `FormatError` that starts with `what`.
template <class F>
auto on_system(std::initializer_list<Piece> what, F f) {
    try {
        return f();
    } catch (const std::system_error& error) {
        fail<FormatError>({join(what), ": ", error.code().message()});
    }
}

class Bytes {
public:
    /// Keeps the file open, so a save that replaces it does not disturb a reader.
    explicit Bytes(const std::filesystem::path& path) : name_(path_text(path)) {
        require_no_nul(path);
        on_system({name_, ": cannot be opened"}, [&] {
            file_ = platform::open_to_read(path);
            const std::optional<std::uint64_t> size = platform::regular_size(file_);
            if (!size) {
                fail<FormatError>({name_, ": is not a regular file"});
            }
            size_ = *size;
        });
    }

    /// Borrows the memory until `own` is called.
    explicit Bytes(std::span<const std::byte> memory)
        : name_("(file in memory)"), size_(memory.size()), memory_(memory) {}

    Bytes(Bytes&&) = default;  // a copy would point into the original
    Bytes& operator=(Bytes&&) = default;

    void own() {
        owned_.assign(memory_.begin(), memory_.end());
        memory_ = owned_;
    }

    std::uint64_t size() const { return size_; }

    /// Throws unless the file has `count` bytes at `offset`.
    void require(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
        if (offset > size_ || count > size_ - offset) {
            fail<FormatError>({"truncated: ", what, " needs ", count, " bytes at offset ", offset,
                               ", but the file has only ", size_});
        }
    }

    void read(std::uint64_t offset, std::span<std::byte> out) const {
        require(offset, out.size(), "a read");
        if (!file_) {
            std::copy_n(memory_.data() + offset, out.size(), out.data());
            return;
        }
        while (!out.empty()) {
            const std::size_t got = on_system({"cannot be read"}, [&] {
                return platform::read_some(file_, offset,
                                           out.first(std::min(out.size(), largest_call)));
            });
            if (got == 0) {
                fail<FormatError>({"truncated while it was being read"});
            }
            offset += got;
            out = out.subspan(got);
        }
    }

    std::string text(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
        require(offset, count, what);
        std::string result(count, '\0');
        read(offset, std::as_writable_bytes(std::span(result)));
        return result;
    }

    /// Up to `count` of the first bytes.
    std::string start(std::uint64_t count) const { return text(0, std::min(count, size_), ""); }

    /// Calls `f`, and turns any error of ours but a `DeviceError` into a `FormatError` that names
    /// the file.
    template <class F>
    auto naming_errors(F f) const {
        try {
            return f();
        } catch (const DeviceError&) {
            throw;
        } catch (const Error& error) {
            fail<FormatError>({name_, ": ", error.what()});
        }
    }

    /// Some systems refuse to read or write 2 GiB at once.
    static constexpr std::size_t largest_call = std::size_t{1} << 30;

private:
    std::string name_;
    platform::Handle file_;
    std::uint64_t size_ = 0;
    std::span<const std::byte> memory_;
    std::vector<std::byte> owned_;
};

/// An unsigned number of up to 8 bytes.
inline std::uint64_t little_endian(std::span<const std::byte> bytes) {
    std::uint64_t value = 0;
    for (std::size_t i = bytes.size(); i-- > 0;) {
        value = value << 8 | std::to_integer<std::uint64_t>(bytes[i]);
    }
    return value;
}

inline std::uint64_t little_endian(std::string_view text) {
    return little_endian(std::as_bytes(std::span(text)));
}

inline std::string little_endian_text(std::uint64_t value, std::size_t size) {
    std::string text;
    for (; text.size() < size; value >>= 8) {
        text += static_cast<char>(value & 0xff);
    }
    return text;
}

/// Whether a JSON object may follow the first 8 bytes, after any white space.
inline bool starts_as_safetensors(const Bytes& bytes) {
    const std::string start = bytes.start(512);
    const std::size_t first = start.find_first_not_of(" \t\n\r", 8);
    return first != std::string::npos ? start[first] == '{' : start.size() < bytes.size();
}

/// Reports a file that is not of the `expected` format, and what to do if it is of a known one.
[[noreturn]] inline void refuse_foreign(const Bytes& bytes, std::string_view expected) {
    const std::string start = bytes.start(512);
    const bool zip = start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06");
    const char* advice = bytes.size() == 0 ? "it is empty" : "its first bytes are wrong or missing";
    if (zip && (start[2] == '\x05' || start.find(".npy") != std::string::npos)) {
        advice =
            "it is a NumPy .npz archive. Unzip it into .npy files, or convert it in Python: "
            "safetensors.numpy.save_file(dict(numpy.load(path)), 'out.safetensors')";
    } else if (zip || (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)) {
        advice =
            "it is a pickle, as in a PyTorch .pt file, and could run code. Convert it in Python: "
            "safetensors.torch.save_file(torch.load(path, weights_only=True), 'out.safetensors')";
    } else if (start.starts_with("\x93NUMPY")) {
        advice = "it is an npy file; read it with xg::load_npy";
    } else if (starts_as_safetensors(bytes)) {
        advice = "it looks like safetensors; read it with xg::Safetensors";
    }
    fail<FormatError>({"not ", expected, ": ", advice});
}

}  // namespace xg::detail
