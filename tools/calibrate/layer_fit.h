/* A stack from what a probe measured: each part's factor on the time or size of its operators. */
#ifndef GT_CALIBRATE_LAYER_FIT_H
#define GT_CALIBRATE_LAYER_FIT_H

#include "scenario/scenario.h"

/* `ran` is the scenario's workload as the probe cut it, and `measured` what it found. */
gt_status gt_fit_probe(const gt_scenario *scenario, const gt_workload *ran, const json_t *measured,
                       gt_software_stack *stack, gt_error *error);

#endif
