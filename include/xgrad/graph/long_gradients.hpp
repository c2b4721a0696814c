// Keeps a float gradient accurate when very many nodes add to it.
#pragma once

#include <xgrad/graph/plan.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A float that takes one addition after another drifts: a million times 0.1 is 100,958. So every
/// so often, the gradients that have many users are moved into doubles and start again from 0.
class LongGradients {
public:
    /// Fewer additions than this lose nothing that matters.
    static constexpr std::uint32_t many = 256;

    [[gnu::noinline]] explicit LongGradients(Plan& plan) : plan_(plan) {
        PoolVector<std::uint32_t> users(plan.entries.size());
        for (const std::uint32_t entry : plan.order) {
            for (std::size_t i = 0; i < plan.entries[entry].node->inputs.size(); ++i) {
                std::uint32_t input = plan.input(entry, i);
                if (input == Plan::none || plan.entries[entry].is_view) {
                    continue;
                }
                input = plan.place_of(input).entry;
                if (++users[input] == many) {
                    plan.entries[input].long_sum = true;
                    sums_.push_back({input, plan.entries[input].leaf_gradient});
                }
            }
        }
    }
    LongGradients(const LongGradients&) = delete;
    LongGradients& operator=(const LongGradients&) = delete;

    /// So a sweep that is cut short loses nothing either.
    ~LongGradients() {
        for (Sum& sum : sums_) {
            restore(sum);
        }
    }

    /// Before each node runs.
    void reach(std::uint32_t entry) {
        if (plan_.entries[entry].long_sum) [[unlikely]] {
            restore(*std::ranges::find(sums_, entry, &Sum::entry));
        }
        if (++steps_ % many == 0 && steps_ >= next_) [[unlikely]] {
            set_aside();
        }
    }

private:
    struct Sum {
        std::uint32_t entry;
        Gradient* of_leaf;
        PoolVector<double> aside{};
        std::size_t next = 0;
    };

    Gradient& gradient_of(const Sum& sum) {
        return sum.of_leaf != nullptr ? *sum.of_leaf : plan_.entries[sum.entry].gradient;
    }

    /// This takes a fixed share of the time, however many sums there are and however large.
    [[gnu::noinline]] void set_aside() {
        next_ = steps_ + sums_.size();
        for (Sum& sum : sums_) {
            const Gradient& gradient = gradient_of(sum);
            if (!plan_.entries[sum.entry].long_sum || !gradient.set || steps_ < sum.next ||
                gradient.array->dtype != Dtype::float32 ||
                gradient.array->residence != Residence::pool || !gradient.array->writable()) {
                continue;
            }
            sum.aside.resize(gradient.array->size());
            sum.next = steps_ + sum.aside.size() / 16;
            for (std::size_t i = 0; i < sum.aside.size(); ++i) {
                sum.aside[i] += std::exchange(gradient.array->data<float>()[i], 0);
            }
        }
    }

    [[gnu::noinline]] void restore(Sum& sum) {
        plan_.entries[sum.entry].long_sum = false;
        for (std::size_t i = 0; i < sum.aside.size(); ++i) {
            float& element = gradient_of(sum).array->data<float>()[i];
            element = static_cast<float>(element + sum.aside[i]);
        }
        sum.aside.clear();
    }

    Plan& plan_;
    PoolVector<Sum> sums_;
    std::size_t steps_ = 0;
    std::size_t next_ = 0;
};

}}  // namespace xg::detail::XGRAD_ISA
