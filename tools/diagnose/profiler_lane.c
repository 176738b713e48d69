/* A trace does not say what waited for what. A lane is taken to have waited for a collective if it
 * was idle, and went on as that ended. */
#include "diagnose/profiler_lane.h"

#include "base/warn.h"
#include "diagnose/profiler_events.h"

#include <math.h>
#include <stdio.h>

/* How soon after a collective's end a stream goes on, and a thread that was woken. */
static const double STREAM_WAKE_US = 50, HOST_WAKE_US = 200, THREAD_WAKE_US = 5000;
/* The end of Gloo's work may be noted after the waiting thread has gone on: so much later, or after
 * a long wait by this share of it, up to a thread's waking. */
static const double LATE_NOTE_US = 1000, LATE_NOTE_SHARE = 0.1;
/* Python leaves shorter gaps between any two operators. */
static const double LEAST_WAIT_US = 500;

typedef struct tracer {
    gt_profiler_events events;
    gt_lane *lane;
    bool on_gpu;
    gt_stalls busy, doing[GT_ACTIVITIES];
    gt_work_events starts; /* of all that the device ran, by start */
    double *reached_us;    /* [kernels] when the device had done each, and all launched before it */
} tracer;

static const gt_stall *span_at(const gt_stalls *spans, double time_us) {
    size_t at = gt_stalls_after(spans, time_us);
    return at < spans->count && spans->items[at].start_us <= time_us ? &spans->items[at] : NULL;
}

