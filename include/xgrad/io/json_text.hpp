// A JSON document from and as text, parsed and escaped by nlohmann/json.
#pragma once

#include <xgrad/io/json.hpp>

#include <nlohmann/json.hpp>

namespace xg::detail {

inline constexpr std::size_t max_json_depth = 16;
inline constexpr std::size_t max_json_values = std::size_t{1} << 23;

/// Builds a document from the parser's events. It refuses deep nesting and repeated keys.
class JsonBuilder {
public:
    JsonDocument document;

    JsonBuilder(std::string_view what, std::size_t bytes) : what_(what) {
        document.characters.reserve(bytes);
    }

    bool null() { return add(JsonKind::null).end > 0; }
    bool boolean(bool value) { return set(add(JsonKind::boolean).integer, value ? 1 : 0); }
    bool number_integer(std::int64_t value) { return set(add(JsonKind::integer).integer, value); }
    bool number_unsigned(std::uint64_t value) {
        return value >> 63 == 0 ? number_integer(static_cast<Index>(value))
                                : number_float(static_cast<double>(value), {});
    }
    bool number_float(double value, const std::string& /*text*/) {
        return set(add(JsonKind::real).real, value);
    }
    bool string(const std::string& value) { return set(add(JsonKind::text).range, store(value)); }
    bool binary(const auto& /*value*/) { return false; }
    bool start_array(std::size_t /*size*/) { return open(JsonKind::array); }
    bool start_object(std::size_t /*size*/) { return open(JsonKind::object); }
    bool key(const std::string& name) { return set(append(JsonKind::text).range, store(name)); }

    bool end_array() {
        document.values[open_.back()].end = size_of(document.values);
        open_.pop_back();
        return true;
    }

    bool end_object() {
        std::deque<std::uint32_t>& keys = document.keys;
        const std::uint32_t first = size_of(keys);
        for (std::uint32_t at = open_.back() + 1; at < size_of(document.values);
             at = document.values[at + 1].end) {
            keys.push_back(at);
        }
        const auto text = [&](std::uint32_t at) { return document.text(at); };
        std::ranges::sort(keys.begin() + first, keys.end(), {}, text);
        if (const auto twin =
                std::ranges::adjacent_find(keys.begin() + first, keys.end(), {}, text);
            twin != keys.end()) {
            fail<FormatError>({what_, " repeats the key '", text(*twin), "'"});
        }
        document.values[open_.back()].range = {first, size_of(keys)};
        return end_array();
    }

    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const std::exception& /*error*/) {
        fail<FormatError>({what_, " is not valid JSON, at its byte ", position});
    }

private:
    template <class Container>
    static std::uint32_t size_of(const Container& all) {
        return static_cast<std::uint32_t>(all.size());
    }

    template <class V>
    static bool set(V& field, std::type_identity_t<V> value) {
        field = value;
        return true;
    }

    JsonDocument::Range store(const std::string& text) {
        const std::uint32_t first = size_of(document.characters);
        return {first, size_of(document.characters += text)};
    }

    JsonDocument::Value& append(JsonKind kind) {
        return document.values.emplace_back(
            JsonDocument::Value{kind, size_of(document.values) + 1, {}});
    }

    JsonDocument::Value& add(JsonKind kind) {
        if (++count_ > max_json_values) {
            fail<FormatError>({what_, " has more values than the limit of ", max_json_values});
        }
        if (!open_.empty()) {
            ++document.values[open_.back()].range.end;
        }
        return append(kind);
    }

    bool open(JsonKind kind) {
        if (open_.size() == max_json_depth) {
            fail<FormatError>({what_, " nests deeper than the limit of ", max_json_depth});
        }
        add(kind).range = {};
        open_.push_back(size_of(document.values) - 1);
        return true;
    }

    std::string_view what_;
    std::vector<std::uint32_t> open_;
    std::size_t count_ = 0;
};

/// The text is below 4 GB.
template <class Json>
JsonDocument parse_json(std::string_view text, std::string_view what) {
    JsonBuilder builder(what, text.size());
    Json::Parser::sax_parse(text.data(), text.data() + text.size(), &builder);
    return std::move(builder.document);
}

template <class Library>
std::string scalar_text(const Library& scalar) {
    try {
        return scalar.dump();
    } catch (const typename Library::type_error&) {
        fail<FormatError>({"names, metadata and the strings of a State must be UTF-8"});
    }
}

/// Returns the number of values.
template <class Library>
std::size_t append_json(const JsonValue<Library>& json, std::string& out) {
    using enum JsonKind;
    const auto dump = scalar_text<Library>;
    std::size_t count = 1;
    if (json.kind == array || json.kind == object) {
        out += json.kind == array ? '[' : '{';
        const char* comma = "";
        for (const auto& item : json.items) {
            count += append_json(item, out += std::exchange(comma, ","));
        }
        for (const auto& [key, member] : json.members) {
            count += append_json(member, out += std::exchange(comma, ",") + dump(key) + ':');
        }
        out += json.kind == array ? ']' : '}';
    } else {
        out += json.kind == text      ? dump(json.text)
               : json.kind == real    ? dump(json.real)
               : json.kind == integer ? dump(json.integer)
               : json.kind == boolean ? dump(json.integer != 0)
                                      : "null";
    }
    return count;
}

template <class Json>
std::string dump_json(const Json& json) {
    std::string text;
    if (append_json(json, text) > max_json_values) {
        fail<FormatError>({"its JSON would have more values than the limit of ", max_json_values});
    }
    return text;
}

XGRAD_COMPILED_ONCE(FUNCTION, parse_json<JsonFor<void>>)
XGRAD_COMPILED_ONCE(FUNCTION, dump_json<JsonFor<void>>)

}  // namespace xg::detail
