/* The step loop's collectives on NCCL, which must be told every size in advance and takes only
 * parts of equal length. */
#include "exec/cuda/engine/network.h"

/* Payloads this nearly equal are padded and go by NCCL's all-gather, and others one by one. */
static const double MOST_PADDING = 1.125;
enum { PADDING_UNIT = 16 };

typedef struct exchange {
    gt_cuda_operation operation;
    const gt_collective *collective;
    size_t members, own;
    gt_stream *host_stream;
    cudaStream_t stream;
    gt_cuda_buffer *padded;
    double sent_bytes;
} exchange;

static ncclDataType_t type_of(gt_element element) {
    return element == GT_FLOAT16    ? ncclFloat16
           : element == GT_BFLOAT16 ? ncclBfloat16
                                    : ncclFloat32;
}

static gt_status begin(const exchange *x) {
    return gt_cuda_begin(&x->operation);
}

static gt_status copy(const exchange *x, void *to, const void *from, size_t bytes) {
    return bytes == 0 ? GT_OK
                      : GT_CUDA(gt_cuda_error(x->operation.rank), cudaMemcpyAsync, to, from, bytes,
                                cudaMemcpyDeviceToDevice, x->stream);
}

/* Rows of `bytes` each, `pitch` apart in the collective's buffer. */
typedef struct rows {
    size_t first, count, offset, pitch, bytes;
} rows;

/* Copies rows into the padded buffer, where they are `slot` apart, or out of it. */
static gt_status move_rows(const exchange *x, rows these, size_t slot, char *buffer, bool into) {
    gt_cuda_rank *rank = x->operation.rank;
    char *padded = (char *)x->padded->memory + these.first * slot, *plain = buffer + these.offset;
    char *to = into ? padded : plain, *from = into ? plain : padded;
    size_t to_pitch = into ? slot : these.pitch, from_pitch = into ? these.pitch : slot;
    if (these.count == 0 || these.bytes == 0)
        return GT_OK;
    if (to_pitch <= (size_t)rank->max_pitch_bytes && from_pitch <= (size_t)rank->max_pitch_bytes)
        return GT_CUDA(gt_cuda_error(rank), cudaMemcpy2DAsync, to, to_pitch, from, from_pitch,
                       these.bytes, these.count, cudaMemcpyDeviceToDevice, x->stream);
    for (size_t row = 0; row < these.count; row++)
        GT_TRY(copy(x, to + row * to_pitch, from + row * from_pitch, these.bytes));
    return GT_OK;
}

/* The parts of gt_range_part: the first few are one element longer than the rest. */
static gt_status move_parts(const exchange *x, size_t slot, const void *buffer, bool into) {
    size_t width = gt_element_bytes(x->collective->element);
    size_t longer = x->collective->count % x->members,
           bytes = x->collective->count / x->members * width;
    GT_TRY(move_rows(x, (rows){0, longer, 0, bytes + width, bytes + width}, slot, (char *)buffer,
                     into));
    return move_rows(x, (rows){longer, x->members - longer, longer * (bytes + width), bytes, bytes},
                     slot, (char *)buffer, into);
}

static size_t padded_length(size_t bytes) {
    return (bytes + PADDING_UNIT - 1) / PADDING_UNIT * PADDING_UNIT;
}

static gt_status scatter_or_gather(exchange *x) {
    const gt_collective *c = x->collective;
    gt_cuda_rank *rank = x->operation.rank;
    ncclComm_t comm = x->operation.comm;
    ncclDataType_t type = type_of(c->element);
    size_t width = gt_element_bytes(c->element);
    gt_range part = gt_range_part((gt_range){0, c->count}, (int)x->members, (int)x->own);
    char *own = (char *)c->data + part.offset * width;
    bool scatters = c->kind == GT_REDUCE_SCATTER;
    if (c->count % x->members == 0) {
        GT_TRY(begin(x));
        return gt_cuda_queued(
            &x->operation,
            scatters ? ncclReduceScatter(c->input, own, part.count, type, ncclSum, comm, x->stream)
                     : ncclAllGather(own, c->data, part.count, type, comm, x->stream));
    }
    size_t slot = padded_length((c->count / x->members + 1) * width);
    GT_TRY(gt_cuda_reserve(rank, x->padded, x->members * slot));
    char *all = x->padded->memory, *own_slot = all + x->own * slot;
    GT_TRY(begin(x));
    if (scatters) {
        GT_TRY(move_parts(x, slot, c->input, true));
        GT_TRY(gt_cuda_queued(&x->operation, ncclReduceScatter(all, own_slot, slot / width, type,
                                                               ncclSum, comm, x->stream)));
        return copy(x, own, own_slot, part.count * width);
    }
    GT_TRY(copy(x, own_slot, own, part.count * width));
    GT_TRY(gt_cuda_queued(&x->operation,
                          ncclAllGather(own_slot, all, slot / width, type, comm, x->stream)));
    return move_parts(x, slot, c->data, false);
}

