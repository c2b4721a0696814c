// Giving a step that was read from a file its action: every built-in op by name, and a user's.
#pragma once

#include <xgrad/derivative/derive.hpp>
#include <xgrad/function/catalogue.hpp>
#include <xgrad/function/derivative_step.hpp>
#include <xgrad/function/op_step.hpp>
#include <xgrad/function/registry.hpp>
#include <xgrad/function/statement_step.hpp>
#include <xgrad/function/unary_steps.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The entry for a user's op, whose name starts with `custom_prefix`.
template <class T, class Table>
const auto& find_custom(const Table& table, const std::string& name) {
    const std::string key = name.substr(custom_prefix.size());
    const auto found = table.find(key);
    if (found == table.end()) {
        fail<FormatError>(
            {"the op '", key, "' on ", dtype_name(dtype_of<T>),
             " is unknown; add it to a Registry, or load its plug-in, and pass that to load"});
    }
    return found->second;
}

template <class T, class Device>
void read_reduction(const State& state, Recipe<T>& recipe) {
    using namespace reducers;
    const auto name = state.get<std::string>("reduce");
    for (const Reducer<T>* reducer :
         {&Sum::on<T, Device>, &Mean::on<T, Device>, &Prod::on<T, Device>, &Max::on<T, Device>,
          &Min::on<T, Device>, &ConstantMax::on<T, Device>}) {
        recipe.reducer = name == reducer->name ? reducer : recipe.reducer;
    }
    if (recipe.reducer == nullptr) {
        fail<FormatError>({"the reduction '", name, "' is unknown to xgrad " XGRAD_VERSION});
    }
    const auto axes = state.get<std::vector<std::uint8_t>>("axes");
    recipe.over = {Axes(axes).bits(name, max_rank), state.get<bool>("keep_dims")};
}

template <class T, class Device>
Recipe<T> read_recipe(const State& state, const UserOps<Device>& user_ops) {
    using Numbers = std::vector<double>;
    const Numbers numbers = state.contains("numbers") ? state.get<Numbers>("numbers") : Numbers();
    auto number = numbers.begin();
    Recipe<T> recipe;
    std::size_t depth = 0;
    bool valid = true;
    for (const std::string& token : state.get<std::vector<std::string>>("program")) {
        const OpInfo* op = nullptr;
        if (token == "input") {
            recipe.operands.emplace_back();
        } else if (token == "number") {
            valid = valid && number != numbers.end();
            recipe.operands.emplace_back(valid ? *number++ : 0);
        } else if (token.starts_with(custom_prefix)) {
            op = find_custom<T>(user_ops.template on<T>().elementwise, token);
        } else if (op = find_elementwise<T>(token); op == nullptr) {
            fail<FormatError>(
                {"the op '", token,
                 "' is unknown to xgrad " XGRAD_VERSION
                 "; for one of <xgrad/prob.hpp>, call xg::prob::enable_loading<T>()"});
        }
        valid = valid && (op == nullptr || op->arity <= depth);
        depth += 1 - (op != nullptr ? op->arity : 0);
        recipe.program.push_back(op);
    }
    if (state.contains("reduce")) {
        read_reduction<T, Device>(state, recipe);
    }
    const std::size_t ops = recipe.program.size() - recipe.operands.size();
    if (!valid || depth != 1 || number != numbers.end() ||
        (ops == 0 && recipe.reducer == nullptr)) {
        fail<FormatError>({"its program and numbers do not form one expression"});
    }
    if (ops > max_statement_ops || recipe.operands.size() > max_statement_operands) {
        fail<FormatError>({"its program is over the limit of ", max_statement_ops, " ops and ",
                           max_statement_operands, " operands"});
    }
    return recipe;
}

template <class T, class Device>
std::shared_ptr<const Action> rebuild_action(const Step& step, const std::string& inputs,
                                             const UserOps<Device>& user_ops) {
    if (step.constant) {
        return constant_step<Device>(step.constant).action;
    }
    if (takes_derivative(step)) {
        return std::make_shared<DerivativeAction<Device>>(step, derive<Device>);
    }
    if constexpr (Floating<T>) {
        if (step.op == "statement") {
            return std::make_shared<StatementAction<T, Device>>(
                read_recipe<T>(step.state, user_ops));
        }
        if (step.op.starts_with(custom_prefix)) {
            if (inputs.empty()) {
                fail<FormatError>({"it has no inputs"});
            }
            auto op = find_custom<T>(user_ops.template on<T>().arrays, step.op)(step.state);
            if (op == nullptr) {
                fail<FormatError>({"the factory of '", step.op, "' returned null"});
            }
            return std::make_shared<OpAction<T, Device>>(std::move(op));
        }
    }
    if (auto op =
            find_array_op<T, Device>({step.op, step.state, step.dtype, inputs, step.outputs})) {
        return std::make_shared<OpAction<T, Device>>(std::move(op));
    }
    return std::make_shared<UnaryAction<Device>>(step);
}

}}  // namespace xg::detail::XGRAD_ISA
