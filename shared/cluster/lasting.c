/* Replaces bursts and traces by their means. A job in step fares worse than that, never better. */
#include "cluster/lasting.h"

#include <math.h>
#include <stdlib.h>

/* The mean rate while the event is in force. A slowdown's rate is that of the work. */
static double mean_rate(const gt_event *event) {
    const gt_trace *trace = &event->trace;
    bool inverts = event->kind == GT_EVENT_SLOWDOWN;
    if (trace->count < 2 || !event->loop) {
        double value = trace->count > 0 ? trace->points[trace->count - 1].value : event->value;
        return inverts ? 1 / value : value;
    }
    double sum = 0;
    for (const gt_trace_point *p = trace->points; p < trace->points + trace->count; p++)
        sum += (inverts ? 1 / p->value : p->value) *
               ((p + 1 < trace->points + trace->count ? p[1].time_s : trace->period_s) - p->time_s);
    return sum / trace->period_s;
}

/* What the event makes of a rate. `value` is its mean_rate. */
static double slowed(const gt_event *event, double value, double rate) {
    double duty = event->every_s > 0 ? event->duration_s / event->every_s : 1;
    bool multiplies = event->relative || event->kind == GT_EVENT_SLOWDOWN;
    return fmax(1e-9, (1 - duty) * rate + duty * (multiplies ? value * rate : value));
}

static void slow_fabric(gt_lasting *lasting, const gt_event *event, double value) {
    const gt_fabric *fabric = &lasting->cluster->network.fabric;
    int zones = fabric->zones;
    for (int link = 0; link < (fabric->wide ? zones * zones : zones); link++)
        if (event->zone == GT_EVERY || event->zone == link % zones ||
            (fabric->wide && event->zone == link / zones))
            lasting->fabric_rate[link] = slowed(event, value, lasting->fabric_rate[link]);
}

static void add_event(gt_lasting *lasting, const gt_event *event) {
    const gt_cluster *cluster = lasting->cluster;
    double value = mean_rate(event);
    if (event->on_fabric) {
        slow_fabric(lasting, event, value);
        return;
    }
    int first = event->node == GT_EVERY ? 0 : (int)event->node;
    for (int node = first; node < cluster->nodes && (node == first || event->node == GT_EVERY);
         node++) {
        double *nic_rate = &lasting->nodes[node].nic_rate;
        if (event->kind == GT_EVENT_BANDWIDTH)
            *nic_rate = slowed(event, value, *nic_rate);
        for (int rank = gt_first_rank_of_node(cluster, node);
             event->kind == GT_EVENT_SLOWDOWN && rank < cluster->ranks &&
             cluster->node_of[rank] == node;
             rank++)
            if (event->rank == GT_EVERY || event->rank == rank)
                lasting->slowdowns[rank] = 1 / slowed(event, value, 1 / lasting->slowdowns[rank]);
    }
}

static void compare_nodes(gt_lasting *lasting) {
    const gt_cluster *cluster = lasting->cluster;
    const int *zone_of = cluster->network.fabric.zone_of;
    for (int rank = 0; rank < cluster->ranks; rank++) {
        gt_lasting_node *node = &lasting->nodes[cluster->node_of[rank]];
        node->is_uneven |= node->slowdown > 0 && node->slowdown != lasting->slowdowns[rank];
        node->slowdown = fmax(node->slowdown, lasting->slowdowns[rank]);
    }
    for (int n = cluster->nodes; n-- > 0;) {
        gt_lasting_node *node = &lasting->nodes[n];
        bool goes_on = n + 1 < cluster->nodes && cluster->group_of[n] == cluster->group_of[n + 1] &&
                       (!zone_of || zone_of[n] == zone_of[n + 1]) &&
                       node->slowdown == node[1].slowdown && node->nic_rate == node[1].nic_rate &&
                       !node->is_uneven && !node[1].is_uneven;
        node->alike_until = goes_on ? node[1].alike_until : n + 1;
    }
}

gt_status gt_lasting_init(gt_lasting *lasting, const gt_cluster *cluster,
                          const gt_conditions *conditions, gt_error *error) {
    const gt_fabric *fabric = &cluster->network.fabric;
    int links = fabric->wide ? fabric->zones * fabric->zones : fabric->zones;
    *lasting = (gt_lasting){.cluster = cluster,
                            .nodes = calloc((size_t)cluster->nodes, sizeof(gt_lasting_node)),
                            .slowdowns = calloc((size_t)cluster->ranks, sizeof(double)),
                            .fabric_rate = calloc((size_t)links + 1, sizeof(double))};
    if (!lasting->nodes || !lasting->slowdowns || !lasting->fabric_rate)
        return GT_FAIL_MEMORY(error);
    for (int link = 0; link < links; link++)
        lasting->fabric_rate[link] =
            fabric->wide ? fabric->wide[link].rate : fabric->uplink_rate[link];
    for (int node = 0; node < cluster->nodes; node++) {
        double nic_rate = gt_group_of_node(cluster, node)->nic_rate;
        lasting->nodes[node].nic_rate = nic_rate > 0 ? nic_rate : INFINITY;
    }
    for (int rank = 0; rank < cluster->ranks; rank++)
        lasting->slowdowns[rank] = 1 / gt_group_of_rank(cluster, rank)->speed;
    for (const gt_event *e = conditions->events; e < conditions->events + conditions->event_count;
         e++)
        if (isinf(e->until_s) && (e->kind == GT_EVENT_SLOWDOWN || e->kind == GT_EVENT_BANDWIDTH))
            add_event(lasting, e);
    compare_nodes(lasting);
    return GT_OK;
}

void gt_lasting_free(gt_lasting *lasting) {
    free(lasting->nodes);
    free(lasting->slowdowns);
    free(lasting->fabric_rate);
}

double gt_lasting_zone_rate(const gt_lasting *lasting, int from, int to) {
    const gt_fabric *fabric = &lasting->cluster->network.fabric;
    return fabric->wide ? lasting->fabric_rate[from * fabric->zones + to]
                        : fmin(lasting->fabric_rate[from], lasting->fabric_rate[to]);
}
