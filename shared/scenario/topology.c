/* Places nodes in racks or sites, and sizes the links between those. */
#include "scenario/sections.h"

#include "base/suggest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct link_keys {
    char from[GT_TEXT_MAX], to[GT_TEXT_MAX];
    gt_wide_link link;
} link_keys;

const gt_option gt_link_options[] = {
    {"from", GT_OPTION_TEXT, offsetof(link_keys, from), 0, 0, NULL, NULL, "A site."},
    {"to", GT_OPTION_TEXT, offsetof(link_keys, to), 0, 0, NULL, NULL, "Another site."},
    {"bandwidth", GT_OPTION_RATE, offsetof(link_keys, link.rate), 1, 1e18, NULL, "bits",
     "Speed in each direction; `wan` by default."},
    {"latency", GT_OPTION_TIME, offsetof(link_keys, link.latency_s), 0, 1e4, NULL, NULL,
     "One way; `wan_latency` by default."},
    {0}};

/* A rack's uplinks are built for a full rack of its fastest node. */
static gt_status fill_racks(gt_cluster *cluster, gt_error *error) {
    gt_fabric *fabric = &cluster->network.fabric;
    int size = (int)fabric->nodes_per_rack;
    fabric->zones = (cluster->all_nodes + size - 1) / size;
    fabric->uplink_rate = calloc((size_t)fabric->zones, sizeof(double));
    if (!fabric->uplink_rate)
        return GT_FAIL_MEMORY(error);
    for (int node = 0; node < cluster->all_nodes; node++) {
        const gt_node_group *group = gt_group_of_node(cluster, node);
        int rack = fabric->placement == GT_PLACEMENT_PACKED ? node / size : node % fabric->zones;
        fabric->zone_of[node] = rack;
        fabric->uplink_rate[rack] =
            fmax(fabric->uplink_rate[rack],
                 group->nic_rate * (double)group->nics * size / fabric->oversubscription);
    }
    return GT_OK;
}

static int find_site(const char *const *names, int count, const char *name) {
    for (int site = 0; name[0] && site < count; site++)
        if (names[site] && strcmp(names[site], name) == 0)
            return site;
    return -1;
}

static gt_status read_link_end(const gt_fabric *fabric, const char *const *names,
                               const gt_yaml_node *map, const char *key, int *site,
                               gt_error *error) {
    const char *name = gt_yaml_get(map, key)->text;
    *site = find_site(names, fabric->zones, name);
    if (*site >= 0)
        return GT_OK;
    gt_suggest suggest = {.typed = name};
    for (int s = 0; s < fabric->zones; s++)
        gt_suggest_offer(&suggest, names[s]);
    return GT_FAIL_IN(error, gt_place_of(map, key), "no node group is at the site '%.60s'; %s",
                      name, gt_suggest_hint(&suggest));
}

static gt_status read_links(gt_scenario *scenario, const char *const *names, gt_yaml_node *map,
                            gt_error *error) {
    gt_fabric *fabric = &scenario->cluster.network.fabric;
    gt_yaml_node *links;
    if (!gt_yaml_get(map, "links"))
        return GT_OK;
    GT_TRY(gt_read_child(&scenario->document, map, "links", GT_YAML_LIST, &links, error));
    for (gt_yaml_node *item = links->first; item; item = item->next) {
        link_keys keys = {.link = fabric->wan};
        gt_section section = {"a link", {{gt_link_options, &keys}}, .required = "from|to"};
        GT_TRY(gt_read_section(&scenario->document, item, &section, error));
        int from, to;
        GT_TRY(read_link_end(fabric, names, item, "from", &from, error));
        GT_TRY(read_link_end(fabric, names, item, "to", &to, error));
        if (from == to)
            return GT_FAIL_IN(error, gt_place_of(item, "to"), "a link joins two different sites");
        fabric->wide[from * fabric->zones + to] = fabric->wide[to * fabric->zones + from] =
            keys.link;
    }
    return GT_OK;
}

static gt_status name_sites(gt_cluster *cluster, const char **names, const gt_yaml_node *map,
                            gt_error *error) {
    gt_fabric *fabric = &cluster->network.fabric;
    for (int node = 0, site = 0; node < cluster->nodes; node++) {
        const char *name = gt_site_name(gt_group_of_node(cluster, node));
        if (node == 0 || cluster->group_of[node] != cluster->group_of[node - 1])
            site = find_site(names, fabric->zones, name);
        if (site < 0 && fabric->zones == GT_MAX_SITES)
            return GT_FAIL_IN(error, gt_place_of(map, "topology"),
                              "the cluster is over the limit of %d sites", GT_MAX_SITES);
        if (site < 0)
            names[site = fabric->zones++] = name;
        fabric->zone_of[node] = site;
    }
    return GT_OK;
}

static gt_status fill_sites(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_fabric *fabric = &scenario->cluster.network.fabric;
    const char *names[GT_MAX_SITES] = {0};
    GT_TRY(name_sites(&scenario->cluster, names, map, error));
    int sites = fabric->zones;
    if (sites < 2)
        return GT_FAIL_IN(error, gt_place_of(map, "topology"),
                          "all nodes are at one site; give each site a node group of its own");
    fabric->wide = calloc((size_t)sites * sites, sizeof *fabric->wide);
    if (!fabric->wide)
        return GT_FAIL_MEMORY(error);
    for (int pair = 0; pair < sites * sites; pair++)
        fabric->wide[pair] = fabric->wan;
    GT_TRY(read_links(scenario, names, map, error));
    for (int pair = 0; pair < sites * sites; pair++)
        if (pair / sites != pair % sites && fabric->wide[pair].rate == 0)
            return GT_FAIL_IN(error, gt_place_of(map, "topology"),
                              "sites %d and %d have no link; set 'wan', such as wan: 10Gbps",
                              pair / sites, pair % sites);
    return GT_OK;
}

gt_status gt_load_topology(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_cluster *cluster = &scenario->cluster;
    gt_fabric *fabric = &cluster->network.fabric;
    gt_topology topology = cluster->network.topology;
    if (topology != GT_TOPOLOGY_SITES && gt_yaml_get(map, "links"))
        gt_ignore_key(&scenario->document, map, "links", "it belongs to topology: sites");
    for (int g = 0; topology != GT_TOPOLOGY_SITES && g < cluster->group_count; g++) {
        if (cluster->groups[g].site[0]) {
            gt_warn(scenario->warnings, "Node groups name sites, which only topology: sites uses.");
            break;
        }
    }
    if (topology == GT_TOPOLOGY_PLATFORM && access(fabric->platform_path, R_OK) != 0)
        return GT_FAIL_IN(error, gt_place_of(map, "platform"), "%s",
                          fabric->platform_path[0]
                              ? "cannot open the platform file"
                              : "topology: platform needs 'platform', a SimGrid XML file");
    if (topology == GT_TOPOLOGY_SWITCH || topology == GT_TOPOLOGY_PLATFORM)
        return GT_OK;
    fabric->zone_of = calloc((size_t)cluster->all_nodes, sizeof(int));
    if (!fabric->zone_of)
        return GT_FAIL_MEMORY(error);
    return topology == GT_TOPOLOGY_SITES ? fill_sites(scenario, map, error)
                                         : fill_racks(cluster, error);
}
