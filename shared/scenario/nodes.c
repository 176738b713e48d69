/* The `cluster` section and its node groups. */
#include "scenario/sections.h"

#include "model/nearest.h"
#include "scenario/used_nodes.h"

#include <stdlib.h>
#include <string.h>

static const char ASSUMED_GPU[] = "a100-80gb";

const gt_option gt_cluster_options[] = {
    {"placement", GT_OPTION_CHOICE, offsetof(gt_cluster, placement), 0, 0, "aligned",
     GT_DOMAIN_PLACEMENTS,
     "In racks with NVLink between nodes: take as many nodes of each as keep the groups of tp, cp "
     "and ep inside it, or fill each one."},
    {0}};

#define NODE(field) offsetof(gt_node_group, field)
const gt_option gt_node_options[] = {
    {"name", GT_OPTION_TEXT, NODE(name), 0, 0, NULL, NULL, "A label for the group."},
    {"machine", GT_OPTION_TEXT, NODE(machine), 0, 0, NULL, NULL,
     "A preset from `gradtwin list machines`, which fills in the GPUs, NICs and transport."},
    {"count", GT_OPTION_INTEGER, NODE(count), 1, GT_MAX_RANKS, "1", NULL, "Nodes in the group."},
    {"gpus", GT_OPTION_INTEGER, NODE(gpus), 1, 1024, "1", NULL, "Ranks per node."},
    {"gpu", GT_OPTION_TEXT, NODE(gpu_name), 0, 0, NULL, NULL,
     "A GPU from `gradtwin list gpus`; a100-80gb is assumed without one."},
    {"speed", GT_OPTION_NUMBER, NODE(speed), 1e-6, 1e6, "1", NULL, "Multiplies compute speed."},
    {"nic", GT_OPTION_RATE, NODE(nic_rate), 1, 1e18, NULL, "bits",
     "Speed of one NIC in each direction; needed when there are several nodes."},
    {"nics", GT_OPTION_INTEGER, NODE(nics), 1, 1024, "1", NULL, "NICs per node."},
    {"gpu_link", GT_OPTION_RATE, NODE(gpu_link_rate), 1, 1e18, NULL, NULL,
     "Speed of each GPU's link inside the node, in each direction; the GPU's own by default."},
    {"pcie", GT_OPTION_CHOICE, NODE(pcie), 0, 0, "host", GT_PCIE_PATHS,
     "Without NVLink: GPUs reach each other directly (`p2p`), through one CPU (`host`), or across "
     "two `sockets`. `nvidia-smi topo -m` shows it."},
    {"nvlink_domain", GT_OPTION_INTEGER, NODE(nvlink_domain), 1, 1024, NULL, NULL,
     "GPUs, of consecutive nodes, that `gpu_link` joins: 72 in an NVL72 rack. One node's by "
     "default."},
    {"host_memory", GT_OPTION_BYTES, NODE(host_memory_bytes), 1, 1e18, NULL, NULL,
     "A node's own memory, for what is offloaded; three times that of its GPUs is assumed without "
     "it."},
    {"host_link", GT_OPTION_RATE, NODE(host_link_rate), 1, 1e18, NULL, NULL,
     "What each GPU's copies to the host reach, in each direction, while all copy. By default 80% "
     "of its link, which two GPUs share in a node of more than four."},
    {"host_bandwidth", GT_OPTION_RATE, NODE(host_memory_rate), 1, 1e18, NULL, NULL,
     "What an optimiser on the host reaches in its memory. By default 40 GB/s times the root of "
     "the node's GPUs."},
    {"site", GT_OPTION_TEXT, NODE(site), 0, 0, NULL, NULL,
     "With `topology: sites`: where the group is; a site of its own by default."},
    {"price", GT_OPTION_NUMBER, NODE(price), 0, 1e9, NULL, NULL, "Price of a node for an hour."},
    {"interrupted_every", GT_OPTION_TIME, NODE(interrupted_every_s), 1, 1e12, NULL, NULL,
     "For spot nodes: the mean time until one is taken away. The `job` then restarts, as after a "
     "failure."},
    {0}};

/* The defaults that presets give to the network. NULL where they give none. */
typedef struct preset_network {
    const char *transport, *latency;
} preset_network;

