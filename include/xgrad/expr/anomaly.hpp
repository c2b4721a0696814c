// Finding the op that made a NaN, by replaying a statement's program.
#pragma once

#include <xgrad/expr/interpreter.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// One tile of a statement, with the value and adjoint of every node.
template <class T>
class Replay {
public:
    Replay(const Outline<T>& outline, const T* const* operands, const T* adjoint, Index count)
        : outline_(outline), root_(outline.size() - 1), tape_(outline, count) {
        tape_.forward(operands, nullptr, 0, count);
        tape_.backward(adjoint, ~std::uint32_t{0}, nullptr);
    }

    /// Throws if the statement's value is a NaN in this lane.
    void blame_value(Index lane) const {
        // An argument is a cause only if the result depends on it, unlike an unselected branch.
        const auto causes = [&](std::size_t node) {
            return std::isnan(tape_.value(node, lane)) && tape_.adjoint(node, lane) != 0;
        };
        if (outline_.op(root_) == nullptr || !causes(root_)) {
            return;
        }
        std::size_t node = root_;
        for (std::size_t i = 0; i < outline_.arity(node);) {
            const std::size_t child = outline_.child(node, i++);
            if (causes(child)) {
                if (outline_.op(child) == nullptr) {
                    report(node, lane, "was given a NaN");
                }
                node = child;
                i = 0;
            }
        }
        report(node, lane, "made a NaN");
    }

    /// Throws if the gradient of one of the `needed` operands is a NaN in this lane.
    void blame_gradient(Index lane, std::uint32_t needed) const {
        const auto spoilt = [&](std::size_t node) { return std::isnan(tape_.adjoint(node, lane)); };
        for (std::size_t leaf = 0; leaf < root_; ++leaf) {
            if (outline_.op(leaf) != nullptr || (needed >> outline_.operand(leaf) & 1) == 0 ||
                !spoilt(leaf)) {
                continue;
            }
            for (std::size_t node = leaf + 1; node <= root_; ++node) {
                if (outline_.first(node) <= leaf && !spoilt(node)) {
                    report(node, lane, "made a NaN in backward");
                }
            }
            report(root_, lane, "was given a NaN in backward");
        }
    }

private:
    [[noreturn]] void report(std::size_t node, Index lane, const char* what) const {
        std::string arguments;
        for (std::size_t i = 0; i < outline_.arity(node); ++i) {
            arguments += join({i > 0 ? ", " : "", tape_.value(outline_.child(node, i), lane)});
        }
        fail<NumericError>({outline_.op(node)->name, ": ", what, ", at (", arguments, ")"});
    }

    const Outline<T>& outline_;
    std::size_t root_;
    Tape<T> tape_;
};

/// Throws a `NumericError` that names the op behind the first NaN in a statement's value or, given
/// an adjoint, in the gradients of the `needed` operands. Returns if it finds none.
template <class T>
[[gnu::cold, gnu::noinline]] void blame_nan_in(Program<T> program, const Shape& shape,
                                               std::span<const Source<T>> operands,
                                               const Source<T>* adjoint = nullptr,
                                               std::uint32_t needed = 0) {
    constexpr Index length = 256;
    const T one = 1;
    const Source<T> seed = adjoint != nullptr ? *adjoint : Source<T>{&one, &scalar_layout};
    const Outline<T> outline(program);
    const Buffer<T> tiles(length * (std::ssize(operands) + 1));
    std::array<const T*, max_pass_operands> inputs{};
    for (Index begin = 0, size = shape.elements(); begin < size; begin += length) {
        const Index count = std::min(length, size - begin);
        for (std::size_t i = 0; i <= operands.size(); ++i) {
            const Source<T>& source = i < operands.size() ? operands[i] : seed;
            T* tile = tiles.data() + length * static_cast<Index>(i);
            fill(tile, length, one);
            gather(source.data, Walk(*source.layout, shape), begin, count, tile);
            inputs[i] = tile;
        }
        const Replay<T> replay(outline, inputs.data(), inputs[operands.size()], length);
        for (Index lane = 0; lane < count; ++lane) {
            if (adjoint != nullptr) {
                replay.blame_gradient(lane, needed);
            } else {
                replay.blame_value(lane);
            }
        }
    }
}

}  // namespace xg::detail::inline XGRAD_ISA
