/* Orders plans, and puts the answer into words. */
#include "planner/plan_ranking.h"

#include "base/units.h"
#include "record/fields.h"
#include "record/layout_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Two layouts on one kind of GPU share most of the model's error. What is left is about the error
 * on models that were left out of the fit (docs/accuracy.md). */
static const double LAYOUT_ERROR = 0.04;

gt_standing gt_standing_of(const json_t *result) {
    double step_s = gt_field(result, "step_time_s.mean"), job_s = gt_field(result, "job.time_s");
    if (!gt_field_at(result, "job"))
        return (gt_standing){.time_s = step_s,
                             .cost = step_s * gt_field(result, "price_per_hour") / 3600};
    return (gt_standing){.time_s = isnan(job_s) ? INFINITY : job_s,
                         .cost = gt_field(result, "job.cost")};
}

/* By how many times it is over the deadline or the budget; at most 1 if it keeps to both. */
static double excess(const gt_plan_settings *settings, gt_standing s) {
    return fmax(1, fmax(settings->deadline_s > 0 ? s.time_s / settings->deadline_s : 0,
                        settings->budget > 0 ? s.cost / settings->budget : 0));
}

static bool seeks_cheapest(const gt_plan_settings *settings, gt_standing s) {
    return settings->deadline_s > 0 && !isnan(s.cost);
}

static double score(const gt_plan_settings *settings, gt_standing s) {
    return seeks_cheapest(settings, s) ? s.cost : s.time_s;
}

bool gt_beats(const gt_plan_settings *settings, gt_standing a, gt_standing b) {
    if (excess(settings, a) != excess(settings, b))
        return excess(settings, a) < excess(settings, b);
    return score(settings, a) < score(settings, b);
}

static gt_standing standing_at(const json_t *plans, size_t index) {
    return gt_standing_of(json_object_get(json_array_get(plans, index), "result"));
}

/* Equal plans go by their settings, and so not by which simulation ended first. */
static bool comes_before(const gt_plan_settings *settings, const json_t *plans, size_t a,
                         size_t b) {
    if (gt_beats(settings, standing_at(plans, a), standing_at(plans, b)) ||
        gt_beats(settings, standing_at(plans, b), standing_at(plans, a)))
        return gt_beats(settings, standing_at(plans, a), standing_at(plans, b));
    char *x = json_dumps(json_object_get(json_array_get(plans, a), "set"), 0),
         *y = json_dumps(json_object_get(json_array_get(plans, b), "set"), 0);
    bool before = x && y && strcmp(x, y) < 0;
    free(x);
    free(y);
    return before;
}

void gt_rank_plans(const gt_plan_settings *settings, json_t *plans) {
    for (size_t i = 1; i < json_array_size(plans); i++) {
        size_t place = 0;
        while (place < i && !comes_before(settings, plans, i, place))
            place++;
        json_array_insert(plans, place, json_array_get(plans, i));
        json_array_remove(plans, i + 1);
    }
}

/* The part that takes the most GPU time beyond what it takes in the best plan. */
static const char *costliest_part(const json_t *result, const json_t *best) {
    static const char *const PARTS[][2] = {
        {"breakdown_s.compute", "more compute"},
        {"breakdown_s.compression", "more compression"},
        {"parts_s.pipeline_bubble", "a larger pipeline bubble"},
        {"parts_s.tp", "more waiting for tp"},
        {"parts_s.cp", "more waiting for cp"},
        {"parts_s.ep", "more waiting for the all-to-all"},
        {"parts_s.dp", "more waiting for gradients and weights"}};
    double ranks = gt_field(result, "ranks"), best_ranks = gt_field(best, "ranks");
    double lost = gt_field(result, "job.time_s") / gt_field(result, "job.training_s") -
                  gt_field(best, "job.time_s") / gt_field(best, "job.training_s");
    double most_s = fmax(0, lost * gt_field(result, "step_time_s.mean") * ranks);
    const char *part = "more time lost to failures";
    for (size_t i = 0; i < sizeof PARTS / sizeof PARTS[0]; i++) {
        double extra_s =
            gt_field(result, PARTS[i][0]) * ranks - gt_field(best, PARTS[i][0]) * best_ranks;
        if (extra_s > most_s || (most_s == 0 && extra_s >= 0)) {
            most_s = extra_s;
            part = PARTS[i][1];
        }
    }
    if (part == PARTS[0][1] && strcmp(gt_field_text(result, "recompute"), "none") != 0 &&
        !json_equal(gt_field_at(result, "recompute"), gt_field_at(best, "recompute")))
        return "it recomputes";
    return part;
}

static double half_width(const json_t *result) {
    const json_t *range = gt_field_at(result, "step_time_s.likely_range");
    return range ? (json_number_value(json_array_get(range, 1)) -
                    json_number_value(json_array_get(range, 0))) /
                       2 / gt_field(result, "step_time_s.mean")
                 : 0;
}

