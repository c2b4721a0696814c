// Compiles, unless MISTAKE picks one. Each must give one error, with the text of its comment.
#include <xgrad/cuda.hpp>
#include <xgrad/ops.hpp>

struct Twice {
    static constexpr std::string_view name = "twice";
    static auto value(auto x) { return 2 * x; }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{2}; }
};

struct Nameless : Twice {
    static constexpr int name = 0;
};

struct OnDoubles : Twice {
    static double value(double x) { return 2 * x; }
};

struct WithoutTuple : Twice {
    static auto partials(auto /*y*/, auto x) { return x; }
};

int rank_of(const xg::Tensor<double>& /*x*/);
int rank_of(const xg::Var<double>& /*x*/);

int mistake(const xg::Var<double>& x, [[maybe_unused]] xg::Tensor<double>& t) {
    [[maybe_unused]] auto h = x * x;
#if MISTAKE == 1  // convert one with xg::cast
    const xg::Var<double> y = x + xg::ones<float>({});
#elif MISTAKE == 2   // convert one with xg::cast
    const xg::Var<double> y = xg::matmul(x, xg::ones<float>({}));
#elif MISTAKE == 3   // move one with x.to<Device>
    const xg::Var<double> y = x * xg::ones<double, xg::Cuda>({});
#elif MISTAKE == 4   // a Tensor cannot take a Var: use x.value
    const xg::Tensor<double> y = x;
#elif MISTAKE == 5   // HoldsAVarSoCallValueToGetATensor
    const xg::Tensor<double> y = 2 * x;
#elif MISTAKE == 6   // a Tensor cannot take a Var: use x.value
    t = t * x;
#elif MISTAKE == 7   // a Tensor cannot take a Var: use x.value
    t += x;
#elif MISTAKE == 8   // cannot be assigned to: declare it as xg::Var
    h = xg::tanh(h) + x;
#elif MISTAKE == 9   // cannot be assigned to: declare it as xg::Var
    h += x;
#elif MISTAKE == 10  // cannot be assigned to: declare it as xg::Var
    h = x * x;
#elif MISTAKE == 11  // needs a `static constexpr std::string_view name`
    const xg::Var<double> y = xg::Elementwise<Nameless>{}(x);
#elif MISTAKE == 12  // needs a `static auto value
    const xg::Var<double> y = xg::Elementwise<OnDoubles>{}(x) + 1;
#elif MISTAKE == 13  // one argument for each operand
    const xg::Var<double> y = xg::Elementwise<Twice>{}(x, t);
#elif MISTAKE == 14  // returns a std::tuple with one derivative for each operand
    const xg::Var<double> y = xg::Elementwise<WithoutTuple>{}(x);
#elif MISTAKE == 15  // Indices have no arithmetic
    const xg::Indices y = xg::Indices() + 1;
#endif
    return rank_of(xg::Elementwise<Twice>{}(x)) + rank_of(t * 2);
}
