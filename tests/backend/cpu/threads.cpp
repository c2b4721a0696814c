// Products, the GRU and the optimisers on several threads, and inside a host's parallel region.
#include "support/expect.hpp"

using namespace test;

namespace {

Values on_threads(int threads, const std::function<xg::Tensor<double>()>& f) {
    const Threads guard(threads);
    return values_of(f());
}

xg::Tensor<double> flat(std::vector<xg::Tensor<double>> parts) {
    for (xg::Tensor<double>& part : parts) {
        part = xg::reshape(part, {-1});
    }
    return xg::concat(parts, 0);
}

}  // namespace

TEST_CASE("products of every layout are right on any number of threads", "[slow]") {
    for (const auto& [m, n, k] : {std::array{517, 101, 131}, {67, 403, 301}, {5, 4001, 200}}) {
        for (int layout = 0; layout < 4; ++layout) {
            const auto a = layout % 2 == 0 ? wave(1, {m, k}) : xg::transpose(wave(1, {k, m}));
            const auto b = layout / 2 == 0 ? wave(2, {k, n}) : xg::transpose(wave(2, {n, k}));
            const Values want = values_of(xg::sum(xg::expand_dims(a, 2) * b, 1));
            for (const int threads : {1, 3}) {
                CHECK(difference(on_threads(threads, [&] { return xg::matmul(a, b); }), want, 1e-12,
                                 1) == "");
            }
        }
    }
}

TEST_CASE("a GRU's threads give the results of one, and repeat bit for bit", "[slow]") {
    xg::Rng rng(1);
    const xg::nn::Gru<double> rnn(21, 70, rng, {.bidirectional = true});
    std::vector<int> lengths(23);
    std::generate(lengths.begin(), lengths.end(), [i = 0]() mutable { return i++ * 7 % 50; });
    const auto offsets = xg::Offsets::from_lengths(lengths);
    const xg::Var<double> x(wave(1, {offsets.rows(), 21}));
    const xg::Var<double> h0(wave(2, {2, 23, 70}));
    xg::Parameters<double> leaves{x, h0};
    leaves.add("rnn", rnn.parameters());
    const auto run = [&] {
        leaves.zero_grad();
        const auto [y, h] = rnn(xg::Ragged(x, offsets), h0);
        std::vector<xg::Tensor<double>> results{y.values().value(), h.value()};
        xg::backward(xg::sum(xg::square(y.values())) + xg::sum(h * h0));
        for (const auto& [name, var] : leaves) {
            results.push_back(var.grad());
        }
        return flat(results);
    };
    const Values alone = on_threads(1, run);
    const Values shared = on_threads(3, run);
    CHECK(difference(shared, alone, 1e-11, 1) == "");
    CHECK(difference(on_threads(3, run), shared, 0) == "");
#ifdef _OPENMP
    CHECK(difference(shared, alone, 0) != "");  // the biases' sums were split
#endif
}

TEST_CASE("an optimiser's threads give the bits of one") {
    const auto run = [] {
        const xg::Var<double> w(wave(1, {200003}));
        xg::optim::Adam<double> opt({w});
        w.set_grad(wave(2, w.shape()));
        opt.step();
        return w.value();
    };
    CHECK(difference(on_threads(3, run), on_threads(1, run), 0) == "");
}

#ifdef _OPENMP
TEST_CASE("inside a host's parallel region, xgrad starts no threads") {
    const xg::Tensor<double> x = wave(1, {1000003});
    const auto total = [&]() -> xg::Tensor<double> { return xg::sum(xg::sin(x) * 1e3 + 0.1); };
    const Values alone = on_threads(1, total);
    const Threads guard(3);
    omp_set_max_active_levels(2);
    std::array<Values, 2> results;
    std::array<std::string, 2> reports;
#pragma omp parallel for num_threads(2)
    for (std::size_t i = 0; i < 2; ++i) {
        results[i] = values_of(total());
        reports[i] = xg::build_info();
    }
    CHECK((results[0] == alone && results[1] == alone));
    CHECK(reports[1].find("threads: 1 ") != std::string::npos);
}
#endif
