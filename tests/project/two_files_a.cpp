// With two_files_b.cpp, a demanding host: hostile macros, Eigen and <cblas.h> after xgrad, a file
// for another instruction set, arrays that outlive main, and process state that must not change.
#include <cfenv>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <thread>

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define I 2

#include <xgrad/xgrad.hpp>

static_assert(max(I, min(0, 1)) == 2, "the host's macros are back");
#undef min
#undef max
#undef I

#ifdef MAP_TYPE
#error "a macro of <sys/mman.h> has reached the host"
#endif
#include <sys/mman.h>

#if __has_include(<cblas.h>)
#include <cblas.h>
#endif
#if __has_include(<Eigen/Dense>)
#include <Eigen/Dense>
#endif
#include <xtensor-blas/xlinalg.hpp>

double slope_of_cube(double x, const xg::Shape& shape);
std::string other_build_info();

namespace {

void require(bool holds, const char* what) {
    if (!holds) {
        std::fprintf(stderr, "failed: %s\n", what);
        std::_Exit(EXIT_FAILURE);
    }
}

/// Constructed before anything of xgrad's, and so destroyed after it.
struct Survivor {
    xg::Var<double> x;
    xg::Var<double> loss;

    ~Survivor() {
        xg::backward(loss + xg::sum(x));
        require(x.grad()(19999) == 7, "a graph works after its thread or main has ended");
    }

    void start() {
        x = xg::Var<double>(xg::full<double>({20000}, 3));
        loss = xg::sum(x * x);
    }
};

Survivor after_main;
thread_local Survivor after_thread;

/// xgrad has an internal function of this name, which a host's calls must not find.
template <class A>
char shape_of(const A& /*operand*/) {
    return 0;
}

template <class A>
concept FindsOnlyOurs = requires(A a) { requires sizeof(shape_of(a)) == 1; };

template <class... A>
constexpr bool hide_internals = (FindsOnlyOurs<A> && ...);

using Leaf = xg::Var<float>;
static_assert(hide_internals<xg::Indices, Leaf, decltype(Leaf() + 1), decltype(xg::sum(Leaf())),
                             xg::optim::Adam<float>, xg::optim::Sgd<float>>);

void work_with_other_libraries() {
    const xt::xtensor<double, 2> a{{1, 2}, {3, 4}};
    const xg::Tensor<double> square = xg::matmul(a, xg::borrow(a));
    require(xg::allclose(square, xt::linalg::dot(a, a)), "xtensor-blas agrees");
    require(cblas_ddot(2, a.data(), 1, a.data(), 2) == square(0, 0), "cblas agrees");
#if __has_include(<Eigen/Dense>)
    const Eigen::Matrix2d m{{1, 2}, {3, 4}};
    const xg::Tensor<double> borrowed = xg::borrow(m.data(), {2, 2}, xg::col_major);
    require(xg::matmul(borrowed, borrowed)(0, 1) == (m * m)(0, 1), "Eigen agrees");
#endif
}

}  // namespace

int main() {
    const std::string locale = std::setlocale(LC_ALL, nullptr);
    const std::terminate_handler on_terminate = std::get_terminate();
    after_main.start();
    std::thread([] { after_thread.start(); }).join();
    work_with_other_libraries();

    require(slope_of_cube(2, {37}) == 12, "the other file's kernels run");
    const std::string own = XGRAD_QUOTE(XGRAD_ISA);
    require(xg::build_info().find("set: " + own + " ") != std::string::npos,
            "this file has its own code");
#if defined(__x86_64__)
    require(other_build_info().find("set: sse2 ") != std::string::npos, "so has the other");
#endif
    try {
        slope_of_cube(2, {-1});
        require(false, "a bad shape is refused");
    } catch (const xg::ShapeError&) {  // NOLINT(bugprone-empty-catch): errors cross between files
    }

    const volatile float tiny = std::numeric_limits<float>::min();
    require(tiny / 2 > 0 && std::fegetround() == FE_TONEAREST, "the floating-point modes stand");
    require(locale == std::setlocale(LC_ALL, nullptr) && on_terminate == std::get_terminate() &&
                std::signal(SIGFPE, SIG_DFL) == SIG_DFL,
            "the locale and the handlers stand");
}
