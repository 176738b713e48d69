/* What each member of a fleet buys, and the price at which it would pay. */
#ifndef GT_SEARCH_PLAN_WORTH_H
#define GT_SEARCH_PLAN_WORTH_H

#include "search/plan_contest.h"

/* Marks as "wanted" each cluster that has one member more or less than the leader, and no plan. */
void gt_want_comparisons(gt_contest *contest);

/* A new array that compares the best plan with each member and the best without; NULL if the fleet
 * has only one. `plans` are best first. */
json_t *gt_worth_of_members(const gt_plan_request *request, const json_t *plans);

#endif
