#include "reference/values.hpp"
#include "support/expect.hpp"

#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xview.hpp>
#endif

#include <sstream>

using namespace test;

TEST_CASE("Tensors are built from values and from factories") {
    const xg::Tensor<float> t({2, 3}, {1, 2, 3, 4, 5, 6});
    CHECK((t.shape() == xg::Shape{2, 3} && t.shape(-1) == 3 && t.rank() == 2 && t.size() == 6));
    CHECK((t(1, 0) == 4 && t(-1, -1) == 6 && t[1][2].item() == 6));
    CHECK(xg::Tensor<double>(2.5).shape() == xg::Shape{});
    CHECK(xg::Tensor<double>().shape() == xg::Shape{0});
    CHECK_VALUES(xg::full<float>({2}, 1.5), {1.5, 1.5});
    CHECK_VALUES(xg::arange<double>(3), {0, 1, 2});
    CHECK_VALUES(xg::eye<float>(2), {1, 0, 0, 1});
    CHECK_VALUES(xg::zeros_like(t[0] * 2), {0, 0, 0});
    CHECK_VALUES(xg::ones_like(leaf({3, 4})), {1, 1});
    CHECK_VALUES(t.to<xg::Cpu>()[0], {1, 2, 3});
}

TEST_CASE("bad sizes and indices are refused") {
    xg::Tensor<float> t({2, 2}, {1, 2, 3, 4});
    std::vector<float> three(3);
    CHECK_ERROR(ShapeError, "shape [2, 2] needs 4 values, got 3", xg::Tensor<float>({2, 2}, three));
    CHECK_ERROR(ShapeError, "zeros: extents must not be negative", xg::zeros<float>({2, -1}));
    CHECK_ERROR(ShapeError, "overflows", xg::zeros<float>({1LL << 32, 1LL << 32}));
    CHECK_ERROR(ShapeError, "overflows", xg::zeros<double>({1LL << 61}));
    CHECK_ERROR(ShapeError, "overflows", xg::ones<double>({SIZE_MAX}));
    CHECK_ERROR(ShapeError, "overflows", xg::zeros<float>({0, 1LL << 40, 1LL << 40}));
    CHECK_ERROR(ShapeError, "overflows",
                xg::broadcast_to(t[0][0], {1LL << 40, 1}) + xg::broadcast_to(t[0][0], {1LL << 40}));
    CHECK_ERROR(ShapeError, "item: needs one element, got shape [2, 2]", t.item());
    CHECK_ERROR(ShapeError, "copy_to: the span must hold 4", t.copy_to(three));
    CHECK_ERROR(ShapeError, "null pointer", xg::borrow(static_cast<float*>(nullptr), {2}));
    CHECK_ERROR(IndexError, "index 2 is out of range for axis 1 of size 2", t(0, 2));
    CHECK_ERROR(IndexError, "needs 2 indices, got 1", t(0));
    CHECK_ERROR(IndexError, "set: index -3", t.set({-3, 0}, 9));
    CHECK_ERROR(IndexError, "axis 2", t.shape(2));
    CHECK_ERROR(ShapeError, "add: shapes [2, 2] and [3] do not broadcast",
                t += vec<float>({1, 2, 3}));
    CHECK_ERROR(ShapeError, "in place must be [2, 2], got [3, 2, 2]",
                t += xg::ones<float>({3, 1, 1}));
    CHECK_VALUES(t, {1, 2, 3, 4});
}

TEST_CASE("a write is seen by no other holder") {
    xg::Tensor<double> t = vec({1, 2});
    const xg::Tensor<double> copy = t;
    const xg::Tensor<double> view = t[0];
    const auto expression = t * 10;
    const auto adaptor = t.xt();
    t.set({0}, 5);
    t += 1;
    t.mutable_data()[1] = 7;
    CHECK_VALUES(t, {6, 7});
    CHECK_VALUES(copy, {1, 2});
    CHECK_VALUES(view, {1});
    CHECK_VALUES(expression, {10, 20});
    CHECK(adaptor(0) == 1);

    xg::Tensor<double> repeated = xg::broadcast_to(copy, {2, 2});
    repeated.set({1, 0}, 9);
    CHECK_VALUES(repeated, {1, 2, 9, 2});
}

