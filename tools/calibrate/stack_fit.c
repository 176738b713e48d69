/* Each round simulates the runs, and fits a linear model of their log times around that point. */
#include "calibrate/stack_fit.h"

#include "base/units.h"
#include "calibrate/stack_posterior.h"
#include "formats/reader.h"
#include "result/likely_range.h"
#include "runtime/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3 };
/* Of a run's log time, about a stack that is right for its software: what fit_stacks.py leaves. */
static const double NOISE = 0.03;
/* Four in five of a normal distribution lie within this many deviations. */
static const double FOUR_IN_FIVE = 1.28;
/* No release of a framework is this many times slower than another. */
static const double FAULT = 3;
/* The share of a fit's change that may not hold for jobs unlike its runs. */
static const double UNSHARED = 0.5;

static bool is_timed(const gt_measured_run *run) {
    return run->scenario->measured.step_s > 0;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, by_value);
    return count > 0 ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
}

static bool is_fault(const gt_measured_run *run) {
    return run->scenario->measured.step_s > FAULT * run->before_s;
}

static double time_of(const gt_measured_run *run) {
    return is_fault(run) ? 0 : run->scenario->measured.step_s;
}

static double peak_of(const gt_measured_run *run) {
    return run->scenario->measured.peak_bytes;
}

/* The median figure among the copies of a job, which share the simulator's error and so count as
 * one. NAN if none has the figure, or if `first` is not the first of them. */
static double typical(const gt_measured_run *runs, int count, int first,
                      double (*figure)(const gt_measured_run *)) {
    double values[GT_MAX_MEASURED_RUNS];
    int found = 0;
    for (int i = first; i < count; i++)
        if (runs[i].first_copy == first && figure(&runs[i]) > 0)
            values[found++] = figure(&runs[i]);
    return median(values, found);
}

static gt_status check_possible(const gt_measured_run *run, double mfu, gt_error *error) {
    const gt_scenario *scenario = run->scenario;
    const gt_yaml_node *map = gt_yaml_get(scenario->document.root, "measured");
    double least_s = mfu * run->before_s, capacity_bytes = 0;
    if (is_timed(run) && scenario->measured.step_s < least_s)
        return GT_FAIL_IN(error, gt_place_of(map, "step_time"),
                          "this step takes %s even at the GPUs' peak speed. Check the global "
                          "batch, the sequence and the precision, and that the time is a whole "
                          "step's",
                          gt_show_time(least_s).text);
    for (int g = 0; g < scenario->cluster.group_count; g++)
        capacity_bytes = fmax(capacity_bytes, scenario->cluster.groups[g].gpu.memory_bytes);
    if (capacity_bytes > 0 && peak_of(run) > capacity_bytes)
        return GT_FAIL_IN(error, gt_place_of(map, "peak_memory"),
                          "a GPU has only %s; give the peak of one GPU",
                          gt_show_bytes(capacity_bytes).text);
    return GT_OK;
}

/* Runs that the simulator cannot tell apart are copies of one job. */
static gt_status simulate_as_given(gt_measured_run *runs, int count, const gt_software_stack *stack,
                                   gt_error *error) {
    for (gt_measured_run *run = runs; run < runs + count; run++) {
        gt_memory_need need;
        double mfu;
        GT_TRY(gt_simulate_with_stack(run->scenario, stack, &run->before_s, &mfu, error));
        GT_TRY(check_possible(run, mfu, error));
        GT_TRY(gt_stack_slopes(run->scenario, run->slopes, error));
        GT_TRY(gt_find_memory_need(run->scenario, &need, error));
        run->after_s = run->before_s;
        run->before_peak_bytes = need.peak.bytes;
        const gt_measured_run *first = runs;
        while (fabs(first->before_s / run->before_s - 1) > 1e-9 ||
               first->before_peak_bytes != run->before_peak_bytes)
            first++;
        run->first_copy = (int)(first - runs);
    }
    return GT_OK;
}

