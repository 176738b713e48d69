/* Loads a scenario: the top-level keys, then each section. */
#include "scenario/load.h"

#include "cluster/selection.h"
#include "model/families.h"
#include "program/file.h"
#include "scenario/language_model.h"
#include "scenario/layers.h"
#include "scenario/parallel.h"
#include "scenario/plan.h"
#include "scenario/pytorch_job.h"
#include "scenario/sections.h"
#include "scenario/sweep.h"
#include "scenario/timed_on.h"
#include "scenario/unequal.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const gt_option TOP_OPTIONS[] = {
    {"version", GT_OPTION_INTEGER, offsetof(gt_scenario, version), 1, GT_SCENARIO_VERSION, "1",
     NULL, "The version of the scenario format."},
    {"name", GT_OPTION_TEXT, offsetof(gt_scenario, name), 0, 0, NULL, NULL,
     "A label for results; the file's name by default."},
    {"currency", GT_OPTION_TEXT, offsetof(gt_scenario, currency), 0, 0, NULL, NULL,
     "The unit of its prices, for results; USD by default."},
    {"seed", GT_OPTION_INTEGER, offsetof(gt_scenario, seed), 0, 0x1p53, "1", NULL,
     "Seeds jitter, random events, weights, shuffling and compressors."},
    {"steps", GT_OPTION_INTEGER, offsetof(gt_scenario, steps), 1, GT_MAX_STEPS, "100", NULL,
     "Training steps to simulate or run. Timing local SGD, the default is rounded up to whole "
     "rounds."},
    {"detail", GT_OPTION_CHOICE, offsetof(gt_scenario, detail), 0, 0, "auto", "auto|message",
     "`message` simulates every message; `auto` gives the same answer far faster."},
    {0}};

static const gt_option TARGET_OPTIONS[] = {
    {"accuracy", GT_OPTION_SHARE, offsetof(gt_target, accuracy), 1e-9, 1, NULL, NULL,
     "The held-out accuracy to reach."},
    {"loss", GT_OPTION_NUMBER, offsetof(gt_target, loss), 1e-30, 1e30, NULL, NULL,
     "The held-out loss to get under."},
    {"stop", GT_OPTION_BOOL, offsetof(gt_target, stop), 0, 0, "false", NULL,
     "End the job once the target is reached."},
    {0}};

static const gt_option MEASURED_OPTIONS[] = {
    {"step_time", GT_OPTION_TIME, offsetof(gt_measured, step_s), 1e-9, 1e6, NULL, NULL,
     "The time of a whole step."},
    {"peak_memory", GT_OPTION_BYTES, offsetof(gt_measured, peak_bytes), 1, 1e15, NULL, NULL,
     "`max_memory_allocated` on the fullest GPU."},
    {0}};

bool gt_scenario_part_at(size_t index, gt_scenario_part *part) {
    const gt_scenario_part parts[] = {
        {"", "Top level", TOP_OPTIONS},
        {"cluster", "Cluster, beside its `nodes`, `use` and `network`", gt_cluster_options},
        {"cluster.nodes[]", "Node groups", gt_node_options},
        {"cluster.gpu_types[]", "GPUs that are not listed", gt_gpu_options},
        {"cluster.network", "Network", gt_network_options},
        {"cluster.network.links[]", "Links between sites", gt_link_options},
        {"workload", "Workload, beside its list `length_factors`", gt_workload_options},
        {"workload", "Workload: a language model", gt_language_options},
        {"workload.architecture", "A transformer by its sizes", gt_architecture_options},
        {"workload.architecture", "Its family", gt_family_options},
        {"workload.lora", "LoRA", gt_lora_options},
        {"workload", "Workload: real training", gt_train_options()},
        {"workload.timed_on", "What your time was measured on; the scenario as written by default",
         gt_timed_on_options},
        {"workload.timed_on", "How its model was trained", gt_language_options},
        {"workload.timed_on.architecture", "Its sizes", gt_architecture_options},
        {"workload.timed_on.architecture", "Its family", gt_family_options},
        {"workload.timed_on.lora", "Its LoRA", gt_lora_options},
        {"target", "Target", TARGET_OPTIONS},
        {"parallel", "Parallelism, beside its lists `layers`, `recompute_layers` and `batches`",
         gt_parallel_options},
        {"strategy", "Strategy", gt_strategy_options},
        {"compressor", "Compressor", gt_compression_options},
        {"policies[]", "Policies", gt_policy_options},
        {"membership", "Going on without lost workers", gt_membership_options},
        {"events[]", "Events", gt_event_options},
        {"job", "The whole job", gt_budget_options},
        {"measured", "A real run of this scenario", MEASURED_OPTIONS},
        {"plan", "Plan, beside its `offers`", gt_plan_options},
        {"plan.offers[]", "Offers", gt_offer_options},
        {"plan.offers[]", "Offers: what a node group has", gt_node_options},
        {"sweep", "Sweep, beside its `vary`", gt_sweep_options},
    };
    if (index >= sizeof parts / sizeof parts[0])
        return false;
    *part = parts[index];
    return true;
}

