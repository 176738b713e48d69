/* The `job` section: the length of the whole job, its failures and its checkpoints. */
#include "scenario/sections.h"

#define BUDGET(field) offsetof(gt_budget, field)
const gt_option gt_budget_options[] = {
    {"samples", GT_OPTION_NUMBER, BUDGET(samples), 1, 1e21, NULL, NULL, "Its length in samples."},
    {"tokens", GT_OPTION_NUMBER, BUDGET(tokens), 1, 1e21, NULL, NULL,
     "Its length in tokens, for a language model."},
    {"epochs", GT_OPTION_NUMBER, BUDGET(epochs), 1e-6, 1e9, NULL, NULL, "Its length in epochs."},
    {"dataset_samples", GT_OPTION_NUMBER, BUDGET(dataset_samples), 1, 1e21, NULL, NULL,
     "The samples of one epoch; real training knows its own."},
    {"node_mtbf", GT_OPTION_TIME, BUDGET(node_mtbf_s), 1, 1e12, NULL, NULL,
     "One node's mean time between failures."},
    {"restart", GT_OPTION_TIME, BUDGET(restart_s), 0, 1e9, NULL, NULL,
     "From a failure until training runs again."},
    {"repair", GT_OPTION_TIME, BUDGET(repair_s), 1, 1e9, NULL, NULL,
     "How long a failed node is away. Without it, a replacement is always at hand, for nothing."},
    {"spares", GT_OPTION_INTEGER, BUDGET(spares), 0, GT_MAX_SPARES, NULL, "auto",
     "With `repair`: nodes that are rented to stand by; the number that costs least by default."},
    {"checkpoint_speed", GT_OPTION_RATE, BUDGET(checkpoint_rate), 1, 1e18, NULL, NULL,
     "How fast the storage takes the weights and the optimiser's state; adds to "
     "`checkpoint_time`."},
    {"checkpoint_time", GT_OPTION_TIME, BUDGET(checkpoint_s), 0, 1e9, NULL, NULL,
     "How long a checkpoint stops training."},
    {"checkpoint_every", GT_OPTION_TIME, BUDGET(checkpoint_every_s), 1e-3, 1e12, NULL, NULL,
     "Training time between checkpoints; with `node_mtbf`, Young's optimum by default."},
    {0}};

const char *gt_budget_key_unused(const gt_budget *budget, bool is_interrupted, const char *key) {
    bool stops = budget->node_mtbf_s > 0 || is_interrupted;
    if (budget->epochs == 0 && gt_word_in("dataset_samples", key))
        return "the length is not given in epochs";
    if ((!stops && gt_word_in("restart", key)) ||
        (budget->node_mtbf_s == 0 && gt_word_in("repair", key)))
        return "nothing fails without 'node_mtbf'";
    if (budget->repair_s * budget->node_mtbf_s == 0 && gt_word_in("spares", key))
        return "a replacement is always at hand without 'repair'";
    if (!stops && budget->checkpoint_s + budget->checkpoint_rate == 0 &&
        gt_word_in("checkpoint_every", key))
        return "checkpoints matter only with 'checkpoint_time' or 'node_mtbf'";
    if (!stops && budget->checkpoint_every_s == 0 &&
        gt_word_in("checkpoint_time|checkpoint_speed", key))
        return "none is taken without 'checkpoint_every' or 'node_mtbf'";
    return NULL;
}

static const char *budget_unused(const void *config, const gt_yaml_node *map, const char *key) {
    (void)map;
    const gt_scenario *scenario =
        (const gt_scenario *)((const char *)config - offsetof(gt_scenario, budget));
    return gt_budget_key_unused(config, gt_interruptions_per_s(&scenario->cluster) > 0, key);
}

/* Float32 weights and the optimiser's slots, of what trains. */
static double checkpoint_bytes(const gt_profile *profile) {
    return sizeof(float) * (double)profile->parameters * (1 + gt_profile_optimizer_slots(profile));
}

gt_status gt_load_budget(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    if (!map)
        return GT_OK;
    gt_budget *budget = &scenario->budget;
    const gt_workload *workload = &scenario->workload;
    gt_section section = {"job", {{gt_budget_options, budget, budget_unused}}};
    GT_TRY(gt_read_section(&scenario->document, map, &section, error));
    if ((budget->samples > 0) + (budget->tokens > 0) + (budget->epochs > 0) != 1)
        return GT_FAIL_IN(error, map->key_at, "a job needs one of samples, tokens and epochs");
    if (budget->tokens > 0 && workload->sequence == 0)
        return GT_FAIL_IN(error, gt_place_of(map, "tokens"), "only a language model has tokens");
    if (budget->dataset_samples == 0 && workload->dataset && !workload->stands_in)
        budget->dataset_samples = (double)gt_dataset_train_count(workload->dataset);
    if (budget->epochs > 0 && budget->dataset_samples == 0)
        return GT_FAIL_IN(error, gt_place_of(map, "epochs"), "epochs need 'dataset_samples'");
    if (budget->checkpoint_rate > 0)
        budget->checkpoint_s += checkpoint_bytes(&workload->profile) / budget->checkpoint_rate;
    if (!gt_yaml_get(map, "spares"))
        budget->spares = -1;
    if (budget->node_mtbf_s + gt_interruptions_per_s(&scenario->cluster) > 0 &&
        budget->checkpoint_every_s + budget->checkpoint_s == 0)
        return GT_FAIL_IN(error, gt_place_of(map, "node_mtbf"),
                          "failures need 'checkpoint_every' or 'checkpoint_time'");
    budget->samples += budget->epochs * budget->dataset_samples +
                       (budget->tokens > 0 ? budget->tokens / (double)workload->sequence : 0);
    return GT_OK;
}
