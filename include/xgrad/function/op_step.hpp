// The step that runs an array op.
#pragma once

#include <xgrad/function/graph.hpp>
#include <xgrad/function/planned/op.hpp>
#include <xgrad/graph/apply.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
class OpAction final : public Action {
public:
    explicit OpAction(std::shared_ptr<const Op<T, Device>> op) : op_(std::move(op)) {}

    Shape output_shape(std::span<const Type> inputs, std::size_t output) const override {
        // A file may give a user's op fewer inputs than it takes for granted. It then reads spare
        // scalar shapes, and not foreign memory.
        constexpr std::size_t spare = 16;
        std::vector<Shape> shapes(inputs.size() + spare);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (inputs[i].dtype != Dtype::int64) {
                require_dtype(op_->name(), i, dtype_of<T>, inputs[i].dtype);
            }
            shapes[i] = inputs[i].shape;
        }
        return op_->output_shape({shapes.data(), inputs.size()}, output);
    }

    void run(std::span<Handle> inputs, std::span<Handle> outputs) const override {
        run_op<T, Device>(op_, inputs, outputs);
    }

    void plan(Planner& planner, std::span<const Planned> inputs, std::span<const Shape> shapes,
              std::vector<Planned>& values) const override {
        if constexpr (IsCpu<Device>) {
            std::ranges::copy(OpPlanner<T>(planner, op_, inputs, shapes).plan(),
                              std::back_inserter(values));
        }
    }

private:
    std::shared_ptr<const Op<T, Device>> op_;
};

template <class T, class Device>
Step op_step(const std::shared_ptr<const Op<T, Device>>& op, std::size_t outputs) {
    const bool built_in = as_built_in(*op) != nullptr;
    return {.op = join({built_in ? "" : custom_prefix, op->name()}),
            .dtype = dtype_of<T>,
            .outputs = outputs,
            .state = op->state(),
            .action = std::make_shared<OpAction<T, Device>>(op)};
}

}}  // namespace xg::detail::XGRAD_ISA
