/* Saves the step loop's state, and goes on from it: from a checkpoint in a new run, and from a
 * snapshot in memory when another process has died. */
#ifndef GT_RUNTIME_RESUME_H
#define GT_RUNTIME_RESUME_H

#include "runtime/loop_state.h"

/* The first of these that there is: a snapshot, a checkpoint, or the job's start. */
gt_status gt_resume_or_start(gt_loop *loop);
gt_status gt_take_snapshot(gt_loop *loop);
/* Takes one, and saves a checkpoint if that is due. Call after each round, once the members are
 * those of the next. */
gt_status gt_keep_round(gt_loop *loop);

static inline bool gt_recovers(const gt_loop *loop) {
    return loop->engine->snapshots && loop->engine->snapshots->chosen;
}

#endif
