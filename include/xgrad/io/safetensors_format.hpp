// The safetensors format: a JSON table of named arrays, then their elements.
#pragma once

#include <xgrad/io/json_text.hpp>
#include <xgrad/io/safetensors.hpp>

namespace xg::detail {

inline constexpr std::uint64_t max_safetensors_header_bytes = 100'000'000;

/// Nothing for a type that is not read, such as F4 and F6, whose elements share bytes.
inline std::optional<Encoding> safetensors_encoding(std::string_view dtype) {
    using enum Encoding::Kind;
    using Known = std::pair<std::string_view, Encoding>;
    for (const auto& [name, encoding] :
         std::initializer_list<Known>{{"F64", {real, 8}},
                                      {"F32", {real, 4}},
                                      {"F16", {real, 2, 5}},
                                      {"BF16", {real, 2, 8}},
                                      {"F8_E5M2", {real, 1, 5}},
                                      {"F8_E4M3", {finite, 1, 4}},
                                      {"F8_E8M0", {power, 1, 8}},
                                      {"F8_E5M2FNUZ", {unsigned_zero, 1, 5}},
                                      {"F8_E4M3FNUZ", {unsigned_zero, 1, 4}},
                                      {"I64", {signed_integer, 8}},
                                      {"I32", {signed_integer, 4}},
                                      {"I16", {signed_integer, 2}},
                                      {"I8", {signed_integer, 1}},
                                      {"U64", {unsigned_integer, 8}},
                                      {"U32", {unsigned_integer, 4}},
                                      {"U16", {unsigned_integer, 2}},
                                      {"U8", {unsigned_integer, 1}},
                                      {"BOOL", {boolean, 1}},
                                      {"C64", {complex, 8}}}) {
        if (name == dtype) {
            return encoding;
        }
    }
    return std::nullopt;
}

inline TensorTable::Entry entry_of(const Bytes& bytes, const std::string& name,
                                   const JsonField& field, std::uint64_t data) {
    const std::string dtype = field["dtype"].text();
    const auto offsets = field["data_offsets"].items(2);
    field["data_offsets"].require(offsets.size() == 2, "a begin and an end");
    const Index begin = offsets[0].integer();
    const TensorTable::Entry entry{dtype, safetensors_encoding(dtype), field["shape"].shape(),
                                   data + static_cast<std::uint64_t>(begin),
                                   data + static_cast<std::uint64_t>(offsets[1].integer(begin))};
    const std::string what = join({"'", name, "'"});
    if (entry.end > bytes.size()) {
        fail<FormatError>({"truncated, or its offsets are wrong: ", what, " ends at byte ",
                           entry.end, ", outside the file's ", bytes.size()});
    }
    if (!entry.encoding) {
        checked_size(what, entry.shape);
    } else if (const auto size = stored_size(*entry.encoding, entry.shape, what);
               size != entry.end - entry.begin) {
        fail<FormatError>({what, " of ", dtype, " and shape ", entry.shape, " needs ", size,
                           " bytes, but its offsets span ", entry.end - entry.begin});
    }
    return entry;
}

/// The format has every byte after the header belong to exactly one tensor.
inline void require_tiling(const TensorTable& table, std::uint64_t position) {
    std::multimap<std::uint64_t, std::pair<std::uint64_t, std::string_view>> spans;
    for (const auto& [name, entry] : table.entries) {
        if (entry.end > entry.begin) {
            spans.emplace(entry.begin, std::pair{entry.end, std::string_view(name)});
        }
    }
    spans.emplace(table.bytes.size(), std::pair{table.bytes.size(), ""});
    std::string_view previous;
    for (const auto& [begin, rest] : spans) {
        if (begin < position) {
            fail<FormatError>({"the offsets of '", previous, "' and '", rest.second, "' overlap"});
        }
        if (begin > position) {
            fail<FormatError>({"bytes ", position, " to ", begin, " belong to no tensor"});
        }
        std::tie(position, previous) = rest;
    }
}

template <class Json>
void read_header(TensorTable& table) {
    const Bytes& bytes = table.bytes;
    if (!starts_as_safetensors(bytes)) {
        refuse_foreign(bytes, "a safetensors file");
    }
    const std::uint64_t length = little_endian(bytes.start(8));
    if (length > max_safetensors_header_bytes) {
        fail<FormatError>({"its header of ", length, " bytes is over the limit of ",
                           max_safetensors_header_bytes});
    }
    const auto header = std::make_shared<JsonDocument>(
        parse_json<Json>(bytes.text(8, length, "the header"), "the header"));
    JsonField(*header, "header")
        .for_each_member([&](const std::string& name, const JsonField& field) {
            if (name != "__metadata__") {
                table.entries.emplace(name, entry_of(bytes, name, field, 8 + length));
            } else if (!field.is(JsonKind::null)) {
                field.for_each_member(
                    [](const auto& /*key*/, const JsonField& value) { value.view(); });
                table.headers.push_back(header);
            }
        });
    require_tiling(table, 8 + length);
}

XGRAD_COMPILED_ONCE(FUNCTION, read_header<JsonFor<void>>)

/// An index has a "weight_map" from each tensor's name to a file beside it.
template <class Json>
void read_index(TensorTable& table, const std::filesystem::path& folder) {
    const Bytes& bytes = table.bytes;
    if (bytes.size() > max_safetensors_header_bytes) {
        fail<FormatError>({"an index of ", bytes.size(), " bytes is over the limit of ",
                           max_safetensors_header_bytes});
    }
    const JsonDocument index =
        parse_json<Json>(bytes.text(0, bytes.size(), "the index"), "the index");
    std::map<std::string, std::vector<std::string>> shards;
    JsonField(index, "the index")["weight_map"].for_each_member(
        [&](const auto& name, const auto& file) {
            file.require(file.text().find_first_of("/\\:") == std::string::npos,
                         "the name of a file in the index's folder");
            shards[file.text()].push_back(name);
        });
    for (const auto& [file, names] : shards) {
        const auto shard =
            std::make_shared<TensorTable>(TensorTable{Bytes(folder / path_from(file))});
        shard->bytes.naming_errors([&, &listed = names] {
            read_header<Json>(*shard);
            for (const std::string& name : listed) {
                table.entries.emplace(name, (*shard)[name]).first->second.shard = {shard,
                                                                                   &shard->bytes};
            }
        });
        table.headers.insert(table.headers.end(), shard->headers.begin(), shard->headers.end());
    }
}

XGRAD_COMPILED_ONCE(FUNCTION, read_index<JsonFor<void>>)

}  // namespace xg::detail

