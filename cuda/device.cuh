// The device functions that hand-written and generated kernels share. NVRTC gets this file as text,
// and has no standard headers.

enum Fold : char { fold_sum, fold_product, fold_max, fold_min };

__device__ inline double infinity() {
    return __longlong_as_double(0x7ff0000000000000LL);
}

__device__ inline double not_a_number() {
    return __longlong_as_double(0x7ff8000000000000LL);
}

template <class T>
__device__ T identity(Fold how) {
    return T(how == fold_sum       ? 0
             : how == fold_product ? 1
             : how == fold_max     ? -infinity()
                                   : infinity());
}

/// A NaN wins.
template <class T>
__device__ T combine(Fold how, T a, T b) {
    const bool keeps_a = (how == fold_max ? a > b : a < b) || !(a <= T(infinity()));
    return how == fold_sum ? a + b : how == fold_product ? a * b : keeps_a ? a : b;
}

/// One thread's fold over many values. A sum also collects what each addition rounds away (Knuth's
/// two-sum), so its error does not grow with its length.
template <class T>
struct Running {
    Fold how;
    T value;
    T lost = 0;

    __device__ explicit Running(Fold fold) : how(fold), value(identity<T>(fold)) {}

    __device__ void add(T term) {
        const T next = combine(how, value, term);
        if (how == fold_sum) {
            const T taken = next - value;
            lost += (value - (next - taken)) + (term - taken);
        }
        value = next;
    }

    /// After an infinite term, `lost` is NaN.
    __device__ T total() const {
        return how == fold_sum && fabs(lost) < T(infinity()) ? value + lost : value;
    }
};

/// Gives every thread the fold over its group of `lanes` neighbours, a power of two up to 32. The
/// whole warp must call it.
template <class T>
__device__ T fold_in_warp(Fold how, T value, int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        value = combine(how, value, __shfl_xor_sync(0xffffffffU, value, distance));
    }
    return value;
}

/// Gives each of the first `lanes` threads, a power of two, the fold over every `lanes`th thread
/// from it on. The whole block of 256 must call it.
template <class T>
__device__ T fold_in_block(Fold how, T value, int lanes) {
    __shared__ T values[256];  // NOLINT(modernize-avoid-c-arrays)
    const int thread = static_cast<int>(threadIdx.x);
    for (int distance = 128; distance >= lanes; distance /= 2) {
        if (thread >= distance && thread < 2 * distance) {
            values[thread] = value;
        }
        __syncthreads();
        if (thread < distance) {
            value = combine(how, value, values[thread + distance]);
        }
    }
    __syncthreads();  // before a later call writes
    return value;
}

/// As on the CPU: by reflection, recurrence and an asymptotic series.
template <class T>
__device__ T digamma(T argument) {
    const double pi = 3.141592653589793;
    double x = argument;
    double sum = 0;
    if (x < 0) {
        const double fraction = x - floor(x + 0.5);
        sum = fraction == 0 ? not_a_number() : -pi / tan(pi * fraction);
        x = 1 - x;
    }
    while (x < 12) {
        sum -= 1 / x;
        x += 1;
    }
    const double z = 1 / (x * x);
    const double tail = 1.0 / 240 - z * (1.0 / 132 - z * (691.0 / 32760 - z / 12));
    return T(sum + log(x) - 0.5 / x -
             z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * tail))));
}

/// As on the CPU.
__device__ inline double hurwitz_zeta(double s, double x) {
    double sum = 0;
    while (x < 20 + s) {
        sum += pow(x, -s);
        x += 1;
    }
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6};
    double series = 0.5 / x + 1 / (s - 1);
    double factor = s / (x * x) / 2;
    for (int k = 1; k <= 7; ++k) {
        series += bernoulli[k - 1] * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return sum + series * pow(x, 1 - s);
}

template <class T>
__device__ T polygamma(T order, T argument) {
    const double s = order + 1;
    const double x = argument;
    const double sign = fmod(s, 2.0) == 0 ? 1 : -1;
    const double fraction = x - floor(x);
    const double zeta = x < 0 ? hurwitz_zeta(s, fraction) +
                                    sign * (hurwitz_zeta(s, 1 - fraction) - hurwitz_zeta(s, 1 - x))
                              : hurwitz_zeta(s, x);
    return T(sign * tgamma(s) * zeta);
}
