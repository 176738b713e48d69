/* Sorts node groups into members, and spells a choice of their nodes as changes to the scenario. */
#include "search/plan_members.h"

#include "record/fields.h"
#include "scenario/used_nodes.h"
#include "search/plan_offers.h"

#include <string.h>

/* Each level of detail tells more groups apart. */
enum { ALL_ALIKE, BY_GPU_AND_SITE, BY_MACHINE };

static bool are_alike(const gt_cluster *cluster, const gt_node_group *a, const gt_node_group *b,
                      int detail) {
    bool same_site =
        !cluster->network.fabric.wide || cluster->network.fabric.zone_of[a->listed_node] ==
                                             cluster->network.fabric.zone_of[b->listed_node];
    bool same_machine = strcmp(a->name, b->name) == 0 && a->gpus == b->gpus && a->nics == b->nics &&
                        a->nic_rate == b->nic_rate && a->gpu_link_rate == b->gpu_link_rate &&
                        a->price == b->price && a->interrupted_every_s == b->interrupted_every_s;
    return detail == ALL_ALIKE ||
           (a->gpu_kind == b->gpu_kind && same_site && (detail < BY_MACHINE || same_machine));
}

/* Gives how many there are, or one more than may be. */
static int find_members(const gt_cluster *cluster, int detail, const gt_node_group **firsts,
                        json_t *member_of) {
    int count = 0;
    json_array_clear(member_of);
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        int member = 0;
        while (member < count && !are_alike(cluster, firsts[member], g, detail))
            member++;
        if (member == GT_MOST_MEMBERS)
            return member + 1;
        if (member == count)
            firsts[count++] = g;
        json_array_append_new(member_of, json_integer(member));
    }
    return count;
}

static json_t *name_of(const gt_cluster *cluster, const gt_node_group **firsts, int count,
                       int member, int detail) {
    const gt_node_group *own = firsts[member];
    const char *label = detail == BY_MACHINE ? gt_group_label(own) : own->gpu.name;
    bool has_site = cluster->network.fabric.wide && own->site[0], is_taken = false;
    for (int other = 0; other < count; other++)
        is_taken |= other != member &&
                    strcmp(gt_group_label(firsts[other]), gt_group_label(own)) == 0 &&
                    (!has_site || strcmp(firsts[other]->site, own->site) == 0);
    char text[400], place[40] = "";
    if (is_taken)
        snprintf(place, sizeof place, " (from node %d)", own->listed_node);
    snprintf(text, sizeof text, "%.100s%s%.100s%s", detail == ALL_ALIKE ? "the cluster" : label,
             has_site ? " at " : "", has_site ? own->site : "", place);
    return gt_json_text(text);
}

static int member_at(const json_t *member_of, int group) {
    return (int)json_integer_value(json_array_get(member_of, (size_t)group));
}

json_t *gt_list_own_members(gt_plan_request *request, const gt_cluster *cluster) {
    const gt_node_group *firsts[GT_MOST_MEMBERS];
    json_t *member_of = json_array();
    int detail = BY_MACHINE, count;
    while ((count = find_members(cluster, detail, firsts, member_of)) > GT_MOST_MEMBERS)
        detail--;
    for (int member = 0; member < count; member++) {
        double nodes = 0, price = 0;
        for (int g = 0; g < cluster->group_count; g++) {
            const gt_node_group *group = &cluster->groups[g];
            if (member_at(member_of, g) != member)
                continue;
            nodes += (double)group->count;
            price += group->has_price ? (double)group->count * group->price : NAN;
        }
        json_array_append_new(
            request->members,
            json_pack("{so si si so}", "name", name_of(cluster, firsts, count, member, detail),
                      "least", 1, "most", (int)nodes, "price", gt_json_number(price / nodes)));
    }
    return member_of;
}

/* Takes over `ranges`. */
static void set_use(json_t *set, json_t *ranges, int listed_nodes) {
    json_t *all = json_array();
    gt_append_node_range(all, (gt_node_range){.count = listed_nodes});
    json_object_del(set, "cluster.use");
    if (!json_equal(ranges, all))
        json_object_set(set, "cluster.use", ranges);
    json_decref(all);
    json_decref(ranges);
}

