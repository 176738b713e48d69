/* The page of one result, or of several side by side. */
#include "report/pages.h"

#include "base/units.h"
#include "record/fields.h"
#include "record/layout_text.h"
#include "report/html.h"
#include "report/model_figures.h"

#include <math.h>
#include <string.h>

enum { LISTED_DECISIONS = 12, DRAWN_TIMELINES = 2 };

static void answer_for_one(FILE *out, const json_t *summary) {
    gt_html_element(
        out, "p class=answer",
        "%s on %s ranks takes %s a step: %s samples a second, %.0f%% of perfect scaling.",
        gt_field_text(summary, "model"), gt_show_figure(gt_field(summary, "ranks")).text,
        gt_show_time(gt_field(summary, "step_time_s.mean")).text,
        gt_show_figure(gt_field(summary, "samples_per_s")).text,
        100 * gt_field(summary, "scaling_efficiency"));
    if (gt_field(summary, "job.time_s") > 0)
        gt_html_element(
            out, "p class=answer",
            gt_field_at(summary, "job.cost") ? "The whole job takes %s and costs %s%s%s."
                                             : "The whole job takes %s.",
            gt_show_time(gt_field(summary, "job.time_s")).text,
            gt_show_figure(gt_field(summary, "job.cost")).text,
            gt_field_at(summary, "currency") ? " " : "", gt_field_text(summary, "currency"));
    if (gt_field_at(summary, "mfu"))
        gt_html_element(out, "p", "The layout is %s.", gt_layout_text(summary).text);
    gt_html_element(out, "p class=answer", "%s", gt_field_text(summary, "bottleneck"));
    const json_t *best = json_array_get(gt_field_at(summary, "explain"), 0);
    if (best)
        gt_html_element(out, "p class=answer",
                        "What would help most is %s: %.0f%% more throughput.",
                        gt_field_text(best, "change"), 100 * gt_field(best, "gain"));
}

/* As far as summaries tell. Only then is the gap between the engines an error. */
static bool same_job(const json_t *a, const json_t *b) {
    static const char *const FIELDS[] = {"summary.ranks",    "summary.nodes",
                                         "summary.batch",    "summary.gradient_bytes",
                                         "summary.strategy", "summary.compressor"};
    for (size_t i = 0; i < sizeof FIELDS / sizeof FIELDS[0]; i++)
        if (!json_equal(gt_field_at(a, FIELDS[i]), gt_field_at(b, FIELDS[i])))
            return false;
    return true;
}

static void answer_for_several(FILE *out, const json_t *results) {
    const json_t *first = json_array_get(results, 0), *second = json_array_get(results, 1);
    if (json_array_size(results) == 2 && gt_is_simulated(first) != gt_is_simulated(second) &&
        same_job(first, second)) {
        double sim_s =
            gt_field(gt_is_simulated(first) ? first : second, "summary.step_time_s.mean");
        double real_s =
            gt_field(gt_is_simulated(first) ? second : first, "summary.step_time_s.mean");
        gt_html_element(
            out, "p class=answer",
            "The simulator predicts %s a step, and the real run took %s: an error of %+.1f%%.",
            gt_show_time(sim_s).text, gt_show_time(real_s).text, 100 * (sim_s / real_s - 1));
        return;
    }
    const json_t *fastest = first, *slowest = first, *soonest = NULL;
    for (size_t r = 0; r < json_array_size(results); r++) {
        const json_t *result = json_array_get(results, r);
        double speed = gt_field(result, "summary.samples_per_s");
        fastest = speed > gt_field(fastest, "summary.samples_per_s") ? result : fastest;
        slowest = speed <= gt_field(slowest, "summary.samples_per_s") ? result : slowest;
        if (gt_field(result, "summary.time_to_target_s") <
            (soonest ? gt_field(soonest, "summary.time_to_target_s") : INFINITY))
            soonest = result;
    }
    gt_html_element(
        out, "p class=answer", "The fastest is %s: %s samples a second, %.2f times as many as %s.",
        gt_field_text(fastest, "label"),
        gt_show_figure(gt_field(fastest, "summary.samples_per_s")).text,
        gt_field(fastest, "summary.samples_per_s") / gt_field(slowest, "summary.samples_per_s"),
        gt_field_text(slowest, "label"));
    if (soonest)
        gt_html_element(out, "p class=answer", "The first to reach its target is %s, after %s.",
                        gt_field_text(soonest, "label"),
                        gt_show_time(gt_field(soonest, "summary.time_to_target_s")).text);
}

