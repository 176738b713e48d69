/* `cluster.use`: the nodes that the job takes, in the order of its ranks. */
#ifndef GT_SCENARIO_USED_NODES_H
#define GT_SCENARIO_USED_NODES_H

#include "cluster/selection.h"
#include "formats/yaml_tree.h"

/* Reads the key of the cluster's mapping. `*ranges` is the caller's to free, even after a failure,
 * and NULL if the job takes every node as it is listed. */
gt_status gt_read_used_nodes(const gt_yaml_node *map, int nodes, gt_node_range **ranges, int *count,
                             gt_error *error);

/* Appends "3" or "3..7" to a list as the key has it, or lengthens the list's last range. */
void gt_append_node_range(json_t *list, gt_node_range range);

#endif
