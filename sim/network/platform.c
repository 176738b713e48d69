/* Each NIC has a link to its switch and one from it. Each endpoint has such a pair to the switch
 * inside its node. The topology's links are numbered after those: a pair for each rack; one for
 * each ordered pair of sites, then each node's TCP window; or a file's. */
#include "sim/network/platform.h"

#include "base/hash.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>

enum { OUT, IN };
/* An outage slows a link without limit. For the length of a round, this is as good as that. */
static const double DEEPEST = 100;

int gt_nic_links(const gt_platform *platform, int node) {
    int nics = (int)gt_group_of_node(platform->cluster, node)->nics;
    return nics < platform->nic_slots ? nics : platform->nic_slots;
}

static int nic_link(const gt_platform *platform, int node, int nic, int direction) {
    return 2 * (node * platform->nic_slots + nic) + direction;
}

static int gpu_link(const gt_platform *platform, int endpoint, int direction) {
    return nic_link(platform, platform->cluster->all_nodes, endpoint, direction);
}

static int fabric_link(const gt_platform *platform, int index) {
    return gpu_link(platform, platform->cluster->endpoints, 0) + index;
}

static bool is_nic(const gt_platform *platform, int link) {
    return link < gpu_link(platform, 0, OUT);
}

/* Which of its node's NICs a link is. */
static int nic_of(const gt_platform *platform, int link) {
    int node = link / 2 / platform->nic_slots;
    return link / 2 % platform->nic_slots * (int)gt_group_of_node(platform->cluster, node)->nics /
           gt_nic_links(platform, node);
}

int gt_platform_node(const gt_platform *platform, int link) {
    const gt_fabric *fabric = &platform->cluster->network.fabric;
    int window = link - fabric_link(platform, fabric->zones * fabric->zones);
    return is_nic(platform, link)        ? link / 2 / platform->nic_slots
           : fabric->wide && window >= 0 ? window
                                         : -1;
}

static void note_variation(gt_platform *platform, const gt_event *event) {
    double nominal = platform->cluster->groups[0].nic_rate,
           lowest = event->relative ? event->value * nominal : event->value;
    if (event->every_s > 0)
        platform->hold_s = fmin(platform->hold_s, fmin(event->duration_s, event->every_s / 2));
    if (event->trace.count > 0) {
        platform->hold_s = fmin(
            platform->hold_s,
            event->trace.count > 1 ? event->trace.period_s / (double)event->trace.count : INFINITY);
        lowest = INFINITY;
    }
    for (size_t i = 0; i < event->trace.count; i++)
        lowest = fmin(lowest, event->trace.points[i].value);
    platform->depth = fmax(platform->depth,
                           event->kind == GT_EVENT_BANDWIDTH ? fmin(nominal / lowest, DEEPEST) : 1);
}

static void note_event(gt_platform *platform, const gt_event *event) {
    if (event->node == GT_EVERY && gt_event_varies_by_subject(event))
        note_variation(platform, event);
    if (event->node == GT_EVERY || (event->on_fabric && !event->per_rack))
        return;
    bool unique = event->every_s > 0 || event->trace.count > 0;
    const double facts[] = {event->kind,
                            event->relative,
                            event->value,
                            event->from_s,
                            event->until_s,
                            (double)event->nic,
                            unique ? (double)(event - platform->conditions->events) : -1};
    uint64_t hash = gt_hash_bytes(event->per_rack, facts, sizeof facts);
    if (!event->per_rack) {
        platform->node_events[event->node] += hash;
        return;
    }
    const gt_fabric *fabric = &platform->cluster->network.fabric;
    for (int rack = 0; rack < fabric->zones; rack++)
        if (event->zone == GT_EVERY || event->zone == rack)
            platform->rack_events[rack] +=
                gt_combine64(hash, gt_event_varies_by_subject(event) ? (uint64_t)rack : 0);
}

