/* Times a kind of layer with its exchanges, on the GPUs and links of one stage. */
#include "parallel/layer_cost.h"

#include "base/hash.h"
#include "collective/plan.h"
#include "parallel/passes.h"

#include <math.h>

typedef struct estimation {
    const gt_costing *costing;
    gt_cost_memory *memory;
    const gt_layout *layout;
    const gt_stage_place *place;
    const gt_layered_model *model; /* with the times of the place's GPU */
    double pace;                   /* a factor on those */
} estimation;

static estimation estimation_on(const gt_costing *costing, const gt_stage_place *place) {
    const gt_layered_model *first = costing->model, *own = gt_layers_on(first, place->gpu);
    return (estimation){.costing = costing,
                        .memory = costing->memory,
                        .layout = costing->layout,
                        .place = place,
                        .model = own,
                        .pace =
                            place->slowdown *
                            (own == first && place->gpu > 0 ? first->gpus[place->gpu].passes : 1)};
}

/* A plan reads only a group's sizes and rates. */
static double planned_s(gt_cost_memory *memory, gt_group group, gt_collective_kind kind,
                        double bytes, struct gt_remembered_time *known, uint64_t key) {
    gt_plan plan;
    group.cluster = memory->cluster;
    group.nodes = (group.count + group.widest - 1) / group.widest;
    group.cell = group.count % group.widest == 0 ? group.widest : 1;
    group.node_rate = group.nodes > 1 ? group.node_rate : INFINITY;
    group.gpu_link_rate = group.widest > 1 ? group.gpu_link_rate : INFINITY;
    gt_plan_collective(&plan, &(gt_collective){.kind = kind, .group = &group}, bytes);
    *known = (struct gt_remembered_time){.key = key, .seconds = gt_plan_undisturbed_s(&plan)};
    return known->seconds;
}

static double collective_s(const estimation *e, gt_axis_name name, gt_collective_kind kind,
                           double bytes) {
    gt_axis axis = e->costing->axes.of[name];
    const gt_stage_place *place = e->place;
    if (axis.size == 1 || bytes == 0)
        return 0;
    uint64_t key =
        gt_hash_double(gt_combine64((uint64_t)axis.size << 32 | (uint64_t)axis.stride << 8 | kind,
                                    place->network_key + (uint64_t)e->layout->domain),
                       bytes);
    struct gt_remembered_time *known = &e->memory->times[key % GT_REMEMBERED_TIMES];
    if (known->key == key)
        return known->seconds;
    const gt_cluster *cluster = e->memory->cluster;
    int widest = (int)fmin(axis.size, fmax(floor((double)e->layout->domain / axis.stride), 1));
    /* What each of the axis's groups gets of the link out of a rack or a site, if they need it. */
    double zone_rate = (double)axis.size * axis.stride <= place->zone_ranks
                           ? INFINITY
                           : place->zone_rate * cluster->network.transport.nic_efficiency /
                                 fmin(axis.stride, place->zone_ranks);
    double node_rate = gt_node_rate(cluster, place->node, place->nic_rate) * widest /
                       (double)gt_group_of_node(cluster, place->node)->gpus;
    return planned_s(e->memory,
                     (gt_group){.count = axis.size,
                                .widest = widest,
                                .node_rate = fmin(node_rate, zone_rate),
                                .gpu_link_rate = place->gpu_link_rate},
                     kind, bytes, known, key);
}

/* Of a node's stages, only the last sends to the next node, with any NICs that others share. */
static double sending_rate(const gt_cluster *cluster, const gt_stage_place *place,
                           int stage_ranks) {
    const gt_node_group *machine = gt_group_of_node(cluster, place->node);
    return gt_node_rate(cluster, place->node, place->nic_rate) /
           fmin((double)machine->gpus, fmax((double)machine->nics, stage_ranks));
}

