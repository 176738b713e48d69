/* The life of a communicator. Making and finalising one need every member, and take a while. */
#include "emulation/nccl_comm.h"

#include <memory>
#include <set>
#include <string>

using namespace emulation;

namespace {

/* Each communicator has three tags, above the executor's. */
constexpr int FIRST_TAG = 1000, MAX_SERIAL = 100, JOINING = 1, LEAVING = 2;

struct Member {
    int rank, size, world_rank, gpu;
    size_t host;
};

/* Everyone's Member goes to the first, which sends back the whole table. */
class Gathering {
  public:
    Gathering(Member member, int first, int tag_used)
        : table(member.size), own(member), tag(tag_used), leads(member.world_rank == first) {
        MPI_Isend(&own, sizeof own, MPI_BYTE, first, tag, MPI_COMM_WORLD, next());
        for (int i = 0; leads && i < own.size; i++)
            MPI_Irecv(&table[i], sizeof own, MPI_BYTE, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, next());
        if (!leads)
            MPI_Irecv(table.data(), bytes(), MPI_BYTE, first, tag, MPI_COMM_WORLD, next());
    }

    bool over() {
        int done;
        MPI_Testall((int)requests.size(), requests.data(), &done, MPI_STATUSES_IGNORE);
        if (!done || !leads)
            return done;
        leads = false;
        for (const Member &member : table)
            if (member.world_rank != own.world_rank)
                MPI_Isend(table.data(), bytes(), MPI_BYTE, member.world_rank, tag, MPI_COMM_WORLD,
                          next());
        return false;
    }

    std::vector<Member> table;

  private:
    MPI_Request *next() {
        return &requests.emplace_back();
    }
    int bytes() const {
        return (int)(table.size() * sizeof own);
    }

    Member own;
    int tag;
    bool leads;
    std::vector<MPI_Request> requests;
};

Member introduce(ncclComm_t comm) {
    const char *host = planted("no-sharing") ? nullptr : getenv("NCCL_HOSTID");
    Member own = {comm->rank, comm->size, 0, chosen_device,
                  std::hash<std::string>()(host ? host : "")};
    MPI_Comm_rank(MPI_COMM_WORLD, &own.world_rank);
    return own;
}

void admit(ncclComm_t comm, const std::vector<Member> &table) {
    std::set<std::pair<size_t, int>> gpus;
    for (const Member &member : table) {
        require(member.size == comm->size && comm->world_ranks[member.rank] < 0,
                "the members of a communicator disagree on its size or their ranks");
        comm->world_ranks[member.rank] = member.world_rank;
        if (!gpus.insert({member.host, member.gpu}).second)
            comm->failure = ncclInvalidUsage;
    }
}

} // namespace

void emulation::require_ready(ncclComm_t comm) {
    require(comm && !comm->pending, "a communicator was used while it was ncclInProgress");
    require(comm->failure == ncclSuccess && !comm->finalised,
            "a communicator was used after it had failed or been finalised");
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage"
                                      : "remote process exited or there was a network error";
}

const char *ncclGetLastError(ncclComm_t comm) {
    return comm && comm->failure == ncclInvalidUsage ? "Duplicate GPU detected" : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    static int serial;
    require(serial < MAX_SERIAL, "too many communicators to emulate");
    MPI_Comm_rank(MPI_COMM_WORLD, &id->maker);
    id->serial = serial++;
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    std::lock_guard hold(machine);
    require_current_device();
    require(config && !config->blocking, "a blocking communicator cannot be timed out");
    require(rank >= 0 && rank < ranks, "a rank is outside its communicator");
    note_slow_call();
    ncclComm_t comm = *made =
        new ncclComm{rank, ranks, FIRST_TAG + 3 * (id.maker * MAX_SERIAL + id.serial),
                     std::vector<int>(ranks, -1)};
    auto gathering = std::make_shared<Gathering>(introduce(comm), id.maker, comm->tag + JOINING);
    comm->pending = [=] {
        if (!gathering->over())
            return false;
        admit(comm, gathering->table);
        return true;
    };
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    std::lock_guard hold(machine);
    if (comm->pending && comm->pending())
        comm->pending = nullptr;
    *state = comm->pending ? ncclInProgress : comm->failure;
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    std::lock_guard hold(machine);
    require_ready(comm);
    require(comm->in_flight == 0, "a communicator was finalised with work in flight");
    auto gathering =
        std::make_shared<Gathering>(introduce(comm), comm->world_ranks[0], comm->tag + LEAVING);
    comm->finalised = true;
    comm->pending = [=] { return gathering->over(); };
    return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    require(comm->finalised && !comm->pending,
            "destroying a communicator that is not finalised can wait for ever");
    delete comm;
    return ncclSuccess;
}

/* MPI may yet write to what the communicator holds, so it is kept; the process is about to end. */
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    std::lock_guard hold(machine);
    shared_launches.clear(); /* some of them never reached the peer */
    comm->aborted = true;
    comm->finalised = true;
    return ncclSuccess;
}
