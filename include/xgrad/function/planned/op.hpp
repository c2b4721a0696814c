// The tasks of an array op, and the contexts through which its kernels see them.
#pragma once

#include <xgrad/function/planned/moves.hpp>
#include <xgrad/graph/op_context.hpp>

#include <set>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One call of an op, but for its pointers.
template <class T>
struct PlannedOp {
    /// An input or an output. Its pins are `none` where the task has no use for them.
    struct Argument {
        Dtype dtype;
        Layout layout;
        Layout gradient_layout;
        bool needs_gradient;
        Pin value = Region::none;
        Pin gradient = Region::none;
    };

    std::shared_ptr<const Op<T>> op;
    std::size_t number;  // among the plan's ops
    std::vector<Argument> inputs{};
    std::vector<Argument> outputs{};
};

template <class Interface, class T>
class PlannedContext : public Interface {
public:
    PlannedContext(const PlannedOp<T>& call, const Workspace& space) : call_(call), space_(space) {}

    std::size_t input_count() const final { return call_.inputs.size(); }
    const Shape& input_shape(std::size_t i) const final { return in(i).layout.shape; }
    ArrayView<const T> input(std::size_t i) const final { return view<const T>(in(i), "input", i); }

    ArrayView<const std::int64_t> indices(std::size_t i) const final {
        return view<const std::int64_t>(in(i), "input", i);
    }

    bool needs(std::size_t i) const final { return in(i).needs_gradient; }
    ArrayView<T> scratch(const Shape& shape) const final {
        return hold(scratch_, "scratch", shape);
    }

protected:
    using Argument = typename PlannedOp<T>::Argument;

    ~PlannedContext() = default;

    const Argument& in(std::size_t i) const { return item_of(*call_.op, call_.inputs, i, "input"); }
    const Argument& out(std::size_t k) const {
        return item_of(*call_.op, call_.outputs, k, "output");
    }

    template <class V>
    ArrayView<V> view(const Argument& argument, const char* what, std::size_t i) const {
        require_kept<V>(*call_.op, argument.value != Region::none ? &argument.dtype : nullptr, what,
                        i);
        return {space_.template at<V>(argument.value), argument.layout};
    }

    static ArrayView<T> hold(PoolVector<ArrayRef>& holder, const char* what, const Shape& shape) {
        const ArrayRef& array = holder.emplace_back(allocate<T, Cpu>(what, shape));
        return {array->data<T>(), array->layout};
    }

    const PlannedOp<T>& call_;
    const Workspace& space_;
    mutable PoolVector<ArrayRef> scratch_;
};

template <class T>
class PlannedForward final : public PlannedContext<Forward<T>, T> {
public:
    using PlannedForward::PlannedContext::PlannedContext;

    ArrayView<T> save(const Shape& shape) const override {
        PoolVector<ArrayRef>* const saved = this->space_.saved;
        return this->hold(saved != nullptr ? saved[this->call_.number] : this->scratch_, "save",
                          shape);
    }

private:
    ArrayView<T> output_at(std::size_t k) const override {
        return this->template view<T>(this->out(k), "output", k);
    }
};

template <class T>
class PlannedBackward final : public PlannedContext<Backward<T>, T> {
public:
    using PlannedBackward::PlannedContext::PlannedContext;

    ArrayView<T> input_grad(std::size_t i) const override {
        const auto& x = this->in(i);
        if (x.needs_gradient) {
            return {this->space_.template at<T>(x.gradient), x.gradient_layout};
        }
        const ArrayView<T> discarded = this->scratch(x.layout.shape);
        fill(discarded.data(), x.layout.size, T{0});
        return discarded;
    }

    void add_to_grad_rows(std::size_t i, std::span<const std::int64_t> rows,
                          const T* values) const override {
        require_rows(*this->call_.op, i, this->input_shape(i), rows);
        const ArrayView<T> table = input_grad(i);
        IndexedRows<T>(layout_of_view(table), 0, rows).add_to(table.data(), values);
    }

    ArrayView<const T> saved(std::size_t j) const override {
        const ArrayRef& array =
            item_of(*this->call_.op, this->space_.saved[this->call_.number], j, "saved array");
        return {array->data<const T>(), array->layout};
    }

    void give(BuiltIn /*key*/, std::size_t i, ArrayRef gradient) const override {
        add_to_view(*gradient, input_grad(i));
    }

private:
    ArrayView<const T> output_at(std::size_t k) const override {
        return this->template view<const T>(this->out(k), "output", k);
    }

    ArrayView<const T> output_grad_at(std::size_t k) const override {
        return {this->space_.template at<const T>(this->out(k).gradient), this->out(k).layout};
    }

    [[gnu::cold]] void run_vjp() const override {
        const auto borrow = [&](const auto& argument, Pin pin) -> Handle {
            return {pin == Region::none
                        ? ArrayRef()
                        : borrowed_array(argument.layout, this->space_.table[pin], argument.dtype)};
        };
        PoolVector<Shape> shapes;
        VjpCall rule{this->call_.op->name(), {}};
        for (const auto& x : this->call_.inputs) {
            shapes.push_back(x.layout.shape);
            rule.inputs.push_back(borrow(x, x.value));
            rule.needed.push_back(x.needs_gradient);
        }
        for (const auto& y : this->call_.outputs) {
            rule.outputs.push_back(borrow(y, y.value));
            rule.output_grads.push_back(borrow(y, y.gradient));
        }
        rule.shapes = shapes;
        give_terms(*this->call_.op, rule, *this);
    }
};

