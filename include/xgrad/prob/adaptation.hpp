// The warm-up of a chain, on Stan's schedule.
//
// Throughout, dual averaging tunes the step size (Hoffman and Gelman, "The No-U-Turn sampler").
// After 75 iterations come windows of 25, 50, 100, ..., each of which sets the metric to the
// variances of its draws. The last 50 tune only the step size.
#pragma once

#include <xgrad/prob/trajectory.hpp>

namespace xg::detail::sampling { inline namespace XGRAD_ISA {

class Adaptation {
public:
    Adaptation(Trajectory& trajectory, const Point& start, Index iterations, double target)
        : trajectory_(trajectory),
          iterations_(iterations),
          target_(target),
          windows_begin_(iterations >= 150 ? 75 : iterations * 15 / 100),
          windows_end_(iterations >= 150  ? iterations - 50
                       : iterations >= 20 ? iterations - iterations / 10
                                          : 0),
          means_(start.x.size()),
          squares_(start.x.size()) {
        open_window(windows_begin_, iterations >= 150 ? 25 : iterations);
        restart(start);
    }

    void learn(const Point& point, double acceptance) {
        ++tunings_;
        shortfall_ += (target_ - acceptance - shortfall_) / (tunings_ + 10);
        const double log_step = centre_ - shortfall_ * std::sqrt(tunings_) / 0.05;
        average_ += (log_step - average_) * std::pow(tunings_, -0.75);
        trajectory_.step_size = std::exp(++done_ == iterations_ ? average_ : log_step);
        if (done_ <= windows_begin_ || done_ > windows_end_) {
            return;
        }
        ++count_;
        for (std::size_t i = 0; i < means_.size(); ++i) {
            const double offset = point.x[i] - means_[i];
            means_[i] += offset / count_;
            squares_[i] += offset * (point.x[i] - means_[i]);
        }
        if (done_ == window_end_) {
            for (std::size_t i = 0; i < means_.size(); ++i) {  // shrunk a little towards 0.001
                trajectory_.variances[i] =
                    (count_ * squares_[i] / (count_ - 1) + 0.005) / (count_ + 5);
            }
            open_window(done_, 2 * static_cast<Index>(count_));
            restart(point);
        }
    }

private:
    /// The last window takes what would be too short for another.
    void open_window(Index begin, Index length) {
        window_end_ = begin + 3 * length > windows_end_ ? windows_end_ : begin + length;
        count_ = 0;
        std::ranges::fill(means_, 0);
        std::ranges::fill(squares_, 0);
    }

    /// Doubles or halves the step size until a single step is about as good as it should be.
    void restart(const Point& point) {
        double& step = trajectory_.step_size;
        const bool grows = trajectory_.try_step(point) > 0.8;
        while ((trajectory_.try_step(point) > 0.8) == grows) {
            step *= grows ? 2 : 0.5;
            if (!(step < 1e30 && step > 1e-150)) {
                fail<NumericError>(
                    {grows ? "nuts: steps of any length are accepted, so the density has no finite "
                             "integral; give each parameter a prior"
                           : "nuts: no step is short enough, so the density is not smooth at the "
                             "chain's point; start inside its support, and use a transform"});
            }
        }
        centre_ = std::log(10 * step);
        tunings_ = shortfall_ = average_ = 0;
    }

    Trajectory& trajectory_;
    Index iterations_;
    double target_;
    Index done_ = 0;

    Index windows_begin_;
    Index windows_end_;
    Index window_end_ = 0;
    double count_ = 0;
    Vector means_;
    Vector squares_;

    double centre_ = 0;
    double tunings_ = 0;
    double shortfall_ = 0;
    double average_ = 0;
};

}}  // namespace xg::detail::sampling::XGRAD_ISA
