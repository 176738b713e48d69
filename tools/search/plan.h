/* `plan`: the layout, and the cluster, that finish a job first or cheapest. */
#ifndef GT_SEARCH_PLAN_H
#define GT_SEARCH_PLAN_H

#include "search/plan_request.h"

typedef struct gt_planning {
    const gt_plan_request *request;
    int jobs; /* as a gt_farm's */
    void (*progress)(void *context, int64_t done);
    void *context;
} gt_planning;

/* Reads the question and lists its clusters. Free the request even after a failure. */
gt_status gt_plan_prepare(gt_plan_request *request, const gt_scenario_source *source,
                          gt_error *error);
/* A new array of the changes that turn the question into a scenario of this plan. */
json_t *gt_winning_sets(const gt_plan_request *request, const json_t *plan);

/* Gives the document of docs/reference/search.md. Its "plans" may be empty. */
gt_status gt_find_plans(const gt_planning *planning, json_t **document, gt_error *error);

/* That document for the same question with further changes; NULL if there is none. */
json_t *gt_plan_again(const gt_planning *planning, const json_t *sets);

#endif
