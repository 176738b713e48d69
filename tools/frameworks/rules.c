/* What no framework has a setting for, and the table of those that have the rest. */
#include "frameworks/rules.h"

#include "base/warn.h"
#include "formats/reader.h"

#include <string.h>

extern const gt_framework_rules gt_torchtitan_rules, gt_megatron_rules, gt_deepspeed_rules,
    gt_transformers_rules;

static const gt_framework_rules *rules_of(gt_framework framework) {
    static const gt_framework_rules *const RULES[] = {[GT_TORCHTITAN] = &gt_torchtitan_rules,
                                                      [GT_MEGATRON] = &gt_megatron_rules,
                                                      [GT_DEEPSPEED] = &gt_deepspeed_rules,
                                                      [GT_TRANSFORMERS] = &gt_transformers_rules};
    return RULES[framework];
}

static gt_missing_setting lacks_job(const gt_scenario *scenario, gt_framework framework) {
    int kind = scenario->strategy.kind;
    GT_LACKS_IF(!scenario->workload.has_architecture || scenario->workload.trains, "workload",
                "a model without an architecture");
    GT_LACKS_IF(kind == GT_LOCAL_SGD || kind == GT_PARAMETER_SERVER, "strategy.kind",
                "this strategy");
    GT_LACKS_IF(scenario->strategy.algorithm != GT_ALGORITHM_AUTO, "strategy.algorithm",
                "the all-reduce's algorithm, which NCCL_ALGO chooses");
    GT_LACKS_IF(scenario->strategy.reduces_once, "strategy.reduce",
                "keeping whole gradients until the last micro-batch; that is zero: 1");
    GT_LACKS_IF(scenario->compression.spec.compressor != gt_compressor_find("none"),
                "compressor.kind", "a compressor, which gradtwin.attach adds");
    GT_LACKS_IF(scenario->policy_count > 0, "policies", "a policy, which gradtwin.attach adds");
    GT_LACKS_IF(scenario->membership.is_given, "membership",
                "going on without a lost worker, which gradtwin.attach adds");
    const gt_recipe *recipe = &scenario->workload.language.recipe;
    GT_LACKS_IF(recipe->lora_rank > 0 && framework != GT_TRANSFORMERS && framework != GT_DEEPSPEED,
                "workload.lora", "LoRA");
    if (framework != GT_TRANSFORMERS) {
        GT_LACKS_IF(recipe->frozen_bits > 0, "workload.frozen_bits", "quantised weights");
        GT_LACKS_IF(recipe->lacks_master, "workload.master_weights",
                    "training without master weights");
        GT_LACKS_IF(recipe->optimizer_in_backward, "workload.optimizer_in_backward",
                    "an optimiser inside backward");
    }
    return rules_of(framework)->lacks_job(scenario);
}

bool gt_overlaps_tp(gt_framework framework, const gt_scenario *scenario, const gt_layout *layout) {
    return framework == GT_NO_FRAMEWORK ||
           (rules_of(framework)->overlaps_tp && rules_of(framework)->overlaps_tp(scenario, layout));
}

static gt_missing_setting lacks_shape(gt_framework framework, const gt_scenario *scenario,
                                      const gt_job_shape *shape, int64_t micro_batches) {
    const gt_layout *layout = &shape->layout;
    GT_LACKS_IF(layout->batches, "parallel.batches", "unequal batches, which gradtwin.attach adds");
    GT_LACKS_IF(layout->recomputed && framework != GT_MEGATRON, "parallel.recompute_layers",
                "recomputing only the first layers");
    gt_missing_setting missing = rules_of(framework)->lacks_layers(scenario, shape);
    if (!missing.key)
        missing = rules_of(framework)->lacks_shape(scenario, shape, micro_batches);
    GT_LACKS_IF(!missing.key && layout->sequence_parallel && layout->tp_overlap &&
                    !gt_overlaps_tp(framework, scenario, layout),
                "parallel.tp_overlap", "overlapping tp in this layout; set it to false");
    return missing;
}

