/* Chooses which of the searches' candidates to simulate next. */
#ifndef GT_SEARCH_PLAN_CONTEST_H
#define GT_SEARCH_PLAN_CONTEST_H

#include "search/goal.h"
#include "search/layouts.h"

typedef struct gt_contest {
    const gt_plan_request *request;
    /* The request's, each with what its search found: "candidates", and the "outlook" and the
     * "standings" of the first, one for each number of spares. A candidate whose nodes the search
     * chose has those in its "taken", as gt_taken_nodes gives it. A simulation adds "plan" to its
     * candidate. */
    json_t *clusters;
    json_t *batch; /* for the evaluator, each with its "set", "cluster" and "candidate" */
    json_t *plans; /* best first */
    int finalists[GT_GOALS];
} gt_contest;

/* These add to the batch. The first enters the best estimate of each offer and framework that has
 * no plan yet, and the second those that could change the answer. */
void gt_enter_favourites(gt_contest *contest);
void gt_enter_challengers(gt_contest *contest);
/* Enters the best of each cluster that is "wanted" for comparison. */
void gt_enter_wanted(gt_contest *contest);
/* Enters the best of other families on the leader's cluster, to show why those lose. */
void gt_enter_runners_up(gt_contest *contest);

/* The cluster's candidate that leads the contest, or NULL. */
json_t *gt_leader_in(const gt_contest *contest, const json_t *cluster);
/* What has the "set" and the "standings" of the candidate's nodes. */
json_t *gt_nodes_of(const json_t *cluster, const json_t *candidate);

/* What a layout of this cluster must beat to change the answer. */
gt_bars gt_bars_for(const gt_contest *contest, const json_t *cluster);
/* As gt_raise_ceilings, with any of the "standings" that go with an "outlook". */
void gt_raise_ceilings_of(const gt_bars *bars, const json_t *outlook,
                          double ceilings_s[GT_ROUGHNESSES]);
/* A bound on a step's time times its ranks, from the round counts of the cluster's offer; or NAN.
 */
double gt_least_gpu_s(const gt_contest *contest, const json_t *cluster);

/* Whether two clusters or plans have the same offer and framework. */
bool gt_same_line(const json_t *a, const json_t *b);

/* NULL if none of the cluster's candidates became that plan. */
json_t *gt_candidate_of(const json_t *cluster, const json_t *plan);
/* Adds the candidate's simulation to the batch. */
void gt_enter(gt_contest *contest, json_t *cluster, json_t *candidate);

#endif
