/* Leaving ranks out and taking them back. */
#ifndef GT_RUNTIME_MEMBERSHIP_H
#define GT_RUNTIME_MEMBERSHIP_H

#include "runtime/loop_state.h"

void gt_membership_init(gt_loop *loop);
/* Copies what all members hold alike into loop->recall, and gives its size. */
size_t gt_pack_common_state(gt_loop *loop);
void gt_unpack_common_state(gt_loop *loop, const char *packed);
/* Carries out the decision on who takes part. */
gt_status gt_regroup(gt_loop *loop);
/* The leader puts the latest probes of excluded ranks in their reports. */
gt_status gt_collect_probes(gt_loop *loop);
/* Tells excluded ranks that the job is over. */
gt_status gt_dismiss_excluded(gt_loop *loop);

/* Whether links are timed between islands, and not between nodes. */
static inline bool gt_probes_by_island(const gt_layout *layout) {
    return layout->has_outer_steps && gt_has_axes(layout);
}

#endif