gt_status gt_platform_init(gt_platform *platform, const gt_scenario *scenario, bool joins_nics,
                           gt_error *error) {
    const gt_cluster *cluster = &scenario->cluster;
    const gt_fabric *fabric = &cluster->network.fabric;
    *platform = (gt_platform){.cluster = cluster,
                              .conditions = &scenario->conditions,
                              .nic_slots = 1,
                              .hold_s = INFINITY,
                              .depth = 1,
                              .node_events = calloc((size_t)cluster->all_nodes, sizeof(uint64_t)),
                              .rack_events = calloc((size_t)fabric->zones + 1, sizeof(uint64_t))};
    if (!platform->node_events || !platform->rack_events)
        return GT_FAIL_MEMORY(error);
    for (int g = 0; g < cluster->group_count && !joins_nics; g++)
        platform->nic_slots =
            (int)fmin(fmax(platform->nic_slots, (double)cluster->groups[g].nics), GT_MAX_NIC_LINKS);
    platform->link_count =
        fabric_link(platform, fabric->routes ? fabric->routes->link_count
                              : fabric->wide ? fabric->zones * fabric->zones + cluster->all_nodes
                                             : 2 * fabric->zones);
    for (int e = 0; e < scenario->conditions.event_count; e++)
        if (gt_effect_of(&scenario->conditions.events[e]) != GT_ON_COMPUTE)
            note_event(platform, &scenario->conditions.events[e]);
    for (int node = 0; fabric->uplink_rate && node < cluster->all_nodes; node++)
        platform->node_events[node] += platform->rack_events[fabric->zone_of[node]];
    return GT_OK;
}

void gt_platform_free(gt_platform *platform) {
    free(platform->node_events);
    free(platform->rack_events);
}

/* The rail that a rank's nearest NIC is on. */
static int rail_of(const gt_cluster *cluster, int rank) {
    const gt_node_group *group = gt_group_of_node(cluster, cluster->node_of[rank]);
    return (int)(gt_local_rank(cluster, rank) * group->nics / group->gpus);
}

static void add_link(gt_path *path, int link) {
    path->links[path->count++] = link;
}

/* Adds what lies between two nodes' NICs. */
static gt_latency_rule cross_fabric(const gt_platform *platform, int from, int to, gt_path *path) {
    const gt_cluster *cluster = platform->cluster;
    const gt_network *network = &cluster->network;
    const gt_fabric *fabric = &network->fabric;
    int source = cluster->node_of[from], target = cluster->node_of[to];
    if (fabric->routes) {
        const gt_route *route = &fabric->routes->route[source * fabric->routes->nodes + target];
        for (int i = 0; i < route->count; i++)
            add_link(path, fabric_link(platform, route->links[i]));
        return (gt_latency_rule){.least_s = route->latency_s};
    }
    /* As NCCL's PXN does, a message for another rail first moves to that rail inside its node. */
    if (network->topology == GT_TOPOLOGY_RAIL && from < cluster->ranks && to < cluster->ranks &&
        gt_group_of_node(cluster, source)->gpus > 1 &&
        rail_of(cluster, from) != rail_of(cluster, to))
        add_link(path, gpu_link(platform, from, OUT));
    if (!fabric->zone_of || fabric->zone_of[source] == fabric->zone_of[target])
        return (gt_latency_rule){.follows_nodes = true};
    if (!fabric->wide) {
        add_link(path, fabric_link(platform, 2 * fabric->zone_of[source] + OUT));
        add_link(path, fabric_link(platform, 2 * fabric->zone_of[target] + IN));
        return (gt_latency_rule){.added_s = fabric->core_latency_s, .follows_nodes = true};
    }
    int pair = fabric->zone_of[source] * fabric->zones + fabric->zone_of[target];
    add_link(path, fabric_link(platform, pair));
    if (network->transport_kind == GT_TCP)
        add_link(path, fabric_link(platform, fabric->zones * fabric->zones + source));
    return (gt_latency_rule){.least_s = fabric->wide[pair].latency_s};
}

