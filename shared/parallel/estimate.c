/* Adds the layers' costs up by stage, and applies the schedule's closed form. */
#include "parallel/estimate.h"

#include "parallel/partition.h"

#include <math.h>

static int kind_at(const gt_costing *c, int layer, int recomputed_until) {
    int kind = c->model->kind_of[layer];
    return !c->layout->recomputed || layer == 0 || layer == c->model->count - 1
               ? kind
               : kind % GT_KEPT + (layer < recomputed_until ? 0 : GT_KEPT);
}

static void add_chunk(const gt_costing *c, int chunk, int layer, int end,
                      gt_step_estimate *estimate) {
    int stage = gt_stage_of_chunk(c->layout, chunk);
    int recomputed_until =
        c->layout->recomputed ? layer + (chunk == 0) + (int)c->layout->recomputed[stage] : 0;
    gt_layer_cost *sum = &estimate->stages[stage].cost;
    gt_chunk_estimate *own = &estimate->chunks[chunk];
    gt_layer_cost before = *sum;
    sum->seconds[GT_PASS_FORWARD] += c->model->pass_idle_s[0];
    sum->seconds[gt_schedule_of(c->layout)->splits_backward ? GT_PASS_INPUT_GRADIENT
                                                            : GT_PASS_BACKWARD] +=
        c->model->pass_idle_s[1];
    for (int run; layer < end; layer += run) {
        int kind = kind_at(c, layer, recomputed_until);
        for (run = 1; layer + run < end && kind_at(c, layer + run, recomputed_until) == kind;)
            run++;
        const gt_layer_cost *cost = gt_cost_of_layer(c, stage, kind);
        gt_add_layer_cost(sum, cost, run);
        /* By the embedding's backward pass, the rest has been freed. */
        if ((!c->model->has_ends || layer > 0) && cost->passing_bytes > sum->passing_bytes)
            sum->passing_bytes = cost->passing_bytes;
    }
    for (gt_pass_kind pass = 0; pass < GT_PASSES; pass++)
        own->seconds[pass] = sum->seconds[pass] - before.seconds[pass];
    own->hidden_s = sum->hidden_s - before.hidden_s;
}

double gt_held_micro_batches(const gt_costing *c, int stage) {
    return gt_schedule_in_flight(c->layout, c->micro_batches, stage) / (double)c->layout->vpp;
}

/* Its once-a-step collectives run beside its passes, all but those of its first layer. */
static void finish_stage(const gt_costing *c, int stage, int first_kind, gt_stage_estimate *own) {
    const gt_layout *layout = c->layout;
    const gt_layer_cost *first = gt_cost_of_layer(c, stage, first_kind);
    gt_layer_cost *cost = &own->cost;
    double forward_s = cost->seconds[GT_PASS_FORWARD], backward_s = gt_work_s(cost) - forward_s;
    /* Interleaving runs other micro-batches between a chunk's last and the next chunk's. */
    double stretch =
        layout->vpp > 1 ? fmin((double)layout->pp, c->micro_batches) * (1 - 1 / (double)layout->vpp)
                        : 1;
    double reduce_s = c->reduces_each ? 0 : cost->reduce_s;
    own->gather_s = c->gathers_each ? 0 : cost->gather_s;
    if (gt_overlaps_gradients(c->model, layout))
        reduce_s = gt_side_by_side_s(c, stretch * backward_s + first->reduce_s, reduce_s) -
                   stretch * backward_s;
    if (c->model->overlaps_gathers[layout->zero])
        own->gather_s = gt_side_by_side_s(c, stretch * forward_s + first->gather_s, own->gather_s) -
                        stretch * forward_s;
    double send_s = c->reduces_each ? 0 : fmax(first->send_s, cost->send_s - backward_s);
    own->finish_s = fmax(reduce_s, send_s) + cost->update_s + c->model->step_s;

    cost->hidden_s *= gt_schedule_paired_share(layout, c->micro_batches, stage);
    double saved_bytes = gt_held_micro_batches(c, stage) * cost->saved_bytes;
    bool offloads = layout->offload & GT_OFFLOAD_ACTIVATIONS;
    own->peak_bytes = cost->state_bytes + cost->passing_bytes + (offloads ? 0 : saved_bytes);
    own->host_bytes = cost->host_bytes + (offloads ? saved_bytes : 0);
    own->transfer_s = gt_handover_s(c, stage);
}

double gt_handover_s(const gt_costing *c, int stage) {
    const gt_layout *layout = c->layout;
    double bytes = gt_handover_bytes(c->model, layout->tp);
    bool goes_round = layout->vpp > 1 && !gt_schedule_of(layout)->turns_back;
    return stage + 1 < layout->pp || goes_round ? gt_transfer_s(c, stage, bytes) : 0;
}

