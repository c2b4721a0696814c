// Recorder: turns one run of a function into a Graph.
#pragma once

#include <xgrad/function/derivative_step.hpp>
#include <xgrad/function/op_step.hpp>
#include <xgrad/function/statement_step.hpp>
#include <xgrad/function/unary_steps.hpp>

#include <map>

namespace xg::detail { inline namespace XGRAD_ISA {

/// What becomes of the Vars that a function uses and was not given.
enum class Captures : std::uint8_t { are_refused, are_constants };

/// It knows a value by its array, which it keeps alive and marks as `traced`. An op whose inputs
/// are all unmarked is not recorded, and its result becomes a constant if it is ever used.
template <class Device>
class Recorder final : public GraphTracer {
public:
    /// Records into a graph that has no steps yet, until it is destroyed.
    explicit Recorder(Graph& graph, Captures captures = Captures::are_refused)
        : graph_(graph), captures_(captures) {
        ++process().tracers;
    }
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder() {
        --process().tracers;
        for (const Handle& value : values_) {
            if (value.value && value.value->traced) {
                value.value->traced = false;
            }
        }
    }

    /// The next argument or parameter, as the function is to see it.
    Handle source(const ArrayRef& array, const Leaf* parameter = nullptr) {
        const std::size_t number = values_.size();
        Handle handle{with_type(array->dtype, [&]<class T>(T /*type*/) {
            return make_view<T>(*array, array->layout);
        })};
        if (array->dtype != Dtype::int64) {
            handle.node = Origin::of(*array);  // so that a use without it shows a detach
        }
        made_.emplace(handle.node.get(), handle.node);
        define(handle);
        if (parameter != nullptr) {
            parameters_.emplace(parameter, number);
        }
        return handle;
    }

    /// Ends the graph at `result`, and drops the steps that it does not need.
    void finish(const Handle& result) {
        graph_.output = resolve(use_of(result), true);
        std::vector<bool> needed(values_.size());
        needed[graph_.output] = true;
        std::vector<bool> kept(graph_.steps.size());
        for (std::size_t at = kept.size(), value = values_.size(); at-- > 0;) {
            for (std::size_t k = 0; k < graph_.steps[at].outputs; ++k) {
                kept[at] = needed[--value] || kept[at];
            }
            for (const std::size_t input : graph_.steps[at].inputs) {
                needed[input] = needed[input] || kept[at];
            }
        }
        keep_steps(kept);
    }

    const Handle* stand_in(const Leaf& leaf) const override {
        const auto found = parameters_.find(&leaf);
        return found != parameters_.end() ? &values_[found->second] : nullptr;
    }

    void unary(std::string_view op, std::span<const Index> arguments, Use input,
               Use output) override {
        const std::array inputs{handle_from(input)};
        const std::array outputs{handle_from(output)};
        record(inputs, outputs,
               [&] { return unary_step<Device>(op, output.value->dtype, arguments); });
    }

    void statement(bool on_cuda, const Kernels<float>& kernels, const Reduce<float>* reduce,
                   std::span<const Slot> operands, const Handle& result) override {
        record_statement(on_cuda, kernels, reduce, operands, result);
    }
    void statement(bool on_cuda, const Kernels<double>& kernels, const Reduce<double>* reduce,
                   std::span<const Slot> operands, const Handle& result) override {
        record_statement(on_cuda, kernels, reduce, operands, result);
    }

    void op(bool on_cuda, std::shared_ptr<const void> op, std::span<const Handle> inputs,
            std::span<const Handle> outputs) override {
        record(inputs, outputs, [&] {
            require_device(on_cuda);
            return with_type(outputs[0].value->dtype, [&]<class T>(T /*type*/) {
                const auto typed = std::static_pointer_cast<const Op<T, Device>>(op);
                const BuiltInOp<T, Device>* const own = as_built_in(*typed);
                if (captures_ == Captures::are_refused && own != nullptr && own->holds_code()) {
                    fail<GraphError>({own->name(),
                                      " cannot be traced: a file cannot hold its code, "
                                      "though compile can"});
                }
                return op_step(typed, outputs.size());
            });
        });
    }