double gt_transfer_s(const gt_costing *costing, int stage, double bytes) {
    const gt_cluster *cluster = costing->memory->cluster;
    int64_t next = (stage + 1) % costing->layout->pp, domain = costing->layout->domain;
    int ranks = costing->axes.stages.stride;
    const gt_stage_place *from = &costing->places[stage], *to = &costing->places[next];
    bool inside = from->shares_node ||
                  (domain > gt_group_of_node(cluster, from->node)->gpus &&
                   stage * ranks / domain == next * ranks / domain &&
                   ((stage + 1) * ranks - 1) / domain == ((next + 1) * ranks - 1) / domain);
    uint64_t key = gt_hash_double(
        gt_hash_double(
            gt_combine64(from->network_key + (uint64_t)(2 * ranks + inside), to->network_key),
            from->next_zone_rate),
        bytes);
    struct gt_remembered_time *known = &costing->memory->times[key % GT_REMEMBERED_TIMES];
    if (known->key == key)
        return known->seconds + from->next_latency_s;
    double rate = fmin(sending_rate(cluster, from, ranks), sending_rate(cluster, to, ranks));
    gt_group pair = {
        .count = 2,
        .widest = 1 + inside,
        .node_rate = fmin(rate, from->next_zone_rate * cluster->network.transport.nic_efficiency),
        .gpu_link_rate = fmin(from->gpu_link_rate, to->gpu_link_rate)};
    return planned_s(costing->memory, pair, GT_SEND_RECEIVE, bytes, known, key) +
           from->next_latency_s;
}

double gt_side_by_side_s(const gt_costing *costing, double compute_s, double network_s) {
    return fmax(network_s,
                compute_s + costing->memory->cluster->network.transport.interference * network_s);
}

/* The two legs of a dispatch run together. */
static double exchanges_s(const estimation *e, const gt_segment *segment) {
    double seconds = 0;
    for (int i = 0; i < segment->exchange_count; i++) {
        gt_op op = gt_exchange_op(&segment->exchanges[i], &e->costing->axes);
        double own_s = collective_s(e, op.group, op.collective, op.bytes);
        seconds = gt_is_dispatch(segment) ? fmax(seconds, own_s) : seconds + own_s;
    }
    return seconds;
}

static double segment_s(const estimation *e, const gt_segment *segment) {
    return segment->repeats *
           gt_side_by_side_s(e->costing, e->pace * segment->seconds, exchanges_s(e, segment));
}

static double pass_s(const estimation *e, const gt_segments *segments) {
    uint64_t key = gt_combine64(e->memory->revision + e->place->key, (uintptr_t)segments);
    struct gt_remembered_time *known = &e->memory->times[key % GT_REMEMBERED_TIMES];
    if (known->key == key)
        return known->seconds;
    double seconds = 0;
    for (const gt_segment *segment = segments->items; segment < segments->items + segments->count;
         segment++)
        seconds += segment_s(e, segment);
    *known = (struct gt_remembered_time){.key = key, .seconds = seconds};
    return seconds;
}

/* Plays a layer's backward and forward passes in turns, as exchange_in_layers.c emits them. Gives
 * how much sooner they end than one after the other. */
static double hidden_s(const estimation *e, const gt_layer *layer) {
    if (!e->layout->ep_overlap || !layer->passes[GT_PASS_FORWARD].dispatches)
        return 0;
    const gt_segments *passes[] = {&layer->passes[GT_PASS_BACKWARD].in_order,
                                   &layer->passes[GT_PASS_FORWARD].in_order};
    uint64_t key = gt_combine64(e->memory->revision + e->place->key, (uintptr_t)passes[0]);
    struct gt_remembered_time *known = &e->memory->times[key % GT_REMEMBERED_TIMES];
    if (known->key == key)
        return known->seconds;
    double gpu_s = 0, network_s = 0, arrived_s[2] = {0}, apart_s = 0;
    int done[2] = {0};
    for (int turn = 0; done[0] < passes[0]->count || done[1] < passes[1]->count; turn = !turn) {
        gpu_s = fmax(gpu_s, arrived_s[turn]);
        for (bool sent = false; !sent && done[turn] < passes[turn]->count;) {
            const gt_segment *segment = &passes[turn]->items[done[turn]++];
            double own_s = segment_s(e, segment);
            apart_s += own_s;
            if ((sent = gt_is_dispatch(segment)))
                arrived_s[turn] = network_s = fmax(network_s, gpu_s) + own_s;
            else
                gpu_s += own_s;
        }
    }
    double share = e->layout->dispatcher_share > 0
                       ? e->layout->dispatcher_share
                       : e->memory->cluster->network.transport.interference;
    double seconds = (1 - share) * (apart_s - fmax(gpu_s, network_s));
    *known = (struct gt_remembered_time){.key = key, .seconds = seconds};
    return seconds;
}

