/* Emits a stage's actions: one operation for each layer's pass, with the activations that it saves,
 * and the transfers to and from the neighbouring stages. */
#include "parallel/passes.h"

static const char *const PASS_LABELS[GT_PASSES] = {"forward", "backward", "input gradient",
                                                   "weight gradient"};

/* Layers that are emitted as one operation: of one kind, or any tensors that follow each other. */
typedef struct layer_run {
    int first, count;
} layer_run;

/* Of the layers before one. */
typedef struct running_total {
    double seconds, flops;
} running_total;

/* What a micro-batch has left in a chunk. Each of the chunk's runs has a buffer, numbered in turn.
 */
typedef struct in_flight {
    int received[2]; /* the operation that brings its input, forward and backward */
    int first_saved, first_deferred;
} in_flight;

typedef struct emission {
    gt_role *role;
    const gt_step_setup *setup;
    const gt_layered_model *model;
    const gt_layout *layout;
    in_flight *flights;         /* [vpp][micro-batches] */
    layer_run *runs;            /* [2][layers] the second is for the partner in a pair */
    running_total (*totals)[2]; /* [layers + 1] by tensor: forward, and backward */
    double cached_bytes;        /* of all the layers */
    int blocking_send;          /* that the next pass waits for */
} emission;

static in_flight *flight_of(const emission *e, gt_chunk_pass pass) {
    return &e->flights[pass.chunk / e->layout->pp * e->setup->strategy->accumulate +
                       pass.micro_batch];
}

/* Whether anything is gathered or sent between the units of this pass. */
static bool is_interrupted(const gt_step_setup *setup, gt_chunk_pass pass) {
    const gt_layout *layout = setup->partition->layout;
    bool last = pass.micro_batch + 1 == setup->strategy->accumulate,
         sends = !layout->has_outer_steps || gt_has_axes(layout);
    if (setup->alone || layout->zero == 3)
        return !setup->alone;
    return pass.kind == GT_PASS_FORWARD
               ? layout->zero > 0 && pass.micro_batch == 0
               : gt_reduces_each(setup) || (last && sends && gt_sends_early(setup));
}

static int list_tensor_runs(const emission *e, gt_chunk_pass pass) {
    const gt_partition *partition = e->setup->partition;
    e->runs[0] = (layer_run){.count = e->model->count};
    if (!is_interrupted(e->setup, pass))
        return 1;
    for (int run = 0; run < partition->unit_count; run++) {
        const gt_unit *unit = &partition->units[partition->unit_count - 1 - run];
        e->runs[run] = (layer_run){.first = unit->first_layer, .count = unit->layer_count};
    }
    return partition->unit_count;
}

static int list_runs(const emission *e, gt_chunk_pass pass, layer_run *runs) {
    const int *starts = e->setup->partition->chunk_starts;
    bool fuses = gt_may_fuse(e->setup, pass.micro_batch);
    int count = 0;
    for (int layer = starts[pass.chunk]; layer < starts[pass.chunk + 1]; layer++) {
        int run = fuses ? 0 : count;
        while (run < count && e->model->kind_of[runs[run].first] != e->model->kind_of[layer])
            run++;
        if (run == count)
            runs[count++] = (layer_run){.first = layer};
        runs[run].count++;
    }
    return count;
}

/* Gives the first run's buffer. */
static int add_run_buffers(const emission *e, const layer_run *runs, int count, bool deferred) {
    int first = e->role->buffer_count;
    for (const layer_run *run = runs; run < runs + count; run++) {
        const gt_layer *layer = gt_layer_at(e->model, run->first);
        double bytes = run->count * (deferred ? layer->deferred_bytes : layer->saved_bytes);
        /* An empty buffer would get no number. */
        gt_role_add_buffer(e->role,
                           (gt_buffer){.label = deferred ? "for weight gradients" : "activations",
                                       .bytes = bytes > 0 ? bytes : 1,
                                       .part = GT_MEMORY_ACTIVATIONS});
    }
    return first;
}

static gt_op pass_op(const emission *e, gt_chunk_pass pass, layer_run run) {
    const gt_layer *layer = gt_layer_at(e->model, run.first);
    gt_op op = {.kind = GT_OP_COMPUTE,
                .task = gt_task_of_pass(pass.kind),
                .label = PASS_LABELS[pass.kind],
                .micro_batch = pass.micro_batch,
                .layer = run.first,
                .fused = run.count - 1,
                .seconds = run.count * layer->passes[pass.kind].seconds,
                .scratch_bytes = layer->passes[pass.kind].scratch_bytes};
    bool sharded = gt_reduces_each(e->setup);
    if (pass.kind == GT_PASS_BACKWARD &&
        (sharded || (pass.micro_batch == 0 && gt_allocates_gradients(e->setup))))
        op.scratch_bytes = layer->keeping_scratch_bytes;
    return op;
}

