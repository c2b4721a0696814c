// Every routine of BLAS and LAPACK that xgrad calls, for whichever library this is linked with.
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <xgrad/backend/cpu/lapack.hpp>

namespace {

using xg::detail::Dense;
using xg::detail::Index;

void expect(bool holds, const char* what) {
    if (!holds) {
        std::cerr << "failed: " << what << '\n';
        std::_Exit(EXIT_FAILURE);
    }
}

template <class T>
bool near(const Dense<T>& a, const Dense<T>& b) {
    return std::equal(a.data(), a.data() + Index{a.rows()} * a.cols(), b.data(),
                      [](T x, T y) { return std::abs(x - y) < 1e-3; });
}

template <class T>
void try_routines() {
    // Its largest elements lie off the diagonal, so that LU exchanges rows.
    const auto a = Dense<T>::tabulate(3, 3, [](Index i, Index j) { return (2 * i + j) % 3 + i; });
    const auto x = Dense<T>::tabulate(3, 1, [](Index i, Index /*j*/) { return i + 1; });
    const Dense<T> b = a * x;
    const Dense<T> gram = a.transposed() * a;
    expect(b(0) == 8 && b(1) == 11 && b(2) == 17, "gemv");
    expect(gram(0, 0) == 18 && gram(2, 1) == 12, "gemm");

    const auto factors = xg::detail::Factored<T>::lu(a);
    expect(factors.pivots[0] == 2 && factors.pivots[1] == 3 && factors.pivots[2] == 3, "getrf");
    expect(near(factors.solve(b), x), "getrs");

    Dense<T> lower = gram;
    Dense<T> indefinite = Dense<T>::identity(3);
    a.symmetric().add_to(indefinite.data(), 2);
    expect(xg::detail::factor_cholesky(lower) == 0, "potrf");
    expect(xg::detail::factor_cholesky(indefinite) == 2, "potrf's refusal");
    const xg::detail::Factored<T> triangle{'L', lower};
    expect(near(triangle.solve(triangle.solve(gram * x), true), x), "trtrs");

    const xg::detail::Reflections<T> qr(a);
    expect(near(qr.r().transposed() * qr.r(), gram), "geqrf");
    expect(near(qr.q() * qr.r(), a), "orgqr");

    const auto diagonal = [](const Dense<T>& d) {
        return Dense<T>::tabulate(3, 3, [&](Index i, Index j) { return i == j ? d(i) : 0; });
    };
    Dense<T> vectors = gram;
    Dense<T> values(3, 1);
    xg::detail::diagonalize(vectors, values.data());
    expect(near(vectors * diagonal(values) * vectors.transposed(), gram), "syevd");
    const xg::detail::SingularValues<T> svd(a);
    expect(near(svd.u * diagonal(svd.s) * svd.vh, a), "gesdd");
}

}  // namespace

int main() {
    try_routines<float>();
    try_routines<double>();
    std::cout << (xg::detail::lapack::has_wide_integers() ? 64 : 32) << "-bit integers\n";
}
