/* Some of a cluster's nodes, in an order of their own, as a cluster. */
#ifndef GT_CLUSTER_SELECTION_H
#define GT_CLUSTER_SELECTION_H

#include "cluster/cluster.h"

typedef struct gt_node_range {
    int first, count;
} gt_node_range;

/* Numbers the nodes and the ranks of the groups, and after them those of any parameter servers. */
gt_status gt_number_endpoints(gt_cluster *cluster, int servers, bool colocated, gt_error *error);
void gt_cluster_free(gt_cluster *cluster);

/* No node may be in two ranges. Racks keep their numbers. Sites that lose all their nodes are
 * dropped, and one site alone is one switch. Free `taken` even after a failure. */
gt_status gt_select_nodes(const gt_cluster *all, const gt_node_range *ranges, int range_count,
                          gt_cluster *taken, gt_error *error);

/* The node's number as the scenario lists it. */
static inline int gt_listed_node(const gt_cluster *cluster, int node) {
    const gt_node_group *group = gt_group_of_node(cluster, node);
    return group->listed_node + node - cluster->node_of[group->first_rank];
}

/* The reverse; -1 for a node that the job leaves out. */
int gt_node_listed_as(const gt_cluster *cluster, int listed_node);

#endif
