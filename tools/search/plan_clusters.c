/* Loads each offer once, at its largest, to learn which frameworks and counts are worth a search.
 */
#include "search/plan_clusters.h"

#include "base/divisor.h"
#include "base/warn.h"
#include "frameworks/rules.h"
#include "record/fields.h"
#include "scenario/variant.h"
#include "search/plan_members.h"
#include "search/plan_offers.h"

#include <math.h>
#include <string.h>

/* Of one offer's range. */
enum { ROUND_COUNTS = 10 };

/* An offer. With a NULL `map` it is the scenario's own cluster, or some members of a fleet. */
typedef struct listing {
    gt_plan_request *request;
    gt_yaml_node *map;
    int number; /* of the offer */
    gt_offer offer;
    json_t *name, *extra_set;
    gt_scenario *base;
    int members;
    json_t *member_of; /* where the search chooses the nodes */
} listing;

static json_t *offer_set(const listing *l, int64_t count) {
    int64_t counts[GT_MAX_OFFERS] = {0};
    counts[l->number] = count;
    return l->map ? gt_offers_set(l->request, counts) : json_object();
}

/* Layouts are products of small numbers, so of the counts in a span this takes the one with the
 * most factors of two. */
static int64_t roundest(int64_t low, int64_t high) {
    int64_t count = high;
    while ((count & (count - 1)) >= low)
        count &= count - 1;
    return count;
}

/* The range is cut into spans of equal ratio. Each has a round count, and so are the two ends. */
static bool is_round(const gt_offer *offer, int64_t count) {
    double least = (double)offer->min_count;
    double ratio = pow((double)offer->max_count / least, 1.0 / (ROUND_COUNTS - 1));
    int64_t low = offer->min_count, high = low;
    for (int span = 1; high < count; span++) {
        low = high + 1;
        high = (int64_t)fmax((double)low, floor(least * pow(ratio, span) + 1e-6));
    }
    return count == offer->max_count ||
           count == roundest(low, high < offer->max_count ? high : offer->max_count);
}

static int64_t without_factors_of(int64_t number, int64_t other) {
    return number / gt_common_divisor(number, other);
}

/* dp divides the batch, tp the heads and cp the sequence. What they leave must be a pipeline. */
static bool may_have_layout(const listing *l, int64_t count) {
    const gt_workload *workload = &l->base->workload;
    const gt_architecture *a = &workload->language.architecture;
    int64_t ranks = count * l->base->cluster.groups->gpus;
    ranks = without_factors_of(without_factors_of(ranks, l->request->global_batch), a->heads);
    return without_factors_of(ranks, workload->sequence) <= a->layers + 2;
}

/* Settings of transformers' models that are never the slower, and change nothing that is learnt. */
static void add_free_gains(const listing *l, gt_framework framework, json_t *set) {
    const gt_language_model *language = &l->base->workload.language;
    const gt_yaml_node *workload = gt_yaml_get(l->request->yaml.root, "workload");
    if ((framework == GT_TRANSFORMERS || framework == GT_DEEPSPEED) &&
        language->architecture.experts > 0 && !gt_yaml_get(workload, "grouped_experts"))
        json_object_set_new(set, "workload.grouped_experts", json_true());
    if (framework == GT_TRANSFORMERS && language->recipe.lora_rank > 0 &&
        language->recipe.frozen_bits == 0 &&
        !gt_yaml_get(gt_yaml_get(workload, "lora"), "spare_casts"))
        json_object_set_new(set, "workload.lora.spare_casts", json_true());
}

/* Members are tried first unless more of them run in this framework too. */
static bool has_superset(const listing *l, gt_framework framework) {
    bool found = false;
    for (size_t i = 0; l->member_of && i < json_array_size(l->request->clusters); i++) {
        const json_t *other = json_array_get(l->request->clusters, i);
        found |= gt_field(other, "framework") == framework && json_object_get(other, "member_of") &&
                 ((int)gt_field(other, "members") & l->members) == l->members;
    }
    return found;
}