static gt_status send_or_receive(exchange *x) {
    const gt_collective *c = x->collective;
    ncclComm_t comm = x->operation.comm;
    x->sent_bytes = x->own == 0 ? (double)(c->count * gt_element_bytes(c->element)) : 0;
    GT_TRY(begin(x));
    return gt_cuda_queued(
        &x->operation, x->own == 0
                           ? ncclSend(c->data, c->count, type_of(c->element), 1, comm, x->stream)
                           : ncclRecv(c->data, c->count, type_of(c->element), 0, comm, x->stream));
}

/* NCCL does not say what it sent, so traffic is counted as a ring's. */
static gt_status run_dense(exchange *x) {
    const gt_collective *c = x->collective;
    ncclComm_t comm = x->operation.comm;
    double bytes = (double)(c->count * gt_element_bytes(c->element));
    x->sent_bytes = (c->kind == GT_ALL_REDUCE ? 2 : 1) * bytes * (1 - 1 / (double)x->members);
    if (c->count == 0) {
        GT_TRY(begin(x));
        return gt_cuda_queued(&x->operation, ncclSuccess);
    }
    if (c->kind == GT_SEND_RECEIVE)
        return send_or_receive(x);
    if (c->kind == GT_REDUCE_SCATTER || c->kind == GT_ALL_GATHER)
        return scatter_or_gather(x);
    GT_TRY(begin(x));
    return gt_cuda_queued(&x->operation,
                          c->kind == GT_ALL_REDUCE
                              ? ncclAllReduce(c->input, c->data, c->count, type_of(c->element),
                                              ncclSum, comm, x->stream)
                              : ncclBroadcast(c->data, c->data, c->count, type_of(c->element),
                                              c->root, comm, x->stream));
}

/* What this member sends to the one `distance` after it, and gets from the one as far before. */
typedef struct leg {
    int to, from;
    const char *sent;
    char *received;
    const size_t *sent_bytes;
    size_t *received_bytes;
} leg;

static leg leg_at(const exchange *x, size_t distance) {
    const gt_collective *c = x->collective;
    size_t to = (x->own + distance) % x->members,
           from = (x->own + x->members - distance) % x->members;
    bool gathers = c->kind == GT_GATHER_PAYLOADS, shifts = c->kind == GT_SHIFT_PAYLOAD;
    size_t out = gathers ? x->own : shifts ? 0 : to, in = shifts ? 0 : from;
    return (leg){(int)to,
                 (int)from,
                 gt_bytes_at(gathers ? c->data : c->input, out * c->stride),
                 gt_bytes_at(c->data, in * c->stride),
                 (gathers ? c->sizes : c->input_sizes) + out,
                 c->sizes + in};
}

static size_t leg_count(const exchange *x) {
    return x->collective->kind == GT_SHIFT_PAYLOAD ? 1 : x->members - 1;
}

/* The hosts know the sizes before the GPUs have made the payloads, and swap them over MPI. */
static gt_status swap_sizes(exchange *x) {
    gt_process *process = x->operation.rank->process;
    const int *ranks = x->collective->group->ranks;
    MPI_Request *request = x->host_stream->requests;
    for (size_t distance = 1; distance <= leg_count(x); distance++) {
        leg l = leg_at(x, distance);
        gt_post(process, false, ranks[l.from], x->host_stream->tag, l.received_bytes,
                sizeof(size_t), request++);
        gt_post(process, true, ranks[l.to], x->host_stream->tag, l.sent_bytes, sizeof(size_t),
                request++);
        x->sent_bytes += (double)*l.sent_bytes;
    }
    GT_TRY(gt_await(process, 2 * (int)leg_count(x), x->host_stream->requests, MPI_STATUSES_IGNORE,
                    -1));
    for (size_t distance = 1; distance <= leg_count(x); distance++) {
        leg l = leg_at(x, distance);
        if (*l.received_bytes > x->collective->stride)
            return GT_FAIL(process->engine.error, GT_ERR_RUN,
                           "rank %d has room for %zu bytes from rank %d, which has %zu to send",
                           process->engine.first_rank, x->collective->stride, ranks[l.from],
                           *l.received_bytes);
    }
    return GT_OK;
}

