/* Searches each cluster's layouts in closed form, and simulates each offer's favourite in full.
 * Then it goes on simulating candidates for as long as one of them could still win. */
#include "planner/plan.h"

#include "export/export.h"
#include "planner/convergence.h"
#include "planner/farm.h"
#include "planner/layouts.h"
#include "planner/outer_choices.h"
#include "planner/plan_ranking.h"
#include "record/fields.h"
#include "runtime/cost.h"
#include "scenario/load.h"
#include "sim/sim.h"

#include <math.h>
#include <string.h>

/* Simulations after each offer's first, and those that are started together. The second is fixed,
 * so that the answer does not depend on the machine. */
enum { MOST_FINALISTS = 24, MOST_TRIES = 400, BATCH = 4, RUNNERS_UP = 4 };
/* A candidate is simulated if it would win by this much, were its estimate this much too high. */
static const double WORTHWHILE = 0.005, DOUBT = 0.015;
/* The closed form is rougher where a GPU or a link is slow, since the rest then have time to spare,
 * and for a step of few micro-batches, which is mostly its start and its end. */
static const double DOUBT_WITH_EVENTS = 0.1, DOUBT_OF_SHORT_STEPS = 0.04, FEW_MICRO_BATCHES = 32;

typedef struct contest {
    const gt_planning *planning;
    const gt_plan_request *request;
    json_t *clusters; /* the request's, each with what its search found */
    json_t *batch;    /* [[cluster, candidate]] being simulated */
    json_t *plans;
    json_t *first_failure;
    int64_t done;
} contest;

static void count_task(contest *c) {
    if (c->planning->progress)
        c->planning->progress(c->planning->context, ++c->done);
}

static gt_status search_cluster(void *context, size_t task, json_t **result, gt_error *error) {
    const contest *c = context;
    gt_scenario *base;
    GT_TRY(gt_plan_load_base(c->request, json_object_get(json_array_get(c->clusters, task), "set"),
                             &base, error));
    gt_status status = gt_search_layouts(c->request, base, result, error);
    double step_s =
        status == GT_OK
            ? gt_field(json_array_get(json_object_get(*result, "candidates"), 0), "estimate_s")
            : NAN;
    if (!isnan(step_s)) { /* as much of a result as its standing needs */
        json_t *outlook =
            json_pack("{sf s{sf} s[]}", "samples_per_s", (double)c->request->global_batch / step_s,
                      "step_time_s", "mean", step_s, "warnings");
        gt_add_cost(base, NAN, outlook);
        json_object_set_new(*result, "outlook", outlook);
    }
    gt_scenario_destroy(base);
    return status;
}

static void note_failure(contest *c, json_t *outcome) {
    if (!c->first_failure && json_object_get(outcome, "error"))
        c->first_failure = json_incref(json_object_get(outcome, "error"));
}

static gt_status cluster_searched(void *context, size_t task, json_t *outcome, gt_error *error) {
    contest *c = context;
    count_task(c);
    note_failure(c, outcome);
    json_object_update(json_array_get(c->clusters, task), json_object_get(outcome, "result"));
    return gt_field(outcome, "status") == GT_ERR_INPUT ? GT_OK : gt_outcome_status(outcome, error);
}

static json_t *whole_set(const contest *c, size_t task) {
    json_t *entry = json_array_get(c->batch, task),
           *set = json_copy(json_object_get(json_array_get(entry, 0), "set"));
    json_object_update(set, json_object_get(json_array_get(entry, 1), "set"));
    json_object_update(set, c->request->common_set);
    return set;
}

static json_t *frameworks_for(const gt_scenario *scenario) {
    json_t *names = json_array();
    gt_error ignored;
    for (gt_framework framework = GT_TORCHTITAN; framework < GT_FRAMEWORK_COUNT; framework++)
        if (gt_check_export(scenario, framework, &ignored) == GT_OK)
            json_array_append_new(names, json_string(gt_exporter_of(framework)->name));
    return names;
}

/* Gives an empty object for a layout that does not fit. */
static gt_status simulate_if_it_fits(const gt_scenario *scenario, double headroom, json_t **plan,
                                     gt_error *error) {
    json_t *result;
    GT_TRY(gt_simulate(scenario, &(gt_sim_options){.only_if_it_fits = true, .headroom = headroom},
                       &result, error));
    *plan = result ? json_pack("{so so so so}", "result", result, "gpu",
                               gt_json_text(scenario->cluster.groups->gpu.name), "frameworks",
                               frameworks_for(scenario), "convergence",
                               gt_convergence_of(scenario, false))
                   : json_object();
    gt_drop_unknown_cost_warning(result, json_object_get(*plan, "convergence"));
    return GT_OK;
}