/* `stack` is NULL to keep the scenario's. Gives the last that was added. */
static json_t *add_counts(const listing *l, gt_framework framework, const char *stack,
                          bool launches) {
    json_t *added = NULL;
    for (int64_t count = l->offer.min_count; count <= l->offer.max_count; count++) {
        bool is_end = count == l->offer.min_count || count == l->offer.max_count;
        if (!is_end && !may_have_layout(l, count))
            continue;
        json_t *set = offer_set(l, count);
        json_object_update(set, l->extra_set);
        if (stack)
            json_object_set_new(set, "workload.stack", json_string(stack));
        add_free_gains(l, framework, set);
        added = json_pack("{so sO* so* si sb sb si sO*}", "set", set, "offer", l->name, "nodes",
                          l->map ? json_integer(count) : NULL, "framework", framework, "launches",
                          launches, "round",
                          (is_end || is_round(&l->offer, count)) && !has_superset(l, framework),
                          "members", l->members, "member_of", l->member_of);
        json_array_append_new(l->request->clusters, added);
    }
    return added;
}

static gt_status add_chosen_framework(const listing *l, gt_error *error) {
    gt_framework framework = l->request->settings.framework;
    const gt_language_model *language = &l->base->workload.language;
    const char *stack;
    GT_TRY(gt_stack_for(l->base, framework, &stack, error));
    GT_TRY(gt_check_job(l->base, framework, error));
    if (stack)
        gt_warn(l->request->warnings, "plan.framework puts its own stack, %s, in place of %.60s.",
                stack, language->stack_source);
    bool states_stack = gt_yaml_get(gt_yaml_get(l->request->yaml.root, "workload"), "stack");
    add_counts(l, framework, states_stack ? stack : gt_framework_name(framework), true);
    return GT_OK;
}

/* Code of the user's own may add what the framework lacks, so the job is planned all the same. */
static void add_framework_of_stack(const listing *l) {
    gt_framework framework = l->base->workload.language.stack.framework;
    gt_error cause;
    bool launches = gt_check_job(l->base, framework, &cause) == GT_OK;
    if (!launches && !l->request->has_outer_steps)
        gt_warn(l->request->warnings, "`export` cannot write this job. %s.", cause.message);
    add_counts(l, framework, NULL, launches && framework != GT_NO_FRAMEWORK);
}

static bool has_unlike_speeds(const gt_scenario *base) {
    return !gt_has_one_pace(&base->cluster) ||
           gt_conditions_have(&base->conditions, GT_EVENT_SLOWDOWN);
}

/* No framework has unequal batches, so those compete in plain PyTorch. */
static void add_each_framework(const listing *l) {
    bool launches = false;
    for (gt_framework framework = GT_TORCHTITAN; framework < GT_FRAMEWORK_COUNT; framework++) {
        if (gt_check_job(l->base, framework, NULL) != GT_OK)
            continue;
        add_counts(l, framework, gt_framework_name(framework), true);
        launches = true;
    }
    if (!launches)
        add_counts(l, GT_NO_FRAMEWORK, NULL, false);
    else if (!l->map && has_unlike_speeds(l->base))
        json_object_set_new(add_counts(l, GT_NO_FRAMEWORK, NULL, false), "only_shares",
                            json_true());
}

static gt_status add_frameworks(const listing *l, gt_error *error) {
    if (l->request->settings.framework != GT_NO_FRAMEWORK)
        return add_chosen_framework(l, error);
    if (gt_yaml_get(gt_yaml_get(l->request->yaml.root, "workload"), "stack"))
        add_framework_of_stack(l);
    else
        add_each_framework(l);
    return GT_OK;
}

static json_t *positive(double value) {
    return value > 0 ? json_real(value) : NULL;
}

static void state_assumptions(const listing *l) {
    const gt_scenario *base = l->base;
    const gt_budget *job = &base->budget;
    json_t *assumptions = l->request->assumptions;
    json_object_update_new(assumptions,
                           json_pack("{so* sI sf so* so* so*}", "tokens",
                                     positive(job->samples * (double)base->workload.sequence),
                                     "global_batch", (json_int_t)l->request->global_batch,
                                     "headroom", l->request->settings.headroom, "restart_s",
                                     positive(job->restart_s), "repair_s", positive(job->repair_s),
                                     "checkpoint_s", positive(job->checkpoint_s)));
    for (int g = 0; g < base->cluster.group_count; g++) {
        const gt_node_group *group = &base->cluster.groups[g];
        json_array_append_new(
            json_object_get(assumptions, "offers"),
            json_pack("{so sI sI sI so* so* so*}", "offer",
                      l->map ? json_incref(l->name) : gt_json_text(gt_group_label(group)), "gpus",
                      (json_int_t)group->gpus, "min_count",
                      (json_int_t)(l->map ? l->offer.min_count : group->count), "max_count",
                      (json_int_t)group->count, "price",
                      group->has_price ? json_real(group->price) : NULL, "node_mtbf_s",
                      positive(job->node_mtbf_s), "interrupted_every_s",
                      positive(group->interrupted_every_s)));
    }
}

