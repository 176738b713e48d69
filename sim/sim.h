/* The simulator. */
#ifndef GT_SIM_SIM_H
#define GT_SIM_SIM_H

#include "runtime/job.h"

/* Without folding, each rank has an actor and tables that grow with the cluster. */
enum { GT_SIM_MAX_UNFOLDED_RANKS = 2048, GT_SIM_MAX_NUMERIC_RANKS = 256 };
/* About an hour's work for the simulator. */
#define GT_SIM_MAX_RANK_STEPS 2e10

typedef struct gt_sim_options {
    bool numeric;       /* do the real arithmetic too */
    const char *folder; /* for the result files; may be NULL */
    gt_progress_hook progress;
    json_t *fields;       /* more for the summary; may be NULL */
    bool only_if_it_fits; /* otherwise the summary is NULL */
    double headroom;      /* the share of the memory that must then stay free */
} gt_sim_options;

/* Refuses a scenario that is past the simulator's limits. */
gt_status gt_sim_check(const gt_scenario *scenario, bool numeric, gt_error *error);

/* `*summary` is a new reference.  */
gt_status gt_simulate(const gt_scenario *scenario, const gt_sim_options *options, json_t **summary,
                      gt_error *error);

#endif
