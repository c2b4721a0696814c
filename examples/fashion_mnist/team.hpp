// The processes that train together: those that mpirun started, or this one alone.
#pragma once

#include <xgrad/xgrad.hpp>

#ifdef FASHION_MPI
#include <xgrad/mpi.hpp>
#endif

#include <cstdlib>

namespace fashion {

#ifdef FASHION_MPI

class Team {
public:
    int rank = 0;
    int size = 1;

    Team() {
        if (launched_) {
            int granted = 0;
            MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
            if (granted < MPI_THREAD_FUNNELED) {
                xg::set_threads(1);
            }
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            MPI_Comm_size(MPI_COMM_WORLD, &size);
        }
    }
    Team(const Team&) = delete;
    Team& operator=(const Team&) = delete;
    ~Team() = default;

    /// A process that ends without this makes mpirun stop the others, which might wait for it.
    void finish() const {
        if (launched_) {
            MPI_Finalize();
        }
    }

    void choose_gpu() const {
        if (launched_) {
            xg::mpi::choose_gpu(MPI_COMM_WORLD);
        }
    }

    void broadcast(const auto& parameters) const {
        if (launched_) {
            xg::mpi::broadcast(parameters, MPI_COMM_WORLD);
        }
    }

    void average_grads(const auto& parameters) const {
        if (launched_) {
            xg::mpi::average_grads(parameters, MPI_COMM_WORLD);
        }
    }

    double mean(double value) const {
        if (launched_) {
            MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        }
        return value / size;
    }

private:
    bool launched_ = std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr;
};

#else

struct Team {
    int rank = 0;
    int size = 1;

    void finish() const {}
    void choose_gpu() const {}
    void broadcast(const auto& /*parameters*/) const {}
    void average_grads(const auto& /*parameters*/) const {}
    double mean(double value) const { return value; }
};

#endif

}  // namespace fashion