static void add_weights(const estimation *e, const gt_weight_totals *weights, gt_axis_name shards,
                        gt_axis_name copies, gt_layer_cost *c) {
    const gt_state_bytes *bytes = &weights->bytes;
    int64_t zero = e->layout->zero;
    double parts = zero > 0 ? e->costing->axes.of[shards].size : 1,
           trained_bytes = weights->values * e->model->weight_bytes;
    c->gather_s += zero > 0 ? collective_s(e, shards, GT_ALL_GATHER,
                                           zero == 3 ? bytes->weights : trained_bytes)
                            : 0;
    c->reduce_s +=
        collective_s(e, shards,
                     gt_scatters_gradients(e->model, e->layout) ? GT_REDUCE_SCATTER : GT_ALL_REDUCE,
                     bytes->reduced) +
        collective_s(e, copies, GT_ALL_REDUCE, bytes->reduced / parts);
    gt_rank_state state = gt_rank_state_of(e->model, e->layout, weights, parts);
    bool on_host = e->layout->offload & GT_OFFLOAD_OPTIMIZER;
    *(e->layout->offload & GT_OFFLOAD_WEIGHTS ? &c->host_bytes : &c->state_bytes) += state.weights;
    *(on_host ? &c->host_bytes : &c->state_bytes) +=
        state.master + state.moments + state.host_gradients;
    c->update_s += on_host ? state.host_update_s : e->pace * gt_update_s(e->model, weights) / parts;
    if (e->layout->offload) {
        c->fetch_s += state.fetched / e->layout->host_link_rate;
        c->send_s += state.sent_gradients / e->layout->host_link_rate;
        c->update_s += state.new_weights / e->layout->host_link_rate;
    }
    /* Autograd allocates gradients as it frees the activations of a lone micro-batch. */
    bool holds_gradients = (e->costing->micro_batches > 1 || e->model->has_gradient_buffer) &&
                           !(on_host && e->costing->reduces_each);
    c->state_bytes += holds_gradients * (e->costing->reduces_each ? bytes->gradients / parts
                                                                  : bytes->whole_gradients);
}

/* A pass of `own_s` with its copies. The two directions do not hinder each other. */
static double with_copies_s(const estimation *e, const gt_layer_cost *c, gt_pass_kind pass,
                            double own_s) {
    bool moves = e->layout->offload & GT_OFFLOAD_ACTIVATIONS && pass != GT_PASS_WEIGHT_GRADIENT;
    double saved_s = moves ? c->saved_bytes / e->layout->host_link_rate : 0;
    double in_s = pass == GT_PASS_WEIGHT_GRADIENT ? 0 : c->fetch_s;
    double out_s =
        e->costing->reduces_each && (pass == GT_PASS_BACKWARD || pass == GT_PASS_WEIGHT_GRADIENT)
            ? c->send_s
            : 0;
    own_s += gt_prefetches_weights(e->model) ? 0 : in_s;
    *(pass == GT_PASS_FORWARD ? &out_s : &in_s) += saved_s;
    return fmax(own_s + (e->model->overlaps_offload ? 0 : saved_s), fmax(in_s, out_s));
}

static gt_layer_cost cost_of_layer(const estimation *e, const gt_layer *layer, bool is_head) {
    /* The head's backward pass follows its forward pass at once. */
    gt_layer_cost c = {.hidden_s = hidden_s(e, layer),
                       .saved_bytes = is_head ? 0 : layer->saved_bytes,
                       .passing_bytes = is_head * layer->saved_bytes +
                                        layer->passes[GT_PASS_BACKWARD].scratch_bytes};
    if (e->layout->offload & GT_OFFLOAD_ACTIVATIONS)
        c.passing_bytes += c.saved_bytes * (1 + e->model->overlaps_offload);
    if (e->layout->zero == 3 || e->layout->offload & GT_OFFLOAD_WEIGHTS)
        c.passing_bytes += layer->weights[GT_DENSE_WEIGHTS].bytes.weights +
                           layer->weights[GT_EXPERT_WEIGHTS].bytes.weights;
    add_weights(e, &layer->weights[GT_DENSE_WEIGHTS], GT_AXIS_DATA, GT_AXIS_COPIES, &c);
    add_weights(e, &layer->weights[GT_EXPERT_WEIGHTS], GT_AXIS_EXPERT_DATA, GT_AXIS_EXPERT_COPIES,
                &c);
    bool splits = gt_schedule_of(e->layout)->splits_backward;
    for (gt_pass_kind pass = 0; pass < GT_PASSES; pass++) {
        if (pass != GT_PASS_FORWARD && (pass == GT_PASS_BACKWARD) == splits)
            continue;
        bool makes_gradients = pass == GT_PASS_BACKWARD || pass == GT_PASS_WEIGHT_GRADIENT;
        double own_s = pass_s(e, &layer->passes[pass].fused) +
                       makes_gradients * e->pace * layer->accumulate_s *
                           (e->costing->reduces_each ? 1 : 1 - 1.0 / e->costing->micro_batches);
        bool gathers = e->layout->zero == 3 ? pass != GT_PASS_WEIGHT_GRADIENT
                                            : e->costing->gathers_each && pass == GT_PASS_FORWARD;
        double network_s = (gathers ? c.gather_s : 0) +
                           (e->costing->reduces_each && makes_gradients ? c.reduce_s : 0);
        network_s += gathers && e->layout->zero == 3 && e->layout->host_link_is_shared &&
                             gt_prefetches_weights(e->model)
                         ? c.fetch_s
                         : 0;
        bool hides =
            (gathers ? e->model->overlaps_gathers : e->model->overlaps_gradients)[e->layout->zero];
        c.seconds[pass] =
            hides ? gt_side_by_side_s(e->costing, own_s, network_s) : own_s + network_s;
        if (e->layout->offload)
            c.seconds[pass] = with_copies_s(e, &c, pass, c.seconds[pass]);
    }
    return c;
}

