// odeint: the solution of y' = f(t, y, p) as one op.
#pragma once

#include <xgrad/ode/problem.hpp>

#ifdef XGRAD_HAS_SUNDIALS
#include <xgrad/ode/cvodes.hpp>
#endif

namespace xg::detail::equations { inline namespace XGRAD_ISA {

/// With few inputs that need gradients, forward carries their tangents along and keeps them. With
/// more, backward solves the adjoint equations.
template <class T>
class Odeint final : public SolvingOp<T> {
public:
    Odeint(std::shared_ptr<const Equations> f, Schedule schedule)
        : SolvingOp<T>(std::move(f)), schedule_(std::move(schedule)) {
        const OdeOptions& options = schedule_.options;
        if (!(options.rtol >= 0 && options.rtol < 1 && options.atol > 0 &&
              std::isfinite(options.atol) && options.max_steps > 0 && options.max_step > 0)) {
            fail<NumericError>(
                {"odeint: needs rtol in [0, 1), and positive atol, max_steps and max_step, got ",
                 options.rtol, ", ", options.atol, ", ", options.max_steps, " and ",
                 options.max_step});
        }

        const std::vector<double>& times = schedule_.times;
        for (std::size_t i = 0; i < times.size(); ++i) {
            if (!std::isfinite(times[i] - times[0])) {
                fail<NumericError>({"odeint: element ", i, " of times is ", times[i]});
            }
            if (i > 0 && times[i] < times[i - 1]) {
                fail<NumericError>({"odeint: times go backwards, from ", times[i - 1], " to ",
                                    times[i], " at element ", i});
            }
        }
    }

    std::string name() const override { return "odeint"; }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        if (inputs[0].rank() != 1 || schedule_.times.empty()) {
            fail<ShapeError>({"odeint: needs y0 of shape [n] and at least one time, got ",
                              inputs[0], " and ", schedule_.times.size()});
        }
        return {schedule_.times.size(), inputs[0][0]};
    }

    void forward(const Forward<T>& c) const override {
        this->require_start(this->joined(c.input(0), c.input(1)), c.input_shape(0)[0], "y0");
        const auto [first, end] = varying(c);
        const Problem problem = problem_of(c, end > first);
        const bool carries = end > first && end - first <= lanes;
        const Inputs inputs =
            carries ? seeded(problem, first_order, first, end) : problem.inputs(1);
        const Vector rows = problem.solve(inputs);
        const Index size = std::ssize(c.output());
        T* const slopes = c.save({carries ? end - first : 0, size}).data();
        *c.save({}).data() = first > 0 ? 1 : 0;
        for (Index i = 0; i < size; ++i) {
            c.output().data()[i] = static_cast<T>(rows[i * inputs.width()]);
        }
        for (Index j = first; carries && j < end; ++j) {
            for (Index i = 0; i < size; ++i) {
                slopes[(j - first) * size + i] =
                    static_cast<T>(rows[i * first_order + 1 + j - first] / problem.unit(j));
            }
        }
    }

    void backward(const Backward<T>& c) const override {
        const ArrayView<const T> g = c.output_grad();
        if (const ArrayView<const T> slopes = c.saved(0); slopes.shape(0) > 0) {
            for (Index k = 0; k < slopes.shape(0); ++k) {
                add_to_grad(c, first_carried(c) + k, dot(g, slopes.data() + k * g.size(), 1));
            }
            return;
        }
        const Problem problem = problem_of(c);
        std::vector<Piece> path;
        const Vector rows = problem.solve(problem.inputs(1), &path);
        if (!std::equal(rows.begin(), rows.end(), c.output().data(),
                        [](double again, T before) { return static_cast<T>(again) == before; })) {
            this->refuse_changed();
        }
        const Vector gradient = problem.adjoint(path, Vector(g.data(), g.data() + g.size()));
        for (const std::size_t i : {0U, 1U}) {
            const ArrayView<T> sums = c.input_grad(i);
            std::transform(sums.data(), sums.data() + sums.size(),
                           gradient.begin() + i * g.shape(1), sums.data(),
                           [](T sum, double term) { return static_cast<T>(sum + term); });
        }
    }

    void jvp(const Jvp<T>& c) const override {
        const Vector v = this->joined(c.input_tangent(0), c.input_tangent(1));
        const ArrayView<T> out = c.output_tangent();
        if (const ArrayView<const T> slopes = c.saved(0); slopes.shape(0) > 0) {
            for (Index at = 0; at < std::ssize(slopes); ++at) {
                const auto speed = static_cast<T>(v[first_carried(c) + at / std::ssize(out)]);
                out.data()[at % std::ssize(out)] += chained(speed, slopes.data()[at]);
            }
            return;
        }
        const Problem problem = problem_of(c);
        Inputs inputs = problem.inputs(first_order);
        if (const double scale = move_along(problem, inputs, 1, v); scale != 0) {
            const Vector rows = problem.solve(inputs);
            for (Index i = 0; i < std::ssize(out); ++i) {
                out.data()[i] = static_cast<T>(scale * rows[i * first_order + 1]);
            }
        }
    }

