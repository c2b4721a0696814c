// A JSON document to write. nlohmann's own tree allocates in its destructor, so a failed allocation
// while one exists would end the program.
//
// Everything here and in its callers is a template over that library's type. It takes seconds to
// instantiate, which programs that touch no file should not pay.
#pragma once

#include <xgrad/core/shape.hpp>

#if !__has_include(<nlohmann/json.hpp>)
#error "xgrad needs nlohmann/json: install nlohmann-json3-dev, or nlohmann_json from conda-forge"
#endif
#include <nlohmann/json_fwd.hpp>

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
};

/// The JSON type, once `Dependent` is known.
template <class Dependent>
using JsonFor = JsonValue<std::conditional_t<std::is_void_v<Dependent*>, void, nlohmann::json>>;

/// `FormatError` if a text is not UTF-8, or there are too many values.
template <class Json>
std::string dump_json(const Json& json);

}  // namespace xg::detail
