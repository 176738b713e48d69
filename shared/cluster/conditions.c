/* Evaluates events at a time, and integrates compute through them. */
#include "cluster/conditions.h"

#include "base/random.h"

#include <stdlib.h>

static double back_at(const gt_event *failure) {
    return fmax(failure->until_s, failure->from_s + failure->detection_s) + failure->restart_s;
}

gt_status gt_conditions_index(gt_conditions *conditions, int nodes, gt_error *error) {
    gt_event_span *spans = calloc((size_t)conditions->event_count + 1, sizeof *spans);
    if (!spans)
        return GT_FAIL_MEMORY(error);
    conditions->fabric_node = nodes;
    for (int e = 0; e < conditions->event_count; e++) {
        const gt_event *event = &conditions->events[e];
        gt_effect effect = gt_effect_of(event);
        conditions->names_nics |= event->nic != GT_EVERY;
        spans[e] =
            (gt_event_span){e, (int)event->node, effect, event->from_s,
                            event->kind == GT_EVENT_FAILURE ? back_at(event) : event->until_s};
    }
    return gt_event_index_build(&conditions->index, spans, conditions->event_count, nodes + 1,
                                error);
}

void gt_conditions_even_lengths(gt_conditions *conditions) {
    conditions->length_jitter = 0;
    conditions->length_factor_count = 0;
}

void gt_conditions_calm_compute(gt_conditions *conditions) {
    conditions->jitter = 0;
    gt_conditions_even_lengths(conditions);
    conditions->index.muted[GT_ON_COMPUTE] = true;
}

static const gt_event *next_event(const gt_conditions *conditions, gt_event_walk *walk) {
    int event = gt_event_walk_next(walk);
    return event < 0 ? NULL : &conditions->events[event];
}

/* Each period of `every_s` has one burst, at a seeded random place within it. */
static gt_held in_burst(const gt_conditions *conditions, const gt_event *event, int subject,
                        double since_s) {
    double period = floor(since_s / event->every_s);
    uint64_t purpose = (uint64_t)(event - conditions->events) << 8 | 'B';
    gt_random random =
        gt_random_stream(conditions->seed, purpose, (uint64_t)subject, (uint64_t)period);
    double start_s =
        period * event->every_s + gt_random_uniform(&random) * (event->every_s - event->duration_s);
    if (since_s < start_s)
        return (gt_held){0, start_s};
    if (since_s < start_s + event->duration_s)
        return (gt_held){1, start_s + event->duration_s};
    return (gt_held){0, (period + 1) * event->every_s};
}

/* The value, for a rank or node, of an event that has begun and not ended. NAN between bursts. */
static gt_held sample(const gt_conditions *conditions, const gt_event *event, int subject,
                      double time_s) {
    /* Looking a hair ahead keeps rounding from finding the same boundary twice. */
    double since_s = time_s - event->from_s + 1e-12 + 1e-14 * time_s;
    gt_held held = {event->value, INFINITY};
    if (event->trace.count > 0) {
        double shift_s = event->start_s + event->offset_s * subject;
        held.value = gt_trace_at(&event->trace, event->loop, (since_s + shift_s) * (1 + 1e-14),
                                 &held.until_s);
        held.until_s -= shift_s;
    }
    if (event->every_s > 0) {
        gt_held burst = in_burst(conditions, event, subject, since_s);
        held = (gt_held){burst.value > 0 ? held.value : NAN, fmin(held.until_s, burst.until_s)};
    }
    held.until_s = fmin(fmax(held.until_s, since_s) + event->from_s, event->until_s);
    return held;
}

static bool touches_nic(const gt_event *event, int nic) {
    return event->nic == GT_EVERY || event->nic == nic;
}

static bool touches_link(const gt_event *event, const int zones[2]) {
    return event->on_fabric &&
           (event->zone == GT_EVERY || event->zone == zones[0] || event->zone == zones[1]);
}

