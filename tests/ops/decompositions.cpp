// Batches of matrices, determinants, exponentials and decompositions.
#include "support/expect_op.hpp"
#include "support/science.hpp"

using namespace test;

namespace decompositions {

using V = xg::Var<double>;
using Tensor = xg::Tensor<double>;

template <class A>
A flipped(const A& a) {
    return xg::detail::transposed(a);
}

const auto all_of_slogdet = [](const auto& a) {
    const auto [sign, log_abs] = xg::slogdet(a);
    return end_to_end(sign, log_abs);
};
const auto all_of_eigh = [](const auto& a) {
    const auto [w, v] = xg::eigh(a);
    return end_to_end(w, v);
};
const auto all_of_svd = [](const auto& a) {
    const auto [u, s, vh] = xg::svd(a);
    return end_to_end(u, s, vh);
};
const auto all_of_qr = [](const auto& a) {
    const auto [q, r] = xg::qr(a);
    return end_to_end(q, r);
};

/// Its diagonal parts the eigenvalues and singular values, and makes it positive definite.
template <class T>
xg::Var<T> graded(const xg::Var<T>& a) {
    const std::int64_t m = a.shape(-2);
    const std::int64_t n = a.shape(-1);
    const auto diagonal = xg::diag(2 + xg::arange<T>(std::max(m, n)));
    return a / 8 + xg::view(diagonal, xg::range(0, m), xg::range(0, n));
}

/// The op test, whose reference is the op's own value in double.
template <class F>
void expect_derivatives(const F& f, const Cases& cases) {
    const auto op = [f](auto x) {
        x[0] = graded(x[0]);
        return f(x);
    };
    const Reference values = [op](const Inputs& x) {
        std::vector<V> inputs;
        for (const Plain& input : x) {
            inputs.push_back(xg::constant(Tensor(input.shape, input.values)));
        }
        const V y = op(inputs);
        return Plain{{y.shape().begin(), y.shape().end()}, values_of(y)};
    };
    expect_subject(subject_of_vars(cases[0].size(), op), values, cases,
                   std::vector<Domain>(cases[0].size(), {-1, 1, 0x1p-15}));
}

Values gradient_of(const std::function<V(const V&)>& f, const Tensor& a) {
    return values_of(std::get<1>(xg::value_and_grad(f, a)));
}

Values differences_of(const std::function<V(const V&)>& f, const Tensor& a) {
    Values slopes;
    for (std::size_t i = 0; i < a.size(); ++i) {
        const Tensor step = xg::reshape(1e-5 * xg::eye<double>(a.size())[i], a.shape());
        slopes.push_back((f(xg::constant(a + step)).item() - f(xg::constant(a - step)).item()) /
                         2e-5);
    }
    return slopes;
}

TEST_CASE("determinants, exponentials and decompositions equal PyTorch's") {
    expect_reference("det", [](const V& a) { return end_to_end(xg::det(a)); });
    expect_reference("slogdet", all_of_slogdet);
    expect_reference("expm", [](const V& a) { return end_to_end(xg::expm(a)); });
    expect_reference("expm_large",
                     [](const V& a) { return end_to_end(xg::expm(20 * (a - flipped(a)))); });
    expect_reference("eigh", all_of_eigh);
    expect_reference("svd", all_of_svd);
    expect_reference("qr", all_of_qr);
    expect_reference("cdist", [](const V& a) {
        return end_to_end(xg::cdist(a, xg::view(a, 0, xg::range(0, 2)) / 2));
    });
}

TEST_CASE("they have derivatives of every order") {
    const Cases squares{{{0, 0}}, {{0, 2, 2}}, {{1, 1}}, {{3, 3, 3}}};
    const Cases oblongs{{{0, 3}}, {{2, 3, 3}}, {{2, 4}}, {{17, 2}}};
    expect_derivatives([](const auto& x) { return xg::det(x[0]); }, squares);
    expect_derivatives([](const auto& x) { return all_of_slogdet(x[0]); }, squares);
    expect_derivatives([](const auto& x) { return xg::expm(x[0] / 8); }, squares);
    expect_derivatives([](const auto& x) { return all_of_eigh(x[0]); }, squares);
    expect_derivatives([](const auto& x) { return all_of_svd(x[0]); }, oblongs);
    expect_derivatives([](const auto& x) { return all_of_qr(x[0]); }, oblongs);
    expect_derivatives(
        [](const auto& x) {
            return end_to_end(xg::inv(x[0]), xg::logdet(x[0]), xg::cholesky(x[0]), xg::trace(x[0]),
                              xg::tril(x[0]));
        },
        {{{2, 2, 3, 3}}, {{2, 17, 17}}});
    expect_derivatives(
        [](const auto& x) {
            return end_to_end(xg::solve(x[0], x[1]), xg::cholesky_solve(x[0], x[1]));
        },
        {{{2, 3, 3}, {3}},
         {{2, 1, 2, 2}, {3, 2, 17}},
         {{17, 17}, {2, 17, 2}},
         {{2, 17, 17}, {17}},
         {{0, 2, 2}, {2, 1}}});
}

TEST_CASE("a batch gives what its matrices give alone, whichever of them LAPACK takes") {
    xg::Rng rng(1);
    for (const int n : {1, 2, 5, 16, 19}) {
        Tensor a = xg::normal<double>({19, n, n}, 0, 1, rng);
        a = xg::with_view(a, xg::view(a, 3) * 1e-200, 3);
        a = xg::with_view(a, xg::view(a, 9) * 1e200, 9);
        const Tensor identity = xg::broadcast_to(xg::eye<double>(n), a.shape());
        CHECK(xg::allclose(xg::matmul(a, xg::inv(a)), identity, 0, 1e-10));
        a = xg::with_view(a, 0, 4);
        a = xg::with_view(a, 1, 17);
        const Tensor scale = xg::max(xg::abs(a), {1, 2}, xg::keep_dims) + 1e-300;
        const auto is_near = [&](const Tensor& got, const Tensor& want) {
            return xg::allclose(got / scale, want / scale, 0, 1e-13);
        };
        const auto is_orthogonal = [&](const Tensor& q) {
            return xg::allclose(xg::matmul(flipped(q), q), identity, 0, 1e-13);
        };
        const auto [w, v] = xg::eigh(a);
        const auto [u, s, vh] = xg::svd(a);
        const auto [q, r] = xg::qr(a);
        CHECK(is_near(xg::matmul(v * xg::expand_dims(w, 1), flipped(v)), (a + flipped(a)) / 2));
        CHECK(is_near(xg::matmul(u * xg::expand_dims(s, 1), vh), a));
        CHECK(is_near(xg::matmul(q, r), a));
        CHECK((is_orthogonal(v) && is_orthogonal(u) && is_orthogonal(vh) && is_orthogonal(q)));
        CHECK(xg::sum(xg::diff(w, 1) < 0).item() + xg::sum(xg::diff(s, 1) > 0).item() == 0);
        for (const int i : {0, 3, 9, 18}) {
            CHECK_VALUES(all_of_eigh(a[i]), (values_of(end_to_end(w[i], v[i]))));
            CHECK_NEAR(xg::slogdet(a).log_abs[i], 1e-12, {xg::sum(xg::log(s[i])).item()});
        }
    }
    const Tensor third_is_flat = xg::with_view(scattered({4, 2, 2}), 1, 2);
    CHECK_ERROR(NumericError, "inv: the matrix is singular (number 2 of the batch)",
                xg::inv(third_is_flat));
    CHECK_ERROR(ShapeError, "for a batch of vectors",
                xg::solve(third_is_flat, xg::ones<double>({4, 2})));
    for (const auto& f : std::initializer_list<std::function<Tensor(const Tensor&)>>{
             OP(det), OP(expm), all_of_eigh, all_of_svd, all_of_qr}) {
        CHECK_ERROR(NumericError, "holds a NaN or an infinity",
                    f(xg::with_view(third_is_flat, inf, 1, 1, 0)));
        CHECK_ERROR(NumericError, "holds a NaN or an infinity", f(xg::full<double>({1, 1}, qnan)));
        CHECK_ERROR(ShapeError, "a must be [..., ", f(vec({1})));
    }
}

TEST_CASE("det has its derivatives at a singular matrix") {
    const auto det = [](const V& a) { return xg::det(a); };
    const auto by_cross = [](const V& a) { return V(xg::dot(a[0], xg::cross(a[1], a[2]))); };
    for (const Tensor& a :
         {xg::reshape(xg::arange<double>(9), {3, 3}), xg::ones<double>({3, 3}),
          xg::zeros<double>({3, 3}), xg::diag(vec({2, 0, -3})), scattered({3, 3})}) {
        CHECK(difference(gradient_of(det, a), gradient_of(by_cross, a), 1e-13, 1) == "");
        const Values want = values_of(xg::hessian(by_cross, a));
        CHECK(difference(values_of(xg::hessian(det, a)), want, 1e-13, 1) == "");
        const V x(a);
        const auto [first] = xg::grad(xg::create_graph, xg::det(x), x);
        const auto [second] = xg::grad(xg::create_graph, first(0, 0), x);
        CHECK(difference(values_of(second), Values(want.begin(), want.begin() + 9), 1e-13, 1) ==
              "");
    }
    CHECK(difference(gradient_of(det, xg::diag(vec({1e-200, 1e-200}))), {1e-200, 0, 0, 1e-200},
                     1e-15) == "");
    CHECK_VALUES(all_of_slogdet(xg::ones<double>({2, 2})), {0, -inf});
}

TEST_CASE("repeated values give the gradient where there is one, and otherwise an error") {
    const Tensor q = xg::qr(scattered({4, 4})).q;
    const Tensor weights = scattered({4, 4}) + 1;
    const auto columns = [](const V& v, int first, int end) { return xg::slice(v, 1, first, end); };
    for (const Tensor& basis : {q, xg::eye<double>(4)}) {
        const Tensor a = xg::linear(basis * vec({1, 1, 1, 3}), basis);
        const auto expect_gradient = [&](const std::function<V(const V&)>& f, const Tensor& at) {
            CHECK(difference(gradient_of(f, at), differences_of(f, at), 1e-8, 1) == "");
        };
        const auto of_spaces = [&](const V& x) {
            const auto [w, v] = xg::eigh(x);
            const V span = xg::linear(columns(v, 0, 3), columns(v, 0, 3));
            return V(xg::sum(weights * span) + xg::sum(xg::exp(w)) +
                     xg::sum(xg::square(columns(v, 3, 4)) * weights));
        };
        const auto of_polar = [&](const V& x) {
            const auto [u, s, vh] = xg::svd(x);
            return V(xg::sum(weights * xg::matmul(u, vh)) + xg::sum(xg::log(s)));
        };
        expect_gradient(of_spaces, a);
        expect_gradient(of_polar, xg::matmul(a, q));
        const auto top = [&](const V& x) {
            return V(xg::sum(xg::square(xg::svd(x).vh[0]) * weights[0]));
        };
        expect_gradient(top, xg::outer(vec({1, 2, 3}), basis[0]));

        const auto of_one_vector = [&](const V& x) {
            return V(xg::sum(weights * columns(xg::eigh(x).v, 0, 1)));
        };
        const auto of_logarithm = [&](const V& x) {
            const auto [w, v] = xg::eigh(x);
            return V(xg::sum(xg::linear(v * xg::log(w), v)));
        };
        CHECK_ERROR(NumericError, "eigh: there is no gradient", gradient_of(of_one_vector, a));
        CHECK_ERROR(NumericError, "eigh: cannot find the gradient", gradient_of(of_logarithm, a));
        CHECK_ERROR(NumericError, "eigh: cannot find",
                    gradient_of(of_logarithm, xg::eye<double>(4)));
        CHECK_ERROR(GraphError, "only a plain gradient", xg::hessian(of_spaces, a));
    }
    // Values that are only close are not repeated, even in float.
    xg::Rng rng(1);
    const Tensor data = xg::uniform<double>({200, 100}, 0, 1, rng);
    const auto gram = [](const auto& x) { return xg::matmul(flipped(x), x); };
    const auto whitening_slope = [&](const auto& at, const auto& shift) {
        const auto whitened = [&](const auto& x) {
            const auto [w, v] = xg::eigh(gram(x) + shift);
            return xg::sum(xg::square(xg::linear(v * xg::rsqrt(w), v) - 1));
        };
        return std::get<1>(xg::value_and_grad(whitened, at));
    };
    // LAPACK decomposes a matrix near the one given, and how near depends on its release. So the
    // gradient in double is taken at that one.
    const xg::Tensor<float> narrow = xg::cast<float>(data);
    const auto found = xg::eigh(gram(narrow));
    const Tensor vectors = xg::cast<double>(found.v);
    const Tensor shift = xg::linear(vectors * xg::cast<double>(found.w), vectors) - gram(data);
    CHECK(xg::allclose(xg::cast<double>(whitening_slope(narrow, 0)), whitening_slope(data, shift),
                       0, 1e-4));
    // At a kink of the values alone, it is one of the subgradients.
    const Tensor slope({4, 4}, gradient_of([](const V& x) { return xg::svd(x).s[0]; }, q));
    CHECK(difference(values_of(xg::svd(slope).s), {1, 0, 0, 0}, 1e-13, 1) == "");
    CHECK_NEAR(xg::sum(slope * q), 1e-13, {1});
    CHECK_ERROR(
        NumericError, "qr: there is no gradient, since column 1",
        gradient_of([](const V& x) { return V(xg::sum(xg::qr(x).q)); }, xg::ones<double>({3, 2})));
}

}  // namespace decompositions
