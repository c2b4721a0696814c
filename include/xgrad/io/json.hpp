// JSON from files: parsed within limits, and read with every type checked.
//
// Everything here and in its callers is a template over the JSON type. nlohmann/json takes seconds
// to instantiate, which programs that touch no file should not pay.
#pragma once

#include <xgrad/core/shape.hpp>

#if !__has_include(<nlohmann/json.hpp>)
#error "xgrad needs nlohmann/json: install nlohmann-json3-dev, or nlohmann_json from conda-forge"
#endif
#include <nlohmann/json.hpp>

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace xg::detail {

/// nlohmann::json, once `Dependent` is known.
template <class Dependent>
using JsonFor = std::conditional_t<std::is_void_v<Dependent*>, void, nlohmann::json>;

inline constexpr std::size_t max_json_depth = 16;

/// A first pass that builds nothing. It refuses bad syntax, deep nesting and repeated keys.
template <class Json>
class JsonVetting {
public:
    explicit JsonVetting(std::string_view what) : what_(what) {}

    bool null() { return true; }
    bool boolean(bool /*value*/) { return true; }
    bool number_integer(std::int64_t /*value*/) { return true; }
    bool number_unsigned(std::uint64_t /*value*/) { return true; }
    bool number_float(double /*value*/, const std::string& /*text*/) { return true; }
    bool string(std::string& /*value*/) { return true; }
    bool binary(typename Json::binary_t& /*value*/) { return true; }
    bool start_array(std::size_t size) { return start_object(size); }
    bool end_array() { return end_object(); }

    bool start_object(std::size_t /*size*/) {
        if (open_.size() == max_json_depth) {
            fail<FormatError>({what_, " nests deeper than the limit of ", max_json_depth});
        }
        open_.emplace_back();
        return true;
    }

    bool end_object() {
        open_.pop_back();
        return true;
    }

    bool key(std::string& name) {
        if (!open_.back().insert(name).second) {
            fail<FormatError>({what_, " repeats the key '", name, "'"});
        }
        return true;
    }

    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const std::exception& /*error*/) {
        fail<FormatError>({what_, " is not valid JSON, at its byte ", position});
    }

private:
    std::string_view what_;
    std::vector<std::set<std::string>> open_;
};

template <class Json>
Json parse_json(const std::string& text, std::string_view what) {
    JsonVetting<Json> vetting(what);
    Json::sax_parse(text, &vetting);
    return Json::parse(text);
}

template <class Json>
std::string dump_json(const Json& json) {
    try {
        return json.dump();
    } catch (const typename Json::type_error&) {
        fail<FormatError>({"names, metadata and the strings of a State must be UTF-8"});
    }
}

/// A JSON value and its place in the document. Whatever does not fit is a `FormatError`.
template <class Json>
class Field {
public:
    Field(const Json& json, std::string place) : json_(&json), place_(std::move(place)) {}

    const Json& json() const { return *json_; }

    bool has(const std::string& key) const { return object().contains(key); }

    Field operator[](const std::string& key) const {
        if (!has(key)) {
            fail<FormatError>({place_, " lacks '", key, "'"});
        }
        return {(*json_)[key], join({place_, ".", key})};
    }

    /// Calls `f(key, field)` for each member of an object.
    template <class F>
    void for_each_member(F f) const {
        for (const auto& [key, value] : object()) {
            f(key, Field(value, join({place_, "['", key, "']"})));
        }
    }

    /// The items of an array, of which there may be `most`.
    std::vector<Field> items(std::size_t most) const {
        require(json_->is_array(), "an array");
        if (json_->size() > most) {
            fail<FormatError>({place_, " has ", json_->size(), " items, over the limit of ", most});
        }
        std::vector<Field> result;
        for (const Json& item : *json_) {
            result.emplace_back(item, join({place_, "[", result.size(), "]"}));
        }
        return result;
    }

    const std::string& text() const {
        require(json_->is_string(), "a string");
        return json_->template get_ref<const std::string&>();
    }

    bool boolean() const {
        require(json_->is_boolean(), "true or false");
        return json_->template get<bool>();
    }

    Index integer(Index least = 0, Index most = std::numeric_limits<Index>::max()) const {
        const bool whole = json_->is_number_integer();
        const Index value = whole ? json_->template get<Index>() : 0;
        if (!whole || (json_->is_number_unsigned() && value < 0) || value < least || value > most) {
            fail<FormatError>({place_, " must be an integer from ", least, " to ", most});
        }
        return value;
    }

    Shape shape(Index least = 0) const {
        Shape result;
        for (const Field& extent : items(max_rank)) {
            result.push_back(extent.integer(least));
        }
        return result;
    }

    void require(bool holds, std::string_view kind) const {
        if (!holds) {
            fail<FormatError>({place_, " must be ", kind});
        }
    }

    /// Checks the version of one of our own documents.
    void require_version(Index newest) const {
        if (const Index version = (*this)["version"].integer(1); version > newest) {
            fail<FormatError>({place_, " has format version ", version, ", newer than the ", newest,
                               " that xgrad ", XGRAD_VERSION, " reads; upgrade xgrad"});
        }
    }

private:
    const auto& object() const {
        require(json_->is_object(), "an object");
        return json_->template get_ref<const typename Json::object_t&>();
    }

    const Json* json_;
    std::string place_;
};

template <class Json>
Json json_of(const Shape& shape) {
    return std::vector<Index>(shape.begin(), shape.end());
}

}  // namespace xg::detail
