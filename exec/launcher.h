/* Checks that a launcher's processes become one job, and never a job each. */
#ifndef GT_EXEC_LAUNCHER_H
#define GT_EXEC_LAUNCHER_H

#include "exec/exec.h"

/* Before starting ranks: fails if this process is one of several from a launcher such as torchrun.
 */
gt_status gt_exec_check_alone(gt_error *error);
/* Before MPI starts: fails if torchrun came between mpirun or srun and this process. */
gt_status gt_exec_check_joinable(gt_error *error);
/* After that: fails if MPI, whose world has this size, did not understand the launcher. */
gt_status gt_exec_check_joined(int size, gt_error *error);

#endif
