/* The `policies` section. */
#include "scenario/sections.h"

#include "base/suggest.h"

#include <math.h>
#include <string.h>

typedef struct policy_keys {
    char kind[GT_TEXT_MAX], library[GT_TEXT_MAX];
} policy_keys;

const gt_option gt_policy_options[] = {
    {"kind", GT_OPTION_TEXT, offsetof(policy_keys, kind), 0, 0, NULL, NULL,
     "A policy from `gradtwin list policies`, whose own keys go beside these."},
    {"library", GT_OPTION_PATH, offsetof(policy_keys, library), 0, 0, NULL, NULL,
     "A shared library that defines this kind. Loading it runs its code."},
    {0}};

gt_policy_setup gt_scenario_policy_setup(const gt_scenario *scenario) {
    const gt_cluster *cluster = &scenario->cluster;
    const gt_codec_spec *spec = &scenario->compression.spec;
    const gt_workload *workload = &scenario->workload;
    double dense_bytes = sizeof(float) * (double)workload->profile.parameters /
                         (double)(scenario->layout.tp * scenario->layout.pp);
    int slots = gt_trains_test_bed(workload) ? gt_optimizer_slots(&workload->train)
                                             : gt_profile_optimizer_slots(&workload->profile);
    double link_rate = INFINITY;
    for (int node = 0; node < cluster->nodes; node += (int)gt_group_of_node(cluster, node)->count)
        link_rate = fmin(link_rate, cluster->nodes == 1
                                        ? gt_gpu_link_rate(cluster, node)
                                        : gt_node_rate(cluster, node,
                                                       gt_group_of_node(cluster, node)->nic_rate));
    const gt_fabric *fabric = &cluster->network.fabric;
    for (int pair = 0; fabric->wide && pair < fabric->zones * fabric->zones; pair++)
        if (pair / fabric->zones != pair % fabric->zones)
            link_rate = fmin(link_rate, fabric->wide[pair].rate);
    double rejoin_bytes = dense_bytes * (1 + slots);
    bool local = scenario->layout.has_outer_steps;
    if (local) { /* an island is sent the shared weights and the outer momentum */
        double whole_bytes = sizeof(float) * (double)workload->profile.parameters;
        dense_bytes = whole_bytes / gt_block_ranks(&scenario->layout);
        rejoin_bytes = whole_bytes * (1 + (scenario->strategy.outer_momentum > 0));
    }
    return (gt_policy_setup){.ranks = gt_worker_count(&scenario->layout),
                             .node_of = scenario->replica_nodes,
                             .batch = (int)workload->batch,
                             .first_batch = scenario->layout.batches,
                             .steps = scenario->steps,
                             .trains = gt_trains_test_bed(workload),
                             .level = gt_codec_level(spec),
                             .level_is_bits = gt_option_find(spec->compressor->options, "bits") &&
                                              !gt_option_find(spec->compressor->options, "keep"),
                             .dense_bytes = dense_bytes,
                             .rejoin_bytes = rejoin_bytes,
                             .link_rate = link_rate,
                             .local_steps = local ? scenario->strategy.local_steps : 0};
}

/* The built-in ones, and then the host's. Stop at the first NULL. */
static const gt_policy *known_at(const gt_scenario *scenario, size_t index) {
    size_t built_in = 0;
    while (gt_policy_at(built_in))
        built_in++;
    return index < built_in || !scenario->host_policies ? gt_policy_at(index)
                                                        : scenario->host_policies[index - built_in];
}

