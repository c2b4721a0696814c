// The executors that a Graph has been planned into lately.
#pragma once

#include <xgrad/backend/cuda/recording.hpp>
#include <xgrad/function/planned/executor.hpp>
#include <xgrad/graph/node.hpp>

#include <mutex>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Threads may share it.
class Executors {
public:
    /// What stands for them on the GPU.
    cuda::Recurring replays{8};

    /// The one for sources of these layouts, with gradients for those that have a node.
    template <class Plan>
    std::shared_ptr<const Executor> find(std::span<const Handle> sources, Plan plan) {
        const auto same = [](const Key& key, const Handle& source) {
            const Layout& layout = source.value->layout;
            return key.layout.shape == layout.shape && key.layout.strides == layout.strides &&
                   key.needs_gradient == static_cast<bool>(source.node);
        };
        const std::lock_guard lock(mutex_);
        const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
            return std::ranges::equal(entry.keys, sources, same);
        });
        if (found != entries_.end()) {
            std::rotate(entries_.begin(), found, found + 1);
        } else {
            Entry entry{{}, std::make_shared<Executor>(plan())};
            for (const Handle& source : sources) {
                entry.keys.push_back({source.value->layout, static_cast<bool>(source.node)});
            }
            entries_.insert(entries_.begin(), std::move(entry));
            entries_.resize(std::min(entries_.size(), most));
        }
        return entries_.front().executor;
    }

private:
    static constexpr std::size_t most = 16;

    struct Key {
        Layout layout;
        bool needs_gradient;
    };

    struct Entry {
        std::vector<Key> keys;
        std::shared_ptr<const Executor> executor;
    };

    std::mutex mutex_;
    std::vector<Entry> entries_;  // the latest first
};

}}  // namespace xg::detail::XGRAD_ISA
