/* The buffers behind a program, where an engine moves real bytes and no model trains. Gradients are
 * made up, and go through the real compressor. Activations and weights are bytes of the right size.
 */
#ifndef GT_RUNTIME_MADE_UP_VALUES_H
#define GT_RUNTIME_MADE_UP_VALUES_H

#include "reduce/reducer.h"
#include "runtime/programs.h"
#include "runtime/replica.h"

typedef struct gt_stream_buffers {
    char *data, *input; /* the second is for an all-to-all */
    size_t *sizes, *input_sizes;
} gt_stream_buffers;

typedef struct gt_made_up_values {
    const gt_scenario *scenario;
    const int *batch; /* the rank's, which a policy may change between steps */
    int rank;
    gt_reducer *reducers[GT_WEIGHT_GROUPS]; /* NULL for a group without weights */
    gt_replica experts;
    gt_reducer expert_reducer;
    gt_stream_buffers streams[GT_MAX_STREAMS];
} gt_made_up_values;

/* `dense` is the reducer of the stage's dense buckets. The programs have been built. */
gt_status gt_made_up_values_init(gt_made_up_values *values, const gt_programs *programs,
                                 gt_reducer *dense, const int *batch, gt_engine *engine,
                                 gt_pool *pool);
gt_bindings gt_made_up_bindings(gt_made_up_values *values);

#endif
