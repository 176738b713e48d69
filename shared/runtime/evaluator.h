/* Scores weights on held-out data without holding up the steps that are being timed. */
#ifndef GT_RUNTIME_EVALUATOR_H
#define GT_RUNTIME_EVALUATOR_H

#include "runtime/replica.h"

enum { GT_SNAPSHOTS = 32 };

/* Weights are copied, and scored when the job ends or the copies run out. A job that stops at its
 * target scores them at once, and so does a user's model. */
typedef struct gt_evaluator {
    gt_replica *replica;
    float *snapshots; /* [GT_SNAPSHOTS][values] */
    int64_t steps[GT_SNAPSHOTS];
    double times_s[GT_SNAPSHOTS];
    int count;
    bool stop; /* the target is reached, and the scenario says to stop there */
} gt_evaluator;

void gt_evaluator_init(gt_evaluator *evaluator, gt_replica *replica, gt_pool *pool);
/* Whether an evaluation falls due as the count of finished steps goes from `before` to `after`. */
bool gt_evaluation_due(const gt_replica *replica, int64_t before, int64_t after);
/* Takes the replica's weights, as they are after `steps` steps. */
gt_status gt_evaluator_take(gt_evaluator *evaluator, int64_t steps, double time_s);
void gt_evaluator_flush(gt_evaluator *evaluator);

uint64_t gt_weights_hash(const gt_replica *replica);
/* Whether the loss says that training has blown up; `first_loss` is 0 before the first step. */
bool gt_diverged(double loss, double *first_loss);

#endif
