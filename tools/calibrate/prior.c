/* Guesses the hardware behind a set of samples. */
#include "calibrate/prior.h"

#include <math.h>
#include <string.h>

/* Without NCCL's word on it, a network is TCP if it is slower than this in both ways. */
static const double TCP_HOP_S = 12e-6, TCP_RATE = 12e9;
static const double USUAL_NIC_RATE = 25e9, PCIE_RATE = 32e9;

static const char *catalogue_name(const char *device) {
    static const char *const NAMES[][2] = {
        {"GH200", "gh200"},    {"H200", "h200"},      {"H100", "h100"},
        {"H800", "h100"},      {"B200", "b200"},      {"A100-SXM4-40", "a100-40gb"},
        {"A100", "a100-80gb"}, {"A800", "a100-80gb"}, {"V100", "v100"},
        {"P100", "p100"},      {"L40S", "l40s"},      {"A10G", "a10g"},
        {"4090", "rtx4090"},   {"Tesla T4", "t4"},    {"K80", "k80"}};
    for (size_t i = 0; i < sizeof NAMES / sizeof NAMES[0]; i++)
        if (strstr(device, NAMES[i][0]))
            return NAMES[i][1];
    return "";
}

gt_status gt_catalogue_link_rate(const char *name, double *rate, gt_error *error) {
    gt_catalog catalog = {0};
    gt_gpu gpu = {0};
    gt_status status = gt_catalog_load(&catalog, error);
    if (status == GT_OK)
        status = gt_catalog_gpu(&catalog, name[0] ? name : "a100-80gb", &gpu, error);
    gt_catalog_free(&catalog);
    *rate = gpu.link_rate;
    return status;
}

typedef struct extremes {
    double network_rate, inside_rate; /* the best bus bandwidth of several nodes, and of one */
    double hop_s;                     /* the least time for each level of a tree */
} extremes;

static extremes survey(const gt_samples *samples, gt_calibration *calibration) {
    extremes found = {.hop_s = INFINITY};
    calibration->min_nodes = GT_MAX_RANKS;
    calibration->min_bytes = INFINITY;
    for (const gt_sample *s = samples->items; s < samples->items + samples->count; s++) {
        calibration->min_nodes = (int64_t)fmin((double)calibration->min_nodes, s->nodes);
        calibration->max_nodes = (int64_t)fmax((double)calibration->max_nodes, s->nodes);
        calibration->gpus = (int64_t)fmax((double)calibration->gpus, s->gpus);
        calibration->min_bytes = fmin(calibration->min_bytes, s->bytes);
        calibration->max_bytes = fmax(calibration->max_bytes, s->bytes);
        double *best = s->nodes > 1 ? &found.network_rate : &found.inside_rate;
        *best = fmax(*best, gt_bus_rate(s));
        if (s->nodes > 1 && s->bytes <= 4096)
            found.hop_s = fmin(found.hop_s, s->time_s / (2 * log2(s->nodes) + 1));
    }
    return found;
}

/* What one rank moves, in the runs across nodes that have the fewest ranks on each. It is 0, for no
 * limit, unless other runs with more ranks show what the whole node moves. */
static double rank_rate_of(const gt_samples *samples) {
    const gt_sample *end = samples->items + samples->count;
    double fewest = INFINITY, most = 0, rate = 0;
    for (const gt_sample *s = samples->items; s < end; s++) {
        if (s->nodes > 1 && gt_fits_series(samples, s)) {
            fewest = fmin(fewest, s->gpus);
            most = fmax(most, s->gpus);
        }
    }
    for (const gt_sample *s = samples->items; s < end && fewest < most; s++)
        if (s->nodes > 1 && s->gpus == fewest && gt_fits_series(samples, s))
            rate = fmax(rate, gt_bus_rate(s) / s->gpus);
    return rate;
}

gt_status gt_fit_prior(const gt_samples *samples, gt_calibration *calibration, gt_error *error) {
    extremes found = survey(samples, calibration);
    bool network = calibration->max_nodes > 1;
    if (calibration->transport_kind < 0)
        calibration->transport_kind =
            !samples->saw_rdma && network &&
                    (samples->saw_sockets ||
                     (found.hop_s > TCP_HOP_S && found.network_rate < TCP_RATE))
                ? GT_TCP
                : GT_RDMA;
    snprintf(calibration->gpu, sizeof calibration->gpu, "%s", catalogue_name(samples->device));
    gt_node_hardware node = {.nic_rate = fmin(USUAL_NIC_RATE, found.network_rate),
                             .nics =
                                 (int)fmax(1, fmin(16, ceil(found.network_rate / USUAL_NIC_RATE))),
                             .gpus = (int)calibration->gpus,
                             .pcie = GT_PCIE_HOST};
    GT_TRY(gt_catalogue_link_rate(calibration->gpu, &node.gpu_link_rate, error));
    if (strcasestr(samples->device, "PCIe"))
        node.gpu_link_rate = PCIE_RATE;
    gt_transport *transport = &calibration->transport;
    *transport = gt_calibration_transport(calibration, node);
    if (calibration->stack == GT_STACK_MPI) {
        transport->launch_s = 5e-6;
        transport->protocols[GT_SIMPLE].gpu_hop_s = 2e-6;
    }
    calibration->node_rate = found.network_rate;
    calibration->rank_rate = rank_rate_of(samples);
    if (calibration->gpus > 1)
        calibration->gpu_link_rate =
            found.inside_rate > 0 && transport->switch_efficiency == 0
                ? found.inside_rate
                : fmax(node.gpu_link_rate * transport->gpu_link_efficiency, found.network_rate / 2);
    if (network)
        calibration->latency_s =
            isfinite(found.hop_s)
                ? fmax(2e-6, found.hop_s - transport->protocols[GT_LL].network_hop_s)
                : 5e-6;
    return GT_OK;
}
