// What each of the host's two shared libraries offers. All else in them is hidden.
#pragma once

#include <xgrad/fit.hpp>
#include <xgrad/ops.hpp>

struct Library {
    xg::Var<double> (*five_squares)(const xg::Var<double>& x);
    xg::Var<double> (*rooted)(const xg::Var<double>& x);
    std::size_t (*live_bytes)();
};

extern "C" [[XGRAD_EXPORT]] const Library* library();
