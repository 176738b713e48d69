/* What a stage has of the cluster. Its ranks move together, so each figure is that of its weakest.
 */
#ifndef GT_PARALLEL_STAGE_PLACE_H
#define GT_PARALLEL_STAGE_PLACE_H

#include "cluster/lasting.h"
#include "cluster/selection.h"

typedef struct gt_stage_place {
    int gpu;                         /* the kind of its slowest */
    double slowdown;                 /* on top of that kind's times */
    double memory_bytes, host_bytes; /* of a rank */

    int node; /* whose NICs give a rank least */
    double nic_rate, gpu_link_rate;
    /* Where it lies in several racks or sites: the most ranks in one, and the rate between them. */
    double zone_ranks, zone_rate;

    /* The way to the next stage, or from the last to the first. */
    bool shares_node;
    double next_zone_rate; /* that each of its ranks gets of a link between zones */
    double next_latency_s; /* beyond that of the nodes' own network */

    uint64_t network_key, key; /* equal where collectives, and where whole layers, take as long */
} gt_stage_place;

/* Deals the nodes' ranks out to the stages in turn, and round again for each further island. */
void gt_place_stages(const gt_lasting *lasting, const gt_node_range *ranges, int range_count,
                     int stage_ranks, int stages, gt_stage_place *places);
/* A stage on the quickest links of any node that has this kind of GPU, at a speed of 1. */
gt_stage_place gt_best_place(const gt_lasting *lasting, int gpu);
/* Call after changing a place's GPU or slowdown. */
void gt_name_place(gt_stage_place *place);

#endif