/* `zones` are the two ends of a wide-area link, a rack twice, or NULL for a NIC. */
static gt_held rate_of(const gt_conditions *conditions, int node, int nic, const int *zones,
                       double nominal, double time_s) {
    gt_event_walk walk = gt_event_walk_at(&conditions->index, node, GT_ON_BANDWIDTH, time_s);
    double rate = NAN, share = 1, until_s = walk.next_start_s;
    for (const gt_event *event; (event = next_event(conditions, &walk));) {
        if (zones ? !touches_link(event, zones) : !touches_nic(event, nic))
            continue;
        gt_held held = sample(conditions, event, zones && event->per_rack ? *zones : node, time_s);
        until_s = fmin(until_s, held.until_s);
        if (!event->relative)
            rate = fmin(rate, held.value);
        else if (!isnan(held.value))
            share *= held.value;
    }
    return (gt_held){(isnan(rate) ? nominal : rate) * share, until_s};
}

gt_held gt_conditions_nic_rate(const gt_conditions *conditions, int node, int nic, double nominal,
                               double time_s) {
    return rate_of(conditions, node, nic, NULL, nominal, time_s);
}

gt_held gt_conditions_wide_rate(const gt_conditions *conditions, int from, int to, double nominal,
                                double time_s) {
    return rate_of(conditions, conditions->fabric_node, GT_EVERY, (const int[]){from, to}, nominal,
                   time_s);
}

gt_held gt_conditions_uplink_rate(const gt_conditions *conditions, int rack, double nominal,
                                  double time_s) {
    return gt_conditions_wide_rate(conditions, rack, rack, nominal, time_s);
}

bool gt_conditions_nic_dead(const gt_conditions *conditions, int node, int nic, double time_s) {
    gt_event_walk walk = gt_event_walk_at(&conditions->index, node, GT_ON_BANDWIDTH, time_s);
    for (const gt_event *event; (event = next_event(conditions, &walk));) {
        gt_held held = sample(conditions, event, node, time_s);
        if (touches_nic(event, nic) && held.value == 0 && isinf(held.until_s))
            return true;
    }
    return false;
}

gt_held gt_conditions_latency(const gt_conditions *conditions, int node, double time_s) {
    gt_event_walk walk = gt_event_walk_at(&conditions->index, node, GT_ON_LATENCY, time_s);
    gt_held latency = {-1, walk.next_start_s};
    for (const gt_event *event; (event = next_event(conditions, &walk));) {
        gt_held held = sample(conditions, event, node, time_s);
        latency = (gt_held){fmax(latency.value, held.value), fmin(latency.until_s, held.until_s)};
    }
    return latency;
}

bool gt_conditions_down(const gt_conditions *conditions, int node, double time_s) {
    gt_event_walk walk = gt_event_walk_at(&conditions->index, node, GT_ON_COMPUTE, time_s);
    for (const gt_event *event; (event = next_event(conditions, &walk));)
        if (event->kind == GT_EVENT_FAILURE && time_s >= event->from_s + event->detection_s)
            return true;
    return false;
}

const gt_event *gt_conditions_failure(const gt_conditions *conditions, int node, double after_s,
                                      double until_s) {
    for (double time_s = after_s; time_s <= until_s;) {
        gt_event_walk walk = gt_event_walk_at(&conditions->index, node, GT_ON_COMPUTE, time_s);
        time_s = walk.next_start_s;
        for (const gt_event *event; (event = next_event(conditions, &walk));)
            if (event->kind == GT_EVENT_FAILURE && event->from_s + event->detection_s <= until_s)
                return event;
    }
    return NULL;
}

bool gt_conditions_touch_compute(const gt_conditions *conditions, int node) {
    return gt_event_index_has(&conditions->index, node, GT_ON_COMPUTE) ||
           gt_event_index_has(&conditions->index, GT_EVERY, GT_ON_COMPUTE);
}

bool gt_conditions_have(const gt_conditions *conditions, gt_event_kind kind) {
    for (int e = 0; e < conditions->event_count; e++)
        if (conditions->events[e].kind == (int)kind)
            return true;
    return false;
}

static double log_normal(gt_random random, double deviation) {
    double variance = log1p(deviation * deviation);
    return exp(sqrt(variance) * gt_random_normal(&random) - variance / 2);
}

double gt_conditions_jitter(const gt_conditions *conditions, int rank, int64_t step) {
    if (conditions->jitter == 0)
        return 1;
    return log_normal(gt_random_stream(conditions->seed, 'J', (uint64_t)rank, (uint64_t)step),
                      conditions->jitter);
}

