// The short way through a pass of one tile whose arrays are whole or single elements. Setting up
// streams would cost several times what its loop does.
#pragma once

#include <xgrad/backend/cpu/driver.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The loop runs over the whole packs in place, and once more for the tail. That pack ends where
/// the arrays do, and a zero adjoint keeps its repeated lanes out of the gradients. Only arrays
/// shorter than a pack are staged.
template <class T>
class SmallPass {
    using P = Pack<T>;

public:
    /// Runs the pass and returns true, or does nothing if it is not that simple.
    [[gnu::noinline]] static bool run(const Pass<T>& pass) {
        const auto is_simple = [size = pass.size](const auto& array) {
            return array.data == nullptr || array.layout->size == 1 ||
                   (array.layout->dense && array.layout->size == size);
        };
        bool simple =
            is_simple(pass.adjoint) && (pass.fold == nullptr || pass.result.layout->size == 1);
        for (const Source<T>& operand : pass.operands) {
            simple = simple && is_simple(operand);
        }
        for (const Target<T>& gradient : pass.gradients) {
            simple = simple && is_simple(gradient);
        }
        if (simple) {
            SmallPass(pass).run_loops();
        }
        return simple;
    }

private:
    explicit SmallPass(const Pass<T>& pass)
        : pass_(pass), size_(pass.size), length_(std::max(size_, P::width)) {}

    const T* input(const Source<T>& source, T padding) {
        if (source.layout->size == length_) {
            return source.data;
        }
        T* const staged = arena_.take<T>(length_);
        if (size_ < length_) {
            const FirstLanes<T> lanes(size_);
            select(lanes.mask(), source.layout->size > 1 ? lanes.load(source.data) : *source.data,
                   padding)
                .store(staged);
        } else {
            fill(staged, length_, *source.data);
        }
        return staged;
    }

    /// Marks the gradient in `blank_` if the loop is to write it.
    T* sink(std::size_t i) {
        const Target<T>& target = pass_.gradients[i];
        const bool in_place = target.data != nullptr && target.layout->size == length_ &&
                              !is_staggered(pass_.gradients, i);
        blank_ |= std::uint64_t{!in_place || target.unset} << i;
        if (target.unset && !in_place) {
            fill(target.data, size_, T{0});
        }
        return in_place ? target.data : arena_.take<T>(length_);
    }

    void send(const T* staged, const Target<T>& target) const {
        if (target.layout->size == 1) {
            total_into<Adding>(staged, size_, target.data);
        } else {
            combine_into<Adding>(staged, size_, target.data);
        }
    }

    void run_loops() {
        const Loops<T>& loops = *pass_.loops;
        const std::size_t count = pass_.operands.size();
        const bool backward = !pass_.gradients.empty();
        std::array<const T*, max_pass_operands> inputs;
        std::array<T*, max_pass_operands> sinks;
        for (std::size_t i = 0; i < count; ++i) {
            const Source<T>& operand = pass_.operands[i];
            inputs[i] = (loops.numbers >> i & 1) != 0 ? operand.data : input(operand, 1);
            sinks[i] = backward && (loops.variables >> i & 1) != 0 ? sink(i) : nullptr;
        }
        const T* const adjoint = backward ? input(pass_.adjoint, 0) : nullptr;
        const bool in_place = pass_.fold == nullptr && size_ == length_;
        T* const values =
            pass_.result.data == nullptr || in_place ? pass_.result.data : arena_.take<T>(length_);
        const auto run = [&](const T* const* from, T* const* to, const T* seed, T* value,
                             Index steps) {
            backward ? loops.backward(loops, from, to, blank_, seed, value, steps)
                     : loops.forward(loops, from, value, steps);
        };

        // The tail goes first, since the result may overwrite an operand.
        const Index whole = length_ - length_ % P::width;
        const Index last = length_ - P::width;
        std::array<T, P::width> tail;
        if (whole < length_) {
            std::array<const T*, max_pass_operands> from;
            std::array<T*, max_pass_operands> to;
            for (std::size_t i = 0; i < count; ++i) {
                from[i] = (loops.numbers >> i & 1) != 0 ? inputs[i] : inputs[i] + last;
                to[i] = sinks[i] != nullptr ? sinks[i] + last : nullptr;
            }
            std::array<T, P::width> seed;
            if (backward) {
                select(FirstLanes<T>(whole - last).mask(), 0, P::load(adjoint + last))
                    .store(seed.data());
            }
            run(from.data(), to.data(), seed.data(), tail.data(), P::width);
        }
        run(inputs.data(), sinks.data(), adjoint, values, whole);
        if (whole < length_ && values != nullptr) {
            P::load(tail.data()).store(values + last);
        }

        for (std::size_t i = 0; i < pass_.gradients.size(); ++i) {
            const Target<T>& target = pass_.gradients[i];
            if (sinks[i] != nullptr && target.data != nullptr && target.data != sinks[i]) {
                send(sinks[i], target);
            }
        }
        if (pass_.fold != nullptr) {
            pass_.fold->total(values, size_, pass_.result.data);
        } else if (values != pass_.result.data) {
            copy_run(values, size_, pass_.result.data);
        }
    }

    const Pass<T>& pass_;
    Index size_;
    Index length_;  // of every array that the loop sees
    std::uint64_t blank_ = 0;
    Arena arena_;
};

}}  // namespace xg::detail::XGRAD_ISA
