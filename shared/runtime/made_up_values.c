/* Gives each of a program's operations its buffers. */
#include "runtime/made_up_values.h"

#include "runtime/step_setup.h"

#include <math.h>

static size_t whole_bytes(double bytes) {
    return 2 * (size_t)ceil(bytes / 2); /* of 16-bit values */
}

/* What a stream's collectives move: the most bytes at once, and the slots of an all-to-all. */
typedef struct stream_needs {
    size_t bytes, slots;
} stream_needs;

static void add_needs(stream_needs *needs, const gt_program *program, int rank) {
    const gt_role *role = program->roles ? gt_role_for(program, rank) : &(gt_role){0};
    for (int i = 0; i < role->count; i++) {
        const gt_op *op = &role->ops[i];
        if (!gt_op_communicates(op) || op->task == GT_TASK_REDUCE)
            continue;
        stream_needs *own = &needs[op->stream];
        if (op->collective == GT_EXCHANGE_PAYLOADS)
            own->slots = (size_t)program->mesh.groups[op->group].ranks.size;
        own->bytes = whole_bytes(op->bytes) > own->bytes ? whole_bytes(op->bytes) : own->bytes;
    }
}

static void allocate_streams(gt_made_up_values *values, const gt_programs *programs,
                             gt_pool *pool) {
    stream_needs needs[GT_MAX_STREAMS] = {0};
    add_needs(needs, programs->step, values->rank);
    add_needs(needs, &programs->rejoin, values->rank);
    for (int f = 0; programs->exchanges && f < programs->scenario->strategy.fragments; f++)
        add_needs(needs, &programs->exchanges[f], values->rank);
    const gt_scenario *scenario = values->scenario;
    bool may_grow = scenario->controls & GT_CONTROLS_BATCH && !scenario->layout.batches;
    for (int stream = GT_STREAM_GRADIENTS; stream < programs->step->mesh.stream_count; stream++) {
        size_t bytes = needs[stream].bytes * (may_grow ? GT_BATCH_GROWTH : 1),
               slots = needs[stream].slots;
        gt_stream_buffers *buffers = &values->streams[stream];
        buffers->data = gt_pool_device(pool, slots ? slots * bytes : bytes, 1);
        if (slots == 0)
            continue;
        buffers->input = gt_pool_device(pool, slots * bytes, 1);
        buffers->sizes = gt_pool_host(pool, slots, sizeof(size_t));
        buffers->input_sizes = gt_pool_host(pool, slots, sizeof(size_t));
    }
}

gt_status gt_made_up_values_init(gt_made_up_values *values, const gt_programs *programs,
                                 gt_reducer *dense, const int *batch, gt_engine *engine,
                                 gt_pool *pool) {
    const gt_scenario *scenario = programs->scenario;
    *values = (gt_made_up_values){
        .scenario = scenario, .batch = batch, .rank = engine->first_rank, .reducers = {dense}};
    allocate_streams(values, programs, pool);
    gt_reduced_weights experts = gt_reduced_weights_of(
        &programs->setup, gt_role_of(&programs->step->mesh, values->rank), GT_EXPERT_WEIGHTS);
    if (experts.buckets->count == 0)
        return gt_pool_check(pool, engine->error);
    gt_reducer_options options = gt_reducer_options_of(scenario, engine, experts.setup.members);
    GT_TRY(gt_replica_init(&values->experts, scenario, engine, experts.buckets, pool));
    gt_reducer_init(values->reducers[GT_EXPERT_WEIGHTS] = &values->expert_reducer, &experts.setup,
                    experts.buckets, &options, pool);
    GT_TRY(gt_pool_check(pool, engine->error));
    gt_reducer_attach(&values->expert_reducer, values->experts.gradient, values->experts.output);
    return GT_OK;
}

static void bind_exchange(const gt_made_up_values *values, gt_op_call *call) {
    const gt_stream_buffers *buffers = &values->streams[call->op->stream];
    gt_collective *collective = &call->collective;
    size_t bytes = whole_bytes(call->op->bytes * gt_batch_factor(values->scenario, call->op,
                                                                 values->rank, *values->batch));
    collective->element = GT_BFLOAT16;
    collective->count = bytes / 2;
    collective->input = collective->data = buffers->data;
    if (collective->kind != GT_EXCHANGE_PAYLOADS)
        return;
    for (int m = 0; m < collective->group->count; m++)
        buffers->input_sizes[m] = bytes;
    collective->stride = bytes;
    collective->input = buffers->input;
    collective->input_sizes = buffers->input_sizes;
    collective->sizes = buffers->sizes;
}

static gt_status run(void *context, gt_op_call *call) {
    gt_made_up_values *values = context;
    const gt_op *op = call->op;
    if (op->task == GT_TASK_REDUCE && !gt_exchanges(&values->scenario->layout, values->rank))
        return gt_sit_out(call);
    if (op->task == GT_TASK_REDUCE)
        return gt_reducer_run(values->reducers[op->weights], call);
    if (gt_op_communicates(op))
        bind_exchange(values, call);
    for (int group = 0;
         op->kind == GT_OP_UPDATE && group < GT_WEIGHT_GROUPS && values->reducers[group]; group++)
        gt_reducer_finish(values->reducers[group]);
    return GT_OK;
}

gt_bindings gt_made_up_bindings(gt_made_up_values *values) {
    return (gt_bindings){.run = run, .context = values};
}
