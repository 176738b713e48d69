/* Cuts node groups where the chosen ranges do, and carries their racks and sites along. */
#include "cluster/selection.h"

#include <stdlib.h>
#include <string.h>

gt_status gt_number_endpoints(gt_cluster *cluster, int servers, bool colocated, gt_error *error) {
    cluster->endpoints = cluster->ranks + servers;
    cluster->all_nodes = cluster->nodes + (colocated ? 0 : servers);
    cluster->node_of = calloc((size_t)cluster->endpoints + 1, sizeof(int));
    cluster->group_of = calloc((size_t)cluster->all_nodes + 1, sizeof(int));
    if (!cluster->node_of || !cluster->group_of)
        return GT_FAIL_MEMORY(error);
    int node = 0, rank = 0;
    for (int g = 0; g < cluster->group_count; g++) {
        for (int n = 0; n < cluster->groups[g].count; n++, node++) {
            cluster->group_of[node] = g;
            for (int gpu = 0; gpu < cluster->groups[g].gpus; gpu++)
                cluster->node_of[rank++] = node;
        }
    }
    for (int server = 0; server < servers && node > 0; server++)
        cluster->node_of[rank++] = colocated ? server % node : node + server;
    return GT_OK;
}

void gt_cluster_free(gt_cluster *cluster) {
    free(cluster->groups);
    free(cluster->node_of);
    free(cluster->group_of);
    gt_fabric_free(&cluster->network.fabric);
}

static void take_range(const gt_cluster *all, gt_node_range range, gt_cluster *taken) {
    for (int node = range.first, end = range.first + range.count; node < end;) {
        gt_node_group *group = &taken->groups[taken->group_count++];
        *group = *gt_group_of_node(all, node);
        int64_t left = all->node_of[group->first_rank] + group->count - node;
        group->count = left < end - node ? left : end - node;
        group->listed_node = gt_listed_node(all, node);
        group->first_rank = taken->ranks;
        taken->nodes += (int)group->count;
        taken->ranks += (int)(group->count * group->gpus);
        node += (int)group->count;
    }
}

/* Numbers the sites afresh, in the order that they appear. */
static gt_status keep_used_sites(const gt_fabric *all, gt_cluster *taken, gt_error *error) {
    gt_fabric *fabric = &taken->network.fabric;
    int kept[GT_MAX_SITES];
    fabric->zones = 0;
    for (int node = 0; node < taken->nodes; node++) {
        int site = 0;
        while (site < fabric->zones && kept[site] != fabric->zone_of[node])
            site++;
        if (site == fabric->zones)
            kept[fabric->zones++] = fabric->zone_of[node];
        fabric->zone_of[node] = site;
    }
    int sites = fabric->zones;
    if (sites < 2) {
        gt_fabric_free(fabric);
        *fabric = (gt_fabric){0};
        taken->network.topology = GT_TOPOLOGY_SWITCH;
        return GT_OK;
    }
    if (!(fabric->wide = calloc((size_t)sites * (size_t)sites, sizeof *fabric->wide)))
        return GT_FAIL_MEMORY(error);
    for (int pair = 0; pair < sites * sites; pair++)
        fabric->wide[pair] = all->wide[kept[pair / sites] * all->zones + kept[pair % sites]];
    return GT_OK;
}

static gt_status take_zones(const gt_cluster *all, const gt_node_range *ranges, int range_count,
                            gt_cluster *taken, gt_error *error) {
    const gt_fabric *from = &all->network.fabric;
    gt_fabric *fabric = &taken->network.fabric;
    int *zone = fabric->zone_of = calloc((size_t)taken->all_nodes + 1, sizeof(int));
    if (!zone)
        return GT_FAIL_MEMORY(error);
    for (const gt_node_range *range = ranges; range < ranges + range_count; zone += range++->count)
        memcpy(zone, from->zone_of + range->first, (size_t)range->count * sizeof(int));
    memcpy(zone, from->zone_of + all->nodes, (size_t)(all->all_nodes - all->nodes) * sizeof(int));
    if (from->wide)
        return keep_used_sites(from, taken, error);
    if (!(fabric->uplink_rate = calloc((size_t)from->zones, sizeof(double))))
        return GT_FAIL_MEMORY(error);
    memcpy(fabric->uplink_rate, from->uplink_rate, (size_t)from->zones * sizeof(double));
    return GT_OK;
}

gt_status gt_select_nodes(const gt_cluster *all, const gt_node_range *ranges, int range_count,
                          gt_cluster *taken, gt_error *error) {
    *taken = (gt_cluster){
        .placement = all->placement, .gpu_kinds = all->gpu_kinds, .network = all->network};
    gt_fabric *fabric = &taken->network.fabric;
    fabric->zone_of = NULL;
    fabric->uplink_rate = NULL;
    fabric->wide = NULL;
    taken->groups = malloc((size_t)(all->group_count + range_count) * sizeof *taken->groups);
    if (!taken->groups)
        return GT_FAIL_MEMORY(error);
    for (int r = 0; r < range_count; r++)
        take_range(all, ranges[r], taken);
    GT_TRY(gt_number_endpoints(taken, all->endpoints - all->ranks, all->all_nodes == all->nodes,
                               error));
    return all->network.fabric.zone_of ? take_zones(all, ranges, range_count, taken, error) : GT_OK;
}

int gt_node_listed_as(const gt_cluster *cluster, int listed_node) {
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count; g++)
        if (listed_node >= g->listed_node && listed_node < g->listed_node + g->count)
            return cluster->node_of[g->first_rank] + listed_node - g->listed_node;
    return -1;
}
