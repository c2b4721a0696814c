// A loss such as `sum(e) + 0.5 * sum(f)`. Its derivatives do not depend on the sums, so these can
// wait for their backward passes, and its own value for theirs.
#pragma once

#include <xgrad/graph/statement_node.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline bool is_pending(const Slot& slot) {
    return slot.node != nullptr && slot.node->pending.load(std::memory_order_acquire);
}

[[gnu::noinline]] inline void complete_sums(const OperandList& operands) {
    for (const Slot& slot : operands.slots()) {
        if (is_pending(slot)) {
            slot.node->complete();
        }
    }
}

template <class T>
void evaluate_scalar(const Kernels<T>& kernels, const OperandList& operands, Array& value) {
    kernels.scalar.forward(kernels.scalar, ScalarSources<T>(operands.slots()).all(),
                           value.data<T>(), 1);
}

template <class T>
class AffineNode final : public StatementNode<T, Cpu> {
public:
    explicit AffineNode(const Kernels<T>& kernels)
        : StatementNode<T, Cpu>(static_kernels(kernels), scalar_shape) {}

    /// Takes over the operands of a statement of rank 0.
    static Handle record(const Kernels<T>& kernels, OperandList& operands) {
        auto node = Node::make<AffineNode>(operands.slots().size(), kernels);
        node->result_ = allocate<T, Cpu>("expression", scalar_shape);
        for (Slot& slot : operands.slots()) {
            if (is_pending(slot)) {
                node->terms_.push("", slot);
                Array::release(std::exchange(slot.value, nullptr));  // backward reads it as 0
            } else {
                node->terms_.push(slot.value != nullptr ? *slot.value->data<T>() : slot.number);
            }
        }
        operands.move_to(*node);
        node->pending.store(true, std::memory_order_relaxed);
        return {node->result_, upcast(node)};
    }

    /// This also works after the node is freed, which a sweep does before it reaches the sums.
    void complete() override {
        completion_.run(*this, [&] {
            complete_sums(terms_);
            evaluate_scalar(this->kernels(), terms_, *result_);
            terms_.clear();
        });
    }

private:
    Completion completion_;
    ArrayRef result_;
    Operands<max_statement_operands> terms_;  // the pending sums, and the others as numbers
};

}}  // namespace xg::detail::XGRAD_ISA