/* The first event whose launch, or else whose start, is not before this time. */
static size_t find_event(const gt_work_events *list, double time_us, bool by_launch) {
    size_t low = 0, high = list->count;
    while (low < high) {
        const gt_work_event *middle = &list->items[(low + high) / 2];
        if ((by_launch ? middle->launch_us : middle->start_us) < time_us)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

/* When the device had done the compute that was launched by this time on the host. */
static double device_us(const tracer *t, double host_us) {
    size_t launched = find_event(&t->events.kernels, host_us, true);
    return launched > 0 ? fmax(host_us, t->reached_us[launched - 1]) : host_us;
}

static int by_start(const void *a, const void *b) {
    return gt_compare(((const gt_work_event *)a)->start_us, ((const gt_work_event *)b)->start_us);
}

static bool sort_work(tracer *t) {
    const gt_profiler_events *e = &t->events;
    const gt_work_events *work = t->on_gpu ? &e->kernels : &e->operators;
    bool kept = (t->reached_us = malloc((e->kernels.count + 1) * sizeof(double)));
    for (size_t i = 0; kept && i < e->kernels.count; i++)
        t->reached_us[i] =
            fmax(i > 0 ? t->reached_us[i - 1] : -INFINITY, e->kernels.items[i].end_us);
    GT_EACH(each, *work) {
        gt_activity activity = span_at(&e->backward, each->launch_us) ? GT_DOING_BACKWARD
                               : span_at(&e->update, each->launch_us) ? GT_DOING_UPDATE
                               : !t->on_gpu && span_at(&e->input, each->launch_us)
                                   ? GT_DOING_INPUT
                                   : GT_DOING_FORWARD;
        kept = kept && gt_add_span(&t->doing[activity], each->start_us, each->end_us) &&
               gt_add_span(&t->busy, each->start_us, each->end_us) &&
               (!t->on_gpu || GT_APPEND(t->starts, *each));
    }
    GT_EACH(span, e->input) {
        kept = kept && gt_add_span(&t->doing[GT_DOING_INPUT], span->start_us, span->end_us) &&
               (t->on_gpu || gt_add_span(&t->busy, span->start_us, span->end_us));
    }
    GT_EACH(span, e->pauses) {
        kept = kept && gt_add_span(&t->doing[GT_DOING_PAUSE], span->start_us, span->end_us);
    }
    GT_EACH(transfer, e->transfers) {
        kept = kept && (!t->on_gpu || GT_APPEND(t->starts, transfer->at));
    }
    gt_stalls_merge(&t->busy);
    GT_SORT(t->starts, by_start);
    return kept;
}

/* Without the profiler's own steps, one ends with the last optimiser before a backward pass. A
 * trace with no optimiser is one step. */
static bool find_steps(tracer *t) {
    gt_profiler_events *e = &t->events;
    double start_us = t->busy.items->start_us;
    if (t->on_gpu)
        start_us = fmin(start_us, e->kernels.items->launch_us);
    for (size_t i = 0; i < e->update.count; i++) {
        double end_us = e->update.items[i].end_us;
        size_t backward = gt_stalls_after(&e->backward, end_us);
        if (i + 1 < e->update.count &&
            (backward == e->backward.count ||
             e->backward.items[backward].start_us > e->update.items[i + 1].start_us))
            continue;
        if (!GT_APPEND(e->steps, ((gt_lane_step){(double)e->steps.count, start_us, end_us})))
            return false;
        start_us = end_us;
    }
    gt_lane_step whole = {0, start_us, t->busy.items[t->busy.count - 1].end_us};
    return e->steps.count > 0 || GT_APPEND(e->steps, whole);
}

/* Each lasts until the next begins. The profiler may end in a step that has no work. */
static bool add_steps(tracer *t) {
    gt_profiler_events *e = &t->events;
    if (e->steps.count == 0 && !find_steps(t))
        return false;
    size_t count = e->steps.count;
    const gt_lane_step *last = &e->steps.items[count - 1];
    if (count > 1 && last->end_us - last->start_us < (last[-1].end_us - last[-1].start_us) / 10)
        e->steps.count--;
    GT_EACH(step, e->steps) {
        if (step < last)
            step->end_us = step[1].start_us;
        if (step > e->steps.items)
            step->number = fmax(step->number, step[-1].number + 1);
        gt_lane_step own = {step->number, device_us(t, step->start_us), device_us(t, step->end_us)};
        if (!GT_APPEND(t->lane->steps, own))
            return false;
    }
    return true;
}

/* The step that the host was in, or -1. */
static int step_at(const tracer *t, double host_us) {
    size_t low = 0, high = t->events.steps.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (t->events.steps.items[middle].end_us <= host_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low < t->events.steps.count && t->events.steps.items[low].start_us <= host_us ? (int)low
                                                                                         : -1;
}

/* The end of the last work before this time, at which the lane is idle. */
static double idle_since_us(const tracer *t, double time_us) {
    size_t next = gt_stalls_after(&t->busy, time_us);
    return next > 0 ? t->busy.items[next - 1].end_us : -INFINITY;
}

/* A kernel that was launched earlier starts as it ends, or the host's wait for the device returns.
 */
static void find_wait_on_gpu(const tracer *t, gt_call *call) {
    double from_us = INFINITY, end_us = call->end_us;
    for (size_t i = find_event(&t->starts, end_us - 2, false);
         i < t->starts.count && t->starts.items[i].start_us <= end_us + STREAM_WAKE_US; i++)
        if (t->starts.items[i].thread != call->queue && t->starts.items[i].launch_us < end_us)
            from_us = fmin(from_us, t->starts.items[i].launch_us);
    const gt_stall *sync = span_at(&t->events.syncs, end_us - 2);
    if (sync && sync->end_us <= end_us + HOST_WAKE_US)
        from_us = fmin(from_us, sync->start_us);
    if (from_us < end_us && !span_at(&t->busy, end_us - 3))
        call->blocked_us = fmin(fmax(from_us, idle_since_us(t, end_us - 3)), end_us - 1);
}

static void find_wait_on_cpu(const tracer *t, gt_call *call) {
    size_t at =
        gt_stalls_after(&t->events.syncs, fmax(call->ready_us, call->end_us - LATE_NOTE_US));
    const gt_stall *sync = at < t->events.syncs.count ? &t->events.syncs.items[at] : NULL;
    if (sync && sync->start_us < call->end_us) {
        call->blocked_us = sync->start_us;
        call->end_us = fmin(call->end_us, sync->end_us);
        return;
    }
    /* The longest gap near its end. */
    double from_us = INFINITY, until_us = INFINITY, longest_us = 0;
    for (size_t i = gt_stalls_after(&t->busy, call->end_us - THREAD_WAKE_US); i <= t->busy.count;
         i++) {
        double start_us = i > 0 ? t->busy.items[i - 1].end_us : -INFINITY,
               stop_us = i < t->busy.count ? t->busy.items[i].start_us : INFINITY;
        if (start_us >= call->end_us)
            break;
        double waited_us = fmin(stop_us, call->end_us) - fmax(start_us, call->ready_us);
        double late_us = fmax(LATE_NOTE_US, LATE_NOTE_SHARE * waited_us);
        if (waited_us > longest_us && stop_us >= call->end_us - fmin(late_us, THREAD_WAKE_US))
            longest_us = waited_us, from_us = start_us, until_us = stop_us;
    }
    bool at_once = from_us <= call->ready_us && until_us >= call->end_us;
    if (at_once || (longest_us >= LEAST_WAIT_US &&
                    (until_us <= call->end_us + THREAD_WAKE_US || gt_is_pair(call)))) {
        call->blocked_us = from_us;
        call->end_us = fmin(call->end_us, until_us);
    }
}

/* Sums of gradients that were not waited for are needed by the optimiser. */
static void find_need(const tracer *t, gt_call *call, double launch_us) {
    const gt_stalls *update = &t->events.update;
    size_t next = gt_stalls_after(update, launch_us);
    double need_us = t->lane->steps.items[call->step].end_us;
    if (next < update->count && update->items[next].start_us > launch_us)
        need_us = fmin(need_us, device_us(t, update->items[next].start_us));
    if (call->kind <= GT_CALL_REDUCE_SCATTER || call->kind == GT_CALL_SEND)
        call->needed_us = fmax(need_us, call->end_us);
    if (!t->on_gpu && gt_is_pair(call)) { /* Gloo notes their end when the thread waits for them */
        call->needed_us = call->end_us;
        call->ends_late = true;
    }
}

/* `said` is the host's record of the call, or the transfer itself. */
static bool add_call(tracer *t, const gt_call_event *transfer, const gt_call_event *said) {
    const gt_collective_facts *facts = said->facts.group ? &said->facts : &transfer->facts;
    const gt_call_event *sized = t->on_gpu && said->bytes > 0 ? said : transfer;
    double launch_us = t->on_gpu ? transfer->at.launch_us : said->at.start_us;
    gt_call call = {.kind = t->on_gpu ? said->kind : transfer->kind,
                    .step = step_at(t, launch_us),
                    .group = facts->group,
                    .members = facts->members,
                    .peer = said->facts.peer,
                    .sequence = facts->sequence,
                    .bytes = sized->bytes,
                    .ready_us = fmin(transfer->at.start_us, said->at.end_us),
                    .end_us = transfer->at.end_us,
                    .blocked_us = INFINITY,
                    .needed_us = -INFINITY};
    if (call.step < 0)
        return true;
    t->lane->has_global_peers |= said->facts.peer_is_global;
    call.queue = t->on_gpu ? transfer->at.thread : !gt_is_pair(&call);
    if (t->on_gpu) { /* one that starts as the last of its stream ends was ready before */
        const gt_call_event *before = transfer - 1;
        while (before >= t->events.transfers.items && before > transfer - 16 &&
               before->at.thread != call.queue)
            before--;
        bool queued = before >= t->events.transfers.items && before->at.thread == call.queue &&
                      transfer->at.start_us <= before->at.end_us + STREAM_WAKE_US;
        call.ready_us = fmin(transfer->at.start_us, queued ? device_us(t, launch_us) : INFINITY);
    }
    (t->on_gpu ? find_wait_on_gpu : find_wait_on_cpu)(t, &call);
    find_need(t, &call, launch_us);
    return GT_APPEND(t->lane->calls, call);
}

/* A kernel serves the calls since the last one: a collective, or a batch of sends and receives. */
static bool add_gpu_calls(tracer *t) {
    const gt_call_events *calls = &t->events.calls;
    size_t next = 0;
    GT_EACH(transfer, t->events.transfers) {
        const gt_call_event *said = transfer;
        bool has_pairs = false;
        for (; next < calls->count && calls->items[next].at.start_us <= transfer->at.launch_us;
             next++) {
            said = &calls->items[next];
            has_pairs |= said->kind >= GT_CALL_SEND;
            if (said->kind >= GT_CALL_SEND && !add_call(t, transfer, said))
                return false;
        }
        if (!has_pairs && !add_call(t, transfer, said))
            return false;
    }
    return true;
}

/* Gloo's threads take collectives in the order of their calls. Sends start within theirs. */
static bool add_cpu_calls(tracer *t) {
    const gt_call_events *calls = &t->events.calls;
    size_t next[2] = {0, 0};
    GT_EACH(transfer, t->events.transfers) {
        bool is_pair = transfer->kind >= GT_CALL_SEND;
        const gt_call_event *said = transfer;
        for (size_t *at = &next[is_pair]; said == transfer && *at < calls->count &&
                                          calls->items[*at].at.start_us <= transfer->at.start_us;
             ++*at) {
            const gt_call_event *call = &calls->items[*at];
            /* A call from an earlier step has lost its work. */
            if ((call->kind >= GT_CALL_SEND) == is_pair &&
                step_at(t, call->at.start_us) == step_at(t, transfer->at.start_us))
                said = call;
        }
        if (!add_call(t, transfer, said))
            return false;
    }
    return true;
}

static gt_status check_job(gt_recording *recording, const tracer *t, const char *path,
                           gt_error *error) {
    const gt_trace_facts *facts = &t->events.facts;
    if (!facts->has_events)
        return GT_FAIL_AT(error, path, 1, 1,
                          "expected a PyTorch profiler trace with \"traceEvents\"");
    if (t->busy.count == 0)
        return GT_FAIL_AT(error, path, 1, 1, "the trace has no kernel and no operator%s",
                          facts->cut_off ? " before it is cut off" : " of a training step");
    if (recording->lanes.count > 0 &&
        (facts->ranks != recording->ranks || t->on_gpu == recording->on_cpus))
        return GT_FAIL_AT(error, path, 1, 1,
                          "this trace is of a job of %d ranks on %s, and %.300s of %d on %s",
                          facts->ranks, t->on_gpu ? "GPUs" : "CPUs", recording->lanes.items->path,
                          recording->ranks, recording->on_cpus ? "CPUs" : "GPUs");
    recording->ranks = facts->ranks;
    recording->on_cpus = !t->on_gpu;
    snprintf(recording->device, sizeof recording->device, "%s", t->on_gpu ? facts->device : "");
    if (facts->cut_off)
        gt_warn(recording->warnings, "%s: the trace is cut off; the events before that were used.",
                path);
    if (!t->on_gpu && t->events.transfers.count == 0 && facts->ranks > 1)
        gt_warn(recording->warnings,
                "%s: the trace shows no collective at work, so waiting counts as the rank's own "
                "time. On GPUs, profile with ProfilerActivity.CUDA too.",
                path);
    return GT_OK;
}

/* A step that the file's end cuts has lost some of its work. */
static void drop_cut_step(tracer *t) {
    gt_profiler_events *e = &t->events;
    double last_us = t->on_gpu ? e->kernels.items[e->kernels.count - 1].launch_us
                               : t->busy.items[t->busy.count - 1].end_us;
    while (e->facts.cut_off && e->steps.count > 1 &&
           e->steps.items[e->steps.count - 1].end_us > last_us)
        e->steps.count--;
}

static gt_status make_lane(gt_recording *recording, tracer *t, gt_stream *stream, gt_error *error) {
    GT_TRY(gt_profiler_events_read(stream, &t->events, error));
    t->on_gpu = t->events.kernels.count > 0;
    if (!sort_work(t))
        return GT_FAIL_MEMORY(error);
    GT_TRY(check_job(recording, t, stream->path, error));
    int rank = t->events.facts.rank >= 0 ? t->events.facts.rank : (int)recording->lanes.count;
    GT_TRY(gt_add_lane(recording, stream->path, rank, &t->lane, error));
    drop_cut_step(t);
    if (!add_steps(t) || !(t->on_gpu ? add_gpu_calls : add_cpu_calls)(t))
        return GT_FAIL_MEMORY(error);
    GT_EACH(product, t->events.products) {
        int step = step_at(t, product->start_us);
        if (step >= 0)
            t->lane->steps.items[step].work += product->work;
    }
    return gt_cut_lane(recording, t->lane, t->doing, error);
}

gt_status gt_read_profiler_lane(gt_recording *recording, gt_stream *stream, gt_error *error) {
    tracer t = {0};
    gt_status status = make_lane(recording, &t, stream, error);
    gt_profiler_events_free(&t.events);
    for (int activity = 0; activity < GT_ACTIVITIES; activity++)
        free(t.doing[activity].items);
    free(t.busy.items);
    free(t.starts.items);
    free(t.reached_us);
    return status;
}
