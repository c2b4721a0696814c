// Symbol: the number type that turns an elementwise op into CUDA source.
#pragma once

#include <xgrad/core/device.hpp>
#include <xgrad/core/errors.hpp>

#include <cmath>
#include <memory>
#include <string>
#include <vector>

namespace xg::detail::symbolic {

/// An expression, with a $ for each argument. Terms are shared, so none is computed twice.
struct Term {
    std::string form;
    std::vector<std::shared_ptr<const Term>> arguments;
};

using TermRef = std::shared_ptr<const Term>;

[[gnu::cold, gnu::noinline]] inline TermRef make_term(
    std::string_view form, std::initializer_list<const TermRef*> arguments = {}) {
    auto term = std::make_shared<Term>(Term{std::string(form), {}});
    for (const TermRef* argument : arguments) {
        term->arguments.push_back(*argument);
    }
    return term;
}

[[gnu::cold, gnu::noinline]] inline TermRef literal(double value) {
    return make_term(std::isnan(value)   ? "T(not_a_number())"
                     : std::isinf(value) ? join({value < 0 ? "-" : "", "T(infinity())"})
                     : value == 0 && std::signbit(value) ? "T(-0.0)"
                     : std::abs(value) < 1e9             ? join({"T(", value, ")"})
                                             : join({"T(", std::ldexp(value, -std::ilogb(value)),
                                                     " * 0x1p", std::ilogb(value), ")"}));
}

struct Symbol;

struct Condition {
    using number_type = Symbol;
    TermRef term;

    friend Condition operator&&(const Condition& a, const Condition& b) {
        return {make_term("$ && $", {&a.term, &b.term})};
    }
    friend Condition operator||(const Condition& a, const Condition& b) {
        return {make_term("$ || $", {&a.term, &b.term})};
    }
    friend Condition operator!(const Condition& a) { return {make_term("!$", {&a.term})}; }
};

struct Symbol {
    TermRef term;

    Symbol() = default;
    explicit Symbol(TermRef made) : term(std::move(made)) {}
    template <Arithmetic V>
    Symbol(V value) : term(literal(static_cast<double>(value))) {}

    template <class... A>
    static Symbol of(std::string_view form, const A&... arguments) {
        return Symbol(make_term(form, {&arguments.term...}));
    }

    friend Symbol operator+(const Symbol& a) { return a; }
    friend Symbol operator-(const Symbol& a) { return of("-$", a); }
    friend Symbol operator+(const Symbol& a, const Symbol& b) { return of("$ + $", a, b); }
    friend Symbol operator-(const Symbol& a, const Symbol& b) { return of("$ - $", a, b); }
    friend Symbol operator*(const Symbol& a, const Symbol& b) { return of("$ * $", a, b); }
    friend Symbol operator/(const Symbol& a, const Symbol& b) { return of("$ / $", a, b); }
    Symbol& operator+=(const Symbol& b) { return *this = *this + b; }
    Symbol& operator-=(const Symbol& b) { return *this = *this - b; }
    Symbol& operator*=(const Symbol& b) { return *this = *this * b; }
    Symbol& operator/=(const Symbol& b) { return *this = *this / b; }

    friend Condition operator<(const Symbol& a, const Symbol& b) {
        return {of("$ < $", a, b).term};
    }
    friend Condition operator<=(const Symbol& a, const Symbol& b) {
        return {of("$ <= $", a, b).term};
    }
    friend Condition operator>(const Symbol& a, const Symbol& b) {
        return {of("$ > $", a, b).term};
    }
    friend Condition operator>=(const Symbol& a, const Symbol& b) {
        return {of("$ >= $", a, b).term};
    }
    friend Condition operator==(const Symbol& a, const Symbol& b) {
        return {of("$ == $", a, b).term};
    }
    friend Condition operator!=(const Symbol& a, const Symbol& b) {
        return {of("$ != $", a, b).term};
    }

    friend Symbol select(const Condition& c, const Symbol& a, const Symbol& b) {
        return of("$ ? $ : $", c, a, b);
    }
    friend Symbol abs(const Symbol& x) { return of("fabs($)", x); }
    friend Symbol sqrt(const Symbol& x) { return of("sqrt($)", x); }
    friend Symbol floor(const Symbol& x) { return of("floor($)", x); }
    friend Symbol exp(const Symbol& x) { return of("exp($)", x); }
    friend Symbol expm1(const Symbol& x) { return of("expm1($)", x); }
    friend Symbol log(const Symbol& x) { return of("log($)", x); }
    friend Symbol log1p(const Symbol& x) { return of("log1p($)", x); }
    friend Symbol sin(const Symbol& x) { return of("sin($)", x); }
    friend Symbol cos(const Symbol& x) { return of("cos($)", x); }
    friend Symbol tan(const Symbol& x) { return of("tan($)", x); }
    friend Symbol asin(const Symbol& x) { return of("asin($)", x); }
    friend Symbol acos(const Symbol& x) { return of("acos($)", x); }
    friend Symbol atan(const Symbol& x) { return of("atan($)", x); }
    friend Symbol sinh(const Symbol& x) { return of("sinh($)", x); }
    friend Symbol cosh(const Symbol& x) { return of("cosh($)", x); }
    friend Symbol tanh(const Symbol& x) { return of("tanh($)", x); }
    friend Symbol erf(const Symbol& x) { return of("erf($)", x); }
    friend Symbol erfc(const Symbol& x) { return of("erfc($)", x); }
    friend Symbol lgamma(const Symbol& x) { return of("lgamma($)", x); }
    friend Symbol digamma(const Symbol& x) { return of("digamma($)", x); }
    friend Symbol pow(const Symbol& a, const Symbol& b) { return of("pow($, $)", a, b); }
    friend Symbol atan2(const Symbol& a, const Symbol& b) { return of("atan2($, $)", a, b); }
    friend Symbol hypot(const Symbol& a, const Symbol& b) { return of("hypot($, $)", a, b); }
};

/// Gives an op's value on `x`, and sets what `adjoint` gives each argument that has a partial.
using Describe = Symbol (*)(const Symbol* x, const Symbol& adjoint, Symbol* pulled);

}  // namespace xg::detail::symbolic
