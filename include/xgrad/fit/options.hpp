// What `minimize` and `least_squares` share: their options, their result and their arguments.
#pragma once

#include <xgrad/core/factories.hpp>
#include <xgrad/graph/expression.hpp>

#include <functional>
#include <string>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A number, or a list or an array that broadcasts to x.
template <class T>
struct Limit {
    Tensor<T> values;

    template <Arithmetic V>
    Limit(V number) : values(full<T>({}, number)) {}

    Limit(const std::vector<T>& list) : values({list.size()}, list) {}
    Limit(std::initializer_list<double> list) : Limit(std::vector<T>(list.begin(), list.end())) {}

    template <DataFor<Tensor<T>> A>
    Limit(A&& array) : values(std::forward<A>(array)) {}
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class T>
struct FitOptions {
    /// Each bound is a number, a list or an array that broadcasts to x.
    detail::Limit<T> lower = -std::numeric_limits<T>::infinity();
    detail::Limit<T> upper = std::numeric_limits<T>::infinity();
    std::int64_t max_iterations = 2000;
    double tolerance =
        1e-10;  ///< of a step, relative to each parameter; rounding may end a fit first
    /// Called after each iteration, counted from 1, with x and the value. False stops the fit.
    std::function<bool(int, const Tensor<T>&, T)> callback{};
};

template <class T>
struct FitResult {
    Tensor<T> x;  ///< the best point found, in the shape of x0
    T value = 0;
    bool converged = false;  ///< running out of iterations throws nothing, so test this
    std::string message;     ///< why it ended
    int iterations = 0;
};

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A>
auto start_of(const A& x0) {
    static_assert(OnDevice<A, Cpu>, "minimize and least_squares run on the CPU");
    return eager(x0).value();
}

/// f with its type erased, so that a solver is compiled once.
template <class T>
using Objective = std::function<Var<T>(const Var<T>&)>;

template <class T, class F>
Objective<T> objective_of(F& f) {
    static_assert(OfType<std::invoke_result_t<F&, const Var<T>&>, T>,
                  "f must return the element type that it takes: use xg::cast<T>(x)");
    return [&f](const Var<T>& x) { return as_var<Common<Var<T>>>(f(x)); };
}

}}  // namespace xg::detail::XGRAD_ISA
