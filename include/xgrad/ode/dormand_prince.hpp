// Dormand and Prince's explicit pair of orders 5 and 4, with its interpolant (Hairer, Nørsett and
// Wanner, "Solving ordinary differential equations I", II.5 and II.6).
#pragma once

#include <xgrad/ode/stepper.hpp>

#include <numeric>

namespace xg::detail::equations { inline namespace XGRAD_ISA {

class DormandPrince final : public Stepper {
    using P = Pack<double>;

public:
    DormandPrince(const System& system, const OdeOptions& options)
        : system_(system),
          options_(options),
          room_(rounded_up(system.size(), P::width)),
          memory_(10 * room_) {
        std::fill_n(is_integral_ + system.n * system.width, system.integrals, 1);
        for (std::size_t i = 0; i < slopes_.size(); ++i) {
            slopes_[i] = memory_.data() + (3 + i) * room_;
        }
    }

    void start(const double* z) override {
        t_ = 0;
        std::copy_n(z, system_.size(), next_);
        system_.field(0, next_, slopes_[6]);
        if (!std::all_of(slopes_[6], slopes_[6] + room_,
                         [](double x) { return std::isfinite(x); })) {
            system_.give_up(0, "the equations, or their derivatives, are NaN or infinite there");
        }
    }

    double step(double end) override {
        std::swap(z_, next_);
        std::swap(slopes_[0], slopes_[6]);
        const double least = 4 * std::numeric_limits<double>::epsilon() * t_ + 1e-290;
        wanted_ = wanted_ > 0 ? wanted_ : first_length(end - t_);
        for (bool is_retry = false;; is_retry = true) {
            wanted_ = std::max(std::min(wanted_, options_.max_step), least);
            const bool is_shortest = wanted_ == least;
            const bool is_last = wanted_ >= end - t_;
            const double reached = is_last ? end : t_ + wanted_;
            length_ = reached - t_;
            const double error = attempt(reached);
            const double ideal = 0.9 * std::pow(static_cast<float>(std::min(error, 1e9)), -0.2F);
            const double factor =
                std::isnan(error) ? 0.2 : std::clamp(ideal, 0.2, is_retry ? 1.0 : 10.0);
            wanted_ =
                is_last && error <= 1 ? std::max(wanted_, length_ * factor) : length_ * factor;
            // The shortest step may cross a jump in the equations. At a pole, many would follow.
            forced_ = error <= 1 ? 0 : forced_ + (is_shortest ? 1 : 0);
            if (is_shortest && (forced_ > 2 || !std::isfinite(error))) {
                system_.stall(t_);
            }
            if (error <= 1 || is_shortest) {
                has_piece_ = false;
                return t_ = reached;
            }
        }
    }

    const Piece& piece() override {
        if (std::exchange(has_piece_, true)) {
            return piece_;
        }
        // The cubic through both ends and their slopes, plus a multiple of s²·(1 + s)², where s
        // runs from -1 to 0.
        const Index size = system_.size();
        piece_.origin = t_;
        piece_.length = length_;
        piece_.coefficients.resize(5 * size);
        double* const c = piece_.coefficients.data();
        for (Index i = 0; i < size; ++i) {
            const double rise = next_[i] - z_[i];
            const double early = length_ * slopes_[0][i];
            const double late = length_ * slopes_[6][i];
            const double bulge = length_ * weighted<double>(bulge_weights, i);
            c[i] = next_[i];
            c[size + i] = late;
            c[2 * size + i] = early + 2 * late - 3 * rise + bulge;
            c[3 * size + i] = early + late - 2 * rise + 2 * bulge;
            c[4 * size + i] = bulge;
        }
        return piece_;
    }

private:
    static constexpr std::array error_weights{
        71.0 / 57600, 0.0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
    static constexpr std::array bulge_weights{
        -12715105075.0 / 11282082432,  0.0,
        87487479700.0 / 32700410799,   -10690763975.0 / 1880347072,
        701980252875.0 / 199316789632, -1453857185.0 / 822651844,
        69997945.0 / 29380423};

    template <class N, std::size_t count>
    N weighted(const std::array<double, count>& weights, Index at) const {
        N sum = 0;
#pragma GCC unroll 7
        for (std::size_t k = 0; k < count; ++k) {
            if constexpr (Floating<N>) {
                sum += weights[k] * slopes_[k][at];
            } else {
                sum += weights[k] * N::load(slopes_[k] + at);
            }
        }
        return sum;
    }

    template <std::size_t count>
    void stage(double t, const std::array<double, count>& weights) {
        for (Index at = 0; at < room_; at += P::width) {
            (P::load(z_ + at) + length_ * weighted<P>(weights, at)).store(next_ + at);
        }
        system_.field(t, next_, slopes_[count]);
    }

    /// Returns the greatest error, as a share of what is allowed.
    double attempt(double reached) {
        stage<1>(t_ + length_ / 5, {1.0 / 5});
        stage<2>(t_ + length_ * 0.3, {3.0 / 40, 9.0 / 40});
        stage<3>(t_ + length_ * 0.8, {44.0 / 45, -56.0 / 15, 32.0 / 9});
        stage<4>(t_ + length_ * 8 / 9,
                 {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729});
        stage<5>(reached,
                 {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656});
        stage<6>(reached, {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84});
        // An integral that passes through 0 is still measured against the usual size of them all.
        const double* const integrals = next_ + system_.n * system_.width;
        const double usual =
            std::transform_reduce(integrals, integrals + system_.integrals, 0.0, std::plus<>{},
                                  [](double x) { return std::abs(x); }) /
            static_cast<double>(std::max<Index>(system_.integrals, 1));
        P worst = 0;
        for (Index at = 0; at < room_; at += P::width) {
            const P size =
                math::maximum(math::abs(P::load(z_ + at)) + usual * P::load(is_integral_ + at),
                              math::abs(P::load(next_ + at)));
            const P error = math::abs(weighted<P>(error_weights, at)) + 0 * size;
            worst = math::maximum(worst, error / (options_.atol + options_.rtol * size));
        }
        std::array<double, P::width> lanes_of_worst{};
        worst.store(lanes_of_worst.data());
        return any(math::isnan(worst)) ? std::numeric_limits<double>::quiet_NaN()
                                       : length_ * std::ranges::max(lanes_of_worst);
    }

    /// A hundredth of the time in which the values would change by their own size.
    double first_length(double span) const {
        double size = 0;
        double speed = 0;
        for (Index i = 0; i < system_.n * system_.width; i += system_.width) {
            size = std::max(size, std::abs(z_[i]));
            speed = std::max(speed, std::abs(slopes_[0][i]));
        }
        return size > options_.atol && speed > 0 ? 0.01 * std::min(size / speed, span)
                                                 : 1e-6 * span;
    }

    const System& system_;
    OdeOptions options_;
    Index room_;
    Vector memory_;
    double* z_ = memory_.data();  // at the start of the last step
    double* next_ = z_ + room_;   // and at its end
    double* is_integral_ = next_ + room_;
    std::array<double*, 7> slopes_{};
    double t_ = 0;
    double length_ = 0;
    double wanted_ = 0;
    int forced_ = 0;  // steps in a row that have missed the tolerances
    Piece piece_;
    bool has_piece_ = false;
};

}}  // namespace xg::detail::equations::XGRAD_ISA
