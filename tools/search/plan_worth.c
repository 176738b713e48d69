/* Compares the best plans with and without each member. */
#include "search/plan_worth.h"

#include "base/units.h"
#include "record/fields.h"

#include <math.h>

static int members_of(const json_t *plan) {
    return (int)json_integer_value(json_object_get(plan, "members"));
}

/* An offer that is the cheapest way to be in time by itself needs no other beside it. */
static bool may_want_more(const gt_plan_request *request, const json_t *winner) {
    gt_goal goal = gt_goal_of(&request->settings);
    gt_standing top = gt_standing_of(json_object_get(winner, "result"));
    return !request->settings.offers || json_array_size(json_object_get(winner, "used")) > 1 ||
           !gt_seeks_cheapest(&goal, top) || gt_excess(&goal, top) > 1;
}

/* Of the framework of `like`, if there is one. */
static json_t *cluster_of(const json_t *clusters, int members, const json_t *like) {
    json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(clusters); i++) {
        json_t *cluster = json_array_get(clusters, i);
        if (members_of(cluster) == members && json_object_get(cluster, "member_of") &&
            (!found ||
             json_equal(gt_field_at(cluster, "framework"), gt_field_at(like, "framework"))))
            found = cluster;
    }
    return found;
}

void gt_want_comparisons(gt_contest *c) {
    const json_t *winner = json_array_get(c->plans, 0);
    for (size_t m = 0; winner && m < json_array_size(c->request->members); m++) {
        int members = members_of(winner) ^ 1 << m;
        bool is_known = false;
        for (size_t i = 0; i < json_array_size(c->plans); i++)
            is_known |= members_of(json_array_get(c->plans, i)) == members;
        if (!is_known && (members < members_of(winner) || may_want_more(c->request, winner)))
            json_object_set_new(cluster_of(c->clusters, members, winner), "wanted", json_true());
    }
}

/* The best that has all of the first members, and none of the second. */
static const json_t *best_with(const json_t *plans, int needed, int barred) {
    for (size_t i = 0; i < json_array_size(plans); i++) {
        int members = members_of(json_array_get(plans, i));
        if (members != 0 && (members & needed) == needed && !(members & barred))
            return json_array_get(plans, i);
    }
    return NULL;
}

static double nodes_of(const json_t *plan, const json_t *member) {
    const json_t *used = json_object_get(plan, "used");
    for (size_t i = 0; i < json_array_size(used); i++)
        if (json_equal(gt_field_at(json_array_get(used, i), "name"), gt_field_at(member, "name")))
            return gt_field(json_array_get(used, i), "nodes");
    return gt_field(plan, "nodes");
}

static json_t *sentence_for(const json_t *worth, const char *currency) {
    double nodes = gt_field(worth, "nodes"), price = gt_field(worth, "break_even_price");
    double with_s = gt_field(worth, "time_s"), without_s = gt_field(worth, "time_without_s");
    const char *name = gt_field_text(worth, "name");
    bool is_used = json_is_true(json_object_get(worth, "used"));
    if (isnan(with_s))
        return json_sprintf("No faster plan was found with %s.", name);
    if (isnan(without_s))
        return json_sprintf("No plan was found without %s.", name);
    char pay[160] = "";
    if (price > 0)
        snprintf(pay, sizeof pay,
                 " That pays below %.3g %.20s a node's hour, and the price is %.6g.", price,
                 currency, gt_field(worth, "price"));
    else if (!isnan(price))
        snprintf(pay, sizeof pay, " That pays at no price.");
    return json_sprintf("With %.0f node%s of %s, the time %s from %s to %s.%s", nodes,
                        nodes == 1 ? "" : "s", name, is_used ? "goes" : "would go",
                        gt_show_time(without_s).text, gt_show_time(with_s).text, pay);
}

/* At the break-even price, the job costs the same with the member as without. */
static json_t *compare(const json_t *member, bool is_used, const json_t *with,
                       const json_t *without) {
    const json_t *result = json_object_get(with, "result");
    gt_standing own = gt_standing_of(result),
                other = gt_standing_of(json_object_get(without, "result"));
    double nodes = with ? nodes_of(with, member) : NAN, price = gt_field(member, "price");
    double break_even =
        price + (other.cost / own.cost - 1) * gt_field(result, "price_per_hour") / nodes;
    json_t *worth =
        json_pack("{sO sb so so so so so so so}", "name", json_object_get(member, "name"), "used",
                  is_used, "nodes", with ? json_integer((json_int_t)nodes) : json_null(), "time_s",
                  gt_json_number(own.time_s), "time_without_s", gt_json_number(other.time_s),
                  "cost", gt_json_number(own.cost), "cost_without", gt_json_number(other.cost),
                  "price", gt_json_number(price), "break_even_price", gt_json_number(break_even));
    json_object_set_new(worth, "sentence", sentence_for(worth, gt_field_text(result, "currency")));
    return worth;
}

json_t *gt_worth_of_members(const gt_plan_request *request, const json_t *plans) {
    const json_t *winner = json_array_get(plans, 0);
    int taken = members_of(winner);
    if (taken == 0 || json_array_size(request->members) < 2 || !request->settings.combines ||
        request->has_outer_steps || !may_want_more(request, winner))
        return NULL;
    json_t *list = json_array();
    for (size_t m = 0; m < json_array_size(request->members); m++) {
        const json_t *member = json_array_get(request->members, m);
        int own = 1 << m;
        if (!(taken & own) && cluster_of(request->clusters, taken | own, NULL))
            json_array_append_new(list,
                                  compare(member, false, best_with(plans, taken | own, 0), winner));
        else if (taken & own && taken != own)
            json_array_append_new(list, compare(member, true, winner, best_with(plans, 0, own)));
    }
    return list;
}