static gt_status simulate_candidate(void *context, size_t task, json_t **result, gt_error *error) {
    const contest *c = context;
    gt_scenario *scenario;
    json_t *set = whole_set(c, task);
    gt_status status = gt_plan_load(c->request, set, &scenario, error);
    if (status == GT_OK)
        status = simulate_if_it_fits(scenario, c->request->settings.headroom, result, error);
    gt_scenario_destroy(scenario);
    json_decref(set);
    return status;
}

static gt_status candidate_simulated(void *context, size_t task, json_t *outcome, gt_error *error) {
    contest *c = context;
    json_t *entry = json_array_get(c->batch, task), *cluster = json_array_get(entry, 0),
           *candidate = json_array_get(entry, 1);
    json_t *found = json_object_get(outcome, "result");
    count_task(c);
    note_failure(c, outcome);
    if (!json_object_get(found, "result"))
        return gt_field(outcome, "status") == GT_ERR_MEMORY ? gt_outcome_status(outcome, error)
                                                            : GT_OK;
    json_t *plan =
        json_pack("{so sO* sO*}", "set", whole_set(c, task), "offer",
                  json_object_get(cluster, "offer"), "nodes", json_object_get(cluster, "nodes"));
    json_object_update(plan, found);
    json_array_append_new(c->plans, plan);
    json_object_set(candidate, "plan", plan);
    return GT_OK;
}

static void enter(contest *c, json_t *cluster, json_t *candidate) {
    json_object_set_new(candidate, "tried", json_true());
    json_array_append_new(c->batch, json_pack("[OO]", cluster, candidate));
}

static gt_status run_batch(contest *c, gt_error *error) {
    gt_farm farm = {.jobs = c->planning->jobs,
                    .context = c,
                    .run = simulate_candidate,
                    .done = candidate_simulated};
    gt_status status = gt_farm_run(&farm, json_array_size(c->batch), error);
    json_array_clear(c->batch);
    return status;
}

/* A candidate's standing if its step took this share of its estimate. */
static gt_standing standing_of(const json_t *cluster, const json_t *candidate, double share) {
    const json_t *outlook = json_object_get(cluster, "outlook");
    gt_standing standing = gt_standing_of(outlook);
    double scale =
        share * gt_field(candidate, "estimate_s") / gt_field(outlook, "step_time_s.mean");
    return (gt_standing){.time_s = standing.time_s * scale, .cost = standing.cost * scale};
}

/* The standing that a candidate would have at best: its estimate is taken to be as much too high as
 * any has been on its cluster, and a little more. */
static gt_standing hope_of(const contest *c, const json_t *cluster, const json_t *candidate) {
    const json_t *candidates = json_object_get(cluster, "candidates");
    double ratio = 1;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *tried = json_array_get(candidates, i);
        ratio = fmin(ratio, gt_field(tried, "plan.result.step_time_s.mean") /
                                gt_field(tried, "estimate_s"));
    }
    const gt_yaml_node *events = gt_yaml_get(c->request->yaml.root, "events");
    double doubt = events && events->count > 0 ? DOUBT_WITH_EVENTS
                   : gt_field(candidate, "micro_batches") <= FEW_MICRO_BATCHES
                       ? DOUBT_OF_SHORT_STEPS
                       : DOUBT;
    return standing_of(cluster, candidate, ratio * (1 - doubt));
}

static json_t *first_untried(const json_t *candidates) {
    for (size_t i = 0; i < json_array_size(candidates); i++)
        if (!json_object_get(json_array_get(candidates, i), "tried"))
            return json_array_get(candidates, i);
    return NULL;
}

/* The closed form can flatter one schedule, whose variants would then take every place. So each try
 * of a schedule counts against its other candidates. */
static json_t *most_novel(const json_t *candidates) {
    int tries[GT_ZB_V + 1] = {0};
    for (size_t i = 0; i < json_array_size(candidates); i++)
        tries[(int)gt_field(json_array_get(candidates, i), "schedule")] +=
            json_object_get(json_array_get(candidates, i), "tried") != NULL;
    json_t *best = NULL;
    double least_s = INFINITY;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *candidate = json_array_get(candidates, i);
        double seconds = gt_field(candidate, "estimate_s") *
                         (1 + DOUBT * tries[(int)gt_field(candidate, "schedule")]);
        if (!json_object_get(candidate, "tried") && seconds < least_s) {
            least_s = seconds;
            best = candidate;
        }
    }
    return best;
}

static bool has_plan_of(const contest *c, const json_t *cluster) {
    for (size_t i = 0; i < json_array_size(c->plans); i++)
        if (strcmp(gt_field_text(json_array_get(c->plans, i), "offer"),
                   gt_field_text(cluster, "offer")) == 0)
            return true;
    for (size_t i = 0; i < json_array_size(c->batch); i++)
        if (strcmp(gt_field_text(json_array_get(json_array_get(c->batch, i), 0), "offer"),
                   gt_field_text(cluster, "offer")) == 0)
            return true;
    return false;
}

/* Enters the best hope of beating the leader, or else the best estimate of an offer that has no
 * plan yet. That one speaks for its offer, so it should not be one that only might be in time. */
