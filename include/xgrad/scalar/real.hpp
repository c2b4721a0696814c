// Real: a number whose operations are recorded, for reverse mode on scalar code.
//
// It is a value, a scale and an id: its derivative is `scale` times that of the tape's entry `id`.
// An op with one such operand only changes the scale, so y = a * exp(-2 * a + b) takes two entries:
//
//     -2 * a          {scale -2, id of a}
//     ... + b         entry 3 = -2·a + 1·b            {scale 1, id 3}
//     exp(...)        {scale e, id 3}, where e is its value
//     a * ...         entry 4 = e·a + (a·e)·entry 3   {scale 1, id 4}
#pragma once

#include <xgrad/scalar/cmath.hpp>
#include <xgrad/scalar/entries.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// Stands in for a T, which is float, double or a Dual. From a number it is a constant, and from
/// `Tape::input` a variable. An operation on variables of two recordings is a `GraphError`.
template <class T>
class Real : public detail::sealed::Operators<Real<T>, T> {
public:
    Real() = default;

    template <detail::ConstantFor<T> V>
    constexpr Real(const V& constant) : value_(detail::constant_as<T>(constant)) {}

    // Wide parts are copied one by one. As bytes, they would be loaded in wider pieces than they
    // were stored in, which stalls.
    Real(const Real&)
        requires detail::Floating<T>
    = default;
    Real(const Real& other)
        requires(!detail::Floating<T>)
        : Real(other.value_, other.scale_, other.id_) {}
    Real& operator=(const Real&)
        requires detail::Floating<T>
    = default;
    Real& operator=(const Real& other)
        requires(!detail::Floating<T>)
    {  // NOLINT(bugprone-unhandled-self-assignment)
        value_ = other.value_;
        scale_ = other.scale_;
        id_ = other.id_;
        return *this;
    }
    ~Real() = default;

private:
    friend detail::ScalarRule<Real>;

    Real(const T& value, const T& scale, detail::EntryId id)
        : value_(value), scale_(scale), id_(id) {}

    T value_ = T(0);
    T scale_ = T(0);
    detail::EntryId id_;
};

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
struct ScalarRule<Real<T>> {
    using R = Real<T>;
    using Value = T;

    static const T& value(const R& x) { return x.value_; }
    static const T& scale(const R& x) { return x.scale_; }
    static std::size_t entry(const R& x) { return x.id_.index(); }

    static R input(const Entries<T>& tape, const T& value) {
        return {value, T(1), tape.push_input(value)};
    }

    /// Gives a result its adjoint.
    static void seed(T* adjoints, const R& y, const T& adjoint) {
        adjoints[entry(y)] += chained(y.scale_, adjoint);
    }

    /// The entry of a result, or 0 for a constant. `GraphError` if it is not from this recording.
    static std::size_t entry_on(const Entries<T>& tape, const char* op, const R& y) {
        if (y.id_.recording != tape.state().recording() && !is_constant(y.id_)) {
            TapeState::refuse(op, Refusal::foreign);
        }
        return entry(y);
    }

    /// An op on Duals is too long to repeat at every use.
    template <class Op, class... A>
    [[XGRAD_INLINE]] static R apply(const A&... x) {
        if constexpr (IsDual<T>) {
            return record_apart<Op>(x...);
        } else {
            return record<Op>(x...);
        }
    }

private:
    template <class Op, class... A>
    [[gnu::noinline]] static R record_apart(const A&... x) {
        return record<Op>(x...);
    }

    template <class Op, class A>
    [[XGRAD_INLINE]] static R record(const A& x) {
        const auto y = static_cast<T>(Op::value(x.value_));
        return scaled(y, x, std::get<0>(Op::partials(y, x.value_)));
    }

    template <class Op, class A, class B>
    [[XGRAD_INLINE]] static R record(const A& a, const B& b) {
        const auto y = static_cast<T>(Op::value(primal<R>(a), primal<R>(b)));
        const auto [by_a, by_b] = Op::partials(y, primal<R>(a), primal<R>(b));
        if constexpr (!is_active<R, B, std::remove_const_t<decltype(by_b)>>) {
            return scaled(y, a, by_a);
        } else if constexpr (!is_active<R, A, std::remove_const_t<decltype(by_a)>>) {
            return scaled(y, b, by_b);
        } else {
            return joined(y, chain_rule(a.scale_, by_a), a.id_, chain_rule(b.scale_, by_b), b.id_);
        }
    }

    template <class A, class Partial>
    [[XGRAD_INLINE]] static R scaled(const T& y, const A& x, const Partial& partial) {
        if constexpr (is_active<R, A, Partial>) {
            return {y, chain_rule(x.scale_, partial), x.id_};
        } else {
            return y;
        }
    }

    static bool is_constant(EntryId id) { return id.recording == RecordingNumber::none; }

    [[XGRAD_INLINE]] static R joined(const T& y, const T& by_a, EntryId a, const T& by_b,
                                     EntryId b) {
        if (!Entries<T>::is_ready(a, b)) [[unlikely]] {
            if (is_constant(a) || is_constant(b)) {
                return is_constant(a) ? R(y, by_b, b) : R(y, by_a, a);
            }
            Entries<T>::make_ready("Real", a, b);
        }
        return {y, T(1), Entries<T>::push(by_a, a, by_b, b)};
    }
};

}}  // namespace xg::detail::XGRAD_ISA

template <class T>
struct std::numeric_limits<xg::Real<T>> : xg::detail::LimitsOf<xg::Real<T>> {};
