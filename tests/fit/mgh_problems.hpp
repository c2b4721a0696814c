// The 35 problems of Moré, Garbow and Hillstrom, "Testing Unconstrained Optimization Software"
// (1981), in the paper's order. They are written on complex numbers, so that a complex step gives
// exact derivatives that owe nothing to xgrad.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <numbers>
#include <vector>

namespace mgh {

using Number = std::complex<double>;
using Numbers = std::vector<Number>;
using Reals = std::vector<double>;

struct Problem {
    const char* name;
    int m;
    Reals x0;
    Reals minima;                                 // of Σr², to six digits
    Number (*residual)(const Numbers& x, int i);  // i counts from 1, as in the paper

    /// 10·x0 for a `far` start; as that would leave Watson's zeros as they are, those become tens.
    Reals start(bool far) const {
        Reals x = x0;
        const bool zeros = x == Reals(x.size());
        for (double& element : x) {
            element = !far ? element : zeros ? 10 : 10 * element;
        }
        return x;
    }

    /// The residuals, followed by the Jacobian's columns.
    Reals linearize(const Reals& x) const {
        const auto rows = static_cast<std::size_t>(m);
        Reals result(rows * (x.size() + 1));
        Numbers z(x.begin(), x.end());
        for (int i = 0; i < m; ++i) {
            result[i] = residual(z, i + 1).real();
        }
        for (std::size_t j = 0; j < x.size(); ++j) {
            z[j].imag(1e-100);
            for (int i = 0; i < m; ++i) {
                result[(j + 1) * rows + i] = residual(z, i + 1).imag() * 1e100;
            }
            z[j].imag(0);
        }
        return result;
    }
};

inline Number square(Number x) {
    return x * x;
}

/// Σ term(xⱼ, j), with j counted from 1.
template <class F>
Number total(const Numbers& x, F term) {
    Number sum = 0;
    double j = 0;
    for (const Number& element : x) {
        sum += term(element, ++j);
    }
    return sum;
}

inline Number total(const Numbers& x) {
    return total(x, [](Number v, double /*j*/) { return v; });
}

/// xⱼ, and 0 beyond the ends.
inline Number at(const Numbers& x, int j) {
    return j < 1 || j > std::ssize(x) ? 0 : x[j - 1];
}

inline Number rosenbrock(const Numbers& x, int i) {
    return i % 2 == 1 ? 10.0 * (x[i] - square(x[i - 1])) : 1.0 - x[i - 2];
}

inline Number freudenstein(const Numbers& x, int i) {
    return i == 1 ? -13.0 + x[0] + ((5.0 - x[1]) * x[1] - 2.0) * x[1]
                  : -29.0 + x[0] + ((x[1] + 1.0) * x[1] - 14.0) * x[1];
}

inline Number powell_scaled(const Numbers& x, int i) {
    return i == 1 ? 1e4 * x[0] * x[1] - 1.0 : exp(-x[0]) + exp(-x[1]) - 1.0001;
}

inline Number brown_scaled(const Numbers& x, int i) {
    return i == 1 ? x[0] - 1e6 : i == 2 ? x[1] - 2e-6 : x[0] * x[1] - 2.0;
}

inline Number beale(const Numbers& x, int i) {
    return 3 - 3 * std::pow(0.5, i) - x[0] * (1.0 - x[1] * (i > 1 ? x[1] : 1) * (i > 2 ? x[1] : 1));
}

inline Number jennrich(const Numbers& x, int i) {
    const double t = i;
    return 2 + 2 * t - exp(t * x[0]) - exp(t * x[1]);
}

inline Number helix(const Numbers& x, int i) {
    const Number slope = x[1] / x[0];
    // MinGW's complex atan loses a tiny imaginary part.
    const Number angle(std::atan(slope.real()), slope.imag() / (1 + slope.real() * slope.real()));
    const Number turn = angle / (2 * std::numbers::pi) + (x[0].real() < 0 ? 0.5 : 0);
    return i == 1   ? 10.0 * (x[2] - 10.0 * turn)
           : i == 2 ? 10.0 * (sqrt(square(x[0]) + square(x[1])) - 1.0)
                    : x[2];
}

inline Number bard(const Numbers& x, int i) {
    static constexpr std::array y{14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439};
    const double u = i;
    return y[i - 1] / 100.0 - x[0] - u / ((16 - u) * x[1] + std::min(u, 16 - u) * x[2]);
}

inline Number gaussian(const Numbers& x, int i) {
    static constexpr std::array y{3989, 3521, 2420, 1295, 540, 175, 44, 9};
    return x[0] * exp(-x[1] * square((8 - i) / 2.0 - x[2]) / 2.0) - y[std::abs(8 - i)] / 1e4;
}

inline Number meyer(const Numbers& x, int i) {
    static constexpr std::array y{34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744,
                                  8261,  7030,  6005,  5147,  4427,  3820,  3307,  2872};
    return x[0] * exp(x[1] / (45.0 + 5 * i + x[2])) - 1.0 * y[i - 1];
}

inline Number gulf(const Numbers& x, int i) {
    const double t = i / 100.0;
    const Number gap = 25 + std::pow(-50 * std::log(t), 2.0 / 3) - x[1];
    return exp(-pow(gap.real() < 0 ? -gap : gap, x[2]) / x[0]) - t;
}

inline Number box(const Numbers& x, int i) {
    const double t = i / 10.0;
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (std::exp(-t) - std::exp(-10 * t));
}

inline Number powell(const Numbers& x, int i) {
    const int k = (i - 1) % 4;
    const Number* v = &x[i - 1 - k];
    return k == 0   ? v[0] + 10.0 * v[1]
           : k == 1 ? std::sqrt(5.0) * (v[2] - v[3])
           : k == 2 ? square(v[1] - 2.0 * v[2])
                    : std::sqrt(10.0) * square(v[0] - v[3]);
}

inline Number wood(const Numbers& x, int i) {
    return i == 3   ? std::sqrt(90.0) * (x[3] - square(x[2]))
           : i == 5 ? std::sqrt(10.0) * (x[1] + x[3] - 2.0)
           : i == 6 ? (x[1] - x[3]) / std::sqrt(10.0)
                    : rosenbrock(x, i);
}

inline Number kowalik(const Numbers& x, int i) {
    static constexpr std::array y{1957, 1947, 1735, 1600, 844, 627, 456, 342, 323, 235, 246};
    static constexpr std::array us{40000, 20000, 10000, 5000, 2500, 1670,
                                   1250,  1000,  833,   714,  625};
    const double u = us[i - 1] / 1e4;
    return y[i - 1] / 1e4 - x[0] * u * (u + x[1]) / (u * (u + x[2]) + x[3]);
}

inline Number brown_dennis(const Numbers& x, int i) {
    const double t = i / 5.0;
    return square(x[0] + t * x[1] - std::exp(t)) + square(x[2] + x[3] * std::sin(t) - std::cos(t));
}

inline Number osborne_1(const Numbers& x, int i) {
    static constexpr std::array y{844, 908, 932, 936, 925, 908, 881, 850, 818, 784, 751,
                                  718, 685, 658, 628, 603, 580, 558, 538, 522, 506, 490,
                                  478, 467, 457, 448, 438, 431, 424, 420, 414, 411, 406};
    const double t = 10.0 * (i - 1);
    return y[i - 1] / 1e3 - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4]);
}

