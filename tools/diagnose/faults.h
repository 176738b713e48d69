/* What may be wrong with a recorded job, each with the time that its repair takes off the graph. */
#ifndef GT_DIAGNOSE_FAULTS_H
#define GT_DIAGNOSE_FAULTS_H

#include "diagnose/graph.h"

enum { GT_MAX_FAULTS = 24 };
#define GT_PAYLOAD_SHARE 0.95 /* of a link's rate, after the headers */

typedef struct gt_fault {
    const char *kind;
    int rank, stage; /* -1 unless one is the cause */
    char evidence[320];
    float *saved_us; /* [nodes] The savings of several faults add up. */
    double cost_us;  /* what its repair alone saves of a step */
    double last_us;  /* and what it saves once the others are repaired */
} gt_fault;

typedef struct gt_faults {
    gt_fault items[GT_MAX_FAULTS];
    int count;
    int node_count;
} gt_faults;

/* NULL without memory. */
gt_fault *gt_add_fault(gt_faults *faults, const char *kind, int rank, const char *evidence, ...)
    GT_PRINTF(4, 5);

/* These add the suspects, and are false without memory. */
/* lane_faults.c: in the ranks' own time. */
bool gt_find_lane_faults(const gt_graph *graph, gt_faults *faults);
/* link_faults.c: in transfers. `link_rate` is what each rank's link should carry, or 0. */
bool gt_find_link_faults(const gt_graph *graph, double link_rate, gt_faults *faults);

/* The usual time of one hop, whatever its size. */
static inline double gt_hop_us(const gt_recording *recording) {
    return recording->on_cpus ? 400 : 10;
}

#endif
