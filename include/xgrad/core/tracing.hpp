// What arrays need to know about a running `trace_function`.
#pragma once

#include <xgrad/core/array.hpp>

#include <span>
#include <string_view>

namespace xg::detail {

/// An array as an op took or gave it, and the graph node that came with it, if any.
struct Use {
    Array* value;
    const void* node = nullptr;
};

/// Is told of every op that runs on its thread. It marks the results that depend on the
/// function's arguments or parameters as `traced`.
class Tracer {
public:
    /// An op of one array and some integers, such as a view.
    virtual void unary(std::string_view op, std::span<const Index> arguments, Use input,
                       Use output) = 0;

protected:
    ~Tracer() = default;
};

/// The calling thread's, or null.
inline Tracer* tracer() {
    return this_thread().tracer;
}

/// Marks the result of an op that another thread than the tracer's ran on traced values. The tracer
/// will not know it, and so refuses it.
inline void mark_untold(Array& result) {
    result.traced = true;
}

inline void trace_unary(std::string_view op, std::span<const Index> arguments, Use input,
                        Use output) {
    if (tracer() != nullptr) [[unlikely]] {
        tracer()->unary(op, arguments, input, output);
    } else if (input.value->traced) [[unlikely]] {
        mark_untold(*output.value);
    }
}

inline void require_untraced(std::string_view op, const Array& array) {
    if (array.traced) {
        fail<GraphError>({op,
                          ": this value depends on the arguments or parameters of a function that "
                          "is being traced or compiled, so reading it would bake it in; compute "
                          "with xgrad's ops, "
                          "such as where in place of if, or read it outside the function"});
    }
}

inline void require_no_tracer(std::string_view op, std::string_view advice) {
    if (tracer() != nullptr) {
        fail<GraphError>({op, " cannot be traced: ", advice});
    }
}

}  // namespace xg::detail
