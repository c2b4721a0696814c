// Long sums of floats keep their accuracy. XGRAD_TEST_TERMS says how long they are.
#include "same.hpp"

#include <cstdlib>

using namespace test;

namespace {

/// Added one after the other, this many tenths are off by 1e-4.
std::int64_t term_count() {
    const char* chosen = std::getenv("XGRAD_TEST_TERMS");
    return chosen != nullptr ? std::stoll(chosen) : 30001;
}

xg::Tensor<float, xg::Cuda> tenths(const xg::Shape& shape) {
    return xg::full<float, xg::Cuda>(shape, 0.1F);
}

}  // namespace

TEST_CASE("cuda: long sums in statements") {
    const std::int64_t n = term_count();
    const double total = 0.1 * static_cast<double>(n);
    CHECK_NEAR(xg::sum(tenths({n})), 2e-7, {total});
    const xg::Var<float, xg::Cuda> w(tenths({2}));
    xg::backward(w * tenths({n, 2}), xg::ones<float, xg::Cuda>({n, 2}));
    CHECK_NEAR(w.grad(), 2e-7, {total, total});

    // Each thread starts with a term beside which the next ones would be lost.
    xg::Tensor<float> column = xg::ones<float>({8, 256});
    std::fill_n(column.mutable_data().begin(), 256, 0x1p24F);
    CHECK(values_of(xg::sum(column.to<xg::Cuda>(), 0))[0] == 0x1p24F + 8);
    CHECK_VALUES(xg::sum(vec<float>({1, inf, 1}).to<xg::Cuda>()), {inf});
}

TEST_CASE("cuda: long sums in gathers") {
    const std::int64_t n = term_count();
    const double total = 0.1 * static_cast<double>(n);
    const auto ones = xg::ones<std::int64_t, xg::Cuda>({n});
    for (const std::int64_t rows : {std::int64_t{2}, n + 1}) {
        const xg::Var<float, xg::Cuda> w(tenths({rows}));
        xg::backward(xg::take(w, ones, 0), tenths({n}));
        CHECK_NEAR(xg::slice(w.grad(), 0, 0, 2), 1e-6, {0, total});
        CHECK_NEAR(xg::index_add(w, ones, tenths({n}), 0)[1], 1e-6, {total + 0.1});
    }
    const xg::Var<float, xg::Cuda> x(tenths({3}));
    const auto taken = xg::seq::take(xg::Ragged(x, xg::Offsets({0, 2, 3})), ones.to<xg::Cpu>());
    xg::backward(taken.values(), tenths({n}));
    CHECK_NEAR(x.grad(), 1e-6, {0, 0, total});
    const xg::Ragged gap(x, xg::Offsets({0, 3, 3}));
    xg::backward(xg::seq::take(gap, xg::ones<std::int64_t>({40})).values(), tenths({0}));
    CHECK_NEAR(x.grad(), 1e-6, {0, 0, total});
}

TEST_CASE("cuda: long sums in products") {
    const std::int64_t n = term_count();
    const double total = 0.1 * static_cast<double>(n);
    CHECK_NEAR(xg::dot(tenths({n}), xg::ones<float, xg::Cuda>({n})), 1e-5, {total});
    const xg::Var<float, xg::Cuda> w(tenths({2, 2}));
    xg::backward(xg::matmul(xg::ones<float, xg::Cuda>({n, 2}), w), tenths({n, 2}));
    CHECK_NEAR(w.grad(), 1e-5, {total, total, total, total});

    // From 2^20 results on, the pieces are longer. Sums of small whole numbers are exact.
    const std::int64_t side = n > 1'000'000 ? 1024 : 2;
    xg::Rng rng;
    const auto a =
        xg::cast<float>(xg::cast<std::int64_t>(xg::uniform<float>({side, 4099}, 0, 4, rng)));
    const auto copy = a.to<xg::Cuda>();
    CHECK((values_of(xg::linear(copy, copy)) == values_of(xg::linear(a, a))));
}

TEST_CASE("cuda: the paths of long sums agree with the CPU") {
    expect_same(
        [](const auto& x) { return xg::matmul(x[0], x[1]); },
        {{{3, 4097}, {4097, 2}}, {{4352}, {4352, 3}}, {{3, 4400}, {4400}}, {{4400, 2}, {2, 3}}});
    std::vector<std::int64_t> chosen(80);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
        chosen[i] = static_cast<std::int64_t>(i * i % 4);
    }
    chosen[7] = 3;
    expect_same([&](const auto& x) { return xg::take(x[0], indices_like(x[0], chosen), 1); },
                {{{2, 5, 3}}, {{2, 90, 3}}});
    expect_same(
        [&](const auto& x) {
            const xg::Ragged s(x[0], xg::Offsets({0, 2, 5, 5, 9}));
            return xg::seq::take(s, xg::Indices({chosen.size()}, chosen)).values();
        },
        {{{9, 3}}});
    for (const int rows : {5, 90}) {
        chosen[9] = rows;
        const auto table = tenths({rows});
        CHECK_ERROR(IndexError, "at position 9",
                    xg::index_add(table, indices_like(table, chosen), 1, 0).to_vector());
    }
}
