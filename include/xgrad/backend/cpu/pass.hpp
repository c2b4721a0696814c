// What the driver is asked to run: a statement's loops, and the arrays they read and write.
#pragma once

#include <xgrad/backend/cuda/kernels.hpp>
#include <xgrad/core/strided.hpp>
#include <xgrad/ir/code.hpp>
#include <xgrad/ir/interpreter.hpp>

#include <span>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The most operands of one pass: a statement's, and what a reduction adds.
inline constexpr std::size_t max_pass_operands = 64;

/// The most elements that a loop is given at once.
inline constexpr Index max_tile = 1024;

template <class T>
Index round_up_to_packs(Index count) {
    return rounded_up(count, Pack<T>::width);
}

/// One statement's code. Every array holds `count` contiguous elements, a whole number of packs.
template <class T>
struct Loops {
    using Forward = void (*)(const Loops& self, const T* const* operands, T* value, Index count);
    /// Adds into the gradient of every variable operand, and writes `value` unless it is null.
    /// The gradients with a bit in `blank` hold garbage, and are written instead.
    using Backward = void (*)(const Loops& self, const T* const* operands, T* const* gradients,
                              std::uint64_t blank, const T* adjoint, T* value, Index count);

    Forward forward = nullptr;
    Backward backward = nullptr;
    std::uint64_t numbers = 0;      // a bit for each operand that is read as one element
    std::uint64_t variables = 0;    // a bit for each operand that gets a gradient
    const void* context = nullptr;  // the state of loops that are not compiled from a tree
    // The GPU runs these in place of the loops: the statement's ops, and an appended formula.
    const Code* code = nullptr;
    Term (*formula)(const Term* x) = nullptr;
    int cost = 0;             // of an element, roughly in additions
    bool copies = false;      // its value is its only operand
    bool can_recall = false;  // only its last op is costly, and backward can read that op's result
    bool recalls = false;     // it does so, from an operand after its own
};

/// An array that a pass reads, broadcast to the pass's shape.
template <class T>
struct Source {
    const T* data;
    const Layout* layout;
};

/// An array that a pass accumulates into, reduced over the axes it lacks. Null data discards.
template <class T>
struct Target {
    T* data;
    const Layout* layout;
    bool unset;  // holds garbage and must be treated as zeros; only if dense and of full size
};

template <class T>
Source<T> source_of(const Array& array) {
    return {array.data<const T>(), &array.layout};
}

template <class T>
Target<T> target_of(const Array& array) {
    return {array.data<T>(), &array.layout, false};
}

/// How a reduction combines elements.
template <class T>
struct Fold {
    T identity;
    /// Folds steps `[begin, begin + count)` of a walk into `data`.
    void (*scatter)(const T* from, const Walk& walk, Index begin, Index count, T* data);
    /// Folds `count` elements into as many.
    void (*combine)(const T* from, Index count, T* into);
    /// Folds at least one element into one.
    void (*total)(const T* from, Index count, T* into);
    /// Folds whole packs into one pack.
    void (*narrow)(const T* from, Index count, T* into);
};

/// One loop over `shape`: forward if `gradients` is empty, otherwise backward.
template <class T>
struct Pass {
    const Loops<T>* loops;
    const Shape* shape;
    Index size;
    std::span<const Source<T>> operands;
    Target<T> result{};             // optional in a backward pass
    const Fold<T>* fold = nullptr;  // null: `result` is dense, of full size, and overwritten
    Source<T> adjoint{};
    std::span<const Target<T>> gradients{};
};

}}  // namespace xg::detail::XGRAD_ISA
