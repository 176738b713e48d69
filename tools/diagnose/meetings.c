/* The nth call of a kind in a step meets the nth of the other ranks. Where a trace names no group,
 * calls of one size are taken for one kind, and each waits only for those that came before its end.
 */
#include "diagnose/meetings.h"

#include "base/hash.h"
#include "base/warn.h"
#include "diagnose/clocks.h"

#include <math.h>

/* A clock's error may put the last arrival just after the end of a member that waited for it. */
static const double CLOCK_ERROR_US = 20, CLOCK_ERROR_SHARE = 0.02;
/* Smaller collectives may be of a norm or a loss, across the stages. */
static const double STAGE_BYTES = 1024;

typedef struct entry {
    uint64_t key;
    double step, nth;
    int lane, call;
} entry;

typedef GT_LIST(entry) entries;

static int find_rank(const void *rank, const void *lane) {
    return gt_compare(*(const int *)rank, ((const gt_lane *)lane)->rank);
}

gt_lane *gt_lane_of_rank(const gt_recording *recording, int rank) {
    return bsearch(&rank, recording->lanes.items, recording->lanes.count, sizeof(gt_lane),
                   find_rank);
}

/* A peer is given by its place in the pipeline. Stages are taken to be the outermost axis. */
static void name_peers(gt_recording *recording) {
    int places = 0;
    GT_EACH(lane, recording->lanes) {
        GT_EACH(call, lane->calls) {
            places = gt_is_pair(call) && call->peer >= places ? call->peer + 1 : places;
        }
    }
    bool is_whole = recording->lanes.count == (size_t)recording->ranks;
    int stride =
        places > 0 && is_whole && recording->ranks % places == 0 ? recording->ranks / places : 1;
    GT_EACH(lane, recording->lanes) {
        GT_EACH(call, lane->calls) {
            if (gt_is_pair(call) && call->peer >= 0 && !lane->has_global_peers)
                call->peer = call->peer * stride + lane->rank % stride;
        }
    }
}

/* A stage has its input before it sends anything in that group. In a ring, as of attention, ranks
 * send while they receive. `first` is the first call of the step. */
static bool is_input_of_stage(const gt_lane *lane, const gt_call *first, const gt_call *receive) {
    const gt_call *end = lane->calls.items + lane->calls.count;
    for (const gt_call *call = first; call < end && call->ready_us < receive->end_us; call++)
        if (call->kind == GT_CALL_SEND && call->group == receive->group)
            return false;
    return true;
}

/* A rank's stage follows that of the nearest lower rank that gives it its input. */
static void find_stages(gt_recording *recording) {
    GT_EACH(lane, recording->lanes) {
        const gt_call *first = NULL;
        int nearest = -1;
        GT_EACH(call, lane->calls) {
            if (lane->stage >= 0 || call->step != lane->first_step)
                continue;
            first = first ? first : call;
            if (call->kind == GT_CALL_RECEIVE && call->peer < lane->rank && call->peer > nearest &&
                is_input_of_stage(lane, first, call))
                nearest = call->peer;
        }
        const gt_lane *before = gt_lane_of_rank(recording, nearest);
        if (lane->stage < 0)
            lane->stage = before ? before->stage + 1 : 0;
        recording->stages = lane->stage < recording->stages ? recording->stages : lane->stage + 1;
    }
}

static uint64_t key_of(const gt_recording *recording, const gt_lane *lane, const gt_call *call) {
    if (gt_is_pair(call)) {
        bool sends = call->kind == GT_CALL_SEND;
        uint64_t from = (uint64_t)(sends ? lane->rank : call->peer),
                 to = (uint64_t)(sends ? call->peer : lane->rank);
        return gt_combine64(gt_combine64(recording->from_timers ? call->group : 0, from), to);
    }
    if (call->group)
        return call->group;
    bool of_stage = call->bytes == 0 || call->bytes > STAGE_BYTES;
    uint64_t key = gt_combine64(call->kind + 1, of_stage ? (uint64_t)lane->stage : 0);
    return call->kind == GT_CALL_ALL_TO_ALL ? key : gt_hash_double(key, call->bytes);
}

