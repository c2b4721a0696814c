// Compiles, unless a macro switches on one of the mistakes.
#include <xgrad/ops/arithmetic.hpp>

int main() {
    const xg::Var<double> x(1);
#if defined(MIXED_TYPES)
    return (x + xg::ones<float>({})).rank();
#elif defined(INDEX_ARITHMETIC)
    return (xg::Indices() + 1).rank();
#else
    return static_cast<int>((x + 1).rank());
#endif
}
