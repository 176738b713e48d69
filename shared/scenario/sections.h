/* The loaders of a scenario's sections, in the order that they run. */
#ifndef GT_SCENARIO_SECTIONS_H
#define GT_SCENARIO_SECTIONS_H

#include "base/warn.h"
#include "formats/reader.h"
#include "scenario/scenario.h"

gt_status gt_load_strategy(gt_scenario *scenario, gt_yaml_node *map, gt_error *error);
gt_status gt_load_cluster(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                          gt_error *error);
gt_status gt_load_network(gt_scenario *scenario, gt_yaml_node *map, gt_error *error);
/* Sets the transport's constants, and the rates that a calibration supplies, once nodes are read.
 */
void gt_resolve_transport(gt_scenario *scenario);
gt_status gt_load_topology(gt_scenario *scenario, gt_yaml_node *map, gt_error *error);
void gt_warn_outside_calibration(gt_scenario *scenario);
/* Checks the strategy against the cluster and the workload, and reads its order of arrivals. */
gt_status gt_check_strategy(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error);
gt_status gt_load_workload(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                           gt_error *error);
/* Makes the profile of a workload by hand: each layer is the squarest matrix of its size. With
 * `square`, a size with no good factors becomes a nearly square matrix and a vector. */
gt_status gt_make_equal_layers(gt_workload *workload, bool square, gt_error *error);
gt_status gt_load_compressor(gt_scenario *scenario, gt_yaml_node *map, gt_error *error);
gt_status gt_load_policies(gt_scenario *scenario, gt_yaml_node *list, gt_error *error);
/* Refuses a job in which the policy or section `name` cannot control these GT_CONTROLS_*. */
gt_status gt_check_controls(const gt_scenario *scenario, const char *name, unsigned controls,
                            gt_error *error);
/* `map` may be NULL. */
gt_status gt_load_membership(gt_scenario *scenario, gt_yaml_node *map, gt_error *error);
gt_status gt_load_events(gt_scenario *scenario, gt_yaml_node *list, gt_error *error);
gt_status gt_load_length_factors(gt_conditions *conditions, const gt_yaml_node *workload,
                                 gt_error *error);

/* Warns of keys that releases have accepted, and that change nothing in this scenario. */
void gt_warn_of_idle_keys(gt_scenario *scenario);
/* Reads the compressor's rows from a file that `gradtwin bench` saved. */
gt_status gt_load_speeds(gt_compression *compression, gt_error *error);
/* Opens the shared library that `map` names, if it names one. */
gt_status gt_load_plugin(gt_scenario *scenario, const gt_yaml_node *map, gt_plugin *plugin,
                         gt_error *error);

extern const gt_option gt_cluster_options[], gt_node_options[], gt_network_options[],
    gt_link_options[], gt_workload_options[], gt_strategy_options[], gt_compression_options[],
    gt_policy_options[], gt_membership_options[], gt_event_options[], gt_budget_options[];
gt_status gt_load_budget(gt_scenario *scenario, gt_yaml_node *map, gt_error *error);

/* Why a key of the `job` section would have no effect, or NULL. */
const char *gt_budget_key_unused(const gt_budget *budget, bool is_interrupted, const char *key);

#endif
