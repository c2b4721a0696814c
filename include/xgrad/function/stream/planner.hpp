// From a Graph to a stream: what each step does to time, and which task stands for it.
#pragma once

#include <xgrad/function/statement_step.hpp>
#include <xgrad/function/stream.hpp>
#include <xgrad/function/stream/windows.hpp>
#include <xgrad/function/unary_steps.hpp>
#include <xgrad/seq/recurrence.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
class StreamPlanner {
    using Pick = typename Signals<T>::Pick;

public:
    /// The frames that one step may look back.
    static constexpr Index most_history = Index{1} << 24;

    StreamPlanner(const Graph& graph, Index block) : graph_(graph), tasks_(block) {}

    StreamPlan plan(const Parameters<T>& parameters) {
        const std::vector<Argument>& arguments = graph_.arguments;
        if (arguments.size() != 1 || arguments[0].is_indices || arguments[0].is_ragged ||
            std::ranges::count(arguments[0].shape, dynamic) != 1 || size_of(frame_of(0)) == 0) {
            fail<GraphError>(
                {"Stream: the Function must take one Input that is not empty, with one "
                 "dynamic axis, which is time"});
        }
        const Signal in = tasks_.source(frame_of(0));
        values_.push_back({.signal = tasks_.make(in.shape(), {})});
        tasks_.copy_into(in, *values_[0].signal);
        for (const auto& entry : parameters) {
            values_.push_back({handle_of(entry.var.value()).value});
        }
        for (const Step& step : graph_.steps) {
            add_step(step);
        }
        const Signal y = result();
        tasks_.copy_into(y, tasks_.source(y.shape()));
        auto [executor, lead] = tasks_.finish();
        return {std::move(executor), in.size(), y.size(), tasks_.block(), lead};
    }

private:
    /// A constant, a signal, or else a further output of `op`, which belongs to the end of time.
    struct Value {
        ArrayRef constant{};
        std::optional<Signal> signal{};
        std::string op{};
    };

    static constexpr const char* not_causal = "is not causal: its result depends on later frames";

    [[noreturn]] static void refuse(std::string_view op, std::string_view reason) {
        fail<GraphError>({"Stream: ", op, " ", reason});
    }
    [[noreturn]] void refuse(std::string_view reason) const { refuse(op_, reason); }

    std::size_t time_of(std::size_t value) const {
        const Shape& shape = graph_.types[value].shape;
        return static_cast<std::size_t>(std::ranges::find(shape, dynamic) - shape.begin());
    }

    Shape frame_of(std::size_t value) const {
        return splice(graph_.types[value].shape, time_of(value), time_of(value) + 1, {1});
    }

    Signal result() {
        const Value& y = values_[graph_.output];
        if (!y.signal) {
            refuse(y.constant ? "the result" : y.op, y.constant ? "is a constant" : not_causal);
        }
        const Timing& timing = y.signal->timing;
        if (timing.extra != 0) {
            refuse(timing.blame.empty() ? "padding" : timing.blame,
                   join({"leaves the result ", std::abs(timing.extra), " frames ",
                         timing.extra < 0 ? "shorter" : "longer",
                         " than the input; a causal model pads on the left by what it then takes "
                         "off"}));
        }
        if (timing.settled < 0) {
            refuse(timing.blame, not_causal);
        }
        return tasks_.delayed(*y.signal, 0);
    }

    void add_step(const Step& step) {
        step_ = &step;
        op_ = step.op;
        std::vector<Handle> constants;
        for (const std::size_t input : step.inputs) {
            if (values_[input].constant) {
                constants.push_back({values_[input].constant});
            } else if (!values_[input].signal) {
                refuse(values_[input].op, not_causal);
            }
        }
        if (constants.size() == step.inputs.size() && !takes_derivative(step)) {
            std::vector<Handle> outputs(step.outputs);
            step.action->run(constants, outputs);
            for (const Handle& output : outputs) {
                values_.push_back({output.value});
            }
            return;
        }
        const auto* statement = op_ == "statement" && step.dtype == dtype_of<T>
                                    ? static_cast<const StatementAction<T, Cpu>*>(step.action.get())
                                    : nullptr;
        op_ = statement != nullptr ? statement->name() : op_;
        if (std::ranges::count(graph_.types[values_.size()].shape, dynamic) != 1) {
            refuse(not_causal);
        }
        time_ = time_of(values_.size());
        shape_ = frame_of(values_.size());
        if (step.dtype != dtype_of<T> || size_of(shape_) == 0) {
            refuse(join(
                {"cannot be streamed: it gives ", dtype_name(step.dtype), " frames of ", shape_}));
        }
        values_.push_back({.signal = statement != nullptr ? of_statement(*statement) : of_op()});
        values_.resize(values_.size() + step.outputs - 1, {.op = op_ + "'s final state"});
    }