namespace xg::detail { inline namespace XGRAD_ISA {

template <class Json>
void write_safetensors(const Sink& sink, Contents contents) {
    // With the wide elements first, every array is aligned.
    const auto width = [](const Array& array) { return array.dtype == Dtype::float32 ? 4 : 8; };
    std::stable_partition(contents.arrays.begin(), contents.arrays.end(),
                          [&](const auto& named) { return width(*named.second) == 8; });
    Json header = Json::object();
    Index position = 0;
    for (const auto& [name, array] : contents.arrays) {
        if (name == "__metadata__") {
            fail<FormatError>({"no tensor may be named __metadata__"});
        }
        const Index begin = std::exchange(position, position + array->size() * width(*array));
        header[name] = Json::object(
            {{"dtype", join({array->dtype == Dtype::int64 ? "I" : "F", 8 * width(*array)})},
             {"shape", array->shape()},
             {"data_offsets", std::array{begin, position}}});
    }
    if (!contents.metadata.empty()) {
        header["__metadata__"] = contents.metadata;
    }
    std::string text = dump_json(header);
    text.resize((text.size() + 7) / 8 * 8, ' ');
    if (text.size() > max_safetensors_header_bytes) {
        fail<FormatError>({"its header of ", text.size(), " bytes would be over the limit of ",
                           max_safetensors_header_bytes});
    }
    text.insert(0, little_endian_text(text.size(), 8));
    sink(std::as_bytes(std::span(text)));
    for (const auto& named : contents.arrays) {
        with_type(named.second->dtype,
                  [&]<class T>(T /*type*/) { write_elements<T>(sink, *named.second); });
    }
}

XGRAD_COMPILED_ONCE(FUNCTION, write_safetensors<JsonFor<void>>)

}}  // namespace xg::detail::XGRAD_ISA
