// The steps that take at most one array: constants, views, and the ops that are no `Op`.
#pragma once

#include <xgrad/function/graph.hpp>
#include <xgrad/function/planned/moves.hpp>
#include <xgrad/ops/cast.hpp>
#include <xgrad/ops/shape.hpp>
#include <xgrad/ops/sort.hpp>
#include <xgrad/seq/offsets.hpp>

#include <functional>

namespace xg::detail { inline namespace XGRAD_ISA {

class ConstantAction final : public Action {
public:
    explicit ConstantAction(ArrayRef value) : value_(std::move(value)) {}

    Shape output_shape(std::span<const Type> inputs, std::size_t output) const override {
        if (!inputs.empty() || output > 0) {
            fail<ShapeError>({"constant: takes no input and has one output"});
        }
        return value_->shape();
    }

    void run(std::span<Handle> /*inputs*/, std::span<Handle> outputs) const override {
        outputs[0] = {value_};
    }

    void plan(Planner& planner, std::span<const Planned> /*inputs*/,
              std::span<const Shape> /*shapes*/, std::vector<Planned>& values) const override {
        values.push_back(planner.constant(value_));
    }

private:
    ArrayRef value_;
};

/// `value` is in host memory. Indices stay there, since they may be offsets.
template <class Device>
Step constant_step(const ArrayRef& value) {
    const ArrayRef placed = with_type(value->dtype, [&]<class T>(T /*type*/) {
        return Floating<T> ? on_device<T, Device>(*value) : value;
    });
    return {.op = "constant",
            .dtype = value->dtype,
            .constant = value,
            .action = std::make_shared<ConstantAction>(placed)};
}

/// A view by name: how many integers it takes, and the layout that it makes of them.
struct ViewKind {
    static constexpr std::size_t any_count = max_rank + 1;

    const char* op;
    std::size_t count;
    Layout (*arrange)(const Layout& base, const Shape& arguments);
};

inline constexpr std::array view_kinds{
    ViewKind{"index", 1,
             [](const Layout& base, const Shape& a) { return subscript_layout(base, a[0]); }},
    ViewKind{"squeeze", 1,
             [](const Layout& base, const Shape& a) { return squeeze_layout(base, a[0]); }},
    ViewKind{"expand_dims", 1,
             [](const Layout& base, const Shape& a) { return expand_layout(base, a[0]); }},
    ViewKind{"slice", 4,
             [](const Layout& base, const Shape& a) {
                 return slice_layout(base, Slicing{a[0], a[1], a[2], a[3]});
             }},
    ViewKind{"broadcast_to", ViewKind::any_count, broadcast_to_layout},
    ViewKind{"reshape", ViewKind::any_count,
             [](const Layout& base, const Shape& a) { return dense_layout(infer_shape(base, a)); }},
    ViewKind{"transpose", ViewKind::any_count,
             [](const Layout& base, const Shape& a) {
                 return a.empty() ? reverse_layout(base)
                                  : permute_layout(base, Axes(std::span<const Index>(a)));
             }},
};

template <class Device>
class UnaryAction final : public Action {
public:
    /// `FormatError` if there is no such op, or it takes other arguments.
    explicit UnaryAction(const Step& step) : op_(step.op), dtype_(step.dtype) {
        if (step.state.contains("arguments")) {
            arguments_ = step.state.get<std::vector<Index>>("arguments");
        }
        for (const ViewKind& kind : view_kinds) {
            view_ = op_ == kind.op ? &kind : view_;
        }
        if (view_ == nullptr && !ranks() && op_ != "seq.frame" && op_ != "cast" &&
            op_ != "detach" && !fills()) {
            fail<FormatError>({"the op '", op_, "' is unknown to xgrad " XGRAD_VERSION});
        }
        const std::size_t count = view_ != nullptr ? view_->count : Ranking::argument_count(op_);
        if (count != ViewKind::any_count && count != arguments_.size()) {
            fail<FormatError>({op_, " takes ", count, " arguments, got ", arguments_});
        }
    }