TEST_CASE("an unshared Tensor is written in place") {
    xg::Tensor<double> t = xg::arange<double>(1001);
    const double* memory = t.mutable_data().data();
    t += t;
    t *= 3;
    t -= xg::ones_like(t) * 2;
    t /= 2;
    CHECK(t.xt().data() == memory);
    CHECK((t(0) == -1 && t(1000) == 2999));
}

TEST_CASE("assignment to an operand") {
    xg::Tensor<double> m({2, 2}, {1, 2, 3, 4});
    m = xg::transpose(m);
    CHECK_VALUES(m, {1, 3, 2, 4});
    m = xg::transpose(m) + 10 * m;
    CHECK_VALUES(m, {11, 32, 23, 44});

    xg::Tensor<double> big = xg::reshape(xg::arange<double>(2500), {50, 50}) + 0;
    big -= xg::transpose(big);
    CHECK((big(0, 49) == 49 - 2450 && big(49, 0) == 2450 - 49));
}

TEST_CASE("xtensor expressions of any layout and type convert") {
    const xt::xarray<int, xt::layout_type::column_major> ints{{1, 2, 3}, {4, 5, 6}};
    const xt::xtensor<double, 2, xt::layout_type::column_major> doubles = ints;
    CHECK_VALUES(xg::Tensor<float>(ints), {1, 2, 3, 4, 5, 6});
    CHECK_VALUES(xg::Tensor<double>(doubles), {1, 2, 3, 4, 5, 6});
    CHECK_VALUES(xg::Tensor<double>(xt::view(doubles, 1, xt::range(2, 0, -1))), {6, 5});
    CHECK_VALUES(xg::Tensor<double>(xt::transpose(doubles) > 2), {0, 1, 0, 1, 1, 1});
    CHECK_VALUES(xg::Indices(xt::sum(ints)), {21});
    CHECK(xg::Tensor<float>(xt::zeros<float>({0, 3})).shape() == xg::Shape{0, 3});
}

TEST_CASE("xtensor arrays are operands, and are copied when captured") {
    xt::xarray<double> data{5, 7};
    const xg::Var<double> a = leaf({1, 2});
    const auto expression = a * data + data * a - (data + 1) / a;
    data.fill(0);
    CHECK_VALUES(xg::backward(xg::sum(expression)), {28});
    CHECK_VALUES(a.grad(), {16, 16});

    const xt::xtensor<int, 2> counts{{1, 2}, {3, 4}};
    CHECK_VALUES(xg::matmul(counts, leaf<float>({1, 10})), {21, 43});
    CHECK_VALUES(xg::sum(xg::square(counts), 0), {10, 20});
    CHECK_VALUES(xg::Var<float>(counts * 2), {2, 4, 6, 8});
}

TEST_CASE("borrow copies nothing and writes nothing") {
    xt::xtensor<double, 2> host{{1, 2, 3}, {4, 5, 6}};
    xg::Tensor<double> t = xg::borrow(host);
    CHECK(t.xt().data() == host.data());
    t += 1;
    CHECK_VALUES(t, {2, 3, 4, 5, 6, 7});
    CHECK_VALUES(xg::borrow(host.data(), {3, 2}, xg::col_major), {1, 4, 2, 5, 3, 6});
    CHECK_VALUES(xg::borrow(xt::view(host, xt::all(), 1)), {2, 5});

    const xg::Var<double> w(xg::borrow(host));
    xg::optim::Sgd<double> opt({w}, {.lr = 1});
    xg::backward(xg::sum(w));
    opt.step();
    CHECK_VALUES(w, {0, 1, 2, 3, 4, 5});
    CHECK((host == xt::xtensor<double, 2>{{1, 2, 3}, {4, 5, 6}}));

    xg::transpose(xg::borrow(host)).copy_to({host.data(), host.size()});
    CHECK((host == xt::xtensor<double, 2>{{1, 4, 2}, {5, 3, 6}}));
}

