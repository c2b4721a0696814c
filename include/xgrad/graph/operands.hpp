// The operands of a statement: snapshots of their values and nodes, and their joint shape.
#pragma once

#include <xgrad/backend/cpu/pass.hpp>
#include <xgrad/graph/node.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The part of `Operands` that does not depend on their number, and so is compiled once.
class OperandList {
public:
    OperandList(const OperandList&) = delete;
    OperandList& operator=(const OperandList&) = delete;

    std::span<Slot> slots() const { return {slots_, count_}; }

    /// The shape that all operands broadcast to.
    const Shape& shape() const { return *shape_; }

    void push(double number) { slots_[count_++] = {nullptr, nullptr, number}; }

    /// Appends an array. `ShapeError`, naming `op`, if it does not broadcast with the others.
    [[gnu::noinline]] void push(std::string_view op, Handle handle) {
        widen(op, handle.value->shape(), false);
        slots_[count_++] = std::move(handle).into_slot();
    }

    /// Appends copies of another list's slots.
    [[gnu::noinline]] void push(std::string_view op, const OperandList& other) {
        other.require_intact();
        widen(op, other.shape(), other.joint_ != nullptr);
        for (const Slot& slot : other.slots()) {
            slots_[count_++] = share(slot);
        }
    }

    /// Moves another list's slots to the end of this one.
    [[gnu::noinline]] void push(std::string_view op, OperandList&& other) {
        if (other.count_ == 0 || other.joint_ != nullptr ||
            (shape_->rank() > 0 && other.shape_->rank() > 0 && shape_ != other.shape_)) {
            push_widening(op, other);
            return;
        }
        shape_ = shape_->rank() == 0 ? other.shape_ : shape_;
        append(other);
    }

    void require_intact() const {
        if (count_ == 0) {
            fail<GraphError>({"an expression was used after it was moved from"});
        }
    }

    /// Appends a copy of one slot.
    void push(std::string_view op, const Slot& slot) {
        if (slot.value != nullptr) {
            widen(op, slot.value->shape(), false);
        }
        slots_[count_++] = share(slot);
    }

    /// Hands the slots over to a node.
    void move_to(Node& node) {
        Slot* to = node.inputs.data();
        for (const volatile Slot& slot : slots()) {  // as in `copy`
            Node* const input = slot.node;
            *to++ = {slot.value, input, slot.number};
            if (input != nullptr) {
                node.lineage.inherit(input->lineage);
            }
        }
        forget();
    }

    [[gnu::noinline]] void clear() noexcept {
        Node::release_slots(slots());
        forget();
    }

protected:
    explicit OperandList(Slot* storage) : slots_(storage) {}
    ~OperandList() {
        if (count_ > 0) {
            clear();
        }
    }

    /// Takes over all of another list, which cannot fail.
    [[gnu::noinline]] void take(OperandList& other) noexcept {
        count_ = std::exchange(other.count_, 0);
        shape_ = std::exchange(other.shape_, &scalar_shape);
        joint_ = std::exchange(other.joint_, nullptr);
        copy({other.slots_, count_}, slots_);
    }

private:
    /// Field by field: a wide load of what narrow stores have just written would stall.
    static void copy(std::span<const Slot> from, Slot* to) {
        for (const volatile Slot& slot : from) {
            to->value = slot.value;
            to->node = slot.node;
            to->number = slot.number;
            ++to;
        }
    }

    void append(OperandList& other) {
        const std::size_t count = std::exchange(other.count_, 0);
        other.shape_ = &scalar_shape;
        copy({other.slots_, count}, slots_ + std::exchange(count_, count_ + count));
    }

    [[gnu::noinline]] void push_widening(std::string_view op, OperandList& other) {
        other.require_intact();
        if (shape_->rank() == 0) {
            shape_ = other.shape_;
            joint_ = std::exchange(other.joint_, nullptr);
        } else {
            widen(op, other.shape(), other.joint_ != nullptr);
        }
        append(other);
        other.forget();
    }

    static Slot share(const Slot& slot) {
        ArrayRef::share(slot.value).leak();
        NodeRef::share(slot.node).leak();
        return slot;
    }

    void forget() {
        count_ = 0;
        shape_ = &scalar_shape;
        if (joint_ != nullptr) {
            Array::release(std::exchange(joint_, nullptr));
        }
    }

    /// `shape` outlives this list unless it is `transient`.
    void widen(std::string_view op, const Shape& shape, bool transient) {
        if (shape.rank() == 0) {
            return;
        }
        if (shape_->rank() == 0 && !transient) {
            shape_ = &shape;
        } else if (&shape != shape_) {
            broadcast(op, shape, transient);
        }
    }

    [[gnu::noinline]] void broadcast(std::string_view op, const Shape& shape, bool transient) {
        if (shape == *shape_ || broadcasts_to(shape, *shape_)) {
            return;
        }
        if (!transient && broadcasts_to(*shape_, shape)) {
            shape_ = &shape;
            return;
        }
        ArrayRef joint =
            make_header(dense_layout(broadcast_shapes(op, *shape_, shape)), nullptr, {});
        shape_ = &joint->shape();
        Array::release(std::exchange(joint_, joint.leak()));
    }

    Slot* slots_;
    std::size_t count_ = 0;
    const Shape* shape_ = &scalar_shape;  // an operand's if one is large enough, else `joint_`'s
    Array* joint_ = nullptr;
};

template <std::size_t capacity>
struct SlotStorage {
    std::array<Slot, capacity> storage;
};

template <std::size_t capacity>
class Operands : private SlotStorage<capacity>, public OperandList {
public:
    Operands() : OperandList(this->storage.data()) {}
    Operands(Operands&& other) noexcept : Operands() { take(other); }
    Operands(const Operands& other) : Operands() { push("expression", other); }
    Operands& operator=(const Operands&) = delete;
    ~Operands() = default;
};

/// Slots, and perhaps one more array, as the inputs of a pass.
template <class T>
class Sources {
public:
    explicit Sources(std::span<const Slot> slots, const Array* more = nullptr)
        : count_(slots.size()) {
        for (std::size_t i = 0; i < count_; ++i) {
            numbers_[i] = static_cast<T>(slots[i].number);
            sources_[i] = slots[i].value != nullptr ? source_of<T>(*slots[i].value)
                                                    : Source<T>{&numbers_[i], &scalar_layout};
        }
        if (more != nullptr) {
            sources_[count_++] = source_of<T>(*more);
        }
    }
    Sources(const Sources&) = delete;
    Sources& operator=(const Sources&) = delete;
    ~Sources() = default;

    std::span<const Source<T>> all() const { return {sources_.data(), count_}; }

private:
    std::size_t count_;
    std::array<Source<T>, max_pass_operands> sources_;
    std::array<T, max_pass_operands> numbers_;
};

/// Slots of rank 0, as a scalar loop takes them.
template <class T>
class ScalarSources {
public:
    explicit ScalarSources(std::span<const Slot> slots) {
        std::size_t i = 0;
        for (const Slot& slot : slots) {
            values_[i] =
                slot.value != nullptr ? *slot.value->data<T>() : static_cast<T>(slot.number);
            pointers_[i] = &values_[i];
            ++i;
        }
    }
    ScalarSources(const ScalarSources&) = delete;
    ScalarSources& operator=(const ScalarSources&) = delete;
    ~ScalarSources() = default;

    const T* const* all() const { return pointers_.data(); }

private:
    std::array<const T*, max_pass_operands> pointers_;
    std::array<T, max_pass_operands> values_;
};

}}  // namespace xg::detail::XGRAD_ISA
