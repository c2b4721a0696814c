// The thread-local switches of the graph: NoGrad and DetectAnomaly.
#pragma once

#include <xgrad/core/process.hpp>

#include <utility>

namespace xg {
namespace detail {

/// Sets a variable until the end of the enclosing block.
template <class V>
class Override {
public:
    Override(V& variable, V value) : variable_(variable), old_(std::exchange(variable, value)) {}
    Override(const Override&) = delete;
    Override& operator=(const Override&) = delete;
    ~Override() { variable_ = old_; }

private:
    V& variable_;
    V old_;
};

}  // namespace detail

/// While this lives, the thread records no graph: every result is a constant.
class [[nodiscard]] NoGrad {
    detail::Override<bool> override_{detail::modes().recording, false};
};

/// While this lives, a result or gradient with a NaN is a `NumericError` that names the op that
/// made it. A NaN that `where` discards within the same statement does not count.
class [[nodiscard]] DetectAnomaly {
    detail::Override<bool> override_{detail::modes().detecting, true};
};

}  // namespace xg
