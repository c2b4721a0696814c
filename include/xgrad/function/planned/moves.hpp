// The tasks that only move elements: copies, where a view is not enough, and casts.
#pragma once

#include <xgrad/function/planned/planner.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Adds a task that calls `f(from, to)` with the elements of x, and returns the new value at `to`.
template <class From, class To, class F>
Planned plan_move(Planner& planner, const Planned& x, const Shape& shape, F f) {
    const Planned y = planner.make(dtype_of<To>, shape, false);
    const Planner::Time time = planner.next_forward();
    const Pin first = planner.pin(x.value, time);
    planner.pin(y.value, time);
    planner.need_early(x.value);
    planner.set_forward(time, [first, f](const Workspace& space) {
        f(space.at<const From>(first), space.at<To>(first + 1));
    });
    return y;
}

/// `x` with its value in a row-major buffer of its own.
template <class T>
Planned with_own_value(Planner& planner, Planned x) {
    const auto copy = [layout = x.value.layout](const T* from, T* to) {
        copy_out(from, layout, to);
    };
    x.value = plan_move<T, T>(planner, x, x.shape(), copy).value;
    return x;
}

/// The same for its gradient, which is then added to x's.
template <class T>
Planned with_own_gradient(Planner& planner, Planned x) {
    if constexpr (Floating<T>) {
        if (x.gradient) {
            const Region whole = std::exchange(x.gradient, planner.gradient(x.dtype, x.shape()));
            planner.on_return([&planner, own = x.gradient, whole] {
                if (planner.is_reached(own)) {
                    planner.add_to<T>(own, whole);
                }
            });
        }
    }
    return x;
}

template <class T>
Planned made_dense(Planner& planner, Planned x) {
    x = x.value.layout.dense ? x : with_own_value<T>(planner, x);
    return x.gradient.layout.dense ? x : with_own_gradient<T>(planner, x);
}

/// `arrange` is as for `view_of`.
template <class T, class Arrange>
Planned plan_view(Planner& planner, Planned x, Arrange arrange) {
    for (Region* part : {&x.value, &x.gradient}) {
        if (*part) {
            const Index offset = std::exchange(part->layout.offset, 0);
            part->layout = arrange(part->layout);
            part->layout.offset += offset;
        }
    }
    // So that a loop of updates needs neither a copy nor a gradient for each version.
    return planner.is_in_version(x.value) ? with_own_value<T>(planner, x) : x;
}

template <class From, class To>
Planned plan_cast(Planner& planner, const Planned& given) {
    const Planned x = made_dense<From>(planner, given);
    const Index size = x.value.layout.size;
    Planned y = plan_move<From, To>(planner, x, x.shape(), [size](const From* from, To* to) {
        std::transform(from, from + size, to, [](From value) { return convert<To>(value); });
    });
    if constexpr (Floating<From> && Floating<To>) {
        y.gradient = x.gradient ? planner.gradient(y.dtype, y.shape()) : Region{};
        planner.on_return([&planner, from = y.gradient, to = x.gradient, size] {
            if (planner.is_reached(from)) {
                planner.close(from);
                planner.open(to);
                const Pin first = planner.pin(from, planner.now());
                planner.pin(to, planner.now());
                planner.add_backward([first, size](const Workspace& space) {
                    for (Index i = 0; i < size; ++i) {
                        space.at<From>(first + 1)[i] += static_cast<From>(space.at<To>(first)[i]);
                    }
                });
            }
        });
    }
    return y;
}

}}  // namespace xg::detail::XGRAD_ISA
