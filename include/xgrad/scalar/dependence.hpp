// Which inputs each output of a recording depends on, and which pairs of inputs meet in a nonlinear
// op.
//
// Both are pairs of entries that are pushed down the tape until they are pairs of inputs: if (s, x)
// is one and s = a + b, so are (a, x) and (b, x). An entry that depends on few inputs lists them
// and is not pushed through. So neither a long sum nor a long recursion costs its square.
#pragma once

#include <xgrad/scalar/curved_tape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A row and a column.
using Cell = std::pair<std::uint32_t, std::uint32_t>;

template <class V>
void sort_unique(PoolVector<V>& items) {
    std::sort(items.begin(), items.end());
    items.erase(std::unique(items.begin(), items.end()), items.end());
}

/// A template only so that programs without sparse derivatives do not compile it.
template <class T>
class Dependence {
public:
    /// In row-major order.
    static PoolVector<Cell> jacobian(const CurvedTape<T>& tape) {
        Dependence graph(tape);
        for (std::uint32_t row = 0; row < tape.outputs.size(); ++row) {
            graph.pair(graph.add_set({{row}, 1}), graph.keys_[tape.outputs[row].entry]);
        }
        return graph.positions(false);
    }

    /// Of the first output, in row-major order.
    static PoolVector<Cell> hessian(const CurvedTape<T>& tape) {
        Dependence graph(tape);
        PoolVector<std::uint8_t> needed(tape.links.size());
        needed[tape.outputs[0].entry] = 1;
        for (std::size_t at = needed.size(); --at > tape.inputs;) {
            const auto& [operands, curves] = tape.links[at];
            for (std::size_t k = 0; k < 3 && needed[at] != 0; ++k) {
                needed[operands[k / 2]] = 1;
                if (curves[k]) {
                    graph.pair(graph.keys_[operands[k / 2]], graph.keys_[operands[(k + 1) / 2]]);
                }
            }
        }
        return graph.positions(true);
    }

private:
    struct Set {
        std::array<std::uint32_t, 8> inputs;
        std::size_t count;

        std::span<const std::uint32_t> all() const { return {inputs.data(), count}; }
    };

    /// The number of a Set or, from `large` on, that of an entry which depends on more inputs.
    using Key = std::uint64_t;
    static constexpr Key large = Key{1} << 62;

    explicit Dependence(const CurvedTape<T>& tape)
        : links_(tape.links), keys_(links_.size()), partners_(links_.size()) {
        add_set({{}, 0});
        for (std::uint32_t at = 1; at < keys_.size(); ++at) {
            keys_[at] = at <= tape.inputs ? add_set({{at - 1}, 1}) : united(at);
        }
    }

    Key add_set(const Set& set) {
        sets_.push_back(set);
        return sets_.size() - 1;
    }

    Key united(std::uint32_t at) {
        const Key a = keys_[links_[at].operands[0]];
        const Key b = keys_[links_[at].operands[1]];
        if (a == b || a == 0 || b == 0) {
            return std::max(a, b);
        }
        if (std::max(a, b) >= large) {
            return large + at;
        }
        std::array<std::uint32_t, 16> both{};
        const auto [x, y] = std::pair(sets_[a].all(), sets_[b].all());
        Set set{{},
                static_cast<std::size_t>(
                    std::set_union(x.begin(), x.end(), y.begin(), y.end(), both.begin()) -
                    both.begin())};
        if (set.count > set.inputs.size()) {
            return large + at;
        }
        std::copy_n(both.begin(), set.count, set.inputs.begin());
        return set.count == x.size() ? a : set.count == y.size() ? b : add_set(set);
    }

    void pair(Key a, Key b) {
        if (std::max(a, b) >= large) {
            partners_[std::max(a, b) - large].push_back(std::min(a, b));
        } else if (a != 0 && b != 0) {
            pairs_.emplace_back(a, b);
        }
    }

    PoolVector<Cell> positions(bool symmetric) {
        for (std::size_t at = partners_.size(); at-- > 0;) {
            PoolVector<Key> partners = std::move(partners_[at]);
            sort_unique(partners);
            const Key a = keys_[links_[at].operands[0]];
            const Key b = keys_[links_[at].operands[1]];
            for (const Key partner : partners) {
                const bool is_self = partner == large + at;
                pair(is_self ? a : partner, a);
                pair(is_self ? b : partner, b);
                if (is_self) {
                    pair(a, b);
                }
            }
        }
        sort_unique(pairs_);
        PoolVector<Cell> result;
        std::size_t tidy = pairs_.size();
        for (const auto& [rows, columns] : pairs_) {
            for (const std::uint32_t i : sets_[rows].all()) {
                for (const std::uint32_t j : sets_[columns].all()) {
                    result.emplace_back(i, j);
                    if (symmetric) {
                        result.emplace_back(j, i);
                    }
                }
            }
            if (result.size() > 4 * tidy) {
                sort_unique(result);
                tidy = std::max(tidy, result.size());
            }
        }
        sort_unique(result);
        return result;
    }

    const PoolVector<Link>& links_;
    PoolVector<Key> keys_;  // for each entry
    PoolVector<Set> sets_;
    PoolVector<PoolVector<Key>> partners_;   // for each entry that is its own key
    PoolVector<std::pair<Key, Key>> pairs_;  // of Sets
};

}}  // namespace xg::detail::XGRAD_ISA
