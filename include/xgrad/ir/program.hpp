// Program: an elementwise computation as data, and its derivative as another.
//
// tanh(a * b) is the first Program below. `adjoints` runs each op's `partials` on symbols, from
// the last op to the first, and so makes the second: what an adjoint g gives to a.
//
//     0 = operand 0          4 = operand 2            g
//     1 = operand 1          5 = multiply(3, 3)
//     2 = multiply(0, 1)     6 = subtract(1.0, 5)
//     3 = tanh(2)            7 = chain(4, 6)          a product in which zero wins
//                            8 = chain(7, 1)
//
// That is made of ops too, so it can be interpreted, printed as CUDA, or differentiated again.
// Nothing here depends on the element type or the instruction set.
#pragma once

#include <xgrad/core/shape.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace xg::detail {

class Program;

/// A value of a program that is being built or, without a program, a literal number.
struct Term {
    Program* program = nullptr;
    std::uint32_t id = 0;
    double number = 0;

    bool is(double literal) const { return program == nullptr && number == literal; }
};

/// One elementwise op on one element type.
struct OpInfo {
    std::string_view name;
    std::size_t arity;
    int cost;     // roughly, in additions
    bool custom;  // not built in
    bool in_double;
    Index width;  // of its packs, which in a plug-in may be wider than the host's
    /// Computes `count` values, a multiple of `width`.
    void (*loop)(const void* const* arguments, void* values, Index count);
    /// Adds to each of `sums` what that argument gets of `adjoint`. `y` is the op's value.
    void (*vjp)(const Term* x, const Term& y, const Term& adjoint, Term* const* sums);
    /// A primitive has CUDA source, with $0 for its first argument. Any other op has a formula.
    std::string_view source;
    Term (*formula)(const Term* x);

    /// As `loop`, for up to 64 bytes of values.
    [[gnu::cold]] void run_short(const void* const* arguments, void* values, Index count) const {
        const std::size_t bytes = static_cast<std::size_t>(count) * (in_double ? 8 : 4);
        std::vector<std::array<double, 8>> packs(arity + 1);
        std::vector<const void*> padded(arity);
        for (std::size_t i = 0; i < arity; ++i) {
            padded[i] = std::memcpy(packs[i].data(), arguments[i], bytes);
        }
        loop(padded.data(), packs.back().data(), in_double ? 8 : 16);
        std::memcpy(values, packs.back().data(), bytes);
    }
};

/// A tree in postfix order, as compiled statements and files hold one. Null is the next operand.
using Postfix = std::span<const OpInfo* const>;

class Program {
public:
    /// An op on earlier instructions; without one, an operand or else a literal.
    struct Instruction {
        const OpInfo* op = nullptr;
        std::vector<std::uint32_t> arguments{};
        int operand = -1;
        double number = 0;

        bool operator==(const Instruction& other) const {
            return op == other.op && operand == other.operand && arguments == other.arguments &&
                   std::bit_cast<std::uint64_t>(number) ==
                       std::bit_cast<std::uint64_t>(other.number);
        }
    };

    std::vector<Instruction> code;
    std::vector<std::uint32_t> outputs;

    Program() = default;

    [[gnu::cold]] explicit Program(Postfix tree) {
        std::vector<Term> stack;
        std::size_t operands = 0;
        for (const OpInfo* op : tree) {
            const std::size_t rest = stack.size() - (op != nullptr ? op->arity : 0);
            const Term top = op != nullptr ? apply(*op, &stack[rest]) : operand(operands++);
            stack.resize(rest);
            stack.push_back(top);
        }
        output(stack.back());
    }

    /// The instruction behind the first output.
    const Instruction& root() const { return code[outputs[0]]; }

    Term operand(std::size_t number) { return add({.operand = static_cast<int>(number)}); }

    void output(const Term& term) { outputs.push_back(id_of(term)); }

    /// An op on `op.arity` terms of one program. That of literals is a literal.
    [[gnu::cold, gnu::noinline]] static Term apply(const OpInfo& op, const Term* arguments) {
        Program* program = nullptr;
        for (std::size_t i = 0; i < op.arity; ++i) {
            program = program != nullptr ? program : arguments[i].program;
        }
        if (program == nullptr) {
            return {.number = fold(op, arguments)};
        }
        Instruction instruction{&op};
        for (std::size_t i = 0; i < op.arity; ++i) {
            instruction.arguments.push_back(program->id_of(arguments[i]));
        }
        return program->add(std::move(instruction));
    }

