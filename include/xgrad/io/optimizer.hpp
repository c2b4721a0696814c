// Saving and resuming an optimiser, together with its parameters.
#pragma once

#include <xgrad/io/parameters.hpp>
#include <xgrad/io/state_json.hpp>
#include <xgrad/optim/optimizer.hpp>

#include <set>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A file with one group is written as version 1, which has no "groups".
inline constexpr Index optimizer_format_version = 2;
inline constexpr const char* optimizer_key = "xgrad.optimizer";

template <class O>
using MethodOf = Method<std::remove_cvref_t<decltype(std::declval<O>().options())>>;

template <class O>
concept IsOptimizer = requires { MethodOf<O>::moment_names; };

/// For each group after the first, the names of its parameters.
template <class O>
std::vector<std::vector<std::string>> names_by_group(const O& optimizer) {
    std::vector<std::vector<std::string>> names(optimizer.group_count());
    const History* history = Access::parts(optimizer).data();
    for (const auto& entry : optimizer.parameters()) {
        names[history++->group].push_back(entry.name);
    }
    names.erase(names.begin());
    return names;
}

template <class O>
std::string moment_tensor(std::size_t moment, const std::string& parameter) {
    return join({optimizer_key, ".", MethodOf<O>::moment_names.at(moment), ".", parameter});
}

template <class O, class Json = JsonFor<O>>
Contents optimizer_contents(const O& optimizer, const Metadata& metadata) {
    Contents contents = contents_of(optimizer.parameters(), metadata);
    const auto options_of = [&](Index group) {
        State options;
        MethodOf<O>::for_each_option(
            [&](const char* name, auto value) { options.set(name, value); },
            optimizer.options(group));
        return json_of<Json>(options);
    };
    Json steps = Json::object();
    const History* history = Access::parts(optimizer).data();
    for (const auto& entry : optimizer.parameters()) {
        if (history->moments[0]) {
            steps[entry.name] = history->steps;
            for (std::size_t i = 0; i < MethodOf<O>::moment_names.size(); ++i) {
                using V = decltype(entry.var);
                contents.arrays.emplace_back(
                    moment_tensor<O>(i, entry.name),
                    on_host<typename V::value_type, typename V::device_type>(
                        *history->moments.at(i)));
            }
        }
        ++history;
    }
    const bool has_groups = optimizer.group_count() > 1;
    Json json = Json::object({{"version", has_groups ? optimizer_format_version : 1},
                              {"name", MethodOf<O>::name},
                              {"options", options_of(0)},
                              {"steps", steps}});
    std::vector<Json> groups;
    for (const std::vector<std::string>& names : names_by_group(optimizer)) {
        groups.push_back(
            Json::object({{"options", options_of(std::ssize(groups) + 1)}, {"names", names}}));
    }
    if (has_groups) {
        json["groups"] = groups;
    }
    contents.metadata[optimizer_key] = dump_json(json);
    return contents;
}

inline std::set<std::string> texts_of(const JsonField& list) {
    std::set<std::string> texts;
    for (const JsonField& item : list.items()) {
        texts.insert(item.text());
    }
    return texts;
}

/// An optimiser of the same leaves as `like`, in the file's state.
template <class O, class Json = JsonFor<O>>
O read_optimizer(const TensorTable& table, const O& like) {
    if (!table.metadata(optimizer_key)) {
        fail<FormatError>(
            {"it holds no optimiser; load its values with xg::load(path, parameters)"});
    }
    const JsonDocument json =
        parse_json<Json>(table.metadata(optimizer_key).value_or(""), "the optimiser");
    const JsonField saved(json, "optimizer");
    saved.require_version(optimizer_format_version);
    if (saved["name"].text() != MethodOf<O>::name) {
        fail<FormatError>(
            {"it holds the state of ", saved["name"].text(), ", not of ", MethodOf<O>::name});
    }
    const auto names = names_by_group(like);
    const auto groups = saved.has("groups") ? saved["groups"].items() : std::vector<JsonField>();
    if (groups.size() != names.size()) {
        fail<FormatError>({"it has ", groups.size() + 1, " groups, and the optimiser ",
                           names.size() + 1, "; call add_group as before saving"});
    }
    O optimizer = like;
    for (std::size_t group = 0; group <= groups.size(); ++group) {
        const JsonField& own = group == 0 ? saved : groups[group - 1];
        auto options = like.options();
        MethodOf<O>::for_each_option(
            [state = state_of(own["options"])]<class V>(const char* name, V& value) {
                value = state.template get<V>(name);
            },
            options);
        GroupAccess::set_options(optimizer, group, options);
        if (group > 0 &&
            texts_of(own["names"]) != std::set(names[group - 1].begin(), names[group - 1].end())) {
            fail<FormatError>({"its group ", group, " has other parameters than the optimiser's"});
        }
    }
    for (History& history : Access::parts(optimizer)) {
        history = {.group = history.group};
    }
    const std::vector<std::size_t>& firsts = first_positions(like.parameters());
    std::set<std::string> unused;
    for (const auto& entry : table.entries) {
        if (entry.first.starts_with(reserved_prefix)) {
            unused.insert(entry.first);
        }
    }
    auto first = firsts.begin();
    for (const auto& [name, var] : like.parameters()) {
        History& history = Access::parts(optimizer)[*first++];
        if (saved["steps"].has(name)) {
            history.steps = saved["steps"][name].integer(1, max_elements);
            for (std::size_t i = 0; i < MethodOf<O>::moment_names.size(); ++i) {
                using V = std::remove_cvref_t<decltype(var)>;
                history.moments.at(i) = handle_of(read_shaped<typename V::value_type>(
                                                      table, moment_tensor<O>(i, name), var.shape())
                                                      .template to<typename V::device_type>())
                                            .value;
                unused.erase(moment_tensor<O>(i, name));
            }
        }
    }
    if (!unused.empty()) {
        fail<FormatError>({"the optimiser's steps do not mention ", list_names(unused)});
    }
    return optimizer;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Writes all that resuming needs as one safetensors file, atomically: the optimiser's options and
/// state, and its parameters' values. `FormatError` if that fails.
template <detail::IsOptimizer O>
void save(const std::filesystem::path& path, const O& optimizer, const Metadata& metadata = {}) {
    detail::replace_file(path, [&](const detail::Sink& sink) {
        detail::write_safetensors<detail::JsonFor<O>>(
            sink, detail::optimizer_contents(optimizer, metadata));
    });
}

/// Restores an optimiser and its parameters. `FormatError`, with nothing changed, if the file is
/// damaged or is for another optimiser or other parameters.
template <detail::IsOptimizer O>
void load(const detail::Readable auto& source, O& optimizer) {
    const detail::TensorTable table = detail::open_table(source);
    auto [values, resumed] = table.bytes.naming_errors([&] {
        return std::pair{detail::read_values(table, optimizer.parameters()),
                         detail::read_optimizer(table, optimizer)};
    });
    values.assign(optimizer.parameters());
    optimizer = std::move(resumed);
}

}}  // namespace xg::XGRAD_ISA
