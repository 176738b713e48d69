/* What the synchronous programs' operations do to a real model's values. */
#include "runtime/values.h"

#include "runtime/outer_values.h"
#include "runtime/round.h"
#include "runtime/virtual_values.h"

static bool is_sharded(const gt_loop *loop) {
    return gt_zero_stage(&loop->scenario->strategy) > 0;
}

static int own_island_ranks(const gt_loop *loop) {
    const gt_layout *layout = &loop->scenario->layout;
    return gt_island_ranks(layout, gt_island_of(layout, loop->engine->first_rank));
}

/* Made-up values get buffers for the largest programs, which are those of the first round. */
static gt_status init_made_up(gt_loop *loop) {
    gt_programs *programs = &loop->programs;
    gt_error *error = loop->engine->error;
    GT_TRY(gt_programs_build(programs, loop->scenario->strategy.local_steps, error));
    if (programs->exchanges)
        GT_TRY(gt_build_rejoin(&programs->rejoin, &programs->setup, 0, error));
    int worker = gt_worker_of(&loop->scenario->layout, loop->engine->first_rank);
    return gt_made_up_values_init(&loop->made_up, programs, &loop->reducer,
                                  &loop->controller.decision.batch[worker], loop->engine,
                                  &loop->pool);
}

gt_status gt_values_init(gt_loop *loop) {
    size_t ranks = (size_t)loop->scenario->cluster.ranks;
    if (!loop->replica.trains)
        return init_made_up(loop);
    if (loop->scenario->layout.has_outer_steps)
        gt_outer_values_init(loop);
    if (is_sharded(loop)) {
        loop->square_norms = gt_pool_host(&loop->pool, ranks, sizeof(double));
        loop->device_square_norms = gt_pool_device(&loop->pool, ranks, sizeof(double));
    }
    return gt_pool_check(&loop->pool, loop->engine->error);
}

/* Under sharding, each rank looks after its own part of every bucket. */
static gt_range own_part(const gt_loop *loop, int bucket) {
    return gt_range_part(loop->buckets.whole.items[bucket].range, gt_sharing_group(loop)->count,
                         gt_sharing_member(loop));
}

/* First among the block's ranks, and then among the island's blocks. */
static void bind_island_sum(gt_loop *loop, gt_op_call *call) {
    const gt_bucket *bucket = &loop->buckets.whole.items[call->op->bucket];
    bool in_block = call->op->group == GT_AXIS_DATA;
    gt_range range =
        !in_block && is_sharded(loop) ? own_part(loop, call->op->bucket) : bucket->range;
    call->collective.count = range.count;
    call->collective.data = loop->replica.output + range.offset;
    call->collective.input =
        in_block ? loop->replica.gradient + range.offset : call->collective.data;
    call->collective.scale = gt_bucket_scale(bucket);
}

static void bind_gather(gt_loop *loop, int index, gt_collective *gather) {
    const gt_workload *workload = &loop->scenario->workload;
    const gt_bucket *bucket = &loop->buckets.whole.items[index];
    bool halved = workload->precision >= GT_FP16 && (workload->stands_in || workload->user_model);
    gather->element = GT_FLOAT32;
    gather->count = bucket->range.count;
    gather->data = loop->replica.weights + bucket->range.offset;
    gather->scale = gt_bucket_scale(bucket) / (halved ? 2 : 1);
}

gt_status gt_complete_weights(gt_loop *loop) {
    gt_replica *replica = &loop->replica;
    if (replica->user_model)
        return GT_OK;
    if (gt_streams(&loop->scenario->strategy))
        return gt_complete_shared_weights(loop);
    if (!is_sharded(loop))
        return GT_OK;
    for (int b = 0; b < loop->buckets.whole.count; b++) {
        gt_collective gather = {
            .kind = GT_ALL_GATHER, .group = gt_sharing_group(loop), .untimed = true};
        bind_gather(loop, b, &gather);
        GT_TRY(loop->engine->collective(loop->engine, &gather));
    }
    gt_replica_download(replica, replica->host_weights, replica->weights, gt_all_values(replica));
    return GT_OK;
}

static void begin_step(gt_loop *loop, int64_t step) {
    gt_replica *replica = &loop->replica;
    gt_deal_samples(loop, step);
    replica->weight *=
        gt_gradient_gain(&loop->scenario->workload.train, step, loop->scenario->steps);
    if (!loop->anchor) {
        gt_reducer_keep(&loop->reducer, loop->pool.device);
        return;
    }
    if (step == loop->progress.step)
        loop->round_loss = 0;
    replica->weight = 1; /* the share of the batch weights the move, not each local gradient */
}

static void forward(gt_loop *loop, const gt_op_call *call) {
    gt_replica *replica = &loop->replica;
    const gt_op *op = call->op;
    if (op->starts_pass && op->micro_batch == 0)
        begin_step(loop, call->step);
    if (is_sharded(loop) && op->micro_batch == 0)
        gt_replica_download(replica, replica->host_weights, replica->weights,
                            gt_op_values(replica, op));
    gt_replica_pass(replica, op);
}

/* A double travels as two floats, which an all-gather leaves as they are. */
static void exchange_norm(gt_loop *loop, gt_op_call *call) {
    if (call->op->kind == GT_OP_COLLECTIVE) {
        call->collective.count = 2 * (size_t)gt_sharing_group(loop)->count;
        call->collective.data = loop->device_square_norms;
        return;
    }
    double square_norm = 0;
    for (int b = 0; b < loop->buckets.whole.count; b++)
        square_norm += gt_replica_square_norm(&loop->replica, own_part(loop, b));
    call->device->upload(call->device, loop->device_square_norms + gt_sharing_member(loop),
                         &square_norm, sizeof square_norm);
}

