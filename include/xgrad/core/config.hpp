// Compiler requirements, the instruction-set namespace and function attributes.
#pragma once

#if __cplusplus < 202002L
#error "xgrad needs C++20: compile with -std=c++20"
#endif

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "xgrad needs IEEE arithmetic: add -fno-fast-math for the files that include it"
#endif

#ifndef __cpp_exceptions
#error "xgrad reports errors by exceptions: add -fexceptions for the files that include it"
#endif

#define XGRAD_VERSION "0.1.0"

// What the copies of xgrad in one process must agree on to share their state and their ops.
#define XGRAD_INTERFACE "xgrad " XGRAD_VERSION " revision 2"

// Whatever holds or calls SIMD code sits in an inline namespace of this name, so that the linker
// cannot merge the kernels of files built for different instruction sets.
#if defined(__AVX512BW__) && defined(__AVX512DQ__)
#define XGRAD_ISA avx512
#elif defined(__AVX512F__)
#define XGRAD_ISA avx512f
#elif defined(__AVX2__) && defined(__FMA__)
#define XGRAD_ISA avx2_fma
#elif defined(__AVX2__)
#define XGRAD_ISA avx2
#elif defined(__AVX__) && defined(__FMA__)
#define XGRAD_ISA avx_fma
#elif defined(__AVX__)
#define XGRAD_ISA avx
#elif defined(__SSE4_2__)
#define XGRAD_ISA sse4_2
#elif defined(__SSE4_1__)
#define XGRAD_ISA sse4_1
#elif defined(__SSSE3__)
#define XGRAD_ISA ssse3
#elif defined(__SSE3__)
#define XGRAD_ISA sse3
#elif defined(__SSE2__)
#define XGRAD_ISA sse2
#elif defined(__ARM_NEON)
#define XGRAD_ISA neon
#else
#define XGRAD_ISA other_isa
#endif

// For what must be inlined to be fast. In a debug build that would only slow the compiler.
#ifdef __OPTIMIZE__
#define XGRAD_INLINE gnu::always_inline
#else
#define XGRAD_INLINE
#endif

#define XGRAD_QUOTE_TOKEN(x) #x
#define XGRAD_QUOTE(x) XGRAD_QUOTE_TOKEN(x)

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