bool gt_launches_layers(gt_framework framework, const gt_scenario *scenario,
                        const gt_job_shape *shape) {
    return framework == GT_NO_FRAMEWORK || !rules_of(framework)->lacks_layers(scenario, shape).key;
}

bool gt_launches_shape(gt_framework framework, const gt_scenario *scenario,
                       const gt_job_shape *shape, int64_t micro_batches) {
    return framework == GT_NO_FRAMEWORK ||
           !lacks_shape(framework, scenario, shape, micro_batches).key;
}

/* Of the key, or of as much of its path as the scenario has. */
static gt_yaml_place place_of_path(const gt_yaml_node *root, const char *path) {
    char section[32];
    size_t length = strcspn(path, ".");
    snprintf(section, sizeof section, "%.*s", (int)length, path);
    const gt_yaml_node *map = gt_yaml_get(root, section);
    return !map ? root->at : path[length] ? gt_place_of(map, path + length + 1) : map->key_at;
}

static gt_status refuse_if(gt_missing_setting missing, const gt_scenario *scenario,
                           gt_framework framework, gt_error *error) {
    if (!missing.key)
        return GT_OK;
    return GT_FAIL_IN(error, place_of_path(scenario->document.root, missing.key),
                      "%s: %s has no setting for %s", missing.key, gt_framework_name(framework),
                      missing.reason);
}

gt_status gt_check_job(const gt_scenario *scenario, gt_framework framework, gt_error *error) {
    if (framework == GT_NO_FRAMEWORK)
        return GT_OK;
    return refuse_if(lacks_job(scenario, framework), scenario, framework, error);
}

gt_status gt_check_launch(const gt_scenario *scenario, gt_framework framework, gt_error *error) {
    if (framework == GT_NO_FRAMEWORK)
        return GT_OK;
    GT_TRY(gt_check_job(scenario, framework, error));
    gt_job_shape shape = gt_shape_of(scenario);
    shape.layout = scenario->layout;
    return refuse_if(lacks_shape(framework, scenario, &shape, scenario->strategy.accumulate),
                     scenario, framework, error);
}

gt_status gt_check_layers(const gt_scenario *scenario, gt_framework framework, gt_error *error) {
    if (framework == GT_NO_FRAMEWORK)
        return GT_OK;
    gt_job_shape shape = gt_shape_of(scenario);
    GT_TRY(refuse_if(rules_of(framework)->lacks_job(scenario), scenario, framework, error));
    return refuse_if(rules_of(framework)->lacks_layers(scenario, &shape), scenario, framework,
                     error);
}

gt_status gt_stack_for(const gt_scenario *scenario, gt_framework framework,
                       const char **replacement, gt_error *error) {
    const gt_language_model *language = &scenario->workload.language;
    const char *name = gt_framework_name(framework);
    bool suits =
        !scenario->workload.has_architecture || language->stack.framework == (int)framework;
    *replacement = suits ? NULL : name;
    if (suits || gt_stack_is_builtin(language->stack_source))
        return GT_OK;
    return GT_FAIL_IN(error, place_of_path(scenario->document.root, "workload.stack"),
                      "this stack is not one of %s, which keeps other things in memory. Leave it "
                      "out, or calibrate one from `stack: %s`",
                      name, name);
}

gt_status gt_write_launch(gt_launch *launch, gt_framework framework, const gt_scenario *scenario,
                          const gt_result *result, gt_error *error) {
    gt_launch_begin(launch, scenario, result);
    GT_TRY(rules_of(framework)->write(launch, error));
    const gt_language_model *language = &scenario->workload.language;
    if (language->architecture.experts > 0 && language->recipe.routing == GT_ROUTING_BALANCED)
        gt_warn(launch->notes, "With routing: balanced the router is ignored, so this launch is a "
                               "benchmark and trains no real model.");
    return gt_launch_finish(launch, error);
}