gt_costing gt_costing_of(gt_cost_memory *memory, const gt_layered_model *model,
                         const gt_layout *layout, const gt_strategy *strategy,
                         const gt_stage_place *places) {
    bool reduces_each = gt_shards_each_gradient(layout, strategy);
    int64_t choices = layout->zero | layout->offload << 2 | reduces_each << 5 |
                      gt_schedule_of(layout)->splits_backward << 6 | strategy->accumulate << 8;
    return (gt_costing){
        .memory = memory,
        .model = model,
        .layout = layout,
        .places = places,
        .axes = gt_axes_of(layout),
        .micro_batches = (int)strategy->accumulate,
        .reduces_each = reduces_each,
        .gathers_each = layout->zero == 3 || (model->is_fsdp && reduces_each),
        .key = gt_combine64(gt_combine64(memory->revision + (uintptr_t)model, (uint64_t)choices),
                            (uint64_t)(layout->dp << 32 | layout->shard))};
}

const gt_layer_cost *gt_cost_of_layer(const gt_costing *costing, int stage, int kind) {
    const gt_stage_place *place = &costing->places[stage];
    uint64_t key = costing->key + place->key + (uint64_t)kind;
    struct gt_remembered_cost *known = &costing->memory->costs[key % GT_REMEMBERED_COSTS];
    if (known->key == key)
        return &known->cost;
    estimation e = estimation_on(costing, place);
    known->key = key;
    known->cost =
        cost_of_layer(&e, &e.model->kinds[kind], e.model->has_ends && kind == GT_HEAD_BLOCK);
    return &known->cost;
}

void gt_add_layer_cost(gt_layer_cost *sum, const gt_layer_cost *more, double times) {
    for (gt_pass_kind pass = 0; pass < GT_PASSES; pass++)
        sum->seconds[pass] += times * more->seconds[pass];
    sum->hidden_s += times * more->hidden_s;
    sum->gather_s += times * more->gather_s;
    sum->reduce_s += times * more->reduce_s;
    sum->update_s += times * more->update_s;
    sum->send_s += times * more->send_s;
    sum->host_bytes += times * more->host_bytes;
    sum->state_bytes += times * more->state_bytes;
    sum->saved_bytes += times * more->saved_bytes;
}

double gt_least_micro_batch_s(gt_cost_memory *memory, const gt_layered_model *model,
                              const gt_layout *layout, const gt_stage_place *place) {
    gt_costing costing = {
        .memory = memory, .model = model, .layout = layout, .axes = gt_axes_of(layout)};
    estimation e = estimation_on(&costing, place);
    double counts[GT_MODEL_KINDS] = {0}, seconds = 0;
    for (int layer = 0; layer < model->count; layer++)
        counts[model->kind_of[layer]]++;
    for (int kind = 0; kind < GT_MODEL_KINDS; kind++) {
        const gt_layer *layer = &e.model->kinds[kind];
        if (counts[kind] > 0)
            seconds += counts[kind] *
                       (pass_s(&e, &layer->passes[GT_PASS_FORWARD].fused) +
                        pass_s(&e, &layer->passes[GT_PASS_BACKWARD].fused) - hidden_s(&e, layer));
    }
    return seconds;
}
