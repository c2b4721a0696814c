// Passes over arrays that are not row-major run in another order, with the same results.
#include "support/expect.hpp"

using namespace test;

namespace {

/// The same elements, whose axes lie in memory in the order given.
xg::Var<double> stored_as(const xg::Tensor<double>& x, const Dims& order) {
    Dims back(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) {
        back[order[i]] = static_cast<std::int64_t>(i);
    }
    const xg::Tensor<double> turned = xg::transpose(x, {order[0], order[1], order[2]});
    return xg::transpose(xg::Var<double>(turned.shape(), turned.to_vector()),
                         {back[0], back[1], back[2]});
}

}  // namespace

TEST_CASE("results and gradients do not depend on how operands lie in memory", "[slow]") {
    const std::vector<Dims> orders{{0, 1, 2}, {0, 2, 1}, {2, 1, 0}, {1, 2, 0}};
    // Strips with and without columns left over, short axes, and enough for several threads.
    for (const Dims& dims :
         {Dims{1, 70, 101}, Dims{2, 96, 64}, Dims{700, 3, 2}, Dims{3, 2, 900}, Dims{2, 210, 333}}) {
        const xg::Shape shape{dims[0], dims[1], dims[2]};
        const xg::Tensor<double> seed = wave(3, shape);
        const auto results = [&](const Dims& first, const Dims& second) {
            const xg::Var<double> a = stored_as(wave(1, shape), first);
            const xg::Var<double> b = stored_as(wave(2, shape), second);
            const xg::Var<double> row(wave(4, {dims[2]}));
            const xg::Var<double> y = a * xg::flip(b, 1) + row;
            const xg::Var<double> loss = xg::sum(y * seed) + xg::sum(xg::sum(a * b, 1) * row) +
                                         xg::sum(xg::max(a, 2)) + xg::sum(b * b);
            // Whole operands, and then the leaves that they are views of.
            const auto [da, db, drow] = xg::grad(loss, a, b, row);
            return std::vector{values_of(y), values_of(loss), values_of(da), values_of(db),
                               values_of(drow)};
        };
        const std::vector<Values> want = results(orders[0], orders[0]);
        for (std::size_t pair = 1; pair < orders.size() * orders.size(); pair += 2) {
            CAPTURE(dims, pair);
            const auto got =
                results(orders[pair / orders.size()], orders[pair * 3 / 2 % orders.size()]);
            for (std::size_t i = 0; i < want.size(); ++i) {
                CHECK(difference(got[i], want[i], 1e-11, 1) == "");
            }
        }
    }
}

TEST_CASE("a transposed leaf gets its gradient in its own order") {
    for (const std::int64_t columns : {3, 64, 101}) {
        const std::int64_t rows = 20000 / columns;
        const xg::Var<double> x(wave(1, {rows, columns}));
        const xg::Tensor<double> weights = wave(2, {columns, rows});
        xg::backward(xg::sum(xg::transpose(x)));
        CHECK(values_of(x.grad()) == Values(x.size(), 1));
        x.zero_grad();
        xg::backward(xg::sum(xg::transpose(x) * weights));
        CHECK(values_of(x.grad()) == values_of(xg::transpose(weights)));
        x.zero_grad();
        xg::backward(xg::sum(x * xg::transpose(weights)));
        CHECK(values_of(x.grad()) == values_of(xg::transpose(weights)));
    }
}
