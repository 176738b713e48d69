/* A worker that has no saved state to go on from counts as lost, and joins again if it can. */
#include "runtime/resume.h"

#include "checkpoint/stream.h"
#include "runtime/losses.h"
#include "runtime/membership.h"
#include "runtime/outer_values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Made-up values are not worth a copy. */
static bool stream_own_state(gt_loop *loop, FILE *file, bool saving) {
    const gt_state *state = &loop->checkpoints.state;
    gt_checkpoint_stream stream = {file, saving, loop->pool.device, loop->checkpoints.staging};
    bool is_whole = true;
    for (size_t i = loop->checkpoints.common_fields; loop->replica.trains && i < state->count; i++)
        is_whole = is_whole && gt_stream_values(&stream, &state->fields[i]);
    return is_whole;
}

/* An island that has just returned gets the weights only in its first round. */
static bool has_state(const gt_loop *loop) {
    return !loop->left_behind &&
           !(loop->rejoin_due && !gt_was_chosen(loop, loop->engine->first_rank));
}

gt_status gt_take_snapshot(gt_loop *loop) {
    gt_snapshots *snapshots = loop->engine->snapshots;
    if (!snapshots || !has_state(loop))
        return GT_OK;
    gt_snapshot taken = {loop->progress.rounds, loop->progress.step,
                         .common_bytes = gt_pack_common_state(loop)};
    FILE *file = open_memstream(&taken.data, &taken.bytes);
    if (!file)
        return GT_FAIL_MEMORY(loop->engine->error);
    bool is_whole = fwrite(loop->recall, taken.common_bytes, 1, file) == 1 &&
                    stream_own_state(loop, file, true);
    if (fclose(file) != 0 || !is_whole) {
        free(taken.data);
        return GT_FAIL_MEMORY(loop->engine->error);
    }
    free(snapshots->older.data);
    snapshots->older = snapshots->newest;
    snapshots->newest = taken;
    return GT_OK;
}

static gt_status restore_snapshot(gt_loop *loop) {
    const gt_snapshots *snapshots = loop->engine->snapshots;
    const gt_snapshot *own = &snapshots->newest;
    gt_unpack_common_state(loop, snapshots->chosen);
    if (snapshots->fates[loop->engine->first_rank] != GT_HAS_SNAPSHOT)
        return GT_OK;
    FILE *file = fmemopen(own->data, own->bytes, "r");
    if (!file)
        return GT_FAIL_MEMORY(loop->engine->error);
    bool is_whole =
        fseek(file, (long)own->common_bytes, SEEK_SET) == 0 && stream_own_state(loop, file, false);
    fclose(file);
    return is_whole ? GT_OK : GT_FAIL_MEMORY(loop->engine->error);
}

static gt_status go_on_without_the_lost(gt_loop *loop) {
    const gt_fate *fates = gt_recovers(loop) ? loop->engine->snapshots->fates : NULL;
    bool *stays = loop->scratch_members;
    for (int rank = 0; rank < loop->scenario->cluster.ranks; rank++)
        stays[rank] = !fates ? gt_is_chosen(loop, rank)
                             : fates[rank] == GT_HAS_SNAPSHOT ||
                                   (fates[rank] == GT_SURVIVED && !gt_is_chosen(loop, rank));
    if (!gt_evict_workers(loop, stays) && fates)
        return GT_FAIL(loop->engine->error, GT_ERR_RUN,
                       "too few workers are left to go on after step %" PRId64
                       ": membership.min_workers is %d, and one of them must have the weights",
                       loop->progress.step, loop->view->least);
    gt_exclude_lost(loop, "its process has died");
    return GT_OK;
}

gt_status gt_resume_or_start(gt_loop *loop) {
    gt_replica *replica = &loop->replica;
    gt_controller *controller = &loop->controller;
    GT_TRY(gt_recovers(loop) ? restore_snapshot(loop) : gt_checkpoints_resume(&loop->checkpoints));
    gt_outer_values_start(loop);
    if (loop->progress.step == 0 && !gt_recovers(loop))
        return gt_controller_start(controller, loop->engine->error);
    gt_controller_restore(controller);
    gt_replica_upload(replica, replica->weights, replica->host_weights, gt_all_values(replica));
    loop->reducer.memory_in_use = loop->progress.memory_in_use;
    if (!gt_recovers(loop))
        loop->progress.evaluated_step = 0; /* that score went with the earlier run's records */
    if (!loop->view)
        return GT_OK;
    memcpy(controller->was_member, controller->decision.member, (size_t)controller->setup.ranks);
    return loop->commits ? go_on_without_the_lost(loop) : GT_OK;
}

static gt_status save_if_due(gt_loop *loop) {
    if (!loop->options->checkpoint_folder || loop->left_behind || loop->rejoin_due)
        return GT_OK;
    double start_s = loop->engine->now(loop->engine);
    int64_t before = loop->progress.round_start, after = loop->progress.step;
    for (int rank = 0; gt_leads(loop) && rank < loop->scenario->cluster.ranks; rank++)
        if (!gt_takes_part(loop, rank))
            GT_TRY(gt_checkpoints_stand_in(&loop->checkpoints, rank, before, after));
    GT_TRY(gt_checkpoints_save(&loop->checkpoints, before, after));
    loop->aside_s += loop->engine->now(loop->engine) - start_s;
    return GT_OK;
}

gt_status gt_keep_round(gt_loop *loop) {
    GT_TRY(save_if_due(loop));
    return gt_take_snapshot(loop);
}
