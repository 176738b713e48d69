/* Gives the closed form's step a whole job's time and cost, as a result would have them. */
#include "search/plan_outlook.h"

#include "cluster/selection.h"
#include "record/fields.h"
#include "search/goal.h"
#include "search/plan_members.h"

#include <math.h>
#include <stdlib.h>

bool gt_has_open_spares(const gt_scenario *scenario) {
    return scenario->budget.spares < 0 && scenario->budget.repair_s > 0;
}

static void add_standing(json_t *standings, const gt_result *outlook) {
    json_t *summary = gt_result_json(outlook);
    gt_standing standing = gt_standing_of(summary);
    json_array_append_new(standings, json_pack("{so so}", "time_s", gt_json_number(standing.time_s),
                                               "cost", gt_json_number(standing.cost)));
    json_decref(summary);
}

void gt_add_outlook(const gt_plan_request *request, const gt_scenario *base, double step_s,
                    json_t *found) {
    if (isnan(step_s))
        return;
    json_t *standings = json_array();
    gt_result outlook = gt_blank_result();
    outlook.step_time_s.mean = step_s;
    outlook.samples_per_s = (double)request->global_batch / step_s;
    gt_add_cost(base, NAN, &outlook);
    add_standing(standings, &outlook);
    if (gt_has_open_spares(base)) {
        while (outlook.job.waiting_for_repairs_s > 1e-3 * outlook.job.time_s) {
            int64_t spares = (int64_t)outlook.job.spares;
            gt_set_spares(base, spares + 1 + spares / 32, &outlook);
            add_standing(standings, &outlook);
        }
        gt_goal goal = gt_goal_of(&request->settings);
        gt_set_spares(base, gt_spares_for(&goal, base, &outlook), &outlook);
    }
    json_object_update_new(
        found, json_pack("{so so}", "outlook", gt_result_json(&outlook), "standings", standings));
}

/* Adds the outlook of a step on these of the listed nodes. */
static gt_status add_outlook_on(const gt_plan_request *request, const gt_scenario *base,
                                const json_t *ranges, double step_s, json_t *taken,
                                gt_error *error) {
    gt_scenario part = *base;
    gt_node_range *chosen = calloc(json_array_size(ranges), sizeof *chosen);
    if (!chosen)
        return GT_FAIL_MEMORY(error);
    for (size_t i = 0; i < json_array_size(ranges); i++)
        chosen[i] = gt_range_at(ranges, i);
    gt_status status = gt_select_nodes(gt_listed_cluster(base), chosen,
                                       (int)json_array_size(ranges), &part.cluster, error);
    if (status == GT_OK)
        gt_add_outlook(request, &part, step_s, taken);
    gt_cluster_free(&part.cluster);
    free(chosen);
    return status;
}

gt_status gt_name_nodes(const gt_plan_request *request, const json_t *cluster,
                        const gt_scenario *base, json_t *candidates, gt_error *error) {
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *candidate = json_array_get(candidates, i),
               *ranges = gt_field_at(candidate, "ranges"),
               *taken = gt_taken_nodes(request, cluster, gt_listed_cluster(base), ranges);
        json_object_set_new(candidate, "taken", taken);
        size_t like = 0;
        while (!json_equal(gt_field_at(json_array_get(candidates, like), "taken.used"),
                           gt_field_at(taken, "used")))
            like++;
        if (like < i)
            json_object_update_missing(taken,
                                       gt_field_at(json_array_get(candidates, like), "taken"));
        else
            GT_TRY(add_outlook_on(request, base, ranges, gt_field(candidate, "estimate_s"), taken,
                                  error));
    }
    return GT_OK;
}
