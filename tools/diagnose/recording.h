/* What the ranks of a real job did. Each has a lane of its own work, which launches communication
 * and waits for it. Times are in microseconds, as profilers give them. */
#ifndef GT_DIAGNOSE_RECORDING_H
#define GT_DIAGNOSE_RECORDING_H

#include "import/stalls.h"
#include "import/stream.h"

#include <jansson.h>
#include <stdint.h>

enum { GT_MAX_TRACED_RANKS = 4096, GT_MAX_TRACED_EVENTS = 20000000, GT_MAX_CALLS = 4000000 };

/* What a lane's time goes to. Where they overlap, the first counts. */
typedef enum gt_activity {
    GT_WAITING,
    GT_DOING_FORWARD,
    GT_DOING_BACKWARD,
    GT_DOING_UPDATE,
    GT_DOING_INPUT,
    GT_DOING_PAUSE,
    GT_DOING_HOST, /* the rest: the device is idle, and waits for no other rank */
    GT_ACTIVITIES
} gt_activity;

typedef enum gt_call_kind {
    GT_CALL_ALL_REDUCE,
    GT_CALL_REDUCE_SCATTER,
    GT_CALL_ALL_GATHER,
    GT_CALL_BROADCAST,
    GT_CALL_ALL_TO_ALL,
    GT_CALL_BARRIER,
    GT_CALL_SEND,
    GT_CALL_RECEIVE,
    GT_CALL_KINDS
} gt_call_kind;

/* One rank's part in a collective, or in a send. */
typedef struct gt_call {
    gt_call_kind kind;
    int step;        /* its place in the lane's steps */
    uint64_t group;  /* 0 if unknown */
    uint64_t queue;  /* calls of one queue run in turn; 0 for none */
    int members;     /* of the group; 0 if unknown */
    int peer;        /* of a send or receive; -1 if unknown */
    double sequence; /* the same on every member; -1 if unknown */
    double bytes;    /* of this rank's input; 0 if unknown */
    double ready_us, end_us;
    double blocked_us; /* the lane waited from then to the end; not before `end_us` if it did not */
    double needed_us;  /* the lane goes on from here only once it has ended */
    bool ends_late;    /* its end is when the lane looked, and it may have ended long before */

    /* gt_match_calls fills these. */
    int before;         /* on its queue; or -1 */
    int member;         /* its place in the recording's members; -1 outside the steps in use */
    double transfer_us; /* from the arrival of the last member that it waited for */
} gt_call;

/* A stretch of a lane, which ends in a launch, a wait or the end of a step. */
typedef struct gt_piece {
    double end_us;
    float us[GT_ACTIVITIES];
    int step;
    int call; /* or -1 */
    bool launches;
} gt_piece;

typedef struct gt_lane_step {
    double number, start_us, end_us;
    double work; /* the multiply-adds of its products; 0 if unknown */
} gt_lane_step;

typedef struct gt_lane {
    const char *path;
    int rank, stage;
    double offset_us; /* added to its times, it gives the first lane's clock */
    GT_LIST(gt_lane_step) steps;
    GT_LIST(gt_call) calls; /* by ready_us, once it is cut */
    GT_LIST(gt_piece) pieces;
    int first_step; /* of those in use */
    bool has_global_peers;
} gt_lane;

/* A call in its meeting. Those of a meeting stand together, in the order that they arrived. */
typedef struct gt_member {
    int lane, call;
    int first, count;  /* its meeting's place among the members, and its size */
    int waited_for;    /* the place of the last member that arrived before this one ended */
    double arrival_us; /* on the common clock */
} gt_member;

typedef struct gt_recording {
    GT_LIST(gt_lane) lanes; /* by rank */
    GT_LIST(gt_member) members;
    int ranks;         /* of the job */
    int steps, stages; /* in use on every lane; and of its pipeline */
    size_t calls;
    bool on_cpus, from_timers, shares_clock;
    bool keeps_clocks; /* the hosts' own were believed, so members' ends can be compared */
    char device[96];
    json_t *warnings; /* not its own */
} gt_recording;

void gt_recording_free(gt_recording *recording);

/* What the readers share. Lanes move as more are added; NULL past the limit or without memory. */
gt_status gt_add_lane(gt_recording *recording, const char *path, int rank, gt_lane **lane,
                      gt_error *error);
/* The kind that a name such as "nccl:_all_gather_base" or "forward-recv" means, or GT_CALL_KINDS.
 */
gt_call_kind gt_call_kind_of(const char *name);
/* Cuts a lane that has its steps and calls into pieces. `doing` has the spans of each activity
 * between GT_WAITING and GT_DOING_HOST, and is used up. */
gt_status gt_cut_lane(gt_recording *recording, gt_lane *lane, gt_stalls doing[GT_ACTIVITIES],
                      gt_error *error);

static inline bool gt_add_span(gt_stalls *spans, double start_us, double end_us) {
    return end_us <= start_us ||
           GT_APPEND(*spans, ((gt_stall){.start_us = start_us, .end_us = end_us}));
}

static inline bool gt_is_pair(const gt_call *call) {
    return call->kind >= GT_CALL_SEND;
}

static inline gt_call *gt_call_of(const gt_recording *recording, const gt_member *member) {
    return &recording->lanes.items[member->lane].calls.items[member->call];
}

/* A step of a lane as a place among those in use, or -1. */
static inline int gt_used_step(const gt_recording *recording, const gt_lane *lane, int step) {
    step -= lane->first_step;
    return step >= 0 && step < recording->steps ? step : -1;
}

static inline double gt_compute_us(const float us[GT_ACTIVITIES]) {
    return (double)us[GT_DOING_FORWARD] + us[GT_DOING_BACKWARD] + us[GT_DOING_UPDATE];
}

static inline double gt_own_us(const float us[GT_ACTIVITIES]) {
    return gt_compute_us(us) + us[GT_DOING_INPUT] + us[GT_DOING_PAUSE] + us[GT_DOING_HOST];
}

/* The lower of two middle values, or 0 of none. It sorts them. */
double gt_median(double *values, size_t count);
/* The mean step, over the lanes. */
double gt_measured_us(const gt_recording *recording);
/* What a member sends in a meeting of so many; 0 if unknown. */
double gt_call_wire_bytes(const gt_call *call, int members);
/* The hops that follow each other in it. */
double gt_call_rounds(const gt_call *call, int members);

#endif
