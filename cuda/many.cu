// Kernels that serve many arrays in one launch, as all of a model's parameters.
#include "launch.cuh"

namespace xg::detail::cuda {

/// As many as a kernel's parameter takes with ease, and the threads that each gets.
template <class T>
struct Several {
    static constexpr Index most = 64;

    Stretch<T> items[most];  // NOLINT(modernize-avoid-c-arrays): std::array is for hosts
    Index count;
    Index threads = 32;

    Several(std::span<const Stretch<T>> all, Index first)
        : count(std::min(most, std::ssize(all) - first)) {
        constexpr Index most_threads = Index{1} << 16;
        for (Index k = 0; k < count; ++k) {
            items[k] = all[first + k];
            threads = std::clamp(rounded_up(items[k].size, 32), threads, most_threads);
        }
    }
};

template <class T>
void Many<T>::move(std::span<const Stretch<T>> arrays, T factor) {
    for (Index first = 0; first < std::ssize(arrays); first += Several<T>::most) {
        const Several<T> some(arrays, first);
        for_each(some.count * some.threads, [=] __device__(Index i) {
            const Stretch<T> array = some.items[i / some.threads];
            for (Index at = i % some.threads; at < array.size; at += some.threads) {
                const T value = factor == 1 ? array.from[at] : factor * array.from[at];
                array.to[at] = array.adds ? array.to[at] + value : value;
            }
        });
    }
}

template <class T>
double Many<T>::sum_of_squares(std::span<const Stretch<T>> arrays) {
    const Scratch<double> total(1);
    Memory<double>::fill(total.data(), 1, 0);
    for (Index first = 0; first < std::ssize(arrays); first += Several<T>::most) {
        const Several<T> some(arrays, first);
        const Shape warps{some.count * some.threads / 32};
        const Scratch<double> sums(warps[0]);
        for_each(32 * warps[0], [=, to = sums.data()] __device__(Index i) {
            const Stretch<T> array = some.items[i / some.threads];
            double sum = 0;
            for (Index at = i % some.threads; at < array.size; at += some.threads) {
                sum += static_cast<double>(array.from[at]) * array.from[at];
            }
            sum = fold_in_warp(fold_sum, sum, 32);
            if (i % 32 == 0) {
                to[i / 32] = sum;
            }
        });
        Math<double>::fold(sums.data(), dense_layout(warps), total.data(),
                           broadcast_layout(scalar_layout, warps), Folding::sum);
    }
    double result = 0;
    download(&result, total.data(), sizeof(result));
    return result;
}

template struct Many<float>;
template struct Many<double>;

}  // namespace xg::detail::cuda
