/* Lists the step loop's fields. Their names are part of the checkpoint's format. */
#include "runtime/saved_state.h"

static void describe_progress(gt_progress *progress, gt_state *state) {
    gt_state_add(state, gt_host_field(GT_STATE_INT64, &progress->step, 1), "progress.step");
    gt_state_add(state, gt_host_field(GT_STATE_INT64, &progress->evaluated_step, 1),
                 "progress.evaluated_step");
    gt_state_add(state, gt_host_field(GT_STATE_FLOAT64, &progress->time_s, 1), "progress.time_s");
    gt_state_add(state, gt_host_field(GT_STATE_FLOAT64, &progress->step_s, 1), "progress.step_s");
    gt_state_add(state, gt_host_field(GT_STATE_FLOAT64, &progress->first_loss, 1),
                 "progress.first_loss");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, &progress->stopped, 1), "progress.stopped");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, &progress->memory_in_use, 1),
                 "progress.error_feedback_in_use");
}

void gt_describe_loop_state(gt_loop *loop, gt_state *state) {
    gt_replica *replica = &loop->replica;
    size_t values = loop->reducer.buckets->values, ranks = (size_t)loop->scenario->cluster.ranks;
    describe_progress(&loop->progress, state);
    gt_controller_describe(&loop->controller, state);
    gt_state_add(state, gt_host_field(GT_STATE_INT64, loop->positions, ranks), "positions");
    loop->checkpoints.common_fields = state->count;
    gt_state_add(state, gt_host_field(GT_STATE_FLOAT32, replica->host_weights, values), "weights");
    gt_state_add(
        state, gt_host_field(GT_STATE_FLOAT32, replica->optimizer, (size_t)replica->slots * values),
        "optimizer");
    gt_state_add(state, gt_device_field(loop->reducer.memory, values), "error_feedback");
    gt_held_back_describe(&loop->reducer.held, state);
    for (int b = 0; b < loop->reducer.buckets->count; b++) {
        const gt_bucket_values *bucket = &loop->reducer.values[b];
        gt_state_add(state, gt_device_field(bucket->state, bucket->state_count), "compressor.%d",
                     b);
    }
    gt_state_add(state, gt_host_field(GT_STATE_FLOAT32, loop->velocity, values), "outer_momentum");
    if (gt_streams(&loop->scenario->strategy))
        gt_state_add(state, gt_host_field(GT_STATE_FLOAT32, loop->anchor, values),
                     "shared_weights");
}
