/* Says why each plan loses to the best. */
#include "search/plan_ranking.h"

#include "base/units.h"
#include "record/fields.h"
#include "search/plan_contest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Two layouts of one framework on one kind of GPU share most of the model's error. What is left is
 * about the error on models that were left out of the fit (docs/accuracy.md). */
static const double LAYOUT_ERROR = 0.04;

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
    const char *part = gt_field(result, "job.spares") / gt_field(result, "nodes") >
                                   gt_field(best, "job.spares") / gt_field(best, "nodes") &&
                               lost <= 0
                           ? "more spares"
                           : "more time lost to failures";
    for (size_t i = 0; i < sizeof PARTS / sizeof PARTS[0]; i++) {
        double extra_s =
            gt_field(result, PARTS[i][0]) * ranks - gt_field(best, PARTS[i][0]) * best_ranks;
        if (extra_s > most_s ||
            (most_s == 0 && extra_s == 0 && !gt_field_at(result, "job.failures"))) {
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

static void judge(const gt_goal *goal, json_t *plan, const json_t *winner) {
    const json_t *result = json_object_get(plan, "result"),
                 *best = json_object_get(winner, "result");
    gt_standing own = gt_standing_of(result), top = gt_standing_of(best);
    bool meets = gt_excess(goal, own) == 1;
    bool same_offer = strcmp(gt_field_text(plan, "offer"), gt_field_text(winner, "offer")) == 0;
    bool same_software =
        json_equal(json_object_get(plan, "framework"), json_object_get(winner, "framework"));
    bool is_mixed = json_array_size(json_object_get(plan, "used")) > 1 ||
                    json_array_size(json_object_get(winner, "used")) > 1;
    bool errs_alike =
        same_software &&
        (!is_mixed || json_equal(gt_field_at(plan, "members"), gt_field_at(winner, "members"))) &&
        json_equal(json_object_get(plan, "gpu"), json_object_get(winner, "gpu"));
    double behind = gt_goal_score(goal, own) / gt_goal_score(goal, top) - 1;
    json_object_set_new(plan, "meets", json_boolean(meets));
    json_object_set_new(plan, "headroom_bytes",
                        json_real(gt_field(result, "memory.capacity_bytes") -
                                  gt_field(result, "memory.needed_bytes")));
    if (plan == winner)
        return;
    bool like_winner = meets == (gt_excess(goal, top) == 1);
    json_object_set_new(
        plan, "tie",
        json_boolean(like_winner &&
                     fabs(behind) <=
                         (errs_alike ? LAYOUT_ERROR : fmax(LAYOUT_ERROR, half_width(best)))));
    const char *cause =
        !same_offer
            ? (gt_seeks_cheapest(goal, own) ? "less work for the money" : "less work a second")
        : !gt_seeks_cheapest(goal, own) && gt_field(result, "ranks") < gt_field(best, "ranks")
            ? "fewer GPUs"
        : !same_software ? "another framework"
                         : costliest_part(result, best);
    bool late = goal->deadline_s > 0 && own.time_s > goal->deadline_s;
    json_object_set_new(
        plan, "why",
        isinf(own.time_s) ? json_string("it never ends")
        : late ? json_sprintf("%s late", gt_show_time(own.time_s - goal->deadline_s).text)
        : meets && behind == 0 ? json_string("just as good")
        : !meets ? json_sprintf("%.0f%% over the budget", 100 * (own.cost / goal->budget - 1))
                 : json_sprintf("%.1f%% %s: %s", 100 * behind,
                                gt_seeks_cheapest(goal, own) ? "dearer" : "slower", cause));
}

static bool same_axes(const json_t *a, const json_t *b) {
    static const char *const SIZES[] = {"result.ranks", "result.parallel.tp", "result.parallel.pp",
                                        "result.parallel.cp", "result.parallel.ep"};
    bool same =
        gt_same_line(a, b) && json_equal(gt_field_at(a, "members"), gt_field_at(b, "members"));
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

void gt_judge_plans(const gt_goal *goal, json_t *plans) {
    for (size_t i = 0; i < json_array_size(plans); i++)
        judge(goal, json_array_get(plans, i), json_array_get(plans, 0));
    mark_variants(plans);
}
