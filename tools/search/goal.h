/* What makes one candidate better than another: the ranking of `plan`, `tune` and `sweep`. */
#ifndef GT_SEARCH_GOAL_H
#define GT_SEARCH_GOAL_H

#include "result/cost.h"
#include "scenario/plan.h"

/* Whose time and cost count. */
typedef enum gt_measure {
    GT_JOB_OR_STEP,    /* the whole job's, or without one a step's */
    GT_JOB_OR_SAMPLES, /* the same, or those of `samples` */
    GT_PACE,           /* the time of `samples`, at the whole job's pace if there is one */
    GT_SLOW_STEPS,     /* the 99th percentile of a step's time */
    GT_TO_TARGET       /* the time until a real model is good enough */
} gt_measure;

typedef struct gt_goal {
    gt_measure measure;
    double samples;
    double deadline_s, budget; /* 0 for none */
    /* Within the limits, a plan's score is its cost, or else its time times a power of its cost. */
    bool cheapest;
    double cost_power;
    bool at_slow_end; /* the time that counts is the slow end of the likely range */
    bool is_advice;   /* a plan that misses the limits is of no use */
} gt_goal;

/* What the user asked for. */
gt_goal gt_goal_of(const gt_plan_settings *settings);
/* The same with room for the model's error. It needs a deadline. */
gt_goal gt_safe_goal(const gt_plan_settings *settings);
/* Much less time than the winner's, for a little more money. */
gt_goal gt_quick_goal(gt_standing winner);

/* Of the whole job if the scenario has one, and otherwise of a step. */
gt_standing gt_standing_of(const json_t *result);
/* What the goal multiplies the time of this result by. */
double gt_margin_for(const gt_goal *goal, const json_t *result);
gt_standing gt_standing_for(const gt_goal *goal, const json_t *result);

/* By how many times it is over the deadline or the budget; 1 if it keeps to both. */
double gt_excess(const gt_goal *goal, gt_standing standing);
bool gt_seeks_cheapest(const gt_goal *goal, gt_standing standing);
/* Lower is better. */
double gt_goal_score(const gt_goal *goal, gt_standing standing);
bool gt_beats(const gt_goal *goal, gt_standing a, gt_standing b);

/* A number that orders standings as gt_beats does; lower is better. */
double gt_goal_key(const gt_goal *goal, gt_standing standing);

static inline gt_standing gt_standing_times(gt_standing standing, double factor) {
    return (gt_standing){.time_s = standing.time_s * factor, .cost = standing.cost * factor};
}

/* The longest step that beats `bar`, on a cluster where each second of a step adds `per_second`. */
double gt_longest_step_s(const gt_goal *goal, gt_standing per_second, gt_standing bar);

/* Sorts an array, best first, and keeps the order of equals. Its items are {"result"}, unless
 * `standing_of` is given. */
void gt_rank(const gt_goal *goal, json_t *items, gt_standing (*standing_of)(const json_t *item));
/* Of an array of {"result"}, the best, or NULL if none is of use. */
json_t *gt_leader_for(const gt_goal *goal, const json_t *plans);
/* The spare nodes that serve the goal best, for a result of this scenario. */
int64_t gt_spares_for(const gt_goal *goal, const gt_scenario *scenario, const gt_result *result);

#endif
