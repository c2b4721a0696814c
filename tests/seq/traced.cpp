// Sequences in saved functions, whose batch size and lengths may change.
#include "support/expect.hpp"

using namespace test;

TEST_CASE("a saved function takes any number of sequences, of any lengths") {
    xg::Rng rng;
    const xg::nn::Embedding<double> embedding(6, 3, rng);
    const xg::nn::Gru<double> rnn(3, 4, rng, {.layers = 2, .bidirectional = true});
    xg::Parameters<double> params = rnn.parameters();
    params.add("embedding", embedding.parameters());
    const auto model = [&](const xg::Ragged<xg::Indices>& ids, const xg::Ragged<xg::Var<double>>& x,
                           const xg::Indices& chosen) {
        namespace seq = xg::seq;
        const auto [y, h] = rnn(
            seq::take(x.with_values(embedding(ids).values() * seq::reverse(x).values()), chosen));
        const xg::Var<double> pooled = seq::max(y) + seq::sum(seq::softmax(y)) +
                                       seq::first(y) * seq::last(seq::log_softmax(y)) + xg::sum(h);
        const auto again = seq::unpad(rnn(xg::slice(seq::pad(y, 0), 2, 0, 3)).y, y.offsets());
        return y.with_values(again.values() -
                             seq::expand(seq::mean(y) + pooled, y.offsets()).values());
    };
    const auto f = xg::Function<double>::load(
        xg::trace_function<double>(model, params, xg::RaggedIndexInput{"ids"},
                                   xg::RaggedInput{"x", {xg::dynamic, 3}},
                                   xg::IndexInput{"chosen", {3}})
            .to_bytes());
    CHECK(f.output_shape() == xg::Shape{xg::dynamic, 8});
    CHECK(f.output_shape({{2}, {2, 3}, {3}}) == xg::Shape{xg::dynamic, 8});
    CHECK(f.arguments().at(1).is_ragged);

    const xg::Indices chosen({3}, {1, 0, 1});
    for (const auto& offsets :
         {xg::Offsets({0, 0, 6}), xg::Offsets({0, 2, 3, 3, 5}), xg::Offsets({0, 0, 0})}) {
        const xg::Ragged ids(xg::permutation(offsets.rows(), rng), offsets);
        const xg::Ragged x(xg::Var<double>(wave(0, {offsets.rows(), 3})), offsets);
        const xg::Var<double> want = model(ids, x, chosen).values();
        const xg::Var<double> got = f({{"chosen", chosen}, {"x", x}, {"ids", ids}});
        const auto [want_x, want_w] = xg::grad(xg::sum(want), x.values(), params[1]);
        const auto [got_x, got_w] = xg::grad(xg::sum(got), x.values(), f.parameters()[1]);
        CHECK(xg::allclose(got, want, 1e-12, 1e-12));
        CHECK(xg::allclose(got_x, want_x, 1e-12, 1e-12));
        CHECK(xg::allclose(got_w, want_w, 1e-12, 1e-12));
        CHECK_ERROR(ShapeError, "x must be a Ragged", f(ids, x.values(), chosen));
    }
}

TEST_CASE("tracing refuses what depends on lengths") {
    using Seqs = xg::Ragged<xg::Var<double>>;
    const auto trace = [](const std::function<xg::Var<double>(const Seqs&)>& f) {
        return xg::trace_function<double>(f, xg::RaggedInput{"x", {2}});
    };
    CHECK_ERROR(GraphError, "would bake it in", trace([](const Seqs& x) { return x[0]; }));
    CHECK_ERROR(GraphError, "differs",
                trace([](const Seqs& x) { return x.values() / x.offsets().longest(); }));
}
