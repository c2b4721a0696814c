// The second derivatives of an elementwise op, from running its `partials` on dual numbers.
#pragma once

#include <xgrad/core/dual_math.hpp>
#include <xgrad/core/shape.hpp>
#include <xgrad/expr/tree.hpp>

namespace xg::detail {

/// For each argument whose `out` is not null, writes the adjoint times its partial's tangent.
template <class T>
using Bend = void (*)(const T* const* x, const T* const* dx, const T* y, const T* dy,
                      const T* adjoint, T* const* out, Index count);

}  // namespace xg::detail

namespace xg::detail::inline XGRAD_ISA {

template <class Partial>
inline constexpr bool varies = IsDual<Partial>;

template <class M, class P>
inline constexpr bool varies<Gated<M, P>> = varies<P>;

template <class N, class Partial>
N tangent_of(const Partial& partial) {
    if constexpr (!varies<Partial>) {
        return 0;
    } else if constexpr (IsDual<Partial>) {
        return partial.tangent[0];
    } else {
        return math::where(partial.mask, tangent_of<N>(partial.partial), 0);
    }
}

template <class Op, class N, std::size_t... i, class T = typename N::value_type>
constexpr Bend<T> bend_of(std::index_sequence<i...> /*arguments*/) {
    using Partials = decltype(Op::partials(Dual<N>(), (static_cast<void>(i), Dual<N>())...));
    if constexpr ((varies<std::tuple_element_t<i, Partials>> || ...)) {
        return [](const T* const* x, const T* const* dx, const T* y, const T* dy, const T* adjoint,
                  T* const* out, Index count) {
            for (Index at = 0; at < count; at += N::width) {
                const auto load = [at](const T* value, const T* tangent) {
                    return Dual<N>(N::load(value + at), {N::load(tangent + at)});
                };
                const Partials partials = Op::partials(load(y, dy), load(x[i], dx[i])...);
                ((out[i] != nullptr
                      ? chained(N::load(adjoint + at), tangent_of<N>(std::get<i>(partials)))
                            .store(out[i] + at)
                      : void()),
                 ...);
            }
        };
    } else {
        return nullptr;
    }
}

}  // namespace xg::detail::inline XGRAD_ISA
