// Parameters: a model's leaves, ordered and named.
#pragma once

#include <xgrad/graph/var.hpp>

#include <string>
#include <vector>

namespace xg::inline XGRAD_ISA {

/// Handles to leaves, which stay shared with the layers they came from. One leaf may stand under
/// several names (tied weights); optimisers step it once.
template <class T, class Device = Cpu>
class Parameters {
public:
    struct Entry {
        std::string name;
        Var<T, Device> var;
    };

    Parameters() = default;

    /// Leaves named by position: "0", "1", ...
    Parameters(const std::vector<Var<T, Device>>& leaves) {
        for (const Var<T, Device>& leaf : leaves) {
            add(std::to_string(size()), leaf);
        }
    }
    Parameters(std::initializer_list<Var<T, Device>> leaves) : Parameters(std::vector(leaves)) {}

    /// Appends a leaf. `GraphError` if it is none, or if the name is taken.
    void add(const std::string& name, const Var<T, Device>& leaf) {
        require_free(name);
        if (!leaf.is_leaf()) {
            detail::fail<GraphError>({"Parameters: '", name, "' must be a leaf"});
        }
        entries_.push_back({name, leaf});
    }

    /// Appends each of `others` as "prefix.name", or under its own name if the prefix is empty.
    /// If a name is taken, nothing is added.
    void add(const std::string& prefix, Parameters others) {
        for (Entry& entry : others.entries_) {
            entry.name.insert(0, prefix.empty() ? "" : prefix + ".");
            require_free(entry.name);
        }
        entries_.insert(entries_.end(), others.begin(), others.end());
    }

    /// A leaf by name. `IndexError` if there is none.
    Var<T, Device> operator[](std::string_view name) const {
        const auto found = find(name);
        if (found == end()) {
            std::string known;
            for (const Entry& entry : entries_) {
                known += (known.empty() ? "" : ", ") + entry.name;
            }
            detail::fail<IndexError>({"Parameters: there is no '", name, "' among [", known, "]"});
        }
        return found->var;
    }

    /// A leaf by position; negatives wrap. `IndexError` if there is none.
    template <detail::Whole Position>
    Var<T, Device> operator[](Position position) const {
        const detail::Index index =
            detail::resolve_index("Parameters", detail::Integer(position), 0, std::ssize(entries_));
        return entries_[static_cast<std::size_t>(index)].var;
    }

    bool contains(std::string_view name) const { return find(name) != end(); }
    std::size_t size() const { return entries_.size(); }
    bool empty() const { return entries_.empty(); }

    std::vector<std::string> names() const {
        std::vector<std::string> result(size());
        std::transform(begin(), end(), result.begin(),
                       [](const Entry& entry) { return entry.name; });
        return result;
    }

    /// `for (const auto& [name, var] : params)`
    auto begin() const { return entries_.begin(); }
    auto end() const { return entries_.end(); }

    void zero_grad() const {
        for (const Entry& entry : entries_) {
            entry.var.zero_grad();
        }
    }

private:
    auto find(std::string_view name) const {
        return std::find_if(begin(), end(), [&](const Entry& entry) { return entry.name == name; });
    }

    void require_free(const std::string& name) const {
        if (contains(name)) {
            detail::fail<GraphError>({"Parameters: the name '", name, "' is taken"});
        }
    }

    std::vector<Entry> entries_;
};

}  // namespace xg::inline XGRAD_ISA

namespace xg::detail::inline XGRAD_ISA {

template <class T, class Device>
Leaf& leaf_of(const Var<T, Device>& var) {
    return *as_leaf(Access::parts(var).node.get());
}

/// Calls `f(position, leaf)` once for each leaf, however many names it has.
template <class T, class Device, class F>
void for_each_leaf(const Parameters<T, Device>& parameters, F f) {
    for (auto entry = parameters.begin(); entry != parameters.end(); ++entry) {
        Leaf& leaf = leaf_of(entry->var);
        auto first = parameters.begin();
        while (&leaf_of(first->var) != &leaf) {
            ++first;
        }
        if (first == entry) {
            f(static_cast<std::size_t>(entry - parameters.begin()), leaf);
        }
    }
}

}  // namespace xg::detail::inline XGRAD_ISA
