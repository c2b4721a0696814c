#include "library.hpp"

const Library* library() {
    static const Library offered{
        [](const xg::Var<double>& x) -> xg::Var<double> { return xg::sum(5 * x * x); },
        [](const xg::Var<double>& x) -> xg::Var<double> { return xg::sqrt(xg::cumsum(x, 0)); },
        [] { return xg::memory_stats().live_bytes; }};
    return &offered;
}
