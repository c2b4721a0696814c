// Arrays of more than 2^31 elements, in pages that are never touched unless they are written.
#include "support/expect.hpp"
#include "support/system.hpp"

using namespace test;

TEST_CASE("an array of more than 2^31 elements works, and what BLAS cannot take is refused",
          "[slow]") {
    constexpr std::int64_t size = (std::int64_t{1} << 31) + 1024;
    const Pages memory(size * sizeof(float));
    float* const elements = memory.end<float>() - size;
    elements[1] = 2;
    elements[size - 1] = 5;
    const xg::Tensor<float> x = xg::borrow(elements, {size});
    const xg::Tensor<float> rows = xg::reshape(x, {-1, 1024});
    const xg::Var<float> scale(3);
    CHECK((x.size() == size && x(size - 1) == 5 && rows(-1, -1) == 5));
    CHECK_VALUES(xg::backward(xg::sum(scale * x + 0)), {21});
    CHECK_VALUES(scale.grad(), {7});
    CHECK_VALUES(xg::take(x, xg::Indices({2}, {size - 1, 1}), 0), {5, 2});
    CHECK_VALUES(xg::slice(x, 0, xg::none, xg::none, 2 - size), {5, 2});
    CHECK_VALUES(xg::matmul(xg::slice(rows, 0, -2, xg::none), xg::ones<float>({1024})), {0, 5});
    CHECK_ERROR(ShapeError, "matmul: BLAS takes extents below 2^31", xg::dot(x, x));
}
