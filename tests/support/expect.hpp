// Assertions on arrays and on errors.
#pragma once

#include "catch.hpp"
#include "plain.hpp"

#include <xgrad/xgrad.hpp>

#include <limits>
#include <string>

namespace test {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double qnan = std::numeric_limits<double>::quiet_NaN();

/// Empty if |got - want| ≤ tolerance·(floor + |want|) throughout, else the first difference. NaNs
/// and infinities match only themselves.
std::string difference(const Values& got, const Values& want, double tolerance, double floor = 0);

template <class A>
Values values_of(const A& array) {
    const auto values = array.value().to_vector();
    return {values.begin(), values.end()};
}

template <class T = double>
xg::Tensor<T> vec(const Values& values) {
    return {{values.size()}, std::vector<T>(values.begin(), values.end())};
}

template <class T = double>
xg::Var<T> leaf(const Values& values) {
    return xg::Var<T>(vec<T>(values));
}

/// sin(1.3·i + k), as the scripts in tests/reference make it.
template <class T = double>
xg::Tensor<T> wave(int k, const xg::Shape& shape) {
    return xg::reshape(xg::sin(1.3 * xg::arange<T>(shape.elements()) + k), shape);
}

/// The message of the E that `f` throws, or a text that matches nothing.
template <class E>
std::string message_of(const std::function<void()>& f) {
    try {
        f();
    } catch (const E& error) {
        return error.what();
    }
    return "(nothing was thrown)";
}

/// Sets xgrad's threads until the end of the enclosing block.
class Threads {
public:
    explicit Threads(int count) { xg::set_threads(count); }
    Threads(const Threads&) = delete;
    Threads& operator=(const Threads&) = delete;
    ~Threads() { xg::detail::process().thread_limit = before_; }

private:
    xg::detail::Index before_ = xg::detail::process().thread_limit;
};

void check_contains(const std::string& text, const std::string& part, int line);

}  // namespace test

/// The elements of an array, in row-major order, are exactly these.
#define CHECK_VALUES(array, ...) \
    CHECK(test::difference(test::values_of(array), test::Values __VA_ARGS__, 0) == "")

/// As CHECK_VALUES, within a relative tolerance.
#define CHECK_NEAR(array, tolerance, ...) \
    CHECK(test::difference(test::values_of(array), test::Values __VA_ARGS__, tolerance) == "")

/// An expression throws xg::Type with `part` in its message.
#define CHECK_ERROR(Type, part, ...)                                                          \
    test::check_contains(test::message_of<xg::Type>([&] { static_cast<void>(__VA_ARGS__); }), \
                         part, __LINE__)
