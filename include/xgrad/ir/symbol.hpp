// Symbol: the number type that turns an op's formulas into a Program. OpInfo: that op as data.
#pragma once

#include <xgrad/core/config.hpp>
#include <xgrad/ir/program.hpp>
#include <xgrad/math/primitives.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

namespace sealed {

/// Marks a user's op, which a file must not confuse with a built-in one of the same name.
template <class Op>
struct Custom {
    static constexpr std::string_view name = Op::name;
    static constexpr int cost = cost_of<Op>();
    static auto value(auto... x) { return Op::value(x...); }
    static auto partials(auto... x) { return Op::partials(x...); }
};

}  // namespace sealed

using sealed::Custom;

template <class Op>
inline constexpr bool is_custom = false;

template <class Op>
inline constexpr bool is_custom<Custom<Op>> = true;

template <class T, class Op, class Positions>
struct Describe;

template <class T, class Op, std::size_t arity>
inline constexpr const OpInfo* op_info = &Describe<T, Op, std::make_index_sequence<arity>>::info;

namespace symbolic {

template <class T>
struct Symbol;

/// True where `test` is not 0, or where it is if `negated`.
template <class T>
struct Condition {
    using number_type = Symbol<T>;
    Symbol<T> test;
    bool negated = false;

    Symbol<T> truth() const {
        return negated ? Symbol<T>::template of<ops::LogicalNot>(test) : test;
    }

    friend Condition operator&&(const Condition& a, const Condition& b) {
        return {Symbol<T>::template of<ops::LogicalAnd>(a.truth(), b.truth())};
    }
    friend Condition operator||(const Condition& a, const Condition& b) {
        return {Symbol<T>::template of<ops::LogicalOr>(a.truth(), b.truth())};
    }
    friend Condition operator!(const Condition& a) { return {a.test, !a.negated}; }
};

/// Each function refers to its own op alone, so a program compiles only those that it can reach.
template <class T>
struct Symbol {
    using S = const Symbol&;
    Term term;

    Symbol() = default;
    explicit Symbol(const Term& known) : term(known) {}
    template <Arithmetic V>
    Symbol(V value) : term{.number = static_cast<T>(value)} {}

    template <class Op, class... A>
    [[gnu::cold, gnu::noinline]] static Symbol of(const A&... x) {
        const std::array terms{x.term...};
        return Symbol(Program::apply(*op_info<T, Op, sizeof...(A)>, terms.data()));
    }

    friend Symbol operator+(S a) { return a; }
    friend Symbol operator-(S a) { return of<ops::Negate>(a); }
    friend Symbol operator+(S a, S b) { return of<ops::Add>(a, b); }
    friend Symbol operator-(S a, S b) { return of<ops::Subtract>(a, b); }
    friend Symbol operator*(S a, S b) { return of<ops::Multiply>(a, b); }
    friend Symbol operator/(S a, S b) { return of<ops::Divide>(a, b); }
    Symbol& operator+=(S b) { return *this = *this + b; }
    Symbol& operator-=(S b) { return *this = *this - b; }
    Symbol& operator*=(S b) { return *this = *this * b; }
    Symbol& operator/=(S b) { return *this = *this / b; }

    friend Condition<T> operator<(S a, S b) { return {of<ops::Less>(a, b)}; }
    friend Condition<T> operator<=(S a, S b) { return {of<ops::LessEqual>(a, b)}; }
    friend Condition<T> operator>(S a, S b) { return b < a; }
    friend Condition<T> operator>=(S a, S b) { return b <= a; }
    friend Condition<T> operator==(S a, S b) {
        return b.term.is(0) ? Condition<T>{a, true} : Condition<T>{of<ops::Equal>(a, b)};
    }
    friend Condition<T> operator!=(S a, S b) { return !(a == b); }

