// Statement: runs an expression's loops, and records the node if a gradient is needed.
#pragma once

#include <xgrad/expr/hoist.hpp>
#include <xgrad/graph/affine_node.hpp>
#include <xgrad/graph/tracer.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

enum class RunMode : std::uint8_t {
    normal,
    value_only,     // records nothing
    in_place,       // overwrites the first operand, which nobody else can see
    with_backward,  // backward runs next, so a sum's value may be left for it to compute
    into_var,       // the result goes into a Var, which computes a pending value when it is read
};

/// The sizes at which backward may read a costly result, and not compute it again.
inline constexpr Index least_kept = 1024;
template <class T>
inline constexpr Index most_kept = (Index{1} << 19) / sizeof(T);

/// Marks the new result of a part that an expression ran ahead of the rest. Nobody else has its
/// node, which so lives as long as the expression and serves each of its runs.
inline Handle subexpression(Handle part) {
    if (part.node) {
        part.node->in_expression = true;
    }
    return part;
}

/// Evaluates a statement, reduced if `reduce` is given. A node takes the operands over.
template <class T, class Device>
Handle run_statement(const Kernels<T>& kernels, OperandList& operands, const Reduce<T>* reduce,
                     RunMode mode);

/// Compiled once for each element type and device, whatever the expression.
template <class T, class Device>
class Statement {
public:
    static Handle run(const Kernels<T>& kernels, OperandList& operands, const Reduce<T>* reduce,
                      RunMode mode) {
        if (!IsCuda<Device> && reduce == nullptr && operands.shape().empty() &&
            !modes().detecting && !is_traced(operands.slots())) {
            return run_scalar(kernels, operands, mode);
        }
        return Statement(static_kernels(kernels), operands, reduce, mode).start();
    }

    static Handle run_on_sums(const Kernels<T>& kernels, OperandList& operands, bool is_affine,
                              RunMode mode) {
        if (is_affine && (mode == RunMode::with_backward || mode == RunMode::into_var) &&
            operands.shape().empty() && is_plainly_recorded(operands.slots()) &&
            std::any_of(operands.slots().begin(), operands.slots().end(), is_pending)) {
            return AffineNode<T>::record(kernels, operands);
        }
        complete_sums(operands);
        return run_statement<T, Device>(kernels, operands, nullptr, mode);
    }

    static Handle interpret(CodeRef code, OperandList& operands, const Reduce<T>* reduce,
                            RunMode mode) {
        return Statement(interpreted(std::move(code), operands), operands, reduce, mode).start();
    }

private:
    Statement(KernelsRef<T> kernels, OperandList& operands, const Reduce<T>* reduce, RunMode mode)
        : kernels_(std::move(kernels)),
          operands_(operands),
          reduce_(reduce),
          mode_(mode),
          size_(size_of(operands.shape())) {
        operands.require_intact();
        if (size_ == 0) {
            require_assigned(operands.slots(), kernels_->packs.variables, kernels_->code());
        }
    }

    /// An array that was never assigned is empty, and would swallow whatever it is combined with.
    [[gnu::cold]] static void require_assigned(std::span<const Slot> slots, std::uint64_t variables,
                                               const Code& code) {
        for (std::size_t i = 0; i < slots.size(); ++i) {
            const bool is_var = (variables >> i & 1) != 0;
            const auto is_lost = [&](const Slot& other) {
                return other.value != nullptr ? other.value->size() > 0 : is_var;
            };
            if (slots[i].value != nullptr && is_unassigned(*slots[i].value) &&
                std::any_of(slots.begin(), slots.end(), is_lost)) {
                refuse_unassigned(code.name());
            }
        }
    }

    /// The short way for a statement of rank 0, whose cost is nearly all bookkeeping.
    static Handle run_scalar(const Kernels<T>& kernels, OperandList& operands, RunMode mode) {
        operands.require_intact();
        Handle result{scalar_value(kernels, operands)};
        if (records(kernels, operands, mode)) {
            result.node = upcast(Node::make<StatementNode<T, Device>>(
                operands.slots().size(), static_kernels(kernels), scalar_shape));
            operands.move_to(*result.node);
        }
        return result;
    }

    static ArrayRef scalar_value(const Kernels<T>& kernels, const OperandList& operands) {
        ArrayRef value = allocate<T, Device>("expression", scalar_shape);
        evaluate_scalar(kernels, operands, *value);
        return value;
    }

    static bool records(const Kernels<T>& kernels, const OperandList& operands, RunMode mode) {
        if (kernels.packs.variables != 0 && modes().recording && mode != RunMode::value_only) {
            for (const Slot& slot : operands.slots()) {
                if (slot.node != nullptr) {
                    return true;
                }
            }
        }
        return false;
    }

