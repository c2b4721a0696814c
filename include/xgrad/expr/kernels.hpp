// Kernels: the loops that run one statement, compiled from its tree or interpreted from its
// Program.
#pragma once

#include <xgrad/expr/loops.hpp>
#include <xgrad/ir/symbol.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The graph is not a template over trees: its nodes point to one of these.
template <class T>
struct Kernels {
    Loops<T> packs;
    Loops<T> scalar;  // for rank 0; null loops if there are none

    const Code& code() const { return *packs.code; }
};

template <class T>
using KernelsRef = std::shared_ptr<const Kernels<T>>;

/// Past either limit, subexpressions are evaluated on their own. This bounds compile time and
/// register pressure.
inline constexpr std::size_t max_statement_ops = 32;
inline constexpr std::size_t max_statement_operands = 24;

template <class T, Kind kind>
constexpr void emit(Operand<kind> /*tree*/, const OpInfo**& next) {
    *next++ = nullptr;
}

template <class T, class Op, std::size_t... i, class... Children>
constexpr void emit(ApplyAt<Op, std::index_sequence<i...>, Children...> /*tree*/,
                    const OpInfo**& next) {
    (emit<T>(Children{}, next), ...);
    *next++ = op_info<T, Op, sizeof...(i)>;
}

template <class T, class Tree>
inline constexpr auto postfix_of = [] {
    std::array<const OpInfo*, Tree::operands + Tree::ops> ops{};
    const OpInfo** next = ops.data();
    emit<T>(Tree{}, next);
    return ops;
}();

template <class T, class Tree>
inline constinit Code code_of{postfix_of<T, Tree>};

template <class T, class Tree>
inline constexpr Kernels<T> kernels_of{loops_of<Tree, Pack<T>, T>(&code_of<T, Tree>),
                                       loops_of<Tree, Scalar<T>, T>(nullptr)};

/// A reference to compiled kernels, which needs no count.
template <class T>
KernelsRef<T> static_kernels(const Kernels<T>& kernels) {
    return KernelsRef<T>(KernelsRef<T>(), &kernels);
}

/// The backward loop interprets the code's `vjp_program`, as the forward loop does its own.
template <class T>
class Interpreted : public Kernels<T> {
public:
    /// `streamed` has a bit for each operand that is as large as the loop.
    Interpreted(CodeRef code, std::size_t operands, std::uint32_t variables, std::uint64_t streamed)
        : Kernels<T>{{forward, backward, 0, variables, this, code.get()}, {}},
          code_(std::move(code)),
          operands_(operands),
          streamed_(streamed) {
        for (const Program::Instruction& step : code_->program().code) {
            this->packs.cost += step.op != nullptr ? step.op->cost : 0;
        }
    }
    Interpreted(const Interpreted&) = delete;
    Interpreted& operator=(const Interpreted&) = delete;
    ~Interpreted() = default;

private:
    using Arrays = std::array<const T*, 2 * max_pass_operands>;

    static void forward(const Loops<T>& loops, const T* const* operands, T* value, Index count) {
        const auto& self = *static_cast<const Interpreted*>(loops.context);
        const std::size_t given = self.operands_;
        Arrays arrays;
        *std::copy_n(operands, given, arrays.data()) = value;
        const auto make = [&] { return Interpreter<T>(loops.code->program(), given, 1); };
        loops.code->template cached<Interpreter<T>>({Code::Use::forward}, make)
            .run(arrays.data(), self.streamed_, count);
    }

    static void backward(const Loops<T>& loops, const T* const* operands, T* const* gradients,
                         std::uint64_t blank, const T* adjoint, T* value, Index count) {
        for (; blank != 0; blank &= blank - 1) {
            fill(gradients[std::countr_zero(blank)], count, T{0});
        }
        const auto& self = *static_cast<const Interpreted*>(loops.context);
        const std::size_t given = self.operands_;
        const std::size_t values = value != nullptr ? 1 : 0;
        Arrays arrays;
        const T** next = std::copy_n(operands, given, arrays.data());
        *next++ = adjoint;
        next = std::fill_n(next, values, value);
        std::uint64_t streamed = self.streamed_;
        for (std::uint64_t left = loops.variables; left != 0; left &= left - 1) {
            streamed |= (self.streamed_ >> std::countr_zero(left) & 1) << (next - arrays.data());
            *next++ = gradients[std::countr_zero(left)];
        }
        const auto make = [&] {
            return Interpreter<T>(vjp_program(loops.code->program(), loops.variables, values > 0),
                                  given + 1, values);
        };
        loops.code
            ->template cached<Interpreter<T>>({Code::Use::backward, loops.variables, values}, make)
            .run(arrays.data(), streamed, count);
    }

    CodeRef code_;
    std::size_t operands_;
    std::uint64_t streamed_;
};

}}  // namespace xg::detail::XGRAD_ISA
