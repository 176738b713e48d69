/* Minimises a robust loss on the logarithm of predicted over measured time, plus a pull towards the
 * defaults, so that what the samples do not show keeps its default. */
#include "calibrate/fit.h"

#include "base/units.h"
#include "calibrate/prior.h"

#include <math.h>
#include <nlopt.h>
#include <stdlib.h>
#include <string.h>

enum { NETWORK = 1, INSIDE = 2, NICS = 4 };

/* `spread` is how far from its default a constant is expected to lie, as a natural logarithm.
 * One without a spread is not fitted. It depends on the hardware that the samples suggest, so it is
 * kept with those that were fitted beside it. */
static const struct {
    const char *name;
    double spread;
    int needs;
    bool follows_ring_step; /* its default moves with that constant, which has the same cause */
} CONSTANTS[] = {{"node_rate", 10, NICS},
                 {"rank_rate", 10, NICS},
                 {"pair_efficiency", 0.1, NETWORK},
                 {"tree_efficiency", 0.03, NETWORK},
                 {"gpu_link_rate", 0.2, INSIDE},
                 {"switch_efficiency", 0.1, INSIDE},
                 {"ring_step", 1, NETWORK},
                 {"ring_exposure", 1.5, NETWORK},
                 {"chunk", 0.5, NETWORK},
                 {"network_hop", 1, NETWORK},
                 {"gpu_stage", 0.5, NETWORK | INSIDE},
                 {"gpu_hop", 0.5, INSIDE},
                 {"ll128_efficiency", 0.5, 0},
                 {"ll128_ring_step", 0.5, NETWORK, true},
                 {"ll128_network_hop", 1, NETWORK},
                 {"ll128_gpu_hop", 0.5, INSIDE},
                 {"ll_efficiency", 0.7, 0},
                 {"ll_ring_step", 1, NETWORK, true},
                 {"ll_gpu_hop", 0.5, INSIDE},
                 {"latency", 1.5, NETWORK},
                 {"launch", 1, 0},
                 {"ll128_ring_efficiency", 0.5, 0},
                 {"ll_ring_efficiency", 0.7, 0},
                 {"pat_efficiency", 0.3, NETWORK},
                 {"ll_inside_rate", 0, INSIDE},
                 {"ll_ring_rate", 0, NETWORK},
                 {"ll128_ring_rate", 0, NETWORK},
                 {"switch_chunk", 0, INSIDE}};

enum {
    MAX_FREE = sizeof CONSTANTS / sizeof CONSTANTS[0],
    MAX_FITTED_ROWS = 600,
    ROUGH_EVALUATIONS = 1200,
    FINE_EVALUATIONS = 5000,
    STARTS = 8
};
/* Cauchy's loss: a row that is off by much more than this stops pulling. The search starts wide. */
static const double ROUGH_SCALE = 0.2, FINE_SCALE = 0.05;
static const double FURTHEST = 7; /* from a default, as a natural logarithm */
/* The samples show a constant if some row's time follows it by this share, when it is nudged. */
static const double SHOWN = 0.002, NUDGE = 0.2;

typedef struct problem {
    gt_calibration trial;
    gt_sample rows[MAX_FITTED_ROWS];
    double weight[MAX_FITTED_ROWS], predicted_s[MAX_FITTED_ROWS];
    size_t row_count;
    /* Variable i is the logarithm of a constant over its prior. */
    const gt_option *option[MAX_FREE];
    double prior[MAX_FREE], spread[MAX_FREE], low[MAX_FREE], high[MAX_FREE];
    bool follows[MAX_FREE];
    unsigned size, count, ring_step; /* those from `size` to `count` stay at their priors */
    double scale;
    gt_shown_links shown;
} problem;

static void apply(problem *p, const double *x) {
    for (unsigned i = 0; i < p->size; i++)
        *gt_calibration_field(&p->trial, p->option[i]) = p->prior[i] * exp(x[i]);
}

