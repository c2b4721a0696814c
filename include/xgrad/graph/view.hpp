// Views in the graph: no copy forward, and a gradient that lands in the base's.
#pragma once

#include <xgrad/graph/sweep.hpp>
#include <xgrad/graph/tracer.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
class ViewNode final : public View {
public:
    using View::View;

    Type type() const override { return {Type::view, dtype_of<T>}; }

    void backward(Sweep& sweep, const Array& gradient) override {
        sweep.pass_through<T, Device>(gradient);
    }
};

template <class T, class Device>
[[gnu::noinline]] NodeRef record_view(const char* op, const Layout& map, NodeRef base) {
    auto node = Node::make<ViewNode<T, Device>>(1, op, map);
    node->set_input(0, base.leak());
    return upcast(std::move(node));
}

/// A view of `base`. `arrange` turns a layout of the base's shape into the view's; it is applied
/// to the value's layout and to the gradient's, which is row-major. A trace records `op` and its
/// `arguments`, as applied to `original` if the base's value is a copy of that.
template <class T, class Device, class Arrange>
Handle view_of(const char* op, std::span<const Index> arguments, Handle&& base, Arrange arrange,
               Array* original = nullptr) {
    const Use input{original != nullptr ? original : base.value.get(), base.node.get()};
    const Layout& from = base.value->layout;
    const Layout layout = arrange(from);
    Handle view{make_view<T>(*base.value, layout)};
    const bool of_version = is_part_of_version(*view.value);
    if constexpr (Floating<T>) {
        if (base.node && modes().recording) {
            view.node = from.dense ? record_view<T, Device>(op, layout, std::move(base.node))
                                   : record_view<T, Device>(op, arrange(dense_layout(from.shape)),
                                                            std::move(base.node));
        }
    }
    if (of_version) {
        view.value = handed_out<T, Device>(std::move(view.value));
        if (view.node) {
            static_cast<View&>(*view.node).buffered = true;
        }
    }
    if (tracer() != nullptr || input.value->traced) [[unlikely]] {
        trace_unary(op, arguments, input, use_of(view));
    }
    return view;
}

}}  // namespace xg::detail::XGRAD_ISA
