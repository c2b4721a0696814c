// Program: a statement's description as a list of ops, and the table of its compiled loops.
#pragma once

#include <xgrad/expr/loops.hpp>
#include <xgrad/expr/op_info.hpp>

#include <memory>
#include <span>
#include <string_view>

namespace xg::detail::inline XGRAD_ISA {

/// A tree in postfix order. Null pushes the next operand; an op turns its arguments into a value.
template <class T>
using Program = std::span<const OpInfo<T>* const>;

/// Everything that running or inspecting a statement needs. The graph is not a template over
/// trees: its nodes point to one of these.
template <class T>
struct Kernels {
    Loops<T> packs;
    Loops<T> scalar;  // for rank 0; null loops if there are none
    Program<T> program;
};

template <class T>
using KernelsRef = std::shared_ptr<const Kernels<T>>;

/// Past either limit, subexpressions are evaluated on their own. This bounds compile time and
/// register pressure.
inline constexpr std::size_t max_statement_ops = 32;
inline constexpr std::size_t max_statement_operands = 24;
inline constexpr std::size_t max_statement_nodes = max_statement_ops + max_statement_operands;

template <class T, Kind kind>
constexpr void emit(Operand<kind> /*tree*/, const OpInfo<T>**& next) {
    *next++ = nullptr;
}

template <class T, class Op, std::size_t... i, class... Children>
constexpr void emit(ApplyAt<Op, std::index_sequence<i...>, Children...> /*tree*/,
                    const OpInfo<T>**& next) {
    (emit<T>(Children{}, next), ...);
    *next++ = op_info<T, Op, sizeof...(i)>;
}

template <class T, class Tree>
inline constexpr auto program_of = [] {
    std::array<const OpInfo<T>*, Tree::operands + Tree::ops> program{};
    const OpInfo<T>** next = program.data();
    emit<T>(Tree{}, next);
    return program;
}();

template <class T, class Tree>
inline constexpr Kernels<T> kernels_of{loops_of<Tree, Pack<T>, T>(program_of<T, Tree>),
                                       loops_of<Tree, Scalar<T>, T>({}), program_of<T, Tree>};

/// A reference to compiled kernels, which needs no count.
template <class T>
KernelsRef<T> static_kernels(const Kernels<T>& kernels) {
    return KernelsRef<T>(KernelsRef<T>(), &kernels);
}

/// The tree that a program describes: where each node's subtree starts.
template <class T>
class Outline {
public:
    explicit Outline(Program<T> program) : program_(program) {
        std::uint8_t operands = 0;
        std::size_t edges = 0;
        for (std::size_t node = 0; node < program.size(); ++node) {
            Place& place = places_[node];
            place = {op(node) == nullptr ? 1U << operands : 0, static_cast<std::uint8_t>(node),
                     operands, static_cast<std::uint8_t>(edges)};
            for (std::size_t left = arity(node); left > 0; --left) {
                const Place& child = places_[children_[edges + left - 1] = place.first - 1];
                place.first = child.first;
                place.under |= child.under;
            }
            edges += arity(node);
            operands += program[node] == nullptr ? 1 : 0;
        }
    }

    std::size_t size() const { return program_.size(); }
    const OpInfo<T>* op(std::size_t node) const { return program_[node]; }
    std::size_t arity(std::size_t node) const { return op(node) != nullptr ? op(node)->arity : 0; }

    /// The first node of the subtree that ends at `node`.
    std::size_t first(std::size_t node) const { return places_[node].first; }

    /// The number of operands before `node`: its own number, if it is one.
    std::size_t operand(std::size_t node) const { return places_[node].operand; }

    /// A bit for each operand in the subtree that ends at `node`.
    std::uint32_t operands_under(std::size_t node) const { return places_[node].under; }

    std::size_t child(std::size_t node, std::size_t position) const {
        return children_[places_[node].first_edge + position];
    }

private:
    struct Place {
        std::uint32_t under;
        std::uint8_t first;
        std::uint8_t operand;
        std::uint8_t first_edge;
    };

    Program<T> program_;
    std::array<Place, max_statement_nodes> places_{};
    std::array<std::uint8_t, max_statement_nodes> children_{};
};

}  // namespace xg::detail::inline XGRAD_ISA
