/* Each offer's favourite is simulated with each framework, and then any candidate that could still
 * win, or be advised beside the winner. */
#include "search/plan_contest.h"

#include "record/fields.h"

#include <math.h>

/* Simulations for each goal after the favourites, and those that are started together. The second
 * is fixed, so that the answer does not depend on the machine. */
static const int MOST_FINALISTS[GT_GOALS] = {96, 8, 4};
enum { BATCH = 4, RUNNERS_UP = 4 };
/* A candidate is simulated if it would win by the first of these, were its estimate too high by the
 * second. Where a GPU or a link is slow, the rest have time to spare, which the closed form misses.
 */
static const double WORTHWHILE = 0.005;
static const double DOUBTS[GT_ROUGHNESSES] = {
    [GT_LONG_STEP] = 0.015, [GT_SHORT_STEP] = 0.04, [GT_SHORT_SPLIT_STEP] = 0.1};
static const double DOUBT_WITH_EVENTS = 0.1;

/* A goal, and the standing that a candidate must beat for it. */
typedef struct race {
    gt_goal goal;
    gt_standing bar;
} race;

/* False if there is no such goal yet. */
static bool race_at(const gt_contest *c, int index, race *r) {
    const gt_plan_settings *settings = &c->request->settings;
    const json_t *winner = json_object_get(json_array_get(c->plans, 0), "result");
    gt_standing top = gt_standing_of(winner);
    r->goal = index == 0   ? gt_goal_of(settings)
              : index == 1 ? gt_safe_goal(settings)
                           : gt_quick_goal(top);
    const json_t *leader = json_object_get(gt_leader_for(&r->goal, c->plans), "result");
    r->bar = leader ? gt_standing_for(&r->goal, leader)
                    : (gt_standing){.time_s = INFINITY, .cost = INFINITY};
    if (gt_excess(&r->goal, r->bar) == 1) { /* to meet a limit at all is always worthwhile */
        r->bar.time_s *= 1 - WORTHWHILE;
        r->bar.cost *= 1 - WORTHWHILE;
    }
    return index == 0 || (winner && (index == 1 ? settings->deadline_s > 0 : top.cost > 0));
}

bool gt_same_line(const json_t *a, const json_t *b) {
    const json_t *offer = json_object_get(a, "offer");
    return (!offer || json_equal(offer, json_object_get(b, "offer"))) &&
           json_equal(json_object_get(a, "framework"), json_object_get(b, "framework"));
}

/* The least that the goal adds to the time of a plan like this cluster's. */
static double least_margin(const gt_contest *c, const gt_goal *goal, const json_t *cluster) {
    double margin = NAN;
    for (size_t i = 0; goal->at_slow_end && i < json_array_size(c->plans); i++) {
        const json_t *plan = json_array_get(c->plans, i);
        if (gt_same_line(plan, cluster))
            margin = fmin(margin, gt_margin_for(goal, json_object_get(plan, "result")));
    }
    return isnan(margin) ? 1 : margin;
}

/* Advice need not be the very best. */
static double doubt_of(const gt_contest *c, const gt_goal *goal, gt_roughness roughness) {
    if (goal->is_advice)
        return 0;
    const gt_yaml_node *events = gt_yaml_get(c->request->yaml.root, "events");
    return events && events->count > 0 ? DOUBT_WITH_EVENTS : DOUBTS[roughness];
}

json_t *gt_nodes_of(const json_t *cluster, const json_t *candidate) {
    json_t *taken = json_object_get(candidate, "taken");
    return taken ? taken : (json_t *)cluster;
}

static gt_standing per_second(const json_t *outlook, size_t index) {
    const json_t *each = json_array_get(json_object_get(outlook, "standings"), index);
    return gt_standing_times((gt_standing){.time_s = fmin(gt_field(each, "time_s"), INFINITY),
                                           .cost = gt_field(each, "cost")},
                             1 / gt_field(outlook, "outlook.step_time_s.mean"));
}

/* The best standing for the goal of a step this long, scaled from those of an outlook. */
static gt_standing standing_at(const gt_goal *goal, double margin, const json_t *outlook,
                               double step_s) {
    gt_standing best;
    for (size_t i = 0; i == 0 || i < json_array_size(json_object_get(outlook, "standings")); i++) {
        gt_standing standing = gt_standing_times(per_second(outlook, i), step_s);
        standing.time_s *= margin;
        best = i == 0 || gt_beats(goal, standing, best) ? standing : best;
    }
    return best;
}

/* The least that simulations on the cluster have taken of their estimates; NAN if there was none.
 * With a `pipeline`, only those count that have it. */
static double flattery_of(const json_t *cluster, const json_t *pipeline) {
    const json_t *candidates = json_object_get(cluster, "candidates");
    double least = NAN;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *each = json_array_get(candidates, i);
        if (json_object_get(each, "plan") &&
            (!pipeline || json_equal(json_object_get(each, "pipeline"), pipeline)))
            least = fmin(least, gt_field(each, "plan.result.step_time_s.mean") /
                                    gt_field(each, "estimate_s"));
    }
    return least;
}

