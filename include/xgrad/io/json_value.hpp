// A JSON document, parsed and escaped by nlohmann/json. That library's own tree allocates in its
// destructor, so a failed allocation while one exists would end the program.
//
// Everything here and in its callers is a template over the library's type. It takes seconds to
// instantiate, which programs that touch no file should not pay.
#pragma once

#include <xgrad/core/shape.hpp>

#if !__has_include(<nlohmann/json.hpp>)
#error "xgrad needs nlohmann/json: install nlohmann-json3-dev, or nlohmann_json from conda-forge"
#endif
#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <vector>

namespace xg::detail {

enum class JsonKind : std::uint8_t { null, boolean, integer, real, text, array, object };

template <class Library>
struct JsonValue {
    using Parser = Library;
    using Members = std::map<std::string, JsonValue>;

    JsonKind kind = JsonKind::null;
    Index integer = 0;  // or a boolean
    double real = 0;    // any number
    std::string text;
    std::vector<JsonValue> items;
    Members members;

    JsonValue() = default;

    /// From a boolean, a number, a text, a map of those or a range of those.
    template <class V>
    JsonValue(const V& value) {
        if constexpr (std::is_arithmetic_v<V>) {
            kind = std::same_as<V, bool> ? JsonKind::boolean
                   : std::integral<V>    ? JsonKind::integer
                                         : JsonKind::real;
            if constexpr (std::integral<V>) {
                integer = static_cast<Index>(value);
            }
            real = static_cast<double>(value);
        } else if constexpr (std::convertible_to<V, std::string_view>) {
            kind = JsonKind::text;
            text = value;
        } else if constexpr (requires { typename V::mapped_type; }) {
            kind = JsonKind::object;
            members.insert(value.begin(), value.end());
        } else {
            kind = JsonKind::array;
            items.assign(value.begin(), value.end());
        }
    }

    static JsonValue object(Members named = {}) {
        JsonValue result;
        result.kind = JsonKind::object;
        result.members = std::move(named);
        return result;
    }

    static JsonValue array() {
        JsonValue result;
        result.kind = JsonKind::array;
        return result;
    }

    JsonValue& operator[](const std::string& key) { return members[key]; }

    /// Returns the number of values. `FormatError` if a text is not UTF-8.
    std::size_t append_to(std::string& out) const {
        std::size_t count = 1;
        if (kind == JsonKind::array || kind == JsonKind::object) {
            out += kind == JsonKind::array ? '[' : '{';
            const char* comma = "";
            for (const JsonValue& item : items) {
                count += item.append_to(out += std::exchange(comma, ","));
            }
            for (const auto& [key, member] : members) {
                count += member.append_to(out += std::exchange(comma, ",") + dump(key) + ':');
            }
            out += kind == JsonKind::array ? ']' : '}';
        } else {
            out += kind == JsonKind::text      ? dump(text)
                   : kind == JsonKind::real    ? dump(real)
                   : kind == JsonKind::integer ? dump(integer)
                   : kind == JsonKind::boolean ? dump(integer != 0)
                                               : "null";
        }
        return count;
    }

private:
    static std::string dump(const Library& scalar) {
        try {
            return scalar.dump();
        } catch (const typename Library::type_error&) {
            fail<FormatError>({"names, metadata and the strings of a State must be UTF-8"});
        }
    }
};

/// The JSON type, once `Dependent` is known.
template <class Dependent>
using JsonFor = JsonValue<std::conditional_t<std::is_void_v<Dependent*>, void, nlohmann::json>>;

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

template <class Json>
std::string dump_json(const Json& json) {
    std::string text;
    if (json.append_to(text) > max_json_values) {
        fail<FormatError>({"its JSON would have more values than the limit of ", max_json_values});
    }
    return text;
}

}  // namespace xg::detail
