// JSON that has been read from a file, with every access checked.
#pragma once

#include <xgrad/io/json_value.hpp>

#include <algorithm>
#include <deque>

namespace xg::detail {

/// The values in the order of the text, and a key before each of an object's. It takes 16 bytes for
/// each, and no block grows by doubling, so its memory stays in proportion to the text.
struct JsonDocument {
    struct Range {
        std::uint32_t first;
        std::uint32_t end;
    };

    struct Value {
        JsonKind kind;
        std::uint32_t end;  // the next value that is no part of this one
        union {
            Index integer;  // or a boolean
            double real;
            Range
                range;  // of `characters` or, for an object, of `keys`; an array's is as long as it
        };
    };

    std::deque<Value> values;
    std::string characters;
    std::deque<std::uint32_t> keys;  // each object's, sorted

    std::string_view text(std::uint32_t at) const {
        const Range range = values[at].range;
        return std::string_view(characters).substr(range.first, range.end - range.first);
    }
};

/// `FormatError`, naming `what`, unless the text is JSON within the limits.
template <class Json>
JsonDocument parse_json(std::string_view text, std::string_view what);

/// A value of a document, which must outlive it. Whatever does not fit is a `FormatError`.
class JsonField {
public:
    JsonField(const JsonDocument& document, const char* name) : document_(&document), root_(name) {}

    bool is(JsonKind kind) const { return value().kind == kind; }

    bool has(std::string_view key) const { return find(key) != 0; }

    JsonField operator[](std::string_view key) const {
        if (!has(key)) {
            fail<FormatError>({place(), " lacks '", key, "'"});
        }
        return part(find(key) + 1);
    }

    /// Calls `f(key, field)` for each member of an object.
    template <class F>
    void for_each_member(F f) const {
        const auto [first, end] = keys();
        std::for_each(first, end, [&](std::uint32_t key) {
            JsonField member = part(key + 1);
            member.listed_ |= 1U << depth_;
            f(std::string(document_->text(key)), member);
        });
    }

    /// The items of an array, of which there may be `most`.
    std::vector<JsonField> items(std::size_t most = max_elements) const {
        require(is(JsonKind::array), "an array");
        if (value().range.end > most) {
            fail<FormatError>(
                {place(), " has ", value().range.end, " items, over the limit of ", most});
        }
        std::vector<JsonField> result;
        result.reserve(value().range.end);
        for (std::uint32_t at = at_ + 1; at < value().end; at = document_->values[at].end) {
            result.push_back(part(at));
        }
        return result;
    }

    std::string_view view() const {
        require(is(JsonKind::text), "a string");
        return document_->text(at_);
    }

    std::string text() const { return std::string(view()); }

    bool boolean() const {
        require(is(JsonKind::boolean), "true or false");
        return value().integer != 0;
    }

    Index integer(Index least = 0, Index most = std::numeric_limits<Index>::max()) const {
        if (!is(JsonKind::integer) || value().integer < least || value().integer > most) {
            fail<FormatError>({place(), " must be an integer from ", least, " to ", most});
        }
        return value().integer;
    }

    double real() const {
        require(is(JsonKind::integer) || is(JsonKind::real), "a number");
        return is(JsonKind::real) ? value().real : static_cast<double>(value().integer);
    }

    Shape shape(Index least = 0) const {
        Shape result;
        for (const JsonField& extent : items(max_rank)) {
            result.push_back(extent.integer(least));
        }
        return result;
    }

    void require(bool holds, std::string_view kind) const {
        if (!holds) {
            fail<FormatError>({place(), " must be ", kind});
        }
    }

    /// Checks the version of one of our own documents.
    void require_version(Index newest) const {
        if (const Index version = (*this)["version"].integer(1); version > newest) {
            fail<FormatError>({place(), " has format version ", version, ", newer than the ",
                               newest, " that xgrad ", XGRAD_VERSION, " reads; upgrade xgrad"});
        }
    }

private:
    using Key = std::deque<std::uint32_t>::const_iterator;

    const JsonDocument::Value& value() const { return document_->values[at_]; }

    JsonField part(std::uint32_t at) const {
        JsonField field = *this;
        field.at_ = at;
        ++field.depth_;
        return field;
    }

    std::pair<Key, Key> keys() const {
        require(is(JsonKind::object), "an object");
        return {document_->keys.begin() + value().range.first,
                document_->keys.begin() + value().range.end};
    }

    /// 0 if there is no such key.
    std::uint32_t find(std::string_view key) const {
        const auto [first, end] = keys();
        const Key found = std::partition_point(
            first, end, [&](std::uint32_t other) { return document_->text(other) < key; });
        return found != end && document_->text(*found) == key ? *found : 0;
    }

    /// The way to it from the root, as in `header['w'].shape[1]`.
    std::string place() const {
        std::string way = root_;
        for (std::uint32_t at = 0, depth = 0; at != at_; ++depth) {
            const std::uint32_t keyed = document_->values[at].kind == JsonKind::object ? 1 : 0;
            std::size_t position = 0;
            for (at += 1 + keyed; document_->values[at].end <= at_; ++position) {
                at = document_->values[at].end + keyed;
            }
            way += keyed == 0                    ? join({"[", position, "]"})
                   : (listed_ >> depth & 1) != 0 ? join({"['", document_->text(at - 1), "']"})
                                                 : join({".", document_->text(at - 1)});
        }
        return way;
    }

    const JsonDocument* document_;
    const char* root_;
    std::uint32_t at_ = 0;
    std::uint16_t depth_ = 0;
    std::uint16_t listed_ = 0;  // a bit for each depth at which the key is a name of the user's
};

}  // namespace xg::detail
