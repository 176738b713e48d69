/* The page of a plan, for whoever pays: the answer, what else was possible, and how far to trust
 * it. */
#include "report/pages.h"

#include "base/units.h"
#include "record/fields.h"
#include "record/layout_text.h"
#include "report/chart.h"
#include "report/model_figures.h"

#include <math.h>
#include <string.h>

enum { LISTED_PLANS = 8 };

static double end_of(const json_t *result, const char *range, size_t index) {
    return json_number_value(json_array_get(gt_field_at(result, range), index));
}

static void state_answer(FILE *out, const json_t *plan, const json_t *result) {
    if (gt_field_at(plan, "shortfall"))
        gt_html_element(out, "p class=warning", "%s", gt_field_text(plan, "shortfall"));
    gt_html_element(out, "p class=answer", "%s", gt_field_text(plan, "answer"));
    if (gt_field_at(plan, "quicker"))
        gt_html_element(out, "p class=answer", "%s", gt_field_text(plan, "quicker"));
    if (gt_field_at(plan, "across_sites"))
        gt_html_element(out, "p class=warning", "%s", gt_field_text(plan, "across_sites"));
    if (gt_field_at(plan, "deadline_risk"))
        gt_html_element(out, "p class=warning", "%s", gt_field_text(plan, "deadline_risk"));
    const char *range =
        gt_field_at(result, "job") ? "job.time_range_s" : "step_time_s.likely_range";
    if (!gt_field_at(result, range))
        return;
    fputs("<p>", out);
    gt_html_text(out, "Four times in five, it would take %s to %s",
                 gt_show_time(end_of(result, range, 0)).text,
                 gt_show_time(end_of(result, range, 1)).text);
    if (gt_field_at(result, "job.cost_range"))
        gt_html_text(out, " and cost %s to %s %s",
                     gt_show_estimate(end_of(result, "job.cost_range", 0)).text,
                     gt_show_estimate(end_of(result, "job.cost_range", 1)).text,
                     gt_field_text(result, "currency"));
    gt_html_text(out, gt_field_at(plan, "deadline_s") ? ". The deadline is %s." : ".",
                 gt_show_time(gt_field(plan, "deadline_s")).text);
    fputs("</p>\n", out);
}

/* A line for each offer, through its numbers of nodes, and a dot for the winner. */
static void draw_time_against_cost(FILE *out, const json_t *plan, const json_t *result) {
    const json_t *clusters = gt_field_at(plan, "clusters");
    gt_chart chart = {
        .x = {.name = "time to train", .is_time = true, .log = true, .from_zero = true},
        .y = {.name = "cost of the job",
              .from_zero = true,
              .unit_name = gt_field_text(result, "currency")}};
    if (json_array_size(clusters) < 2 || !gt_field_at(json_array_get(clusters, 0), "offer") ||
        !gt_field_at(result, "job.cost"))
        return;
    int offers = 0;
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        const json_t *cluster = json_array_get(clusters, i),
                     *before = i > 0 ? json_array_get(clusters, i - 1) : NULL;
        const char *offer = gt_field_text(cluster, "offer");
        char note[160];
        if (strcmp(offer, gt_field_text(before, "offer")) != 0 ||
            gt_field(cluster, "nodes") <= gt_field(before, "nodes")) {
            bool named =
                offers < GT_COLOURS - 2; /* the last two colours are for the rest, and the plan */
            gt_chart_series(&chart,
                            named                      ? offer
                            : offers == GT_COLOURS - 2 ? "other offers"
                                                       : NULL,
                            named ? offers + (offers >= 3) : 7, GT_LINE_AND_RINGS);
            offers++;
        }
        snprintf(note, sizeof note, "%.0f nodes of %.100s", gt_field(cluster, "nodes"), offer);
        gt_chart_labelled_point(&chart, gt_field(cluster, "estimated_time_s"),
                                gt_field(cluster, "estimated_cost"), note,
                                gt_field(cluster, "nodes"));
    }
    gt_chart_series(&chart, "the plan", 3, GT_DOTS);
    gt_chart_labelled_point(&chart, gt_field(result, "job.time_s"), gt_field(result, "job.cost"),
                            gt_layout_text(result).text, gt_field(result, "nodes"));
    gt_chart_mark(&chart, gt_field(plan, "deadline_s"), gt_field(plan, "deadline_s"),
                  "the deadline");
    if (gt_chart_draw(&chart, out, "Time against cost"))
        gt_html_element(out, "p class=note",
                        "Each ring is the number of nodes written above it, at its best layout, "
                        "estimated in closed form.%s",
                        gt_field_at(plan, "deadline_s") ? " The dashed line is the deadline." : "");
}

