// The lazy results of elementwise ops and reductions. They own their operands, so `auto` is safe.
#pragma once

#include <xgrad/graph/operand_traits.hpp>
#include <xgrad/graph/statement.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A>
void refuse_assignment() {
    static_assert(
        never<A>,
        "an `auto` expression cannot be assigned to: declare it as xg::Var<T> or xg::Tensor<T>");
}

namespace sealed {

// An expression's first template argument and a base of it, where the compiler's message shows it.
struct HoldsAVarSoCallValueToGetATensor : VarTag {};
struct HoldsNoVar {};

/// What all expressions can do. Every conversion runs, and records, the expression anew.
template <class Derived, class Note, class T, class Device>
class Deferred : public Shaped<Derived, Note, LazyTag> {
    using Result = ResultOf<T, Device, std::is_base_of_v<VarTag, Note>>;

public:
    using value_type = T;
    using device_type = Device;

    /// A Var if there is one among the operands, else a Tensor.
    Result eval() && {
        return wrap<Result>(Access::execute(static_cast<Derived&>(*this), RunMode::into_var));
    }
    Result eval() const& { return Derived(self()).eval(); }

    /// The value alone, with nothing recorded.
    Tensor<T, Device> value() const {
        return wrap<Tensor<T, Device>>(run_expression(self(), RunMode::value_only));
    }

    template <class A>
    void operator=(A&& /*other*/) {
        refuse_assignment<A>();
    }

    T item() const { return value().item(); }
    std::vector<T> to_vector() const { return value().to_vector(); }
    Result operator[](Integer index) const { return eval()[index]; }

    friend std::ostream& operator<<(std::ostream& out, const Deferred& expression) {
        return out << expression.value();
    }

private:
    const Derived& self() const { return static_cast<const Derived&>(*this); }
};

/// A tree of elementwise ops: an empty type, and a flat list of operands.
template <class Note, class T, class Device, class Tree>
class Expression : public Deferred<Expression<Note, T, Device, Tree>, Note, T, Device> {
public:
    using Expression::Deferred::operator=;

private:
    friend Access;

    const Shape& stored_shape() const { return parts_.shape(); }

    Handle execute(RunMode mode = RunMode::normal) {
        if constexpr (Tree::has_sums) {
            return run_on_sums<T, Device>(kernels_of<T, Tree>, parts_, Tree::is_affine, mode);
        } else {
            return run_statement<T, Device>(kernels_of<T, Tree>, parts_, nullptr, mode);
        }
    }

    Operands<Tree::operands> parts_;
};

/// A reduction, fused with the tree under it.
template <class Note, class T, class Device, std::size_t count>
class Reduction : public Deferred<Reduction<Note, T, Device, count>, Note, T, Device> {
public:
    using Reduction::Deferred::operator=;

private:
    friend Access;

    Reduction(Access /*key*/, const Kernels<T>& body, const Reduce<T>& how)
        : kernels_(&body), reduce_(how) {}

    const Shape& stored_shape() const { return reduce_.shape; }

    Handle execute(RunMode mode = RunMode::normal) {
        return run_statement<T, Device>(*kernels_, parts_, &reduce_, mode);
    }

    const Kernels<T>* kernels_;
    Reduce<T> reduce_;
    Operands<count> parts_;
};

}  // namespace sealed

template <bool has_var>
using Advice =
    std::conditional_t<has_var, sealed::HoldsAVarSoCallValueToGetATensor, sealed::HoldsNoVar>;

template <class A>
struct TreeFor {
    using type = Operand<Arithmetic<A> ? Kind::number : HoldsVar<A> ? Kind::variable : Kind::data>;
};

template <class Note, class T, class Device, class Tree>
struct TreeFor<sealed::Expression<Note, T, Device, Tree>> {
    using type = Tree;
};

template <class T, std::size_t count>
struct TreeFor<sealed::Reduction<Advice<true>, T, Cpu, count>> {
    using type = Operand<Kind::sum>;
};

/// The subtree that an argument contributes to a statement.
template <class A>
using TreeOf = typename TreeFor<std::remove_cvref_t<A>>::type;

template <class A>
concept Fusable = Lazy<A> && (TreeOf<A>::ops > 0);

template <class A>
[[gnu::noinline, gnu::flatten]] void push_array(OperandList& list, std::string_view op,
                                                const A& array) {
    list.push(op, slot_of(array));
}

