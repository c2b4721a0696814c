// Runs under mpirun, on 2 or 3 ranks. Catch2's runner knows nothing of MPI, so this has its own.
#include <xgrad/mpi.hpp>
#include <xgrad/xgrad.hpp>

#include "gpus.hpp"

#include <iostream>

namespace {

using Params = xg::Parameters<double>;

int rank = 0;
int ranks = 0;
int failures = 0;

void expect(bool holds, const std::string& what) {
    if (!holds) {
        std::cerr << "rank " << rank << " failed: " << what << '\n';
        ++failures;
    }
}

template <class Error, class F>
void expect_error(const std::string& message, F f) {
    try {
        f();
        expect(false, "no error for: " + message);
    } catch (const Error& error) {
        expect(error.what() == message, error.what());
    }
}

/// Trains on every `stride`th sample from `first` on, and returns all parameters as one vector.
xg::Tensor<double> train(int seed, int first, int stride) {
    xg::Rng rng(seed);
    const xg::nn::Embedding<double> words(40, 3, rng, {.sparse = true});
    const xg::nn::Linear<double> output(3, 2, rng);
    const xg::Var<double> frozen(xg::normal<double>({2}, 0, 1, rng));
    const xg::Var<double> unused(seed);
    frozen.set_requires_grad(false);
    Params params{frozen, unused, output.parameters()["bias"]};  // which is tied
    params.add("words", words.parameters());
    params.add("output", output.parameters());
    if (stride > 1) {
        xg::mpi::broadcast(params, MPI_COMM_WORLD, ranks - 1);
    }
    xg::optim::AdamW<double> opt(params, {.lr = 0.1});
    for (int step = 0; step < 6; ++step) {
        const xg::Indices all = xt::arange(12) * xt::arange(12) * (step + 1) % 37;
        const xg::Indices ids = xg::slice(all, 0, first, xg::none, stride);
        opt.zero_grad();
        xg::backward(xg::nn::cross_entropy(output(words(ids)) + frozen, xg::Indices(ids.xt() % 2)));
        if (stride > 1) {
            xg::mpi::average_grads(params, MPI_COMM_WORLD);
        }
        xg::optim::clip_grad_norm(params, 0.2);
        opt.step();
    }
    std::vector<xg::Tensor<double>> parts;
    for (const auto& [name, var] : params) {
        parts.push_back(xg::reshape(var.value(), {-1}));
    }
    return xg::concat(parts, 0);
}

void ranks_train_as_one_process() {
    const xg::Tensor<double> shared = train(rank, rank, ranks);
    expect(xg::allclose(shared, train(ranks - 1, 0, 1), 1e-12, 1e-13), "equal to one process");
    std::vector<double> first = shared.to_vector();
    MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_DOUBLE, 0, MPI_COMM_WORLD);
    expect(first == shared.to_vector(), "the same bits on every rank");
}

void a_missing_gradient_counts_as_zeros() {
    const xg::Var<float> w(xg::ones<float>({2}));
    if (rank == 1) {
        w.set_grad(6);
    }
    const xg::Tensor<float> before = w.grad();
    xg::mpi::average_grads(xg::Parameters<float>{w}, MPI_COMM_WORLD);
    expect(w.grad()(1) * static_cast<float>(ranks) == 6, "the mean of one gradient");
    expect(before(1) == (rank == 1 ? 6.0F : 0.0F), "an earlier grad() stands");
}

void ranks_that_differ_get_an_error() {
    const xg::Var<double> same(rank);
    const xg::Var<double> w(xg::ones<double>(rank == 1 ? xg::Shape{3, 2} : xg::Shape{2, 3}));
    expect_error<xg::ShapeError>("broadcast: rank 0 has '1' [2, 3], but rank 1 has '1' [3, 2]",
                                 [&] { xg::mpi::broadcast(Params{same, w}, MPI_COMM_WORLD); });
    expect_error<xg::ShapeError>(
        "average_grads: rank 0 has no further parameter, but rank 1 has '1' [3, 2]", [&] {
            xg::mpi::average_grads(rank == 1 ? Params{same, w} : Params{same}, MPI_COMM_WORLD);
        });
    expect_error<xg::ShapeError>(
        "broadcast: rank 0 has broadcast of float64 from rank 0, but rank 1 has broadcast of "
        "float64 from rank 1",
        [&] { xg::mpi::broadcast(Params{same}, MPI_COMM_WORLD, rank); });
    expect_error<xg::IndexError>(
        "broadcast: root must be in [0, " + std::to_string(ranks) + "), got -1",
        [&] { xg::mpi::broadcast(Params{same}, MPI_COMM_WORLD, -1); });
    expect_error<xg::DeviceError>(
        "average_grads: needs an intracommunicator that is not MPI_COMM_NULL",
        [&] { xg::mpi::average_grads(Params{same}, MPI_COMM_NULL); });
    expect(same.item() == rank, "a refused call changes nothing");
}

void ranks_take_gpus_in_turn() {
    expect_error<xg::DeviceError>("choose_gpu: this rank has no GPU, or no driver",
                                  [] { xg::mpi::choose_gpu(MPI_COMM_WORLD); });
    gpus::count = 2;
    expect(xg::mpi::choose_gpu(MPI_COMM_WORLD) == rank % 2 && gpus::chosen == rank % 2,
           "the GPU follows the rank");
}

}  // namespace

int main() {
    expect_error<xg::DeviceError>("broadcast: call it between MPI_Init and MPI_Finalize",
                                  [] { xg::mpi::broadcast(Params(), MPI_COMM_WORLD); });
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    ranks_that_differ_get_an_error();
    ranks_train_as_one_process();
    a_missing_gradient_counts_as_zeros();
    ranks_take_gpus_in_turn();
    MPI_Finalize();
    return failures == 0 ? 0 : 1;
}
