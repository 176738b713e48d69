/* Times a block's operators, and cuts them into segments where ranks exchange. */
#include "model/transformer_layers.h"

#include "model/block_timing.h"
#include "model/routing.h"

#include <math.h>
#include <string.h>

typedef struct cutting {
    const gt_block *block;
    const gt_training_setup *setup;
    bool tp_overlap;
    const double *seconds; /* of each operator */
} cutting;

bool gt_is_in_pass(const gt_block *block, int index, gt_pass_kind pass) {
    if ((index < block->forward_count) != (pass == GT_PASS_FORWARD))
        return false;
    return pass <= GT_PASS_BACKWARD ||
           block->operators[index].weights_only == (pass == GT_PASS_WEIGHT_GRADIENT);
}

static bool is_chunked(const gt_exchange *exchange) {
    return exchange->overlap >= GT_HIDES_FEEDING_NEXT;
}

/* The product or attention that an exchange runs beside, or GT_ABSENT. */
static int host_of(const cutting *c, int index, gt_pass_kind pass) {
    const gt_exchange *exchange = &c->block->operators[index].exchange;
    if (exchange->overlap <= GT_HIDES_IN_NEXT_EXCHANGE || (is_chunked(exchange) && !c->tp_overlap))
        return GT_ABSENT;
    bool next =
        exchange->overlap == GT_HIDES_BESIDE_NEXT || exchange->overlap == GT_HIDES_FEEDING_NEXT;
    for (int at = index; at >= 0 && at < c->block->operator_count; at += next ? 1 : -1) {
        gt_operator_kind kind = c->block->operators[at].kind;
        if (kind == GT_OPERATOR_PRODUCT || kind == GT_OPERATOR_ATTENTION)
            return gt_is_in_pass(c->block, at, pass) ? at : GT_ABSENT;
    }
    return GT_ABSENT;
}

/* A ring of n ranks has n pieces to compute and n - 1 to send, so one piece runs alone. */
static double share_beside(const cutting *c, const gt_exchange *exchange) {
    if (exchange->axis == GT_ACROSS_CP)
        return 1 - 1 / (double)c->setup->cp;
    return is_chunked(exchange) ? 1 - 1 / (double)c->setup->tp : 1;
}

static gt_segment part_of(const cutting *c, int index, double share) {
    const gt_operator *op = &c->block->operators[index];
    return (gt_segment){.seconds = share * c->seconds[index],
                        .flops = share * op->flops,
                        .traffic_bytes = share * op->traffic_bytes};
}

static void add_operator(const cutting *c, gt_layer_pass *pass, int index, const int *hosts) {
    gt_segment beside = {0};
    double share = 0;
    for (int o = 0; o < c->block->operator_count; o++) {
        if (hosts[o] != index)
            continue;
        beside.exchanges[beside.exchange_count++] = c->block->operators[o].exchange;
        share = fmax(share, share_beside(c, &c->block->operators[o].exchange));
    }
    gt_pass_append(pass, part_of(c, index, 1 - share));
    if (beside.exchange_count == 0)
        return;
    gt_segment work = part_of(c, index, share);
    beside.seconds = work.seconds;
    beside.flops = work.flops;
    beside.traffic_bytes = work.traffic_bytes;
    gt_pass_append(pass, beside);
}

static void cut_pass(const cutting *c, gt_pass_kind kind, gt_layer_pass *pass) {
    const gt_block *block = c->block;
    int hosts[GT_BLOCK_OPERATORS], guests[GT_BLOCK_OPERATORS] = {0};
    for (int o = 0; o < block->operator_count; o++) {
        bool exchanges =
            block->operators[o].kind == GT_OPERATOR_EXCHANGE && gt_is_in_pass(block, o, kind);
        hosts[o] = exchanges ? host_of(c, o, kind) : GT_ABSENT;
        if (hosts[o] != GT_ABSENT && guests[hosts[o]]++ >= GT_SEGMENT_EXCHANGES)
            hosts[o] = GT_ABSENT;
    }
    pass->in_order.count = pass->fused.count = 0;
    pass->seconds = pass->flops = 0;
    pass->dispatches = false;
    gt_pass_append(pass, (gt_segment){0});
    for (int o = 0; o < block->operator_count; o++) {
        const gt_operator *op = &block->operators[o];
        if (!gt_is_in_pass(block, o, kind) || hosts[o] != GT_ABSENT)
            continue;
        if (guests[o] > 0) {
            add_operator(c, pass, o, hosts);
        } else if (op->kind != GT_OPERATOR_EXCHANGE) {
            gt_pass_append(pass, part_of(c, o, 1));
        } else if (op->exchange.overlap == GT_HIDES_IN_NEXT_EXCHANGE) {
            gt_pass_append(pass, (gt_segment){.exchange_count = 2,
                                              .exchanges = {op->exchange, op[1].exchange}});
            o++;
        } else {
            gt_segment alone = {.exchange_count = 1, .exchanges = {op->exchange}};
            int launches = op->launches > 1 ? op->launches : 1;
            alone.exchanges[0].payload_bytes /= launches;
            while (launches-- > 0)
                gt_pass_append(pass, alone);
        }
    }
}

