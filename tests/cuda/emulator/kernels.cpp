// The hand-written kernels, compiled for the host.
#include "emulator.hpp"

#include <runtime.hpp>
#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/backend/cuda/recording.hpp>

#include <bit>
#include <optional>

#include "dialect.hpp"

namespace xg::detail::cuda {

/// Each type of job has one kernel.
template <class Job>
const void* entry_of(void (*kernel)(Job)) {
    const auto call = [](const void* function, const void* parameter) {
        reinterpret_cast<void (*)(Job)>(const_cast<void*>(function))(
            *static_cast<const Job*>(parameter));
    };
    static_assert(sizeof(Job) <= 4096 && std::is_trivially_copy_constructible_v<Job>);
    static const emulator::Kernel entry{call, reinterpret_cast<const void*>(kernel), sizeof(Job)};
    return &entry;
}

}  // namespace xg::detail::cuda

// NOLINTBEGIN(bugprone-suspicious-include)
#include <data.cu>
#include <many.cu>
#include <math.cu>
#include <order.cu>
#include <recurrence.cu>
#include <rows.cu>
#include <systems.cu>
#include <windows.cu>
// NOLINTEND(bugprone-suspicious-include)
