// Tangents and second derivatives of a statement's program, op by op within a tile.
#pragma once

#include <xgrad/expr/interpreter.hpp>
#include <xgrad/ops/catalogue.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// A program with what its second derivatives need.
template <class T>
struct BentOutline : Outline<T> {
    std::array<Bend<T>, max_statement_nodes> bends{};  // null for operands and for linear ops
    std::uint32_t bent = 0;                            // a bit for each operand under a bend

    explicit BentOutline(Program<T> program) : Outline<T>(program) {
        for (std::size_t node = 0; node < program.size(); ++node) {
            if (const OpInfo<T>* op = program[node]) {
                bends[node] =
                    op->custom ? op->bend
                               : ops::look_up(op->name, []<class Op, std::size_t arity>() {
                                     return bend_of<Op, Pack<T>>(std::make_index_sequence<arity>{});
                                 });
                bent |= bends[node] != nullptr ? this->operands_under(node) : 0;
            }
        }
    }
};

template <class T>
class TangentTape : public Tape<T> {
public:
    explicit TangentTape(const Outline<T>& outline) : Tape<T>(outline, Tape<T>::strip, 5) {}

    /// After `forward`: every node's tangent, from those of the operands in `moving`, which
    /// `given` lists in order. Returns the root's. Null stands for zeros.
    const T* push(std::uint32_t moving, const T* const* given) {
        const Outline<T>& outline = this->outline_;
        T* const unused = this->next_;
        for (std::size_t node = 0; node < outline.size(); ++node) {
            if (outline.op(node) == nullptr) {
                tangents_[node] =
                    (moving >> outline.operand(node) & 1) != 0 ? *given++ + this->offset_ : nullptr;
                continue;
            }
            T* sum = nullptr;
            for (std::size_t i = 0; i < outline.arity(node); ++i) {
                add_through(node, i, tangents_[outline.child(node, i)], sum);
            }
            tangents_[node] = sum;
        }
        after_tangents_ = std::exchange(this->next_, unused);
        return tangents_[outline.size() - 1];
    }

    /// After `push`: adds to the gradients of the `needed` operands the tangent of what `backward`
    /// would add, with the root's adjoint held fixed.
    void bend(const BentOutline<T>& outline, const T* adjoint, std::uint64_t needed,
              T* const* gradients) {
        this->next_ = after_tangents_;
        this->backward(adjoint, needed, nullptr);
        std::array<T*, max_statement_nodes> changes;  // the tangents of the adjoints
        std::fill_n(changes.begin(), outline.size(), nullptr);
        for (std::size_t node = outline.size(); node-- > 0;) {
            const auto is_needed = [&](std::size_t i) {
                return (outline.operands_under(outline.child(node, i)) & needed) != 0;
            };
            if (outline.bends[node] != nullptr && this->adjoints_[node] != nullptr &&
                (outline.operands_under(node) & needed) != 0) {
                std::array<const T*, max_statement_operands> moves;
                std::array<T*, max_statement_operands> out;
                for (std::size_t i = 0; i < outline.arity(node); ++i) {
                    moves[i] = tangent_or_zeros(outline.child(node, i));
                    out[i] = changes[outline.child(node, i)] =
                        is_needed(i) ? this->take() : nullptr;
                }
                outline.bends[node](this->arguments(node), moves.data(), this->values_[node],
                                    tangent_or_zeros(node), this->adjoints_[node], out.data(),
                                    this->count_);
            }
            for (std::size_t i = 0; i < outline.arity(node); ++i) {
                add_through(node, i, is_needed(i) ? changes[node] : nullptr,
                            changes[outline.child(node, i)]);
            }
            if (outline.op(node) == nullptr && changes[node] != nullptr) {
                combine_into<Adding>(changes[node], this->count_,
                                     gradients[outline.operand(node)] + this->offset_);
            }
        }
    }

private:
    /// Adds `factor` times an op's ith partial to `sum`, which is made if it is null.
    void add_through(std::size_t node, std::size_t i, const T* factor, T*& sum) {
        const auto pull = this->outline_.op(node)->partials[i].pull;
        if (pull != nullptr && factor != nullptr) {
            const bool adds = sum != nullptr;
            sum = adds ? sum : this->take();
            pull(this->arguments(node), this->values_[node], factor, sum, adds, this->count_);
        }
    }

    const T* tangent_or_zeros(std::size_t node) const {
        alignas(64) static constexpr std::array<T, Tape<T>::strip> zeros{};
        return tangents_[node] != nullptr ? tangents_[node] : zeros.data();
    }

    std::array<const T*, max_statement_nodes> tangents_;
    T* after_tangents_ = nullptr;
};

/// Loops for the driver, whose operands are a statement's and then the tangents of those that move.
template <class T>
struct TangentLoops {
    const Outline<T>& outline;
    std::size_t operands;
    std::uint32_t moving;

    /// There is a set of tangents for each of `count` directions. The pass's first gradients take
    /// the result's tangents, times its adjoint.
    Loops<T> for_tangents(std::size_t count) const {
        return {nullptr, push, 0, (std::uint64_t{1} << count) - 1, this};
    }

    /// `outline` must be a `BentOutline`.
    Loops<T> for_bending(std::uint64_t needed) const { return {nullptr, bend, 0, needed, this}; }

private:
    static constexpr Index strip = Tape<T>::strip;

    static void push(const Loops<T>& loops, const T* const* inputs, T* const* results,
                     const T* weights, T* /*value*/, Index count) {
        const auto& self = *static_cast<const TangentLoops*>(loops.context);
        TangentTape<T> tape(self.outline);
        for (Index offset = 0; offset < count; offset += strip) {
            const Index length = std::min(strip, count - offset);
            tape.forward(inputs, nullptr, offset, length);
            for (int k = 0; k < std::popcount(loops.variables); ++k) {
                const T* tangent =
                    tape.push(self.moving, inputs + self.operands + k * std::popcount(self.moving));
                for (Index at = 0; tangent != nullptr && at < length; at += Pack<T>::width) {
                    Plainly<Adding>{}(
                        chained(Pack<T>::load(tangent + at), Pack<T>::load(weights + offset + at)),
                        results[k] + offset + at);
                }
            }
        }
    }

    static void bend(const Loops<T>& loops, const T* const* inputs, T* const* gradients,
                     const T* adjoint, T* /*value*/, Index count) {
        const auto& self = *static_cast<const TangentLoops*>(loops.context);
        TangentTape<T> tape(self.outline);
        for (Index offset = 0; offset < count; offset += strip) {
            tape.forward(inputs, nullptr, offset, std::min(strip, count - offset));
            tape.push(self.moving, inputs + self.operands);
            tape.bend(static_cast<const BentOutline<T>&>(self.outline), adjoint, loops.variables,
                      gradients);
        }
    }
};

}  // namespace xg::detail::inline XGRAD_ISA
