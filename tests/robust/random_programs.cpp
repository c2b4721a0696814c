// Seeded random programs of statements, views, reductions and array ops. XGRAD_TEST_PROGRAMS sets
// their number.
#include "random_statements.hpp"
#include "support/expect.hpp"

#include <cstdlib>
#include <random>

using namespace test;

namespace {

using statements::Cut;
using statements::V;
using Operands = std::span<const V, 3>;

/// Takes its choices from `pick(n)`, which gives a number below n. It throws if shapes do not fit.
using Pick = std::function<std::int64_t(std::int64_t)>;
using ArrayOp = V (*)(Operands, const Pick&);

std::int64_t any_axis(const V& x, const Pick& pick) {
    return pick(std::ssize(x.shape())) - pick(2) * std::ssize(x.shape());
}

xg::Indices any_indices(std::int64_t extent, std::int64_t count, const Pick& pick) {
    std::vector<std::int64_t> indices(count);
    std::generate(indices.begin(), indices.end(), [&] { return pick(extent); });
    return {{count}, indices};
}

xg::Ragged<V> any_sequences(const V& rows, const Pick& pick) {
    const std::int64_t cut = pick(rows.shape(0) + 1);
    return {rows, xg::Offsets(std::vector<std::int64_t>{0, cut, cut, rows.shape(0)})};
}

V positive_definite(const V& x) {
    return xg::matmul(x, xg::transpose(x)) / x.shape(1) + xg::eye<double>(x.shape(0));
}

V some_view(Operands x, const Pick& pick) {
    const std::int64_t axis = any_axis(x[0], pick);
    const std::int64_t begin = pick(x[0].shape(axis));
    switch (pick(8)) {
        case 0:
            return xg::transpose(x[0]);
        case 1:
            return xg::slice(x[0], axis, begin, xg::none, pick(2) == 0 ? 2 : -1);
        case 2:
            return xg::slice(x[0], axis, begin, begin + 1);
        case 3:
            return xg::flip(x[0], axis);
        case 4:
            return x[0][pick(x[0].shape(0))];
        case 5:
            return xg::reshape(x[0], {x[0].shape(axis), -1});
        case 6:
            return xg::broadcast_to(x[0], x[1].shape());
        default:
            return x[0].shape(axis) == 1 ? xg::squeeze(x[0], axis) : xg::expand_dims(x[0], axis);
    }
}

V some_reduction(Operands x, const Pick& pick) {
    const std::array axes{any_axis(x[0], pick)};
    switch (pick(13)) {
        case 0:
            return xg::sum(x[0] * x[1], axes[0], xg::keep_dims);
        case 1:
            return xg::mean(x[0], axes[0]);
        case 2:
            return xg::prod(1 + x[0] / 8, axes[0]);
        case 3:
            return xg::max(x[0], axes[0], xg::keep_dims);
        case 4:
            return xg::min(x[0]);
        case 5:
            return xg::var(x[0], axes[0]);
        case 6:
            return xg::norm(x[0], axes[0]);
        case 7:
            return xg::logsumexp(x[0], axes[0], xg::keep_dims);
        case 8:
            return xg::softmax(x[0], axes[0]);
        case 9:
            return xg::log_softmax(x[0], axes[0]);
        case 10:
            return xg::cumsum(x[0], axes[0]);
        case 11:
            return xg::stddev(x[0]);
        default:
            return xg::mean(x[0] - x[1]);
    }
}

V some_move(Operands x, const Pick& pick) {
    const std::int64_t axis = any_axis(x[0], pick);
    const xg::Indices indices = any_indices(x[0].shape(axis), 1 + pick(4), pick);
    switch (pick(11)) {
        case 0:
            return xg::concat({x[0], x[1]}, axis);
        case 1:
            return xg::stack({x[0], x[1]}, axis);
        case 2:
            return xg::with_slice(x[0], axis, indices(0), indices(0) + 1, x[1]);
        case 3:
            return xg::take(x[0], indices, axis);
        case 4:
            return xg::index_add(x[0], indices, x[1], axis);
        case 5:
            return xg::seq::mean(any_sequences(x[0], pick));
        case 6:
            return xg::seq::max(any_sequences(x[0], pick));
        case 7:
            return xg::seq::last(any_sequences(x[0], pick));
        case 8:
            return xg::seq::softmax(xg::seq::reverse(any_sequences(x[0], pick))).values();
        case 9:
            return xg::seq::pad(any_sequences(x[0], pick), 0);
        default:
            return xg::tril(x[0]) + xg::trace(x[0]);
    }
}

V some_product(Operands x, const Pick& pick) {
    switch (pick(8)) {
        case 0:
            return xg::matmul(x[0], x[1]);
        case 1:
            return xg::linear(x[0], x[1], x[2]);
        case 2:
            return xg::solve(positive_definite(x[0]), x[1]);
        case 3:
            return xg::cholesky_solve(xg::cholesky(positive_definite(x[0])), x[1]);
        case 4:
            return xg::logdet(positive_definite(x[0]));
        case 5:
            return xg::diag(xg::inv(positive_definite(x[0])));
        case 6:
            return xg::nn::cross_entropy(x[0], any_indices(x[0].shape(-1), x[0].shape(0), pick));
        default:
            return xg::gru(any_sequences(x[0], pick), wave(1, {3, 2}),
                           wave(2, {x[0].shape(-1), 6}) / 4, wave(3, {2, 6}) * xg::mean(x[1]),
                           wave(4, {6}))
                .values();
    }
}

/// One step. Its seed decides its op, its operands and its cuts, anew at every run.
V run_step(std::uint64_t seed, const std::vector<V>& values, bool op_by_op) {
    std::mt19937_64 random(seed);
    const Pick pick = [&](std::int64_t count) {
        return static_cast<std::int64_t>(random() % std::max<std::int64_t>(count, 1));
    };
    std::array<V, 3> operands;
    for (V& operand : operands) {
        operand = values[pick(2) == 0 && &operand == operands.data() ? values.size() - 1
                                                                     : pick(std::ssize(values))];
        operand =
            op_by_op
                ? xg::constant(xg::Tensor<double>(operand.shape(), operand.value().to_vector()))
                : operand;
    }
    constexpr std::array<ArrayOp, 5> array_ops{some_view, some_view, some_reduction, some_move,
                                               some_product};
    if (pick(3) > 0) {
        return array_ops[pick(5)](operands, pick);
    }
    const Cut cut = pick(2) == 0 ? Cut::nowhere : Cut::somewhere;
    return statements::all[pick(std::ssize(statements::all))](operands,
                                                              op_by_op ? Cut::everywhere : cut);
}

class RandomProgram {
public:
    std::vector<xg::Tensor<double>> inputs;

