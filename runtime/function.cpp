// The part of xgrad::runtime that has tracing, saving and loading Functions.
#define XGRAD_IN_FUNCTION template

#include <xgrad/function.hpp>
