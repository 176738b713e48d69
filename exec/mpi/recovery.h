/* Going on after a death. Only an MPI with ULFM (user level failure mitigation) reports one; any
 * other ends the whole job. */
#ifndef GT_EXEC_MPI_RECOVERY_H
#define GT_EXEC_MPI_RECOVERY_H

#include "exec/mpi/world.h"

/* The words that turn ULFM on in this MPI's mpirun, if it has it. The last is NULL. */
extern const char *const gt_ulfm_flags[];
/* Whether it is on. */
bool gt_has_ulfm(void);
/* Ends every wait of every process, where the world outlives deaths. */
void gt_world_revoke(gt_world *world);

typedef enum gt_verdict { GT_JOB_IS_DONE, GT_JOB_GOES_ON, GT_JOB_FAILED } gt_verdict;

/* All processes call this once their part has ended, well or badly. The job is done if one of them
 * has written its results. It goes on, from `snapshots` and `*step`, if a death was what stopped
 * it. */
gt_verdict gt_world_confer(gt_world *world, bool has_written, double timeout_s, int64_t *step,
                           gt_error *error);

#endif