inline Number biggs(const Numbers& x, int i) {
    const double t = i / 10.0;
    const double y = std::exp(-t) - 5 * std::exp(-10 * t) + 3 * std::exp(-4 * t);
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y;
}

inline Number osborne_2(const Numbers& x, int i) {
    static constexpr std::array y{
        1366, 1191, 1112, 1013, 991, 885, 831, 847, 786, 725, 746, 679, 608, 655, 616, 606, 602,
        626,  651,  724,  649,  649, 694, 644, 624, 661, 612, 558, 533, 495, 500, 423, 395, 375,
        372,  391,  396,  405,  428, 429, 523, 562, 607, 653, 672, 708, 633, 668, 645, 632, 591,
        559,  597,  625,  739,  710, 729, 720, 636, 581, 428, 292, 162, 98,  54};
    const double t = (i - 1) / 10.0;
    Number r = y[i - 1] / 1e3 - x[0] * exp(-t * x[4]);
    for (int k = 1; k <= 3; ++k) {
        r -= x[k] * exp(-square(t - x[k + 7]) * x[k + 4]);
    }
    return r;
}

inline Number watson(const Numbers& x, int i) {
    Number value = 0;
    Number slope = 0;
    for (std::size_t j = x.size(); j-- > 0;) {
        slope = slope * (i / 29.0) + value;
        value = value * (i / 29.0) + x[j];
    }
    return i == 30 ? x[0] : i == 31 ? x[1] - square(x[0]) - 1.0 : slope - square(value) - 1.0;
}

