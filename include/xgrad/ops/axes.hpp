// The arguments that say which axes a reduction runs over.
#pragma once

#include <xgrad/core/shape.hpp>

#include <span>
#include <vector>

namespace xg {

/// The type of `keep_dims`.
struct KeepDims {
    explicit KeepDims() = default;
};

/// Makes a reduction leave its axes in the result, with extent 1.
inline constexpr KeepDims keep_dims{};

namespace detail {

/// One axis, or a list of them. Negative axes count from the end.
class Axes {
public:
    template <Whole V>
    Axes(V axis) : list_{axis} {}
    Axes(std::initializer_list<Integer> axes) : list_(axes) {}
    template <Whole V>
    Axes(const std::vector<V>& axes) : list_(axes) {}

    explicit Axes(std::span<const Index> axes) : list_(axes) {}

    const Shape& list() const { return list_; }

    /// A bit for each axis. `IndexError` if one is out of range or repeated.
    std::uint32_t bits(std::string_view op, std::size_t rank) const {
        std::uint32_t result = 0;
        for (const Index axis : list_) {
            const std::uint32_t bit = 1U << resolve_axis(op, axis, rank);
            if ((result & bit) != 0) {
                fail<IndexError>({op, ": axis ", axis, " is repeated in ", list_});
            }
            result |= bit;
        }
        return result;
    }

private:
    Shape list_;
};

/// The axes of one reduction, resolved against its operand's shape.
struct Over {
    std::uint32_t axes;
    bool keep;

    Over kept() const { return {axes, true}; }

    Shape result(const Shape& operand) const {
        Shape shape;
        for (std::size_t axis = 0; axis < operand.rank(); ++axis) {
            if (const bool reduced = (axes >> axis & 1) != 0; !reduced || keep) {
                shape.push_back(reduced ? 1 : operand.data()[axis]);
            }
        }
        return shape;
    }
};

inline Over over(std::string_view /*op*/, std::size_t rank, std::same_as<KeepDims> auto... keep) {
    return {(1U << rank) - 1, sizeof...(keep) > 0};
}

inline Over over(std::string_view op, std::size_t rank, const Axes& axes,
                 std::same_as<KeepDims> auto... keep) {
    return {axes.bits(op, rank), sizeof...(keep) > 0};
}

}  // namespace detail
}  // namespace xg
