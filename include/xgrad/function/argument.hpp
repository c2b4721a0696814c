// The description of a Function's argument.
#pragma once

#include <xgrad/core/shape.hpp>

#include <array>
#include <string>

namespace xg {

/// An extent that may differ from call to call.
inline constexpr std::int64_t dynamic = -1;

/// One argument of a Function.
struct Argument {
    std::string name;
    Shape shape;
    bool is_indices = false;
    /// Two extents at which the function works, for all of this argument's dynamic axes.
    std::array<std::int64_t, 2> sizes{};
    bool is_ragged = false;  ///< `shape` is then that of its rows together
};

}  // namespace xg