/* Gives how many jobs have a time to fit. `logs` are those at which they were simulated. */
static int gather(const gt_measured_run *runs, int count, const double *logs, gt_evidence *jobs) {
    int found = 0;
    for (int i = 0; i < count; i++) {
        double residual = log(typical(runs, count, i, time_of) / runs[i].after_s);
        if (!isnan(residual))
            jobs[found++] = (gt_evidence){
                .slopes = runs[i].slopes,
                .excess = residual + gt_stack_dot(runs[i].slopes, logs),
                .residual = residual,
                .run = i,
                .has_experts = runs[i].scenario->workload.language.architecture.experts > 0};
    }
    return found;
}

static void apply(gt_stack_fit *fit, double *logs) {
    for (int k = 0; k < gt_stack_constant_count(); k++) {
        double before = *gt_stack_constant(&fit->before, k),
               *after = gt_stack_constant(&fit->after, k);
        *after =
            fmin(fmax(before * exp(logs[k]), gt_stack_constants[k].min), gt_stack_constants[k].max);
        logs[k] = log(*after / before);
    }
}

static gt_status simulate_again(gt_measured_run *runs, int count, const gt_software_stack *stack,
                                gt_error *error) {
    for (gt_measured_run *run = runs; run < runs + count; run++) {
        if (run == &runs[run->first_copy]) {
            GT_TRY(gt_simulate_with_stack(run->scenario, stack, &run->after_s, NULL, error));
            GT_TRY(gt_stack_slopes(run->scenario, run->slopes, error));
        }
        run->after_s = runs[run->first_copy].after_s;
    }
    return GT_OK;
}

/* What the tensors do not explain is taken to be the libraries' workspace. */
static void fit_workspace(gt_measured_run *runs, int count, gt_stack_fit *fit) {
    double missing_bytes[GT_MAX_MEASURED_RUNS];
    int measured = 0;
    for (int i = 0; i < count; i++) {
        missing_bytes[measured] = typical(runs, count, i, peak_of) - runs[i].before_peak_bytes;
        measured += !isnan(missing_bytes[measured]);
    }
    if (measured > 0)
        fit->after.workspace_bytes =
            round(fmax(0, fit->before.workspace_bytes + median(missing_bytes, measured)));
    for (gt_measured_run *run = runs; run < runs + count; run++)
        run->after_peak_bytes =
            run->before_peak_bytes + fit->after.workspace_bytes - fit->before.workspace_bytes;
}

static void note_generation(const gt_scenario *scenario, char known[GT_TEXT_MAX]) {
    gt_label name = gt_generation_name(&scenario->cluster.groups->gpu);
    if (!gt_word_in(known, name.text))
        snprintf(known + strlen(known), GT_TEXT_MAX - strlen(known), "%s%s", known[0] ? "|" : "",
                 name.text);
}

static void note_traits(const gt_scenario *scenario, gt_software_stack *stack) {
    double traits[GT_TRAIT_COUNT];
    gt_traits_of(scenario, traits);
    for (int t = 0; t < GT_TRAIT_COUNT; t++) {
        stack->least[t] = stack->least[t] > 0 ? fmin(stack->least[t], traits[t]) : traits[t];
        stack->most[t] = fmax(stack->most[t], traits[t]);
    }
}

static double tidy_share(double square) {
    return fmin(round(1000 * sqrt(square)) / 1000, 1);
}

/* Near the runs, the stack's old error counts as one more of them, so a few narrow the range only a
 * little. Far from them it is the old one again, and more if the fit has moved much. */
