// How code that was written for one number runs on a pack of rows.
//
// `if (x < 0)` gets the answer of the first lane. The lanes that disagree are dropped: they go on
// computing along that lane's path, but their results are not used, and their rows run again.
#pragma once

#include <xgrad/core/number.hpp>
#include <xgrad/core/process.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Mixes an answer into the hash of the path so far.
inline void note_answer(std::uint64_t answer) {
    std::uint64_t& path = this_thread().lanes.path;
    path = (std::rotl(path, 23) ^ answer) * 0x9e3779b97f4a7c15 + 1;
}

/// Drops the lanes whose bits differ from the first's, and returns its value.
template <class T>
[[gnu::noinline]] T leading_value(Pack<T> x) noexcept {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    const auto bits = std::bit_cast<std::array<Bits, Pack<T>::width>>(x);
    for (std::size_t lane = 1; lane < bits.size(); ++lane) {
        this_thread().lanes.dropped |= bits[lane] != bits[0] ? 1U << lane : 0;
    }
    note_answer(bits[0]);
    return std::bit_cast<T>(bits[0]);
}

inline bool decide(bool holds) {
    return holds;
}

template <class T>
bool decide(simd::Mask<T, true> holds) {
    return leading_value(select(holds, 1, 0)) != 0;
}

}}  // namespace xg::detail::XGRAD_ISA
