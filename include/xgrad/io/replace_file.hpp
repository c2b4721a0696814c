// Writing a file so that a reader, a crash or a full disk sees either the old one or the new.
#pragma once

#include <xgrad/io/bytes.hpp>

#include <atomic>
#include <cstdio>
#include <functional>

namespace xg::detail {

/// Takes the next bytes of a file.
using Sink = std::function<void(std::span<const std::byte>)>;

/// A temporary file beside its target, which `commit` renames over it.
class Replacement {
public:
    explicit Replacement(std::filesystem::path path) : target_(std::move(path)) {
        // A link is written through, not replaced.
        std::error_code ignored;
        for (int hops = 0; hops < 40 && is_symlink(target_, ignored); ++hops) {
            target_ = target_.parent_path() / read_symlink(target_, ignored);
        }
        struct stat old{};
        const bool exists = ::stat(target_.c_str(), &old) == 0;
        require(exists ? ::access(target_.c_str(), W_OK) == 0 : errno == ENOENT);
        if (exists && !S_ISREG(old.st_mode)) {
            fail<FormatError>({"cannot be written: it is not a regular file"});
        }
        static constinit std::atomic<unsigned> serial{0};
        while (file_.number() < 0) {
            temporary_ =
                target_.parent_path() / join({".xgrad-", ::getpid(), "-", serial++, ".tmp"});
            file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                      exists ? 0600 : 0666));
            require(file_.number() >= 0 || errno == EEXIST);
        }
        if (exists) {  // as far as we may; some file systems have neither owners nor modes
            [[maybe_unused]] const int owned = ::fchown(file_.number(), old.st_uid, old.st_gid);
            ::fchmod(file_.number(), old.st_mode & 0777);
        }
    }
    Replacement(const Replacement&) = delete;
    Replacement& operator=(const Replacement&) = delete;
    ~Replacement() {
        if (!temporary_.empty()) {
            ::unlink(temporary_.c_str());
        }
    }

    void write(std::span<const std::byte> bytes) const {
        while (!bytes.empty()) {
            const auto done =
                ::write(file_.number(), bytes.data(), std::min(bytes.size(), Bytes::largest_call));
            require(done >= 0 || errno == EINTR);
            bytes = bytes.subspan(done > 0 ? static_cast<std::size_t>(done) : 0);
        }
    }

    void commit() {
        require(::fsync(file_.number()) == 0 || errno == EINVAL);
        require(std::rename(temporary_.c_str(), target_.c_str()) == 0);
        temporary_.clear();
        const std::filesystem::path folder = target_.parent_path() / ".";
        ::fsync(Descriptor(::open(folder.c_str(), O_RDONLY | O_CLOEXEC)).number());
    }

private:
    static void require(bool succeeded) {
        if (!succeeded) {
            fail<FormatError>({"cannot be written: ", last_system_error()});
        }
    }

    std::filesystem::path target_;
    std::filesystem::path temporary_;
    Descriptor file_;
};

/// Replaces a file by what `produce(sink)` writes. `FormatError`, with the old file left as it
/// was, if that fails.
template <class Produce>
void replace_file(const std::filesystem::path& path, Produce produce) {
    require_no_nul(path);
    try {
        Replacement file(path);
        produce(Sink([&](std::span<const std::byte> bytes) { file.write(bytes); }));
        file.commit();
    } catch (const FormatError& error) {
        fail<FormatError>({path.string(), ": ", error.what()});
    }
}

}  // namespace xg::detail