    void derivative(bool forward, const Handle& y, std::span<const Handle> x, const Handle& along,
                    std::span<const Handle> results, Deriving deriving) override {
        for (const Dtype dtype :
             {Dtype::float32, Dtype::float64}) {  // a step's outputs have one type
            std::vector<Handle> inputs{y, along};
            std::vector<Handle> outputs;
            for (std::size_t i = 0; i < x.size(); ++i) {
                if (!x[i].value->traced && (y.value->traced || along.value->traced)) {
                    fail<GraphError>({caller(),
                                      ": a derivative is taken by a Var that is a constant of the "
                                      "function; make it an Input or a parameter"});
                }
                if (results[i].value->dtype == dtype) {
                    inputs.push_back(x[i]);
                    outputs.push_back(results[i]);
                }
            }
            if (!outputs.empty()) {
                record(inputs, outputs, [&] {
                    Step step{forward ? "jvp" : "vjp", dtype, {}, outputs.size()};
                    step.action = std::make_shared<DerivativeAction<Device>>(step, deriving);
                    return step;
                });
            }
        }
    }

private:
    void require_device(bool on_cuda) const {
        if (on_cuda != IsCuda<Device>) {
            fail<GraphError>({caller(), ": a Function runs all its ops on one device"});
        }
    }

    static Handle handle_from(Use use) {
        return {ArrayRef::share(use.value),
                NodeRef::share(static_cast<Node*>(const_cast<void*>(use.node)))};
    }

    void define(const Handle& value) {
        const auto [number, is_new] = numbers_.emplace(value.value.get(), values_.size());
        if (!is_new) {  // an update has taken the array over
            values_[std::exchange(number->second, values_.size())].value = {};
        }
        values_.push_back(value);
        value.value->traced = true;
    }

    template <class T>
    void record_statement(bool on_cuda, const Kernels<T>& kernels, const Reduce<T>* reduce,
                          std::span<const Slot> operands, const Handle& result) {
        Recipe<T> recipe{{kernels.code().tree.begin(), kernels.code().tree.end()}, {}};
        recipe.compiled = kernels.scalar.forward != nullptr ? &kernels : nullptr;
        std::vector<Handle> inputs;
        std::size_t rank = 0;
        for (const Slot& slot : operands) {
            recipe.operands.push_back(slot.value == nullptr ? std::optional(slot.number)
                                                            : std::nullopt);
            if (slot.value != nullptr) {
                inputs.push_back(handle_from({slot.value, slot.node}));
                rank = std::max(rank, slot.value->layout.rank());
            }
        }
        if (reduce != nullptr) {
            recipe.reducer = reduce->reducer;
            recipe.over = {reduce->axes, reduce->shape.rank() == rank};
        }
        record(inputs, {&result, 1}, [&] {
            require_device(on_cuda);
            for (const OpInfo* op : kernels.code().tree) {
                if (op != nullptr && op->custom && captures_ == Captures::are_refused &&
                    customs_.emplace(std::pair(token_of(*op), dtype_of<T>), op).first->second !=
                        op) {
                    fail<GraphError>({"trace_function: two different ops are named '", op->name,
                                      "'; rename one"});
                }
            }
            return statement_step<T, Device>(recipe);
        });
    }

    template <class Make>
    void record(std::span<const Handle> inputs, std::span<const Handle> outputs, Make make) {
        bool depends = false;
        for (const Handle& input : inputs) {
            require_known(use_of(input));
            depends = depends || input.value->traced;
        }
        for (const Handle& output : outputs) {
            made_.emplace(output.node.get(), output.node);
        }
        if (!depends) {
            return;
        }
        Step step = make();
        // An op that was given nodes but recorded none ran under NoGrad, or for its value alone.
        const bool passes = outputs[0].node || step.dtype == Dtype::int64 || takes_derivative(step);
        for (const Handle& input : inputs) {
            step.inputs.push_back(resolve(use_of(input), passes));
        }
        graph_.steps.push_back(std::move(step));
        for (const Handle& output : outputs) {
            define(output);
        }
    }

