/* Builds programs. */
#include "program/program.h"

#include "base/units.h"

#include <stdlib.h>
#include <sys/mman.h>

static void clear_ops(gt_program *program) {
    program->count = 0;
    for (int stream = 0; stream < GT_STREAMS; stream++)
        program->last[stream] = GT_NO_OP;
}

void gt_program_begin(gt_program *program) {
    clear_ops(program);
    program->buffer_count = 0;
    program->payload_bytes = 0;
    program->status = GT_OK;
    program->revision++;
}

void gt_program_free(gt_program *program) {
    free(program->ops);
    free(program->previous);
    free(program->buffers);
    *program = (gt_program){0};
}

/* A long pipeline's programs take a gigabyte, and faulting that in by small pages takes as long as
 * simulating it. The advice covers the allocation's first page too, so that realloc can move it
 * whole. */
static void prefer_huge_pages(char *items, size_t bytes) {
    enum { PAGE_BYTES = 4096, LARGE_BYTES = 2 << 20 };
    size_t lead = (uintptr_t)items % PAGE_BYTES;
    if (items && bytes >= LARGE_BYTES)
        madvise(items - lead, lead + bytes, MADV_HUGEPAGE);
}

/* The array with room for one more item, or as it was after a failure. */
static void *grow(gt_program *program, void *items, int count, int expected, int *capacity,
                  size_t item_bytes) {
    if (program->status != GT_OK || count < *capacity)
        return items;
    int larger = *capacity ? 2 * *capacity : 16;
    while (larger < expected)
        larger *= 2;
    void *grown = larger <= GT_MAX_OPS ? realloc(items, (size_t)larger * item_bytes) : NULL;
    prefer_huge_pages(grown, (size_t)larger * item_bytes);
    if (grown)
        *capacity = larger;
    else
        program->status = larger <= GT_MAX_OPS ? GT_ERR_MEMORY : GT_ERR_INPUT;
    return grown ? grown : items;
}

int gt_program_add(gt_program *program, gt_op op) {
    program->ops = grow(program, program->ops, program->count, program->expected_count,
                        &program->capacity, sizeof op);
    if (program->status != GT_OK)
        return GT_NO_OP;
    if (op.kind == GT_OP_RECEIVE)
        op.stream = GT_STREAM_FIRST_RECEIVE + (op.axis == GT_AXIS_PREVIOUS_STAGE);
    else if (gt_op_communicates(&op))
        op.stream = GT_STREAM_FIRST_AXIS + (int)op.axis;
    if (gt_op_communicates(&op) && !op.label)
        op.label = op.kind == GT_OP_RECEIVE ? "receive" : gt_collective_label(op.collective);
    program->ops[program->count] = op;
    return program->last[op.stream] = program->count++;
}

int gt_program_add_buffer(gt_program *program, gt_buffer buffer) {
    program->buffers = grow(program, program->buffers, program->buffer_count, 0,
                            &program->buffer_capacity, sizeof buffer);
    if (program->status != GT_OK || buffer.bytes == 0)
        return GT_NO_BUFFER;
    program->buffers[program->buffer_count] = buffer;
    return program->buffer_count++;
}

/* A stream runs in order, so of the operations on one it is enough to wait for the latest. */
void gt_op_waits(gt_program *program, int op, int earlier) {
    if (op == GT_NO_OP || earlier == GT_NO_OP ||
        program->ops[op].stream == program->ops[earlier].stream)
        return;
    gt_op *waiter = &program->ops[op];
    int at = 0;
    while (at < waiter->wait_count &&
           program->ops[waiter->waits[at]].stream != program->ops[earlier].stream)
        at++;
    if (at == GT_MAX_WAITS)
        program->status = GT_ERR_RUN;
    else if (at == waiter->wait_count)
        waiter->waits[waiter->wait_count++] = earlier;
    else if (earlier > waiter->waits[at])
        waiter->waits[at] = earlier;
}

static void use(gt_program *program, int op, int buffer, bool writes) {
    if (op == GT_NO_OP || buffer == GT_NO_BUFFER)
        return;
    gt_op *user = &program->ops[op];
    if (user->use_count == GT_MAX_USES)
        program->status = GT_ERR_RUN;
    else
        user->uses[user->use_count++] = (gt_use){.buffer = (unsigned)buffer, .writes = writes};
}

void gt_op_reads(gt_program *program, int op, int buffer) {
    use(program, op, buffer, false);
}

