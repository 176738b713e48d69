/* Plays a pipeline's passes in their order, at the times of an estimate. Unequal stages and slow
 * links stall a pipeline in ways that no closed form follows, and this does, in microseconds. */
#ifndef GT_SEARCH_PLAYBACK_H
#define GT_SEARCH_PLAYBACK_H

#include "parallel/estimate.h"

enum { GT_KEPT_ORDERS = 64 };

/* Start from zero. It keeps the orders that it has played last. */
typedef struct gt_playback {
    struct gt_played_order {
        uint64_t key;
        struct gt_played_pass *passes;
        double *ready_s; /* when each input arrives */
        int count;
    } orders[GT_KEPT_ORDERS];
    double passes; /* played so far */
} gt_playback;

/* The step's time. That of the closed form, if there is one stage or memory runs out. */
double gt_play_step(gt_playback *playback, const gt_costing *costing,
                    const gt_step_estimate *estimate);
void gt_playback_free(gt_playback *playback);

#endif