static void state_caveats(FILE *out, const json_t *results) {
    json_t *said = json_object();
    for (size_t r = 0; r < json_array_size(results); r++) {
        const json_t *result = json_array_get(results, r),
                     *warnings = gt_field_at(result, "summary.warnings");
        const json_t *range = gt_field_at(result, "summary.step_time_s.likely_range");
        const char *reason = gt_field_text(result, "summary.step_time_s.likely_range_reason");
        gt_html_element(out, "p class=note", "%s: %s. Compute time is %s (%s).",
                        gt_field_text(result, "label"),
                        gt_is_simulated(result) ? "a simulation" : "a real run",
                        gt_field_text(result, "summary.compute.source"),
                        gt_field_text(result, "summary.compute.note"));
        if (strcmp(gt_field_text(result, "summary.compressor_speed"), "estimated") == 0)
            gt_html_element(out, "p class=note",
                            "The compressor's speed is an estimate for a GPU.");
        if (range)
            gt_html_element(out, "p class=note", "A step is likely %s to %s, as %s.",
                            gt_show_time(json_number_value(json_array_get(range, 0))).text,
                            gt_show_time(json_number_value(json_array_get(range, 1))).text,
                            reason[0] ? reason : "the network is not calibrated");
        for (size_t i = 0; i < json_array_size(warnings); i++) {
            const char *warning = json_string_value(json_array_get(warnings, i));
            if (warning && !json_object_get(said, warning) &&
                json_object_set_new(said, warning, json_true()) == 0)
                gt_html_element(out, "p class=warning", "%s", warning);
        }
    }
    json_decref(said);
}

static void tabulate(FILE *out, const json_t *results) {
    static const struct {
        const char *name, *path;
        gt_label (*show)(double value);
    } ROWS[] = {{"Ranks", "summary.ranks", gt_show_figure},
                {"Step time", "summary.step_time_s.mean", gt_show_time},
                {"Step time, p99", "summary.step_time_s.p99", gt_show_time},
                {"Samples a second", "summary.samples_per_s", gt_show_figure},
                {"Tokens a second", "summary.tokens_per_s", gt_show_figure},
                {"MFU", "summary.mfu", gt_show_share},
                {"Memory of a GPU", "summary.memory.needed_bytes", gt_show_bytes},
                {"Scaling efficiency", "summary.scaling_efficiency", gt_show_share},
                {"Sent by a rank in all", "summary.bytes_sent_per_rank", gt_show_bytes},
                {"Compression ratio", "summary.compression_ratio", gt_show_figure},
                {"Cost of a million samples", "summary.cost_per_million_samples", gt_show_figure},
                {"Time of the whole job", "summary.job.time_s", gt_show_time},
                {"Cost of the whole job", "summary.job.cost", gt_show_figure},
                {"Held-out accuracy", "summary.final.accuracy", gt_show_share},
                {"Held-out loss", "summary.final.loss", gt_show_figure},
                {"Time to target", "summary.time_to_target_s", gt_show_time}};
    json_t *rows = json_pack("[[s]]", "");
    for (size_t r = 0; r < json_array_size(results); r++)
        json_array_append(json_array_get(rows, 0),
                          gt_field_at(json_array_get(results, r), "label"));
    for (size_t i = 0; i < sizeof ROWS / sizeof ROWS[0]; i++) {
        json_t *row = json_pack("[s]", ROWS[i].name);
        bool known = false;
        for (size_t r = 0; r < json_array_size(results); r++) {
            double value = gt_field(json_array_get(results, r), ROWS[i].path);
            known |= !isnan(value);
            const char *unit = strstr(ROWS[i].path, "cost")
                                   ? gt_field_text(json_array_get(results, r), "summary.currency")
                                   : "";
            json_array_append_new(row, isnan(value)
                                           ? json_string("-")
                                           : json_sprintf("%s%s%s", ROWS[i].show(value).text,
                                                          unit[0] ? " " : "", unit));
        }
        if (known)
            json_array_append(rows, row);
        json_decref(row);
    }
    gt_html_table(out, rows);
    json_decref(rows);
}

