// The reductions that the driver folds directly, and their backward rules.
#pragma once

#include <xgrad/graph/formula.hpp>
#include <xgrad/ops/axes.hpp>

#include <numbers>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A pass with a formula appended to its statement. `Formula::value` takes the statement's value
/// and `count` further arrays. The value comes from the statement's own forward loop, so it has
/// the same bits as when it was reduced.
template <class Formula, class T, std::size_t count>
class WithFormula {
public:
    WithFormula(const Pass<T>& pass, const std::array<Source<T>, count>& further)
        : body_(*pass.loops), arity_(pass.operands.size()), pass_(pass) {
        std::copy(further.begin(), further.end(),
                  std::copy(pass.operands.begin(), pass.operands.end(), sources_.begin()));
        pass_.loops = &loops_;
        pass_.operands = {sources_.data(), arity_ + count};
    }
    WithFormula(const WithFormula&) = delete;
    WithFormula& operator=(const WithFormula&) = delete;
    ~WithFormula() = default;

    /// The formula, folded into an array of layout `kept`.
    template <class Rule, class Device>
    ArrayRef fold(const Layout& kept) {
        ArrayRef result = filled<T, Device>("backward", kept.shape, Rule::identity);
        run<Device>(Pass<T>{&loops_, pass_.shape, pass_.size, pass_.operands, target_of<T>(*result),
                            &fold_of<Rule, T>});
        return result;
    }

    /// Runs the backward pass, with the formula as the reduction's partial derivative.
    template <class Device>
    void vjp() {
        run<Device>(pass_);
    }

private:
    template <class Device>
    void run(const Pass<T>& pass) {
        if constexpr (IsCuda<Device>) {
            loops_.formula = described(std::make_index_sequence<count + 1>{});
        }
        Backend<Device>::run(pass);
    }

    template <std::size_t... i>
    static auto described(std::index_sequence<i...> /*arguments*/) {
        return formula_of<T, Formula, i...>;
    }

    template <std::size_t... i>
    static Pack<T> formula(Pack<T> value, [[maybe_unused]] const T* const* further,
                           [[maybe_unused]] Index at, std::index_sequence<i...> /*positions*/) {
        return Formula::value(value, Pack<T>::load(further[i] + at)...);
    }

    static void forward(const Loops<T>& loops, const T* const* operands, T* value, Index size) {
        const auto& self = *static_cast<const WithFormula*>(loops.context);
        self.body_.forward(self.body_, operands, value, size);
        for (Index at = 0; at < size; at += Pack<T>::width) {
            formula(Pack<T>::load(value + at), operands + self.arity_, at,
                    std::make_index_sequence<count>{})
                .store(value + at);
        }
    }

    static void backward(const Loops<T>& loops, const T* const* operands, T* const* gradients,
                         std::uint64_t blank, const T* adjoint, T* /*value*/, Index size) {
        const auto& self = *static_cast<const WithFormula*>(loops.context);
        alignas(64) std::array<T, max_tile> tile;
        forward(loops, operands, tile.data(), size);
        for (Index at = 0; at < size; at += Pack<T>::width) {
            chained(Pack<T>::load(adjoint + at), Pack<T>::load(tile.data() + at))
                .store(tile.data() + at);
        }
        self.body_.backward(self.body_, operands, gradients, blank, tile.data(), nullptr, size);
    }

    const Loops<T>& body_;
    std::size_t arity_;
    Pass<T> pass_;
    Loops<T> loops_{forward, backward, body_.numbers, body_.variables, this, body_.code};
    std::array<Source<T>, max_pass_operands> sources_{};
};

struct ShareOfExtreme {
    static auto value(auto x, auto extreme, auto ties) {
        return IsExtreme::value(x, extreme) / ties;
    }
};

/// The elements that equal a maximum or minimum share its gradient evenly.
template <class T, class Device>
void extreme_vjp(const Pass<T>& pass, const Source<T>& result) {
    const ArrayRef ties =
        WithFormula<IsExtreme, T, 1>(pass, {result}).template fold<Adding, Device>(*result.layout);
    WithFormula<ShareOfExtreme, T, 2>(pass, {result, source_of<T>(*ties)}).template vjp<Device>();
}

struct IsZero {
    static auto value(auto x) { return math::where(x == 0, 1, 0); }
};

struct UnlessZero {
    static auto value(auto x) { return math::where(x == 0, 1, x); }
};

struct ProductOfOthers {
    static auto value(auto x, auto zeros, auto nonzero_product) {
        return math::where(zeros == IsZero::value(x), nonzero_product / UnlessZero::value(x), 0);
    }
};

/// No partial product is smaller than the product of these.
struct Shrinking {
    static auto value(auto x) {
        const auto size = math::abs(UnlessZero::value(x));
        return math::where(size < 1, size, 1);
    }
};

/// x·2ᵉ, where 2ᵉ alone may be out of range.
template <class N>
N times_power_of_two(N x, N e) {
    const N half = math::floor(e / 2);
    return x * math::pow(2, half) * math::pow(2, e - half);
}

/// A factor is its mantissa, near 1 or -1, times 2 to its exponent. An infinity gets an exponent
/// that others do not make up for, and a zero counts as 1.
struct Exponent {
    static auto value(auto x) {
        const auto size = math::abs(UnlessZero::value(x));
        return math::where(math::isfinite(size),
                           math::floor(math::log(size) * std::numbers::log2e + 0.5), 0x1p20);
    }
};

