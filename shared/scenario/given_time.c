/* A given time over the time that is predicted for its conditions says how good the user's software
 * is. That factor carries over to the scenario's own model, batch, length, precision and GPU. */
#include "scenario/given_time.h"

#include "base/warn.h"
#include "formats/reader.h"
#include "model/estimate.h"
#include "scenario/language_model.h"
#include "scenario/layers.h"
#include "scenario/model_source.h"
#include "scenario/plan.h"
#include "scenario/timed_on.h"

#include <math.h>
#include <string.h>

/* What a time was measured on. */
typedef struct timed_job {
    gt_workload workload;
    gt_gpu gpu;
    bool has_own_model; /* otherwise the workload borrows the scenario's profile */
} timed_job;

static double forward_share(const gt_profile *profile) {
    double flops = profile->forward_flops + profile->backward_flops;
    if (profile->forward_s + profile->backward_s > 0)
        return profile->forward_s / (profile->forward_s + profile->backward_s);
    return flops > 0 ? profile->forward_flops / flops : 1.0 / 3;
}

void gt_split_passes(gt_workload *workload, double passes_s) {
    workload->forward_s = passes_s * forward_share(&workload->profile);
    workload->backward_s = passes_s - workload->forward_s;
}

static const char *model_key(const gt_yaml_node *map) {
    return gt_yaml_get(map, "architecture") ? "architecture"
           : gt_yaml_get(map, "timed_as")   ? "timed_as"
                                            : "model";
}

static bool same_value(const gt_yaml_node *a, const gt_yaml_node *b) {
    json_t *x = a ? gt_yaml_to_json(a) : NULL, *y = b ? gt_yaml_to_json(b) : NULL;
    bool same = a == b || json_equal(x, y);
    json_decref(x);
    json_decref(y);
    return same;
}

/* Reads `timed_on`, and loads the model that it names. */
static gt_status read_model(gt_scenario *scenario, gt_yaml_node *map, timed_job *then,
                            gt_timed_on *conditions, gt_error *error) {
    gt_yaml *yaml = &scenario->document;
    gt_yaml_node *pinned = gt_yaml_get(map, "timed_on");
    gt_workload own = {.trains = scenario->workload.trains,
                       .has_architecture = gt_yaml_get(pinned, "architecture")};
    gt_plan_settings plan;
    GT_TRY(gt_read_plan(gt_yaml_get(yaml->root, "plan"), &plan, error));
    GT_TRY(gt_locate_model(&own, yaml, pinned, "model", own.trains, error));
    GT_TRY(gt_read_section(
        NULL, pinned,
        &(gt_section){"timed_on",
                      {{gt_timed_on_options, conditions}, {gt_language_options, &own.language}},
                      "architecture|lora"},
        error));
    if (!gt_gives_time(map) || !gt_yaml_get(pinned, model_key(pinned)))
        return GT_OK;
    if (own.has_architecture && !gt_yaml_get(pinned, "stack")) {
        snprintf(own.language.stack_source, GT_TEXT_MAX, "%s", gt_framework_name(plan.framework));
        GT_TRY(gt_write_default(yaml, pinned, "stack", own.language.stack_source, error));
    }
    own.sequence = conditions->sequence;
    own.language.recipe.muon = scenario->workload.language.recipe.muon;
    then->workload = own;
    then->has_own_model = true;
    return gt_load_model(&then->workload, yaml, NULL, pinned, model_key(pinned), error);
}

