// Keeping the ranks' parameters equal: broadcast and average_grads.
#pragma once

#include <xgrad/mpi/agreement.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// An array on a device, from its elements in host memory.
template <class T, class Device>
Tensor<T, Device> copy_of(const T* elements, const Shape& shape) {
    const ArrayRef array = allocate<T, Cpu>("mpi", shape, pool::Lifetime::lasting);
    std::copy_n(elements, array->size(), array->data<T>());
    return Access::make<Tensor<T, Device>>(on_device<T, Device>(*array));
}

/// The rows of a sparse leaf that any rank has used, in order.
template <class T>
PoolVector<Index> unite_rows(const Group& group, Leaf& leaf) {
    SparseRows& sparse = leaf.gather_rows<T>();
    PoolVector<Index> rows = group.gather(sparse.rows());
    sparse.reserve<T>(std::ssize(rows));
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    return rows;
}

/// The trained leaves' gradients, laid end to end. Each dense one is followed by an element that
/// is positive if it has been set.
template <class T, class Device>
class GradientBuffer {
public:
    GradientBuffer(const Group& group, const Parameters<T, Device>& parameters) {
        Index size = 0;
        for_each_leaf(parameters, [&](std::size_t position, Leaf& leaf) {
            if (leaf.requires_grad) {
                parts_.push_back({parameters[position], size,
                                  leaf.sparse ? unite_rows<T>(group, leaf) : PoolVector<Index>()});
                size += leaf.sparse ? std::ssize(parts_.back().rows) * leaf.sparse->length()
                                    : leaf.size() + 1;
            }
        });
        elements_.resize(static_cast<std::size_t>(size));
        for (const Part& part : parts_) {
            T* const at = elements_.data() + part.start;
            const Leaf& leaf = leaf_of(part.var);
            if (leaf.sparse) {
                for_each_row(part, [](T* kept, T* sent, Index n) { std::copy_n(kept, n, sent); });
            } else if (leaf.gradient.set) {
                part.var.grad().copy_to({at, part.var.size()});
                at[leaf.size()] = 1;
            } else {
                fill(at, leaf.size() + 1, T{0});
            }
        }
    }

    void average(const Group& group) {
        group.reduce(std::span<T>(elements_), MPI_SUM);
        fold_row(elements_.data(), std::ssize(elements_), elements_.data(), 1,
                 [ranks = group.size()](auto sum, T* at) { (sum / ranks).store(at); });
        for (const Part& part : parts_) {
            const T* const at = elements_.data() + part.start;
            Leaf& leaf = leaf_of(part.var);
            if (leaf.sparse) {
                leaf.sparse->clear();  // in one order, sums over the rows round alike on all ranks
                for_each_row(part, [](T* kept, T* sent, Index n) { std::copy_n(sent, n, kept); });
            } else if (at[leaf.size()] > 0) {
                if (!IsCuda<Device> && leaf.gradient.set && leaf.gradient.array->writable()) {
                    std::copy_n(at, leaf.size(), leaf.gradient.array->data<T>());
                } else {
                    part.var.set_grad(copy_of<T, Device>(at, leaf.shape));
                }
            }
        }
    }

private:
    struct Part {
        Var<T, Device> var;
        Index start;
        PoolVector<Index> rows;  // of a sparse leaf
    };

    /// Calls `f(row of the leaf's gradient, row of the buffer, length)`.
    template <class F>
    void for_each_row(const Part& part, F f) {
        SparseRows& sparse = *leaf_of(part.var).sparse;
        T* at = elements_.data() + part.start;
        for (const Index row : part.rows) {
            f(sparse.row<T>(row), std::exchange(at, at + sparse.length()), sparse.length());
        }
    }

    PoolVector<Part> parts_;
    UnsetVector<T> elements_;
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::mpi { inline namespace XGRAD_ISA {

// Both are collective. Unless all ranks make the same call on parameters of the same names, shapes
// and kinds, each throws a `ShapeError` and nothing changes. `DeviceError` if MPI is not running.

/// Gives every rank the values that `root` has, those of frozen leaves too. `IndexError` if there
/// is no such rank.
template <class T, class Device>
void broadcast(const Parameters<T, Device>& parameters, MPI_Comm comm = MPI_COMM_WORLD,
               int root = 0) {
    const detail::Group group("broadcast", comm);
    detail::CallText(group, parameters, root).require_agreement(group);
    if (root < 0 || root >= group.size()) {
        detail::fail<IndexError>(
            {"broadcast: root must be in [0, ", group.size(), "), got ", root});
    }
    detail::for_each_leaf(parameters, [&](std::size_t position, const detail::Leaf& /*leaf*/) {
        const Var<T, Device> var = parameters[position];
        Tensor<T> value = var.value().template to<Cpu>();
        group.broadcast(value.mutable_data(), root);
        if (group.rank() != root) {
            var.set_value(value.template to<Device>());
        }
    });
}

/// Replaces each gradient by its mean over the ranks, sent in one buffer. A rank without a gradient
/// counts as zeros, and a leaf that has one on no rank stays without. A sparse Embedding sends
/// only the rows that some rank has used.
template <class T, class Device>
void average_grads(const Parameters<T, Device>& parameters, MPI_Comm comm = MPI_COMM_WORLD) {
    const detail::Group group("average_grads", comm);
    detail::CallText(group, parameters, detail::CallText::no_root).require_agreement(group);
    if (group.size() > 1) {
        detail::GradientBuffer<T, Device>(group, parameters).average(group);
    }
}

}}  // namespace xg::mpi::XGRAD_ISA
