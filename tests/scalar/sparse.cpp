// Sparse Jacobians and Hessians, against dense ones from Duals.
#include "support/expect.hpp"

using namespace test;

namespace {

template <class T>
Values dense_of(const xg::SparseMatrix<T>& m) {
    Values dense(static_cast<std::size_t>(m.rows) * m.cols);
    for (int i = 0; i < m.rows; ++i) {
        for (int at = m.row_starts[i]; at < m.row_starts[i + 1]; ++at) {
            dense[i * m.cols + m.columns[at]] = m.values[at];
        }
    }
    return dense;
}

/// Each output is a product of sums of seeded inputs. Row 0 has them all, and input 0 is in every
/// row.
struct Scattered {
    std::uint64_t seed;

    void operator()(auto in, auto out) const {
        xg::Rng rng(seed);
        const auto some = [&](std::size_t count) {
            auto sum = in[rng() % in.size()];
            while (count-- > 0) {
                sum += 0.3 * in[rng() % in.size()];
            }
            return sum;
        };
        for (std::size_t i = 1; i < out.size(); ++i) {
            const auto first = some(rng() % 2);
            out[i] = first * sin(some(i % 7 == 0 ? 10 : 0)) + 0.1 * in[0] * in[i];
        }
        for (const auto& x : in) {
            out[0] += x;
        }
    }
};

const auto band = [](auto in, auto out) {
    for (std::size_t i = 1; i + 1 < in.size(); ++i) {
        out[i] = in[i] > 10 ? in[0] : in[i - 1] - 2 * in[i] * in[i] + in[i + 1];
    }
};

}  // namespace

TEMPLATE_TEST_CASE("sparse derivatives equal dense ones", "", float, double) {
    const std::size_t n = 44;
    const Scattered code{GENERATE(1U, 2U, 3U)};
    const auto g = [&](auto in) {
        std::vector<typename decltype(in)::value_type> out(n);
        code(in, std::span(out));
        return std::accumulate(out.begin(), out.end(), exp(out[7]));
    };
    const xg::Tensor<TestType> x = wave<TestType>(1, {n});
    Values jacobian(n * n);
    Values hessian(n * n);
    using D = xg::Dual<xg::Dual<double, n>>;
    for (std::size_t j = 0; j < n; ++j) {
        std::vector<D> in(n);
        std::vector<D> out(n);
        for (std::size_t k = 0; k < n; ++k) {
            in[k] = {xg::Dual<double, n>::variable(x(k), k), {k == j ? 1 : 0}};
        }
        code(std::span<const D>(in), std::span(out));
        std::copy_n(out[j].value.tangent.begin(), n, &jacobian[j * n]);
        std::copy_n(g(std::span<const D>(in)).tangent[0].tangent.begin(), n, &hessian[j * n]);
    }
    const double tolerance = 50 * std::numeric_limits<TestType>::epsilon();
    const auto expect = [&](const xg::SparseMatrix<TestType>& got, const Values& want) {
        CHECK(difference(dense_of(got), want, tolerance, 1) == "");
        CHECK(got.values.size() == n * n - std::count(want.begin(), want.end(), 0));
    };
    expect(xg::sparse_jacobian(code, x, xg::jacobian_pattern(code, x, n)), jacobian);
    expect(xg::sparse_hessian(g, x, xg::hessian_pattern(g, x)), hessian);
}

TEST_CASE("a band takes three directions, and a full row and column few more") {
    const Values x(5000, 0.5);
    CHECK(xg::jacobian_pattern(band, x, 5000).directions() == 3);
    const auto arrow = [](auto in) {
        auto sum = 0 * in[0];
        auto clock = in[0];
        for (std::size_t i = 2; i < in.size(); ++i) {
            clock = 0.999 * sin(clock);
            sum += clock * in[i] * in[i - 1];
        }
        return sum;
    };
    const xg::SparsityPattern pattern = xg::hessian_pattern(arrow, x);
    CHECK(pattern.columns().size() == 1 + 2 * 4999 + 2 * 4998);
    CHECK(pattern.directions() <= 5);
}

TEST_CASE("a long recursion on many inputs has its pattern") {
    const auto recursion = [](auto in, auto out) {
        auto state = in[0];
        for (std::size_t i = 0; i < out.size(); ++i) {
            out[i] = state += 0.01 * sin(state) * in[i % 20];
        }
    };
    CHECK(xg::jacobian_pattern(recursion, Values(21, 0.5), 20000).columns().size() == 400000 - 190);
}

TEST_CASE("a pattern that lacks an entry is refused") {
    Values x(9, 1);
    const xg::SparsityPattern first = xg::jacobian_pattern(band, x, 9);
    const xg::SparsityPattern diagonal(9, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
                                       {0, 1, 2, 3, 4, 5, 6, 7, 8});
    CHECK_ERROR(GraphError, "lacks entry (1, 0)", xg::sparse_jacobian(band, x, diagonal));
    const auto g = [](auto in) { return in[3] * in[3] + 1e-9 * in[3] * in[8]; };
    CHECK_ERROR(GraphError, "lacks entry (3, 8)", xg::sparse_hessian(g, x, diagonal));

    const auto hidden = [](auto in, auto out) { out[0] = in[2395] + 1e-6 * in[4900]; };
    CHECK_ERROR(GraphError, "lacks entry (0, 4900)",
                xg::sparse_jacobian(hidden, std::vector(5000, 1.0F), {5000, {0, 1}, {2395}}));

    x[4] = 11;
    CHECK_ERROR(GraphError, "sparse_jacobian: the pattern lacks entry (4, 0)",
                xg::sparse_jacobian(band, x, first));
    const Values dense =
        dense_of(xg::sparse_jacobian(band, x, first | xg::jacobian_pattern(band, x, 9)));
    CHECK(Values(&dense[36], &dense[45]) == Values{1, 0, 0, 0, 0, 0, 0, 0, 0});

    // Neither rounding nor an infinity is mistaken for that.
    const auto rough = [](auto in, auto out) {
        out[0] = (1e9 * in[0] + 0.1 * in[0]) - 1e9 * in[0];
        out[1] = sqrt(in[1] - 1);
    };
    CHECK(difference(xg::sparse_jacobian(rough, x, xg::jacobian_pattern(rough, x, 2)).values,
                     {0.1, inf}, 1e-6) == "");
}

TEST_CASE("sparse derivatives check their arguments") {
    const auto nothing = [](auto /*in*/, auto /*out*/) {};
    const xg::SparsityPattern empty = xg::jacobian_pattern(nothing, Values{}, 0);
    CHECK(xg::sparse_jacobian(nothing, Values{}, empty).row_starts == std::vector{0});
    CHECK_ERROR(ShapeError, "for 0 inputs, got 1", xg::sparse_jacobian(nothing, Values{1}, empty));
    CHECK_ERROR(ShapeError, "number of outputs", xg::jacobian_pattern(nothing, Values{}, -1));
    CHECK_ERROR(ShapeError, "row_starts", xg::SparsityPattern(2, {0, 2}, {0}));
    CHECK_ERROR(ShapeError, "columns of row 0", xg::SparsityPattern(2, {0, 2}, {1, 1}));
    CHECK_ERROR(ShapeError, "cannot unite", empty | xg::SparsityPattern(2, {0}, {}));
    CHECK_ERROR(ShapeError, "square",
                xg::sparse_hessian([](auto in) { return in[0]; }, Values{1}, {1, {0}, {}}));
}