static gt_status load_target(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    if (!map)
        return GT_OK;
    gt_target *target = &scenario->target;
    gt_section section = {"target", {{TARGET_OPTIONS, target}}};
    GT_TRY(gt_read_section(&scenario->document, map, &section, error));
    const gt_workload *workload = &scenario->workload;
    if (!workload->trains && target->loss == 0)
        return GT_FAIL_IN(error, map->key_at, "a target needs real training; set workload.train");
    if ((target->accuracy > 0) == (target->loss > 0))
        return GT_FAIL_IN(error, map->key_at, "a target is either an accuracy or a loss");
    if (target->accuracy > 0 &&
        (workload->user_model || !gt_dataset_has_classes(workload->dataset)))
        return GT_FAIL_IN(error, gt_place_of(map, "accuracy"),
                          "a %s has no accuracy; give a target loss",
                          workload->user_model ? "Training" : "forecast");
    if (workload->trains)
        return GT_OK;
    *target = (gt_target){0}; /* a scenario that was tuned on the user's model has one */
    gt_warn(scenario->warnings, "The target is not used, since nothing is trained here. Set "
                                "workload.train, or in Python give train=.");
    return GT_OK;
}

/* The section that asks for more than plain data parallelism, or NULL. */
static const char *changed_section(const gt_scenario *scenario) {
    const gt_yaml_node *kind =
        gt_yaml_get(gt_yaml_get(scenario->document.root, "compressor"), "kind");
    if (kind && strcmp(kind->text, "none") != 0)
        return "compressor";
    if (scenario->layout.dp < scenario->cluster.ranks || scenario->layout.ep > 1 ||
        scenario->layout.zero > 0)
        return "parallel";
    return scenario->strategy.accumulate > 1 || !scenario->strategy.overlap ? "strategy" : NULL;
}

static gt_status load_program(gt_scenario *scenario, gt_error *error) {
    const gt_yaml_node *map = gt_yaml_get(scenario->document.root, "workload");
    if (scenario->policy_count > 0 || gt_moves_members(scenario) ||
        scenario->layout.has_outer_steps || scenario->strategy.kind == GT_PARAMETER_SERVER)
        return GT_FAIL_IN(error, gt_place_of(map, "program"),
                          "a program from a file is the whole of each step, so it takes no "
                          "policy, local steps or server");
    GT_TRY(gt_blame_key(gt_program_read(scenario->workload.program_path, &scenario->cluster,
                                        &scenario->program, &scenario->program_pool, error),
                        map, "program", error));
    const gt_yaml_node *root = scenario->document.root;
    const char *changed = scenario->program.traced ? changed_section(scenario) : NULL;
    if (changed)
        return GT_FAIL_IN(error, gt_place_of(root, changed),
                          "the step is a program from traces, which this cannot change");
    /* A scenario that the program was built from may keep these. */
    for (const gt_yaml_node *section = root->first; section; section = section->next)
        for (const gt_yaml_node *key = section->first;
             key && gt_word_in("compressor|parallel|strategy", section->key); key = key->next)
            if (key->overridden)
                return GT_FAIL_IN(error, key->at,
                                  "the step is a program from a file, which this cannot change");
    return GT_OK;
}

