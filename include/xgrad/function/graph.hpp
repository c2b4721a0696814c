// Graph: a function as a list of steps, which can be checked and run without its source.
#pragma once

#include <xgrad/core/state.hpp>
#include <xgrad/function/argument.hpp>
#include <xgrad/function/planned/cache.hpp>
#include <xgrad/function/planned/planner.hpp>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr std::size_t max_function_steps = std::size_t{1} << 18;
inline constexpr std::size_t max_function_parameters = std::size_t{1} << 14;
inline constexpr std::size_t max_function_arguments = 256;
inline constexpr std::size_t max_step_outputs = 64;
inline constexpr Index max_trace_size = Index{1} << 30;

/// Starts the saved name of a user's op.
inline constexpr std::string_view custom_prefix = "user:";

struct Type {
    Dtype dtype;
    Shape shape;
};

/// `a`, with `dynamic` for each extent in which `b` differs.
inline Shape varying(Shape a, const Shape& b) {
    require_shape("Function", "a result's rank", {a.rank()}, {b.rank()});
    for (std::size_t axis = 0; axis < a.rank(); ++axis) {
        a[axis] = a[axis] == b[axis] ? a[axis] : dynamic;
    }
    return a;
}

inline void require_dtype(std::string_view op, std::size_t input, Dtype want, Dtype got) {
    if (want != got) {
        fail<ShapeError>(
            {op, ": input ", input, " must be ", dtype_name(want), ", got ", dtype_name(got)});
    }
}

/// What a step does. It is immutable, and shared by the copies of a Function.
class Action {
public:
    Action() = default;
    Action(const Action&) = delete;
    Action& operator=(const Action&) = delete;
    virtual ~Action() = default;

    /// Checks the inputs' number, types and shapes. Nothing of their size is allocated.
    virtual Shape output_shape(std::span<const Type> inputs, std::size_t output) const = 0;

    /// May take the inputs' contents.
    virtual void run(std::span<Handle> inputs, std::span<Handle> outputs) const = 0;

    /// Adds its tasks to a plan, and appends its outputs, which have these `shapes`, to `values`.
    virtual void plan(Planner& /*planner*/, std::span<const Planned> /*inputs*/,
                      std::span<const Shape> /*shapes*/, std::vector<Planned>& /*values*/) const {}

    /// For a step that takes a derivative: one of its x, as soon as that exists, with a node that
    /// is its own.
    virtual Handle as_variable(Handle x) const { return x; }

    /// The step as a formula in the names of its inputs, or nothing if a plain call says it all.
    virtual std::string formula(std::span<const std::string> /*inputs*/) const { return {}; }
};

/// All but `action` is what a file holds, and is enough to make that again.
struct Step {
    std::string op;
    Dtype dtype{};  // of the outputs
    std::vector<std::size_t> inputs{};
    std::size_t outputs = 1;
    State state{};
    ArrayRef constant{};  // row-major
    std::shared_ptr<const Action> action{};
};

inline bool takes_derivative(const Step& step) {
    return step.op == "vjp" || step.op == "jvp";
}

/// The shapes of a function's input values, and the length that every sequence is taken to have.
struct Example {
    std::vector<Shape> shapes;
    Index length;
};

/// Values are numbered in order: the arguments, each ragged one followed by its offsets, then the
/// parameters, then each step's outputs.
struct Graph {
    Dtype dtype{};
    std::vector<Argument> arguments{};
    std::vector<Shape> parameters{};
    std::vector<Step> steps{};
    std::size_t output = 0;

    // These come from `finish`.
    std::vector<Type> types{};                       // with `dynamic` for each extent that varies
    std::vector<std::size_t> last_uses{};            // the step after which a value can go
    std::vector<const Action*> differentiated_by{};  // for each value; empty without derivatives
    /// Null if some step needs the graph of those before it, or has a shape that values decide.
    std::shared_ptr<Executors> executors{};

    std::size_t input_count() const {
        return arguments.size() +
               static_cast<std::size_t>(std::ranges::count(arguments, true, &Argument::is_ragged));
    }
    std::size_t sources() const { return input_count() + parameters.size(); }

    Dtype dtype_of(const Argument& argument) const {
        return argument.is_indices ? Dtype::int64 : dtype;
    }

    /// The inputs' shapes, with `size(argument, n)` for the nth dynamic axis of them all. For the
    /// rows of a ragged argument, that is the number of sequences.
    template <class Size>
    Example example_with(Size size, Index length = 3) const {
        Example result{{}, length};
        std::size_t count = 0;
        for (const Argument& argument : arguments) {
            Shape& shape = result.shapes.emplace_back();
            for (const Index extent : argument.shape) {
                shape.push_back(extent == dynamic ? size(argument, count++) : extent);
            }
            if (argument.is_ragged) {
                result.shapes.push_back({std::exchange(shape[0], shape[0] * length) + 1});
            }
        }
        return result;
    }

    /// The inputs' shapes at the first or second of their `sizes`.
    Example example(std::size_t which) const {
        return example_with([&](const Argument& a, std::size_t /*n*/) { return a.sizes.at(which); },
                            which == 0 ? 3 : 4);
    }