TEST_CASE("xt() shares ownership of any view") {
    const auto make = [] { return xg::reshape(xg::arange<double>(6), {2, 3}); };
    const auto transposed = xg::transpose(make()).xt();
    const auto flipped = xg::flip(make(), 1).xt();
    const auto repeated = xg::broadcast_to(make()[1], {2, 3}).xt();
    const xg::Tensor<double> reuses_freed_memory = make() * 0;
    CHECK((xt::xarray<double>(transposed) == xt::xarray<double>{{0, 3}, {1, 4}, {2, 5}}));
    CHECK((xt::xarray<double>(flipped + 1) == xt::xarray<double>{{3, 2, 1}, {6, 5, 4}}));
    CHECK(xt::sum(repeated)() == 24);
    CHECK_VALUES(xg::Tensor<double>(flipped), {2, 1, 0, 5, 4, 3});
}

TEST_CASE("arrays print") {
    std::ostringstream text;
    const xg::Var<double> x = leaf({1, 2});
    text << xg::Indices({2}, {3, 4}) << x << xg::sum(x) << x.shape() << xg::flip(x, 0);
    CHECK(text.str() == "{3, 4}{ 1.,  2.}3[2]{ 2.,  1.}");
}

TEST_CASE("Rng gives the published generator's numbers") {
    xg::Rng rng(42);  // reference/make_values.py computes these with Python's integers
    CHECK(rng() == reference::rng_42[0]);
    CHECK(rng() == reference::rng_42[1]);
    CHECK(rng() == reference::rng_42[2]);
}

TEST_CASE("random factories have their distributions") {
    xg::Rng rng(1);
    const xg::Tensor<float> u = xg::uniform<float>({100000}, -1, 3, rng);
    CHECK((xg::min(u).item() >= -1 && xg::max(u).item() < 3));
    CHECK_NEAR(xg::stack({xg::mean(u), xg::var(u)}), 0.02, {1, 4.0 / 3});

    const xg::Tensor<float> n = xg::normal<float>({100001}, 5, 2, rng);
    CHECK_NEAR(xg::stack({xg::mean(n), xg::stddev(n), xg::mean(xg::abs(n - 5) < 2)}), 0.01,
               {5, 2, 0.6827});
    CHECK_NEAR(xg::max(xg::glorot_uniform<float>({100, 50}, rng)), 0.005, {0.2});

    std::vector<int> firsts(3);
    for (int i = 0; i < 3000; ++i) {
        const xg::Indices order = xg::permutation(3, rng);
        REQUIRE(std::ranges::is_permutation(order.to_vector(), Dims{0, 1, 2}));
        ++firsts[order(0)];
    }
    CHECK(std::ranges::min(firsts) > 900);
    CHECK_ERROR(NumericError, "uniform: needs finite lo <= hi", xg::uniform<float>({1}, 1, 0, rng));
    CHECK_ERROR(NumericError, "normal: needs", xg::normal<float>({1}, 0, -1, rng));
    CHECK_ERROR(ShapeError, "glorot_uniform: shape must be", xg::glorot_uniform<float>({3}, rng));
}

TEST_CASE("State holds numbers, strings and vectors") {
    xg::State state;
    state.set("scale", 2.5)
        .set("axis", 300)
        .set("mode", "same")
        .set("dims", std::vector<int>{1, 2})
        .set("on", true);
    CHECK((state.get<double>("scale") == 2.5 && state.get<double>("axis") == 300 &&
           state.get<bool>("on")));
    CHECK(state.get<std::string>("mode") == "same");
    CHECK(state.get<std::vector<std::size_t>>("dims") == std::vector<std::size_t>{1, 2});
    CHECK_ERROR(FormatError, "no entry 'shift'", state.get<double>("shift"));
    CHECK_ERROR(FormatError, "'scale' holds another kind", state.get<int>("scale"));
    CHECK_ERROR(FormatError, "'axis' is out of range", state.get<std::int8_t>("axis"));
}
