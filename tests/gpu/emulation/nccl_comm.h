/* An emulated communicator, whose messages travel over MPI. */
#ifndef GT_EMULATION_NCCL_COMM_H
#define GT_EMULATION_NCCL_COMM_H

#include <map>
#include <nccl.h>

#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

struct ncclComm {
    int rank, size, tag;
    std::vector<int> world_ranks;
    /* What the last call has left to do. Only ncclCommGetAsyncError gets on with it. */
    std::function<bool()> pending;
    ncclResult_t failure = ncclSuccess;
    bool aborted = false;
    bool finalised = false;
    int in_flight = 0, operations = 0;
};

namespace emulation {

/* With each peer, by its rank in the world. */
inline std::map<int, int> shared_launches;

void require_ready(ncclComm_t comm);

} // namespace emulation
#endif
