/* Tells the host what the job does while it runs. Nothing here asks another rank. */
#include "bridge.h"

#include "record/tally.h"
#include "runtime/observe.h"
#include "runtime/replay.h"

#include <math.h>
#include <stdlib.h>

gt_status gt_bridge_show_step(gt_bridge *bridge) {
    const gt_loop *loop = &bridge->loop;
    const gt_step_record *last = &loop->last_step;
    return bridge->host.show(
        &(gt_live_view){.step = (double)loop->progress.step,
                        .batch = gt_batch_of(loop, bridge->engine.first_rank),
                        .level = last->level,
                        .loss = last->loss,
                        .step_time_s = last->duration_s,
                        .delay_s = last->communication_s,
                        .compression_s = last->compression_s,
                        .waiting_s = last->waiting_s,
                        .sent_bytes = last->sent_bytes / last->members,
                        .compression_ratio =
                            last->encoded_bytes > 0 ? last->raw_bytes / last->encoded_bytes : NAN});
}

void gt_bridge_tell_action(void *context, const char *policy, const gt_action *action) {
    gt_bridge *bridge = context;
    gt_loop *loop = &bridge->loop;
    gt_publish_action(loop, policy, action);
    gt_action_record record = gt_action_record_of(policy, action, loop->progress.time_s);
    json_t *decision = gt_action_json(loop->progress.step, &record);
    char *text = json_dumps(decision, JSON_REAL_PRECISION(12));
    if (text && bridge->host.decided(text, gt_leads(loop)) != GT_OK)
        bridge->late_status = GT_ERR_RUN;
    free(text);
    json_decref(decision);
}
