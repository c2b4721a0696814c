// Checks an op of one's own against `linear`, saves a model that uses it, and loads that twice.
#include "times.hpp"

#include <xgrad/xgrad.hpp>

#include <iostream>

namespace {

using Var = xg::Var<float>;

/// The right value, and a gradient that is counted twice.
struct WrongTimes : Times {
    void backward(const xg::Backward<float>& c) const override {
        Times::backward(c);
        Times::backward(c);
    }
};

/// Compares y, computed from x and w, with `linear` in value and in both gradients.
bool matches_linear(const char* title, const Var& y, const Var& x, const Var& w) {
    const Var want = xg::linear(x, w);
    const auto [dx, dw] = xg::vjp(y, xg::ones_like(y), x, w);
    const auto [want_dx, want_dw] = xg::vjp(want, xg::ones_like(want), x, w);
    const auto close = [](const auto& a, const auto& b) { return xg::allclose(a, b, 1e-3, 1e-6); };
    const bool same = close(y, want) && close(dx, want_dx) && close(dw, want_dw);
    std::cout << title << (same ? ": matches linear\n" : ": differs from linear\n");
    return same;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) {
        std::cerr << "usage: user_op PLUGIN FILE_TO_WRITE\n";
        return 2;
    }
    xg::Rng rng(1);
    const Var w(xg::glorot_uniform<float>({15, 10}, rng));
    const Var x(xg::normal<float>({3, 10}, 0, 1, rng));
    const auto model = [&](const Var& batch) {
        return xg::apply(std::make_shared<Times>(), w, batch);
    };
    bool right = matches_linear("the op", model(x), x, w);

    xg::Parameters<float> params;
    params.add("w", w);
    const auto traced = xg::trace_function<float>(model, params, xg::Input{"x", {xg::dynamic, 10}});
    std::cout << traced;
    traced.save(argv[2]);

    const auto reloaded_matches = [&](const char* title, const xg::Registry<float>& ops) {
        const auto loaded = xg::Function<float>::load(argv[2], ops);
        return matches_linear(title, loaded(x), x, loaded.parameters()["w"]) &&
               xg::allclose(loaded.parameters()["w"], w, 0, 0);
    };
    xg::Registry<float> from_plugin;
    from_plugin.load_plugin(argv[1]);
    right = reloaded_matches("loaded through the plug-in", from_plugin) && right;

    xg::Registry<float> from_callback;
    from_callback.add("times",
                      [](const xg::State& state) { return std::make_shared<Times>(state); });
    right = reloaded_matches("loaded through a callback", from_callback) && right;

    const Var wrong = xg::apply(std::make_shared<WrongTimes>(), w, x);
    right = !matches_linear("an op that is wrong on purpose", wrong, x, w) && right;
    return right ? 0 : 1;
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
