/* The step loop's reducer, policies and records, for a training loop that is somebody else's.
 * gradtwin/_native.py declares the same calls for ctypes. */
#ifndef GT_PYTHON_BRIDGE_H
#define GT_PYTHON_BRIDGE_H

#include "record/recorder.h"
#include "runtime/deadline.h"
#include "runtime/loop_state.h"
#include "runtime/view.h"

#define GT_BRIDGE_EXPORT __attribute__((visibility("default")))

/* The last step as this rank knows it. A figure that the job does not have is NAN. */
typedef struct gt_live_view {
    double step, batch, level, loss;
    double step_time_s, delay_s, compression_s, waiting_s;
    double sent_bytes, compression_ratio;
} gt_live_view;

/* What the host framework does for the engine. The members are the ranks that take part in a step,
 * and a rank's peers are the members that it reduces with. */
typedef struct gt_host {
    /* Queues gt_bridge_run_job on the second stream, and has the compute stream wait for that. */
    gt_status (*start)(const gt_op *job);
    gt_status (*wait)(const gt_op *job);
    /* On a GPU. Each read gives the time of the oldest unread event, on the device's clock. */
    gt_status (*record_event)(int aside);
    gt_status (*read_event)(double *seconds);
    gt_status (*select)(const int *ranks, int count);
    gt_status (*select_peers)(const int *ranks, int count);
    /* Among peers, on the device and in place. `gather` fills the first `bytes` of every peer's
     * slot. `swap` sends part of slot m of `input` to peer m, and receives into slot m of `data`.
     */
    gt_status (*all_reduce)(void *data, size_t count, int element);
    gt_status (*reduce_scatter)(void *data, size_t count, int element);
    gt_status (*gather)(void *data, size_t stride, size_t bytes);
    gt_status (*swap)(const void *input, const size_t *input_sizes, void *data, const size_t *sizes,
                      size_t stride);
    /* In host memory: all-gathers among peers and among members, and the first member's broadcast.
     */
    gt_status (*share_sizes)(const void *own, void *all, size_t bytes);
    gt_status (*share)(const void *own, void *all, size_t bytes);
    gt_status (*announce)(void *data, size_t bytes);
    gt_status (*publish)(int kind, int64_t step, const void *data, size_t bytes);
    /* On every rank: its mean loss in the round that is being voted on, each round's end, and each
     * decision as JSON. */
    gt_status (*read_loss)(double *loss);
    gt_status (*show)(const gt_live_view *view);
    gt_status (*decided)(const char *decision, bool leads);
} gt_host;

/* What a span's time counts as. Time in no account is compute. */
typedef enum gt_account {
    GT_ACCOUNT_NONE,
    GT_ACCOUNT_CODEC,
    GT_ACCOUNT_DELAY,           /* a bucket is on the network */
    GT_ACCOUNT_IDLE,            /* the compute stream waits */
    GT_ACCOUNT_OTHER_COLLECTIVE /* and does so for a collective of the host's own */
} gt_account;

typedef struct gt_bridge_span {
    int stream, bucket;
    gt_account account;
    const char *label; /* on the timeline; NULL keeps it off */
} gt_bridge_span;

typedef struct gt_bridge_clock {
    bool uses_events;
    bool stopped; /* the last span has ended the step */
    double origin_s, device_origin_s;
    gt_bridge_span *pending; /* whose events are unread */
    size_t pending_count, pending_capacity;
    /* Since the last report. The pairs are of the two streams, and each writes only its own. */
    double report_s, mark_s[2], codec_s[2], idle_s, other_collectives_s;
    float delay_s[GT_DELAY_SLOTS];
} gt_bridge_clock;

/* What a member says at the end of a round. */
typedef struct gt_vote {
    gt_report report;
    int64_t step, steps; /* before the round, and in it */
    int64_t passed_over; /* batches that it read and did not use */
    int64_t announces;   /* the first member's word on those who stand by will follow */
} gt_vote;

