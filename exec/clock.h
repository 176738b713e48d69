/* The wall clock, for everything that runs in real time. Tools use it too. */
#ifndef GT_EXEC_CLOCK_H
#define GT_EXEC_CLOCK_H

#include <time.h>

/* Seconds from an arbitrary start that all processes of a machine share. */
static inline double gt_wall_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline struct timespec gt_timespec_of(double seconds) {
    struct timespec span = {(time_t)seconds, 0};
    span.tv_nsec = (long)((seconds - (double)span.tv_sec) * 1e9);
    return span;
}

static inline void gt_nap(double seconds) {
    if (seconds > 0) {
        struct timespec span = gt_timespec_of(seconds);
        nanosleep(&span, NULL);
    }
}

#endif
