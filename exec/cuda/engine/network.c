/* Communicators are non-blocking: a call may return before its kernel is on the stream, and nothing
 * else may use the communicator until it is. */
#include "exec/cuda/engine/network.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Members have seen different groups, so they could not agree on one to evict. */
enum { MAX_COMMUNICATORS = 64, WARM_UP_BYTES = 4 << 20 };

struct gt_cuda_network {
    struct {
        uint64_t id;
        int stream;
        ncclComm_t comm;
    } made[MAX_COMMUNICATORS]; /* the first is of all that live. Launches take turns to add one. */
    int count;
    gt_cuda_channel channels[GT_MAX_STREAMS];
    cudaStream_t idle; /* an event on it marks the host's present moment */
    int launches;      /* in this step; under the process's lock */
};

gt_cuda_channel *gt_cuda_channel_of(gt_cuda_rank *rank, int stream) {
    return &rank->network->channels[stream];
}

void gt_cuda_restart_launches(gt_cuda_rank *rank) {
    rank->network->launches = 0;
}

gt_status gt_cuda_await_launch(gt_cuda_rank *rank, int launch) {
    gt_process *process = rank->process;
    pthread_mutex_lock(&process->lock);
    while (rank->network->launches < launch && process->status == GT_OK)
        pthread_cond_wait(&process->changed, &process->lock);
    gt_status status = process->status;
    pthread_mutex_unlock(&process->lock);
    return status;
}

void gt_cuda_launched(gt_cuda_rank *rank) {
    gt_process *process = rank->process;
    pthread_mutex_lock(&process->lock);
    rank->network->launches++;
    pthread_cond_broadcast(&process->changed);
    pthread_mutex_unlock(&process->lock);
}

static gt_status check(const gt_cuda_operation *operation, ncclResult_t result) {
    if (result == ncclSuccess || result == ncclInProgress)
        return GT_OK;
    const gt_process *process = operation->rank->process;
    return GT_FAIL(process->engine.error, GT_ERR_RUN,
                   "rank %d: NCCL failed in %s in step %" PRId64 ": %s. %.400s",
                   process->engine.first_rank, operation->what,
                   process->step > 0 ? (int64_t)process->step : 0, ncclGetErrorString(result),
                   ncclGetLastError(operation->comm));
}

static gt_status poll(const gt_cuda_operation *operation, ncclResult_t *state) {
    GT_TRY(check(operation, ncclCommGetAsyncError(operation->comm, state)));
    return check(operation, *state);
}

static gt_status idle(const gt_cuda_operation *operation, double since_s) {
    GT_TRY(gt_check_patience(operation->rank->process, since_s, operation->peer));
    gt_idle(operation->rank->process, since_s);
    return GT_OK;
}

static gt_status await_ready(const gt_cuda_operation *operation, ncclResult_t result) {
    GT_TRY(check(operation, result));
    for (double since_s = gt_wall_s();;) {
        GT_TRY(poll(operation, &result));
        if (result == ncclSuccess)
            return GT_OK;
        GT_TRY(idle(operation, since_s));
    }
}

gt_status gt_cuda_begin(const gt_cuda_operation *operation) {
    gt_cuda_channel *channel = operation->channel;
    return GT_CUDA(gt_cuda_error(operation->rank), cudaEventRecord, channel->began,
                   channel->stream);
}

gt_status gt_cuda_queued(const gt_cuda_operation *operation, ncclResult_t result) {
    GT_TRY(await_ready(operation, result));
    return GT_CUDA(gt_cuda_error(operation->rank), cudaEventRecord, operation->channel->queued,
                   operation->rank->network->idle);
}

gt_status gt_cuda_mark_end(const gt_cuda_operation *operation) {
    gt_cuda_channel *channel = operation->channel;
    return GT_CUDA(gt_cuda_error(operation->rank), cudaEventRecord, channel->ended,
                   channel->stream);
}

/* NCCL starts a thread to queue each call, and an idle stream passes `began` long before that is
 * done. So the operation starts at the later of `began` and `queued`. */
static gt_status time_on_gpu(const gt_cuda_operation *operation, double *seconds) {
    const gt_cuda_channel *channel = operation->channel;
    gt_error *error = gt_cuda_error(operation->rank);
    float since_began_ms, since_queued_ms;
    GT_TRY(GT_CUDA(error, cudaEventElapsedTime, &since_began_ms, channel->began, channel->ended));
    GT_TRY(GT_CUDA(error, cudaEventElapsedTime, &since_queued_ms, channel->queued, channel->ended));
    *seconds = 1e-3 * fmaxf(0, fminf(since_began_ms, since_queued_ms));
    return GT_OK;
}

