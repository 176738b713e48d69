/* With w an island's weights, s the shared ones and v the outer momentum, an outer step is
 *
 *     d = mean(s - w);  v = momentum v + d;  s = s - rate (d + momentum v)
 *
 * and then w = s, or after a delay w = mixing w + (1 - mixing) s. Each rank does its own part. */
#include "runtime/outer_values.h"

#include <math.h>
#include <string.h>

void gt_outer_values_init(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    gt_replica *replica = &loop->replica;
    size_t values = loop->buckets.whole.values;
    const gt_virtual_replicas *all = loop->options->replicas;
    loop->outer_gradient = replica->gradient;
    loop->outer_mean = replica->output;
    if (!all && !gt_exchanges_whole(scenario)) /* local steps use the replica's array meanwhile */
        loop->outer_gradient = loop->outer_mean =
            gt_pool_device(&loop->pool, values, sizeof(float));
    gt_reducer_attach(&loop->reducer, loop->outer_gradient, loop->outer_mean);
    gt_group_init(&loop->block, &scenario->cluster, &loop->pool);
    if (loop->pool.status == GT_OK)
        gt_group_assign_axis(&loop->block, (gt_axis){.size = (int)scenario->layout.dp, .stride = 1},
                             loop->engine->first_rank, NULL);
    loop->anchor = all ? all->anchor : gt_pool_host(&loop->pool, values, sizeof(float));
    loop->velocity = all ? all->velocity : gt_pool_host(&loop->pool, values, sizeof(float));
    if (gt_streams(&scenario->strategy))
        replica->result = loop->anchor;
}

void gt_outer_values_start(gt_loop *loop) {
    if (!loop->anchor || (loop->progress.step > 0 && gt_streams(&loop->scenario->strategy)))
        return;
    gt_replica_read_weights(&loop->replica, gt_all_values(&loop->replica));
    memcpy(loop->anchor, loop->replica.host_weights, loop->buckets.whole.values * sizeof(float));
}

/* The samples of the rank's island over those of the mean island. */
static float weight_of_island(const gt_loop *loop) {
    const gt_layout *layout = &loop->scenario->layout;
    int rank = loop->engine->first_rank;
    double total = 0;
    for (int m = 0; m < loop->group.count; m++)
        total += gt_batch_of(loop, loop->group.ranks[m]);
    return (float)((double)gt_batch_of(loop, rank) *
                   gt_island_ranks(layout, gt_island_of(layout, rank)) *
                   loop->programs.setup.reduce.members / total);
}

static void take_outer_gradient(gt_loop *loop, gt_range range) {
    float weight = weight_of_island(loop);
    gt_replica *replica = &loop->replica;
    gt_replica_read_weights(replica, range);
    for (size_t i = range.offset; i < range.offset + range.count; i++)
        replica->host_gradient[i] = weight * (loop->anchor[i] - replica->host_weights[i]);
    gt_replica_upload(replica, loop->outer_gradient, replica->host_gradient, range);
}

/* Unless it `moves`, the islands only come back to the shared weights. */
static void nesterov_step(gt_loop *loop, gt_range range, bool moves, bool delayed) {
    const gt_strategy *strategy = &loop->scenario->strategy;
    gt_replica *replica = &loop->replica;
    float scale = gt_reducer_scale(&loop->reducer), rate = (float)strategy->outer_learning_rate,
          momentum = (float)strategy->outer_momentum, kept = (float)strategy->mixing;
    float *weights = replica->host_weights;
    if (delayed)
        gt_replica_read_weights(replica, range);
    for (size_t i = range.offset; moves && i < range.offset + range.count; i++) {
        float move = scale * replica->host_gradient[i];
        loop->velocity[i] = momentum * loop->velocity[i] + move;
        loop->anchor[i] -= rate * (move + momentum * loop->velocity[i]);
    }
    for (size_t i = range.offset; i < range.offset + range.count; i++) {
        weights[i] = delayed ? kept * weights[i] + (1 - kept) * loop->anchor[i] : loop->anchor[i];
    }
    gt_replica_write_weights(replica, range);
}

/* An island that returns keeps its inner optimiser, and starts again from the shared weights. */
static void pass_state(gt_loop *loop, const gt_op *op, gt_range range) {
    gt_replica *replica = &loop->replica;
    float *array = op->index == 0 ? loop->anchor : loop->velocity;
    bool travels = !loop->options->replicas; /* virtual replicas have one array between them */
    if (travels && op->part == GT_REJOIN_OFFER)
        gt_replica_upload(replica, loop->outer_gradient, array, range);
    if (op->part == GT_REJOIN_OFFER)
        return;
    if (travels)
        gt_replica_download(replica, array, loop->outer_gradient, range);
    gt_replica_read_weights(replica, range);
    if (!gt_was_chosen(loop, loop->engine->first_rank))
        memcpy(replica->host_weights + range.offset, loop->anchor + range.offset,
               range.count * sizeof(float));
    gt_replica_write_weights(replica, range);
}

