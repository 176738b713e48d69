/* Turns a sweep's results into figures, a ranking, a frontier and an answer. */
#include "search/judge.h"

#include "base/units.h"
#include "base/warn.h"
#include "record/fields.h"
#include "scenario/sweep.h"
#include "search/goal.h"
#include "search/grid.h"
#include "search/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What is kept is what is printed, so that merged shards equal a whole sweep. */
static json_t *printed(double value) {
    return json_real(gt_round_to_digits(value, 12));
}

static json_t *typed_settings(const json_t *grid, size_t index) {
    json_t *set = gt_grid_point(grid, index), *text;
    const char *key;
    json_object_foreach(set, key, text) {
        json_t *value = json_loads(json_string_value(text), JSON_DECODE_ANY, NULL);
        if (json_is_number(value) || json_is_boolean(value))
            json_object_set(set, key, value);
        json_decref(value);
    }
    return set;
}

json_t *gt_sweep_point(const json_t *grid, size_t index, const json_t *outcomes, size_t first,
                       int seeds) {
    json_t *point =
        json_pack("{sI so}", "index", (json_int_t)index, "set", typed_settings(grid, index));
    for (int seed = 0; seed < seeds; seed++) {
        json_t *failure = gt_field_at(json_array_get(outcomes, first + (size_t)seed), "error");
        if (json_object_set(point, "error", failure) == 0)
            return point;
    }
    json_t *means = json_object(), *intervals = json_object();
    for (const gt_figure *figure = gt_sweep_figures; figure->name; figure++) {
        double samples[GT_MAX_SEEDS];
        for (int seed = 0; seed < seeds; seed++)
            samples[seed] = gt_field(json_array_get(outcomes, first + (size_t)seed), figure->path);
        gt_estimate e = gt_estimate_mean(samples, seeds);
        if (isnan(e.mean))
            continue;
        json_object_set_new(means, figure->name, printed(e.mean));
        json_object_set_new(
            intervals, figure->name,
            json_pack("[oo]", printed(e.mean - e.margin), printed(e.mean + e.margin)));
    }
    json_object_set_new(point, "mean", means);
    json_object_set(point, "fits",
                    gt_field_at(json_array_get(outcomes, first), "result.memory.fits"));
    if (seeds > 1)
        json_object_set(point, "interval_95", intervals);
    json_decref(intervals);
    json_object_set(point, "result", gt_field_at(json_array_get(outcomes, first), "result"));
    return point;
}

/* Over its seeds: of the job, or else of a million samples. */
static gt_standing standing_of(const json_t *point) {
    bool whole = gt_field_at(point, "result.job");
    double time_s =
        whole ? gt_field(point, "mean.job_time_s") : 1e6 / gt_field(point, "mean.samples_per_s");
    return (gt_standing){
        .time_s = fmin(time_s, INFINITY),
        .cost = gt_field(point, whole ? "mean.job_cost" : "mean.cost_per_million_samples"),
        .too_large = !gt_point_fits(point)};
}

static json_t *describe(const char *lead, const json_t *point) {
    gt_standing s = standing_of(point);
    gt_words name = gt_point_text(point, NULL);
    bool whole = gt_field_at(point, "result.job"), priced = !isnan(s.cost);
    gt_label speed = whole ? gt_show_time(s.time_s) : gt_show_figure(1e6 / s.time_s);
    const char *currency = priced ? gt_field_text(point, "result.currency") : "";
    char text[512];
    snprintf(text, sizeof text, "%s %s: %s%s%s%s%s%.20s%s.", lead,
             name.text[0] ? name.text : "the scenario", speed.text, whole ? "" : " samples/s",
             priced ? ", at a cost of " : "", priced ? gt_show_figure(s.cost).text : "",
             currency[0] ? " " : "", currency, priced && !whole ? " per million samples" : "");
    return gt_json_text(text);
}

static void add_warnings(json_t *warnings, const json_t *point) {
    const json_t *own = gt_field_at(point, "result.warnings");
    for (size_t i = 0; i < json_array_size(own); i++) {
        bool known = false;
        for (size_t k = 0; k < json_array_size(warnings); k++)
            known |= json_equal(json_array_get(warnings, k), json_array_get(own, i));
        if (!known)
            json_array_append(warnings, json_array_get(own, i));
    }
}

static void name_point(json_t *document, const char *field, const char *lead, const json_t *point) {
    json_t *answer = gt_field_at(document, "answer");
    json_object_set(answer, field, gt_field_at(point, "index"));
    json_array_append_new(gt_field_at(answer, "sentences"), describe(lead, point));
    add_warnings(gt_field_at(document, "warnings"), point);
    const char *note = gt_field_text(point, "result.compute.note");
    if (strcmp(gt_field_text(point, "result.compute.source"), "estimated") == 0 &&
        strncmp(note, "scaled", strlen("scaled")) == 0) {
        json_t *scaled =
            json_pack("{s{s[o]}}", "result", "warnings",
                      json_sprintf("The answer's compute time is an estimate, %s.", note));
        add_warnings(gt_field_at(document, "warnings"), scaled);
        json_decref(scaled);
    }
}

