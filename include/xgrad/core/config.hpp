// Which parts a file compiles itself, and which it leaves to xgrad::runtime.
#pragma once

#include <xgrad/core/platform.hpp>

// What does not depend on a host's types can be compiled once, into xgrad::runtime. A host that
// links it skips the headers that only define such things, unless it needs them for the Cuda tag.
#if !defined(XGRAD_DEFINITIONS) && (!defined(XGRAD_RUNTIME) || defined(XGRAD_HAS_CUDA))
#define XGRAD_DEFINITIONS
#endif

// In the runtime's file for `part` these instantiate, and in its hosts they only declare.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates
#ifdef XGRAD_RUNTIME
#define XGRAD_COMPILED_ONCE(part, ...) XGRAD_IN_##part decltype(__VA_ARGS__) __VA_ARGS__;
#define XGRAD_CLASS_COMPILED_ONCE(part, Class, ...)                     \
    XGRAD_IN_##part class Class<float, Cpu __VA_OPT__(, ) __VA_ARGS__>; \
    XGRAD_IN_##part class Class<double, Cpu __VA_OPT__(, ) __VA_ARGS__>;
#ifndef XGRAD_IN_ENGINE
#define XGRAD_IN_ENGINE extern template
#endif
#ifndef XGRAD_IN_OPS
#define XGRAD_IN_OPS extern template
#endif
#ifndef XGRAD_IN_DERIVATIVE
#define XGRAD_IN_DERIVATIVE extern template
#endif
#ifndef XGRAD_IN_FUNCTION
#define XGRAD_IN_FUNCTION extern template
#endif
#else
#define XGRAD_COMPILED_ONCE(part, ...)
#define XGRAD_CLASS_COMPILED_ONCE(part, Class, ...)
#endif

/// For a function template of an element type and a device.
#define XGRAD_REALS_COMPILED_ONCE(part, function)   \
    XGRAD_COMPILED_ONCE(part, function<float, Cpu>) \
    XGRAD_COMPILED_ONCE(part, function<double, Cpu>)
// NOLINTEND(bugprone-macro-parentheses)
