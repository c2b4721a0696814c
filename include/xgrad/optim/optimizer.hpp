// What all optimisers share: their leaves, the learning rate, and the checks on options.
#pragma once

#include <xgrad/backend/cpu/update.hpp>
#include <xgrad/graph/parameters.hpp>

#include <cmath>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

/// `NumericError` unless `0 <= value < limit`.
inline void require_option(std::string_view optimizer, std::string_view name, double value,
                           double limit = std::numeric_limits<double>::infinity()) {
    if (!(value >= 0 && value < limit)) {
        fail<NumericError>({optimizer, ": ", name, " must be in [0, ", limit, "), got ", value});
    }
}

/// Calls `f(position, leaf)` once for each leaf that is not frozen and has received a gradient
/// since `zero_grad`.
template <class T, class Device, class F>
void for_each_trained(const Parameters<T, Device>& parameters, F f) {
    for_each_leaf(parameters, [&](std::size_t position, Leaf& leaf) {
        if (leaf.requires_grad && leaf.has_gradient()) {
            f(position, leaf);
        }
    });
}

/// Runs `rule(gradient, arrays...)` on the packs of a leaf; for a sparse one, in the rows used.
template <class T, class Rule, std::same_as<T>... U>
void update_leaf(Leaf& leaf, const Rule& rule, T* values, U*... moments) {
    if (!leaf.sparse) {
        update_in_place(leaf.value->size(), rule, leaf.gradient.array->data<const T>(), values,
                        moments...);
        return;
    }
    const SparseRows& sparse = leaf.gather_rows<T>();
    update_rows(sparse.rows(), sparse.length(), rule, sparse.values<const T>(), values, moments...);
}

/// The elements of an array that is about to be written, copied first if anyone else holds it.
template <class T, class Device>
T* unshare(ArrayRef& array) {
    if (!array->writable()) {
        array = clone<T, Device>(*array);
    }
    return array->data<T>();
}

/// An optimiser's running average for one leaf: zeros at first.
template <class T, class Device>
T* moment(ArrayRef& array, const Shape& shape) {
    if (!array) {
        array = allocate<T, Device>("optimizer", shape, pool::Lifetime::lasting);
        fill_on<Device>(array->data<T>(), array->size(), T{0});
    }
    return unshare<T, Device>(array);
}

/// A decaying average is cut off before it turns denormal, which is slow on some cores.
template <class T>
Pack<T> flush_tiny(Pack<T> x) {
    return math::where(math::abs(x) < std::numeric_limits<T>::min(), 0, x);
}

/// What an optimiser remembers about one leaf. Its moments are null until its first step.
struct History {
    std::array<ArrayRef, 2> moments;
    std::int64_t steps = 0;
};

/// Each has a `name` and `moment_names`, as a saved optimiser's file has them.
template <class Options>
struct Method {};

namespace sealed {

template <class T, class Device, class Options>
class Optimizer {
public:
    /// Resets the gradient of every parameter.
    void zero_grad() const { parameters_.zero_grad(); }

    double lr() const { return options_.lr; }

    /// `NumericError` if `lr` is negative or not finite.
    void set_lr(double lr) {
        require_option("set_lr", "lr", lr);
        options_.lr = lr;
    }

    const Parameters<T, Device>& parameters() const { return parameters_; }
    const Options& options() const { return options_; }

protected:
    [[gnu::noinline]] Optimizer(Parameters<T, Device> parameters, const Options& options)
        : parameters_(std::move(parameters)), options_(options), parts_(parameters_.size()) {
        require_option(Method<Options>::name, "lr", options.lr);
        require_option(Method<Options>::name, "weight_decay", options.weight_decay);
        for (const auto& entry : parameters_) {
            // Initial values are often still shared with the Tensors they came from.
            if (Leaf& leaf = leaf_of(entry.var); leaf.requires_grad) {
                unshare<T, Device>(leaf.value);
            }
        }
    }

    /// Calls `f(history, leaf, values)` for every leaf that takes a step.
    template <class F>
    void update(F f) {
        require_no_tracer("An optimiser's step",
                          "a Function only computes its result; train outside it");
        for_each_trained(parameters_, [&](std::size_t position, Leaf& leaf) {
            f(parts_[position], leaf, unshare<T, Device>(leaf.value));
            ++leaf.version;
        });
    }

private:
    friend Access;

    Parameters<T, Device> parameters_;
    Options options_;
    std::vector<History> parts_;  // for each parameter
};

}  // namespace sealed

}}  // namespace xg::detail::XGRAD_ISA
