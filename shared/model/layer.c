/* Builds a layer's passes, and adds up a model's layers. */
#include "model/layer.h"

#include <math.h>

gt_status gt_layers_allocate(gt_layered_model *model, int count, int kind_count, int segments,
                             int shapes, gt_error *error) {
    gt_layers_free(model);
    gt_pool *pool = &model->pool;
    size_t kinds = (size_t)kind_count;
    gt_segment *segment =
        gt_pool_host(pool, kinds * GT_PASSES * 2 * (size_t)segments + 1, sizeof *segment);
    gt_shape *shape = gt_pool_host(pool, kinds * GT_WEIGHT_GROUPS * (size_t)shapes, sizeof *shape);
    model->count = count;
    model->kind_of = gt_pool_host(pool, (size_t)count, sizeof(int));
    model->kinds = gt_pool_host(pool, kinds, sizeof(gt_layer));
    GT_TRY(gt_pool_check(pool, error));
    model->kind_count = kind_count;
    for (gt_layer *layer = model->kinds; layer < model->kinds + kind_count; layer++) {
        for (int pass = 0; pass < GT_PASSES; pass++, segment += 2 * (size_t)segments) {
            layer->passes[pass].in_order.items = segment;
            layer->passes[pass].fused.items = segment + segments;
        }
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++, shape += shapes)
            layer->shapes[group] = shape;
    }
    return GT_OK;
}

gt_status gt_layers_add_gpus(gt_layered_model *model, int gpu_count, bool have_layers,
                             gt_error *error) {
    if (model->gpu_count == gpu_count)
        return GT_OK;
    model->gpus = gt_pool_host(&model->pool, (size_t)gpu_count, sizeof *model->gpus);
    gt_layered_model *others = gt_pool_host(&model->pool, (size_t)gpu_count, sizeof *others);
    GT_TRY(gt_pool_check(&model->pool, error));
    model->gpu_count = gpu_count;
    for (int gpu = 0; gpu < gpu_count; gpu++)
        model->gpus[gpu] = (gt_gpu_pace){.layers = have_layers && gpu > 0 ? &others[gpu] : NULL,
                                         .passes = 1,
                                         .update = 1,
                                         .coding = 1};
    return GT_OK;
}

void gt_layers_free(gt_layered_model *model) {
    for (int gpu = 1; gpu < model->gpu_count; gpu++)
        if (model->gpus[gpu].layers)
            gt_layers_free(model->gpus[gpu].layers);
    gt_pool_free(&model->pool);
    *model = (gt_layered_model){0};
}

void gt_add_weights(gt_weight_totals *sum, const gt_weight_totals *more, double times) {
    sum->values += times * more->values;
    sum->orthogonalising_s += times * more->orthogonalising_s;
    sum->bytes.weights += times * more->bytes.weights;
    sum->bytes.fp8 += times * more->bytes.fp8;
    sum->bytes.master += times * more->bytes.master;
    sum->bytes.gradients += times * more->bytes.gradients;
    sum->bytes.whole_gradients += times * more->bytes.whole_gradients;
    sum->bytes.reduced += times * more->bytes.reduced;
    sum->bytes.optimizer += times * more->bytes.optimizer;
}

static bool same_exchanges(const gt_segment *a, const gt_segment *b) {
    bool same = a->exchange_count == b->exchange_count;
    for (int e = 0; same && e < a->exchange_count; e++)
        same = a->exchanges[e].axis == b->exchanges[e].axis &&
               a->exchanges[e].kind == b->exchanges[e].kind &&
               a->exchanges[e].payload_bytes == b->exchanges[e].payload_bytes;
    return same;
}

/* The first from number `from` on that the segment can be merged with, or their count. */
static int find_like(const gt_segments *segments, int from, const gt_segment *segment) {
    int at = from;
    while (at < segments->count &&
           !(same_exchanges(&segments->items[at], segment) &&
             (segment->exchange_count == 0 || segments->items[at].seconds == segment->seconds)))
        at++;
    return at;
}

/* Merges the segment with a like one from number `from` on, or else appends it. */
static void merge(gt_segments *segments, int from, const gt_segment *segment) {
    gt_segment *like = &segments->items[find_like(segments, from, segment)];
    if (like == segments->items + segments->count) {
        segments->items[segments->count++] = *segment;
    } else if (segment->exchange_count > 0) {
        like->repeats++;
    } else {
        like->seconds += segment->seconds;
        like->flops += segment->flops;
        like->traffic_bytes += segment->traffic_bytes;
    }
}