/* Going from fast to slow, a point is on the frontier if it is cheaper than all before it. */
static void answer(json_t *document, const json_t *ranked, size_t count) {
    double deadline_s = gt_field(document, "deadline_s");
    const json_t *fastest = json_array_get(ranked, 0), *cheapest = NULL, *in_time = NULL;
    gt_standing least = {.cost = INFINITY};
    for (size_t i = 0; i < count; i++) {
        json_t *point = json_array_get(ranked, i);
        gt_standing s = standing_of(point);
        if (s.cost < least.cost) {
            cheapest = point;
            least = s;
            in_time = s.time_s <= deadline_s ? point : in_time;
        }
        if (!isnan(s.cost))
            json_object_set_new(point, "frontier",
                                json_boolean(s.cost == least.cost && s.time_s == least.time_s));
    }
    json_t *sentences = gt_field_at(document, "answer.sentences");
    char lead[128];
    snprintf(lead, sizeof lead, "The cheapest that finishes within %s is",
             gt_show_time(deadline_s).text);
    if (in_time)
        name_point(document, "cheapest_in_time", lead, in_time);
    else if (standing_of(fastest).time_s > deadline_s)
        gt_warn(sentences, "No point finishes within %s.", gt_show_time(deadline_s).text);
    else if (deadline_s > 0)
        gt_warn(sentences, "Give every node group a price to find the cheapest point in time.");
    name_point(document, "fastest", "The fastest is", fastest);
    if (cheapest && cheapest != in_time)
        name_point(document, "cheapest", "The cheapest is", cheapest);
    else if (cheapest)
        json_object_set(gt_field_at(document, "answer"), "cheapest",
                        gt_field_at(cheapest, "index"));
}

void gt_sweep_judge(json_t *document) {
    json_t *points = gt_field_at(document, "points"), *warnings = json_array(),
           *ranking = json_array();
    json_t *ranked = json_array();
    size_t total = json_array_size(points);
    double expected = gt_grid_size(gt_field_at(document, "vary"));
    for (size_t i = 0; i < total; i++)
        if (gt_field_at(json_array_get(points, i), "result"))
            json_array_append(ranked, json_array_get(points, i));
    gt_rank(&(gt_goal){0}, ranked, standing_of);
    size_t count = json_array_size(ranked), fitting = 0, finishing = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *point = json_array_get(ranked, i);
        json_array_append(ranking, gt_field_at(point, "index"));
        fitting += gt_point_fits(point);
        finishing += gt_point_fits(point) &&
                     (isfinite(standing_of(point).time_s) || !gt_field_at(point, "result.job"));
    }
    json_object_set_new(document, "ranking", ranking);
    json_object_set_new(document, "answer", json_pack("{s[]}", "sentences"));
    json_object_set_new(document, "warnings", warnings);
    if ((double)total < expected)
        gt_warn(warnings, "This is %zu of the sweep's %.0f points.", total, expected);
    if (count < total)
        gt_warn(warnings, "%zu of %zu points failed.", total - count, total);
    if (fitting < count)
        gt_warn(warnings, "%zu of %zu points do not fit in memory, and cannot be the answer.",
                count - fitting, total);
    if (finishing > 0)
        answer(document, ranked, finishing);
    else if (count > 0)
        gt_warn(gt_field_at(document, "answer.sentences"),
                fitting ? "No point's job ever ends." : "No point fits in memory.");
    json_decref(ranked);
}

gt_status gt_sweep_merge(json_t *document, json_t *part, const char *path, gt_error *error) {
    if (!json_equal(gt_field_at(document, "fingerprint"), gt_field_at(part, "fingerprint")))
        return GT_FAIL_AT(error, path, 1, 1,
                          "this is part of another sweep: its scenario, values or seeds differ");
    json_t *merged = json_array(),
           *lists[2] = {gt_field_at(document, "points"), gt_field_at(part, "points")};
    for (size_t at[2] = {0, 0};
         at[0] < json_array_size(lists[0]) || at[1] < json_array_size(lists[1]);) {
        json_t *heads[2] = {json_array_get(lists[0], at[0]), json_array_get(lists[1], at[1])};
        double first = gt_field(heads[0], "index"), second = gt_field(heads[1], "index");
        int side = !heads[0] || second < first;
        json_array_append(merged, heads[side]);
        at[side]++;
        at[1] += first == second;
    }
    json_object_set_new(document, "points", merged);
    return GT_OK;
}