/* At the offer's largest, where events can name any of its ranks. */
static gt_status load_base(listing *l, gt_error *error) {
    json_t *set = offer_set(l, l->offer.max_count);
    gt_status status = gt_plan_load_base(l->request, set, &l->base, error);
    json_decref(set);
    GT_TRY(status);
    json_object_update_new(l->request->files, gt_scenario_files(l->base));
    if (l->map && l->base->cluster.network.calibration_path[0] &&
        !gt_calibration_is_of(l->request, l->map, l->base)) {
        json_object_set_new(l->extra_set, "cluster.network.calibration", json_null());
        gt_warn(l->request->warnings,
                "The network's calibration is of another machine, so %.60s goes without it.",
                json_string_value(l->name));
    }
    return GT_OK;
}

/* Adds each set of the members in turn, from the largest down, and then groups them by framework,
 * whose searches share what they learn. A set that cannot take the job is passed over. */
static gt_status add_sets(gt_plan_request *request, int all,
                          bool (*describe)(const void *context, listing *l), const void *context,
                          gt_error *error) {
    size_t first = json_array_size(request->clusters);
    gt_status status = GT_OK;
    for (int members = all; members > 0; members = (members - 1) & all) {
        listing l = {.request = request, .members = members, .extra_set = json_object()};
        gt_error cause;
        gt_status own = GT_OK;
        if (describe(context, &l) &&
            (own = gt_plan_load_base(request, l.extra_set, &l.base, &cause)) == GT_OK)
            own = add_frameworks(&l, &cause);
        if (own != GT_OK && members == all) {
            *error = cause;
            status = own;
            gt_warn(request->warnings, "Not all the nodes can work together: %s.", cause.message);
        }
        gt_scenario_destroy(l.base);
        json_decref(l.name);
        json_decref(l.extra_set);
        json_decref(l.member_of);
    }
    size_t end = json_array_size(request->clusters);
    for (gt_framework framework = 0; framework < GT_FRAMEWORK_COUNT; framework++)
        for (size_t i = first; i < end; i++)
            if (gt_field(json_array_get(request->clusters, i), "framework") == framework)
                json_array_append(request->clusters, json_array_get(request->clusters, i));
    for (size_t i = first; i < end; i++)
        json_array_remove(request->clusters, first);
    return end > 0 ? GT_OK : status;
}

static bool describe_own(const void *whole, listing *l) {
    const listing *all = whole;
    l->member_of = json_incref(all->member_of);
    gt_use_members(&all->base->cluster, all->member_of, l->members, l->extra_set);
    return true;
}

/* Islands are what the scenario makes them, and a platform file's hosts have their order. */
static bool chooses_own_nodes(const listing *l) {
    const gt_cluster *cluster = &l->base->cluster;
    return !l->map && cluster->nodes > 1 && !l->request->has_outer_steps &&
           cluster->network.topology != GT_TOPOLOGY_PLATFORM &&
           !gt_yaml_get(gt_yaml_get(l->request->yaml.root, "cluster"), "use");
}

static gt_status add_own_members(listing *l, gt_error *error) {
    l->member_of = gt_list_own_members(l->request, &l->base->cluster);
    gt_status status = add_sets(l->request, (1 << json_array_size(l->request->members)) - 1,
                                describe_own, l, error);
    json_decref(l->member_of);
    return status;
}

/* `extra_sets` has each member's. Without a network between sites, only offers at one place
 * combine. */
static bool describe_offers(const void *extra_sets, listing *l) {
    const gt_plan_request *request = l->request;
    int64_t counts[GT_MAX_OFFERS] = {0};
    const gt_yaml_node *last = NULL;
    bool are_joined = true;
    int number = 0;
    l->member_of = json_array();
    for (const gt_yaml_node *map = request->settings.offers->first; map;
         map = map->next, number++) {
        bool is_member = number < GT_MOST_MEMBERS && l->members >> number & 1;
        if (is_member || gt_has_sites(request))
            json_array_append_new(l->member_of, json_integer(is_member ? number : 0));
        if (!is_member)
            continue;
        counts[number] =
            (int64_t)gt_field(json_array_get(request->members, (size_t)number), "most");
        json_object_update(l->extra_set, json_array_get(extra_sets, (size_t)number));
        are_joined &= !last || gt_offers_share_network(last, map) || gt_has_sites(request);
        last = map;
    }
    json_object_update_new(l->extra_set, gt_offers_set(request, counts));
    l->name = gt_members_name(request, l->members);
    return are_joined && (l->members & (l->members - 1)) != 0;
}

