/* Compares candidates by a deadline, a budget, time and cost. */
#include "search/goal.h"

#include "record/fields.h"

#include <math.h>
#include <stdlib.h>

/* A quicker plan is worth a word if it saves this share of the time for at most that share more
 * money. Among those, 1% more money has to save about 5% more time. */
static const double MUCH_TIME = 0.25, LITTLE_MONEY = 0.1, TIME_FOR_MONEY = 5;
/* Where time is all that counts, spares are added until they could save no more than this. */
static const double NEGLIGIBLE_TIME = 0.005;

gt_goal gt_goal_of(const gt_plan_settings *settings) {
    return (gt_goal){.deadline_s = settings->deadline_s,
                     .budget = settings->budget,
                     .cheapest = settings->deadline_s > 0};
}

gt_goal gt_safe_goal(const gt_plan_settings *settings) {
    gt_goal goal = gt_goal_of(settings);
    goal.at_slow_end = goal.is_advice = true;
    return goal;
}

gt_goal gt_quick_goal(gt_standing winner) {
    return (gt_goal){.deadline_s = (1 - MUCH_TIME) * winner.time_s,
                     .budget = (1 + LITTLE_MONEY) * winner.cost,
                     .cost_power = TIME_FOR_MONEY,
                     .is_advice = true};
}

static double margin_of(const gt_goal *goal, const gt_result *result) {
    double margin = result->step_time_s.likely_range[1] / result->step_time_s.mean;
    return goal->at_slow_end && !isnan(margin) ? margin : 1;
}

double gt_margin_for(const gt_goal *goal, const json_t *result) {
    gt_result figures = gt_figures_of(result);
    return margin_of(goal, &figures);
}

gt_standing gt_standing_for(const gt_goal *goal, const json_t *result) {
    gt_result r = gt_figures_of(result);
    bool whole = gt_has_job(&r);
    double sample_s = whole ? r.job.training_s / r.job.samples : 1 / r.samples_per_s;
    const double times_s[] = {[GT_JOB_OR_STEP] = whole ? r.job.time_s : r.step_time_s.mean,
                              [GT_JOB_OR_SAMPLES] = whole ? r.job.time_s : goal->samples * sample_s,
                              [GT_PACE] = goal->samples * sample_s,
                              [GT_SLOW_STEPS] = r.step_time_s.p99,
                              [GT_TO_TARGET] = r.time_to_target_s};
    double time_s = times_s[goal->measure];
    return (gt_standing){.time_s = isnan(time_s) ? INFINITY : time_s * margin_of(goal, &r),
                         .cost = isinf(r.job.cost) ? NAN
                                 : whole && goal->measure <= GT_JOB_OR_SAMPLES
                                     ? r.job.cost
                                     : time_s * r.price_per_hour / 3600,
                         .too_large = !gt_result_fits(&r)};
}

gt_standing gt_standing_of(const json_t *result) {
    return gt_standing_for(&(gt_goal){.measure = GT_JOB_OR_STEP}, result);
}

double gt_excess(const gt_goal *goal, gt_standing s) {
    return fmax(1, fmax(goal->deadline_s > 0 ? s.time_s / goal->deadline_s : 0,
                        goal->budget > 0 ? s.cost / goal->budget : 0));
}

bool gt_seeks_cheapest(const gt_goal *goal, gt_standing s) {
    return goal->cheapest && !isnan(s.cost);
}

double gt_goal_score(const gt_goal *goal, gt_standing s) {
    return gt_seeks_cheapest(goal, s) ? s.cost : s.time_s * pow(s.cost, goal->cost_power);
}

bool gt_beats(const gt_goal *goal, gt_standing a, gt_standing b) {
    if (goal->is_advice && gt_excess(goal, a) > 1)
        return false;
    if (a.too_large != b.too_large)
        return b.too_large;
    if (gt_excess(goal, a) != gt_excess(goal, b))
        return gt_excess(goal, a) < gt_excess(goal, b);
    if (gt_goal_score(goal, a) != gt_goal_score(goal, b))
        return gt_goal_score(goal, a) < gt_goal_score(goal, b);
    return a.time_s != b.time_s ? a.time_s < b.time_s : a.cost < fmin(b.cost, INFINITY);
}

