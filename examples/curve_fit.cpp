// Fits a·exp(-k·t) to samples of 2.5·exp(-1.3·t).
#include <xgrad/xgrad.hpp>

#include <iostream>

int main() {
    const xg::Tensor<double> t = xt::linspace(0.0, 4.0, 200);
    const xg::Tensor<double> y = 2.5 * xg::exp(-1.3 * t);
    const xg::Var<double> a(1.0);
    const xg::Var<double> k(1.0);
    xg::optim::Adam<double> opt({a, k}, {.lr = 0.05});
    for (int i = 0; i < 500; ++i) {
        opt.zero_grad();
        xg::backward(xg::mean(xg::square(a * xg::exp(-k * t) - y)));  // one fused pass
        opt.step();
    }
    std::cout << "a = " << a << ", k = " << k << '\n';
}
