/* Builds the programs in which islands talk to each other. */
#include "parallel/outer_step.h"

#include "parallel/passes.h"
#include "program/validate.h"

enum { EVERY_FRAGMENT = -1 };

typedef struct exchange {
    gt_role *role;
    const gt_partition *partition;
    gt_reductions reductions;
    int fragment;
} exchange;

static exchange exchange_of(gt_program *program, const gt_step_setup *setup, int stage,
                            int fragment) {
    exchange x = {.role = &program->roles[stage],
                  .partition = setup->partition,
                  .reductions = {.role = &program->roles[stage],
                                 .last_micro_batch = (int)setup->strategy->accumulate - 1},
                  .fragment = fragment};
    for (int weights = 0; weights < GT_WEIGHT_GROUPS; weights++)
        x.reductions.weights[weights] = gt_reduced_weights_of(setup, stage, weights);
    return x;
}

static const gt_buckets *buckets_of(const exchange *x, int weights) {
    return x->reductions.weights[weights].buckets;
}

static bool is_in(int fragment, const gt_bucket *bucket) {
    return fragment == EVERY_FRAGMENT || bucket->fragment == fragment;
}

static double values_of(const exchange *x, int fragment) {
    double values = 0;
    for (int weights = 0; weights < GT_WEIGHT_GROUPS; weights++) {
        const gt_buckets *buckets = buckets_of(x, weights);
        for (const gt_bucket *b = buckets->items; b < buckets->items + buckets->count; b++)
            values += is_in(fragment, b) ? (double)b->timed.count : 0;
    }
    return values;
}

static void start_buckets(exchange *x) {
    for (int weights = 0; weights < GT_WEIGHT_GROUPS; weights++)
        for (int b = 0; b < buckets_of(x, weights)->count; b++)
            if (is_in(x->fragment, &buckets_of(x, weights)->items[b]))
                gt_start_reduction(&x->reductions, weights, b, x->reductions.last_micro_batch,
                                   x->role->last[GT_STREAM_COMPUTE]);
}

static int add_after(const exchange *x, gt_op op, int earlier) {
    int added = gt_role_add(x->role, op);
    gt_op_waits(x->role, added, earlier);
    return added;
}

/* A collective like `op` for each of the fragment's buckets of its weights, on `parts` times the
 * bucket's values. Gives the last. */
static int emit_for_buckets(const exchange *x, gt_op op, int parts, int after) {
    const gt_buckets *buckets = buckets_of(x, op.weights);
    op.kind = GT_OP_COLLECTIVE;
    op.bucket_count = 1;
    for (op.bucket = 0; op.bucket < buckets->count; op.bucket++) {
        if (!is_in(x->fragment, &buckets->items[op.bucket]))
            continue;
        op.bytes = sizeof(float) * (double)buckets->items[op.bucket].timed.count * parts;
        op.wire_bytes =
            gt_collective_wire_bytes(op.collective, op.bytes, gt_axis_size(x->partition, op.group));
        after = add_after(x, op, after);
    }
    return after;
}

/* Where islands differ in size, the first block of each passes the mean on to the others. */
static int copy_to_blocks(const exchange *x, int after) {
    for (int weights = 0; x->partition->layout->island_of && weights < GT_WEIGHT_GROUPS; weights++)
        after = emit_for_buckets(x,
                                 (gt_op){.task = GT_TASK_OUTER_COPY,
                                         .weights = weights,
                                         .group = x->partition->axes[weights].copies,
                                         .collective = GT_BROADCAST},
                                 1, after);
    return after;
}

/* Each rank has updated its own part. ZeRO gathers its shards in the next step anyway. */
static void gather_weights(const exchange *x) {
    const gt_layout *layout = x->partition->layout;
    int updated = x->role->last[GT_STREAM_COMPUTE], last = updated;
    for (int weights = 0; weights < GT_WEIGHT_GROUPS; weights++) {
        const gt_weight_axes *axes = &x->partition->axes[weights];
        const gt_axis_name groups[] = {axes->copies, axes->shards};
        const bool gathers[] = {!layout->island_of, layout->zero == 0};
        for (int g = 0, parts = 1; g < 2; g++) {
            if (!gathers[g] || gt_axis_size(x->partition, groups[g]) == 1)
                continue;
            parts *= gt_axis_size(x->partition, groups[g]);
            last = emit_for_buckets(x,
                                    (gt_op){.task = GT_TASK_OUTER_GATHER,
                                            .weights = weights,
                                            .group = groups[g],
                                            .collective = GT_ALL_GATHER},
                                    parts, last);
        }
    }
    if (last != updated)
        add_after(x,
                  (gt_op){.kind = GT_OP_HOST,
                          .task = GT_TASK_OUTER_GATHER,
                          .label = "gathered",
                          .index = x->fragment},
                  last);
}