gt_bars gt_bars_for(const gt_contest *c, const json_t *cluster) {
    gt_bars bars = {0};
    race r;
    for (int index = 0; index < GT_GOALS; index++) {
        if (!race_at(c, index, &r))
            continue;
        gt_bar *bar = &bars.of[bars.count++];
        *bar = (gt_bar){
            .goal = r.goal, .standing = r.bar, .margin = least_margin(c, &r.goal, cluster)};
        for (gt_roughness roughness = 0; roughness < GT_ROUGHNESSES; roughness++)
            bar->leeway[roughness] =
                1 / (1 - doubt_of(c, &r.goal, roughness)) / fmin(1, flattery_of(cluster, NULL));
    }
    return bars;
}

void gt_raise_ceilings_of(const gt_bars *bars, const json_t *outlook,
                          double ceilings_s[GT_ROUGHNESSES]) {
    for (size_t i = 0; i == 0 || i < json_array_size(json_object_get(outlook, "standings")); i++)
        gt_raise_ceilings(bars, per_second(outlook, i), ceilings_s);
}

double gt_least_gpu_s(const gt_contest *c, const json_t *cluster) {
    double least_s = NAN;
    for (size_t i = 0; i < json_array_size(c->clusters); i++) {
        const json_t *other = json_array_get(c->clusters, i);
        if (json_is_true(json_object_get(other, "round")) && gt_same_line(other, cluster))
            least_s = fmin(least_s, gt_field(other, "least_gpu_s"));
    }
    return least_s;
}

/* The standing that a candidate would have at best: its estimate is taken to be as much too high as
 * any has been on its cluster, and a little more. The closed form errs alike for one schedule,
 * depth and count of micro-batches, so a simulation of that says more. */
static gt_standing hope_of(const gt_contest *c, const gt_goal *goal, const json_t *cluster,
                           const json_t *candidate) {
    double alike = flattery_of(cluster, json_object_get(candidate, "pipeline"));
    double share = isnan(alike)
                       ? fmin(1, flattery_of(cluster, NULL)) *
                             (1 - doubt_of(c, goal, (gt_roughness)gt_field(candidate, "roughness")))
                       : alike * (1 - doubt_of(c, goal, GT_LONG_STEP));
    return standing_at(goal, least_margin(c, goal, cluster), gt_nodes_of(cluster, candidate),
                       share * gt_field(candidate, "estimate_s"));
}

void gt_enter(gt_contest *c, json_t *cluster, json_t *candidate) {
    json_object_set_new(candidate, "tried", json_true());
    json_t *set = json_copy(json_object_get(gt_nodes_of(cluster, candidate), "set"));
    json_object_update(set, json_object_get(candidate, "set"));
    json_object_update(set, c->request->common_set);
    json_array_append_new(c->batch,
                          json_pack("{so so sO sO}", "sets", gt_plan_sets(c->request, set), "set",
                                    set, "cluster", cluster, "candidate", candidate));
}

static json_t *first_untried(const json_t *candidates) {
    for (size_t i = 0; i < json_array_size(candidates); i++)
        if (!json_object_get(json_array_get(candidates, i), "tried"))
            return json_array_get(candidates, i);
    return NULL;
}

/* One that has been tried, or whose hope will be known better once the batch has been simulated. */
static bool is_put_off(const gt_contest *c, const json_t *cluster, const json_t *candidate) {
    for (size_t i = 0; i < json_array_size(c->batch); i++) {
        const json_t *trial = json_array_get(c->batch, i);
        if (json_object_get(trial, "cluster") == cluster &&
            json_equal(gt_field_at(trial, "candidate.pipeline"),
                       json_object_get(candidate, "pipeline")))
            return true;
    }
    return json_object_get(candidate, "tried");
}

/* The closed form can flatter one schedule, whose variants would then take every place. So each try
 * of a schedule counts against its other candidates. */
static json_t *most_novel(const gt_contest *c, const json_t *cluster) {
    const json_t *candidates = json_object_get(cluster, "candidates");
    int tries[GT_SCHEDULE_COUNT] = {0};
    for (size_t i = 0; i < json_array_size(candidates); i++)
        tries[(int)gt_field(json_array_get(candidates, i), "schedule")] +=
            json_object_get(json_array_get(candidates, i), "tried") != NULL;
    json_t *best = NULL;
    double least_s = INFINITY;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *candidate = json_array_get(candidates, i);
        double seconds = gt_field(candidate, "estimate_s") *
                         (1 + DOUBTS[GT_LONG_STEP] * tries[(int)gt_field(candidate, "schedule")]);
        if (seconds < least_s && !is_put_off(c, cluster, candidate)) {
            least_s = seconds;
            best = candidate;
        }
    }
    return best;
}

static bool has_plan_of(const gt_contest *c, const json_t *cluster) {
    for (size_t i = 0; i < json_array_size(c->plans); i++)
        if (gt_same_line(json_array_get(c->plans, i), cluster))
            return true;
    for (size_t i = 0; i < json_array_size(c->batch); i++)
        if (gt_same_line(gt_field_at(json_array_get(c->batch, i), "cluster"), cluster))
            return true;
    return false;
}

