// What all optimisers share: their leaves, the learning rate, and the checks on options.
#pragma once

#include <xgrad/backend/cpu/update.hpp>
#include <xgrad/graph/parameters.hpp>

#include <cmath>
#include <optional>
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
    std::array<ArrayRef, 2> moments{};
    std::int64_t steps = 0;
    std::size_t group = 0;
};

struct GroupAccess {
    /// `NumericError` for a bad option.
    template <class Optimizer, class Options>
    static void set_options(Optimizer& optimizer, std::size_t group, const Options& options) {
        optimizer.check(options);
        optimizer.groups_.at(group) = options;
    }
};

/// Each has a `name` and `moment_names`, as a saved optimiser's file has them; a `Group` of
/// optional options; and `for_each_option(f, options...)`, which calls `f(name, option...)`.
template <class Options>
struct Method {};

namespace sealed {

template <class T, class Device, class Options>
class Optimizer {
public:
    /// Resets the gradient of every parameter.
    void zero_grad() const { parameters_.zero_grad(); }

    /// That of one group. The constructor's leaves are group 0. `IndexError` if there is none.
    double lr(Integer group = 0) const { return options(group).lr; }

    /// Of group 0, or of the group given. `NumericError` if `lr` is negative or not finite.
    void set_lr(double lr) { set_lr(0, lr); }
    void set_lr(Integer group, double lr) {
        require_option("set_lr", "lr", lr);
        groups_[position(group)].lr = lr;
    }

    /// Adds leaves with options of their own, and returns their group's number. Options that are
    /// left out are those of group 0. If a name is taken, all get a prefix such as "group1.".
    /// `GraphError` if the optimiser has one of the leaves already.
    [[gnu::noinline]] std::int64_t add_group(const Parameters<T, Device>& more,
                                             const typename Method<Options>::Group& changes = {}) {
        Options own = options();
        Method<Options>::for_each_option(
            [](const char* /*name*/, auto& option, const auto& change) {
                option = change.value_or(option);
            },
            own, changes);
        const bool is_taken = std::any_of(more.begin(), more.end(), [&](const auto& entry) {
            return parameters_.contains(entry.name);
        });
        Parameters<T, Device> all = parameters_;
        all.add(is_taken ? join({"group", groups_.size()}) : "", more);
        for (std::size_t i = parameters_.size(); i < all.size(); ++i) {
            if (first_positions(all)[i] < parameters_.size()) {
                fail<GraphError>({"add_group: the optimiser already has the leaf '",
                                  all.names()[first_positions(all)[i]], "'"});
            }
        }
        append(std::move(all), own);
        return group_count() - 1;
    }

    std::int64_t group_count() const { return std::ssize(groups_); }

    /// Those of all groups.
    const Parameters<T, Device>& parameters() const { return parameters_; }
    const Options& options(Integer group = 0) const { return groups_[position(group)]; }

protected:
    [[gnu::noinline]] Optimizer(Parameters<T, Device> parameters, const Options& options) {
        append(std::move(parameters), options);
    }

    /// Calls `f(options, history, leaf, values)` for every leaf that takes a step.
    template <class F>
    void update(F f) {
        require_no_tracer("An optimiser's step",
                          "a Function only computes its result; train outside it");
        for_each_trained(parameters_, [&](std::size_t at, Leaf& leaf) {
            f(groups_[parts_[at].group], parts_[at], leaf, unshare<T, Device>(leaf.value));
            ++leaf.version;
        });
    }

private:
    friend Access;
    friend GroupAccess;

    std::size_t position(Index group) const {
        if (group < 0 || group >= group_count()) {
            fail<IndexError>(
                {Method<Options>::name, ": there is no group ", group, ", only ", group_count()});
        }
        return static_cast<std::size_t>(group);
    }

    /// Makes a group of those of `all` that are new, or throws and changes nothing.
    void append(Parameters<T, Device> all, const Options& options) {
        check(options);
        for (const auto& entry : all) {
            // Initial values are often still shared with the Tensors they came from.
            if (Leaf& leaf = leaf_of(entry.var); leaf.requires_grad) {
                unshare<T, Device>(leaf.value);
            }
        }
        groups_.reserve(groups_.size() + 1);
        parts_.resize(all.size(), {.group = groups_.size()});
        groups_.push_back(options);
        parameters_ = std::move(all);
    }

    static void check(const Options& options) {
        Method<Options>::for_each_option(
            [](std::string_view name, double value) {
                require_option(
                    Method<Options>::name, name, value,
                    name.starts_with("beta") ? 1 : std::numeric_limits<double>::infinity());
            },
            options);
    }

    Parameters<T, Device> parameters_;
    std::vector<Options> groups_;
    std::vector<History> parts_;  // for each parameter
};

}  // namespace sealed

}}  // namespace xg::detail::XGRAD_ISA