    // The step's inputs.

    bool varies(std::size_t i) const { return values_[step_->inputs[i]].signal.has_value(); }
    const Signal& signal(std::size_t i) const { return *values_[step_->inputs[i]].signal; }
    std::size_t time_in(std::size_t i) const { return time_of(step_->inputs[i]); }
    std::size_t input_count() const { return step_->inputs.size(); }

    Tensor<T> constant(std::size_t i) const {
        if (varies(i)) {
            refuse(join({"cannot be streamed: its input ", i, " must not vary with time"}));
        }
        return wrap<Tensor<T>>({values_[step_->inputs[i]].constant});
    }

    /// Empty if there is no such input.
    std::vector<T> elements(std::size_t i) const {
        return i < input_count() ? constant(i).to_vector() : std::vector<T>();
    }

    /// The one input that varies.
    const Signal& only(std::size_t position) const {
        for (std::size_t i = 0; i < input_count(); ++i) {
            if (i != position) {
                constant(i);
            }
        }
        return signal(position);
    }

    /// That of the input which comes latest.
    Timing common_timing() const {
        std::optional<Timing> all;
        for (std::size_t i = 0; i < input_count(); ++i) {
            if (varies(i)) {
                const Timing& own = signal(i).timing;
                const Index lead = std::min(own.lead, all.value_or(own).lead);
                all = !all || own.settled < all->settled ? own : all;
                all->lead = lead;
            }
        }
        return all.value_or(Timing());
    }

    /// An input as a dense signal of this timing and shape.
    Signal in_step(std::size_t i, const Timing& timing, const Shape& shape) {
        return varies(i) ? tasks_.dense(tasks_.delayed(signal(i), timing.lead), shape)
                         : tasks_.repeated(constant(i), shape);
    }

    Index within_history(Index frames) const {
        if (std::abs(frames) > most_history) {
            refuse("cannot be streamed: it reaches over more than 2^24 frames");
        }
        return frames;
    }

    Signal of_statement(const StatementAction<T, Cpu>& action) {
        const Recipe<T>& recipe = action.recipe();
        const Timing timing = common_timing();
        Shape loop;
        for (std::size_t i = 0; i < input_count(); ++i) {
            loop = broadcast_shapes(op_, loop, varies(i) ? signal(i).shape() : constant(i).shape());
        }
        if (size_of(loop) == 0) {
            refuse("cannot be streamed: it reduces an empty axis");
        }
        std::vector<Signal> operands;
        std::size_t next = 0;
        for (const std::optional<double>& number : recipe.operands) {
            operands.push_back(number ? tasks_.repeated(full<T>({}, *number), loop)
                                      : in_step(next++, timing, loop));
        }
        Signal y = recipe.program.size() == 1
                       ? operands[0]
                       : tasks_.elementwise(action.forward_kernels(), operands, loop, timing);
        if (recipe.reducer == nullptr) {
            return y;
        }
        Shape order;
        for (const std::uint32_t reduced : {0U, 1U}) {
            for (std::size_t axis = 0; axis < loop.rank(); ++axis) {
                if ((recipe.over.axes >> axis & 1) == reduced) {
                    order.push_back(axis);
                }
            }
        }
        const Index offset = y.frame.layout.offset;
        y.frame.layout = permute_layout(y.frame.layout, Axes(std::span<const Index>(order)));
        y.frame.layout.offset = offset;
        const Index count = recipe.reducer->averages ? y.size() / size_of(shape_) : 1;
        return tasks_.folded(tasks_.dense(y, y.shape()), *recipe.reducer->fold,
                             std::vector<T>(size_of(shape_), static_cast<T>(count)), shape_);
    }