void gt_layers_fuse_alike(gt_layered_model *other, const gt_layered_model *first) {
    for (int i = 0; i < first->kind_count * GT_PASSES; i++) {
        const gt_layer_pass *given = &first->kinds[i / GT_PASSES].passes[i % GT_PASSES];
        gt_layer_pass *own = &other->kinds[i / GT_PASSES].passes[i % GT_PASSES];
        own->fused.count = given->fused.count;
        for (int s = 0; s < own->fused.count; s++) {
            own->fused.items[s] = given->fused.items[s];
            own->fused.items[s].seconds = 0;
        }
        for (int s = 0; s < own->in_order.count; s++) {
            gt_segment *like =
                &own->fused.items[find_like(&given->fused, 0, &given->in_order.items[s])];
            like->seconds += own->in_order.items[s].seconds / like->repeats;
        }
    }
}

void gt_pass_append(gt_layer_pass *pass, gt_segment segment) {
    int count = pass->in_order.count;
    segment.repeats = 1;
    pass->seconds += segment.seconds;
    pass->flops += segment.flops;
    pass->dispatches |= gt_is_dispatch(&segment);
    if (count == 0 && segment.exchange_count > 0) /* a pass opens with plain compute */
        gt_pass_append(pass, (gt_segment){0});
    merge(&pass->in_order,
          segment.exchange_count == 0 && count > 0 ? count - 1 : pass->in_order.count, &segment);
    merge(&pass->fused, 0, &segment);
}

gt_weight_totals gt_layers_weights(const gt_layered_model *model) {
    gt_weight_totals sum = {0};
    for (int layer = 0; layer < model->count; layer++)
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
            gt_add_weights(&sum, &gt_layer_at(model, layer)->weights[group], 1);
    return sum;
}

gt_step_times gt_layers_times(const gt_layered_model *model) {
    gt_weight_totals weights = gt_layers_weights(model);
    gt_step_times times = {.forward = model->pass_idle_s[0],
                           .backward = model->pass_idle_s[1],
                           .update = model->step_s + gt_update_s(model, &weights)};
    for (int layer = 0; layer < model->count; layer++) {
        times.forward += gt_layer_at(model, layer)->passes[GT_PASS_FORWARD].seconds;
        times.backward += gt_layer_at(model, layer)->passes[GT_PASS_BACKWARD].seconds;
    }
    return times;
}

double gt_layers_activation_bytes(const gt_layered_model *model) {
    double saved = 0, peak = 0;
    for (int number = 0; number < model->count; number++) {
        const gt_layer *layer = gt_layer_at(model, number);
        saved += layer->saved_bytes;
        peak = fmax(peak, saved + fmax(layer->passes[GT_PASS_FORWARD].scratch_bytes,
                                       layer->passes[GT_PASS_BACKWARD].scratch_bytes));
    }
    return peak;
}

static void scale_segments(gt_segments *segments, double factor) {
    for (int s = 0; s < segments->count; s++)
        segments->items[s].seconds *= factor;
}

void gt_layers_scale(gt_layered_model *model, gt_step_times factors) {
    for (int gpu = 1; gpu < model->gpu_count; gpu++)
        if (model->gpus[gpu].layers)
            gt_layers_scale(model->gpus[gpu].layers, factors);
    for (gt_layer *layer = model->kinds; layer < model->kinds + model->kind_count; layer++) {
        for (gt_pass_kind kind = 0; kind < GT_PASSES; kind++) {
            double factor = kind == GT_PASS_FORWARD ? factors.forward : factors.backward;
            scale_segments(&layer->passes[kind].in_order, factor);
            scale_segments(&layer->passes[kind].fused, factor);
            layer->passes[kind].seconds *= factor;
        }
        layer->accumulate_s *= factors.backward;
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
            layer->weights[group].orthogonalising_s *= factors.update;
    }
    model->pass_idle_s[0] *= factors.forward;
    model->pass_idle_s[1] *= factors.backward;
    model->update_s *= factors.update;
    model->step_s *= factors.update;
}
