// Tape: records a thread's Reals, and sweeps back from any result to the inputs.
#pragma once

#include <xgrad/scalar/real.hpp>

#include <span>
#include <vector>

namespace xg::detail {

template <class Range>
concept Listed = requires(const Range& range) {
    std::begin(range);
    std::size(range);
};

}  // namespace xg::detail

namespace xg { inline namespace XGRAD_ISA {

/// It belongs to the thread that made it, where several may live at once. Any use on another
/// thread, or with a Real that is not of its present recording, is a `GraphError`.
template <class T>
class Tape {
    using Rule = detail::ScalarRule<Real<T>>;

public:
    /// Each input, and each operation on two variables, is an entry. Past `limit` of them, or
    /// 2³² - 513 at the most, recording is refused with a `GraphError`.
    explicit Tape(std::uint64_t limit = detail::max_tape_entries) : entries_(limit) {}
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;
    ~Tape() = default;

    /// A new variable.
    Real<T> input(const T& value) {
        const Real<T> x = Rule::input(entries_, value);
        inputs_end_ = Rule::entry(x) + 1;
        leading_end_ += Rule::entry(x) == leading_end_ ? 1 : 0;
        return x;
    }

    /// One for each value.
    template <detail::Listed Range = std::initializer_list<T>>
    std::vector<Real<T>> input(const Range& values) {
        std::vector<Real<T>> inputs;
        inputs.reserve(std::size(values));
        for (const T& value : values) {
            inputs.push_back(input(value));
        }
        return inputs;
    }

    /// Computes the gradient of `y`, in place of any earlier one. That of a constant is zero.
    void backward(const Real<T>& y) {
        const T one(1);
        backward({&y, 1}, {&one, 1});
    }

    /// The same for the sum of each result times its seed. `ShapeError` if their numbers differ.
    void backward(std::span<const Real<T>> results, std::span<const T> seeds) {
        entries_.state().resume("backward");
        if (results.size() != seeds.size()) {
            detail::fail<ShapeError>(
                {"backward: ", results.size(), " results need as many seeds, got ", seeds.size()});
        }
        std::size_t count = 1;
        for (const Real<T>& y : results) {
            count = std::max(count, Rule::entry_on(entries_, "backward", y) + 1);
        }
        const detail::Buffer<T> memory(static_cast<std::int64_t>(count));
        entries_.backward(memory.data(), std::min(count, leading_end_), count, [&](T* adjoints) {
            for (std::size_t i = 0; i < results.size(); ++i) {
                Rule::seed(adjoints, results[i], seeds[i]);
            }
        });
        gradient_.assign(memory.data(), memory.data() + std::min(count, inputs_end_));
    }

    /// The last `backward`'s derivative by `x`. `GraphError` unless there was one, and `x` is still
    /// as `input` returned it.
    T grad(const Real<T>& x) const {
        entries_.state().resume("grad");
        const std::size_t entry = Rule::entry_on(entries_, "grad", x);
        const T* const given = entry != 0 ? entries_.input_value(entry) : nullptr;
        if (given == nullptr || Rule::scale(x) != 1 ||
            (*given != Rule::value(x) && !math::isnan(*given))) {
            detail::fail<GraphError>(
                {"grad: this Real is a constant or a result, and not what input() returned; keep a "
                 "copy of that"});
        }
        if (gradient_.empty()) {
            detail::fail<GraphError>(
                {"grad: there has been no backward since the recording began"});
        }
        return entry < gradient_.size() ? gradient_[entry] : T(0);
    }

    /// One for each input.
    template <detail::Listed Range = std::initializer_list<Real<T>>>
    std::vector<T> grad(const Range& inputs) const {
        std::vector<T> gradient;
        gradient.reserve(std::size(inputs));
        for (const Real<T>& x : inputs) {
            gradient.push_back(grad(x));
        }
        return gradient;
    }

    /// Starts a new recording in the same memory. The variables so far can no longer be used.
    void clear() {
        entries_.state().clear();
        gradient_.clear();
        leading_end_ = inputs_end_ = 1;
    }

    /// The memory that it holds. `backward` borrows one more T for each entry from the pool.
    std::size_t bytes() const {
        return entries_.state().bytes() + gradient_.capacity() * sizeof(T);
    }

private:
    detail::Entries<T> entries_;
    std::size_t leading_end_ = 1;     // every entry before here is an input
    std::size_t inputs_end_ = 1;      // no entry from here on is an input
    detail::PoolVector<T> gradient_;  // the adjoints up to there; empty before a backward
};

}}  // namespace xg::XGRAD_ISA
