#include "own_ops.hpp"

#include <xgrad/function/registry.hpp>

XGRAD_PLUGIN(registry) {
    registry.add("scale",
                 [](const xg::State& state) { return std::make_shared<test::Scale>(state); });
    registry.add<test::Cube>();
}
