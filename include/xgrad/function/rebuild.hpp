// Giving a step that was read from a file its action: every built-in op by name, and a user's.
#pragma once

#include <xgrad/function/op_step.hpp>
#include <xgrad/function/registry.hpp>
#include <xgrad/function/statement_step.hpp>
#include <xgrad/function/unary_steps.hpp>
#include <xgrad/nn/losses.hpp>
#include <xgrad/ops/activation.hpp>
#include <xgrad/ops/catalogue.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/trigonometric.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// The built-in elementwise op of a name, or null.
template <class T>
const OpInfo<T>* find_elementwise(std::string_view name) {
    return ops::look_up(name, []<class Op, std::size_t arity>() { return op_info<T, Op, arity>; });
}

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
          &Min::on<T, Device>, &Peak::on<T, Device>}) {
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
        const OpInfo<T>* op = nullptr;
        if (token == "input") {
            recipe.operands.emplace_back();
        } else if (token == "number") {
            valid = valid && number != numbers.end();
            recipe.operands.emplace_back(valid ? *number++ : 0);
        } else if (token.starts_with(custom_prefix)) {
            op = find_custom<T>(user_ops.template on<T>().elementwise, token);
        } else if (op = find_elementwise<T>(token); op == nullptr) {
            fail<FormatError>({"the op '", token, "' is unknown to xgrad " XGRAD_VERSION});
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

/// The built-in array op that a step names, or null. `inputs` has an x for each input of type T,
/// and an i for each that is Indices.
template <class T, class Device>
std::shared_ptr<const Op<T, Device>> find_array_op(const Step& step, const std::string& inputs) {
    const auto is = [&](std::string_view op, std::string signature) {
        if constexpr (!Real<T>) {
            std::replace(signature.begin(), signature.end(), 'x', 'i');
        }
        if (step.op == op && (inputs != signature || step.outputs != 1)) {
            fail<FormatError>({op, " has the wrong number or types of inputs or outputs"});
        }
        return step.op == op;
    };
    const auto integer = [&](const char* name) { return step.state.get<Index>(name); };
    if (const std::string all(inputs.size(), 'x'); is("concat", all) || is("stack", all)) {
        return std::make_shared<Join<T, Device>>(integer("axis"), step.op == "stack");
    }
    if (is("with_slice", "xx")) {
        return std::make_shared<WithSlice<T, Device>>(integer("axis"), integer("begin"),
                                                      integer("end"));
    }
    if (is("take", "xi")) {
        return std::make_shared<Take<T, Device>>(integer("axis"));
    }
    if (is("index_add", "xix")) {
        return std::make_shared<IndexAdd<T, Device>>(integer("axis"));
    }
    if constexpr (Real<T>) {
        if (is("matmul", "xx") || is("linear", inputs.size() > 2 ? "xxx" : "xx")) {
            return std::make_shared<Product<T, Device>>(step.op == "linear");
        }
        if (is("cumsum", "x")) {
            return std::make_shared<Cumsum<T, Device>>(integer("axis"));
        }
        if (is("cross_entropy", "xi")) {
            return std::make_shared<CrossEntropy<T, Device>>();
        }
    }
    return nullptr;
}

template <class T, class Device>
std::shared_ptr<const Action> rebuild_action(const Step& step, const std::string& inputs,
                                             const UserOps<Device>& user_ops) {
    if (step.constant) {
        return std::make_shared<ConstantAction>(step.constant);
    }
    if constexpr (Real<T>) {
        if (step.op == "statement") {
            return std::make_shared<StatementAction<T, Device>>(
                read_recipe<T>(step.state, user_ops));
        }
        if (step.op.starts_with(custom_prefix)) {
            auto op = find_custom<T>(user_ops.template on<T>().arrays, step.op)(step.state);
            if (op == nullptr) {
                fail<FormatError>({"the factory of '", step.op, "' returned null"});
            }
            return std::make_shared<OpAction<T, Device>>(std::move(op));
        }
    }
    if (auto op = find_array_op<T, Device>(step, inputs)) {
        return std::make_shared<OpAction<T, Device>>(std::move(op));
    }
    return std::make_shared<UnaryAction<Device>>(step);
}

}  // namespace xg::detail::inline XGRAD_ISA
