// Work on the GPU that is replayed as a CUDA graph, and the choice of what is worth that.
#pragma once

#include <xgrad/core/shape.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace xg::detail::cuda {

class Recording {
public:
    struct Notes;

    Recording() = default;

    /// As `set_cuda_graphs` has it.
    static bool is_allowed();

    /// Runs `work`, and keeps what it asks of the device. The memory that it frees is kept too. All
    /// other memory that it uses must live as long as this.
    explicit Recording(const std::function<void()>& work);

    /// False if the work read a value or factored a matrix, which a graph cannot do, if it took
    /// too much memory, or if the capture failed.
    explicit operator bool() const { return notes_ != nullptr; }

    /// Queues the same work on the same memory, in one launch.
    void replay() const;

private:
    std::shared_ptr<Notes> notes_;
};

/// Keeps an entry for each key that comes a second time, until it has `most`. It drops none, since
/// to record costs more than a replay saves. Threads may share it.
class Recurring {
public:
    explicit Recurring(std::size_t most) : most_(most) {}

    /// Null, or an entry that nobody else gets while the pointer lives.
    template <class Entry>
    std::shared_ptr<Entry> take(const std::vector<Index>& key) {
        const std::lock_guard lock(mutex_);
        auto found = std::ranges::find_if(kept_, [&](const std::shared_ptr<Kept>& kept) {
            return kept->key == key && !kept->taken.test_and_set(std::memory_order_acquire);
        });
        if (found == kept_.end()) {
            if (kept_.size() == most_ || !was_seen(key)) {
                return nullptr;
            }
            found = kept_.insert(found, std::make_shared<Kept>());
            (*found)->key = key;
            (*found)->entry = std::make_shared<Entry>();
            (*found)->taken.test_and_set();
        }
        return {static_cast<Entry*>((*found)->entry.get()), [kept = *found](Entry* /*entry*/) {
                    kept->taken.clear(std::memory_order_release);
                }};
    }

private:
    struct Kept {
        std::vector<Index> key;
        std::shared_ptr<void> entry;
        std::atomic_flag taken;
    };

    bool was_seen(const std::vector<Index>& key) {
        if (std::ranges::find(seen_, key) != seen_.end()) {
            return true;
        }
        seen_.insert(seen_.begin(), key);
        seen_.resize(std::min(seen_.size(), 2 * most_));
        return false;
    }

    std::size_t most_;
    std::mutex mutex_;
    std::vector<std::shared_ptr<Kept>> kept_;
    std::vector<std::vector<Index>> seen_;  // the latest first
};

}  // namespace xg::detail::cuda
