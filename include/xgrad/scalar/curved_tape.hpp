// CurvedTape: a recording with second partials, which needs the code no more.
//
// It serves what a Real's tape cannot: Hessian products of code whose captures have died, and the
// patterns of sparse derivatives. Every op is an entry, and takes its second partials from running
// its `partials` on Duals.
#pragma once

#include <xgrad/core/pooled.hpp>
#include <xgrad/scalar/dual.hpp>

#include <span>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
class CurvedTape;

namespace sealed {

/// A number on a CurvedTape, or a constant. `Cpu` makes ADL find the functions in `xg`.
template <class T, class = Cpu>
struct Curved : Operators<Curved<T>, T> {
    T value = 0;
    std::uint32_t entry = 0;
    CurvedTape<T>* tape = nullptr;

    Curved() = default;
    constexpr Curved(ConstantFor<T> auto constant) : value(static_cast<T>(constant)) {}
    Curved(T at, std::uint32_t number, CurvedTape<T>* on) : value(at), entry(number), tape(on) {}
};

}  // namespace sealed

using sealed::Curved;

/// The operands of an entry, of which 0 is none, and which of its second partials can be other
/// than 0: those by (a, a), (a, b) and (b, b).
struct Link {
    std::array<std::uint32_t, 2> operands{};
    std::array<bool, 3> curves{};
};

/// Entry 0 is unused, and the inputs follow.
template <class T>
class CurvedTape {
public:
    using Vector = PoolVector<T>;

    struct Partials {
        std::array<T, 2> first{};
        std::array<T, 3> second{};
    };

    std::size_t inputs;
    PoolVector<Link> links;
    PoolVector<Curved<T>> outputs;

    /// Records `code(in, out)`.
    template <class Code>
    CurvedTape(Code& code, std::span<const T> x, std::size_t output_count)
        : inputs(x.size()), links(inputs + 1), outputs(output_count), partials_(inputs + 1) {
        PoolVector<Curved<T>> in(inputs);
        for (std::uint32_t j = 0; j < inputs; ++j) {
            in[j] = {x[j], j + 1, this};
        }
        code(std::span<const Curved<T>>(in), std::span<Curved<T>>(outputs));
        for (const Curved<T>& y : outputs) {
            require_own(y);
        }
    }
    CurvedTape(const CurvedTape&) = delete;
    CurvedTape& operator=(const CurvedTape&) = delete;
    ~CurvedTape() = default;

    void require_own(const Curved<T>& x) const {
        if (x.tape != nullptr && x.tape != this) {
            fail<GraphError>({"scalar code uses a number from another tape: pass it as an input"});
        }
    }

    [[gnu::noinline]] Curved<T> push(T value, const Link& link, const Partials& partials) {
        if (links.size() == ~std::uint32_t{0}) {
            fail<GraphError>({"scalar code: the tape is full, at its limit of 2^32 entries"});
        }
        partials_.push_back(partials);
        links.push_back(link);
        return {value, static_cast<std::uint32_t>(links.size() - 1), this};
    }

    /// The adjoint of every entry, from a seed for each output.
    Vector adjoints(std::span<const T> seeds) const {
        Vector g(links.size());
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            g[outputs[i].entry] += seeds[i];
        }
        for (std::size_t at = links.size(); --at > inputs;) {
            for (const std::size_t k : {0U, 1U}) {
                g[links[at].operands[k]] += chained(partials_[at].first[k], g[at]);
            }
        }
        return g;
    }

    /// The tangent of every entry, as the inputs move along `v`.
    Vector tangents(std::span<const T> v) const {
        Vector t(links.size());
        std::copy(v.begin(), v.end(), t.begin() + 1);
        for (std::size_t at = inputs + 1; at < t.size(); ++at) {
            for (const std::size_t k : {0U, 1U}) {
                t[at] += chained(partials_[at].first[k], t[links[at].operands[k]]);
            }
        }
        return t;
    }

    /// The tangents of the adjoints `g`. Those of the inputs are the Hessian's product with `v`.
    Vector curvatures(const Vector& g, std::span<const T> v) const {
        const Vector t = tangents(v);
        Vector h(links.size());
        for (std::size_t at = links.size(); --at > inputs;) {
            const auto& [first, second] = partials_[at];
            const auto& operands = links[at].operands;
            for (const std::size_t k : {0U, 1U}) {
                const T moved =
                    chained(second[k], t[operands[0]]) + chained(second[k + 1], t[operands[1]]);
                h[operands[k]] += chained(first[k], h[at]) + chained(moved, g[at]);
            }
        }
        return h;
    }

private:
    PoolVector<Partials> partials_;
};

template <class T>
struct ScalarRule<Curved<T>> {
    using C = Curved<T>;
    using Value = T;

    static T value(const C& x) { return x.value; }

    template <class Op, class... A>
    static C apply(const A&... x) {
        return record<Op>(std::index_sequence_for<A...>{}, std::array{C(x)...});
    }

private:
    template <class Op, std::size_t... i>
    [[gnu::noinline]] static C record(std::index_sequence<i...> /*operands*/,
                                      const std::array<C, sizeof...(i)>& x) {
        using D = Dual<T, 2>;
        const std::array duals{
            (x[i].tape != nullptr ? D::variable(x[i].value, i) : D(x[i].value))...};
        const D y = Op::value(duals[i]...);
        const auto slopes = Op::partials(y, duals[i]...);
        CurvedTape<T>* tape = nullptr;
        Link link;
        typename CurvedTape<T>::Partials partials;
        const auto enter = [&]<class Partial>(std::size_t k, const Partial& partial) {
            if constexpr (!std::same_as<Partial, Zero>) {
                if (x[k].tape != nullptr) {
                    (tape = tape != nullptr ? tape : x[k].tape)->require_own(x[k]);
                    const D slope = chain_rule(D(1), partial);
                    link.operands[k] = x[k].entry;
                    partials.first[k] = slope.value;
                    std::copy_n(slope.tangent.begin(), 2, partials.second.begin() + k);
                }
            }
        };
        (enter(i, std::get<i>(slopes)), ...);
        constexpr Linearity linearity = linearity_of<Op>();
        const auto [a, b] = link.operands;
        link.curves = {a != 0 && linearity == Linearity::none,
                       a != 0 && b != 0 && linearity != Linearity::joint,
                       b != 0 && (linearity == Linearity::none || linearity == Linearity::first)};
        return tape != nullptr ? tape->push(y.value, link, partials) : C(y.value);
    }
};

}}  // namespace xg::detail::XGRAD_ISA

template <class T>
struct std::numeric_limits<xg::detail::Curved<T>> : xg::detail::LimitsOf<xg::detail::Curved<T>> {};