/* A captured profile knows best. */
static void follow_profile(gt_scenario *scenario, const gt_catalog *catalog,
                           gt_timed_on *conditions) {
    const gt_profile *profile = &scenario->workload.profile;
    const char *gpu =
        gt_catalog_gpu_of_device(catalog, profile->gpu[0] ? profile->gpu : profile->source);
    if (gpu)
        snprintf(conditions->gpu, sizeof conditions->gpu, "%s", gpu);
    else if (gt_names_gpu(&scenario->cluster) &&
             (profile->gpu[0] || strstr(profile->source, "a CPU")))
        gt_warn(scenario->warnings,
                "The profile was timed on %.100s, which is not in the catalogue, so its times are "
                "taken to hold for the scenario's GPU.",
                profile->gpu[0] ? profile->gpu : "a CPU");
    conditions->batch = profile->batch ? profile->batch : scenario->workload.batch;
    conditions->sequence = profile->sequence ? profile->sequence : conditions->sequence;
    conditions->precision = profile->states_precision ? profile->precision : conditions->precision;
}

/* The GPU that the time was taken on. Where either side names none, that is the scenario's own. */
static gt_status find_gpu(const gt_scenario *scenario, const gt_catalog *catalog,
                          const gt_yaml_node *map, const char *name, gt_gpu *gpu, gt_error *error) {
    const gt_node_group *first = scenario->cluster.groups;
    const gt_workload *workload = &scenario->workload;
    const gt_profile *profile = &workload->profile;
    bool takes_time = workload->step_time_s + workload->forward_s + workload->backward_s > 0 ||
                      (!gt_gives_time(map) && profile->forward_s + profile->backward_s > 0);
    if (!name[0] || !first->gpu_name[0] || !takes_time)
        return GT_OK;
    if (strcmp(name, GT_UNKNOWN_GPU) == 0)
        return GT_FAIL_IN(error, map->key_at,
                          "the time does not say which GPU it was measured on, so it cannot be "
                          "carried over to %.60s; name that GPU in the first node group",
                          gpu->name);
    GT_TRY(gt_blame_key(gt_catalog_gpu(catalog, name, gpu, error), gt_yaml_get(map, "timed_on"),
                        "gpu", error));
    if (workload->gradient_bytes > 0 && strcmp(gpu->name, first->gpu.name) != 0)
        return GT_FAIL_IN(
            error, map->key_at,
            "a workload by hand does not say what its work is, so its time on %.60s "
            "cannot be carried over to %.60s; vary the group's 'speed', or name a model",
            gpu->name, first->gpu.name);
    return GT_OK;
}

/* What `timed_on` leaves out is at its default. */
static gt_status read_conditions(gt_scenario *scenario, const gt_catalog *catalog,
                                 gt_yaml_node *map, timed_job *then, gt_error *error) {
    const gt_workload *now = &scenario->workload;
    gt_workload *own = &then->workload;
    gt_yaml_node *pinned = gt_yaml_get(map, "timed_on");
    gt_timed_on conditions = {0};
    GT_TRY(read_model(scenario, map, then, &conditions, error));
    own->global_batch = now->global_batch;
    if (conditions.batch == 0)
        conditions.batch = own->profile.batch ? own->profile.batch : gt_default_batch(own);
    if (!gt_yaml_get(pinned, "precision"))
        conditions.precision = gt_has_language_defaults(own) ? GT_BF16 : own->profile.precision;
    if (conditions.machine[0] && !conditions.gpu[0]) {
        const gt_yaml_node *machine;
        GT_TRY(gt_blame_key(gt_catalog_machine(catalog, conditions.machine, &machine, error),
                            pinned, "machine", error));
        snprintf(conditions.gpu, sizeof conditions.gpu, "%s", gt_yaml_get(machine, "gpu")->text);
    }
    if (!gt_gives_time(map))
        follow_profile(scenario, catalog, &conditions);
    if (conditions.sequence == 0)
        conditions.sequence = own->profile.sequence;
    own->batch = conditions.batch;
    own->sequence = conditions.sequence && (now->sequence || own->has_architecture)
                        ? conditions.sequence
                        : now->sequence;
    own->precision = gt_yaml_get(map, "precision") ? conditions.precision : now->precision;
    return find_gpu(scenario, catalog, map, conditions.gpu, &then->gpu, error);
}

