// The fused forward and backward loops of a tree.
#pragma once

#include <xgrad/backend/cpu/pass.hpp>
#include <xgrad/expr/tree.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr Index strip_packs = 16;

/// One position of a loop: where its operands are, and the value of every node there. Once the
/// tree is inlined, all of it lives in registers.
template <class N, std::size_t operands, std::size_t nodes, std::uint64_t costly>
struct Frame {
    using Number = N;
    using T = typename N::value_type;

    // Plain arrays keep debug builds and compile times tolerable.
    // NOLINTBEGIN(modernize-avoid-c-arrays)
    const T* inputs[operands];
    T* gradients[operands];
    T numbers[operands];
    N values[nodes];
    N terms[operands];  // of the gradients
    // NOLINTEND(modernize-avoid-c-arrays)
    T* strip;        // `strip_packs` packs for each costly node
    Index position;  // in the strip
    Index at;
    bool guarded;  // a product with a zero factor is made zero

    /// Copies what the loop reads into the frame, where no store can be suspected of changing it.
    template <std::uint64_t is_number, std::size_t... i>
    void bind(const T* const* from, T* const* to, std::index_sequence<i...> /*operands*/) {
        ((inputs[i] = from[i]), ...);
        ((numbers[i] = (is_number >> i & 1) != 0 ? *from[i] : 0), ...);
        ((gradients[i] = to != nullptr ? to[i] : nullptr), ...);
        ((terms[i] = 0), ...);
        guarded = N::width == 1;
    }

    template <std::size_t operand, Kind kind>
    N load() const {
        if constexpr (kind == Kind::number) {
            return numbers[operand];
        } else {
            return N::load(inputs[operand] + at);
        }
    }

    template <std::size_t node>
    T* kept() const {
        constexpr int row = std::popcount(costly & ((std::uint64_t{1} << node) - 1));
        return strip + (row * strip_packs + position) * N::width;
    }

    /// Starts loading what the next tile will touch, while the core is busy with arithmetic.
    template <std::uint64_t is_number, std::uint64_t is_variable, std::size_t... i>
    void prefetch(std::index_sequence<i...> /*operands*/) const {
        (((is_number >> i & 1) == 0 ? prefetch_next_tile(inputs[i] + at) : void()), ...);
        (((is_variable >> i & 1) != 0 ? prefetch_next_tile(gradients[i] + at) : void()), ...);
    }

    N result() const { return values[nodes - 1]; }

    template <std::uint64_t is_variable, std::size_t... i>
    bool has_nan(std::index_sequence<i...> /*operands*/) const {
        N sum = -0.0;
        (((is_variable >> i & 1) != 0 ? void(sum += terms[i]) : void()), ...);
        return simd::has_nan(sum);
    }

    template <std::uint64_t is_variable, std::size_t... i>
    void add_terms(std::uint64_t blank, std::index_sequence<i...> /*operands*/) const {
        (((is_variable >> i & 1) != 0
              ? ((blank >> i & 1) != 0 ? terms[i] + 0 : terms[i] + N::load(gradients[i] + at))
                    .store(gradients[i] + at)
              : void()),
         ...);
    }
};

template <class Tree, class N>
using FrameOf = Frame<N, Tree::operands, Tree::operands + Tree::ops, Tree::costly>;

template <class Tree>
inline constexpr bool can_recall =
    Tree::costly == std::uint64_t{1} << (Tree::operands + Tree::ops - 1);

template <class Tree, class N, class T>
[[gnu::flatten]] void forward_loop(const Loops<T>& /*self*/, const T* const* operands, T* value,
                                   Index count) {
    FrameOf<Tree, N> frame;
    frame.template bind<Tree::numbers>(operands, nullptr,
                                       std::make_index_sequence<Tree::operands>{});
    for (frame.at = 0; frame.at < (N::width == 1 ? 1 : count); frame.at += N::width) {
        Tree::template eval<0, 0, Costly::compute>(frame);
        frame.result().store(value + frame.at);
    }
}

/// Only a NaN can be wrong, and looking for one after each product costs more than the products do.
/// So this looks once, and from the first that it finds guards them all.
template <class Tree, Costly how, class Frame, class T>
void backward_step(Frame& frame, const T* adjoint, T* value, std::uint64_t blank) {
    using N = typename Frame::Number;
    constexpr std::make_index_sequence<Tree::operands> operands;
    Tree::template eval<0, 0, how>(frame);
    if (N::width > 1 && value != nullptr) {
        frame.result().store(value + frame.at);
    }
    while (true) {
        Tree::template vjp<0, 0>(frame, N::load(adjoint + frame.at));
        if (frame.guarded || !frame.template has_nan<Tree::variables>(operands)) [[likely]] {
            break;
        }
        frame.guarded = true;
    }
    frame.template add_terms<Tree::variables>(N::width > 1 ? blank : 0, operands);
}

template <class Tree, class N, class T>
[[gnu::flatten, gnu::nonnull(3)]] void backward_loop([[maybe_unused]] const Loops<T>& self,
                                                     const T* const* operands, T* const* gradients,
                                                     std::uint64_t blank, const T* adjoint,
                                                     T* value, Index count) {
    FrameOf<Tree, N> frame;
    frame.template bind<Tree::numbers>(operands, gradients,
                                       std::make_index_sequence<Tree::operands>{});
    if constexpr (N::width == 1 || Tree::costly == 0) {
        for (frame.at = 0; frame.at < (N::width == 1 ? 1 : count); frame.at += N::width) {
            backward_step<Tree, Costly::compute>(frame, adjoint, value, blank);
        }
    } else {
        // From the operands through a costly op to the gradients is one chain of dependent steps,
        // too long for the core to overlap with the next pack's. So a strip's costly ops go first.
        // NOLINTNEXTLINE(modernize-avoid-c-arrays)
        alignas(N) T strip[std::popcount(Tree::costly) * strip_packs * N::width];
        const bool recalls = can_recall<Tree> && self.recalls;
        for (Index begin = 0; begin < count; begin += strip_packs * N::width) {
            const Index end = std::min(count, begin + strip_packs * N::width);
            frame.strip = recalls ? const_cast<T*>(operands[Tree::operands]) + begin : strip;
            for (frame.at = recalls ? end : begin, frame.position = 0; frame.at < end;
                 frame.at += N::width, ++frame.position) {
                frame.template prefetch<Tree::numbers, Tree::variables>(
                    std::make_index_sequence<Tree::operands>{});
                Tree::template eval<0, 0, Costly::keep>(frame);
            }
            for (frame.at = begin, frame.position = 0; frame.at < end;
                 frame.at += N::width, ++frame.position) {
                backward_step<Tree, Costly::recall>(frame, adjoint, value, blank);
            }
        }
    }
}

/// The loops of a tree on packs or, for rank 0, on scalars. Those run once and write no value
/// going backward. A tree without variables compiles no backward loop.
template <class Tree, class N, class T = typename N::value_type>
constexpr Loops<T> loops_of(const Code* code) {
    Loops<T> loops{forward_loop<Tree, N, T>, nullptr, Tree::numbers,
                   Tree::variables,          nullptr, code};
    loops.cost = Tree::cost;
    loops.copies = Tree::ops == 0;
    loops.can_recall = can_recall<Tree>;
    if constexpr (Tree::variables != 0) {
        loops.backward = backward_loop<Tree, N, T>;
    }
    return loops;
}

}}  // namespace xg::detail::XGRAD_ISA
