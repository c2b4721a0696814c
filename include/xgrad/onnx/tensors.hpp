// Between ONNX's tensors and xgrad's.
#pragma once

#include <xgrad/onnx/messages.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// Its type must be supported.
template <Element T>
Tensor<T> values_of(const TensorProto& tensor) {
    return read_array<T>(Bytes(std::as_bytes(std::span(tensor.data))), 0,
                         encoding_of(tensor.type).value_or(Encoding{}), tensor.shape,
                         join({"the tensor '", tensor.name, "'"}));
}

/// The nearest float of 16 bits, or an infinity past the largest.
inline std::uint64_t narrow_bits(double value, int exponent_bits) {
    const int fraction_bits = 15 - exponent_bits;
    const int infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    const int least = 2 - (1 << (exponent_bits - 1));
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) {
        return std::isnan(value) ? 0x7fff : sign | infinity;
    }
    const int exponent = std::max(std::ilogb(value), least);
    const long bits = std::lrint(std::ldexp(std::abs(value), fraction_bits - exponent)) +
                      ((exponent - least) << fraction_bits);
    return static_cast<std::uint64_t>(sign | std::min<long>(bits, infinity));
}

/// Fills in a tensor's shape and data. Its type is T's, or any real one for a real T.
template <Element T>
void set_values(TensorProto& tensor, const Tensor<T>& values) {
    const Encoding encoding = encoding_of(tensor.type).value_or(Encoding{});
    tensor.shape = values.shape();
    tensor.data.clear();
    tensor.data.reserve(values.size() * encoding.size);
    if (tensor.type == data_type_of<T>) {
        write_elements<T>(
            [&](std::span<const std::byte> bytes) {
                tensor.data.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
            },
            Access::array(values));
        return;
    }
    for (const T element : values.to_vector()) {
        const auto value = static_cast<double>(element);
        const auto single = static_cast<float>(element);
        const std::uint64_t bits = encoding.size == 8 ? std::bit_cast<std::uint64_t>(value)
                                   : encoding.size == 4
                                       ? std::bit_cast<std::uint32_t>(single)
                                       : narrow_bits(value, encoding.exponent_bits);
        if (std::isfinite(value) && encoding.size < 8 &&
            std::isinf(encoding.size == 4 ? single : decode_narrow(encoding, bits))) {
            fail<FormatError>(
                {"'", tensor.name, "' has ", element, ", which ", tensor.type, " cannot hold"});
        }
        tensor.data += little_endian_text(bits, encoding.size);
    }
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
