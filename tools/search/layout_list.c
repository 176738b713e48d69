/* Takes the best candidate in turn. One that is not yet sure is refined, and goes back in line. */
#include "search/layout_list.h"

#include "scenario/language_model.h"
#include "scenario/parallel.h"
#include "scenario/unequal.h"
#include "search/refinement.h"

#include <math.h>

enum {
    MOST_CANDIDATES = 96,
    MOST_PER_FAMILY = 16,
    MOST_PER_RENTAL = 6, /* where the search weighs the cost of each count of nodes */
    MOST_PLAYED = 600
};

static void set_if_open(json_t *set, int64_t fixed, bool applies, const char *key, json_t *value) {
    if (fixed == GT_OPEN && applies)
        json_object_set(set, key, value);
    json_decref(value);
}

static json_t *choice_of(const gt_option *table, const char *key, const void *config) {
    char text[32];
    gt_option_format(gt_option_find(table, key), config, text, sizeof text);
    return json_string(text);
}

static json_t *set_of(const gt_searcher *s, const gt_job_shape *shape) {
    const gt_layout *layout = &shape->layout;
    const gt_fixed_keys *fixed = s->fixed;
    json_t *set = json_object();
    set_if_open(set, fixed->tp, true, "parallel.tp", json_integer(layout->tp));
    set_if_open(set, fixed->pp, true, "parallel.pp", json_integer(layout->pp * gt_mirrors(layout)));
    set_if_open(set, fixed->cp, true, "parallel.cp", json_integer(layout->cp));
    set_if_open(set, fixed->ep, s->architecture->experts > 0, "parallel.ep",
                json_integer(layout->ep));
    set_if_open(set, fixed->expert_tp, layout->expert_tp > 0, "parallel.expert_tp",
                json_integer(layout->expert_tp));
    set_if_open(set, fixed->dispatcher, layout->ep > 1, "parallel.dispatcher",
                choice_of(gt_parallel_options, "dispatcher", layout));
    set_if_open(set, fixed->ep_overlap, layout->ep > 1, "parallel.ep_overlap",
                json_boolean(layout->ep_overlap));
    set_if_open(set, fixed->cp_kind, layout->cp > 1, "parallel.cp_kind",
                choice_of(gt_parallel_options, "cp_kind", layout));
    set_if_open(set, fixed->zero, true, "parallel.zero", json_integer(layout->zero));
    set_if_open(set, fixed->shard, layout->shard < layout->dp * layout->cp, "parallel.shard",
                json_integer(layout->shard));
    set_if_open(set, fixed->schedule, layout->pp > 1, "parallel.schedule",
                choice_of(gt_parallel_options, "schedule", layout));
    set_if_open(set, fixed->vpp, gt_schedule_of(layout)->chunks == 0, "parallel.vpp",
                json_integer(layout->vpp));
    set_if_open(set, fixed->sequence_parallel, layout->tp > 1, "parallel.sequence_parallel",
                json_boolean(layout->sequence_parallel));
    set_if_open(set, fixed->tp_overlap, layout->sequence_parallel, "parallel.tp_overlap",
                json_boolean(layout->tp_overlap));
    set_if_open(set, fixed->batch, !layout->batches, "workload.batch", json_integer(shape->batch));
    set_if_open(set, fixed->recompute, true, "workload.recompute",
                choice_of(gt_language_options, "recompute",
                          &(gt_language_model){.recipe.recompute = shape->recompute}));
    set_if_open(set, fixed->recompute_layers, shape->recompute_layers > 0,
                "workload.recompute_layers", json_integer(shape->recompute_layers));
    set_if_open(set, fixed->recompute_modules, shape->recompute_modules != 0,
                "workload.recompute_modules",
                gt_choices_json(GT_MODULES, shape->recompute_modules));
    set_if_open(set, fixed->cuda_graphs, shape->cuda_graphs, "workload.cuda_graphs", json_true());
    set_if_open(set, fixed->loss, shape->loss == GT_CHUNKED_LOSS, "workload.loss",
                json_string("chunked"));
    set_if_open(set, fixed->offload, layout->offload != 0, "workload.offload",
                gt_choices_json(GT_OFFLOADS, layout->offload));
    json_t *lists = gt_unequal_parts_json(layout), *list;
    const char *name;
    json_object_foreach(lists, name, list) {
        char key[40];
        snprintf(key, sizeof key, "parallel.%s", name);
        json_object_set(set, key, list);
    }
    json_decref(lists);
    return set;
}