double gt_goal_key(const gt_goal *goal, gt_standing s) {
    static const double OVER_A_LIMIT = 1e100;
    return gt_excess(goal, s) > 1 ? OVER_A_LIMIT * gt_excess(goal, s) : gt_goal_score(goal, s);
}

double gt_longest_step_s(const gt_goal *goal, gt_standing per_second, gt_standing bar) {
    double within_s = 1e-6;
    for (double beyond_s = 1e9; beyond_s > 1.0001 * within_s;) {
        double middle_s = sqrt(within_s * beyond_s);
        *(gt_beats(goal, gt_standing_times(per_second, middle_s), bar) ? &within_s : &beyond_s) =
            middle_s;
    }
    return within_s;
}

typedef struct ranked {
    gt_standing standing;
    size_t place;
    json_t *item;
} ranked;

static int by_goal(const void *a, const void *b, void *goal) {
    const ranked *x = a, *y = b;
    int order = gt_beats(goal, y->standing, x->standing) - gt_beats(goal, x->standing, y->standing);
    json_int_t first = json_integer_value(json_object_get(x->item, "members")),
               second = json_integer_value(json_object_get(y->item, "members"));
    order = order != 0 ? order : (first > second) - (first < second); /* as they are listed */
    return order != 0 ? order : (x->place > y->place) - (x->place < y->place);
}

void gt_rank(const gt_goal *goal, json_t *items, gt_standing (*standing_of)(const json_t *item)) {
    size_t count = json_array_size(items);
    ranked *order = calloc(count + 1, sizeof *order);
    for (size_t i = 0; order && i < count; i++) {
        json_t *item = json_incref(json_array_get(items, i));
        order[i] = (ranked){
            .standing = standing_of ? standing_of(item)
                                    : gt_standing_for(goal, json_object_get(item, "result")),
            .place = i,
            .item = item};
    }
    if (order)
        qsort_r(order, count, sizeof *order, by_goal, (void *)goal);
    for (size_t i = 0; order && i < count; i++)
        json_array_set_new(items, i, order[i].item);
    free(order);
}

json_t *gt_leader_for(const gt_goal *goal, const json_t *plans) {
    json_t *leader = NULL;
    gt_standing bar = {.time_s = INFINITY, .cost = INFINITY};
    for (size_t i = 0; i < json_array_size(plans); i++) {
        json_t *plan = json_array_get(plans, i);
        gt_standing standing = gt_standing_for(goal, json_object_get(plan, "result"));
        if (gt_beats(goal, standing, bar) || (!leader && !goal->is_advice)) {
            leader = plan;
            bar = standing;
        }
    }
    return leader;
}

typedef struct spares_choice {
    gt_goal goal;
    double margin;
} spares_choice;

/* `more` has more spares than `fewer`. Without prices, a deadline is met with the least rent. */
static bool is_worth_more_spares(const void *context, gt_standing more, gt_standing fewer) {
    const spares_choice *choice = context;
    const gt_goal *goal = &choice->goal;
    more.time_s *= choice->margin;
    fewer.time_s *= choice->margin;
    if (gt_excess(goal, more) == 1 && gt_excess(goal, fewer) > 1)
        return true;
    if (goal->cheapest && gt_excess(goal, more) == 1)
        return more.node_s < fewer.node_s;
    more.time_s *= 1 + NEGLIGIBLE_TIME;
    return gt_beats(goal, more, fewer) ||
           (gt_excess(goal, more) <= gt_excess(goal, fewer) && more.node_s < fewer.node_s);
}

int64_t gt_spares_for(const gt_goal *goal, const gt_scenario *scenario, const gt_result *result) {
    spares_choice choice = {.goal = *goal, .margin = margin_of(goal, result)};
    choice.goal.is_advice = false;
    return gt_best_spares(scenario, result->job.training_s, is_worth_more_spares, &choice);
}
