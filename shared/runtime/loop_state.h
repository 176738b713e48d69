/* The state of the synchronous step loop, which its parts share. */
#ifndef GT_RUNTIME_LOOP_STATE_H
#define GT_RUNTIME_LOOP_STATE_H

#include "checkpoint/checkpoint.h"
#include "reduce/reducer.h"
#include "runtime/deadline.h"
#include "runtime/evaluator.h"
#include "runtime/made_up_values.h"
#include "runtime/options.h"
#include "runtime/step_setup.h"
#include "runtime/view.h"
#include "runtime/virtual_replicas.h"

/* What all members hold alike, besides the weights and the controller. */
typedef struct gt_progress {
    int64_t step;           /* steps finished */
    int64_t rounds;         /* finished in this run */
    int64_t round_start;    /* the steps finished before the last round */
    int64_t evaluated_step; /* at the last evaluation */
    double time_s, step_s;  /* the end and the length of the last */
    double first_loss;
    bool stopped, memory_in_use;
    gt_deadline deadline;
} gt_progress;

/* Bits of gt_report.flags. */
enum { GT_REPORTED = 1, GT_WANTS_STOP = 2, GT_IS_LOST = 4 };

/* A round is the steps up to and including one reduction: several with local SGD, and otherwise
 * one. */
typedef struct gt_loop {
    const gt_scenario *scenario;
    const gt_job_options *options;
    gt_engine *engine;
    gt_pool pool;

    gt_programs programs;
    gt_stage_buckets buckets; /* the dense ones of the rank's own stage */
    gt_submission *round;     /* [2 fragments + 1] */
    double built_for[5];      /* what the reducing programs depend on */

    gt_replica replica;
    gt_reducer reducer;
    gt_made_up_values made_up; /* where an engine moves real bytes, and no model trains */
    gt_evaluator evaluator;
    gt_controller controller;
    gt_checkpoints checkpoints;
    gt_group group, transfer_group;

    gt_progress progress;
    uint64_t *positions; /* [ranks] how far each shard of the data has been read */
    double aside_s;      /* evaluating and saving, which the next round's time includes */
    double round_samples;
    gt_step_record last_step;

    /* Local SGD: [values] the weights that the islands share, and the outer momentum. Only the
     * rank's own part of them is kept up. */
    float *anchor, *velocity;
    /* [values] on the device. They are the same, unless the ranks have a gt_commons. */
    float *outer_gradient, *outer_mean;
    gt_group block;  /* the ranks among which those parts are divided */
    bool rejoin_due; /* an island has returned, and has yet to get the state */
    double round_loss;
    int64_t round_steps;
    /* Sharded clipping: [ranks] each member's part of the squared norm, on the host and on the
     * device. */
    double *square_norms, *device_square_norms;

    gt_report *reports; /* [ranks] */
    gt_report *probes;  /* [ranks] the latest from those who are left out */
    gt_rank_observation *observed;
    gt_observation_record *observation_record;
    bool *scratch_members; /* [ranks] */
    /* [ranks] the decision for each one's worker, where a worker has several. */
    bool *rank_members;
    int *rank_batches;
    gt_view *view, *trial_view; /* where workers may leave; the second is scratch */
    int32_t *lost_tokens;       /* [ranks] scratch */
    char *recall;               /* what a returning rank is sent */
    bool left_behind;           /* the job ended while this engine's only rank was excluded */
    bool commits;               /* each round counts only once its members have voted for it */
    bool outlives_leader;       /* whose process may really die */
} gt_loop;

static inline bool gt_leads(const gt_loop *loop) {
    return gt_hosts(loop->engine, loop->group.ranks[0]);
}

/* Where the leader may die, every member keeps the job's records. */
static inline bool gt_keeps_records(const gt_loop *loop) {
    return gt_leads(loop) || loop->outlives_leader;
}

/* A PyTorch job cannot, and so neither does its simulation. */
static inline bool gt_probes_links(const gt_loop *loop) {
    return loop->controller.decision.probe_links && !loop->scenario->workload.user_model;
}

/* Policies decide for whole workers. These give what that means for a rank. */
static inline bool gt_is_chosen(const gt_loop *loop, int rank) {
    return loop->controller.decision.member[gt_worker_of(&loop->scenario->layout, rank)];
}

static inline bool gt_was_chosen(const gt_loop *loop, int rank) {
    return loop->controller.was_member[gt_worker_of(&loop->scenario->layout, rank)];
}

static inline int gt_batch_of(const gt_loop *loop, int rank) {
    return loop->controller.decision.batch[gt_worker_of(&loop->scenario->layout, rank)];
}

/* [ranks] of the first of those. */
static inline const bool *gt_chosen_ranks(const gt_loop *loop) {
    for (int rank = 0; loop->rank_members && rank < loop->scenario->cluster.ranks; rank++)
        loop->rank_members[rank] = gt_is_chosen(loop, rank);
    return loop->rank_members ? loop->rank_members : loop->controller.decision.member;
}

/* The ranks among which sharded weights are divided, and this one's place there. */
static inline const gt_group *gt_sharing_group(const gt_loop *loop) {
    return loop->block.ranks ? &loop->block : &loop->group;
}

static inline int gt_sharing_member(const gt_loop *loop) {
    return gt_own_member(loop->engine, gt_sharing_group(loop));
}

static inline bool gt_takes_part(const gt_loop *loop, int rank) {
    return gt_member_of(&loop->group, rank) >= 0;
}

#endif
