/* The frameworks that a plan can run in. */
#ifndef GT_SEARCH_PLAN_FRAMEWORKS_H
#define GT_SEARCH_PLAN_FRAMEWORKS_H

#include "search/plan_request.h"

/* Names, after its own, each framework that launches the winner too, if it fits on that stack. */
gt_status gt_compare_frameworks(const gt_plan_request *request, int jobs, json_t *winner,
                                gt_error *error);

/* Where the scenario names neither a framework nor a stack, and the keys that it fixes suit none of
 * the frameworks, the plan is for plain PyTorch. True if the clusters have changed to that. */
bool gt_leave_frameworks(const gt_plan_request *request, json_t *clusters);

#endif
