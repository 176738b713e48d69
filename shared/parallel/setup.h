/* What the builder and its passes are given. */
#ifndef GT_PARALLEL_SETUP_H
#define GT_PARALLEL_SETUP_H

#include "parallel/partition.h"
#include "reduce/reductions.h"

typedef struct gt_step_setup {
    const gt_workload *workload;
    const gt_strategy *strategy;
    const gt_partition *partition;
    gt_reduce_setup reduce; /* its members are ranks, or with local SGD islands */
    bool fuses; /* like layers and like exchanges become one operation, which only timing can run */
    bool outline; /* layers keep their exchanges to themselves, which is enough to count memory */
    bool alone;   /* nothing is sent: a rank that has been left out times itself */
    int stage;    /* whose role is being built */
} gt_step_setup;

/* What a stage gives the compressor of one group of its weights. */
gt_reduced_weights gt_reduced_weights_of(const gt_step_setup *setup, int stage, int weights);

#endif
