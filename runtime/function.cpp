// The part of xgrad::runtime that has files and Functions.
#define XGRAD_DEFINITIONS
#define XGRAD_IN_FUNCTION template

#include <xgrad/function.hpp>
#include <xgrad/io.hpp>
