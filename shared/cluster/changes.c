/* Keeps every event in a heap by its next change, once for each rank or node whose changes differ.
 */
#include "cluster/changes.h"

#include <math.h>
#include <stdlib.h>

typedef struct gt_change_source {
    gt_heap_node next;
    const gt_event *event;
    int subject;
} source;

static bool follows(const gt_changes *changes, const gt_event *event) {
    return changes->followed == GT_FOLLOW_ALL ||
           (changes->followed == GT_FOLLOW_ALL_BUT_PAUSES && !gt_is_random_pause(event));
}

/* The ranks, nodes or racks that the event must be followed for. */
static int subjects_of(const gt_changes *changes, const gt_cluster *cluster, const gt_event *event,
                       int *first) {
    int64_t subject = event->per_rank ? event->rank : event->per_rack ? event->zone : event->node;
    *first = subject == GT_EVERY ? 0 : (int)subject;
    if (changes->conditions->index.muted[gt_effect_of(event)])
        return 0;
    if (subject != GT_EVERY || !follows(changes, event) || !gt_event_varies_by_subject(event))
        return 1;
    return event->per_rank   ? cluster->ranks
           : event->per_rack ? cluster->network.fabric.zones
                             : cluster->all_nodes;
}

gt_status gt_changes_init(gt_changes *changes, const gt_conditions *conditions,
                          const gt_cluster *cluster, gt_followed followed, gt_error *error) {
    *changes = (gt_changes){.conditions = conditions, .followed = followed};
    const gt_event *end = conditions->events + conditions->event_count;
    size_t count = 0;
    int first;
    for (const gt_event *event = conditions->events; event < end; event++)
        count += (size_t)subjects_of(changes, cluster, event, &first);
    source *next = changes->sources = calloc(count + 1, sizeof(source));
    if (!next)
        return GT_FAIL_MEMORY(error);
    for (const gt_event *event = conditions->events; event < end; event++) {
        for (int i = 0, subjects = subjects_of(changes, cluster, event, &first); i < subjects;
             i++, next++) {
            *next = (source){.event = event, .subject = first + i};
            gt_heap_put(&changes->next, &next->next, -INFINITY);
        }
    }
    return GT_OK;
}

void gt_changes_free(gt_changes *changes) {
    free(changes->sources);
}

double gt_changes_next(gt_changes *changes, double time_s) {
    for (gt_heap_node *due; (due = gt_heap_take(&changes->next, time_s));) {
        const source *s = GT_OWNER(due, source, next);
        double next_s =
            !follows(changes, s->event)
                ? gt_event_next_boundary(s->event, time_s)
                : gt_event_next_change(changes->conditions, s->event, s->subject, time_s);
        if (isfinite(next_s))
            gt_heap_put(&changes->next, due, fmax(next_s, nextafter(time_s, INFINITY)));
    }
    return gt_heap_least_key(&changes->next);
}
