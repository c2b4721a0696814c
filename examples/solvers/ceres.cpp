// Hands xgrad's Jacobian to Ceres, on data that stays in an Eigen matrix.
#include <xgrad/xgrad.hpp>

#include <ceres/ceres.h>

#include <iostream>

namespace {

/// y = a·exp(-k·t), for the columns t and y of `data`.
class Decay : public ceres::CostFunction {
public:
    explicit Decay(const Eigen::MatrixXd& data)
        : columns_(
              xg::transpose(xg::borrow(data.data(), {data.rows(), data.cols()}, xg::col_major))) {
        set_num_residuals(static_cast<int>(data.rows()));
        mutable_parameter_block_sizes()->push_back(2);
    }

    bool Evaluate(const double* const* blocks, double* residuals,
                  double** jacobians) const override {
        const auto f = [&](const auto& p) {
            return p[0] * xg::exp(-p[1] * columns_[0]) - columns_[1];
        };
        const xg::Tensor<double> p = xg::borrow(blocks[0], {2});
        const std::size_t count = num_residuals();
        if (jacobians == nullptr || jacobians[0] == nullptr) {
            f(p).value().copy_to({residuals, count});
            return true;
        }
        const auto [value, jacobian] = xg::value_and_jacobian(f, p);
        value.copy_to({residuals, count});
        jacobian.copy_to({jacobians[0], 2 * count});  // row-major, as Ceres wants it
        return true;
    }

private:
    xg::Tensor<double> columns_;
};

}  // namespace

int main() {
    Eigen::MatrixXd data(50, 2);
    data.col(0).setLinSpaced(0, 4);
    data.col(1) = 2.5 * (-1.3 * data.col(0)).array().exp();

    std::array<double, 2> p{1, 1};
    Decay cost(data);
    ceres::Problem::Options borrowing;
    borrowing.cost_function_ownership = ceres::DO_NOT_TAKE_OWNERSHIP;
    ceres::Problem problem(borrowing);
    problem.AddResidualBlock(&cost, nullptr, p.data());
    ceres::Solver::Summary summary;
    ceres::Solve(ceres::Solver::Options(), &problem, &summary);
    std::cout << summary.BriefReport() << "\na = " << p[0] << ", k = " << p[1] << '\n';
    return std::abs(p[0] - 2.5) < 1e-5 && std::abs(p[1] - 1.3) < 1e-5 ? 0 : 1;
}
