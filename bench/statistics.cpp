// The posteriors, and odeint.
//   NAME_gradient   of a model of posteriors.hpp, whose data are under XGRAD_DATA_DIR
//   NAME_nuts       four chains of it from a seed, whose draws go to the file XGRAD_DRAWS
//   robertson, neural_ode   a gradient through odeint; with _solve, the solve alone
#include "equations.hpp"
#include "posteriors.hpp"
#include "training.hpp"

#include <cstdlib>

namespace {

std::filesystem::path path_in(const char* variable) {
    const char* const path = std::getenv(variable);
    return path != nullptr ? path : throw std::runtime_error(std::string(variable) + " is not set");
}

template <class Model>
auto model_density() {
    const std::string file = std::string("posteriors/") + Model::name + ".safetensors";
    return Model::density(xg::Safetensors(path_in("XGRAD_DATA_DIR") / file));
}

/// As the sampler takes it. It reports the gradient's norm.
template <class Model>
void time_gradient(benchmark::State& state, const bench::Sizes& /*sizes*/) {
    const auto f = model_density<Model>();
    const auto density = xg::detail::density_of<double>(f, {Model::size});
    const std::vector<double> x =
        (Model::start() + 0.1 * xg::sin(xg::arange<double>(Model::size) + 1)).to_vector();
    std::vector<double> gradient(x.size());
    bench::time_step(state, [&] { return density(x, gradient); });
    state.counters["loss"] = xg::norm(xg::tensor(gradient)).item();
}

template <class Model>
void time_sampling(benchmark::State& state, const bench::Sizes& seed) {
    const auto f = model_density<Model>();
    xg::Tensor<double> draws;
    bench::time_step(state, [&] {
        xg::Rng rng(seed[0]);
        draws = xg::prob::nuts(f, Model::start(), rng, {.threads = 1}).draws;
        return 0;
    });
    xg::save_npy(path_in("XGRAD_DRAWS"), draws);
}

template <class Solve>
void time_solve(benchmark::State& state, bool with_gradient, const xg::Tensor<double>& start,
                Solve solve) {
    const xg::Var<double> p(start);
    const auto loss = [&](const xg::Var<double>& x) { return xg::sum(xg::square(solve(x))); };
    bench::time_training(state, [&] {
        p.zero_grad();
        return with_gradient ? xg::backward(loss(p)).item() : loss(xg::constant(start)).item();
    });
}

template <bool with_gradient>
void robertson(benchmark::State& state, const bench::Sizes& /*sizes*/) {
    time_solve(state, with_gradient, xg::tensor({0.04, 3e7, 1e4}), [](const xg::Var<double>& p) {
        return xg::odeint(bench::Robertson(), xg::tensor({1.0, 0.0, 0.0}), {0, 0.4, 40, 4e3, 4e5},
                          p, {.stiff = true});
    });
}

template <bool with_gradient>
void neural_ode(benchmark::State& state, const bench::Sizes& sizes) {
    const bench::NeuralOde model{static_cast<std::size_t>(sizes[0]),
                                 static_cast<std::size_t>(sizes[1])};
    xg::Rng rng(1);
    const xg::Tensor<double> y0 = bench::fill<double>({model.n}, 1);
    time_solve(state, with_gradient, xg::normal<double>({model.size()}, 0, 0.2, rng),
               [&](const xg::Var<double>& p) { return xg::odeint(model, y0, {0, 1, 2, 3, 4}, p); });
}

[[maybe_unused]] const bool has_posteriors = [] {
    posteriors::for_each([]<class Model>(Model /*model*/) {
        static const std::array names{Model::name + std::string("_gradient"),
                                      Model::name + std::string("_nuts")};
        bench::workloads.push_back({names[0].c_str(), {}, time_gradient<Model>});
        bench::workloads.push_back({names[1].c_str(), {1}, time_sampling<Model>});
    });
    return true;
}();

const bench::Offer equations{{"robertson", {}, robertson<true>},
                             {"robertson_solve", {}, robertson<false>},
                             {"neural_ode", {8, 59}, neural_ode<true>},
                             {"neural_ode_solve", {8, 59}, neural_ode<false>}};

}  // namespace
