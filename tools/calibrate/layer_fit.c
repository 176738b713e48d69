/* The cut model is simulated as it ran, so a factor holds only what the operators get wrong. The
 * operators then carry it to the whole model, and to other shapes. */
#include "calibrate/layer_fit.h"

#include "base/units.h"
#include "record/fields.h"
#include "result/likely_range.h"
#include "scenario/layers.h"

#include <math.h>
#include <string.h>

/* Of a step on one device. docs/accuracy.md has the evidence, which is from a CPU. */
static const double PROBE_ERROR = 0.05;
static const double LEAST_FACTOR = 1e-6, LEAST_OVERHEAD_S = 1e-9; /* a stack's bounds */

typedef struct figures {
    double forward_s, backward_s, kept_bytes;
} figures;

/* Sums over blocks, each as often as the whole model has its like. */
typedef struct comparison {
    figures measured, modelled;
} comparison;

static void add_block(comparison *sum, const gt_scenario *scenario, const gt_layered_model *model,
                      const json_t *blocks, int number, double times) {
    const gt_layer *layer = gt_layer_at(model, number);
    const json_t *block = json_array_get(blocks, (size_t)number);
    double later = 1 - 1 / (double)scenario->strategy.accumulate;
    double input_bytes = fmin(model->activation_bytes, layer->saved_bytes);
    sum->measured.forward_s += times * gt_field(block, "forward_s");
    sum->measured.backward_s += times * gt_field(block, "backward_s");
    sum->measured.kept_bytes +=
        times * (gt_field(block, "kept_bytes") - layer->cached_bytes - input_bytes);
    sum->modelled.forward_s += times * layer->passes[GT_PASS_FORWARD].seconds;
    sum->modelled.backward_s +=
        times * (layer->passes[GT_PASS_BACKWARD].seconds + later * layer->accumulate_s);
    sum->modelled.kept_bytes += times * (layer->saved_bytes - input_bytes);
}

/* To four digits, for whoever reads the file. */
static double tidy(double value) {
    return gt_round_to_digits(value, 4);
}

static double factor(double measured, double modelled) {
    return modelled > 0 ? tidy(fmax(measured / modelled, LEAST_FACTOR)) : 1;
}

static void scale_times(gt_probe_factors *factors, comparison sum) {
    factors->forward *= factor(sum.measured.forward_s, sum.modelled.forward_s);
    factors->backward *= factor(sum.measured.backward_s, sum.modelled.backward_s);
}

/* The first layer may make no gradient for its input, so it counts only if it has no like. */
static comparison compare_layers(const gt_scenario *scenario, const gt_layered_model *model,
                                 const json_t *blocks) {
    const gt_architecture *whole = &scenario->workload.language.architecture;
    double in_whole[GT_LAYER_KINDS] = {0}, probed[GT_LAYER_KINDS] = {0};
    for (int64_t layer = 0; layer < whole->layers; layer++)
        in_whole[gt_kind_of_layer(whole, layer)]++;
    for (int layer = 1; layer < model->count - 2; layer++)
        probed[gt_kind_of_layer(whole, layer)]++;
    int first = probed[gt_kind_of_layer(whole, 0)] > 0;
    probed[gt_kind_of_layer(whole, 0)] += !first;
    comparison sum = {0};
    for (int layer = first; layer < model->count - 2; layer++) {
        int kind = gt_kind_of_layer(whole, layer);
        add_block(&sum, scenario, model, blocks, 1 + layer, in_whole[kind] / probed[kind]);
    }
    return sum;
}

