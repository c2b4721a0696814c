// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <xgrad/io/elements.hpp>
#include <xgrad/io/npy.hpp>

#include <charconv>
#include <optional>

namespace xg::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";
inline constexpr std::uint64_t max_npy_header_bytes = 65535;

/// The Python dictionary at the start of the file.
class NpyHeader {
public:
    std::optional<Encoding> encoding;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;

    explicit NpyHeader(std::string_view text) : rest_(text) {
        expect("{");
        for_each_item("}", [&] {
            const std::string_view key = quoted();
            expect(":");
            if (key == "descr" && !encoding) {
                if (accept("[")) {
                    fail<FormatError>({"it holds records; save each field as an array of its own"});
                }
                encoding = encoding_of(quoted());
            } else if (key == "fortran_order" && !fortran_order) {
                fortran_order = accept("True");
                expect(*fortran_order ? "" : "False");
            } else if (key == "shape" && !shape) {
                shape = extents();
            } else {
                fail<FormatError>({"the header has an unknown or repeated key '", key, "'"});
            }
        });
        accept("");
        if (!encoding || !fortran_order || !shape || !rest_.empty()) {
            fail<FormatError>(
                {"the header must hold descr, fortran_order, shape and nothing else"});
        }
    }

private:
    static Encoding encoding_of(std::string_view descr) {
        using Kind = Encoding::Kind;
        const bool big = descr.starts_with('>');
        const std::string_view type = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
        for (const std::size_t size : {1U, 2U, 4U, 8U}) {
            for (const auto& [letter, kind] : {std::pair{"i", Kind::signed_integer},
                                               {"u", Kind::unsigned_integer},
                                               {"f", Kind::real}}) {
                if (type == join({letter, size}) && type != "f1") {
                    return {kind, size, 5, big};
                }
            }
        }
        if (type == "b1") {
            return {Kind::boolean, 1};
        }
        if (type == join({"f", sizeof(long double)})) {
            return {Kind::long_double, sizeof(long double), 0, big};
        }
        fail<FormatError>({"its type '", descr, "' is no float, integer or bool",
                           type.starts_with('O') ? " but a pickle of Python objects" : "",
                           "; convert it in Python with array.astype('float64')"});
    }

    Shape extents() {
        Shape result;
        expect("(");
        for_each_item(")", [&] {
            Index extent = 0;
            const auto [end, error] =
                std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
            if (error != std::errc{}) {
                refuse("an extent");
            }
            rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
            accept("L");  // Python 2
            result.push_back(extent);
        });
        return result;
    }

    template <class F>
    void for_each_item(std::string_view close, F item) {
        while (!accept(close)) {
            item();
            if (!accept(",")) {
                expect(close);
                return;
            }
        }
    }

    std::string_view quoted() {
        const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
        const std::size_t end = rest_.find(quote);
        if (quote == '\0' || end == std::string_view::npos) {
            refuse("a string");
        }
        return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
    }

    bool accept(std::string_view token) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
        const bool found = rest_.starts_with(token);
        rest_.remove_prefix(found ? token.size() : 0);
        return found;
    }

    void expect(std::string_view token) {
        if (!accept(token)) {
            refuse(token);
        }
    }

    [[noreturn]] void refuse(std::string_view wanted) const {
        fail<FormatError>(
            {"the header is malformed: expected ", wanted, " at \"", rest_.substr(0, 20), "\""});
    }

    std::string_view rest_;
};

/// All that comes before the elements, in version 1, padded to 64 bytes as NumPy does.
inline std::string npy_preamble(std::string_view descr, const Shape& shape) {
    std::string header = join({"{'descr': '", descr, "', 'fortran_order': False, 'shape': ("});
    header += join_all(shape);
    header += shape.rank() == 1 ? ",), }" : "), }";
    header += std::string(63 - (header.size() + 10) % 64, ' ') + '\n';
    return join(
        {npy_magic, little_endian_text(1, 2), little_endian_text(header.size(), 2), header});
}

}  // namespace xg::detail

namespace xg::detail { inline namespace XGRAD_ISA {

template <Element T>
Tensor<T> read_npy(const Bytes& bytes) {
    if (bytes.start(npy_magic.size()) != npy_magic) {
        refuse_foreign(bytes, "an npy file");
    }
    const std::uint64_t version = little_endian(bytes.text(6, 2, "the version"));
    if (version < 1 || version > 3) {
        fail<FormatError>({"it has npy version ", version & 0xff, ".", version >> 8,
                           ", and only 1.0, 2.0 and 3.0 are known"});
    }
    const std::uint64_t start = version == 1 ? 10 : 12;
    const std::uint64_t length = little_endian(bytes.text(8, start - 8, "the header's length"));
    if (length > max_npy_header_bytes) {
        fail<FormatError>(
            {"its header of ", length, " bytes is over the limit of ", max_npy_header_bytes});
    }
    const std::string text = bytes.text(start, length, "the header");
    const NpyHeader header(text);
    Shape shape = *header.shape;
    const std::uint64_t end = start + length + stored_size(*header.encoding, shape, "the array");
    if (end < bytes.size()) {
        fail<FormatError>({bytes.size() - end, " bytes follow the array of shape ", shape});
    }
    if (!*header.fortran_order) {
        return read_array<T>(bytes, start + length, *header.encoding, shape, "the array");
    }
    shape = reverse_layout(dense_layout(shape)).shape;
    const Tensor<T> reversed =
        read_array<T>(bytes, start + length, *header.encoding, shape, "the array");
    return Access::make<Tensor<T>>(contiguous<T, Cpu>(Access::array(xg::transpose(reversed))));
}

template <Element T>
void write_npy(const std::filesystem::path& path, const Tensor<T>& tensor) {
    const std::string preamble =
        npy_preamble(join({Floating<T> ? "<f" : "<i", sizeof(T)}), tensor.shape());
    replace_file(path, [&](const Sink& sink) {
        sink(std::as_bytes(std::span(preamble)));
        write_elements<T>(sink, Access::array(tensor));
    });
}

XGRAD_COMPILED_ONCE(FUNCTION, read_npy<float>)
XGRAD_COMPILED_ONCE(FUNCTION, read_npy<double>)
XGRAD_COMPILED_ONCE(FUNCTION, read_npy<Index>)
XGRAD_COMPILED_ONCE(FUNCTION, write_npy<float>)
XGRAD_COMPILED_ONCE(FUNCTION, write_npy<double>)
XGRAD_COMPILED_ONCE(FUNCTION, write_npy<Index>)

}}  // namespace xg::detail::XGRAD_ISA
