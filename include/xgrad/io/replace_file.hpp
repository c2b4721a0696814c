// Writing a file so that a reader, a crash or a full disk sees either the old one or the new.
#pragma once

#include <xgrad/io/bytes.hpp>

#include <atomic>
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
        if (exists(target_, ignored)) {
            if (!is_regular_file(target_, ignored)) {
                fail<FormatError>({"cannot be written: it is not a regular file"});
            }
            on_system({refusal}, [&] { platform::require_writable(target_); });
        }
        static constinit std::atomic<unsigned> serial{0};
        while (!file_) {
            temporary_ = target_.parent_path() /
                         join({".xgrad-", platform::process_id(), "-", serial++, ".tmp"});
            file_ = on_system({refusal}, [&] { return platform::create_for(temporary_, target_); });
        }
    }
    Replacement(const Replacement&) = delete;
    Replacement& operator=(const Replacement&) = delete;
    ~Replacement() {
        if (std::error_code ignored; !temporary_.empty()) {
            std::filesystem::remove(temporary_, ignored);
        }
    }

    void write(std::span<const std::byte> bytes) const {
        while (!bytes.empty()) {
            bytes = bytes.subspan(on_system({refusal}, [&] {
                return platform::write_some(
                    file_, bytes.first(std::min(bytes.size(), Bytes::largest_call)));
            }));
        }
    }

    void commit() {
        on_system({refusal},
                  [&] { platform::put_in_place(std::move(file_), temporary_, target_); });
        temporary_.clear();
    }

private:
    static constexpr const char* refusal = "cannot be written";

    std::filesystem::path target_;
    std::filesystem::path temporary_;
    platform::Handle file_;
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
        fail<FormatError>({path_text(path), ": ", error.what()});
    }
}

}  // namespace xg::detail
