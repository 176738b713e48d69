/* Makes a scenario's layers, from operators or from the times that it states. */
#include "scenario/layers.h"

#include "base/warn.h"
#include "formats/reader.h"
#include "model/equal_layers.h"
#include "model/estimate.h"
#include "model/transformer_layers.h"
#include "parallel/recomputation.h"
#include "scenario/timed_on.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gt_training_setup gt_training_setup_of(const gt_scenario *scenario) {
    const gt_workload *workload = &scenario->workload;
    const gt_layout *layout = &scenario->layout;
    return (gt_training_setup){.stack = &workload->language.stack,
                               .batch = workload->batch,
                               .sequence = workload->sequence,
                               .precision = workload->precision,
                               .attention = workload->language.attention,
                               .recompute = workload->language.recompute,
                               .keeps_some_layers = workload->language.recompute_layers > 0,
                               .lora_rank = workload->language.lora_rank,
                               .tp = layout->tp,
                               .cp = layout->cp,
                               .ep = layout->ep,
                               .sequence_parallel = layout->sequence_parallel,
                               .sharded = layout->zero > 0 || layout->pp > 1,
                               .expert_imbalance = layout->expert_imbalance};
}

static gt_status time_on(const gt_scenario *scenario, const gt_gpu *gpu,
                         gt_transformer *transformer, const gt_training_setup *setup,
                         gt_error *error) {
    gt_operator_timer timer;
    if (gpu->tflops[setup->precision] == 0)
        return GT_FAIL(error, GT_ERR_INPUT, "%.60s has no %s arithmetic", gpu->name,
                       gt_precision_name(setup->precision).text);
    GT_TRY(gt_timer_init(&timer, gpu, setup->stack, error));
    const gt_language_model *language = &scenario->workload.language;
    gt_layered_model *model = scenario->workload.layered;
    GT_TRY(gt_layers_of_transformer(model, transformer, &language->architecture, setup, &timer,
                                    scenario->layout.tp_overlap && setup->sequence_parallel,
                                    error));
    if (setup->keeps_some_layers)
        gt_recompute_first_layers(model, &scenario->layout, language->recompute_layers);
    return GT_OK;
}

static double passes_s(const gt_layered_model *model) {
    return gt_layers_pass_s(model, GT_PASS_FORWARD) + gt_layers_pass_s(model, GT_PASS_BACKWARD);
}

static gt_status time_whole_model(gt_scenario *scenario, gt_transformer *transformer,
                                  gt_error *error) {
    gt_workload *workload = &scenario->workload;
    gt_training_setup whole = gt_training_setup_of(scenario);
    whole.tp = whole.cp = whole.ep = 1;
    whole.sequence_parallel = false;

    GT_TRY(time_on(scenario, &scenario->cluster.groups->gpu, transformer, &whole, error));
    workload->forward_s = gt_layers_pass_s(workload->layered, GT_PASS_FORWARD);
    workload->backward_s = gt_layers_pass_s(workload->layered, GT_PASS_BACKWARD);
    workload->optimizer_s = gt_layers_update_s(workload->layered);
    workload->peak_activation_bytes = gt_layers_activation_bytes(workload->layered);
    return GT_OK;
}

/* The layers that are left are those of the first group's GPU. */
static gt_status time_each_group(gt_scenario *scenario, gt_transformer *transformer,
                                 gt_error *error) {
    gt_node_group *groups = scenario->cluster.groups;
    gt_training_setup setup = gt_training_setup_of(scenario);

    for (int g = scenario->cluster.group_count; g-- > 0;) {
        bool as_next = g + 1 < scenario->cluster.group_count &&
                       strcmp(groups[g].gpu.name, groups[g + 1].gpu.name) == 0;
        if (!as_next)
            GT_TRY(time_on(scenario, &groups[g].gpu, transformer, &setup, error));
        groups[g].pace = passes_s(scenario->workload.layered);
    }
    for (int g = 0; g < scenario->cluster.group_count; g++)
        groups[g].pace /= passes_s(scenario->workload.layered) * groups[g].speed;
    return GT_OK;
}

/* An ideal network has none of this, and MPI's has been measured with it. */
static bool has_run_effects(const gt_cluster *cluster) {
    const gt_network *network = &cluster->network;
    return network->transport_kind != GT_IDEAL &&
           !(network->calibration_path[0] && network->calibration.stack == GT_STACK_MPI);
}

/* The largest of n normal values is about sqrt(2 ln n) deviations above their mean. */
static double slowest_rank_factor(const gt_scenario *scenario) {
    if (!has_run_effects(&scenario->cluster) || scenario->workload.jitter > 0)
        return 1;
    double in_step = (double)scenario->cluster.ranks / (double)scenario->layout.islands;
    return 1 + scenario->workload.language.stack.rank_spread * sqrt(2 * log(in_step));
}

