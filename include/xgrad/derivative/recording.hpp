// Recording: one call of a function, whose graph is then swept as often as needed.
#pragma once

#include <xgrad/graph/backward.hpp>

#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The products of many seeds with the Jacobian of `y` by `x`. The graph is planned once.
template <class T, class Device>
class Pullback {
public:
    Pullback(std::string_view op, Handle y, Handle x) : y_(std::move(y)), x_(std::move(x)) {
        if (y_.node) {
            sweep_.emplace(op, *y_.node,
                           Goal{Goal::Kind::targets, {&target_, 1}, target_->lineage.scope});
        }
    }
    Pullback(const Pullback&) = delete;
    Pullback& operator=(const Pullback&) = delete;
    ~Pullback() = default;

    Tensor<T, Device> operator()(const Tensor<T, Device>& seed) {
        if (!sweep_ || !sweep_->reaches_goal()) {
            return zeros<T, Device>(target_->shape);
        }
        sweep_->reset();
        run_sweep<T, Device>(*sweep_, Access::array(seed));
        return Access::make<Tensor<T, Device>>(sweep_->template gradient_of<T, Device>(*target_));
    }

private:
    Handle y_;
    Handle x_;
    Node* target_ = x_.node.get();
    std::optional<Sweep> sweep_;
};

/// A call of f on a new leaf. The nodes that f only captured lie outside its scope.
template <class T, class Device = Cpu>
class Recording {
public:
    /// `order` is that of the derivatives that will be taken.
    template <class F>
    Recording(std::string_view op, F& f, const Tensor<T, Device>& x, int order) : op_(op) {
        const std::uint64_t scope = tracer() == nullptr ? new_scope() : modes().scope;
        const Override<Modes> recording(modes(), {true, modes().detecting, scope});
        leaf_ = Var<T, Device>(x);
        Access::parts(leaf_).node->lineage.order = static_cast<std::uint32_t>(order);
        using Result = std::invoke_result_t<F&, const Var<T, Device>&>;
        static_assert(OfType<Result, T>,
                      "f must return the element type that it takes: use xg::cast<T>(x)");
        root_ = as_var<Common<Var<T, Device>>>(f(std::as_const(leaf_)));
    }

    std::string_view op() const { return op_; }
    const Shape& input_shape() const { return leaf_.shape(); }
    const Shape& output_shape() const { return root_.shape(); }
    Tensor<T, Device> value() const { return root_.value(); }

    Handle input() const { return handle_of(leaf_); }
    /// Its value may be pending.
    Handle output() const { return capture_root(root_); }

    Pullback<T, Device> pullback() const { return {op_, output(), input()}; }

    /// That of a scalar.
    Tensor<T, Device> seed() const {
        return Access::make<Tensor<T, Device>>(
            unit_seed<T, Device>(op_, output_shape(), "use jacobian"));
    }
    Tensor<T, Device> gradient() const { return pullback()(seed()); }

private:
    std::string_view op_;
    Var<T, Device> leaf_;
    Var<T, Device> root_;
};

inline void require_untraced_call(std::string_view op) {
    require_no_tracer(
        op, "use create_graph, or trace the function alone and differentiate the Function");
}

}}  // namespace xg::detail::XGRAD_ISA