    /// The term of each instruction, in whichever program these operands belong to. With `expand`,
    /// ops that are no primitives give way to their formulas.
    [[gnu::cold, gnu::noinline]] std::vector<Term> values(std::span<const Term> operands,
                                                          bool expand = false) const {
        std::vector<Term> result;
        for (const Instruction& step : code) {
            const std::vector<Term> x = arguments_of(step, result);
            result.push_back(step.operand >= 0                   ? operands[step.operand]
                             : step.op == nullptr                ? Term{.number = step.number}
                             : expand && step.op->source.empty() ? step.op->formula(x.data())
                                                                 : apply(*step.op, x.data()));
        }
        return result;
    }

    /// Reverse mode. Given the `values`, this returns each instruction's adjoint if the first
    /// output's is `seed`. Those that it does not depend on get the literal 0.
    [[gnu::cold, gnu::noinline]] std::vector<Term> adjoints(std::span<const Term> values,
                                                            const Term& seed) const {
        std::vector<Term> result(code.size());
        result[outputs[0]] = seed;
        std::vector<Term*> sums;
        for (std::size_t at = code.size(); at-- > 0;) {
            if (code[at].op != nullptr && !result[at].is(0)) {
                sums.clear();
                for (const std::uint32_t argument : code[at].arguments) {
                    sums.push_back(&result[argument]);
                }
                code[at].op->vjp(arguments_of(code[at], values).data(), values[at], result[at],
                                 sums.data());
            }
        }
        return result;
    }

    /// Only what the outputs need, each instruction as late as it can be.
    [[gnu::cold, gnu::noinline]] Program pruned() const {
        Program result;
        std::vector<std::uint32_t> moved(code.size(), none);
        for (const std::uint32_t id : outputs) {
            result.outputs.push_back(copy_to(result, id, moved));
        }
        return result;
    }

    /// The instruction that reads an operand, or `none`.
    std::uint32_t find_operand(std::size_t number) const {
        return find({.operand = static_cast<int>(number)}, 0);
    }

    static constexpr std::uint32_t none = ~std::uint32_t{0};

private:
    std::uint32_t find(const Instruction& instruction, std::uint32_t from) const {
        while (from < code.size() && !(code[from] == instruction)) {
            ++from;
        }
        return from < code.size() ? from : none;
    }

    /// Nothing is computed twice.
    [[gnu::cold, gnu::noinline]] Term add(Instruction instruction) {
        std::uint32_t earliest = 0;
        for (const std::uint32_t argument : instruction.arguments) {
            earliest = std::max(earliest, argument);
        }
        if (const std::uint32_t id = find(instruction, earliest); id != none) {
            return {this, id};
        }
        code.push_back(std::move(instruction));
        return {this, static_cast<std::uint32_t>(code.size() - 1)};
    }

    std::uint32_t id_of(const Term& term) {
        return term.program != nullptr ? term.id : add({.number = term.number}).id;
    }

    static std::vector<Term> arguments_of(const Instruction& step, std::span<const Term> values) {
        std::vector<Term> x(step.arguments.size());
        for (std::size_t i = 0; i < x.size(); ++i) {
            x[i] = values[step.arguments[i]];
        }
        return x;
    }

    static double fold(const OpInfo& op, const Term* literals) {
        union Either {
            double in_double;
            float in_float;
        };
        std::vector<Either> x(op.arity + 1);
        std::vector<const void*> arguments(op.arity);
        for (std::size_t i = 0; i < op.arity; ++i) {
            const double number = literals[i].number;
            x[i] = op.in_double ? Either{number} : Either{.in_float = static_cast<float>(number)};
            arguments[i] = &x[i];
        }
        op.run_short(arguments.data(), &x.back(), 1);
        return op.in_double ? x.back().in_double : x.back().in_float;
    }

    // NOLINTNEXTLINE(misc-no-recursion): only as deep as one statement
    std::uint32_t copy_to(Program& other, std::uint32_t id,
                          std::vector<std::uint32_t>& moved) const {
        if (moved[id] == none) {
            Instruction copy = code[id];
            for (std::uint32_t& argument : copy.arguments) {
                argument = copy_to(other, argument, moved);
            }
            moved[id] = static_cast<std::uint32_t>(other.code.size());
            other.code.push_back(std::move(copy));
        }
        return moved[id];
    }
};

}  // namespace xg::detail
