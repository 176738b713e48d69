/* Keeps the times at which a device waited for collectives. */
#include "import/stalls.h"

#include <math.h>

static int compare_starts(const void *a, const void *b) {
    const gt_stall *left = a, *right = b;
    return gt_compare(left->start_us, right->start_us);
}

void gt_stalls_merge(gt_stalls *stalls) {
    if (stalls->count == 0)
        return;
    GT_SORT(*stalls, compare_starts);
    gt_stall *last = stalls->items;
    for (const gt_stall *next = last + 1; next < stalls->items + stalls->count; next++) {
        if (next->start_us <= last->end_us)
            last->end_us = fmax(last->end_us, next->end_us);
        else
            *++last = *next;
    }
    stalls->count = (size_t)(last - stalls->items) + 1;
}

size_t gt_stalls_after(const gt_stalls *stalls, double time_us) {
    size_t low = 0, high = stalls->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stalls->items[middle].end_us <= time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void gt_stalls_cover(gt_stalls *stalls, double start_us, double end_us) {
    for (size_t i = gt_stalls_after(stalls, start_us);
         i < stalls->count && stalls->items[i].start_us < end_us; i++) {
        gt_stall *stall = &stalls->items[i];
        stall->computing_us += fmin(end_us, stall->end_us) - fmax(start_us, stall->start_us);
    }
}

static double waited_us(const gt_stall *stall, double until_us) {
    return fmax(0, fmin(until_us, stall->end_us) - stall->start_us - stall->computing_us);
}

void gt_stalls_add_up(gt_stalls *stalls) {
    for (size_t i = 1; i < stalls->count; i++)
        stalls->items[i].before_us =
            stalls->items[i - 1].before_us + waited_us(&stalls->items[i - 1], INFINITY);
}

double gt_stalled_us(const gt_stalls *stalls, double time_us) {
    if (stalls->count == 0)
        return 0;
    size_t at = gt_stalls_after(stalls, time_us);
    const gt_stall *stall = &stalls->items[at < stalls->count ? at : at - 1];
    return stall->before_us + waited_us(stall, time_us);
}
