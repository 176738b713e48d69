/* The job's living processes, and what each keeps when another dies. */
#ifndef GT_EXEC_MPI_WORLD_H
#define GT_EXEC_MPI_WORLD_H

#include "runtime/snapshots.h"
#include "scenario/scenario.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>

typedef struct gt_world {
    MPI_Comm comm;
    int rank, size; /* this process's rank in the job, and how many live */
    int *ranks;     /* [size] the job's rank at each place of `comm` */
    int *places;    /* [endpoints] the reverse; MPI_PROC_NULL for the dead */
    bool outlives_deaths, has_clock;
    atomic_bool timed_out; /* on a process that lives, for all that MPI knows */
    double origin_s;       /* gt_wall_s at the job's time zero */
    gt_snapshots snapshots;
    FILE *records; /* writes the two below */
    char *record_data;
    size_t record_bytes;
} gt_world;

gt_status gt_world_open(gt_world *world, int endpoints, bool outlives_deaths, gt_error *error);
void gt_world_close(gt_world *world);

/* Starts the job's clock, and the timer by which a `failure` event kills this process. */
gt_status gt_world_start_clock(gt_world *world, const gt_scenario *scenario, double time_s,
                               gt_error *error);

#endif
