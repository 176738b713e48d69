/* Finds the best layout of each offer's round counts, and of the whole fleet, in closed form, and
 * simulates the promising ones. Their times bound a second search, of every count and every set of
 * members, whose candidates are simulated while they could win. The leaders may then move single
 * layers. A third search finds what the winner would be with a member more or less, and a fourth
 * finds runners-up on its nodes. */
#include "search/plan.h"

#include "frameworks/rules.h"
#include "record/fields.h"
#include "scenario/load.h"
#include "search/convergence.h"
#include "search/layouts.h"
#include "search/outer_choices.h"
#include "search/plan_answer.h"
#include "search/plan_clusters.h"
#include "search/plan_frameworks.h"
#include "search/plan_members.h"
#include "search/plan_moves.h"
#include "search/plan_outlook.h"
#include "search/plan_worth.h"

#include <math.h>
#include <string.h>

enum { MOST_BATCHES = 100 };
/* A member that makes the step longer than this, times the winner's, is not looked into. */
static const double HOPELESS = 1.25;
/* A first search, or one for comparison, looks only for layouts that beat its best by this. */
static const double GOOD_ENOUGH = 0.99;

typedef enum stage { FAVOURITES, CHALLENGERS, MOVES, COMPARISONS, RUNNERS_UP } stage;

typedef struct planner {
    const gt_planning *planning;
    const gt_plan_request *request;
    gt_contest contest;
    stage stage;
    json_t *tasks; /* each a list of one offer's clusters for one framework */
    int64_t done;
} planner;

static void count_task(planner *p) {
    if (p->planning->progress)
        p->planning->progress(p->planning->context, ++p->done);
}

/* A cluster remembers the first error of its tasks. */
static void note_error(json_t *cluster, const json_t *outcome) {
    if (!json_object_get(cluster, "error"))
        json_object_set(cluster, "error", json_object_get(outcome, "error"));
}

/* Sets the search's ceilings for its base. False if the round counts show that no layout is so
 * fast. */
static bool set_ceilings(const planner *p, const json_t *cluster, gt_layout_search *search) {
    bool has_estimate = json_object_get(cluster, "outlook");
    double least_s = has_estimate
                         ? gt_field(cluster, "outlook.step_time_s.mean")
                         : gt_least_gpu_s(&p->contest, cluster) / search->base->cluster.ranks;
    if (isnan(least_s))
        return true;
    json_t *outlook = json_object();
    gt_add_outlook(p->request, search->base, least_s, outlook);
    gt_bars bars = gt_bars_for(&p->contest, cluster);
    memset(search->ceilings_s, 0, sizeof search->ceilings_s);
    gt_raise_ceilings_of(&bars, outlook, search->ceilings_s);
    json_decref(outlook);
    return least_s <= search->ceilings_s[has_estimate ? GT_SHORT_SPLIT_STEP : GT_SHORT_STEP];
}

/* Rules most counts of an offer out without loading them: they are taken as a part of its largest
 * cluster, which never waits for a repair. */
static bool might_win(const planner *p, const json_t *cluster, const gt_scenario *largest) {
    gt_scenario part = *largest;
    gt_node_group group = *largest->cluster.groups;
    group.count = (int64_t)gt_field(cluster, "nodes");
    part.cluster.groups = &group;
    part.cluster.nodes = part.cluster.all_nodes = (int)group.count;
    part.cluster.ranks = (int)(group.count * group.gpus);
    part.budget.repair_s = 0;
    part.budget.spares = 0;
    return set_ceilings(p, cluster, &(gt_layout_search){.base = &part});
}

/* The first search of a fleet finds a leader anywhere in it. Later ones keep to their members. */
static int least_members(const planner *p, const json_t *cluster) {
    return p->stage > FAVOURITES ? __builtin_popcount((unsigned)gt_field(cluster, "members"))
           : p->request->settings.offers ? 2
                                         : 1;
}