/* For a profile without FLOPs, only the ratio of two such times means anything. */
static gt_status predict(const gt_workload *workload, const gt_catalog *catalog, const gt_gpu *gpu,
                         gt_step_times *times, gt_error *error) {
    if (workload->has_architecture)
        return gt_time_alone(workload, gpu, times, error);
    gt_pass_setup setup = {.batch = workload->batch,
                           .sequence = workload->sequence,
                           .precision = workload->precision,
                           .gpu = gpu};
    gt_compute_time time;
    GT_TRY(gt_estimate_compute(&workload->profile, catalog, setup, &time, NULL, error));
    double forward_s = time.passes_s * forward_share(&workload->profile);
    *times = (gt_step_times){
        .forward = forward_s, .backward = time.passes_s - forward_s, .update = time.optimizer_s};
    return GT_OK;
}

/* Divides a `step_time` as the prediction for it is divided. A profile's update is bound by memory,
 * so that keeps its estimate. */
static gt_step_times measured_times(const gt_scenario *scenario, const gt_yaml_node *map,
                                    const gt_workload *then, gt_step_times predicted) {
    const gt_workload *given = &scenario->workload;
    const gt_profile *profile = &then->profile;
    bool states_update = gt_yaml_get(map, "optimizer_time") || gt_yaml_get(map, "forward");
    gt_step_times times = {.forward = given->forward_s,
                           .backward = given->backward_s,
                           .update = states_update ? given->optimizer_s : profile->optimizer_s};
    if (gt_yaml_get(map, "forward"))
        return times;
    double step_s = given->step_time_s, passes_s = predicted.forward + predicted.backward;
    if (step_s == 0) {
        times.forward = then->has_architecture ? predicted.forward : profile->forward_s;
        times.backward = then->has_architecture ? predicted.backward : profile->backward_s;
        return times;
    }
    if (!states_update && !profile->timed && profile->forward_flops + profile->backward_flops > 0 &&
        scenario->cluster.network.transport_kind != GT_IDEAL)
        times.update = then->has_architecture
                           ? step_s * predicted.update / (passes_s + predicted.update)
                           : predicted.update;
    times.update = fmin(times.update, step_s);
    times.forward = (step_s - times.update) * (then->has_architecture ? predicted.forward / passes_s
                                                                      : forward_share(profile));
    times.backward = step_s - times.update - times.forward;
    return times;
}

static bool is_other_model(const gt_yaml_node *map, const timed_job *then) {
    const gt_yaml_node *pinned = gt_yaml_get(map, "timed_on");
    return then->has_own_model &&
           !same_value(gt_yaml_get(pinned, model_key(pinned)), gt_yaml_get(map, model_key(map)));
}

static bool is_trained_otherwise(const gt_language_model *then, const gt_language_model *now) {
    return strcmp(then->stack_source, now->stack_source) != 0 ||
           !gt_same_recipe(&then->recipe, &now->recipe) ||
           then->recompute_layers != now->recompute_layers;
}

/* The resolved document states the conditions in full. */
static gt_status write_conditions(gt_scenario *scenario, gt_yaml_node *pinned,
                                  const timed_job *then, bool with_model, gt_error *error) {
    gt_timed_on conditions = {.batch = then->workload.batch,
                              .sequence = then->workload.sequence,
                              .precision = then->workload.precision};
    if (scenario->cluster.groups->gpu_name[0])
        memcpy(conditions.gpu, then->gpu.name, sizeof conditions.gpu);
    for (gt_yaml_node *key = pinned->first; key; key = key->next)
        if (!with_model || !gt_word_in("model|architecture|" GT_TRAINING_KEYS, key->key))
            gt_yaml_remove(pinned, key);
    for (const gt_option *row = gt_timed_on_options; row->name; row++) {
        char text[GT_TEXT_MAX];
        gt_option_format(row, &conditions, text, sizeof text);
        if (text[0] && strcmp(text, "0") != 0)
            GT_TRY(gt_write_default(&scenario->document, pinned, row->name, text, error));
    }
    return GT_OK;
}

