/* A result as one screen for a person. */
#include "scenario_args.h"

#include "base/units.h"
#include "record/fields.h"
#include "record/layout_text.h"

#include <math.h>
#include <string.h>

enum { BAR_WIDTH = 40, SHOWN_DECISIONS = 5 };

void cli_print_set(const char *before, const char *set) {
    printf(strpbrk(set, " []{}") ? "%s--set '%s'" : "%s--set %s", before, set);
}

static void print_misfit(const json_t *summary) {
    const json_t *remedies = gt_field_at(summary, "memory.remedies");
    if (!json_is_false(gt_field_at(summary, "memory.fits")))
        return;
    bool on_host =
        gt_field(summary, "memory.needed_bytes") <= gt_field(summary, "memory.capacity_bytes");
    printf("This job does not fit in memory: it needs %s on a %s of %s.\n",
           gt_show_bytes(gt_field(summary, on_host ? "memory.host_bytes" : "memory.needed_bytes"))
               .text,
           on_host ? "host" : "GPU",
           gt_show_bytes(
               gt_field(summary, on_host ? "memory.host_capacity_bytes" : "memory.capacity_bytes"))
               .text);
    if (json_array_size(remedies) > 0)
        puts(json_array_size(remedies) > 1 ? "It would with any one of these lines:"
                                           : "It would with:");
    for (size_t r = 0; r < json_array_size(remedies); r++) {
        const json_t *sets = gt_field_at(json_array_get(remedies, r), "set");
        for (size_t s = 0; s < json_array_size(sets); s++)
            cli_print_set(s ? " " : "  ", json_string_value(json_array_get(sets, s)));
        putchar('\n');
    }
    putchar('\n');
}

void cli_print_memory(const json_t *summary) {
    if (!gt_field_at(summary, "memory"))
        return;
    bool whole = json_is_true(gt_field_at(summary, "memory.counts_activations"));
    double needed_bytes = gt_field(summary, "memory.needed_bytes"),
           peak_bytes = gt_field(summary, "memory.peak_bytes");
    printf("  Memory       %s of %s%s", gt_show_bytes(needed_bytes).text,
           gt_show_bytes(gt_field(summary, "memory.capacity_bytes")).text,
           whole ? "" : ", before activations");
    if (gt_field(summary, "parallel.pp") > 1)
        printf(", on stage %.0f", gt_field(summary, "memory.stage"));
    if (gt_field_at(summary, "measured_peak_bytes"))
        printf(" (tensors take %s, and you measured %s)", gt_show_bytes(peak_bytes).text,
               gt_show_bytes(gt_field(summary, "measured_peak_bytes")).text);
    const char *part, *separator = "\n               ";
    json_t *bytes, *parts = gt_field_at(summary, "memory.parts_bytes");
    json_object_foreach(parts, part, bytes) {
        if (whole && json_number_value(bytes) >= 1e6) {
            printf("%s%s %s", separator, part, gt_show_bytes(json_number_value(bytes)).text);
            separator = ", ";
        }
    }
    if (whole && needed_bytes > peak_bytes)
        printf("%sCUDA and the allocator %s", separator,
               gt_show_bytes(needed_bytes - peak_bytes).text);
    if (gt_field_at(summary, "memory.host_capacity_bytes"))
        printf("\n  Host memory  %s a node, of %s",
               gt_show_bytes(gt_field(summary, "memory.host_bytes")).text,
               gt_show_bytes(gt_field(summary, "memory.host_capacity_bytes")).text);
    putchar('\n');
}

