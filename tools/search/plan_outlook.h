/* What a candidate would take and cost, before it is simulated. */
#ifndef GT_SEARCH_PLAN_OUTLOOK_H
#define GT_SEARCH_PLAN_OUTLOOK_H

#include "search/plan_request.h"

bool gt_has_open_spares(const gt_scenario *scenario);

/* Adds as much of a result as the standing of such a step needs: with the spares that cost
 * least, and with more for as long as they save time. */
void gt_add_outlook(const gt_plan_request *request, const gt_scenario *base, double step_s,
                    json_t *found);

/* Gives each candidate the nodes that it takes. Those on as many of each member share an outlook.
 */
gt_status gt_name_nodes(const gt_plan_request *request, const json_t *cluster,
                        const gt_scenario *base, json_t *candidates, gt_error *error);

#endif
