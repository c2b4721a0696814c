// A term that is made on another thread counts like any other. Tracing's refusal is in trace.cpp.
#include "support/expect.hpp"

#include <future>

using namespace test;

namespace {

using Shared = xg::Var<double>;
using Objective = std::function<Shared(const Shared&)>;

Shared elsewhere(const std::function<Shared()>& f) {
    return std::async(std::launch::async, f).get();
}

}  // namespace

TEST_CASE("derivatives follow terms that other threads make") {
    const Shared captured(5.0);
    const auto product = [](auto in, auto out) { out[0] = 5 * in[0] * in[0]; };
    // Each is 6x².
    const std::vector<Objective> ways{
        [](const Shared& x) -> Shared {
            return xg::sum(x * x) + elsewhere([&]() -> Shared { return xg::sum(5 * x * x); });
        },
        [](const Shared& x) { return elsewhere([&] { return Shared(6 * xg::dot(x, x)); }); },
        [&](const Shared& x) -> Shared {
            const Shared square = elsewhere([&]() -> Shared { return x[0] * x[0]; });
            return elsewhere(
                       [&] { return elsewhere([&]() -> Shared { return captured * square; }); }) +
                   square;
        },
        [](const Shared& x) {
            return elsewhere([&]() -> Shared { return xg::sum(x * x) + 5 * xg::sum(x * x); });
        },
        [&](const Shared& x) -> Shared {
            return xg::sum(x * x) + elsewhere([&] { return xg::apply_scalar(product, x, 1)[0]; });
        },
        [](const Shared& x) {
            const auto body = [](const Shared& y) -> Shared { return xg::sum(6 * y * y); };
            return elsewhere([&] { return xg::checkpoint(body, x); });
        },
        [](const Shared& x) {
            const auto body = [](const Shared& y) {
                return elsewhere([&]() -> Shared { return xg::sum(6 * y * y); });
            };
            return xg::checkpoint(body, x);
        },
    };
    for (std::size_t way = 0; way < ways.size(); ++way) {
        CAPTURE(way);
        const Objective& f = ways[way];
        const auto [value, slope] = xg::value_and_grad(f, vec({1}));
        CHECK_VALUES(value, {6});
        CHECK_VALUES(slope, {12});
        CHECK_VALUES(std::get<1>(xg::jvp(f, vec({1}), vec({2}))), {24});
        CHECK_VALUES(xg::hessian(f, vec({1})), {12});
        const Objective tilted = [&](const Shared& x) -> Shared { return f(x) - 6 * x[0]; };
        CHECK_NEAR(xg::minimize(tilted, vec({3})).x, 1e-6, {0.5});
    }
    CHECK_VALUES(captured.grad(), {0});
}

TEST_CASE("threads that take derivatives at once do not see each other's") {
    const auto slope_at = [](double at) {
        const Objective inner = [](const Shared& x) -> Shared { return xg::sum(x * x * x); };
        const Objective outer = [&](const Shared& x) -> Shared {
            auto other = std::async(std::launch::async, [&] {
                return std::get<1>(xg::value_and_grad(inner, vec({2})));
            });
            const Shared square = xg::sum(x * x);
            return elsewhere([&]() -> Shared { return square * other.get(); });
        };
        return std::get<1>(xg::value_and_grad(outer, vec({at})));
    };
    auto first = std::async(std::launch::async, slope_at, 1);
    CHECK_VALUES(slope_at(3), {72});
    CHECK_VALUES(first.get(), {24});
}

TEST_CASE("checkpoint refuses a term that another thread makes from captures alone") {
    const Shared w(3.0);
    const Shared x(2.0);
    const auto body = [&](const Shared& y) -> Shared {
        return y * elsewhere([&]() -> Shared { return w * w; });
    };
    CHECK_ERROR(GraphError, "another thread", xg::backward(xg::checkpoint(body, x)));
}