void cli_print_assignment(const json_t *summary) {
    enum { MOST_ROWS = 16 };
    size_t parts = json_array_size(gt_field_at(summary, "assignment"));
    if (parts < 2)
        return;
    json_t *rows = gt_assignment_rows(summary);
    while (json_array_size(rows) > 1 + MOST_ROWS)
        json_array_remove(rows, json_array_size(rows) - 1);
    for (size_t i = 0; i < json_array_size(rows); i++) /* for the indent */
        json_array_insert_new(json_array_get(rows, i), 0, json_string(""));
    puts("\nWhich GPU does what:");
    cli_print_columns(rows, 1 << 1 | 1 << 2);
    if (parts > MOST_ROWS)
        printf("  and %zu more; --json lists them\n", parts - MOST_ROWS);
    json_decref(rows);
}

void cli_print_training(const json_t *summary) {
    if (strcmp(gt_training_text(summary).text, "every weight") != 0)
        printf("  Trains       %s\n", gt_training_text(summary).text);
}

void cli_print_assumed(const json_t *document) {
    const json_t *assumed = gt_field_at(document, "assumed");
    if (assumed)
        puts("\nAssumed:");
    for (size_t i = 0; i < json_array_size(assumed); i++)
        printf("  %s\n", json_string_value(json_array_get(assumed, i)));
}

static void print_layout(const json_t *summary) {
    const json_t *layout = gt_field_at(summary, "parallel");
    double count = gt_field(layout, "micro_batches");
    if (gt_field(layout, "dp") < gt_field(summary, "ranks") || gt_field_at(summary, "mfu"))
        printf("  Layout       %s; %.0f micro-batch%s\n", gt_layout_text(summary).text, count,
               count == 1 ? "" : "es");
}

/* Where the step has more axes than one. */
static void print_idle_parts(const json_t *summary) {
    static const char *const PARTS[][2] = {{"pipeline_bubble", "the pipeline's bubble"},
                                           {"tp", "tp"},
                                           {"cp", "cp"},
                                           {"ep", "ep"},
                                           {"dp", "dp"}};
    const json_t *parts = gt_field_at(summary, "parts_s");
    bool printed = false;
    for (size_t i = 0; i < sizeof PARTS / sizeof PARTS[0]; i++) {
        double seconds = gt_field(parts, PARTS[i][0]);
        if (!(seconds > 1e-4 * gt_field(summary, "step_time_s.mean")) ||
            (!printed && strcmp(PARTS[i][0], "dp") == 0))
            continue;
        printf("%s %s for %s", printed ? "," : "  A GPU idles", gt_show_time(seconds).text,
               PARTS[i][1]);
        printed = true;
    }
    fputs(printed ? ".\n" : "", stdout);
}

static void print_heading(const json_t *summary) {
    double ranks = gt_field(summary, "ranks"), nodes = gt_field(summary, "nodes");
    const char *engine = gt_field_text(summary, "engine");
    bool simulated = strcmp(engine, "sim") == 0;
    printf("%s: %s on %s rank%s (%s node%s), %s, compressor %s\n", gt_field_text(summary, "name"),
           gt_field_text(summary, "model"), gt_show_count(ranks).text, ranks == 1 ? "" : "s",
           gt_show_count(nodes).text, nodes == 1 ? "" : "s", gt_field_text(summary, "strategy"),
           gt_field_text(summary, "compressor"));
    printf("%s%s: %s steps in %s\n\n", simulated ? "Simulated" : "Measured on ",
           simulated ? "" : engine, gt_show_count(gt_field(summary, "steps")).text,
           gt_show_time(gt_field(summary, "total_time_s")).text);
}