static int by_meeting(const void *a, const void *b) {
    const entry *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    int order = left->step != right->step ? gt_compare(left->step, right->step)
                                          : gt_compare(left->nth, right->nth);
    return order                       ? order
           : left->lane != right->lane ? left->lane - right->lane
                                       : left->call - right->call;
}

static bool meet(const entry *a, const entry *b) {
    return a->key == b->key && a->step == b->step && a->nth == b->nth;
}

static bool list_calls(const gt_recording *recording, entries *all) {
    GT_EACH(lane, recording->lanes) {
        GT_EACH(call, lane->calls) {
            entry e = {key_of(recording, lane, call), gt_used_step(recording, lane, call->step), 0,
                       (int)(lane - recording->lanes.items), (int)(call - lane->calls.items)};
            call->member = -1;
            if (e.step >= 0 && !GT_APPEND(*all, e))
                return false;
        }
    }
    GT_SORT(*all, by_meeting);
    double nth = 0;
    GT_EACH(e, *all) {
        const gt_call *call = &recording->lanes.items[e->lane].calls.items[e->call];
        bool follows =
            e > all->items && e->key == e[-1].key && e->step == e[-1].step && e->lane == e[-1].lane;
        nth = follows ? nth + 1 : 0;
        e->nth = call->group && call->sequence >= 0 && !gt_is_pair(call) ? call->sequence : nth;
    }
    GT_SORT(*all, by_meeting);
    return true;
}

static bool form_meetings(gt_recording *recording) {
    entries all = {0};
    bool kept = list_calls(recording, &all);
    for (size_t first = 0, end; kept && first < all.count; first = end) {
        for (end = first; end < all.count && meet(&all.items[first], &all.items[end]);)
            end++;
        for (const entry *e = all.items + first; kept && e < all.items + end; e++)
            kept = GT_APPEND(recording->members,
                             ((gt_member){e->lane, e->call, (int)first, (int)(end - first)}));
    }
    free(all.items);
    return kept;
}

/* Calls of one queue that end out of turn ran side by side. */
static void find_turns(gt_lane *lane) {
    enum { LOOKED_BACK = 64 };
    GT_EACH(call, lane->calls) {
        int own = (int)(call - lane->calls.items);
        call->before = -1;
        for (int i = own - 1; call->queue && i >= 0 && i > own - LOOKED_BACK && call->before < 0;
             i--) {
            const gt_call *other = &lane->calls.items[i];
            if (other->queue == call->queue && other->end_us < call->end_us)
                call->before = i;
        }
    }
}

static int by_arrival(const void *a, const void *b) {
    const gt_member *left = a, *right = b;
    int order = gt_compare(left->arrival_us, right->arrival_us);
    return order ? order : left->lane - right->lane;
}

