// Saving and resuming an optimiser, together with its parameters.
#pragma once

#include <xgrad/io/parameters.hpp>
#include <xgrad/io/state_json.hpp>
#include <xgrad/optim/optimizer.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr Index optimizer_format_version = 1;
inline constexpr const char* optimizer_key = "xgrad.optimizer";

template <class O>
using MethodOf = Method<std::remove_cvref_t<decltype(std::declval<O>().options())>>;

template <class O>
concept IsOptimizer = requires { MethodOf<O>::moment_names; };

/// Calls `f(name, option)` for each of an optimiser's options.
template <class Options, class F>
void for_each_option(Options& options, F f) {
    f("lr", options.lr);
    f("weight_decay", options.weight_decay);
    if constexpr (requires { options.momentum; }) {
        f("momentum", options.momentum);
        f("nesterov", options.nesterov);
    } else {
        f("beta1", options.beta1);
        f("beta2", options.beta2);
        f("eps", options.eps);
    }
}

template <class O>
std::string moment_tensor(std::size_t moment, const std::string& parameter) {
    return join({optimizer_key, ".", MethodOf<O>::moment_names.at(moment), ".", parameter});
}

template <class O, class Json = JsonFor<O>>
Contents optimizer_contents(const O& optimizer, const Metadata& metadata) {
    Contents contents = contents_of(optimizer.parameters(), metadata);
    State options;
    for_each_option(optimizer.options(),
                    [&](const char* name, auto value) { options.set(name, value); });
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
    contents.metadata[optimizer_key] =
        dump_json(Json::object({{"version", optimizer_format_version},
                                {"name", MethodOf<O>::name},
                                {"options", json_of<Json>(options)},
                                {"steps", steps}}));
    return contents;
}

/// An optimiser of the same leaves as `like`, in the file's state.
template <class O, class Json = JsonFor<O>>
O read_optimizer(const TensorTable& table, const O& like) {
    if (!table.metadata.contains(optimizer_key)) {
        fail<FormatError>(
            {"it holds no optimiser; load its values with xg::load(path, parameters)"});
    }
    const Json json = parse_json<Json>(table.metadata.at(optimizer_key), "the optimiser");
    const Field saved(json, "optimizer");
    saved.require_version(optimizer_format_version);
    if (saved["name"].text() != MethodOf<O>::name) {
        fail<FormatError>(
            {"it holds the state of ", saved["name"].text(), ", not of ", MethodOf<O>::name});
    }
    auto options = like.options();
    for_each_option(options,
                    [state = state_of(saved["options"])]<class V>(const char* name, V& value) {
                        value = state.template get<V>(name);
                    });
    O optimizer(like.parameters(), options);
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
    detail::assign_values(optimizer.parameters(), values);
    optimizer = std::move(resumed);
}

}}  // namespace xg::XGRAD_ISA