static gt_status search_fleet(const planner *p, const json_t *cluster, gt_layout_search *search,
                              json_t **found, gt_error *error) {
    const json_t *winner = json_array_get(p->contest.plans, 0);
    gt_node_rules rules = gt_node_rules_of(p->request, cluster, least_members(p, cluster));
    search->node_rules = &rules;
    if (p->stage == CHALLENGERS)
        search->bars = gt_bars_for(&p->contest, cluster);
    for (gt_roughness r = 0; p->stage == COMPARISONS && r < GT_ROUGHNESSES; r++)
        if (gt_field(cluster, "members") > gt_field(winner, "members"))
            search->ceilings_s[r] = HOPELESS * gt_field(winner, "result.step_time_s.mean");
    gt_status status = gt_search_layouts(search, found, error);
    search->node_rules = NULL;
    GT_TRY(status);
    return gt_name_nodes(p->request, cluster, search->base, json_object_get(*found, "candidates"),
                         error);
}

/* On all the nodes of the base, which are those of `nodes`. */
static gt_status search_nodes(const planner *p, const json_t *cluster, const json_t *nodes,
                              gt_layout_search *search, json_t **found, gt_error *error) {
    if (p->stage == CHALLENGERS && !set_ceilings(p, cluster, search))
        return GT_OK;
    GT_TRY(gt_search_layouts(search, found, error));
    json_t *candidates = json_object_get(*found, "candidates");
    for (size_t i = 0; nodes != cluster && i < json_array_size(candidates); i++)
        json_object_set(json_array_get(candidates, i), "taken", (json_t *)nodes);
    if (!json_object_get(nodes, "outlook"))
        gt_add_outlook(p->request, search->base,
                       gt_field(json_array_get(candidates, 0), "estimate_s"), *found);
    return GT_OK;
}

static gt_status search_cluster(const planner *p, const json_t *cluster, gt_known_layers *known,
                                json_t **found, gt_error *error) {
    const json_t *nodes =
        gt_nodes_of(cluster, p->stage == RUNNERS_UP ? gt_leader_in(&p->contest, cluster) : NULL);
    gt_scenario *base;
    GT_TRY(gt_plan_load_base(p->request, json_object_get(nodes, "set"), &base, error));
    gt_layout_search search = {
        .request = p->request,
        .base = base,
        .framework = (gt_framework)gt_field(cluster, "framework"),
        .known = known,
        .ceilings_s = {INFINITY, INFINITY, INFINITY},
        .kept = p->stage == FAVOURITES || p->stage == COMPARISONS ? GOOD_ENOUGH : GT_NEAR_BEST,
        .widest = (int64_t)fmax(0, gt_field(cluster, "widest")),
        .one_a_family = p->stage == RUNNERS_UP,
        .only_shares = json_object_get(cluster, "only_shares")};
    gt_status status = json_object_get(nodes, "member_of")
                           ? search_fleet(p, cluster, &search, found, error)
                           : search_nodes(p, cluster, nodes, &search, found, error);
    gt_scenario_destroy(base);
    return status;
}

/* Gives what was found on each cluster, or its "error". */
static gt_status search_offer(void *context, size_t task, json_t **all, gt_error *error) {
    const planner *p = context;
    const json_t *clusters = json_array_get(p->tasks, task);
    gt_known_layers known = {0};
    gt_status status = GT_OK;
    gt_scenario *largest = NULL;
    size_t count = json_array_size(clusters);
    /* Its own turn reports a failure. */
    if (p->stage == CHALLENGERS && count > 1 &&
        !gt_field_at(json_array_get(clusters, 0), "member_of"))
        gt_plan_load_base(p->request, gt_field_at(json_array_get(clusters, count - 1), "set"),
                          &largest, &(gt_error){0});
    *all = json_array();
    for (size_t i = 0; status == GT_OK && i < count; i++) {
        json_t *found = NULL;
        if (!largest || might_win(p, json_array_get(clusters, i), largest))
            status = search_cluster(p, json_array_get(clusters, i), &known, &found, error);
        if (status == GT_ERR_INPUT) {
            json_decref(found);
            found = gt_failed_outcome(error);
            status = GT_OK;
        }
        json_array_append_new(*all, found ? found : json_object());
    }
    gt_scenario_destroy(largest);
    gt_known_layers_free(&known);
    return status;
}

