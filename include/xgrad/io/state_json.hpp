// A State as a JSON object. Infinities and NaN, which JSON lacks, are written {"real": "inf"}.
#pragma once

#include <xgrad/core/state.hpp>
#include <xgrad/io/json.hpp>

#include <algorithm>
#include <cmath>

namespace xg::detail {

template <class Json, class V>
Json json_of_entry(const V& value) {
    if constexpr (std::same_as<V, double>) {
        const char* name = std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
        return std::isfinite(value) ? Json(value) : Json::object({{"real", name}});
    } else if constexpr (std::same_as<V, std::int64_t> || std::same_as<V, std::string>) {
        return value;
    } else {
        Json items = Json::array();
        for (const auto& item : value) {
            items.items.push_back(json_of_entry<Json>(item));
        }
        return items;
    }
}

template <class Json>
Json json_of(const State& state) {
    Json object = Json::object();
    for (const auto& [name, entry] : state) {
        object[name] =
            std::visit([](const auto& value) { return json_of_entry<Json>(value); }, entry);
    }
    return object;
}

inline double real_of(const JsonField& field) {
    if (!field.is(JsonKind::object)) {
        return field.real();
    }
    const std::string name = field["real"].text();
    field["real"].require(name == "nan" || name == "inf" || name == "-inf", "nan, inf or -inf");
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return name == "nan" ? std::nan("") : name == "inf" ? infinity : -infinity;
}

inline State state_of(const JsonField& object) {
    State state;
    object.for_each_member([&](const std::string& name, const JsonField& entry) {
        const bool many = entry.is(JsonKind::array);
        const auto items = many ? entry.items() : std::vector{entry};
        const auto set = [&](auto read) {
            std::vector<decltype(read(entry))> values(items.size());
            std::transform(items.begin(), items.end(), values.begin(), read);
            many ? state.set(name, values) : state.set(name, values[0]);
        };
        if (std::all_of(items.begin(), items.end(),
                        [](const auto& item) { return item.is(JsonKind::integer); })) {
            set([](const auto& item) { return item.integer(std::numeric_limits<Index>::min()); });
        } else if (items[0].is(JsonKind::text)) {
            set([](const auto& item) { return item.text(); });
        } else {
            set(real_of);
        }
    });
    return state;
}

}  // namespace xg::detail
