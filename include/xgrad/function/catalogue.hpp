// Every built-in op, for code that has only its name. What such code needs of an op is compiled in
// the programs that look it up, and in no others.
#pragma once

#include <xgrad/function/registry.hpp>
#include <xgrad/math/density_parts.hpp>
#include <xgrad/nn/losses.hpp>
#include <xgrad/ops/activation.hpp>
#include <xgrad/ops/attention.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/convolution.hpp>
#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/index.hpp>
#include <xgrad/ops/join.hpp>
#include <xgrad/ops/matrix.hpp>
#include <xgrad/ops/normalize.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/pooling.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/ops/scan.hpp>
#include <xgrad/seq/moves.hpp>
#include <xgrad/seq/recurrence.hpp>
#include <xgrad/seq/segments.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

using ElementwiseOps =
    List<ops::Primitives, ops::ArithmeticOps, ops::Comparisons, ops::PiecewiseOps,
         ops::ExponentialOps, ops::Activations, ops::ReductionParts, ops::CmathOps,
         ops::SpecialFunctions, ops::DensityParts>;

using ArrayOps =
    List<IndexingOps, JoiningOps, ShiftingOps, Scans, Products, TriangleOps, FactoringOps,
         DeterminantOps, TieOps, Decompositions, MatrixFunctions, NormalizingOps, Convolutions,
         PoolingOps, AttentionOps, Losses, MovingOps, SegmentOps, Recurrences>;

/// Calls `f(op)` for each op of a list and of the lists within it.
template <class Op, class F>
void for_each_op(Op op, F f) {
    f(op);
}

template <class... Entries, class F>
void for_each_op(List<Entries...> /*list*/, F f) {
    (for_each_op(Entries{}, f), ...);
}

/// Null if there is none.
template <class T>
const OpInfo* find_elementwise(std::string_view name) {
    const OpInfo* found = nullptr;
    for_each_op(ElementwiseOps{}, [&]<class Op>(Op /*op*/) {
        found = Op::name == name ? op_info<T, Op, arity_of<Op>()> : found;
    });
    for (const OfferedOp* entry = OfferedOp::first(); entry != nullptr; entry = entry->next) {
        const bool fits = entry->op->name == name && entry->op->in_double == (sizeof(T) == 8);
        found = fits ? entry->op : found;
    }
    return found;
}

XGRAD_COMPILED_ONCE(FUNCTION, find_elementwise<float>)
XGRAD_COMPILED_ONCE(FUNCTION, find_elementwise<double>)

template <class T, class Device, template <class, class> class Kind, Takes takes>
std::shared_ptr<const Op<T, Device>> load_op(ArrayOp<Kind, takes> /*op*/, const SavedOp& saved) {
    if constexpr (takes != Takes::any && Floating<T> == (takes == Takes::indices)) {
        return nullptr;
    } else if constexpr (takes == Takes::reals_on_cpu && IsCuda<Device>) {
        if (Kind<T, Cpu>::load(saved)) {
            refuse_on_cuda(saved.name);
        }
        return nullptr;
    } else {
        return Kind<T, Device>::load(saved);
    }
}

/// Null if there is none.
template <class T, class Device>
std::shared_ptr<const Op<T, Device>> find_array_op(const SavedOp& saved) {
    std::shared_ptr<const Op<T, Device>> found;
    for_each_op(ArrayOps{}, [&](auto op) {
        if (!found) {
            found = load_op<T, Device>(op, saved);
        }
    });
    return found;
}

}}  // namespace xg::detail::XGRAD_ISA
