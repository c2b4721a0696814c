// Sharing a large pass among OpenMP threads.
#pragma once

#include <xgrad/backend/cpu/driver.hpp>
#include <xgrad/backend/cpu/threads.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A thread is worth starting for this much work, some 30 µs. An element costs what its ops do, and
/// one more for each operand.
inline constexpr double work_per_thread = 1 << 20;

/// No smaller pass is shared.
inline constexpr Index min_shared_size = Index{1} << 15;

/// Each thread takes a run of tiles. Where it would add into the same elements as another, it gets
/// a private copy, and the copies are folded in afterwards in a fixed order. So results depend on
/// the number of shares, and not on timing.
template <class T>
class SharedPass {
public:
    SharedPass(const Pass<T>& pass, Index shares)
        : pass_(pass), shares_(shares), outputs_(pass.gradients.begin(), pass.gradients.end()) {
        outputs_.push_back(pass.result);
        for (const Target<T>& output : outputs_) {
            const bool reduced = output.data != nullptr && distinct(output).size < pass.size;
            copies_.push_back({reduced ? dense_layout(distinct(output).shape) : Layout{}, reduced});
        }
    }

    /// False if the copies would be large, or if outputs overlap as those of `x * transpose(x)` do.
    bool possible() const {
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
            if (copies_[i].needed && copies_[i].layout.size * shares_ * 8 > pass_.size) {
                return false;
            }
            for (std::size_t j = 0; j < i; ++j) {
                if (!copies_[i].needed && !copies_[j].needed && collide(outputs_[i], outputs_[j])) {
                    return false;
                }
            }
        }
        return true;
    }

    void run() {
        Arena arena;
        PoolVector<Target<T>> targets;
        for (Index share = 0; share < shares_; ++share) {
            for (std::size_t i = 0; i < outputs_.size(); ++i) {
                targets.push_back(outputs_[i]);
                if (const auto& [layout, needed] = copies_[i]; needed) {
                    targets.back() = {arena.take<T>(layout.size), &layout, false};
                    fill(targets.back().data, layout.size, fold(i).identity);
                }
            }
        }
        run_with(targets);
        for (std::size_t at = 0; at < targets.size(); ++at) {
            if (const std::size_t i = at % outputs_.size(); copies_[i].needed) {
                const Layout layout = distinct(outputs_[i]);
                fold(i).scatter(targets[at].data, Walk(layout, layout.shape), 0, layout.size,
                                outputs_[i].data);
            }
        }
    }

private:
    struct Copy {
        Layout layout;
        bool needed;
    };

    static Layout distinct(const Target<T>& output) { return distinct_layout(*output.layout); }

    /// Whether two steps could touch one element, judging by the memory that the outputs span.
    bool collide(const Target<T>& a, const Target<T>& b) const {
        if (a.data == nullptr || b.data == nullptr ||
            (a.data == b.data && Walk(*a.layout, *pass_.shape) == Walk(*b.layout, *pass_.shape))) {
            return false;
        }
        const auto bound = [](const Target<T>& target, bool upper) {
            const T* at = target.data;
            for (std::size_t axis = 0; axis < target.layout->rank(); ++axis) {
                const Index reach =
                    (target.layout->extent(axis) - 1) * target.layout->strides[axis];
                at += (reach > 0) == upper ? reach : 0;
            }
            return at;
        };
        return !std::less<>{}(bound(a, true), bound(b, false)) &&
               !std::less<>{}(bound(b, true), bound(a, false));
    }

    const Fold<T>& fold(std::size_t output) const {
        return output + 1 == outputs_.size() ? *pass_.fold : fold_of<Adding, T>;
    }

    void run_with(std::span<const Target<T>> targets) const {
        const Index length = tile_length(pass_);
        const Index steps = even_part(pass_.size, shares_, length);
        run_shares(shares_, [&](Index share) {
            const auto own =
                targets.subspan(static_cast<std::size_t>(share) * outputs_.size(), outputs_.size());
            Pass<T> part = pass_;
            part.gradients = own.first(own.size() - 1);
            part.result = own.back();
            run_steps(part, length, share * steps, std::min((share + 1) * steps, pass_.size));
        });
    }

    const Pass<T>& pass_;
    Index shares_;
    PoolVector<Target<T>> outputs_;  // the gradients, then the result
    PoolVector<Copy> copies_;
};

/// Runs a pass on several threads and returns true, or does nothing if it is better run on one.
template <class T>
[[gnu::noinline]] bool run_in_parallel([[maybe_unused]] const Pass<T>& pass) {
#ifdef _OPENMP
    const double cost = pass.loops->cost + static_cast<double>(pass.operands.size());
    const Index shares = threads_for(static_cast<double>(pass.size) * cost / work_per_thread,
                                     2 * pass.size / min_shared_size);
    if (shares > 1) {
        SharedPass<T> shared(pass, shares);
        if (shared.possible()) {
            shared.run();
            return true;
        }
    }
#endif
    return false;
}

}}  // namespace xg::detail::XGRAD_ISA