void gt_platform_path(const gt_platform *platform, int from, int to, int from_nic, int to_nic,
                      gt_path *path) {
    const gt_cluster *cluster = platform->cluster;
    int source = cluster->node_of[from], target = cluster->node_of[to];
    path->inside =
        source == target || gt_domain_of(cluster, source) == gt_domain_of(cluster, target);
    path->count = 0;
    add_link(path, path->inside ? gpu_link(platform, from, OUT)
                                : nic_link(platform, source, from_nic, OUT));
    add_link(path,
             path->inside ? gpu_link(platform, to, IN) : nic_link(platform, target, to_nic, IN));
    path->latency = path->inside ? (gt_latency_rule){.least_s = cluster->network.gpu_latency_s}
                                 : cross_fabric(platform, from, to, path);
}

double gt_path_latency(const gt_platform *platform, gt_latency_rule rule, double node_s) {
    bool counts = rule.follows_nodes || node_s > platform->cluster->network.latency_s;
    return counts ? fmax(rule.least_s, node_s + rule.added_s) : rule.least_s;
}

static gt_held node_latency(const gt_platform *platform, int node, double time_s) {
    gt_held latency = gt_conditions_latency(platform->conditions, node, time_s);
    latency.value = latency.value < 0 ? platform->cluster->network.latency_s : latency.value;
    return latency;
}

gt_held gt_platform_latency(const gt_platform *platform, int link, double time_s) {
    if (!is_nic(platform, link))
        return (gt_held){.until_s = INFINITY};
    const gt_network *network = &platform->cluster->network;
    gt_held latency = node_latency(platform, gt_platform_node(platform, link), time_s);
    /* A calibrated hop has the wire's latency in it, and an event takes the place of that too. */
    if (network->calibration.latency_s > 0)
        latency.value = fmax(network->latency_s,
                             latency.value - network->transport.protocols[GT_SIMPLE].network_hop_s);
    return latency;
}

/* What a node's sockets can keep in flight to the furthest site. */
static gt_held window_rate(const gt_platform *platform, int node, double time_s) {
    const gt_fabric *fabric = &platform->cluster->network.fabric;
    gt_held latency = gt_conditions_latency(platform->conditions, node, time_s);
    latency.value = fmax(latency.value, 1e-9);
    for (int site = 0; site < fabric->zones; site++)
        if (site != fabric->zone_of[node])
            latency.value =
                fmax(latency.value,
                     fabric->wide[fabric->zone_of[node] * fabric->zones + site].latency_s);
    return (gt_held){.value = gt_tcp_window_rate(
                         (int)gt_group_of_node(platform->cluster, node)->nics, latency.value),
                     .until_s = latency.until_s};
}

static gt_held nic_rate(const gt_platform *platform, int link, double time_s) {
    const gt_cluster *cluster = platform->cluster;
    int node = gt_platform_node(platform, link);
    const gt_node_group *machine = gt_group_of_node(cluster, node);
    gt_held rate = gt_conditions_nic_rate(platform->conditions, node, nic_of(platform, link),
                                          machine->nic_rate, time_s);
    gt_transport transport = cluster->network.transport;
    if (cluster->network.transport_kind == GT_TCP &&
        isfinite(transport.socket_rate_limit)) { /* a socket's window takes a round trip */
        gt_held latency = node_latency(platform, node, time_s);
        transport.socket_rate_limit *=
            gt_tcp_socket_rate(latency.value) / gt_tcp_socket_rate(cluster->network.latency_s);
        rate.until_s = fmin(rate.until_s, latency.until_s);
    }
    rate.value = gt_transport_node_rate(&transport, rate.value, (int)machine->nics) /
                 gt_nic_links(platform, node);
    return rate;
}

