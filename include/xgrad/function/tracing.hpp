// Tracing: records code at several sizes, and keeps its graph if that is the same each time.
#pragma once

#include <xgrad/core/random.hpp>
#include <xgrad/function/print.hpp>
#include <xgrad/function/recorder.hpp>
#include <xgrad/function/trace.hpp>
#include <xgrad/io/parameters.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class V>
bool same_entry(const V& a, const V& b) {
    if constexpr (std::same_as<V, double>) {
        return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
    } else if constexpr (std::same_as<V, std::vector<double>>) {
        return std::equal(a.begin(), a.end(), b.begin(), b.end(), same_entry<double>);
    } else {
        return a == b;
    }
}

/// Unlike `==` on States, this takes a NaN for equal to itself.
inline bool same_step(const Step& a, const Step& b) {
    const auto same = [](const auto& x, const auto& y) {
        return x.first == y.first && x.second.index() == y.second.index() &&
               std::visit([&]<class V>(
                              const V& value) { return same_entry(value, std::get<V>(y.second)); },
                          x.second);
    };
    return a.op == b.op && a.dtype == b.dtype && a.inputs == b.inputs && a.outputs == b.outputs &&
           std::equal(a.state.begin(), a.state.end(), b.state.begin(), b.state.end(), same) &&
           (!a.constant || same_bits(*a.constant, *b.constant));
}

template <class T, class Device>
class Tracing {
public:
    using Body = std::function<Handle(std::span<Handle>)>;

    Tracing(Body code, const Parameters<T, Device>& parameters, std::vector<Argument> arguments)
        : code_(std::move(code)),
          parameters_(parameters),
          blank_{dtype_of<T>, std::move(arguments)} {
        require_no_tracer("trace_function",
                          "trace the inner function first; the outer may call it");
        require_arguments(blank_.arguments);
        require_within(blank_.arguments.size(), max_function_arguments, "arguments");
        require_within(parameters.size(), max_function_parameters, "parameters");
        for (const auto& entry : parameters) {
            blank_.parameters.push_back(entry.var.shape());
        }
    }

    Graph run() {
        const Example first = blank_.example(0);
        Graph graph = record_explained(first);
        require_same(graph, first, record_explained(blank_.example(1)), blank_.example(1));
        vary_axes_apart(graph);
        try_short_axes(graph);
        return graph;
    }

private:
    static void require_within(std::size_t count, std::size_t limit, const char* what) {
        if (count > limit) {
            fail<GraphError>(
                {"trace_function: ", count, " ", what, " are over the limit of ", limit});
        }
    }

    /// Reals differ from run to run, so one that reaches the graph as a constant is noticed.
    PoolVector<Handle> sources(const Example& shapes) {
        PoolVector<Handle> values;
        for (const Argument& argument : blank_.arguments) {
            const Shape& shape = shapes.shapes[values.size()];
            values.push_back(argument.is_indices
                                 ? handle_of(zeros<std::int64_t, Device>(shape))
                                 : handle_of(uniform<T, Device>(shape, 0.1, 0.9, rng_)));
            if (argument.is_ragged) {
                values.push_back(
                    handle_of(generate<Index, Cpu>("offsets", shapes.shapes[values.size()],
                                                   [&](Index i) { return i * shapes.length; })));
            }
        }
        for (const auto& entry : parameters_) {
            values.push_back(handle_of(entry.var.value()));
        }
        return values;
    }