static double tensor_bytes(const gt_block *block, int tensor) {
    return tensor == GT_ABSENT ? 0 : block->tensors[tensor].bytes;
}

/* The backward pass's peak when each gradient is added to an earlier one, and freed at once. */
static double accumulating_peak_bytes(const gt_block *block) {
    double freed[GT_BLOCK_OPERATORS] = {0}, alive = 0, peak = 0;
    for (const gt_block_weight *w = block->weights; w < block->weights + block->weight_count; w++)
        if (w->gradient != GT_ABSENT && !w->tied)
            freed[w->ready_after] += tensor_bytes(block, w->gradient);
    for (int o = block->forward_count; o < block->operator_count; o++) {
        peak = fmax(peak, alive += block->operators[o].created_bytes);
        alive -= block->operators[o].freed_bytes + freed[o];
    }
    return peak;
}

/* What the weights' gradients read, of what others made. */
static double deferred_bytes(const gt_block *block) {
    bool counted[GT_BLOCK_TENSORS] = {0};
    double bytes = 0;
    for (int o = block->forward_count; o < block->operator_count; o++) {
        const gt_operator *op = &block->operators[o];
        for (int r = 0; op->weights_only && r < op->read_count; r++) {
            const gt_block_tensor *tensor = &block->tensors[op->reads[r]];
            bool own = tensor->created_by != GT_ABSENT &&
                       block->operators[tensor->created_by].weights_only;
            bytes += own || counted[op->reads[r]] ? 0 : tensor->bytes;
            counted[op->reads[r]] = true;
        }
    }
    return bytes;
}

static double routed_saved_bytes(const gt_block *block) {
    double bytes = 0;
    for (const gt_block_tensor *t = block->tensors; t < block->tensors + block->tensor_count; t++)
        if (t->saved && t->created_by != GT_ABSENT && block->operators[t->created_by].routed)
            bytes += t->bytes;
    return bytes;
}

static double unsaved_casts_bytes(const gt_block *block) {
    double bytes = 0;
    for (const gt_block_tensor *t = block->tensors; t < block->tensors + block->tensor_count; t++)
        if (!t->saved && t->created_by < block->forward_count &&
            strcmp(t->name, "weight cast") == 0)
            bytes += t->bytes;
    return bytes;
}

/* The block is the busiest rank's. Of its experts' activations, a layer keeps `held_share` on
 * average. */
static void size_activations(gt_layer *layer, const gt_block *block, double held_share) {
    double excess = held_share < 1 ? (1 - held_share) * routed_saved_bytes(block) : 0;
    double handed = tensor_bytes(block, block->output_gradient) + excess;
    layer->saved_bytes = block->saved_bytes - excess;
    layer->deferred_bytes = deferred_bytes(block);
    layer->keeping_scratch_bytes = handed + block->backward.peak_bytes;
    layer->passes[GT_PASS_FORWARD].scratch_bytes =
        tensor_bytes(block, block->input) + block->forward.peak_bytes - layer->saved_bytes;
    layer->passes[GT_PASS_BACKWARD].scratch_bytes = handed + accumulating_peak_bytes(block);
    layer->passes[GT_PASS_INPUT_GRADIENT].scratch_bytes =
        layer->passes[GT_PASS_BACKWARD].scratch_bytes;
    layer->passes[GT_PASS_WEIGHT_GRADIENT].scratch_bytes = layer->made_gradient_bytes;
}

