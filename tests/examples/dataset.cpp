// The Fashion-MNIST example's reader, on small files written here.
#include "../examples/fashion_mnist/dataset.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;
namespace fs = std::filesystem;

namespace {

/// A folder with two images and their labels.
struct Dataset {
    Folder temporary;
    fs::path path = temporary / "";
    fs::path images = path / "train-images-idx3-ubyte.gz";
    fs::path labels = path / "train-labels-idx1-ubyte.gz";

    Dataset() {
        write(images, {0x803, 2, 28, 28}, std::string(784, '\x01') + std::string(784, '\xff'));
        write(labels, {0x801, 2}, "\x09\x03");
    }

    static void write(const fs::path& name, const std::vector<std::uint32_t>& header,
                      const std::string& body, const char* mode = "wb") {
        gzFile file = gzopen(name.c_str(), mode);
        REQUIRE(file != nullptr);
        for (const std::uint32_t number : header) {
            for (int shift = 24; shift >= 0; shift -= 8) {
                gzputc(file, static_cast<int>(number >> shift & 255));
            }
        }
        gzwrite(file, body.data(), static_cast<unsigned>(body.size()));
        REQUIRE(gzclose(file) == Z_OK);
    }

    fashion::Split load() const { return fashion::load(path, "train"); }
};

}  // namespace

TEST_CASE("the data set is read, gzipped or not") {
    const Dataset folder;
    const fashion::Split split = folder.load();
    CHECK_VALUES(xg::mean(split.images, 1), {1, 255});
    CHECK_VALUES(split.labels, {9, 3});

    fs::remove(folder.labels);
    CHECK_ERROR(FormatError, "train-labels-idx1-ubyte.gz cannot be opened", folder.load());
    Dataset::write(folder.path / "train-labels-idx1-ubyte", {0x801, 2}, "\x01\x02", "wbT");
    CHECK_VALUES(folder.load().labels, {1, 2});
}

TEST_CASE("a data file that is cut anywhere is refused") {
    const Dataset folder;
    for (std::uintmax_t size = fs::file_size(folder.images); size-- > 0;) {
        fs::resize_file(folder.images, size);
        CAPTURE(size);
        CHECK_ERROR(FormatError, "train-images-idx3-ubyte.gz is truncated", folder.load());
    }
}

TEST_CASE("data files that contradict themselves or each other are refused") {
    const Dataset folder;
    const auto error_with = [&](const fs::path& file, const std::vector<std::uint32_t>& header,
                                const std::string& body) {
        Dataset::write(file, header, body);
        return message_of<xg::FormatError>([&] { folder.load(); });
    };
    CHECK(error_with(folder.labels, {0x801, 2}, "\x01\x0a").ends_with("has a label above 9"));
    CHECK(error_with(folder.labels, {0x801, 1}, "\x01").ends_with("has 1 labels for 2 images"));
    CHECK(error_with(folder.labels, {0x801, 2}, "\x01\x01\x01")
              .ends_with("longer than its header says"));
    CHECK(error_with(folder.images, {0x803, 0xffffffff, 28, 28}, "x")
              .ends_with("truncated or damaged"));
    CHECK(error_with(folder.images, {0x803, 1, 32, 32}, "x").ends_with("items of shape [28, 28]"));
    CHECK(error_with(folder.images, {0x803, 0, 28, 28}, "").ends_with("is empty"));
    CHECK(error_with(folder.images, {0x801, 2}, "xx").ends_with("with 3 axes"));
}
