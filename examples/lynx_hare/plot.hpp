// The counts and the fitted populations as an SVG picture.
#pragma once

#include <xgrad/xgrad.hpp>

#include <sstream>

/// `counts[times, 2]` are dots, and `bands[fine, 2, 3]` the low, middle and high of the fit.
inline std::string plot(const xg::Tensor<double>& times, const xg::Tensor<double>& counts,
                        const xg::Tensor<double>& fine, const xg::Tensor<double>& bands) {
    const double top = 20 * std::ceil(std::max(xg::max(counts).item(), xg::max(bands).item()) / 20);
    const auto x = [&](double t) { return 50 + 570 * t / times(-1); };
    const auto y = [&](double count) { return 300 - 270 * count / top; };
    std::ostringstream svg;
    svg.precision(4);
    const auto label = [&](double across, double down, const auto& text,
                           const char* colour = "#444") {
        svg << "<text x='" << across << "' y='" << down << "' fill='" << colour << "'>" << text
            << "</text>\n";
    };
    svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 345' font-family='sans-serif' "
           "font-size='13' text-anchor='middle'>\n<rect width='640' height='345' fill='white'/>\n";
    for (int k = 0; k <= 4; ++k) {
        svg << "<path d='M50 " << y(top * k / 4) << "H620' stroke='#ddd'/>\n";
        label(30, y(top * k / 4) + 4, top * k / 4);
        label(x(times(-1) * k / 4), 318, times(-1) * k / 4);
    }
    label(335, 338, "years");
    label(230, 18, "Thousands of pelts, with the fit's median and 90% interval");
    for (const int animal : {0, 1}) {
        const char* const colour = animal == 0 ? "#1f6fb2" : "#c8551b";
        const auto points = [&](int quantile, bool back) {
            for (std::int64_t i = 0; i < fine.shape(0); ++i) {
                const std::int64_t at = back ? -1 - i : i;
                svg << x(fine(at)) << ',' << y(bands(at, animal, quantile)) << ' ';
            }
        };
        svg << "<polygon opacity='0.2' fill='" << colour << "' points='";
        points(0, false);
        points(2, true);
        svg << "'/>\n<polyline fill='none' stroke-width='2' stroke='" << colour << "' points='";
        points(1, false);
        svg << "'/>\n";
        for (std::int64_t i = 0; i < times.shape(0); ++i) {
            svg << "<circle r='3' fill='" << colour << "' cx='" << x(times(i)) << "' cy='"
                << y(counts(i, animal)) << "'/>\n";
        }
        label(540 + 55 * animal, 18, animal == 0 ? "hares" : "lynxes", colour);
    }
    svg << "</svg>\n";
    return svg.str();
}
