/* Learns the deadline from the job's steps, and from the silences that came to nothing. */
#include "runtime/deadline.h"

#include <math.h>

/* A busy host's scheduler holds a thread back for far less than the first. The second holds until
 * a step has been timed. */
static const double LEAST_S = 1, FIRST_S = 10;
/* The deadline is at least so many steps, and so many of the longest silence. */
static const double STEPS = 2, SILENCES = 3;
static const double BEATS = 10, LONGEST_HEARTBEAT_S = 0.5;
/* In each step. One long step, as with an evaluation, says little of the next. */
static const double MOST_GROWTH = 1.25, SILENCE_KEPT = 0.999;

void gt_deadline_learn(gt_deadline *deadline, double step_s) {
    double usual_s = deadline->step_s > 0 ? deadline->step_s : step_s;
    deadline->step_s = fmin((usual_s + step_s) / 2, MOST_GROWTH * usual_s);
    deadline->silence_s *= SILENCE_KEPT;
}

double gt_deadline_s(const gt_deadline *deadline) {
    if (deadline->fixed_s > 0)
        return deadline->fixed_s;
    double by_steps_s = deadline->step_s > 0 ? STEPS * deadline->step_s : FIRST_S;
    return fmax(LEAST_S, fmax(by_steps_s, SILENCES * deadline->silence_s));
}

double gt_heartbeat_s(const gt_deadline *deadline) {
    /* Before the first step, the others may have a shorter deadline than this worker. */
    double deadline_s = fmin(gt_deadline_s(deadline), deadline->step_s > 0 ? INFINITY : LEAST_S);
    return fmin(deadline_s / BEATS, LONGEST_HEARTBEAT_S);
}

bool gt_is_silent(gt_deadline *deadline, gt_listening *listening, int64_t sign, double now_s) {
    /* A listener that was held up itself cannot blame that time on another. */
    double waited_s = fmin(now_s - listening->looked_s, 2 * gt_heartbeat_s(deadline));
    bool is_new = sign != listening->sign;
    if (is_new && listening->silent_s <= gt_deadline_s(deadline))
        deadline->silence_s = fmax(deadline->silence_s, listening->silent_s);
    *listening = (gt_listening){sign, now_s, is_new ? 0 : listening->silent_s + waited_s};
    return listening->silent_s > gt_deadline_s(deadline);
}
