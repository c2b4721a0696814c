// Seeded scalar programs with branches, loops and indices, on every number type.
#include "support/expect.hpp"

using namespace test;

namespace {

constexpr std::size_t registers = 6;

/// Its first three registers start as a row, and the others as the shared numbers.
struct ScalarProgram {
    std::vector<std::array<std::size_t, 4>> steps;  // the kind, the target and two operands

    explicit ScalarProgram(std::uint64_t seed) : steps(14) {
        xg::Rng rng(seed);
        for (auto& step : steps) {
            step = {rng() % 12, rng() % registers, rng() % registers, rng() % registers};
        }
    }

    template <class N>
    static bool exceeds(const N& a, double limit) {
        if constexpr (requires { a.item(); }) {
            return a.item() > limit;
        } else {
            return a > limit;
        }
    }

    template <class N>
    static std::size_t index_of(const N& a) {
        if constexpr (requires { a.item(); }) {
            return index_of(a.item());
        } else {
            return static_cast<std::size_t>(xg::value_of(a) * xg::value_of(a) * 3.1) % registers;
        }
    }

    template <class N>
    static N step(std::size_t kind, const N& a, const N& b, const std::vector<N>& r) {
        using namespace std;
        switch (kind) {
            case 0:
                return a + b;
            case 1:
                return 0.7 - a * b;
            case 2:
                return a / (1.5 + b * b);
            case 3:
                return sin(a) - tanh(b);
            case 4:
                return exp(-a * a) * b;
            case 5:
                return hypot(a, 1.1) - atan2(b, 2);
            case 6:
                return abs(a + 0.13) * pow(1.2 + cos(b), 1.5);
            case 7:
                return exceeds(a, 0.21) ? N(log(a) * b) : N(sqrt(0.5 - a));
            case 8:
                return exceeds(a, -0.17) ? b : N(2 * a);
            case 9:
                return r[index_of(a)] * b;
            case 10:
                return erf(a) + floor(b + 0.37) * a;
            default:
                N x = a * a + 0.3;
                while (exceeds(x, 0.29)) {
                    x = x * (0.6 + 0.2 * sin(b));
                }
                return x;
        }
    }

    template <class N>
    N operator()(std::span<const N> row, std::span<const N> shared) const {
        std::vector<N> r(row.begin(), row.end());
        r.insert(r.end(), shared.begin(), shared.end());
        for (const auto& [kind, target, a, b] : steps) {
            r[target] = step(kind, r[a], r[b], r);
        }
        return r[0] + r[1] * r[2] - r[3] + r[4] * r[5];
    }

    template <class N>
    N of(const std::vector<N>& x) const {
        return (*this)(std::span(x).first(3), std::span(x).last(3));
    }
};

/// The value, then the gradient.
template <class T>
Values on_duals(const ScalarProgram& program, const std::vector<T>& x) {
    std::vector<xg::Dual<T, registers>> in(registers);
    for (std::size_t j = 0; j < registers; ++j) {
        in[j] = xg::Dual<T, registers>::variable(x[j], j);
    }
    const auto y = program.of(in);
    Values result{y.value};
    result.insert(result.end(), y.tangent.begin(), y.tangent.end());
    return result;
}

template <class T>
Values on_reals(const ScalarProgram& program, const std::vector<T>& x) {
    xg::Tape<T> tape;
    const std::vector<xg::Real<T>> in = tape.input(x);
    const xg::Real<T> y = program.of(in);
    tape.backward(y);
    Values result{xg::value_of(y)};
    for (const auto& input : in) {
        result.push_back(tape.grad(input));
    }
    return result;
}

template <class T>
Values on_vars(const ScalarProgram& program, const std::vector<T>& x) {
    const std::vector<xg::Var<T>> in(x.begin(), x.end());
    Values result{xg::backward(program.of(in)).item()};
    for (const auto& input : in) {
        result.push_back(input.grad().item());
    }
    return result;
}

Values by_differences(const ScalarProgram& program, Values x) {
    Values result{program.of(x)};
    for (double& element : x) {
        const double at = std::exchange(element, element + 1e-7);
        const double above = program.of(x);
        element = at - 1e-7;
        result.push_back((above - program.of(x)) / 2e-7);
        element = at;
    }
    return result;
}

}  // namespace

TEMPLATE_TEST_CASE("random scalar programs agree on Real, Dual, vmap, Var and differences", "",
                   float, double) {
    using T = TestType;
    constexpr std::int64_t rows = 21;
    const double tolerance = 1000 * std::numeric_limits<T>::epsilon();
    for (int seed = 0; seed < 150; ++seed) {
        CAPTURE(seed);
        const ScalarProgram program(seed);
        const xg::Var<T> items(wave<T>(seed, {rows, 3}));
        const xg::Var<T> shared(wave<T>(seed + 7, {3}) * 0.9);
        const xg::Var<T> y = xg::vmap(program, items, shared);
        xg::backward(y, xg::ones_like(y.value()));
        Values of_shared(3);
        for (std::int64_t row = 0; row < rows; ++row) {
            const std::vector<T> x =
                xg::concat({items.value()[row], shared.value()}, 0).to_vector();
            const Values want = on_duals(program, x);
            REQUIRE(difference(want, by_differences(program, {x.begin(), x.end()}),
                               1e-6 + tolerance, 1) == "");
            REQUIRE(difference(on_reals(program, x), want, tolerance, 1) == "");
            REQUIRE(difference(on_vars(program, x), want, tolerance, 1) == "");
            const xg::Tensor<T> g = items.grad()[row];
            REQUIRE(difference({y.value()(row), g(0), g(1), g(2)}, {want.begin(), want.begin() + 4},
                               tolerance, 1) == "");
            std::transform(of_shared.begin(), of_shared.end(), want.begin() + 4, of_shared.begin(),
                           std::plus{});
        }
        REQUIRE(difference(values_of(shared.grad()), of_shared, tolerance, rows) == "");
    }
}
