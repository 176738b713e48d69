/* Tensor, context and expert parallelism: the collectives inside a layer. */
#include "parallel/passes.h"

static const gt_axis_name AXES[] = {[GT_ACROSS_TP] = GT_AXIS_TENSOR,
                                    [GT_ACROSS_CP] = GT_AXIS_CONTEXT,
                                    [GT_ACROSS_EXPERT_TP] = GT_AXIS_EXPERT_TENSOR,
                                    [GT_ACROSS_EP] = GT_AXIS_EXPERT,
                                    [GT_ACROSS_EP_DOMAINS] = GT_AXIS_EXPERT_DOMAINS,
                                    [GT_INSIDE_EP_DOMAIN] = GT_AXIS_EXPERT_INSIDE};
static const gt_collective_kind COLLECTIVES[] = {[GT_EXCHANGE_ALL_REDUCE] = GT_ALL_REDUCE,
                                                 [GT_EXCHANGE_ALL_GATHER] = GT_ALL_GATHER,
                                                 [GT_EXCHANGE_REDUCE_SCATTER] = GT_REDUCE_SCATTER,
                                                 [GT_EXCHANGE_ALL_TO_ALL] = GT_EXCHANGE_PAYLOADS};

gt_op gt_exchange_op(const gt_exchange *exchange, const gt_axes *axes) {
    gt_op op = {.kind = GT_OP_COLLECTIVE,
                .task = GT_TASK_EXCHANGE,
                .group = AXES[exchange->axis],
                .collective = COLLECTIVES[exchange->kind]};
    int members = axes->of[op.group].size;
    op.bytes = exchange->payload_bytes / (op.collective == GT_EXCHANGE_PAYLOADS ? members : 1);
    op.wire_bytes = gt_collective_wire_bytes(op.collective, op.bytes, members);
    return op;
}

/* A layer's pass, while its segments are emitted. */
typedef struct open_layer {
    gt_op *pass; /* NULL if there is none */
    const gt_segment *first, *next, *end;
    int running[GT_SEGMENT_EXCHANGES], running_count; /* what its next piece of work waits for */
} open_layer;

static void wait_for(gt_role *role, int op, const open_layer *layer) {
    for (int i = 0; i < layer->running_count; i++)
        gt_op_waits(role, op, layer->running[i]);
}

static gt_op piece_of(const open_layer *layer, const gt_segment *segment) {
    const gt_op *pass = layer->pass;
    double times = (pass->fused + 1.0) * segment->repeats;
    return (gt_op){.kind = GT_OP_COMPUTE,
                   .task = pass->task,
                   .is_piece = true,
                   .in_fused = pass->in_fused,
                   .part = (int)(segment - layer->first) + 1,
                   .label = pass->label,
                   .micro_batch = pass->micro_batch,
                   .layer = pass->layer,
                   .fused = pass->fused,
                   .seconds = times * segment->seconds,
                   .flops = times * segment->flops,
                   .memory_traffic_bytes = times * segment->traffic_bytes};
}

/* Has the compute stream wait for the layer's exchanges, if there are any. */
static void await_exchanges(gt_role *role, open_layer *layer) {
    if (layer->running_count == 0)
        return;
    gt_op op = {.kind = GT_OP_HOST,
                .label = "exchanged",
                .micro_batch = layer->pass->micro_batch,
                .layer = layer->pass->layer};
    wait_for(role, gt_role_add(role, op), layer);
    layer->running_count = 0;
}

static void emit_segment(gt_role *role, const gt_axes *axes, open_layer *layer) {
    const gt_segment *segment = layer->next++;
    const gt_op *pass = layer->pass;
    /* An idle GPU is charged to the stream that it waits for, so it waits for each axis in turn. */
    if (segment->exchange_count > 0 && layer->running_count > 0 &&
        role->ops[layer->running[0]].group != (int)AXES[segment->exchanges[0].axis])
        await_exchanges(role, layer);
    open_layer before = *layer;
    int times = (pass->fused + 1) * segment->repeats;
    layer->running_count = segment->exchange_count;
    for (int e = 0; e < segment->exchange_count; e++) {
        gt_op op = gt_exchange_op(&segment->exchanges[e], axes);
        op.micro_batch = pass->micro_batch;
        op.layer = pass->layer;
        op.fused = times - 1;
        op.wire_bytes *= times;
        int added = layer->running[e] = gt_role_add(role, op);
        gt_op_waits(role, added, role->last[GT_STREAM_COMPUTE]);
        wait_for(role, added, &before);
    }
    if (segment->seconds > 0 || segment->exchange_count == 0)
        wait_for(role, gt_role_add(role, piece_of(layer, segment)), &before);
}

/* The operation itself becomes its first segment, which is plain compute. One that interleaves
 * keeps only its buffers and its waits, since its partner is yet to come. */
static open_layer open_pass(gt_role *role, const gt_step_setup *setup, gt_op *op,
                            bool interleaves) {
    const gt_layer_pass *pass =
        &gt_layer_at(setup->partition->model, op->layer)->passes[gt_pass_of_op(op)];
    const gt_segments *segments =
        gt_may_fuse(setup, op->micro_batch) && !interleaves ? &pass->fused : &pass->in_order;
    open_layer layer = {.pass = op,
                        .first = segments->items,
                        .next = segments->items + !op->paired,
                        .end = segments->items + segments->count};
    op->in_fused = segments == &pass->fused;
    gt_op first = op->paired ? (gt_op){.part = GT_NO_SEGMENT} : piece_of(&layer, segments->items);
    if (segments->count > 1) {
        op->seconds += first.seconds - (op->fused + 1) * pass->seconds;
        op->part = first.part;
    }
    op->seconds = op->seconds > 0 ? op->seconds : 0;
    op->flops = first.flops;
    op->memory_traffic_bytes = first.memory_traffic_bytes;
    gt_role_keep(role, op);
    return layer;
}

/* Emits segments up to and with the next that sends tokens to their experts or back. */
static void emit_until_dispatch(gt_role *role, const gt_axes *axes, open_layer *layer) {
    for (bool sent = false; !sent && layer->next < layer->end;) {
        sent = gt_is_dispatch(layer->next);
        emit_segment(role, axes, layer);
    }
}

/* Two layers take turns, so that each computes while the other's tokens travel. Whatever waited for
 * a pass then waits for the last operation of both. */
static void emit_layers(gt_role *role, const gt_axes *axes, open_layer *layer,
                        open_layer *partner) {
    while (layer->next < layer->end || partner->next < partner->end) {
        emit_until_dispatch(role, axes, layer);
        emit_until_dispatch(role, axes, partner);
    }
    await_exchanges(role, partner);
    await_exchanges(role, layer);
    layer->pass->next = role->last[GT_STREAM_COMPUTE];
    if (partner->pass)
        partner->pass->next = layer->pass->next;
    *partner = (open_layer){0};
}

void gt_pass_exchange_in_layers(gt_role *role, const gt_step_setup *setup) {
    gt_axes axes = gt_axes_of(setup->partition->layout);
    gt_ops ops = gt_role_take_ops(role);
    open_layer partner = {0};
    for (gt_op *op = ops.items; op < ops.items + ops.count; op++) {
        if (op->kind != GT_OP_COMPUTE) {
            gt_role_keep(role, op);
        } else if (op->paired) {
            partner = open_pass(role, setup, op, true);
        } else {
            open_layer layer = open_pass(role, setup, op, partner.pass);
            emit_layers(role, &axes, &layer, &partner);
        }
    }
}
