// Giving a step that was read from a file its action: every built-in op by name, and a user's.
#pragma once

#include <xgrad/derivative/create_graph.hpp>
#include <xgrad/function/catalogue.hpp>
#include <xgrad/function/derivative_step.hpp>
#include <xgrad/function/op_step.hpp>
#include <xgrad/function/registry.hpp>
#include <xgrad/function/statement_step.hpp>
#include <xgrad/function/unary_steps.hpp>
#include <xgrad/nn/losses.hpp>
#include <xgrad/ops/activation.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/matrix.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/trigonometric.hpp>
#include <xgrad/seq/gru.hpp>
#include <xgrad/seq/moves.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The built-in elementwise op of a name, or null.
template <class T>
const OpInfo* find_elementwise(std::string_view name) {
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

/// Finds the built-in array op that a step names.
template <class T, class Device>
class ArrayOpFinder {
public:
    using Found = std::shared_ptr<const Op<T, Device>>;

    /// `inputs` has an x for each input of type T, and an i for each that is Indices.
    ArrayOpFinder(const Step& step, const std::string& inputs) : step_(step), inputs_(inputs) {}

    /// Null if there is none.
    Found find() const {
        if (Found op = find_moving()) {
            return op;
        }
        if constexpr (Real<T>) {
            return step_.op.starts_with("gru") ? find_gru() : find_computing();
        } else {
            return is("seq.take_offsets", "ii") ? std::make_shared<TakeOffsets<Device>>() : nullptr;
        }
    }

private:
    bool is(std::string_view op, std::string signature, std::size_t most_outputs = 1) const {
        if constexpr (!Real<T>) {
            std::replace(signature.begin(), signature.end(), 'x', 'i');
        }
        if (step_.op == op && (inputs_ != signature || step_.outputs > most_outputs)) {
            fail<FormatError>({op, " has the wrong number or types of inputs or outputs"});
        }
        return step_.op == op;
    }

    Index integer(const char* name) const { return step_.state.get<Index>(name); }
    bool flag(const char* name) const { return step_.state.get<bool>(name); }

    template <template <class, class> class Kind, class... Settings>
    static Found make(Settings... settings) {
        return std::make_shared<Kind<T, Device>>(settings...);
    }

    /// The ops that take Indices too.
    Found find_moving() const {
        const std::string all(inputs_.size(), 'x');
        return is("concat", all) || is("stack", all)
                   ? make<Join>(integer("axis"), step_.op == "stack")
               : is("with_slice", "xx")
                   ? make<WithSlice>(integer("axis"), integer("begin"), integer("end"))
               : is("take", "xi")        ? make<Take>(integer("axis"))
               : is("index_add", "xix")  ? make<IndexAdd>(integer("axis"))
               : is("seq.first", "xi")   ? make<PickRows>(Pick::first)
               : is("seq.last", "xi")    ? make<PickRows>(Pick::last)
               : is("seq.reverse", "xi") ? make<PickRows>(Pick::reverse)
               : is("seq.expand", "xii") ? make<Expand>()
               : is("seq.pad", "xiix")   ? make<Pad>()
               : is("seq.unpad", "xii")  ? make<Unpad>()
               : is("seq.take", "xiii")  ? make<TakeRows>()
                                         : nullptr;
    }

    Found find_computing() const {
        return is("matmul", "xx")                                ? make<Product>(false)
               : is("linear", inputs_.size() > 2 ? "xxx" : "xx") ? make<Product>(true)
               : is("cumsum", "x")                               ? make<Cumsum>(integer("axis"))
               : is("cross_entropy", "xi")                       ? make<CrossEntropy>()
               : is("seq.sum", "xi")                             ? make<SegmentSum>(false)
               : is("seq.mean", "xi")                            ? make<SegmentSum>(true)
               : is("seq.max", "xi")                             ? make<SegmentMax>()
                                                                 : find_matrix();
    }

    Found find_matrix() const {
        if constexpr (IsCuda<Device>) {
            for (const char* op :
                 {"diag", "tril", "inv", "solve", "solve_triangular", "logdet", "cholesky"}) {
                if (step_.op == op) {
                    refuse_on_cuda(op);
                }
            }
            return nullptr;
        } else {
            return is("diag", "x")     ? make<Diag>()
                   : is("tril", "x")   ? make<Tril>(integer("diagonal"))
                   : is("inv", "x")    ? make<Solve>(SolveForm{.inverts = true})
                   : is("solve", "xx") ? make<Solve>(SolveForm{})
                   : is("solve_triangular", "xx")
                       ? make<Solve>(SolveForm{false, true, flag("lower"), flag("transpose")})
                   : is("logdet", "x")   ? make<Logdet>()
                   : is("cholesky", "x") ? make<Cholesky>()
                                         : nullptr;
        }
    }

    Found find_gru() const {
        if (step_.op != "gru" && step_.op != "gru_reset_after") {
            return nullptr;
        }
        const GruForm form{step_.op != "gru", flag("h0"), inputs_.ends_with('i'), flag("reversed"),
                           step_.outputs > 1};
        const std::size_t arrays = 4 + (form.reset_after ? 1 : 0) + (form.has_h0 ? 1 : 0);
        return is(step_.op, std::string(arrays, 'x') + (form.ragged ? "i" : ""), 2)
                   ? make<GruOp>(form)
                   : nullptr;
    }

    const Step& step_;
    const std::string& inputs_;
};

template <class T, class Device>
std::shared_ptr<const Action> rebuild_action(const Step& step, const std::string& inputs,
                                             const UserOps<Device>& user_ops) {
    if (step.constant) {
        return constant_step<Device>(step.constant).action;
    }
    if (takes_derivative(step)) {
        return std::make_shared<DerivativeAction<Device>>(step, derive<Device>);
    }
    if constexpr (Real<T>) {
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
    if (auto op = ArrayOpFinder<T, Device>(step, inputs).find()) {
        return std::make_shared<OpAction<T, Device>>(std::move(op));
    }
    return std::make_shared<UnaryAction<Device>>(step);
}

}}  // namespace xg::detail::XGRAD_ISA
