// The step that runs a fused statement from its program.
#pragma once

#include <xgrad/function/graph.hpp>
#include <xgrad/function/planned/statement.hpp>
#include <xgrad/ops/reducers.hpp>

#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// An elementwise op's name in a file.
inline std::string token_of(const OpInfo& op) {
    return op.custom ? join({custom_prefix, op.name, "/", op.arity}) : std::string(op.name);
}

/// A statement without its arrays.
template <class T>
struct Recipe {
    std::vector<const OpInfo*> program;
    std::vector<std::optional<double>> operands;  // a number, or nothing for the next input
    const Reducer<T>* reducer = nullptr;
    Over over{};
    const Kernels<T>* compiled = nullptr;  // a file has none

    State state() const {
        std::vector<std::string> tokens;
        std::vector<double> numbers;
        auto operand = operands.begin();
        for (const OpInfo* op : program) {
            if (op != nullptr) {
                tokens.push_back(token_of(*op));
            } else if (const std::optional<double> number = *operand++) {
                tokens.emplace_back("number");
                numbers.push_back(*number);
            } else {
                tokens.emplace_back("input");
            }
        }
        State result = State().set("program", tokens);
        if (!numbers.empty()) {
            result.set("numbers", numbers);
        }
        if (reducer != nullptr) {
            const Shape list = axes();
            result.set("reduce", std::string(reducer->name)).set("keep_dims", over.keep);
            result.set("axes", std::vector(list.begin(), list.end()));
        }
        return result;
    }

    Shape axes() const {
        Shape list;
        for (std::uint32_t left = over.axes; left != 0; left &= left - 1) {
            list.push_back(std::countr_zero(left));
        }
        return list;
    }
};

template <class T, class Device>
class StatementAction final : public Action {
public:
    explicit StatementAction(Recipe<T> recipe)
        : recipe_(std::move(recipe)),
          compiled_(recipe_.program.size() == 1 ? &kernels_of<T, Operand<Kind::variable>>
                                                : recipe_.compiled),
          code_(compiled_ != nullptr ? CodeRef(CodeRef(), &compiled_->code())
                                     : std::make_shared<OwnedCode>(recipe_.program)) {}

    Shape output_shape(std::span<const Type> inputs, std::size_t output) const override {
        const auto count =
            std::count(recipe_.operands.begin(), recipe_.operands.end(), std::nullopt);
        if (std::ssize(inputs) != count || output > 0) {
            fail<ShapeError>(
                {"statement: its program takes ", count, " inputs and has one output"});
        }
        Shape loop;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            require_dtype(name(), i, dtype_of<T>, inputs[i].dtype);
            loop = broadcast_shapes(name(), loop, inputs[i].shape);
        }
        return recipe_.reducer != nullptr ? reduced_shape(loop) : loop;
    }

    void run(std::span<Handle> inputs, std::span<Handle> outputs) const override {
        Operands<max_statement_operands> operands;
        auto input = inputs.begin();
        for (const std::optional<double>& number : recipe_.operands) {
            number ? operands.push(*number) : operands.push(name(), std::move(*input++));
        }
        const Reduce<T> reduce =
            reduce_to(recipe_.reducer != nullptr ? reduced_shape(operands.shape()) : Shape());
        const Reduce<T>* how = recipe_.reducer != nullptr ? &reduce : nullptr;
        const RunMode mode = is<reducers::ConstantMax>() ? RunMode::value_only : RunMode::normal;
        outputs[0] = compiled_ != nullptr
                         ? run_statement<T, Device>(*compiled_, operands, how, mode)
                         : interpret<T, Device>(code_, operands, how, mode);
    }

    void plan(Planner& planner, std::span<const Planned> inputs, std::span<const Shape> shapes,
              std::vector<Planned>& values) const override {
        if constexpr (IsCpu<Device>) {
            std::vector<Planned> operands;
            auto input = inputs.begin();
            for (const std::optional<double>& number : recipe_.operands) {
                operands.push_back(
                    number ? planner.constant(filled<T, Cpu>("", {}, static_cast<T>(*number)))
                           : *input++);
                if (is<reducers::ConstantMax>()) {
                    operands.back().gradient = {};
                }
            }
            const Reduce<T> reduce = reduce_to(shapes[0]);
            values.push_back(StatementPlanner<T>(planner, compiled_, code_, std::move(operands),
                                                 recipe_.reducer != nullptr ? &reduce : nullptr)
                                 .plan());
        }
    }

    std::string formula(std::span<const std::string> inputs) const override {
        std::vector<std::string> stack;
        auto input = inputs.begin();
        auto operand = recipe_.operands.begin();
        for (const OpInfo* op : recipe_.program) {
            if (op == nullptr) {
                const std::optional<double> number = *operand++;
                stack.push_back(number ? join({*number}) : *input++);
                continue;
            }
            std::string call = ")";
            for (std::size_t left = op->arity; left > 0; --left, stack.pop_back()) {
                call.insert(0, (left > 1 ? ", " : "(") + stack.back());
            }
            stack.push_back(join({op->name, call}));
        }
        return recipe_.reducer == nullptr
                   ? stack.back()
                   : join({name(), "(", stack.back(), ", axes=", recipe_.axes(),
                           recipe_.over.keep ? ", keep_dims)" : ")"});
    }

    std::string_view name() const {
        return recipe_.reducer != nullptr ? recipe_.reducer->name : recipe_.program.back()->name;
    }

    const Recipe<T>& recipe() const { return recipe_; }

    KernelsRef<T> forward_kernels() const {
        return compiled_ != nullptr
                   ? static_kernels(*compiled_)
                   : std::make_shared<Interpreted<T>>(code_, recipe_.operands.size(), 0, 0);
    }

private:
    Reduce<T> reduce_to(const Shape& result) const {
        return {recipe_.reducer, recipe_.over.axes, result};
    }

    template <class Kind>
    bool is() const {
        return recipe_.reducer != nullptr && name() == Kind::name;
    }

    Shape reduced_shape(const Shape& loop) const {
        if (recipe_.over.axes >> loop.rank() != 0) {
            fail<IndexError>({name(), ": axes ", recipe_.axes(), " are out of range for ", loop});
        }
        if (is<reducers::Max>() || is<reducers::Min>()) {
            require_elements(name(), loop, recipe_.over);
        }
        return recipe_.over.result(loop);
    }

    Recipe<T> recipe_;
    const Kernels<T>* compiled_;
    CodeRef code_;
};

template <class T, class Device>
Step statement_step(const Recipe<T>& recipe) {
    return {.op = "statement",
            .dtype = dtype_of<T>,
            .state = recipe.state(),
            .action = std::make_shared<StatementAction<T, Device>>(recipe)};
}

}}  // namespace xg::detail::XGRAD_ISA
