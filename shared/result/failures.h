/* What failures, checkpoints and repairs add to a job's time. */
#ifndef GT_RESULT_FAILURES_H
#define GT_RESULT_FAILURES_H

#include "scenario/scenario.h"

/* A job that training alone would finish in `training_s`. Times are means over its possible runs.
 */
typedef struct gt_failing_job {
    double training_s, checkpoint_every_s, checkpoint_s, restart_s, repair_s;
    double failures_per_s;      /* of all its nodes; each takes a node away for `repair_s` */
    double interruptions_per_s; /* of spot nodes, which are replaced at once */
    double running_s;           /* with checkpoints, lost work and restarts; may be infinite */
} gt_failing_job;

gt_failing_job gt_failing_job_on(const gt_budget *budget, int nodes, double interruptions_per_s,
                                 double training_s);

static inline gt_failing_job gt_failing_job_of(const gt_scenario *scenario, double training_s) {
    return gt_failing_job_on(&scenario->budget, scenario->cluster.all_nodes,
                             gt_interruptions_per_s(&scenario->cluster), training_s);
}

/* The time for which the job stands still, because more nodes are away than it has spares. It
 * starts with all of them, and nothing fails while it waits. */
double gt_waiting_for_repairs_s(const gt_failing_job *job, int64_t spares);

#endif
