/* What `plan` is asked: the keys that the scenario leaves open, and the clusters to try. */
#ifndef GT_SEARCH_PLAN_REQUEST_H
#define GT_SEARCH_PLAN_REQUEST_H

#include "scenario/plan.h"
#include "scenario/relayout.h"
#include "search/trials.h"

enum { GT_OPEN = -1 };

/* Each field is the scenario's value, or GT_OPEN. */
typedef struct gt_fixed_keys {
    int64_t tp, pp, cp, ep, zero, shard, schedule, vpp, sequence_parallel, tp_overlap, batch,
        recompute, recompute_layers, recompute_modules, expert_tp, dispatcher, ep_overlap, cp_kind,
        cuda_graphs, loss, offload;
    double expert_imbalance;
} gt_fixed_keys;

typedef struct gt_plan_request {
    const gt_scenario_source *source;
    gt_yaml yaml; /* the scenario as written, with the user's changes */
    gt_plan_settings settings;
    gt_fixed_keys fixed;
    int64_t global_batch;
    json_t *common_set; /* what every plan sets besides its cluster and its layout */
    json_t *outer_set;  /* the part of that without which the scenario may not load */
    bool has_outer_steps;
    /* Each count of each offer with each framework: [{"set": {...}, "offer": its name, "nodes": N,
     * "framework": a gt_framework, "launches": whether export takes the job, "round": whether the
     * count is tried first}]. Without offers there is neither a name nor a count. One whose
     * search chooses the nodes has "member_of" as gt_node_rules do, and no count. "members" has a
     * bit for each that takes part. */
    json_t *clusters;
    /* The offers that combine, or the kinds of node in the scenario's own cluster: [{"name",
     * "least" and "most" nodes, "price"}]. */
    json_t *members;
    json_t *assumptions; /* as in the answer */
    json_t *files;       /* that the scenario names, as gt_scenario_files gives them */
    json_t *warnings;
} gt_plan_request;

/* Its clusters are left to gt_list_clusters. Free it even after a failure. */
gt_status gt_plan_request_read(gt_plan_request *request, const gt_scenario_source *source,
                               gt_error *error);
void gt_plan_request_free(gt_plan_request *request);

/* A new array of the changes that `set`, an object from keys to values, makes to the scenario. */
json_t *gt_plan_sets(const gt_plan_request *request, const json_t *set);
/* The evaluator, which leaves out what does not fit. */
gt_trials gt_plan_trials(const gt_plan_request *request, int jobs);
/* Loads the scenario with those changes, but with no layout and no global batch, so that it loads
 * on any cluster. */
gt_status gt_plan_load_base(const gt_plan_request *request, const json_t *set,
                            gt_scenario **scenario, gt_error *error);
/* Checks that such a base answers to the question, and learns the global batch from the first. */
gt_status gt_plan_check_base(gt_plan_request *request, const gt_scenario *base, gt_error *error);
/* Appends an object's members to an array of "KEY=VALUE". */
void gt_append_sets(json_t *sets, const json_t *set);

#endif
