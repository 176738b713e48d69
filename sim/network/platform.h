/* The cluster as numbered one-way links: which of them a message crosses, and how fast they are. */
#ifndef GT_SIM_NETWORK_PLATFORM_H
#define GT_SIM_NETWORK_PLATFORM_H

#include "scenario/scenario.h"
#include "sim/network/routes.h"

enum { GT_MAX_ROUTE = GT_MAX_PLATFORM_ROUTE + 2, GT_MAX_NIC_LINKS = 64 };

typedef struct gt_platform {
    const gt_cluster *cluster;
    const gt_conditions *conditions;
    int nic_slots, link_count; /* the most NIC links that a node has; and all the links */
    uint64_t *node_events;     /* [all_nodes] equal for nodes whose own network events are alike */
    uint64_t *rack_events;     /* [racks] likewise; a node's own include its rack's */
    /* Events that differ from node to node: the least time for which one holds its value, or
     * INFINITY if there is none, and how many times slower than usual they can make a NIC. */
    double hold_s, depth;
} gt_platform;

/* With `joins_nics`, each node's NICs are one link. That is exact where every message uses them
 * all. */
gt_status gt_platform_init(gt_platform *platform, const gt_scenario *scenario, bool joins_nics,
                           gt_error *error);
void gt_platform_free(gt_platform *platform);
int gt_nic_links(const gt_platform *platform, int node);

/* A path's one-way latency is `least_s`, or if it is longer, the higher of its two nodes' plus
 * `added_s`. */
typedef struct gt_latency_rule {
    double least_s, added_s;
    bool follows_nodes; /* false: only events change it */
} gt_latency_rule;

typedef struct gt_path {
    int links[GT_MAX_ROUTE], count; /* between nodes, the first two are the NICs */
    gt_latency_rule latency;
    bool inside; /* it stays in one node */
} gt_path;

/* Between two different endpoints, through these NIC links of their nodes. */
void gt_platform_path(const gt_platform *platform, int from, int to, int from_nic, int to_nic,
                      gt_path *path);
/* `node_s` is the higher of the NICs' gt_platform_latency. */
double gt_path_latency(const gt_platform *platform, gt_latency_rule rule, double node_s);

/* Bytes a second of payload. */
gt_held gt_platform_rate(const gt_platform *platform, int link, double time_s);
/* The latency of a NIC's node; 0 for any other link. */
gt_held gt_platform_latency(const gt_platform *platform, int link, double time_s);
/* The node whose events change the link, or -1. */
int gt_platform_node(const gt_platform *platform, int link);
/* Equal for links that have the same rate at all times, but for events that differ from node to
 * node. */
uint64_t gt_platform_kind(const gt_platform *platform, int link);
/* Whether links of nearly the same rate are of one kind too. */
bool gt_grades_rates(const gt_platform *platform);
/* An error if the link is at zero from now on. */
gt_status gt_platform_check_alive(const gt_platform *platform, int link, double time_s,
                                  gt_error *error);

#endif
