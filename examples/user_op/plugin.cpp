// A shared library that brings Times to programs which do not have its source.
#include "times.hpp"

#include <xgrad/function.hpp>

XGRAD_PLUGIN(registry) {
    registry.add("times", [](const xg::State& state) { return std::make_shared<Times>(state); });
}