/* The length to pad every payload to, or 0 if they differ too much. */
static size_t common_length(const exchange *x) {
    const gt_collective *c = x->collective;
    size_t longest = 0, total = 0;
    for (size_t m = 0; c->kind == GT_GATHER_PAYLOADS && m < x->members; m++) {
        longest = c->sizes[m] > longest ? c->sizes[m] : longest;
        total += c->sizes[m];
    }
    return (double)(longest * x->members) <= MOST_PADDING * (double)total ? longest : 0;
}

static gt_status gather_padded(exchange *x, size_t length) {
    const gt_collective *c = x->collective;
    size_t slot = padded_length(length);
    char *all = x->padded->memory, *own_slot = all + x->own * slot;
    x->sent_bytes = (double)(length * (x->members - 1));
    GT_TRY(begin(x));
    GT_TRY(copy(x, own_slot, (char *)c->data + x->own * c->stride, c->sizes[x->own]));
    GT_TRY(gt_cuda_queued(&x->operation, ncclAllGather(own_slot, all, slot, ncclUint8,
                                                       x->operation.comm, x->stream)));
    return move_rows(x, (rows){0, x->members, 0, c->stride, length}, slot, c->data, false);
}

static gt_status run_payloads(exchange *x) {
    const gt_collective *c = x->collective;
    gt_cuda_rank *rank = x->operation.rank;
    /* Room for the longest that there can be, so that a later step does not allocate. */
    if (c->kind == GT_GATHER_PAYLOADS)
        GT_TRY(gt_cuda_reserve(rank, x->padded, x->members * padded_length(c->stride)));
    GT_TRY(swap_sizes(x));
    if (common_length(x) > 0)
        return gather_padded(x, common_length(x));
    GT_TRY(begin(x));
    if (c->kind == GT_EXCHANGE_PAYLOADS) {
        leg self = leg_at(x, 0);
        *self.received_bytes = *self.sent_bytes;
        GT_TRY(copy(x, self.received, self.sent, *self.sent_bytes));
    }
    ncclResult_t result = ncclGroupStart();
    for (size_t distance = 1; distance <= leg_count(x); distance++) {
        leg l = leg_at(x, distance);
        gt_nccl_keep(&result, ncclSend(l.sent, *l.sent_bytes, ncclUint8, l.to, x->operation.comm,
                                       x->stream));
        gt_nccl_keep(&result, ncclRecv(l.received, *l.received_bytes, ncclUint8, l.from,
                                       x->operation.comm, x->stream));
    }
    gt_nccl_keep(&result, ncclGroupEnd());
    return gt_cuda_queued(&x->operation, result);
}

static gt_status run(exchange *x, gt_collective *collective, int launch) {
    gt_cuda_rank *rank = x->operation.rank;
    GT_TRY(launch < 0 ? gt_cuda_follow_compute(rank, x->host_stream->index)
                      : gt_cuda_await_launch(rank, launch));
    GT_TRY(gt_cuda_communicator(x->host_stream, collective->group, &x->operation.comm));
    GT_TRY(collective->kind < GT_GATHER_PAYLOADS ? run_dense(x) : run_payloads(x));
    gt_cuda_launched(rank);
    GT_TRY(gt_cuda_mark_end(&x->operation));
    return gt_cuda_await_end(&x->operation, &collective->seconds);
}

gt_status gt_cuda_communicate(gt_stream *stream, gt_collective *collective, int launch,
                              double *sent_bytes) {
    gt_cuda_rank *rank = stream->process->gpu;
    gt_cuda_channel *channel = gt_cuda_channel_of(rank, stream->index);
    exchange x = {.operation = {.rank = rank,
                                .channel = channel,
                                .what = gt_collective_label(collective->kind),
                                .peer = -1},
                  .collective = collective,
                  .members = (size_t)collective->group->count,
                  .own =
                      (size_t)gt_member_of(collective->group, stream->process->engine.first_rank),
                  .host_stream = stream,
                  .stream = channel->stream,
                  .padded = &channel->padded};
    pthread_mutex_lock(&channel->lock);
    gt_status status = run(&x, collective, launch);
    pthread_mutex_unlock(&channel->lock);
    *sent_bytes = x.sent_bytes;
    return status;
}
