/* `tune`'s search by the time to the target, within a budget of real training. */
#ifndef GT_SEARCH_RACE_H
#define GT_SEARCH_RACE_H

#include "search/tune_scores.h"

typedef struct gt_race_result {
    gt_candidate winner;
    int seeds;      /* held-out ones, on which it and the survivors have been scored */
    json_t *report; /* of what was trained and what was not; the caller's to free */
} gt_race_result;

/* Refuses one that is too small, or that the objective has no use for. */
gt_status gt_check_budget(const gt_tuning *tuning, gt_error *error);
gt_status gt_race(gt_scores *scores, gt_race_result *result);

#endif