static bool enter_challenger(contest *c, bool of_new_offer) {
    const gt_plan_settings *settings = &c->request->settings;
    gt_standing bar = gt_standing_of(json_object_get(json_array_get(c->plans, 0), "result"));
    bar =
        (gt_standing){.time_s = bar.time_s * (1 - WORTHWHILE), .cost = bar.cost * (1 - WORTHWHILE)};
    const gt_standing leader = bar;
    json_t *chosen = NULL, *its_cluster = NULL;
    for (size_t i = 0; i < json_array_size(c->clusters); i++) {
        json_t *cluster = json_array_get(c->clusters, i),
               *next = first_untried(json_object_get(cluster, "candidates"));
        if (!next || (of_new_offer ? has_plan_of(c, cluster) : json_array_size(c->plans) == 0))
            continue;
        gt_standing hope = of_new_offer ? standing_of(cluster, next, 1) : hope_of(c, cluster, next);
        if ((of_new_offer && !chosen) || gt_beats(settings, hope, bar)) {
            bar = hope;
            chosen = next;
            its_cluster = cluster;
        }
    }
    if (!chosen)
        return false;
    json_t *novel = most_novel(json_object_get(its_cluster, "candidates"));
    bool could_win = !of_new_offer && gt_beats(settings, hope_of(c, its_cluster, novel), leader);
    enter(c, its_cluster, could_win ? novel : chosen);
    return true;
}

static bool has_leader(const contest *c, const json_t *candidates) {
    for (size_t i = 0; i < json_array_size(candidates); i++)
        if (json_object_get(json_array_get(candidates, i), "plan") == json_array_get(c->plans, 0))
            return true;
    return false;
}

/* Enters the best of other families on the leader's cluster, to show why those lose. */
static void enter_runners_up(contest *c) {
    for (size_t i = 0; json_array_size(c->plans) > 0 && i < json_array_size(c->clusters); i++) {
        json_t *cluster = json_array_get(c->clusters, i),
               *candidates = json_object_get(cluster, "candidates"), *shown = json_object();
        bool leads = has_leader(c, candidates);
        for (int pass = 0; leads && pass < 2; pass++) {
            for (size_t k = 0;
                 k < json_array_size(candidates) && json_object_size(shown) <= RUNNERS_UP; k++) {
                json_t *candidate = json_array_get(candidates, k);
                const char *family = gt_field_text(candidate, "family");
                if (json_object_get(shown, family) ||
                    (pass == 0 ? !json_object_get(candidate, "plan")
                               : !!json_object_get(candidate, "tried")))
                    continue;
                json_object_set_new(shown, family, json_true());
                if (pass == 1)
                    enter(c, cluster, candidate);
            }
        }
        json_decref(shown);
    }
}

static gt_status hold_contest(contest *c, gt_error *error) {
    gt_farm searches = {
        .jobs = c->planning->jobs, .context = c, .run = search_cluster, .done = cluster_searched};
    GT_TRY(gt_farm_run(&searches, json_array_size(c->clusters), error));
    size_t most = (size_t)(c->request->settings.offers ? c->request->settings.offers->count : 1) +
                  MOST_FINALISTS;
    for (size_t tries = 0; tries < MOST_TRIES; tries += BATCH) {
        while (enter_challenger(c, true))
            continue;
        while (json_array_size(c->batch) < BATCH && json_array_size(c->plans) < most &&
               enter_challenger(c, false))
            continue;
        if (json_array_size(c->batch) == 0)
            enter_runners_up(c);
        if (json_array_size(c->batch) == 0)
            break;
        GT_TRY(run_batch(c, error));
        gt_rank_plans(&c->request->settings, c->plans);
    }
    return GT_OK;
}

gt_status gt_find_plans(const gt_planning *planning, json_t **document, gt_error *error) {
    const gt_plan_request *request = planning->request;
    contest c = {.planning = planning,
                 .request = request,
                 .clusters = json_deep_copy(request->clusters),
                 .batch = json_array(),
                 .plans = json_array()};
    gt_status status = hold_contest(&c, error);
    if (status == GT_OK && json_array_size(c.plans) == 0 && c.first_failure)
        status = GT_FAIL(error, GT_ERR_INPUT, "no layout could be simulated: %s",
                         json_string_value(c.first_failure));
    if (status == GT_OK)
        *document = gt_plan_document(request, c.clusters, c.plans);
    if (status == GT_OK && request->has_outer_steps && json_array_size(c.plans) > 0) {
        json_t *ranked = NULL;
        status = gt_compare_outer_steps(request, json_array_get(c.plans, 0), planning->jobs,
                                        &ranked, error);
        json_object_set_new(*document, "outer_steps", ranked);
    }
    json_decref(c.clusters);
    json_decref(c.batch);
    json_decref(c.plans);
    json_decref(c.first_failure);
    return status;
}
