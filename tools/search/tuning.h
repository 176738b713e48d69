/* What `tune` is asked: its scenario, its objective and its bounds. */
#ifndef GT_SEARCH_TUNING_H
#define GT_SEARCH_TUNING_H

#include "scenario/load.h"

#define GT_OBJECTIVES "step-time|tail|cost|time-to-accuracy"
typedef enum gt_objective { GT_STEP_TIME, GT_TAIL, GT_COST, GT_TIME_TO_ACCURACY } gt_objective;

typedef struct gt_tuning {
    gt_scenario_source source;
    const gt_scenario *scenario; /* the file with those sets */
    int objective, jobs;
    /* Bounds on loss; 0 when not given. */
    double max_ratio, max_error;
    const float *sample; /* the gradient that max_error is measured on */
    gt_shape sample_shape;
    int64_t max_local_steps;
    bool may_exclude;
    double budget_steps;     /* of real training; 0 for the default */
    const char *compressors; /* "a,b": only these; NULL for all */
    void (*progress)(void *context, int64_t done);
    void *context;
} gt_tuning;

#endif
