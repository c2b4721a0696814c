// Hands xgrad's gradients to NLopt, for the point of the unit disc where Rosenbrock's is least.
#include <xgrad/xgrad.hpp>

#include <nlopt.hpp>

#include <iostream>

namespace {

using Var = xg::Var<double>;

Var rosenbrock(const Var& x) {
    return 100 * xg::square(x[1] - x[0] * x[0]) + xg::square(1 - x[0]);
}

Var outside_disc(const Var& x) {
    return xg::sum(x * x) - 1;
}

/// NLopt passes an empty gradient when it wants only the value.
template <Var (*f)(const Var&)>
double callback(const std::vector<double>& x, std::vector<double>& gradient, void* /*data*/) {
    return gradient.empty() ? f(xg::constant(xg::borrow(x.data(), {x.size()}))).item()
                            : xg::value_and_grad_into(f, x, gradient);
}

}  // namespace

int main() {
    nlopt::opt solver(nlopt::LD_SLSQP, 2);
    solver.set_min_objective(callback<rosenbrock>, nullptr);
    solver.add_inequality_constraint(callback<outside_disc>, nullptr, 1e-10);
    solver.set_xtol_rel(1e-8);
    const std::vector<double> x = solver.optimize(std::vector<double>{0, 0});
    std::cout << "x = " << x[0] << ", " << x[1] << '\n';
    return std::abs(x[0] - 0.7864) < 1e-4 && std::abs(x[1] - 0.6177) < 1e-4 ? 0 : 1;
}
