/* A layout has an inner part, which shapes a layer's operators: tp, cp, ep, the micro-batch and the
 * recomputation. Its outer part arranges those layers: nodes, stages, schedule and sharding. An
 * inner part bounds the time of all its layouts from below, so the inner parts are taken from the
 * most promising on, until the bound rules out the rest. */
#include "search/layouts.h"

#include "base/hash.h"
#include "frameworks/rules.h"
#include "parallel/schedule.h"
#include "runtime/memory.h"
#include "scenario/parallel.h"
#include "scenario/savings.h"
#include "search/layout_list.h"
#include "search/orders.h"
#include "search/refinement.h"
#include "search/shares.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_MICRO_BATCHES = 32, MOST_CHUNKS_A_STAGE = 16, MOST_PASSES = 1 << 18 };

/* Of a step. */
static const double NEGLIGIBLE = 0.004;

typedef gt_searcher search;
typedef gt_layout_candidate candidate;

/* For bounds, which leave out the parts of a step that the closed form gets wrong. */
static double longest_kept_s(const search *s) {
    return fmin(gt_longest_kept_s(s, s->fleet.ideal.rental, GT_SHORT_STEP),
                gt_family_bar_s(s, NULL));
}

static double longest_for(const search *s, const candidate *c, gt_rental *rental,
                          gt_roughness roughness) {
    double longest_s = gt_longest_kept_s(s, rental, roughness);
    return s->asked->one_a_family ? fmin(longest_s, gt_family_bar_s(s, &c->shape.layout))
                                  : longest_s;
}

static double longest_bound_s(const search *s, const candidate *c, gt_rental *rental) {
    return longest_for(s, c, rental,
                       c->micro_batches > FEW_MICRO_BATCHES ? GT_LONG_STEP : GT_SHORT_STEP);
}

static bool is_offered(const search *s, gt_job_shape shape, int64_t micro_batches) {
    if (!gt_suits_tp_overlap(s, &shape.layout) ||
        !gt_launches_shape(s->asked->framework, s->base, &shape, micro_batches))
        return false;
    bool lacks_graphs = gt_wants_graphs(s) && !shape.cuda_graphs;
    shape.cuda_graphs = true;
    return !lacks_graphs || !gt_launches_shape(s->asked->framework, s->base, &shape, micro_batches);
}

static uint64_t settled_key(const candidate *c) {
    const gt_layout *layout = &c->shape.layout;
    return gt_combine64(gt_hash_inner_part(&c->shape) + (uintptr_t)c->on,
                        layout->shard << 32 | layout->vpp << 8 | layout->schedule << 2 |
                            layout->zero);
}

static bool saves_nothing_inside(const gt_job_shape *shape) {
    return shape->recompute == GT_RECOMPUTE_NONE && shape->recompute_modules == 0;
}

/* What is known of a layout. Only one that is OFFLOADABLE can gain by more on the host. */
typedef enum verdict { FINISHED, OFFLOADABLE } verdict;

/* Notes how near it comes to fitting. False if the host is too small. */
static bool note_memory(search *s, const gt_arrangement *on) {
    const gt_split *split = &s->split;
    double share = GT_MEMORY_SLACK * (1 - s->request->settings.headroom);
    for (int stage = 0; stage < split->layout.pp; stage++)
        if (split->estimate.stages[stage].host_bytes > share * on->places[stage].host_bytes)
            return false;
    s->least_bytes =
        fmin(s->least_bytes, gt_needed_bytes(&s->base->workload, split->fullness * s->room_bytes));
    return true;
}

/* `*copies_may_help` becomes true unless more copies of the state would fit no better, and could
 * not save enough of the time for its collectives. */
