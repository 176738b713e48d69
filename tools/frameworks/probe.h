/* Runs a scenario's model in transformers on one device, cut to a few layers and one rank's shapes.
 */
#ifndef GT_FRAMEWORKS_PROBE_H
#define GT_FRAMEWORKS_PROBE_H

#include "scenario/scenario.h"

typedef struct gt_probe_options {
    const char *python;
    int64_t layers; /* at least; more where that leaves out a kind */
    double seconds; /* for which steps are timed */
    bool compiles;
    bool is_whole; /* nothing is cut or left out: it is the job itself */
} gt_probe_options;

typedef struct gt_probe {
    gt_workload workload; /* what ran. It shares its pointers with the scenario's */
    json_t *measured;     /* as templates/probe.py describes it; the caller's to release */
} gt_probe;

/* Whether the job can run with `is_whole`. */
gt_status gt_check_whole_run(const gt_scenario *scenario, gt_error *error);
gt_status gt_run_probe(const gt_scenario *scenario, gt_probe_options options, gt_probe *probe,
                       gt_error *error);

#endif
