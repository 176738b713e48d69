/* A program's peak memory, from the lifetimes of its buffers. */
#include "program/lifetimes.h"

#include <stdlib.h>

typedef struct lifetime {
    int uses_left;
    bool alive;
} lifetime;

static void count(gt_memory_peak *now, const gt_buffer *buffer, double sign) {
    now->bytes += sign * buffer->bytes;
    now->parts_bytes[buffer->part] += sign * buffer->bytes;
}

gt_status gt_program_peak(const gt_program *program, gt_memory_peak *peak, gt_error *error) {
    lifetime *lifetimes = calloc((size_t)program->buffer_count + 1, sizeof *lifetimes);
    if (!lifetimes)
        return GT_FAIL_MEMORY(error);
    gt_memory_peak now = {0};
    for (int b = 0; b < program->buffer_count; b++) {
        lifetimes[b].uses_left = program->buffers[b].kept;
        if (!program->buffers[b].persistent)
            continue;
        count(&now, &program->buffers[b], 1);
        lifetimes[b] = (lifetime){.uses_left = 1, .alive = true};
    }
    for (const gt_op *op = program->ops; op < program->ops + program->count; op++) {
        if (op->scratch_bytes > now.largest_scratch_bytes)
            now.largest_scratch_bytes = op->scratch_bytes;
        for (const gt_use *use = op->uses; use < op->uses + op->use_count; use++)
            lifetimes[use->buffer].uses_left++;
    }
    for (*peak = now; now.op < program->count; now.op++) {
        const gt_op *op = &program->ops[now.op];
        for (const gt_use *use = op->uses; use < op->uses + op->use_count; use++) {
            if (!lifetimes[use->buffer].alive)
                count(&now, &program->buffers[use->buffer], 1);
            lifetimes[use->buffer].alive = true;
        }
        if (now.bytes + op->scratch_bytes > peak->bytes) {
            *peak = now;
            count(peak, &(gt_buffer){.bytes = op->scratch_bytes, .part = GT_MEMORY_ACTIVATIONS}, 1);
        }
        for (const gt_use *use = op->uses; use < op->uses + op->use_count; use++)
            if (--lifetimes[use->buffer].uses_left == 0)
                count(&now, &program->buffers[use->buffer], -1);
    }
    free(lifetimes);
    return GT_OK;
}

const char *gt_memory_part_label(gt_memory_part part) {
    static const char *const LABELS[GT_MEMORY_PARTS] = {"weights", "gradients", "optimizer",
                                                        "activations", "buffers"};
    return LABELS[part];
}