typedef struct gt_bridge {
    gt_engine engine; /* first, so that the engine's calls find the bridge */
    gt_host host;
    gt_scenario *written; /* as in its file */
    gt_scenario scenario; /* the same without an end, and with the real model's tensors */
    gt_loop loop;
    gt_job_options options;
    gt_device host_device;
    gt_pool layout; /* what depends on the order of the tensors */
    gt_state state;
    gt_recorder *recorder;
    char *text;        /* the last that was returned */
    size_t *sizes;     /* [2 * ranks] */
    uint64_t selected; /* the members' id */
    gt_group peers;
    bool *is_peer;        /* [ranks] */
    gt_program reduction; /* of the buckets in hand */
    int64_t step, first_step;
    bool fixed_sizes;      /* a payload's size follows from its count of values, so none need ask */
    gt_status late_status; /* of calls that cannot return one */
    /* Of the reduction's program: the first operation not started, and the first not waited for. */
    int next_op, next_job;
    gt_bridge_clock clock;
    double sent_bytes; /* since the last report */
    gt_vote vote;      /* its own. Until a commit, the report adds up over the attempts. */
    gt_vote *votes;    /* [ranks] by member */
    gt_usage usage;
    double *probes_s; /* [workers] as gt_bridge_vote takes them */
    gt_group dealt;   /* the members when the round's samples were dealt */
} gt_bridge;

/* What this rank does in the next step. */
typedef struct gt_turn {
    int64_t step;
    uint64_t position;
    int shard, batch;
    float weight; /* to multiply its gradient by */
} gt_turn;

/* A range of the tensors laid end to end, which an island's copies divide among them. */
typedef struct gt_piece {
    size_t offset, count;
    int fragment;
} gt_piece;

/* The ranks that share one copy of the model. */
static inline int gt_bridge_shards(const gt_scenario *scenario) {
    return gt_zero_stage(&scenario->strategy) > 0 ? (int)scenario->layout.shard : 1;
}

/* Peers are this many ranks apart: an island, a copy under HSDP, or else one. */
static inline int gt_bridge_peer_stride(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    return layout->has_outer_steps      ? (int)layout->dp
           : layout->shard < layout->dp ? gt_bridge_shards(scenario)
                                        : 1;
}

/* The first step finds the tensors' order, and in the second DDP rebuilds its buckets. Local SGD
 * records a round as equal steps, so its whole first round is left out. */
static inline int64_t gt_bridge_warmup_steps(const gt_scenario *scenario) {
    int64_t round = scenario->layout.has_outer_steps ? scenario->strategy.local_steps : 1;
    return round > 2 ? round : 2;
}

static inline gt_bridge *gt_bridge_of(gt_engine *engine) {
    return (gt_bridge *)engine;
}

/* engine.c */
void gt_bridge_fill_engine(gt_bridge *bridge);
gt_status gt_bridge_select(gt_bridge *bridge, const gt_group *group);

/* clock.c */
double gt_bridge_now(gt_engine *engine);
void gt_bridge_take_reports(gt_engine *engine, gt_report *report, gt_usage *usage);
/* Sets the clock, and forgets the work since the last report. */
GT_BRIDGE_EXPORT void gt_bridge_set_clock(gt_bridge *bridge);
/* The next report is of the time up to here. */
void gt_bridge_stop_clock(gt_bridge *bridge);
/* The span began where the last one of its stream ended. */
void gt_bridge_end_span(gt_bridge *bridge, int stream, gt_account account, const char *label,
                        int bucket);
/* On a GPU: the waits so far in this step were beside the passes, and did not hold them up. */
void gt_bridge_hide_waits(gt_bridge *bridge);
/* These go round a collective of the host's own, such as FSDP's all-gather. */
GT_BRIDGE_EXPORT void gt_bridge_begin_wait(gt_bridge *bridge);
GT_BRIDGE_EXPORT void gt_bridge_end_wait(gt_bridge *bridge);