static verdict try_layout(search *s, candidate *c, bool *copies_may_help) {
    const gt_layout *layout = &c->shape.layout;
    gt_split *split = &s->split;
    s->considered++;
    double longest_s = longest_for(s, c, c->on->rental, c->roughness);
    /* What it would take if memory were no concern. */
    double free_s = (double)c->micro_batches * gt_open_split(s, c);
    bool surely_fits = false;
    if (free_s <= longest_s && isfinite(free_s)) {
        (layout->pp > 1 ? gt_split_by_speed : gt_split_evenly)(split);
        if (!note_memory(s, c->on))
            return FINISHED;
        double seconds = split->estimate.seconds, around_s = split->estimate.around_s;
        bool is_open = c->shape.recompute_layers == GT_OPEN;
        if (gt_may_beat_balance(c))
            seconds = fmin(seconds, free_s + around_s);
        free_s = split->is_cramped || is_open ? free_s : seconds;
        surely_fits =
            !split->is_cramped && split->fullness * GT_MEMORY_SLACK * GT_MEMORY_SLACK <= 1;
        *copies_may_help |= split->fullness <= 1 &&
                            (layout->zero > 1 || s->fixed->shard != GT_OPEN ||
                             (seconds - around_s <= longest_s && around_s > NEGLIGIBLE * seconds));
        if (is_open && (seconds > longest_s || !gt_recomputes_some(s)))
            return FINISHED;
        gt_set_estimate(s, c, seconds);
        if (c->seconds <= longest_s && split->fullness <= 1)
            gt_append_candidate(s, &s->trial, *c);
    } else {
        *copies_may_help |= layout->zero > 1;
    }
    if (!layout->offload && saves_nothing_inside(&c->shape) && (surely_fits || free_s > longest_s))
        s->settled[settled_key(c) % GT_SETTLED_LAYOUTS] = settled_key(c);
    return free_s * gt_handicap(s, GT_OFFLOAD_ALL) <= longest_s && !surely_fits ? OFFLOADABLE
                                                                                : FINISHED;
}

/* An optimiser that is a small part of a GPU's memory goes to the host only with the weights, or as
 * a last resort. */
static bool has_idle_offload(search *s, const gt_job_shape *shape) {
    const gt_layout *layout = &shape->layout;
    if (s->fixed->offload != GT_OPEN ||
        (layout->offload & GT_OFFLOAD_STATE) != GT_OFFLOAD_OPTIMIZER)
        return false;
    gt_job_shape inner = *shape;
    inner.layout.zero = inner.layout.offload = 0;
    double parts = (double)(layout->pp * (layout->zero > 0 ? layout->shard : 1));
    return gt_most_recomputed(s, inner).state_bytes / parts < 0.05 * s->capacity_bytes &&
           (s->has_best || shape->recompute != s->savings[s->saving_count - 1].recompute ||
            shape->recompute_layers != 0);
}

/* Such a layout is that without ZeRO over again, where nothing is offloaded. */
static bool shards_for_nothing(const search *s, const gt_layout *layout) {
    return s->fixed->zero == GT_OPEN && layout->zero > 0 && gt_block_ranks(layout) == 1 &&
           !s->base->workload.language.stack.autocast;
}

/* The inner part in hand, on one selection of nodes. */
typedef struct outer_search {
    const gt_job_shape *shape;
    const double *rates; /* from gt_step_rates */
    gt_known_layer most, least;
    unsigned offloads; /* a bit for each set that the framework has with these layers */

    struct promising {
        const gt_arrangement *on;
        double work_s, crossing_s; /* bounds: of its passes, and of one chunk's sends */
        bool is_open;              /* in the loop over copies */
    } orders[GT_MOST_ORDERS];
    int order_count;
} outer_search;

/* Which sets of what the host may hold can run, as far as that has been asked. */
typedef struct offered_sets {
    unsigned asked, offered;
} offered_sets;

static bool offers_set(search *s, const outer_search *o, const candidate *c, offered_sets *sets) {
    const gt_layout *layout = &c->shape.layout;
    unsigned bit = 1u << layout->offload;
    const char *key;
    if (o->offloads & ~sets->asked & bit &&
        !(layout->offload == 0 && shards_for_nothing(s, layout)) &&
        is_offered(s, c->shape, c->micro_batches) && !has_idle_offload(s, &c->shape) &&
        !gt_savings_fault(&s->base->workload, layout, c->micro_batches, &key))
        sets->offered |= bit;
    sets->asked |= bit;
    return sets->offered & bit;
}

/* Tries each set of what the host may hold, but for those that add to one which is finished. Gives
 * whether more copies may help. */
