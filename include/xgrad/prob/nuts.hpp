// nuts: draws from a density, by the No-U-Turn sampler.
#pragma once

#include <xgrad/fit/options.hpp>
#include <xgrad/function/compile.hpp>
#include <xgrad/prob/adaptation.hpp>
#include <xgrad/prob/summary.hpp>
#include <xgrad/scalar/real.hpp>

#include <future>
#include <mutex>
#include <thread>

namespace xg::prob { inline namespace XGRAD_ISA {

struct NutsOptions {
    int chains = 4;
    int warmup = 1000;                 ///< iterations of each chain that tune it, and are discarded
    int draws = 1000;                  ///< of each chain
    double target_acceptance = 0.8;    ///< nearer to 1 takes shorter steps, and so diverges less
    int max_depth = 10;                ///< a trajectory has fewer than 2^max_depth steps
    int threads = 0;                   ///< 0 is one for each core, or what `set_threads` has set
    std::vector<std::string> names{};  ///< of the elements of x, for the table
    /// Called after each iteration, warm-up included, with how many that chain has done. It runs on
    /// the chains' threads, one call at a time. To stop the run, throw.
    std::function<void(int chain, int done, int total)> progress{};
};

/// It prints as its Summary, followed by any warning about the trajectories.
template <class T>
struct Samples : Summary<T> {
    Tensor<T> draws;               ///< `[chains, draws, n]`
    Tensor<T> log_density;         ///< `[chains, draws]`
    Tensor<T> step_size;           ///< `[chains]`
    std::int64_t divergences = 0;  ///< draws whose trajectory lost its energy, or left the support
    std::int64_t cut_short = 0;    ///< draws whose trajectory reached `max_depth`
    std::int64_t leapfrog_steps = 0;  ///< warm-up included; each takes one gradient

    friend std::ostream& operator<<(std::ostream& out, const Samples& s) {
        const std::string of_all = detail::join({" of ", s.log_density.size(), " draws"});
        return out << static_cast<const Summary<T>&>(s)
                   << (s.divergences == 0
                           ? "0 divergences\n"
                           : detail::join({"warning: ", s.divergences, " divergences, out", of_all,
                                           ", may bias the figures; raise target_acceptance, or "
                                           "reparameterise\n"}))
                   << (s.cut_short == 0
                           ? ""
                           : detail::join({"warning: ", s.cut_short, of_all,
                                           " reached max_depth, which slows mixing\n"}));
    }
};

}}  // namespace xg::prob::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// Makes a density for one thread's use.
using DensityMaker = std::function<sampling::Density()>;

/// `evaluate(x, gradient)` on spans of T, as a function of doubles.
template <class T, class Evaluate>
sampling::Density on_doubles(Evaluate evaluate) {
    if constexpr (std::same_as<T, double>) {
        return evaluate;
    } else {
        return [evaluate, in = std::vector<T>(), out = std::vector<T>()](
                   const sampling::Vector& x, sampling::Vector& gradient) mutable {
            in.assign(x.begin(), x.end());
            out.resize(x.size());
            const double value = evaluate(in, out);
            std::ranges::copy(out, gradient.begin());
            return value;
        };
    }
}

