// The programs that are made from a statement's: its backward pass, its partials, and its parts.
#pragma once

#include <xgrad/ir/program.hpp>

namespace xg::detail {

/// The first `count` operands of a program.
inline std::vector<Term> operands_of(Program& program, std::size_t count) {
    std::vector<Term> operands(count);
    for (std::size_t i = 0; i < count; ++i) {
        operands[i] = program.operand(i);
    }
    return operands;
}

/// One more than the highest number of an operand that is read.
inline std::size_t operand_count(const Program& program) {
    int count = 0;
    for (const Program::Instruction& step : program.code) {
        count = std::max(count, step.operand + 1);
    }
    return static_cast<std::size_t>(count);
}

/// The backward pass. Its operands are those of `f` and then an adjoint. Its outputs are f's value,
/// if asked for, and then the adjoint of each operand that has a bit in `variables`.
[[gnu::cold, gnu::noinline]] inline Program vjp_program(const Program& f, std::uint64_t variables,
                                                        bool with_value) {
    Program result;
    const std::size_t count = operand_count(f);
    const std::vector<Term> values = f.values(operands_of(result, count));
    const std::vector<Term> adjoints = f.adjoints(values, result.operand(count));
    if (with_value) {
        result.output(values[f.outputs[0]]);
    }
    for (; variables != 0; variables &= variables - 1) {
        const std::uint32_t at = f.find_operand(std::countr_zero(variables));
        result.output(at != Program::none ? adjoints[at] : Term{});
    }
    return result.pruned();
}

/// The partial derivative of `f` by one array, which is each of the operands in `same`.
[[gnu::cold, gnu::noinline]] inline Program partial_program(const Program& f, std::uint64_t same) {
    Program merged;
    const auto first = static_cast<std::size_t>(std::countr_zero(same));
    std::vector<Term> operands = operands_of(merged, operand_count(f));
    for (std::size_t i = 0; i < operands.size(); ++i) {
        operands[i] = (same >> i & 1) != 0 ? operands[first] : operands[i];
    }
    merged.output(f.values(operands)[f.outputs[0]]);

    Program result;
    const std::vector<Term> values = merged.values(operands_of(result, operands.size()));
    result.output(merged.adjoints(values, {.number = 1})[merged.find_operand(first)]);
    return result.pruned();
}

/// What `f` computes up to instruction `root`. Each instruction n that has a bit in `given` is
/// operand `operand_count(f) + n` instead.
[[gnu::cold, gnu::noinline]] inline Program part_program(Program f, std::uint32_t root,
                                                         std::uint64_t given) {
    const auto count = static_cast<int>(operand_count(f));
    for (; given != 0; given &= given - 1) {
        f.code[std::countr_zero(given)] = {.operand = count + std::countr_zero(given)};
    }
    f.outputs = {root};
    return f.pruned();
}

/// Numbers a program's operands from 0 without gaps, and returns their old numbers.
[[gnu::cold]] inline std::vector<std::uint32_t> close_gaps(Program& program) {
    std::vector<std::uint32_t> old;
    for (Program::Instruction& step : program.code) {
        if (step.operand >= 0) {
            old.push_back(std::exchange(step.operand, static_cast<int>(old.size())));
        }
    }
    return old;
}

}  // namespace xg::detail
