/* Ends a round: the members agree on what happened, the leader records it, the policies decide. */
#ifndef GT_RUNTIME_OBSERVE_H
#define GT_RUNTIME_OBSERVE_H

#include "runtime/loop_state.h"

/* With `kept`, what the policies see goes on record too. */
void gt_observations_init(gt_loop *loop, bool kept);
/* Gives each member every report. The bytes are those of a rank's encoded gradient. */
gt_status gt_exchange_reports(gt_loop *loop, double payload_bytes, gt_usage *usage);
/* Once the round counts. The bytes are those of a rank's gradient as it is. */
gt_status gt_conclude_round(gt_loop *loop, int64_t steps, double raw_bytes, const gt_usage *usage);
/* A gt_action_sink, whose context is the loop. */
void gt_publish_action(void *loop, const char *policy, const gt_action *action);

#endif
