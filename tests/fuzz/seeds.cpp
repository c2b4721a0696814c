// Writes valid files for the fuzzers to start from, into the folder given: between them they hold
// every kind of step.
#include <xgrad/xgrad.hpp>

int main(int argc, char** argv) {
    using V = xg::Var<float>;
    const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
    const V w(xg::full<float>({2, 2}, 0.5) + xg::eye<float>(2));
    const xg::Parameters<float> params{w, w};
    int count = 0;
    const auto save = [&](auto input, auto f) {
        xg::trace_function<float>(f, params, input).save(folder / std::to_string(count++));
    };
    using Dense = std::function<V(const V&)>;
    const xg::Indices first({2}, {1, 0});
    for (const Dense& f : std::initializer_list<Dense>{
             [&](const V& x) {
                 return xg::logsumexp(xg::clip(xg::linear(x, w, w[0]), -1, 2.5), 1);
             },
             [&](const V& x) {
                 return xg::concat({xg::flip(x, 1), xg::matmul(x, xg::transpose(w))}, 1);
             },
             [&](const V& x) { return xg::index_add(xg::take(x, first, 1), first, w[1], 1); },
             [&](const V& x) {
                 return xg::max(xg::cumsum(xg::with_slice(x, 1, 0, 1, w[0][0]), 0));
             },
             [&](const V& x) {
                 return xg::squeeze(xg::reshape(xg::stack({x, xg::ones_like(x)}), {-1, 1}), 1);
             },
             [&](const V& x) {
                 return xg::nn::cross_entropy(x * w[0], xg::argmax(xg::detach(x), 1));
             },
             [&](const V& x) {
                 return xg::cast<float>(xg::prod(xg::cast<double>(xg::expand_dims(x, 0))));
             },
             [&](const V& x) {
                 return xg::solve(xg::tril(xg::inv(w)), xg::transpose(x)) * xg::logdet(w);
             },
             [&](const V& x) {
                 return xg::solve_triangular(xg::cholesky(w),
                                             xg::diag(xg::broadcast_to(x[0], {2})));
             }}) {
        save(xg::Input{"x", {xg::dynamic, 2}}, f);
    }
    using Rows = xg::Ragged<V>;
    using Sequential = std::function<V(const Rows&)>;
    for (const Sequential& f : std::initializer_list<Sequential>{
             [&](const Rows& x) {
                 return xg::seq::max(xg::seq::reverse(x)) + xg::seq::last(x) + xg::seq::first(x);
             },
             [&](const Rows& x) {
                 return xg::seq::sum(xg::seq::unpad(xg::seq::pad(x, 0), x.offsets()));
             },
             [&](const Rows& x) {
                 return xg::seq::mean(xg::seq::softmax(xg::seq::take(x, first)));
             },
             [&](const Rows& x) {
                 const V weights = xg::concat({w, w, w}, 1);
                 return xg::gru_reset_after(x, xg::seq::sum(x), weights, weights, weights[0],
                                            weights[1])
                     .values();
             }}) {
        save(xg::RaggedInput{"x", {xg::dynamic, 2}}, f);
    }
    xg::optim::Adam<float> opt({w});
    w.set_grad(1);
    opt.step();
    xg::save(folder / "adam", opt);
}
