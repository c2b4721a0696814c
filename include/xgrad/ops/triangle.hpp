// The array ops that take a part of a matrix: its diagonal, or a triangle.
#pragma once

#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/graph/apply.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline void require_matrix(std::string_view op, const Shape& a) {
    if (a.rank() < 2) {
        fail<ShapeError>({op, ": a must be [..., rows, columns], got ", a});
    }
}

template <class T, class Device>
class Diag final : public LinearOp<T, Device> {
public:
    std::string name() const override { return "diag"; }

    static std::shared_ptr<Diag> load(const SavedOp& saved) {
        return saved.is("diag", "x") ? std::make_shared<Diag>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const Shape& a = inputs[0];
        if (a.rank() == 0) {
            fail<ShapeError>({"diag: a must be a vector or matrices, got ", a});
        }
        return a.rank() == 1 ? Shape{a[0], a[0]}
                             : splice(a, a.rank() - 2, a.rank(), {std::min(a[-2], a[-1])});
    }

    void forward(const Forward<T, Device>& c) const override { add(c.input(0), c.output()); }
    void backward(const Backward<T, Device>& c) const override {
        add(c.output_grad(), c.input_grad(0));
    }

private:
    static void add(ArrayView<const T> from, ArrayView<T> to) {
        const bool extracts = from.rank() > to.rank();
        const Shape& matrices = extracts ? from.shape() : to.shape();
        const Index length = extracts ? to.shape(-1) : from.shape(-1);
        const Layout diagonals{{length > 0 ? size_of(batch_of(matrices, 2)) : 0, length},
                               {matrices[-2] * matrices[-1], matrices[-1] + 1},
                               extracts ? std::ssize(to) : std::ssize(from)};
        if constexpr (IsCuda<Device>) {
            const Layout dense = dense_layout(diagonals.shape);
            cuda::Memory<T>::move(from.data(), extracts ? diagonals : dense, to.data(),
                                  extracts ? dense : diagonals, true);
            return;
        }
        for (Index i = 0, step = diagonals.strides[1]; i < diagonals.shape[0]; ++i) {
            const Index corner = i * diagonals.strides[0];
            extracts
                ? add_rows<T>({from.data() + corner, step}, {to.data() + i * length, 1}, length, 1)
                : add_rows<T>({from.data() + i * length, 1}, {to.data() + corner, step}, length, 1);
        }
    }
};

template <class T, class Device>
class Tril final : public LinearOp<T, Device> {
public:
    explicit Tril(Index diagonal) : diagonal_(diagonal) {}

    std::string name() const override { return "tril"; }
    State state() const override { return State().set("diagonal", diagonal_); }

    static std::shared_ptr<Tril> load(const SavedOp& saved) {
        return saved.is("tril", "x") ? std::make_shared<Tril>(saved.get("diagonal")) : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_matrix("tril", inputs[0]);
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override { add(c.input(0), c.output()); }
    void backward(const Backward<T, Device>& c) const override {
        add(c.output_grad(), c.input_grad(0));
    }

private:
    void add(ArrayView<const T> from, ArrayView<T> to) const {
        const Index cols = from.shape(-1);
        const Index rows = from.shape(-2);
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::add_tril(from.data(), std::ssize(from), rows, cols, diagonal_,
                                    to.data());
            return;
        }
        for (Index row = 0; row * cols < std::ssize(from); ++row) {
            add_rows<T>({from.data() + row * cols, 0}, {to.data() + row * cols, 0}, 1,
                        std::min(row % rows + 1 + std::min(diagonal_, cols), cols));
        }
    }

    Index diagonal_;
};

using TriangleOps = List<ArrayOp<Diag>, ArrayOp<Tril>>;

}}  // namespace xg::detail::XGRAD_ISA
