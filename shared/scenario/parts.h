/* A job's ranks in runs that have the same GPU, role and batch. */
#ifndef GT_SCENARIO_PARTS_H
#define GT_SCENARIO_PARTS_H

#include "scenario/scenario.h"

typedef struct gt_job_part {
    int first_rank, ranks, role, batch;
    const gt_node_group *group;
} gt_job_part;

/* Moves on to the next part, or from zero to the first. False after the last. */
bool gt_next_part(const gt_scenario *scenario, const gt_mesh *mesh, gt_job_part *part);

#endif