static void draw_breakdown(FILE *out, const json_t *results) {
    static const char *const PARTS[][2] = {
        {"summary.breakdown_s.compute", "compute"},
        {"summary.breakdown_s.compression", "compression"},
        {"summary.breakdown_s.waiting", "waiting for others"},
        {"summary.breakdown_s.exposed_communication", "exposed communication"}};
    static const int COLOURS[] = {0, 1, 7, 3};
    double longest_s = 1e-300;
    gt_html_element(out, "h2", "Where a step's time goes");
    for (int part = 0; part < 4; part++)
        gt_html_key(out, COLOURS[part], PARTS[part][1]);
    for (size_t r = 0; r < json_array_size(results); r++)
        longest_s =
            fmax(longest_s, gt_field(json_array_get(results, r), "summary.step_time_s.mean"));
    for (size_t r = 0; r < json_array_size(results); r++) {
        const json_t *result = json_array_get(results, r);
        fputs("<p class=note>", out);
        gt_html_text(out, "%s:", gt_field_text(result, "label"));
        for (int part = 0; part < 4; part++)
            if (gt_field(result, PARTS[part][0]) > 1e-4 * longest_s)
                gt_html_text(out, "%s %s %s", part ? "," : "", PARTS[part][1],
                             gt_show_time(gt_field(result, PARTS[part][0])).text);
        fputs("</p><div class=bar>", out);
        for (int part = 0; part < 4; part++) {
            double seconds = fmax(gt_field(result, PARTS[part][0]), 0);
            fprintf(out, "<span class=c%d style='width:%.2f%%' title='%s: %s'></span>",
                    COLOURS[part], longest_s > 0 ? 100 * seconds / longest_s : 0, PARTS[part][1],
                    gt_show_time(seconds).text);
        }
        fputs("</div>\n", out);
    }
}

static void list_decisions(FILE *out, const json_t *result) {
    const json_t *decisions = gt_field_at(result, "summary.decisions");
    size_t count = json_array_size(decisions);
    if (count > 0)
        gt_html_element(out, "h2", "Decisions of %s", gt_field_text(result, "label"));
    for (size_t i = 0; i < count && i < LISTED_DECISIONS; i++) {
        const json_t *d = json_array_get(decisions, i);
        char whom[48] = "";
        if (gt_field_at(d, "rank"))
            snprintf(whom, sizeof whom, " rank %.9g", gt_field(d, "rank"));
        gt_html_element(out, "p class=note", "Step %.0f, %s: %s%s, because %s.",
                        gt_field(d, "step"), gt_field_text(d, "policy"), gt_field_text(d, "action"),
                        whom, gt_field_text(d, "reason"));
    }
    if (count > LISTED_DECISIONS)
        gt_html_element(out, "p class=note", "The summary has %zu more.", count - LISTED_DECISIONS);
}

void gt_results_page(FILE *out, const json_t *results) {
    const json_t *summary = gt_field_at(json_array_get(results, 0), "summary");
    bool alone = json_array_size(results) == 1;
    bool one_name = true;
    for (size_t r = 1; r < json_array_size(results); r++)
        one_name &= json_equal(gt_field_at(summary, "name"),
                               gt_field_at(json_array_get(results, r), "summary.name"));
    gt_html_begin(out, one_name ? gt_field_text(summary, "name") : "Comparison");
    if (alone)
        answer_for_one(out, summary);
    else
        answer_for_several(out, results);
    state_caveats(out, results);
    draw_breakdown(out, results);
    for (size_t r = 0; r < json_array_size(results) && r < DRAWN_TIMELINES; r++)
        (gt_field(json_array_get(results, r), "summary.parallel.pp") > 1
             ? gt_draw_pipeline
             : gt_draw_timeline)(out, json_array_get(results, r));
    if (alone) {
        gt_list_assignment(out, summary);
        gt_draw_memory(out, summary);
    }
    gt_draw_step_times(out, results);
    gt_draw_learning(out, results);
    gt_html_element(out, "h2", "Figures");
    tabulate(out, results);
    for (size_t r = 0; r < json_array_size(results); r++)
        list_decisions(out, json_array_get(results, r));
}
