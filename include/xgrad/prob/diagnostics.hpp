// How far the draws of one quantity can be trusted: Vehtari, Gelman, Simpson, Carpenter and
// Bürkner, "Rank-normalization, folding, and localization: an improved R-hat" (2021).
#pragma once

#include <xgrad/prob/special.hpp>

#include <numeric>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The halves of some chains, one after another, each less its mean.
class SplitChains {
public:
    SplitChains(std::vector<double> values, Index halves)
        : centred_(std::move(values)), length_(std::ssize(centred_) / halves) {
        std::vector<double> means;
        for (auto half = centred_.begin(); half != centred_.end(); half += length_) {
            means.push_back(std::reduce(half, half + length_) / n());
            std::for_each(half, half + length_, [mean = means.back()](double& x) { x -= mean; });
        }
        const double overall =
            std::reduce(means.begin(), means.end()) / static_cast<double>(halves);
        within_ = covariance(0) * n() / (n() - 1);
        total_ = covariance(0);
        for (const double mean : means) {
            total_ += (mean - overall) * (mean - overall) / static_cast<double>(halves - 1);
        }
    }

    double rhat() const { return std::sqrt(total_ / within_); }

    /// By Geyer's rule: the autocorrelations count in pairs, while those are positive and falling.
    double effective_size() const {
        const auto correlation = [&](Index lag) {
            return 1 - (within_ - covariance(lag)) / total_;
        };
        double time = -1;
        double even = 1;
        double pair = 1 + correlation(1);
        double ceiling = pair;
        for (Index lag = 2; lag < length_ - 2 && pair > 0; lag += 2) {
            time += 2 * (ceiling = std::min(ceiling, pair));
            even = correlation(lag);
            pair = even + correlation(lag + 1);
        }
        time += pair >= 0 || even > 0 ? even : 0;
        const auto count = static_cast<double>(centred_.size());
        return total_ > 0 ? count / std::max(time, 1 / std::log10(count)) : ops::not_a_number;
    }

private:
    double n() const { return static_cast<double>(length_); }

    double covariance(Index lag) const {
        double sum = 0;
        for (auto half = centred_.begin(); half != centred_.end(); half += length_) {
            sum = std::transform_reduce(half + lag, half + length_, half, sum);
        }
        return sum / static_cast<double>(centred_.size());
    }

    std::vector<double> centred_;
    Index length_;
    double within_ = 0;
    double total_ = 0;
};

struct Diagnosis {
    double mean = ops::not_a_number;
    double sd = mean;
    double mcse = mean;
    std::array<double, 3> quantiles{mean, mean, mean};
    double rhat = mean;
    double ess = mean;
    double ess_tail = mean;
};

/// For quantities that each have so many chains of so many draws.
class Diagnostics {
    using Values = std::vector<double>;

public:
    Diagnostics(Index chains, Index draws)
        : chains_(chains),
          draws_(draws),
          scores_(static_cast<std::size_t>(4 * chains * (draws / 2))) {
        for (std::size_t i = 0; i < scores_.size(); ++i) {
            const double rank = 1 + static_cast<double>(i) / 2;
            scores_[i] =
                xg::ndtri((rank - 0.375) / (static_cast<double>(scores_.size()) / 2 + 0.25));
        }
    }

    /// All are NaN if a draw is not finite, and R-hat and the sizes with fewer than 4 draws a
    /// chain.
    Diagnosis operator()(const Values& x) const {
        Diagnosis d;
        if (x.empty() || !std::ranges::all_of(x, [](double v) { return std::isfinite(v); })) {
            return d;
        }
        const auto count = static_cast<double>(x.size());
        d.mean = std::reduce(x.begin(), x.end()) / count;
        const Values squares = mapped(x, [&](double v) { return (v - d.mean) * (v - d.mean); });
        d.sd = std::sqrt(std::reduce(squares.begin(), squares.end()) / (count - 1));
        d.quantiles = {quantile(x, 0.05), quantile(x, 0.5), quantile(x, 0.95)};
        if (std::ranges::adjacent_find(x, std::not_equal_to<>()) == x.end()) {
            d.mean = x[0];  // which a sum may miss by rounding
            d.sd = x.size() > 1 ? 0 : d.sd;
        }
        if (draws_ < 4) {
            return d;
        }
        const Values kept = without_middles(x);
        const auto split = [&](Values values) {
            return SplitChains(std::move(values), 2 * chains_);
        };
        const auto size_below = [&](double bound) {
            return split(mapped(kept, [bound](double v) { return v <= bound; })).effective_size();
        };
        const SplitChains bulk = split(ranked(kept));
        const Values folded =
            mapped(kept, [median = quantile(kept, 0.5)](double v) { return std::abs(v - median); });
        d.rhat = std::max(bulk.rhat(), split(ranked(folded)).rhat());
        d.ess = bulk.effective_size();
        d.ess_tail = std::fmin(size_below(d.quantiles[0]), size_below(d.quantiles[2]));
        d.mcse = d.sd / std::sqrt(split(kept).effective_size());
        return d;
    }

private:
    template <class F>
    static Values mapped(Values x, F f) {
        std::ranges::transform(x, x.begin(), f);
        return x;
    }

    static double quantile(Values x, double share) {
        const double place = share * static_cast<double>(x.size() - 1);
        const auto at = x.begin() + static_cast<Index>(place);
        std::nth_element(x.begin(), at, x.end());
        const double next = at + 1 != x.end() ? *std::min_element(at + 1, x.end()) : *at;
        return std::lerp(*at, next, place - std::floor(place));
    }

    /// A chain of odd length loses its middle draw.
    Values without_middles(const Values& x) const {
        Values kept;
        for (auto chain = x.begin(); chain != x.end(); chain += draws_) {
            kept.insert(kept.end(), chain, chain + draws_ / 2);
            kept.insert(kept.end(), chain + draws_ - draws_ / 2, chain + draws_);
        }
        return kept;
    }

    /// Each value as the normal score of its rank. Equal values share the mean of their ranks.
    Values ranked(Values x) const {
        std::vector<std::pair<double, std::size_t>> order(x.size());
        for (std::size_t i = 0; i < x.size(); ++i) {
            order[i] = {x[i], i};
        }
        std::ranges::sort(order, {}, &std::pair<double, std::size_t>::first);
        for (std::size_t first = 0, last = 0; first < x.size(); first = ++last) {
            while (last + 1 < x.size() && order[last + 1].first == order[first].first) {
                ++last;
            }
            for (std::size_t i = first; i <= last; ++i) {
                x[order[i].second] = scores_[first + last];
            }
        }
        return x;
    }

    Index chains_;
    Index draws_;
    Values scores_;  // of each whole and half rank
};

}}  // namespace xg::detail::XGRAD_ISA