    friend Symbol select(const Condition<T>& c, S a, S b) {
        return c.negated ? of<ops::Where>(c.test, b, a) : of<ops::Where>(c.test, a, b);
    }
    [[gnu::cold, gnu::noinline]] friend Symbol product_unless_zero(S a, S b) {
        return a.term.is(1) || b.term.is(0)   ? b
               : b.term.is(1) || a.term.is(0) ? a
                                              : of<ops::Chain>(a, b);
    }
    friend Symbol abs(S x) { return of<ops::Abs>(x); }
    friend Symbol sqrt(S x) { return of<ops::Sqrt>(x); }
    friend Symbol floor(S x) { return of<ops::Floor>(x); }
    friend Symbol exp(S x) { return of<ops::Exp>(x); }
    friend Symbol expm1(S x) { return of<ops::Expm1>(x); }
    friend Symbol log(S x) { return of<ops::Log>(x); }
    friend Symbol log1p(S x) { return of<ops::Log1p>(x); }
    friend Symbol sin(S x) { return of<ops::Sin>(x); }
    friend Symbol cos(S x) { return of<ops::Cos>(x); }
    friend Symbol tan(S x) { return of<ops::Tan>(x); }
    friend Symbol asin(S x) { return of<ops::Asin>(x); }
    friend Symbol acos(S x) { return of<ops::Acos>(x); }
    friend Symbol atan(S x) { return of<ops::Atan>(x); }
    friend Symbol sinh(S x) { return of<ops::Sinh>(x); }
    friend Symbol cosh(S x) { return of<ops::Cosh>(x); }
    friend Symbol tanh(S x) { return of<ops::Tanh>(x); }
    friend Symbol logistic(S x) { return of<ops::Logistic>(x); }
    friend Symbol smooth_relu(S x) { return of<ops::Softplus>(x); }
    friend Symbol erf(S x) { return of<ops::Erf>(x); }
    friend Symbol erfc(S x) { return of<ops::Erfc>(x); }
    friend Symbol lgamma(S x) { return of<ops::Lgamma>(x); }
    friend Symbol digamma(S x) { return of<ops::Digamma>(x); }
    friend Symbol polygamma(S n, S x) { return of<ops::Polygamma>(n, x); }
    friend Symbol pow(S a, S b) { return of<ops::Pow>(a, b); }
    friend Symbol atan2(S a, S b) { return of<ops::Atan2>(a, b); }
    friend Symbol hypot(S a, S b) { return of<ops::Hypot>(a, b); }

    /// Adds this to a sum of adjoints, which starts as the literal 0.
    [[gnu::cold, gnu::noinline]] void add_to(Term& sum) const {
        sum = sum.is(0) ? term : (Symbol(sum) + *this).term;
    }
};

}  // namespace symbolic

using symbolic::Symbol;

/// `F::value` on terms.
template <class T, class F, std::size_t... i>
[[gnu::cold]] Term formula_of(const Term* x) {
    return Symbol<T>(F::value(Symbol<T>(x[i])...)).term;
}

template <class T, class Op, std::size_t... i>
struct Describe<T, Op, std::index_sequence<i...>> {
    [[gnu::flatten]] static void loop(const void* const* arguments, void* values, Index count) {
        using P = Pack<T>;
        const std::array x{static_cast<const T*>(arguments[i])...};
        for (Index at = 0; at < count; at += P::width) {
            P(Op::value(P::load(x[i] + at)...)).store(static_cast<T*>(values) + at);
        }
    }

    [[gnu::cold]] static void vjp(const Term* x, const Term& y, const Term& adjoint,
                                  Term* const* sums) {
        const auto partials = Op::partials(Symbol<T>(y), Symbol<T>(x[i])...);
        (add_through(std::get<i>(partials), Symbol<T>(adjoint), *sums[i]), ...);
    }

    template <class Partial>
    static void add_through(const Partial& partial, const Symbol<T>& adjoint, Term& sum) {
        if constexpr (!std::same_as<Partial, Zero>) {
            chain_rule(adjoint, partial).add_to(sum);
        }
    }

    static constexpr OpInfo info = [] {
        OpInfo op{Op::name,
                  sizeof...(i),
                  cost_of<Op>(),
                  is_custom<Op>,
                  sizeof(T) == 8,
                  Pack<T>::width,
                  loop,
                  vjp,
                  {},
                  nullptr};
        if constexpr (requires { Op::source; }) {
            op.source = Op::source;
        } else {
            op.formula = formula_of<T, Op, i...>;
        }
        return op;
    }();
};

/// An op that the catalogue lacks, since it needs a further dependency, and that files may name.
struct OfferedOp {
    const OpInfo* op;
    const OfferedOp* next;

    explicit OfferedOp(const OpInfo* info) noexcept
        : op(info), next(std::exchange(first(), this)) {}

    [[XGRAD_PER_MODULE]] static const OfferedOp*& first() noexcept {
        static const OfferedOp* head = nullptr;
        return head;
    }
};

/// A program that mentions this can load the op.
template <class T, class Op, std::size_t arity>
[[XGRAD_PER_MODULE]] inline const OfferedOp offer{op_info<T, Op, arity>};

/// The Program of a generic function of `count` numbers, such as `[](auto a) { return a * a; }`.
template <class T, std::size_t count, class F>
[[gnu::cold]] Program program_of(F f) {
    Program program;
    [&]<std::size_t... i>(std::index_sequence<i...> /*operands*/) {
        const std::array x{Symbol<T>(program.operand(i))...};
        program.output(Symbol<T>(f(x[i]...)).term);
    }(std::make_index_sequence<count>{});
    return program;
}

}}  // namespace xg::detail::XGRAD_ISA