gt_status gt_cuda_await_end(const gt_cuda_operation *operation, double *seconds) {
    gt_error *error = gt_cuda_error(operation->rank);
    GT_TRY(GT_CUDA(error, cudaEventSynchronize, operation->channel->queued));
    for (double since_s = gt_wall_s();;) {
        cudaError_t progress = cudaEventQuery(operation->channel->ended);
        ncclResult_t state;
        GT_TRY(poll(operation, &state)); /* a kernel also ends when its peer has failed */
        if (progress != cudaErrorNotReady) {
            GT_TRY(gt_cuda_status(progress, operation->what, error));
            return time_on_gpu(operation, seconds);
        }
        GT_TRY(idle(operation, since_s));
    }
}

static gt_status complete(const gt_cuda_operation *operation, ncclResult_t result) {
    double seconds;
    GT_TRY(gt_cuda_queued(operation, result));
    GT_TRY(gt_cuda_mark_end(operation));
    return gt_cuda_await_end(operation, &seconds);
}

/* The first member makes an id, and MPI takes it to the others. */
static gt_status create(gt_stream *stream, uint64_t group_id, const int *ranks, int count,
                        int own) {
    gt_process *process = stream->process;
    gt_cuda_rank *rank = process->gpu;
    struct gt_cuda_network *network = rank->network;
    gt_cuda_operation operation = {.rank = rank, .what = "making a communicator", .peer = -1};
    if (network->count == MAX_COMMUNICATORS)
        return GT_FAIL(gt_cuda_error(rank), GT_ERR_RUN,
                       "rank %d has been in %d different groups, which is the limit on GPUs",
                       process->engine.first_rank, MAX_COMMUNICATORS);
    ncclUniqueId id = {0};
    if (own == 0)
        GT_TRY(check(&operation, ncclGetUniqueId(&id)));
    for (int m = 0; m < count; m++) {
        int peer = ranks[m];
        if ((own == 0) == (m == 0))
            continue;
        gt_post(process, own == 0, peer, stream->tag, &id, sizeof id, stream->requests);
        GT_TRY(gt_await(process, 1, stream->requests, MPI_STATUSES_IGNORE, peer));
    }
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t *made = &network->made[network->count].comm;
    network->made[network->count].stream = stream->index;
    network->made[network->count++].id = group_id;
    ncclResult_t result = ncclCommInitRankConfig(made, count, id, own, &config);
    operation.comm = *made;
    return await_ready(&operation, result);
}

gt_status gt_cuda_communicator(gt_stream *stream, const gt_group *group, ncclComm_t *comm) {
    gt_process *process = stream->process;
    struct gt_cuda_network *network = process->gpu->network;
    int i = 0;
    if (stream->index != GT_STREAM_GRADIENTS ||
        group->count < process->scenario->cluster.endpoints) {
        for (i = 1; i < network->count &&
                    (network->made[i].id != group->id || network->made[i].stream != stream->index);)
            i++;
        if (i == network->count)
            GT_TRY(create(stream, group->id, group->ranks, group->count,
                          gt_member_of(group, process->engine.first_rank)));
    }
    *comm = network->made[i].comm;
    return GT_OK;
}

static gt_cuda_operation among_all(gt_cuda_rank *rank, const char *what, int peer) {
    return (gt_cuda_operation){.rank = rank,
                               .channel = gt_cuda_channel_of(rank, GT_STREAM_GRADIENTS),
                               .comm = rank->network->made[0].comm,
                               .what = what,
                               .peer = peer};
}

gt_status gt_cuda_transfer(gt_cuda_rank *rank, bool sends, int peer, void *data, size_t bytes) {
    gt_cuda_operation operation = among_all(rank, sends ? "a send" : "a receive", peer);
    cudaStream_t stream = operation.channel->stream;
    GT_TRY(gt_cuda_begin(&operation));
    ncclResult_t result = ncclGroupStart();
    gt_nccl_keep(&result, sends ? ncclSend(data, bytes, ncclUint8, peer, operation.comm, stream)
                                : ncclRecv(data, bytes, ncclUint8, peer, operation.comm, stream));
    gt_nccl_keep(&result, ncclGroupEnd());
    return complete(&operation, result);
}

/* NCCL connects an algorithm, or a pair of ranks, at its first use. A small and a large all-reduce
 * take different algorithms. */
