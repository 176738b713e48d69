/* Puts the answer into words, with what a little more money would buy, and what was left out. */
#include "search/plan_answer.h"

#include "base/units.h"
#include "base/warn.h"
#include "record/fields.h"
#include "record/layout_text.h"
#include "search/plan_contest.h"
#include "search/plan_ranking.h"

#include <math.h>
#include <string.h>

static double nodes_in(const json_t *list, const char *key) {
    double nodes = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        nodes += gt_field(json_array_get(list, i), key);
    return nodes;
}

static json_t *answer(const gt_plan_request *request, const json_t *winner) {
    const json_t *result = json_object_get(winner, "result");
    gt_standing top = gt_standing_of(result);
    double left_out = nodes_in(request->members, "most") - gt_field(result, "nodes");
    char where[600], cost[200] = "";
    if (json_object_get(winner, "offer"))
        snprintf(where, sizeof where, "Rent %s (%s GPUs), and run",
                 gt_nodes_text(winner, false).text, gt_show_count(gt_field(result, "ranks")).text);
    else if (left_out > 0)
        snprintf(where, sizeof where, "Leave %.0f node%s out. On %s (%s GPU%s), run", left_out,
                 left_out == 1 ? "" : "s", gt_nodes_text(winner, false).text,
                 gt_show_count(gt_field(result, "ranks")).text,
                 gt_field(result, "ranks") == 1 ? "" : "s");
    else if (gt_field(result, "ranks") == 1)
        snprintf(where, sizeof where, "On this GPU, run");
    else
        snprintf(where, sizeof where, "On these %s GPUs, run",
                 gt_show_count(gt_field(result, "ranks")).text);
    if (gt_field_at(result, "job") && !isnan(top.cost))
        snprintf(cost, sizeof cost, " and costs %s %.20s", gt_show_estimate(top.cost).text,
                 gt_field_text(result, "currency"));
    const char *framework = gt_field_text(winner, "framework");
    char text[1500];
    snprintf(text, sizeof text, "%s %s%s%s: %s takes %s%s.", where, gt_layout_text(result).text,
             framework[0] ? " in " : "", framework,
             gt_field_at(result, "job") ? "the job" : "a step",
             isinf(top.time_s) ? "for ever" : gt_show_time(top.time_s).text, cost);
    return gt_json_text(text);
}

/* For a winner that is late or over the budget. */
static json_t *what_would_do(const gt_goal *goal, const json_t *winner) {
    const json_t *result = json_object_get(winner, "result");
    gt_standing top = gt_standing_of(result);
    if (isinf(top.time_s))
        return json_string("No plan ends: failures come far more often than checkpoints.");
    double over = gt_excess(goal, top);
    if (goal->deadline_s == 0 || top.time_s / goal->deadline_s < over)
        return json_sprintf(
            "No plan keeps to the budget. It would take %.0f%% more money, or %.0f%% fewer tokens.",
            100 * (over - 1), 100 * (1 - 1 / over));
    return json_sprintf("No plan meets the deadline. It would take %s more, or %.0f%% fewer "
                        "tokens, or at least %.0f such nodes.",
                        gt_show_time(top.time_s - goal->deadline_s).text, 100 * (1 - 1 / over),
                        ceil(over * gt_field(result, "nodes")));
}

/* What sets another plan apart from the winner, as the subject of a sentence. */
static json_t *name_beside(const json_t *plan, const json_t *winner) {
    gt_layout_words nodes = gt_nodes_text(plan, false);
    char spares[60] = "", software[60] = "";
    double count = gt_field(plan, "result.job.spares");
    bool is_named = json_object_get(plan, "offer") ||
                    strcmp(nodes.text, gt_nodes_text(winner, false).text) != 0;
    if (count > 0)
        snprintf(spares, sizeof spares, " with %.0f spare%s", count, count == 1 ? "" : "s");
    if (strcmp(gt_field_text(plan, "framework"), gt_field_text(winner, "framework")) != 0)
        snprintf(software, sizeof software, " in %.20s", gt_field_text(plan, "framework"));
    char text[600];
    snprintf(text, sizeof text, "%s%s%s", is_named ? nodes.text : "the same nodes", spares,
             software);
    return gt_json_text(text);
}

