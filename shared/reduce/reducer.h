/* The real values behind a program's reduction of gradients. */
#ifndef GT_REDUCE_REDUCER_H
#define GT_REDUCE_REDUCER_H

#include "reduce/commons.h"
#include "reduce/held_back.h"
#include "reduce/scheme.h"
#include "reduce/small_tensors.h"

typedef struct gt_reducer {
    gt_reduce_context context; /* keep its setup and member those of the program */
    const gt_buckets *buckets;
    gt_bucket_values *values; /* [buckets + 1] */
    float *memory;            /* [values] error feedback, or NULL */
    gt_bucket small_bucket;
    gt_small_tensors small;
    bool memory_in_use;     /* the last reduction may have held something back */
    bool memory_was_in_use; /* before the step */
    gt_held_back held;
    gt_commons *commons; /* or NULL */
    gt_error *error;
} gt_reducer;

typedef struct gt_reducer_options {
    int rank;
    uint64_t seed;
    int least_members;  /* the setup has the most */
    bool may_feed_back; /* a lossy compressor gets memory even if the scenario turns feedback off */
    bool trains;        /* a step may be skipped or clipped */
    gt_device *const *devices; /* of the compute stream and the codec stream */
    gt_commons *commons;       /* may be NULL; see gt_can_share */
    gt_error *error;
} gt_reducer_options;

/* Whether ranks can have a gt_commons. If not, each needs its input until the reduction ends. */
bool gt_can_share(const gt_reduce_setup *setup);

void gt_reducer_init(gt_reducer *reducer, const gt_reduce_setup *setup, const gt_buckets *buckets,
                     const gt_reducer_options *options, gt_pool *pool);
/* Points every bucket into two flat arrays, which may be the same. */
void gt_reducer_attach(gt_reducer *reducer, float *input, float *output);
/* With a gt_commons: call it as soon as the input holds a fragment's buckets. It does ahead of time
 * all the work that reads them. Without one, it does nothing. */
gt_status gt_reducer_take_input(gt_reducer *reducer, gt_device *device, int fragment);
/* The work of an operation of GT_TASK_REDUCE. */
gt_status gt_reducer_run(gt_reducer *reducer, gt_op_call *call);
/* Call once a reduction has ended. The mean is the output times what this returns. */
float gt_reducer_finish(gt_reducer *reducer);
/* The same factor, while other buckets are still to be reduced. */
float gt_reducer_scale(const gt_reducer *reducer);
/* Of the last reduction's encoded gradient. */
double gt_reducer_payload_bytes(const gt_reducer *reducer);
/* As gt_held_back_keep and gt_held_back_settle. */
void gt_reducer_keep(gt_reducer *reducer, gt_device *device);
void gt_reducer_settle(gt_reducer *reducer, gt_device *device, double share);
/* Zeroes the compressor's own state, and with `memory_too` the error feedback. */
void gt_reducer_forget(gt_reducer *reducer, gt_device *device, bool memory_too);

/* Explains a codec's failure, and passes its status on. */
gt_status gt_explain_codec(gt_status status, const gt_compression *compression, int rank,
                           gt_error *error);

#endif