static gt_status warm_up(gt_cuda_rank *rank) {
    const gt_cluster *cluster = &rank->process->scenario->cluster;
    int own = rank->process->engine.first_rank;
    gt_cuda_operation operation = among_all(rank, "warming up", -1);
    cudaStream_t stream = operation.channel->stream;
    GT_TRY(gt_cuda_reserve(rank, &operation.channel->padded, WARM_UP_BYTES));
    void *data = operation.channel->padded.memory;
    GT_TRY(GT_CUDA(gt_cuda_error(rank), cudaMemsetAsync, data, 0, WARM_UP_BYTES, stream));
    bool served = cluster->endpoints > cluster->ranks, serves = own >= cluster->ranks;
    for (int peer = serves ? 0 : cluster->ranks;
         peer < (serves ? cluster->ranks : cluster->endpoints); peer++) {
        GT_TRY(gt_cuda_transfer(rank, serves, peer, data, sizeof(float)));
        GT_TRY(gt_cuda_transfer(rank, !serves, peer, data, sizeof(float)));
    }

    const size_t counts[] = {1, WARM_UP_BYTES / sizeof(float)};
    for (size_t i = 0; i < 2 && !served; i++) {
        GT_TRY(gt_cuda_begin(&operation));
        GT_TRY(complete(&operation, ncclAllReduce(data, data, counts[i], ncclFloat32, ncclSum,
                                                  operation.comm, stream)));
    }
    return GT_OK;
}

gt_status gt_cuda_network_open(gt_cuda_rank *rank) {
    gt_error *error = gt_cuda_error(rank);
    struct gt_cuda_network *network = rank->network = calloc(1, sizeof *network);
    if (!network)
        return GT_FAIL_MEMORY(error);
    for (int stream = GT_STREAM_GRADIENTS; stream < rank->process->mesh.stream_count; stream++)
        network->channels[stream] =
            (gt_cuda_channel){.stream = rank->streams[stream], .lock = PTHREAD_MUTEX_INITIALIZER};
    for (gt_cuda_channel *channel = network->channels + GT_STREAM_GRADIENTS;
         channel < network->channels + rank->process->mesh.stream_count; channel++) {
        GT_TRY(GT_CUDA(error, cudaEventCreateWithFlags, &channel->began, cudaEventDefault));
        GT_TRY(GT_CUDA(error, cudaEventCreateWithFlags, &channel->queued, cudaEventDefault));
        GT_TRY(GT_CUDA(error, cudaEventCreateWithFlags, &channel->ended, cudaEventDefault));
    }
    GT_TRY(GT_CUDA(error, cudaStreamCreateWithPriority, &network->idle, cudaStreamNonBlocking, 0));
    const gt_world *world = rank->process->world;
    GT_TRY(create(&rank->process->streams[GT_STREAM_GRADIENTS], 0, world->ranks, world->size,
                  world->places[world->rank]));
    return warm_up(rank);
}

void gt_cuda_network_abort(gt_cuda_rank *rank) {
    struct gt_cuda_network *network = rank->network;
    for (int i = 0; network && i < network->count; i++) {
        if (network->made[i].comm) /* the run has failed already, and that is the cause to report */
            (void)ncclCommAbort(network->made[i].comm);
        network->made[i].comm = NULL;
    }
}

/* Finalising waits for the peers. All do it in the order of making, so none waits in a circle. */
static gt_status part_from_peers(gt_cuda_rank *rank) {
    struct gt_cuda_network *network = rank->network;
    for (int i = 0; i < network->count; i++) {
        gt_cuda_operation operation = {.rank = rank,
                                       .comm = network->made[i].comm,
                                       .what = "closing a communicator",
                                       .peer = -1};
        GT_TRY(await_ready(&operation, ncclCommFinalize(operation.comm)));
        ncclResult_t result = ncclCommDestroy(operation.comm);
        network->made[i].comm = operation.comm = NULL;
        GT_TRY(check(&operation, result));
    }
    return GT_OK;
}

gt_status gt_cuda_network_close(gt_cuda_rank *rank, gt_status status) {
    struct gt_cuda_network *network = rank->network;
    if (!network)
        return status;
    if (status == GT_OK)
        status = part_from_peers(rank);
    gt_cuda_network_abort(rank);
    for (gt_cuda_channel *channel = network->channels;
         channel < network->channels + rank->process->mesh.stream_count; channel++) {
        gt_cuda_drop_event(rank, channel->began);
        gt_cuda_drop_event(rank, channel->queued);
        gt_cuda_drop_event(rank, channel->ended);
        gt_cuda_drop_buffer(rank, &channel->padded);
    }
    if (network->idle && status == GT_OK)
        status = GT_CUDA(gt_cuda_error(rank), cudaStreamDestroy, network->idle);
    free(network);
    rank->network = NULL;
    return status;
}
