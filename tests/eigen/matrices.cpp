// Eigen on Reals and Duals, against differences.
#include "support/expect.hpp"

#include <xgrad/eigen.hpp>

#include <Eigen/Dense>

using namespace test;

namespace {

template <class N>
using MatrixOf = Eigen::Matrix<N, Eigen::Dynamic, Eigen::Dynamic>;

template <class N>
using VectorOf = Eigen::Matrix<N, Eigen::Dynamic, 1>;

/// `f` maps a number to a vector. Its derivative is taken at 0.
template <class F>
void expect_eigen(F f) {
    const VectorOf<xg::Real<double>> slopes =
        (f(xg::Real<double>(1e-6)) - f(xg::Real<double>(-1e-6))) / 2e-6;
    xg::Tape<double> tape;
    const xg::Real<double> x = tape.input(0);
    const VectorOf<xg::Real<double>> reals = f(x);
    const VectorOf<xg::Dual<double>> duals = f(xg::Dual<double>::variable(0));
    for (Eigen::Index i = 0; i < slopes.size(); ++i) {
        CAPTURE(i);
        tape.backward(reals[i]);
        CHECK(difference({tape.grad(x), duals[i].tangent[0]}, Values(2, xg::value_of(slopes[i])),
                         1e-7, 1) == "");
    }
}

}  // namespace

TEST_CASE("Eigen's solvers keep the derivatives of zeros") {
    const double coupling = GENERATE(0.0, 0.3);
    const double load = GENERATE(0.0, 1.0);
    expect_eigen([&]<class N>(N x) {
        constexpr int n = 11;
        const Eigen::MatrixXd pattern = xg::to_eigen(wave(1, {n, n}));
        const MatrixOf<N> a =
            (pattern + pattern.transpose()) * (x + coupling) + 9 * Eigen::MatrixXd::Identity(n, n);
        const VectorOf<N> b = pattern.col(2) * (x + load);
        VectorOf<N> all(4 * n + 1);
        all << a.lu().solve(b), a.llt().solve(b), a.householderQr().solve(b),
            a.colPivHouseholderQr().solve(b), log(a.determinant());
        for (int k = 0; k < 4 * n; k += n) {
            CHECK(xg::value_of((a * VectorOf<N>(all.segment(k, n)) - b).norm()) < 1e-13);
        }
        return all;
    });
}

TEST_CASE("Eigen multiplies by matrices of doubles, and rotates") {
    expect_eigen([]<class N>(N x) {
        const Eigen::MatrixXd plain = xg::to_eigen(wave(2, {20, 20}));
        const MatrixOf<N> m = (plain.array() * (1 + x)).sin();
        const VectorOf<N> v =
            (plain * m * m * plain.transpose()).col(1) + plain * m.col(0) + m * plain.col(3);
        using Point = Eigen::Matrix<N, 3, 1>;
        const Point p = v.template head<3>();
        const Eigen::Quaternion<N> turn(Eigen::AngleAxis<N>(x, p.normalized()));
        const Eigen::Matrix<N, 3, 3> fixed =
            turn.toRotationMatrix() + m.template topLeftCorner<3, 3>();
        const N inner = plain.row(0) * v;
        VectorOf<N> all(8);
        all << fixed.inverse() * Eigen::Vector3d(1, 2, 3), (turn * Point::UnitX()).cross(p),
            v.norm(), inner;
        return all;
    });
}

TEST_CASE("a large product of Reals stays on its thread, and Eigen's vectors serve as ranges") {
    const Eigen::MatrixXd plain = xg::to_eigen(wave(1, {64, 64}));
    xg::Tape<double> tape;
    const std::vector<xg::Real<double>> x = tape.input(plain.row(1));
    const MatrixOf<xg::Real<double>> m = plain * x[2];
    const MatrixOf<xg::Real<double>> square = m * m;
    tape.backward(square(0, 0));
    CHECK(difference({tape.grad(x)[2]}, {2 * plain(1, 2) * plain.row(0).dot(plain.col(0))},
                     1e-12) == "");

    const auto g = [](auto in) { return in[2] * in[2] * in[2]; };
    CHECK(xg::sparse_hessian(g, plain.row(1), xg::hessian_pattern(g, plain.row(1))).values ==
          Values{6 * plain(1, 2)});
}

TEST_CASE("Tensors and Eigen's matrices are copied into each other") {
    const Eigen::Matrix<float, 2, 3> m{{1, 2, 3}, {4, 5, 6}};
    const xg::Tensor<float> t = xg::from_eigen(m);
    CHECK((t.shape() == xg::Shape{2, 3} && xg::from_eigen(m.row(1)).shape() == xg::Shape{3}));
    CHECK_VALUES(t, {1, 2, 3, 4, 5, 6});
    CHECK_VALUES(xg::from_eigen(m.row(1).array() * 2), {8, 10, 12});
    CHECK(xg::to_eigen(xg::transpose(t)) == m.transpose());
    CHECK(xg::to_eigen(t[1] + 1) == Eigen::Vector3f(5, 6, 7));
    CHECK_ERROR(ShapeError, "at most 2 axes", xg::to_eigen(xg::zeros<float>({1, 1, 1})));
}