static bool try_offloading(search *s, const outer_search *o, candidate *c, offered_sets *sets) {
    if (s->settled[settled_key(c) % GT_SETTLED_LAYOUTS] == settled_key(c))
        return true;
    bool may_help = false, is_tried = false, finished[GT_OFFLOAD_ALL + 1] = {false};
    for (int set = 0; o->offloads >> set && !finished[0]; set++) {
        for (int bit = 1; bit <= set; bit *= 2)
            finished[set] |= set & bit && finished[set - bit];
        c->shape.layout.offload = set;
        if (finished[set] || !offers_set(s, o, c, sets))
            continue;
        finished[set] = try_layout(s, c, &may_help) == FINISHED;
        is_tried = true;
    }
    return may_help || !is_tried;
}

/* The least bubble, as a share of the stages' work. Among like stages, an uneven split only adds to
 * the sum of both. A slow stage can be given so little that it hardly adds to the bubble. */
static double bubble_share(const candidate *c, const gt_arrangement *on) {
    const gt_layout *layout = &c->shape.layout;
    return gt_schedule_of(layout)->splits_backward
               ? 0
               : (on->has_like_stages ? 0.9 : 0.6) * (double)(layout->pp - 1) /
                     (double)(layout->vpp * c->micro_batches);
}

/* Opens the orders that are not ruled out with this schedule, and gives how many. */
static int open_orders(const search *s, outer_search *o, const candidate *c) {
    double longest_s = longest_bound_s(s, c, o->orders->on->rental);
    int count = 0;
    for (struct promising *each = o->orders; each < o->orders + o->order_count; each++)
        count += each->is_open = each->work_s * (1 + bubble_share(c, each->on)) <= longest_s &&
                                 each->crossing_s * (double)c->shape.layout.vpp <= longest_s;
    return count;
}

static void try_sharding(search *s, outer_search *o, candidate c) {
    gt_layout *layout = &c.shape.layout;
    int64_t data = layout->dp * layout->cp;
    for (layout->zero = 0; layout->zero <= gt_highest_zero(&s->base->workload, layout);
         layout->zero++) {
        layout->offload = 0;
        layout->shard = data;
        if (!gt_allows(s->fixed->zero, layout->zero) || !gt_suits_tp_overlap(s, layout))
            continue;
        int open = open_orders(s, o, &c);
        for (int64_t copies = 1;
             open > 0 && (copies == 1 || (layout->zero > 0 && copies < data && !layout->island_of));
             copies = gt_next_divisor(data, copies)) {
            offered_sets sets = {0};
            layout->shard = data / copies;
            if (!gt_shards_nest(layout) ||
                !gt_allows(s->fixed->shard, layout->zero > 0 ? layout->shard : 0))
                continue;
            for (struct promising *each = o->orders; each < o->orders + o->order_count; each++) {
                c.on = each->on;
                if (each->is_open && !(each->is_open = try_offloading(s, o, &c, &sets)))
                    open--;
            }
            if (copies == 1 && sets.offered == 0 && sets.asked != 0)
                break; /* no framework has only hybrid sharding */
        }
    }
}

static void try_schedules(search *s, outer_search *o, candidate c) {
    gt_layout *layout = &c.shape.layout;
    const gt_fixed_keys *fixed = s->fixed;
    bool piped = layout->pp > 1;
    for (int schedule = 0; schedule < GT_SCHEDULE_COUNT; schedule++) {
        const gt_schedule *row = &gt_schedules[schedule];
        /* All forward passes first take as long as 1f1b, and more memory. DualPipe is no better
         * than DualPipeV on half of its stages. */
        if (piped ? !gt_allows(fixed->schedule, schedule) ||
                        ((row->all_forward || row->mirrored) && fixed->schedule == GT_OPEN)
                  : schedule != GT_1F1B)
            continue;
        layout->schedule = schedule;
        c.roughness = c.micro_batches > FEW_MICRO_BATCHES ? GT_LONG_STEP
                      : row->splits_backward              ? GT_SHORT_SPLIT_STEP
                                                          : GT_SHORT_STEP;
        const char *key;
        if ((layout->ep_overlap && !gt_can_pair(row)) ||
            (row->mirrored &&
             gt_layout_finish(layout, gt_block_ranks(layout), &key, NULL) != GT_OK))
            continue;
        int64_t least = row->chunks > 0 ? row->chunks : 2;
        int64_t most = row->chunks > 0 ? least : fixed->vpp > 0 ? fixed->vpp : MOST_CHUNKS_A_STAGE;
        for (layout->vpp = least; layout->vpp <= most; layout->vpp++) {
            int64_t chunks = layout->pp * layout->vpp;
            if ((!piped || gt_allows(fixed->vpp, layout->vpp)) &&
                chunks <= s->architecture->layers + 2 && chunks <= GT_MAX_CHUNKS &&
                chunks * c.micro_batches <= MOST_PASSES && open_orders(s, o, &c) > 0)
                try_sharding(s, o, c);
        }
    }
}