void gt_use_members(const gt_cluster *cluster, const json_t *member_of, int members, json_t *set) {
    json_t *ranges = json_array();
    for (int g = 0; g < cluster->group_count; g++)
        if (members >> member_at(member_of, g) & 1)
            gt_append_node_range(ranges, (gt_node_range){.first = cluster->groups[g].listed_node,
                                                         .count = (int)cluster->groups[g].count});
    set_use(set, ranges, cluster->nodes);
}

json_t *gt_members_name(const gt_plan_request *request, int members) {
    char text[GT_MOST_MEMBERS * 104] = "";
    for (size_t m = 0; m < json_array_size(request->members); m++)
        if (members >> m & 1)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s%.100s",
                     text[0] ? " + " : "",
                     gt_field_text(json_array_get(request->members, m), "name"));
    return gt_json_text(text);
}

gt_node_rules gt_node_rules_of(const gt_plan_request *request, const json_t *cluster,
                               int least_members) {
    gt_node_rules rules = {.member_of = json_object_get(cluster, "member_of"),
                           .least_members = least_members};
    for (size_t m = 0; m < json_array_size(request->members); m++)
        rules.least_nodes[m] = (int)gt_field(json_array_get(request->members, m), "least");
    return rules;
}

gt_node_range gt_range_at(const json_t *ranges, size_t index) {
    const json_t *pair = json_array_get(ranges, index);
    return (gt_node_range){.first = (int)json_integer_value(json_array_get(pair, 0)),
                           .count = (int)json_integer_value(json_array_get(pair, 1))};
}

/* Lists only the nodes that are rented, in the order of the offers. */
static void list_rented(const gt_plan_request *request, const int64_t *counts,
                        const gt_cluster *listed, const json_t *member_of, const json_t *ranges,
                        json_t *set) {
    int next[GT_MOST_MEMBERS], nodes = 0;
    for (int m = 0; m < GT_MOST_MEMBERS; nodes += (int)counts[m++])
        next[m] = nodes;
    json_t *use = json_array();
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        gt_node_range range = gt_range_at(ranges, i);
        int *first = &next[member_at(member_of, listed->group_of[range.first])];
        gt_append_node_range(use, (gt_node_range){.first = *first, .count = range.count});
        *first += range.count;
    }
    json_object_update_new(set, gt_offers_set(request, counts));
    set_use(set, use, nodes);
}

json_t *gt_taken_nodes(const gt_plan_request *request, const json_t *cluster,
                       const gt_cluster *listed, const json_t *ranges) {
    const json_t *member_of = json_object_get(cluster, "member_of");
    json_t *set = json_copy(json_object_get(cluster, "set")), *use = json_array(),
           *used = json_array();
    int64_t counts[GT_MAX_OFFERS] = {0};
    int members = 0, nodes = 0;
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        gt_node_range range = gt_range_at(ranges, i);
        int member = member_at(member_of, listed->group_of[range.first]);
        gt_append_node_range(use, range);
        counts[member] += range.count;
        nodes += range.count;
        members |= 1 << member;
    }
    set_use(set, use, listed->nodes);
    bool has_offers = request->settings.offers;
    /* Events and links name the nodes as they were listed for the search. */
    if (has_offers && (gt_has_sites(request) || gt_yaml_get(request->yaml.root, "events")))
        gt_set_mean_mtbf(request, counts, set);
    else if (has_offers)
        list_rented(request, counts, listed, member_of, ranges, set);
    for (size_t m = 0; m < json_array_size(request->members); m++) {
        const json_t *member = json_array_get(request->members, m);
        if (counts[m] > 0)
            json_array_append_new(
                used, json_pack("{sO sI sO}", "name", json_object_get(member, "name"), "nodes",
                                (json_int_t)counts[m], "of", json_object_get(member, "most")));
    }
    return json_pack("{so si si so so*}", "set", set, "members", members, "nodes", nodes, "used",
                     used, "offer", has_offers ? gt_members_name(request, members) : NULL);
}