/* `*is_at_fault` tells a mistake in the question from a job that this offer cannot take. */
static gt_status list_offer(listing *l, bool *is_at_fault, gt_error *error) {
    static const char OFFERS_SET[] = "--set cluster.nodes=";
    gt_plan_request *request = l->request;
    gt_status status = load_base(l, error);
    *is_at_fault = status == GT_OK || strncmp(error->file, OFFERS_SET, strlen(OFFERS_SET)) == 0;
    if (status != GT_OK && *is_at_fault && l->map) {
        gt_error cause = *error;
        return GT_FAIL_IN(error, l->map->at, "the offer %.60s: %s", json_string_value(l->name),
                          cause.message);
    }
    GT_TRY(status);
    GT_TRY(gt_plan_check_base(request, l->base, error));
    *is_at_fault = false;
    GT_TRY(chooses_own_nodes(l) ? add_own_members(l, error) : add_frameworks(l, error));
    state_assumptions(l);
    return GT_OK;
}

static void add_member(const listing *l, json_t *extra_sets) {
    const gt_node_group *group = l->base ? l->base->cluster.groups : NULL;
    json_array_append(extra_sets, l->extra_set);
    json_array_append_new(l->request->members,
                          json_pack("{sO sI sI so*}", "name", l->name, "least",
                                    (json_int_t)l->offer.min_count, "most",
                                    (json_int_t)l->offer.max_count, "price",
                                    group && group->has_price ? json_real(group->price) : NULL));
}

/* `*usable` gets a bit for each member that can take the job. */
static gt_status list_offers(gt_plan_request *request, json_t *extra_sets, int *usable,
                             gt_error *error) {
    gt_yaml_node *map = request->settings.offers ? request->settings.offers->first : NULL;
    gt_status status;
    int number = 0;
    do {
        listing l = {.request = request,
                     .map = map,
                     .number = number,
                     .members = map && number < GT_MOST_MEMBERS ? 1 << number : 0,
                     .extra_set = json_object()};
        bool is_at_fault = true;
        gt_error cause;
        l.name = map ? gt_offer_name(request, map) : NULL;
        status = map ? gt_read_offer(map, &l.offer, &cause) : GT_OK;
        if (status == GT_OK)
            status = list_offer(&l, &is_at_fault, &cause);
        if (status != GT_OK) {
            *error = cause;
            gt_warn(request->warnings, "The offer %.60s is left out: %s.",
                    map ? json_string_value(l.name) : "", cause.message);
        }
        if (l.members)
            add_member(&l, extra_sets);
        *usable |= status == GT_OK ? l.members : 0;
        gt_scenario_destroy(l.base);
        json_decref(l.name);
        json_decref(l.extra_set);
        if (status != GT_OK && (is_at_fault || status != GT_ERR_INPUT))
            return status;
        number++;
    } while (map && (map = map->next));
    return json_array_size(request->clusters) > 0 ? GT_OK : status;
}

gt_status gt_list_clusters(gt_plan_request *request, gt_error *error) {
    const gt_yaml_node *offers = request->settings.offers,
                       *use = gt_yaml_get(gt_yaml_get(request->yaml.root, "cluster"), "use");
    if (offers && use)
        return GT_FAIL_IN(error, use->key_at,
                          "plan chooses among the offers' nodes; leave this out");
    json_t *extra_sets = json_array();
    int usable = 0;
    gt_status status = list_offers(request, extra_sets, &usable, error);
    if (status == GT_OK && offers && request->settings.combines && !request->has_outer_steps) {
        if (offers->count > GT_MOST_MEMBERS)
            gt_warn(request->warnings, "Only the first %d offers are tried together.",
                    GT_MOST_MEMBERS);
        status = add_sets(request, usable, describe_offers, extra_sets, error);
    }
    json_decref(extra_sets);
    return status;
}
