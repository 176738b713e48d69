/* Two things are uncertain: the network, until it is calibrated, and a language model's compute.
 *
 * For the first, a typical collective is timed on a well tuned and on a poor stack, and the
 * simulated communication is stretched by those ratios. That needs no second simulation. */
#include "result/likely_range.h"

#include "collective/plan.h"
#include "formats/reader.h"

#include <math.h>
#include <string.h>

static double collective_s(const gt_scenario *scenario, gt_transport transport, double bytes) {
    gt_cluster cluster = scenario->cluster;
    cluster.network.transport = transport;
    bool server = scenario->strategy.kind == GT_PARAMETER_SERVER;
    /* A plan reads only a group's sizes and rates. A server's traffic is between two endpoints. */
    gt_group group = {.cluster = &cluster,
                      .count = server ? 2 : cluster.ranks,
                      .nodes = server ? (cluster.all_nodes > 1) + 1 : cluster.nodes,
                      .widest = server ? 1 : (cluster.ranks + cluster.nodes - 1) / cluster.nodes,
                      .node_rate = INFINITY,
                      .gpu_link_rate = INFINITY};
    group.cell = group.count % group.widest == 0 ? group.widest : 1;
    for (int node = 0; node < cluster.nodes; node += (int)gt_group_of_node(&cluster, node)->count) {
        double nic_rate = gt_group_of_node(&cluster, node)->nic_rate;
        if (group.nodes > 1)
            group.node_rate = fmin(group.node_rate, gt_node_rate(&cluster, node, nic_rate));
        if (group.count > group.nodes)
            group.gpu_link_rate = fmin(group.gpu_link_rate, gt_gpu_link_rate(&cluster, node));
    }
    gt_collective collective = {.kind = scenario->strategy.kind == GT_SHARDED ? GT_ALL_GATHER
                                                                              : GT_ALL_REDUCE,
                                .group = &group,
                                .algorithm = scenario->strategy.algorithm};
    gt_plan plan;
    gt_plan_collective(&plan, &collective, bytes);
    return gt_plan_undisturbed_s(&plan);
}

typedef struct margins {
    double below_s, above_s;
} margins;

static bool doubts_network(const gt_cluster *cluster) {
    const gt_calibration *calibration = &cluster->network.calibration;
    bool is_measured =
        calibration->node_rate > 0 ||
        (calibration->gpu_link_rate > 0 && gt_domain_of(cluster, cluster->all_nodes - 1) == 0);
    return cluster->network.transport_kind != GT_IDEAL && !is_measured && cluster->endpoints > 1;
}

/* A stack's error covers what its runs hid behind compute, and their links inside a node. */
static margins network_margins(const gt_scenario *scenario, const gt_result *result,
                               bool fitted_to_runs) {
    const gt_network *network = &scenario->cluster.network;
    double bytes = fmin(scenario->strategy.bucket_bytes,
                        (double)scenario->workload.profile.parameters * sizeof(float));
    if (fitted_to_runs) /* a layer's weights, or more */
        bytes = fmax(bytes, (double)scenario->workload.profile.parameters * sizeof(float) /
                                (double)scenario->workload.language.architecture.layers);
    double usual_s = collective_s(scenario, network->transport, bytes);
    double best = collective_s(scenario, gt_transport_at_best(network->transport), bytes) / usual_s;
    double worst =
        collective_s(scenario, gt_transport_at_worst(network->transport), bytes) / usual_s;
    double exposed_s = result->breakdown_s.exposed_communication;
    if (fitted_to_runs)
        exposed_s = fmin(exposed_s, result->parts_s.dp + result->parts_s.cp + result->parts_s.ep);
    double busy_s = fitted_to_runs ? exposed_s : fmax(result->communication_s, exposed_s);
    /* What is exposed stretches at once. The rest shows when it outlasts the backward pass. */
    double hiding_s = fmax(busy_s - exposed_s, scenario->workload.backward_s);
    return (margins){
        .below_s = fmax(0, fmin(exposed_s, (1 - best) * busy_s)),
        .above_s = fmax(0, fmax((worst - 1) * exposed_s, worst * busy_s - hiding_s - exposed_s))};
}

void gt_traits_of(const gt_scenario *scenario, double traits[GT_TRAIT_COUNT]) {
    const gt_workload *workload = &scenario->workload;
    const gt_layout *layout = &scenario->layout;
    traits[GT_TRAIT_PARAMETERS] = (double)workload->profile.parameters;
    traits[GT_TRAIT_SEQUENCE] = (double)workload->sequence;
    traits[GT_TRAIT_BATCH] = (double)workload->batch;
    traits[GT_TRAIT_BITS] = workload->precision < GT_FP16    ? 32
                            : gt_is_fp8(workload->precision) ? 8
                                                             : 16;
    traits[GT_TRAIT_GPUS] = scenario->cluster.ranks;
    traits[GT_TRAIT_TP] = (double)layout->tp;
    traits[GT_TRAIT_PP] = (double)layout->pp;
    traits[GT_TRAIT_CP] = (double)layout->cp;
    traits[GT_TRAIT_EP] = (double)layout->ep;
    traits[GT_TRAIT_SHARD] = layout->zero == 3 ? (double)layout->shard : 1;
}

