// What odeint asks of a method of integration.
#pragma once

#include <xgrad/ode/equations.hpp>

namespace xg {

struct OdeOptions {
    double rtol =
        1e-8;  ///< each step's error is within atol + rtol·|y|, in y and in its derivatives
    double atol = 1e-10;
    bool stiff = false;  ///< takes CVODES's implicit method, and needs XGRAD_HAS_SUNDIALS
    std::int64_t max_steps = 100000;  ///< from one of the times to the next
    double max_step =
        std::numeric_limits<double>::infinity();  ///< so that no brief pulse is missed
};

}  // namespace xg

namespace xg::detail::equations { inline namespace XGRAD_ISA {

/// z' = field(t, z), where z is n numbers of some width, and then integrals that nothing depends
/// on.
struct System {
    Index n;
    Index width;
    Index integrals;
    Field field;
    Field values_only;     // the same on n plain numbers
    Field jacobian;        // of that, in column-major order
    Index parts_used = 1;  // of each number; the rest stay 0
    double origin = 0;     // the user's time at its own time 0
    double direction = 1;

    Index size() const { return n * width + integrals; }

    [[noreturn]] void give_up(double t, std::string_view why) const {
        fail<NumericError>({"odeint: ", direction < 0 ? "going backward for the gradient, " : "",
                            "stopped at t = ", origin + direction * t, ": ", why});
    }

    [[noreturn]] void stall(double t) const {
        give_up(
            t,
            "no step is short enough: the solution or a derivative becomes infinite or NaN there, "
            "or the equations jump by more than atol allows");
    }
};

/// The solution over one step: the sum of coefficients[k]·((t - origin)/length)ᵏ.
struct Piece {
    double origin = 0;
    double length = 1;
    Vector coefficients;

    void evaluate(double t, std::span<double> z) const {
        const double fraction = (t - origin) / length;
        const double* term = coefficients.data() + coefficients.size() - z.size();
        std::copy_n(term, z.size(), z.data());
        while (term != coefficients.data()) {
            term -= z.size();
            for (std::size_t i = 0; i < z.size(); ++i) {
                z[i] = z[i] * fraction + term[i];
            }
        }
    }
};

class Stepper {
public:
    virtual ~Stepper() = default;

    /// At time 0, where the shortest steps can be told apart.
    virtual void start(const double* z) = 0;

    /// Takes one step, but not past `end`, and returns the time that it has reached.
    virtual double step(double end) = 0;

    /// Of the last step.
    virtual const Piece& piece() = 0;
};

}}  // namespace xg::detail::equations::XGRAD_ISA
