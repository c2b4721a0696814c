// Loops for a program that was put together at run time: op by op, within one tile.
#pragma once

#include <xgrad/expr/program.hpp>

#include <algorithm>

namespace xg::detail::inline XGRAD_ISA {

/// The value and adjoint of every node of a program, for up to `length` elements at a time.
template <class T>
class Tape {
public:
    /// Short enough that a tape stays in the L1 cache beside the driver's tiles.
    static constexpr Index strip = 1024 / sizeof(T);

    Tape(const Outline<T>& outline, Index length, Index arrays_per_node = 2)
        : outline_(outline),
          length_(length),
          memory_(arrays_per_node * length * static_cast<Index>(outline.size())) {}

    /// Computes `count` elements from `offset` on. The root's go to `result`, unless that is null.
    void forward(const T* const* operands, T* result, Index offset, Index count) {
        offset_ = offset;
        count_ = count;
        next_ = memory_.data();
        for (std::size_t node = 0; node < outline_.size(); ++node) {
            if (const OpInfo<T>* op = outline_.op(node)) {
                T* value =
                    result != nullptr && node + 1 == outline_.size() ? result + offset : take();
                op->value(arguments(node), value, count);
                values_[node] = value;
            } else {
                values_[node] = operands[outline_.operand(node)] + offset;
            }
        }
    }

    /// Pulls the root's adjoint down to the operands in `variables`, and adds it to their
    /// `gradients`. Without those, each operand gets an `adjoint` like any other node.
    void backward(const T* adjoint, std::uint64_t variables, T* const* gradients) {
        std::fill_n(adjoints_.begin(), outline_.size(), nullptr);
        adjoints_[outline_.size() - 1] = adjoint + offset_;
        for (std::size_t node = outline_.size(); node-- > 0;) {
            for (std::size_t i = 0; adjoints_[node] != nullptr && i < outline_.arity(node); ++i) {
                const auto [pull, is_one] = outline_.op(node)->partials[i];
                const std::size_t child = outline_.child(node, i);
                if (pull == nullptr || (outline_.operands_under(child) & variables) == 0) {
                    continue;
                }
                const bool arrives = gradients != nullptr && outline_.op(child) == nullptr;
                if (is_one && !arrives) {
                    adjoints_[child] = adjoints_[node];
                    continue;
                }
                T* out = arrives ? gradients[outline_.operand(child)] + offset_ : take();

                pull(arguments(node), values_[node], adjoints_[node], out, arrives, count_);
                adjoints_[child] = out;
            }
        }
    }

    T value(std::size_t node, Index lane) const { return values_[node][lane]; }
    T adjoint(std::size_t node, Index lane) const {
        return adjoints_[node] != nullptr ? adjoints_[node][lane] : 0;
    }

protected:
    T* take() { return std::exchange(next_, next_ + length_); }

    const T* const* arguments(std::size_t node) {
        for (std::size_t i = 0; i < outline_.arity(node); ++i) {
            arguments_[i] = values_[outline_.child(node, i)];
        }
        return arguments_.data();
    }

    const Outline<T>& outline_;
    Index length_;
    Buffer<T> memory_;
    T* next_ = nullptr;
    Index offset_ = 0;
    Index count_ = 0;
    std::array<const T*, max_statement_nodes> values_;
    std::array<const T*, max_statement_nodes> adjoints_;
    std::array<const T*, max_statement_operands> arguments_;
};

/// Kernels that own their program, which must end in an op.
template <class T>
class Interpreted : public Kernels<T> {
public:
    Interpreted(Program<T> code, std::uint32_t variables)
        : Kernels<T>{{forward, backward, 0, variables, this}, {}, {}},
          code_(code.begin(), code.end()),
          outline_(code_) {
        this->program = this->packs.program = code_;
        for (const OpInfo<T>* op : code) {
            this->packs.cost += op != nullptr ? op->cost : 0;
        }
    }
    Interpreted(const Interpreted&) = delete;
    Interpreted& operator=(const Interpreted&) = delete;
    ~Interpreted() = default;

protected:
    void run_tape(const T* const* operands, T* const* gradients, const T* adjoint, T* value,
                  Index first, Index count) const {
        if (first == count) {
            return;
        }
        Tape<T> tape(outline_, strip);
        for (Index offset = first; offset < count; offset += strip) {
            tape.forward(operands, value, offset, std::min(strip, count - offset));
            if (adjoint != nullptr) {
                tape.backward(adjoint, this->packs.variables, gradients);
            }
        }
    }

    static constexpr Index strip = Tape<T>::strip;

    static void forward(const Loops<T>& self, const T* const* operands, T* value, Index count) {
        backward(self, operands, nullptr, nullptr, value, count);
    }

    static void backward(const Loops<T>& self, const T* const* operands, T* const* gradients,
                         const T* adjoint, T* value, Index count) {
        static_cast<const Interpreted*>(self.context)
            ->run_tape(operands, gradients, adjoint, value, 0, count);
    }

    PoolVector<const OpInfo<T>*> code_;
    Outline<T> outline_;
};

}  // namespace xg::detail::inline XGRAD_ISA
