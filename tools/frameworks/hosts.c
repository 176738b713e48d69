/* The script has only numbers. Names are in the JSON file, where they stay text. */
#include "frameworks/hosts.h"

#include "cluster/selection.h"
#include "record/fields.h"

bool gt_order_matters(const gt_scenario *scenario) {
    return scenario->listed.groups ||
           (scenario->cluster.group_count > 1 && scenario->layout.pp > 1) ||
           scenario->cluster.network.fabric.wide;
}

void gt_write_host_order(FILE *stream, const gt_cluster *cluster) {
    fputs(
        "# The nodes as the scenario numbers them, in the order of their ranks. MASTER_ADDR is the "
        "first.\norder=(",
        stream);
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        fputs(g > cluster->groups ? " " : "", stream);
        fprintf(stream, g->count > 1 ? "{%d..%d}" : "%d", g->listed_node,
                g->listed_node + (int)g->count - 1);
    }
    fputs(")\n"
          "if [[ -n ${NODE:-} ]]; then\n"
          "    NODE_RANK=\n"
          "    for place in \"${!order[@]}\"; do\n"
          "        [[ ${order[place]} != \"$NODE\" ]] || NODE_RANK=$place\n"
          "    done\n"
          "    [[ -n $NODE_RANK ]] || { echo \"Node $NODE has no part in this job.\" >&2; exit; }\n"
          "fi\n\n",
          stream);
}

void gt_write_hosts(FILE *stream, const gt_scenario *scenario) {
    const gt_cluster *cluster = &scenario->cluster;
    gt_axis stages = gt_axes_of(&scenario->layout).stages;
    for (int node = 0; node < cluster->nodes; node++) {
        const gt_node_group *group = gt_group_of_node(cluster, node);
        int first = gt_first_rank_of_node(cluster, node);
        json_t *own = json_array();
        for (int stage = gt_axis_position(stages, first);
             stage <= gt_axis_position(stages, first + (int)group->gpus - 1); stage++)
            json_array_append_new(own, json_integer(stage));
        json_t *host = json_pack(
            "{si si so so so* so}", "node_rank", node, "node", gt_listed_node(cluster, node),
            "group", gt_json_text(gt_group_label(group)), "gpu", gt_json_text(group->gpu.name),
            "site", group->site[0] ? gt_json_text(group->site) : NULL, "stages", own);
        fputs(node == 0 ? "[\n  " : ",\n  ", stream);
        json_dumpf(host, stream, 0);
        json_decref(host);
    }
    fputs("\n]\n", stream);
}
