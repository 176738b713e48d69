/* Nudges each constant in turn. */
#include "calibrate/stack_slopes.h"

#include "parallel/estimate.h"
#include "scenario/layers.h"
#include "sim/sim.h"

#include <math.h>
#include <stdlib.h>

/* Large enough to step over the corners of a roofline. */
static const double NUDGE = 0.1;

int gt_stack_constant_count(void) {
    int count = 0;
    while (gt_stack_constants[count].name)
        count++;
    return count;
}

double *gt_stack_constant(gt_software_stack *stack, int index) {
    return (double *)((char *)stack + gt_stack_constants[index].offset);
}

double gt_stack_dot(const double *a, const double *b) {
    double sum = 0;
    for (int k = 0; gt_stack_constants[k].name; k++)
        sum += a[k] * b[k];
    return sum;
}

gt_status gt_simulate_with_stack(gt_scenario *scenario, const gt_software_stack *stack,
                                 double *step_s, double *mfu, gt_error *error) {
    gt_result result;
    scenario->workload.language.stack = *stack;
    GT_TRY(gt_time_operators(scenario, error));
    gt_status status = gt_simulate(scenario, &(gt_sim_options){0}, &result, error);
    *step_s = result.step_time_s.mean;
    if (mfu)
        *mfu = result.mfu;
    gt_result_free(&result);
    return status;
}

double gt_closed_form_s(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    struct {
        gt_cost_memory memory;
        gt_step_estimate estimate;
        gt_stage_place places[GT_MAX_CHUNKS];
    } *room = calloc(1, sizeof *room);
    gt_lasting lasting;
    double seconds = NAN;
    if (gt_lasting_init(&lasting, &scenario->cluster, &scenario->conditions, NULL) == GT_OK &&
        room) {
        room->memory.cluster = &scenario->cluster;
        gt_place_stages(&lasting, &(gt_node_range){.count = scenario->cluster.nodes}, 1,
                        gt_axes_of(layout).stages.stride, (int)layout->pp, room->places);
        gt_costing costing = gt_costing_of(&room->memory, &scenario->workload.model, layout,
                                           &scenario->strategy, room->places);
        gt_estimate_step(&costing, &room->estimate);
        seconds = room->estimate.seconds;
    }
    gt_lasting_free(&lasting);
    free(room);
    return seconds;
}

static gt_status estimate(gt_scenario *scenario, double *log_s, gt_error *error) {
    GT_TRY(gt_time_operators(scenario, error));
    *log_s = log(gt_closed_form_s(scenario));
    return GT_OK;
}

gt_status gt_stack_slopes(gt_scenario *scenario, double slopes[GT_MAX_STACK_CONSTANTS],
                          gt_error *error) {
    double here;
    for (int k = 0; k < gt_stack_constant_count(); k++) {
        double *constant = gt_stack_constant(&scenario->workload.language.stack, k),
               value = *constant;
        *constant = value * exp(NUDGE);
        gt_status status = estimate(scenario, &slopes[k], error);
        *constant = value;
        GT_TRY(status);
    }
    GT_TRY(estimate(scenario, &here, error));
    for (int k = 0; k < gt_stack_constant_count(); k++)
        slopes[k] = (slopes[k] - here) / NUDGE;
    return GT_OK;
}