void gt_fit_layers_to_cluster(gt_layered_model *model, const gt_scenario *scenario) {
    gt_layers_scale(model, slowest_rank_factor(scenario), 1);
    /* Whatever the stack does, a stage goes on at once if its message fits the send buffer. */
    model->overlaps_sends |=
        model->activation_bytes <= scenario->cluster.network.transport.send_buffer_bytes;
}

static void slow_collectives(gt_cluster *cluster, const gt_software_stack *stack) {
    gt_transport *transport = &cluster->network.transport;
    if (!has_run_effects(cluster))
        return;
    transport->run_slowdown = 1 / stack->collective_rate - 1;
    transport->run_collective_s = stack->collective_s;
    transport->run_send_s = stack->send_s;
}

gt_status gt_time_operators(gt_scenario *scenario, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    gt_transformer *transformer;
    if (!workload->layered && !(workload->layered = calloc(1, sizeof *workload->layered)))
        return GT_FAIL_MEMORY(error);
    GT_TRY(gt_transformer_create(&transformer, error));
    gt_status status = time_whole_model(scenario, transformer, error);
    if (status == GT_OK)
        status = time_each_group(scenario, transformer, error);
    gt_transformer_destroy(transformer);
    gt_fit_layers_to_cluster(workload->layered, scenario);
    slow_collectives(&scenario->cluster, &workload->language.stack);
    return status;
}

static gt_status make_equal_layers(gt_scenario *scenario, const gt_yaml_node *map,
                                   gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_layout *layout = &scenario->layout;
    if (layout->ep > 1)
        return GT_FAIL_IN(
            error, gt_place_of(gt_yaml_get(scenario->document.root, "parallel"), "ep"),
            "ep %lld needs the architecture of a mixture of experts; use 1", (long long)layout->ep);
    if (workload->layers > GT_MAX_LAYERS)
        return GT_FAIL_IN(error, gt_place_of(map, "layers"),
                          "a divided model has at most %d layers", GT_MAX_LAYERS);
    if (gt_replica_ranks(layout) > 1 && !gt_yaml_get(map, "activation"))
        gt_warn(scenario->warnings,
                "The workload states no 'activation', so nothing is sent between its layers.");
    if (!(workload->layered = malloc(sizeof *workload->layered)))
        return GT_FAIL_MEMORY(error);
    gt_layers_by_hand(workload->layered,
                      &(gt_equal_layers){.count = (int)workload->layers,
                                         .values = (double)workload->profile.parameters,
                                         .activation_bytes = workload->activation_bytes,
                                         .forward_s = workload->forward_s,
                                         .backward_s = workload->backward_s,
                                         .update_s = workload->optimizer_s,
                                         .tp = layout->tp,
                                         .cp = layout->cp,
                                         .sequence_parallel = layout->sequence_parallel});
    return GT_OK;
}

gt_status gt_settle_layers(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_yaml_node *root = scenario->document.root;
    bool divided = gt_divides_model(&scenario->layout),
         small_apart = scenario->compression.min_bytes > 0;
    int kind = scenario->strategy.kind;
    if (divided && workload->trains)
        return GT_FAIL_IN(
            error, gt_yaml_get(root, "parallel")->key_at,
            "real training runs on whole replicas, sharded or not; leave out the other axes");
    if (divided && small_apart)
        return GT_FAIL_IN(error, gt_place_of(gt_yaml_get(root, "compressor"), "min_size"),
                          "'min_size' needs whole replicas; leave it out of a divided model");
    bool in_parts = gt_has_wide_islands(&scenario->layout) || gt_streams(&scenario->strategy);
    if (in_parts && small_apart)
        return GT_FAIL_IN(error, gt_place_of(gt_yaml_get(root, "compressor"), "min_size"),
                          "'min_size' needs whole tensors, and islands and fragments cut them");
    if ((gt_has_wide_islands(&scenario->layout) || scenario->strategy.fragments > 1) &&
        gt_codec_rounds(&scenario->compression.spec) > 1)
        return GT_FAIL_IN(error, gt_place_of(gt_yaml_get(root, "compressor"), "kind"),
                          "%.60s needs whole tensors, and islands and fragments cut them",
                          scenario->compression.kind);
    if (divided)
        return workload->layered ? GT_OK : make_equal_layers(scenario, map, error);
    if (workload->trains || small_apart || gt_gives_time(map) || kind == GT_PARAMETER_SERVER ||
        (kind == GT_LOCAL_SGD && !gt_has_wide_islands(&scenario->layout))) {
        free(workload->layered);
        workload->layered = NULL;
        slow_collectives(&scenario->cluster, &(gt_software_stack){.collective_rate = 1});
    }
    return GT_OK;
}