template <class T, class F>
sampling::Density density_of(F& f, const Shape& shape) {
    using Span = std::span<const T>;
    if constexpr (std::same_as<std::remove_const_t<F>, Compiled<T>>) {
        require_shape("nuts", "x0", f.input_shape(), shape);
        return on_doubles<T>([f](Span x, std::span<T> to) { return f.value_and_grad_into(x, to); });
    } else if constexpr (std::invocable<F&, const Var<T>&>) {
        return on_doubles<T>([&f, shape](Span x, std::span<T> to) {
            const auto shaped = [&](const Var<T>& flat) {
                auto density = f(shape.rank() == 1 ? flat : xg::reshape(flat, shape));
                if (density.size() != 1) {
                    fail<ShapeError>({"nuts: the log density must be one number, got ",
                                      density.shape(), "; densities are elementwise, so sum them"});
                }
                return density;
            };
            return xg::value_and_grad_into(shaped, x, to);
        });
    } else {
        static_assert(std::is_invocable_r_v<Real<T>, F&, const std::vector<Real<T>>&>,
                      "a log density takes a const Var<T>&, or a std::span<const Real<T>>");
        return on_doubles<T>([&f, tape = std::make_shared<Entries<T>>(),
                              inputs = std::vector<Real<T>>()](Span x, std::span<T> to) mutable {
            using Rule = ScalarRule<Real<T>>;
            tape->state().clear();
            inputs.resize(x.size());
            std::ranges::transform(x, inputs.begin(),
                                   [&](T value) { return Rule::input(*tape, value); });
            const Real<T> y = f(std::as_const(inputs));
            const std::size_t count = 1 + std::max(x.size(), Rule::entry_on(*tape, "nuts", y));
            const Buffer<T> memory(static_cast<Index>(count));
            tape->backward(memory.data(), 1 + x.size(), count,
                           [&](T* adjoints) { Rule::seed(adjoints, y, 1); });
            std::copy_n(memory.data() + 1, x.size(), to.begin());
            return value_of(y);
        });
    }
}

template <class T>
class Chains {
public:
    Chains(DensityMaker make, const Tensor<T>& x0, const prob::NutsOptions& options)
        : make_(std::move(make)), options_(options), n_(std::ssize(x0)) {
        require_no_tracer("nuts", "sample outside the function");
        check_options();
        names_ = names_for("nuts", options.names, n_);
        begin_at(x0.to_vector());
    }

    prob::Samples<T> run(Rng& rng) {
        const Index count = options_.chains;
        prob::Samples<T> s{{},
                           zeros<T>({count, options_.draws, n_}),
                           zeros<T>({count, options_.draws}),
                           zeros<T>({count})};
        const Outputs to{s, s.draws.mutable_data(), s.log_density.mutable_data(),
                         s.step_size.mutable_data()};
        std::vector<std::uint64_t> seeds(static_cast<std::size_t>(count));
        std::ranges::generate(seeds, std::ref(rng));
        std::atomic<int> next = 0;
        const auto work = [&] {
            // Then no sum is shared among threads, and the draws do not depend on how many there
            // are.
            const Override<bool> alone(this_thread().is_one_of_many, count > 1);
            try {
                for (int chain = next++; chain < count; chain = next++) {
                    run_chain(chain, Rng(seeds[chain]), to);
                }
            } catch (...) {
                const std::lock_guard lock(mutex_);
                error_ = failed_.exchange(true) ? error_ : std::current_exception();
            }
        };
        {
            std::vector<std::future<void>> others;  // each waits as it ends
            for (Index i = 1; i < std::min(thread_count(), count); ++i) {
                others.push_back(std::async(std::launch::async, work));
            }
            work();
        }
        if (error_) {
            std::rethrow_exception(error_);
        }
        static_cast<prob::Summary<T>&>(s) = summary_of(s.draws, names_);
        return s;
    }

private:
    struct Outputs {
        prob::Samples<T>& counts;
        std::span<T> draws;
        std::span<T> log_density;
        std::span<T> step_size;
    };

    void check_options() const {
        const auto require = [](bool holds, const char* rule, double value) {
            if (!holds) {
                fail<NumericError>({"nuts: ", rule, ", got ", value});
            }
        };
        const prob::NutsOptions& o = options_;
        require(o.chains >= 1, "chains must be at least 1", o.chains);
        require(o.warmup >= 0 && o.warmup <= 1 << 29, "warmup must be in [0, 2^29]", o.warmup);
        require(o.draws >= 1 && o.draws <= 1 << 29, "draws must be in [1, 2^29]", o.draws);
        require(o.target_acceptance > 0 && o.target_acceptance < 1,
                "target_acceptance must be between 0 and 1", o.target_acceptance);
        require(o.max_depth >= 1 && o.max_depth <= 30, "max_depth must be in [1, 30]", o.max_depth);
        require(o.threads >= 0, "threads must be 0 or more", o.threads);
        if (n_ == 0) {
            fail<ShapeError>({"nuts: x0 is empty"});
        }
    }

