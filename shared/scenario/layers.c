/* Makes a scenario's layers, from operators or from the times that it states. */
#include "scenario/layers.h"

#include "base/warn.h"
#include "formats/reader.h"
#include "model/estimate.h"
#include "model/profile_layers.h"
#include "model/transformer_layers.h"
#include "parallel/recomputation.h"

#include <math.h>
#include <stdlib.h>

/* The standard deviation of healthy GPUs' speeds, where no stack gives it: the least that a healthy
 * operation varies by in ByteDance's jobs (Lin et al., OSDI 2025). */
static const double HEALTHY_SPREAD = 0.015;

gt_training_setup gt_training_setup_of(const gt_workload *workload, const gt_layout *layout) {
    return (gt_training_setup){
        .stack = &workload->language.stack,
        .batch = workload->batch,
        .sequence = workload->sequence,
        .precision = workload->precision,
        .recipe = workload->language.recipe,
        .keeps_some_layers = workload->language.recompute_layers > 0 || layout->recomputed,
        .tp = layout->tp,
        .cp = layout->cp,
        .ep = layout->ep,
        .expert_tp = layout->expert_tp,
        .ep_domains = gt_ep_domains(layout),
        .dispatcher = layout->dispatcher,
        .cp_kind = layout->cp_kind,
        .nic_rate = layout->nic_rate,
        .sequence_parallel = layout->sequence_parallel,
        .ep_overlap = layout->ep_overlap,
        .sharded = gt_spreads_state(layout),
        .gathers_modules = layout->zero == 3 && workload->language.stack.gathers_modules,
        .expert_imbalance = layout->expert_imbalance};
}

static gt_status time_on(const gt_workload *workload, const gt_layout *layout, const gt_gpu *gpu,
                         gt_layered_model *model, gt_error *error) {
    const gt_language_model *language = &workload->language;
    gt_training_setup setup = gt_training_setup_of(workload, layout);
    gt_operator_timer timer;
    gt_transformer *transformer;
    if (gpu->tflops[setup.precision] == 0)
        return GT_FAIL(error, GT_ERR_INPUT, "%.60s has no %s arithmetic", gpu->name,
                       gt_precision_name(setup.precision).text);
    GT_TRY(gt_timer_init(&timer, gpu, setup.stack, error));
    GT_TRY(gt_transformer_create(&transformer, error));
    gt_status status =
        gt_layers_of_transformer(model, transformer, &language->architecture, &setup, &timer,
                                 layout->tp_overlap && setup.sequence_parallel, error);
    gt_transformer_destroy(transformer);
    if (status == GT_OK && setup.keeps_some_layers)
        gt_recompute_first_layers(model, layout, language->recompute_layers);
    return status;
}

const gt_layout gt_alone = {.tp = 1, .cp = 1, .dp = 1, .pp = 1, .ep = 1, .vpp = 1, .islands = 1};

gt_status gt_layers_alone(const gt_workload *workload, const gt_gpu *gpu, gt_layered_model *model,
                          gt_error *error) {
    return time_on(workload, &gt_alone, gpu, model, error);
}

gt_status gt_time_alone(const gt_workload *workload, const gt_gpu *gpu, gt_step_times *times,
                        gt_error *error) {
    gt_layered_model model = {0};
    gt_status status = gt_layers_alone(workload, gpu, &model, error);
    if (status == GT_OK)
        *times = gt_layers_times(&model);
    gt_layers_free(&model);
    return status;
}

static double ratio(double seconds, double first_seconds) {
    return first_seconds > 0 ? seconds / first_seconds : 1;
}

static double passes_s(const gt_layered_model *model) {
    gt_step_times times = gt_layers_times(model);
    return times.forward + times.backward;
}

/* Of a value's update, without what the host takes once a step. */
static double updating_s(const gt_layered_model *model) {
    return gt_layers_times(model).update - model->step_s;
}

/* The model's own layers are those of the first group's GPU. */
static gt_status time_each_group(gt_scenario *scenario, gt_error *error) {
    gt_cluster *cluster = &scenario->cluster;
    gt_layered_model *model = &scenario->workload.model;
    GT_TRY(time_on(&scenario->workload, &scenario->layout, &cluster->groups->gpu, model, error));
    GT_TRY(gt_layers_add_gpus(model, cluster->gpu_kinds, true, error));
    int timed = 1;
    for (gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count; g++) {
        gt_gpu_pace *own = &model->gpus[g->gpu_kind];
        if (g->gpu_kind == timed) {
            GT_TRY(time_on(&scenario->workload, &scenario->layout, &g->gpu, own->layers, error));
            gt_layers_fuse_alike(own->layers, model);
            own->passes = ratio(passes_s(own->layers), passes_s(model));
            own->update = ratio(updating_s(own->layers), updating_s(model));
            timed++;
        }
        g->pace = own->passes / g->speed;
    }
    return GT_OK;
}