    Shape output_shape(std::span<const Type> inputs, std::size_t output) const override {
        if (inputs.size() != 1 || output > 0) {
            fail<ShapeError>({op_, ": takes one input and has one output"});
        }
        const auto& [dtype, shape] = inputs[0];
        if (ranks()) {
            if (dtype_ != Dtype::int64) {
                fail<ShapeError>({op_, ": its output must be int64"});
            }
            return Ranking(op_, arguments_, shape).shape();
        }
        if (op_ != "cast") {
            require_dtype(op_, 0, dtype_, dtype);
        }
        if (op_ == "seq.frame") {  // as if every sequence had one row
            require_dtype(op_, 0, Dtype::int64, dtype);
            return {sequence_count(op_, shape), 1, 0};
        }
        return view_ != nullptr ? view_->arrange(dense_layout(shape), arguments_).shape : shape;
    }

    void run(std::span<Handle> inputs, std::span<Handle> outputs) const override {
        outputs[0] = with_type(inputs[0].value->dtype, [&]<class T>(T /*type*/) {
            return apply_to<T>(std::move(inputs[0]));
        });
    }

    void plan(Planner& planner, std::span<const Planned> inputs, std::span<const Shape> shapes,
              std::vector<Planned>& values) const override {
        if constexpr (IsCpu<Device>) {
            values.push_back(with_type(inputs[0].dtype, [&]<class T>(T /*type*/) {
                return plan_on<T>(planner, inputs[0], shapes[0]);
            }));
        }
    }

private:
    template <class T>
    Planned plan_on(Planner& planner, const Planned& x, const Shape& shape) const {
        if (view_ != nullptr) {
            return plan_view<T>(
                planner, op_ == "reshape" ? made_dense<T>(planner, x) : x,
                [&](const Layout& base) { return view_->arrange(base, arguments_); });
        }
        if (op_ == "cast") {
            return with_type(dtype_,
                             [&]<class To>(To /*type*/) { return plan_cast<T, To>(planner, x); });
        }
        const Planned detached{x.dtype, x.value};
        if (ranks()) {
            return plan_move<T, Index>(planner, made_dense<T>(planner, detached), shape,
                                       Ranking(op_, arguments_, x.shape()));
        }
        return fills() ? planner.constant(filled<T, Cpu>(op_, shape, op_ == "ones_like" ? 1 : 0))
                       : detached;
    }

    bool ranks() const { return Ranking::argument_count(op_) > 0; }
    bool fills() const { return op_ == "zeros_like" || op_ == "ones_like"; }

    template <class T>
    Handle apply_to(Handle x) const {
        if constexpr (!Floating<T>) {
            if (op_ == "seq.frame") {
                return handle_of(frame_of(wrap<Indices>({on_host<T, Device>(*x.value)})));
            }
            x.value = on_device<T, Device>(*x.value);
        }
        if (op_ == "reshape") {
            return reshape_handle<T, Device>(std::move(x), arguments_);
        }
        if (view_ != nullptr) {
            return view_of<T, Device>(view_->op, arguments_, std::move(x), [&](const Layout& base) {
                return view_->arrange(base, arguments_);
            });
        }
        if (op_ == "cast") {
            return with_type(dtype_,
                             [&]<class To>(To /*type*/) { return cast_handle<To, T, Device>(x); });
        }
        const auto value = wrap<Tensor<T, Device>>(std::move(x));

        if (ranks()) {
            return handle_of(ranked(op_, value, arguments_));
        }
        return handle_of(fills() ? filled_like(op_, value, op_ == "ones_like" ? 1 : 0) : value);
    }

    std::string op_;
    Dtype dtype_;
    Shape arguments_;
    const ViewKind* view_ = nullptr;
};

template <class Device>
Step unary_step(std::string_view op, Dtype dtype, std::span<const Index> arguments) {
    Step step{std::string(op), dtype};
    if (!arguments.empty()) {
        step.state.set("arguments", std::vector(arguments.begin(), arguments.end()));
    }
    step.action = std::make_shared<UnaryAction<Device>>(step);
    return step;
}

}}  // namespace xg::detail::XGRAD_ISA
