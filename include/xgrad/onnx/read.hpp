// Reading an ONNX file, and the files of its external data, into messages.
#pragma once

#include <xgrad/onnx/messages.hpp>

#include <protozero/pbf_reader.hpp>

#include <charconv>
#include <map>

namespace xg::detail::onnx {

/// The fields of one message. protozero only asserts that a field has the type that is asked for.
class Fields {
    using Wire = protozero::pbf_wire_type;

public:
    explicit Fields(std::string_view message) : in_(message.data(), message.size()) {}

    /// The next field's number, or 0 at the end.
    std::uint32_t next() {
        start_ = in_.data().data();
        return in_.next() ? in_.tag() : 0;
    }

    std::string_view bytes() {
        require(Wire::length_delimited);
        const protozero::data_view view = in_.get_view();
        return {view.data(), view.size()};
    }

    Index integer() {
        require(Wire::varint);
        return in_.get_int64();
    }

    /// Appends one or, if they are packed, several.
    void add_integers(std::vector<Index>& list) {
        if (!in_.has_wire_type(Wire::length_delimited)) {
            list.push_back(integer());
            return;
        }
        for (const Index value : in_.get_packed_int64()) {
            list.push_back(value);
        }
    }

    /// The same for the bytes of floats or doubles.
    void add_reals(std::string& data, std::size_t size) {
        if (in_.has_wire_type(Wire::length_delimited)) {
            data += bytes();
            return;
        }
        require(size == 4 ? Wire::fixed32 : Wire::fixed64);
        data += little_endian_text(size == 4 ? in_.get_fixed32() : in_.get_fixed64(), size);
    }

    void skip() { in_.skip(); }

    /// The field that has just been read or skipped, with its tag.
    std::string_view encoded() const { return {start_, in_.data().data()}; }

    void keep(std::string& other) {
        skip();
        other += encoded();
    }

private:
    void require(Wire type) const {
        if (!in_.has_wire_type(type)) {
            fail<FormatError>({"damaged: a field numbered ", in_.tag(), " has the wrong type"});
        }
    }

    protozero::pbf_reader in_;
    const char* start_ = nullptr;
};

class Reader {
public:
    /// The path is empty for a file in memory.
    explicit Reader(std::filesystem::path path) : path_(std::move(path)) {}

    ModelProto read(const Bytes& bytes) {
        if (bytes.size() > max_file_bytes) {
            fail<FormatError>({"its ", bytes.size(), " bytes are over the limit of ",
                               max_file_bytes,
                               "; a larger model keeps its weights as external data"});
        }
        const std::string start = bytes.start(24);
        if (start.starts_with("version https://git-lfs")) {
            fail<FormatError>(
                {"not an ONNX model, but Git LFS's pointer to one: run git lfs pull"});
        }
        if (start.starts_with("\x1f\x8b")) {
            fail<FormatError>({"not an ONNX model: it is compressed with gzip; unpack it first"});
        }
        if (!start.starts_with('\x08') ||
            start.substr(std::min<std::size_t>(start.size(), 3), 5) == std::string(5, '\0')) {
            refuse_foreign(bytes, "an ONNX model");  // whose first field is its version
        }
        try {
            return model(bytes.text(0, bytes.size(), "the model"));
        } catch (const protozero::end_of_buffer_exception&) {
            fail<FormatError>({"truncated or damaged: a field runs past the end of its message"});
        } catch (const protozero::exception& error) {
            fail<FormatError>({"damaged: ", error.what()});
        }
    }

private:
    /// Anything that takes far more memory than it takes bytes in the file.
    void count() {
        if (++parts_ > max_parts) {
            fail<FormatError>({"its nodes, names, attributes and tensors are over the limit of ",
                               max_parts, " in all"});
        }
    }

    std::string text(Fields& in) {
        count();
        return std::string(in.bytes());
    }

    static void add_extent(Shape& shape, Index extent, std::string_view name) {
        if (shape.rank() == max_rank) {
            fail<FormatError>({"'", name, "' is over the limit of ", max_rank, " axes"});
        }
        shape.push_back(extent);
    }

