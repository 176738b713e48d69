/* Membership: who takes part in a job, and which of its reductions count.
 *
 * One register holds the job's view. A worker changes it only by compare-and-set, with what
 * gt_view_amend makes of a motion, and gt_next_move tells it what the view asks of it. Both are
 * pure, so PyTorch's store, MPI and a simulation all drive this same code.
 *
 * The workers of an epoch share connections. Each does the work, and then votes. One that has heard
 * every vote moves to commit, which holds only if the epoch has not changed meanwhile. So every
 * survivor has the result of a commit, and the register says whether to apply it. */
#ifndef GT_RUNTIME_VIEW_H
#define GT_RUNTIME_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum gt_view_phase {
    GT_VIEW_UNUSED,
    GT_VIEW_GATHERING, /* until every seat is taken */
    GT_VIEW_RUNNING,
    GT_VIEW_STOPPED, /* too few were left */
    GT_VIEW_CLOSED
} gt_view_phase;

/* The last two take part. */
typedef enum gt_seat_role {
    GT_SEAT_EMPTY,
    GT_SEAT_APPLICANT, /* waits for the next commit to let it in */
    GT_SEAT_STANDBY,   /* left out, until a policy wants it */
    GT_SEAT_JOINING,   /* gets the state in this epoch, and is a member from the next commit */
    GT_SEAT_MEMBER
} gt_seat_role;

typedef struct gt_seat {
    int32_t token;    /* of its worker, which no other has had; never 0 */
    int16_t role;     /* a gt_seat_role */
    int16_t finished; /* its loop has ended, and it waits for the others' to */
} gt_seat;

typedef struct gt_view {
    int64_t run; /* counts the jobs that have used the register */
    int64_t epoch, commits;
    int32_t phase;
    int32_t least; /* workers, below which the job stops */
    int64_t seat_count;
    gt_seat seats[]; /* one for each worker, in the order of their ranks */
} gt_view;

/* What a worker knows of itself. */
typedef struct gt_voter {
    int64_t run;     /* 0 until it has had a seat */
    int64_t epoch;   /* whose connections it has */
    int64_t commits; /* that its state includes */
    int32_t token;
    bool has_voted; /* for the next */
} gt_voter;

typedef enum gt_motion_kind {
    GT_MOTION_FOUND, /* takes a seat if the job has yet to start */
    GT_MOTION_APPLY, /* takes a seat in a running job */
    GT_MOTION_COMMIT,
    GT_MOTION_COMMIT_AND_ADMIT, /* where the members can pass on their state */
    GT_MOTION_REUNITE,          /* commits and lets everyone in; once all are, none is finished */
    GT_MOTION_CLOSE,            /* likewise, but once all are, the job ends */
    GT_MOTION_CHOOSE,           /* follows a policy, straight after a commit */
    GT_MOTION_BREAK,            /* the epoch's connections have failed; `lost` have closed theirs */
    GT_MOTION_EVICT,            /* `lost` are silent, or are the mover itself */
    GT_MOTION_FINISH,
    GT_MOTION_GO_ON /* without those who have finished */
} gt_motion_kind;

typedef struct gt_motion {
    int32_t kind;
    int32_t seat;        /* found, apply: the one to take if it is free */
    int32_t seats;       /* found: how many there are; apply: how many there may be */
    int32_t least;       /* found */
    const bool *chosen;  /* choose: [seat_count] */
    const int32_t *lost; /* break, evict: tokens */
    int32_t lost_count;
} gt_motion;

typedef enum gt_move {
    GT_MOVE_TAKE_RESULT, /* what it voted for is committed */
    GT_MOVE_DROP_RESULT, /* it is not, or not known to be */
    GT_MOVE_STOP,
    GT_MOVE_END,
    GT_MOVE_SIT, /* it has no seat */
    GT_MOVE_WAIT,
    GT_MOVE_PROBE, /* time a step on its own */
    GT_MOVE_JOIN,  /* connect, and get the state */
    GT_MOVE_CONNECT,
    GT_MOVE_WORK,
    GT_MOVE_REUNITE /* all who take part have finished */
} gt_move;

static inline size_t gt_view_bytes(int64_t seats) {
    return sizeof(gt_view) + (size_t)seats * sizeof(gt_seat);
}

static inline bool gt_seat_takes_part(const gt_seat *seat) {
    return seat->role >= GT_SEAT_JOINING;
}

/* Changes the view in place, or returns false if the motion no longer applies. The view must have
 * room for the motion's `seats`. A view of zeros is a register that has not been used. */
bool gt_view_amend(gt_view *view, const gt_voter *mover, const gt_motion *motion);
gt_move gt_next_move(const gt_view *view, const gt_voter *voter);
/* Or -1. */
int gt_seat_of(const gt_view *view, int32_t token);

#endif
