/* The order of a launch's hosts, where they differ or some are left out. */
#ifndef GT_FRAMEWORKS_HOSTS_H
#define GT_FRAMEWORKS_HOSTS_H

#include "scenario/scenario.h"

#include <stdio.h>

bool gt_order_matters(const gt_scenario *scenario);
/* Lines of a script, which turn NODE, a node's number in the scenario, into its NODE_RANK. */
void gt_write_host_order(FILE *stream, const gt_cluster *cluster);
/* A JSON list with a line for each node, in the order of its rank. */
void gt_write_hosts(FILE *stream, const gt_scenario *scenario);

#endif