static bool are_the_same(const json_t *cluster, const json_t *a, const json_t *b) {
    return json_equal(gt_field_at(a, "set"), gt_field_at(b, "set")) &&
           json_equal(gt_field_at(gt_nodes_of(cluster, a), "set"),
                      gt_field_at(gt_nodes_of(cluster, b), "set"));
}

/* A candidate that an earlier search found too keeps what is known of it. */
static void add_findings(json_t *cluster, json_t *found) {
    json_t *before = json_object_get(cluster, "candidates"),
           *now = json_object_get(found, "candidates");
    for (size_t i = 0; now && i < json_array_size(before); i++) {
        json_t *earlier = json_array_get(before, i);
        size_t place = 0;
        while (place < json_array_size(now) &&
               !are_the_same(cluster, json_array_get(now, place), earlier))
            place++;
        if (json_array_set(now, place, earlier) != 0)
            json_array_append(now, earlier);
    }
    double considered = fmax(gt_field(cluster, "considered"), gt_field(found, "considered"));
    note_error(cluster, found);
    json_object_update(cluster, found);
    json_object_set_new(cluster, "considered", gt_json_number(considered));
}

static gt_status offer_searched(void *context, size_t task, json_t *outcome, gt_error *error) {
    planner *p = context;
    const json_t *clusters = json_array_get(p->tasks, task);
    count_task(p);
    GT_TRY(gt_outcome_status(outcome, error));
    for (size_t i = 0; i < json_array_size(clusters); i++)
        add_findings(json_array_get(clusters, i),
                     json_array_get(gt_field_at(outcome, "result"), i));
    return GT_OK;
}

static bool is_searched(const planner *p, const json_t *cluster) {
    switch (p->stage) {
    case FAVOURITES:
        return json_is_true(json_object_get(cluster, "round"));
    case MOVES:
        return false;
    case COMPARISONS:
        return json_object_get(cluster, "wanted");
    case RUNNERS_UP:
        return gt_leader_in(&p->contest, cluster);
    default:
        return true;
    }
}

/* Whether what a search of one learns of the layers is of use to the other's. */
static bool share_layers(const json_t *a, const json_t *b) {
    return json_object_get(a, "member_of") && json_object_get(b, "member_of")
               ? json_equal(json_object_get(a, "framework"), json_object_get(b, "framework"))
               : gt_same_line(a, b);
}

static gt_status search_clusters(planner *p, gt_error *error) {
    json_t *line = NULL;
    json_array_clear(p->tasks);
    if (p->stage == COMPARISONS)
        gt_want_comparisons(&p->contest);
    for (size_t i = 0; i < json_array_size(p->contest.clusters); i++) {
        json_t *cluster = json_array_get(p->contest.clusters, i);
        if (!is_searched(p, cluster))
            continue;
        if (!line || !share_layers(json_array_get(line, 0), cluster))
            json_array_append_new(p->tasks, line = json_array());
        json_array_append(line, cluster);
    }
    return gt_farm_run(
        &(gt_farm){
            .jobs = p->planning->jobs, .context = p, .run = search_offer, .done = offer_searched},
        json_array_size(p->tasks), error);
}

/* So that a simulation does not search for the cheapest spares, which may not be the best. */
static gt_status put_off_spares(void *context, json_t *trial, gt_scenario *scenario,
                                gt_error *error) {
    (void)context, (void)error;
    if (gt_has_open_spares(scenario)) {
        json_object_set_new(trial, "spares", json_true());
        scenario->budget.spares = 0;
    }
    return GT_OK;
}

