/* Builds a layer's passes, and adds up a model's layers. */
#include "model/layer.h"

#include <math.h>

void gt_add_weights(gt_weight_totals *sum, const gt_weight_totals *more, double times) {
    sum->values += times * more->values;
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

/* Merges the segment with a like one from number `from` on, or else appends it. */
static void merge(gt_segments *segments, int from, const gt_segment *segment) {
    for (gt_segment *at = segments->items + from; at < segments->items + segments->count; at++) {
        if (!same_exchanges(at, segment))
            continue;
        if (segment->exchange_count == 0) {
            at->seconds += segment->seconds;
            at->flops += segment->flops;
            at->traffic_bytes += segment->traffic_bytes;
            return;
        }
        if (at->seconds == segment->seconds) {
            at->repeats++;
            return;
        }
    }
    segments->items[segments->count++] = *segment;
}

void gt_pass_append(gt_layer_pass *pass, gt_segment segment) {
    int count = pass->in_order.count;
    segment.repeats = 1;
    pass->seconds += segment.seconds;
    if (count == 0 && segment.exchange_count > 0) /* a pass opens with plain compute */
        gt_pass_append(pass, (gt_segment){0});
    merge(&pass->in_order,
          segment.exchange_count == 0 && count > 0 ? count - 1 : pass->in_order.count, &segment);
    merge(&pass->fused, 0, &segment);
}

double gt_layers_pass_s(const gt_layered_model *model, gt_pass_kind pass) {
    double seconds = model->micro_batch_s / 2;
    for (int layer = 0; layer < model->count; layer++)
        seconds += gt_layer_at(model, layer)->passes[pass].seconds;
    return seconds;
}

double gt_layers_update_s(const gt_layered_model *model) {
    double values = 0;
    for (int layer = 0; layer < model->count; layer++)
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
            values += gt_layer_at(model, layer)->weights[group].values;
    return model->step_s + values * model->update_s;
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

void gt_layers_scale(gt_layered_model *model, double passes, double update) {
    for (gt_layer *layer = model->kinds; layer < model->kinds + GT_MODEL_KINDS; layer++) {
        for (gt_layer_pass *pass = layer->passes; pass < layer->passes + GT_PASSES; pass++) {
            scale_segments(&pass->in_order, passes);
            scale_segments(&pass->fused, passes);
            pass->seconds *= passes;
        }
    }
    model->micro_batch_s *= passes;
    model->update_s *= update;
    model->step_s *= update;
}