    void begin_at(const std::vector<T>& x0) {
        start_ = {{x0.begin(), x0.end()}, sampling::Vector(x0.size())};
        const auto require_finite = [](const sampling::Vector& values, const char* what) {
            for (std::size_t i = 0; i < values.size(); ++i) {
                if (!std::isfinite(values[i])) {
                    fail<NumericError>({"nuts: element ", i, " of ", what, " is ", values[i]});
                }
            }
        };
        require_finite(start_.x, "the start");
        const Override<bool> alone(this_thread().is_one_of_many, options_.chains > 1);
        start_.log_density = make_()(start_.x, start_.gradient);
        if (!std::isfinite(start_.log_density)) {
            fail<NumericError>({"nuts: the log density at the start is ", start_.log_density,
                                "; start inside the support"});
        }
        require_finite(start_.gradient, "the gradient at the start");
    }

    Index thread_count() const {
        const Index limit = process().thread_limit;
        return options_.threads > 0 ? options_.threads
               : limit > 0          ? limit
                                    : std::thread::hardware_concurrency();
    }

    void run_chain(int chain, const Rng& rng, const Outputs& to) {
        const auto attempt = [density = make_()](const sampling::Vector& x,
                                                 sampling::Vector& gradient) {
            try {
                return density(x, gradient);
            } catch (const NumericError&) {
                return ops::not_a_number;
            }
        };
        sampling::Point point = start_;
        sampling::Trajectory trajectory(attempt, point.x.size(), options_.max_depth, rng);
        sampling::Adaptation adaptation(trajectory, point, options_.warmup,
                                        options_.target_acceptance);
        std::array<std::int64_t, 3> counts{};
        const int total = options_.warmup + options_.draws;
        for (int done = 0; done < total && !failed_; ++done) {
            const sampling::Transition move = trajectory.advance(point);
            counts[0] += move.steps;
            if (done < options_.warmup) {
                adaptation.learn(point, move.acceptance);
            } else {
                const Index row = Index{chain} * options_.draws + done - options_.warmup;
                std::ranges::copy(point.x, to.draws.begin() + row * n_);
                to.log_density[row] = static_cast<T>(point.log_density);
                counts[1] += move.diverged ? 1 : 0;
                counts[2] += move.cut_short ? 1 : 0;
            }
            if (options_.progress) {
                const std::lock_guard lock(mutex_);
                options_.progress(chain, done + 1, total);
            }
        }
        to.step_size[chain] = static_cast<T>(trajectory.step_size);
        const std::lock_guard lock(mutex_);
        to.counts.leapfrog_steps += counts[0];
        to.counts.divergences += counts[1];
        to.counts.cut_short += counts[2];
    }

    DensityMaker make_;
    const prob::NutsOptions& options_;
    Index n_;
    std::vector<std::string> names_;
    sampling::Point start_;
    std::mutex mutex_;
    std::atomic<bool> failed_ = false;
    std::exception_ptr error_;
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::prob { inline namespace XGRAD_ISA {

/// Draws from the density whose logarithm, up to a constant, is `log_density`. That is a
/// `Compiled`, or takes a `const Var<T>&` of x0's shape, or takes a `std::span<const Real<T>>`. The
/// chains call it from several threads at once. `NumericError` unless it and its gradient are
/// finite at `x0`; later, a NaN or a `NumericError` from it only ends a trajectory.
template <class F, detail::ArrayLike A, class T = typename detail::Common<A>::T>
Samples<T> nuts(F&& log_density, const A& x0, Rng& rng, const NutsOptions& options = {}) {
    static_assert(detail::Floating<T> && detail::OnDevice<A, Cpu>,
                  "nuts starts from an array of float or double on the CPU");
    const Tensor<T> start = detail::eager(x0).value();
    const auto make = [&] { return detail::density_of<T>(log_density, start.shape()); };
    return detail::Chains<T>(make, start, options).run(rng);
}

template <class F, detail::Floating T = double>
Samples<T> nuts(F&& log_density, const std::vector<T>& x0, Rng& rng,
                const NutsOptions& options = {}) {
    return prob::nuts(std::forward<F>(log_density), tensor(x0), rng, options);
}

}}  // namespace xg::prob::XGRAD_ISA
