/* Lists the settings that `tune` may try, and spells them as changes to the scenario. */
#include "search/candidate.h"

#include "base/suggest.h"
#include "scenario/variant.h"
#include "search/convergence.h"
#include "search/outer_choices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* `threshold` has no size that holds without real values, and `dgc` needs another optimiser. */
static const gt_family_row FAMILIES[] = {{"none"},
                                         {"bitmap"},
                                         {"fp16"},
                                         {"bf16"},
                                         {"fp8"},
                                         {"fp4"},
                                         {"terngrad"},
                                         {"sign"},
                                         {"topk", "keep", 0.001, 0.25},
                                         {"randomk", "keep", 0.01, 0.5},
                                         {"fft", "keep", 0.01, 0.5},
                                         {"qsgd", "bits", 2, 8},
                                         {"rangefloat", "bits", 4, 16},
                                         {"powersgd", "rank", 1, 32}};
enum { FAMILY_COUNT = sizeof FAMILIES / sizeof FAMILIES[0] };

void gt_candidates_add(gt_candidates *list, gt_candidate candidate) {
    if (list->count < GT_MAX_CANDIDATES)
        list->items[list->count++] = candidate;
}

static double last_digit(double value) {
    return pow(10, floor(log10(value) + 1e-9) - 1);
}

static double two_digits(double value) {
    return round(value / last_digit(value)) * last_digit(value);
}

static bool keeps(const gt_family_row *family) {
    return family->most < 1;
}

double gt_tidy_amount(const gt_candidate *candidate, double amount) {
    amount = keeps(candidate->family) ? two_digits(amount) : round(amount);
    return fmin(fmax(amount, candidate->least), candidate->family->most);
}

/* Finds the heaviest compression within the bounds. `least` is negative if there is none. */
static gt_status find_least(const gt_tuning *tuning, gt_candidate *c, gt_error *error) {
    const gt_family_row *family = c->family;
    double low = family->least, high = family->most;
    bool within;
    c->least = low;
    GT_TRY(gt_within_bounds(tuning, family, low, c->shards, &within, error));
    if (within)
        return GT_OK;
    GT_TRY(gt_within_bounds(tuning, family, high, c->shards, &within, error));
    for (bool middle_within; within;) {
        double middle = gt_tidy_amount(c, sqrt(low * high));
        if (middle <= low * (1 + 1e-9) || middle >= high * (1 - 1e-9))
            break;
        GT_TRY(gt_within_bounds(tuning, family, middle, c->shards, &middle_within, error));
        *(middle_within ? &high : &low) = middle;
    }
    c->least = within ? high : -1;
    return GT_OK;
}

