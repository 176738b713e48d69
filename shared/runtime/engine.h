/* The seam: everything that the step loop asks of the world. Each engine fills in one table.
 *
 * One engine may host many ranks that run the same code. Its devices then hold no values. */
#ifndef GT_RUNTIME_ENGINE_H
#define GT_RUNTIME_ENGINE_H

#include "learn/learn.h"
#include "program/bindings.h"
#include "record/record.h"
#include "runtime/snapshots.h"

/* A program to run, once for each of some steps. A rank starts a step when it has ended the one
 * before, without waiting for the others. */
typedef struct gt_submission {
    const gt_program *program;
    int64_t first_step, steps;
    const bool *member;  /* [ranks] those who take part, or NULL for all */
    uint64_t membership; /* changes when `member` does */
    const int *batch;    /* [ranks] or NULL for the scenario's */
    bool own_speed;   /* an executor takes the time that the bindings take for a pass, and not the
                         stated time */
    bool untimed;     /* a rehearsal */
    double checked_s; /* the members know of every failure that could be noticed by then */
    gt_bindings bindings;
} gt_submission;

/* Collectives are timed in a few slots, so that each slot's minimum over the ranks is the time
 * that the last rank to arrive saw: the network's delay without the wait. */
enum { GT_DELAY_SLOTS = 8 };

/* What a rank tells the others about a step. */
typedef struct gt_report {
    /* The engine fills these, since it was last asked. */
    double time_s, compute_s, compression_s, sent_bytes;
    float delay_s[GT_DELAY_SLOTS]; /* of the gradients' collectives */
    /* The loop fills these. */
    double payload_bytes;
    double value; /* the loss, or whatever an exchange outside a step is about */
    float link_rate;
    uint32_t flags;
} gt_report;

/* What else an engine's ranks did since it was last asked, on average. It is not shared. */
typedef struct gt_usage {
    double other_collectives_s; /* those that no compressor shortens */
    double input_s;             /* waiting for data */
    double idle_s[GT_IDLE_KINDS];
} gt_usage;

static inline void gt_usage_add(gt_usage *sum, const gt_usage *more, double weight) {
    sum->other_collectives_s += weight * more->other_collectives_s;
    sum->input_s += weight * more->input_s;
    for (int kind = 0; kind < GT_IDLE_KINDS; kind++)
        sum->idle_s[kind] += weight * more->idle_s[kind];
}

/* Where an operation's time on the network counts. */
static inline void gt_count_delay(const gt_op *op, double seconds, float delay_s[GT_DELAY_SLOTS],
                                  gt_usage *usage) {
    if (op->task == GT_TASK_REDUCE)
        delay_s[op->bucket % GT_DELAY_SLOTS] += (float)seconds;
    else if (op->kind != GT_OP_RECEIVE) /* its send counts */
        usage->other_collectives_s += seconds;
}

typedef struct gt_message {
    int peer, kind; /* the peer is an endpoint */
    int64_t numbers[3];
    gt_report report;
    const void *data;
    size_t bytes;
    bool on_device; /* gradients or weights, which count as traffic */
    double scale;   /* as a collective's */
    bool untimed;   /* a simulation delivers it at once */
} gt_message;

/* time_link sends this much, and waits this long for the answer. */
enum { GT_LINK_PROBE_BYTES = 256 << 10, GT_LINK_PROBE_PATIENCE_S = 1 };

typedef struct gt_engine gt_engine;
struct gt_engine {
    int first_rank, hosted; /* the endpoints that this engine acts for */
    gt_device *device[2];   /* of the compute stream and the codec stream */
    const gt_gemm *gemm;    /* for real models; NULL for the CPU's */
    bool is_simulated;
    gt_snapshots *snapshots; /* where the job can outlive a process; otherwise NULL */
    gt_error *error;         /* explains any failure below */

    /* Sets the clock and forgets earlier work. All endpoints call it together. After a death
     * the clock runs on. */
    gt_status (*start_clock)(gt_engine *engine, double time_s);
    double (*now)(gt_engine *engine);
    /* Lets this much of the job's time pass at once. Only an engine that is given a gt_whole_job
     * needs it. */
    void (*skip)(gt_engine *engine, double seconds);

    /* Waits, for something that the engine does not carry out. */
    gt_status (*pause)(gt_engine *engine, double seconds);

    /* For gt_submit. */
    gt_status (*run)(gt_engine *engine, const gt_submission *submissions, int count);
    /* Runs one collective between programs, and waits for it. */
    gt_status (*collective)(gt_engine *engine, gt_collective *collective);
    /* Fills the engine's fields of reports[0] to reports[hosted - 1], but for detached ranks. */
    void (*take_reports)(gt_engine *engine, gt_report *reports, gt_usage *usage);

    /* Gives every member all of `reports` [ranks]: each member's own entry, and the first member's
     * entries for ranks outside the group. Unless `timed`, a simulation charges nothing for it. */
    gt_status (*agree)(gt_engine *engine, const gt_group *group, gt_report *reports, bool timed);

    /* Sending copies the data and returns at once, so bindings may do it; messages may overtake
     * each other. Received data lasts until the next call. The peer is -1 if nothing came within
     * `timeout_s`. */
    gt_status (*send)(gt_engine *engine, const gt_message *message);
    gt_status (*receive)(gt_engine *engine, double timeout_s, gt_message *message);
    /* Times a short transfer from a hosted rank, whatever the peer is doing. */
    gt_status (*time_link)(gt_engine *engine, int rank, int peer, double *rate);

    /* Runs `alone` for one hosted rank that leaves the group. If it is the only one, that happens
     * in the call. Otherwise it goes on beside the rest, until `attach` waits for its end. */
    gt_status (*detach)(gt_engine *engine, int rank,
                        gt_status (*alone)(gt_engine *engine, void *context), void *context);
    gt_status (*attach)(gt_engine *engine, int rank);

    void (*publish)(gt_engine *engine, const gt_record *record);
    /* The job is about to free its buffers. After a failure, work in flight may still use them. */
    void (*settle)(gt_engine *engine, gt_status status);
};

/* Runs the submissions in order, and returns when every hosted rank has ended the last. All of an
 * engine's programs must have the same mesh. */
static inline gt_status gt_submit(gt_engine *engine, const gt_submission *submissions, int count) {
    for (int i = 0; i < count; i++)
        if (!submissions[i].program->valid)
            return GT_FAIL(engine->error, GT_ERR_RUN, "a program has not passed the validator");
    return engine->run(engine, submissions, count);
}

static inline bool gt_hosts(const gt_engine *engine, int rank) {
    return rank >= engine->first_rank && rank < engine->first_rank + engine->hosted;
}

/* This engine's place in the group. One that hosts many ranks acts as the first member. */
static inline int gt_own_member(const gt_engine *engine, const gt_group *group) {
    return engine->hosted == 1 ? gt_member_of(group, engine->first_rank) : 0;
}

#endif