/* The first few, each offer's best wherever it comes, and those that the answer names. */
static void list_plans(FILE *out, const json_t *plans) {
    json_t *rows = json_pack("[[sssss]]", "Cluster", "Layout", "Time", "Cost", "Why not"),
           *offers = json_object();
    for (size_t i = 0; i < json_array_size(plans); i++) {
        const json_t *plan = json_array_get(plans, i), *result = gt_field_at(plan, "result");
        const char *offer = gt_field_text(plan, "offer");
        double time_s =
                   gt_field(result, gt_field_at(result, "job") ? "job.time_s" : "step_time_s.mean"),
               cost = gt_field(result, "job.cost");
        if (!gt_field_at(plan, "advised") &&
            (json_is_true(gt_field_at(plan, "variant")) ||
             (json_array_size(rows) > LISTED_PLANS && json_object_get(offers, offer))))
            continue;
        json_object_set_new(offers, offer, json_true());
        json_array_append_new(
            rows,
            json_pack("[oosoo]",
                      gt_nodes_text(plan, true).text[0]
                          ? json_string_nocheck(gt_nodes_text(plan, true).text)
                          : json_sprintf("%s GPUs", gt_show_figure(gt_field(result, "ranks")).text),
                      gt_plan_layout_text(plan, json_array_get(plans, 0)),
                      isnan(time_s) ? "never" : gt_show_time(time_s).text,
                      isnan(cost) ? json_string("-")
                                  : json_sprintf("%s %s", gt_show_estimate(cost).text,
                                                 gt_field_text(result, "currency")),
                      json_sprintf("%s%s",
                                   i == 0                                   ? "the plan"
                                   : json_is_true(gt_field_at(plan, "tie")) ? "a tie; "
                                                                            : "",
                                   gt_field_text(plan, "why"))));
    }
    gt_html_element(out, "h2", "The plan and its runners-up");
    gt_html_words_table(out, rows);
    gt_html_element(
        out, "p class=note",
        "A tie is a difference within the model's error. dp, tp, cp, ep and pp are data, tensor, "
        "context, expert and pipeline parallelism; sp is sequence parallelism.");
    json_decref(rows);
    json_decref(offers);
}

static void list_worth(FILE *out, const json_t *worth) {
    if (json_array_size(worth) > 0)
        gt_html_element(out, "h2", "What each group buys");
    for (size_t i = 0; i < json_array_size(worth); i++)
        gt_html_element(out, "p", "%s", gt_field_text(json_array_get(worth, i), "sentence"));
}

static json_t *every(double seconds) {
    return isnan(seconds) ? json_string("never")
                          : json_sprintf("every %s", gt_show_time(seconds).text);
}

static void list_offers(FILE *out, const json_t *offers, const char *currency) {
    json_t *rows = json_pack("[[sssss]]", "Nodes of", "Count", "A node's hour", "A node fails",
                             "It is taken away");
    for (size_t i = 0; i < json_array_size(offers); i++) {
        const json_t *offer = json_array_get(offers, i);
        double fewest = gt_field(offer, "min_count"), most = gt_field(offer, "max_count");
        json_array_append_new(
            rows, json_pack("[soooo]", gt_field_text(offer, "offer"),
                            json_sprintf(fewest < most ? "%.0f to %.0f" : "%.0f", fewest, most),
                            gt_field_at(offer, "price")
                                ? json_sprintf("%.6g %s", gt_field(offer, "price"), currency)
                                : json_string("-"),
                            every(gt_field(offer, "node_mtbf_s")),
                            every(gt_field(offer, "interrupted_every_s"))));
    }
    if (json_array_size(offers) > 0)
        gt_html_words_table(out, rows);
    json_decref(rows);
}