/* The share of `far_error`'s variance that applies: none among the runs that the stack was
 * calibrated on, 39% at one doubling from them, and 86% at two. */
static double farness(const gt_scenario *scenario) {
    const gt_software_stack *stack = &scenario->workload.language.stack;
    double traits[GT_TRAIT_COUNT], squares = 0;
    gt_traits_of(scenario, traits);
    for (int t = 0; t < GT_TRAIT_COUNT; t++) {
        double above = stack->most[t] > 0 ? traits[t] / stack->most[t] : 0;
        squares += pow(log2(fmax(1, fmax(above, stack->least[t] / traits[t]))), 2);
    }
    return -expm1(-squares / 2);
}

/* Where few published runs are near, the stack's error grows. How much is assumed, at about what
 * the unscored runs with experts and with tiny models are off by. */
static double compute_error(const gt_scenario *scenario, const char **reason) {
    const gt_workload *workload = &scenario->workload;
    const gt_language_model *language = &workload->language;
    bool known = true;
    for (int g = 0; g < scenario->cluster.group_count; g++) {
        gt_label name = gt_generation_name(&scenario->cluster.groups[g].gpu);
        known &= strcasestr(language->stack.known_generations, name.text) != NULL;
    }
    double width = (double)language->architecture.hidden / (double)scenario->layout.tp;
    bool probed = language->stack.probed_on[0];
    double unseen = probed ? farness(scenario) : 1; /* a probe saw its own job's kernels */
    const struct {
        double share, error; /* the first is of the variance */
        const char *reason;
    } FAR[] = {
        {probed && scenario->cluster.ranks > 1, 0.05, "the probe ran on one GPU"},
        {language->architecture.experts > 0, 0.12, "few runs with experts were measured"},
        {unseen * ((double)(workload->batch * workload->sequence) * width < 1 << 21), 0.15,
         "such small kernels wait for the host"},
        {unseen * (workload->sequence > 65536), 0.15, "few runs of such length were measured"},
        {scenario->layout.offload && !scenario->cluster.groups->states_host_speed, 0.15,
         "the host's speed is assumed"},
        {unseen *
             (strchr(language->architecture.mixers, 'R') || language->architecture.index_keys > 0),
         0.2, "no run with recurrent or sparse layers was measured"},
        {unseen * (workload->precision < GT_FP16), 0.2, "no run in 32 bits was measured"},
        {!known, 0.2, "few runs of this stack on such GPUs were measured"}};
    double far = farness(scenario) * pow(language->stack.far_error, 2);
    double square = pow(language->stack.error, 2) + far;
    *reason = far > square / 4 ? "the stack was calibrated on runs unlike this one"
                               : "software differs from run to run";
    for (size_t i = 0; i < sizeof FAR / sizeof FAR[0]; i++) {
        square += FAR[i].share * FAR[i].error * FAR[i].error;
        *reason = FAR[i].share > 0.5 ? FAR[i].reason : *reason;
    }
    return sqrt(square);
}

void gt_add_likely_range(const gt_scenario *scenario, gt_result *result) {
    const gt_workload *workload = &scenario->workload;
    bool estimated =
        workload->has_architecture && strcmp(workload->compute_source, "estimated") == 0;
    if (!estimated && !doubts_network(&scenario->cluster))
        return;
    margins network = {0}, compute = {0};
    const char *reason = NULL;
    double step_s = result->step_time_s.mean;
    if (doubts_network(&scenario->cluster))
        network = network_margins(scenario, result, estimated);
    if (estimated) {
        double error = compute_error(scenario, &reason);
        double own_s = step_s -
                       fmin(result->parts_s.dp, result->breakdown_s.exposed_communication) -
                       result->parts_s.input;
        compute = (margins){.below_s = own_s * -expm1(-error), .above_s = own_s * expm1(error)};
    }
    if (!estimated || network.above_s > compute.above_s)
        reason = "the network is not calibrated";
    result->step_time_s.likely_range[0] = step_s - hypot(network.below_s, compute.below_s);
    result->step_time_s.likely_range[1] = step_s + hypot(network.above_s, compute.above_s);
    json_object_set_new(result->notes, "step_time_s",
                        json_pack("{ss}", "likely_range_reason", reason));
}