void gt_op_writes(gt_program *program, int op, int buffer) {
    use(program, op, buffer, true);
}

gt_ops gt_program_take_ops(gt_program *program) {
    gt_ops taken = {.items = program->ops, .count = program->status == GT_OK ? program->count : 0};
    int capacity = program->capacity;
    program->ops = program->previous;
    program->capacity = program->previous_capacity;
    program->previous = taken.items;
    program->previous_capacity = capacity;
    clear_ops(program);
    return taken;
}

/* The old operation's `next` remembers its new index, for those that wait for it. */
int gt_program_keep(gt_program *program, gt_op *op) {
    for (int w = 0; w < op->wait_count; w++)
        op->waits[w] = program->previous[op->waits[w]].next;
    return op->next = gt_program_add(program, *op);
}

void gt_program_add_persistent_buffers(gt_program *program, const gt_program *from) {
    for (const gt_buffer *b = from->buffers; b < from->buffers + from->buffer_count; b++)
        if (b->persistent)
            gt_program_add_buffer(program, *b);
}

void gt_program_add_step(gt_program *program, const gt_program *added, int step) {
    gt_op mark = {.kind = GT_OP_HOST, .label = "step begins", .step = step};
    int begins = gt_program_add(program, mark), first_buffer = program->buffer_count;
    for (int b = 0; b < added->buffer_count; b++) {
        gt_buffer buffer = added->buffers[b];
        if (buffer.persistent) /* an empty buffer would get no number */
            buffer = (gt_buffer){.label = buffer.label, .bytes = 1, .part = buffer.part};
        gt_program_add_buffer(program, buffer);
    }
    for (int i = 0; i < added->count; i++) {
        gt_op op = added->ops[i];
        op.step = step;
        for (int w = 0; w < op.wait_count; w++)
            op.waits[w] += begins + 1;
        for (int u = 0; u < op.use_count; u++)
            op.uses[u].buffer += (unsigned)first_buffer;
        gt_op_waits(program, gt_program_add(program, op),
                    added->first[op.stream] == i ? begins : GT_NO_OP);
    }
    mark.label = "step ends";
    for (int stream = GT_STREAM_COMPUTE + 1; stream < GT_STREAMS; stream++)
        if (added->last[stream] != GT_NO_OP && program->status == GT_OK)
            gt_op_waits(program, gt_program_add(program, mark), begins + 1 + added->last[stream]);
}

gt_status gt_fail_too_many_ops(gt_error *error) {
    return GT_FAIL(
        error, GT_ERR_INPUT,
        "a step is over the limit of %s operations; use larger buckets or fewer micro-batches",
        gt_show_count(GT_MAX_OPS).text);
}

void gt_program_trim(gt_program *program) {
    free(program->previous);
    program->previous = NULL;
    program->previous_capacity = 0;
}

gt_status gt_program_finish(gt_program *program, gt_error *error) {
    if (program->status == GT_ERR_INPUT)
        return gt_fail_too_many_ops(error);
    if (program->status == GT_ERR_RUN)
        return GT_FAIL(error, GT_ERR_RUN, "an operation has too many buffers or waits");
    if (program->status != GT_OK)
        return GT_FAIL_MEMORY(error);
    for (int stream = 0; stream < GT_STREAMS; stream++)
        program->first[stream] = program->count;
    int latest[GT_STREAMS] = {0}, launches = 0;
    for (int i = 0; i < program->count; i++) {
        gt_op *op = &program->ops[i];
        if (program->first[op->stream] == program->count)
            program->first[op->stream] = i;
        else
            program->ops[latest[op->stream]].next = i;
        latest[op->stream] = i;
        op->next = program->count;
        op->launch = launches;
        launches += gt_op_communicates(op);
        for (int w = 0; w < op->wait_count; w++)
            program->ops[op->waits[w]].awaited = true;
    }
    return GT_OK;
}

const char *gt_stream_label(int stream) {
    if (stream >= GT_STREAM_FIRST_RECEIVE)
        return stream == GT_STREAM_FIRST_RECEIVE ? "from pp-" : "from pp+";
    if (stream >= GT_STREAM_FIRST_AXIS)
        return gt_axis_label((gt_axis_name)(stream - GT_STREAM_FIRST_AXIS));
    return stream == GT_STREAM_COMPUTE ? "compute" : "codec";
}