    Signal of_op() {
        const State& state = step_->state;
        const auto is = [&](std::initializer_list<std::string_view> ops) {
            return std::ranges::find(ops, op_) != ops.end();
        };
        if (const auto kind = std::ranges::find(view_kinds, op_, &ViewKind::op);
            kind != view_kinds.end()) {
            return of_view(
                *kind, state.contains("arguments") ? Sliding::read(state, "arguments") : Shape());
        }
        if (is({"detach", "cast"})) {
            return signal(0);
        }
        if (is({"zeros_like", "ones_like"})) {
            Signal y = tasks_.repeated(full<T>({}, op_ == "ones_like" ? 1 : 0), shape_);
            y.timing = signal(0).timing;
            return y;
        }
        if (is({"linear", "matmul"})) {
            return of_product();
        }
        if (const auto settings = ConvSettings::read(op_, state)) {
            return windows(settings->sliding, splice(constant(1).shape(), 0, 2))
                .convolved(only(0), *settings, constant(1), elements(2));
        }
        if (const auto settings = PoolSettings::read(op_, state)) {
            const Index axis = static_cast<Index>(time_ + settings->rank) - std::ssize(shape_);
            if (settings->averages && !settings->count_include_pad && axis >= 0 &&
                settings->sliding.padding[axis] > 0) {
                refuse(
                    "cannot be streamed with padding over time, unless count_include_pad is set");
            }
            return windows(settings->sliding, settings->kernel).pooled(signal(0), *settings);
        }
        if (const std::optional<CellKind> kind = cell_named(op_)) {
            return of_recurrence(*kind);
        }
        if (is({"softmax", "layer_norm"})) {
            require_causal(time_ + 1 < shape_.rank());
            return tasks_.normalized(only(0), elements(1), elements(2),
                                     state.contains("eps") ? state.get<T>("eps") : 0);
        }
        if (is({"cumsum", "linear_scan"}) && axis() == time_) {
            const Timing timing = common_timing();
            const Signal b = in_step(input_count() - 1, timing, shape_);
            return tasks_.scanned(
                op_ == "cumsum" ? tasks_.repeated(ones<T>({}), shape_) : in_step(0, timing, shape_),
                b, timing);
        }
        if (is({"pad", "concat"}) && axis() == time_) {
            return of_padding();
        }
        if (is({"pad", "concat", "stack", "roll", "take", "with_slice"})) {
            require_causal(op_ == "take" || axis() != time_);
            return of_move();
        }
        require_causal(op_ != "attention" || state.get<bool>("causal") ||
                       time_ + 2 < shape_.rank());
        refuse(op_ == "attention" && time_ + 2 == shape_.rank()
                   ? "cannot be streamed: its state would grow with every frame"
                   : "cannot be streamed: it is not among the ops whose use of time is known");
    }

    void require_causal(bool holds) const {
        if (!holds) {
            refuse(not_causal);
        }
    }

    std::size_t axis() const {
        return resolve_axis(op_, step_->state.template get<Index>("axis"), shape_.rank());
    }

    Signal of_view(const ViewKind& kind, const Shape& arguments) {
        Signal x = signal(0);
        if (op_ == "reshape") {
            if (x.size() != size_of(shape_) ||
                AxisSplit(x.shape(), time_in(0)).outer != AxisSplit(shape_, time_).outer) {
                refuse("cannot be streamed: it mixes time with another axis");
            }
            return tasks_.dense(tasks_.dense(x, x.shape()), shape_);
        }
        if (op_ == "slice" && resolve_axis(op_, arguments[0], shape_.rank()) == time_) {
            const bool is_open = arguments[2] > max_elements;
            require_causal(arguments[3] > 0 && arguments[1] >= 0);
            if (arguments[3] > 1 || !(is_open || arguments[2] < 0)) {
                refuse("cannot be streamed: it does not give a frame for each that it takes");
            }
            return tasks_.padded(
                op_, x, -within_history(arguments[1]),
                is_open ? 0 : -within_history(-std::max(arguments[2], -max_elements)), 0);
        }
        const Index offset = std::exchange(x.frame.layout.offset, 0);
        x.frame.layout = kind.arrange(x.frame.layout, arguments);
        x.frame.layout.offset += offset;
        return x;
    }

    /// The constant factor is a matrix or a vector, on either side.
    Signal of_product() {
        const std::size_t own = varies(0) ? 0 : 1;
        const Signal& x = only(own);
        const Tensor<T> w = constant(1 - own);
        if (w.rank() > 2 || (own == 1 && (op_ == "linear" || x.shape().rank() < 2))) {
            refuse("cannot be streamed: its constant factor must be one matrix of weights");
        }
        const std::size_t summed = x.shape().rank() - 1 - own;
        const Index depth = x.shape()[summed];
        const Index cols = static_cast<Index>(w.size()) / depth;
        const bool by_rows = own == 1 || op_ == "linear";
        const std::vector<T> weights = w.to_vector();
        const std::vector<T> bias = elements(2);
        const FrameProduct<T> product(
            FrameProduct<T>::spaced(depth, x.frame.layout.strides[summed]), cols,
            [&](Index k, Index col) {
                return k < depth      ? weights[by_rows ? col * depth + k : k * cols + col]
                       : bias.empty() ? 0
                                      : bias[col];
            });
        Signal y = tasks_.multiplied(x, offsets_of(select_layout(x.frame.layout, summed, 0)),
                                     {product}, cols, shape_, x.timing);
        if (own == 1 && w.rank() == 2) {
            y.frame.layout.strides[summed] = 1;
            y.frame.layout.strides[summed + 1] = cols;
            y.frame.layout.refresh();
        }
        return y;
    }

