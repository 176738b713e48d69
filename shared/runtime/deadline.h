/* How long a worker may be silent before the others go on without it.
 *
 * Silence is the lack of any sign of life, and not lateness: a worker that evaluates or saves still
 * gives such signs. */
#ifndef GT_RUNTIME_DEADLINE_H
#define GT_RUNTIME_DEADLINE_H

#include <stdbool.h>
#include <stdint.h>

/* Start from zero. */
typedef struct gt_deadline {
    double fixed_s;   /* if positive, the deadline whatever is learnt */
    double step_s;    /* the usual one */
    double silence_s; /* the longest that has lately ended in a sign of life */
} gt_deadline;

/* One worker that is being listened for. Start from zero. */
typedef struct gt_listening {
    int64_t sign; /* any number that changes while it lives */
    double looked_s, silent_s;
} gt_listening;

void gt_deadline_learn(gt_deadline *deadline, double step_s);
double gt_deadline_s(const gt_deadline *deadline);
/* The time between two signs of life, and between two looks. */
double gt_heartbeat_s(const gt_deadline *deadline);
/* Takes the worker's latest sign, and says whether it has been silent past the deadline. */
bool gt_is_silent(gt_deadline *deadline, gt_listening *listening, int64_t sign, double now_s);

#endif
