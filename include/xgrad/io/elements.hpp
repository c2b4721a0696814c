// The number formats that files hold, and moving whole arrays from and to them.
#pragma once

#include <xgrad/core/tensor.hpp>
#include <xgrad/io/replace_file.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace xg::detail {

struct Encoding {
    enum class Kind : std::uint8_t {
        boolean,
        signed_integer,
        unsigned_integer,
        real,           // as in IEEE 754
        finite,         // no infinities; all ones is NaN
        unsigned_zero,  // no infinities; the sign bit alone is NaN
        power,          // only an exponent
        long_double,    // this machine's, as NumPy takes it
        complex,
    };
    Kind kind;
    std::size_t size;
    int exponent_bits = 0;
    bool big_endian = false;
};

/// A float of 8 or 16 bits.
inline double decode_narrow(const Encoding& encoding, std::uint64_t bits) {
    using Kind = Encoding::Kind;
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    if (encoding.kind == Kind::power) {
        return bits == 255 ? nan : std::ldexp(1.0, static_cast<int>(bits) - 127);
    }
    const int width = 8 * static_cast<int>(encoding.size) - 1;
    const int fraction_bits = width - encoding.exponent_bits;
    const int magnitude = static_cast<int>(bits) & ((1 << width) - 1);
    const int fraction = magnitude & ((1 << fraction_bits) - 1);
    const int exponent = magnitude >> fraction_bits;
    const int top = (1 << encoding.exponent_bits) - 1;
    const double sign = bits >> width != 0 ? -1 : 1;
    if (encoding.kind == Kind::real && exponent == top) {
        return fraction == 0 ? sign * std::numeric_limits<double>::infinity() : nan;
    }
    if ((encoding.kind == Kind::finite && magnitude == (1 << width) - 1) ||
        (encoding.kind == Kind::unsigned_zero && magnitude == 0 && sign < 0)) {
        return nan;
    }
    const int bias = top / 2 + (encoding.kind == Kind::unsigned_zero ? 1 : 0);
    return sign * std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                             std::max(exponent, 1) - bias - fraction_bits);
}

/// A stored value as a T. Floats may round, but no finite value may turn infinite, and an integer
/// must be exact.
template <Element T, class V>
T convert_stored(V value, std::string_view what, Index position) {
    bool fits = true;
    if constexpr (Floating<T> && std::floating_point<V>) {
        fits = !std::isfinite(value) || std::isfinite(static_cast<T>(value));
    } else if constexpr (std::floating_point<V>) {
        fits = value >= -0x1p63 && value < 0x1p63 && value == std::trunc(value);
    } else if constexpr (!Floating<T>) {
        fits = std::in_range<T>(value);
    }
    if (!fits) {
        fail<FormatError>({"element ", position, " of ", what, " is ", value, ", which ",
                           dtype_name(dtype_of<T>), " cannot hold"});
    }
    return static_cast<T>(value);
}

template <Element T>
T decode(const Encoding& encoding, std::span<std::byte> bytes, std::string_view what,
         Index position) {
    using Kind = Encoding::Kind;
    const auto convert = [&](auto value) { return convert_stored<T>(value, what, position); };
    if (encoding.big_endian) {
        std::reverse(bytes.begin(), bytes.end());
    }
    if (encoding.kind == Kind::long_double) {
        long double value = 0;
        std::memcpy(&value, bytes.data(), sizeof(value));
        return convert(value);
    }
    const std::uint64_t bits = little_endian(bytes);
    const std::size_t spare = 64 - 8 * encoding.size;
    switch (encoding.kind) {
        case Kind::boolean:
            return bits != 0 ? 1 : 0;
        case Kind::signed_integer:
            return convert(static_cast<std::int64_t>(bits << spare) >> spare);
        case Kind::unsigned_integer:
            return convert(bits);
        default:
            return convert(encoding.size == 8 ? std::bit_cast<double>(bits)
                           : encoding.size == 4
                               ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                               : decode_narrow(encoding, bits));
    }
}

/// The bytes that an array takes in a file. A size that passes `checked_size` cannot overflow.
inline std::uint64_t stored_size(const Encoding& encoding, const Shape& shape,
                                 std::string_view what) {
    return static_cast<std::uint64_t>(checked_size(what, shape)) * encoding.size;
}

}  // namespace xg::detail

namespace xg::detail { inline namespace XGRAD_ISA {

static_assert(std::endian::native == std::endian::little, "xgrad's files need a little-endian CPU");

/// The array that starts at `offset`. Nothing is allocated unless the file holds all of it.
template <Element T>
Tensor<T> read_array(const Bytes& bytes, std::uint64_t offset, const Encoding& encoding,
                     const Shape& shape, std::string_view what) {
    using enum Encoding::Kind;
    if (encoding.kind == complex) {
        fail<FormatError>({what, " is complex; save its real and imaginary parts instead"});
    }
    bytes.require(offset, stored_size(encoding, shape, what), what);
    ArrayRef array = allocate<T, Cpu>(what, shape);
    const std::span<T> out(array->data<T>(), static_cast<std::size_t>(array->size()));
    if (encoding.kind == (Floating<T> ? real : signed_integer) && encoding.size == sizeof(T) &&
        !encoding.big_endian) {
        bytes.read(offset, std::as_writable_bytes(out));
        return Access::make<Tensor<T>>(std::move(array));
    }
    constexpr std::size_t chunk = 8192;
    std::vector<std::byte> buffer;
    for (std::size_t first = 0; first < out.size(); first += chunk) {
        const std::size_t count = std::min(chunk, out.size() - first);
        buffer.resize(count * encoding.size);
        bytes.read(offset + first * encoding.size, buffer);
        for (std::size_t i = 0; i < count; ++i) {
            out[first + i] = decode<T>(encoding, {&buffer[i * encoding.size], encoding.size}, what,
                                       static_cast<Index>(first + i));
        }
    }
    return Access::make<Tensor<T>>(std::move(array));
}

/// Writes an array's elements in row-major order, whatever its layout.
template <Element T>
void write_elements(const Sink& sink, const Array& array) {
    require_untraced("save", array);
    const auto write = [&](const T* data, Index count) {
        sink(std::as_bytes(std::span(data, static_cast<std::size_t>(count))));
    };
    if (array.layout.dense) {
        write(array.data<T>(), array.size());
        return;
    }
    constexpr Index chunk = 16384;
    const Buffer<T> buffer(chunk);
    const Walk walk(array.layout, array.shape());
    for (Index first = 0; first < array.size(); first += chunk) {
        const Index count = std::min(chunk, array.size() - first);
        gather(array.data<const T>(), walk, first, count, buffer.data());
        write(buffer.data(), count);
    }
}

}}  // namespace xg::detail::XGRAD_ISA
