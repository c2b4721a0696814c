// The kernels of the library xgrad::cuda. Only programs that use the Cuda tag refer to any of it.
//
// Pointers are to device memory unless they say otherwise. Work is queued in order on
// `cuda_stream()`, and only `download` waits for it. A failure is a `DeviceError`.
#pragma once

#include <xgrad/backend/cuda/memory.hpp>
#include <xgrad/backend/matrix.hpp>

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

/// What `take_along_axis` takes from an array of `size` elements.
struct Picks {
    Layout lines;    // for each result, the start of its line in that array
    Layout choices;  // and the place of its index
    const Index* indices;
    Index count;   // of those
    Index extent;  // of a line
    Index stride;
    Index size;
};

/// For float, double and Index. Spans are in host memory.
template <class T>
struct Data {
    /// Copies runs of one width or, going `back`, adds their destinations to their origins. Origins
    /// that share a row start at the same one.
    static void move_runs(const T* from, T* to, std::span<const Run> runs, bool back);

    static void take(const T* table, const AxisSplit& split, const Index* indices, Index count,
                     T* gathered, bool adds);
    static void scatter_add(const T* gathered, const AxisSplit& split, const Index* indices,
                            Index count, T* table);

    /// Writes what is picked or, going `back`, adds to where it was.
    static void along_axis(const T* from, const Picks& picks, bool back, T* to);

    /// Adds each sequence's sum or mean to its row of `each` or, `back`, the adjoint of that.
    static void sum_segments(const T* from, std::span<const Index> starts, Index width,
                             bool averages, bool back, T* to);
};

/// Positions along an axis, in the orders of `Ranking`. For float, double and Index.
template <class T>
struct Order {
    static void first(const T* x, const AxisSplit& split, bool descends, Index* positions);
    static void sort(const T* x, const AxisSplit& split, bool descends, Index count,
                     Index* positions);
};

template <class T>
struct Stretch {
    const T* from;
    T* to;
    Index size;
    bool adds = false;
};

/// One launch serves 64 arrays. For float and double.
template <class T>
struct Many {
    static void move(std::span<const Stretch<T>> arrays, T factor = 1);

    /// Of all `from`. It waits for the device.
    static double sum_of_squares(std::span<const Stretch<T>> arrays);
};

/// Row-major matrices `[batch..., n, n]`, of float or double. The next `download` throws if one
/// does not suit.
template <class T>
struct Square {
    const T* a;
    Shape batch;
    Index n;

    /// Replaces each `x[loop..., n, k]` by a⁻¹·x or a⁻ᵀ·x. `triangle` is 'L', 'U' or 0.
    void solve(char triangle, bool transposed, const Shape& loop, Index k, T* x) const;
    void identities(T* to) const;
    void cholesky(T* l) const;

    /// With `signs`, the values are the logarithms of their magnitudes.
    void determinants(bool positive, T* values, T* signs) const;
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

    /// Adds or writes c = alpha·a·b for batches that broadcast to `loop`. If it adds, several
    /// products may share a c. With no inner extent, it does nothing.
    static void products(const Shape& loop, const Batch<const T>& a, const Batch<const T>& b,
                         const Batch<T>& c, bool adds, T alpha = 1);

    static void product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool adds = true) {
        products({}, {a}, {b}, {c}, adds);
    }

    static void add_cumsum(const T* in, const AxisSplit& split, bool from_end, T* out);
    static void linear_scan(const T* a, const T* b, const AxisSplit& split, bool is_chained, T* h);
    static void add_tril(const T* from, Index size, Index rows, Index cols, Index diagonal, T* to);

    /// Writes 0 with probability `p`, and otherwise 1.
    static void draw_mask(std::uint64_t key, double p, Index count, T* kept);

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

}  // namespace xg::detail::cuda