    /// The type of every value. Throws what running the steps would throw about shapes.
    std::vector<Type> infer(const Example& example) const {
        std::vector<Type> result;
        const auto add = [&](std::string_view what, Dtype type, const Shape& shape) {
            checked_size(what, shape);
            result.push_back({type, shape});
        };
        for (const Argument& argument : arguments) {
            add(argument.name, dtype_of(argument), example.shapes[result.size()]);
            if (argument.is_ragged) {
                add(argument.name, Dtype::int64, example.shapes[result.size()]);
            }
        }
        for (const Shape& shape : parameters) {
            add("a parameter", dtype, shape);
        }
        std::vector<Type> inputs;
        for (const Step& step : steps) {
            inputs.clear();
            for (const std::size_t input : step.inputs) {
                inputs.push_back(result.at(input));
            }
            for (std::size_t k = 0; k < step.outputs; ++k) {
                Shape shape = step.action->output_shape(inputs, k);
                if (step.op == "seq.frame") {  // the one shape that depends on values
                    shape = {shape[0] * example.length, example.length, 0};
                }
                add(step.op, step.dtype, shape);
            }
        }
        return result;
    }

    /// As `infer`, but empty where the function does not take these shapes.
    std::vector<Type> try_infer(const Example& example) const {
        try {
            return infer(example);
        } catch (const Error&) {
            return {};
        }
    }

    /// Checks the steps at the arguments' `sizes`, and derives the rest.
    void finish() {
        types = infer(example(0));
        mark_varying(infer(example(1)));
        // A slice of fixed length is shorter than that for a small enough argument.
        mark_varying(
            try_infer(example_with([](const Argument& /*a*/, std::size_t /*n*/) { return 1; })));
        mark_varying(try_infer(
            example_with([](const Argument& a, std::size_t /*n*/) { return a.sizes[1] << 12; })));
        last_uses.assign(types.size(), 0);
        for (std::size_t at = 0, value = sources(); at < steps.size();
             value += steps[at++].outputs) {
            std::fill_n(&last_uses[value], steps[at].outputs, at);
            for (const std::size_t input : steps[at].inputs) {
                last_uses[input] = at;
            }
            for (std::size_t i = 2; takes_derivative(steps[at]) && i < steps[at].inputs.size();
                 ++i) {
                differentiated_by.resize(types.size());
                differentiated_by[steps[at].inputs[i]] = steps[at].action.get();
            }
        }
        last_uses.at(output) = steps.size();
        if (differentiated_by.empty() && input_count() == arguments.size() &&
            std::ranges::find(steps, "seq.frame", &Step::op) == steps.end()) {
            executors = std::make_shared<Executors>();
        }
    }

    /// The output, from the arguments and parameters. Each step runs, and is recorded, on its own.
    Handle run(PoolVector<Handle> values) const {
        if (differentiated_by.empty()) {
            return run_steps(std::move(values));
        }
        // Derivatives need a graph, whether or not the caller does.
        bool needs_graph = false;
        for (Handle& value : values) {
            value.node = modes().recording ? value.node : NodeRef();
            needs_graph = needs_graph || value.node;
        }
        const Override<bool> recording(modes().recording, true);
        make_variables(values, 0, values.size());
        Handle result = run_steps(std::move(values));
        return needs_graph ? result : Handle{result.value};
    }

private:
    void make_variables(std::span<Handle> values, std::size_t first, std::size_t count) const {
        for (std::size_t i = first; i < first + count && !differentiated_by.empty(); ++i) {
            if (const Action* action = differentiated_by[i]) {
                values[i] = action->as_variable(std::move(values[i]));
            }
        }
    }

    Handle run_steps(PoolVector<Handle> values) const {
        values.resize(types.size());
        PoolVector<Handle> inputs;
        for (std::size_t at = 0, value = sources(); at < steps.size();
             value += steps[at++].outputs) {
            const Step& step = steps[at];
            for (const std::size_t input : step.inputs) {
                inputs.push_back(values[input]);
            }
            for (const std::size_t input : step.inputs) {
                if (last_uses[input] == at) {
                    values[input] = {};
                }
            }
            step.action->run(inputs, {&values[value], step.outputs});
            inputs.clear();
            make_variables(values, value, step.outputs);
        }
        return std::move(values[output]);
    }

    void mark_varying(const std::vector<Type>& others) {
        for (std::size_t value = 0; value < others.size(); ++value) {
            types[value].shape = varying(types[value].shape, others[value].shape);
        }
    }
};

/// `GraphError` or `ShapeError` unless these can be the arguments of a Function.
inline void require_arguments(std::span<const Argument> arguments) {
    for (const Argument& argument : arguments) {
        const auto same_name = [&](const Argument& other) { return other.name == argument.name; };
        if (argument.name.empty() ||
            std::count_if(arguments.begin(), arguments.end(), same_name) > 1) {
            fail<GraphError>({"each argument needs a name of its own, got '", argument.name, "'"});
        }
        if (std::any_of(argument.shape.begin(), argument.shape.end(),
                        [](Index extent) { return extent < dynamic; })) {
            fail<ShapeError>({"the extents of ", argument.name,
                              " must be xg::dynamic or not negative, got ", argument.shape});
        }
        if (argument.is_ragged && (argument.shape.empty() || argument.shape[0] != dynamic)) {
            fail<ShapeError>({"the rows of ", argument.name, " must be [xg::dynamic, ...], got ",
                              argument.shape});
        }
        const auto [low, high] = std::minmax(argument.sizes[0], argument.sizes[1]);
        if (low < 2 || low == high || high > max_trace_size) {
            fail<ShapeError>({"the sizes of ", argument.name, " must differ and be from 2 to ",
                              max_trace_size, ", got ", Shape(argument.sizes)});
        }
    }
}

}}  // namespace xg::detail::XGRAD_ISA