/* Some stage holds its part of the optimiser's state, and under any schedule the stages hold half a
 * micro-batch for each of them, on average. If that is too much, this gives what recomputing enough
 * layers would multiply the work by, or INFINITY if that is no way out. `most` and `least` are
 * without and with recomputation. */
static double least_slowdown(search *s, const candidate *c, gt_known_layer most,
                             gt_known_layer least) {
    const gt_job_shape *shape = &c->shape;
    const gt_layout *layout = &shape->layout;
    double stages = (double)layout->pp;
    double held = fmin((double)c->micro_batches, stages + 1) / 2 / stages;
    double state_bytes = most.state_bytes * (double)layout->tp / gt_block_ranks(layout);
    state_bytes =
        s->offloads & GT_OFFLOAD_OPTIMIZER && state_bytes <= s->host_room_bytes ? 0 : state_bytes;
    double room_bytes = (s->room_bytes - state_bytes) / held;
    if (s->considered == 0 || most.activation_bytes <= room_bytes)
        return 1;
    s->least_bytes =
        fmin(s->least_bytes,
             gt_needed_bytes(&s->base->workload, state_bytes + held * least.activation_bytes));
    /* The copies of a layer's activations go beside its passes at best. */
    double copying_s = 2 * (least.activation_bytes - least.passing_bytes) / layout->host_link_rate;
    double offloading = gt_may_offload_activations(s, *shape)
                            ? gt_handicap(s, GT_OFFLOAD_ALL) * fmax(1, copying_s / most.least_s)
                            : INFINITY;
    if (least.activation_bytes > room_bytes)
        return offloading;
    double share =
        (most.activation_bytes - room_bytes) / (most.activation_bytes - least.activation_bytes);
    return fmin(offloading, 1 + share * (least.least_s / most.least_s - 1));
}

/* Bounds what goes between racks or sites in a step: each micro-batch's activations to the next
 * stage, or the gradients of stages that lie in several. */
static double crossing_s(const search *s, const candidate *c, double *gradients_s) {
    const gt_layout *layout = &c->shape.layout;
    double bytes = 2 *
                   (double)(c->micro_batches * c->shape.batch * s->base->workload.sequence *
                            s->architecture->hidden) /
                   (double)(layout->tp * layout->cp);
    double least_rate = INFINITY, most_rate = 0;
    for (int stage = 0; stage < layout->pp; stage++) {
        const gt_stage_place *place = &c->on->places[stage];
        least_rate = stage + 1 < layout->pp ? fmin(least_rate, place->next_zone_rate) : least_rate;
        most_rate = fmax(most_rate, place->zone_rate);
    }
    *gradients_s =
        2 * (double)s->base->workload.profile.parameters / (double)layout->pp / most_rate;
    return bytes / least_rate;
}

/* Whole layers rarely balance. Without regard to memory, this bounds every schedule and sharding.
 */
static double imbalance_of(search *s, candidate c, gt_arrangement *on, double least_s) {
    static const double BETWEEN_SAVINGS = 0.995;
    uint64_t key = gt_hash_inner_part(&c.shape);
    if (on->imbalance_of == key)
        return on->imbalance * BETWEEN_SAVINGS;
    c.shape.layout.zero = 1;
    gt_open_split(s, &c);
    on->imbalance_of = key;
    return on->imbalance = (double)c.micro_batches * gt_least_period_s(&s->split) / least_s;
}