static gt_status read_names(const char *names, bool wanted[FAMILY_COUNT], gt_error *error) {
    for (int f = 0; f < FAMILY_COUNT; f++)
        wanted[f] = !names || f == 0;
    while (names && *names) {
        char name[64];
        size_t length = strcspn(names, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        names += length + (names[length] == ',');
        gt_suggest suggest = {.typed = name};
        int f = 0;
        for (; f < FAMILY_COUNT && strcmp(FAMILIES[f].name, name) != 0; f++)
            gt_suggest_offer(&suggest, FAMILIES[f].name);
        if (f == FAMILY_COUNT)
            return GT_FAIL(error, GT_ERR_INPUT, "tune does not search '%s'; %s", name,
                           gt_suggest_hint(&suggest));
        wanted[f] = true;
    }
    return GT_OK;
}

const gt_compressor *gt_compressor_of(const gt_tuning *tuning, const gt_candidate *c) {
    return c->family ? gt_compressor_find(c->family->name)
                     : tuning->scenario->compression.spec.compressor;
}

static bool may_have_owners(const gt_tuning *tuning, const gt_candidate *c) {
    const gt_compressor *compressor = gt_compressor_of(tuning, c);
    int kind = tuning->scenario->strategy.kind;
    return !compressor->summable && !compressor->lossless && tuning->scenario->cluster.ranks > 2 &&
           kind != GT_SHARDED && kind != GT_PARAMETER_SERVER;
}

/* For time alone, the most compression is the best. Accuracy may want less. */
static gt_status add_levels(const gt_tuning *tuning, gt_candidate c, gt_candidates *list,
                            gt_error *error) {
    const gt_family_row *family = c.family;
    GT_TRY(find_least(tuning, &c, error));
    int levels = family->key && tuning->objective == GT_TIME_TO_ACCURACY ? 3 : 1;
    for (int i = 0; i < levels && c.least >= 0; i++) {
        c.amount =
            family->key ? gt_tidy_amount(&c, c.least * pow(family->most / c.least, 0.4 * i)) : 0;
        gt_candidates_add(list, c);
    }
    return GT_OK;
}

gt_status gt_first_candidates(const gt_tuning *tuning, gt_candidates *list, gt_error *error) {
    const gt_scenario *scenario = tuning->scenario;
    bool wanted[FAMILY_COUNT];
    GT_TRY(read_names(tuning->compressors, wanted, error));
    gt_candidates_add(list, (gt_candidate){0});
    for (const gt_family_row *family = FAMILIES; family < FAMILIES + FAMILY_COUNT; family++) {
        gt_candidate c = {family};
        const gt_compressor *compressor = gt_compressor_of(tuning, &c);
        bool is_given = compressor == scenario->compression.spec.compressor && compressor->lossless;
        if (!wanted[family - FAMILIES] || is_given ||
            (compressor->add_encode && scenario->workload.density == 1))
            continue;
        /* randomk is the fastest at any ratio and loses the most, so a ratio cannot justify it. */
        if (compressor == gt_compressor_find("randomk") && !tuning->compressors &&
            tuning->max_error == 0 && tuning->objective != GT_TIME_TO_ACCURACY)
            continue;
        GT_TRY(add_levels(tuning, c, list, error));
        c.shards = may_have_owners(tuning, &c);
        if (c.shards)
            GT_TRY(add_levels(tuning, c, list, error));
    }
    return GT_OK;
}

void gt_vary_bucket(const gt_tuning *tuning, gt_candidate candidate, gt_candidates *list) {
    double bytes = sizeof(float) * (double)tuning->scenario->workload.profile.parameters;
    for (int parts = 1; parts <= 32; parts *= 32) {
        candidate.bucket_bytes = 1.1 * bytes / parts;
        gt_candidates_add(list, candidate);
    }
}

static bool has_policy(const gt_scenario *scenario, unsigned controls) {
    return scenario->controls & controls;
}

void gt_vary_choices(const gt_tuning *tuning, gt_candidate candidate, gt_candidates *list) {
    static const char *const ALGORITHMS[] = {"auto", "ring", "tree", "hierarchical"};
    const gt_scenario *scenario = tuning->scenario;
    const gt_conditions *conditions = &scenario->conditions;
    const gt_cluster *cluster = &scenario->cluster;
    for (int a = 0; a < 4 && cluster->nodes > 1 && gt_compressor_of(tuning, &candidate)->summable;
         a++) {
        gt_candidate other = candidate;
        other.algorithm = ALGORITHMS[a];
        if (a != scenario->strategy.algorithm &&
            (a != GT_ALGORITHM_HIERARCHICAL || cluster->ranks > cluster->nodes))
            gt_candidates_add(list, other);
    }
    bool varies = gt_conditions_have(conditions, GT_EVENT_BANDWIDTH) ||
                  gt_conditions_have(conditions, GT_EVENT_LATENCY);
    bool uneven = gt_conditions_have(conditions, GT_EVENT_SLOWDOWN);
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count; g++)
        uneven |= g->pace != cluster->groups->pace || g->nic_rate != cluster->groups->nic_rate ||
                  g->nics != cluster->groups->nics ||
                  g->count * g->gpus != cluster->groups->count * cluster->groups->gpus;
    bool may_exclude = tuning->may_exclude || tuning->objective == GT_TIME_TO_ACCURACY;
    unsigned useful = 0;
    if (varies && candidate.family && gt_compressor_of(tuning, &candidate)->level)
        useful |= GT_ADDS_DC2;
    if (may_exclude && (uneven || cluster->group_count > 1 || conditions->event_count > 0) &&
        !has_policy(scenario, GT_CONTROLS_MEMBERS))
        useful |= GT_ADDS_EXCLUSION;
    if (uneven && !has_policy(scenario, GT_CONTROLS_BATCH))
        useful |= GT_ADDS_REBALANCE;
    for (candidate.adds = useful; candidate.adds > 0;
         candidate.adds = (candidate.adds - 1) & useful)
        gt_candidates_add(list, candidate);
}

