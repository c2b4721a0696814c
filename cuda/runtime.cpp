// Memory, transfers and products, above the platform.
#include "runtime.hpp"

#include "platform.hpp"

#include <atomic>

namespace xg::detail::cuda {
namespace {

constinit std::atomic<Fault*> record{nullptr};

void report_fault() {
    Fault* const on_device = record.load();
    Fault fault{};
    if (on_device != nullptr) {
        platform::download(&fault, on_device, sizeof(fault));
    }
    if (fault.kind == Fault::none) {
        return;
    }
    const Fault clear{};
    platform::upload(on_device, &clear, sizeof(clear));
    if (fault.kind == Fault::cast) {
        fail<NumericError>({"cast: element ", fault.position,
                            " is not a 64-bit integer; the GPU met it before this read"});
    }
    fail<IndexError>({fault.kind == Fault::take    ? "take: indices"
                      : fault.kind == Fault::label ? "cross_entropy: labels"
                                                   : "index_add: indices",
                      " must be in [0, ", fault.extent, "), got ", fault.value, " at position ",
                      fault.position, "; the GPU met it before this read"});
}

// cuBLAS may add a product's terms one after the other, and a float sum stops growing at 2^24 equal
// terms. So a long inner extent is cut into pieces, whose products are then folded.
constexpr Index longest_plain_product = 4096;

/// Each piece costs a pass over the result, so a large result has the longest pieces.
Index piece_length(const Matrix<float>& c) {
    return c.rows * c.cols < Index{1} << 20 ? 256 : longest_plain_product;
}

/// `count` matrices that all lie on `c`.
Layout repeated(const Matrix<float>& c, Index count) {
    Layout layout;
    layout.append(count, 0);
    layout.append(c.rows, c.row_stride);
    layout.append(c.cols, c.col_stride);
    return layout;
}

/// c += a·b for a `row_major` c, with the products of all pieces in memory at once.
void add_pieces(Matrix<const float> a, Matrix<const float> b, Matrix<float> c) {
    const Index piece = piece_length(c);
    const Layout target = repeated(c, divided_up(a.cols, piece));
    const Scratch<float> products(size_of(target.shape));
    for (Index first = 0; first < a.cols;) {  // the whole pieces, then what is left
        const Index length = std::min(piece, a.cols - first);
        const Index count = (a.cols - first) / length;
        const Matrix<const float> left = a.block(0, first, a.rows, length);
        const Matrix<const float> right = b.block(first, 0, length, b.cols);
        platform::gemm_batch(
            !right.row_major(), !left.row_major(), static_cast<int>(c.cols),
            static_cast<int>(c.rows), static_cast<int>(length), right.data, right.leading(),
            length * b.row_stride, left.data, left.leading(), length * a.col_stride,
            products.data() + first / piece * c.rows * c.cols, static_cast<int>(count));
        first += count * length;
    }
    Math<float>::fold(products.data(), dense_layout(target.shape), c.data, target, Folding::sum);
}

/// As `add_pieces`, in bounded memory. The sums form a tree, so that none has many terms.
void add_long_product(Matrix<const float> a, Matrix<const float> b, Matrix<float> c) {
    constexpr Index branches = 16;
    constexpr Index most_floats = Index{1} << 24;
    constexpr Index most_pieces = 4096;
    const Index size = c.rows * c.cols;
    const Index at_once = piece_length(c) * std::clamp<Index>(most_floats / size, 1, most_pieces);
    Index span = at_once;
    while (span * branches < a.cols) {
        span *= branches;
    }
    for (Index first = 0; first < a.cols; first += span) {
        const Matrix<const float> left = a.block(0, first, a.rows, span);
        const Matrix<const float> right = b.block(first, 0, span, b.cols);
        if (span == at_once) {
            add_pieces(left, right, c);
        } else {
            const Scratch<float> sum(size);
            const Layout target = repeated(c, 1);
            Memory<float>::fill(sum.data(), size, 0);
            add_long_product(left, right, {sum.data(), c.rows, c.cols, c.cols, 1});
            Memory<float>::move(sum.data(), dense_layout(target.shape), c.data, target, true);
        }
    }
}

}  // namespace

void* allocate(std::size_t bytes) {
    return platform::allocate(std::max<std::size_t>(bytes, 1));
}

void release(void* memory) noexcept {
    platform::release(memory);
}

void upload(void* to, const void* host, std::size_t bytes) {
    if (bytes > 0) {
        platform::upload(to, host, bytes);
    }
}

void download(void* host, const void* from, std::size_t bytes) {
    report_fault();
    if (bytes > 0) {
        platform::download(host, from, bytes);
    }
}

Fault* fault_record() {
    static Fault* const made = [] {
        const Fault clear{};
        auto* memory = static_cast<Fault*>(allocate(sizeof(clear)));
        upload(memory, &clear, sizeof(clear));
        return record = memory;
    }();
    return made;
}

template <class T>
void Math<T>::product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, T kept) {
    if (c.rows == 0 || c.cols == 0 || a.cols == 0) {
        return;
    }
    require_blas_extents(c.rows, c.cols, a.cols);
    if (!c.row_major()) {
        product(b.transposed(), a.transposed(), c.transposed(), kept);
        return;
    }
    if constexpr (std::same_as<T, float>) {
        if (a.cols > longest_plain_product && kept != 0) {
            add_long_product(a, b, c);
            return;
        }
    }
    // Read as column-major, a row-major matrix is its transpose, and cᵀ = bᵀ·aᵀ.
    platform::gemm(!b.row_major(), !a.row_major(), static_cast<int>(c.cols),
                   static_cast<int>(c.rows), static_cast<int>(a.cols), b.data, b.leading(), a.data,
                   a.leading(), kept, c.data, c.leading());
}

template void Math<float>::product(Matrix<const float>, Matrix<const float>, Matrix<float>, float);
template void Math<double>::product(Matrix<const double>, Matrix<const double>, Matrix<double>,
                                    double);

}  // namespace xg::detail::cuda
