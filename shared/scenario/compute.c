/* Decides how long the passes and the optimiser take on each node group, and says why. */
#include "scenario/compute.h"

#include "base/warn.h"
#include "formats/reader.h"
#include "model/estimate.h"
#include "scenario/given_time.h"
#include "scenario/layers.h"
#include "scenario/timed_on.h"

#include <math.h>
#include <string.h>

static gt_status time_on_gpu(gt_scenario *scenario, const gt_catalog *catalog, const gt_gpu *gpu,
                             gt_compute_time *time, gt_error *error) {
    const gt_workload *workload = &scenario->workload;
    gt_pass_setup setup = {.batch = workload->batch,
                           .sequence = workload->sequence,
                           .precision = workload->precision,
                           .gpu = gpu};
    return gt_estimate_compute(&workload->profile, catalog, setup, time, scenario->warnings, error);
}

/* Sets each group's pace relative to the first, whose times go to `first`. */
static gt_status compare_groups(gt_scenario *scenario, const gt_catalog *catalog,
                                gt_compute_time *first, gt_error *error) {
    gt_node_group *groups = scenario->cluster.groups;
    GT_TRY(time_on_gpu(scenario, catalog, &groups[0].gpu, first, error));
    for (int g = 1; g < scenario->cluster.group_count; g++) {
        int same = 0;
        while (strcmp(groups[same].gpu.name, groups[g].gpu.name) != 0)
            same++;
        groups[g].pace = groups[same].pace;
        if (same < g)
            continue;
        gt_compute_time time;
        GT_TRY(time_on_gpu(scenario, catalog, &groups[g].gpu, &time, error));
        groups[g].pace = time.passes_s / first->passes_s;
        if (time.measured != first->measured)
            gt_warn(scenario->warnings, "Compute time on %s is %s.", groups[g].gpu.name, time.note);
    }
    return GT_OK;
}

static void warn_of_assumed_gpu(gt_scenario *scenario) {
    if (!gt_names_gpu(&scenario->cluster))
        gt_warn(scenario->warnings, "The scenario names no GPU, so compute time is for %s.",
                scenario->cluster.groups[0].gpu.name);
}

static void apply_estimate(gt_scenario *scenario, gt_yaml_node *map, const gt_compute_time *time) {
    gt_workload *workload = &scenario->workload;
    if (!gt_yaml_get(map, "optimizer_time"))
        workload->optimizer_s =
            scenario->cluster.network.transport_kind == GT_IDEAL ? 0 : time->optimizer_s;
    gt_split_passes(workload, time->passes_s);
    workload->compute_source = time->measured ? "measured" : "estimated";
    snprintf(workload->compute_note, sizeof workload->compute_note, "%s", time->note);
    warn_of_assumed_gpu(scenario);
    gt_yaml_remove(map, gt_yaml_get(map, "timed_on"));
}

/* A loader's time grows with the batch, and not with the GPU. */
static void resolve_input(gt_workload *workload, const gt_yaml_node *map) {
    const gt_profile *profile = &workload->profile;
    bool captured = !gt_yaml_get(map, "input_time") && profile->input_s > 0;
    if (captured)
        workload->input_s = profile->input_s *
                            (profile->batch ? (double)workload->batch / (double)profile->batch : 1);
    if (!gt_yaml_get(map, "input_overlap"))
        workload->input_overlaps = !captured || profile->input_overlaps;
}

/* A given time scales the operators' times, and changes nothing else. */
static gt_status resolve_operators(gt_scenario *scenario, const gt_catalog *catalog,
                                   gt_yaml_node *map, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    bool ideal = scenario->cluster.network.transport_kind == GT_IDEAL;
    workload->time_scale = (gt_step_times){.forward = 1, .backward = 1, .update = !ideal};
    workload->compute_source = "estimated";
    snprintf(workload->compute_note, sizeof workload->compute_note,
             "from each operator's shape on %.60s, with the %.200s stack",
             scenario->cluster.groups->gpu.name, workload->language.stack.name);
    bool given = gt_gives_time(map) || gt_yaml_get(map, "optimizer_time");
    if (given)
        GT_TRY(gt_apply_given_time(scenario, catalog, map, error));
    gt_step_times stated = {.forward = workload->forward_s,
                            .backward = workload->backward_s,
                            .update = workload->optimizer_s};
    GT_TRY(gt_blame_key(gt_time_operators(scenario, error), map, "precision", error));
    if (gt_gives_time(map)) { /* to the last digit, which a checkpoint's fingerprint has */
        workload->forward_s = stated.forward;
        workload->backward_s = stated.backward;
    } else {
        warn_of_assumed_gpu(scenario);
        gt_yaml_remove(map, gt_yaml_get(map, "timed_on"));
    }
    workload->optimizer_s = given ? stated.update : workload->optimizer_s;
    resolve_input(workload, map);
    return GT_OK;
}

static void number_gpus(gt_cluster *cluster) {
    for (gt_node_group *group = cluster->groups; group < cluster->groups + cluster->group_count;
         group++) {
        const gt_node_group *same = cluster->groups;
        while (strcmp(same->gpu.name, group->gpu.name) != 0)
            same++;
        group->gpu_kind = same == group ? cluster->gpu_kinds++ : same->gpu_kind;
    }
}

gt_status gt_resolve_compute(gt_scenario *scenario, const gt_catalog *catalog,
                             gt_yaml_node *workload, gt_error *error) {
    gt_cluster *cluster = &scenario->cluster;
    const gt_profile *profile = &scenario->workload.profile;
    number_gpus(cluster);
    bool unlike = cluster->gpu_kinds > 1;
    for (int g = 0; g < cluster->group_count; g++)
        cluster->groups[g].pace = 1;
    /* A copy reads and writes every byte. */
    scenario->compression.copy_rate = cluster->groups->gpu.memory_rate * GT_MEMORY_EFFICIENCY / 2;
    if (scenario->workload.has_architecture)
        return resolve_operators(scenario, catalog, workload, error);
    gt_compute_time time = {0};
    size_t earlier_warnings = json_array_size(scenario->warnings);
    bool has_flops = profile->forward_flops + profile->backward_flops > 0;
    bool given = gt_gives_time(workload) || profile->timed;
    if (has_flops || (profile->timed && gt_names_gpu(cluster)))
        GT_TRY(gt_blame_key(compare_groups(scenario, catalog, &time, error), workload, "precision",
                            error));
    else if (unlike)
        gt_warn(scenario->warnings, "The workload has times but no FLOPs, so unlike GPUs compute "
                                    "equally fast. Set each group's speed.");
    while (given && !unlike && json_array_size(scenario->warnings) > earlier_warnings)
        json_array_remove(scenario->warnings, earlier_warnings); /* about times not used */
    if (given)
        GT_TRY(gt_apply_given_time(scenario, catalog, workload, error));
    else
        apply_estimate(scenario, workload, &time);
    resolve_input(&scenario->workload, workload);
    scenario->workload.own_speed =
        scenario->workload.trains && !scenario->workload.stands_in && !given;
    for (int g = 0; g < cluster->group_count; g++)
        cluster->groups[g].pace /= cluster->groups[g].speed;
    return GT_OK;
}