    explicit RandomProgram(std::uint64_t seed) {
        // Around the widths of packs and, multiplied, the length of a tile.
        constexpr std::array extents{1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70};
        xg::Rng rng(seed);
        std::mt19937_64 random(seed);
        const int m = extents[random() % extents.size()];
        const int n = extents[random() % extents.size()];
        const std::array<xg::Shape, 7> shapes{{{m, n}, {n}, {m, 1}, {n, m}, {n, n}, {}, {2, m, n}}};
        std::vector<V> values;
        for (std::size_t i = 0; i < 4; ++i) {
            inputs.push_back(
                xg::uniform<double>(shapes[i == 0 ? 0 : random() % shapes.size()], -1, 1, rng));
            values.push_back(xg::constant(inputs.back()));
        }
        while (steps_.size() < 10) {
            try {
                const std::uint64_t step = random();
                const V result = run_step(step, values, false);
                if (result.size() > 0 && result.size() <= 10000 &&
                    xg::max(xg::abs(result.value())).item() < 5) {
                    steps_.push_back(step);
                    values.push_back(result);
                }
            } catch (const xg::ShapeError&) {  // NOLINT(bugprone-empty-catch): draw another
            } catch (const xg::IndexError&) {  // NOLINT(bugprone-empty-catch)
            }
        }
    }

    /// A weighted sum of every element of every step.
    V operator()(std::vector<V> values, bool op_by_op = false) const {
        V total = xg::constant(0.0);
        for (const std::uint64_t step : steps_) {
            values.push_back(run_step(step, values, op_by_op));
            total += xg::sum(values.back() *
                             wave(static_cast<int>(values.size()), values.back().shape()));
        }
        return total;
    }

private:
    std::vector<std::uint64_t> steps_;
};

void check_program(std::uint64_t seed) {
    const RandomProgram program(seed);
    const std::vector<V> leaves(program.inputs.begin(), program.inputs.end());
    const Values value = values_of(xg::backward(program(leaves) + 0 * xg::sum(leaves[0])));
    REQUIRE(difference(value, values_of(program(leaves, true)), 1e-11, 10) == "");

    const auto loaded = xg::Function<double>::load(
        xg::trace_function<double>([&] { return program(leaves) + 0 * xg::sum(leaves[0]); },
                                   xg::Parameters<double>(leaves))
            .to_bytes());
    REQUIRE(difference(values_of(xg::backward(loaded())), value, 1e-11, 10) == "");

    const std::size_t chosen = seed % leaves.size();
    const auto compiled = xg::compile(
        [&](const V& x) {
            std::vector<V> point = leaves;
            point[chosen] = x;
            return program(point);
        },
        program.inputs[chosen] * 0.9);
    Values gradient(leaves[chosen].size(), qnan);
    const double total = compiled.value_and_grad_into(values_of(leaves[chosen]), gradient);
    REQUIRE(difference({total}, value, 1e-11, 10) == "");
    REQUIRE(difference(gradient, values_of(leaves[chosen].grad()), 1e-10, 10) == "");

    xg::Rng rng(seed);
    for (std::size_t i = 0; i < leaves.size(); ++i) {
        CAPTURE(i);
        REQUIRE(difference(values_of(loaded.parameters()[i].grad()), values_of(leaves[i].grad()),
                           1e-10, 10) == "");
        const xg::Tensor<double> direction = xg::normal<double>(leaves[i].shape(), 0, 1, rng);
        const auto moved = [&](double step) {
            std::vector<V> point = leaves;
            point[i] = xg::constant(program.inputs[i] + step * direction);
            const xg::NoGrad guard;
            return program(point).item();
        };
        // An element may cross a kink within one step, but hardly within both.
        const auto mismatch = [&](double step) {
            return difference({xg::sum(leaves[i].grad() * direction).item()},
                              {(moved(step) - moved(-step)) / (2 * step)}, 1e-5, 10);
        };
        REQUIRE((mismatch(1e-6).empty() ? "" : mismatch(1e-8)) == "");
    }
}

}  // namespace

TEST_CASE(
    "random programs equal their ops one by one, differences, and compiled and saved copies") {
    const char* count = std::getenv("XGRAD_TEST_PROGRAMS");
    for (int seed = 0; seed < (count != nullptr ? std::stoi(count) : 600); ++seed) {
        CAPTURE(seed);
        check_program(seed);
    }
}
