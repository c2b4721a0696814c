// An initial value problem on plain doubles: its solution, and the derivatives of that.
//
// Derivatives are solutions of further equations, whose errors the steps are chosen by too. Those
// of the steps alone would be wrong wherever y is at rest while its derivatives are not.
#pragma once

#include <xgrad/ode/dormand_prince.hpp>

namespace xg::detail::equations { inline namespace XGRAD_ISA {

using Method = std::unique_ptr<Stepper> (*)(const System& system, const OdeOptions& options);

template <class Kind>
std::unique_ptr<Stepper> method(const System& system, const OdeOptions& options) {
    return std::make_unique<Kind>(system, options);
}

/// The equations take the time since the first of these.
struct Schedule {
    std::vector<double> times;
    OdeOptions options;
    Method make_stepper;
};

class Problem {
public:
    /// `values` are the n of y0, and then the parameters.
    Problem(const Equations& f, const Schedule& schedule, Vector values, Index n,
            bool for_derivatives)
        : f_(f),
          schedule_(schedule),
          options_(schedule.options),
          values_(std::move(values)),
          n_(n) {
        // The implicit method's errors add up to far more than one step's, in derivatives most.
        const double share = options_.stiff && for_derivatives ? 0.01 : 1;
        options_.rtol = std::max(share * options_.rtol, options_.stiff ? 1e-13 : 1e-15);
        options_.atol *= share;
    }

    Inputs inputs(Index width) const { return {values_, n_, width}; }

    /// The change in an input by which its derivatives are measured, so that `atol` is not too
    /// loose for those by a large one.
    double unit(Index input) const { return std::max(1.0, std::abs(values_[input])); }

    /// `[times, n, width]`, with whatever derivatives the inputs have.
    Vector solve(const Inputs& from, std::vector<Piece>* path = nullptr) const {
        const std::vector<double>& times = schedule_.times;
        System system{n_, from.width(), 0, from.field_of(f_), {}, {}, 1, times[0]};
        if (options_.stiff) {
            system.parts_used = from.parts_used();
            system.values_only = inputs(1).field_of(f_);
            system.jacobian = Jacobian(f_, values_, n_);
        }
        const auto size = static_cast<std::size_t>(system.size());
        Vector rows(times.size() * size);
        std::unique_ptr<Stepper> stepper;
        double t = 0;
        for (std::size_t i = 0; i < times.size() && size > 0; ++i) {
            if (times[i] == times[0]) {
                std::copy_n(from.unknowns(), size, &rows[i * size]);
                continue;
            }
            if (!stepper) {
                stepper = schedule_.make_stepper(system, options_);
                stepper->start(from.unknowns());
            }
            t = advance(*stepper, system, t, elapsed(i), elapsed(times.size() - 1), path);
            stepper->piece().evaluate(elapsed(i), {&rows[i * size], size});
        }
        return rows;
    }

    /// The gradient of Σ seeds·y by the inputs, given the `path` of a plain solve. Going back from
    /// the end, λ' = -λᵀ·∂f/∂y takes up each seed at its time, and the parameters gather λᵀ·∂f/∂p.
    Vector adjoint(const std::vector<Piece>& path, const Vector& seeds) const {
        const std::vector<double>& times = schedule_.times;
        const double scale = largest(seeds);
        Vector z(values_.size(),
                 std::isfinite(scale) ? 0 : std::numeric_limits<double>::quiet_NaN());
        if (scale == 0 || !std::isfinite(scale)) {
            return z;
        }
        Vector units(values_.size(), 1);
        for (Index j = n_; j < std::ssize(units); ++j) {
            units[j] = unit(j);
        }
        double now = 0;  // where the stepper starts
        System system = adjoint_system(path, units, now);
        const std::unique_ptr<Stepper> stepper = schedule_.make_stepper(system, options_);

        for (std::size_t i = times.size(); i-- > 0;) {
            const std::span<const double> seed(&seeds[i * n_], n_);
            if (i > 0 && largest(seed) == 0) {
                continue;
            }
            if (const double span = now - elapsed(i); span > 0) {
                system.origin = times[0] + now;
                stepper->start(z.data());
                advance(*stepper, system, 0, span, span, nullptr);
                stepper->piece().evaluate(span, z);
            }
            now = elapsed(i);
            for (Index k = 0; k < n_; ++k) {
                z[k] += seed[k] / scale;
            }
        }
        for (std::size_t j = 0; j < z.size(); ++j) {
            z[j] *= scale / units[j];
        }
        return z;
    }

    /// The greatest magnitude, or a NaN.
    static double largest(std::span<const double> x) {
        double most = 0;
        for (const double element : x) {
            most = math::maximum(most, std::abs(element));
        }
        return most;
    }

private:
    double elapsed(std::size_t i) const { return schedule_.times[i] - schedule_.times[0]; }

    /// Steps until `goal` is reached or passed, and returns the time.
    double advance(Stepper& stepper, const System& system, double t, double goal, double end,
                   std::vector<Piece>* path) const {
        for (std::int64_t count = 0; t < goal; ++count) {
            if (count == options_.max_steps) {
                system.give_up(
                    t, join({"it has taken max_steps = ", count, " steps; ",
                             options_.stiff ? "raise that, or loosen the tolerances"
                                            : "if the equations are stiff, set .stiff = true"}));
            }
            t = stepper.step(end);
            if (path != nullptr) {
                path->push_back(stepper.piece());
            }
        }
        return t;
    }

    /// Its time runs back from `now`.
    System adjoint_system(const std::vector<Piece>& path, const Vector& units,
                          const double& now) const {
        const auto state_at = [&path, y = Vector(n_)](double t) mutable {
            const auto piece =
                std::ranges::lower_bound(path.begin(), path.end() - 1, t, {}, &Piece::origin);
            piece->evaluate(t, y);
            return y.data();
        };
        const Pullback pull = f_.pullback(n_, std::span(values_).subspan(n_));
        System system{n_, 1, std::ssize(values_) - n_, {}, {}, {}, 1, 0, -1};
        system.field = [pull, at = state_at, &now, &units](double s, const double* lambda,
                                                           double* dz) mutable {
            pull(now - s, at(now - s), lambda, dz);
            std::transform(units.begin(), units.end(), dz, dz, std::multiplies<>{});
        };
        if (options_.stiff) {
            system.values_only = [pull, at = state_at, &now, sums = Vector(values_.size()), n = n_](
                                     double s, const double* lambda, double* dz) mutable {
                pull(now - s, at(now - s), lambda, sums.data());
                std::copy_n(sums.data(), n, dz);
            };
            system.jacobian = [slopes = Jacobian(f_, values_, n_), at = state_at, &now, n = n_](
                                  double s, const double* /*lambda*/, double* columns) mutable {
                slopes(now - s, at(now - s), columns);
                for (Index i = 0; i < n; ++i) {
                    for (Index j = 0; j < i; ++j) {
                        std::swap(columns[i * n + j], columns[j * n + i]);
                    }
                }
            };
        }
        return system;
    }

    const Equations& f_;
    const Schedule& schedule_;
    OdeOptions options_;
    Vector values_;
    Index n_;
};

}}  // namespace xg::detail::equations::XGRAD_ISA
