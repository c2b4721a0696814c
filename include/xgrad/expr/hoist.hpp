// Choosing the parts of a statement that are cheaper to compute before it than within it.
#pragma once

#include <xgrad/backend/cpu/pass.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Smaller statements, and cheaper ones, are never split.
inline constexpr Index min_hoisting_size = 2048;
inline constexpr int min_hoisting_cost = 10;

/// A bit for each instruction to hoist: the last of a part that is at least 8 times smaller than
/// the loop it is broadcast into, as is `exp(sin(k))` in `exp(sin(k)) * x`. `axes` has, for each
/// operand, a bit for each of the loop's axes that it varies along. A part is also hoisted if
/// all its operands are among the `constants`, which a plan computes only once.
///
/// What is left has no compiled loop, and costs about one more addition for each argument. So
/// nothing is hoisted unless the saving is larger than that.
[[gnu::noinline]] inline std::uint64_t choose_hoists(const Program& program, const Shape& loop,
                                                     const std::uint8_t* axes,
                                                     std::uint32_t constants = 0) {
    std::array<std::uint8_t, 64> varies{};
    std::uint64_t changing = 0;
    std::uint64_t small = 0;
    std::uint64_t chosen = 0;
    int balance = 0;
    for (std::size_t at = 0; at < program.code.size() && program.code.size() <= 64; ++at) {
        const Program::Instruction& step = program.code[at];
        varies[at] = step.operand >= 0 ? axes[step.operand] : 0;
        std::uint64_t arguments = 0;
        for (const std::uint32_t argument : step.arguments) {
            varies[at] |= varies[argument];
            arguments |= std::uint64_t{1} << argument;
        }
        const bool changes = (arguments & changing) != 0 ||
                             (step.operand >= 0 && (constants >> step.operand & 1) == 0);
        changing |= std::uint64_t{changes} << at;
        Index repeats = 1;
        for (std::size_t axis = 0; axis < loop.rank(); ++axis) {
            repeats *= (varies[at] >> axis & 1) != 0 ? 1 : loop.data()[axis];
        }
        if (step.op != nullptr && (repeats >= 8 || !changes)) {
            small |= std::uint64_t{1} << at;
            balance += step.op->cost;
        } else {
            chosen |= arguments & small;
            balance -= static_cast<int>(step.arguments.size());
        }
    }
    return balance >= min_hoisting_cost / 2 ? chosen : 0;
}

/// The bits that `choose_hoists` wants for one operand.
inline std::uint8_t varying_axes(const Shape& operand, const Shape& loop) {
    unsigned axes = 0;
    for (std::size_t axis = 0; axis < operand.rank(); ++axis) {
        axes |= operand.data()[axis] > 1 ? 1U << (loop.rank() - operand.rank() + axis) : 0;
    }
    return static_cast<std::uint8_t>(axes);
}

}}  // namespace xg::detail::XGRAD_ISA
