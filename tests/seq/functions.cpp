// The ops within sequences.
#include "support/expect_op.hpp"

#include <cmath>

using namespace test;

namespace {

const Dims starts{0, 0, 3, 4, 4, 74, 76, 76};
constexpr std::int64_t sequences = 7;
constexpr std::int64_t all_rows = 76;

/// The values of one feature in a sequence.
Values column(const Plain& x, std::int64_t sequence, const Dims& index) {
    Values values;
    for (std::int64_t row = starts[sequence]; row < starts[sequence + 1]; ++row) {
        values.push_back(x(with(index, 0, row)));
    }
    return values;
}

std::int64_t sequence_of(std::int64_t row) {
    return std::upper_bound(starts.begin(), starts.end(), row) - starts.begin() - 1;
}

template <class F>
void expect_ragged(const F& f, const Reference& reference) {
    expect_op<1>([&](const auto& x) { return f(xg::Ragged(x, xg::Offsets(starts))); }, reference,
                 {{{all_rows}}, {{all_rows, 19}}, {{all_rows, 2, 3}}, {{all_rows, 0}}});
}

Reference per_sequence(double (*f)(const Values&)) {
    return [f](const Inputs& x) {
        return tabulate(with(x[0].shape, 0, sequences), [&](const Dims& i) {
            const Values values = column(x[0], i[0], i);
            return values.empty() ? 0 : f(values);
        });
    };
}

/// `f` of a feature's values in a row's sequence, and of the row's position there.
Reference per_row(double (*f)(const Values&, std::int64_t)) {
    return [f](const Inputs& x) {
        return tabulate(x[0].shape, [&](const Dims& i) {
            return f(column(x[0], sequence_of(i[0]), i), i[0] - starts[sequence_of(i[0])]);
        });
    };
}

double plain_softmax(const Values& values, std::int64_t at) {
    double sum = 0;
    for (const double value : values) {
        sum += std::exp(value);
    }
    return std::exp(values[at]) / sum;
}

}  // namespace

#define ROWS_OF(name) [](const auto& x) { return xg::name(x).values(); }

TEST_CASE("seq: reductions") {
    expect_ragged(OP(seq::sum), per_sequence(total));
    expect_ragged(OP(seq::mean), per_sequence([](const Values& v) {
                      return total(v) / static_cast<double>(v.size());
                  }));
    expect_ragged(OP(seq::max), per_sequence([](const Values& v) {
                      return *std::max_element(v.begin(), v.end());
                  }));
    expect_ragged(OP(seq::first), per_sequence([](const Values& v) { return v.front(); }));
    expect_ragged(OP(seq::last), per_sequence([](const Values& v) { return v.back(); }));
}

TEST_CASE("seq: softmax and reverse", "[slow]") {
    expect_ragged(ROWS_OF(seq::softmax), per_row(plain_softmax));
    expect_ragged(ROWS_OF(seq::log_softmax), per_row([](const Values& v, std::int64_t at) {
                      return std::log(plain_softmax(v, at));
                  }));
    expect_ragged(ROWS_OF(seq::reverse),
                  per_row([](const Values& v, std::int64_t at) { return v.rbegin()[at]; }));
}

TEST_CASE("seq: expand, pad, unpad and take") {
    const xg::Offsets offsets(starts);
    expect_op<1>([&](const auto& x) { return xg::seq::expand(x, offsets).values(); },
                 [](const Inputs& x) {
                     return tabulate(with(x[0].shape, 0, all_rows), [&](const Dims& i) {
                         return x[0](with(i, 0, sequence_of(i[0])));
                     });
                 },
                 {{{sequences}}, {{sequences, 19}}}, {{.step = 0x1p-10}});
    expect_op<2>([&](const auto& x,
                     const auto& filler) { return xg::seq::pad(xg::Ragged(x, offsets), filler); },
                 [](const Inputs& x) {
                     return tabulate({70, sequences, 3}, [&](const Dims& i) {
                         return starts[i[1]] + i[0] < starts[i[1] + 1]
                                    ? x[0]({starts[i[1]] + i[0], i[2]})
                                    : x[1]({});
                     });
                 },
                 {{{all_rows, 3}, {}}}, {{}, {.step = 0x1p-10}});
    expect_op<1>([&](const auto& x) { return xg::seq::unpad(x, offsets).values(); },
                 [](const Inputs& x) {
                     return tabulate({all_rows, 3}, [&](const Dims& i) {
                         return x[0]({i[0] - starts[sequence_of(i[0])], sequence_of(i[0]), i[1]});
                     });
                 },
                 {{{70, sequences, 3}}, {{72, sequences, 3}}});
    const xg::Indices chosen({4}, {5, 0, 1, 5});
    expect_ragged([&](const auto& x) { return xg::seq::take(x, chosen).values(); },
                  [](const Inputs& x) {
                      const Dims rows{74, 75, 0, 1, 2, 74, 75};
                      return tabulate(with(x[0].shape, 0, 7),
                                      [&](const Dims& i) { return x[0](with(i, 0, rows[i[0]])); });
                  });

    const xg::Ragged ids(xg::arange<std::int64_t>(3), xg::Offsets({0, 2, 2, 3}));
    CHECK((xg::seq::take(ids, xg::Indices({3}, {2, 1, 0})).offsets() == xg::Offsets({0, 1, 1, 3})));
    CHECK_VALUES(xg::seq::pad(ids, -1), {0, -1, 2, 1, -1, -1});
    CHECK_VALUES(xg::seq::last(ids), {1, 0, 2});
    CHECK_ERROR(IndexError, "[0, 3), got 3", xg::seq::take(ids, xg::Indices({1}, {3})));
    CHECK_ERROR(ShapeError, "per_sequence must be [3], got [2]",
                xg::seq::expand(vec({1, 2}), ids.offsets()));
    CHECK_ERROR(ShapeError, "[2 or more, 3, ...], got [1, 3]",
                xg::seq::unpad(xg::ones<double>({1, 3}), ids.offsets()));
}

TEST_CASE("seq: empty sequences, ties, infinities and long sums") {
    const xg::Var<double> x = leaf({2, 4, -9});
    const auto means = xg::seq::mean(xg::Ragged(x, xg::Offsets({0, 0, 2, 2, 3, 3})));
    xg::backward(xg::sum(means));
    CHECK_VALUES(means, {0, 3, 0, -9, 0});
    CHECK_VALUES(x.grad(), {0.5, 0.5, 1});

    const xg::Var<double> tied = leaf({4, -1, 4, qnan, 1});
    const auto peaks = xg::seq::max(xg::Ragged(tied, xg::Offsets({0, 3, 5})));
    xg::backward(peaks[0]);
    CHECK_VALUES(peaks, {4, qnan});
    CHECK_VALUES(tied.grad(), {0.5, 0, 0.5, 0, 0});
    CHECK_VALUES(
        xg::seq::softmax(xg::Ragged(vec({3e300, -inf, 3e300}), xg::Offsets({0, 3}))).values(),
        {0.5, 0, 0.5});

    const xg::Ragged<xg::Tensor<double>> nothing;
    CHECK(xg::seq::sum(nothing).shape() == xg::Shape{0});
    CHECK(xg::seq::pad(nothing).shape() == xg::Shape{0, 0});
    CHECK(xg::seq::log_softmax(nothing).values().size() == 0);
    CHECK_NEAR(
        xg::seq::sum(xg::Ragged(xg::full<float>({2000000, 1}, 0.1), xg::Offsets({0, 2000000}))),
        1e-6, {2e5});
}