static void judge(const gt_plan_settings *settings, json_t *plan, const json_t *winner) {
    const json_t *result = json_object_get(plan, "result"),
                 *best = json_object_get(winner, "result");
    gt_standing own = gt_standing_of(result), top = gt_standing_of(best);
    bool meets = excess(settings, own) == 1;
    bool same_offer = strcmp(gt_field_text(plan, "offer"), gt_field_text(winner, "offer")) == 0;
    bool same_gpu = json_equal(json_object_get(plan, "gpu"), json_object_get(winner, "gpu"));
    double behind = score(settings, own) / score(settings, top) - 1;
    json_object_set_new(plan, "meets", json_boolean(meets));
    json_object_set_new(plan, "headroom_bytes",
                        json_real(gt_field(result, "memory.capacity_bytes") -
                                  gt_field(result, "memory.needed_bytes")));
    if (plan == winner)
        return;
    bool like_winner = meets == (excess(settings, top) == 1);
    json_object_set_new(
        plan, "tie",
        json_boolean(like_winner &&
                     fabs(behind) <=
                         (same_gpu ? LAYOUT_ERROR : fmax(LAYOUT_ERROR, half_width(best)))));
    const char *cause =
        !same_offer
            ? (seeks_cheapest(settings, own) ? "less work for the money" : "less work a second")
        : !seeks_cheapest(settings, own) && gt_field(result, "ranks") < gt_field(best, "ranks")
            ? "fewer GPUs"
            : costliest_part(result, best);
    bool late = settings->deadline_s > 0 && own.time_s > settings->deadline_s;
    json_object_set_new(
        plan, "why",
        isinf(own.time_s) ? json_string("it never ends")
        : late   ? json_sprintf("%s late", gt_show_time(own.time_s - settings->deadline_s).text)
        : !meets ? json_sprintf("%.0f%% over the budget", 100 * (own.cost / settings->budget - 1))
                 : json_sprintf("%.1f%% %s: %s", 100 * behind,
                                seeks_cheapest(settings, own) ? "dearer" : "slower", cause));
}

static bool same_axes(const json_t *a, const json_t *b) {
    static const char *const SIZES[] = {"result.ranks", "result.parallel.tp", "result.parallel.pp",
                                        "result.parallel.cp", "result.parallel.ep"};
    bool same = strcmp(gt_field_text(a, "offer"), gt_field_text(b, "offer")) == 0;
    for (size_t i = 0; i < sizeof SIZES / sizeof SIZES[0]; i++)
        same &= gt_field(a, SIZES[i]) == gt_field(b, SIZES[i]);
    return same;
}

/* A variant has the cluster and the axes of a better plan. */
static void mark_variants(json_t *plans) {
    for (size_t i = 0; i < json_array_size(plans); i++) {
        size_t first = 0;
        while (!same_axes(json_array_get(plans, first), json_array_get(plans, i)))
            first++;
        json_object_set_new(json_array_get(plans, i), "variant", json_boolean(first < i));
    }
}

static json_t *answer(const json_t *winner) {
    const json_t *result = json_object_get(winner, "result");
    gt_standing top = gt_standing_of(result);
    char where[200], cost[200] = "";
    if (json_object_get(winner, "offer"))
        snprintf(where, sizeof where, "Rent %.0f node%s of %.100s (%s GPUs), and run",
                 gt_field(winner, "nodes"), gt_field(winner, "nodes") == 1 ? "" : "s",
                 gt_field_text(winner, "offer"), gt_show_count(gt_field(result, "ranks")).text);
    else
        snprintf(where, sizeof where, "On these %s GPUs, run",
                 gt_show_count(gt_field(result, "ranks")).text);
    if (gt_field_at(result, "job") && !isnan(top.cost))
        snprintf(cost, sizeof cost, " and costs %s %.20s", gt_show_estimate(top.cost).text,
                 gt_field_text(result, "currency"));
    char text[800];
    snprintf(text, sizeof text, "%s %s: %s takes %s%s.", where, gt_layout_text(result).text,
             gt_field_at(result, "job") ? "the job" : "a step",
             isinf(top.time_s) ? "for ever" : gt_show_time(top.time_s).text, cost);
    return gt_json_text(text);
}

/* For a winner that is late or over the budget. */
static json_t *what_would_do(const gt_plan_settings *settings, const json_t *winner) {
    const json_t *result = json_object_get(winner, "result");
    gt_standing top = gt_standing_of(result);
    if (isinf(top.time_s))
        return json_string("No plan ends: failures come far more often than checkpoints.");
    double over = excess(settings, top);
    if (settings->deadline_s == 0 || top.time_s / settings->deadline_s < over)
        return json_sprintf(
            "No plan keeps to the budget. It would take %.0f%% more money, or %.0f%% fewer tokens.",
            100 * (over - 1), 100 * (1 - 1 / over));
    return json_sprintf("No plan meets the deadline. It would take %s more, or %.0f%% fewer "
                        "tokens, or at least %.0f such nodes.",
                        gt_show_time(top.time_s - settings->deadline_s).text, 100 * (1 - 1 / over),
                        ceil(over * gt_field(result, "nodes")));
}