template <class T, class Device, class A>
void push_operand(OperandList& list, std::string_view op, A&& operand) {
    if constexpr (Arithmetic<A>) {
        list.push(static_cast<double>(operand));
    } else if constexpr (Fusable<A>) {
        if constexpr (std::is_reference_v<A>) {
            list.push(op, Access::parts(operand));
        } else {
            list.push(op, std::move(Access::parts(operand)));
        }
    } else if constexpr (TreeOf<A>::has_sums) {
        list.push(op, subexpression(run_expression(std::forward<A>(operand), RunMode::into_var)));
    } else if constexpr (Lazy<A>) {
        list.push(op, subexpression(run_expression(std::forward<A>(operand))));
    } else if constexpr (Native<A>) {
        push_array(list, op, operand);
    } else {
        list.push(op, capture<T, Device>(std::forward<A>(operand)));
    }
}

/// `e.eval()`, for use within an expression that is being built.
template <Lazy E>
auto eval_part(E&& e, RunMode mode = RunMode::into_var) {
    return wrap<typename Common<E>::Result>(
        subexpression(run_expression(std::forward<E>(e), mode)));
}

/// Evaluates a subtree that takes more than its share of a statement's limits.
template <std::size_t arity, class A>
decltype(auto) within_share(A&& operand) {
    if constexpr (TreeOf<A>::ops * arity >= max_statement_ops ||
                  TreeOf<A>::operands * arity > max_statement_operands) {
        return eval_part(std::forward<A>(operand));
    } else {
        return std::forward<A>(operand);
    }
}

template <class Op, class T, class Device, class... A>
auto fuse(A&&... arguments) {
    sealed::Expression<Advice<(HoldsVar<A> || ...)>, T, Device, Apply<Op, TreeOf<A>...>> result;
    (push_operand<T, Device>(Access::parts(result), Op::name, std::forward<A>(arguments)), ...);
    return result;
}

/// Whether a user's op has what it needs for operands like `N...`. Says what is missing if not.
template <class Op, class... N>
constexpr bool is_well_formed() {
    using Y = std::common_type_t<N...>;
    constexpr bool named = requires {
        typename std::integral_constant<std::size_t, std::string_view(Op::name).size()>;
    };
    static_assert(named, "an elementwise op needs a `static constexpr std::string_view name`");
    constexpr bool valued = requires(N... x) { Y(Op::value(x...)); };
    static_assert(valued,
                  "an elementwise op needs a `static auto value(auto x...)`, with one argument for "
                  "each operand");
    constexpr bool derived = requires(Y y, N... x) {
        requires std::tuple_size<decltype(Op::partials(y, x...))>::value == sizeof...(N);
    };
    static_assert(derived || !valued,
                  "an elementwise op needs a `static auto partials(auto y, auto x...)`, which "
                  "returns a std::tuple with one derivative for each operand");
    return named && valued && derived;
}

/// The expression that applies the elementwise op `Op`.
template <class Op, class... A>
auto elementwise(A&&... arguments) {
    using C = Common<A...>;
    static_assert(Floating<typename C::T>,
                  "Indices have no arithmetic: convert with xg::cast<T>(x)");
    if constexpr (!Floating<typename C::T>) {
        return Indices();
    } else if constexpr ((TreeOf<A>::ops + ...) >= max_statement_ops ||
                         (TreeOf<A>::operands + ...) > max_statement_operands) {
        return elementwise<Op>(within_share<sizeof...(A)>(std::forward<A>(arguments))...);
    } else {
        return fuse<Op, typename C::T, typename C::Device>(std::forward<A>(arguments)...);
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The function object for an elementwise op of your own: a struct with a `name`, a `value(x...)`
/// and a `partials(y, x...)` that returns a tuple, both written with `xg::math`.
template <class Op>
struct Elementwise {
    template <class... A>
        requires detail::Arguments<A...>
    auto operator()(A&&... arguments) const {
        using C = detail::Common<A...>;
        using Number = detail::Pack<
            std::conditional_t<detail::Floating<typename C::T>, typename C::T, double>>;
        if constexpr (detail::is_well_formed<Op, std::conditional_t<true, Number, A>...>()) {
            return detail::elementwise<detail::Custom<Op>>(std::forward<A>(arguments)...);
        } else {
            return typename C::Result();  // so that no further error follows
        }
    }
};

}}  // namespace xg::XGRAD_ISA
