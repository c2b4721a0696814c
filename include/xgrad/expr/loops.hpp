// The fused forward and backward loops of a tree.
#pragma once

#include <xgrad/cpu/pass.hpp>
#include <xgrad/expr/tree.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// One position of a loop: where its operands are, and the value of every node there. Once the
/// tree is inlined, all of it lives in registers.
template <class N, std::size_t operands, std::size_t nodes>
struct Frame {
    using T = typename N::value_type;

    // Plain arrays keep debug builds and compile times tolerable.
    // NOLINTBEGIN(modernize-avoid-c-arrays)
    const T* inputs[operands];
    T* gradients[operands];
    T numbers[operands];
    N values[nodes];
    // NOLINTEND(modernize-avoid-c-arrays)
    Index at;

    /// Copies what the loop reads into the frame, where no store can be suspected of changing it.
    template <std::uint64_t is_number, std::size_t... i>
    void bind(const T* const* from, T* const* to, std::index_sequence<i...> /*operands*/) {
        ((inputs[i] = from[i]), ...);
        ((numbers[i] = (is_number >> i & 1) != 0 ? *from[i] : 0), ...);
        ((gradients[i] = to != nullptr ? to[i] : nullptr), ...);
    }

    template <std::size_t operand, Kind kind>
    N load() const {
        if constexpr (kind == Kind::number) {
            return numbers[operand];
        } else {
            return N::load(inputs[operand] + at);
        }
    }

    template <std::size_t operand>
    void add(N adjoint) const {
        (N::load(gradients[operand] + at) + adjoint).store(gradients[operand] + at);
    }
};

template <class Tree, class N>
using FrameOf = Frame<N, Tree::operands, Tree::operands + Tree::ops>;

template <class Tree, class N, class T>
[[gnu::flatten]] void forward_loop(const Loops<T>& /*self*/, const T* const* operands, T* value,
                                   Index count) {
    FrameOf<Tree, N> frame;
    frame.template bind<Tree::numbers>(operands, nullptr,
                                       std::make_index_sequence<Tree::operands>{});
    for (frame.at = 0; frame.at < (N::width == 1 ? 1 : count); frame.at += N::width) {
        Tree::template eval<0, 0, N>(frame).store(value + frame.at);
    }
}

template <class Tree, class N, class T>
[[gnu::flatten, gnu::nonnull(3)]] void backward_loop(const Loops<T>& /*self*/,
                                                     const T* const* operands, T* const* gradients,
                                                     const T* adjoint, T* value, Index count) {
    FrameOf<Tree, N> frame;
    frame.template bind<Tree::numbers>(operands, gradients,
                                       std::make_index_sequence<Tree::operands>{});
    for (frame.at = 0; frame.at < (N::width == 1 ? 1 : count); frame.at += N::width) {
        const N result = Tree::template eval<0, 0, N>(frame);
        if (N::width > 1 && value != nullptr) {
            result.store(value + frame.at);
        }
        Tree::template pull<0, 0>(frame, N::load(adjoint + frame.at));
    }
}

/// The loops of a tree on packs or, for rank 0, on scalars. Those run once and write no value
/// going backward. A tree without variables compiles no backward loop.
template <class Tree, class N, class T = typename N::value_type>
constexpr Loops<T> loops_of() {
    Loops<T> loops{forward_loop<Tree, N, T>, nullptr, static_cast<std::uint32_t>(Tree::numbers),
                   static_cast<std::uint32_t>(Tree::variables)};
    if constexpr (Tree::variables != 0) {
        loops.backward = backward_loop<Tree, N, T>;
    }
    return loops;
}

}  // namespace xg::detail::inline XGRAD_ISA