static bool may_be_late(const gt_plan_settings *settings, const json_t *plan) {
    const json_t *range = gt_field_at(plan, "result.job.time_range_s");
    return settings->deadline_s > 0 &&
           json_number_value(json_array_get(range, 1)) > settings->deadline_s;
}

/* For a winner that is in time only as simulated: the best plan that leaves room for error. */
static json_t *deadline_risk(const gt_plan_settings *settings, const json_t *plans) {
    static const char RISK[] = "The deadline is missed at the slow end of the likely time";
    for (size_t i = 1; i < json_array_size(plans); i++) {
        const json_t *plan = json_array_get(plans, i);
        double more = standing_at(plans, i).cost / standing_at(plans, 0).cost - 1;
        if (json_is_true(json_object_get(plan, "meets")) && !may_be_late(settings, plan) &&
            more >= 0)
            return json_sprintf("%s. %.0f nodes of %s would meet it even then, for %.1f%% more.",
                                RISK, gt_field(plan, "nodes"), gt_field_text(plan, "offer"),
                                100 * more);
    }
    return json_sprintf("%s.", RISK);
}

static json_t *why_none(const gt_plan_request *request, const json_t *clusters) {
    double least = INFINITY, needed_bytes = 0, capacity_bytes = 0;
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        const json_t *cluster = json_array_get(clusters, i);
        if (gt_field(cluster, "least_bytes") / gt_field(cluster, "capacity_bytes") < least) {
            needed_bytes = gt_field(cluster, "least_bytes");
            capacity_bytes = gt_field(cluster, "capacity_bytes");
            least = needed_bytes / capacity_bytes;
        }
    }
    if (isinf(least))
        return json_sprintf("No layout exists: the GPUs must be tp times pp times cp times a dp "
                            "that divides the global batch of %lld. Change the number of nodes or "
                            "the batch, or leave more keys open.",
                            (long long)request->global_batch);
    return json_sprintf(
        "No layout fits in memory. The smallest needs at least %s on a GPU of %s%s. It would take "
        "%.0f times the GPUs or more, or a shorter sequence, LoRA, or more keys left open.",
        gt_show_bytes(fmax(needed_bytes, capacity_bytes)).text, gt_show_bytes(capacity_bytes).text,
        request->settings.headroom > 0 ? " after plan.headroom" : "", fmax(2, ceil(least)));
}

/* Each cluster at its best layout, in closed form. */
static json_t *list_outlooks(const gt_plan_request *request, const json_t *clusters) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        const json_t *cluster = json_array_get(clusters, i),
                     *outlook = json_object_get(cluster, "outlook");
        /* The closed form leaves out the outer step, so there it is only a bound. */
        gt_standing standing = gt_standing_of(request->has_outer_steps ? NULL : outlook);
        json_array_append_new(
            list, json_pack("{sO* sO* sb so so}", "offer", json_object_get(cluster, "offer"),
                            "nodes", json_object_get(cluster, "nodes"), "has_layout",
                            outlook != NULL, "estimated_time_s", gt_json_number(standing.time_s),
                            "estimated_cost", gt_json_number(standing.cost)));
    }
    return list;
}

json_t *gt_plan_document(const gt_plan_request *request, const json_t *clusters, json_t *plans) {
    const gt_plan_settings *settings = &request->settings;
    const json_t *winner = json_array_get(plans, 0);
    double considered = 0;
    for (size_t i = 0; i < json_array_size(clusters); i++)
        considered += fmax(0, gt_field(json_array_get(clusters, i), "considered"));
    for (size_t i = 0; i < json_array_size(plans); i++)
        judge(settings, json_array_get(plans, i), winner);
    mark_variants(plans);
    bool cheapest = winner && seeks_cheapest(settings, standing_at(plans, 0));
    json_t *document = json_pack(
        "{si so ss so sI sO sO}", "schema", 1, "answer",
        winner ? answer(winner) : why_none(request, clusters), "goal",
        cheapest ? "cheapest" : "fastest", "clusters", list_outlooks(request, clusters),
        "considered", (json_int_t)considered, "plans", plans, "warnings", request->warnings);
    if (settings->deadline_s > 0)
        json_object_set_new(document, "deadline_s", json_real(settings->deadline_s));
    if (settings->budget > 0)
        json_object_set_new(document, "budget", json_real(settings->budget));
    if (winner && !json_is_true(json_object_get(winner, "meets")))
        json_object_set_new(document, "shortfall", what_would_do(settings, winner));
    else if (winner && may_be_late(settings, winner))
        json_object_set_new(document, "deadline_risk", deadline_risk(settings, plans));
    return document;
}