static void list_promising(search *s, outer_search *o, candidate c, gt_selection *selection) {
    double slowdown = least_slowdown(s, &c, o->most, o->least), gradients_s,
           longest_s = longest_bound_s(s, &c, selection->rental);
    o->order_count = 0;
    for (gt_arrangement *on = isinf(slowdown) ? NULL : gt_arrangements_of(&s->fleet, selection); on;
         on = on->next) {
        double least_s = gt_least_step_on(s, o->rates, on->ranks_of_gpu, selection->rental->ranks);
        c.on = on;
        if (least_s * slowdown > longest_s)
            continue;
        struct promising own = {.on = on, .crossing_s = crossing_s(s, &c, &gradients_s)};
        if (fmax(own.crossing_s, gradients_s) > longest_s)
            continue;
        own.work_s =
            least_s * fmax(slowdown, selection->stages > 1 ? imbalance_of(s, c, on, least_s) : 1);
        if (own.work_s <= longest_s)
            o->orders[o->order_count++] = own;
    }
}

static void try_selection(search *s, outer_search *o, gt_selection *selection,
                          int64_t micro_batches) {
    gt_rental *rental = selection->rental;
    double least_s = gt_least_step_on(s, o->rates, selection->ranks_of_gpu, rental->ranks);
    if (!gt_allows(s->fixed->pp, selection->stages) ||
        least_s > gt_longest_kept_s(s, rental, GT_SHORT_STEP))
        return;
    candidate c = {.shape = *o->shape, .micro_batches = micro_batches};
    const char *key;
    c.shape.layout.pp = selection->stages;
    c.shape.layout.shard = 0;
    if (least_s > longest_bound_s(s, &c, rental) ||
        gt_layout_finish(&c.shape.layout, selection->stages * selection->stage_ranks, &key, NULL) !=
            GT_OK)
        return;
    list_promising(s, o, c, selection);
    if (o->order_count > 0)
        try_schedules(s, o, c);
    gt_keep_trial(s);
}

/* From the widest stages down. */
static void try_outer_parts(search *s, const gt_job_shape *shape) {
    double rates[s->base->cluster.gpu_kinds];
    outer_search o = {.shape = shape,
                      .rates = rates,
                      .most = gt_least_recomputed(s, *shape),
                      .least = gt_most_recomputed(s, *shape)};
    gt_job_shape offloading = *shape;
    for (int *set = &offloading.layout.offload; *set <= GT_OFFLOAD_ALL; ++*set)
        o.offloads |= (unsigned)(gt_allows(s->fixed->offload, *set) &&
                                 gt_launches_layers(s->asked->framework, s->base, &offloading))
                      << *set;
    gt_step_rates(s, *shape, rates);
    int64_t each = shape->batch * gt_block_count(&s->base->layout),
            turns = s->request->global_batch / each;
    for (int64_t micro_batches = 1; s->request->global_batch % each == 0 &&
                                    micro_batches <= turns && micro_batches <= GT_MAX_MICRO_BATCHES;
         micro_batches = gt_next_divisor(turns, micro_batches)) {
        int64_t stage_ranks = turns / micro_batches * shape->layout.tp * shape->layout.cp;
        for (gt_selection *selection = stage_ranks <= gt_block_ranks(&s->base->layout)
                                           ? gt_selections_for(&s->fleet, (int)stage_ranks)
                                           : NULL;
             selection; selection = selection->next)
            try_selection(s, &o, selection, micro_batches);
    }
}

/* Chunks are not worth their trouble where a rank's logits are a small part of its memory. */
static bool has_idle_chunks(const search *s, const gt_job_shape *shape) {
    const gt_software_stack *stack = &s->base->workload.language.stack;
    double logits = (double)(shape->batch * s->base->workload.sequence * s->architecture->vocab) /
                    (double)(shape->layout.cp * (stack->parallel_loss ? shape->layout.tp : 1));
    return s->fixed->loss == GT_OPEN && shape->loss == GT_CHUNKED_LOSS &&
           logits * (stack->loss == GT_LOSS_FUSED ? 4 : 12) < 0.02 * s->capacity_bytes;
}

