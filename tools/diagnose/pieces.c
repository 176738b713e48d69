/* Cuts a lane at each launch, each wait and each step's end, and adds up what lies between. */
#include "diagnose/recording.h"

#include <math.h>

/* Timers of two threads or streams disagree by this much. */
static const double SLACK_US = 200;

typedef enum cut_kind {
    WAIT,
    LAUNCH,
    WAIT_AT_ONCE,
    STEP_END
} cut_kind; /* in order, at one time in one step */

typedef struct cut {
    double at_us;
    cut_kind kind;
    int call, step;
} cut;

typedef GT_LIST(cut) cuts;

static int by_ready(const void *a, const void *b) {
    const gt_call *left = a, *right = b;
    int order = gt_compare(left->ready_us, right->ready_us);
    return order ? order : left->before - right->before;
}

static int by_time(const void *a, const void *b) {
    const cut *left = a, *right = b;
    int order = gt_compare(left->at_us, right->at_us);
    return order                       ? order
           : left->step != right->step ? left->step - right->step
           : left->kind != right->kind ? (int)left->kind - (int)right->kind
                                       : left->call - right->call;
}

/* The first call that is ready at this time or later. */
static gt_call *ready_from(const gt_lane *lane, double time_us) {
    size_t low = 0, high = lane->calls.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (lane->calls.items[middle].ready_us < time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return lane->calls.items + low;
}

/* A lane that launches something is not waiting yet, unless that is as the wait ends. */
static void settle_wait(const gt_lane *lane, gt_call *call) {
    double slack_us = fmin(SLACK_US, (call->end_us - call->blocked_us) / 10);
    gt_call *late = ready_from(lane, call->end_us - slack_us);
    if (late > call && late < lane->calls.items + lane->calls.count)
        call->needed_us = call->end_us = fmin(call->end_us, late->ready_us);
    if (late > lane->calls.items)
        call->blocked_us = fmax(call->blocked_us, late[-1].ready_us);
}

/* One that was not waited for is needed by the next launch, if its reader knows no better. */
static void settle_calls(gt_lane *lane) {
    GT_EACH(call, lane->calls) { /* so that sorting keeps the order of those launched together */
        call->before = (int)(call - lane->calls.items);
        call->end_us = fmax(call->end_us, call->ready_us);
    }
    GT_SORT(lane->calls, by_ready);
    GT_EACH(call, lane->calls) {
        if (call->blocked_us < call->end_us) {
            call->needed_us = call->end_us;
            settle_wait(lane, call);
        } else if (call->needed_us < call->end_us) {
            const gt_call *next = ready_from(lane, call->end_us);
            double end_us = fmax(call->end_us, lane->steps.items[call->step].end_us);
            bool has_next = next < lane->calls.items + lane->calls.count;
            call->needed_us = has_next ? fmin(next->ready_us, end_us) : end_us;
        }
    }
}

static bool list_cuts(const gt_lane *lane, cuts *all, gt_stalls *waiting) {
    bool kept = true;
    GT_EACH(call, lane->calls) {
        int index = (int)(call - lane->calls.items);
        cut wait = {call->needed_us, call->needed_us > call->ready_us ? WAIT : WAIT_AT_ONCE, index,
                    call->step};
        kept = kept && GT_APPEND(*all, ((cut){call->ready_us, LAUNCH, index, call->step})) &&
               GT_APPEND(*all, wait) && gt_add_span(waiting, call->blocked_us, call->end_us);
    }
    GT_EACH(step, lane->steps) {
        kept =
            kept &&
            GT_APPEND(*all, ((cut){step->end_us, STEP_END, -1, (int)(step - lane->steps.items)}));
    }
    GT_SORT(*all, by_time);
    return kept;
}

/* Each activity's spans take in those of the activities before it. */
static bool nest(gt_stalls doing[GT_ACTIVITIES]) {
    for (int activity = 0; activity < GT_DOING_HOST; activity++) {
        for (size_t i = 0; activity > 0 && i < doing[activity - 1].count; i++) {
            gt_stall span = doing[activity - 1].items[i];
            if (!gt_add_span(&doing[activity], span.start_us, span.end_us))
                return false;
        }
        gt_stalls_merge(&doing[activity]);
        gt_stalls_add_up(&doing[activity]);
    }
    return true;
}

/* On that activity and those before it, so the last has all the time. */
static double spent_until(const gt_stalls doing[GT_ACTIVITIES], int activity, double time_us) {
    return activity == GT_DOING_HOST ? time_us : gt_stalled_us(&doing[activity], time_us);
}

static bool add_pieces(gt_lane *lane, const cuts *all, const gt_stalls doing[GT_ACTIVITIES]) {
    double from_us = lane->steps.items->start_us, so_far_us[GT_ACTIVITIES];
    for (int activity = 0; activity < GT_ACTIVITIES; activity++)
        so_far_us[activity] = spent_until(doing, activity, from_us);
    int step = 0;
    for (const cut *c = all->items; (size_t)step < lane->steps.count; c++) {
        gt_piece piece = {.end_us = fmax(from_us, c->at_us),
                          .step = step,
                          .call = c->call,
                          .launches = c->kind == LAUNCH};
        double counted_us = 0;
        for (int activity = 0; activity < GT_ACTIVITIES && piece.end_us > from_us; activity++) {
            double total_us = spent_until(doing, activity, piece.end_us);
            piece.us[activity] = (float)fmax(0, total_us - so_far_us[activity] - counted_us);
            counted_us = total_us - so_far_us[activity];
            so_far_us[activity] = total_us;
        }
        if (!GT_APPEND(lane->pieces, piece))
            return false;
        from_us = piece.end_us;
        step += c->kind == STEP_END;
    }
    return true;
}

gt_status gt_cut_lane(gt_recording *recording, gt_lane *lane, gt_stalls doing[GT_ACTIVITIES],
                      gt_error *error) {
    cuts all = {0};
    settle_calls(lane);
    bool kept =
        list_cuts(lane, &all, &doing[GT_WAITING]) && nest(doing) && add_pieces(lane, &all, doing);
    free(all.items);
    if ((recording->calls += lane->calls.count) > GT_MAX_CALLS)
        return GT_FAIL_AT(error, lane->path, 1, 1,
                          "the ranks are over the limit of %d collectives and sends together; give "
                          "fewer steps, or a sample of ranks",
                          GT_MAX_CALLS);
    return kept ? GT_OK : GT_FAIL_MEMORY(error);
}
