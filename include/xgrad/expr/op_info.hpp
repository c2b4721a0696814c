// OpInfo: one elementwise op as data, with loops that run it alone.
#pragma once

#include <xgrad/core/shape.hpp>
#include <xgrad/core/symbol.hpp>
#include <xgrad/expr/bend.hpp>
#include <xgrad/expr/tree.hpp>

#include <span>
#include <string_view>

namespace xg::detail {

/// Plug-ins hand these to their host, so they depend on no instruction set.
template <class T>
struct OpInfo {
    /// How an adjoint reaches one argument.
    struct Partial {
        /// Writes the argument's adjoint to `out`, or adds it there. Null if it is always zero.
        void (*pull)(const T* const* arguments, const T* value, const T* adjoint, T* out, bool add,
                     Index count);
        bool is_one;
    };

    std::string_view name;
    std::size_t arity;
    int cost;     // roughly, in additions
    bool custom;  // not built in; its loops take any count, and not only whole packs
    void (*value)(const T* const* arguments, T* value, Index count);
    const Partial* partials;
    // For built-in ops these two are null, and are looked up by name where they are needed.
    Bend<T> bend;  // also null if it is linear
    symbolic::Describe describe;
};

}  // namespace xg::detail

namespace xg::detail::inline XGRAD_ISA {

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

template <class Op, std::size_t... i>
constexpr symbolic::Describe description_of(std::index_sequence<i...> /*arguments*/) {
    using symbolic::Symbol;
    return [](const Symbol* x, const Symbol& adjoint, Symbol* pulled) {
        Symbol y(Op::value(x[i]...));
        if constexpr (requires { Op::partials(y, x[i]...); }) {
            const auto pull = [&]<class P>(const P& partial) {
                if constexpr (std::same_as<P, Zero>) {
                    return Symbol();
                } else {
                    return chain_rule(adjoint, partial);
                }
            };
            const auto partials = Op::partials(y, x[i]...);
            ((pulled[i] = pull(std::get<i>(partials))), ...);
        }
        return y;
    };
}

template <class T, class Op, class Positions>
class Alone;

template <class T, class Op, std::size_t... i>
class Alone<T, Op, std::index_sequence<i...>> {
    /// Calls `step(number type, position)` over `count` elements.
    template <class Step>
    static void loop(Index count, Step step) {
        Index at = 0;
        for (; at <= count - Pack<T>::width; at += Pack<T>::width) {
            step(Pack<T>(0), at);
        }
        if constexpr (is_custom<Op>) {  // a plug-in's packs may be wider than its host's
            for (; at < count; ++at) {
                step(Scalar<T>(0), at);
            }
        }
    }

    [[gnu::flatten]] static void value(const T* const* arguments, T* y, Index count) {
        loop(count, [y, ... x = arguments[i]]<class N>(N /*type*/, Index at) {
            N(Op::value(N::load(x + at)...)).store(y + at);
        });
    }

    template <std::size_t which>
    [[gnu::flatten]] static void pull(const T* const* arguments, const T* y, const T* adjoint,
                                      T* out, bool add, Index count) {
        loop(count, [y, adjoint, out, add, ... x = arguments[i]]<class N>(N /*type*/, Index at) {
            const N part =
                chain_rule(N::load(adjoint + at),
                           std::get<which>(Op::partials(N::load(y + at), N::load(x + at)...)));
            (add ? N::load(out + at) + part : part).store(out + at);
        });
    }

    template <std::size_t which>
    static constexpr typename OpInfo<T>::Partial partial() {
        using Partials = decltype(Op::partials(Pack<T>(), (static_cast<void>(i), Pack<T>())...));
        using Type = std::tuple_element_t<which, Partials>;
        if constexpr (std::same_as<Type, Zero>) {
            return {nullptr, false};
        } else {
            return {pull<which>, std::same_as<Type, One>};
        }
    }

    static constexpr std::array<typename OpInfo<T>::Partial, sizeof...(i)> partials{
        partial<i>()...};

    /// On scalars, which compile quickest: most programs never take a Hessian.
    static constexpr Bend<T> bend() {
        if constexpr (is_custom<Op>) {
            return bend_of<Op, Scalar<T>>(std::index_sequence<i...>{});
        } else {
            return nullptr;
        }
    }

    static constexpr symbolic::Describe describe() {
        if constexpr (is_custom<Op>) {
            return description_of<Op>(std::index_sequence<i...>{});
        } else {
            return nullptr;
        }
    }

public:
    static constexpr OpInfo<T> info{Op::name, sizeof...(i),    cost_of<Op>(), is_custom<Op>,
                                    value,    partials.data(), bend(),        describe()};
};

template <class T, class Op, std::size_t arity>
inline constexpr const OpInfo<T>* op_info = &Alone<T, Op, std::make_index_sequence<arity>>::info;

}  // namespace xg::detail::inline XGRAD_ISA