static void print_figures(const json_t *summary) {
    printf("  Step time    %s  (median %s, p99 %s)\n",
           gt_show_time(gt_field(summary, "step_time_s.mean")).text,
           gt_show_time(gt_field(summary, "step_time_s.p50")).text,
           gt_show_time(gt_field(summary, "step_time_s.p99")).text);
    const json_t *range = gt_field_at(summary, "step_time_s.likely_range");
    if (range)
        printf("  Likely range %s to %s, as %s\n",
               gt_show_time(json_number_value(json_array_get(range, 0))).text,
               gt_show_time(json_number_value(json_array_get(range, 1))).text,
               gt_field_text(summary, "step_time_s.likely_range_reason"));
    double measured_s = gt_field(summary, "measured_step_time_s");
    double longer = gt_field(summary, "step_time_s.mean") / measured_s - 1;
    if (!isnan(measured_s)) /* which is no error, if the scenario has been changed since */
        printf("  You measured %s, and this is %.1f%% %s\n", gt_show_time(measured_s).text,
               100 * fabs(longer), longer < 0 ? "shorter" : "longer");
    double samples = gt_field(summary, "samples_per_s"), tokens = gt_field(summary, "tokens_per_s");
    printf("  Throughput   %s samples/s", gt_show_figure(samples).text);
    printf(isnan(tokens) ? "\n" : ", %s tokens/s\n", gt_show_figure(tokens).text);
    if (!isnan(gt_field(summary, "mfu")))
        printf("  Each GPU     %s tokens/s, an MFU of %.1f%% in %s\n",
               gt_show_figure(gt_field(summary, "tokens_per_s_per_gpu")).text,
               100 * gt_field(summary, "mfu"), gt_field_text(summary, "precision"));
    if (!isnan(gt_field(summary, "scaling_efficiency")))
        printf("  Scaling      %.1f%% of perfect\n", 100 * gt_field(summary, "scaling_efficiency"));
    printf(
        "  Traffic      %s per rank and step",
        gt_show_bytes(gt_field(summary, "bytes_sent_per_rank") / gt_field(summary, "steps")).text);
    double ratio = gt_field(summary, "compression_ratio");
    printf(fabs(ratio - 1) < 1e-3 || isnan(ratio) ? "\n" : ", gradients compressed %.3g times\n",
           ratio);
    if (gt_field_at(summary, "staleness"))
        printf("  Staleness    %.2f updates on average, %.0f at most\n",
               gt_field(summary, "staleness.mean"), gt_field(summary, "staleness.max"));
}

static void print_cost(const json_t *summary) {
    double cost = gt_field(summary, "job.cost"),
           unit = gt_field(summary, "cost_per_million_samples");
    if (gt_field_at(summary, "job")) {
        double time_s = gt_field(summary, "job.time_s");
        printf("  Whole job    %s", isnan(time_s) ? "never ends" : gt_show_time(time_s).text);
        printf(isnan(cost) ? "\n" : ", at a cost of %s %s\n", gt_show_figure(cost).text,
               gt_field_text(summary, "currency"));
    } else if (!isnan(unit)) {
        printf("  Cost         %s %s per million samples\n", gt_show_figure(unit).text,
               gt_field_text(summary, "currency"));
    }
}

static void print_gains(const char *title, const json_t *gains) {
    if (gains)
        printf("\n%s\n", title);
    for (size_t i = 0; i < json_array_size(gains); i++) {
        const json_t *each = json_array_get(gains, i);
        if (!isnan(gt_field(each, "gain")))
            printf("  %+6.1f%% throughput with %s%s\n", 100 * gt_field(each, "gain"),
                   gt_field_text(each, "change"),
                   json_is_false(gt_field_at(each, "fits")) ? ", which would not fit" : "");
    }
}

static void print_training(const json_t *summary) {
    if (!gt_field_at(summary, "final"))
        return;
    double accuracy = gt_field(summary, "final.accuracy");
    double baseline = gt_field(summary, "final.last_value_loss");
    double loss = gt_field(summary, "final.loss");
    printf(isnan(loss) ? "  Held out     the loss has diverged" : "  Held out     loss %.4g", loss);
    if (!isnan(accuracy))
        printf(", accuracy %.2f%%", 100 * accuracy);
    printf(isnan(baseline) ? "\n" : " (the last-value forecast: %.4g)\n", baseline);
    if (json_is_true(gt_field_at(summary, "target.reached")))
        printf("  Target       reached after %s, at step %s\n",
               gt_show_time(gt_field(summary, "target.time_s")).text,
               gt_show_count(gt_field(summary, "target.step")).text);
    else if (gt_field_at(summary, "target"))
        puts("  Target       not reached");
    printf("  Weights      %s\n", gt_field_text(summary, "final.weights_hash"));
}

