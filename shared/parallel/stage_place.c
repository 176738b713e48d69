/* Walks the nodes in runs that are alike, and keeps each stage's worst figures. */
#include "parallel/stage_place.h"

#include "base/hash.h"

#include <math.h>

typedef struct walk {
    const gt_lasting *lasting;
    const gt_node_range *range, *end;
    int node, used; /* the node in hand, and how many of its ranks have been dealt */
} walk;

/* Of one stage in one island. */
typedef struct extent {
    int first_node, last_node, zones;
} extent;

static double rank_nic_rate(const gt_cluster *cluster, int node, double nic_rate) {
    const gt_node_group *group = gt_group_of_node(cluster, node);
    return nic_rate * (double)group->nics / (double)group->gpus;
}

/* `pace` is that of the stage's slowest so far. */
static void add_ranks(const walk *w, int ranks, gt_stage_place *place, double *pace) {
    const gt_cluster *cluster = w->lasting->cluster;
    const gt_node_group *group = gt_group_of_node(cluster, w->node);
    const gt_lasting_node *node = &w->lasting->nodes[w->node];
    double slowdown = node->is_uneven ? 0 : node->slowdown;
    for (int i = 0; node->is_uneven && i < ranks; i++)
        slowdown = fmax(
            slowdown, w->lasting->slowdowns[gt_first_rank_of_node(cluster, w->node) + w->used + i]);
    if (group->pace * group->speed * slowdown > *pace) {
        *pace = group->pace * group->speed * slowdown;
        place->gpu = group->gpu_kind;
        place->slowdown = slowdown;
    }
    if (place->node < 0 || rank_nic_rate(cluster, w->node, node->nic_rate) <
                               rank_nic_rate(cluster, place->node, place->nic_rate)) {
        place->node = cluster->node_of[group->first_rank];
        place->nic_rate = node->nic_rate;
    }
    place->gpu_link_rate = fmin(place->gpu_link_rate, gt_gpu_link_rate(cluster, w->node));
    place->memory_bytes = fmin(place->memory_bytes, group->gpu.memory_bytes);
    place->host_bytes = fmin(place->host_bytes, group->host_memory_bytes / (double)group->gpus);
}

static extent deal_stage(walk *w, int stage_ranks, gt_stage_place *place, double *pace) {
    const gt_cluster *cluster = w->lasting->cluster;
    const int *zone_of = cluster->network.fabric.zone_of;
    extent own = {.first_node = w->node, .last_node = w->node, .zones = 1};
    int in_zone = 0, most_in_zone = 0;
    for (int left = stage_ranks; left > 0;) {
        int gpus = (int)gt_group_of_node(cluster, w->node)->gpus,
            range_end = w->range->first + w->range->count,
            end = (int)fmin(range_end, w->lasting->nodes[w->node].alike_until),
            ranks = (int)fmin(left, (end - w->node) * gpus - w->used);
        if (zone_of && zone_of[w->node] != zone_of[own.last_node]) {
            place->zone_rate =
                fmin(place->zone_rate,
                     gt_lasting_zone_rate(w->lasting, zone_of[own.last_node], zone_of[w->node]));
            own.zones++;
            in_zone = 0;
        }
        add_ranks(w, ranks, place, pace);
        most_in_zone = (int)fmax(most_in_zone, in_zone += ranks);
        left -= ranks;
        own.last_node = w->node + (w->used + ranks - 1) / gpus;
        w->node += (w->used + ranks) / gpus;
        w->used = (w->used + ranks) % gpus;
        if (w->node == range_end && ++w->range < w->end)
            w->node = w->range->first;
    }
    if (own.zones > 1)
        place->zone_ranks = fmin(place->zone_ranks, most_in_zone);
    return own;
}

/* Each rank sends to the one a stage on, so both ends of the stages are compared. */
static void join(const gt_lasting *lasting, extent from, extent to, int stage_ranks,
                 gt_stage_place *place) {
    const gt_fabric *fabric = &lasting->cluster->network.fabric;
    place->shares_node &= from.first_node == to.first_node && from.last_node == to.last_node;
    const int ends[2][2] = {{from.first_node, to.first_node}, {from.last_node, to.last_node}};
    for (int end = 0; fabric->zone_of && end < 2; end++) {
        int source = fabric->zone_of[ends[end][0]], target = fabric->zone_of[ends[end][1]];
        if (source == target)
            continue;
        place->next_zone_rate =
            fmin(place->next_zone_rate, gt_lasting_zone_rate(lasting, source, target) *
                                            fmin(from.zones, to.zones) / stage_ranks);
        place->next_latency_s =
            fmax(place->next_latency_s,
                 fabric->wide ? fabric->wide[source * fabric->zones + target].latency_s
                              : fabric->core_latency_s);
    }
}

void gt_name_place(gt_stage_place *place) {
    const double links[] = {place->node, place->nic_rate, place->gpu_link_rate, place->zone_ranks,
                            place->zone_rate};
    place->network_key = gt_hash_bytes(0, links, sizeof links);
    place->key = gt_hash_double(place->network_key + (uint64_t)place->gpu, place->slowdown);
}

static const gt_stage_place UNBOUNDED = {.memory_bytes = INFINITY,
                                         .host_bytes = INFINITY,
                                         .node = -1,
                                         .gpu_link_rate = INFINITY,
                                         .zone_ranks = INFINITY,
                                         .zone_rate = INFINITY,
                                         .shares_node = true,
                                         .next_zone_rate = INFINITY};

void gt_place_stages(const gt_lasting *lasting, const gt_node_range *ranges, int range_count,
                     int stage_ranks, int stages, gt_stage_place *places) {
    walk w = {
        .lasting = lasting, .range = ranges, .end = ranges + range_count, .node = ranges->first};
    double paces[stages], crossing = 0;
    for (int stage = 0; stage < stages; stage++) {
        places[stage] = UNBOUNDED;
        paces[stage] = 0;
    }
    while (w.range < w.end) {
        extent first = deal_stage(&w, stage_ranks, places, paces), last = first;
        for (int stage = 1; stage < stages; stage++) {
            extent next = deal_stage(&w, stage_ranks, &places[stage], &paces[stage]);
            join(lasting, last, next, stage_ranks, &places[stage - 1]);
            last = next;
        }
        join(lasting, last, first, stage_ranks, &places[stages - 1]);
    }
    for (int stage = 0; stage < stages; stage++)
        crossing += isfinite(places[stage].zone_rate);
    for (gt_stage_place *place = places; place < places + stages; place++) {
        if (lasting->cluster->network.fabric.wide) /* all that cross share the link */
            place->zone_rate /= fmax(1, crossing);
        gt_name_place(place);
    }
}

gt_stage_place gt_best_place(const gt_lasting *lasting, int gpu) {
    const gt_cluster *cluster = lasting->cluster;
    gt_stage_place place = UNBOUNDED;
    place.gpu = gpu;
    place.slowdown = 1;
    place.gpu_link_rate = 0;
    for (int node = 0; node < cluster->nodes; node = lasting->nodes[node].alike_until) {
        double nic_rate = lasting->nodes[node].nic_rate;
        if (gt_group_of_node(cluster, node)->gpu_kind != gpu)
            continue;
        place.gpu_link_rate = fmax(place.gpu_link_rate, gt_gpu_link_rate(cluster, node));
        if (place.node < 0 || rank_nic_rate(cluster, node, nic_rate) >
                                  rank_nic_rate(cluster, place.node, place.nic_rate)) {
            place.node = node;
            place.nic_rate = nic_rate;
        }
    }
    gt_name_place(&place);
    return place;
}
