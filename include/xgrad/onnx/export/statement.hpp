// A statement as ONNX's nodes. An op that ONNX lacks is written as its formula, if it has one.
#pragma once

#include <xgrad/function/statement_step.hpp>
#include <xgrad/onnx/export/writer.hpp>
#include <xgrad/onnx/same_ops.hpp>

#include <numbers>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// The digits that rounding 1 + x loses are put back.
inline Name log1p_nodes(const Name& x) {
    const Name one = number_like(x, 1);
    const Name sum = one + x;
    const Name is_inside = compared("Less", node("Abs", {x}), one);
    const Name lost = chosen(is_inside, x - (sum - one), number_like(x, 0));
    return node("Log", {sum}) + lost / chosen(is_inside, sum, one);
}

inline Name atan2_nodes(const Name& y, const Name& x) {
    const Name zero = number_like(x, 0);
    const auto has_minus = [&](const Name& a) {  // -0 too
        return compared("Less", a + number_like(a, 1) / a, zero);
    };
    const Name half_turn =
        chosen(has_minus(y), number_like(x, -std::numbers::pi), number_like(x, std::numbers::pi));
    const Name angle = node("Atan", {chosen(y, y / x, zero)});
    return chosen(has_minus(x), angle + half_turn, angle);
}

/// Nothing if ONNX has no short form of it.
inline std::optional<Name> short_form(std::string_view op, const std::vector<Name>& x) {
    using X = const std::vector<Name>&;
    using Form = std::pair<std::string_view, Name (*)(X)>;
    static constexpr auto forms = std::to_array<Form>({
        {"atan2", [](X a) { return atan2_nodes(a[0], a[1]); }},
        {"chain",
         [](X a) {
             return chosen(compared("And", truth_of(a[0]), truth_of(a[1])), a[0] * a[1],
                           number_like(a[0], 0));
         }},
        {"erfc", [](X a) { return number_like(a[0], 1) - node("Erf", a); }},
        {"expm1",
         [](X a) {
             return node("Tanh", {a[0] * number_like(a[0], 0.5)}) *
                    (node("Exp", a) + number_like(a[0], 1));
         }},
        {"fmod", [](X a) { return node("Mod", a, {{"fmod", 1}}); }},
        {"gelu",
         [](X a) {
             const Name error = node("Erf", {a[0] / number_like(a[0], std::numbers::sqrt2)});
             return a[0] * (error + number_like(a[0], 1)) * number_like(a[0], 0.5);
         }},
        {"hypot", [](X a) { return node("Sqrt", {a[0] * a[0] + a[1] * a[1]}); }},
        {"log1p", [](X a) { return log1p_nodes(a[0]); }},
        {"logical_and", [](X a) { return compared("And", truth_of(a[0]), truth_of(a[1])); }},
        {"logical_not", [](X a) { return node("Not", {truth_of(a[0])}); }},
        {"logical_or", [](X a) { return compared("Or", truth_of(a[0]), truth_of(a[1])); }},
        {"logistic", [](X a) { return node("Sigmoid", a); }},
        {"maximum", [](X a) { return node("Max", a); }},
        {"minimum", [](X a) { return node("Min", a); }},
        {"pow", [](X a) { return node("Pow", a); }},
        {"silu", [](X a) { return a[0] * node("Sigmoid", a); }},
        {"square", [](X a) { return a[0] * a[0]; }},
        {"where", [](X a) { return chosen(a[0], a[1], a[2]); }},
    });
    if (const auto same = std::ranges::find(same_ops, op, &SameOp::own); same != same_ops.end()) {
        return converted(node(same->onnx, x, {}, same->gives_bool ? DataType::boolean : x[0].type),
                         x[0].type);
    }
    const auto form = std::ranges::find(forms, op, &Form::first);
    return form != forms.end() ? std::optional(converted(form->second(x), x[0].type))
                               : std::nullopt;
}

/// `blamed` is the op whose formula the program is.
// NOLINTNEXTLINE(misc-no-recursion): as deep as formulas nest
inline Name program_nodes(const Program& program, const std::vector<Name>& operands,
                          std::string_view blamed = {}) {
    std::vector<Name> values;
    for (const Program::Instruction& step : program.code) {
        std::vector<Name> x;
        for (const std::uint32_t argument : step.arguments) {
            x.push_back(values[argument]);
        }
        if (step.op == nullptr) {
            values.push_back(step.operand >= 0 ? operands[step.operand]
                                               : number_like(operands[0], step.number));
        } else if (const auto y = step.op->custom ? std::nullopt : short_form(step.op->name, x)) {
            values.push_back(*y);
        } else if (step.op->source.empty()) {
            Program formula;
            std::vector<Term> terms;
            while (terms.size() < x.size()) {
                terms.push_back(formula.operand(terms.size()));
            }
            formula.output(step.op->formula(terms.data()));
            values.push_back(
                program_nodes(formula.pruned(), x, blamed.empty() ? step.op->name : blamed));
        } else {
            x[0].writer->refuse(std::string(blamed.empty() ? step.op->name : blamed));
            values.push_back(x[0]);
        }
    }
    return values[program.outputs[0]];
}

template <class T>
Name statement_nodes(const Recipe<T>& recipe, const std::vector<Name>& inputs) {
    std::vector<Name> operands;
    auto input = inputs.begin();
    for (const std::optional<double>& number : recipe.operands) {
        operands.push_back(number ? number_like(inputs[0], *number) : *input++);
    }
    const Name y = program_nodes(Program(recipe.program), operands);
    if (recipe.reducer == nullptr || recipe.axes().empty()) {
        return y;
    }
    const std::string_view kind = recipe.reducer->name;
    return on_axes(kind == "sum"    ? "ReduceSum"
                   : kind == "mean" ? "ReduceMean"
                   : kind == "prod" ? "ReduceProd"
                   : kind == "min"  ? "ReduceMin"
                                    : "ReduceMax",
                   y, recipe.axes(), {{"keepdims", recipe.over.keep ? 1 : 0}});
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