/* By their numbers as the scenario lists them. */
static json_t *nodes_of(const gt_cluster *cluster, const gt_arrangement *on) {
    json_t *ranges = json_array();
    for (const gt_node_range *range = on->ranges; range < on->ranges + on->range_count; range++) {
        for (int node = range->first, count; node < range->first + range->count; node += count) {
            const gt_node_group *group = gt_group_of_node(cluster, node);
            count = (int)fmin(range->first + range->count,
                              (double)(cluster->node_of[group->first_rank] + group->count)) -
                    node;
            json_array_append_new(ranges, json_pack("[ii]", gt_listed_node(cluster, node), count));
        }
    }
    return ranges;
}

static json_t *family_of(const gt_layout *layout) {
    return json_sprintf("%llx", (unsigned long long)gt_family_of(layout));
}

/* Each chunk's layers, if simulations may try moving them. That leaves recomputation as it is. */
static json_t *movable_layers(const gt_searcher *s, const gt_layout_candidate *c) {
    const gt_layout *layout = &c->shape.layout;
    if (layout->pp == 1 || layout->pp * layout->vpp > GT_FEW_CHUNKS ||
        c->on->rental->ranks > GT_FEW_RANKS || c->roughness == GT_LONG_STEP ||
        c->shape.recompute_layers != 0)
        return NULL;
    json_t *list = json_array();
    for (int chunk = 0; chunk < layout->pp * layout->vpp; chunk++)
        json_array_append_new(list, json_integer(gt_layers_of_chunk(
                                        layout, (int)s->architecture->layers, true, chunk)));
    return list;
}

static json_t *describe(const gt_searcher *s, const gt_layout_candidate *c) {
    gt_job_shape shape = gt_final_shape(s, c);
    const gt_layout *layout = &shape.layout;
    return json_pack(
        "{so sf so si si so so* so*}", "set", set_of(s, &shape), "estimate_s",
        c->seconds / gt_handicap(s, layout->offload), "family", family_of(layout), "schedule",
        layout->schedule, "roughness", c->roughness, "pipeline",
        json_sprintf("%d %d %d", layout->schedule, (int)layout->pp, (int)c->micro_batches),
        "ranges", s->asked->node_rules ? nodes_of(&s->base->cluster, c->on) : NULL, "movable",
        movable_layers(s, c));
}

static bool repeats_another(const json_t *list, const json_t *described) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), described))
            return true;
    return false;
}

/* A few of a family with each schedule leave room for others. */
json_t *gt_list_candidates(gt_searcher *s) {
    const gt_layout_search *asked = s->asked;
    json_t *list = json_array(), *sizes = json_object();
    gt_heap line = {0};
    for (gt_layout_candidate *c = s->kept.items; c < s->kept.items + s->kept.count; c++)
        gt_heap_put(&line, &c->place, c->key);
    size_t most = asked->one_a_family ? GT_MOST_FAMILIES : MOST_CANDIDATES;
    bool leader_offloads = true, weighs_cost = s->goal.cheapest || s->goal.budget > 0;
    int played = 0;
    for (gt_heap_node *next;
         json_array_size(list) < most && (next = gt_heap_take(&line, INFINITY));) {
        gt_layout_candidate *c = GT_OWNER(next, gt_layout_candidate, place);
        gt_rental *rental = c->on->rental;
        bool is_best = c->certainty == GT_FITTING && json_array_size(list) == 0;
        if (c->seconds > (is_best ? rental->ceilings_s[c->roughness]
                                  : gt_longest_kept_s(s, rental, c->roughness)) ||
            (gt_handicap(s, c->shape.layout.offload) > 1 && !leader_offloads) ||
            (weighs_cost && rental->listed == MOST_PER_RENTAL))
            continue;
        json_t *family = family_of(&c->shape.layout);
        char kind[120];
        snprintf(kind, sizeof kind, "%s %d", json_string_value(family),
                 asked->one_a_family ? 0 : c->shape.layout.schedule);
        json_decref(family);
        json_int_t size = json_integer_value(json_object_get(sizes, kind));
        if (size == (asked->one_a_family ? 1 : MOST_PER_FAMILY) ||
            (c->certainty == GT_CLOSED_FORM && played++ >= MOST_PLAYED))
            continue;
        if (c->certainty < GT_FITTING) {
            gt_refine(s, c);
            if (c->certainty != GT_RULED_OUT)
                gt_heap_put(&line, &c->place, c->key);
            continue;
        }
        json_t *described = describe(s, c);
        if (!repeats_another(list, described)) {
            leader_offloads = json_array_size(list) > 0 ? leader_offloads : c->shape.layout.offload;
            json_object_set_new(sizes, kind, json_integer(size + 1));
            json_array_append(list, described);
            rental->listed++;
        }
        json_decref(described);
    }
    json_decref(sizes);
    return list;
}
