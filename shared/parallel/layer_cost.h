/* What a layer takes on one stage, in closed form: its passes with their exchanges, its weights'
 * collectives, and its memory. */
#ifndef GT_PARALLEL_LAYER_COST_H
#define GT_PARALLEL_LAYER_COST_H

#include "model/layer.h"
#include "parallel/layout.h"
#include "parallel/stage_place.h"
#include "parallel/strategy.h"

/* For one micro-batch. */
typedef struct gt_layer_cost {
    double seconds[GT_PASSES];
    double hidden_s;           /* what a forward and a backward pass gain by running together */
    double gather_s, reduce_s; /* of its weights and its gradients, once */
    double fetch_s, send_s;    /* of those, from the host and to it */
    double update_s, state_bytes, saved_bytes, host_bytes;
    double passing_bytes; /* the most that one of its layers needs for a moment */
} gt_layer_cost;

enum { GT_REMEMBERED_TIMES = 8192, GT_REMEMBERED_COSTS = 1024 };

/* Start from zero, but for the cluster. That must not change while this is in use, and `revision`
 * must whenever a model, or its tp, cp or ep, does. */
typedef struct gt_cost_memory {
    const gt_cluster *cluster;
    uint64_t revision;
    struct gt_remembered_time {
        uint64_t key;
        double seconds;
    } times[GT_REMEMBERED_TIMES];
    struct gt_remembered_cost {
        uint64_t key;
        gt_layer_cost cost;
    } costs[GT_REMEMBERED_COSTS];
} gt_cost_memory;

/* A layout whose costs are wanted. Its split of the layers may change meanwhile. */
typedef struct gt_costing {
    gt_cost_memory *memory;
    const gt_layered_model *model;
    const gt_layout *layout;
    const gt_stage_place *places; /* [pp] */
    gt_axes axes;
    int micro_batches;
    bool reduces_each, gathers_each; /* in every micro-batch */
    uint64_t key;                    /* of all that a layer's cost depends on, but for its place */
} gt_costing;

gt_costing gt_costing_of(gt_cost_memory *memory, const gt_layered_model *model,
                         const gt_layout *layout, const gt_strategy *strategy,
                         const gt_stage_place *places);

/* It lasts until the next call. */
const gt_layer_cost *gt_cost_of_layer(const gt_costing *costing, int stage, int kind);
void gt_add_layer_cost(gt_layer_cost *sum, const gt_layer_cost *more, double times);

static inline double gt_work_s(const gt_layer_cost *cost) {
    return cost->seconds[GT_PASS_FORWARD] + cost->seconds[GT_PASS_BACKWARD] +
           cost->seconds[GT_PASS_INPUT_GRADIENT] + cost->seconds[GT_PASS_WEIGHT_GRADIENT];
}

/* Of a message between this stage and the next, or between the last and the first. */
double gt_transfer_s(const gt_costing *costing, int stage, double bytes);
/* Compute loses a share of its speed while communication runs. */
double gt_side_by_side_s(const gt_costing *costing, double compute_s, double network_s);

/* No layout with this model's tp, cp and ep gets a micro-batch through its layers in less, on such
 * GPUs and links. */
double gt_least_micro_batch_s(gt_cost_memory *memory, const gt_layered_model *model,
                              const gt_layout *layout, const gt_stage_place *place);

#endif
