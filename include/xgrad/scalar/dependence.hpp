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
        Dependence graph(tape, 4096);
        for (std::uint32_t row = 0; row < tape.outputs.size(); ++row) {
            graph.pair(graph.add_set({&row, 1}), graph.keys_[tape.outputs[row].entry]);
        }
        return graph.positions(false);
    }

    /// Of the first output, in row-major order.
    static PoolVector<Cell> hessian(const CurvedTape<T>& tape) {
        Dependence graph(tape, 32);  // each pair of sets costs the product of their sizes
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
    /// The number of a set of inputs or, from `large` on, that of an entry which depends on more
    /// inputs.
    using Key = std::uint64_t;
    static constexpr Key large = Key{1} << 62;

    Dependence(const CurvedTape<T>& tape, std::size_t largest)
        : links_(tape.links),
          keys_(links_.size()),
          largest_(largest),
          allowance_(8 * links_.size()),
          partners_(links_.size()) {
        PoolVector<std::uint32_t> both;
        for (std::uint32_t at = 1, input = 0; at < keys_.size(); ++at, ++input) {
            allowance_ += 8;
            keys_[at] = at <= tape.inputs ? add_set({&input, 1}) : united(at, both);
        }
    }

    std::span<const std::uint32_t> set(Key key) const {
        return {members_.data() + ends_[key], members_.data() + ends_[key + 1]};
    }

    Key add_set(std::span<const std::uint32_t> members) {
        members_.insert(members_.end(), members.begin(), members.end());
        ends_.push_back(members_.size());
        return ends_.size() - 2;
    }

    Key united(std::uint32_t at, PoolVector<std::uint32_t>& both) {
        Key a = keys_[links_[at].operands[0]];
        Key b = keys_[links_[at].operands[1]];
        if (a == b || a == 0 || b == 0) {
            return std::max(a, b);
        }
        if (std::max(a, b) >= large) {
            return large + at;
        }
        if (set(a).size() < set(b).size()) {
            std::swap(a, b);
        }
        const auto more = set(a);
        const auto fewer = set(b);
        if (std::all_of(fewer.begin(), fewer.end(), [&](auto input) {
                return std::binary_search(more.begin(), more.end(), input);
            })) {
            return more.size() == fewer.size() ? std::min(a, b) : a;
        }
        both.clear();
        std::set_union(more.begin(), more.end(), fewer.begin(), fewer.end(),
                       std::back_inserter(both));
        if (both.size() > std::min(largest_, allowance_)) {
            return large + at;
        }
        allowance_ -= both.size();
        return add_set(both);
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
            for (const std::uint32_t i : set(rows)) {
                for (const std::uint32_t j : set(columns)) {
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
    PoolVector<Key> keys_;                // for each entry
    PoolVector<std::uint32_t> members_;   // of all sets, end to end
    PoolVector<std::size_t> ends_{0, 0};  // of each set; the first is empty
    std::size_t largest_;                 // of a set
    std::size_t allowance_;  // of members, which keeps their number in proportion to the tape
    PoolVector<PoolVector<Key>> partners_;   // for each entry that is its own key
    PoolVector<std::pair<Key, Key>> pairs_;  // of sets
};

}}  // namespace xg::detail::XGRAD_ISA
