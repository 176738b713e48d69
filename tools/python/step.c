/* One step of the loop, in the pieces that the host calls for. */
#include "bridge.h"

#include "runtime/observe.h"
#include "runtime/round.h"

#include <string.h>

int64_t gt_bridge_steps(const gt_bridge *bridge) {
    return bridge->loop.progress.step;
}

void gt_bridge_set_steps(gt_bridge *bridge, int64_t steps) {
    bridge->loop.progress.step = steps;
}

void gt_bridge_keep(gt_bridge *bridge) {
    gt_reducer_keep(&bridge->loop.reducer, bridge->loop.pool.device);
}

void gt_bridge_take_back(gt_bridge *bridge, double applied_share) {
    gt_loop *loop = &bridge->loop;
    gt_reducer_settle(&loop->reducer, loop->pool.device, applied_share);
    loop->progress.memory_in_use = loop->reducer.memory_in_use;
}

/* A gradient that is never compressed is divided before the sum, as in DDP: it is still in the
 * cache then. */
static bool divides_first(const gt_bridge *bridge) {
    return bridge->scenario.strategy.kind <= GT_MULTI_WORKER &&
           bridge->scenario.compression.spec.compressor == gt_compressor_find("none");
}

/* A rank reads one shard throughout a round. */
static int shard_of(const gt_bridge *bridge, int member) {
    const gt_scenario *scenario = &bridge->scenario;
    int64_t round = scenario->layout.has_outer_steps ? scenario->strategy.local_steps : 1;
    return gt_data_shard(&bridge->loop, &bridge->dealt, bridge->loop.progress.step / round, member);
}

void gt_bridge_turn(gt_bridge *bridge, gt_turn *turn) {
    const gt_loop *loop = &bridge->loop;
    int rank = bridge->engine.first_rank,
        shard = shard_of(bridge, gt_member_of(&bridge->dealt, rank));
    *turn = (gt_turn){.step = loop->progress.step,
                      .position = loop->positions[shard],
                      .shard = shard,
                      .batch = gt_batch_of(loop, rank),
                      .weight = gt_batch_weight(loop)};
    if (divides_first(bridge))
        turn->weight /= (float)loop->group.count;
}

gt_status gt_bridge_begin(gt_bridge *bridge) {
    bridge->step = bridge->loop.progress.step;
    return gt_bridge_select(bridge, &bridge->loop.group);
}

bool gt_bridge_follow_decision(gt_bridge *bridge) {
    gt_loop *loop = &bridge->loop;
    const gt_scenario *scenario = &bridge->scenario;
    int64_t steps = scenario->layout.has_outer_steps ? scenario->strategy.local_steps : 1;
    bool changed = gt_follow_decision(loop, bridge->step + steps - 1);
    loop->programs.setup.reduce.members = bridge->peers.count;
    loop->reducer.context.setup = loop->programs.setup.reduce;
    loop->reducer.context.member = gt_own_member(&bridge->engine, &bridge->peers);
    return changed;
}

static gt_status build_reduction(gt_bridge *bridge, int first, int end, bool together) {
    gt_loop *loop = &bridge->loop;
    gt_mesh mesh = gt_plain_mesh(bridge->peers.count);
    gt_reduced_weights weights = {
        .buckets = &loop->buckets.reduced,
        .setup = loop->programs.setup.reduce,
        .group =
            gt_mesh_add_group(&mesh, (gt_mesh_group){.label = "peers",
                                                     .ranks = {.size = mesh.ranks, .stride = 1},
                                                     .stream = GT_STREAM_GRADIENTS})};
    return gt_build_reduction(&bridge->reduction, &mesh, weights, first, end, together,
                              bridge->engine.error);
}

gt_status gt_bridge_exchange(gt_bridge *bridge, int first, int count, float *values,
                             int value_bytes) {
    gt_loop *loop = &bridge->loop;
    gt_bridge_end_span(bridge, GT_STREAM_COMPUTE, GT_ACCOUNT_NONE, "compute", -1);
    if (bridge->scenario.strategy.kind == GT_SHARDED) /* FSDP reduces on a stream of its own */
        gt_bridge_hide_waits(bridge);
    loop->programs.setup.reduce.value_bytes = value_bytes;
    gt_bridge_follow_decision(bridge);
    for (int b = first; b < first + count; b++) {
        loop->reducer.values[b].input = loop->reducer.values[b].output = values;
        values += loop->buckets.reduced.items[b].range.count;
    }
    GT_TRY(build_reduction(bridge, first, first + count, true));
    bridge->next_op = 0;
    bridge->next_job = 1;
    return gt_bridge_advance(bridge, false);
}