static double loss(unsigned size, const double *x, double *gradient, void *context) {
    problem *p = context;
    (void)gradient;
    apply(p, x);
    gt_predict(&p->trial, p->rows, p->row_count, p->predicted_s);
    double sum = 0;
    for (size_t r = 0; r < p->row_count; r++) {
        double miss = log(p->predicted_s[r] / p->rows[r].time_s) / p->scale;
        sum += p->weight[r] * log1p(miss * miss);
    }
    /* Heavy tails here too: a cluster that is plainly unlike the defaults may leave them. */
    for (unsigned i = 0; i < size; i++) {
        double away = (x[i] - (p->follows[i] ? x[p->ring_step] : 0)) / p->spread[i];
        sum += 2 * log1p(away * away / 4);
    }
    return sum;
}

static gt_status minimise(problem *p, double scale, int evaluations, double *x, double *least,
                          gt_error *error) {
    nlopt_opt optimiser = nlopt_create(NLOPT_LN_SBPLX, p->size);
    if (!optimiser)
        return GT_FAIL_MEMORY(error);
    double step[MAX_FREE];
    for (unsigned i = 0; i < p->size; i++) {
        x[i] = fmax(p->low[i], fmin(x[i], p->high[i]));
        step[i] = p->spread[i] > 2 ? 0.1 : p->spread[i];
    }
    p->scale = scale;
    nlopt_set_min_objective(optimiser, loss, p);
    nlopt_set_lower_bounds(optimiser, p->low);
    nlopt_set_upper_bounds(optimiser, p->high);
    nlopt_set_initial_step(optimiser, step);
    nlopt_set_xtol_abs1(optimiser, 1e-4);
    nlopt_set_maxeval(optimiser, evaluations);
    nlopt_result result = nlopt_optimize(optimiser, x, least);
    nlopt_destroy(optimiser);
    if (result < 0 && result != NLOPT_ROUNDOFF_LIMITED)
        return GT_FAIL(error, GT_ERR_RUN, "the fit failed: NLopt returned %d", (int)result);
    return GT_OK;
}

/* Sizes count by their share of a training step: fully from the large ones on. Where nothing large
 * was measured, the largest sizes stand in. */
static double weight_of(const gt_sample *row, double max_bytes) {
    double large_bytes = fmin(GT_LARGE_BYTES, max_bytes / 8);
    double weight = row->bytes >= large_bytes ? 1 : row->bytes >= large_bytes / 16 ? 0.3 : 0.1;
    return row->benchmark == GT_BENCH_ALL_TO_ALL ? weight / 3 : weight;
}

static bool is_fitted(const gt_samples *samples, const gt_sample *row) {
    return !row->cliff && gt_fits_series(samples, row);
}

static void choose_rows(problem *p, gt_samples *samples) {
    const gt_sample *items = samples->items;
    bool has_collectives = items[0].benchmark < GT_BENCH_SEND_RECEIVE;
    if (items[samples->count - 1].benchmark >= GT_BENCH_SEND_RECEIVE)
        gt_warn(samples->warnings,
                "sendrecv, gather, scatter and hypercube use fewer of a node's NICs than "
                "training does, so %s.",
                has_collectives ? "their rows are not fitted"
                                : "the fit may be too slow; add an all_reduce_perf log");
    size_t usable = 0, seen = 0;
    for (size_t i = 0; i < samples->count; i++)
        usable += is_fitted(samples, &items[i]);
    size_t stride = usable / MAX_FITTED_ROWS + 1;
    for (size_t i = samples->count; i-- > 0;) {
        if (!is_fitted(samples, &items[i]) || seen++ % stride != 0)
            continue;
        p->weight[p->row_count] = weight_of(&items[i], p->trial.max_bytes);
        p->rows[p->row_count++] = items[i];
    }
}

