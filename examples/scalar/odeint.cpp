// The derivatives of an ODE's solution by its parameters, from running Boost.Odeint on Reals.
#include <xgrad/scalar.hpp>

#include <boost/numeric/odeint.hpp>

#include <iostream>

namespace odeint = boost::numeric::odeint;

int main() {
    using R = xg::Real<double>;
    using State = std::array<R, 2>;
    xg::Tape<double> tape;
    const R omega = tape.input(2.0);
    const R start = tape.input(0.5);
    const auto spring = [&](const State& x, State& dx, const R& /*t*/) {
        dx = {x[1], -omega * omega * x[0]};
    };

    // Fixed steps, with plain times and coefficients.
    State fixed{start, 0};
    odeint::integrate_n_steps(odeint::runge_kutta4<State>(), spring, fixed, 0.0, 0.003, 1000);

    // Steps that are chosen from the error are Reals too.
    State adaptive{start, 0};
    odeint::integrate_adaptive(
        odeint::make_controlled(1e-11, 1e-11, odeint::runge_kutta_dopri5<State, R>()), spring,
        adaptive, R(0), R(3), R(0.1));

    // x(3) = start·cos(3·omega)
    bool right = true;
    for (const State& end : {fixed, adaptive}) {
        tape.backward(end[0]);
        std::cout << "x = " << end[0] << ", by omega " << tape.grad(omega) << ", by the start "
                  << tape.grad(start) << '\n';
        right = right && std::abs(tape.grad(omega) + 1.5 * std::sin(6.0)) < 1e-7 &&
                std::abs(tape.grad(start) - std::cos(6.0)) < 1e-7;
    }
    return right ? 0 : 1;
}
