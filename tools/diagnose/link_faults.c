/* A slow link shows as a set of ranks whose transfers take far longer than like ones among other
 * ranks, or than the links' stated rate allows. In a ring it slows every member. */
#include "diagnose/faults.h"

#include "base/hash.h"
#include "base/units.h"

#include <math.h>

static const double SLOW = 2;

typedef struct transfer {
    uint64_t like, ranks; /* hashes of what is sent, and of who takes part */
    double us;
    double usual_us, healthy_us; /* the medians among these ranks, and among the quickest */
    int first;                   /* member */
} transfer;

typedef GT_LIST(transfer) transfers;

static int by_way(const void *a, const void *b) {
    const transfer *left = a, *right = b;
    return left->like != right->like     ? (left->like < right->like ? -1 : 1)
           : left->ranks != right->ranks ? (left->ranks < right->ranks ? -1 : 1)
                                         : gt_compare(left->us, right->us);
}

static bool list_transfers(const gt_recording *recording, transfers *all) {
    const gt_member *members = recording->members.items;
    for (size_t first = 0; first < recording->members.count;
         first += (size_t)members[first].count) {
        const gt_member *meeting = &members[first], *last = meeting + meeting->count - 1;
        const gt_call *call = gt_call_of(recording, last);
        transfer t = {
            gt_hash_double(gt_combine64(call->kind, (uint64_t)meeting->count), call->bytes), 0,
            call->transfer_us, .first = (int)first};
        if (gt_is_pair(call)) {
            t.like = gt_hash_double(0, call->bytes);
            t.us = fmax(t.us, gt_call_of(recording, meeting)->transfer_us);
        } else if (call->bytes == 0) { /* nothing says that another is like it */
            continue;
        }
        for (const gt_member *member = meeting; member <= last; member++)
            t.ranks += gt_combine64(1, (uint64_t)member->lane);
        if (t.us > 0 && (meeting->count > 1 || call->members > 1) && !GT_APPEND(*all, t))
            return false;
    }
    GT_SORT(*all, by_way);
    return true;
}

static void compare(const gt_recording *recording, double link_rate, transfer *first,
                    transfer *end) {
    const gt_member *meeting = &recording->members.items[first->first];
    const gt_call *call = gt_call_of(recording, meeting);
    int members = call->members > meeting->count ? call->members : meeting->count;
    double least_us = INFINITY, hops_us = gt_call_rounds(call, members) * gt_hop_us(recording);
    if (link_rate > 0 && call->bytes > 0)
        least_us =
            hops_us + 1e6 * gt_call_wire_bytes(call, members) / (GT_PAYLOAD_SHARE * link_rate);
    for (transfer *way = first, *next; way < end; way = next) {
        for (next = way; next < end && next->ranks == way->ranks;)
            next++;
        for (transfer *t = way; t < next; t++)
            t->usual_us = way[(next - way - 1) / 2].us;
        least_us = fmin(least_us, way->usual_us);
    }
    for (transfer *t = first; t < end; t++)
        t->healthy_us = t->usual_us > SLOW * least_us + hops_us ? least_us : t->usual_us;
}

/* The one rank that is in every slow transfer, and in no quick one of the worst's kind; or -1. */
static int common_rank(const gt_recording *recording, const transfers *all, const transfer *worst,
                       int *counts) {
    int slow = 0, found = 0, rank = -1;
    GT_EACH(t, *all) {
        const gt_member *meeting = &recording->members.items[t->first];
        bool is_slow = t->healthy_us < t->usual_us;
        slow += is_slow && t->like == worst->like;
        for (int m = 0; t->like == worst->like && m < meeting->count; m++)
            counts[meeting[m].lane] += is_slow ? 1 : -1;
    }
    for (size_t lane = 0; lane < recording->lanes.count; lane++)
        if (counts[lane] == slow)
            found++, rank = recording->lanes.items[lane].rank;
    return found == 1 && recording->members.items[worst->first].count > 1 ? rank : -1;
}

static int by_lane(const void *a, const void *b) {
    return ((const gt_member *)a)->lane - ((const gt_member *)b)->lane;
}

/* Gloo's rings pass on whole pieces, so two members end last: the one with the slow link, and the
 * one that it sends to. That is the next lower rank in an all-reduce, and the next higher in an
 * all-gather. Gives the rank that leads by a quarter of a hop in the worst's group, or -1. */
