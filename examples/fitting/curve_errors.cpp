// Fits a damped oscillation, reports standard errors, and plots the fit into a given SVG file.
#include <xgrad/xgrad.hpp>

#include <cstdio>
#include <fstream>

namespace {

using Tensor = xg::Tensor<double>;

auto model(const auto& p, const Tensor& t) {
    return p[0] * xg::exp(-p[1] * t) * xg::cos(p[2] * t);
}

/// Plots t from 0 to 10 and y from -3 to 3.
bool plot(const char* path, const Tensor& t, const Tensor& y, const Tensor& fitted) {
    const auto across = [](double time) { return std::lround(40 + 54 * time); };
    const auto down = [](double value) { return std::lround(150 - 45 * value); };
    std::ofstream svg(path);
    svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 600 320' font-family='sans-serif' "
           "font-size='12' text-anchor='middle'>\n<rect width='600' height='320' fill='white'/>\n"
           "<path d='M40 15V285H580' fill='none' stroke='gray'/>\n<text x='310' y='316'>t</text>\n";
    for (int tick = 0; tick <= 5; ++tick) {
        svg << "<text x='" << across(2 * tick) << "' y='300'>" << 2 * tick
            << "</text><text x='28' y='" << down(tick - 2) + 4 << "'>" << tick - 2 << "</text>\n";
    }
    for (std::size_t i = 0; i < t.size(); ++i) {
        svg << "<circle cx='" << across(t(i)) << "' cy='" << down(y(i))
            << "' r='2.5' fill='gray'/>\n";
    }
    svg << "<polyline fill='none' stroke='#1f66b3' stroke-width='2' points='";
    for (std::size_t i = 0; i < t.size(); ++i) {
        svg << across(t(i)) << ',' << down(fitted(i)) << ' ';
    }
    return static_cast<bool>(svg << "'/>\n</svg>\n" << std::flush);
}

}  // namespace

int main(int argc, char** argv) {
    xg::Rng rng(1);
    const Tensor truth({3}, {2.5, 0.3, 2});
    const Tensor t = xt::linspace(0.0, 10.0, 120);
    const Tensor y = model(truth, t) + xg::normal<double>(t.shape(), 0, 0.15, rng);

    const auto residuals = [&](const xg::Var<double>& p) { return model(p, t) - y; };
    const auto fit = xg::least_squares(residuals, Tensor({3}, {1, 1, 1.5}), {.lower = 0});

    std::puts(fit.message.c_str());
    for (int i = 0; i < 3; ++i) {
        std::printf("p[%d] = %.3f +- %.3f, truly %g\n", i, fit.x(i), fit.std_errors(i), truth(i));
    }
    if (argc > 1 && !plot(argv[1], t, y, model(fit.x, t))) {
        std::perror(argv[1]);
        return 1;
    }
    return fit.converged && xg::max(xg::abs(fit.x - truth) / fit.std_errors).item() < 4 ? 0 : 1;
}