    static KernelsRef<T> interpreted(CodeRef code, const OperandList& operands) {
        const std::span<const Slot> slots = operands.slots();
        const Index size = size_of(operands.shape());
        std::uint64_t streamed = 0;
        for (std::size_t i = 0; i < slots.size() && size > max_tile; ++i) {
            streamed |= slots[i].value != nullptr && slots[i].value->size() == size ? 1U << i : 0;
        }
        return make_pooled<Interpreted<T>>(std::move(code), slots.size(), variables_among(slots),
                                           streamed);
    }

    [[gnu::noinline]] Handle start() {
        return is_traced(operands_.slots()) ? evaluate_and_trace() : evaluate();
    }

    [[gnu::cold, gnu::noinline]] Handle evaluate_and_trace() {
        Operands<max_statement_operands> before;
        before.push("", operands_);
        Handle result = evaluate();
        if (tracer() != nullptr) {
            graph_tracer().statement(IsCuda<Device>, *kernels_, reduce_, before.slots(), result);
        } else {
            mark_untold(*result.value);
        }
        return result;
    }

    Handle evaluate() {
        // A hoisted part may hold a NaN that the rest discards, which is no anomaly.
        if (!IsCuda<Device> && size_ >= min_hoisting_size &&
            kernels_->packs.cost >= min_hoisting_cost && !modes().detecting) {
            std::array<std::uint8_t, max_statement_operands> axes{};
            for (std::size_t i = 0; i < operands_.slots().size(); ++i) {
                const Array* value = operands_.slots()[i].value;
                axes[i] = value != nullptr ? varying_axes(value->shape(), operands_.shape()) : 0;
            }
            const Program& program = kernels_->code().program();
            if (const auto chosen = choose_hoists(program, operands_.shape(), axes.data())) {
                return run_part(program.outputs[0], chosen, reduce_, mode_);
            }
        }
        return compute_and_record();
    }

    /// Runs the program up to instruction `root`, after the `chosen` parts of it.
    [[gnu::noinline]] Handle run_part(std::uint32_t root, std::uint64_t chosen,
                                      const Reduce<T>* reduce, RunMode mode) const {
        const OwnedCode& part = part_of(kernels_->code(), root, chosen);
        if (part.origins.size() > max_statement_operands) {  // only a derivative can have so many
            return run_part(root, 0, reduce, mode);
        }
        const auto count = static_cast<std::uint32_t>(operands_.slots().size());
        const RunMode inner = mode == RunMode::value_only ? mode : RunMode::normal;
        Operands<max_statement_operands> operands;
        for (const std::uint32_t origin : part.origins) {
            origin < count
                ? operands.push("", operands_.slots()[origin])
                : operands.push("", subexpression(run_part(origin - count, 0, nullptr, inner)));
        }
        return Statement(interpreted({kernels_, &part}, operands), operands, reduce, mode)
            .compute_and_record();
    }

    Handle compute_and_record() {
        const bool recorded = records(*kernels_, operands_, mode_);
        const bool defers = recorded && can_defer();
        ArrayRef mapped = recorded && !defers && is_worth_keeping() ? map() : ArrayRef();
        Handle result{reduce_ != nullptr ? reduce(defers, mapped.get()) : mapped ? mapped : map()};
        if (modes().detecting && Backend<Device>::template has_nan<T>(*result.value)) {
            blame_nan();
        }
        if (recorded) {
            result.node = record(result.value, defers, std::move(mapped));
            operands_.move_to(*result.node);
            trim(result.node->inputs, defers);
        }
        return result;
    }

    /// Lets go of the values that backward has no use for, such as both of `a + b`; it reads 0 in
    /// their place. A small part of an array that is being updated is copied, to free the rest.
    void trim(std::span<Slot> slots, bool deferred) const {
        const bool computes_again = deferred || modes().detecting ||
                                    (reduce_ != nullptr && reduce_->reducer->vjp != nullptr);
        std::uint64_t read = IsCuda<Device> || size_ <= max_tile || computes_again
                                 ? ~std::uint64_t{0}
                                 : read_by_backward(kernels_->code(), variables_among(slots));
        for (Slot& slot : slots) {
            if ((std::exchange(read, read >> 1) & 1) == 0 && slot.value != nullptr) {
                Array::release(std::exchange(slot.value, nullptr));
            } else if (slot.value != nullptr && is_part_of_version(*slot.value)) {
                Array::release(std::exchange(slot.value, clone<T, Device>(*slot.value).leak()));
            }
        }
    }

    /// Backward computes a sum's value in passing, which saves the forward pass.
    bool can_defer() const {
        if (reduce_ == nullptr || reduce_->reducer->vjp != nullptr || modes().detecting ||
            tracer() != nullptr) {
            return false;
        }
        const auto borrows = [](const Slot& slot) {
            return slot.value != nullptr && slot.value->is_borrowed();
        };
        return mode_ == RunMode::with_backward ||
               (mode_ == RunMode::into_var && reduce_->shape.rank() == 0 &&
                std::none_of(operands_.slots().begin(), operands_.slots().end(), borrows));
    }

