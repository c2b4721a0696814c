// MultiDual: a number that carries one mixed derivative of an order that is known only at run time.
//
// It is a polynomial in ε₁ ... εₙ, each of whose squares is 0, so a coefficient belongs to a subset
// of them. With a + ε₁ + ε₂ for a and x + ε₃ for x, the last coefficient of f(a, x) is ∂³f/∂a²∂x.
#pragma once

#include <xgrad/math/gamma.hpp>

#include <algorithm>
#include <valarray>

namespace xg::detail::multi { inline namespace XGRAD_ISA {

class MultiDual {
public:
    /// A constant, with n of ε.
    MultiDual(double value, int n) : terms_(std::size_t{1} << n) { terms_[0] = value; }

    void add_epsilon(int i) { terms_[std::size_t{1} << i] = 1; }
    double last() const { return terms_[terms_.size() - 1]; }

    friend double value_of(const MultiDual& x) { return x.terms_[0]; }
    friend double magnitude(const MultiDual& x) { return std::abs(x.terms_).max(); }

    friend MultiDual operator+(MultiDual a, const MultiDual& b) { return a.terms_ += b.terms_, a; }
    friend MultiDual operator+(MultiDual a, double b) { return a.terms_[0] += b, a; }
    friend MultiDual operator+(double a, const MultiDual& b) { return b + a; }
    friend MultiDual operator*(double a, MultiDual b) { return b.terms_ *= a, b; }
    friend MultiDual operator-(const MultiDual& a) { return -1 * a; }
    friend MultiDual operator-(const MultiDual& a, const MultiDual& b) { return a + -b; }
    friend MultiDual operator-(const MultiDual& a, double b) { return a + -b; }
    friend MultiDual operator-(double a, const MultiDual& b) { return a + -b; }

    friend MultiDual operator*(const MultiDual& a, const MultiDual& b) {
        MultiDual product = a;
        for (std::size_t set = 0; set < a.terms_.size(); ++set) {
            product.terms_[set] = a.terms_[0] * b.terms_[set];
            for (std::size_t part = set; part != 0; part = (part - 1) & set) {
                product.terms_[set] += a.terms_[part] * b.terms_[set ^ part];
            }
        }
        return product;
    }

    friend MultiDual operator/(double a, const MultiDual& b) {
        const double inverse = 1 / value_of(b);
        return a * inverse * b.series(inverse, [](int k) { return k % 2 == 0 ? 1 : -1; });
    }
    friend MultiDual operator/(const MultiDual& a, const MultiDual& b) { return a * (1 / b); }

    friend MultiDual exp(const MultiDual& x) {
        return std::exp(value_of(x)) * x.series(1, simd::inverse_factorial);
    }
    friend MultiDual log(const MultiDual& x) {
        return x.logarithm(std::log(value_of(x)), 1 / value_of(x));
    }
    friend MultiDual log1p(const MultiDual& x) {
        return x.logarithm(std::log1p(value_of(x)), 1 / (1 + value_of(x)));
    }
    friend MultiDual lgamma(const MultiDual& x) {
        return x.series(1, [at = value_of(x)](int k) {
            return k == 0   ? simd::log_gamma(at)
                   : k == 1 ? simd::digamma(at)
                            : simd::polygamma(k - 1, at) * simd::inverse_factorial(k);
        });
    }

private:
    /// The sum of coefficient(k)·hᵏ, where h is `scale` times all of this but its value.
    template <class F>
    MultiDual series(double scale, F coefficient) const {
        MultiDual h = scale * *this;
        h.terms_[0] = 0;
        const int n = std::countr_zero(terms_.size());
        MultiDual sum(coefficient(n), n);
        for (int k = n; k-- > 0;) {
            sum = sum * h + coefficient(k);
        }
        return sum;
    }

    MultiDual logarithm(double value, double slope) const {
        return series(slope,
                      [value](int k) { return k == 0 ? value : (k % 2 == 0 ? -1.0 : 1) / k; });
    }

    std::valarray<double> terms_;
};

}}  // namespace xg::detail::multi::XGRAD_ISA
