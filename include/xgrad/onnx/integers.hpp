// Arithmetic on integers, which xgrad's own ops lack, under the names of those ops.
#pragma once

#include <xgrad/onnx/item.hpp>
#include <xgrad/onnx/messages.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// On up to three operands. It wraps around, as ONNX's runtimes do.
using IntegerOp = Index (*)(Index, Index, Index);

inline Index wrapping_product(Index a, Index b, Index /*unused*/ = 0) {
    return static_cast<Index>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

inline Index wrapping_sum(Index a, Index b, Index /*unused*/ = 0) {
    return static_cast<Index>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

inline Index truncated_quotient(Index a, Index b, Index /*unused*/ = 0) {
    if (b == 0) {
        fail<NumericError>({"an integer is divided by 0"});
    }
    return b == -1 ? wrapping_product(a, -1) : a / b;
}

inline Index truncated_remainder(Index a, Index b, Index /*unused*/ = 0) {
    return wrapping_sum(a, wrapping_product(wrapping_product(truncated_quotient(a, b), b), -1));
}

inline Index integer_power(Index base, Index exponent, Index /*unused*/) {
    Index result = 1;
    base = exponent < 0 ? truncated_quotient(1, base) : base;
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1) {
        result = (bits & 1) != 0 ? wrapping_product(result, base) : result;
        base = wrapping_product(base, base);
    }
    return result;
}

/// Null if integers have no such op.
inline IntegerOp find_integer_op(std::string_view name) {
    using I = Index;
    static constexpr auto ops = std::to_array<std::pair<std::string_view, IntegerOp>>({
        {"add", wrapping_sum},
        {"subtract", [](I a, I b, I) { return wrapping_sum(a, wrapping_product(b, -1)); }},
        {"multiply", wrapping_product},
        {"divide", truncated_quotient},
        {"fmod", truncated_remainder},
        {"pow", integer_power},
        {"negate", [](I a, I, I) { return wrapping_product(a, -1); }},
        {"abs", [](I a, I, I) { return wrapping_product(a, a < 0 ? -1 : 1); }},
        {"square", [](I a, I, I) { return wrapping_product(a, a); }},
        {"sign", [](I a, I, I) { return std::clamp<I>(a, -1, 1); }},
        {"relu", [](I a, I, I) { return std::max<I>(a, 0); }},
        {"minimum", [](I a, I b, I) { return std::min(a, b); }},
        {"maximum", [](I a, I b, I) { return std::max(a, b); }},
        {"clip", [](I a, I low, I high) { return std::min(std::max(a, low), high); }},
        {"where", [](I holds, I a, I b) { return holds != 0 ? a : b; }},
        {"equal", [](I a, I b, I) -> I { return a == b ? 1 : 0; }},
        {"less", [](I a, I b, I) -> I { return a < b ? 1 : 0; }},
        {"less_equal", [](I a, I b, I) -> I { return a <= b ? 1 : 0; }},
        {"greater", [](I a, I b, I) -> I { return a > b ? 1 : 0; }},
        {"greater_equal", [](I a, I b, I) -> I { return a >= b ? 1 : 0; }},
        {"bit_and", [](I a, I b, I) { return a & b; }},
        {"bit_or", [](I a, I b, I) { return a | b; }},
        {"bit_xor", [](I a, I b, I) { return a ^ b; }},
        {"shift_left", [](I a, I b, I) { return b < 0 || b > 63 ? 0 : a << b; }},
        {"shift_right", [](I a, I b, I) { return a >> (b < 0 || b > 63 ? 63 : b); }},
    });
    const auto found = std::ranges::find(ops, name, &std::pair<std::string_view, IntegerOp>::first);
    return found != ops.end() ? found->second : nullptr;
}

/// What an integer type, or bool, keeps of a value.
class Narrowing {
public:
    explicit Narrowing(DataType type) {
        const Encoding encoding = encoding_of(type).value_or(Encoding{{}, 8});
        is_signed_ = encoding.kind == Encoding::Kind::signed_integer;
        spare_ = type == DataType::boolean ? 63 : 64 - 8 * encoding.size;
    }

    Index operator()(Index value) const {
        const std::uint64_t high = static_cast<std::uint64_t>(value) << spare_;
        return is_signed_ ? static_cast<Index>(high) >> spare_ : static_cast<Index>(high >> spare_);
    }

    std::pair<Index, Index> limits() const {
        const auto most = static_cast<Index>(~std::uint64_t{0} >> spare_ >> (is_signed_ ? 1 : 0));
        return {is_signed_ ? -most - 1 : 0, most};
    }

private:
    bool is_signed_;
    std::size_t spare_;
};

template <class T>
Item<T> map_integers(IntegerOp op, Items<T> operands, DataType type) {
    Shape shape;
    for (const Item<T>& operand : operands) {
        shape = broadcast_shapes("operands", shape, operand.shape());
    }
    std::array<std::vector<Index>, 3> x{{{0}, {0}, {0}}};
    for (std::size_t i = 0; i < operands.size(); ++i) {
        x.at(i) = (operands[i].size() == 1 ? operands[i] : operands[i].broadcast(shape)).integers();
    }
    const auto at = [&](std::size_t i, Index k) { return x.at(i)[x.at(i).size() == 1 ? 0 : k]; };
    const Narrowing narrow(type);
    const Indices result =
        make_indices(shape, [&](Index k) { return narrow(op(at(0, k), at(1, k), at(2, k))); });
    return is_integer(type) ? Item<T>(result) : Item<T>(xg::cast<T>(result));
}

/// The running results along an axis.
inline Indices scan_integers(IntegerOp op, const Indices& x, std::size_t axis, DataType type) {
    std::vector<Index> values = x.to_vector();
    const AxisSplit split(x.shape(), axis);
    const Narrowing narrow(type);
    return make_indices(x.shape(), [&](Index k) {
        const bool is_first = k / split.inner % split.extent == 0;
        return values[k] = is_first ? values[k] : narrow(op(values[k - split.inner], values[k], 0));
    });
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