static void try_savings(search *s, gt_job_shape quickest) {
    gt_layout sharded = quickest.layout;
    sharded.zero = 3;
    if (!gt_suits_tp_overlap(s, &quickest.layout) && !gt_suits_tp_overlap(s, &sharded))
        return;
    double least_s = gt_least_step_s(s, &quickest);
    for (int i = 0; i < s->saving_count && least_s <= longest_kept_s(s); i++) {
        gt_job_shape shape = gt_with_saving(quickest, s->savings[i]);
        if (!gt_launches_layers(s->asked->framework, s->base, &shape) ||
            has_idle_chunks(s, &shape) ||
            (shape.batch > s->batches[0] && !gt_may_hold_activations(s, shape)))
            continue;
        if (gt_least_step_s(s, &shape) <= longest_kept_s(s))
            try_outer_parts(s, &shape);
    }
}

/* Some outer parts rule out an overlap, or graphs, so an inner part is tried without each too. */
static void try_inner_part(search *s, const gt_job_shape *quickest) {
    const gt_layout *all = &quickest->layout;
    for (int ep_overlap = all->ep_overlap; ep_overlap >= 0; ep_overlap--) {
        gt_job_shape shape = *quickest;
        shape.layout.ep_overlap = ep_overlap;
        if ((all->ep > 1 && !gt_allows(s->fixed->ep_overlap, ep_overlap)) ||
            !gt_choose_exchanges(s, &shape) || gt_least_step_s(s, &shape) > longest_kept_s(s))
            continue;
        for (int tp_overlap = all->tp_overlap; tp_overlap >= 0; tp_overlap--) {
            for (int graphs = quickest->cuda_graphs; graphs >= 0; graphs--) {
                shape.layout.tp_overlap = tp_overlap;
                shape.cuda_graphs = graphs;
                if (gt_allows(s->fixed->cuda_graphs, graphs))
                    try_savings(s, shape);
            }
        }
    }
}

/* What stays on each GPU even if the state is divided evenly, and the host is filled. */
static double least_state_bytes(const search *s) {
    gt_state_bytes state = gt_layers_weights(&s->base->workload.model).bytes;
    bool has_gradients = !s->base->workload.language.recipe.optimizer_in_backward;
    double bytes =
        fmax(state.weights, state.master) + state.optimizer + has_gradients * state.gradients;
    return bytes / gt_block_ranks(&s->base->layout) - (s->fixed->offload ? s->host_room_bytes : 0);
}

static gt_status list_gpus(search *s, gt_error *error) {
    const gt_cluster *cluster = &s->base->cluster;
    s->gpus = gt_pool_host(&s->fleet.pool, (size_t)cluster->gpu_kinds, sizeof *s->gpus);
    GT_TRY(gt_pool_check(&s->fleet.pool, error));
    double least_pace = INFINITY, largest_bytes = 0;
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        struct gt_gpu_in_search *own = &s->gpus[g->gpu_kind];
        largest_bytes = fmax(largest_bytes, g->gpu.memory_bytes);
        s->host_room_bytes = fmax(s->host_room_bytes, (1 - s->request->settings.headroom) *
                                                          g->host_memory_bytes / (double)g->gpus);
        if (own->key)
            continue;
        GT_TRY(gt_timer_init(&own->timer, &g->gpu, &s->base->workload.language.stack, error));
        own->best_place = gt_best_place(&s->fleet.lasting, g->gpu_kind);
        const double links[] = {own->best_place.nic_rate, own->best_place.gpu_link_rate,
                                s->base->layout.nic_rate, cluster->network.transport_kind};
        own->key =
            gt_hash_bytes(gt_hash_bytes(1, g->gpu.name, strlen(g->gpu.name)), links, sizeof links);
        s->quickest_gpu = g->pace * g->speed < least_pace ? g->gpu_kind : s->quickest_gpu;
        least_pace = fmin(least_pace, g->pace * g->speed);
    }
    s->capacity_bytes = (1 - s->request->settings.headroom) * largest_bytes;
    s->room_bytes = gt_room_bytes(s, largest_bytes);
    return GT_OK;
}