/* Writes a preset's figures for the keys that the group leaves out. */
static gt_status apply_machine(gt_yaml *yaml, const gt_catalog *catalog, gt_yaml_node *map,
                               gt_error *error) {
    const gt_yaml_node *name = gt_yaml_get(map, "machine"), *machine;
    if (!name || name->kind != GT_YAML_SCALAR)
        return GT_OK;
    GT_TRY(gt_blame_key(gt_catalog_machine(catalog, name->text, &machine, error), map, "machine",
                        error));
    for (const gt_yaml_node *key = machine->first; key; key = key->next) {
        const gt_option *option = gt_option_find(gt_node_options, key->key);
        if (option && strcmp(key->key, "name") != 0 && !gt_yaml_get(map, key->key))
            GT_TRY(gt_write_default(yaml, map, option->name, key->text, error));
    }
    return GT_OK;
}

static bool is_used(const gt_node_group *group, const gt_node_range *ranges, int count) {
    bool used = !ranges;
    for (const gt_node_range *range = ranges; !used && range < ranges + count; range++)
        used = range->first < group->listed_node + group->count &&
               group->listed_node < range->first + range->count;
    return used;
}

/* One machine of the job without RDMA puts them all on TCP. */
static preset_network network_of_presets(const gt_cluster *cluster, const gt_catalog *catalog,
                                         const gt_node_range *ranges, int count) {
    preset_network network = {0};
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        const gt_yaml_node *machine;
        if (!g->machine[0] || !is_used(g, ranges, count) ||
            gt_catalog_machine(catalog, g->machine, &machine, NULL) != GT_OK)
            continue;
        if (strcmp(gt_yaml_get(machine, "transport")->text, "tcp") == 0)
            network.transport = "tcp";
        if (gt_yaml_get(machine, "latency"))
            network.latency = gt_yaml_get(machine, "latency")->text;
    }
    return network;
}

static gt_status apply_preset_network(gt_yaml *yaml, gt_yaml_node *network, preset_network preset,
                                      gt_error *error) {
    if (gt_yaml_get(network, "calibration"))
        return GT_OK;
    if (preset.transport && !gt_yaml_get(network, "transport"))
        GT_TRY(gt_write_default(yaml, network, "transport", preset.transport, error));
    const gt_yaml_node *transport = gt_yaml_get(network, "transport");
    bool is_ideal = transport && transport->text && strcmp(transport->text, "ideal") == 0;
    if (preset.latency && !is_ideal && !gt_yaml_get(network, "latency") &&
        !gt_yaml_get(network, "platform"))
        GT_TRY(gt_write_default(yaml, network, "latency", preset.latency, error));
    return GT_OK;
}

/* Assumed. A DGX H100 has that much memory. The bandwidth of a node of eight is about that of
 * ZeRO-Offload's Adam on two Xeons (Ren et al. 2021, table 4). */
static void assume_host(gt_node_group *group) {
    double gpus = (double)group->gpus;
    group->states_host_speed = group->host_link_rate > 0 && group->host_memory_rate > 0;
    if (group->host_memory_bytes == 0)
        group->host_memory_bytes = 3 * group->gpu.memory_bytes * gpus;
    if (group->host_link_rate == 0)
        group->host_link_rate = 0.8 * group->gpu.host_link_rate / (gpus > 4 ? 2 : 1);
    if (group->host_memory_rate == 0)
        group->host_memory_rate = 40e9 * sqrt(gpus);
}

static gt_status load_group(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                            gt_node_group *group, gt_error *error) {
    gt_cluster *cluster = &scenario->cluster;
    gt_section section = {"a node group", {{gt_node_options, group}}};
    GT_TRY(gt_read_section(&scenario->document, map, &section, error));
    const char *gpu = group->gpu_name[0] ? group->gpu_name : ASSUMED_GPU;
    GT_TRY(gt_blame_key(gt_catalog_gpu(catalog, gpu, &group->gpu, error), map, "gpu", error));
    if (group->nvlink_domain % group->gpus != 0)
        return GT_FAIL_IN(error, gt_place_of(map, "nvlink_domain"),
                          "nvlink_domain: a domain is whole nodes of %lld GPUs; use %s",
                          (long long)group->gpus,
                          gt_nearest_multiples(group->gpus, group->nvlink_domain).text);
    assume_host(group);
    group->states_nvlink_domain = group->nvlink_domain > 0;
    group->nvlink_domain = group->nvlink_domain ? group->nvlink_domain : group->gpus;
    group->has_price = gt_yaml_get(map, "price");
    group->states_gpu_link = group->gpu_link_rate > 0;
    if (!group->states_gpu_link)
        group->gpu_link_rate = group->gpu.link_rate;
    if (cluster->ranks + group->count * group->gpus > GT_MAX_RANKS)
        return GT_FAIL_IN(error, gt_place_of(map, "count"),
                          "the cluster is over the limit of %d ranks", GT_MAX_RANKS);
    group->first_rank = cluster->ranks;
    group->listed_node = cluster->nodes;
    cluster->nodes += (int)group->count;
    cluster->ranks += (int)(group->count * group->gpus);
    return GT_OK;
}

