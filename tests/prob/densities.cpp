// Elementwise densities, tails and special functions against mpmath, on every kind of number.
#include "reference/densities.hpp"
#include "support/expect.hpp"

#include <xgrad/prob.hpp>

#include <map>

using namespace test;

namespace densities {

using V = xg::Var<double>;
using R = xg::Real<double>;
using Twice = xg::Dual<xg::Dual<double>>;
namespace prob = xg::prob;

template <class N>
using Of = std::function<N(const std::vector<N>&)>;

struct Forms {
    Of<double> plain;
    Of<V> on_vars;
    Of<xg::Tensor<float>> on_floats;
    Of<R> on_reals;
    Of<Twice> on_duals;
};

template <std::size_t arity, class F>
Forms forms_of(F f) {
    const auto spread = [f]<class N>(const std::vector<N>& x) {
        return [&]<std::size_t... i>(std::index_sequence<i...> /*arguments*/) {
            return N(f(x[i]...));
        }(std::make_index_sequence<arity>{});
    };
    return {spread, spread, spread, spread, spread};
}

#define FORMS(space, name, arity) \
    {#name, forms_of<arity>([](const auto&... x) { return space::name(x...); })}

const std::map<std::string, Forms>& functions() {
    static const std::map<std::string, Forms> table{FORMS(xg, ndtr, 1),
                                                    FORMS(xg, log_ndtr, 1),
                                                    FORMS(xg, ndtri, 1),
                                                    FORMS(xg, log1mexp, 1),
                                                    FORMS(xg, lbeta, 2),
                                                    FORMS(xg, gammainc, 2),
                                                    FORMS(xg, betainc, 3),
                                                    FORMS(prob, normal_lpdf, 3),
                                                    FORMS(prob, lognormal_lpdf, 3),
                                                    FORMS(prob, student_t_lpdf, 4),
                                                    FORMS(prob, cauchy_lpdf, 3),
                                                    FORMS(prob, logistic_lpdf, 3),
                                                    FORMS(prob, double_exponential_lpdf, 3),
                                                    FORMS(prob, exponential_lpdf, 2),
                                                    FORMS(prob, gamma_lpdf, 3),
                                                    FORMS(prob, inv_gamma_lpdf, 3),
                                                    FORMS(prob, weibull_lpdf, 3),
                                                    FORMS(prob, beta_lpdf, 3),
                                                    FORMS(prob, uniform_lpdf, 3),
                                                    FORMS(prob, bernoulli_logit_lpmf, 2),
                                                    FORMS(prob, binomial_logit_lpmf, 3),
                                                    FORMS(prob, poisson_lpmf, 2),
                                                    FORMS(prob, poisson_log_lpmf, 2),
                                                    FORMS(prob, neg_binomial_2_lpmf, 3),
                                                    FORMS(prob, neg_binomial_2_log_lpmf, 3),
                                                    FORMS(prob, normal_lcdf, 3),
                                                    FORMS(prob, normal_lccdf, 3),
                                                    FORMS(prob, lognormal_lcdf, 3),
                                                    FORMS(prob, lognormal_lccdf, 3),
                                                    FORMS(prob, exponential_lcdf, 2),
                                                    FORMS(prob, exponential_lccdf, 2),
                                                    FORMS(prob, weibull_lcdf, 3),
                                                    FORMS(prob, weibull_lccdf, 3),
                                                    FORMS(prob, gamma_lcdf, 3),
                                                    FORMS(prob, gamma_lccdf, 3),
                                                    FORMS(prob, student_t_lcdf, 4),
                                                    FORMS(prob, student_t_lccdf, 4)};
    return table;
}

#undef FORMS

/// The value on plain numbers, on scalar Vars, on arrays and on Reals.
Values values_at(const std::string& name, const Values& at) {
    const Forms& f = functions().at(name);
    std::vector<V> scalars;
    std::vector<V> arrays;
    for (const double x : at) {
        scalars.emplace_back(x);
        arrays.push_back(leaf({x, x}));
    }
    return {f.plain(at), f.on_vars(scalars).item(), f.on_vars(arrays).value()(1),
            xg::value_of(f.on_reals({at.begin(), at.end()}))};
}

/// Compares derivatives as they move f over relative changes in the arguments. Beside its own
/// tolerance, each may be off by `floor` of the one that it is a derivative of.
class Derivatives {
public:
    explicit Derivatives(const reference::Density& want)
        : want_(want), first_(want.at.size() - want.gradient.size()) {}

    std::size_t first() const { return first_; }

    void check_gradient(const Values& got) const {
        for (std::size_t i = 0; i < got.size(); ++i) {
            INFO("by argument " << first_ + i);
            const double floor = 1e-3 * std::abs(want_.value) / size(i);
            CHECK(difference({got[i]}, {want_.gradient[i]}, 1e-10, floor) == "");
        }
    }

    void check_hessian(std::size_t i, std::size_t j, double got) const {
        const auto is_denormal = [](double x) { return std::fpclassify(x) == FP_SUBNORMAL; };
        if (std::ranges::any_of(want_.hessian, is_denormal)) {
            return;  // the chain rule passes through a number that has lost its digits
        }
        INFO("by arguments " << first_ + i << " and " << first_ + j);
        const double floor = std::abs(want_.gradient[i]) / size(j) +
                             std::abs(want_.gradient[j]) / size(i) +
                             1e-3 * std::abs(want_.value) / size(i) / size(j) + 1e-290;
        CHECK(difference({got}, {want_.hessian[i * want_.gradient.size() + j]}, 1e-8, floor) == "");
    }

private:
    double size(std::size_t i) const {
        return want_.at[first_ + i] == 0 ? 1 : std::abs(want_.at[first_ + i]);
    }

    const reference::Density& want_;
    std::size_t first_;
};

void check_on_vars(const Of<V>& f, const reference::Density& want) {
    const Derivatives check(want);
    const auto on_vector = [&](const V& free) {
        std::vector<V> x;
        for (std::size_t i = 0; i < want.at.size(); ++i) {
            x.push_back(i < check.first()
                            ? xg::constant(want.at[i])
                            : xg::slice(free, 0, i - check.first(), i - check.first() + 1));
        }
        return V(xg::sum(f(x)));
    };
    const xg::Tensor<double> at = xg::slice(vec(want.at), 0, check.first(), xg::none);
    const auto loaded = xg::Function<double>::load(
        xg::trace_function<double>(on_vector, xg::Input{"x", at.shape()}).to_bytes());
    check.check_gradient(values_of(std::get<1>(xg::value_and_grad(on_vector, at))));
    check.check_gradient(values_of(std::get<1>(xg::value_and_grad(loaded, at))));
    const xg::Tensor<double> hessian = xg::hessian(on_vector, at);
    for (std::size_t k = 0; k < hessian.size(); ++k) {
        check.check_hessian(k / at.size(), k % at.size(), hessian(k / at.size(), k % at.size()));
    }
}

void check_on_numbers(const Forms& f, const reference::Density& want) {
    const Derivatives check(want);
    xg::Tape<double> tape;
    const std::vector<R> x = tape.input(want.at);
    tape.backward(f.on_reals(x));
    check.check_gradient(tape.grad(std::span(x).subspan(check.first())));
    for (std::size_t k = 0; k < want.hessian.size(); ++k) {
        const std::size_t i = k / want.gradient.size();
        const std::size_t j = k % want.gradient.size();
        std::vector<Twice> duals(want.at.begin(), want.at.end());
        duals[check.first() + i].value.tangent[0] = 1;
        duals[check.first() + j].tangent[0] = 1;
        check.check_hessian(i, j, f.on_duals(duals).tangent[0].tangent[0]);
    }
}

TEST_CASE("densities, tails and special functions equal mpmath's, with two derivatives") {
    std::string last;
    for (const reference::Density& want : reference::densities()) {
        INFO(want.name << " at " << vec(want.at));
        const Forms& f = functions().at(want.name);
        CHECK(difference(values_at(want.name, want.at), Values(4, want.value), 1e-12,
                         want.value == 0 ? 1 : 0) == "");
        check_on_vars(f.on_vars, want);
        check_on_numbers(f, want);
        if (std::exchange(last, want.name) != want.name) {  // the first point is an ordinary one
            std::vector<xg::Tensor<float>> floats;
            for (const double x : want.at) {
                floats.push_back(vec<float>({x}));
            }
            CHECK_NEAR(f.on_floats(floats), 3e-6, {want.value});
        }
    }
}

TEST_CASE("outside the support a density is -inf, and with an invalid parameter NaN") {
    struct Edge {
        const char* name;
        Values at;
        double value;
    };
    const std::vector<Edge> edges{{"normal_lpdf", {inf, 0, 1}, -inf},
                                  {"normal_lpdf", {0, inf, 1}, qnan},
                                  {"lognormal_lpdf", {0, 0, 1}, -inf},
                                  {"lognormal_lpdf", {-1, 0, 1}, -inf},
                                  {"lognormal_lpdf", {-1, 0, -1}, qnan},
                                  {"student_t_lpdf", {-inf, 3, 0, 1}, -inf},
                                  {"logistic_lpdf", {-inf, 0, 1}, -inf},
                                  {"exponential_lpdf", {-1, 1}, -inf},
                                  {"gamma_lpdf", {0, 1, 1}, 0},
                                  {"gamma_lpdf", {0, 2, 1}, -inf},
                                  {"gamma_lpdf", {0, 0.5, 1}, inf},
                                  {"gamma_lpdf", {inf, 2, 1}, -inf},
                                  {"gamma_lpdf", {-1, 2, 1}, -inf},
                                  {"inv_gamma_lpdf", {0, 2, 1}, -inf},
                                  {"weibull_lpdf", {0, 1, 1}, 0},
                                  {"weibull_lpdf", {-1, 2, 1}, -inf},
                                  {"beta_lpdf", {0, 1, 2}, std::log(2)},
                                  {"beta_lpdf", {1, 2, 1}, std::log(2)},
                                  {"beta_lpdf", {1.5, 2, 2}, -inf},
                                  {"beta_lpdf", {-0.5, 2, 2}, -inf},
                                  {"uniform_lpdf", {4, 1, 3}, -inf},
                                  {"uniform_lpdf", {0, 1, 3}, -inf},
                                  {"uniform_lpdf", {2, 3, 1}, qnan},
                                  {"bernoulli_logit_lpmf", {2, 0}, -inf},
                                  {"bernoulli_logit_lpmf", {0.5, 0}, -inf},
                                  {"bernoulli_logit_lpmf", {1, inf}, 0},
                                  {"binomial_logit_lpmf", {4, 3, 0}, -inf},
                                  {"binomial_logit_lpmf", {-1, 3, 0}, -inf},
                                  {"binomial_logit_lpmf", {0, 3, -inf}, 0},
                                  {"binomial_logit_lpmf", {1, 2.5, 0}, qnan},
                                  {"poisson_lpmf", {0, 0}, 0},
                                  {"poisson_lpmf", {1, 0}, -inf},
                                  {"poisson_lpmf", {1.5, 1}, -inf},
                                  {"poisson_lpmf", {1, -1}, qnan},
                                  {"poisson_log_lpmf", {0, -inf}, 0},
                                  {"poisson_log_lpmf", {-1, 0}, -inf},
                                  {"neg_binomial_2_lpmf", {-1, 1, 1}, -inf},
                                  {"neg_binomial_2_log_lpmf", {0.5, 1, 1}, -inf},
                                  {"normal_lcdf", {-inf, 0, 1}, -inf},
                                  {"normal_lcdf", {inf, 0, 1}, 0},
                                  {"lognormal_lcdf", {-1, 0, 1}, -inf},
                                  {"lognormal_lccdf", {0, 0, 1}, 0},
                                  {"exponential_lcdf", {-1, 1}, -inf},
                                  {"exponential_lccdf", {-1, 1}, 0},
                                  {"weibull_lcdf", {-1, 2, 1}, -inf},
                                  {"weibull_lcdf", {inf, 2, 1}, 0},
                                  {"weibull_lccdf", {0, 2, 1}, 0},
                                  {"gamma_lcdf", {-1, 2, 1}, -inf},
                                  {"gamma_lccdf", {0, 2, 1}, 0},
                                  {"gamma_lccdf", {inf, 2, 1}, -inf},
                                  {"student_t_lcdf", {-inf, 3, 0, 1}, -inf},
                                  {"student_t_lccdf", {-inf, 3, 0, 1}, 0},
                                  {"ndtri", {0}, -inf},
                                  {"ndtri", {1}, inf},
                                  {"ndtri", {1.5}, qnan},
                                  {"log1mexp", {0}, -inf},
                                  {"log1mexp", {1}, qnan},
                                  {"log1mexp", {-inf}, 0},
                                  {"lbeta", {inf, 2}, -inf},
                                  {"gammainc", {2, 0}, 0},
                                  {"gammainc", {2, inf}, 1},
                                  {"gammainc", {2, -1}, qnan},
                                  {"gammainc", {1e12, 1e12}, qnan},
                                  {"betainc", {2, 3, 1}, 1},
                                  {"betainc", {2, 3, 1.5}, qnan}};
    for (const auto& [name, at, value] : edges) {
        INFO(name << " at " << vec(at));
        CHECK(difference(values_at(name, at), Values(4, value), 1e-15, 1) == "");
    }

    // A NaN in any argument shows, and so does a last parameter of 0 where it must be positive.
    std::string last;
    for (const reference::Density& ordinary : reference::densities()) {
        const std::string name = ordinary.name;
        for (std::size_t i = 0; name != last && i < ordinary.at.size(); ++i) {
            INFO(name << ", argument " << i);
            Values at = ordinary.at;
            at[i] = qnan;
            CHECK(difference(values_at(name, at), Values(4, qnan), 0) == "");
        }
        if (std::exchange(last, name) != name && name.ends_with("df") && name != "uniform_lpdf") {
            Values at = ordinary.at;
            at.back() = 0;
            CHECK(difference(values_at(name, at), Values(4, qnan), 0) == "");
        }
    }
}

TEST_CASE("gradients at the edge of a support") {
    const auto gradient_at = [](const char* name, const Values& at) {
        const V x = leaf(at);
        const std::vector<V> parts = xg::split(x, at.size(), 0);
        xg::backward(xg::sum(functions().at(name).on_vars(parts)));
        return x.grad();
    };
    CHECK_VALUES(gradient_at("poisson_lpmf", {0, 0})[1], {-1});
    CHECK_NEAR(gradient_at("neg_binomial_2_lpmf", {3, 1e-200, 1})[1], 1e-14, {3e200});
    CHECK_VALUES(gradient_at("gammainc", {1, 0}), {0, 1});
    CHECK_VALUES(gradient_at("betainc", {2, 1, 1}), {0, 0, 2});
    for (const char* name : {"lognormal_lccdf", "weibull_lccdf", "gamma_lccdf"}) {
        CHECK_VALUES(gradient_at(name, {0, 2, 1}), {0, 0, 0});
    }
    for (const char* name : {"normal_lcdf", "lognormal_lcdf", "weibull_lcdf", "gamma_lcdf"}) {
        CHECK_VALUES(gradient_at(name, {inf, 2, 1}), {0, 0, 0});
    }
}

TEST_CASE("a sum of a density is one pass, whatever its arguments are") {
    const std::int64_t n = 100000;
    const xg::Tensor<double> y = wave(1, {n});
    const V mu(0.5);
    const V sigma(wave(2, {n}) + 2);
    xg::backward(xg::sum(sigma));
    xg::reset_peak_memory();
    const std::size_t before = xg::memory_stats().live_bytes;
    const double got = xg::backward(xg::sum(prob::student_t_lpdf(y, 4, mu * y, sigma))).item();
    CHECK(xg::memory_stats().peak_bytes - before < n);
    double want = 0;
    for (const double x : y.to_vector()) {
        want += prob::normal_lpdf(x, 0.5, 2);
    }
    CHECK(std::isfinite(got));
    CHECK_NEAR(xg::sum(prob::normal_lpdf(y, mu, 2)), 1e-12, {want});
    CHECK_NEAR(prob::poisson_log_lpmf(xg::tensor({0, 2}), mu - 0.5), 1e-15, {-1, -1 - std::log(2)});
}

TEST_CASE("the incomplete functions have a third derivative, and serve all scalar code") {
    // I(a, 1, x) = xᵃ.
    const auto third = [](const auto& f) {
        const V a(1.5);
        const V x(0.7);
        const auto [by_a] = xg::grad(xg::create_graph, f(a, x), a);
        const auto [by_x] = xg::grad(xg::create_graph, by_a, x);
        return values_of(std::get<0>(xg::grad(by_x, a)));
    };
    CHECK(difference(third([](const V& a, const V& x) { return V(xg::betainc(a, 1, x)); }),
                     third([](const V& a, const V& x) { return V(xg::pow(x, a)); }), 1e-12) == "");
    const auto taped = [](const V& p) {
        const auto code = [](auto in, auto out) { out[0] = xg::betainc(in[0], 1, in[1]); };
        return xg::apply_scalar(code, p, 1, xg::reverse_mode)[0];
    };
    const auto power = [](const V& p) { return V(xg::pow(p[1], p[0])); };
    CHECK_NEAR(xg::hessian(taped, vec({1.5, 0.7})), 1e-12,
               (values_of(xg::hessian(power, vec({1.5, 0.7})))));
    const V items({2, 1}, {0.7, 2});
    const auto code = [](auto item, auto /*shared*/) {
        return prob::gamma_lccdf(item[0], 1, 3) + prob::normal_lpdf(item[0], 0, 1);
    };
    xg::backward(xg::sum(xg::vmap(code, items, vec({}))));
    CHECK_NEAR(items.grad(), 1e-13, {-3.7, -5});
}

}  // namespace densities
