/* The scenario's events as functions of time, which both engines apply. */
#ifndef GT_CLUSTER_CONDITIONS_H
#define GT_CLUSTER_CONDITIONS_H

#include "cluster/event_index.h"
#include "formats/trace.h"

typedef enum gt_event_kind {
    GT_EVENT_SLOWDOWN,
    GT_EVENT_BANDWIDTH,
    GT_EVENT_LATENCY,
    GT_EVENT_FAILURE
} gt_event_kind;

typedef struct gt_event {
    int kind;
    int64_t rank, node; /* a rank's event has its node too */
    int64_t nic;        /* bandwidth: one of the node's, or GT_EVERY */
    /* bandwidth: of the links of a site or a rack; `node` is then one past the last */
    bool on_fabric, per_rack;
    int zone;      /* that site or rack, or GT_EVERY */
    bool per_rank; /* random bursts and offsets differ by rank, and not only by node */
    double value;  /* the factor, rate or latency, unless there is a trace */
    bool relative; /* bandwidth: `value` is a share of what is left */
    double from_s, until_s, every_s, duration_s, offset_s, start_s, detection_s, restart_s;
    bool loop;
    bool silent; /* failure: its connections stay open */
    gt_trace trace;
} gt_event;

typedef struct gt_conditions {
    gt_event *events;
    int event_count;
    gt_event_index index;
    int fabric_node; /* under which the index lists the events of the fabric */
    bool names_nics; /* an event is of one NIC alone */
    uint64_t seed;
    double jitter, length_jitter;
    double *length_factors; /* in place of `length_jitter`: of each micro-batch in turn */
    int length_factor_count;
    bool elastic; /* the job can carry on without a failed node */
} gt_conditions;

/* A value, and the time up to which it holds. */
typedef struct gt_held {
    double value, until_s;
} gt_held;

/* Makes the events ready to be looked up. Their times must not change afterwards. */
gt_status gt_conditions_index(gt_conditions *conditions, int nodes, gt_error *error);
/* Takes away jitter, slowdowns and failures. */
void gt_conditions_calm_compute(gt_conditions *conditions);

/* The speed of one NIC. The lowest rate in force replaces `nominal`, and shares multiply it. */
gt_held gt_conditions_nic_rate(const gt_conditions *conditions, int node, int nic, double nominal,
                               double time_s);
/* The same for the link from one site to another. */
gt_held gt_conditions_wide_rate(const gt_conditions *conditions, int from, int to, double nominal,
                                double time_s);
/* And for a rack's uplinks. */
gt_held gt_conditions_uplink_rate(const gt_conditions *conditions, int rack, double nominal,
                                  double time_s);
/* Whether the NIC is at zero from now on. */
bool gt_conditions_nic_dead(const gt_conditions *conditions, int node, int nic, double time_s);
/* The highest latency that an event gives the node, or -1 when none is in force. */
gt_held gt_conditions_latency(const gt_conditions *conditions, int node, double time_s);
/* Whether the node has failed, and has been found to have. */
bool gt_conditions_down(const gt_conditions *conditions, int node, double time_s);

/* A failure that has held the node at some time in this span, and can be noticed by its end; or
 * NULL. */
const gt_event *gt_conditions_failure(const gt_conditions *conditions, int node, double after_s,
                                      double until_s);

/* Whether any event can slow the node's compute. */
bool gt_conditions_touch_compute(const gt_conditions *conditions, int node);
bool gt_conditions_have(const gt_conditions *conditions, gt_event_kind kind);

/* What jitter multiplies a rank's compute time by in this step: log-normal, with mean 1. */
double gt_conditions_jitter(const gt_conditions *conditions, int rank, int64_t step);
/* The same for the sequences of one of a replica's micro-batches. */
double gt_conditions_length(const gt_conditions *conditions, int replica, int64_t step,
                            int micro_batch);
/* Takes away the differences between micro-batches. */
void gt_conditions_even_lengths(gt_conditions *conditions);

static inline bool gt_lengths_vary(const gt_conditions *conditions) {
    return conditions->length_jitter > 0 || conditions->length_factor_count > 0;
}

/* Whether steps differ in their compute, even without events. */
static inline bool gt_compute_varies(const gt_conditions *conditions) {
    return conditions->jitter > 0 || gt_lengths_vary(conditions);
}

/* What events multiply the rank's compute time by; INFINITY while its node is down. The job last
 * looked for failures at `checked_s`. */
gt_held gt_conditions_slowdown(const gt_conditions *conditions, int rank, int node, double time_s,
                               double checked_s);
/* When work that takes `work_s` undisturbed ends, if it starts at `start_s`. INFINITY if the node
 * never comes back. */
double gt_conditions_finish(const gt_conditions *conditions, int rank, int node, double start_s,
                            double work_s, double checked_s);

gt_status gt_fail_lost_node(int node, gt_error *error);

static inline gt_effect gt_effect_of(const gt_event *event) {
    return event->kind == GT_EVENT_BANDWIDTH ? GT_ON_BANDWIDTH
           : event->kind == GT_EVENT_LATENCY ? GT_ON_LATENCY
                                             : GT_ON_COMPUTE;
}

/* Whether the event's bursts or its place in a trace differ from one rank or node to the next. */
static inline bool gt_event_varies_by_subject(const gt_event *event) {
    return event->every_s > 0 || (event->offset_s > 0 && event->trace.count > 1);
}

/* Whether it slows every rank or node, each at times of its own. */
static inline bool gt_is_random_pause(const gt_event *event) {
    return gt_effect_of(event) == GT_ON_COMPUTE && event->node == GT_EVERY &&
           gt_event_varies_by_subject(event);
}

/* When the event next begins, ends or, as a failure, moves on. INFINITY if it never does. */
double gt_event_next_boundary(const gt_event *event, double time_s);
/* The same, or sooner if its value for this rank or node changes before that. */
double gt_event_next_change(const gt_conditions *conditions, const gt_event *event, int subject,
                            double time_s);

void gt_conditions_free(gt_conditions *conditions);

#endif
