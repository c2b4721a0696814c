// Loops for a program that was put together at run time: op by op, within one tile.
#pragma once

#include <xgrad/expr/program.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// The value and adjoint of every node of a program, over one tile.
template <class T>
class Tape {
public:
    /// Runs the program forward.
    Tape(const Outline<T>& outline, const T* const* operands, Index count)
        : outline_(outline),
          count_(count),
          memory_(2 * count * static_cast<Index>(outline.size())) {
        for (std::size_t node = 0; node < outline.size(); ++node) {
            const OpInfo<T>* op = outline.op(node);
            values_[node] = op == nullptr ? operands[outline.operand(node)] : tile(2 * node);
            if (op != nullptr) {
                op->loops.forward(op->loops, arguments(node).data(), tile(2 * node), count);
            }
        }
    }

    const T* value(std::size_t node) const { return values_[node]; }
    T* adjoint(std::size_t node) const { return tile(2 * node + 1); }

    /// Passes an op's adjoint to its arguments. An operand with an entry in `gradients` is added
    /// to there; every other argument gets its own `adjoint`.
    void pull(std::size_t node, const T* adjoint_of_node, T* const* gradients) const {
        std::array<T*, max_statement_operands> targets{};
        for (std::size_t i = 0; i < outline_.arity(node); ++i) {
            const std::size_t child = outline_.child(node, i);
            if (outline_.op(child) == nullptr && gradients != nullptr) {
                targets[i] = gradients[outline_.operand(child)];
            }
            if (targets[i] == nullptr) {
                targets[i] = adjoint(child);
                fill(targets[i], count_, T{0});
            }
        }
        const Loops<T>& loops = outline_.op(node)->loops;
        loops.backward(loops, arguments(node).data(), targets.data(), adjoint_of_node, nullptr,
                       count_);
    }

private:
    T* tile(std::size_t number) const {
        return memory_.data() + count_ * static_cast<Index>(number);
    }

    std::array<const T*, max_statement_operands> arguments(std::size_t node) const {
        std::array<const T*, max_statement_operands> values{};
        for (std::size_t i = 0; i < outline_.arity(node); ++i) {
            values[i] = values_[outline_.child(node, i)];
        }
        return values;
    }

    const Outline<T>& outline_;
    Index count_;
    Buffer<T> memory_;
    std::array<const T*, max_statement_nodes> values_{};
};

/// Kernels that own their program, which must end in an op.
template <class T>
class Interpreted : public Kernels<T> {
public:
    Interpreted(Program<T> code, std::uint32_t variables)
        : Kernels<T>{{forward, backward, 0, variables, this}, {}, {}, 0},
          code_(code.begin(), code.end()),
          outline_(code_) {
        this->program = code_;
        for (const OpInfo<T>* op : code) {
            this->cost += op != nullptr ? op->cost : 0;
        }
    }
    Interpreted(const Interpreted&) = delete;
    Interpreted& operator=(const Interpreted&) = delete;
    ~Interpreted() = default;

private:
    static const Outline<T>& outline_of(const Loops<T>& self) {
        return static_cast<const Interpreted*>(self.context)->outline_;
    }

    static void forward(const Loops<T>& self, const T* const* operands, T* value, Index count) {
        const Outline<T>& outline = outline_of(self);
        std::copy_n(Tape<T>(outline, operands, count).value(outline.size() - 1), count, value);
    }

    static void backward(const Loops<T>& self, const T* const* operands, T* const* gradients,
                         const T* adjoint, T* value, Index count) {
        const Outline<T>& outline = outline_of(self);
        const std::size_t root = outline.size() - 1;
        const Tape<T> tape(outline, operands, count);
        if (value != nullptr) {
            std::copy_n(tape.value(root), count, value);
        }
        for (std::size_t node = outline.size(); node-- > 0;) {
            const std::uint32_t under = (std::uint32_t{1} << outline.operand(node)) -
                                        (std::uint32_t{1} << outline.operand(outline.first(node)));
            if (outline.op(node) != nullptr && (self.variables & under) != 0) {
                tape.pull(node, node == root ? adjoint : tape.adjoint(node), gradients);
            }
        }
    }

    PoolVector<const OpInfo<T>*> code_;
    Outline<T> outline_;
};

}  // namespace xg::detail::inline XGRAD_ISA
