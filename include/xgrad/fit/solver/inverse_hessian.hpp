// L-BFGS's estimate of the inverse Hessian, over a diagonal that learns each parameter's units.
//
// A step s changes the gradient by y, and c = s·y is the curvature that it met. For f = Σ hᵢxᵢ²/2,
// sᵢ/yᵢ is 1/hᵢ after any one step, however unlike the hᵢ are. Where parameters are coupled, the
// diagonal D that best fits several steps, in that it minimises Σ (sᵀD⁻¹s + yᵀDy)/c, is
//
//     Dᵢ = √( Σ sᵢ²/c  /  Σ yᵢ²/c ).
//
// Multiplying a parameter by k multiplies its Dᵢ by k², so the steps do not depend on its units.
#pragma once

#include <xgrad/fit/solver/landscape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

class InverseHessian {
public:
    explicit InverseHessian(Vector diagonal)
        : diagonal_(std::move(diagonal)), steps_(diagonal_.size()), changes_(diagonal_.size()) {}

    const Vector& diagonal() const { return diagonal_; }

    /// Forgets all but the part of the diagonal where the `measured` one is 0, and learns afresh.
    void restart(const Vector& measured, std::vector<Secant>& secants) {
        for (std::size_t i = 0; i < diagonal_.size(); ++i) {
            diagonal_[i] = measured[i] > 0 ? measured[i] : diagonal_[i];
            steps_[i] = changes_[i] = 0;
        }
        secants_.clear();
        for (Secant& secant : secants) {
            learn(secant, 1);
        }
    }

    /// Takes the secant's vectors, and leaves in their place those of one that is dropped. Older
    /// secants count for less in the diagonal, by the factor `fading`.
    void learn(Secant& secant, double fading = 0.9) {
        if (!(secant.curvature > 0 && std::isfinite(1 / secant.curvature + secant.curvature))) {
            return;
        }
        fit_diagonal(secant, fading);
        // A long memory pays wherever it is cheap.
        if (secants_.size() < std::clamp<std::size_t>(20000 / diagonal_.size(), 10, 100)) {
            secants_.emplace_back();
        }
        std::rotate(secants_.begin(), secants_.end() - 1, secants_.end());
        std::swap(secants_.front(), secant);
    }

    /// Multiplies v by the estimate, with the two-loop recursion. The parameters that are `held`
    /// are left out of the problem, and come out as 0.
    void apply(Vector& v, const std::vector<std::size_t>& held) const {
        const auto hold = [&] {
            for (const std::size_t i : held) {
                v[i] = 0;
            }
        };
        hold();
        Vector weights(secants_.size());
        Vector curvatures(secants_.size());
        for (std::size_t k = 0; k < secants_.size(); ++k) {
            const auto& [s, y, whole] = secants_[k];
            double curvature = whole;
            for (const std::size_t i : held) {
                curvature -= s[i] * y[i];
            }
            if (curvature > 1e-8 * whole) {
                curvatures[k] = curvature;
                weights[k] = inner(s, v) / curvature;
                add_scaled(v, -weights[k], y);
                hold();
            }
        }
        const double factor =
            secants_.empty() || curvatures[0] == 0 ? 1 : size_factor(curvatures[0], held);
        for (std::size_t i = 0; i < v.size(); ++i) {
            v[i] *= diagonal_[i] * factor;
        }
        for (std::size_t k = secants_.size(); k-- > 0;) {
            if (curvatures[k] > 0) {
                add_scaled(v, weights[k] - inner(secants_[k].change, v) / curvatures[k],
                           secants_[k].step);
                hold();
            }
        }
    }

private:
    bool is_small() const { return diagonal_.size() <= few_parameters; }

    /// Many parameters tend to share their units, and noise in the diagonal would only slow them.
    /// So theirs changes by a common factor, but for elements that are then far from their best.
    void fit_diagonal(const Secant& secant, double fading) {
        const double weight = 1 / secant.curvature;
        const double along = sum_of(diagonal_.size(), [&](std::size_t i) {
            steps_[i] = fading * steps_[i] + secant.step[i] * weight * secant.step[i];
            return steps_[i] / diagonal_[i];
        });
        const double across = sum_of(diagonal_.size(), [&](std::size_t i) {
            changes_[i] = fading * changes_[i] + secant.change[i] * weight * secant.change[i];
            return changes_[i] * diagonal_[i];
        });
        const double common = std::sqrt(along / across);
        const double slack = is_small() ? 1 : 100;
        for (std::size_t i = 0; i < diagonal_.size(); ++i) {
            double& element = diagonal_[i];
            element *= std::isnormal(common * element) ? common : 1;
            const double square = element * changes_[i] * element;
            if (square > slack * slack * steps_[i] || slack * slack * square < steps_[i]) {
                const double best = std::sqrt(steps_[i]) / std::sqrt(changes_[i]);
                element =
                    std::isnormal(best) ? std::clamp(element, best / slack, best * slack) : element;
            }
        }
    }

    /// Sizes the diagonal to the newest secant, by one of Barzilai and Borwein's two factors. The
    /// larger one serves where the memory spans all directions, and soon corrects any excess.
    double size_factor(double curvature, const std::vector<std::size_t>& held) const {
        const Secant& newest = secants_.front();
        const auto term = [&](std::size_t i) {
            return is_small() ? newest.step[i] / diagonal_[i] * newest.step[i]
                              : newest.change[i] * diagonal_[i] * newest.change[i];
        };
        auto next_held = held.begin();
        const double square = sum_of(diagonal_.size(), [&](std::size_t i) {
            const bool skipped = next_held != held.end() && *next_held == i;
            next_held += skipped ? 1 : 0;
            return skipped ? 0 : term(i);
        });
        const double factor = is_small() ? square / curvature : curvature / square;
        return std::isnormal(factor) ? factor : 1;
    }

    Vector diagonal_;
    Vector steps_;                 // Σ sᵢ²/c
    Vector changes_;               // Σ yᵢ²/c
    std::vector<Secant> secants_;  // the newest first
};

}}  // namespace xg::detail::XGRAD_ISA