static void choose_constants(problem *p) {
    int present =
        (p->trial.node_rate > 0 ? NETWORK : 0) | (p->trial.gpu_link_rate > 0 ? INSIDE : 0);
    present |= p->shown.nics ? NICS : 0;
    for (size_t c = 0; c < MAX_FREE; c++) {
        const gt_option *option = gt_option_find(gt_calibration_constants, CONSTANTS[c].name);
        double *prior = gt_calibration_field(&p->trial, option);
        if (*prior <= 0 || (CONSTANTS[c].needs & ~present))
            continue;
        unsigned i = p->count++;
        p->size += CONSTANTS[c].spread > 0;
        p->option[i] = option;
        p->follows[i] = CONSTANTS[c].follows_ring_step;
        p->ring_step = strcmp(option->name, "ring_step") == 0 ? i : p->ring_step;
        p->prior[i] = fmax(option->min, fmin(*prior, option->max));
        p->spread[i] = CONSTANTS[c].spread;
        if (p->trial.stack == GT_STACK_MPI) /* NCCL's tables say nothing of it */
            p->spread[i] = fmax(p->spread[i], 1);
        p->low[i] = fmax(-FURTHEST, log(option->min / p->prior[i]));
        p->high[i] = fmin(FURTHEST, log(option->max / p->prior[i]));
        /* Runs across nodes cannot tell a slow GPU link from slow NICs, and only bound it. */
        if (prior == &p->trial.gpu_link_rate && !p->shown.gpu_link)
            p->low[i] = 0;
    }
}

static void shift(const problem *p, double *x, const char *name, double factor) {
    for (unsigned i = 0; i < p->size; i++)
        if (strcmp(p->option[i]->name, name) == 0)
            x[i] += log(factor);
}

/* The fastest candidate wins, so the loss is flat in the constants of every other. Each start makes
 * a different set of candidates the winners. */
static void place_start(const problem *p, int start, double *x) {
    memset(x, 0, MAX_FREE * sizeof *x);
    if (start & 1) {
        shift(p, x, "ring_step", 5);
        shift(p, x, "ll128_ring_step", 5);
        shift(p, x, "ll_ring_step", 5);
    }
    if (start & 2) {
        shift(p, x, "ll128_efficiency", 0.4);
        shift(p, x, "ll128_ring_efficiency", 0.4);
    }
    if (start & 4) { /* the best bus bandwidth was that of a tree between two nodes */
        shift(p, x, "node_rate", 0.6);
        shift(p, x, "pair_efficiency", 0.95 / p->trial.transport.pair_efficiency);
    }
}

static gt_status search(problem *p, gt_error *error) {
    double starts[STARTS][MAX_FREE], *best = starts[0], least = INFINITY, value;
    for (int s = 0; s < STARTS; s++)
        place_start(p, s, starts[s]);
    for (int s = 0; s < STARTS; s++) {
        GT_TRY(minimise(p, ROUGH_SCALE, ROUGH_EVALUATIONS, starts[s], &value, error));
        GT_TRY(minimise(p, FINE_SCALE, ROUGH_EVALUATIONS, starts[s], &value, error));
        best = value < least ? starts[s] : best;
        least = fmin(least, value);
    }
    GT_TRY(minimise(p, FINE_SCALE, FINE_EVALUATIONS, best, &value, error));
    apply(p, best);
    return GT_OK;
}

/* Whether any row's time would differ if the constant had this value. */
static bool would_differ(problem *p, double *constant, double value) {
    double fitted = *constant, other_s[MAX_FITTED_ROWS];
    *constant = value;
    gt_predict(&p->trial, p->rows, p->row_count, other_s);
    *constant = fitted;
    for (size_t r = 0; r < p->row_count; r++)
        if (fabs(other_s[r] / p->predicted_s[r] - 1) > SHOWN)
            return true;
    return false;
}

