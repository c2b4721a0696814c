// The check of a sampler's means.
#pragma once

#include "support/expect.hpp"

#include <xgrad/prob.hpp>

namespace test {

/// Each mean is within four errors of what is wanted, which has errors of its own.
inline void check_means(const xg::prob::Summary<double>& s, const Values& want,
                        const Values& errors) {
    INFO(s);
    REQUIRE(s.mean.size() == want.size());
    for (std::size_t i = 0; i < want.size(); ++i) {
        CHECK(std::abs(s.mean(i) - want[i]) < 4 * std::hypot(s.mcse(i), errors[i]));
        CHECK(s.rhat(i) < 1.01);
    }
}

}  // namespace test
