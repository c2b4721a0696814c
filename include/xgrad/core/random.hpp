// Random numbers that do not depend on the standard library's distributions.
#pragma once

#include <xgrad/core/factories.hpp>

#include <bit>
#include <cmath>
#include <numbers>

namespace xg {

/// Blackman and Vigna's xoshiro256++ generator, seeded by SplitMix64. It is also a standard
/// uniform random bit generator. Give each thread its own.
class Rng {
public:
    using result_type = std::uint64_t;

    explicit Rng(std::uint64_t seed = 0) {
        for (std::uint64_t& word : state_) {
            seed += 0x9e3779b97f4a7c15;
            word = (seed ^ (seed >> 30)) * 0xbf58476d1ce4e5b9;
            word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
            word ^= word >> 31;
        }
    }

    static constexpr result_type min() { return 0; }
    static constexpr result_type max() { return ~result_type{0}; }

    /// The next 64 bits. `GraphError` while a function is being traced.
    result_type operator()() {
        detail::require_no_tracer(
            "Drawing random numbers",
            "they would be baked in; draw them outside the function, and pass them as an argument");
        const auto [a, b, c, d] = state_;
        state_ = {a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 17), std::rotl(b ^ d, 45)};
        return std::rotl(a + d, 23) + a;
    }

    /// Where it stands, as 64 hexadecimal digits that a file's metadata can hold.
    std::string state() const {
        std::string text;
        for (std::size_t i = 0; i < 64; ++i) {
            text += digits[state_[i / 16] >> (60 - i % 16 * 4) & 15];
        }
        return text;
    }

    /// The generator that goes on from a `state()`. `FormatError` for any other text.
    static Rng from_state(std::string_view state) {
        if (state.size() != 64 || state.find_first_not_of(digits) != std::string_view::npos ||
            state.find_first_not_of('0') == std::string_view::npos) {
            detail::fail<FormatError>({"Rng::from_state: needs the 64 digits that state() gives"});
        }
        Rng rng;
        for (std::size_t i = 0; i < 64; ++i) {
            rng.state_[i / 16] = rng.state_[i / 16] << 4 | digits.find(state[i]);
        }
        return rng;
    }

private:
    static constexpr std::string_view digits = "0123456789abcdef";

    std::array<std::uint64_t, 4> state_{};
};

namespace detail {

/// Uniform on [0, 1).
inline double draw_unit(Rng& rng) {
    return static_cast<double>(rng() >> 11) * 0x1p-53;
}

/// Uniform on the integers 0 to `top`, by rejection.
inline std::uint64_t draw_up_to(Rng& rng, std::uint64_t top) {
    const std::uint64_t bits = Rng::max() >> std::countl_zero(top | 1);
    std::uint64_t value = rng() & bits;
    while (value > top) {
        value = rng() & bits;
    }
    return value;
}

}  // namespace detail
}  // namespace xg

namespace xg { inline namespace XGRAD_ISA {

/// Uniform on `[lo, hi)`. `NumericError` unless the bounds are finite and in order.
template <detail::Floating T, class Device = Cpu>
Tensor<T, Device> uniform(const Shape& shape, double lo, double hi, Rng& rng) {
    if (!(lo <= hi) || !std::isfinite(static_cast<T>(lo)) || !std::isfinite(static_cast<T>(hi)) ||
        !std::isfinite(hi - lo)) {
        detail::fail<NumericError>({"uniform: needs finite lo <= hi, got ", lo, " and ", hi});
    }
    const T top = std::nextafter(static_cast<T>(hi), static_cast<T>(lo));
    // An explicit fma gives the same bits whether or not the compiler contracts.
    return detail::generate<T, Device>("uniform", shape, [&](detail::Index /*i*/) {
        return std::min(static_cast<T>(std::fma(detail::draw_unit(rng), hi - lo, lo)), top);
    });
}

/// Normal, by the Box-Muller transform. `NumericError` unless `mean` and `sd >= 0` are finite.
template <detail::Floating T, class Device = Cpu>
Tensor<T, Device> normal(const Shape& shape, double mean, double sd, Rng& rng) {
    if (!(sd >= 0) || !std::isfinite(sd) || !std::isfinite(mean)) {
        detail::fail<NumericError>(
            {"normal: needs a finite mean and sd >= 0, got ", mean, " and ", sd});
    }
    double radius = 0;
    double angle = 0;
    return detail::generate<T, Device>("normal", shape, [&](detail::Index i) {
        if (i % 2 == 1) {
            return std::fma(radius, std::sin(angle), mean);
        }
        radius = sd * std::sqrt(-2 * std::log(1 - detail::draw_unit(rng)));
        angle = 2 * std::numbers::pi * detail::draw_unit(rng);
        return std::fma(radius, std::cos(angle), mean);
    });
}

/// Uniform within ±√(6 / (fan_in + fan_out)) for weights `[out, in, ...]`.
template <detail::Floating T, class Device = Cpu>
Tensor<T, Device> glorot_uniform(const Shape& shape, Rng& rng) {
    detail::checked_size("glorot_uniform", shape);
    if (shape.rank() < 2) {
        detail::fail<ShapeError>({"glorot_uniform: shape must be [out, in, ...], got ", shape});
    }
    const detail::AxisSplit split(shape, 1);
    const detail::Index fans = (split.outer + split.extent) * split.inner;
    const double bound = fans > 0 ? std::sqrt(6.0 / static_cast<double>(fans)) : 0.0;
    return uniform<T, Device>(shape, -bound, bound, rng);
}

/// 0 to n - 1 in a random order.
template <class Device = Cpu>
Tensor<std::int64_t, Device> permutation(detail::Integer n, Rng& rng) {
    Indices order =
        detail::generate<std::int64_t, Cpu>("permutation", {n}, [](detail::Index i) { return i; });
    const std::span<std::int64_t> values = order.mutable_data();
    for (std::size_t i = values.size(); i > 1; --i) {
        std::swap(values[i - 1], values[detail::draw_up_to(rng, i - 1)]);
    }
    return order.to<Device>();
}

}}  // namespace xg::XGRAD_ISA