static int last_before(const gt_member *members, int own, int count, double time_us) {
    int low = own, high = count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (members[middle].arrival_us <= time_us)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Gloo's receive shows its transfer only if the lane was waiting, and its send never does. */
static void correct_late_ends(const gt_recording *recording, gt_member *pair) {
    gt_call *a = gt_call_of(recording, pair), *b = gt_call_of(recording, pair + 1);
    gt_call *send = a->kind == GT_CALL_SEND ? a : b, *receive = send == a ? b : a;
    if (receive->end_us - receive->blocked_us < receive->transfer_us / 10)
        receive->transfer_us = 0;
    send->transfer_us = fmin(send->transfer_us, receive->transfer_us);
}

static void split_meeting(const gt_recording *recording, gt_member *members) {
    int count = members->count;
    for (gt_member *m = members; m < members + count; m++) {
        const gt_lane *lane = &recording->lanes.items[m->lane];
        const gt_call *call = gt_call_of(recording, m);
        double turn_us = call->before >= 0 ? lane->calls.items[call->before].end_us : -INFINITY;
        m->arrival_us = fmax(call->ready_us, turn_us) + lane->offset_us;
    }
    qsort(members, (size_t)count, sizeof *members, by_arrival);
    for (gt_member *m = members; m < members + count; m++) {
        gt_call *call = gt_call_of(recording, m);
        double end_us = call->end_us + recording->lanes.items[m->lane].offset_us;
        double error_us = CLOCK_ERROR_US + CLOCK_ERROR_SHARE * (end_us - m->arrival_us);
        int last = last_before(members, (int)(m - members), count, end_us + error_us);
        m->waited_for = m->first + last;
        call->member = m->first + (int)(m - members);
        call->transfer_us = fmax(0, end_us - members[last].arrival_us);
    }
    if (count == 2 && gt_call_of(recording, members)->ends_late)
        correct_late_ends(recording, members);
}

static bool in_one_batch(const gt_call *a, const gt_call *b) {
    return gt_is_pair(a) && gt_is_pair(b) && a->end_us == b->end_us &&
           (a->ready_us == b->ready_us || (a->queue && a->queue == b->queue));
}

/* Sends and receives in one kernel or timer each wait for the last peer of them all. */
static void join_batches(gt_lane *lane) {
    if (lane->calls.count == 0)
        return;
    gt_call *calls_end = lane->calls.items + lane->calls.count;
    for (gt_call *first = lane->calls.items, *end; first < calls_end; first = end) {
        double transfer_us = first->transfer_us;
        for (end = first + 1; end < calls_end && in_one_batch(first, end); end++)
            transfer_us = fmin(transfer_us, end->transfer_us);
        for (gt_call *call = first; call < end; call++)
            call->transfer_us = transfer_us;
    }
}

/* Whether a call ran at the same time as another of its meeting. */
static bool has_company(const gt_recording *recording, const gt_member *member) {
    int place = (int)(member - recording->members.items);
    return member->waited_for > place ||
           (place > member->first && member[-1].waited_for >= place) ||
           (member->count > 1 && gt_is_pair(gt_call_of(recording, member)));
}

/* In a sample, or in tables, a rank's partners may all be missing. */
static gt_status check_lanes(const gt_recording *recording, gt_error *error) {
    const gt_lane *worst = NULL;
    double worst_share = 0.5;
    bool is_whole = recording->lanes.count == (size_t)recording->ranks, lacks_peers = false;
    GT_EACH(lane, recording->lanes) {
        double lonely = 0, count = 0;
        GT_EACH(call, lane->calls) {
            const gt_member *member =
                call->member < 0 ? NULL : &recording->members.items[call->member];
            lacks_peers |= gt_is_pair(call) && call->peer < 0;
            if (!member || call->members == 1 || (gt_is_pair(call) && call->peer < 0) ||
                (member->count == 1 && !is_whole && (call->group || gt_is_pair(call))))
                continue;
            count++;
            lonely += !has_company(recording, member);
        }
        if (lonely > worst_share * count || (lonely > 0 && lonely == count))
            worst = lane, worst_share = lonely / count;
    }
    if (lacks_peers && recording->lanes.count > 1)
        gt_warn(recording->warnings,
                "The traces do not say where sends go, so waiting for one counts as its transfer. "
                "Profile with record_shapes=True.");
    if (!worst || recording->lanes.count == 1 || recording->from_timers)
        return GT_OK;
    return GT_FAIL_AT(error, worst->path, 1, 1,
                      "this trace is of another job or run than %.300s: %.0f%% of its collectives "
                      "meet no other rank's",
                      recording->lanes.items[worst == recording->lanes.items].path,
                      100 * worst_share);
}

gt_status gt_match_calls(gt_recording *recording, gt_error *error) {
    name_peers(recording);
    find_stages(recording);
    if (!form_meetings(recording) || (!recording->shares_clock && !gt_align_clocks(recording)))
        return GT_FAIL_MEMORY(error);
    GT_EACH(lane, recording->lanes) {
        find_turns(lane);
    }
    for (size_t first = 0; first < recording->members.count;
         first += (size_t)recording->members.items[first].count)
        split_meeting(recording, &recording->members.items[first]);
    GT_EACH(lane, recording->lanes) {
        join_batches(lane);
    }
    return check_lanes(recording, error);
}