static void describe_scaling(gt_scenario *scenario, const timed_job *then, double seconds,
                             bool other_model, bool trained_otherwise) {
    gt_workload *now = &scenario->workload;
    const gt_workload *own = &then->workload;
    char length[48] = "", hardware[160] = "", model[80] = "";
    if (own->sequence != now->sequence)
        snprintf(length, sizeof length, " of %lld tokens", (long long)own->sequence);
    if (own->precision != now->precision ||
        strcmp(then->gpu.name, scenario->cluster.groups->gpu.name) != 0)
        snprintf(hardware, sizeof hardware, " in %s on %.60s",
                 gt_precision_name(own->precision).text, then->gpu.name);
    if (other_model || trained_otherwise)
        snprintf(model, sizeof model, other_model ? " for %.60s" : " with other settings",
                 own->profile.name);
    now->compute_source = "estimated";
    snprintf(now->compute_note, sizeof now->compute_note,
             "scaled from the %s that a batch of %lld%s took%s%s", gt_show_time(seconds).text,
             (long long)own->batch, length, hardware, model);
}

static double over(double a, double b) {
    return b > 0 ? a / b : 1;
}

static gt_status carry_over(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                            timed_job *then, gt_error *error) {
    gt_workload *now = &scenario->workload;
    const gt_workload *own = &then->workload;
    const gt_gpu *gpu = &scenario->cluster.groups->gpu;
    /* An `optimizer_time` alone leaves an architecture's passes to their operators. */
    bool of_passes = gt_gives_time(map) || !now->has_architecture;
    if (of_passes)
        GT_TRY(read_conditions(scenario, catalog, map, then, error));
    bool other_model = is_other_model(map, then),
         trained_otherwise =
             own->has_architecture && is_trained_otherwise(&own->language, &now->language),
         same = !other_model && !trained_otherwise && own->batch == now->batch &&
                own->sequence == now->sequence && own->precision == now->precision &&
                strcmp(then->gpu.name, gpu->name) == 0;
    gt_step_times before = {0}, after;
    if (!same || own->profile.forward_flops + own->profile.backward_flops > 0)
        GT_TRY(gt_blame_key(predict(own, catalog, &then->gpu, &before, error), map,
                            same ? "precision" : "timed_on", error));
    after = before;
    if (!same)
        GT_TRY(gt_blame_key(predict(now, catalog, gpu, &after, error), map, "precision", error));
    gt_step_times times = measured_times(scenario, map, own, before);
    now->time_scale = (gt_step_times){.forward = over(times.forward, before.forward),
                                      .backward = over(times.backward, before.backward),
                                      .update = over(times.update, before.update)};
    now->forward_s = times.forward * over(after.forward, before.forward);
    now->backward_s = times.backward * over(after.backward, before.backward);
    now->optimizer_s = times.update * over(after.update, before.update);
    if (!same) {
        describe_scaling(scenario, then, times.forward + times.backward + times.update, other_model,
                         trained_otherwise);
        return write_conditions(scenario, gt_yaml_get(map, "timed_on"), then,
                                other_model || trained_otherwise, error);
    }
    gt_yaml_remove(map, gt_yaml_get(map, "timed_on"));
    if (!of_passes)
        return GT_OK;
    now->compute_source = gt_gives_time(map) ? "given" : "measured";
    snprintf(now->compute_note, sizeof now->compute_note, "%s",
             gt_gives_time(map) ? "from the times in the scenario"
                                : "from the times in the profile");
    return GT_OK;
}

gt_status gt_apply_given_time(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                              gt_error *error) {
    timed_job then = {.workload = scenario->workload, .gpu = scenario->cluster.groups->gpu};
    gt_status status = carry_over(scenario, catalog, map, &then, error);
    if (then.has_own_model)
        gt_profile_free(&then.workload.profile);
    return status;
}