static void try_inner_parts(search *s) {
    for (const candidate *c = s->inner.items;
         !s->asked->only_shares && c < s->inner.items + s->inner.count &&
         c->key <= longest_kept_s(s);
         c++)
        try_inner_part(s, &c->shape);
    if (s->asked->framework == GT_NO_FRAMEWORK)
        gt_try_shares(s);
}

static gt_status run(search *s, gt_error *error) {
    GT_TRY(gt_fleet_init(&s->fleet, s->asked, error));
    GT_TRY(list_gpus(s, error));
    GT_TRY(gt_transformer_create(&s->transformer, error));
    if (least_state_bytes(s) > s->room_bytes) {
        s->least_bytes = gt_needed_bytes(&s->base->workload, least_state_bytes(s));
        s->considered = 1;
        return GT_OK;
    }
    gt_list_inner_parts(s);
    gt_sort_candidates(&s->inner);
    /* Until there is a best, nothing is ruled out. So a search for the best alone first hopes for
     * one near the bound, and lowers its hopes only if there is none. */
    static const double HOPES[] = {1.1, 1.2, 1.35, 1.6, INFINITY};
    for (size_t i = 0; s->inner.count > 0 && !s->has_best && i < sizeof HOPES / sizeof *HOPES;
         i++) {
        if (s->asked->kept > 1 && isfinite(HOPES[i]))
            continue;
        s->best =
            gt_standing_times(s->fleet.ideal.rental->per_second, HOPES[i] * s->inner.items->key);
        s->best_revision++;
        s->kept.count = 0;
        memset(s->settled, 0, sizeof s->settled);
        try_inner_parts(s);
    }
    return GT_OK;
}

static json_int_t widest_near_best(const search *s) {
    json_int_t widest = 0;
    for (const candidate *c = s->inner.items;
         c < s->inner.items + s->inner.count &&
         c->key <= GT_NEAR_BEST * gt_best_step_s(s, s->fleet.ideal.rental);
         c++) {
        json_int_t ranks = c->shape.layout.tp * c->shape.layout.cp;
        widest = ranks > widest ? ranks : widest;
    }
    return widest;
}

static gt_status report(search *s, json_t **found, gt_error *error) {
    json_t *candidates = gt_list_candidates(s);
    if (s->short_of_memory || s->fleet.pool.status != GT_OK) {
        json_decref(candidates);
        return GT_FAIL_MEMORY(error);
    }
    *found = json_pack("{sI so* so sf so* sf}", "widest", widest_near_best(s), "least_gpu_s",
                       s->inner.count > 0 ? json_real(s->inner.items->key * s->base->cluster.ranks)
                                          : NULL,
                       "candidates", candidates, "considered", s->considered, "least_bytes",
                       isinf(s->least_bytes) ? NULL : json_real(s->least_bytes), "capacity_bytes",
                       s->capacity_bytes);
    return GT_OK;
}

gt_status gt_search_layouts(const gt_layout_search *asked, json_t **found, gt_error *error) {
    const gt_scenario *base = asked->base;
    search *s = calloc(1, sizeof *s);
    if (!s)
        return GT_FAIL_MEMORY(error);
    s->asked = asked;
    s->request = asked->request;
    s->fixed = &asked->request->fixed;
    s->base = base;
    s->architecture = &base->workload.language.architecture;
    s->strategy = base->strategy;
    s->costs.cluster = &base->cluster;
    s->goal = asked->node_rules ? gt_goal_of(&asked->request->settings) : (gt_goal){0};
    s->least_bytes = INFINITY;
    gt_status status = run(s, error);
    if (status == GT_OK)
        status = report(s, found, error);
    gt_transformer_destroy(s->transformer);
    gt_layers_free(&s->models[0]);
    gt_layers_free(&s->models[1]);
    gt_playback_free(&s->playback);
    gt_fleet_free(&s->fleet);
    free(s->inner.items);
    free(s->trial.items);
    free(s->kept.items);
    free(s);
    return status;
}