/* Where each tensor-parallel rank was sent a part of the input, they gather the whole. */
static int gather_input(const emission *e, int received) {
    if (received == GT_NO_OP || !e->model->scatters_sends)
        return received;
    double bytes = e->model->activation_bytes;
    gt_op_waits(e->role,
                gt_role_add(e->role, (gt_op){.kind = GT_OP_HOST,
                                             .label = "received",
                                             .micro_batch = e->role->ops[received].micro_batch}),
                received);
    int gather = gt_role_add(e->role, (gt_op){.kind = GT_OP_COLLECTIVE,
                                              .task = GT_TASK_EXCHANGE,
                                              .micro_batch = e->role->ops[received].micro_batch,
                                              .group = GT_AXIS_TENSOR,
                                              .collective = GT_ALL_GATHER,
                                              .bytes = bytes,
                                              .wire_bytes = gt_collective_wire_bytes(
                                                  GT_ALL_GATHER, bytes, (int)e->layout->tp)});

    gt_op_waits(e->role, gather, e->role->last[GT_STREAM_COMPUTE]);
    return gather;
}

static void emit_tensor_pass(const emission *e, gt_chunk_pass pass) {
    const int *unit_of = e->setup->partition->unit_of;
    int runs = list_tensor_runs(e, pass);
    for (int i = 0; i < runs; i++) {
        layer_run run = e->runs[pass.kind == GT_PASS_FORWARD ? i : runs - 1 - i];
        running_total from = e->totals[run.first][pass.kind],
                      to = e->totals[run.first + run.count][pass.kind];
        int bucket = unit_of[run.first + run.count - 1];
        gt_op op = {.kind = GT_OP_COMPUTE,
                    .task = gt_task_of_pass(pass.kind),
                    .label = PASS_LABELS[pass.kind],
                    .starts_pass = i == 0,
                    .micro_batch = pass.micro_batch,
                    .layer = run.first,
                    .seconds = to.seconds - from.seconds,
                    .flops = to.flops - from.flops};
        gt_role_add(e->role, gt_on_buckets(op, e->setup, bucket, unit_of[run.first] + 1 - bucket));
    }
}

/* A chunk's pass, while its runs are emitted. */
typedef struct open_pass {
    gt_chunk_pass pass;
    const layer_run *runs;
    int count, done, input;
} open_pass;

static open_pass begin_pass(const emission *e, gt_chunk_pass pass, layer_run *runs) {
    in_flight *flight = flight_of(e, pass);
    bool forward = pass.kind == GT_PASS_FORWARD, weights = pass.kind == GT_PASS_WEIGHT_GRADIENT;
    open_pass open = {.pass = pass,
                      .runs = runs,
                      .count = list_runs(e, pass, runs),
                      .input = weights ? GT_NO_OP : gather_input(e, flight->received[!forward])};
    if (forward)
        flight->first_saved = add_run_buffers(e, runs, open.count, false);
    if (pass.kind == GT_PASS_INPUT_GRADIENT || (weights && flight->first_deferred == GT_NO_BUFFER))
        flight->first_deferred =
            add_run_buffers(e, runs, open.count, true); /* the second: of the step before */
    return open;
}

static bool goes_on(const emission *e, const open_pass *open) {
    return open->done < open->count && e->role->status == GT_OK;
}

static int next_run(const open_pass *open) {
    return open->pass.kind == GT_PASS_FORWARD ? open->done : open->count - 1 - open->done;
}

static void emit_run(const emission *e, open_pass *open, bool paired) {
    gt_role *role = e->role;
    gt_chunk_pass pass = open->pass;
    const in_flight *flight = flight_of(e, pass);
    bool forward = pass.kind == GT_PASS_FORWARD, weights = pass.kind == GT_PASS_WEIGHT_GRADIENT;
    int run = next_run(open);
    gt_op op = pass_op(e, pass, open->runs[run]);
    op.paired = paired;
    op.starts_pass = open->done++ == 0;
    op.seconds += gt_opening_s(e->setup, e->model, &op);
    int added = gt_role_add(role, op);
    gt_op_waits(role, added, op.starts_pass ? open->input : GT_NO_OP);
    gt_op_waits(role, added, op.starts_pass ? e->blocking_send : GT_NO_OP);
    (forward ? gt_op_writes : gt_op_reads)(
        role, added, (weights ? flight->first_deferred : flight->first_saved) + run);
    if (forward && op.layer == e->model->count - 1 && e->cached_bytes > 0)
        gt_op_writes(role, added,
                     gt_role_add_buffer(role, (gt_buffer){.label = "autocast's weights",
                                                          .bytes = e->cached_bytes,
                                                          .part = GT_MEMORY_WEIGHTS}));
    if (pass.kind == GT_PASS_INPUT_GRADIENT) /* these outlive the saved activations */
        gt_op_writes(role,
                     gt_role_add(role, (gt_op){.kind = GT_OP_HOST,
                                               .label = "keep",
                                               .micro_batch = pass.micro_batch}),
                     flight->first_deferred + run);
}