    Graph record(const Example& shapes) {
        PoolVector<Handle> values = sources(shapes);
        Graph graph = blank_;
        Recorder<Device> recorder(graph);
        for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = recorder.source(
                values[i].value,
                i < shapes.shapes.size()
                    ? nullptr
                    : as_leaf(Access::parts(parameters_.begin()[i - shapes.shapes.size()].var)
                                  .node.get()));
        }
        recorder.finish(code_(values));
        std::size_t outputs = 0;
        for (const Step& step : graph.steps) {
            require_within(step.outputs, max_step_outputs, "outputs of one op");
            require_within(step.inputs.size(), max_function_steps, "inputs of one op");
            outputs += step.outputs;
        }
        require_within(outputs, max_function_steps, "nodes");
        return graph;
    }

    Graph record_explained(const Example& shapes) {
        const auto explained = [&](const Error& error) {
            return join({error.what(), " (in trace_function, at ", text_of(shapes),
                         "; an Input's sizes set where its dynamic axes are traced",
                         blank_.input_count() > blank_.arguments.size()
                             ? ", and a ragged one has 3 and then 4 rows for each of its sizes)"
                             : ")"});
        };
        try {
            return record(shapes);
        } catch (const ShapeError& error) {
            throw ShapeError(explained(error));
        } catch (const IndexError& error) {
            throw IndexError(explained(error));
        }
    }

    std::string text_of(const Example& shapes) const {
        std::string text;
        std::size_t i = 0;
        for (const Argument& argument : blank_.arguments) {
            text += join({i > 0 ? ", " : "", argument.name, " ", shapes.shapes[i]});
            i += argument.is_ragged ? 2 : 1;
        }
        return text;
    }

    /// Throws unless `other` is the same as `graph`, which is then finished.
    void require_same(Graph& graph, const Example& shapes, Graph other,
                      const Example& other_shapes) {
        const auto refuse = [&](const std::string& difference) {
            fail<GraphError>({"trace_function: the graph differs between a run at (",
                              text_of(shapes), ") and one at (", text_of(other_shapes),
                              "): ", difference,
                              ". A size or anything else that changes must not reach a constant, a "
                              "loop or a branch: use mean, "
                              "reshape with -1, a slice with a negative end, zeros_like or "
                              "broadcasting, pass it as an "
                              "argument, or give the axis a fixed extent"});
        };
        const auto [a, b] = std::mismatch(graph.steps.begin(), graph.steps.end(),
                                          other.steps.begin(), other.steps.end(), same_step);
        if (a != graph.steps.end() || b != other.steps.end() || graph.output != other.output) {
            const auto describe = [&](const Graph& own, auto step) {
                return step == own.steps.end() ? join({"return %", own.output})
                                               : Listing(own, parameters_.names()).formula(*step);
            };
            const std::string was = describe(graph, a);
            const std::string is = describe(other, b);
            refuse(was == is ? was + " changed its values" : was + " became " + is);
        }
        graph.finish();
        const auto is_custom = [](const Step& step) { return step.op.starts_with(custom_prefix); };
        if (std::any_of(graph.steps.begin(), graph.steps.end(), is_custom)) {
            other.finish();
            const Override<Modes> quiet(modes(), {.recording = false});
            const PoolVector<Handle> values = sources(other_shapes);
            const auto result_of = [&](const Graph& one) {
                return contiguous<T, Cpu>(*on_host<T, Device>(*one.run(values).value));
            };
            if (!same_bits(*result_of(graph), *result_of(other))) {
                refuse(
                    "an op of your own gives other results, by a setting that its state() leaves "
                    "out");
            }
        }
    }

    /// While all dynamic axes grow together, `a.shape(0) / b.shape(0)` looks like a constant. So
    /// each also grows with as few others as the graph allows.
    void vary_axes_apart(Graph& graph) {
        constexpr std::size_t most_searched = 10;
        std::size_t count = 0;
        blank_.example_with([&](const Argument& /*a*/, std::size_t /*n*/) { return ++count; });
        std::vector<std::vector<bool>> groups;
        for (std::size_t size = 1; size < count && (size == 1 || count <= most_searched); ++size) {
            std::vector<bool> group(count);
            std::fill_n(group.begin(), size, true);
            do {
                groups.push_back(group);
            } while (std::prev_permutation(group.begin(), group.end()));
        }
        std::vector<bool> varied(count);
        for (const std::vector<bool>& group : groups) {
            const auto shapes = blank_.example_with(
                [&](const Argument& a, std::size_t n) { return a.sizes.at(group[n] ? 1 : 0); });
            if (std::equal(group.begin(), group.end(), varied.begin(), std::less_equal<>{}) ||
                graph.try_infer(shapes).empty()) {
                continue;
            }
            if (std::optional<Graph> other = try_record(shapes)) {
                require_same(graph, blank_.example(0), std::move(*other), shapes);
                std::transform(group.begin(), group.end(), varied.begin(), varied.begin(),
                               std::logical_or<>{});
            }
        }
    }

    /// A slice of fixed length has one size in both runs, but another on a short enough axis.
    void try_short_axes(Graph& graph) {
        const Example shapes =
            blank_.example_with([](const Argument& /*a*/, std::size_t /*n*/) { return 2; });
        if (shapes.shapes != blank_.example(0).shapes && !graph.try_infer(shapes).empty()) {
            if (std::optional<Graph> other = try_record(shapes)) {
                require_same(graph, blank_.example(0), std::move(*other), shapes);
            }
        }
    }

    /// Nothing if the code itself refuses these shapes.
    std::optional<Graph> try_record(const Example& shapes) {
        try {
            return record(shapes);
        } catch (const GraphError&) {
            throw;
        } catch (const std::exception&) {
            return std::nullopt;
        }
    }

    Body code_;
    const Parameters<T, Device>& parameters_;
    Graph blank_;
    Rng rng_;
};

template <class T, class Device>
std::shared_ptr<const Graph> trace_graph(std::function<Handle(std::span<Handle>)> code,
                                         const Parameters<T, Device>& parameters,
                                         std::vector<Argument> arguments) {
    return std::make_shared<Graph>(
        Tracing<T, Device>(std::move(code), parameters, std::move(arguments)).run());
}

XGRAD_REALS_COMPILED_ONCE(FUNCTION, trace_graph)

}}  // namespace xg::detail::XGRAD_ISA