static void emit_outer_step(exchange *x, const gt_role *local_step, int delay) {
    gt_role *role = x->role;
    const gt_partition *partition = x->partition;
    double values = values_of(x, x->fragment), all_values = values_of(x, EVERY_FRAGMENT);
    gt_role_add_persistent_buffers(role, local_step);
    /* Without a delay, the room of the gradients is free. */
    int held = gt_role_add_buffer(role, (gt_buffer){.label = "outer gradient",
                                                    .bytes = delay ? sizeof(float) * values : 0,
                                                    .part = GT_MEMORY_BUFFERS});
    gt_op_writes(role,
                 gt_role_add(role, (gt_op){.kind = GT_OP_HOST,
                                           .task = GT_TASK_OUTER_GRADIENT,
                                           .label = "outer gradient",
                                           .micro_batch = x->reductions.last_micro_batch,
                                           .index = x->fragment}),
                 held);
    if (gt_axis_size(partition, GT_AXIS_ISLANDS) > 1 || !gt_has_axes(partition->layout))
        start_buckets(x);
    for (int step = 0; step < delay; step++)
        gt_role_add_step(role, local_step, step);

    int last = gt_finish_reductions(&x->reductions);
    if (partition->layout->island_of)
        last =
            copy_to_blocks(x, add_after(x, (gt_op){.kind = GT_OP_HOST, .label = "reduced"}, last));
    gt_op update = {.kind = GT_OP_UPDATE,
                    .task = GT_TASK_OUTER_UPDATE,
                    .label = "optimiser",
                    .index = x->fragment,
                    .part = delay > 0,
                    .seconds = values * partition->model->update_s +
                               (values > 0 ? values / all_values * partition->model->step_s : 0)};
    gt_op_reads(role, add_after(x, update, last), held);
    gather_weights(x);
}

gt_status gt_build_outer_step(gt_program *program, const gt_step_setup *setup,
                              const gt_program *local_step, int fragment, int delay,
                              gt_error *error) {
    GT_TRY(gt_program_begin(program, &setup->partition->mesh, error));
    for (int stage = 0; stage < program->mesh.role_count; stage++) {
        exchange x = exchange_of(program, setup, stage, fragment);
        emit_outer_step(&x, &local_step->roles[stage], delay);
        gt_pass_time_on_each_gpu(x.role, setup);
        GT_TRY(gt_role_finish(x.role, error));
    }
    return setup->outline ? GT_OK : gt_program_validate(program, error);
}

static void emit_rejoin(const exchange *x, int root, int array) {
    gt_op host = {.kind = GT_OP_HOST,
                  .task = GT_TASK_REJOIN,
                  .label = "outer state",
                  .part = GT_REJOIN_OFFER,
                  .index = array};
    gt_op send = {.task = GT_TASK_REJOIN,
                  .part = GT_REJOIN_SEND,
                  .group = GT_AXIS_ISLANDS,
                  .collective = GT_BROADCAST,
                  .root = root};
    int last = gt_role_add(x->role, host);
    for (; send.weights < GT_WEIGHT_GROUPS; send.weights++)
        last = emit_for_buckets(x, send, 1, last);
    host.part = GT_REJOIN_TAKE;
    add_after(x, host, copy_to_blocks(x, last));
}

gt_status gt_build_rejoin(gt_program *program, const gt_step_setup *setup, int root,
                          gt_error *error) {
    GT_TRY(gt_program_begin(program, &setup->partition->mesh, error));
    for (int stage = 0; stage < program->mesh.role_count; stage++) {
        exchange x = exchange_of(program, setup, stage, EVERY_FRAGMENT);
        for (int array = 0; array <= (setup->strategy->outer_momentum > 0); array++)
            emit_rejoin(&x, root, array);
        gather_weights(&x);
        GT_TRY(gt_role_finish(x.role, error));
    }
    return gt_program_validate(program, error);
}
