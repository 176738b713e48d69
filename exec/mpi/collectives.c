/* Collectives as the shared schedules' messages. MPI's own would add in an order of their own, and
 * need every rank's help to form a group. */
#include "exec/mpi/process.h"

#include "base/units.h"
#include "collective/plan.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The messages of one round. */
typedef struct exchange {
    gt_process *process;
    gt_stream *stream;
    const gt_collective *collective;
    int own, count, awaited;
    size_t sent_bytes, longest;
} exchange;

static void post(exchange *x, bool sends, int member, const void *data, size_t bytes) {
    int peer = x->collective->group->ranks[member];
    x->longest = bytes > x->longest ? bytes : x->longest;
    x->sent_bytes += sends ? bytes : 0;
    x->awaited = sends ? x->awaited : peer;
    gt_post(x->process, sends, peer, x->stream->tag, data, bytes > INT_MAX ? 0 : bytes,
            &x->stream->requests[x->count++]);
}

static gt_status complete(exchange *x) {
    if (x->longest > INT_MAX)
        return GT_FAIL(x->process->engine.error, GT_ERR_UNSUPPORTED,
                       "a message of %s is over MPI's limit of 2 GiB; use more layers or ranks",
                       gt_show_bytes((double)x->longest).text);
    int count = x->count;
    x->count = 0;
    return gt_await(x->process, count, x->stream->requests, x->stream->statuses, x->awaited);
}

static size_t received_bytes(const exchange *x, int request) {
    int bytes;
    MPI_Get_count(&x->stream->statuses[request], MPI_BYTE, &bytes);
    return (size_t)bytes;
}

static gt_status reserve_scratch(gt_stream *stream, size_t bytes) {
    if (bytes <= stream->scratch_bytes)
        return GT_OK;
    free(stream->scratch);
    stream->scratch = malloc(bytes);
    stream->scratch_bytes = stream->scratch ? bytes : 0;
    return stream->scratch ? GT_OK : GT_FAIL_MEMORY(stream->process->engine.error);
}

/* With `input`, the ring's first pass reads from there and receives straight into the output. */
static gt_status dense_round(exchange *x, const gt_plan *plan, const gt_phase *phase, int round,
                             const char *input) {
    gt_element element = x->collective->element;
    char *data = x->collective->data;
    const char *addends[GT_MAX_TRANSFERS];
    gt_transfer transfers[GT_MAX_TRANSFERS];
    int count = gt_phase_transfers(plan->group, plan->count, phase, round, x->own, transfers);
    size_t width = gt_element_bytes(element), used = 0;
    for (int i = 0; i < count && !input; i++)
        used += !transfers[i].sends && transfers[i].adds ? transfers[i].range.count * width : 0;
    GT_TRY(reserve_scratch(x->stream, used));
    for (int i = 0; i < count; i++) {
        const gt_transfer *t = &transfers[i];
        size_t offset = t->range.offset * width, bytes = t->range.count * width;
        const char *buffer = t->sends && input && round == 0 ? input + offset : data + offset;
        addends[i] = NULL;
        if (bytes == 0)
            continue;
        if (!t->sends && t->adds) {
            addends[i] = input ? input + offset : x->stream->scratch + (used -= bytes);
            buffer = input ? buffer : addends[i];
        }
        post(x, t->sends, t->peer, buffer, bytes);
    }
    GT_TRY(complete(x));
    for (int i = 0; i < count; i++)
        if (addends[i])
            gt_elements_add(element, data + transfers[i].range.offset * width, addends[i],
                            transfers[i].range.count);
    return GT_OK;
}

static gt_status run_dense(exchange *x) {
    const gt_collective *c = x->collective;
    size_t bytes = c->count * gt_element_bytes(c->element);
    gt_plan plan;
    gt_plan_collective(&plan, c, (double)bytes * c->scale);
    const char *input = c->input != c->data ? c->input : NULL;
    if (input && (plan.phase_count == 0 || plan.phases[0].pattern > GT_PATTERN_ACROSS_CELLS)) {
        memcpy(c->data, input, bytes);
        input = NULL;
    }
    for (int p = 0; p < plan.phase_count; p++)
        for (int round = 0; round < plan.phases[p].rounds; round++)
            GT_TRY(dense_round(x, &plan, &plan.phases[p], round, p == 0 ? input : NULL));
    return GT_OK;
}

static gt_status gather_payloads(exchange *x) {
    const gt_collective *c = x->collective;
    int size = c->group->count;
    for (int round = 0; round + 1 < size; round++) {
        size_t out = (size_t)((x->own + size - round) % size), in = (out + size - 1) % size;
        post(x, false, (x->own + size - 1) % size, gt_bytes_at(c->data, in * c->stride), c->stride);
        post(x, true, (x->own + 1) % size, gt_bytes_at(c->data, out * c->stride), c->sizes[out]);
        GT_TRY(complete(x));
        c->sizes[in] = received_bytes(x, 0);
    }
    return GT_OK;
}

static gt_status exchange_payloads(exchange *x) {
    const gt_collective *c = x->collective;
    size_t size = (size_t)c->group->count, own = (size_t)x->own;
    for (size_t distance = 1; distance < size; distance++) {
        size_t from = (own + size - distance) % size, to = (own + distance) % size;
        post(x, false, (int)from, gt_bytes_at(c->data, from * c->stride), c->stride);
        post(x, true, (int)to, gt_bytes_at(c->input, to * c->stride), c->input_sizes[to]);
    }
    c->sizes[own] = c->input_sizes[own];
    memcpy((char *)c->data + own * c->stride, (const char *)c->input + own * c->stride,
           c->sizes[own]);
    x->awaited = -1;
    GT_TRY(complete(x));
    for (size_t distance = 1; distance < size; distance++)
        c->sizes[(own + size - distance) % size] = received_bytes(x, 2 * ((int)distance - 1));
    return GT_OK;
}

static gt_status shift_payload(exchange *x) {
    const gt_collective *c = x->collective;
    int size = c->group->count;
    post(x, false, (x->own + size - 1) % size, c->data, c->stride);
    post(x, true, (x->own + 1) % size, c->input, c->input_sizes[0]);
    GT_TRY(complete(x));
    c->sizes[0] = received_bytes(x, 0);
    return GT_OK;
}

gt_status gt_mpi_communicate(gt_stream *stream, gt_collective *collective, int launch,
                             double *sent_bytes) {
    (void)launch; /* each axis has its own tag, so their order does not matter */
    gt_process *process = stream->process;
    exchange x = {.process = process,
                  .stream = stream,
                  .collective = collective,
                  .own = gt_member_of(collective->group, process->engine.first_rank),
                  .awaited = -1};
    double start_s = gt_process_now(process);
    GT_TRY(collective->kind == GT_GATHER_PAYLOADS     ? gather_payloads(&x)
           : collective->kind == GT_EXCHANGE_PAYLOADS ? exchange_payloads(&x)
           : collective->kind == GT_SHIFT_PAYLOAD     ? shift_payload(&x)
                                                      : run_dense(&x));
    collective->seconds = gt_process_now(process) - start_s;
    *sent_bytes = (double)x.sent_bytes;
    return GT_OK;
}