/* Enters the best estimate of an offer and a framework that have no plan yet. That one speaks for
 * them, so it should not be one that only might be in time. */
static bool enter_favourite(gt_contest *c) {
    gt_goal goal = gt_goal_of(&c->request->settings);
    gt_standing bar;
    json_t *chosen = NULL, *its_cluster = NULL;
    for (size_t i = 0; i < json_array_size(c->clusters); i++) {
        json_t *cluster = json_array_get(c->clusters, i),
               *next = first_untried(json_object_get(cluster, "candidates"));
        if (!next || has_plan_of(c, cluster))
            continue;
        gt_standing standing =
            standing_at(&goal, 1, gt_nodes_of(cluster, next), gt_field(next, "estimate_s"));
        if (!chosen || gt_beats(&goal, standing, bar)) {
            bar = standing;
            chosen = next;
            its_cluster = cluster;
        }
    }
    if (chosen)
        gt_enter(c, its_cluster, chosen);
    return chosen;
}

static json_t *most_hopeful(const gt_contest *c, const gt_goal *goal, const json_t *cluster,
                            gt_standing *hope) {
    const json_t *candidates = json_object_get(cluster, "candidates");
    json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *each = json_array_get(candidates, i);
        if (is_put_off(c, cluster, each))
            continue;
        gt_standing own = hope_of(c, goal, cluster, each);
        if (!best || gt_beats(goal, own, *hope)) {
            best = each;
            *hope = own;
        }
    }
    return best;
}

/* Enters the best hope of beating the race's leader. */
static bool enter_challenger(gt_contest *c, const race *r) {
    gt_standing bar = r->bar;
    json_t *chosen = NULL, *its_cluster = NULL;
    for (size_t i = 0; i < json_array_size(c->clusters); i++) {
        gt_standing hope = bar;
        json_t *cluster = json_array_get(c->clusters, i),
               *next = most_hopeful(c, &r->goal, cluster, &hope);
        if (gt_beats(&r->goal, hope, bar)) {
            bar = hope;
            chosen = next;
            its_cluster = cluster;
        }
    }
    if (!chosen)
        return false;
    json_t *novel = most_novel(c, its_cluster);
    bool has_hope = gt_beats(&r->goal, hope_of(c, &r->goal, its_cluster, novel), r->bar);
    gt_enter(c, its_cluster, has_hope ? novel : chosen);
    return true;
}

void gt_enter_favourites(gt_contest *c) {
    while (enter_favourite(c))
        continue;
}

void gt_enter_challengers(gt_contest *c) {
    race r;
    for (int index = 0; json_array_size(c->plans) > 0 && index < GT_GOALS; index++) {
        if ((index > 0 && json_array_size(c->batch) > 0) || !race_at(c, index, &r))
            continue;
        while (json_array_size(c->batch) < BATCH && c->finalists[index] < MOST_FINALISTS[index] &&
               enter_challenger(c, &r))
            c->finalists[index]++;
    }
}

void gt_enter_wanted(gt_contest *c) {
    for (size_t i = 0; i < json_array_size(c->clusters); i++) {
        json_t *cluster = json_array_get(c->clusters, i),
               *next = first_untried(json_object_get(cluster, "candidates"));
        if (json_object_del(cluster, "wanted") == 0 && next)
            gt_enter(c, cluster, next);
    }
}

json_t *gt_candidate_of(const json_t *cluster, const json_t *plan) {
    const json_t *candidates = json_object_get(cluster, "candidates");
    for (size_t i = 0; plan && i < json_array_size(candidates); i++)
        if (json_object_get(json_array_get(candidates, i), "plan") == plan)
            return json_array_get(candidates, i);
    return NULL;
}

json_t *gt_leader_in(const gt_contest *c, const json_t *cluster) {
    return gt_candidate_of(cluster, json_array_get(c->plans, 0));
}

void gt_enter_runners_up(gt_contest *c) {
    for (size_t i = 0; json_array_size(c->plans) > 0 && i < json_array_size(c->clusters); i++) {
        json_t *cluster = json_array_get(c->clusters, i),
               *candidates = json_object_get(cluster, "candidates"), *shown = json_object();
        const json_t *leader = gt_leader_in(c, cluster);
        for (int pass = 0; leader && pass < 2; pass++) {
            for (size_t k = 0;
                 k < json_array_size(candidates) && json_object_size(shown) <= RUNNERS_UP; k++) {
                json_t *candidate = json_array_get(candidates, k);
                const char *family = gt_field_text(candidate, "family");
                if (json_object_get(shown, family) ||
                    !json_equal(gt_field_at(gt_nodes_of(cluster, candidate), "set"),
                                gt_field_at(gt_nodes_of(cluster, leader), "set")) ||
                    (pass == 0 ? !json_object_get(candidate, "plan")
                               : !!json_object_get(candidate, "tried")))
                    continue;
                json_object_set_new(shown, family, json_true());
                if (pass == 1)
                    gt_enter(c, cluster, candidate);
            }
        }
        json_decref(shown);
    }
}