static void bind_bucket(gt_collective *collective, const gt_bucket *bucket, float *values) {
    collective->count = bucket->range.count;
    collective->input = collective->data = values + bucket->range.offset;
    collective->scale = gt_bucket_scale(bucket);
}

/* Downloads the rank's parts of a fragment's mean. One that is not finite is not applied. */
static bool take_mean(gt_loop *loop, int fragment) {
    const gt_buckets *own = &loop->buckets.reduced;
    float *mean = loop->replica.host_gradient;
    double square_norm = 0;
    for (const gt_bucket *part = own->items; part < own->items + own->count; part++) {
        if (part->fragment != fragment)
            continue;
        gt_replica_download(&loop->replica, mean, loop->outer_mean, part->range);
        square_norm += gt_square_norm(mean + part->range.offset, part->range.count);
    }
    gt_reducer_settle(&loop->reducer, loop->pool.device, isfinite(square_norm) ? 1 : 0);
    return isfinite(square_norm);
}

/* Virtual replicas have one anchor, whose parts only one island must move. */
static bool is_mover(gt_loop *loop, int fragment) {
    gt_virtual_replicas *all = loop->options->replicas;
    return !all || gt_is_first(&all->moved[loop->engine->first_rank % loop->scenario->layout.dp],
                               loop->progress.step * loop->scenario->strategy.fragments + fragment);
}

static gt_status work_on_parts(gt_loop *loop, const gt_op *op) {
    const gt_buckets *own = &loop->buckets.reduced;
    bool moves =
        op->task == GT_TASK_OUTER_UPDATE && take_mean(loop, op->index) && is_mover(loop, op->index);
    if (op->task == GT_TASK_OUTER_GRADIENT)
        gt_reducer_keep(&loop->reducer, loop->pool.device);
    for (const gt_bucket *part = own->items; part < own->items + own->count; part++) {
        if (op->task == GT_TASK_REJOIN)
            pass_state(loop, op, part->range);
        else if (op->task == GT_TASK_OUTER_GRADIENT && part->fragment == op->index)
            take_outer_gradient(loop, part->range);
        else if (op->task == GT_TASK_OUTER_UPDATE && part->fragment == op->index)
            nesterov_step(loop, part->range, moves, op->part);
    }
    return op->task == GT_TASK_OUTER_GRADIENT
               ? gt_reducer_take_input(&loop->reducer, loop->pool.device, op->index)
               : GT_OK;
}

/* Other fragments are out of date on the device. */
static void take_gathered(gt_loop *loop, int fragment) {
    const gt_buckets *whole = &loop->buckets.cut;
    for (const gt_bucket *bucket = whole->items; bucket < whole->items + whole->count; bucket++)
        if (fragment < 0 || bucket->fragment == fragment)
            gt_replica_download(&loop->replica, loop->replica.host_weights, loop->replica.weights,
                                bucket->range);
}

gt_status gt_outer_values_run(gt_loop *loop, gt_op_call *call) {
    const gt_scenario *scenario = loop->scenario;
    const gt_op *op = call->op;
    bool between_islands =
        op->task == GT_TASK_REDUCE || (op->task == GT_TASK_REJOIN && gt_op_communicates(op));
    if (between_islands && !gt_exchanges(&scenario->layout, loop->engine->first_rank))
        return gt_sit_out(call);
    if (op->task == GT_TASK_REDUCE)
        return gt_reducer_run(&loop->reducer, call);
    if (op->task == GT_TASK_OUTER_GATHER && gt_op_communicates(op))
        bind_bucket(&call->collective, &loop->buckets.cut.items[op->bucket], loop->replica.weights);
    else if (op->task == GT_TASK_OUTER_GATHER)
        take_gathered(loop, op->index);
    else if (gt_op_communicates(op))
        bind_bucket(&call->collective, &loop->buckets.reduced.items[op->bucket],
                    loop->outer_gradient);
    else
        GT_TRY(work_on_parts(loop, op));
    if (op->task == GT_TASK_OUTER_UPDATE && op->index + 1 == scenario->strategy.fragments) {
        gt_reducer_finish(&loop->reducer);
        loop->replica.loss = loop->round_loss;
    }
    return GT_OK;
}

gt_status gt_complete_shared_weights(gt_loop *loop) {
    gt_replica *replica = &loop->replica;
    const gt_buckets *whole = &loop->buckets.cut;
    if (loop->block.count == 1)
        return GT_OK;
    gt_replica_upload(replica, loop->outer_gradient, loop->anchor, gt_all_values(replica));
    for (const gt_bucket *bucket = whole->items; bucket < whole->items + whole->count; bucket++) {
        gt_collective gather = {
            .kind = GT_ALL_GATHER, .group = &loop->block, .element = GT_FLOAT32, .untimed = true};
        bind_bucket(&gather, bucket, loop->outer_gradient);
        GT_TRY(loop->engine->collective(loop->engine, &gather));
    }
    gt_replica_download(replica, loop->anchor, loop->outer_gradient, gt_all_values(replica));
    return GT_OK;
}
