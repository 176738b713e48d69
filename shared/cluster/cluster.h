/* The machines of a job, and the network between them. */
#ifndef GT_CLUSTER_CLUSTER_H
#define GT_CLUSTER_CLUSTER_H

#include "cluster/calibration.h"
#include "cluster/catalog.h"
#include "cluster/fabric.h"
#include "cluster/transport.h"

typedef struct gt_node_group {
    char name[GT_TEXT_MAX], machine[GT_TEXT_MAX], site[GT_TEXT_MAX], gpu_name[GT_TEXT_MAX];
    int64_t count, gpus, nics;
    int64_t nvlink_domain; /* GPUs that are joined as if in one node; at least `gpus` */
    int64_t domain_ranks;  /* of those, how many the job takes; 0 for all */
    double speed, nic_rate, gpu_link_rate, price, interrupted_every_s;
    double host_memory_bytes, host_link_rate, host_memory_rate;
    int pcie; /* a gt_pcie_path */
    bool states_host_speed, states_gpu_link, states_nvlink_domain, has_price;
    int first_rank;
    int listed_node; /* the number of its first node, as the scenario lists them */
    gt_gpu gpu;
    int gpu_kind; /* numbers the cluster's different GPUs, in the order that they first appear */
    double pace;  /* this group's compute time over the first GPU's at a speed of 1, in all */
} gt_node_group;

typedef enum gt_in_switch {
    GT_IN_SWITCH_OFF,
    GT_IN_SWITCH_NODE,
    GT_IN_SWITCH_NETWORK
} gt_in_switch;

typedef struct gt_network {
    double latency_s, gpu_latency_s;
    double interference; /* as the scenario states it; negative for the transport's own */
    int transport_kind, topology, in_switch;
    char calibration_path[GT_TEXT_MAX];
    gt_calibration calibration; /* all zero without a path */
    gt_transport transport;
    gt_fabric fabric;
} gt_network;

#define GT_DOMAIN_PLACEMENTS "aligned|packed"
typedef enum gt_domain_placement { GT_ALIGNED_DOMAINS, GT_PACKED_DOMAINS } gt_domain_placement;

/* Endpoints are the ranks, and after them any parameter servers. Nodes are the scenario's, and
 * after them those of dedicated servers, which are like the first group's. */
typedef struct gt_cluster {
    gt_node_group *groups;
    int placement; /* a gt_domain_placement */
    int gpu_kinds; /* how many different GPUs the groups have */
    int group_count, nodes, ranks, all_nodes, endpoints;
    int *node_of;  /* [endpoints] */
    int *group_of; /* [all_nodes] */
    gt_network network;
} gt_cluster;

static inline const gt_node_group *gt_group_of_node(const gt_cluster *cluster, int node) {
    return &cluster->groups[cluster->group_of[node]];
}

/* Bytes a second that payload gets from all of a node's NICs, when one runs at `nic_rate`. */
double gt_node_rate(const gt_cluster *cluster, int node, double nic_rate);
/* Bytes a second that payload gets from one GPU's link inside the node. */
double gt_gpu_link_rate(const gt_cluster *cluster, int node);

/* The number of the node's first rank. */
static inline int gt_first_rank_of_node(const gt_cluster *cluster, int node) {
    const gt_node_group *group = gt_group_of_node(cluster, node);
    return group->first_rank + (node - cluster->node_of[group->first_rank]) * (int)group->gpus;
}

static inline bool gt_has_one_pace(const gt_cluster *cluster) {
    bool same = true;
    for (int g = 0; g < cluster->group_count; g++)
        same &= cluster->groups[g].pace == cluster->groups->pace;
    return same;
}

/* A group that names no site is a site of its own, under the group's name. */
static inline const char *gt_site_name(const gt_node_group *group) {
    return group->site[0] ? group->site : group->name;
}

/* What people would call the group's nodes. */
static inline const char *gt_group_label(const gt_node_group *group) {
    return group->name[0] ? group->name : group->machine[0] ? group->machine : group->gpu.name;
}

/* How often a spot node of the cluster is taken away. */
double gt_interruptions_per_s(const gt_cluster *cluster);
/* The group whose hosts have the least memory for each GPU. */
const gt_node_group *gt_tightest_host(const gt_cluster *cluster);
/* Whether any node's GPU is named, and not assumed. */
bool gt_names_gpu(const gt_cluster *cluster);
/* The rank's number among those of its node. */
static inline int gt_local_rank(const gt_cluster *cluster, int rank) {
    const gt_node_group *group = gt_group_of_node(cluster, cluster->node_of[rank]);
    return (rank - group->first_rank) % (int)group->gpus;
}

/* The first node of those that NVLink joins to this one. A server's own node is joined to none. */
static inline int gt_domain_of(const gt_cluster *cluster, int node) {
    const gt_node_group *group = gt_group_of_node(cluster, node);
    int64_t ranks = group->domain_ranks > 0 ? group->domain_ranks : group->nvlink_domain;
    if (ranks <= group->gpus || node >= cluster->nodes)
        return node;
    return node - (node - cluster->node_of[group->first_rank]) % (int)(ranks / group->gpus);
}

static inline const gt_node_group *gt_group_of_rank(const gt_cluster *cluster, int rank) {
    return gt_group_of_node(cluster, cluster->node_of[rank]);
}

#endif
