/* What the synchronous programs' operations do to a user's model, whose ranks are virtual. */
#ifndef GT_RUNTIME_VIRTUAL_VALUES_H
#define GT_RUNTIME_VIRTUAL_VALUES_H

#include "runtime/loop_state.h"

/* Makes the replica out of the common arrays. Gives the commons for its reducer, or NULL. */
gt_commons *gt_virtual_values_init(gt_loop *loop, const gt_reduce_setup *setup);
/* Both passes of all a step's micro-batches. The samples have been dealt. */
gt_status gt_virtual_passes(gt_loop *loop, const gt_op_call *call);
/* Copies the rank's own part of a sharded mean to the common one, unless it is there. */
void gt_virtual_share_part(gt_loop *loop, gt_range part);
/* Gives the share of the gradient that was applied. */
double gt_virtual_update(gt_loop *loop, int64_t step, float scale);
/* Leaves the job's result in the model's first copy, and gives its hash. */
uint64_t gt_virtual_finish(gt_loop *loop);

#endif