static void print_bars(const json_t *summary) {
    static const char *const PARTS[][2] = {{"breakdown_s.compute", "compute"},
                                           {"breakdown_s.compression", "compression"},
                                           {"breakdown_s.exposed_communication", "network"},
                                           {"breakdown_s.waiting", "waiting"}};
    double step_s = gt_field(summary, "step_time_s.mean");
    putchar('\n');
    for (size_t i = 0; step_s > 0 && i < sizeof PARTS / sizeof PARTS[0]; i++) {
        double seconds = gt_field(summary, PARTS[i][0]), share = seconds / step_s;
        printf("  %-12s ", PARTS[i][1]);
        for (int cell = 0; cell < BAR_WIDTH; cell++)
            putchar(cell + 0.5 < share * BAR_WIDTH ? '#' : '.');
        printf(" %3.0f%%  %s\n", 100 * share, gt_show_time(share < 1e-9 ? 0 : seconds).text);
    }
    if (gt_field(summary, "parts_s.input") > 0)
        printf("  Of the waiting, %s is for data.\n",
               gt_show_time(gt_field(summary, "parts_s.input")).text);
    if (gt_field(summary, "parts_s.host") > 0)
        printf("  Of the waiting, %s is for the host.\n",
               gt_show_time(gt_field(summary, "parts_s.host")).text);
    print_idle_parts(summary);
    printf("\n%s\n", gt_field_text(summary, "bottleneck"));
}

void cli_print_decisions(const json_t *decisions, size_t limit) {
    size_t count = json_array_size(decisions);
    for (size_t i = 0; i < count && i < limit; i++) {
        const json_t *decision = json_array_get(decisions, i);
        printf("  step %.0f, %s: %s", gt_field(decision, "step"), gt_field_text(decision, "policy"),
               gt_field_text(decision, "action"));
        if (gt_field_at(decision, "rank"))
            printf(" rank %.0f", gt_field(decision, "rank"));
        printf(". %s\n", gt_field_text(decision, "reason"));
    }
    if (count > limit)
        printf("  and %zu more; --json lists them\n", count - limit);
}

void cli_show_summary(const cli_args *args, const json_t *summary) {
    if (args->json) {
        cli_print_json(summary);
        return;
    }
    if (json_is_true(gt_field_at(summary, "complete"))) {
        if (!args->quiet)
            printf("%s is complete: its checkpoint is at the last step. Nothing ran, and its "
                   "results are as they were.\n",
                   gt_field_text(summary, "name"));
        return;
    }
    if (!args->quiet) {
        print_misfit(summary);
        print_heading(summary);
        cli_print_training(summary);
        print_layout(summary);
        print_figures(summary);
        cli_print_memory(summary);
        print_cost(summary);
        print_training(summary);
        cli_print_assignment(summary);
        print_bars(summary);
        printf("Compute time is %s: %s.\n", gt_field_text(summary, "compute.source"),
               gt_field_text(summary, "compute.note"));
        if (strcmp(gt_field_text(summary, "compressor_speed"), "estimated") == 0)
            puts("The compressor's speed is an estimate for a GPU; `gradtwin bench -o` measures "
                 "it.");
        print_gains("What would help most:", gt_field_at(summary, "explain"));
        print_gains("What the uneven parts are worth:", gt_field_at(summary, "undone"));
        if (json_array_size(gt_field_at(summary, "decisions")) > 0)
            puts("\nDecisions:");
        cli_print_decisions(gt_field_at(summary, "decisions"), SHOWN_DECISIONS);
        cli_print_assumed(summary);
        fflush(stdout);
    }
    cli_print_warnings(gt_field_at(summary, "warnings"));
}
