/* What the events that never end do to each GPU and link, on average over time. */
#ifndef GT_CLUSTER_LASTING_H
#define GT_CLUSTER_LASTING_H

#include "cluster/cluster.h"
#include "cluster/conditions.h"

typedef struct gt_lasting_node {
    double slowdown; /* of its slowest GPU, with its group's `speed` */
    double nic_rate; /* of its slowest NIC */
    bool is_uneven;  /* its GPUs differ */
    int alike_until; /* the first later node that differs in these, in its group or in its zone */
} gt_lasting_node;

typedef struct gt_lasting {
    const gt_cluster *cluster;
    gt_lasting_node *nodes;
    double *slowdowns;   /* [ranks] */
    double *fabric_rate; /* [zones] of a rack's uplinks, or [zones][zones] between sites */
} gt_lasting;

/* Free it even after a failure. */
gt_status gt_lasting_init(gt_lasting *lasting, const gt_cluster *cluster,
                          const gt_conditions *conditions, gt_error *error);
void gt_lasting_free(gt_lasting *lasting);

/* The line rate from one zone to another. */
double gt_lasting_zone_rate(const gt_lasting *lasting, int from, int to);

#endif
