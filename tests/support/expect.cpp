#include "expect.hpp"

#include <cmath>
#include <sstream>

namespace test {

std::string difference(const Values& got, const Values& want, double tolerance, double floor) {
    std::ostringstream text;
    text.precision(17);
    if (got.size() != want.size()) {
        text << got.size() << " elements instead of " << want.size();
        return text.str();
    }
    for (std::size_t i = 0; i < got.size(); ++i) {
        const bool same = got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
        const bool near = std::isfinite(want[i]) &&
                          std::abs(got[i] - want[i]) <= tolerance * (floor + std::abs(want[i]));
        if (!same && !near) {
            text << "element " << i << " is " << got[i] << " instead of " << want[i];
            break;
        }
    }
    return text.str();
}

void check_contains(const std::string& text, const std::string& part, int line) {
    INFO("line " << line << ": \"" << text << "\" should contain \"" << part << '"');
    CHECK(text.find(part) != std::string::npos);
}

}  // namespace test