/* A group that names no GPU has the links of the one that the calibration was measured on. */
static void take_measured_links(gt_cluster *cluster, const gt_catalog *catalog) {
    const char *name = cluster->network.calibration.gpu;
    gt_gpu measured;
    if (!name[0] || gt_catalog_gpu(catalog, name, &measured, NULL) != GT_OK)
        return;
    for (gt_node_group *group = cluster->groups; group < cluster->groups + cluster->group_count;
         group++) {
        if (group->gpu_name[0] || group->states_gpu_link)
            continue;
        group->gpu_link_rate = measured.link_rate;
        group->gpu.mesh_links = measured.mesh_links;
    }
}

/* The network joins the nodes as they are listed, and is tuned to those that the job takes. */
static gt_status join_nodes(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                            const gt_node_range *ranges, int range_count, gt_error *error) {
    gt_cluster *cluster = &scenario->cluster;
    gt_yaml_node *network = gt_yaml_get(map, "network");
    GT_TRY(apply_preset_network(&scenario->document, network,
                                network_of_presets(cluster, catalog, ranges, range_count), error));
    GT_TRY(gt_load_network(scenario, network, error));
    take_measured_links(cluster, catalog);
    gt_resolve_transport(scenario);
    const gt_node_group *group = cluster->groups;
    for (gt_yaml_node *item = gt_yaml_get(map, "nodes")->first; item; item = item->next, group++)
        if (cluster->all_nodes > 1 && group->nic_rate == 0 &&
            cluster->network.topology != GT_TOPOLOGY_PLATFORM)
            return GT_FAIL_IN(error, item->at,
                              "with several nodes, a node group needs 'nic', such as nic: 25Gbps");
    GT_TRY(gt_load_topology(scenario, network, error));
    if (!ranges)
        return GT_OK;
    if (cluster->network.topology == GT_TOPOLOGY_PLATFORM)
        return GT_FAIL_IN(error, gt_place_of(map, "use"),
                          "a platform file's hosts are taken in their own order; leave 'use' out");
    scenario->listed = *cluster;
    GT_TRY(gt_select_nodes(&scenario->listed, ranges, range_count, cluster, error));
    gt_resolve_transport(scenario);
    return GT_OK;
}

gt_status gt_load_cluster(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                          gt_error *error) {
    gt_yaml *yaml = &scenario->document;
    gt_cluster *cluster = &scenario->cluster;
    const gt_strategy *strategy = &scenario->strategy;
    gt_yaml_node *nodes, *network;
    gt_section section = {"cluster",
                          {{gt_cluster_options, cluster}},
                          .children = "nodes|use|network|gpu_types",
                          .required = "nodes"};
    GT_TRY(gt_read_section(yaml, map, &section, error));
    GT_TRY(gt_read_child(yaml, map, "network", GT_YAML_MAP, &network, error));
    GT_TRY(gt_read_child(yaml, map, "nodes", GT_YAML_LIST, &nodes, error));
    if (nodes->count < 1 || nodes->count > GT_MAX_NODE_GROUPS)
        return GT_FAIL_IN(error, nodes->key_at, "nodes needs from 1 to %d groups",
                          GT_MAX_NODE_GROUPS);
    cluster->groups = calloc((size_t)nodes->count, sizeof *cluster->groups);
    if (!cluster->groups)
        return GT_FAIL_MEMORY(error);
    for (gt_yaml_node *item = nodes->first; item; item = item->next) {
        if (item->kind == GT_YAML_MAP)
            GT_TRY(apply_machine(yaml, catalog, item, error));
        GT_TRY(
            load_group(scenario, catalog, item, &cluster->groups[cluster->group_count++], error));
    }
    GT_TRY(gt_number_endpoints(cluster,
                               strategy->kind == GT_PARAMETER_SERVER ? (int)strategy->servers : 0,
                               strategy->colocated, error));
    gt_node_range *ranges;
    int range_count;
    gt_status status = gt_read_used_nodes(map, cluster->nodes, &ranges, &range_count, error);
    if (status == GT_OK)
        status = join_nodes(scenario, catalog, map, ranges, range_count, error);
    free(ranges);
    return status;
}
