// The kernels of the library xgrad::cuda. Only programs that use the Cuda tag refer to any of it.
//
// Pointers are to device memory unless they say otherwise. Work is queued in order on CUDA's
// default stream, and only `download` waits for it. A failure is a `DeviceError`.
#pragma once

#include <xgrad/backend/cuda/memory.hpp>
#include <xgrad/backend/recurrent_arrays.hpp>

#include <span>

namespace xg::detail::cuda {

enum class Folding : std::uint8_t { sum, product, max, min };

/// Evenly spaced rows of one array, and where they lie in another.
struct Run {
    Index width;
    Index rows;
    Index from;
    Index to;
    Index from_step = 1;
    Index to_step = 1;
};

/// For float, double and Index. Spans are in host memory.
template <class T>
struct Data {
    /// Copies runs of one width or, going `back`, adds their destinations to their origins. Origins
    /// that share a row start at the same one.
    static void move_runs(const T* from, T* to, std::span<const Run> runs, bool back);

    static void take(const T* table, const AxisSplit& split, const Index* indices, Index count,
                     T* gathered);
    static void scatter_add(const T* gathered, const AxisSplit& split, const Index* indices,
                            Index count, T* table);
    static void argmax(const T* x, const AxisSplit& split, Index* positions);

    /// Adds each sequence's sum or mean to its row of `each` or, `back`, the adjoint of that.
    static void sum_segments(const T* from, std::span<const Index> starts, Index width,
                             bool averages, bool back, T* to);
};

template <class To, class From>
void cast(const From* from, Index count, To* to);

struct AdamStep {
    double beta1;
    double beta2;
    double eps;
    double decay;   // of the gradient
    double shrink;  // the value's factor
    double rate;
    double unbias;
};

struct SgdStep {
    double lr;
    double momentum;
    double decay;
    bool nesterov;
};

/// For float and double. Outputs that are gradients are added to.
template <class T>
struct Math {
    /// Folds into `to`, along the axes where `target` has stride 0.
    static void fold(const T* from, const Layout& source, T* to, const Layout& target, Folding how);

    static void divide(T* values, Index count, T divisor);

    /// c = a·b + kept·c, for a `kept` of 0 or 1.
    static void product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, T kept = 1);

    static void add_cumsum(const T* in, const AxisSplit& split, bool from_end, T* out);

    static void cross_entropy(const T* logits, const Index* labels, Index rows, Index classes,
                              T* powers, T* sums, T* loss);
    static void cross_entropy_back(const T* powers, const T* sums, const Index* labels, Index rows,
                                   Index classes, const T* adjoint, T* gradient);

    static void segment_max(const T* rows, std::span<const Index> starts, Index width, T* peaks);
    static void segment_max_back(const T* rows, const T* peaks, const T* adjoint,
                                 std::span<const Index> starts, Index width, T* gradient);

    static void adam(const AdamStep& step, Index count, const T* gradient, T* values, T* mean,
                     T* mean_square);

    /// `velocity` is null without momentum.
    static void sgd(const SgdStep& step, Index count, const T* gradient, T* values, T* velocity);
};

/// As `RecurrentPass`, whose lanes must outlive it.
template <class T>
struct Gru {
    RecurrentArrays<const T> in;
    CellKind kind;  // not the LSTM
    std::span<const SequenceLane> lanes;
    bool reset_after = kind == CellKind::gru_reset_after;

    Shape work_shape() const { return {in.x.rows, 5 * in.wh.rows}; }
    void forward(T* work, T* y, T* last) const;
    void backward(const T* work, const T* dy, const T* dlast, const RecurrentArrays<T>& into) const;
};

}  // namespace xg::detail::cuda
