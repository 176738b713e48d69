/* The running time has a closed form. So has the wait for repairs in a long job. A shorter one
 * gains from starting with all its spares, and its wait is the mean of seeded runs. */
#include "result/failures.h"

#include "base/random.h"

#include <stdlib.h>

/* Runs are drawn until the mean's standard error is this share of the job's time. */
static const double PRECISION = 0.002;
/* A job is long once it has used up its spares this many times over. */
static const double LONG_JOB = 200;
/* The stops that are drawn, over all the runs. */
enum { FEWEST_STOPS = 4096, MOST_STOPS = 1 << 19, FEWEST_RUNS = 8 };

static double stops_per_s(const gt_failing_job *job) {
    return job->failures_per_s + job->interruptions_per_s;
}

/* Daly (2006): with stops at random, M apart on average, an interval t and its checkpoint C take
 * M exp(R / M) (exp((t + C) / M) - 1), where R is the restart. */
static double interval_s(const gt_failing_job *job, double work_s) {
    double rate = stops_per_s(job), saved_s = work_s + job->checkpoint_s;
    return rate > 0 ? exp(job->restart_s * rate) * expm1(saved_s * rate) / rate : saved_s;
}

/* The last interval may be shorter than the others, and also ends in a checkpoint. */
static double whole_intervals(const gt_failing_job *job) {
    return ceil(job->training_s / job->checkpoint_every_s * (1 - 1e-12)) - 1;
}

gt_failing_job gt_failing_job_on(const gt_budget *budget, int nodes, double interruptions_per_s,
                                 double training_s) {
    gt_failing_job job = {.training_s = training_s,
                          .checkpoint_every_s = budget->checkpoint_every_s,
                          .checkpoint_s = budget->checkpoint_s,
                          .restart_s = budget->restart_s,
                          .repair_s = budget->repair_s,
                          .interruptions_per_s = interruptions_per_s,
                          .running_s = training_s};
    if (budget->node_mtbf_s > 0)
        job.failures_per_s = nodes / budget->node_mtbf_s;
    if (job.checkpoint_every_s == 0 && stops_per_s(&job) > 0) /* Young's optimum */
        job.checkpoint_every_s = sqrt(2 * job.checkpoint_s / stops_per_s(&job));
    job.checkpoint_every_s = fmin(job.checkpoint_every_s, training_s);
    if (job.checkpoint_every_s > 0) {
        double whole = whole_intervals(&job);
        job.running_s = interval_s(&job, training_s - whole * job.checkpoint_every_s) +
                        (whole > 0 ? whole * interval_s(&job, job.checkpoint_every_s) : 0);
    }
    return job;
}

/* In a long job the share of the time that it waits is Erlang's loss formula, with `away` nodes
 * under repair on average. */
static double long_wait_s(const gt_failing_job *job, int64_t spares) {
    double away = job->failures_per_s * job->repair_s, share = 1;
    for (int64_t n = 1; n <= spares + 1 && share > 0; n++)
        share = away * share / ((double)n + away * share);
    return job->running_s * share / (1 - share);
}

typedef struct drawing {
    const gt_failing_job *job;
    int64_t spares, stops;
    double *back_s; /* [spares + 1] when each of the last nodes to fail comes back; a ring */
} drawing;

/* Gives one run's wait, times its weight. Nodes fail often enough that the run is likely to use up
 * its spares, and the weight makes up for that. So a rare and long wait is still drawn often. */
static double draw_run(drawing *d, gt_random random) {
    const gt_failing_job *job = d->job;
    double period_s = job->checkpoint_every_s + job->checkpoint_s;
    double left_s = job->training_s + (whole_intervals(job) + 1) * job->checkpoint_s;
    double now_s = 0, waited_s = 0, restart_s = 0, log_weight = 0;
    for (int64_t failures = 0;; restart_s = job->restart_s) {
        double expected = job->failures_per_s * (restart_s + left_s);
        double boost = fmax(1, (double)(d->spares + 1 - failures) / expected);
        double rate = boost * job->failures_per_s + job->interruptions_per_s;
        double gap_s = -log(gt_random_uniform(&random)) / rate;
        d->stops++;
        log_weight += (boost - 1) * job->failures_per_s * fmin(gap_s, restart_s + left_s);
        if (gap_s >= restart_s + left_s)
            return waited_s > 0 ? waited_s * exp(log_weight) : 0;
        left_s -= floor(fmax(gap_s - restart_s, 0) / period_s) * period_s;
        now_s += gap_s;
        if (gt_random_uniform(&random) * rate < job->interruptions_per_s)
            continue;
        log_weight -= boost > 1 ? log(boost) : 0;
        d->back_s[failures++ % (d->spares + 1)] = now_s + job->repair_s;
        if (failures > d->spares) { /* it needs the node that failed `spares` failures ago */
            double wait_s = fmax(0, d->back_s[failures % (d->spares + 1)] - now_s);
            waited_s += wait_s;
            now_s += wait_s;
        }
    }
}

static double mean_of_runs(drawing *d) {
    double sum_s = 0, squares = 0;
    for (double runs = 1;; runs++) {
        double wait_s = draw_run(d, gt_random_stream(0, 'F', 0, (uint64_t)runs));
        sum_s += wait_s;
        squares += wait_s * wait_s;
        double mean_s = sum_s / runs, variance = (squares / runs - mean_s * mean_s) / runs,
               allowed_s = PRECISION * (d->job->running_s + mean_s);
        if (d->stops >= MOST_STOPS ||
            (d->stops >= FEWEST_STOPS && runs >= FEWEST_RUNS && variance <= allowed_s * allowed_s))
            return mean_s;
    }
}

double gt_waiting_for_repairs_s(const gt_failing_job *job, int64_t spares) {
    double failures = job->failures_per_s * job->running_s, needed = (double)spares + 1;
    if (job->repair_s == 0 || failures == 0 || isinf(failures))
        return 0;
    if (spares == 0) /* each failure waits for its own repair */
        return failures * job->repair_s;
    double most_s = long_wait_s(job, spares);
    if (failures > LONG_JOB * needed || stops_per_s(job) * job->running_s > MOST_STOPS ||
        most_s < 1e-9 * job->running_s)
        return most_s;
    drawing d = {.job = job, .spares = spares, .back_s = calloc((size_t)needed, sizeof(double))};
    double wait_s = d.back_s ? mean_of_runs(&d) : most_s;
    free(d.back_s);
    return wait_s;
}
