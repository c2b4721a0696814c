// What the kernels of convolutions and pooling are given, on either device.
#pragma once

#include <xgrad/core/shape.hpp>

namespace xg::detail {

/// Window i reads the elements i·stride + tap·dilation - before, some of which may be padding.
struct WindowAxis {
    Index size = 1;
    Index windows = 1;
    Index taps = 1;
    Index stride = 1;
    Index before = 0;
    Index dilation = 1;

    constexpr Index element(Index window, Index tap) const {
        return window * stride + tap * dilation - before;
    }
    constexpr bool holds(Index element) const { return element >= 0 && element < size; }

    /// The taps of a window that a mean counts.
    constexpr Index counted(Index window, bool with_padding) const {
        const Index margin = with_padding ? before : 0;
        Index count = 0;
        for (Index tap = 0; tap < taps; ++tap) {
            const Index at = element(window, tap);
            count += at >= -margin && at < size + margin ? 1 : 0;
        }
        return count;
    }
};

/// `in` and `out` are the channels of one group.
struct ConvSizes {
    Index images;
    Index groups;
    Index in;
    Index out;
};

}  // namespace xg::detail
