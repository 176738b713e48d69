/* What each framework can launch. `plan` offers nothing else, and `export` refuses the rest. */
#ifndef GT_FRAMEWORKS_RULES_H
#define GT_FRAMEWORKS_RULES_H

#include "frameworks/framework.h"

/* Each of these passes anything for GT_NO_FRAMEWORK. A failure is at the key of the first setting
 * that the framework lacks. */
gt_status gt_check_job(const gt_scenario *scenario, gt_framework framework, gt_error *error);
gt_status gt_check_launch(const gt_scenario *scenario, gt_framework framework, gt_error *error);
/* Only of the model and its layers, whatever the strategy. */
gt_status gt_check_layers(const gt_scenario *scenario, gt_framework framework, gt_error *error);
bool gt_launches_layers(gt_framework framework, const gt_scenario *scenario,
                        const gt_job_shape *shape);
bool gt_launches_shape(gt_framework framework, const gt_scenario *scenario,
                       const gt_job_shape *shape, int64_t micro_batches);
bool gt_overlaps_tp(gt_framework framework, const gt_scenario *scenario, const gt_layout *layout);

/* A job is simulated on the stack of the framework that will run it. `*replacement` is NULL if the
 * scenario's is one, and otherwise the name to put in its place. A user's own file is not replaced,
 * but refused. */
gt_status gt_stack_for(const gt_scenario *scenario, gt_framework framework,
                       const char **replacement, gt_error *error);

/* `result` is the scenario's simulation if it has a job, and otherwise blank. Free the launch even
 * after a failure. */
gt_status gt_write_launch(gt_launch *launch, gt_framework framework, const gt_scenario *scenario,
                          const gt_result *result, gt_error *error);

#endif
