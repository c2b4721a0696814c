// Saving and loading Parameters.
#pragma once

#include <xgrad/graph/parameters.hpp>
#include <xgrad/io/safetensors.hpp>

#include <cstring>
#include <set>

namespace xg {

struct LoadOptions {
    /// Only the file's names that start with this are read, and without it.
    std::string prefix{};
    /// Whether a name that is missing or unexpected is an error.
    bool strict = true;
};

/// Both lists are sorted.
struct LoadReport {
    std::vector<std::string> missing;     ///< the parameters that keep their values
    std::vector<std::string> unexpected;  ///< the file's other names, without the prefix
};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// Tensors and metadata whose names start with this are the library's own.
inline constexpr std::string_view reserved_prefix = "xgrad.";

template <class T, class Device>
Contents contents_of(const Parameters<T, Device>& parameters, const Metadata& metadata) {
    const auto require_free = [](const std::string& name) {
        if (name.starts_with(reserved_prefix)) {
            fail<FormatError>(
                {"'", name, "' starts with '", reserved_prefix, "', which is reserved"});
        }
    };
    Contents contents{{}, metadata};
    for (const auto& entry : metadata) {
        require_free(entry.first);
    }
    for (const auto& [name, var] : parameters) {
        require_free(name);
        contents.arrays.emplace_back(name, handle_of(var.value().template to<Cpu>()).value);
    }
    return contents;
}

/// Whether two row-major arrays of one type and shape have the same bits.
inline bool same_bits(const Array& a, const Array& b) {
    const auto size = static_cast<std::size_t>(a.size()) * (a.dtype == Dtype::float32 ? 4 : 8);
    return a.dtype == b.dtype && a.shape() == b.shape() &&
           std::memcmp(a.memory, b.memory, size) == 0;
}

/// The first few names, for a message.
inline std::string list_names(const std::set<std::string>& names) {
    constexpr std::size_t shown = 12;
    std::string text;
    std::size_t count = 0;
    for (auto name = names.begin(); name != names.end() && count < shown; ++name, ++count) {
        text += join({count > 0 ? ", '" : "'", *name, "'"});
    }
    return names.size() > shown ? join({text, " and ", names.size() - shown, " more"}) : text;
}

/// A tensor that must have a given shape.
template <class T>
Tensor<T> read_shaped(const TensorTable& table, const std::string& name, const Shape& shape) {
    if (table[name].shape != shape) {
        fail<FormatError>({"'", name, "' must be ", shape, ", got ", table[name].shape});
    }
    return read_tensor<T>(table, name);
}

/// For each parameter, the position of the first of its leaf's names that the file has, or else
/// their count. PyTorch saves tied weights under only one.
template <class T, class Device>
std::vector<std::size_t> stored_positions(const TensorTable& table,
                                          const Parameters<T, Device>& parameters,
                                          const LoadOptions& options, LoadReport& report) {
    std::set<std::string> extra;
    for (const auto& entry : table.entries) {
        if (!entry.first.starts_with(reserved_prefix) && entry.first.starts_with(options.prefix)) {
            extra.insert(entry.first.substr(options.prefix.size()));
        }
    }
    const std::vector<std::string> names = parameters.names();
    const std::vector<std::size_t>& firsts = first_positions(parameters);
    std::vector<std::size_t> stored(names.size(), names.size());
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (extra.erase(names[i]) > 0) {
            stored[firsts[i]] = std::min(stored[firsts[i]], i);
        }
    }
    std::set<std::string> missing;
    for (std::size_t i = 0; i < names.size(); ++i) {
        stored[i] = stored[firsts[i]];
        if (stored[i] == names.size()) {
            missing.insert(names[i]);
        }
    }
    if (options.strict && (!missing.empty() || !extra.empty())) {
        fail<FormatError>({"its names",
                           options.prefix.empty() ? "" : " after '" + options.prefix + "'",
                           " differ from the parameters'",
                           missing.empty() ? "" : "; missing: ", list_names(missing),
                           extra.empty() ? "" : "; extra: ", list_names(extra)});
    }
    report = {{missing.begin(), missing.end()}, {extra.begin(), extra.end()}};
    return stored;
}

/// What a file has for some parameters. Nothing is changed until `assign`.
template <class T, class Device>
struct LoadedValues {
    std::vector<std::optional<Tensor<T, Device>>> values{};
    LoadReport report{};

    void assign(const Parameters<T, Device>& parameters) const {
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (const auto& value = values[i]) {
                parameters[i].set_value(*value);
            }
        }
    }
};

template <class T, class Device>
LoadedValues<T, Device> read_values(const TensorTable& table,
                                    const Parameters<T, Device>& parameters,
                                    const LoadOptions& options = {}) {
    LoadedValues<T, Device> loaded;
    const std::vector<std::size_t> stored =
        stored_positions(table, parameters, options, loaded.report);
    const std::vector<std::size_t>& firsts = first_positions(parameters);
    const std::vector<std::string> names = parameters.names();
    for (std::size_t i = 0; i < names.size(); ++i) {
        const auto read = [&](std::size_t name) {
            return read_shaped<T>(table, options.prefix + names[name], parameters[i].shape());
        };
        if (stored[i] == names.size()) {
            loaded.values.emplace_back();
            continue;
        }
        const Tensor<T, Device> value = firsts[i] == i ? read(stored[i]).template to<Device>()
                                                       : loaded.values[firsts[i]].value();
        if (stored[i] != i && table.entries.contains(options.prefix + names[i]) &&
            !same_bits(Access::array(value.template to<Cpu>()), Access::array(read(i)))) {
            fail<FormatError>({"'", names[stored[i]], "' and '", names[i],
                               "' are one leaf, but differ in the file"});
        }
        loaded.values.emplace_back(value);
    }
    return loaded;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Writes the values as a safetensors file, atomically. `FormatError` if that fails.
template <class T, class Device>
void save(const std::filesystem::path& path, const Parameters<T, Device>& parameters,
          const Metadata& metadata = {}) {
    detail::replace_file(path, [&](const detail::Sink& sink) {
        detail::write_safetensors<detail::JsonFor<T>>(sink,
                                                      detail::contents_of(parameters, metadata));
    });
}

/// Sets the leaves from a safetensors file, given as a path or a span of bytes, or from the index
/// of a sharded one. `FormatError`, with no leaf changed, if the file is damaged, a shape differs
/// or, if the load is strict, a name is missing or extra. A leaf with several names needs only one.
template <class T, class Device>
LoadReport load(const detail::Readable auto& source, const Parameters<T, Device>& parameters,
                const LoadOptions& options = {}) {
    const detail::TensorTable table = detail::open_table(source);
    auto loaded =
        table.bytes.naming_errors([&] { return detail::read_values(table, parameters, options); });
    loaded.assign(parameters);
    return std::move(loaded.report);
}

}}  // namespace xg::XGRAD_ISA
