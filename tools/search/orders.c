/* A few units are tried in every order. Of more, like ones stay together, and if even those blocks
 * are many, they go site by site, by speed or by memory. */
#include "search/orders.h"

#include "base/hash.h"
#include "scenario/layers.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_BLOCKS = 3 };

typedef struct ordering {
    gt_fleet *fleet;
    gt_selection *selection;
    gt_arrangement **end;
    int *kind_of, kinds;   /* [units] numbered as they first come */
    int *order;            /* [units] */
    gt_node_range *ranges; /* room for all the runs */
} ordering;

static const gt_node_run *weakest_of(const gt_node_unit *unit) {
    return &unit->runs[unit->run_count - 1];
}

static void *copy_of(gt_fleet *fleet, const void *items, int count, size_t item_bytes) {
    void *copy = gt_pool_host(&fleet->pool, (size_t)count, item_bytes);
    return copy ? memcpy(copy, items, (size_t)count * item_bytes) : NULL;
}

static int list_ranges(const ordering *o) {
    gt_node_range *next = o->ranges;
    for (int place = 0; place < o->selection->unit_count; place++) {
        const gt_node_unit *unit = &o->selection->units[o->order[place]];
        for (const gt_node_run *run = unit->runs; run < unit->runs + unit->run_count; run++) {
            if (next > o->ranges && next[-1].first + next[-1].count == run->nodes.first)
                next[-1].count += run->nodes.count;
            else
                *next++ = run->nodes;
        }
    }
    return (int)(next - o->ranges);
}

static void add_order(ordering *o) {
    gt_fleet *fleet = o->fleet;
    const gt_scenario *base = fleet->asked->base;
    const gt_selection *selection = o->selection;
    int stages = selection->stages, range_count = list_ranges(o);
    gt_stage_place places[stages];
    gt_place_stages(&fleet->lasting, o->ranges, range_count, selection->stage_ranks, stages,
                    places);
    /* The layers are timed for the slowest of all the cluster's GPUs. Rounding lets counts that are
     * near each other share their costs. */
    double fewer = round(500 * gt_slowest_rank_factor(base, selection->rental->ranks) /
                         gt_slowest_rank_factor(base, base->cluster.ranks)) /
                   500;
    uint64_t key = gt_combine64((uintptr_t)selection->rental, (uint64_t)selection->stage_ranks);
    bool has_like_stages = true;
    for (gt_stage_place *place = places; place < places + stages; place++) {
        const double facts[] = {place->memory_bytes, place->shares_node, place->next_zone_rate};
        place->slowdown *= fewer;
        gt_name_place(place);
        key = gt_hash_bytes(key + place->key, facts, sizeof facts);
        has_like_stages &= place->gpu == places->gpu && place->slowdown == places->slowdown;
    }
    gt_arrangement *added = gt_is_new_to(fleet, key + (uintptr_t)(stages == 1 ? selection : NULL))
                                ? gt_pool_host(&fleet->pool, 1, sizeof *added)
                                : NULL;
    if (!added)
        return;
    *added = (gt_arrangement){
        .rental = selection->rental,
        .ranges = copy_of(fleet, o->ranges, range_count, sizeof *o->ranges),
        .range_count = range_count,
        .places = copy_of(fleet, places, stages, sizeof *places),
        .ranks_of_gpu = gt_pool_host(&fleet->pool, (size_t)base->cluster.gpu_kinds, sizeof(double)),
        .has_like_stages = has_like_stages};
    if (fleet->pool.status != GT_OK)
        return;
    for (const gt_stage_place *place = places; place < places + stages; place++)
        added->ranks_of_gpu[place->gpu] +=
            (double)selection->rental->ranks / stages * fewer / place->slowdown;
    *o->end = added;
    o->end = &added->next;
}

static void swap(int *a, int *b) {
    int held = *a;
    *a = *b;
    *b = held;
}

/* The next in the order of a dictionary. False after the last. */
static bool permute(int *items, int count) {
    int pivot = count - 2, other = count - 1;
    while (pivot >= 0 && items[pivot] >= items[pivot + 1])
        pivot--;
    if (pivot < 0)
        return false;
    while (items[other] <= items[pivot])
        other--;
    swap(&items[pivot], &items[other]);
    for (int low = pivot + 1, high = count - 1; low < high; low++, high--)
        swap(&items[low], &items[high]);
    return true;
}