/* The first step finds its buckets only after it has begun, so the program waits for the first. */
gt_status gt_bridge_start(gt_bridge *bridge, int bucket, float *values) {
    gt_loop *loop = &bridge->loop;
    gt_bridge_end_span(bridge, GT_STREAM_COMPUTE, GT_ACCOUNT_NONE, "compute", -1);
    if (bucket == 0) {
        bridge->next_op = 0;
        bridge->next_job = 1;
        if (gt_bridge_follow_decision(bridge))
            GT_TRY(build_reduction(bridge, 0, loop->buckets.reduced.count, false));
    }
    loop->reducer.values[bucket].input = loop->reducer.values[bucket].output = values;
    return gt_bridge_advance(bridge, false);
}

gt_status gt_bridge_finish(gt_bridge *bridge, float *scale) {
    gt_bridge_end_span(bridge, GT_STREAM_COMPUTE, GT_ACCOUNT_NONE, "compute", -1);
    GT_TRY(gt_bridge_advance(bridge, true));
    *scale = divides_first(bridge) ? 1 : gt_reducer_scale(&bridge->loop.reducer);
    return GT_OK;
}

void gt_bridge_end(gt_bridge *bridge, int64_t steps, int64_t passed_over, double other_bytes) {
    gt_loop *loop = &bridge->loop;
    gt_reducer_finish(&loop->reducer);
    loop->progress.memory_in_use = loop->reducer.memory_in_use;
    bridge->vote = (gt_vote){bridge->vote.report, loop->progress.step, steps, passed_over};
    bridge->sent_bytes += other_bytes;
    gt_bridge_stop_clock(bridge);
}

gt_status gt_bridge_vote(gt_bridge *bridge, const double *probes_s) {
    gt_loop *loop = &bridge->loop;
    GT_TRY(bridge->host.read_loss(&loop->replica.loss));
    bridge->vote.announces = probes_s != NULL;
    if (probes_s)
        memcpy(bridge->probes_s, probes_s, (size_t)loop->controller.setup.ranks * sizeof *probes_s);
    return gt_exchange_reports(loop, gt_reducer_payload_bytes(&loop->reducer), &bridge->usage);
}

/* A lost worker's samples are passed over, since an earlier fragment of its round may have counted.
 */
static void count_samples(gt_bridge *bridge, int64_t steps, bool has_votes) {
    gt_loop *loop = &bridge->loop;
    const gt_strategy *strategy = &bridge->scenario.strategy;
    for (int m = 0; m < bridge->dealt.count; m++) {
        int rank = bridge->dealt.ranks[m], member = gt_member_of(&loop->group, rank);
        int64_t turns = steps + (has_votes && member >= 0 ? bridge->votes[member].passed_over : 0);
        loop->positions[shard_of(bridge, m)] +=
            (uint64_t)(turns * gt_batch_of(loop, rank) * strategy->accumulate);
    }
}

/* An island that ends the job early may have taken fewer steps than the rest. */
gt_status gt_bridge_commit(gt_bridge *bridge, bool has_votes) {
    gt_loop *loop = &bridge->loop;
    int64_t steps = bridge->vote.steps;
    for (int m = 0; has_votes && m < loop->group.count; m++)
        steps = bridge->votes[m].steps > steps ? bridge->votes[m].steps : steps;
    count_samples(bridge, steps, has_votes);
    bridge->vote.report = (gt_report){0};
    if (has_votes)
        GT_TRY(gt_conclude_round(loop, steps, loop->controller.setup.dense_bytes, &bridge->usage));
    else
        loop->progress.step += steps;
    GT_TRY(bridge->late_status);
    return has_votes ? gt_bridge_show_step(bridge) : GT_OK;
}

gt_status gt_bridge_observe(gt_bridge *bridge) {
    GT_TRY(gt_bridge_vote(bridge, NULL));
    return gt_bridge_commit(bridge, true);
}