    void curvature(const Curvature<T>& c) const override {
        const Vector v = this->joined(c.input_tangent(0), c.input_tangent(1));
        const Problem problem = problem_of(c);
        const auto [begin, end] = varying(c);
        for (Index first = begin; first < end; first += lanes) {
            Inputs inputs = seeded(problem, second_order, first, end);
            const double scale = move_along(problem, inputs, first_order, v);
            if (scale == 0) {
                return;
            }
            const Vector rows = problem.solve(inputs);
            for (Index j = first; j < std::min(end, first + lanes); ++j) {
                const double* const bends = rows.data() + first_order + 1 + j - first;
                add_to_grad(c, j,
                            scale / problem.unit(j) * dot(c.output_grad(), bends, second_order));
            }
        }
    }

private:
    Problem problem_of(const OpContext<T>& c, bool for_derivatives = true) const {
        return {this->f(), schedule_, this->joined(c.input(0), c.input(1)), c.input_shape(0)[0],
                for_derivatives};
    }

    /// The inputs that need gradients, among the elements of y0 and then of the parameters.
    static std::pair<Index, Index> varying(const OpContext<T>& c) {
        const Index n = c.input_shape(0)[0];
        return {c.needs(0) ? 0 : n, c.needs(1) ? n + size_of(c.input_shape(1)) : n};
    }

    /// Backward may need fewer gradients than forward expected.
    template <class Context>
    static Index first_carried(const Context& c) {
        return *c.saved(1).data() != 0 ? c.input_shape(0)[0] : 0;
    }

    /// With a lane for each of the inputs from `first` on, as far as they go.
    static Inputs seeded(const Problem& problem, Index width, Index first, Index end) {
        Inputs inputs = problem.inputs(width);
        for (Index j = first; j < std::min(end, first + lanes); ++j) {
            inputs(j, 1 + j - first) = problem.unit(j);
        }
        return inputs;
    }

    /// Sets one part of the inputs to v over a scale that suits the tolerances, and returns that.
    static double move_along(const Problem& problem, Inputs& inputs, Index part, const Vector& v) {
        double scale = 0;
        for (Index j = 0; j < std::ssize(v); ++j) {
            scale = math::maximum(scale, std::abs(v[j]) / problem.unit(j));
        }
        for (Index j = 0; j < std::ssize(v); ++j) {
            inputs(j, part) = v[j] / scale;
        }
        return scale;
    }

    template <class V>
    static double dot(ArrayView<const T> g, const V* x, Index stride) {
        double sum = 0;
        for (Index i = 0; i < std::ssize(g); ++i) {
            sum += chained<double>(g.data()[i], x[i * stride]);
        }
        return sum;
    }

    static void add_to_grad(const Backward<T>& c, Index input, double term) {
        const Index n = c.input_shape(0)[0];
        c.input_grad(input < n ? 0 : 1).data()[input < n ? input : input - n] +=
            static_cast<T>(term);
    }

    Schedule schedule_;
};

/// A list, a container or a Tensor of times.
struct Times {
    std::vector<double> values;

    Times(std::initializer_list<double> list) : values(list) {}
    template <std::ranges::range List>
        requires(!ArrayLike<List>)
    Times(const List& list) : values(std::begin(list), std::end(list)) {}

    template <ArrayLike A>
    Times(const A& array) {
        static_assert(!HoldsVar<A>, "the times of odeint get no gradient: use times.value()");
        const auto list = eager(array);
        if (list.rank() != 1) {
            fail<ShapeError>({"odeint: times must be [count], got ", list.shape()});
        }
        std::ranges::copy(list.to_vector(), std::back_inserter(values));
    }
};

}}  // namespace xg::detail::equations::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `[times, n]`: the y that is `y0[n]` at the first time, and whose slopes `f(t, y, p, dy)` writes.
/// `t` is a T; the others are spans of one number type, as in `apply_scalar`, and `dy` starts as
/// zeros. `f` is copied and may run again in backward, so what it refers to must last until then.
/// `NumericError`, with the time reached, if the times go backwards or the solve fails.
template <class F, detail::equations::Given Y = std::vector<double>,
          detail::equations::Given P = std::vector<detail::equations::ElementOf<Y>>>
auto odeint(F f, const Y& y0, detail::equations::Times times, const P& params = {},
            const OdeOptions& options = {}) {
    using namespace detail::equations;
#ifdef XGRAD_HAS_SUNDIALS
    const Method make = options.stiff ? method<Cvodes> : method<DormandPrince>;
#else
    const Method make = method<DormandPrince>;
    if (options.stiff) {
        detail::fail<Error>(
            {"odeint: .stiff needs SUNDIALS: link xgrad::sundials, or define "
             "XGRAD_HAS_SUNDIALS and link sundials_cvodes"});
    }
#endif
    const double first = times.values.empty() ? 0 : times.values.front();
    const double last = times.values.empty() ? 0 : times.values.back();
    auto since_first = [code = std::move(f), first, last](double t, auto y, auto p,
                                                          auto dy) mutable {
        code(static_cast<ElementOf<Y>>(std::min(first + t, last)), y, p, dy);
    };
    return solve_with<Odeint>(std::move(since_first), as_array(y0), as_array(params),
                              Schedule{std::move(times.values), options, make});
}

}}  // namespace xg::XGRAD_ISA