/* Gives an array of plans that differ in their spares alone. */
static json_t *describe_plans(void *context, const json_t *trial, const gt_scenario *scenario,
                              gt_result *result) {
    const gt_plan_settings *settings = &((const planner *)context)->request->settings;
    const gt_goal goals[] = {gt_goal_of(settings), gt_safe_goal(settings)};
    bool chooses_spares = json_object_get(trial, "spares");
    json_t *plans = json_array(), *convergence = gt_convergence_of(scenario, false);
    gt_drop_unknown_cost_warning(result->notes, convergence);
    for (int i = 0; i < (chooses_spares && settings->deadline_s > 0 ? 2 : 1); i++) {
        json_t *set = json_copy(json_object_get(trial, "set"));
        if (chooses_spares) {
            gt_set_spares(scenario, gt_spares_for(&goals[i], scenario, result), result);
            json_object_set_new(set, "job.spares", json_integer((json_int_t)result->job.spares));
        }
        json_t *plan =
            json_pack("{so so so sO}", "set", set, "result", gt_result_json(result), "gpu",
                      gt_json_text(scenario->cluster.groups->gpu.name), "convergence", convergence);
        gt_standing standing = gt_standing_for(&goals[i], json_object_get(plan, "result"));
        if (i == 0 ||
            (gt_excess(&goals[i], standing) == 1 && !json_equal(plan, json_array_get(plans, 0))))
            json_array_append(plans, plan);
        json_decref(plan);
    }
    json_decref(convergence);
    return plans;
}

static gt_status count_trial(void *context, size_t index, json_t *trial, gt_error *error) {
    (void)index;
    count_task(context);
    return gt_field(trial, "status") == GT_ERR_MEMORY ? gt_outcome_status(trial, error) : GT_OK;
}

/* Two sets of members can come upon one plan. */
static bool has_plan(const json_t *plans, const json_t *plan) {
    for (size_t i = 0; i < json_array_size(plans); i++)
        if (json_equal(gt_field_at(json_array_get(plans, i), "set"), gt_field_at(plan, "set")))
            return true;
    return false;
}

static void add_plans(gt_contest *contest, const json_t *trial) {
    json_t *cluster = json_object_get(trial, "cluster"),
           *candidate = json_object_get(trial, "candidate"),
           *plans = json_object_get(trial, "result"), *nodes = gt_nodes_of(cluster, candidate);
    const char *name = gt_framework_name((gt_framework)gt_field(cluster, "framework"));
    bool launches = json_is_true(json_object_get(cluster, "launches"));
    note_error(cluster, trial);
    for (size_t i = json_array_size(plans); i-- > 0;) {
        json_t *plan = json_array_get(plans, i);
        json_object_update_new(plan, json_pack("{sO* sO* sO* sO sO so}", "offer",
                                               json_object_get(nodes, "offer"), "nodes",
                                               json_object_get(nodes, "nodes"), "used",
                                               json_object_get(nodes, "used"), "members",
                                               json_object_get(nodes, "members"), "framework",
                                               json_object_get(cluster, "framework"), "frameworks",
                                               launches ? json_pack("[s]", name) : json_array()));
        if (!has_plan(contest->plans, plan))
            json_array_append(contest->plans, plan);
        json_object_set(candidate, "plan", plan);
    }
}

static gt_status hold_contest(planner *p, gt_error *error) {
    gt_contest *c = &p->contest;
    gt_goal goal = gt_goal_of(&p->request->settings);
    gt_trials trials = gt_plan_trials(p->request, p->planning->jobs);
    trials.context = p;
    trials.prepare = put_off_spares;
    trials.describe = describe_plans;
    trials.heard = count_trial;
    for (int batches = 0; batches < MOST_BATCHES; batches++) {
        json_array_clear(c->batch);
        if (p->stage == RUNNERS_UP) {
            gt_enter_runners_up(c);
        } else if (p->stage == MOVES) {
            gt_enter_moves(c);
        } else if (p->stage == COMPARISONS) {
            gt_enter_wanted(c);
        } else {
            gt_enter_favourites(c);
            gt_enter_challengers(c);
        }
        if (json_array_size(c->batch) == 0)
            break;
        GT_TRY(gt_trials_run(&trials, c->batch, error));
        for (size_t i = 0; i < json_array_size(c->batch); i++)
            if (!gt_is_futile_move(c, json_array_get(c->batch, i)))
                add_plans(c, json_array_get(c->batch, i));
        gt_rank(&goal, c->plans, NULL);
    }
    return GT_OK;
}

