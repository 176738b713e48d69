/* The members of a collective end together, so the median difference of their ends is that of their
 * clocks. Ranks that only send to each other are aligned as NTP does, by the quickest message each
 * way. Gloo's members end up to a few hops apart, so its hosts' clocks are believed while they can
 * be. */
#include "diagnose/clocks.h"

#include <math.h>

typedef enum evidence { ENDS, OUTWARD, BACK } evidence;

/* What the clock of lane `to` is ahead of that of `from`. */
typedef struct reading {
    int from, to;
    evidence kind;
    double ahead_us;
} reading;

typedef GT_LIST(reading) readings;

static int by_pair(const void *a, const void *b) {
    const reading *left = a, *right = b;
    return left->from != right->from   ? left->from - right->from
           : left->to != right->to     ? left->to - right->to
           : left->kind != right->kind ? (int)left->kind - (int)right->kind
                                       : gt_compare(left->ahead_us, right->ahead_us);
}

static bool take_readings(const gt_recording *recording, readings *all) {
    GT_EACH(member, recording->members) {
        const gt_member *first = &recording->members.items[member->first];
        const gt_call *own = gt_call_of(recording, member), *other = gt_call_of(recording, first);
        reading r = {first->lane, member->lane, ENDS, own->end_us - other->end_us};
        if (own->kind == GT_CALL_RECEIVE)
            r = (reading){r.from, r.to, OUTWARD, own->end_us - other->ready_us};
        else if (own->kind == GT_CALL_SEND)
            r = (reading){r.from, r.to, BACK, other->end_us - own->ready_us};
        if (member != first && !GT_APPEND(*all, r))
            return false;
    }
    GT_SORT(*all, by_pair);
    return true;
}

/* Leaves one reading for each pair of lanes. */
static void combine(readings *all) {
    size_t kept = 0;
    for (size_t at = 0, end; at < all->count; at = end) {
        const reading *first = &all->items[at];
        size_t counts[3] = {0};
        for (end = at; end < all->count && all->items[end].from == first->from &&
                       all->items[end].to == first->to;
             end++)
            counts[all->items[end].kind]++;
        reading pair = *first;
        if (counts[ENDS] > 0)
            pair.ahead_us =
                (first[(counts[ENDS] - 1) / 2].ahead_us + first[counts[ENDS] / 2].ahead_us) / 2;
        else if (counts[OUTWARD] > 0 && counts[BACK] > 0)
            pair.ahead_us = (first->ahead_us - first[counts[OUTWARD]].ahead_us) / 2;
        else if (counts[BACK] > 0)
            pair.ahead_us = -first->ahead_us;
        all->items[kept++] = pair;
    }
    all->count = kept;
}

/* Aligns the lanes that one reading joins to those that are aligned. False if there was none. */
static bool spread(gt_lane *lanes, const readings *all, bool by_ends) {
    bool moved = false;
    GT_EACH(r, *all) {
        double *from_us = &lanes[r->from].offset_us, *to_us = &lanes[r->to].offset_us;
        if ((r->kind == ENDS) != by_ends || !isnan(*from_us) == !isnan(*to_us))
            continue;
        if (isnan(*to_us))
            *to_us = *from_us - r->ahead_us;
        else
            *from_us = *to_us + r->ahead_us;
        moved = true;
    }
    return moved;
}

/* Whether, by the hosts' own clocks, nothing is received before it was sent. */
static bool clocks_hold(const gt_recording *recording) {
    const gt_member *members = recording->members.items;
    for (size_t first = 0; first < recording->members.count;
         first += (size_t)members[first].count) {
        double sent_us = -INFINITY, received_us = INFINITY;
        for (int m = 0; m < members[first].count; m++) {
            const gt_call *call = gt_call_of(recording, &members[first + (size_t)m]);
            if (call->kind != GT_CALL_RECEIVE && call->kind != GT_CALL_BROADCAST)
                sent_us = fmax(sent_us, call->ready_us);
            if (call->kind != GT_CALL_SEND)
                received_us = fmin(received_us, call->end_us);
        }
        if (received_us < sent_us)
            return false;
    }
    return recording->members.count > 0;
}

bool gt_align_clocks(gt_recording *recording) {
    recording->keeps_clocks = recording->on_cpus && clocks_hold(recording);
    if (recording->keeps_clocks)
        return true;
    readings all = {0};
    bool kept = take_readings(recording, &all);
    gt_lane *lanes = recording->lanes.items;
    combine(&all);
    GT_EACH(lane, recording->lanes) {
        lane->offset_us = NAN;
    }
    GT_EACH(lane, recording->lanes) { /* one that meets no other starts with the first */
        if (!isnan(lane->offset_us))
            continue;
        lane->offset_us = lanes->steps.items[lanes->first_step].start_us -
                          lane->steps.items[lane->first_step].start_us;
        while (spread(lanes, &all, true) || spread(lanes, &all, false))
            continue;
    }
    free(all.items);
    return kept;
}
