// Parameters: a model's leaves, ordered and named.
#pragma once

#include <xgrad/graph/var.hpp>

#include <map>
#include <string>
#include <vector>

namespace xg { inline namespace XGRAD_ISA {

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
    Parameters(const Parameters&) = default;
    Parameters(Parameters&&) noexcept = default;
    Parameters& operator=(const Parameters& other) { return *this = Parameters(other); }
    Parameters& operator=(Parameters&&) noexcept = default;
    ~Parameters() = default;

    /// Leaves named by position: "0", "1", ...
    [[gnu::noinline]] Parameters(const std::vector<Var<T, Device>>& leaves) {
        for (const Var<T, Device>& leaf : leaves) {
            add(std::to_string(size()), leaf);
        }
    }
    Parameters(std::initializer_list<Var<T, Device>> leaves) : Parameters(std::vector(leaves)) {}

    /// Appends a leaf. `GraphError` if it is none, or if the name is taken.
    [[gnu::noinline]] void add(const std::string& name, const Var<T, Device>& leaf) {
        require_free(name);
        if (!leaf.is_leaf()) {
            detail::fail<GraphError>({"Parameters: '", name, "' must be a leaf"});
        }
        Entry entry{name, leaf};
        append({&entry, 1});
    }

    /// Appends each of `others` as "prefix.name", or under its own name if the prefix is empty.
    /// If a name is taken, nothing is added.
    [[gnu::noinline]] void add(const std::string& prefix, Parameters others) {
        for (Entry& entry : others.entries_) {
            entry.name.insert(0, prefix.empty() ? "" : prefix + ".");
            require_free(entry.name);
        }
        append(others.entries_);
    }

    /// A leaf by name. `IndexError` if there is none.
    Var<T, Device> operator[](std::string_view name) const {
        const auto found = find(name);
        if (found == end()) {
            detail::fail<IndexError>({"Parameters: there is no '", name, "' among [",
                                      detail::join_all(entries_, &Entry::name), "]"});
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
    friend detail::Access;

    template <class Key>
    using Positions = std::map<Key, std::size_t, std::less<>>;

    /// Takes all of the entries, or throws and takes none.
    [[gnu::noinline]] void append(std::span<Entry> more) {
        const std::size_t room = std::bit_ceil(size() + more.size());
        entries_.reserve(room);
        parts_.reserve(room);
        Positions<std::string> names;
        Positions<const void*> leaves;
        for (std::size_t i = 0; i < more.size(); ++i) {
            names.emplace(more[i].name, size() + i);
            leaves.emplace(node_of(more[i]), size() + i);
        }
        by_name_.merge(names);
        by_leaf_.merge(leaves);
        for (Entry& entry : more) {
            parts_.push_back(by_leaf_.find(node_of(entry))->second);
            entries_.push_back(std::move(entry));
        }
    }

    static const void* node_of(const Entry& entry) {
        return detail::Access::parts(entry.var).node.get();
    }

    auto find(std::string_view name) const {
        const auto found = by_name_.find(name);
        return found != by_name_.end() ? begin() + static_cast<std::ptrdiff_t>(found->second)
                                       : end();
    }

    void require_free(const std::string& name) const {
        if (contains(name)) {
            detail::fail<GraphError>({"Parameters: the name '", name, "' is taken"});
        }
    }

    std::vector<Entry> entries_;
    std::vector<std::size_t> parts_;  // for each entry, the first that has the same leaf
    Positions<std::string> by_name_;
    Positions<const void*> by_leaf_;
};

XGRAD_CLASS_COMPILED_ONCE(ENGINE, Parameters)

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
Leaf& leaf_of(const Var<T, Device>& var) {
    return *as_leaf(Access::parts(var).node.get());
}

/// For each parameter, the first position at which the same leaf stands.
template <class T, class Device>
const std::vector<std::size_t>& first_positions(const Parameters<T, Device>& parameters) {
    return Access::parts(parameters);
}

/// A new leaf with the value of another, which is frozen or sparse if that is.
template <class T, class Device>
Var<T, Device> cloned(const Var<T, Device>& leaf) {
    const Var<T, Device> copy(leaf.value());
    copy.set_requires_grad(leaf.requires_grad());
    if (leaf_of(leaf).sparse) {
        leaf_of(copy).make_sparse();
    }
    return copy;
}

/// Leaves that were tied stay so.
template <class T, class Device>
Parameters<T, Device> cloned(const Parameters<T, Device>& parameters) {
    Parameters<T, Device> copies;
    for (const auto& [name, var] : parameters) {
        const std::size_t first = first_positions(parameters)[copies.size()];
        copies.add(name, first < copies.size() ? copies[first] : cloned(var));
    }
    return copies;
}

/// Calls `f(position, leaf)` once for each leaf, however many names it has.
template <class T, class Device, class F>
void for_each_leaf(const Parameters<T, Device>& parameters, F f) {
    std::size_t position = 0;
    for (const auto& entry : parameters) {
        if (first_positions(parameters)[position] == position) {
            f(position, leaf_of(entry.var));
        }
        ++position;
    }
}

}}  // namespace xg::detail::XGRAD_ISA
