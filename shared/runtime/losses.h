/* The step loop's side of the membership protocol, for an engine whose ranks all keep the view. */
#ifndef GT_RUNTIME_LOSSES_H
#define GT_RUNTIME_LOSSES_H

#include "runtime/loop_state.h"

void gt_losses_init(gt_loop *loop);
/* Takes the workers of the ranks that are not `alive` out of the view. False, with nothing
 * changed, if too few would be left. */
bool gt_evict_workers(gt_loop *loop, const bool *alive);
/* Takes those out of the policies' decision too. */
void gt_exclude_lost(gt_loop *loop, const char *reason);
/* Call once the members have a round's reports. Evicts the workers that `failure` events have
 * struck, and gives the time that it would take real ones to notice and to regroup. */
double gt_notice_failures(gt_loop *loop);
/* Commits the round with the policies' choice of members, and lets in those who are back from a
 * failure. Gives the time that real workers would take for that. */
double gt_commit_round(gt_loop *loop);

static inline bool gt_is_lost(const gt_loop *loop, int rank) {
    return loop->view &&
           loop->view->seats[gt_worker_of(&loop->scenario->layout, rank)].role == GT_SEAT_EMPTY;
}

#endif
