// Reading JSON from files, with every type checked.
#pragma once

#include <xgrad/io/json_value.hpp>

#include <optional>
#include <set>

namespace xg::detail {

/// A JSON value and its place in the document. Whatever does not fit is a `FormatError`.
template <class Json>
class Field {
public:
    Field(const Json& json, std::string place) : json_(&json), place_(std::move(place)) {}

    const Json& json() const { return *json_; }
    bool is(JsonKind kind) const { return json_->kind == kind; }

    bool has(const std::string& key) const { return object().contains(key); }

    Field operator[](const std::string& key) const {
        if (!has(key)) {
            fail<FormatError>({place_, " lacks '", key, "'"});
        }
        return {json_->members.at(key), join({place_, ".", key})};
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
        require(is(JsonKind::array), "an array");
        if (json_->items.size() > most) {
            fail<FormatError>(
                {place_, " has ", json_->items.size(), " items, over the limit of ", most});
        }
        std::vector<Field> result;
        for (const Json& item : json_->items) {
            result.emplace_back(item, join({place_, "[", result.size(), "]"}));
        }
        return result;
    }

    const std::string& text() const {
        require(is(JsonKind::text), "a string");
        return json_->text;
    }

    bool boolean() const {
        require(is(JsonKind::boolean), "true or false");
        return json_->integer != 0;
    }

    Index integer(Index least = 0, Index most = std::numeric_limits<Index>::max()) const {
        const Index value = json_->integer;
        if (!is(JsonKind::integer) || value < least || value > most) {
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
        require(is(JsonKind::object), "an object");
        return json_->members;
    }

    const Json* json_;
    std::string place_;
};

}  // namespace xg::detail