static double more_money(const json_t *plan, const json_t *winner) {
    return gt_standing_of(json_object_get(plan, "result")).cost /
               gt_standing_of(json_object_get(winner, "result")).cost -
           1;
}

/* For a winner that is in time only as simulated: the best plan that leaves room for error. */
static json_t *deadline_risk(const gt_goal *safe, const json_t *plans) {
    static const char RISK[] = "The deadline is missed at the slow end of the likely time";
    json_t *plan = gt_leader_for(safe, plans), *winner = json_array_get(plans, 0);
    if (!plan || isnan(more_money(plan, winner)))
        return json_sprintf("%s.", RISK);
    json_object_set_new(plan, "advised", json_true());
    json_t *name = name_beside(plan, winner);
    json_t *text = json_sprintf("%s. For %.1f%% more money, %s would meet it even then.", RISK,
                                100 * more_money(plan, winner), json_string_value(name));
    json_decref(name);
    return text;
}

/* NULL unless a little more money buys much less time. */
static json_t *quicker(const json_t *plans) {
    json_t *winner = json_array_get(plans, 0);
    gt_standing top = gt_standing_of(json_object_get(winner, "result"));
    gt_goal quick = gt_quick_goal(top);
    json_t *plan = top.cost > 0 ? gt_leader_for(&quick, plans) : NULL;
    if (!plan)
        return NULL;
    json_object_set_new(plan, "advised", json_true());
    double time_s = gt_standing_of(json_object_get(plan, "result")).time_s;
    double saved = 1 - time_s / top.time_s;
    char effect[60] = "halves the time";
    if (fabs(saved - 0.5) > 0.05)
        snprintf(effect, sizeof effect, "saves %.0f%% of the time", 100 * saved);
    json_t *name = name_beside(plan, winner);
    json_t *text = json_sprintf("%.1f%% more money %s: %s take %s.", 100 * more_money(plan, winner),
                                effect, json_string_value(name), gt_show_time(time_s).text);
    json_decref(name);
    return text;
}

static json_t *why_none(const gt_plan_request *request, const json_t *clusters,
                        bool *short_of_memory) {
    double least = INFINITY, needed_bytes = 0, capacity_bytes = 0;
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        const json_t *cluster = json_array_get(clusters, i);
        if (gt_field(cluster, "least_bytes") / gt_field(cluster, "capacity_bytes") < least) {
            needed_bytes = gt_field(cluster, "least_bytes");
            capacity_bytes = gt_field(cluster, "capacity_bytes");
            least = needed_bytes / capacity_bytes;
        }
    }
    *short_of_memory = isfinite(least);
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

static bool same_offer(const json_t *a, const json_t *b) {
    return strcmp(gt_field_text(a, "offer"), gt_field_text(b, "offer")) == 0;
}

/* Keeps an offer's counts in order, and of each count the framework that is fastest. */
static void merge_outlook(json_t *list, json_t *entry) {
    size_t place = json_array_size(list);
    while (place > 0 && same_offer(json_array_get(list, place - 1), entry) &&
           !(gt_field(json_array_get(list, place - 1), "nodes") < gt_field(entry, "nodes")))
        place--;
    const json_t *other = json_array_get(list, place);
    if (!other || gt_field(other, "nodes") > gt_field(entry, "nodes"))
        json_array_insert(list, place, entry);
    else if (json_is_false(json_object_get(other, "has_layout")) ||
             gt_field(entry, "estimated_time_s") < gt_field(other, "estimated_time_s"))
        json_array_set(list, place, entry);
    json_decref(entry);
}

/* The round counts and those that came near, each at its best layout in closed form. */
static json_t *list_outlooks(const gt_plan_request *request, const json_t *clusters) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        const json_t *cluster = json_array_get(clusters, i),
                     *best = json_array_get(json_object_get(cluster, "candidates"), 0),
                     *nodes = gt_nodes_of(cluster, best),
                     *outlook = json_object_get(nodes, "outlook");
        if (json_object_get(cluster, "member_of") && json_object_get(cluster, "offer") && !best)
            continue;
        /* The closed form leaves out the outer step, so there it is only a bound. */
        gt_standing standing = gt_standing_of(request->has_outer_steps ? NULL : outlook);
        if (outlook || json_is_true(json_object_get(cluster, "round")))
            merge_outlook(list,
                          json_pack("{sO* sO* sb so so}", "offer", json_object_get(nodes, "offer"),
                                    "nodes", json_object_get(nodes, "nodes"), "has_layout",
                                    outlook != NULL, "estimated_time_s",
                                    gt_json_number(standing.time_s), "estimated_cost",
                                    gt_json_number(standing.cost)));
    }
    return list;
}