inline Number penalty_1(const Numbers& x, int i) {
    return i <= 10 ? std::sqrt(1e-5) * (x[i - 1] - 1.0)
                   : total(x, [](Number v, double /*j*/) { return v * v; }) - 0.25;
}

inline Number penalty_2(const Numbers& x, int i) {
    const auto excess = [&](int j, int k) { return exp(at(x, j) / 10.0) - std::exp(k / 10.0); };
    return i == 1    ? x[0] - 0.2
           : i <= 10 ? std::sqrt(1e-5) * (excess(i, i) + excess(i - 1, i - 1))
           : i < 20  ? std::sqrt(1e-5) * excess(i - 9, -1)
                     : total(x, [](Number v, double j) { return (11 - j) * v * v; }) - 1.0;
}

inline Number variably_dimensioned(const Numbers& x, int i) {
    const Number sum = total(x, [](Number v, double j) { return j * (v - 1.0); });
    return i <= 10 ? x[i - 1] - 1.0 : i == 11 ? sum : square(sum);
}

inline Number trigonometric(const Numbers& x, int i) {
    return 10.0 - total(x, [](Number v, double /*j*/) { return cos(v); }) +
           1.0 * i * (1.0 - cos(x[i - 1])) - sin(x[i - 1]);
}

inline Number almost_linear(const Numbers& x, int i) {
    Number product = 1;
    for (const Number& element : x) {
        product *= element;
    }
    return i < 10 ? x[i - 1] + total(x) - 11.0 : product - 1.0;
}

inline Number cubed(Number x, double j) {
    return square(x + j / 11 + 1.0) * (x + j / 11 + 1.0);
}

inline Number boundary_value(const Numbers& x, int i) {
    return 2.0 * at(x, i) - at(x, i - 1) - at(x, i + 1) + cubed(at(x, i), i) / 242.0;
}

inline Number integral_equation(const Numbers& x, int i) {
    const double k = i;
    return at(x, i) + total(x, [k](Number v, double j) {
               return std::min(j, k) / 11 * (1 - std::max(j, k) / 11) * cubed(v, j) / 22.0;
           });
}

inline Number tridiagonal(const Numbers& x, int i) {
    return (3.0 - 2.0 * at(x, i)) * at(x, i) - at(x, i - 1) - 2.0 * at(x, i + 1) + 1.0;
}

inline Number banded(const Numbers& x, int i) {
    return at(x, i) * (2.0 + 5.0 * square(at(x, i))) + 1.0 - total(x, [i](Number v, double j) {
               return j != i && j >= i - 5 && j <= i + 1 ? v * (1.0 + v) : 0;
           });
}

inline Number full_rank(const Numbers& x, int i) {
    return at(x, i) - total(x) / 10.0 - 1.0;
}

inline Number rank_one(const Numbers& x, int i) {
    return 1.0 * i * total(x, [](Number v, double j) { return j * v; }) - 1.0;
}

inline Number rank_one_padded(const Numbers& x, int i) {
    const Number sum = total(x, [](Number v, double j) { return j > 1 && j < 10 ? j * v : 0; });
    return (i < 20 ? i - 1.0 : 0) * sum - 1.0;
}

inline Number chebyquad(const Numbers& x, int i) {
    const Number sum = total(x, [i](Number v, double /*j*/) {
        Number before = 1;
        Number now = 2.0 * v - 1.0;
        for (int degree = 1; degree < i; ++degree) {
            before = (4.0 * v - 2.0) * now - before;
            std::swap(before, now);
        }
        return now;
    });
    return sum / 8.0 + (i % 2 == 1 ? 0 : 1.0 / (i * i - 1));
}