/* Emits runs up to the next that sends tokens to their experts. False if there is none. */
static bool reach_dispatch(const emission *e, open_pass *open) {
    while (goes_on(e, open) && !gt_layer_at(e->model, open->runs[next_run(open)].first)
                                    ->passes[open->pass.kind]
                                    .dispatches)
        emit_run(e, open, false);
    return goes_on(e, open);
}

static void emit_passes(const emission *e, const gt_stage_action *action) {
    open_pass first = begin_pass(e, action->pass, e->runs), second = {0};
    if (action->pass.paired)
        second = begin_pass(e, action->partner, e->runs + e->model->count);
    while (e->layout->ep_overlap && reach_dispatch(e, &second) && reach_dispatch(e, &first)) {
        emit_run(e, &first, true);
        emit_run(e, &second, false);
    }
    while (goes_on(e, &first))
        emit_run(e, &first, false);
    while (goes_on(e, &second))
        emit_run(e, &second, false);
}

static int emit_swap(const emission *e, int micro_batch, double bytes) {
    int swap = gt_role_add(e->role, (gt_op){.kind = GT_OP_COLLECTIVE,
                                            .task = GT_TASK_EXCHANGE,
                                            .micro_batch = micro_batch,
                                            .group = GT_AXIS_MIRROR,
                                            .collective = GT_EXCHANGE_PAYLOADS,
                                            .bytes = bytes,
                                            .wire_bytes = bytes});
    gt_op_waits(e->role, swap, e->role->last[GT_STREAM_COMPUTE]);
    return swap;
}

static int emit_transfer(const emission *e, gt_op_kind kind, gt_task task, gt_axis_name axis,
                         int micro_batch, double bytes) {
    int added = gt_role_add(e->role, (gt_op){.kind = kind,
                                             .task = task,
                                             .micro_batch = micro_batch,
                                             .group = axis,
                                             .collective = GT_SEND_RECEIVE,
                                             .bytes = bytes,
                                             .wire_bytes = kind == GT_OP_SEND ? bytes : 0});
    if (kind == GT_OP_SEND)
        gt_op_waits(e->role, added, e->role->last[GT_STREAM_COMPUTE]);
    return added;
}

/* The first and last stages swap their gradients of a tied weight, round the ends of the pipeline.
 * Gives the operation that receives the other's. */
static int emit_tied_swap(const emission *e) {
    int stage = e->setup->stage, last = (int)e->layout->pp - 1;
    int micro_batch = (int)e->setup->strategy->accumulate - 1, received = GT_NO_OP;
    double bytes = gt_layer_at(e->model, e->model->count - 1)->tied.bytes.reduced;
    bool swaps = !e->setup->alone && bytes > 0 && gt_copies_tied_weight(e->model, e->layout);
    if (swaps && stage == 0) {
        emit_transfer(e, GT_OP_SEND, GT_TASK_SUM, GT_AXIS_PREVIOUS_STAGE, micro_batch, bytes);
        received =
            emit_transfer(e, GT_OP_RECEIVE, GT_TASK_SUM, GT_AXIS_NEXT_STAGE, micro_batch, bytes);
        gt_op_waits(e->role, received, e->role->last[GT_STREAM_COMPUTE]);
    } else if (swaps && stage == last) {
        received = emit_transfer(e, GT_OP_RECEIVE, GT_TASK_SUM, GT_AXIS_PREVIOUS_STAGE, micro_batch,
                                 bytes);
        gt_op_waits(e->role, received, e->role->last[GT_STREAM_COMPUTE]);
        emit_transfer(e, GT_OP_SEND, GT_TASK_SUM, GT_AXIS_NEXT_STAGE, micro_batch, bytes);
    }
    return received;
}

/* To clip a real model's sharded gradient, or to skip a step as one, every member needs each one's
 * part of its norm. */