static void fit_blocks(const gt_scenario *scenario, const gt_layered_model *model,
                       const json_t *blocks, gt_software_stack *stack) {
    comparison embedding = {0}, head = {0}, layers = compare_layers(scenario, model, blocks);
    add_block(&embedding, scenario, model, blocks, 0, 1);
    add_block(&head, scenario, model, blocks, model->count - 1, 1);
    scale_times(&stack->embedding, embedding);
    scale_times(&stack->layer, layers);
    scale_times(&stack->head, head);
    if (layers.modelled.kept_bytes > model->activation_bytes) /* or they are recomputed */
        stack->layer_activations *= factor(layers.measured.kept_bytes, layers.modelled.kept_bytes);
    const gt_layer *last = gt_layer_at(model, model->count - 1);
    double scratch_bytes =
        fmax(last->passes[GT_PASS_FORWARD].scratch_bytes, last->keeping_scratch_bytes);
    double added_bytes = gt_field(json_array_get(blocks, (size_t)model->count - 1), "added_bytes");
    stack->head_activations *=
        factor(model->activation_bytes + added_bytes, last->saved_bytes + scratch_bytes);
}

static void fit_rest(const gt_layered_model *model, const json_t *measured,
                     gt_software_stack *stack) {
    gt_weight_totals weights = gt_layers_weights(model);
    double state_bytes = weights.bytes.weights + weights.bytes.master + weights.bytes.optimizer;
    stack->update_factor *= factor(gt_field(measured, "update_s"), gt_update_s(model, &weights));
    stack->micro_batch_s = tidy(fmax(gt_field(measured, "micro_batch_idle_s"), LEAST_OVERHEAD_S));
    stack->step_s = tidy(fmax(gt_field(measured, "step_idle_s"), LEAST_OVERHEAD_S));
    stack->workspace_bytes = fmax(gt_field(measured, "resting_bytes") - state_bytes, 0);
}

/* Away from the probe's shapes, the operators are trusted no more than they were right at them. */
static void state_range(const gt_scenario *scenario, const json_t *measured,
                        gt_software_stack *stack) {
    static const gt_trait FREE[] = {GT_TRAIT_GPUS, GT_TRAIT_PP, GT_TRAIT_SHARD};
    double missed = fabs(log(stack->layer.forward * stack->layer.backward)) / 2;
    stack->far_error = tidy(fmin(fmax(hypot(stack->error, stack->far_error), missed), 1));
    stack->error = tidy(fmin(hypot(PROBE_ERROR, gt_field(measured, "step_spread")), 1));
    gt_traits_of(scenario, stack->least);
    gt_traits_of(scenario, stack->most);
    for (size_t t = 0; t < sizeof FREE / sizeof FREE[0]; t++)
        stack->least[FREE[t]] = stack->most[FREE[t]] = 0;
    snprintf(stack->known_generations, GT_TEXT_MAX, "%s",
             gt_generation_name(&scenario->cluster.groups->gpu).text);
}

static void state_origin(const json_t *measured, gt_software_stack *stack) {
    gt_stack_name_calibrated(stack);
    snprintf(stack->source, sizeof stack->source, "a probe in %.200s",
             gt_field_text(measured, "software"));
    snprintf(stack->probed_on, sizeof stack->probed_on, "%.200s",
             gt_field_text(measured, "device"));
}

gt_status gt_fit_probe(const gt_scenario *scenario, const gt_workload *ran, const json_t *measured,
                       gt_software_stack *stack, gt_error *error) {
    const json_t *blocks = gt_field_at(measured, "blocks");
    gt_layered_model model = {0};
    gt_status status = gt_layers_alone(ran, &scenario->cluster.groups->gpu, &model, error);
    double trained = status == GT_OK ? gt_layers_weights(&model).values : 0;
    if (status == GT_OK && (json_array_size(blocks) != (size_t)model.count ||
                            fabs(gt_field(measured, "trained") / trained - 1) > 0.01))
        status = GT_FAIL(error, GT_ERR_UNSUPPORTED,
                         "transformers trains %.0f values of the cut model, and %.0f were expected",
                         gt_field(measured, "trained"), trained);
    if (status == GT_OK) {
        *stack = scenario->workload.language.stack;
        fit_blocks(scenario, &model, blocks, stack);
        fit_rest(&model, measured, stack);
        state_range(scenario, measured, stack);
        state_origin(measured, stack);
    }
    gt_layers_free(&model);
    return status;
}