/* Constants that the samples do not show are left out, so that a scenario's own defaults apply. */
static void keep_shown(problem *p, gt_calibration *calibration) {
    *calibration = p->trial;
    for (const gt_option *option = gt_calibration_constants; option->name; option++)
        *gt_calibration_field(calibration, option) = 0;
    gt_predict(&p->trial, p->rows, p->row_count, p->predicted_s);
    for (unsigned i = 0; i < p->count; i++) {
        const gt_option *option = p->option[i];
        double *fitted = gt_calibration_field(&p->trial, option),
               value = gt_round_to_digits(*fitted, 4);
        value = option->type == GT_OPTION_BYTES ? round(value) : value;
        value = fmax(option->min, fmin(value, option->max));
        if (fitted == &p->trial.gpu_link_rate && !p->shown.gpu_link)
            calibration->least_gpu_link_rate =
                would_differ(p, fitted, p->shown.usual_gpu_link_rate) ? value : 0;
        else if (fitted == &p->trial.node_rate || would_differ(p, fitted, p->prior[i]) ||
                 would_differ(p, fitted, *fitted * exp(NUDGE)) ||
                 would_differ(p, fitted, *fitted * exp(-NUDGE)))
            *gt_calibration_field(calibration, option) = value;
    }
    calibration->transport.protocols[GT_LL].network_hop_s =
        calibration->latency_s > 0 ? p->trial.transport.protocols[GT_LL].network_hop_s : 0;
}

static void warn_of_gaps(gt_samples *samples, const gt_calibration *fit) {
    bool only_all_reduce = samples->items[samples->count - 1].benchmark == GT_BENCH_ALL_REDUCE;
    if (fit->stack == GT_STACK_NCCL && fit->max_nodes == 2 && fit->node_rate > 0 && fit->gpus > 1 &&
        only_all_reduce)
        gt_warn(samples->warnings,
                "Between two nodes a tree sends half of what a ring does, and the "
                "times do not show which ran. To predict more nodes, add a run on "
                "4 or more, or an all_gather_perf log.");
    if (fit->stack == GT_STACK_NCCL && fit->max_bytes < GT_LARGE_BYTES)
        gt_warn(samples->warnings,
                "The largest message is %s, too small to show the bandwidth; run "
                "nccl-tests with -b 8 -e 1G -f 2.",
                gt_show_bytes(fit->max_bytes).text);
    if (fit->line_rate > 0 && fit->node_rate > 1.02 * fit->line_rate)
        gt_warn(samples->warnings, "The fit found %s through a node, more than its NICs' %s.",
                gt_show_rate(fit->node_rate).text, gt_show_rate(fit->line_rate).text);
}

/* A run inside one node does not show what that many ranks would send through its NICs. */
static void keep_ranks_across_nodes(gt_samples *samples, gt_calibration *calibration) {
    int most = 0;
    for (const gt_sample *row = samples->items; row < samples->items + samples->count; row++)
        if (gt_uses_network(row) && row->gpus > most && gt_fits_series(samples, row))
            most = row->gpus;
    if (most == 0 || most == calibration->gpus)
        return;
    gt_warn(
        samples->warnings,
        "Across nodes, the runs had at most %d of a node's %lld ranks. A rank uses only its own "
        "NICs, so the fit may be too slow for whole nodes; add a run that uses them.",
        most, (long long)calibration->gpus);
    calibration->gpus = most;
}

static gt_status solve(problem *p, gt_samples *samples, gt_calibration *calibration,
                       gt_error *error) {
    p->trial = *calibration;
    GT_TRY(gt_fit_prior(samples, &p->trial, &p->shown, error));
    choose_rows(p, samples);
    choose_constants(p);
    GT_TRY(search(p, error));
    gt_errors errors;
    GT_TRY(gt_score(&p->trial, samples->items, samples->count,
                    fmin(GT_LARGE_BYTES, p->trial.max_bytes / 8), INFINITY, &errors, error));
    p->trial.median_error = fmin(1, round(errors.median * 1e3) / 1e3);
    keep_shown(p, calibration);
    keep_ranks_across_nodes(samples, calibration);
    warn_of_gaps(samples, calibration);
    return GT_OK;
}

gt_status gt_fit_samples(gt_samples *samples, gt_fit *fit, gt_error *error) {
    problem *p = calloc(1, sizeof *p);
    if (!p)
        return GT_FAIL_MEMORY(error);
    gt_status status = solve(p, samples, &fit->measured, error);
    fit->model = p->trial;
    free(p);
    return status;
}
