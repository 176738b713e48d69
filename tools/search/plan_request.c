/* Reads a scenario as a question, before it is whole enough to load. */
#include "search/plan_request.h"

#include "base/warn.h"
#include "scenario/language_model.h"
#include "scenario/parallel.h"
#include "scenario/sections.h"
#include "scenario/unequal.h"
#include "scenario/variant.h"
#include "search/convergence.h"

#include <stdlib.h>
#include <string.h>

void gt_append_sets(json_t *sets, const json_t *set) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)set, key, value) {
        char *text = json_is_string(value)
                         ? NULL
                         : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        gt_add_set(sets, "%s=%s", key, text ? text : json_string_value(value));
        free(text);
    }
}

static const gt_yaml_node *stated(const gt_plan_request *request, const char *section,
                                  const char *key) {
    return gt_yaml_get(gt_yaml_get(request->yaml.root, section), key);
}

json_t *gt_plan_sets(const gt_plan_request *request, const json_t *set) {
    json_t *sets = json_array();
    gt_append_sets(sets, request->outer_set);
    gt_append_sets(sets, set);
    return sets;
}

gt_status gt_plan_load_base(const gt_plan_request *request, const json_t *set,
                            gt_scenario **scenario, gt_error *error) {
    json_t *sets = gt_plan_sets(request, set);
    gt_add_set(sets, "parallel={zero: %lld}",
               (long long)(request->fixed.zero > 0 ? request->fixed.zero : 0));
    if (stated(request, "workload", "global_batch"))
        gt_add_set(sets, "workload.global_batch=null");
    gt_status status = gt_scenario_load(request->source, sets, scenario, error);
    json_decref(sets);
    return status;
}

gt_trials gt_plan_trials(const gt_plan_request *request, int jobs) {
    return (gt_trials){.source = request->source,
                       .options = {.is_trial = true, .headroom = request->settings.headroom},
                       .jobs = jobs};
}

/* Parses one key of a section into `config`, if it is there. */
static gt_status read_key(const gt_plan_request *request, const char *section,
                          const gt_option *table, const char *key, void *config, gt_error *error) {
    gt_yaml_node *node = gt_yaml_get(gt_yaml_get(request->yaml.root, section), key);
    return node ? gt_read_value(gt_option_find(table, key), node, config, error) : GT_OK;
}

