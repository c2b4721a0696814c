// Two constrained problems, solved by Ipopt from xgrad's sparse derivatives.
#include "ipopt_problem.hpp"

#include <IpIpoptApplication.hpp>

#include <iostream>

namespace {

constexpr double no_bound = 1e20;

/// Problem 71 of Hock and Schittkowski.
struct HockSchittkowski71 {
    std::vector<double> start{1, 5, 5, 1}, lower{1, 1, 1, 1}, upper{5, 5, 5, 5};
    std::vector<double> least{25, 40}, most{no_bound, 40};

    static auto cost(auto x) { return x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2]; }

    static void constraints(auto x, auto out) {
        out[0] = x[0] * x[1] * x[2] * x[3];
        out[1] = x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3];
    }
};

/// Steers y' = u·cosh(y)⁻¹ from y = asinh(1), for the least ∫ sinh²(y) + u² over [0, 1]. In
/// z = sinh(y) that is z' = u, whose least cost is tanh(1). x has y and u at each of 5,000 times.
struct Steering {
    static constexpr std::size_t times = 5000;
    static constexpr double step = 1.0 / (times - 1);
    std::vector<double> start = std::vector(2 * times, 0.0);
    std::vector<double> lower = std::vector(2 * times, -no_bound),
                        upper = std::vector(2 * times, no_bound);
    std::vector<double> least = std::vector(times, 0.0), most = least;

    template <class N>
    static N cost(std::span<const N> x) {
        using std::sinh;
        N sum = 0;
        for (std::size_t t = 0; t < times; ++t) {
            const N z = sinh(x[2 * t]);
            sum += (t == 0 || t + 1 == times ? step / 2 : step) *
                   (z * z + x[2 * t + 1] * x[2 * t + 1]);
        }
        return sum;
    }

    static void constraints(auto x, auto out) {
        using std::cosh;
        const auto slope = [&](std::size_t t) { return x[2 * t + 1] / cosh(x[2 * t]); };
        out[0] = x[0] - std::asinh(1.0);
        for (std::size_t t = 1; t < times; ++t) {
            out[t] = x[2 * t] - x[2 * t - 2] - step / 2 * (slope(t) + slope(t - 1));
        }
    }
};

template <class Model>
bool reaches(const char* name, double least) {
    auto* const problem = new IpoptProblem<Model>;
    const Ipopt::SmartPtr<Ipopt::TNLP> owner = problem;
    const Ipopt::SmartPtr<Ipopt::IpoptApplication> solver = IpoptApplicationFactory();
    solver->Options()->SetIntegerValue("print_level", 0);
    solver->Options()->SetStringValue("sb", "yes");  // no banner
    const bool solved = solver->Initialize() == Ipopt::Solve_Succeeded &&
                        solver->OptimizeTNLP(owner) == Ipopt::Solve_Succeeded;
    std::cout.precision(9);
    std::cout << name << ": " << problem->final_cost << '\n';
    return solved && std::abs(problem->final_cost - least) < 1e-6;
}

}  // namespace

int main() {
    return reaches<HockSchittkowski71>("Hock-Schittkowski 71", 17.0140173) &&
                   reaches<Steering>("steering, with 10,000 variables", std::tanh(1.0))
               ? 0
               : 1;
}