static int emit_norm_exchange(gt_role *role) {
    int own = gt_role_add(role, (gt_op){.kind = GT_OP_HOST, .task = GT_TASK_NORM, .label = "norm"});
    int all = gt_role_add(role, (gt_op){.kind = GT_OP_COLLECTIVE,
                                        .task = GT_TASK_NORM,
                                        .group = GT_AXIS_DATA,
                                        .collective = GT_ALL_GATHER,
                                        .untimed = true});
    gt_op_waits(role, all, own);
    return all;
}

/* Where steps overlap, the update opens the program. A swap there would hold the first stage until
 * the last had caught up, so it closes the program instead: the weight gradients that the last
 * stage carries into the next step are then its layers', and not the head's. */
static void emit_update(const emission *e) {
    int received = gt_schedule_of(e->layout)->overlaps_steps ? GT_NO_OP : emit_tied_swap(e);
    if (e->setup->workload->trains && e->layout->zero > 0 && !e->setup->alone)
        received = emit_norm_exchange(e->role);
    if (e->setup->strategy->kind != GT_PARAMETER_SERVER)
        gt_op_waits(e->role, gt_role_add(e->role, gt_update_op(e->setup)), received);
}

static void emit_action(emission *e, const gt_stage_action *action) {
    gt_chunk_pass pass = action->pass;
    double bytes = gt_handover_bytes(e->model, e->layout->tp);
    if (action->kind == GT_STAGE_COMPUTES && e->model->by_tensor) {
        emit_tensor_pass(e, pass);
    } else if (action->kind == GT_STAGE_COMPUTES) {
        emit_passes(e, action);
    } else if (action->kind == GT_STAGE_UPDATES) {
        emit_update(e);
    } else if (e->setup->alone) {
        return;
    } else if (action->kind == GT_STAGE_SWAPS) {
        flight_of(e, pass)->received[pass.kind != GT_PASS_FORWARD] =
            emit_swap(e, pass.micro_batch, bytes);
    } else if (action->kind == GT_STAGE_RECEIVES) {
        flight_of(e, pass)->received[pass.kind != GT_PASS_FORWARD] = emit_transfer(
            e, GT_OP_RECEIVE, GT_TASK_EXCHANGE, action->axis, pass.micro_batch, bytes);
    } else {
        int send =
            emit_transfer(e, GT_OP_SEND, GT_TASK_EXCHANGE, action->axis, pass.micro_batch, bytes);
        e->blocking_send = e->model->overlaps_sends ? GT_NO_OP : send;
    }
}

gt_status gt_emit_schedule(gt_role *role, const gt_step_setup *setup, gt_error *error) {
    const gt_partition *partition = setup->partition;
    const gt_stage_actions *actions = &partition->actions[setup->stage];
    size_t flights = (size_t)(partition->layout->vpp * setup->strategy->accumulate);
    gt_pool pool = {0};
    emission e = {
        .role = role,
        .setup = setup,
        .model = partition->model,
        .layout = partition->layout,
        .flights = gt_pool_host(&pool, flights, sizeof(in_flight)),
        .runs = gt_pool_host(&pool, 2 * (size_t)partition->model->count, sizeof(layer_run)),
        .totals = gt_pool_host(&pool, (size_t)partition->model->count + 1, sizeof *e.totals),
        .blocking_send = GT_NO_OP};
    gt_status status = gt_pool_check(&pool, error);
    for (int layer = 0; status == GT_OK && e.model->by_tensor && layer < e.model->count; layer++)
        for (gt_pass_kind pass = GT_PASS_FORWARD; pass <= GT_PASS_BACKWARD; pass++) {
            const gt_layer_pass *own = &gt_layer_at(e.model, layer)->passes[pass];
            e.totals[layer + 1][pass] =
                (running_total){.seconds = e.totals[layer][pass].seconds + own->seconds,
                                .flops = e.totals[layer][pass].flops + own->flops};
        }
    for (int layer = 0; layer < e.model->count; layer++)
        e.cached_bytes += gt_layer_at(e.model, layer)->cached_bytes;
    for (size_t f = 0; status == GT_OK && f < flights; f++)
        e.flights[f] =
            (in_flight){.received = {GT_NO_OP, GT_NO_OP}, .first_deferred = GT_NO_BUFFER};
    for (int a = 0; status == GT_OK && role->status == GT_OK && a < actions->count; a++)
        emit_action(&e, &actions->items[a]);
    if (status == GT_OK && gt_schedule_of(e.layout)->overlaps_steps)
        emit_tied_swap(&e);
    gt_pool_free(&pool);
    return status;
}
