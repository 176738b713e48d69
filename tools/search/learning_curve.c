/* Compares learning curves by the steps that they take to a level. */
#include "search/learning_curve.h"

#include "record/fields.h"

#include <math.h>

/* Error feedback starts slowly and catches up, so a run may look this much too slow. */
static const double LEEWAY = 1.25;

static gt_curve_point point_of(const gt_target *target, const json_t *evaluation) {
    return (gt_curve_point){
        gt_field(evaluation, "step"), gt_field(evaluation, "time_s"),
        gt_level_of(target, gt_field(evaluation, "loss"), gt_field(evaluation, "accuracy"))};
}

gt_curve_point gt_last_evaluation(const gt_target *target, const json_t *result) {
    const json_t *evaluations = gt_field_at(result, "evaluations");
    return point_of(target, json_array_get(evaluations, json_array_size(evaluations) - 1));
}

gt_curve_point gt_curve_reaches(const gt_target *target, const json_t *result, double level) {
    const json_t *evaluations = gt_field_at(result, "evaluations");
    gt_curve_point before = {.level = NAN};
    for (size_t i = 0; i < json_array_size(evaluations); i++) {
        gt_curve_point now = point_of(target, json_array_get(evaluations, i));
        if (now.level <= level) {
            double back =
                isnan(before.level) ? 0 : (level - now.level) / (before.level - now.level);
            return (gt_curve_point){now.steps - back * (now.steps - before.steps),
                                    now.time_s - back * (now.time_s - before.time_s), level};
        }
        before = now;
    }
    return (gt_curve_point){INFINITY, INFINITY, level};
}

double gt_projected_steps(const gt_rivals *rivals, gt_curve_point now) {
    const gt_target *target = &rivals->scenario->target;
    if (!rivals->keenest)
        return now.steps;
    double done = gt_curve_reaches(target, rivals->keenest, now.level).steps,
           all = gt_curve_reaches(target, rivals->keenest, gt_target_level(target)).steps;
    return now.steps + fmax(0, all - done);
}

bool gt_is_hopeless(const void *context, int64_t steps, double time_s, double level) {
    const gt_rivals *rivals = context;
    double needed = gt_projected_steps(rivals, (gt_curve_point){(double)steps, time_s, level});
    return needed > LEEWAY * (double)rivals->scenario->steps ||
           needed * time_s / (double)steps > LEEWAY * rivals->best_s;
}
