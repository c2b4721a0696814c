// concat, stack, with_slice, take and index_add.
#include "support/expect_op.hpp"

using namespace test;

TEST_CASE("concat") {
    std::size_t axis = 0;
    const Subject subject = subject_of<2>(
        [&](const auto& a, const auto& b) { return xg::concat({a * 2, b, a}, axis); });
    const Reference reference = [&](const Inputs& x) {
        const std::int64_t first = x[0].shape[axis];
        const std::int64_t second = first + x[1].shape[axis];
        return tabulate(with(x[0].shape, axis, second + first), [&](const Dims& i) {
            if (i[axis] < first) {
                return 2 * x[0](i);
            }
            return i[axis] < second ? x[1](with(i, axis, i[axis] - first))
                                    : x[0](with(i, axis, i[axis] - second));
        });
    };
    expect_subject(subject, reference, {{{17}, {513}}, {{2, 3}, {0, 3}}, {{2, 3, 4}, {1, 3, 4}}},
                   {});
    axis = 1;
    expect_subject(subject, reference,
                   {{{3, 17}, {3, 1}}, {{301, 2}, {301, 3}}, {{2, 3, 4}, {2, 1, 4}}}, {});
}

TEST_CASE("stack") {
    expect_op<2>([](const auto& a, const auto& b) { return xg::stack({a, b}, -1); },
                 [](const Inputs& x) {
                     Dims shape = x[0].shape;
                     shape.push_back(2);
                     return tabulate(shape, [&](const Dims& i) {
                         return x[i.back()]({i.begin(), i.end() - 1});
                     });
                 },
                 {{{}, {}}, {{17}, {17}}, {{513}, {513}}, {{2, 3}, {2, 3}}});
}

TEST_CASE("concat and stack take vectors and Indices") {
    const xg::Var<double> x = leaf({1, 2, 3});
    const std::vector<xg::Var<double>> parts{x[2], x[0], x[2]};
    CHECK_VALUES(xg::backward(xg::stack(parts, 0), vec({1, 2, 4})), {3, 1, 3});
    CHECK_VALUES(x.grad(), {2, 0, 5});

    const xg::Indices labels({2}, {7, 8});
    CHECK_VALUES(xg::concat({labels, xg::flip(labels, 0)}, 0), {7, 8, 8, 7});
    CHECK_VALUES(xg::stack(std::array{labels, labels}, 1), {7, 7, 8, 8});
    const auto named = {labels, labels};
    CHECK_VALUES(xg::concat(named), {7, 8, 7, 8});
    CHECK_VALUES(xg::take(labels, xg::Indices({3}, {1, 1, 0}), 0), {8, 8, 7});
    CHECK_VALUES(xg::with_slice(labels, 0, 1, xg::none, 5), {7, 5});

    CHECK_ERROR(ShapeError, "concat: needs at least one",
                xg::concat(std::vector<xg::Tensor<double>>{}, 0));
    CHECK_ERROR(ShapeError, "stack: array 1 must be [3], got [2]", xg::stack({x, vec({1, 2})}, 0));
    CHECK_ERROR(ShapeError, "concat: array 1 must be [3, 2], got [3, 3]",
                xg::concat({xg::eye<double>(2), xg::eye<double>(3)}, 0));
    CHECK_ERROR(IndexError, "concat: axis 1", xg::concat({x, x}, 1));
}

TEST_CASE("with_slice") {
    expect_op<2>(
        [](const auto& x, const auto& values) { return xg::with_slice(x, 1, 1, -1, values); },
        [](const Inputs& x) {
            return tabulate(x[0].shape, [&](const Dims& i) {
                return i[1] >= 1 && i[1] < x[0].shape[1] - 1 ? x[1](with(i, 1, i[1] - 1)) : x[0](i);
            });
        },
        {{{3, 19}, {3, 17}}, {{2, 515}, {513}}, {{2, 4, 3}, {}}, {{2, 2}, {2, 0}}});
    CHECK_ERROR(ShapeError, "with_slice: values must broadcast to [2], got [3]",
                xg::with_slice(vec({1, 2, 3}), 0, 0, 2, vec({1, 2, 3})));
}

TEST_CASE("take") {
    const Dims rows{2, 0, 2, 1};
    const xg::Indices indices({2, 2}, rows);
    expect_op<1>([&](const auto& x) { return xg::take(x, indices, -2); },
                 [&](const Inputs& x) {
                     return tabulate({x[0].shape[0], 2, 2, x[0].shape[2]}, [&](const Dims& i) {
                         return x[0]({i[0], rows[2 * i[1] + i[2]], i[3]});
                     });
                 },
                 {{{1, 3, 1}}, {{2, 4, 17}}, {{1, 3, 513}}, {{0, 3, 2}}});
    CHECK_ERROR(IndexError, "take: indices must be in [0, 2), got 2 at position 0",
                xg::take(vec({1, 2}), indices, 0));
    CHECK_ERROR(IndexError, "got -1 at position 1",
                xg::take(vec({1, 2}), xg::Indices({2}, {0, -1}), 0));
}

TEST_CASE("index_add") {
    const Dims columns{2, 0, 2};
    const xg::Indices indices({3}, columns);
    expect_op<2>(
        [&](const auto& x, const auto& values) { return xg::index_add(x, indices, values, 1); },
        [&](const Inputs& x) {
            Plain y = x[0];
            for_each_index(with(y.shape, 1, 3), [&](const Dims& i) {
                y.values[y.position(with(i, 1, columns[i[1]]))] += x[1](i);
            });
            return y;
        },
        {{{2, 4}, {2, 3}}, {{2, 3, 17}, {3, 17}}, {{1, 3, 513}, {}}});
    CHECK_ERROR(IndexError, "index_add: indices must be in [0, 2)",
                xg::index_add(vec({1, 2}), indices, 1, 0));
    CHECK_ERROR(ShapeError, "index_add: values must broadcast to [3]",
                xg::index_add(vec({1, 2, 3}), indices, vec({1, 2}), 0));
}