static gt_status read_fixed_keys(gt_plan_request *request, gt_error *error) {
    gt_yaml_node *map = gt_yaml_get(request->yaml.root, "parallel");
    const gt_yaml_node *kind = stated(request, "strategy", "kind");
    gt_layout layout = {0};
    gt_workload workload = {0};
    gt_strategy strategy = {.stage = 3};
    if (map)
        GT_TRY(gt_read_section(
            NULL, map,
            &(gt_section){"parallel", {{gt_parallel_options, &layout}}, GT_PARALLEL_LISTS}, error));
    for (const gt_yaml_node *key = map ? map->first : NULL; key; key = key->next)
        if (gt_word_in(GT_PARALLEL_LISTS, key->key))
            return GT_FAIL_IN(error, key->at, "plan splits the %s itself; leave this out",
                              strcmp(key->key, "batches") == 0 ? "batch" : "layers");
    GT_TRY(read_key(request, "workload", gt_workload_options, "batch", &workload, error));
    GT_TRY(read_key(request, "workload", gt_workload_options, "global_batch", &workload, error));
    const char *const KEYS[] = {"recompute", "recompute_layers", "recompute_modules", "cuda_graphs",
                                "loss",      "offload"};
    for (size_t i = 0; i < sizeof KEYS / sizeof KEYS[0]; i++)
        GT_TRY(
            read_key(request, "workload", gt_language_options, KEYS[i], &workload.language, error));
    GT_TRY(read_key(request, "strategy", gt_strategy_options, "stage", &strategy, error));
#define IF_STATED(key) (gt_yaml_get(map, #key) ? (int64_t)layout.key : GT_OPEN)
#define IF_IN_RECIPE(key)                                                                          \
    (stated(request, "workload", #key) ? (int64_t)workload.language.recipe.key : GT_OPEN)
    if (layout.pp >= 4 &&
        layout.pp % gt_mirrors(&layout) == 0) /* as the scenario's own layout has it */
        layout.pp /= gt_mirrors(&layout);
    request->fixed = (gt_fixed_keys){
        .tp = IF_STATED(tp),
        .pp = IF_STATED(pp),
        .cp = IF_STATED(cp),
        .ep = IF_STATED(ep),
        .zero = IF_STATED(zero),
        .shard = IF_STATED(shard),
        .schedule = IF_STATED(schedule),
        .vpp = IF_STATED(vpp),
        .sequence_parallel = IF_STATED(sequence_parallel),
        .tp_overlap = IF_STATED(tp_overlap),
        .batch = workload.batch > 0 ? workload.batch : GT_OPEN,
        .expert_tp = IF_STATED(expert_tp),
        .dispatcher = IF_STATED(dispatcher),
        .ep_overlap = IF_STATED(ep_overlap),
        .cp_kind = IF_STATED(cp_kind),
        .recompute = IF_IN_RECIPE(recompute),
        .recompute_modules = IF_IN_RECIPE(recompute_modules),
        .cuda_graphs = IF_IN_RECIPE(cuda_graphs),
        .loss = IF_IN_RECIPE(loss),
        .offload = stated(request, "workload", "offload") ? workload.language.offload : GT_OPEN,
        .expert_imbalance = layout.expert_imbalance};
    /* `recompute: full` alone means every layer. */
    request->fixed.recompute_layers =
        request->fixed.recompute == GT_OPEN ? GT_OPEN : workload.language.recompute_layers;
    if (request->fixed.zero == GT_OPEN && kind && strcmp(kind->text, "sharded") == 0)
        request->fixed.zero = strategy.stage;
    request->global_batch = workload.global_batch;
    return GT_OK;
}

/* Where the scenario leaves them open, plans take the only local steps whose cost is published. */
static gt_status choose_local_steps(gt_plan_request *request, gt_error *error) {
    gt_strategy strategy = {.fragments = 1};
    const char *const KEYS[] = {"kind", "fragments", "delay"};
    for (size_t i = 0; i < sizeof KEYS / sizeof KEYS[0]; i++)
        GT_TRY(read_key(request, "strategy", gt_strategy_options, KEYS[i], &strategy, error));
    if (strategy.kind != GT_LOCAL_SGD || stated(request, "strategy", "local_steps"))
        return GT_OK;
    int64_t least = strategy.fragments * (strategy.delay > 0 ? strategy.delay : 1);
    json_object_set_new(
        request->outer_set, "strategy.local_steps",
        json_integer(least > GT_PUBLISHED_LOCAL_STEPS ? least : GT_PUBLISHED_LOCAL_STEPS));
    json_object_update(request->common_set, request->outer_set);
    return GT_OK;
}

static bool offers_a_choice(const gt_plan_settings *settings) {
    gt_offer offer;
    return settings->offers && gt_read_offer(settings->offers->first, &offer, NULL) == GT_OK &&
           (settings->offers->count > 1 || offer.min_count < offer.max_count);
}

gt_status gt_plan_check_base(gt_plan_request *request, const gt_scenario *base, gt_error *error) {
    const gt_yaml_node *root = request->yaml.root, *workload = gt_yaml_get(root, "workload"),
                       *plan = gt_yaml_get(root, "plan");
    const gt_plan_settings *settings = &request->settings;
    if (!base->workload.has_architecture || base->workload.trains)
        return GT_FAIL_IN(
            error, workload->key_at,
            "plan needs a language model's architecture; for other workloads, use tune or sweep");
    if (base->strategy.kind == GT_PARAMETER_SERVER)
        return GT_FAIL_IN(
            error, stated(request, "strategy", "kind")->at,
            "plan searches synchronous layouts; for this strategy, use tune or sweep");
    request->has_outer_steps = base->layout.has_outer_steps;
    if (request->has_outer_steps && base->strategy.island == GT_ISLAND_RANK)
        return GT_FAIL_IN(
            error, stated(request, "strategy", "kind")->at,
            "plan lays out the inside of an island; set strategy.island to node, site "
            "or a count of ranks");
    if (settings->deadline_s + settings->budget > 0 && base->budget.samples == 0)
        return GT_FAIL_IN(error, plan->key_at,
                          "a deadline or a budget needs the job's length, as in job: {tokens: 2T}");
    bool needs_price = settings->budget > 0 || (settings->deadline_s > 0 && settings->offers);
    for (int g = 0; needs_price && g < base->cluster.group_count; g++)
        if (!base->cluster.groups[g].has_price)
            return GT_FAIL_IN(error, plan->key_at,
                              "to weigh cost, every offer or node group needs a 'price'");
    if (request->global_batch > 0)
        return GT_OK;
    if (offers_a_choice(settings))
        return GT_FAIL_IN(error, workload->key_at,
                          "to compare clusters, the workload needs 'global_batch'");
    request->global_batch = (int64_t)gt_step_samples(base);
    json_object_set_new(request->common_set, "workload.global_batch",
                        json_integer(request->global_batch));
    if (base->strategy.accumulate > 1)
        json_object_set_new(request->common_set, "strategy.accumulate", json_integer(1));
    gt_warn(request->warnings,
            "The scenario states no workload.global_batch, so every plan keeps its %lld sequences "
            "a step.",
            (long long)request->global_batch);
    return GT_OK;
}

gt_status gt_plan_request_read(gt_plan_request *request, const gt_scenario_source *source,
                               gt_error *error) {
    *request = (gt_plan_request){.source = source,
                                 .common_set = json_object(),
                                 .outer_set = json_object(),
                                 .clusters = json_array(),
                                 .members = json_array(),
                                 .assumptions = json_pack("{s[]}", "offers"),
                                 .files = json_object(),
                                 .warnings = json_array()};
    GT_TRY(gt_scenario_read(source, NULL, &request->yaml, error));
    GT_TRY(gt_read_plan(gt_yaml_get(request->yaml.root, "plan"), &request->settings, error));
    GT_TRY(read_fixed_keys(request, error));
    return choose_local_steps(request, error);
}

void gt_plan_request_free(gt_plan_request *request) {
    gt_yaml_free(&request->yaml);
    json_decref(request->common_set);
    json_decref(request->outer_set);
    json_decref(request->clusters);
    json_decref(request->members);
    json_decref(request->assumptions);
    json_decref(request->files);
    json_decref(request->warnings);
}