/* `slots` are kinds, in rising order. Each stands for one unit, or for all of its kind. */
static void add_permutations(ordering *o, int *slots, int slot_count) {
    int units = o->selection->unit_count, next_of_kind[o->kinds];
    do {
        memset(next_of_kind, 0, sizeof next_of_kind);
        for (int slot = 0, placed = 0; slot < slot_count; slot++) {
            int *unit = &next_of_kind[slots[slot]];
            for (bool wants = true; wants && *unit < units; ++*unit) {
                if (o->kind_of[*unit] != slots[slot])
                    continue;
                o->order[placed++] = *unit;
                wants = slot_count < units;
            }
        }
        add_order(o);
    } while (permute(slots, slot_count));
}

typedef struct sorting {
    const gt_node_unit *units;
    int site_way, pace_way; /* 1 or -1; a `pace_way` of 0 puts the largest GPUs first */
} sorting;

static int by_site(const void *a, const void *b, void *context) {
    const sorting *how = context;
    int first = *(const int *)a, second = *(const int *)b;
    const gt_node_run *x = weakest_of(&how->units[first]), *y = weakest_of(&how->units[second]);
    double ahead = x->site != y->site ? how->site_way * (x->site - y->site)
                   : how->pace_way    ? how->pace_way * (x->pace - y->pace)
                                      : x->smallness - y->smallness;
    return ahead != 0 ? (ahead > 0) - (ahead < 0) : first - second;
}

static void add_sorted_orders(ordering *o) {
    sorting how = {.units = o->selection->units};
    for (how.site_way = 1; how.site_way >= -1; how.site_way -= 2) {
        for (how.pace_way = 1; how.pace_way >= -1; how.pace_way--) {
            qsort_r(o->order, (size_t)o->selection->unit_count, sizeof(int), by_site, &how);
            add_order(o);
        }
    }
}

static void add_orders(ordering *o) {
    const gt_node_unit *units = o->selection->units;
    int count = o->selection->unit_count, slots[count];
    double orders = 1;
    for (int u = 0; u < count; u++) {
        int like = 0, earlier = 0;
        while (weakest_of(&units[like])->kind != weakest_of(&units[u])->kind)
            like++;
        o->kind_of[u] = like == u ? o->kinds++ : o->kind_of[like];
        for (int other = like; other < u; other++)
            earlier += o->kind_of[other] == o->kind_of[u];
        orders *= (u + 1.0) / (earlier + 1);
    }
    int slot_count = 0;
    for (int kind = 0; kind < o->kinds; kind++)
        for (int u = 0, taken = 0; u < count; u++)
            if (o->kind_of[u] == kind && (taken++ == 0 || orders <= GT_MOST_ORDERS))
                slots[slot_count++] = kind;
    if (orders <= GT_MOST_ORDERS || o->kinds <= FEW_BLOCKS)
        add_permutations(o, slots, slot_count);
    else
        add_sorted_orders(o);
}

gt_arrangement *gt_arrangements_of(gt_fleet *fleet, gt_selection *selection) {
    if (selection->is_arranged)
        return selection->arrangements;
    selection->is_arranged = true;
    size_t units = (size_t)selection->unit_count, runs = 0;
    for (size_t u = 0; u < units; u++)
        runs += (size_t)selection->units[u].run_count;
    gt_pool scratch = {0};
    ordering o = {.fleet = fleet,
                  .selection = selection,
                  .end = &selection->arrangements,
                  .kind_of = gt_pool_host(&scratch, units, sizeof(int)),
                  .order = gt_pool_host(&scratch, units, sizeof(int)),
                  .ranges = gt_pool_host(&scratch, runs, sizeof(gt_node_range))};
    if (scratch.status != GT_OK)
        fleet->pool.status = scratch.status;
    for (size_t u = 0; scratch.status == GT_OK && u < units; u++)
        o.order[u] = (int)u;
    if (scratch.status == GT_OK)
        (selection->stages > 1 ? add_orders : add_order)(&o);
    gt_pool_free(&scratch);
    return selection->arrangements;
}