/* As gt_replica_update. */
static float update_shards(gt_loop *loop, const gt_op_call *call, float scale) {
    gt_replica *replica = &loop->replica;
    double square_norm = 0;
    int members = gt_sharing_group(loop)->count;
    call->device->download(call->device, loop->square_norms, loop->device_square_norms,
                           (size_t)members * sizeof(double));
    for (int m = 0; m < members; m++)
        square_norm += loop->square_norms[m];
    float share = gt_applied_share(replica, square_norm, scale);
    for (int b = 0; b < loop->buckets.whole.count; b++) {
        if (share > 0)
            gt_replica_optimize(replica, own_part(loop, b), call->step, scale * share);
        gt_replica_upload(replica, replica->weights, replica->host_weights, own_part(loop, b));
    }
    return share;
}

static void update(gt_loop *loop, const gt_op_call *call) {
    gt_replica *replica = &loop->replica;
    float scale = loop->scenario->layout.has_outer_steps ? 1.0f / (float)own_island_ranks(loop)
                                                         : gt_reducer_finish(&loop->reducer);
    double share = replica->user_model ? gt_virtual_update(loop, call->step, scale)
                   : is_sharded(loop)
                       ? update_shards(loop, call, scale)
                       : gt_replica_update(replica, gt_all_values(replica), call->step, scale);
    if (!loop->scenario->layout.has_outer_steps)
        gt_reducer_settle(&loop->reducer, call->device, share);
    loop->round_loss += replica->loss / (double)loop->round_steps;
}

static gt_status run_as_member(void *context, gt_op_call *call) {
    gt_loop *loop = context;
    const gt_op *op = call->op;
    switch (op->task) {
    case GT_TASK_FORWARD:
        forward(loop, call);
        break;
    case GT_TASK_BACKWARD:
        gt_replica_pass(&loop->replica, op);
        break;
    case GT_TASK_GATHER:
        bind_gather(loop, op->bucket, &call->collective);
        break;
    case GT_TASK_REDUCE:
        return loop->scenario->layout.has_outer_steps ? gt_outer_values_run(loop, call)
                                                      : gt_reducer_run(&loop->reducer, call);
    case GT_TASK_ACCUMULATE:
        if (!loop->scenario->layout.has_outer_steps)
            gt_reducer_finish(&loop->reducer);
        for (int b = 0; b < loop->buckets.whole.count; b++)
            gt_replica_accumulate(&loop->replica, op->micro_batch, own_part(loop, b));
        break;
    case GT_TASK_NORM:
        exchange_norm(loop, call);
        break;
    case GT_TASK_UPDATE:
        update(loop, call);
        break;
    case GT_TASK_SUM:
        bind_island_sum(loop, call);
        break;
    case GT_TASK_OUTER_GRADIENT:
    case GT_TASK_OUTER_COPY:
    case GT_TASK_OUTER_UPDATE:
    case GT_TASK_OUTER_GATHER:
    case GT_TASK_REJOIN:
        return gt_outer_values_run(loop, call);
    default:
        break;
    }
    return GT_OK;
}

/* The ranks of a copy have one gradient and one set of weights, so their own collectives are only
 * timed. */
static gt_status run_as_virtual(void *context, gt_op_call *call) {
    gt_loop *loop = context;
    const gt_op *op = call->op;
    if (op->task == GT_TASK_BACKWARD && op->starts_pass && op->micro_batch == 0) {
        begin_step(loop, call->step);
        return gt_virtual_passes(loop, call);
    }
    bool has_own_part = op->task == GT_TASK_NORM && !gt_op_communicates(op);
    for (int b = 0; has_own_part && b < loop->buckets.whole.count; b++)
        gt_virtual_share_part(loop, own_part(loop, b));
    if (has_own_part || op->kind == GT_OP_COMPUTE || op->task == GT_TASK_ACCUMULATE)
        return GT_OK;
    GT_TRY(run_as_member(loop, call));
    if (op->task != GT_TASK_REDUCE)
        call->collective.data = NULL;
    return GT_OK;
}

gt_bindings gt_member_bindings(gt_loop *loop) {
    if (!loop->pool.device->holds_values)
        return (gt_bindings){0};
    return loop->replica.trains
               ? (gt_bindings){.run = loop->replica.user_model ? run_as_virtual : run_as_member,
                               .context = loop}
               : gt_made_up_bindings(&loop->made_up);
}

static gt_status run_on_standby(void *context, gt_op_call *call) {
    gt_replica *replica = &((gt_loop *)context)->replica;
    replica->batch = (int)replica->scenario->workload.batch;
    /* An island's optimiser waits for its return. */
    if (call->op->task == GT_TASK_UPDATE && !replica->scenario->layout.has_outer_steps)
        gt_replica_update(replica, gt_all_values(replica), ((gt_loop *)context)->progress.step, 0);
    else if (call->op->kind == GT_OP_COMPUTE)
        gt_replica_pass(replica, call->op);
    return GT_OK;
}

gt_bindings gt_standby_bindings(gt_loop *loop) {
    return (gt_bindings){.run = loop->replica.model ? run_on_standby : NULL, .context = loop};
}