/* No fusion changes the input that a layer keeps. */
static void size_as_probed(gt_layer *layer, const gt_block *block, int kind,
                           const gt_software_stack *stack) {
    double input_bytes = fmin(tensor_bytes(block, block->input), layer->saved_bytes);
    if (kind < GT_LAYER_KINDS)
        layer->saved_bytes += (stack->layer_activations - 1) * (layer->saved_bytes - input_bytes);
    if (kind != GT_HEAD_BLOCK)
        return;
    layer->saved_bytes *= stack->head_activations;
    layer->keeping_scratch_bytes *= stack->head_activations;
    for (gt_pass_kind pass = 0; pass < GT_PASS_WEIGHT_GRADIENT; pass++)
        layer->passes[pass].scratch_bytes *= stack->head_activations;
}

static void size_weights(gt_layer *layer, const gt_block *block, const gt_training_setup *setup,
                         const gt_operator_timer *timer, double own_experts) {
    double accumulated_values = 0;
    layer->made_gradient_bytes = layer->tied_gradient_bytes = 0;
    layer->tied = (gt_weight_totals){0};
    for (int group = 0; group < GT_WEIGHT_GROUPS; group++) {
        layer->weights[group] = (gt_weight_totals){0};
        layer->shape_counts[group] = 0;
    }
    for (const gt_block_weight *w = block->weights + block->weight_count; w-- > block->weights;) {
        int group =
            w->expert && gt_experts_have_own_mesh(setup) ? GT_EXPERT_WEIGHTS : GT_DENSE_WEIGHTS;
        gt_weight_totals own = {.bytes = gt_weight_state(setup, w),
                                .values = w->trainable ? w->rows * w->columns : 0,
                                .orthogonalising_s = gt_orthogonalising_s(
                                    setup, timer, w, w->expert ? own_experts : 1)};
        gt_add_weights(w->tied ? &layer->tied : &layer->weights[group], &own, !w->reused);
        layer->made_gradient_bytes += tensor_bytes(block, w->gradient);
        layer->tied_gradient_bytes += w->tied ? tensor_bytes(block, w->gradient) : 0;
        accumulated_values += w->gradient == GT_ABSENT ? 0 : own.values;
        if (w->trainable && !w->tied && !w->reused)
            layer->shapes[group][layer->shape_counts[group]++] =
                (gt_shape){.rows = (size_t)w->rows, .columns = (size_t)w->columns};
    }
    gt_operator accumulate = gt_accumulate_operator(setup, accumulated_values);
    layer->accumulate_s = accumulated_values > 0 ? gt_operator_time_s(timer, &accumulate) : 0;
}

static void describe_whole(gt_layered_model *model, const gt_training_setup *setup,
                           const gt_operator_timer *timer) {
    const gt_software_stack *stack = setup->stack;
    const double values = 1e12; /* so many that launches count for nothing */
    gt_operator update = gt_update_operator(setup, values);
    gt_state_bytes each =
        gt_weight_state(setup, &(gt_block_weight){.rows = 1, .columns = 1, .trainable = true});
    model->weight_bytes = each.weights;
    model->reduced_bytes = each.reduced;
    model->update_s = gt_operator_time_s(timer, &update) / values * stack->update_factor;
    model->update_scratch_bytes = update.created_bytes / values;
    model->pass_idle_s[0] = model->pass_idle_s[1] = stack->micro_batch_s / 2;
    model->step_s = stack->step_s;
    model->has_gradient_buffer = stack->fused_accumulation;
    model->is_fsdp = stack->fsdp;
    model->all_reduces_shards = !stack->scatter_gradients;
    for (int zero = 0; zero < GT_ZERO_STAGES; zero++) {
        model->overlaps_gradients[zero] =
            stack->overlap_gradients && (zero > 0 || stack->overlap_unsharded);
        model->overlaps_gathers[zero] =
            stack->overlap_gathers && (zero == 3 || stack->overlap_update_gathers);
    }
    model->host_update_bytes = gt_host_update_bytes(setup);
    model->updates_in_backward = setup->recipe.optimizer_in_backward;
    model->overlaps_offload = stack->overlap_offload;
    model->overlaps_sends = stack->overlap_sends;
    model->scatters_sends = stack->scatter_sends && setup->tp > 1 && !setup->sequence_parallel;
}

