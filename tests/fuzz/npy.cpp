// Any bytes as an npy file: they load or are a FormatError.
#include "harness.hpp"

#include <xgrad/io.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const auto bytes = std::as_bytes(std::span(data, size));
    fuzz::unless<xg::FormatError>([&] { xg::load_npy<float>(bytes).to_vector(); });
    fuzz::unless<xg::FormatError>([&] {
        const xg::Indices whole = xg::load_npy<std::int64_t>(bytes);
        fuzz::require(whole.shape() == xg::load_npy<double>(bytes).shape());
    });
    return 0;
}
