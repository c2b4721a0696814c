// Reads Fashion-MNIST (Zalando Research, MIT licence) from its IDX files, gzipped or not.
#pragma once

#include <xgrad/core.hpp>
#include <xgrad/ops.hpp>

#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace fashion {

inline constexpr std::int64_t side = 28;
inline constexpr std::int64_t pixels = side * side;
inline constexpr std::int64_t classes = 10;
inline constexpr const char* debian_folder = "/usr/share/datasets/fashion-mnist";

struct Split {
    xg::Tensor<float> images;  // [samples, pixels], from 0 to 255
    xg::Indices labels;        // [samples]
};

/// An IDX file of unsigned bytes. Every fault is an `xg::FormatError` that names the file.
class IdxFile {
public:
    /// Opens `path`.gz or else `path`, which must hold items of shape `item`.
    IdxFile(const std::filesystem::path& path, const xg::Shape& item)
        : name_(path.string() + ".gz") {
        std::error_code ignored;
        if (!std::filesystem::exists(name_, ignored) && std::filesystem::exists(path, ignored)) {
            name_ = path.string();
        }
        file_.reset(gzopen(name_.c_str(), "rb"));
        if (file_ == nullptr) {
            fail("cannot be opened");
        }
        if (read_number() != 0x801 + static_cast<std::int64_t>(item.rank())) {
            fail("is not an IDX file of bytes with " + std::to_string(item.rank() + 1) + " axes");
        }
        count_ = read_number();
        for (const std::int64_t extent : item) {
            if (read_number() != extent) {
                fail("must hold items of shape " + to_string(item));
            }
        }
        if (count_ == 0) {
            fail("is empty");
        }
        bytes_ = read(count_ * item.elements());
        // Reading to the end makes zlib verify its checksum.
        if (gzgetc(file_.get()) != -1) {
            fail("is longer than its header says");
        }
        require_intact(true);
    }

    std::int64_t count() const { return count_; }
    const std::vector<std::uint8_t>& bytes() const { return bytes_; }

    [[noreturn]] void fail(const std::string& why) const {
        throw xg::FormatError(name_ + " " + why);
    }

private:
    /// Must follow every read, since zlib 1.3.2 forgets an early end at the next one.
    void require_intact(bool complete) const {
        int status = Z_OK;
        gzerror(file_.get(), &status);
        if (!complete || status != Z_OK) {
            fail("is truncated or damaged");
        }
    }

    /// Grows by steps, so that a false header cannot cause a huge allocation.
    std::vector<std::uint8_t> read(std::int64_t size) {
        constexpr std::int64_t step = 1 << 20;
        std::vector<std::uint8_t> bytes;
        for (std::int64_t done = 0; done < size; done += step) {
            const std::int64_t part = std::min(step, size - done);
            bytes.resize(static_cast<std::size_t>(done + part));
            require_intact(gzread(file_.get(), bytes.data() + done, static_cast<unsigned>(part)) ==
                           part);
        }
        return bytes;
    }

    /// Four bytes, the most significant first.
    std::int64_t read_number() {
        std::int64_t number = 0;
        for (const std::uint8_t byte : read(4)) {
            number = number << 8 | byte;
        }
        return number;
    }

    std::string name_;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file_{nullptr, gzclose};
    std::int64_t count_ = 0;
    std::vector<std::uint8_t> bytes_;
};

/// `prefix` is "train" or "t10k".
inline Split load(const std::filesystem::path& folder, const std::string& prefix) {
    const IdxFile images(folder / (prefix + "-images-idx3-ubyte"), {side, side});
    const IdxFile labels(folder / (prefix + "-labels-idx1-ubyte"), {});
    if (labels.count() != images.count()) {
        labels.fail("has " + std::to_string(labels.count()) + " labels for " +
                    std::to_string(images.count()) + " images");
    }
    if (*std::max_element(labels.bytes().begin(), labels.bytes().end()) >= classes) {
        labels.fail("has a label above 9");
    }
    Split split{xg::zeros<float>({images.count(), pixels}), xt::adapt(labels.bytes())};
    std::copy(images.bytes().begin(), images.bytes().end(), split.images.mutable_data().begin());
    return split;
}

inline void print_accuracy(const xg::Indices& guesses, const xg::Indices& labels) {
    const double share =
        xg::mean(xg::equal(xg::cast<double>(guesses), xg::cast<double>(labels))).item();
    std::printf("test accuracy: %.1f%%\n", 100 * share);
}

}  // namespace fashion