/* The largest of n normal values is about sqrt(2 ln n) deviations above their mean. An ideal
 * cluster has no such spread, and the workers of a server that does not keep them in step do not
 * wait for it. */
double gt_slowest_rank_factor(const gt_scenario *scenario, int ranks) {
    const gt_workload *workload = &scenario->workload;
    const gt_strategy *strategy = &scenario->strategy;
    if (scenario->cluster.network.transport_kind == GT_IDEAL ||
        (strategy->kind == GT_PARAMETER_SERVER && strategy->mode != GT_SERVER_SYNC))
        return 1;
    double in_step = (double)ranks / (double)scenario->layout.islands;
    double spread =
        workload->has_architecture ? workload->language.stack.rank_spread : HEALTHY_SPREAD;
    return 1 + spread * sqrt(2 * log(in_step));
}

static void scale_to_cluster(gt_layered_model *model, const gt_scenario *scenario,
                             gt_step_times factors) {
    factors.forward *= gt_slowest_rank_factor(scenario, scenario->cluster.ranks);
    factors.backward *= gt_slowest_rank_factor(scenario, scenario->cluster.ranks);
    gt_layers_scale(model, factors);
}

void gt_fit_layers_to_cluster(gt_layered_model *model, const gt_scenario *scenario) {
    scale_to_cluster(model, scenario, scenario->workload.time_scale);
    /* Whatever the stack does, a stage goes on at once if its message fits the send buffer. */
    model->overlaps_sends |=
        model->activation_bytes <= scenario->cluster.network.transport.send_buffer_bytes;
}

/* An ideal network has none of this, and MPI's has been measured with it. */
static void slow_collectives(gt_network *network, const gt_software_stack *stack) {
    gt_transport *transport = &network->transport;
    if (network->transport_kind == GT_IDEAL ||
        (network->calibration_path[0] && network->calibration.stack == GT_STACK_MPI))
        return;
    transport->run_slowdown = 1 / stack->collective_rate - 1;
    transport->run_socket_slowdown = 1 / stack->socket_rate - 1;
    transport->run_collective_s = stack->collective_s;
    transport->run_send_s = stack->send_s;
}

gt_status gt_time_operators(gt_scenario *scenario, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    gt_layout whole = scenario->layout; /* each layer as it is sharded, but not divided */
    whole.tp = whole.cp = whole.ep = whole.expert_tp = 1;
    whole.expert_imbalance = 0;
    whole.sequence_parallel = false;
    GT_TRY(time_on(workload, &whole, &scenario->cluster.groups->gpu, &workload->model, error));
    gt_step_times times = gt_layers_times(&workload->model);
    workload->forward_s = times.forward * workload->time_scale.forward;
    workload->backward_s = times.backward * workload->time_scale.backward;
    workload->optimizer_s = times.update * workload->time_scale.update;
    GT_TRY(time_each_group(scenario, error));
    gt_fit_layers_to_cluster(&workload->model, scenario);
    slow_collectives(&scenario->cluster.network, &workload->language.stack);
    return GT_OK;
}

static gt_status make_equal_layers(gt_scenario *scenario, const gt_yaml_node *map,
                                   const gt_profiled_model *whole, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_layout *layout = &scenario->layout;
    const gt_yaml_node *parallel = gt_yaml_get(scenario->document.root, "parallel");
    if (layout->ep > 1)
        return GT_FAIL_IN(error, gt_place_of(parallel, "ep"),
                          "ep %lld needs the architecture of a mixture of experts; use 1",
                          (long long)layout->ep);
    if (gt_expert_tp(layout) != layout->tp || layout->cp_kind != GT_CP_RING) {
        const char *key = layout->cp_kind != GT_CP_RING ? "cp_kind" : "expert_tp";
        return GT_FAIL_IN(error, gt_place_of(parallel, key),
                          "%s needs an architecture; leave it out", key);
    }
    if (workload->layers > GT_MAX_LAYERS)
        return GT_FAIL_IN(error, gt_place_of(map, "layers"),
                          "a divided model has at most %d layers", GT_MAX_LAYERS);
    if (gt_replica_ranks(layout) > 1 && !gt_yaml_get(map, "activation"))
        gt_warn(scenario->warnings,
                "The workload states no 'activation', so nothing is sent between its layers.");
    return gt_layers_in_equal_parts(
        &workload->model, whole,
        &(gt_equal_layers){.count = (int)workload->layers,
                           .activation_bytes = workload->activation_bytes,
                           .tp = layout->tp,
                           .cp = layout->cp,
                           .sequence_parallel = layout->sequence_parallel},
        error);
}