double gt_conditions_length(const gt_conditions *conditions, int replica, int64_t step,
                            int micro_batch) {
    if (conditions->length_jitter == 0)
        return 1;
    return log_normal(gt_random_stream(conditions->seed, 'L',
                                       (uint64_t)replica << 32 | (uint32_t)micro_batch,
                                       (uint64_t)step),
                      conditions->length_jitter);
}

/* A failure stops the node's work. Once an elastic job can notice it, the others wait for that work
 * no longer. If they then keep the node all the same, they wait until it is back. */
static gt_held stall(const gt_conditions *conditions, const gt_event *failure, double time_s,
                     double checked_s) {
    static const double NO_TIME = 1e-9;
    double detected_s = failure->from_s + failure->detection_s;
    if (conditions->elastic && checked_s < detected_s)
        return time_s < detected_s ? (gt_held){INFINITY, detected_s}
                                   : (gt_held){NO_TIME, back_at(failure)};
    return time_s < back_at(failure) ? (gt_held){INFINITY, back_at(failure)}
                                     : (gt_held){1, INFINITY};
}

gt_held gt_conditions_slowdown(const gt_conditions *conditions, int rank, int node, double time_s,
                               double checked_s) {
    gt_event_walk walk = gt_event_walk_at(&conditions->index, node, GT_ON_COMPUTE, time_s);
    double factor = 1, until_s = walk.next_start_s, stalled_until_s = 0;
    for (const gt_event *event; (event = next_event(conditions, &walk));) {
        gt_held held = {1, INFINITY};
        if (event->kind == GT_EVENT_FAILURE)
            held = stall(conditions, event, time_s, checked_s);
        else if (event->rank == GT_EVERY || event->rank == rank)
            held = sample(conditions, event, event->per_rank ? rank : node, time_s);
        if (isinf(held.value))
            stalled_until_s = fmax(stalled_until_s, held.until_s);
        factor *= isnan(held.value) ? 1 : held.value;
        until_s = fmin(until_s, held.until_s);
    }
    return (gt_held){.value = factor, .until_s = isinf(factor) ? stalled_until_s : until_s};
}

double gt_conditions_finish(const gt_conditions *conditions, int rank, int node, double start_s,
                            double work_s, double checked_s) {
    for (double time_s = start_s; isfinite(time_s);) {
        gt_held factor = gt_conditions_slowdown(conditions, rank, node, time_s, checked_s);
        if (isfinite(factor.value) && time_s + work_s * factor.value <= factor.until_s)
            return time_s + work_s * factor.value;
        work_s -= isfinite(factor.value) ? (factor.until_s - time_s) / factor.value : 0;
        time_s = factor.until_s;
    }
    return INFINITY;
}

gt_status gt_fail_lost_node(int node, gt_error *error) {
    return GT_FAIL(error, GT_ERR_RUN,
                   "node %d fails and never returns, so the job cannot finish; give the failure an "
                   "'until', or let it go on without the node by a membership section",
                   node);
}

double gt_event_next_boundary(const gt_event *event, double time_s) {
    bool fails = event->kind == GT_EVENT_FAILURE;
    double detected_s = event->from_s + event->detection_s, next_s = INFINITY;
    const double moments[] = {event->from_s, fails ? back_at(event) : event->until_s,
                              fails ? detected_s : 0};
    for (size_t i = 0; i < sizeof moments / sizeof moments[0]; i++)
        next_s = moments[i] > time_s ? fmin(next_s, moments[i]) : next_s;
    return next_s;
}

double gt_event_next_change(const gt_conditions *conditions, const gt_event *event, int subject,
                            double time_s) {
    bool in_force =
        event->kind != GT_EVENT_FAILURE && time_s >= event->from_s && time_s < event->until_s;
    return in_force ? sample(conditions, event, subject, time_s).until_s
                    : gt_event_next_boundary(event, time_s);
}

void gt_conditions_free(gt_conditions *conditions) {
    for (int e = 0; e < conditions->event_count; e++)
        gt_trace_free(&conditions->events[e].trace);
    free(conditions->events);
    free(conditions->length_factors);
    gt_event_index_free(&conditions->index);
}
