// compile: a function of one array, planned once and then run without a graph.
#pragma once

#include <xgrad/graph/backward.hpp>

#include <functional>

namespace xg::detail { inline namespace XGRAD_ISA {

struct Graph;

template <class T>
class CompiledCall;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Made by `compile`. Copies share the plan, and each has working memory of its own.
template <class T, class Device = Cpu>
class Compiled {
    static_assert(detail::Floating<T>, "compile takes an array of float or double");

public:
    Compiled(const Compiled& other);
    Compiled(Compiled&& other) noexcept;
    Compiled& operator=(Compiled other) noexcept;
    ~Compiled();

    /// `f(x)`, which can be differentiated to any order. `ShapeError` unless `x` has the shape
    /// that `compile` was given.
    template <detail::ArrayLike A>
    Var<T, Device> operator()(A&& x) const {
        static_assert(detail::agreement_checked<T, Device, A>);
        return call(detail::capture<T, Device>(std::forward<A>(x)));
    }

    /// Returns `f(x)` and writes its gradient, both in host memory and in row-major order.
    /// `ShapeError` if either has another size than the argument, or `f` returns more than one
    /// number.
    T value_and_grad_into(std::span<const T> x, std::span<T> gradient) const;

    const Shape& input_shape() const;
    const Shape& output_shape() const;

private:
    friend detail::Access;

    Compiled(detail::Access /*key*/, const std::function<detail::Handle(const Var<T, Device>&)>& f,
             const Tensor<T, Device>& x);

    const std::shared_ptr<const detail::Graph>& graph() const;
    Var<T, Device> call(detail::Handle x) const;

    std::shared_ptr<const detail::Graph> graph_;
    std::unique_ptr<detail::CompiledCall<T>> own_;  // null unless an Executor runs it
};

/// Runs `f` once on a `const Var<T, Device>&` with the value of `x`, and plans it for arguments of
/// that shape. All that `f` captures is a constant, with the value that it has now. `GraphError` if
/// `f` reads a value that depends on its argument, as a branch would, or draws random numbers.
template <class F, detail::ArrayLike A>
auto compile(F&& f, const A& x) {
    using T = typename detail::Common<A>::T;
    using Device = typename detail::Common<A>::Device;
    const auto code = [&](const Var<T, Device>& argument) {
        static_assert(detail::OfType<decltype(f(argument)), T>,
                      "f must return the element type that it takes: use xg::cast<T>(x)");
        return detail::capture<T, Device>(f(argument));
    };
    return detail::Access::make<Compiled<T, Device>>(code, detail::eager(x).value());
}

/// The same for a function of a vector.
template <class F, detail::Floating T>
Compiled<T> compile(F&& f, const std::vector<T>& x) {
    return compile(std::forward<F>(f), tensor(x));
}

}}  // namespace xg::XGRAD_ISA