static int rank_in_ring(const gt_recording *recording, const transfers *all, const transfer *worst,
                        gt_member *ring, double *late_us) {
    const gt_member *meeting = &recording->members.items[worst->first];
    int count = meeting->count, best = 0;
    double hops_us = 0;
    if (!recording->keeps_clocks || count < 3 || recording->lanes.count < (size_t)recording->ranks)
        return -1;
    GT_EACH(t, *all) {
        meeting = &recording->members.items[t->first];
        const gt_call *call = gt_call_of(recording, meeting);
        if (t->ranks != worst->ranks || t->healthy_us == t->usual_us || meeting->count != count ||
            (call->kind != GT_CALL_ALL_REDUCE && call->kind != GT_CALL_ALL_GATHER))
            continue;
        qsort(memcpy(ring, meeting, (size_t)count * sizeof *ring), (size_t)count, sizeof *ring,
              by_lane);
        int onward = call->kind == GT_CALL_ALL_GATHER ? 1 : count - 1;
        for (int m = 0; m < count; m++)
            late_us[m] += gt_call_of(recording, &ring[m])->end_us - call->end_us +
                          gt_call_of(recording, &ring[(m + onward) % count])->end_us - call->end_us;
        hops_us += t->usual_us / gt_call_rounds(call, count);
    }
    for (int m = 0; m < count; m++)
        best = late_us[m] > late_us[best] ? m : best;
    for (int m = 0; m < count; m++)
        if (m != best && late_us[best] - late_us[m] <= hops_us / 4)
            return -1;
    return recording->lanes.items[ring[best].lane].rank;
}

/* Sets the rank whose link is slow, or -1. False without memory. */
static bool find_rank(const gt_recording *recording, const transfers *all, const transfer *worst,
                      int *rank) {
    size_t members = (size_t)recording->members.items[worst->first].count;
    int *counts = calloc(recording->lanes.count, sizeof *counts);
    gt_member *ring = calloc(members, sizeof *ring);
    double *late_us = calloc(members, sizeof *late_us);
    bool kept = counts && ring && late_us;
    if (kept && (*rank = common_rank(recording, all, worst, counts)) < 0)
        *rank = rank_in_ring(recording, all, worst, ring, late_us);
    free(counts);
    free(ring);
    free(late_us);
    return kept;
}

static bool blame(const gt_graph *graph, const transfers *all, const transfer *worst,
                  gt_faults *faults) {
    const gt_recording *recording = graph->recording;
    const gt_member *meeting = &recording->members.items[worst->first];
    int rank = -1;
    if (!find_rank(recording, all, worst, &rank))
        return false;
    int a = recording->lanes.items[meeting->lane].rank,
        b = recording->lanes.items[meeting[meeting->count - 1].lane].rank;
    char who[64];
    if (meeting->count == 2)
        snprintf(who, sizeof who, "between ranks %d and %d", a < b ? a : b, a < b ? b : a);
    else
        snprintf(who, sizeof who, "in a group with rank %d", rank >= 0 ? rank : a);
    gt_fault *fault = gt_add_fault(
        faults, "slow_link", rank,
        "A transfer %s takes %s once all have arrived, and should take %s.", who,
        gt_show_time(worst->usual_us / 1e6).text, gt_show_time(worst->healthy_us / 1e6).text);
    GT_EACH(t, *all) {
        for (int m = 0;
             fault && t->healthy_us < t->usual_us && m < recording->members.items[t->first].count;
             m++) {
            int node = gt_transfer_node(graph, t->first + m);
            fault->saved_us[node] =
                (float)(graph->measured_us[node] * (1 - t->healthy_us / t->usual_us));
        }
    }
    return fault;
}

bool gt_find_link_faults(const gt_graph *graph, double link_rate, gt_faults *faults) {
    transfers all = {0};
    bool kept = list_transfers(graph->recording, &all);
    const transfer *worst = NULL;
    for (size_t first = 0, end; kept && first < all.count; first = end) {
        for (end = first; end < all.count && all.items[end].like == all.items[first].like;)
            end++;
        compare(graph->recording, link_rate, all.items + first, all.items + end);
    }
    GT_EACH(t, all) {
        if (t->usual_us - t->healthy_us > (worst ? worst->usual_us - worst->healthy_us : 0))
            worst = t;
    }
    kept = kept && (!worst || blame(graph, &all, worst, faults));
    free(all.items);
    return kept;
}
