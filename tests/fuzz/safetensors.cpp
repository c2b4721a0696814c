// Any bytes as a safetensors file of tensors or of an optimiser: they load or are a FormatError.
#include "harness.hpp"

#include <xgrad/io.hpp>
#include <xgrad/optim.hpp>

namespace {

void read_all(const std::string& text) {
    const auto bytes = std::as_bytes(std::span(text));
    fuzz::unless<xg::FormatError>([&] {
        const xg::Safetensors file(bytes);
        xg::Parameters<float> parameters;
        for (const std::string& name : file.names()) {
            fuzz::unless<xg::FormatError>([&] { file.get<std::int64_t>(name); });
            const xg::Tensor<float> tensor = file.get<float>(name);
            fuzz::require(tensor.shape() == file.shape(name));
            if (!name.starts_with("xgrad.")) {
                parameters.add(name, xg::Var<float>(tensor));
            }
        }
        fuzz::unless<xg::FormatError>([&] { xg::load(bytes, parameters); });
        xg::optim::Adam<float> opt(parameters);
        xg::load(bytes, opt);
        for (const auto& [name, var] : parameters) {
            var.set_grad(1);
        }
        opt.step();
    });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    read_all({data, data + size});
    read_all(fuzz::with_mended_length(data, size));
    return 0;
}
