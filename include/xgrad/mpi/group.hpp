// A communicator's collectives, checked, and for any number of elements.
#pragma once

#include <xgrad/core/device.hpp>
#include <xgrad/core/pooled.hpp>
#include <xgrad/core/shape.hpp>

#if !__has_include(<mpi.h>)
#error \
    "<xgrad/mpi.hpp> needs MPI: install libopenmpi-dev, and link xgrad::mpi or compile with mpicxx"
#endif
#include <mpi.h>

#include <span>
#include <string>

namespace xg::detail {

class Group {
public:
    /// `op` names the caller in errors.
    Group(std::string_view op, MPI_Comm comm) : op_(op), comm_(comm) {
        int started = 0;
        int ended = 0;
        MPI_Initialized(&started);
        MPI_Finalized(&ended);
        if (started == 0 || ended != 0) {
            fail<DeviceError>({op, ": call it between MPI_Init and MPI_Finalize"});
        }
        int joins_groups = 1;
        if (comm != MPI_COMM_NULL) {
            check(MPI_Comm_test_inter(comm, &joins_groups));
        }
        if (joins_groups != 0) {
            fail<DeviceError>({op, ": needs an intracommunicator that is not MPI_COMM_NULL"});
        }
        check(MPI_Comm_rank(comm, &rank_));
        check(MPI_Comm_size(comm, &size_));
    }

    std::string_view op() const { return op_; }
    int rank() const { return rank_; }
    int size() const { return size_; }

    /// The rank among those that run on this machine.
    int local_rank() const {
        MPI_Comm machine = MPI_COMM_NULL;
        int local = 0;
        check(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
        check(MPI_Comm_rank(machine, &local));
        check(MPI_Comm_free(&machine));
        return local;
    }

    template <class V>
    void broadcast(std::span<V> values, int root) const {
        in_pieces(values, [&](V* at, int count) {
            return MPI_Bcast(at, count, type_of<V>(), root, comm_);
        });
    }

    std::string broadcast(std::string text, int root) const {
        Index length = std::ssize(text);
        broadcast(std::span(&length, 1), root);
        text.resize(static_cast<std::size_t>(length));
        broadcast(std::span<char>(text), root);
        return text;
    }

    /// Leaves the result on every rank.
    template <class V>
    void reduce(std::span<V> values, MPI_Op how) const {
        in_pieces(values, [&](V* at, int count) {
            return MPI_Allreduce(MPI_IN_PLACE, at, count, type_of<V>(), how, comm_);
        });
    }

    /// Every rank's values, one rank after the other.
    PoolVector<Index> gather(std::span<const Index> own) const {
        PoolVector<Index> sizes(static_cast<std::size_t>(size_));
        sizes[rank_] = std::ssize(own);
        reduce(std::span(sizes), MPI_SUM);
        PoolVector<int> counts;
        PoolVector<int> starts;
        Index total = 0;
        for (const Index count : sizes) {
            counts.push_back(static_cast<int>(count));
            starts.push_back(static_cast<int>(std::exchange(total, total + count)));
        }
        if (total > std::numeric_limits<int>::max()) {
            fail<ShapeError>(
                {op_, ": the ranks use ", total, " sparse rows, more than MPI can count"});
        }
        PoolVector<Index> gathered(static_cast<std::size_t>(total));
        check(MPI_Allgatherv(own.data(), counts[rank_], MPI_INT64_T, gathered.data(), counts.data(),
                             starts.data(), MPI_INT64_T, comm_));
        return gathered;
    }

private:
    template <class V>
    static MPI_Datatype type_of() {
        return std::same_as<V, float>    ? MPI_FLOAT
               : std::same_as<V, double> ? MPI_DOUBLE
               : std::same_as<V, Index>  ? MPI_INT64_T
                                         : MPI_CHAR;
    }

    /// MPI counts in an int.
    template <class V, class F>
    void in_pieces(std::span<V> values, F send) const {
        constexpr std::size_t most = std::size_t{1} << 27;
        for (std::size_t at = 0; at < values.size(); at += most) {
            check(send(values.data() + at, static_cast<int>(std::min(most, values.size() - at))));
        }
    }

    /// A code comes back only if the host has set MPI_ERRORS_RETURN; otherwise MPI aborts.
    void check(int code) const {
        if (code != MPI_SUCCESS) {
            std::array<char, MPI_MAX_ERROR_STRING> text{};
            int length = 0;
            MPI_Error_string(code, text.data(), &length);
            fail<DeviceError>({op_, ": ", text.data()});
        }
    }

    std::string_view op_;
    MPI_Comm comm_;
    int rank_ = 0;
    int size_ = 1;
};

}  // namespace xg::detail
