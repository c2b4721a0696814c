// The program's operator new, which counts its calls and can be made to fail.
#pragma once

#include <cstddef>

namespace test {

/// The calls so far, the pool's among them.
std::size_t allocation_count();

/// What those calls have asked for together.
std::size_t allocated_bytes();

/// While this lives, all but the first `granted` allocations fail. So do all of the pool's that
/// are optional, or its spare blocks would hide most requests.
class Scarcity {
public:
    explicit Scarcity(std::ptrdiff_t granted);
    Scarcity(const Scarcity&) = delete;
    Scarcity& operator=(const Scarcity&) = delete;
    ~Scarcity();
};

/// From now on, larger ones fail.
void limit_allocations(std::size_t bytes);

}  // namespace test
