/* A scenario's model as layers, for its layout and its GPUs. */
#ifndef GT_SCENARIO_LAYERS_H
#define GT_SCENARIO_LAYERS_H

#include "scenario/scenario.h"

/* It points into the scenario. */
gt_training_setup gt_training_setup_of(const gt_workload *workload, const gt_layout *layout);

/* The layout of one GPU, and a language model's layers in it. Free them even after a failure. */
extern const gt_layout gt_alone;
gt_status gt_layers_alone(const gt_workload *workload, const gt_gpu *gpu, gt_layered_model *model,
                          gt_error *error);

/* What a language model's operators take for one micro-batch and one update, alone on this GPU. */
gt_status gt_time_alone(const gt_workload *workload, const gt_gpu *gpu, gt_step_times *times,
                        gt_error *error);

/* Sets a language model's times, its layers and each node group's pace from its operators. Call it
 * again after changing the stack. */
gt_status gt_time_operators(gt_scenario *scenario, gt_error *error);

/* How much longer than a healthy GPU's the passes take on the slowest of so many. */
double gt_slowest_rank_factor(const gt_scenario *scenario, int ranks);

/* Scales freshly timed layers to any given time and to the slowest of the job's healthy GPUs, and
 * notes whether the network's buffers take their sends. */
void gt_fit_layers_to_cluster(gt_layered_model *model, const gt_scenario *scenario);

/* Once the workload has its times and the compressor is known: checks that the model can be divided
 * so, and makes the layers of one that has no operators. `map` is the workload's. */
gt_status gt_settle_layers(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error);

#endif