inline Reals tabulate(int n, double (*element)(int j)) {
    Reals x(n);
    for (int j = 1; j <= n; ++j) {
        x[j - 1] = element(j);
    }
    return x;
}

inline std::vector<Problem> problems() {
    const Reals parabola = tabulate(10, [](int j) { return j / 11.0 * (j / 11.0 - 1); });
    return {
        {"Rosenbrock", 2, {-1.2, 1}, {0}, rosenbrock},
        {"Freudenstein and Roth", 2, {0.5, -2}, {0, 48.9842}, freudenstein},
        {"Powell badly scaled", 2, {0, 1}, {0}, powell_scaled},
        {"Brown badly scaled", 3, {1, 1}, {0}, brown_scaled},
        {"Beale", 3, {1, 1}, {0}, beale},
        {"Jennrich and Sampson", 10, {0.3, 0.4}, {124.362}, jennrich},
        {"helical valley", 3, {-1, 0, 0}, {0}, helix},
        {"Bard", 15, {1, 1, 1}, {8.21487e-3, 17.4286}, bard},
        {"Gaussian", 15, {0.4, 1, 0}, {1.12793e-8}, gaussian},
        {"Meyer", 16, {0.02, 4000, 250}, {87.9458}, meyer},
        {"Gulf", 99, {5, 2.5, 0.15}, {0}, gulf},
        {"Box", 10, {0, 10, 20}, {0}, box},
        {"Powell singular", 4, {3, -1, 0, 1}, {0}, powell},
        {"Wood", 6, {-3, -1, -3, -1}, {0}, wood},
        {"Kowalik and Osborne",
         11,
         {0.25, 0.39, 0.415, 0.39},
         {3.07505e-4, 4.23675e-4, 1.02734e-3},
         kowalik},
        {"Brown and Dennis", 20, {25, 5, -5, -1}, {85822.2}, brown_dennis},
        {"Osborne 1", 33, {0.5, 1.5, -1, 0.01, 0.02}, {5.46489e-5}, osborne_1},
        {"Biggs EXP6", 13, {1, 2, 1, 1, 1, 1}, {0, 5.65565e-3}, biggs},
        {"Osborne 2",
         65,
         {1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5},
         {4.01377e-2},
         osborne_2},
        {"Watson", 31, Reals(9), {1.39976e-6}, watson},
        {"extended Rosenbrock",
         10,
         tabulate(10, [](int j) { return j % 2 == 1 ? -1.2 : 1; }),
         {0},
         rosenbrock},
        {"extended Powell", 12, {3, -1, 0, 1, 3, -1, 0, 1, 3, -1, 0, 1}, {0}, powell},
        {"penalty I", 11, tabulate(10, [](int j) { return 1.0 * j; }), {7.08765e-5}, penalty_1},
        {"penalty II", 20, Reals(10, 0.5), {2.93660e-4}, penalty_2},
        {"variably dimensioned",
         12,
         tabulate(10, [](int j) { return 1 - j / 10.0; }),
         {0},
         variably_dimensioned},
        {"trigonometric", 10, Reals(10, 0.1), {0, 2.79506e-5}, trigonometric},
        {"Brown almost-linear", 10, Reals(10, 0.5), {0, 1}, almost_linear},
        {"boundary value", 10, parabola, {0}, boundary_value},
        {"integral equation", 10, parabola, {0}, integral_equation},
        {"Broyden tridiagonal", 10, Reals(10, -1), {0}, tridiagonal},
        {"Broyden banded", 10, Reals(10, -1), {0}, banded},
        {"linear, full rank", 20, Reals(10, 1), {10}, full_rank},
        {"linear, rank 1", 20, Reals(10, 1), {380.0 / 82}, rank_one},
        {"linear, rank 1 with zeros", 20, Reals(10, 1), {454.0 / 74}, rank_one_padded},
        {"Chebyquad", 8, tabulate(8, [](int j) { return j / 9.0; }), {3.51687e-3}, chebyquad},
    };
}

}  // namespace mgh
