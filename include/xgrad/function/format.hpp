// A Function in a safetensors file, as docs/files.md specifies it.
#pragma once

#include <xgrad/function/rebuild.hpp>
#include <xgrad/io/parameters.hpp>
#include <xgrad/io/safetensors_format.hpp>
#include <xgrad/io/state_json.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr Index function_format_version = 1;
inline constexpr const char* function_key = "xgrad.function";

inline std::string constant_tensor(std::size_t step) {
    return join({reserved_prefix, "constant.", step});
}

template <class Json>
Json json_node(const Step& step) {
    Json node =
        Json::object({{"op", step.op}, {"dtype", dtype_name(step.dtype)}, {"inputs", step.inputs}});
    if (step.outputs != 1) {
        node["outputs"] = step.outputs;
    }
    if (!step.state.empty()) {
        node["state"] = json_of<Json>(step.state);
    }
    return node;
}

template <class T, class Device, class Json = JsonFor<T>>
Contents function_contents(const Graph& graph, const Parameters<T, Device>& parameters,
                           const Metadata& metadata) {
    Contents contents = contents_of(parameters, metadata);
    Json json = Json::object({{"version", function_format_version},
                              {"dtype", dtype_name(graph.dtype)},
                              {"arguments", Json::array()},
                              {"parameters", Json::array()},
                              {"nodes", Json::array()},
                              {"output", graph.output}});
    for (const Argument& argument : graph.arguments) {
        json["arguments"].items.push_back(
            Json::object({{"name", argument.name},
                          {"dtype", dtype_name(graph.dtype_of(argument))},
                          {"shape", argument.shape},
                          {"sizes", argument.sizes}}));
        if (argument.is_ragged) {
            json["arguments"].items.back()["ragged"] = true;
        }
    }
    const std::vector<std::size_t>& firsts = first_positions(parameters);
    for (const auto& [name, var] : parameters) {
        const std::size_t position = json["parameters"].items.size();
        json["parameters"].items.push_back(
            firsts[position] == position
                ? Json::object({{"name", name}, {"frozen", !var.requires_grad()}})
                : Json::object({{"name", name}, {"same_as", firsts[position]}}));
        if (firsts[position] == position && leaf_of(var).sparse && var.size() > 0) {
            json["parameters"].items.back()["sparse"] = true;
        }
    }
    for (const Step& step : graph.steps) {
        if (step.constant) {
            contents.arrays.emplace_back(constant_tensor(json["nodes"].items.size()),
                                         step.constant);
        }
        json["nodes"].items.push_back(json_node<Json>(step));
    }
    contents.metadata[function_key] = dump_json(json);
    return contents;
}

template <class T, class Device, class Json = JsonFor<T>>
class FunctionReader {
public:
    Graph graph{dtype_of<T>};
    Parameters<T, Device> parameters;

    FunctionReader(const TensorTable& table, const UserOps<Device>& user_ops)
        : table_(table), user_ops_(user_ops) {
        if (!table.metadata(function_key)) {
            fail<FormatError>(
                {"it holds tensors but no function; read them with xg::load or xg::Safetensors"});
        }
        const JsonDocument json =
            parse_json<Json>(table.metadata(function_key).value_or(""), "the function");
        const JsonField saved(json, "function");
        saved.require_version(function_format_version);
        if (const Dtype dtype = read_dtype(saved); dtype != graph.dtype) {
            fail<FormatError>({"it holds a function of ", dtype_name(dtype), ", not of ",
                               dtype_name(graph.dtype)});
        }
        const auto nodes = saved["nodes"].items(max_function_steps);
        for (const JsonField& argument : saved["arguments"].items(max_function_arguments)) {
            read_argument(argument);
        }
        require_arguments(graph.arguments);
        const auto leaves = saved["parameters"].items(max_function_parameters);
        const std::vector<std::string> stored = stored_names(leaves);
        for (std::size_t i = 0; i < leaves.size(); ++i) {
            read_parameter(leaves[i], stored[i]);
        }
        const std::size_t sources = graph.sources();
        for (const JsonField& node : nodes) {
            read_node(node, sources);
        }
        graph.output =
            static_cast<std::size_t>(saved["output"].integer(0, std::ssize(dtypes_) - 1));
        saved["output"].require(dtypes_[graph.output] == graph.dtype, "of the function's dtype");
        graph.finish();
        read_values(table, parameters).assign(parameters);
    }

private:
    static Dtype read_dtype(const JsonField& owner) {
        const std::string name = owner["dtype"].text();
        const Dtype dtype = name == "float32"   ? Dtype::float32
                            : name == "float64" ? Dtype::float64
                                                : Dtype::int64;
        owner["dtype"].require(name == dtype_name(dtype), "float32, float64 or int64");
        return dtype;
    }