/* One sentence for each offer that could not be loaded or simulated at some of its counts. */
static void warn_of_errors(const json_t *clusters, json_t *warnings) {
    for (size_t i = 0, end; i < json_array_size(clusters); i = end) {
        const json_t *first = json_array_get(clusters, i);
        const char *cause = "";
        double fewest = INFINITY, most = 0;
        for (end = i;
             end < json_array_size(clusters) && same_offer(json_array_get(clusters, end), first);
             end++) {
            const json_t *cluster = json_array_get(clusters, end);
            if (!json_object_get(cluster, "error"))
                continue;
            cause = gt_field_text(cluster, "error");
            fewest = fmin(fewest, gt_field(cluster, "nodes"));
            most = fmax(most, gt_field(cluster, "nodes"));
        }
        char counts[80];
        snprintf(counts, sizeof counts, fewest < most ? "%.0f to %.0f" : "%.0f", fewest, most);
        if (cause[0] && json_object_get(first, "nodes"))
            gt_warn(warnings, "Plans on %s node%s of %.100s were left out: %s.", counts,
                    most == 1 ? "" : "s", gt_field_text(first, "offer"), cause);
        else if (cause[0])
            gt_warn(warnings, "Some layouts were left out: %s.", cause);
    }
}

static void name_frameworks(json_t *plans) {
    for (size_t i = 0; i < json_array_size(plans); i++) {
        json_t *plan = json_array_get(plans, i);
        gt_framework framework = (gt_framework)gt_field(plan, "framework");
        json_object_del(plan, "members");
        if (framework == GT_NO_FRAMEWORK)
            json_object_del(plan, "framework");
        else
            json_object_set_new(plan, "framework", json_string(gt_framework_name(framework)));
    }
}

static void advise(const gt_plan_settings *settings, const json_t *plans, json_t *document) {
    const json_t *winner = json_array_get(plans, 0);
    gt_goal goal = gt_goal_of(settings), safe = gt_safe_goal(settings);
    if (!json_is_true(json_object_get(winner, "meets"))) {
        json_object_set_new(document, "shortfall", what_would_do(&goal, winner));
        return;
    }
    if (gt_excess(&safe, gt_standing_for(&safe, json_object_get(winner, "result"))) > 1)
        json_object_set_new(document, "deadline_risk", deadline_risk(&safe, plans));
    json_object_set_new(document, "quicker", quicker(plans));
}

json_t *gt_plan_document(const gt_plan_request *request, const json_t *clusters, json_t *plans) {
    const gt_plan_settings *settings = &request->settings;
    gt_goal goal = gt_goal_of(settings);
    const json_t *winner = json_array_get(plans, 0);
    double considered = 0;
    for (size_t i = 0; i < json_array_size(clusters); i++)
        considered += fmax(0, gt_field(json_array_get(clusters, i), "considered"));
    gt_judge_plans(&goal, plans);
    name_frameworks(plans);
    bool cheapest =
        winner && gt_seeks_cheapest(&goal, gt_standing_of(json_object_get(winner, "result")));
    bool short_of_memory = false;
    json_t *document =
        json_pack("{si so ss sO so sI sO so}", "schema", 1, "answer",
                  winner ? answer(request, winner) : why_none(request, clusters, &short_of_memory),
                  "goal", cheapest ? "cheapest" : "fastest", "assumptions", request->assumptions,
                  "clusters", list_outlooks(request, clusters), "considered",
                  (json_int_t)considered, "plans", plans, "warnings", json_copy(request->warnings));
    if (short_of_memory)
        json_object_set_new(document, "short_of_memory", json_true());
    warn_of_errors(clusters, json_object_get(document, "warnings"));
    if (settings->deadline_s > 0)
        json_object_set_new(document, "deadline_s", json_real(settings->deadline_s));
    if (settings->budget > 0)
        json_object_set_new(document, "budget", json_real(settings->budget));
    if (winner)
        advise(settings, plans, document);
    return document;
}
