/* Gets a round ready. */
#include "runtime/round.h"

#include <math.h>

static int count_member_islands(const gt_loop *loop) {
    int count = 0;
    for (int island = 0; island < loop->scenario->layout.islands; island++)
        count += loop->controller.decision.member[island];
    return count;
}

void gt_tell_reducers(gt_loop *loop, const bool *member) {
    const gt_partition *partition = &loop->programs.partition;
    gt_reducer *reducers[] = {&loop->reducer, loop->made_up.reducers[GT_EXPERT_WEIGHTS]};
    int own = loop->engine->first_rank;
    for (int weights = 0; weights < GT_WEIGHT_GROUPS && reducers[weights]; weights++) {
        gt_reduced_weights reduced = gt_reduced_weights_of(&loop->programs.setup, 0, weights);
        gt_axis axis = partition->mesh.groups[reduced.group].ranks;
        gt_reduce_context *context = &reducers[weights]->context;
        context->setup = reduced.setup;
        context->member = 0;
        for (int rank = own - gt_axis_position(axis, own) * axis.stride; rank < own;
             rank += axis.stride)
            context->member += (!member || member[rank]) && gt_exchanges(partition->layout, rank);
    }
}

bool gt_follow_decision(gt_loop *loop, int64_t step) {
    gt_reduce_setup *setup = &loop->programs.setup.reduce;
    setup->step = step;
    setup->members =
        loop->scenario->layout.has_outer_steps ? count_member_islands(loop) : loop->group.count;
    setup->level = loop->controller.decision.level;
    setup->compress = loop->controller.decision.compress;
    const double wanted[] = {setup->members, setup->level, setup->compress,
                             gt_codec_signature(setup, step), (double)loop->round_steps};
    bool changed = false;
    for (size_t i = 0; i < sizeof wanted / sizeof wanted[0]; i++) {
        changed |= wanted[i] != loop->built_for[i];
        loop->built_for[i] = wanted[i];
    }
    return changed;
}

/* With redistribution the members take the shards in turn, so that none goes unread for long. */
int gt_data_shard(const gt_loop *loop, const gt_group *dealt, int64_t turn, int member) {
    int ranks = loop->scenario->cluster.ranks;
    if (!loop->controller.decision.redistribute || dealt->count == ranks)
        return dealt->ranks[member];
    return (int)((turn * dealt->count + member) % ranks);
}

float gt_batch_weight(const gt_loop *loop) {
    const gt_group *group = &loop->group;
    double total = 0;
    for (int m = 0; m < group->count; m++)
        total += gt_batch_of(loop, group->ranks[m]);
    return (float)((double)gt_batch_of(loop, loop->engine->first_rank) * group->count / total);
}

void gt_deal_samples(gt_loop *loop, int64_t step) {
    gt_replica *replica = &loop->replica;
    const gt_group *group = &loop->group;
    replica->shard = gt_data_shard(loop, group, step, gt_own_member(loop->engine, group));
    replica->batch = gt_batch_of(loop, loop->engine->first_rank);
    replica->position = loop->positions[replica->shard];
    replica->weight = gt_batch_weight(loop);
    for (int m = 0; m < group->count; m++)
        loop->positions[gt_data_shard(loop, group, step, m)] +=
            (uint64_t)(gt_batch_of(loop, group->ranks[m]) * loop->scenario->strategy.accumulate);
}

gt_submission gt_submission_of(const gt_loop *loop, const gt_program *program, int64_t step) {
    const gt_scenario *scenario = loop->scenario;
    for (int rank = 0; loop->rank_batches && rank < scenario->cluster.ranks; rank++)
        loop->rank_batches[rank] = gt_batch_of(loop, rank);
    const int *batch = loop->rank_batches ? loop->rank_batches : loop->controller.decision.batch;
    return (gt_submission){
        .program = program,
        .first_step = step,
        .steps = 1,
        .checked_s = loop->progress.step > 0 ? loop->progress.time_s : -INFINITY,
        .member = loop->group.count < scenario->cluster.ranks ? gt_chosen_ranks(loop) : NULL,
        .membership = loop->group.id,
        .batch = scenario->controls & GT_CONTROLS_BATCH ? batch : NULL,
        .own_speed = loop->replica.trains && scenario->workload.own_speed};
}

gt_status gt_share_value(gt_loop *loop, double value) {
    gt_engine *engine = loop->engine;
    for (int rank = engine->first_rank; gt_hosts(engine, rank); rank++)
        loop->reports[rank].value = value;
    return engine->agree(engine, &loop->group, loop->reports, false);
}

gt_status gt_all_equal(gt_loop *loop, uint64_t hash, bool *equal) {
    double value = (double)(hash >> 11); /* as much as a double holds */
    GT_TRY(gt_share_value(loop, value));
    *equal = true;
    for (int m = 0; m < loop->group.count; m++)
        *equal &= loop->reports[loop->group.ranks[m]].value == value;
    return GT_OK;
}
