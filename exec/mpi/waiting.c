/* Waits for other ranks without holding a core that they need, and never for ever. */
#include "exec/mpi/process.h"

#include "base/units.h"
#include "exec/mpi/recovery.h"

#include <inttypes.h>
#include <sched.h>

/* MPI moves data only while it is polled, so a wait spins at first and naps later. */
static const double SPIN_S = 0.1, CROWDED_SPIN_S = 200e-6, NAP_S = 50e-6;

void gt_idle(const gt_process *process, double since_s) {
    double waited_s = gt_wall_s() - since_s;
    if (waited_s < (process->crowded ? CROWDED_SPIN_S : SPIN_S))
        sched_yield();
    else
        gt_nap(NAP_S);
}

gt_status gt_check_patience(gt_process *process, double since_s, int peer) {
    if (process->failed)
        return GT_ERR_RUN;
    if (gt_wall_s() - since_s < process->options->timeout_s)
        return GT_OK;
    process->world->timed_out = true;
    char whom[32] = "the other ranks";
    if (peer >= 0)
        snprintf(whom, sizeof whom, "rank %d", peer);
    return GT_FAIL(process->engine.error, GT_ERR_RUN,
                   "rank %d waited %s for %s in step %" PRId64 "; a rank may have stopped. If "
                   "such a wait is normal here, raise --timeout",
                   process->engine.first_rank, gt_show_time(process->options->timeout_s).text, whom,
                   process->step > 0 ? (int64_t)process->step : 0);
}

void gt_fail(gt_process *process) {
    process->failed = true;
    gt_world_revoke(process->world);
}

bool gt_succeeds(gt_process *process, int result) {
    if (result != MPI_SUCCESS)
        gt_fail(process);
    return result == MPI_SUCCESS;
}

void gt_post(gt_process *process, bool sends, int peer, int tag, const void *data, size_t bytes,
             MPI_Request *request) {
    const gt_world *world = process->world;
    int place = world->places[peer];
    if (!gt_succeeds(process,
                     sends ? MPI_Isend(data, (int)bytes, MPI_BYTE, place, tag, world->comm, request)
                           : MPI_Irecv((void *)data, (int)bytes, MPI_BYTE, place, tag, world->comm,
                                       request)))
        *request = MPI_REQUEST_NULL;
}

/* A process that is about to end makes no more calls, so MPI touches nothing of its. */
void gt_abandon(gt_process *process, int count, MPI_Request *requests) {
    gt_world *world = process->world;
    gt_fail(process);
    double since_s = gt_wall_s();
    for (int i = 0, done; world->outlives_deaths && !world->timed_out && i < count; i += done) {
        MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
        if (gt_wall_s() - since_s > process->options->timeout_s)
            world->timed_out = true;
    }
}

gt_status gt_await(gt_process *process, int count, MPI_Request *requests, MPI_Status *statuses,
                   int peer) {
    gt_status status = GT_OK;
    for (double since_s = gt_wall_s(); status == GT_OK; gt_idle(process, since_s)) {
        int done = false;
        /* The first call may have moved the last bytes. */
        for (int call = 0; call < 2 && !done; call++)
            gt_succeeds(process, MPI_Testall(count, requests, &done, statuses));
        if (done && !process->failed)
            return GT_OK;
        status = gt_check_patience(process, since_s, peer);
    }
    gt_abandon(process, count, requests);
    return status;
}

gt_status gt_barrier(gt_process *process) {
    MPI_Request request;
    if (!gt_succeeds(process, MPI_Ibarrier(process->world->comm, &request)))
        return GT_ERR_RUN;
    return gt_await(process, 1, &request, MPI_STATUSES_IGNORE, -1);
}
