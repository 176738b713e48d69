/* The members of a fleet: the offers that combine, or the kinds of node in the scenario's own
 * cluster. A set of them is a bit for each. */
#ifndef GT_SEARCH_PLAN_MEMBERS_H
#define GT_SEARCH_PLAN_MEMBERS_H

#include "cluster/selection.h"
#include "search/layout_search.h"

/* Fills the request's members from its own cluster, and gives a new array of each group's. */
json_t *gt_list_own_members(gt_plan_request *request, const gt_cluster *cluster);
/* Sets "cluster.use" to these members' nodes, unless that is all of them. */
void gt_use_members(const gt_cluster *cluster, const json_t *member_of, int members, json_t *set);
/* A new string, such as "h100 + a100". */
json_t *gt_members_name(const gt_plan_request *request, int members);

/* For one of the request's clusters that has "member_of". */
gt_node_rules gt_node_rules_of(const gt_plan_request *request, const json_t *cluster,
                               int least_members);
/* One of a candidate's "ranges". */
gt_node_range gt_range_at(const json_t *ranges, size_t index);
/* A new object for the "ranges" that a search of that cluster chose: the "set" that takes them, in
 * place of the cluster's, their "members" and count of "nodes", what each member has "used", and
 * for offers their name as "offer". */
json_t *gt_taken_nodes(const gt_plan_request *request, const json_t *cluster,
                       const gt_cluster *listed, const json_t *ranges);

#endif
