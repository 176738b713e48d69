/* Sets a simulated result beside a real one. */
#include "validation.h"

#include "base/units.h"
#include "base/warn.h"
#include "record/fields.h"

#include <math.h>

/* A part of the step that is smaller than this has no meaningful relative error. */
static const double LEAST_SHARE_OF_STEP = 1e-3;

static const struct {
    const char *key, *title, *field;
    gt_label (*show)(double);
    bool judged;
    bool total; /* it grows with the steps */
} FIGURES[] = {
    {"step_time", "Step time", "step_time_s.mean", gt_show_time, true},
    {"step_time_p50", "  median", "step_time_s.p50", gt_show_time},
    {"step_time_p99", "  p99", "step_time_s.p99", gt_show_time},
    {"compute", "  compute", "breakdown_s.compute", gt_show_time},
    {"compression", "  compression", "breakdown_s.compression", gt_show_time},
    {"exposed_communication", "  network", "breakdown_s.exposed_communication", gt_show_time},
    {"waiting", "  waiting", "breakdown_s.waiting", gt_show_time},
    {"total_time", "Total time", "total_time_s", gt_show_time, .total = true},
    {"samples_per_s", "Samples a second", "samples_per_s", gt_show_figure, true},
    {"bytes_sent_per_rank", "Bytes sent per rank", "bytes_sent_per_rank", gt_show_bytes,
     .total = true},
    {"compression_ratio", "Compression ratio", "compression_ratio", gt_show_figure}};
enum { FIGURE_COUNT = sizeof FIGURES / sizeof FIGURES[0] };

static bool lengths_differ(const json_t *sim, const json_t *run) {
    return gt_field_at(run, "steps") && gt_field(run, "steps") != gt_field(sim, "steps");
}

/* NAN where there is none. */
static double error_of(size_t figure, const json_t *sim, const json_t *run) {
    if (FIGURES[figure].total && lengths_differ(sim, run))
        return NAN;
    double real = gt_field(run, FIGURES[figure].field);
    double least = FIGURES[figure].show == gt_show_time
                       ? LEAST_SHARE_OF_STEP * gt_field(run, "step_time_s.mean")
                       : 0;
    return real > least ? gt_field(sim, FIGURES[figure].field) / real - 1 : NAN;
}

static void print_table(const json_t *sim, const json_t *run) {
    printf("%s: %.0f rank%s, %.0f steps\n\n%-22s %12s %12s %9s\n", gt_field_text(sim, "name"),
           gt_field(sim, "ranks"), gt_field(sim, "ranks") == 1 ? "" : "s", gt_field(sim, "steps"),
           "", "simulated", "real", "error");
    for (size_t f = 0; f < FIGURE_COUNT; f++) {
        double simulated = gt_field(sim, FIGURES[f].field), real = gt_field(run, FIGURES[f].field);
        double share = error_of(f, sim, run);
        if (isnan(simulated + real))
            continue;
        printf("%-22s %12s %12s", FIGURES[f].title,
               FIGURES[f].show(simulated < 1e-9 ? 0 : simulated).text, FIGURES[f].show(real).text);
        printf(isnan(share) ? "\n" : " %+8.1f%%\n", 100 * share);
    }
    fflush(stdout);
}

gt_status validation_compare(const validation *v, json_t *sim, json_t *run, double tolerance,
                             gt_error *error) {
    if (lengths_differ(sim, run))
        gt_warn(v->warnings,
                "The simulation has %.0f steps and the real result %.0f, so their totals are not "
                "compared.",
                gt_field(sim, "steps"), gt_field(run, "steps"));
    json_t *errors = json_object();
    size_t worst = 0;
    for (size_t f = 0; f < FIGURE_COUNT; f++) {
        double share = error_of(f, sim, run);
        if (isfinite(share))
            json_object_set_new(errors, FIGURES[f].key, json_real(share));
        if (FIGURES[f].judged && fabs(share) > fabs(error_of(worst, sim, run)))
            worst = f;
    }
    double worst_share = error_of(worst, sim, run);
    bool passed = fabs(worst_share) <= tolerance;
    json_t *document =
        json_pack("{si sO sO so sf sb sO}", "schema", 1, "sim", sim, "run", run, "error", errors,
                  "tolerance", tolerance, "passed", passed, "warnings", v->warnings);
    json_object_set_new(document, "stolen_cpu_share",
                        cli_value(v->args, "--against") ? json_null() : json_real(v->stolen));
    if (v->args->json)
        cli_print_json(document);
    else if (!v->args->quiet)
        print_table(sim, run);
    json_decref(document);
    if (!v->args->json)
        cli_print_warnings(v->warnings);
    if (!passed)
        return GT_FAIL(error, GT_ERR_RUN, "%s is off by %+.1f%%, past the tolerance of %g%%",
                       FIGURES[worst].key, 100 * worst_share, 100 * tolerance);
    if (!v->args->json && !v->args->quiet)
        printf("\nStep time and throughput are within %g%%.\n", 100 * tolerance);
    return GT_OK;
}
