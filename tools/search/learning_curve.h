/* Reads the evaluations of a result that trained. Levels are those of gt_level_of. */
#ifndef GT_SEARCH_LEARNING_CURVE_H
#define GT_SEARCH_LEARNING_CURVE_H

#include "scenario/scenario.h"

typedef struct gt_curve_point {
    double steps, time_s, level;
} gt_curve_point;

/* All NAN for a result without any. */
gt_curve_point gt_last_evaluation(const gt_target *target, const json_t *result);
/* Where the curve first gets down to the level, on a straight line between two evaluations. Its
 * steps and time are INFINITY if it never does. */
gt_curve_point gt_curve_reaches(const gt_target *target, const json_t *result, double level);

/* What a run has to beat. */
typedef struct gt_rivals {
    const gt_scenario *scenario;
    const json_t *keenest; /* the result that took the fewest steps to the target; or NULL */
    double best_s;         /* the least time to it */
} gt_rivals;

/* The steps to the target of a run that goes on from this point as the keenest did. */
double gt_projected_steps(const gt_rivals *rivals, gt_curve_point now);
/* A gt_target's `gives_up`, for a context of gt_rivals. */
bool gt_is_hopeless(const void *rivals, int64_t steps, double time_s, double level);

#endif
