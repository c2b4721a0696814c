// Gives Ipopt a problem's gradient, sparse Jacobian and sparse Hessian from its templated code.
#pragma once

#include <xgrad/scalar.hpp>

#include <IpTNLP.hpp>

/// A `Model` has the vectors `start`, `lower`, `upper`, `least` and `most`, the last two for its
/// constraints, and the generic functions `cost(x)` and `constraints(x, out)`.
template <class Model>
class IpoptProblem : public Ipopt::TNLP {
public:
    double final_cost = 0;

    bool get_nlp_info(int& n, int& m, int& jacobian_size, int& hessian_size,
                      IndexStyleEnum& style) override {
        n = jacobian_.cols();
        m = jacobian_.rows();
        jacobian_size = jacobian_.row_starts().back();
        hessian_size = 0;
        for_each_entry(hessian_, true, [&](int /*i*/, int /*j*/, int /*at*/) { ++hessian_size; });
        style = C_STYLE;
        return true;
    }

    bool get_bounds_info(int /*n*/, double* lower, double* upper, int /*m*/, double* least,
                         double* most) override {
        std::ranges::copy(model_.lower, lower);
        std::ranges::copy(model_.upper, upper);
        std::ranges::copy(model_.least, least);
        std::ranges::copy(model_.most, most);
        return true;
    }

    bool get_starting_point(int /*n*/, bool /*wants_x*/, double* x, bool wants_z,
                            double* /*z_lower*/, double* /*z_upper*/, int /*m*/, bool wants_lambda,
                            double* /*lambda*/) override {
        std::ranges::copy(model_.start, x);
        return !wants_z && !wants_lambda;
    }

    bool eval_f(int n, const double* x, bool /*is_new*/, double& cost) override {
        cost = model_.cost(std::span(x, n));
        return true;
    }

    bool eval_g(int n, const double* x, bool /*is_new*/, int m, double* out) override {
        model_.constraints(std::span(x, n), std::span(out, m));
        return true;
    }

    bool eval_grad_f(int n, const double* x, bool /*is_new*/, double* gradient) override {
        tape_.clear();
        const std::vector<xg::Real<double>> inputs = tape_.input(std::span(x, n));
        tape_.backward(model_.cost(std::span(inputs)));
        std::ranges::copy(tape_.grad(inputs), gradient);
        return true;
    }

    bool eval_jac_g(int n, const double* x, bool /*is_new*/, int /*m*/, int /*size*/, int* rows,
                    int* columns, double* values) override {
        if (values == nullptr) {
            list_entries(jacobian_, false, rows, columns);
        } else {
            std::ranges::copy(xg::sparse_jacobian(constraints(), std::span(x, n), jacobian_).values,
                              values);
        }
        return true;
    }

    bool eval_h(int n, const double* x, bool /*is_new*/, double weight, int m, const double* lambda,
                bool /*is_new_lambda*/, int /*size*/, int* rows, int* columns,
                double* values) override {
        if (values == nullptr) {
            list_entries(hessian_, true, rows, columns);
        } else {
            const auto matrix = xg::sparse_hessian(lagrangian(weight, std::span(lambda, m)),
                                                   std::span(x, n), hessian_);
            for_each_entry(hessian_, true,
                           [&](int /*i*/, int /*j*/, int at) { *values++ = matrix.values[at]; });
        }
        return true;
    }

    void finalize_solution(Ipopt::SolverReturn /*status*/, int /*n*/, const double* /*x*/,
                           const double* /*z_lower*/, const double* /*z_upper*/, int /*m*/,
                           const double* /*g*/, const double* /*lambda*/, double cost,
                           const Ipopt::IpoptData* /*data*/,
                           Ipopt::IpoptCalculatedQuantities* /*quantities*/) override {
        final_cost = cost;
    }

private:
    auto constraints() const {
        return [this](auto x, auto out) { model_.constraints(x, out); };
    }

    auto lagrangian(double weight, std::span<const double> lambda) const {
        return [this, weight, lambda]<class N>(std::span<const N> x) {
            std::vector<N> out(lambda.size());
            model_.constraints(x, std::span(out));
            return std::inner_product(out.begin(), out.end(), lambda.begin(),
                                      weight * model_.cost(x));
        };
    }

    /// Ipopt takes only the lower triangle of a Hessian.
    static void for_each_entry(const xg::SparsityPattern& pattern, bool lower, auto f) {
        for (int i = 0; i < pattern.rows(); ++i) {
            for (int at = pattern.row_starts()[i]; at < pattern.row_starts()[i + 1]; ++at) {
                if (!lower || pattern.columns()[at] <= i) {
                    f(i, pattern.columns()[at], at);
                }
            }
        }
    }

    static void list_entries(const xg::SparsityPattern& pattern, bool lower, int* rows,
                             int* columns) {
        for_each_entry(pattern, lower, [&](int i, int j, int /*at*/) {
            *rows++ = i;
            *columns++ = j;
        });
    }

    Model model_;
    xg::Tape<double> tape_;
    xg::SparsityPattern jacobian_ =
        xg::jacobian_pattern(constraints(), model_.start, std::ssize(model_.least));
    // A pattern does not depend on the values of constants, so any multipliers will do.
    xg::SparsityPattern hessian_ = xg::hessian_pattern(lagrangian(1, model_.least), model_.start);
};
