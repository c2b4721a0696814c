// Comparing functions of matrices with what tests/reference/make_science.py has written.
#pragma once

#include "expect.hpp"
#include "reference/science.hpp"

namespace test {

/// sin(1.3·i² + 1), which unlike a wave has full rank.
inline xg::Tensor<double> scattered(const xg::Shape& shape) {
    Values values(shape.elements());
    for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = std::sin(1.3 * static_cast<double>(i * i) + 1);
    }
    return {shape, values};
}

template <class... V>
auto end_to_end(const V&... parts) {
    return xg::concat(std::array{xg::reshape(parts, {-1})...});
}

/// Checks `f` itself, compiled, and saved and loaded.
inline void expect_reference(std::string_view name,
                             const std::function<xg::Var<double>(const xg::Var<double>&)>& f) {
    int found = 0;
    for (const reference::OfMatrices& want : reference::of_matrices()) {
        if (want.name != name) {
            continue;
        }
        ++found;
        const xg::Var<double> a(scattered(want.shape));
        INFO(name << " of " << a.shape());
        const auto loaded = xg::Function<double>::load(
            xg::trace_function<double>(f, xg::Input{"a", want.shape}).to_bytes());
        for (const xg::Var<double>& y : {f(a), xg::compile(f, a.value())(a), loaded(a)}) {
            CHECK(difference(values_of(y), want.values, 1e-11, 1) == "");
            const auto [gradient] = xg::vjp(y, wave(2, y.shape()), a);
            CHECK(difference(values_of(gradient), want.gradient, 1e-10, 1) == "");
        }
    }
    CHECK(found > 0);
}

}  // namespace test
