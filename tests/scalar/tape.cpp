// Tape: its gradients, and what it refuses.
#include "support/allocator.hpp"
#include "support/expect.hpp"

#include <future>

using namespace test;

namespace {

using Taped = xg::Real<double>;

/// Σ (x·x + k) over k, which takes two entries a term.
Taped squares_of(const Taped& x, int terms) {
    Taped sum = 0;
    for (int k = 0; k < terms; ++k) {
        sum += x * x + k;
    }
    return sum;
}

}  // namespace

TEST_CASE("a tape sweeps several results, each afresh") {
    xg::Tape<double> tape;
    const Taped a = tape.input(1.5);
    const Taped y = a * exp(-a);
    const Taped b = tape.input(2);
    const Taped z = y * b;
    tape.backward(z);
    CHECK(difference({tape.grad(a), tape.grad(b)}, {-std::exp(-1.5), 1.5 * std::exp(-1.5)},
                     1e-15) == "");
    tape.backward(3 * a);
    CHECK(Values{tape.grad(a), tape.grad(b), tape.grad(tape.input(7))} == Values{3, 0, 0});
    tape.backward(Taped(2) * Taped(4));
    CHECK(tape.grad(a) == 0);

    const std::vector<Taped> x = tape.input({2, 3});
    tape.backward(std::vector{x[0] * x[1], -x[1], Taped(1)}, Values{10, 1, 5});
    CHECK(tape.grad(x) == Values{30, 19});
    CHECK_ERROR(ShapeError, "2 results need as many seeds, got 1", tape.backward(x, Values{1}));
}

TEST_CASE("on a tape, zero wins over an infinite partial") {
    xg::Tape<double> tape;
    const Taped x = tape.input(0);
    const Taped p = tape.input(-2);
    const auto gradient = [&](const Taped& y) {
        tape.backward(y);
        return Values{tape.grad(x), tape.grad(p)};
    };
    [[maybe_unused]] const Taped unused = log(x) * p + sqrt(p) * x;
    CHECK(gradient(x * p) == Values{-2, 0});
    CHECK(gradient(sqrt(x * x) + 0 * sqrt(x) + p) == Values{0, 1});
    CHECK(gradient(x * sqrt(x * p * p)) == Values{0, 0});
    CHECK(gradient(pow(p, Taped(2)) + pow(x, 0)) == Values{0, -4});
    CHECK(gradient(sqrt(x) + p) == Values{inf, 1});
}

TEST_CASE("tapes nest, and end in any order") {
    auto outer = std::make_unique<xg::Tape<double>>();
    const Taped a = outer->input(3);
    Taped y = squares_of(a, 700);
    {
        xg::Tape<double> inner;
        xg::Tape<float> other;
        const Taped b = inner.input(5);
        const xg::Real<float> c = other.input(2);
        y += a * a;
        inner.backward(squares_of(b, 700));
        other.backward(c * c);
        CHECK(Values{inner.grad(b), other.grad(c)} == Values{7000, 4});
        CHECK_ERROR(GraphError, "another tape", a * b);
        CHECK_ERROR(GraphError, "backward: a Real is from another tape", inner.backward(y));
        CHECK_ERROR(GraphError, "grad: a Real is from another tape", inner.grad(a));
    }
    outer->backward(y + a * a);
    CHECK(outer->grad(a) == 702 * 6);

    xg::Tape<double> later;
    const Taped d = later.input(4);
    outer.reset();
    later.backward(d * d);
    CHECK(later.grad(d) == 8);
    CHECK_ERROR(GraphError, "has ended", a * a);
}

TEST_CASE("clear keeps a tape's memory and retires its Reals") {
    xg::Tape<double> tape;
    const Taped old = tape.input(3);
    tape.backward(squares_of(old, 5000));
    const std::size_t bytes = tape.bytes();
    CHECK((bytes > 10000 * 24 && bytes < 11000 * 24));
    tape.clear();
    const std::size_t allocations = allocation_count();
    const Taped x = tape.input(2);
    tape.backward(squares_of(x, 5000));
    CHECK(allocation_count() == allocations);
    CHECK((tape.grad(x) == 20000 && tape.bytes() == bytes));
    CHECK_ERROR(GraphError, "before clear()", old + x);
    CHECK_ERROR(GraphError, "before clear()", tape.backward(exp(old)));
    CHECK_ERROR(GraphError, "before clear()", tape.grad(old));
    for (const Taped& result : {x + 1, 2 * x, x * x, Taped(2)}) {
        CHECK_ERROR(GraphError, "not what input() returned", tape.grad(result));
    }
    tape.clear();
    CHECK_ERROR(GraphError, "no backward", tape.grad(tape.input(1)));
}

TEST_CASE("a tape belongs to its thread") {
    auto tape = std::make_unique<xg::Tape<double>>();
    const Taped x = tape->input(3);
    const auto elsewhere = [](auto f) { return std::async(std::launch::async, f).get(); };
    CHECK_ERROR(GraphError, "another thread", elsewhere([&] { return x * x; }));
    CHECK_ERROR(GraphError, "another thread", elsewhere([&] { return tape->input(1); }));
    CHECK_ERROR(GraphError, "another thread", elsewhere([&] { tape->clear(); }));
    CHECK_ERROR(GraphError, "another thread", elsewhere([&] {
                    xg::Tape<double> own;
                    return own.input(1) * x;
                }));
    tape->backward(x * x);
    CHECK(tape->grad(x) == 6);

    elsewhere([&] { tape.reset(); });
    xg::Tape<double> next;
    CHECK_ERROR(GraphError, "has ended", x * x);
}

TEST_CASE("a tape that is full, or out of memory, stays usable") {
    xg::Tape<double> small(600);
    const Taped x = small.input(3);
    const Taped y = squares_of(x, 300);
    CHECK_ERROR(GraphError, "limit of 600 entries", y * x);
    CHECK_ERROR(GraphError, "input: the tape is full", small.input(1));
    small.backward(y);
    CHECK(small.grad(x) == 1800);

    xg::Tape<double> tape;
    const Taped a = tape.input(3);
    xg::release_memory();
    CHECK_THROWS_AS(([&] {
                        const Scarcity scarcity(3);
                        squares_of(a, 100000);
                    }()),
                    std::bad_alloc);
    tape.backward(squares_of(a, 1000));
    CHECK(tape.grad(a) == 6000);
}