/* Under 1F1B a stage's next pass follows a round trip to its neighbour. */
bool gt_waits_for_handovers(const gt_costing *c) {
    return !c->model->overlaps_sends || gt_schedule_of(c->layout)->warm_up == 1;
}

static double busy_s(const gt_stage_estimate *stage) {
    return gt_work_s(&stage->cost) - stage->cost.hidden_s;
}

/* Each stage bounds the step: it works through every micro-batch, after waiting for the stages
 * before it. It waits for those after it as far as its own warm-up and cool-down do not cover them.
 */
static double pipeline_s(const gt_costing *c, const gt_stage_estimate *stages) {
    const gt_schedule *schedule = gt_schedule_of(c->layout);
    int count = (int)c->layout->pp;
    double p = count, v = (double)c->layout->vpp;
    double work_s = 0, all_busy_s = 0, inputs_s = 0, weights_s = 0, transfers_s = 0;
    for (const gt_stage_estimate *stage = stages; stage < stages + count; stage++) {
        work_s += gt_work_s(&stage->cost);
        all_busy_s += busy_s(stage);
        inputs_s += stage->cost.seconds[GT_PASS_INPUT_GRADIENT];
        weights_s += stage->cost.seconds[GT_PASS_WEIGHT_GRADIENT];
        transfers_s += stage + 1 < stages + count ? stage->transfer_s : 0;
    }
    double deferred_s = weights_s * (schedule->overlaps_steps ? 3 : 2);
    if (schedule->pairs) /* a pair, a whole backward pass, less three of weights */
        deferred_s -= inputs_s;
    bool waits = gt_waits_for_handovers(c);
    double least_period_s = waits ? (all_busy_s + 2 * v * transfers_s) / p : 0;
    double seconds = work_s - weights_s, before_s = 0;
    for (int k = 0; k < count; k++) {
        double own_s = busy_s(&stages[k]), after_s = all_busy_s - before_s - own_s,
               transfer_s = v * stages[k].transfer_s,
               period_s = fmax(least_period_s, gt_side_by_side_s(c, own_s, transfer_s));
        if (waits && k + 1 < count)
            period_s = fmax(period_s, (own_s + busy_s(&stages[k + 1])) / 2 + transfer_s);
        double idle_s = before_s + fmin(after_s, fmax(0, 2 * after_s - (p - 1 - k) * own_s));
        seconds = fmax(seconds, c->micro_batches * period_s + 2 * transfers_s +
                                    fmax(0, idle_s - deferred_s * (p - 1) / p) / v);
        before_s += own_s;
    }
    return seconds;
}

/* A later stage starts after the first and ends before it, which hides some of its collectives. */
static double around_passes_s(const gt_costing *c, const gt_stage_estimate *stages) {
    double gather_s = 0, finish_s = 0, forward_s = 0, backward_s = 0, v = (double)c->layout->vpp;
    for (const gt_stage_estimate *stage = stages; stage < stages + c->layout->pp; stage++) {
        gather_s = fmax(gather_s, stage->gather_s - forward_s);
        finish_s = fmax(finish_s, stage->finish_s - backward_s);
        forward_s += stage->cost.seconds[GT_PASS_FORWARD] / v;
        backward_s += (gt_work_s(&stage->cost) - stage->cost.seconds[GT_PASS_FORWARD]) / v;
    }
    return gather_s + finish_s;
}

void gt_estimate_step(const gt_costing *c, gt_step_estimate *estimate) {
    const gt_layout *layout = c->layout;
    const gt_layered_model *model = c->model;
    int stages = (int)layout->pp, first_kinds[stages];
    for (int stage = 0; stage < stages; stage++) {
        estimate->stages[stage].cost = (gt_layer_cost){0};
        first_kinds[stage] = 0;
    }
    for (int chunk = 0, first = 0, end; chunk < stages * layout->vpp; chunk++, first = end) {
        end = gt_chunk_end(layout, model->count, model->has_ends, chunk, first);
        add_chunk(c, chunk, first, end, estimate);
        if (chunk < stages)
            first_kinds[chunk] = model->kind_of[first];
    }
    for (int stage = 0; stage < stages; stage++)
        finish_stage(c, stage, first_kinds[stage], &estimate->stages[stage]);
    estimate->swap_s =
        gt_copies_tied_weight(model, layout)
            ? gt_transfer_s(c, stages - 1, gt_layer_at(model, model->count - 1)->tied.bytes.reduced)
            : 0;
    estimate->around_s = around_passes_s(c, estimate->stages);
    estimate->seconds = pipeline_s(c, estimate->stages) + estimate->around_s;
}
