// Giving buffers their places in one block of memory, which those that never live at once share.
#pragma once

#include <xgrad/core/shape.hpp>

#include <map>

namespace xg::detail {

/// Hands out ranges of a block that grows as needed.
class Placement {
public:
    static constexpr Index line = 64;

    explicit Placement(Index start = 0) : end_(whole_lines(start)) {}

    static Index whole_lines(Index bytes) { return rounded_up(bytes, line); }

    Index size() const { return end_; }

    /// A range that is free from task `first` to task `last`. Calls come in the order of `first`.
    Index take(Index bytes, std::uint32_t first, std::uint32_t last) {
        for (; !taken_.empty() && taken_.begin()->first < first; taken_.erase(taken_.begin())) {
            release(taken_.begin()->second);
        }
        bytes = std::max(line, whole_lines(bytes));
        Range range{end_, bytes};
        // The search is cut short, or a program of many sizes would take quadratic time.
        auto gap = gaps_.begin();
        for (int tries = 0; gap != gaps_.end() && tries < 64; ++gap, ++tries) {
            if (gap->second >= bytes || gap->first + gap->second == end_) {
                range.start = gap->first;
                if (gap->second > bytes) {
                    gaps_.emplace(gap->first + bytes, gap->second - bytes);
                }
                gaps_.erase(gap);
                break;
            }
        }
        end_ = std::max(end_, range.start + bytes);
        taken_.emplace(last, range);
        return range.start;
    }

private:
    struct Range {
        Index start;
        Index bytes;
    };

    void release(Range range) {
        if (const auto next = gaps_.find(range.start + range.bytes); next != gaps_.end()) {
            range.bytes += next->second;
            gaps_.erase(next);
        }
        auto before = gaps_.lower_bound(range.start);
        if (before != gaps_.begin() && (--before)->first + before->second == range.start) {
            before->second += range.bytes;
        } else {
            gaps_.emplace(range.start, range.bytes);
        }
    }

    Index end_;
    std::map<Index, Index> gaps_;                // their lengths, by start
    std::multimap<std::uint32_t, Range> taken_;  // by last task
};

}  // namespace xg::detail