/* program.c: runs the reduction's operations up to the next bucket's gradient, or to the end. Each
 * series of them that is not on the compute stream is a job, named by its first. */
gt_status gt_bridge_advance(gt_bridge *bridge, bool to_end);
GT_BRIDGE_EXPORT gt_status gt_bridge_run_job(gt_bridge *bridge, const gt_op *job);

/* setup.c. `error` explains every later failure too. Destroy `*bridge` even after a failure. */
GT_BRIDGE_EXPORT gt_status gt_bridge_load(const char *path, const char *const *sets, int set_count,
                                          const gt_policy *const *policies, gt_error *error,
                                          gt_bridge **bridge);
/* JSON: the scenario, and what the host needs to know of it. */
GT_BRIDGE_EXPORT const char *gt_bridge_describe(gt_bridge *bridge);
/* `devices` is one for each stream, or NULL for the CPU. `values` is how many a rank reduces. A job
 * that `commits` has no members until gt_bridge_take_view. */
GT_BRIDGE_EXPORT gt_status gt_bridge_open(gt_bridge *bridge, const gt_host *host, int rank,
                                          gt_device *const *devices, size_t values,
                                          bool uses_events, bool commits);
GT_BRIDGE_EXPORT void gt_bridge_destroy(gt_bridge *bridge);
gt_status gt_bridge_list_state(gt_bridge *bridge);

/* The state, field by field, and NULL past the last. Fields in host memory are alike on all
 * members. Those on the device are the rank's own: error feedback, and each bucket's compressor
 * state. */
GT_BRIDGE_EXPORT const gt_state_field *gt_bridge_field(gt_bridge *bridge, size_t index);
/* Fills the fields that a state of version 1 held as these two structs. False if they do not fit.
 */
GT_BRIDGE_EXPORT bool gt_bridge_read_version1(gt_bridge *bridge, const char *progress,
                                              size_t progress_bytes, const char *controller,
                                              size_t controller_bytes);
/* Where gt_bridge_keep has put a copy of a field on the device; or NULL. */
GT_BRIDGE_EXPORT void *gt_bridge_kept_copy(const gt_bridge *bridge, const void *data);
/* Call after overwriting the fields. */
GT_BRIDGE_EXPORT void gt_bridge_restore(gt_bridge *bridge, bool resumed);

/* buckets.c: takes the tensors in the order that they become ready, or FSDP's units, and gives each
 * one's bucket. The compressor starts afresh. */
GT_BRIDGE_EXPORT gt_status gt_bridge_lay_out(gt_bridge *bridge, const gt_shape *shapes,
                                             size_t count, int *bucket_of);
/* Local SGD cuts those buckets into pieces, which are then the buckets. False past the last. */
GT_BRIDGE_EXPORT bool gt_bridge_piece(const gt_bridge *bridge, int bucket, gt_piece *piece);

/* Starts `count` buckets whose values lie end to end. They are float32, or with the
 * compressor `none` one bucket may be bfloat16. */
GT_BRIDGE_EXPORT gt_status gt_bridge_exchange(gt_bridge *bridge, int first, int count,
                                              float *values, int value_bytes);

/* step.c: a round is begin, some reductions, end, vote, commit. A reduction is an exchange or the
 * start of each bucket in order, then finish, and then the host scales the buckets. */