    ModelProto model(std::string_view message) {
        ModelProto result;
        bool has_graph = false;
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            if (tag == 7 && !std::exchange(has_graph, true)) {
                result.graph = graph(in.bytes(), 0);
            } else if (tag == 7) {
                fail<FormatError>({"damaged: it has two graphs"});
            } else if (tag == 8) {
                read_opset(in.bytes(), result.opset);
                result.other += in.encoded();
            } else {
                in.keep(result.other);
            }
        }
        const auto needs_opset = [](const NodeProto& own) { return is_standard(own.domain); };
        if (!has_graph ||
            (result.opset < 1 && std::ranges::any_of(result.graph.nodes, needs_opset))) {
            fail<FormatError>({"truncated or damaged: it has no ", has_graph ? "opset" : "graph"});
        }
        if (result.opset > newest_opset) {
            fail<FormatError>({"its opset ", result.opset, " is newer than ", newest_opset,
                               ", the last that xgrad " XGRAD_VERSION
                               " knows; export an older one"});
        }
        return result;
    }

    static void read_opset(std::string_view message, Index& opset) {
        std::string_view domain;
        Index version = 0;
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            tag == 1   ? void(domain = in.bytes())
            : tag == 2 ? void(version = in.integer())
                       : in.skip();
        }
        opset = is_standard(domain) ? version : opset;
    }

    // NOLINTBEGIN(misc-no-recursion): to a bounded depth
    GraphProto graph(std::string_view message, std::size_t depth) {
        if (depth > max_graph_depth) {
            fail<FormatError>({"its graphs nest deeper than the limit of ", max_graph_depth});
        }
        GraphProto result;
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            if (tag == 1) {
                result.nodes.push_back(node(in.bytes(), depth));
            } else if (tag == 5) {
                result.initializers.push_back(tensor(in.bytes()));
            } else if (tag == 11 || tag == 12) {
                (tag == 11 ? result.inputs : result.outputs).push_back(value_info(in.bytes()));
            } else {
                result.has_sparse_initializers |= tag == 15;
                in.keep(result.other);
            }
        }
        return result;
    }

    NodeProto node(std::string_view message, std::size_t depth) {
        count();
        NodeProto result;
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            if (tag == 1 || tag == 2) {
                (tag == 1 ? result.inputs : result.outputs).push_back(text(in));
            } else if (tag == 3 || tag == 4 || tag == 7) {
                (tag == 3 ? result.name : tag == 4 ? result.op : result.domain) = in.bytes();
            } else if (tag == 5) {
                result.attributes.push_back(attribute(in.bytes(), depth));
            } else {
                in.keep(result.other);
            }
        }
        return result;
    }

    AttributeProto attribute(std::string_view message, std::size_t depth) {
        count();
        AttributeProto result;
        std::string floats;
        std::optional<Index> declared;
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            if (tag >= 2 && tag <= 9) {  // old files declare no kind
                result.kind = static_cast<AttributeProto::Kind>(tag - 1);
            }
            if (tag == 1) {
                result.name = in.bytes();
            } else if (tag == 2 || tag == 7) {
                in.add_reals(floats, 4);
            } else if (tag == 3 || tag == 8) {
                in.add_integers(result.ints);
            } else if (tag == 4 || tag == 9) {
                result.strings.push_back(text(in));
            } else if (tag == 5) {
                result.tensors.push_back(tensor(in.bytes()));
            } else if (tag == 6) {
                count();
                result.graphs.push_back(std::make_shared<GraphProto>(graph(in.bytes(), depth + 1)));
            } else if (tag == 20) {
                declared = std::clamp<Index>(in.integer(), 0, 255);
            } else {
                in.keep(result.other);
            }
        }
        result.kind = static_cast<AttributeProto::Kind>(declared.value_or(result.kind));
        for (std::size_t at = 0; at + 4 <= floats.size(); at += 4) {
            std::memcpy(&result.floats.emplace_back(), &floats[at], 4);
        }
        return result;
    }
    // NOLINTEND(misc-no-recursion)

    /// Calls `f` on each field with that number.
    template <class F>
    static void each(std::string_view message, std::uint32_t number, F f) {
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            tag == number ? f(in) : in.skip();
        }
    }

    ValueInfoProto value_info(std::string_view message) {
        count();
        ValueInfoProto result{.encoded = std::string(message)};
        std::string_view tensor_type;
        each(message, 1, [&](Fields& in) { result.name = in.bytes(); });
        each(message, 2, [&](Fields& in) {
            const std::string_view type = in.bytes();
            each(type, 1, [&](Fields& own) { tensor_type = own.bytes(); });
            result.is_tensor = type.empty() || tensor_type.data() != nullptr;
        });
        each(tensor_type, 1, [&](Fields& in) { result.type = data_type(in.integer()); });
        each(tensor_type, 2, [&](Fields& in) {
            Shape& shape = result.shape.emplace();
            each(in.bytes(), 1, [&](Fields& dimension) {
                Index extent = -1;
                each(dimension.bytes(), 1, [&](Fields& value) { extent = value.integer(); });
                add_extent(shape, std::max<Index>(extent, -1), result.name);
            });
        });
        return result;
    }

    TensorProto tensor(std::string_view message) {
        count();
        TensorProto result;
        std::vector<Index> extents;
        std::vector<Index> integers;
        std::map<std::string_view, std::string_view> external;
        bool is_external = false;
        for (Fields in(message); const std::uint32_t tag = in.next();) {
            if (tag == 1 || tag == 5 || tag == 7 || tag == 11) {
                in.add_integers(tag == 1 ? extents : integers);
            } else if (tag == 2) {
                result.type = data_type(in.integer());
            } else if (tag == 4 || tag == 10) {
                in.add_reals(result.data, tag == 4 ? 4 : 8);
            } else if (tag == 8 || tag == 9) {
                (tag == 8 ? result.name : result.data) = in.bytes();
            } else if (tag == 13) {
                count();
                const std::string_view entry = in.bytes();
                std::string_view key;
                each(entry, 1, [&](Fields& own) { key = own.bytes(); });
                each(entry, 2, [&](Fields& own) { external[key] = own.bytes(); });
            } else if (tag == 14) {
                is_external = in.integer() == 1;
            } else {
                in.keep(result.other);
            }
        }
        for (const Index extent : extents) {
            add_extent(result.shape, extent, result.name);
        }
        const std::optional<Encoding> encoding = encoding_of(result.type);
        if (!encoding) {
            return result;
        }
        const std::string what = join({"the tensor '", result.name, "'"});
        const std::uint64_t size = stored_size(*encoding, result.shape, what);
        for (const Index value : integers) {
            result.data += little_endian_text(static_cast<std::uint64_t>(value), encoding->size);
        }
        if (is_external) {
            result.data = external_data(external, size, what);
        }
        if (result.data.size() != size) {
            fail<FormatError>({what, " of ", result.type, " ", result.shape, " needs ", size,
                               " bytes, but has ", result.data.size()});
        }
        return result;
    }

    std::string external_data(std::map<std::string_view, std::string_view>& keys,
                              std::uint64_t size, const std::string& what) {
        const auto number = [&](const char* key, std::uint64_t value) {
            const std::string_view digits = keys[key];
            const char* const end = digits.data() + digits.size();
            if (const auto [last, error] = std::from_chars(digits.data(), end, value);
                !digits.empty() && (error != std::errc{} || last != end)) {
                fail<FormatError>({what, " has the ", key, " '", digits, "'"});
            }
            return value;
        };
        if (number("length", size) != size) {
            fail<FormatError>({what, " needs ", size, " bytes, but has ", keys["length"]});
        }
        const std::filesystem::path path = beside_model(std::string(keys["location"]), what);
        const Bytes file(path);
        const std::uint64_t offset = number("offset", 0);
        std::uint64_t& taken = taken_[path];
        return file.naming_errors([&] {
            file.require(offset, size, what);
            if ((taken += size) / 4 > file.size()) {  // as they may share its bytes
                fail<FormatError>({"its tensors are over the limit of four times its size"});
            }
            return file.text(offset, size, what);
        });
    }

    /// In a cache of downloads, the model and its data are both links into one other folder.
    std::filesystem::path beside_model(std::string location, const std::string& what) const {
        if (path_.empty()) {
            fail<FormatError>({what, " lies in the file '", location,
                               "', so the model must be loaded by its path"});
        }
        std::ranges::replace(location, '\\', '/');
        const std::filesystem::path named =
            on_system({what, " lies in '", location, "'"}, [&] { return path_from(location); });
        require_no_nul(named);
        std::error_code ignored;
        const auto resolved = [&](const std::filesystem::path& path) {
            return weakly_canonical(absolute(path, ignored), ignored);
        };
        const std::filesystem::path folder = resolved(path_.parent_path() / ".");
        const std::filesystem::path file = resolved(folder / named);
        const auto lies_in = [](const std::filesystem::path& path,
                                const std::filesystem::path& in) {
            const std::filesystem::path rest = path.lexically_relative(in);
            return !rest.empty() && *rest.begin() != "..";
        };
        if (named.has_root_path() || !lies_in((folder / named).lexically_normal(), folder) ||
            !(lies_in(file, folder) || lies_in(file, resolved(path_).parent_path()))) {
            fail<FormatError>(
                {what, " lies in '", location, "', which is not inside the model's folder"});
        }
        return file;
    }

    std::filesystem::path path_;
    std::size_t parts_ = 0;
    std::map<std::filesystem::path, std::uint64_t> taken_;
};

}  // namespace xg::detail::onnx