    void require_known(Use use) const {
        const auto* node = static_cast<const Node*>(use.node);
        if (node != nullptr && captures_ == Captures::are_refused &&
            (node->role == Node::Role::leaf ? node->lineage.scope != modes().scope
                                            : !made_.contains(node))) {
            fail<GraphError>({"trace_function: the function uses a Var of shape ", node->shape,
                              node->role == Node::Role::leaf
                                  ? " that is a leaf but not one of its parameters; add it to them"
                                  : " that was computed outside it or on another thread; compute "
                                    "it inside from the parameters",
                              ", or use xg::detach to bake in its value"});
        }
    }

    /// The number of the value behind a use.
    std::size_t resolve(Use use, bool passes_gradient) {
        require_known(use);
        if (!use.value->traced) {
            return constant(*use.value);
        }
        const auto found = numbers_.find(use.value);
        if (found == numbers_.end()) {
            fail<GraphError>({caller(),
                              ": the function uses a value that was computed on another thread; a "
                              "trace follows only its own"});
        }
        const Handle value = values_[found->second];
        // A leaf that the function makes is a value of its own, since a derivative may be taken by
        // it.
        const auto* node = static_cast<const Node*>(use.node);
        const bool is_leaf = passes_gradient && node != nullptr && node->role == Node::Role::leaf;
        if (!is_leaf && (!value.node || (passes_gradient && node == value.node.get()))) {
            return found->second;
        }
        const auto [detached, is_new] =
            detached_.emplace(std::pair(found->second, is_leaf ? node : nullptr), values_.size());
        if (is_new) {
            graph_.steps.push_back(unary_step<Device>("detach", value.value->dtype, {}));
            graph_.steps.back().inputs = {found->second};
            values_.push_back({value.value, is_leaf ? handle_from(use).node : NodeRef()});
        }
        return detached->second;
    }

    std::size_t constant(Array& array) {
        const auto [number, is_new] = numbers_.emplace(&array, values_.size());
        if (is_new) {
            const bool whole = array.owner == nullptr && !array.is_borrowed();
            graph_.steps.push_back(
                constant_step<Device>(with_type(array.dtype, [&]<class T>(T /*type*/) {
                    return on_host<T, Device>(whole ? array : *clone<T, Device>(array));
                })));
            values_.push_back({ArrayRef::share(&array)});
        }
        return number->second;
    }

    void keep_steps(const std::vector<bool>& kept) {
        std::vector<std::size_t> renumbered(graph_.sources());
        std::iota(renumbered.begin(), renumbered.end(), 0);
        std::vector<Step> steps = std::exchange(graph_.steps, {});
        for (std::size_t at = 0, next = graph_.sources(); at < steps.size(); ++at) {
            for (std::size_t k = 0; k < steps[at].outputs; ++k) {
                renumbered.push_back(kept[at] ? next++ : 0);
            }
            if (kept[at]) {
                for (std::size_t& input : steps[at].inputs) {
                    input = renumbered[input];
                }
                graph_.steps.push_back(std::move(steps[at]));
            }
        }
        graph_.output = renumbered[graph_.output];
    }

    const char* caller() const {
        return captures_ == Captures::are_refused ? "trace_function" : "compile";
    }

    Graph& graph_;
    Captures captures_;
    std::vector<Handle> values_;
    std::map<const Array*, std::size_t> numbers_;
    std::map<const Node*, NodeRef> made_;  // by the ops that it was told of
    std::map<const Leaf*, std::size_t> parameters_;
    std::map<std::pair<std::size_t, const Node*>, std::size_t> detached_;
    std::map<std::pair<std::string, Dtype>, const void*> customs_;
    Override<Tracer*> installed_{this_thread().tracer, this};
    Override<Modes> modes_{modes(), {.recording = true, .detecting = false, .scope = new_scope()}};
};

}}  // namespace xg::detail::XGRAD_ISA