template <class T>
class OpPlanner {
public:
    /// Makes the inputs such as the op takes them, and the outputs, of the given shapes.
    OpPlanner(Planner& planner, std::shared_ptr<const Op<T>> op, std::span<const Planned> inputs,
              std::span<const Shape> results)
        : planner_(&planner), op_(std::move(op)), number_(planner.next_op()) {
        std::vector<Shape> shapes;
        for (const Planned& x : inputs) {
            shapes.push_back(x.shape());
        }
        std::set<std::uint32_t> gradients;
        for (const Planned& x : inputs) {
            const std::size_t i = x_.size();
            const bool strided = takes_strided(*op_, i, shapes);
            const auto suits = [&](const Layout& layout) {
                return layout.dense || strided ||
                       (op_->takes_matrix(i) && is_matrix_layout(layout));
            };
            const Layout& sink = x.gradient.layout;
            Planned taken = x;
            if (x.dtype == Dtype::int64 && Floating<T> ? !x.value.layout.dense
                                                       : !suits(x.value.layout)) {
                taken = x.dtype == Dtype::int64 ? with_own_value<Index>(planner, x)
                                                : with_own_value<T>(planner, x);
            }
            // The library's linear ops add to one gradient at a time, so those may overlap.
            const bool overlaps = !gradients.insert(x.gradient.buffer).second &&
                                  !(as_built_in(*op_) != nullptr && op_->is_linear());
            if (x.gradient &&
                (!suits(sink) || distinct_layout(sink).size < sink.size || overlaps)) {
                taken = with_own_gradient<T>(planner, taken);
            }
            x_.push_back(taken);
        }
        const bool records = Floating<T> && std::ranges::any_of(x_, [](const Planned& x) {
                                 return static_cast<bool>(x.gradient);
                             });
        for (const Shape& shape : results) {
            y_.push_back(planner.make(dtype_of<T>, shape, records));
        }
    }

    std::vector<Planned> plan() && {
        add_forward();
        std::vector<Planned> outputs = y_;
        if constexpr (Floating<T>) {
            Planner& planner = *planner_;
            planner.on_return([self = std::move(*this)] { self.add_backward(); });
        }
        return outputs;
    }

private:
    PlannedOp<T> call() const {
        PlannedOp<T> planned{op_, number_};
        const auto argument_of = [](const Planned& x) {
            typename PlannedOp<T>::Argument argument{x.dtype, x.value.layout, x.gradient.layout,
                                                     static_cast<bool>(x.gradient)};
            argument.layout.offset = argument.gradient_layout.offset = 0;
            return argument;
        };
        std::ranges::transform(x_, std::back_inserter(planned.inputs), argument_of);
        std::ranges::transform(y_, std::back_inserter(planned.outputs), argument_of);
        return planned;
    }

    void add_forward() const {
        Planner& planner = *planner_;
        const Planner::Time time = planner.next_forward();
        PlannedOp<T> planned = call();
        bool shares_first = false;
        for (std::size_t i = 0; i < x_.size(); ++i) {
            planned.inputs[i].value = planner.pin(x_[i].value, time);
            planner.need_early(x_[i].value);
            shares_first = shares_first || (i > 0 && x_[i].value.buffer == x_[0].value.buffer);
        }
        for (std::size_t k = 0; k < y_.size(); ++k) {
            planned.outputs[k].value = planner.pin(y_[k].value, time);
        }
        if (is_update(*op_)) {
            planner.update(y_[0].value, shares_first ? Region{} : x_[0].value);
        }
        planner.set_forward(time, [planned = std::move(planned),
                                   clears = !overwrites(*op_)](const Workspace& space) {
            for (std::size_t k = 0; clears && k < planned.outputs.size(); ++k) {
                fill(space.at<T>(planned.outputs[k].value), planned.outputs[k].layout.size, T{0});
            }
            if (space.saved != nullptr) {
                space.saved[planned.number].clear();
            }
            planned.op->forward(PlannedForward<T>(planned, space));
        });
    }

    void add_backward() const {
        Planner& planner = *planner_;
        if (std::ranges::none_of(
                y_, [&](const Planned& y) { return planner.is_reached(y.gradient); })) {
            return;
        }
        const bool updates = is_update(*op_);
        for (const Planned& y : y_) {
            planner.close(y.gradient);
        }
        for (std::size_t i = updates ? 1 : 0; i < x_.size(); ++i) {
            if (x_[i].gradient) {
                planner.open(x_[i].gradient);
            }
        }
        const Planner::Time now = planner.now();
        PlannedOp<T> planned = call();
        for (std::size_t i = 0; i < x_.size(); ++i) {
            if (x_[i].dtype == Dtype::int64 || op_->keeps_input(i)) {
                planned.inputs[i].value = planner.pin(x_[i].value, now);
            }
            if (x_[i].gradient && !(updates && i == 0)) {
                planned.inputs[i].gradient = planner.pin(x_[i].gradient, now);
            }
        }
        for (std::size_t k = 0; k < y_.size(); ++k) {
            if (op_->keeps_output(k)) {
                planned.outputs[k].value = planner.pin(y_[k].value, now);
            }
            planned.outputs[k].gradient = planner.pin(y_[k].gradient, now);
        }
        const bool hands_over = updates && x_[0].gradient;
        planner.add_backward([planned = std::move(planned), hands_over](const Workspace& space) {
            planned.op->backward(PlannedBackward<T>(planned, space));
            if (hands_over) {
                const auto& y = planned.outputs[0];
                as_built_in(*planned.op)->clear_replaced({space.at<T>(y.gradient), y.layout});
            }
        });
        if (hands_over) {
            planner.hand_over<T>(y_[0].gradient, x_[0].gradient);
        }
    }

    Planner* planner_;
    std::shared_ptr<const Op<T>> op_;
    std::size_t number_;
    std::vector<Planned> x_;
    std::vector<Planned> y_;
};

}}  // namespace xg::detail::XGRAD_ISA