/* A profile does not say which of its parts a GPU is good at, so all have one pace. */
static gt_status give_each_gpu_one_pace(gt_scenario *scenario, gt_error *error) {
    const gt_cluster *cluster = &scenario->cluster;
    GT_TRY(gt_layers_add_gpus(&scenario->workload.model, cluster->gpu_kinds, false, error));
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        gt_gpu_pace *own = &scenario->workload.model.gpus[g->gpu_kind];
        own->update = own->passes = g->pace * g->speed;
    }
    return GT_OK;
}

/* A real model that stands in for an architecture is reduced tensor by tensor, and has the memory
 * of that architecture. */
static gt_status make_profile_layers(gt_scenario *scenario, const gt_yaml_node *map,
                                     gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_profile *profile = &workload->profile;
    gt_layered_model *model = &workload->model;
    double work = (double)workload->batch * gt_profile_length_factor(profile, workload->sequence);
    double activation_bytes = gt_layers_activation_bytes(model);
    bool divided = gt_divides_model(&scenario->layout);
    gt_profiled_model whole = {
        .profile = profile,
        .times = {.forward = workload->forward_s,
                  .backward = workload->backward_s,
                  .update = workload->optimizer_s},
        .forward_flops = work * profile->forward_flops,
        .backward_flops = work * profile->backward_flops,
        .state =
            workload->has_architecture ? gt_layers_weights(model).bytes : gt_profile_state(profile),
        /* In mixed precision the passes use a 16-bit copy, and that is what travels. */
        .gathered_value_bytes = workload->precision >= GT_FP16 && !divided ? 2 : sizeof(float)};
    GT_TRY(divided ? make_equal_layers(scenario, map, &whole, error)
                   : gt_layers_of_tensors(model, &whole, error));
    model->held_activation_bytes = activation_bytes;
    scale_to_cluster(model, scenario, (gt_step_times){.forward = 1, .backward = 1, .update = 1});
    return give_each_gpu_one_pace(scenario, error);
}

/* A compressor whose speed is estimated goes at that of each GPU's memory. */
static void pace_coding(gt_scenario *scenario) {
    const gt_cluster *cluster = &scenario->cluster;
    const gt_compression *compression = &scenario->compression;
    if (compression->speeds_path[0] || compression->encode_rate + compression->decode_rate > 0)
        return;
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count; g++)
        scenario->workload.model.gpus[g->gpu_kind].coding =
            cluster->groups->gpu.memory_rate / g->gpu.memory_rate;
}

/* Of a micro-batch of this size, and of adding its gradients to those before. */
static gt_status time_batch(const gt_scenario *scenario, const gt_gpu *gpu, int64_t batch,
                            gt_layered_model *model, double *seconds, gt_error *error) {
    gt_workload workload = scenario->workload;
    workload.batch = batch;
    GT_TRY(time_on(&workload, &scenario->layout, gpu, model, error));
    double later = 1 - 1 / (double)scenario->strategy.accumulate;
    *seconds = passes_s(model);
    for (int layer = 0; layer < model->count; layer++)
        *seconds += later * gt_layer_at(model, layer)->accumulate_s;
    return GT_OK;
}

/* A smaller batch fills a GPU less well, so its operators are timed anew. */
static gt_status time_unequal_batches(gt_scenario *scenario, gt_error *error) {
    const gt_cluster *cluster = &scenario->cluster;
    double *shares = scenario->work_shares = calloc((size_t)cluster->ranks, sizeof(double));
    gt_status status = shares ? GT_OK : GT_FAIL_MEMORY(error);
    gt_layered_model model = {0};
    for (int rank = 0; status == GT_OK && rank < cluster->ranks; rank++) {
        const gt_node_group *group = gt_group_of_rank(cluster, rank);
        int batch = gt_first_batch(scenario, rank), like = rank - 1;
        while (like >= 0 && (gt_first_batch(scenario, like) != batch ||
                             gt_group_of_rank(cluster, like)->gpu_kind != group->gpu_kind))
            like--;
        double own_s = 0, largest_s = 0;
        if (like < 0)
            status = time_batch(scenario, &group->gpu, batch, &model, &own_s, error);
        if (like < 0 && status == GT_OK)
            status = time_batch(scenario, &group->gpu, scenario->workload.batch, &model, &largest_s,
                                error);
        shares[rank] = like < 0 ? ratio(own_s, largest_s) : shares[like];
    }
    gt_layers_free(&model);
    return status;
}

gt_status gt_settle_layers(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_yaml_node *root = scenario->document.root;
    bool divided = gt_divides_model(&scenario->layout),
         small_apart = scenario->compression.min_bytes > 0;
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
    if (!gt_has_language_defaults(workload))
        GT_TRY(make_profile_layers(scenario, map, error));
    else if (scenario->layout.batches)
        GT_TRY(time_unequal_batches(scenario, error));
    pace_coding(scenario);
    return GT_OK;
}