    void read_argument(const JsonField& saved) {
        dtypes_.push_back(read_dtype(saved));
        saved["dtype"].require(dtypes_.back() == graph.dtype || dtypes_.back() == Dtype::int64,
                               "the function's, or int64");
        const Shape sizes = saved["sizes"].shape();
        saved["sizes"].require(sizes.size() == 2, "two extents");
        graph.arguments.push_back({saved["name"].text(),
                                   saved["shape"].shape(dynamic),
                                   dtypes_.back() == Dtype::int64,
                                   {sizes[0], sizes[1]},
                                   saved.has("ragged") && saved["ragged"].boolean()});
        if (graph.arguments.back().is_ragged) {
            dtypes_.push_back(Dtype::int64);
        }
    }

    /// Each parameter's name or, if the file lacks that tensor, that of a later one tied to it.
    std::vector<std::string> stored_names(const std::vector<JsonField>& leaves) const {
        std::vector<std::string> names(leaves.size());
        std::transform(leaves.begin(), leaves.end(), names.begin(),
                       [](const JsonField& leaf) { return leaf["name"].text(); });
        for (Index i = std::ssize(leaves); i-- > 0;) {
            if (leaves[i].has("same_as")) {
                std::string& earlier = names[leaves[i]["same_as"].integer(0, i - 1)];
                if (!table_.entries.contains(earlier)) {
                    earlier = names[i];
                }
            }
        }
        return names;
    }

    /// The leaf starts as a broadcast zero, which takes no memory; its value comes last.
    void read_parameter(const JsonField& saved, const std::string& stored) {
        const std::string name = saved["name"].text();
        if (saved.has("same_as")) {
            parameters.add(name,
                           parameters[saved["same_as"].integer(0, std::ssize(parameters) - 1)]);
        } else {
            parameters.add(name, Var<T, Device>(xg::broadcast_to(zeros<T, Device>({}),
                                                                 table_.readable(stored).shape)));
            parameters[-1].set_requires_grad(!saved["frozen"].boolean());
            if (saved.has("sparse") && saved["sparse"].boolean()) {
                Leaf& leaf = leaf_of(parameters[-1]);
                saved.require(leaf.shape.rank() == 2 && leaf.size() > 0,
                              "a table with elements, to be sparse");
                if (!IsCuda<Device>) {
                    leaf.make_sparse();
                }
            }
        }
        graph.parameters.push_back(parameters[-1].shape());
        dtypes_.push_back(graph.dtype);
    }

    void read_node(const JsonField& saved, std::size_t sources) {
        Step step{saved["op"].text(), read_dtype(saved)};
        std::string signature;
        for (const JsonField& input : saved["inputs"].items(max_function_steps)) {
            step.inputs.push_back(static_cast<std::size_t>(input.integer()));
            input.require(step.inputs.back() < dtypes_.size(),
                          "an earlier value: the graph is cyclic, out of order or incomplete");
            signature += dtypes_[step.inputs.back()] == Dtype::int64 ? 'i' : 'x';
        }
        step.outputs = saved.has("outputs")
                           ? static_cast<std::size_t>(saved["outputs"].integer(1, max_step_outputs))
                           : 1;
        step.state = saved.has("state") ? state_of(saved["state"]) : State();
        try {
            with_type(step.dtype, [&]<class U>(U /*type*/) {
                if (step.op == "constant") {
                    step.constant =
                        handle_of(read_tensor<U>(table_, constant_tensor(graph.steps.size())))
                            .value;
                }
                step.action = rebuild_action<U>(step, signature, user_ops_);
            });
        } catch (const DeviceError&) {
            throw;
        } catch (const Error& error) {
            fail<FormatError>({"node ", graph.steps.size(), " (", step.op, "): ", error.what()});
        }
        dtypes_.insert(dtypes_.end(), step.outputs, step.dtype);
        if (dtypes_.size() > sources + max_function_steps) {
            fail<FormatError>(
                {"its nodes have more outputs than the limit of ", max_function_steps});
        }
        graph.steps.push_back(std::move(step));
    }

    const TensorTable& table_;
    const UserOps<Device>& user_ops_;
    std::vector<Dtype> dtypes_;  // of the values so far
};

template <class T, class Device>
std::pair<Graph, Parameters<T, Device>> read_function(Bytes bytes,
                                                      const UserOps<Device>& user_ops) {
    TensorTable table{std::move(bytes)};
    return table.bytes.naming_errors([&] {
        read_header<JsonFor<T>>(table);
        FunctionReader<T, Device> file(table, user_ops);
        return std::pair(std::move(file.graph), std::move(file.parameters));
    });
}

template <class T, class Device>
void write_function(const Sink& sink, const Graph& graph, const Parameters<T, Device>& parameters,
                    const Metadata& metadata) {
    write_safetensors<JsonFor<T>>(sink, function_contents(graph, parameters, metadata));
}

}}  // namespace xg::detail::XGRAD_ISA