void gt_vary_outer_step(const gt_tuning *tuning, gt_candidate candidate, gt_candidates *list) {
    static const int64_t FRAGMENTS = 4;
    const gt_scenario *scenario = tuning->scenario;
    bool trains = tuning->objective == GT_TIME_TO_ACCURACY;
    int64_t given = scenario->strategy.local_steps, most = tuning->max_local_steps;
    if (!scenario->layout.has_outer_steps || (most == 0 && !trains))
        return;
    /* Training is scored only between rounds, so it needs several. */
    most = most > 0 ? most : scenario->steps / 4;
    const int64_t choices[] = {
        given / 4, given / 2, given, 2 * given, 4 * given, GT_PUBLISHED_LOCAL_STEPS, most};
    for (size_t i = 0; i < sizeof choices / sizeof choices[0]; i++) {
        candidate.local_steps = choices[i];
        for (candidate.fragments = 1; candidate.fragments <= FRAGMENTS &&
                                      candidate.fragments <= choices[i] && choices[i] <= most;
             candidate.fragments *= FRAGMENTS)
            gt_candidates_add(list, candidate);
    }
}

void gt_vary_lighter(gt_candidate candidate, gt_candidates *list) {
    while (candidate.amount > 0 && candidate.amount < candidate.family->most) {
        candidate.amount =
            gt_tidy_amount(&candidate, (keeps(candidate.family) ? 4 : 2) * candidate.amount);
        gt_candidates_add(list, candidate);
    }
}

static json_t *share(double value) {
    return json_sprintf("%.6g%%", 100 * value);
}

static void set_tree(json_t *sets, const char *key, json_t *tree) {
    char *text = json_dumps(tree, 0);
    gt_add_set(sets, "%s=%s", key, text ? text : "");
    free(text);
    json_decref(tree);
}

static json_t *compressor_keys(const gt_tuning *tuning, const gt_candidate *c) {
    const gt_compression *given = &tuning->scenario->compression;
    json_t *keys = json_pack("{ss}", "kind", c->family->name);
    if (c->family->key)
        json_object_set_new(keys, c->family->key,
                            keeps(c->family) ? share(c->amount)
                                             : json_integer((json_int_t)c->amount));
    if (may_have_owners(tuning, c)) /* `auto` might choose another than the one that was bounded */
        json_object_set_new(keys, "reduction", json_string(c->shards ? "shards" : "all-gather"));
    if (given->speeds_path[0])
        json_object_set_new(keys, "speeds", json_string_nocheck(given->speeds_path));
    return keys;
}

/* The scenario's own policies stay, except those that steer a compressor that is being replaced. */
static json_t *policy_list(const gt_tuning *tuning, const gt_candidate *c) {
    const gt_scenario *scenario = tuning->scenario;
    json_t *list = gt_yaml_to_json(gt_yaml_get(scenario->document.root, "policies"));
    for (int p = scenario->policy_count; c->family && p-- > 0;)
        if (scenario->policies[p].policy->controls & GT_CONTROLS_LEVEL)
            json_array_remove(list, (size_t)p);
    double eagerness = c->eagerness > 0 ? two_digits(c->eagerness) : 0.05;
    if (c->adds & GT_ADDS_EXCLUSION)
        json_array_append_new(
            list, json_pack("{ss so}", "kind", "partial-allreduce", "margin", share(eagerness)));
    if (c->adds & GT_ADDS_REBALANCE)
        json_array_append_new(
            list, json_pack("{ss so}", "kind", "rebalance", "margin", share(eagerness)));
    if (c->family && c->adds & GT_ADDS_DC2) {
        double unit = keeps(c->family) ? 1 : 32;
        json_array_append_new(list, json_pack("{ss so so so}", "kind", "dc2", "min_keep",
                                              share(c->least / unit), "max_keep",
                                              share(c->family->most / unit), "slack",
                                              share(2 * eagerness)));
    }
    return list;
}

json_t *gt_candidate_sets(const gt_tuning *tuning, const gt_candidate *c) {
    json_t *sets = json_array();
    if (c->family)
        set_tree(sets, "compressor", compressor_keys(tuning, c));
    if (c->adds || (c->family && has_policy(tuning->scenario, GT_CONTROLS_LEVEL)))
        set_tree(sets, "policies", policy_list(tuning, c));
    if (c->local_steps > 0)
        gt_set_outer_step(sets, tuning->scenario, c->local_steps, c->fragments);
    if (c->algorithm)
        gt_add_set(sets, "strategy.algorithm=%s", c->algorithm);
    if (c->bucket_bytes > 0)
        gt_add_set(sets, "strategy.bucket=%.12gMB", two_digits(fmax(c->bucket_bytes, 100)) / 1e6);
    return sets;
}
