// Finding the op that made a NaN, by replaying a statement's program.
#pragma once

#include <xgrad/backend/cpu/pass.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The value and the adjoint of each of a program's instructions, at one element.
struct OneElement {
    const Program& program;
    std::vector<double> values;
    std::vector<double> adjoints;

    /// Ops on literals are computed at once, so the transformations do this as they are.
    [[gnu::cold]] OneElement(const Program& f, std::span<const Term> operands, double seed)
        : program(f) {
        const std::vector<Term> terms = f.values(operands);
        const std::vector<Term> pulled = f.adjoints(terms, {.number = seed});
        for (std::size_t at = 0; at < terms.size(); ++at) {
            values.push_back(terms[at].number);
            adjoints.push_back(pulled[at].number);
        }
    }

    /// Throws if the value is a NaN.
    [[gnu::cold]] void blame_value() const {
        // An argument is a cause only if the result depends on it, unlike an unselected branch.
        const auto causes = [&](std::uint32_t at) {
            return std::isnan(values[at]) && adjoints[at] != 0;
        };
        for (std::uint32_t at = program.outputs[0]; program.code[at].op != nullptr && causes(at);) {
            const std::vector<std::uint32_t>& arguments = program.code[at].arguments;
            const auto cause = std::find_if(arguments.begin(), arguments.end(), causes);
            if (cause == arguments.end() || program.code[*cause].op == nullptr) {
                report(at, cause == arguments.end() ? "made a NaN" : "was given a NaN");
            }
            at = *cause;
        }
    }

    /// Throws if the adjoint of one of the `needed` operands is a NaN.
    [[gnu::cold]] void blame_gradient(std::uint32_t needed) const {
        std::vector<bool> spoilt(values.size());  // and leads to such an operand
        for (std::uint32_t at = 0; at < values.size(); ++at) {
            const Program::Instruction& step = program.code[at];
            bool leads = step.operand >= 0 && (needed >> step.operand & 1) != 0;
            for (const std::uint32_t argument : step.arguments) {
                leads = leads || spoilt[argument];
            }
            spoilt[at] = leads && std::isnan(adjoints[at]);
            if (leads && step.op != nullptr && (!spoilt[at] || at == program.outputs[0])) {
                report(at, spoilt[at] ? "was given a NaN in backward" : "made a NaN in backward");
            }
        }
    }

    [[noreturn, gnu::cold]] void report(std::uint32_t at, const char* what) const {
        const std::string arguments = join_all(program.code[at].arguments, [&](std::uint32_t i) {
            return program.code[at].op->in_double ? join({values[i]})
                                                  : join({static_cast<float>(values[i])});
        });
        fail<NumericError>({program.code[at].op->name, ": ", what, ", at (", arguments, ")"});
    }
};

/// Throws a `NumericError` that names the op behind the first NaN in a statement's value or, given
/// an adjoint, in the gradients of the `needed` operands. Returns if it finds none.
template <class T>
[[gnu::cold, gnu::noinline]] void blame_nan_in(const Loops<T>& loops, const Shape& shape,
                                               std::span<const Source<T>> operands,
                                               const Source<T>* adjoint = nullptr,
                                               std::uint32_t needed = 0) {
    constexpr Index length = 256;
    const T one = 1;
    const Source<T> seed = adjoint != nullptr ? *adjoint : Source<T>{&one, &scalar_layout};
    const std::size_t n = operands.size();
    // The operands, the adjoint, the gradients, and the value.
    const Buffer<T> memory(length * static_cast<Index>(2 * n + 2));
    std::array<T*, max_pass_operands> tiles{};
    for (Index begin = 0, size = shape.elements(); begin < size; begin += length) {
        const Index count = std::min(length, size - begin);
        for (std::size_t i = 0; i < 2 * n + 2; ++i) {
            tiles[i] = memory.data() + length * static_cast<Index>(i);
            fill(tiles[i], length, T{0});
            if (i <= n) {
                const Source<T>& source = i < n ? operands[i] : seed;
                gather(source.data, Walk(*source.layout, shape), begin, count, tiles[i]);
            }
        }
        adjoint != nullptr
            ? loops.backward(loops, tiles.data(), &tiles[n + 1], 0, tiles[n], nullptr, length)
            : loops.forward(loops, tiles.data(), tiles[2 * n + 1], length);
        for (Index lane = 0; lane < count; ++lane) {
            bool found = std::isnan(tiles[2 * n + 1][lane]);
            std::array<Term, max_pass_operands> x;
            for (std::size_t i = 0; i < n; ++i) {
                found = found || ((needed >> i & 1) != 0 && std::isnan(tiles[n + 1 + i][lane]));
                x[i].number = tiles[i][lane];
            }
            if (found) {
                const OneElement element(loops.code->program(), x, tiles[n][lane]);
                adjoint != nullptr ? element.blame_gradient(needed) : element.blame_value();
            }
        }
    }
}

}}  // namespace xg::detail::XGRAD_ISA
