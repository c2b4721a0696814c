// An elementwise op as a user would write it.
#pragma once

#include <xgrad/xgrad.hpp>

#include <string_view>
#include <tuple>

namespace test {

struct Softsign {
    static constexpr std::string_view name = "softsign";
    static auto value(auto x) { return x / (1 + xg::math::abs(x)); }
    static auto partials(auto /*y*/, auto x) {
        auto d = 1 + xg::math::abs(x);
        return std::tuple{1 / (d * d)};
    }
};

}  // namespace test
