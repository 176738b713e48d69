/* Ranks that do the same things at the same times, as one. It runs their programs on streams, and
 * shares their GPU. */
#ifndef GT_SIM_ENGINE_RANK_CLASS_H
#define GT_SIM_ENGINE_RANK_CLASS_H

#include "runtime/spans.h"
#include "sim/network/communicator.h"

/* For each rank of a class. */
typedef struct gt_work_done {
    double pass_s, update_s, compression_s, sent_bytes;
    float delay_s[GT_DELAY_SLOTS];
    gt_usage usage;
} gt_work_done;

typedef struct gt_class_outcome {
    gt_work_done done;
    double lead_s; /* by which it ended before the last class */
} gt_class_outcome;

struct gt_rank_class;

/* One call of gt_engine.run, for all its classes. */
typedef struct gt_class_run {
    gt_engine *engine;
    const gt_scenario *scenario;
    gt_clock *clock;
    gt_actor *actor; /* woken when the last class has ended */
    const gt_submission *submissions;
    int submission_count, unfinished;
    /* Optional: noise that a class takes from other ranks than its first. */
    double (*jitter_of)(const struct gt_rank_class *ranks, int64_t step);
    gt_held (*slowdown_of)(const struct gt_rank_class *ranks, gt_op_kind kind);
    struct gt_noise *noise;
    const gt_traced *traced; /* NULL without a timeline */
} gt_class_run;

typedef struct gt_rank_class {
    gt_class_run *run;
    int rank, count; /* its first rank, and how many it has */
    uint32_t traced; /* a bit for each of the timeline's ranks that it has */
    /* By group: that of its collectives or sends, and that of its receives. */
    gt_communicator *communicators[GT_MAX_GROUPS][2];
    gt_class_outcome outcome;   /* of the last run */
    double passes_end_s, end_s; /* in the last that was simulated, in simulated time */

    /* The rest is rank_class.c's. */
    gt_participant participant;
    const gt_submission *submission;
    const gt_role *role;
    int64_t step, timed_step; /* the second is the one that `step_start_s` and `jitter` are for */
    bool has_events, has_stepped, traces, advancing;
    double step_start_s, jitter;
    double idle_since_s;                   /* of the compute stream */
    int last_ended;                        /* a stream */
    int cursor[GT_MAX_STREAMS];            /* the first operation that has not ended */
    uint32_t idle, unfinished, on_network; /* a bit for each stream */
    double network_share;                  /* of the GPU, that those on the network take */
    gt_collective *values;                 /* [GT_MAX_STREAMS] with real values */
    gt_op *resized;                        /* [streams] where replicas have batches of their own */

    /* The operation on the compute stream. Events slow it by `slowdown`, and it gets `gpu_share` of
     * the GPU. */
    gt_timer compute_timer;
    double work_left_s, slowdown, gpu_share, since_s, started_job_s;
    bool computing, coding;
    struct gt_side_timer {
        gt_timer timer;
        int stream;
    } side_timers[GT_MAX_STREAMS]; /* for coding and copies */
} gt_rank_class;

/* Starts on the run's submissions. */
void gt_rank_class_start(gt_rank_class *ranks);

#endif
