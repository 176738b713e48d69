/* One rank's values: a real model that learns, or a made-up gradient of a profile's size. */
#ifndef GT_RUNTIME_REPLICA_H
#define GT_RUNTIME_REPLICA_H

#include "reduce/buckets.h"
#include "runtime/engine.h"
#include "scenario/scenario.h"

typedef struct gt_replica {
    const gt_scenario *scenario;
    gt_engine *engine;
    const gt_buckets *buckets;
    bool trains;

    /* [values] in the device's memory. A real model's output is its gradient. */
    float *gradient, *output, *weights;

    /* Of a real model, in host memory. On a host device the first two are the arrays above. */
    float *host_gradient, *host_weights;
    const float *result; /* the weights to evaluate: these, or those that streaming islands share */
    float *optimizer;    /* [slots][values] */
    float *accumulated;
    int slots;
    gt_model *model;
    gt_sampler *sampler;
    uint32_t *samples;
    /* In place of those three and the optimiser. The arrays are then gt_virtual_replicas'. */
    const gt_user_model *user_model;
    int copy;
    double loss; /* the mean over this step's micro-batches so far */

    /* Set these before a step. */
    int batch, shard;
    uint64_t position; /* in the shard; each micro-batch moves it on */
    float weight;      /* of this rank's gradient, with 1 for an equal share */
} gt_replica;

gt_status gt_replica_init(gt_replica *replica, const gt_scenario *scenario, gt_engine *engine,
                          const gt_buckets *buckets, gt_pool *pool);
void gt_replica_free(gt_replica *replica);

/* The work of a forward or backward operation. After a step's last micro-batch, a bucket's gradient
 * is the weighted mean over them all; where each is reduced, it is each one's share of that. */
void gt_replica_pass(gt_replica *replica, const gt_op *op);
/* Adds a range of a micro-batch's reduced gradient to those before, and leaves the sum in the
 * output. */
void gt_replica_accumulate(gt_replica *replica, int micro_batch, gt_range range);

/* Updates a range of the weights from scale * output, without clipping. */
void gt_replica_optimize(gt_replica *replica, gt_range range, int64_t update, float scale);
/* The sum of squares of a range of the output; 0 without a real model. */
double gt_replica_square_norm(gt_replica *replica, gt_range range);
/* What clipping leaves of a gradient that is `scale` times one of this norm; 0 if it is not finite,
 * and the step is to be skipped. */
float gt_applied_share(const gt_replica *replica, double square_norm, float scale);
/* Clips a range of the gradient by its own norm, and updates those weights. Gives that share. */
float gt_replica_update(gt_replica *replica, gt_range range, int64_t update, float scale);

/* Copy a range of a real model's array between the host and the device, where they differ. */
void gt_replica_upload(gt_replica *replica, float *device, const float *host, gt_range range);
void gt_replica_download(gt_replica *replica, float *host, const float *device, gt_range range);

/* Call the first before using a range of `host_weights`, and the second after changing it. */
void gt_replica_read_weights(gt_replica *replica, gt_range range);
void gt_replica_write_weights(gt_replica *replica, gt_range range);

static inline gt_range gt_all_values(const gt_replica *replica) {
    gt_range all = {0, replica->buckets->values};
    return all;
}

/* The values of the buckets that an operation works on. */
static inline gt_range gt_op_values(const gt_replica *replica, const gt_op *op) {
    const gt_bucket *first = &replica->buckets->items[op->bucket],
                    *last = first + op->bucket_count - 1;
    gt_range range = {first->range.offset,
                      last->range.offset + last->range.count - first->range.offset};
    return range;
}

#endif
