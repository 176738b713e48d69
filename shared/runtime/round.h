/* Gets a round ready: its programs for the policies' decision, and its samples. */
#ifndef GT_RUNTIME_ROUND_H
#define GT_RUNTIME_ROUND_H

#include "runtime/loop_state.h"

/* Brings the programs' setup up to the decision, for a round whose last step is `step`. True if
 * they must be built again. */
bool gt_follow_decision(gt_loop *loop, int64_t step);
/* Gives the reducers that setup, and their place among these [ranks], or with NULL among all. */
void gt_tell_reducers(gt_loop *loop, const bool *member);
/* The shard of the data that a member of those who are `dealt` samples reads in this turn. */
int gt_data_shard(const gt_loop *loop, const gt_group *dealt, int64_t turn, int member);
/* This rank's batch over the members' mean. */
float gt_batch_weight(const gt_loop *loop);
/* Sets the replica's batch, shard, position and weight. */
void gt_deal_samples(gt_loop *loop, int64_t step);
/* One step of a program for the group, without bindings. */
gt_submission gt_submission_of(const gt_loop *loop, const gt_program *program, int64_t step);

static inline gt_submission gt_submission_like(gt_submission other, const gt_program *program,
                                               int64_t first_step, int64_t steps) {
    other.program = program;
    other.first_step = first_step;
    other.steps = steps;
    return other;
}

/* Shares one number from each member, into loop->reports[rank].value. */
gt_status gt_share_value(gt_loop *loop, double value);
/* Whether every member has the same hash. */
gt_status gt_all_equal(gt_loop *loop, uint64_t hash, bool *equal);

#endif