    StreamWindows<T> windows(const Sliding& sliding, const Shape& kernel) {
        if (time_ + sliding.rank() >= shape_.rank()) {
            const std::size_t i = time_ + sliding.rank() - shape_.rank();
            within_history(sliding.reach(i, kernel) + sliding.padding[i]);
            if (sliding.stride[i] > 1) {
                refuse(
                    "cannot be streamed with a stride over time, which changes the rate of frames");
            }
        }
        return {tasks_, op_, time_, shape_};
    }

    Signal of_recurrence(CellKind kind) {
        const Signal& x = only(0);
        require_causal(!step_->state.template get<bool>("reversed"));
        if (time_ != 0) {
            refuse("cannot be streamed: time must be the first axis of x");
        }
        const bool has_bh = kind != CellKind::gru;
        const std::array w{elements(1), elements(2), elements(3), elements(4)};
        const auto matrix = [&](std::size_t i) {
            const Shape shape = constant(i).shape();
            return Matrix<const T>{w[i - 1].data(), shape[0], shape[1], shape[1], 1};
        };
        return tasks_.recurrent(
            x, kind,
            {{}, matrix(1), matrix(2), w[2].data(), has_bh ? w[3].data() : nullptr, nullptr},
            elements(has_bh ? 5 : 4));
    }

    Signal of_padding() {
        if (op_ == "pad") {
            const State& state = step_->state;
            return tasks_.padded(op_, only(0), within_history(state.get<Index>("before")),
                                 within_history(state.get<Index>("after")), constant(1).item());
        }
        std::vector<T> prefix;
        std::size_t own = 0;
        for (; !varies(own); ++own) {
            for (Index t = 0; t < constant(own).shape(time_); ++t) {
                std::ranges::copy(xg::slice(constant(own), time_, t, t + 1).to_vector(),
                                  std::back_inserter(prefix));
            }
        }
        const Signal& x = only(own);
        Index past = 0;
        for (std::size_t i = own + 1; i < input_count(); ++i) {
            past += constant(i).shape(time_);
        }
        const Index count = std::ssize(prefix) / x.size();
        return count == 0 ? tasks_.padded(op_, x, 0, past, 0)
                          : tasks_.after(Tensor<T>({prefix.size()}, prefix), count, x,
                                         x.timing.moved(op_, count, past));
    }

    /// Running an op that only moves elements on their numbers shows where each goes.
    Signal of_move() {
        const Timing timing = common_timing();
        std::vector<Signal> sources;
        std::vector<Pick> numbered;
        std::vector<Handle> inputs;
        for (std::size_t i = 0; i < input_count(); ++i) {
            const ArrayRef& fixed = values_[step_->inputs[i]].constant;
            if (fixed && fixed->dtype == Dtype::int64) {
                inputs.push_back({fixed});
                continue;
            }
            sources.push_back(varies(i) ? tasks_.delayed(signal(i), timing.lead)
                                        : tasks_.constant(constant(i)));
            const Index first = std::ssize(numbered);
            if (first + sources.back().size() > Index{1} << 24) {
                refuse("cannot be streamed: its frames have more than 2^24 elements");
            }
            for (const Index offset : offsets_of(sources.back().frame.layout)) {
                numbered.push_back({sources.size() - 1, offset});
            }
            inputs.push_back(handle_of(generate<T, Cpu>("Stream", sources.back().shape(),
                                                        [&](Index k) { return first + k; })));
        }
        Handle moved;
        step_->action->run(inputs, {&moved, 1});
        std::vector<Pick> picks;
        for (const T number : wrap<Tensor<T>>(std::move(moved)).to_vector()) {
            picks.push_back(numbered[static_cast<std::size_t>(number)]);
        }
        const Signal y = tasks_.make(shape_, timing);
        tasks_.gather(sources, picks, y);
        return y;
    }

    const Graph& graph_;
    StreamTasks<T> tasks_;
    std::vector<Value> values_;
    // Of the step that is being planned:
    const Step* step_ = nullptr;
    std::string op_;
    std::size_t time_ = 0;
    Shape shape_;
};

template <class T>
StreamPlan plan_stream(const Graph& graph, const Parameters<T>& parameters, Index max_frames) {
    require_no_tracer("Stream", "make it outside the traced function");
    if (max_frames < 1) {
        fail<ShapeError>({"Stream: max_frames must be positive, got ", max_frames});
    }
    return StreamPlanner<T>(graph, std::min<Index>(max_frames, 256)).plan(parameters);
}

XGRAD_COMPILED_ONCE(FUNCTION, plan_stream<float>)
XGRAD_COMPILED_ONCE(FUNCTION, plan_stream<double>)

}}  // namespace xg::detail::XGRAD_ISA