static gt_status find_plans(planner *p, gt_error *error) {
    for (p->stage = FAVOURITES; p->stage <= RUNNERS_UP; p->stage++) {
        GT_TRY(search_clusters(p, error));
        GT_TRY(hold_contest(p, error));
    }
    return GT_OK;
}

static gt_status answer(planner *p, json_t **document, gt_error *error) {
    const gt_plan_request *request = p->request;
    GT_TRY(find_plans(p, error));
    if (gt_leave_frameworks(request, p->contest.clusters))
        GT_TRY(find_plans(p, error));
    json_t *winner = json_array_get(p->contest.plans, 0);
    for (size_t i = 0; !winner && i < json_array_size(p->contest.clusters); i++) {
        const char *cause = gt_field_text(json_array_get(p->contest.clusters, i), "error");
        if (cause[0])
            return GT_FAIL(error, GT_ERR_INPUT, "no layout could be simulated: %s", cause);
    }
    if (winner && !request->has_outer_steps)
        GT_TRY(gt_compare_frameworks(request, p->planning->jobs, winner, error));
    json_t *worth = gt_worth_of_members(request, p->contest.plans);
    *document = gt_plan_document(request, p->contest.clusters, p->contest.plans);
    json_object_set_new(*document, "worth", worth);
    if (!winner || !request->has_outer_steps)
        return GT_OK;
    json_t *ranked = NULL;
    gt_status status = gt_compare_outer_steps(request, winner, p->planning->jobs, &ranked, error);
    json_object_set_new(*document, "outer_steps", ranked);
    return status;
}

gt_status gt_plan_prepare(gt_plan_request *request, const gt_scenario_source *source,
                          gt_error *error) {
    GT_TRY(gt_plan_request_read(request, source, error));
    return gt_list_clusters(request, error);
}

json_t *gt_winning_sets(const gt_plan_request *request, const json_t *plan) {
    json_t *sets = json_array();
    gt_append_sets(sets, gt_field_at(plan, "set"));
    if (gt_yaml_get(request->yaml.root, "plan"))
        gt_add_set(sets, "plan=null");
    return sets;
}

gt_status gt_find_plans(const gt_planning *planning, json_t **document, gt_error *error) {
    planner p = {.planning = planning,
                 .request = planning->request,
                 .contest = {.request = planning->request,
                             .clusters = json_deep_copy(planning->request->clusters),
                             .batch = json_array(),
                             .plans = json_array()},
                 .tasks = json_array()};
    gt_status status = answer(&p, document, error);
    json_decref(p.contest.clusters);
    json_decref(p.contest.batch);
    json_decref(p.contest.plans);
    json_decref(p.tasks);
    return status;
}

json_t *gt_plan_again(const gt_planning *planning, const json_t *sets) {
    gt_scenario_source source = *planning->request->source;
    gt_plan_request request;
    gt_error ignored;
    json_t *document = NULL;
    source.sets = source.sets ? json_copy(source.sets) : json_array();
    json_array_extend(source.sets, (json_t *)sets);
    if (gt_plan_prepare(&request, &source, &ignored) != GT_OK ||
        gt_find_plans(&(gt_planning){.request = &request, .jobs = planning->jobs}, &document,
                      &ignored) != GT_OK) {
        json_decref(document);
        document = NULL;
    }
    gt_plan_request_free(&request);
    json_decref(source.sets);
    return document;
}
