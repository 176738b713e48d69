/* NCCL's communicators, and the waits that never hang. */
#ifndef GT_CUDA_NETWORK_H
#define GT_CUDA_NETWORK_H

#include "exec/cuda/engine/rank.h"

#include <nccl.h>

/* Makes the communicator of all living endpoints, and connects it. */
gt_status gt_cuda_network_open(gt_cuda_rank *rank);
/* Ends any operation in flight, on which freeing device memory would wait for ever. */
void gt_cuda_network_abort(gt_cuda_rank *rank);
gt_status gt_cuda_network_close(gt_cuda_rank *rank, gt_status status);

/* What a stream that communicates has of its own. A worker that pushes for its node has two threads
 * that use the gradients' channel, so each holds the lock for the whole of an operation. */
typedef struct gt_cuda_channel {
    cudaStream_t stream;
    cudaEvent_t began, queued, ended;
    gt_cuda_buffer padded; /* for parts of unequal length */
    pthread_mutex_t lock;
} gt_cuda_channel;

gt_cuda_channel *gt_cuda_channel_of(gt_cuda_rank *rank, int stream);

/* NCCL can deadlock unless every rank launches the work of its communicators in one order. So an
 * operation waits until those before it in the program have been launched. */
void gt_cuda_restart_launches(gt_cuda_rank *rank);
gt_status gt_cuda_await_launch(gt_cuda_rank *rank, int launch);
void gt_cuda_launched(gt_cuda_rank *rank);

/* The stream's communicator of a group, which its members alone make at its first use. */
gt_status gt_cuda_communicator(gt_stream *stream, const gt_group *group, ncclComm_t *comm);

/* One operation on a channel: begin, make one NCCL call or group of calls, pass its result to
 * `queued`, perhaps queue copies, mark the end and await it. */
typedef struct gt_cuda_operation {
    gt_cuda_rank *rank;
    gt_cuda_channel *channel;
    ncclComm_t comm;
    const char *what;
    int peer; /* that a timeout names; -1 for all */
} gt_cuda_operation;

gt_status gt_cuda_begin(const gt_cuda_operation *operation);
/* Waits until NCCL has put the calls on the stream. */
gt_status gt_cuda_queued(const gt_cuda_operation *operation, ncclResult_t result);
gt_status gt_cuda_mark_end(const gt_cuda_operation *operation);
/* `seconds` is the operation's time on the GPU. */
gt_status gt_cuda_await_end(const gt_cuda_operation *operation, double *seconds);

/* Inside a group: keeps the first failure, for gt_cuda_queued. */
static inline void gt_nccl_keep(ncclResult_t *first, ncclResult_t result) {
    if (*first == ncclSuccess || *first == ncclInProgress)
        *first = result;
}

/* A whole operation on the gradients' channel: one message to or from an endpoint. */
gt_status gt_cuda_transfer(gt_cuda_rank *rank, bool sends, int peer, void *data, size_t bytes);

#endif