struct Mantissa {
    static auto value(auto x) {
        return math::where(math::isfinite(x),
                           times_power_of_two(UnlessZero::value(x), -Exponent::value(x)),
                           math::sign(x));
    }
};

/// Whether a number is neither zero, denormal, infinite nor NaN.
template <class T, class N>
auto is_normal(N x) {
    return math::abs(x) >= std::numeric_limits<T>::min() && math::isfinite(x);
}

template <class T>
struct ScaledProductOfOthers {
    static auto value(auto x, auto zeros, auto nonzero_product, auto mantissa, auto exponent) {
        const auto scaled =
            times_power_of_two(mantissa / Mantissa::value(x), exponent - Exponent::value(x));
        return math::where(zeros == IsZero::value(x) && is_normal<T>(mantissa), scaled,
                           ProductOfOthers::value(x, zeros, nonzero_product));
    }
};

/// An element's partial is the product of the others, which is y/x only where no factor is zero and
/// y stays in range on the way. Where it may not, mantissas and exponents are folded apart.
template <class T, class Device>
void product_vjp(const Pass<T>& pass, const Source<T>& result) {
    const Layout& kept = *result.layout;
    const ArrayRef zeros = WithFormula<IsZero, T, 0>(pass, {}).template fold<Adding, Device>(kept);
    const ArrayRef rest =
        WithFormula<UnlessZero, T, 0>(pass, {}).template fold<Multiplying, Device>(kept);
    const auto in_range = [](const ArrayRef& products) {
        return std::all_of(products->data<T>(), products->data<T>() + products->size(),
                           is_normal<T, T>);
    };
    // The GPU is not waited for.
    if (!IsCuda<Device> && in_range(rest) &&
        in_range(WithFormula<Shrinking, T, 0>(pass, {}).template fold<Multiplying, Device>(kept))) {
        WithFormula<ProductOfOthers, T, 2>(pass, {source_of<T>(*zeros), source_of<T>(*rest)})
            .template vjp<Device>();
        return;
    }
    const ArrayRef mantissa =
        WithFormula<Mantissa, T, 0>(pass, {}).template fold<Multiplying, Device>(kept);
    const ArrayRef exponent =
        WithFormula<Exponent, T, 0>(pass, {}).template fold<Adding, Device>(kept);
    WithFormula<ScaledProductOfOthers<T>, T, 4>(
        pass, {source_of<T>(*zeros), source_of<T>(*rest), source_of<T>(*mantissa),
               source_of<T>(*exponent)})
        .template vjp<Device>();
}

namespace reducers {

struct Sum {
    static constexpr const char* name = "sum";
    template <class T, class Device>
    static constexpr Reducer<T> on = sum_reducer<T>;
};

struct Mean {
    static constexpr const char* name = "mean";
    template <class T, class Device>
    static constexpr Reducer<T> on{name, &fold_of<Adding, T>, true};
};

struct Prod {
    static constexpr const char* name = "prod";
    template <class T, class Device>
    static constexpr Reducer<T> on{name, &fold_of<Multiplying, T>, false, product_vjp<T, Device>};
};

struct Max {
    static constexpr const char* name = "max";
    template <class T, class Device>
    static constexpr Reducer<T> on{name, &fold_of<Maximising, T>, false, extreme_vjp<T, Device>};
};

struct Min {
    static constexpr const char* name = "min";
    template <class T, class Device>
    static constexpr Reducer<T> on{name, &fold_of<Minimising, T>, false, extreme_vjp<T, Device>};
};

/// A maximum that is only ever used as a constant, and so needs no backward rule.
struct ConstantMax {
    static constexpr const char* name = "peak";
    template <class T, class Device>
    static constexpr Reducer<T> on{name, &fold_of<Maximising, T>};
};

}  // namespace reducers

/// The lazy reduction of an operand, fused with it if it is an expression.
template <class Kind, class A>
auto reduction(A&& operand, Over over) {
    using T = typename Common<A>::T;
    using Device = typename Common<A>::Device;
    static_assert(Floating<T>, "Indices have no arithmetic: convert with xg::cast<T>(x)");
    const Reducer<T>& reducer = Kind::template on<T, Device>;
    auto result =
        Access::make<sealed::Reduction<Advice<HoldsVar<A>>, T, Device, TreeOf<A>::operands>>(
            kernels_of<T, TreeOf<A>>, Reduce<T>{&reducer, over.axes, over.result(operand.shape())});
    push_operand<T, Device>(Access::parts(result), reducer.name, std::forward<A>(operand));
    if constexpr (TreeOf<A>::has_sums) {
        complete_sums(Access::parts(result));
    }
    return result;
}

/// An operand in a form that can be used several times: anything but a tree is evaluated once.
template <class A>
auto reusable(A&& operand) {
    if constexpr (Fusable<A>) {
        return std::remove_cvref_t<A>(std::forward<A>(operand));
    } else if constexpr (Lazy<A>) {
        return eval_part(std::forward<A>(operand));
    } else {
        return eager(std::forward<A>(operand));
    }
}

inline void require_elements(std::string_view op, const Shape& shape, Over over) {
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
        if ((over.axes >> axis & 1) != 0 && shape[axis] == 0) {
            fail<ShapeError>({op, ": axis ", axis, " of ", shape, " is empty"});
        }
    }
}

}}  // namespace xg::detail::XGRAD_ISA
