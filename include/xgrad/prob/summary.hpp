// summarize: the table of a posterior.
#pragma once

#include <xgrad/prob/diagnostics.hpp>

#include <iomanip>
#include <sstream>

namespace xg::prob { inline namespace XGRAD_ISA {

/// Each Tensor but `quantiles` is `[n]`. It prints as a table, with a warning if the chains
/// disagree.
template <class T>
struct Summary {
    std::vector<std::string> names;
    Tensor<T> mean;
    Tensor<T> sd;
    Tensor<T> mcse;       ///< the Monte-Carlo standard error of the mean
    Tensor<T> quantiles;  ///< `[n, 3]`: at 5%, 50% and 95%
    Tensor<T> rhat;       ///< split and rank-normalised; the greater of the bulk's and the tails'
    Tensor<T> ess;        ///< the effective sample size of the bulk
    Tensor<T> ess_tail;   ///< the lesser of those of the outer quantiles

    friend std::ostream& operator<<(std::ostream& out, const Summary& s) {
        std::size_t width = 0;
        for (const std::string& name : s.names) {
            width = std::max(width, name.size());
        }
        std::ostringstream text;
        text.imbue(std::locale::classic());
        text << std::string(width, ' ');
        for (const char* title :
             {"mean", "sd", "mcse", "5%", "50%", "95%", "ess", "ess_tail", "rhat"}) {
            text << std::setw(11) << title;
        }
        // A quantity may be constant by its definition, but if all are, the chains are stuck.
        const std::vector<T> spreads = s.sd.to_vector();
        const bool moves = std::ranges::any_of(spreads, [](T x) { return x > 0; });
        int poor = 0;
        for (std::size_t i = 0; i < s.names.size(); ++i) {
            text << '\n' << s.names[i] << std::string(width - s.names[i].size(), ' ');
            text << std::defaultfloat << std::setprecision(4);
            for (const T x : {s.mean(i), s.sd(i), s.mcse(i), s.quantiles(i, 0), s.quantiles(i, 1),
                              s.quantiles(i, 2)}) {
                text << ' ' << std::setw(10) << x;
            }
            text << std::fixed << std::setprecision(0) << std::setw(11) << s.ess(i) << std::setw(11)
                 << s.ess_tail(i) << std::setprecision(3) << std::setw(11) << s.rhat(i);
            if (!(s.rhat(i) <= T(1.01)) && !(moves && spreads[i] == 0)) {
                text << " !";
                ++poor;
            }
        }
        text << '\n';
        if (poor > 0) {
            text << "warning: R-hat is above 1.01, or unknown, for " << poor << " of "
                 << s.names.size()
                 << " (marked !): the chains do not agree, so do not trust these figures\n";
        }
        return out << text.str();
    }
};

}}  // namespace xg::prob::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// The names given, or x[0], x[1] and so on.
inline std::vector<std::string> names_for(std::string_view op, std::vector<std::string> names,
                                          Index n) {
    if (!names.empty() && std::ssize(names) != n) {
        fail<ShapeError>({op, ": needs ", n, " names or none, got ", names.size()});
    }
    while (std::ssize(names) < n) {
        names.push_back(join({"x[", names.size(), "]"}));
    }
    return names;
}

template <class T>
prob::Summary<T> summary_of(const Tensor<T>& draws, std::vector<std::string> names) {
    if (draws.rank() < 2) {
        fail<ShapeError>({"summarize: draws must be [chains, draws, ...], got ", draws.shape()});
    }
    const Index n = size_of(splice(draws.shape(), 0, 2));
    names = names_for("summarize", std::move(names), n);
    const std::vector<T> values = draws.to_vector();
    const Diagnostics diagnose(draws.shape(0), draws.shape(1));
    std::vector<Diagnosis> rows;
    std::vector<double> column(static_cast<std::size_t>(draws.shape(0) * draws.shape(1)));
    for (Index i = 0; i < n; ++i) {
        for (std::size_t k = 0; k < column.size(); ++k) {
            column[k] = values[k * n + i];
        }
        rows.push_back(diagnose(column));
    }
    const auto each = [&](double Diagnosis::* figure) {
        return generate<T, Cpu>("summarize", {n}, [&](Index i) { return rows[i].*figure; });
    };
    return {std::move(names),
            each(&Diagnosis::mean),
            each(&Diagnosis::sd),
            each(&Diagnosis::mcse),
            generate<T, Cpu>("summarize", {n, 3},
                             [&](Index i) { return rows[i / 3].quantiles[i % 3]; }),
            each(&Diagnosis::rhat),
            each(&Diagnosis::ess),
            each(&Diagnosis::ess_tail)};
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::prob { inline namespace XGRAD_ISA {

/// Of `draws[chains, draws, ...]`, whose further axes are flattened to n quantities.
template <detail::ArrayLike A>
auto summarize(const A& draws, std::vector<std::string> names = {}) {
    return detail::summary_of(detail::eager(draws).value(), std::move(names));
}

}}  // namespace xg::prob::XGRAD_ISA
