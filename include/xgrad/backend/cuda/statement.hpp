// A pass as xgrad::cuda takes it, to generate and run one kernel for.
#pragma once

#include <xgrad/backend/cuda/kernels.hpp>
#include <xgrad/ir/transform.hpp>

namespace xg::detail::cuda {

/// An array that broadcasts to the pass's shape. Without data, an input is its `number`, and an
/// output is not wanted.
struct Stream {
    void* data = nullptr;
    const Layout* layout = nullptr;
    double number = 0;
    bool overwrites = false;
};

struct Statement {
    bool is_double;
    Shape shape;
    const Program& program;
    Term (*formula)(
        const Term* x);   // or null; of the program's value and the operands it leaves over
    const OpInfo& chain;  // by which the formula weights the adjoint
    std::span<const Stream> operands;
    Stream adjoint;
    std::span<const Stream> gradients;  // for each operand; empty going forward
    Stream result;
    Folding folding;  // of the result
};

void run(const Statement& statement);

}  // namespace xg::detail::cuda