static gt_status find_policy(gt_scenario *scenario, gt_yaml_node *map, const gt_policy **policy,
                             gt_error *error) {
    const gt_yaml_node *kind = gt_yaml_get(map, "kind");
    if (!kind)
        return GT_FAIL_IN(error, map->at, "a policy needs the key 'kind', as in '- kind: dc2'");
    gt_plugin plugin = {0};
    GT_TRY(gt_load_plugin(scenario, map, &plugin, error));
    *policy = plugin.policy;
    for (size_t i = 0; !plugin.version && known_at(scenario, i); i++) {
        if (!gt_same_name(known_at(scenario, i)->name, kind->text))
            continue;
        if (*policy)
            return GT_FAIL_IN(error, kind->at, "two policies are called %.60s; rename your own",
                              kind->text);
        *policy = known_at(scenario, i);
    }
    if (*policy && gt_same_name((*policy)->name, kind->text))
        return gt_write_default(&scenario->document, map, "kind", (*policy)->name, error);
    gt_suggest suggest = {.typed = kind->text};
    if (plugin.policy)
        gt_suggest_offer(&suggest, plugin.policy->name);
    for (size_t i = 0; !plugin.version && known_at(scenario, i); i++)
        gt_suggest_offer(&suggest, known_at(scenario, i)->name);
    return GT_FAIL_IN(error, kind->at, "unknown policy '%.60s'; %s", kind->text,
                      gt_suggest_hint(&suggest));
}

gt_status gt_check_controls(const gt_scenario *scenario, const char *name, unsigned controls,
                            gt_error *error) {
    int kind = scenario->strategy.kind;
    if (kind == GT_PARAMETER_SERVER && scenario->strategy.mode != GT_SERVER_SYNC)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "%s needs steps that all ranks agree on, which an asynchronous "
                       "parameter-server does not have",
                       name);
    if (kind == GT_PARAMETER_SERVER)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "%s acts on collectives, and a parameter-server has none", name);
    if ((controls & GT_CONTROLS_MEMBERS) && kind == GT_SHARDED)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "%s cannot leave a rank out of sharded, where it alone holds its shard",
                       name);
    if ((controls & GT_CONTROLS_BATCH) && scenario->layout.island_of)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "%s keeps the sum of the batches, which needs islands of one size", name);
    if ((controls & (GT_CONTROLS_MEMBERS | GT_CONTROLS_BATCH)) && kind != GT_LOCAL_SGD &&
        (scenario->layout.tp * scenario->layout.cp % gt_expert_ranks(&scenario->layout) != 0 ||
         gt_mirrors(&scenario->layout) > 1))
        return GT_FAIL(error, GT_ERR_INPUT, "%s acts on whole replicas, and %s", name,
                       gt_mirrors(&scenario->layout) > 1 ? "dualpipe's come in pairs; use dualpipev"
                                                         : "ep makes replicas share their experts");
    return GT_OK;
}

static gt_status check_fit(const gt_scenario *scenario, const gt_policy_spec *spec,
                           gt_error *error) {
    const gt_policy *policy = spec->policy;
    gt_policy_setup setup = gt_scenario_policy_setup(scenario);
    GT_TRY(gt_check_controls(scenario, policy->name, policy->controls, error));
    for (const gt_policy_spec *earlier = scenario->policies; earlier < spec; earlier++)
        if (earlier->policy == policy)
            return GT_FAIL(error, GT_ERR_INPUT, "%s is listed twice", policy->name);
    return policy->check ? policy->check(spec->config, &setup, error) : GT_OK;
}

gt_status gt_load_policies(gt_scenario *scenario, gt_yaml_node *list, gt_error *error) {
    if (list->count > GT_MAX_POLICIES)
        return GT_FAIL_IN(error, list->key_at, "over the limit of %d policies", GT_MAX_POLICIES);
    for (gt_yaml_node *map = list->first; map; map = map->next) {
        gt_policy_spec *spec = &scenario->policies[scenario->policy_count++];
        GT_TRY(find_policy(scenario, map, &spec->policy, error));
        policy_keys keys;
        char title[100];
        snprintf(title, sizeof title, "policy %.60s", spec->policy->name);
        gt_section section = {title,
                              {{gt_policy_options, &keys}, {spec->policy->options, spec->config}}};
        GT_TRY(gt_read_section(&scenario->document, map, &section, error));
        GT_TRY(gt_blame_key(check_fit(scenario, spec, error), map, "kind", error));
        scenario->controls |= spec->policy->controls & ~(unsigned)GT_NEEDS_LOSS;
    }
    return GT_OK;
}