/* Of a link that no event changes. */
static double fixed_rate(const gt_platform *platform, int link) {
    const gt_cluster *cluster = platform->cluster;
    const gt_fabric *fabric = &cluster->network.fabric;
    int index = link - fabric_link(platform, 0);
    if (index < 0)
        return gt_gpu_link_rate(cluster, cluster->node_of[(link - gpu_link(platform, 0, OUT)) / 2]);
    return cluster->network.transport.nic_efficiency * (fabric->routes ? fabric->routes->rate[index]
                                                        : fabric->wide
                                                            ? fabric->wide[index].rate
                                                            : fabric->uplink_rate[index / 2]);
}

/* Whether it is a link between sites or racks, and events act on those. */
static bool is_shared_fabric_link(const gt_platform *platform, int link) {
    return link >= fabric_link(platform, 0) && gt_platform_node(platform, link) < 0 &&
           gt_event_index_has(&platform->conditions->index, platform->conditions->fabric_node,
                              GT_ON_BANDWIDTH);
}

static gt_held shared_fabric_rate(const gt_platform *platform, int link, double time_s) {
    const gt_network *network = &platform->cluster->network;
    const gt_fabric *fabric = &network->fabric;
    int index = link - fabric_link(platform, 0);
    gt_held rate =
        fabric->wide
            ? gt_conditions_wide_rate(platform->conditions, index / fabric->zones,
                                      index % fabric->zones, fabric->wide[index].rate, time_s)
            : gt_conditions_uplink_rate(platform->conditions, index / 2,
                                        fabric->uplink_rate[index / 2], time_s);
    rate.value *= network->transport.nic_efficiency;
    return rate;
}

gt_held gt_platform_rate(const gt_platform *platform, int link, double time_s) {
    int node = gt_platform_node(platform, link);
    if (is_shared_fabric_link(platform, link))
        return shared_fabric_rate(platform, link, time_s);
    if (node < 0)
        return (gt_held){.value = fixed_rate(platform, link), .until_s = INFINITY};
    return is_nic(platform, link) ? nic_rate(platform, link, time_s)
                                  : window_rate(platform, node, time_s);
}

/* SimGrid's work grows with the square of the unlike flows in a round. So in a cluster of many node
 * groups, rates within this share of each other count as one. */
enum { FEW_GROUPS = 64 };
static const double SAME_RATE = 0.002;

bool gt_grades_rates(const gt_platform *platform) {
    return platform->cluster->group_count > FEW_GROUPS;
}

static double rate_grade(const gt_platform *platform, double rate) {
    return gt_grades_rates(platform) ? floor(log(rate) / SAME_RATE) : rate;
}

uint64_t gt_platform_kind(const gt_platform *platform, int link) {
    int node = gt_platform_node(platform, link);
    if (is_shared_fabric_link(platform, link))
        return platform->cluster->network.fabric.wide
                   ? gt_mix64((uint64_t)link)
                   : gt_hash_double(platform->rack_events[(link - fabric_link(platform, 0)) / 2],
                                    fixed_rate(platform, link));
    if (node < 0)
        return gt_hash_double(link < fabric_link(platform, 0),
                              rate_grade(platform, fixed_rate(platform, link)));
    const gt_node_group *machine = gt_group_of_node(platform->cluster, node);
    bool one_nic = platform->conditions->names_nics && is_nic(platform, link);
    const double facts[] = {
        rate_grade(platform, machine->nic_rate), (double)machine->nics,
        one_nic ? nic_of(platform, link) : -1,
        is_nic(platform, link) ? -1 : platform->cluster->network.fabric.zone_of[node]};
    return gt_hash_bytes(platform->node_events[node], facts, sizeof facts);
}

gt_status gt_platform_check_alive(const gt_platform *platform, int link, double time_s,
                                  gt_error *error) {
    int node = gt_platform_node(platform, link);
    if (!is_nic(platform, link) ||
        !gt_conditions_nic_dead(platform->conditions, node, nic_of(platform, link), time_s))
        return GT_OK;
    return GT_FAIL(error, GT_ERR_RUN,
                   "the bandwidth of node %d is zero at %s and never recovers, so the job cannot "
                   "finish; end the outage, or loop its trace",
                   node, gt_show_time(time_s).text);
}
