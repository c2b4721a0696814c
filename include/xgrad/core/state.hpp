// State: the named settings from which an op can be built again.
#pragma once

#include <xgrad/core/errors.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace xg {

/// A dictionary of numbers, strings, and vectors of either.
class State {
public:
    using Value = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>,
                               std::vector<double>, std::vector<std::string>>;

    State() = default;
    // In libstdc++ 12, a variant of these types crashes if its copy constructor throws.
    State(const State& other) {
        for (const auto& entry : other.entries_) {
            std::visit([&](auto copy) { entries_[entry.first] = std::move(copy); }, entry.second);
        }
    }
    State(State&&) noexcept = default;
    State& operator=(State other) noexcept {
        entries_ = std::move(other.entries_);
        return *this;
    }
    ~State() = default;

    /// Adds or replaces an entry. Integers are kept as std::int64_t and reals as double.
    template <class V>
    State& set(const std::string& name, const V& value) {
        if constexpr (is_vector<V>) {
            std::vector<decltype(widen(name, typename V::value_type{}))> items;
            items.reserve(value.size());
            for (const auto& item : value) {
                items.push_back(widen(name, item));
            }
            entries_[name] = std::move(items);
        } else {
            entries_[name] = widen(name, value);
        }
        return *this;
    }

    /// `FormatError` if the entry is missing, is of another kind, or does not fit in V.
    template <class V>
    V get(const std::string& name) const {
        const auto found = entries_.find(name);
        if (found == entries_.end()) {
            detail::fail<FormatError>({"State: there is no entry '", name, "'"});
        }
        return std::visit([&](const auto& value) { return narrow<V>(name, value); }, found->second);
    }

    bool contains(const std::string& name) const { return entries_.contains(name); }
    bool empty() const { return entries_.empty(); }

    /// The entries as pairs of name and `Value`, ordered by name.
    auto begin() const { return entries_.begin(); }
    auto end() const { return entries_.end(); }

    friend bool operator==(const State& a, const State& b) = default;

private:
    template <class V>
    static constexpr bool is_vector =
        requires(V v) { requires std::same_as<V, std::vector<typename V::value_type>>; };

    template <class V>
    static auto widen(const std::string& name, const V& value) {
        if constexpr (std::floating_point<V>) {
            return static_cast<double>(value);
        } else if constexpr (std::integral<V>) {
            return narrow<std::int64_t>(name, +value);
        } else {
            return std::string(value);
        }
    }

    template <class V, class Stored>
    static V narrow(const std::string& name, const Stored& value) {
        if constexpr (std::same_as<V, Stored>) {
            return value;
        } else if constexpr (is_vector<V> && is_vector<Stored>) {
            V items;
            items.reserve(value.size());
            for (const auto& item : value) {
                items.push_back(narrow<typename V::value_type>(name, item));
            }
            return items;
        } else if constexpr (std::floating_point<V> && std::is_arithmetic_v<Stored>) {
            return static_cast<V>(value);
        } else if constexpr (std::integral<V> && std::integral<Stored>) {
            if (std::cmp_not_equal(+static_cast<V>(value), value)) {
                detail::fail<FormatError>({"State: '", name, "' is out of range: ", value});
            }
            return static_cast<V>(value);
        } else {
            detail::fail<FormatError>({"State: '", name, "' holds another kind of value"});
        }
    }

    std::map<std::string, Value> entries_;
};

}  // namespace xg
