// A JSON document from and as text, parsed and escaped by nlohmann/json.
#pragma once

#include <xgrad/io/json_value.hpp>

#include <nlohmann/json.hpp>

namespace xg::detail {

inline constexpr std::size_t max_json_depth = 16;
inline constexpr std::size_t max_json_values = std::size_t{1} << 23;

/// Builds a document from the parser's events. It refuses deep nesting and repeated keys.
template <class Json>
class JsonBuilder {
public:
    Json document;

    explicit JsonBuilder(std::string_view what) : what_(what) {}

    bool null() { return add({}); }
    bool boolean(bool value) { return add(value); }
    bool number_integer(std::int64_t value) { return add(value); }
    bool number_unsigned(std::uint64_t value) {
        return value >> 63 == 0 ? add(value) : add(static_cast<double>(value));
    }
    bool number_float(double value, const std::string& /*text*/) { return add(value); }
    bool string(const std::string& value) { return add(value); }
    bool binary(const typename Json::Parser::binary_t& /*value*/) { return false; }
    bool start_array(std::size_t /*size*/) { return open(Json::array()); }
    bool start_object(std::size_t /*size*/) { return open(Json::object()); }
    bool end_array() { return end_object(); }

    bool end_object() {
        open_.pop_back();
        return true;
    }

    bool key(const std::string& name) {
        const auto [member, is_new] = open_.back()->members.try_emplace(name);
        if (!is_new) {
            fail<FormatError>({what_, " repeats the key '", name, "'"});
        }
        last_ = &member->second;
        return true;
    }

    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const std::exception& /*error*/) {
        fail<FormatError>({what_, " is not valid JSON, at its byte ", position});
    }

private:
    bool add(Json value) {
        if (++count_ > max_json_values) {
            fail<FormatError>({what_, " has more values than the limit of ", max_json_values});
        }
        if (!open_.empty() && open_.back()->kind == JsonKind::array) {
            last_ = &open_.back()->items.emplace_back();
        }
        *last_ = std::move(value);
        return true;
    }

    bool open(Json container) {
        if (open_.size() == max_json_depth) {
            fail<FormatError>({what_, " nests deeper than the limit of ", max_json_depth});
        }
        add(std::move(container));
        open_.push_back(last_);
        return true;
    }

    std::string_view what_;
    std::vector<Json*> open_;
    Json* last_ = &document;
    std::size_t count_ = 0;
};

template <class Json>
Json parse_json(const std::string& text, std::string_view what) {
    JsonBuilder<Json> builder(what);
    Json::Parser::sax_parse(text, &builder);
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