GT_BRIDGE_EXPORT int64_t gt_bridge_steps(const gt_bridge *bridge);
/* For a step that turns out to have been a micro-batch, or a round that another island led. */
GT_BRIDGE_EXPORT void gt_bridge_set_steps(gt_bridge *bridge, int64_t steps);
/* As gt_held_back_keep and gt_held_back_settle. */
GT_BRIDGE_EXPORT void gt_bridge_keep(gt_bridge *bridge);
GT_BRIDGE_EXPORT void gt_bridge_take_back(gt_bridge *bridge, double applied_share);
GT_BRIDGE_EXPORT void gt_bridge_turn(gt_bridge *bridge, gt_turn *turn);
GT_BRIDGE_EXPORT gt_status gt_bridge_begin(gt_bridge *bridge);
/* Whether the reduction's program has to be built again. */
bool gt_bridge_follow_decision(gt_bridge *bridge);
GT_BRIDGE_EXPORT gt_status gt_bridge_start(gt_bridge *bridge, int bucket, float *values);
GT_BRIDGE_EXPORT gt_status gt_bridge_finish(gt_bridge *bridge, float *scale);
/* `other_bytes` is what the rank sent in the host's own collectives. */
GT_BRIDGE_EXPORT void gt_bridge_end(gt_bridge *bridge, int64_t steps, int64_t passed_over,
                                    double other_bytes);
/* Has the members exchange their votes. The first gives `probes_s` if any worker stands by: each
 * one's time to compute a step, NAN if that is no news, and INFINITY where there is no worker. */
GT_BRIDGE_EXPORT gt_status gt_bridge_vote(gt_bridge *bridge, const double *probes_s);
/* Counts the round. Without all the votes it cannot be recorded, nor shown to the policies. */
GT_BRIDGE_EXPORT gt_status gt_bridge_commit(gt_bridge *bridge, bool has_votes);
/* Both, for a job that loses no workers. This may run later or on another thread, but must end
 * before any other call. */
GT_BRIDGE_EXPORT gt_status gt_bridge_observe(gt_bridge *bridge);

/* live.c: tell the host. The second is the controller's sink, and its context the bridge. */
gt_status gt_bridge_show_step(gt_bridge *bridge);
void gt_bridge_tell_action(void *context, const char *policy, const gt_action *action);

/* members.c: connects those who take part in the view. */
GT_BRIDGE_EXPORT gt_status gt_bridge_take_view(gt_bridge *bridge, const gt_view *view);
/* Tells the policies of that view. `has_joined` says whether this rank's memory is stale. */
GT_BRIDGE_EXPORT void gt_bridge_follow_view(gt_bridge *bridge, const gt_view *view,
                                            bool has_joined);
/* Deals the round's samples among these [workers]. */
GT_BRIDGE_EXPORT void gt_bridge_deal(gt_bridge *bridge, const bool *workers);
/* The time that a rank which is left out has computed for since it last asked. */
GT_BRIDGE_EXPORT double gt_bridge_probe(gt_bridge *bridge);
/* The protocol's own functions. */
GT_BRIDGE_EXPORT bool gt_bridge_amend(gt_view *view, const gt_voter *mover,
                                      const gt_motion *motion);
GT_BRIDGE_EXPORT int gt_bridge_next_move(const gt_view *view, const gt_voter *voter);
GT_BRIDGE_EXPORT void gt_bridge_learn(gt_deadline *deadline, double step_s);
GT_BRIDGE_EXPORT double gt_bridge_deadline(const gt_deadline *deadline);
GT_BRIDGE_EXPORT double gt_bridge_heartbeat(const gt_deadline *deadline);
GT_BRIDGE_EXPORT bool gt_bridge_is_silent(gt_deadline *deadline, gt_listening *listening,
                                          int64_t sign, double now_s);

/* results.c: open, add every rank's records in order of step, then close, which gives JSON. */
GT_BRIDGE_EXPORT gt_status gt_bridge_open_results(gt_bridge *bridge, const char *folder,
                                                  const char *warnings_json, size_t parameters);
GT_BRIDGE_EXPORT void gt_bridge_add_record(gt_bridge *bridge, int kind, int64_t step,
                                           const void *data, size_t bytes);
GT_BRIDGE_EXPORT gt_status gt_bridge_close_results(gt_bridge *bridge, const char **summary);

/* setup.c: takes `document`, and keeps its text until the next call. */
const char *gt_bridge_text(gt_bridge *bridge, json_t *document);

#endif