static void describe_error(const gt_measured_run *runs, const gt_evidence *jobs,
                           gt_stack_fit *fit) {
    gt_software_stack *after = &fit->after;
    double old = pow(fit->before.error, 2) + pow(fit->before.far_error, 2), near = old, moved = 0;
    after->known_generations[0] = 0;
    memset(after->least, 0, sizeof after->least);
    memset(after->most, 0, sizeof after->most);
    for (const gt_evidence *job = jobs; job < jobs + fit->jobs; job++) {
        const gt_measured_run *run = &runs[job->run];
        double square = pow(FOUR_IN_FIVE * hypot(NOISE, job->residual), 2);
        near += run->is_odd ? fmin(square, 2 * old) : square;
        moved += pow(UNSHARED * log(run->after_s / run->before_s), 2) / fit->jobs;
        if (!run->is_odd) {
            note_generation(run->scenario, after->known_generations);
            note_traits(run->scenario, after);
        }
    }
    near /= fit->jobs + 1;
    after->error = tidy_share(near);
    after->far_error = tidy_share(fmax(0, old - near) + moved);
}

static gt_status fit_times(gt_measured_run *runs, int count, gt_stack_fit *fit, gt_error *error) {
    gt_evidence jobs[GT_MAX_MEASURED_RUNS];
    gt_posterior posterior = {0};
    fit->jobs = gather(runs, count, posterior.logs, jobs);
    for (int round = 0; round < ROUNDS && fit->jobs > 0; round++) {
        posterior = gt_stack_posterior(jobs, fit->jobs);
        for (const gt_evidence *job = jobs; job < jobs + fit->jobs; job++)
            runs[job->run].is_odd = job->odd > 0.5;
        apply(fit, posterior.logs);
        GT_TRY(simulate_again(runs, count, &fit->after, error));
        gather(runs, count, posterior.logs, jobs);
    }
    if (fit->jobs > 0)
        describe_error(runs, jobs, fit);
    for (int k = 0; k < gt_stack_constant_count(); k++) {
        fit->learnt[k] = posterior.learnt[k];
        for (const gt_evidence *job = jobs; job < jobs + fit->jobs; job++)
            fit->matters[k] |= fabs(job->slopes[k]) > 0.005;
    }
    for (gt_measured_run *run = runs + count; run-- > runs;) /* a job's first copy is last */
        run->is_odd = is_fault(run) || runs[run->first_copy].is_odd;
    return GT_OK;
}

gt_status gt_fit_stack(gt_measured_run *runs, int count, gt_stack_fit *fit, gt_error *error) {
    *fit = (gt_stack_fit){.before = runs->scenario->workload.language.stack};
    fit->after = fit->before;
    GT_TRY(simulate_as_given(runs, count, &fit->before, error));
    fit_workspace(runs, count, fit);
    GT_TRY(fit_times(runs, count, fit, error));
    gt_stack_name_calibrated(&fit->after);
    snprintf(fit->after.source, sizeof fit->after.source, "gradtwin calibrate, on %d run%s", count,
             count == 1 ? "" : "s");
    return GT_OK;
}

gt_status gt_check_measured_run(const gt_scenario *scenario, const gt_scenario *first,
                                gt_error *error) {
    const gt_workload *workload = &scenario->workload;
    const gt_yaml_node *root = scenario->document.root, *map = gt_yaml_get(root, "workload");
    if (scenario->measured.step_s + scenario->measured.peak_bytes == 0)
        return GT_FAIL_IN(error, root->at,
                          "a run needs what was measured, as in measured: {step_time: 11.2s}");
    if (!workload->has_architecture)
        return GT_FAIL_IN(error, map->key_at,
                          "a stack is fitted to language models with an architecture; for other "
                          "workloads, give 'step_time'");
    if (!gt_has_operators(scenario) || scenario->strategy.kind == GT_PARAMETER_SERVER ||
        strcmp(workload->compute_source, "estimated") != 0 || gt_yaml_get(map, "timed_on") ||
        gt_yaml_get(map, "optimizer_time"))
        return GT_FAIL_IN(error, map->key_at,
                          "a stack is fitted to synchronous runs whose times come from their "
                          "operators; leave out your own times");
    if (strcmp(workload->language.stack_source, first->workload.language.stack_source) != 0)
        return GT_FAIL_IN(
            error, gt_place_of(map, "stack"),
            "this run has the stack %.200s, and the first has %.200s; fit each stack apart",
            workload->language.stack_source, first->workload.language.stack_source);
    return GT_OK;
}
