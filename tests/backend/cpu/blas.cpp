// That products reach the real BLAS, by standing between the library and it.
#include "support/expect.hpp"

#include <dlfcn.h>

using namespace test;

#if !__has_include(<cblas.h>)  // which xgrad does not need
using CBLAS_ORDER = int;
using CBLAS_TRANSPOSE = int;
#endif

namespace {

struct Call {
    const void* a;
    const void* b;
    const void* c;
};

thread_local std::vector<Call>* calls = nullptr;

template <class... Args>
void forward_call(const char* name, const Call& call, Args... args) {
    if (calls != nullptr) {
        calls->push_back(call);
    }
    void* real = dlsym(RTLD_NEXT, name);
    real != nullptr ? reinterpret_cast<void (*)(Args...)>(real)(args...) : std::abort();
}

std::vector<Call> calls_of(const std::function<void()>& f) {
    std::vector<Call> seen;
    const xg::detail::Override<std::vector<Call>*> watching(calls, &seen);
    f();
    return seen;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" void cblas_sgemm(CBLAS_ORDER order, CBLAS_TRANSPOSE ta, CBLAS_TRANSPOSE tb, int m, int n,
                            int k, float alpha, const float* a, int lda, const float* b, int ldb,
                            float beta, float* c, int ldc) {
    forward_call("cblas_sgemm", {a, b, c}, order, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c,
                 ldc);
}

extern "C" void cblas_dgemm(CBLAS_ORDER order, CBLAS_TRANSPOSE ta, CBLAS_TRANSPOSE tb, int m, int n,
                            int k, double alpha, const double* a, int lda, const double* b, int ldb,
                            double beta, double* c, int ldc) {
    forward_call("cblas_dgemm", {a, b, c}, order, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c,
                 ldc);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEMPLATE_TEST_CASE("products call BLAS on their operands' own memory", "", float, double) {
    const Threads guard(1);  // or xgrad would keep the threads of BLAS out of the way of its own
    const xg::Var<TestType> a(xg::ones<TestType>({200, 300}));
    const xg::Var<TestType> b(xg::ones<TestType>({260, 200}));
    const TestType* a_memory = a.value().xt().data();
    const TestType* b_memory = b.value().xt().data();
    const std::vector<Call> seen = calls_of([&] {
        const auto block = xg::slice(b, 0, 10, xg::none);
        CHECK_VALUES(xg::backward(xg::mean(xg::matmul(xg::transpose(a), xg::transpose(block)))),
                     {200});
    });
    REQUIRE(seen.size() == 3);
    CHECK((seen[0].a == a_memory && seen[0].b == b_memory + 2000));
    CHECK(seen[1].c == a.grad().xt().data());
    CHECK(seen[2].c == b.grad().xt().data() + 2000);
}

TEST_CASE("a batch against one matrix is one call, and an empty product is none") {
    const xg::Tensor<double> w = xg::ones<double>({5, 4});
    CHECK(calls_of([&] { xg::linear(xg::ones<double>({7, 3, 4}), w); }).size() == 1);

    const xg::Var<double> a(xg::zeros<double>({2, 0}));
    const xg::Var<double> b(xg::zeros<double>({0, 3}));
    CHECK(calls_of([&] {
              CHECK_VALUES(xg::backward(xg::matmul(a, b), xg::ones<double>({2, 3})),
                           {0, 0, 0, 0, 0, 0});
          }).empty());
}
