// What repeated eigenvalues and singular values do to a gradient.
//
// The gradient through the vectors divides by the gap between each two values. Where that is 0:
//
// - If the loss changes as the two vectors turn within their plane, it has no gradient.
// - If it does not, and the two values have equal adjoints, the term is 0. For equal adjoints to be
//   no accident, the forward kernel leaves such vectors in no special position.
// - If their adjoints differ, as for v·f(w)·vᵀ, the term is a 0/0 whose limit the adjoints do not
//   determine. That can happen only if the vectors are used, even with an adjoint of 0.
//
// The first and the last are errors.
#pragma once

#include <xgrad/backend/cpu/decompositions.hpp>
#include <xgrad/ops/factor.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A copy of its first input. The second gets a gradient of 1, by which the op that made both
/// learns that the first is used.
template <class T, class Device>
class Watched final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "watched"; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Watched> load(const SavedOp& saved) {
        return saved.is("watched", "xx") ? std::make_shared<Watched>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_shape("watched", "the mark", {}, inputs[1]);
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        std::copy_n(c.input(0).data(), c.input(0).size(), c.output().data());
    }

    void vjp(const Vjp<T, Device>& c) const override {
        c.add_to_grad(0, c.output_grad());
        c.add_to_grad(1, ones<T>({}));
    }
};

template <class A>
A watched(const A& vectors, const A& mark) {
    if constexpr (HoldsVar<A> && IsCpu<typename A::device_type>) {
        return xg::apply(make_pooled<Watched<typename A::value_type, Cpu>>(), vectors, mark);
    } else {
        return vectors;
    }
}

/// The elements of a Var within a rule. A trace runs rules anew, so they may be read.
template <class T>
class Elements {
public:
    explicit Elements(const Var<T>& x) : array_(contiguous<T, Cpu>(Access::array(x))) {}

    const T* from(Index at) const { return array_->data<const T>() + at; }
    T operator[](Index at) const { return *from(at); }

    /// The largest magnitude within one of some equal parts.
    T largest(Index part, Index parts) const {
        const Index size = array_->size() / parts;
        return std::accumulate(from(part * size), from((part + 1) * size), T{0},
                               [](T most, T x) { return std::max(most, std::abs(x)); });
    }

private:
    ArrayRef array_;
};

template <class T>
class Ties {
    using V = Var<T>;

public:
    /// `w` are the values, and the others the adjoints of those and of the vectors on each side.
    Ties(const char* op, const V& w, const V& dw, const V& left, const V& right)
        : op_(op), w_(w), values_(w), dw_(dw), left_(left), right_(right) {}

    /// numerators[i, j] / (w[j] + sign·w[i]), and 0 where that is 0/0. Unless the sign is 0, so is
    /// the diagonal.
    V divided(const V& numerators, int sign) const {
        const auto quotient = [](auto top, auto is_void, auto of_j, auto of_i, auto factor) {
            return math::where(is_void != 0, 0, top / (of_j + factor * of_i));
        };
        const V row = xg::expand_dims(w_, -2);
        return formula(quotient, numerators, constant(voids(numerators, sign)), row,
                       sign != 0 ? xg::expand_dims(w_, -1) : row, sign);
    }

private:
    Tensor<T> voids(const V& numerators, int sign) const {
        Tensor<T> mask = zeros<T>(numerators.shape());
        const std::span<T> is_void = mask.mutable_data();
        const Elements<T> tops(numerators);
        const Index rows = numerators.shape(-2);
        const Index k = numerators.shape(-1);
        const Index count = is_void.empty() ? 0 : std::ssize(is_void) / (rows * k);
        for (Index matrix = 0, at = 0; matrix < count; ++matrix) {
            const T* const w = values_.from(matrix * k);
            const T* const dw = dw_.from(matrix * k);
            const T tolerance = tie_tolerance(w, k);
            std::optional<Noise> noise;
            for (Index i = 0; i < rows; ++i) {
                for (Index j = 0; j < k; ++j, ++at) {
                    const auto pair = [&](const T* x) {
                        return std::abs(x[j] + (sign != 0 ? static_cast<T>(sign) * x[i] : 0));
                    };
                    is_void.data()[at] = sign != 0 && i == j;
                    if (is_void.data()[at] == 0 &&
                        pair(w) <= tolerance * static_cast<T>(2 + k / 8)) {
                        noise = noise ? noise : noise_of(matrix, count);
                        is_void.data()[at] =
                            vanishes(pair(w) <= tolerance, std::abs(tops[at]) > noise->of_vectors,
                                     pair(dw) > noise->of_values);
                    }
                }
            }
        }
        return mask;
    }

    /// How much of an adjoint rounding may account for.
    struct Noise {
        T of_values;
        T of_vectors;
    };

    Noise noise_of(Index matrix, Index count) const {
        const T share = std::sqrt(std::numeric_limits<T>::epsilon());
        return {share * dw_.largest(matrix, count),
                share * std::max(left_.largest(matrix, count), right_.largest(matrix, count))};
    }

    /// A gap that is not `tied`, but might still be rounding, is taken as whichever gives a
    /// gradient.
    bool vanishes(bool tied, bool turns, bool differ) const {
        if (!tied) {
            return !turns && !differ && !modes().recording;
        }
        const char* const advice = "; add a small random matrix to part them";
        if (modes().recording) {
            fail<MissingRule>({op_,
                               ": where values are repeated, or a singular value is 0, its "
                               "vectors have only a plain gradient",
                               advice});
        }
        if (turns) {
            fail<NumericError>({op_,
                                ": there is no gradient, since the result depends on vectors "
                                "that repeated or zero values leave undetermined",
                                advice});
        }
        if (differ) {
            fail<NumericError>({op_,
                                ": cannot find the gradient of a result that depends on both "
                                "vectors and repeated or zero values, nor the Hessian of one that "
                                "depends on such values",
                                advice});
        }
        return true;
    }

    const char* op_;
    V w_;
    Elements<T> values_;
    Elements<T> dw_;
    Elements<T> left_;
    Elements<T> right_;
};

using TieOps = List<ArrayOp<Watched, Takes::reals_on_cpu>>;

}}  // namespace xg::detail::XGRAD_ISA
