// The array op behind expm.
#pragma once

#include <xgrad/ops/determinant.hpp>
#include <xgrad/ops/join.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// It is made of other ops, but is one itself, since how many it runs depends on the values.
template <class T, class Device>
class Expm final : public BuiltInOp<T, Device> {
    using V = Var<T>;

public:
    std::string name() const override { return "expm"; }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<Expm> load(const SavedOp& saved) {
        return saved.is("expm", "x") ? std::make_shared<Expm>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_square(name(), "a", inputs[0]);
        return inputs[0];
    }

    // Higham's "scaling and squaring": eᵃ is the Padé approximant of a/2ˢ, squared s times.
    void forward(const Forward<T, Device>& c) const override {
        const Override<Tracer*> untraced(this_thread().tracer, nullptr);
        const Override<bool> quiet(modes().detecting, false);
        const V a = constant(borrow(c.input(0).data(), c.input_shape(0)));
        const V halvings = exponents(a, 5.37, true);
        V power = pade(halved(a, halvings));
        const std::vector<T> counts = halvings.value().to_vector();
        const T most = counts.empty() ? 0 : *std::max_element(counts.begin(), counts.end());
        for (int done = 0; static_cast<T>(done) < most; ++done) {
            const auto next = [](auto count, auto so_far, auto squared, auto same) {
                return math::where(so_far < count, squared, same);
            };
            power = formula(next, halvings, done, xg::matmul(power, power), power);
        }
        power.value().copy_to({c.output().data(), c.output().size()});
    }

    // The gradient is the upper right block of the exponential of [[aᵀ, g], [0, aᵀ]].
    void vjp(const Vjp<T, Device>& c) const override {
        const V a = transposed(c.input(0));
        const V size = exponents(c.output_grad(), 1, false);
        const V top = xg::concat(std::array{a, halved(c.output_grad(), size)}, -1);
        const V bottom = xg::concat(std::array{constant(zeros<T>(a.shape())), a}, -1);
        const V whole = xg::apply(make_pooled<Expm>(), xg::concat(std::array{top, bottom}, -2));
        const V corner = xg::slice(xg::slice(whole, -2, none, a.shape(-1)), -1, a.shape(-1), none);
        c.add_to_grad(0, halved(corner, formula([](auto s) { return -s; }, size)));
    }

private:
    /// For each matrix, the least s by which its largest sum of a row, over 2ˢ, is within `bound`.
    static V exponents(const V& x, double bound, bool at_least_zero) {
        const ArrayRef dense = contiguous<T, Cpu>(Access::array(x));
        const MatrixBatch<T> a("expm", dense->data<const T>(), x.shape());
        const auto exponent = [&](Index i) {
            double norm = 0;
            for (const T* row = a[i]; row != a[i] + a.size(); row += a.cols) {
                const double sum = std::accumulate(row, row + a.cols, 0.0, [](double s, T element) {
                    return s + std::abs(element);
                });
                if (!std::isfinite(sum)) {
                    a.refuse(i, at_least_zero ? "the matrix holds a NaN or an infinity"
                                              : "its gradient holds a NaN or an infinity");
                }
                norm = std::max(norm, sum);
            }
            const double most = std::numeric_limits<T>::max_exponent - 2;
            return norm == 0 ? 0
                             : std::clamp(std::ceil(std::log2(norm / bound)),
                                          at_least_zero ? 0 : -most, most);
        };
        return per_matrix(constant(generate<T, Cpu>("expm", batch_of(x.shape(), 2), exponent)));
    }

    static V halved(const V& x, const V& times) {
        const V factors = formula([](auto s) { return math::pow(2, -s); }, times);
        return formula([](auto element, auto factor) { return element * factor; }, x, factors);
    }

    /// p(a)/p(-a), where p has degree 13.
    static V pade(const V& a) {
        std::array<double, 14> b{1};
        for (std::size_t j = 1; j < b.size(); ++j) {
            b[j] = b[j - 1] * static_cast<double>(14 - j) / static_cast<double>(j * (27 - j));
        }
        const V a2 = xg::matmul(a, a);
        const V a4 = xg::matmul(a2, a2);
        const V a6 = xg::matmul(a4, a2);
        const V identity = constant(eye<T>(a.shape(-1)));
        const auto terms = [&](const V& start, double weight, std::size_t j) {
            const auto sum = [](auto w, auto w0, auto x, auto x0, auto y, auto y0, auto z,
                                auto z0) { return w * w0 + x * x0 + y * y0 + z * z0; };
            return formula(sum, start, weight, a2, b[j], a4, b[j + 2], a6, b[j + 4]);
        };
        const auto every_other = [&](std::size_t j) {
            const V low = terms(identity, b[j], j + 2);
            return formula([](auto x, auto y) { return x + y; }, low,
                           xg::matmul(a6, terms(identity, 0, j + 8)));
        };
        const V even = every_other(0);
        const V odd = xg::matmul(a, every_other(1));
        const auto joined = [&](int sign) {
            return formula([](auto x, auto y, auto s) { return x + s * y; }, even, odd, sign);
        };
        return xg::apply(make_pooled<Solve<T, Cpu>>(SolveForm{}), joined(-1), joined(1));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Expm)

using MatrixFunctions = List<ArrayOp<Expm, Takes::reals_on_cpu>>;

}}  // namespace xg::detail::XGRAD_ISA