static void state_job(FILE *out, const json_t *assumed) {
    static const char *const TIMES[][2] = {{"checkpoint_s", "A checkpoint stops training for"},
                                           {"restart_s", "A restart takes"},
                                           {"repair_s", "A failed node is away for"}};
    if (gt_field_at(assumed, "tokens"))
        gt_html_element(out, "li", "The job is %s tokens, in steps of %s sequences.",
                        gt_show_count(gt_field(assumed, "tokens")).text,
                        gt_show_count(gt_field(assumed, "global_batch")).text);
    for (size_t i = 0; i < sizeof TIMES / sizeof TIMES[0]; i++)
        if (gt_field_at(assumed, TIMES[i][0]))
            gt_html_element(out, "li", "%s %s.", TIMES[i][1],
                            gt_show_time(gt_field(assumed, TIMES[i][0])).text);
}

static void state_assumptions(FILE *out, const json_t *plan, const json_t *result) {
    const json_t *job = gt_field_at(result, "job");
    gt_html_element(out, "h2", "Assumptions, and how far to trust them");
    list_offers(out, gt_field_at(plan, "assumptions.offers"), gt_field_text(result, "currency"));
    fputs("<ul>", out);
    state_job(out, gt_field_at(plan, "assumptions"));
    gt_html_element(
        out, "li", "The model is %s, with %s parameters, in %s on sequences of %s tokens.",
        gt_field_text(result, "model"), gt_show_count(gt_field(result, "parameters")).text,
        gt_field_text(result, "precision"), gt_show_figure(gt_field(result, "sequence")).text);
    gt_html_element(
        out, "li", "A step takes %s, at %.0f%% of the GPUs' peak. Compute time is %s: %s.",
        gt_show_time(gt_field(result, "step_time_s.mean")).text, 100 * gt_field(result, "mfu"),
        gt_field_text(result, "compute.source"), gt_field_text(result, "compute.note"));
    if (gt_field_at(job, "failures"))
        gt_html_element(out, "li",
                        "About %s failures and interruptions, with a checkpoint every %s, add %s.",
                        gt_show_figure(round(gt_field(job, "failures"))).text,
                        gt_show_time(gt_field(job, "checkpoint_every_s")).text,
                        gt_show_time(gt_field(job, "time_s") - gt_field(job, "training_s")).text);
    else
        gt_html_element(out, "li", "No node fails.");
    if (gt_field_at(job, "spares"))
        gt_html_element(out, "li", "The cost includes %.0f spare nodes.", gt_field(job, "spares"));
    if (gt_field_at(job, "cost"))
        gt_html_element(out, "li",
                        "The cost is the nodes' rent alone, at the prices given: no storage, "
                        "traffic, evaluation or false starts.");
    if (gt_field_at(result, "step_time_s.likely_range"))
        gt_html_element(out, "li",
                        "These figures are simulated, and have a range because %s. One measured "
                        "run, given to gradtwin calibrate, narrows it.",
                        gt_field_text(result, "step_time_s.likely_range_reason"));
    fputs("</ul>\n", out);
    for (int own = 0; own < 2; own++) {
        const json_t *warnings = gt_field_at(own ? result : plan, "warnings");
        for (size_t i = 0; i < json_array_size(warnings); i++)
            if (json_is_string(json_array_get(warnings, i)))
                gt_html_element(out, "p class=warning", "%s",
                                json_string_value(json_array_get(warnings, i)));
    }
}

void gt_plan_page(FILE *out, const json_t *plan, const json_t *results) {
    const json_t *plans = gt_field_at(plan, "plans"),
                 *result = gt_field_at(json_array_get(plans, 0), "result");
    char title[200];
    snprintf(title, sizeof title, "A plan for %.100s",
             result ? gt_field_text(result, "name") : "this job");
    gt_html_begin(out, title);
    state_answer(out, plan, result);
    if (!result)
        return;
    draw_time_against_cost(out, plan, result);
    gt_list_assignment(out, result);
    list_worth(out, gt_field_at(plan, "worth"));
    list_plans(out, plans);
    gt_draw_memory(out, result);
    gt_draw_pipeline(out, json_array_get(results, 0));
    state_assumptions(out, plan, result);
}
