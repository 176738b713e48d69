/* An offer as changes to the scenario. */
#ifndef GT_SEARCH_PLAN_OFFERS_H
#define GT_SEARCH_PLAN_OFFERS_H

#include "search/plan_request.h"

/* A new string that no other offer has. */
json_t *gt_offer_name(const gt_plan_request *request, const gt_yaml_node *offer);
/* A new object of the changes that put so many nodes of each offer, in turn, in place of the
 * cluster's. An offer with a count of 0 is not used. It is listed only where the network has
 * sites, since its links name them all. */
json_t *gt_offers_set(const gt_plan_request *request, const int64_t counts[GT_MAX_OFFERS]);
/* Whether the topology is one of sites. */
bool gt_has_sites(const gt_plan_request *request);
/* Gives such a set the mean time between a node's failures, for these counts. */
void gt_set_mean_mtbf(const gt_plan_request *request, const int64_t counts[GT_MAX_OFFERS],
                      json_t *set);
/* Whether the network calibration of `base`, which has the offer's nodes, was measured on them. */
bool gt_calibration_is_of(const gt_plan_request *request, const gt_yaml_node *offer,
                          const gt_scenario *base);

/* Whether two offers are at one site, or without a site of one provider. */
bool gt_offers_share_network(const gt_yaml_node *a, const gt_yaml_node *b);

#endif
