/* Plans the job again with each site as an island of DiLoCo, and with ever harsher outer steps for
 * as long as the job waits for them. */
#include "search/plan_across.h"

#include "base/units.h"
#include "record/fields.h"
#include "search/goal.h"
#include "search/plan_offers.h"

#include <math.h>

/* A harsher outer step must save this share of the time. */
static const double WORTH_THE_RISK = 0.02;

/* From the mildest on. Only the first can have a published cost. */
static const struct outer_step {
    int local_steps, fragments, delay;
    const char *compressor;
} OUTER_STEPS[] = {{30, 1, 0, "none"}, {30, 8, 3, "none"}, {100, 8, 5, "fp8"}, {500, 8, 5, "fp4"}};

/* With the compute that makes up a published loss. */
static gt_standing standing_of(const json_t *plan) {
    return gt_standing_times(gt_standing_of(json_object_get(plan, "result")),
                             fmax(1, gt_field(plan, "convergence.compute_factor")));
}

/* Its plans' "set" has the outer step too. NULL if there is none. */
static json_t *plan_islands(const gt_planning *planning, const struct outer_step *step) {
    json_t *set =
               json_pack("{ss ss sf sf si si si}", "strategy.kind", "local-sgd", "strategy.island",
                         "site", "strategy.outer_learning_rate", 0.7, "strategy.outer_momentum",
                         0.9, "strategy.local_steps", step->local_steps, "strategy.fragments",
                         step->fragments, "strategy.delay", step->delay),
           *sets = json_array();
    if (!gt_yaml_get(planning->request->yaml.root, "compressor"))
        json_object_set_new(set, "compressor.kind", json_string(step->compressor));
    gt_append_sets(sets, set);
    json_t *document = gt_plan_again(planning, sets), *plans = gt_field_at(document, "plans");
    for (size_t i = 0; i < json_array_size(plans); i++)
        json_object_update(gt_field_at(json_array_get(plans, i), "set"), set);
    json_object_del(document, "outer_steps");
    json_decref(set);
    json_decref(sets);
    return document;
}

static const json_t *winner_of(const json_t *document) {
    return json_array_get(gt_field_at(document, "plans"), 0);
}

/* NULL if none is allowed. */
static json_t *plan_mildest(const gt_planning *planning) {
    bool takes_any = planning->request->settings.convergence == GT_ANY_COST;
    json_t *best = NULL;
    for (size_t i = 0; i < (takes_any ? sizeof OUTER_STEPS / sizeof *OUTER_STEPS : 1); i++) {
        json_t *next = plan_islands(planning, &OUTER_STEPS[i]);
        const json_t *result = gt_field_at(winner_of(next), "result");
        double to_beat_s = (1 - WORTH_THE_RISK) * standing_of(winner_of(best)).time_s;
        bool is_allowed = takes_any || gt_field(winner_of(next), "convergence.compute_factor") > 0;
        bool is_better = result && is_allowed && standing_of(winner_of(next)).time_s < to_beat_s;
        bool waits =
            gt_field(result, "parts_s.dp") > WORTH_THE_RISK * gt_field(result, "step_time_s.mean");
        json_decref(is_better ? best : next);
        best = is_better ? next : best;
        if (!waits)
            break;
    }
    return best;
}

static json_t *weigh(const json_t *exact, const json_t *joined, bool wins) {
    const char *note = gt_field_text(joined, "convergence.note");
    double exact_s = standing_of(exact).time_s, joined_s = standing_of(joined).time_s;
    if (!joined)
        return json_string(
            "No local steps across the sites have a cost that plan.convergence allows.");
    if (!wins)
        return json_sprintf(
            "Local steps across the sites would do no better: they take %s to the same loss.",
            gt_show_time(joined_s).text);
    return json_sprintf(
        "This joins the sites by local steps, whose cost in convergence is %s. %s%s.", note,
        exact ? "The best plan without that cost takes " : "No other plan fits",
        exact ? gt_show_time(exact_s).text : "");
}

void gt_plan_across_sites(const gt_planning *planning, json_t **document) {
    const gt_plan_request *request = planning->request;
    const json_t *exact = winner_of(*document);
    if (!gt_has_sites(request) || request->settings.offers ||
        gt_yaml_get(gt_yaml_get(request->yaml.root, "strategy"), "kind"))
        return;
    if (request->settings.convergence == GT_NO_COST) {
        if (json_array_size(gt_field_at(exact, "used")) == 1)
            json_object_set_new(*document, "across_sites",
                                json_string("Local steps could join the sites, at a cost in "
                                            "convergence; plan.convergence allows that."));
        return;
    }
    json_t *other = plan_mildest(planning);
    const json_t *joined = winner_of(other);
    gt_goal goal = gt_goal_of(&request->settings);
    bool wins = joined && (!exact || gt_beats(&goal, standing_of(joined), standing_of(exact)));
    json_object_set_new(wins ? other : *document, "across_sites", weigh(exact, joined, wins));
    json_decref(wins ? *document : other);
    *document = wins ? other : *document;
}