static gt_status load_sections(gt_scenario *scenario, const gt_catalog *catalog, gt_error *error) {
    gt_yaml *yaml = &scenario->document;
    gt_yaml_node *root = yaml->root, *strategy, *node;
    GT_TRY(gt_read_child(yaml, root, "strategy", GT_YAML_MAP, &strategy, error));
    bool sharding_implied;
    GT_TRY(gt_imply_sharding(yaml, strategy, &sharding_implied, error));
    GT_TRY(gt_load_strategy(scenario, strategy, error));
    if (sharding_implied) { /* the resolved document says it once */
        gt_yaml_remove(strategy, gt_yaml_get(strategy, "kind"));
        gt_yaml_remove(strategy, gt_yaml_get(strategy, "stage"));
    }
    GT_TRY(gt_load_cluster(scenario, catalog, gt_yaml_get(root, "cluster"), error));
    GT_TRY(gt_load_parallel(scenario, gt_yaml_get(root, "parallel"), error));
    GT_TRY(gt_load_workload(scenario, catalog, gt_yaml_get(root, "workload"), error));
    GT_TRY(gt_check_strategy(scenario, strategy, error));
    gt_warn_outside_calibration(scenario);
    GT_TRY(gt_load_budget(scenario, gt_yaml_get(root, "job"), error));
    if (gt_yaml_get(root, "sweep")) {
        GT_TRY(gt_read_sweep(gt_yaml_get(root, "sweep"), &(gt_sweep_settings){0}, error));
        gt_warn(scenario->warnings, "Only `gradtwin sweep` varies the keys of the sweep section.");
    }
    GT_TRY(gt_read_child(yaml, root, "compressor", GT_YAML_MAP, &node, error));
    GT_TRY(gt_load_compressor(scenario, node, error));
    if (scenario->workload.user_model)
        GT_TRY(gt_adopt_user_model(scenario, error));
    GT_TRY(load_target(scenario, gt_yaml_get(root, "target"), error));
    GT_TRY(gt_settle_layers(scenario, gt_yaml_get(root, "workload"), error));
    if ((node = gt_yaml_get(root, "measured")))
        GT_TRY(gt_read_section(NULL, node,
                               &(gt_section){"measured", {{MEASURED_OPTIONS, &scenario->measured}}},
                               error));
    GT_TRY(gt_read_child(yaml, root, "policies", GT_YAML_LIST, &node, error));
    GT_TRY(gt_load_policies(scenario, node, error));
    GT_TRY(gt_check_batches(scenario, error));
    GT_TRY(gt_load_membership(scenario, gt_yaml_get(root, "membership"), error));
    gt_choose_reduction(scenario);
    GT_TRY(gt_read_child(yaml, root, "events", GT_YAML_LIST, &node, error));
    GT_TRY(gt_load_events(scenario, node, error));
    GT_TRY(gt_load_length_factors(&scenario->conditions, gt_yaml_get(root, "workload"), error));
    gt_warn_of_idle_keys(scenario);
    return scenario->workload.program_path[0] ? load_program(scenario, error) : GT_OK;
}

static bool is_utf8(const char *text) {
    json_t *string = json_string(text);
    bool valid = string;
    json_decref(string);
    return valid;
}

static gt_status name_after_file(gt_scenario *scenario, const char *path, gt_error *error) {
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(base, '.');
    snprintf(scenario->name, sizeof scenario->name, "%.*s",
             (int)(dot && dot > base ? (size_t)(dot - base) : strlen(base)), base);
    if (!is_utf8(scenario->name)) /* a file name need not be */
        snprintf(scenario->name, sizeof scenario->name, "scenario");

    return gt_write_default(&scenario->document, scenario->document.root, "name", scenario->name,
                            error);
}

