/* Plans that join sites by local steps, where the user allows their cost in convergence. */
#ifndef GT_SEARCH_PLAN_ACROSS_H
#define GT_SEARCH_PLAN_ACROSS_H

#include "search/plan.h"

/* `*document` has the exact plans. It is replaced if one with local steps is better, and gains
 * "across_sites", which says what was weighed. */
void gt_plan_across_sites(const gt_planning *planning, json_t **document);

#endif
