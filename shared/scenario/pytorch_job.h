/* A scenario as the job of a user's own PyTorch model, real or simulated. */
#ifndef GT_SCENARIO_PYTORCH_JOB_H
#define GT_SCENARIO_PYTORCH_JOB_H

#include "scenario/scenario.h"

/* Refuses what `attach` cannot run. */
gt_status gt_check_pytorch_job(const gt_scenario *scenario, gt_error *error);
/* Makes `workload.user_model` the one that trains. Call it once the workload's times are known. */
gt_status gt_adopt_user_model(gt_scenario *scenario, gt_error *error);

#endif