    /// Reading a result that is still in cache costs less than its last op does. The node must also
    /// hold an operand of that size which few others share, so that memory grows by a small factor.
    bool is_worth_keeping() const {
        const auto is_whole = [&](const Slot& slot) {
            return slot.value != nullptr && slot.value->size() == size_ &&
                   (slot.value->owner != nullptr ? slot.value->owner : slot.value)->owners() <= 8;
        };
        return !IsCuda<Device> && kernels_->packs.can_recall && size_ >= least_kept &&
               size_ <= most_kept<T> && (reduce_ == nullptr || reduce_->reducer->vjp == nullptr) &&
               std::any_of(operands_.slots().begin(), operands_.slots().end(), is_whole);
    }

    ArrayRef map() const {
        const Shape& shape = operands_.shape();
        if (!IsCuda<Device> && shape.empty() && kernels_->scalar.forward != nullptr) {
            return scalar_value(*kernels_, operands_);
        }
        ArrayRef result = mode_ == RunMode::in_place ? ArrayRef::share(operands_.slots()[0].value)
                                                     : allocate<T, Device>("expression", shape);
        const Sources<T> sources(operands_.slots());
        Backend<Device>::run(
            Pass<T>{&kernels_->packs, &shape, size_, sources.all(), target_of<T>(*result)});
        return result;
    }

    /// `mapped` is the elementwise result, if that is at hand.
    [[gnu::noinline]] ArrayRef reduce(bool deferred, const Array* mapped) const {
        ArrayRef result = allocate<T, Device>(reduce_->reducer->name, reduce_->shape);
        if (!deferred) {
            const Sources<T> sources(mapped != nullptr ? std::span<Slot>() : operands_.slots(),
                                     mapped);
            const Kernels<T>& body =
                mapped != nullptr ? kernels_of<T, Operand<Kind::data>> : *kernels_;
            reduce_->template compute<Device>(
                {&body.packs, &operands_.shape(), size_, sources.all()}, *result);
        }
        return result;
    }

    NodeRef record(const ArrayRef& value, bool deferred, ArrayRef mapped) const {
        const std::size_t count = operands_.slots().size();
        if (reduce_ == nullptr) {
            auto node = Node::make<StatementNode<T, Device>>(count, kernels_, operands_.shape());
            node->mapped = std::move(mapped);
            return upcast(std::move(node));
        }
        auto node =
            Node::make<ReductionNode<T, Device>>(count, kernels_, operands_.shape(), *reduce_);
        if (deferred || reduce_->reducer->vjp != nullptr) {
            node->result = value;
        }
        node->mapped = std::move(mapped);
        node->pending.store(deferred, std::memory_order_relaxed);
        return upcast(std::move(node));
    }

    [[noreturn, gnu::cold]] void blame_nan() const {
        if constexpr (!IsCuda<Device>) {
            blame_nan_in(kernels_->packs, operands_.shape(), Sources<T>(operands_.slots()).all());
        }
        fail<NumericError>({reduce_ != nullptr ? reduce_->reducer->name : kernels_->code().name(),
                            ": its result holds a NaN"});
    }

    KernelsRef<T> kernels_;
    OperandList& operands_;
    const Reduce<T>* reduce_;
    RunMode mode_;
    Index size_;
};

template <class T, class Device>
[[gnu::noinline]] Handle run_statement(const Kernels<T>& kernels, OperandList& operands,
                                       const Reduce<T>* reduce, RunMode mode) {
    return Statement<T, Device>::run(kernels, operands, reduce, mode);
}

/// The same where operands may be pending sums. They stay so if the statement `is_affine`.
template <class T, class Device>
[[gnu::noinline]] Handle run_on_sums(const Kernels<T>& kernels, OperandList& operands,
                                     bool is_affine, RunMode mode) {
    return Statement<T, Device>::run_on_sums(kernels, operands, is_affine, mode);
}

/// The same for code that has no compiled loops.
template <class T, class Device>
[[gnu::noinline]] Handle interpret(CodeRef code, OperandList& operands, const Reduce<T>* reduce,
                                   RunMode mode) {
    return Statement<T, Device>::interpret(std::move(code), operands, reduce, mode);
}

XGRAD_REALS_COMPILED_ONCE(ENGINE, run_statement)
XGRAD_REALS_COMPILED_ONCE(ENGINE, run_on_sums)
XGRAD_REALS_COMPILED_ONCE(ENGINE, interpret)

}}  // namespace xg::detail::XGRAD_ISA
