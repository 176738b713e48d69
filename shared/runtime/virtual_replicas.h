/* What the simulated ranks of a user's model have in common. Each rank's loop is as ever, but its
 * arrays are these, and what all would do alike is done by the first to get there. */
#ifndef GT_RUNTIME_VIRTUAL_REPLICAS_H
#define GT_RUNTIME_VIRTUAL_REPLICAS_H

#include "reduce/commons.h"
#include "scenario/scenario.h"

typedef struct gt_virtual_replicas {
    gt_device device;
    gt_pool pool;
    /* [values] scratch, which holds nothing from one operation to the next. */
    float *gradient, *weights;
    float *mean;              /* [values] of the last reduction */
    float *anchor, *velocity; /* [values] of local SGD; otherwise NULL */
    gt_commons *commons;      /* [places] for the ranks at each place of an island */
    int64_t *moved;           /* [places] for gt_is_first: the outer steps taken there */
    int *passes;              /* [islands] towards each one's next step */
    int64_t updated;          /* for gt_is_first */
    double applied_share;     /* of that update */
    uint64_t hash;            /* of the final weights; 0 before */
} gt_virtual_replicas;

/* Starts the model's copies. Free it even after a failure. */
gt_status gt_virtual_replicas_init(gt_virtual_replicas *replicas, const gt_scenario *scenario,
                                   gt_error *error);
void gt_virtual_replicas_free(gt_virtual_replicas *replicas);

#endif
