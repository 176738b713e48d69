/* Tries the winner in other frameworks, or the whole search in none. */
#include "search/plan_frameworks.h"

#include "frameworks/rules.h"
#include "record/fields.h"
#include "search/goal.h"
#include "search/trials.h"

#include <math.h>

static gt_status check_launch(void *context, json_t *trial, gt_scenario *scenario,
                              gt_error *error) {
    (void)context;
    return gt_check_launch(scenario, (gt_framework)gt_field(trial, "framework"), error);
}

gt_status gt_compare_frameworks(const gt_plan_request *request, int jobs, json_t *winner,
                                gt_error *error) {
    json_t *names = json_object_get(winner, "frameworks"), *times = json_object(),
           *others = json_array();
    json_object_set_new(winner, "framework_times_s", times);
    if (json_array_size(names) > 0)
        json_object_set_new(
            times, json_string_value(json_array_get(names, 0)),
            gt_json_number(gt_standing_of(json_object_get(winner, "result")).time_s));
    for (gt_framework framework = GT_TORCHTITAN; framework < GT_FRAMEWORK_COUNT; framework++) {
        if (framework == (gt_framework)gt_field(winner, "framework"))
            continue;
        json_t *sets = gt_plan_sets(request, json_object_get(winner, "set"));
        gt_add_set(sets, "workload.stack=%s", gt_framework_name(framework));
        json_array_append_new(others, json_pack("{so si}", "sets", sets, "framework", framework));
    }
    gt_trials trials = gt_plan_trials(request, jobs);
    trials.prepare = check_launch;
    gt_status status = gt_trials_run(&trials, others, error);
    for (size_t i = 0; i < json_array_size(others); i++) {
        const json_t *other = json_array_get(others, i);
        const char *name = gt_framework_name((gt_framework)gt_field(other, "framework"));
        double time_s = gt_standing_of(json_object_get(other, "result")).time_s;
        if (isinf(time_s))
            continue;
        json_array_append_new(names, json_string(name));
        json_object_set_new(times, name, json_real(time_s));
    }
    json_decref(others);
    return status;
}

bool gt_leave_frameworks(const gt_plan_request *request, json_t *clusters) {
    if (request->settings.framework != GT_NO_FRAMEWORK ||
        gt_yaml_get(gt_yaml_get(request->yaml.root, "workload"), "stack"))
        return false;
    for (size_t i = 0; i < json_array_size(clusters); i++)
        if (gt_field(json_array_get(clusters, i), "considered") > 0 &&
            !json_object_get(json_array_get(clusters, i), "only_shares"))
            return false;
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        json_t *cluster = json_array_get(clusters, i);
        json_object_del(json_object_get(cluster, "set"), "workload.stack");
        json_object_del(cluster, "only_shares");
        json_object_update_new(
            cluster, json_pack("{si sb}", "framework", GT_NO_FRAMEWORK, "launches", false));
        for (size_t k = 0; k < i; k++)
            if (json_equal(gt_field_at(json_array_get(clusters, k), "set"),
                           gt_field_at(cluster, "set"))) {
                json_array_remove(clusters, i--);
                break;
            }
    }
    return true;
}