/* Part of a round has all of its synchronisation, and would overstate it. Real training keeps its
 * length. */
static gt_status complete_last_round(gt_scenario *scenario, gt_error *error) {
    int64_t round = scenario->strategy.local_steps;
    if (scenario->strategy.kind != GT_LOCAL_SGD || scenario->workload.trains)
        return GT_OK;
    char text[24];
    scenario->steps = (scenario->steps + round - 1) / round * round;
    snprintf(text, sizeof text, "%lld", (long long)scenario->steps);
    return gt_write_default(&scenario->document, scenario->document.root, "steps", text, error);
}

static gt_status load(gt_scenario *scenario, const gt_scenario_source *source,
                      const json_t *variations, gt_error *error) {
    gt_yaml *yaml = &scenario->document;
    GT_TRY(gt_scenario_read(source, variations, yaml, error));
    yaml->warnings = scenario->warnings;
    GT_TRY(gt_read_version(yaml->root, GT_SCENARIO_VERSION, error));
    gt_section top = {"the scenario",
                      {{TOP_OPTIONS, scenario}},
                      "cluster|workload|parallel|strategy|compressor|policies|events|target|job|"
                      "sweep|plan|measured|membership",
                      "cluster|workload"};
    bool states_steps = gt_yaml_get(yaml->root, "steps");
    GT_TRY(gt_read_section(yaml, yaml->root, &top, error));
    if (!is_utf8(scenario->name))
        return GT_FAIL_IN(error, gt_place_of(yaml->root, "name"), "name: this is not UTF-8 text");
    if (!scenario->name[0])
        GT_TRY(name_after_file(scenario, source->path, error));
    gt_catalog catalog = {0};
    gt_status status = gt_catalog_load(&catalog, error);
    gt_yaml_node *own_gpus =
        gt_yaml_get(gt_yaml_get(scenario->document.root, "cluster"), "gpu_types");
    if (status == GT_OK && own_gpus)
        status = gt_catalog_add_gpus(&catalog, own_gpus, error);
    if (status == GT_OK)
        status = load_sections(scenario, &catalog, error);
    gt_catalog_free(&catalog);
    GT_TRY(status);
    return states_steps ? GT_OK : complete_last_round(scenario, error);
}

gt_status gt_scenario_load(const gt_scenario_source *source, const json_t *variations,
                           gt_scenario **scenario, gt_error *error) {
    *scenario = calloc(1, sizeof **scenario);
    if (!*scenario)
        return GT_FAIL_MEMORY(error);
    (*scenario)->warnings = json_array();
    (*scenario)->host_policies = source->policies;
    (*scenario)->workload.user_model = source->user_model;
    gt_status status = load(*scenario, source, variations, error);
    if (status != GT_OK) {
        gt_scenario_destroy(*scenario);
        *scenario = NULL;
    }
    return status;
}

void gt_scenario_destroy(gt_scenario *scenario) {
    if (!scenario)
        return;
    gt_cluster_free(&scenario->cluster);
    gt_cluster_free(&scenario->listed);
    free(scenario->strategy.arrivals);
    free(scenario->layout.chunk_layers);
    free(scenario->layout.recomputed);
    free(scenario->layout.batches);
    free(scenario->work_shares);
    free(scenario->layout.island_of);
    free(scenario->layout.exchange_of);
    free(scenario->replica_nodes);
    gt_layers_free(&scenario->workload.model);
    gt_program_free(&scenario->program);
    gt_pool_free(&scenario->program_pool);
    gt_profile_free(&scenario->workload.profile);
    gt_profile_free(&scenario->workload.trained);
    if (scenario->workload.dataset)
        gt_dataset_destroy(scenario->workload.dataset);
    gt_conditions_free(&scenario->conditions);
    gt_yaml_free(&scenario->document);
    json_decref(scenario->warnings);
    for (int i = 0; i < scenario->library_count; i++)
        dlclose(scenario->libraries[i]);
    free(scenario);
}