/* Fills `layers` for the blocks whose kinds are under `end`. */
static void describe_blocks(gt_layer *layers, int end, const gt_transformer *transformer,
                            const gt_training_setup *setup, const gt_operator_timer *timer,
                            bool tp_overlap) {
    const gt_architecture *a = &transformer->architecture;
    double held_share = (1 + gt_held_imbalance(a, setup)) / (1 + gt_expert_imbalance(a, setup));
    for (int kind = 0; kind < end; kind++) {
        if (transformer->counts[kind] == 0)
            continue;
        const gt_block *block = &transformer->blocks[kind];
        gt_layer *layer = &layers[kind];
        double seconds[GT_BLOCK_OPERATORS];
        cutting c = {.block = block, .setup = setup, .tp_overlap = tp_overlap, .seconds = seconds};
        gt_probe_factors probed = kind == GT_EMBEDDING_BLOCK ? setup->stack->embedding
                                  : kind == GT_HEAD_BLOCK    ? setup->stack->head
                                                             : setup->stack->layer;
        gt_time_block(timer, setup, block, seconds);
        for (int o = 0; o < block->operator_count; o++)
            seconds[o] *= o < block->forward_count ? probed.forward : probed.backward;
        for (gt_pass_kind pass = 0; pass < GT_PASSES; pass++)
            cut_pass(&c, pass, &layer->passes[pass]);
        size_weights(layer, block, setup, timer, (double)a->experts / (double)setup->ep);
        layer->accumulate_s *= probed.backward;
        size_activations(layer, block, held_share);
        size_as_probed(layer, block, kind, setup->stack);
        layer->cached_bytes = gt_uses_autocast(setup) && !gt_is_fp8(setup->precision)
                                  ? unsaved_casts_bytes(block)
                                  : 0;
    }
}

gt_status gt_layers_of_transformer(gt_layered_model *model, gt_transformer *transformer,
                                   const gt_architecture *architecture,
                                   const gt_training_setup *setup, const gt_operator_timer *timer,
                                   bool tp_overlap, gt_error *error) {
    int count = (int)architecture->layers + 2;
    if (model->count != count || model->kind_count != GT_MODEL_KINDS)
        GT_TRY(gt_layers_allocate(model, count, GT_MODEL_KINDS, GT_PASS_SEGMENTS, GT_BLOCK_WEIGHTS,
                                  error));
    if (setup->keeps_some_layers) {
        gt_training_setup keeping = *setup;
        keeping.recipe.recompute = GT_RECOMPUTE_NONE;
        GT_TRY(gt_transformer_build(transformer, architecture, &keeping, error));
        describe_blocks(model->kinds + GT_KEPT, GT_LAYER_KINDS, transformer, &keeping, timer,
                        tp_overlap);
    }
    GT_TRY(gt_transformer_build(transformer, architecture, setup, error));
    describe_blocks(model->kinds, GT_BLOCK_KINDS, transformer, setup, timer, tp_overlap);
    model->has_ends = true;
    for (int layer = 0; layer < model->count; layer++)
        model->kind_of[layer] = gt_transformer_kind(transformer, layer);
    /* Autograd sums a tied weight's two gradients into a third, unless the head's is the result of
     * a cast, to which it can add in place. */
    double tied_bytes =
        model->kinds[GT_HEAD_BLOCK].tied_gradient_bytes * (gt_uses_autocast(setup) ? 1 : 2);
    gt_layer *embedding = &model->kinds[GT_EMBEDDING_BLOCK];
    double *scratch_bytes = &embedding->passes[GT_PASS_BACKWARD].scratch_bytes;
    *scratch_bytes = fmax(*scratch_bytes, tied_bytes);
    embedding->keeping_scratch_bytes = fmax(embedding->keeping_scratch_bytes, tied_bytes);

    const gt_block *first = gt_transformer_block(transformer, 1);
    model->activation_bytes = tensor_bytes(first, first->output);
    model->workspace_bytes = transformer->workspace_bytes;
    model->joins_ends = setup->stack->fsdp_root || architecture->tied_embeddings;
    describe_whole(model, setup, timer);
    return GT_OK;
}
