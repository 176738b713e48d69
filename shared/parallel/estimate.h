/* A step's time and memory in closed form, with no compressor and under conditions that never
 * change. It is thousands of times cheaper than a simulation and a few percent off, so it ranks
 * layouts and gives slopes. */
#ifndef GT_PARALLEL_ESTIMATE_H
#define GT_PARALLEL_ESTIMATE_H

#include "parallel/layer_cost.h"

typedef struct gt_stage_estimate {
    gt_layer_cost cost;        /* of all its layers */
    double transfer_s;         /* of a micro-batch's activations, to or from the next stage */
    double gather_s, finish_s; /* what it cannot hide before its first pass, and after its last */
    double peak_bytes;         /* it errs low, or a few percent high */
    double host_bytes;         /* what a rank offloads */
} gt_stage_estimate;

typedef struct gt_chunk_estimate {
    double seconds[GT_PASSES], hidden_s; /* as a layer's */
} gt_chunk_estimate;

typedef struct gt_step_estimate {
    double seconds;
    double around_s; /* of those, what goes to the collectives and the update, once a step */
    double swap_s;   /* of a tied weight's gradient, between the first stage and the last */
    gt_stage_estimate stages[GT_MAX_CHUNKS];
    gt_chunk_estimate chunks[GT_MAX_CHUNKS];
} gt_step_estimate;

/* Where the layout lists each stage's recomputed layers, the model's own choice is ignored. */
void gt_estimate_step(const gt_costing *costing, gt_step_estimate *estimate);

/* What a chunk's activations take to the next stage, and whether the two stand idle meanwhile. */
double gt_handover_s(const gt_costing *costing, int stage);
bool gt_waits_for_handovers(const gt_costing *costing);

/* The micro-batches whose activations the stage holds, of each of its layers. */
double gt_held_micro_batches(const gt_costing *costing, int stage);

#endif
