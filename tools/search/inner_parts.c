/* Lists what shapes a layer's operators, and times each such layer once. A layer's exchanges do not
 * depend on the stages or on the sharding, so their quickest kind is chosen here. */
#include "search/inner_parts.h"

#include "base/divisor.h"
#include "base/hash.h"
#include "frameworks/rules.h"
#include "parallel/placement.h"
#include "scenario/layers.h"

#include <math.h>
#include <stdlib.h>

/* Most of what people choose is a power of two. */
int64_t gt_next_divisor(int64_t number, int64_t divisor) {
    if ((number & (number - 1)) == 0)
        return 2 * divisor;
    do
        divisor++;
    while (divisor < number && number % divisor != 0);
    return divisor;
}

void gt_append_candidate(gt_searcher *s, gt_layout_candidates *list, gt_layout_candidate item) {
    if (list->count == list->capacity) {
        gt_layout_candidate *grown =
            realloc(list->items, (2 * list->capacity + 64) * sizeof *grown);
        s->short_of_memory |= !grown;
        if (!grown)
            return;
        list->items = grown;
        list->capacity = 2 * list->capacity + 64;
    }
    list->items[list->count++] = item;
}

double gt_best_step_s(const gt_searcher *s, gt_rental *rental) {
    if (rental->best_revision != s->best_revision) {
        rental->best_s =
            fmin(rental->own_best_s,
                 isinf(s->best.time_s) ? INFINITY
                                       : gt_longest_step_s(&s->goal, rental->per_second, s->best));
        rental->best_revision = s->best_revision;
    }
    return rental->best_s;
}

double gt_longest_kept_s(const gt_searcher *s, gt_rental *rental, gt_roughness roughness) {
    return fmin(s->asked->kept * gt_best_step_s(s, rental), rental->ceilings_s[roughness]);
}

double gt_family_bar_s(const gt_searcher *s, const gt_layout *layout) {
    const struct gt_family_best *own = s->families;
    while (own < s->families + GT_MOST_FAMILIES - 1 &&
           (!layout || own->family != gt_family_of(layout)))
        own++;
    return own->seconds > 0 ? own->seconds : INFINITY;
}

double gt_room_bytes(const gt_searcher *s, double memory_bytes) {
    const gt_software_stack *stack = &s->base->workload.language.stack;
    return GT_MEMORY_SLACK *
           ((1 - s->request->settings.headroom) * memory_bytes - stack->runtime_bytes) /
           (1 + stack->reserved_share);
}

double gt_handicap(const gt_searcher *s, int offload) {
    static const double OFFLOAD_HANDICAP = 1.1;
    return offload && s->fixed->offload == GT_OPEN && !s->base->cluster.groups->states_host_speed
               ? OFFLOAD_HANDICAP
               : 1;
}

uint64_t gt_hash_inner_part(const gt_job_shape *shape) {
    const gt_layout *l = &shape->layout;
    int flags = l->ep_overlap | l->sequence_parallel << 1 | l->tp_overlap << 2 |
                shape->cuda_graphs << 3 | l->cp_kind << 4 | l->dispatcher << 8;
    return gt_combine64(
        gt_combine64(l->tp << 48 | l->cp << 32 | l->ep << 16 | l->expert_tp, shape->batch), flags);
}

static uint64_t hash_layers(const gt_job_shape *shape) {
    return gt_combine64(gt_hash_inner_part(shape),
                        shape->recompute | shape->recompute_modules << 8 |
                            (shape->recompute_layers != 0) << 16 | shape->loss << 20);
}

bool gt_build_layers(gt_searcher *s, const gt_job_shape *shape, bool sharded) {
    const gt_layout *layout = &shape->layout;
    uint64_t hash = hash_layers(shape) +
                    (layout->zero == 3 && s->base->workload.language.stack.gathers_modules);
    if (s->built[!sharded] == hash)
        return true;
    gt_training_setup setup = gt_training_setup_of(&s->base->workload, layout);
    setup.batch = shape->batch;
    setup.recipe = gt_recipe_of_shape(setup.recipe, shape);
    setup.sharded = sharded;
    setup.keeps_some_layers = shape->recompute_layers != 0;
    gt_layered_model *model = &s->models[!sharded];
    int kinds = s->base->cluster.gpu_kinds;
    s->costs.revision++;
    s->built[!sharded] = 0;
    for (int gpu = 0; gpu < kinds; gpu++)
        if (gt_layers_of_transformer(gpu > 0 ? model->gpus[gpu].layers : model, s->transformer,
                                     s->architecture, &setup, &s->gpus[gpu].timer,
                                     layout->tp_overlap && layout->sequence_parallel,
                                     NULL) != GT_OK ||
            gt_layers_add_gpus(model, kinds, true, NULL) != GT_OK)
            return false;
    gt_fit_layers_to_cluster(model, s->base);
    s->built[!sharded] = hash;
    return true;
}

static const gt_known_layer NO_LAYER = {.exists = false, .least_s = INFINITY, .rank_factor = 1};

static gt_known_layer time_layers(gt_searcher *s, const gt_job_shape *shape, bool sharded,
                                  int gpu) {
    if (!gt_build_layers(s, shape, sharded))
        return NO_LAYER;
    const gt_layered_model *model = &s->models[!sharded];
    gt_state_bytes state = gt_layers_weights(model).bytes;
    const gt_layer *head = gt_layer_at(model, model->count - 1),
                   *last = gt_layer_at(model, model->count - 2);
    return (gt_known_layer){
        .exists = true,
        .passing_bytes = fmax(head->saved_bytes + head->passes[GT_PASS_BACKWARD].scratch_bytes,
                              last->saved_bytes + last->passes[GT_PASS_BACKWARD].scratch_bytes),
        .state_bytes = state.master + state.optimizer,
        .whole_state_bytes = state.master + state.optimizer + state.weights + state.whole_gradients,
        .activation_bytes = gt_layers_activation_bytes(model),
        .rank_factor = gt_slowest_rank_factor(s->base, s->base->cluster.ranks),
        .least_s =
            gt_least_micro_batch_s(&s->costs, model, &shape->layout, &s->gpus[gpu].best_place)};
}

gt_known_layer gt_known_layer_on(gt_searcher *s, const gt_job_shape *shape, bool sharded, int gpu) {
    uint64_t key = gt_combine64(hash_layers(shape) + s->gpus[gpu].key,
                                (uint64_t)(2 * gt_ep_domains(&shape->layout) + sharded));
    gt_known_layers *known = s->asked->known;
    int count = known->shapes.count;
    if (count == known->capacity) {
        gt_known_layer *grown = realloc(known->items, (2 * (size_t)count + 64) * sizeof *grown);
        known->items = grown ? grown : known->items;
        known->capacity = grown ? 2 * count + 64 : count;
    }
    int number = count < known->capacity ? gt_number_of(&known->shapes, key) : -1;
    s->short_of_memory |= number < 0;
    if (number == count)
        known->items[number] = time_layers(s, shape, sharded, gpu);
    return number < 0 ? NO_LAYER : known->items[number];
}

gt_known_layer gt_most_recomputed(gt_searcher *s, gt_job_shape shape) {
    shape.recompute_layers = 0;
    return gt_known_layer_on(s, &shape, true, s->quickest_gpu);
}

gt_known_layer gt_least_recomputed(gt_searcher *s, gt_job_shape shape) {
    shape.recompute = shape.recompute_layers != 0 ? GT_RECOMPUTE_NONE : shape.recompute;
    return gt_most_recomputed(s, shape);
}

/* The micro-batches of a step, for each stage of each replica. */
static double turns_of(const gt_searcher *s, const gt_job_shape *shape) {
    return (double)s->request->global_batch / (double)shape->batch *
           (double)(shape->layout.tp * shape->layout.cp) / s->base->cluster.ranks;
}

/* The rates leave out the wait for the slowest of many ranks. */
void gt_step_rates(gt_searcher *s, gt_job_shape shape, double *rates) {
    double passes = turns_of(s, &shape) * s->base->cluster.ranks;
    shape.recompute = shape.recompute_layers != 0 ? GT_RECOMPUTE_NONE : shape.recompute;
    shape.recompute_layers = 0;
    for (int gpu = 0; gpu < s->base->cluster.gpu_kinds; gpu++) {
        gt_known_layer known = gt_known_layer_on(s, &shape, true, gpu);
        rates[gpu] = known.rank_factor / (known.least_s * passes);
    }
}

double gt_least_step_on(const gt_searcher *s, const double *rates, const double *ranks_of_gpu,
                        int ranks) {
    /* That wait lengthens only compute, which is at least this much of a good layout's layers. */
    static const double COMPUTE_SHARE = 0.75;
    double rate = 0;
    for (int gpu = 0; gpu < s->base->cluster.gpu_kinds; gpu++)
        rate += rates[gpu] * ranks_of_gpu[gpu];
    return (1 + COMPUTE_SHARE * (gt_slowest_rank_factor(s->base, ranks) - 1)) / rate;
}

double gt_least_step_s(gt_searcher *s, const gt_job_shape *shape) {
    double rates[s->base->cluster.gpu_kinds];
    gt_step_rates(s, *shape, rates);
    double least_s =
        gt_least_step_on(s, rates, s->fleet.ideal.ranks_of_gpu, s->base->cluster.ranks);
    return s->asked->node_rules ? least_s : least_s / fmin(1, turns_of(s, shape));
}

static bool launches(const gt_searcher *s, const gt_job_shape *shape) {
    return gt_launches_layers(s->asked->framework, s->base, shape);
}

bool gt_suits_tp_overlap(const gt_searcher *s, const gt_layout *layout) {
    if (!layout->sequence_parallel)
        return !layout->tp_overlap;
    return layout->tp_overlap == (s->fixed->tp_overlap == GT_OPEN
                                      ? gt_overlaps_tp(s->asked->framework, s->base, layout)
                                      : s->fixed->tp_overlap);
}

/* A dense model seldom waits for the host, so graphs are not worth their trouble there. */
bool gt_wants_graphs(const gt_searcher *s) {
    return s->fixed->cuda_graphs == GT_OPEN
               ? s->architecture->experts > 0 && s->asked->framework != GT_NO_FRAMEWORK
               : s->fixed->cuda_graphs;
}

/* Sets `*kind`, a field of the shape, to the quickest value up to `last` that can run. */
static bool choose(gt_searcher *s, gt_job_shape *shape, int *kind, int64_t fixed, int last) {
    double least_s = INFINITY;
    int best = 0;
    for (*kind = 0; *kind <= last; ++*kind) {
        gt_place_layout(&shape->layout, &s->base->cluster);
        if ((last > 0 && !gt_allows(fixed, *kind)) || !launches(s, shape) ||
            gt_dispatcher_fault(&shape->layout, &s->base->cluster))
            continue;
        double seconds = gt_least_recomputed(s, *shape).least_s;
        best = seconds < least_s ? *kind : best;
        least_s = fmin(least_s, seconds);
    }
    *kind = best;
    gt_place_layout(&shape->layout, &s->base->cluster);
    return isfinite(least_s);
}

bool gt_choose_exchanges(gt_searcher *s, gt_job_shape *shape) {
    gt_layout *layout = &shape->layout;
    return choose(s, shape, &layout->cp_kind, s->fixed->cp_kind,
                  layout->cp > 1 ? GT_CP_ULYSSES : GT_CP_RING) &&
           choose(s, shape, &layout->dispatcher, s->fixed->dispatcher,
                  layout->ep > 1 ? GT_HYBRIDEP : GT_ALL_TO_ALL);
}

/* Turns on all that may speed the layers up. False if the framework cannot have them at all. */
static bool make_quickest(const gt_searcher *s, gt_job_shape *shape) {
    gt_layout *layout = &shape->layout;
    *shape = gt_with_saving(*shape, s->savings[0]);
    gt_place_layout(layout, &s->base->cluster);
    layout->tp_overlap = layout->sequence_parallel;
    layout->tp_overlap = layout->tp_overlap && gt_suits_tp_overlap(s, layout);
    layout->cp_kind = launches(s, shape) ? GT_CP_RING : GT_CP_ULYSSES;
    if (!launches(s, shape))
        return false;
    layout->ep_overlap = layout->ep > 1 && gt_allows(s->fixed->ep_overlap, true);
    layout->ep_overlap = layout->ep_overlap && launches(s, shape);
    shape->cuda_graphs = gt_wants_graphs(s);
    shape->cuda_graphs = shape->cuda_graphs && launches(s, shape);
    return true;
}

bool gt_may_offload_activations(const gt_searcher *s, gt_job_shape shape) {
    shape.layout.offload = GT_OFFLOAD_ACTIVATIONS;
    return s->offloads & GT_OFFLOAD_ACTIVATIONS && launches(s, &shape);
}

/* Some stage holds about a micro-batch's activations of all the layers, unless there are fewer
 * micro-batches than stages. They grow with the batch, and no overlap changes them. */
bool gt_may_hold_activations(gt_searcher *s, gt_job_shape shape) {
    double batches = (double)shape.batch / (double)s->batches[0] * fmin(1, turns_of(s, &shape));
    shape.batch = s->batches[0];
    shape.cuda_graphs = shape.layout.ep_overlap = shape.layout.tp_overlap = false;
    gt_known_layer layers = gt_most_recomputed(s, shape);
    return layers.activation_bytes * batches / 2 <= s->room_bytes ||
           (gt_may_offload_activations(s, shape) &&
            layers.passing_bytes * batches / 2 <= s->room_bytes &&
            layers.activation_bytes * batches / 2 <= s->room_bytes + s->host_room_bytes);
}

/* From the smallest micro-batch up. */
static void list_batches(gt_searcher *s, gt_job_shape shape) {
    for (const int64_t *batch = s->batches; (shape.batch = *batch) > 0; batch++) {
        if (batch > s->batches &&
            !gt_may_hold_activations(s, gt_with_saving(shape, s->savings[s->saving_count - 1])))
            return;
        gt_append_candidate(
            s, &s->inner, (gt_layout_candidate){.shape = shape, .key = gt_least_step_s(s, &shape)});
        if (turns_of(s, &shape) < 1) /* a larger one would leave ranks idle */
            return;
    }
}

/* An expert is divided as the rest of the model is, or not at all. */
static void list_expert_meshes(gt_searcher *s, gt_layout layout) {
    const gt_fixed_keys *fixed = s->fixed;
    int64_t experts = s->architecture->experts;
    bool has_choice = fixed->expert_tp == GT_OPEN && experts > 0 && layout.sequence_parallel;
    const char *key;
    for (int whole = 0; whole <= has_choice; whole++) {
        layout.expert_tp = whole ? 1 : fixed->expert_tp == GT_OPEN ? 0 : fixed->expert_tp;
        for (layout.ep = 1; layout.ep == 1 || layout.ep <= experts; layout.ep++) {
            gt_job_shape shape = {.layout = layout, .batch = s->batches[0]};
            int64_t least = layout.tp * layout.cp, ranks = gt_block_ranks(&s->base->layout);
            least *= gt_expert_ranks(&layout) / gt_common_divisor(least, gt_expert_ranks(&layout));
            if (!gt_allows(fixed->ep, layout.ep) || experts % layout.ep != 0 ||
                fixed->expert_imbalance > (double)(layout.ep - 1) || least > ranks ||
                gt_layout_finish(&shape.layout, (int)(s->asked->node_rules ? least : ranks), &key,
                                 NULL) != GT_OK ||
                !make_quickest(s, &shape))
                continue;
            if (gt_choose_exchanges(s, &shape))
                list_batches(s, shape);
        }
    }
}

/* With the stack's loss, and then in chunks if some layout of the framework has those. */
static void add_saving(gt_searcher *s, gt_saving saving) {
    gt_job_shape chunked = {.layout = {.tp = 1, .cp = 1, .ep = 1}, .loss = GT_CHUNKED_LOSS};
    saving.loss = s->fixed->loss == GT_OPEN ? GT_STACKS_LOSS : (int)s->fixed->loss;
    s->savings[s->saving_count++] = saving;
    saving.loss = GT_CHUNKED_LOSS;
    if (s->fixed->loss == GT_OPEN && launches(s, &chunked))
        s->savings[s->saving_count++] = saving;
}

static void list_savings(gt_searcher *s) {
    enum { NORM = GT_MODULE_NORM, ACTIVATION = GT_MODULE_ACTIVATION, LATENT = GT_MODULE_LATENT };
    static const gt_saving SAVINGS[] = {{.recompute = GT_RECOMPUTE_NONE},
                                        {.modules = NORM},
                                        {.modules = ACTIVATION},
                                        {.modules = NORM | ACTIVATION},
                                        {.modules = LATENT},
                                        {.modules = NORM | ACTIVATION | LATENT},
                                        {.recompute = GT_RECOMPUTE_SELECTIVE},
                                        {.modules = NORM | GT_MODULE_MLP},
                                        {.recompute = GT_RECOMPUTE_PER_OP},
                                        {.recompute = GT_RECOMPUTE_FULL, .layers = GT_OPEN},
                                        {.recompute = GT_RECOMPUTE_FULL}};
    const gt_fixed_keys *fixed = s->fixed;
    int present = NORM | (s->architecture->experts > 0 ? ACTIVATION : GT_MODULE_MLP) |
                  (s->architecture->mla ? LATENT : 0);
    int stated = fixed->recompute_modules == GT_OPEN ? 0 : (int)fixed->recompute_modules;
    if (fixed->recompute != GT_OPEN) {
        add_saving(s, (gt_saving){.recompute = (int)fixed->recompute,
                                  .modules = stated,
                                  .layers = fixed->recompute_layers});
        return;
    }
    for (const gt_saving *row = SAVINGS; row < SAVINGS + sizeof SAVINGS / sizeof *row; row++) {
        if (row->modules & ~(fixed->recompute_modules == GT_OPEN ? present : 0))
            continue;
        gt_saving saving = *row;
        saving.modules |= stated;
        add_saving(s, saving);
    }
}

void gt_list_inner_parts(gt_searcher *s) {
    const gt_fixed_keys *fixed = s->fixed;
    const gt_layout *base = &s->base->layout;
    int64_t global = s->request->global_batch, count = 0;
    for (int64_t batch = 1; batch <= global && count < GT_MOST_BATCHES;
         batch = gt_next_divisor(global, batch))
        if (gt_allows(fixed->batch, batch))
            s->batches[count++] = batch;
    list_savings(s);
    s->offloads = fixed->offload == GT_OPEN ? GT_OFFLOAD_ALL : (int)fixed->offload;

    int ranks = gt_block_ranks(base);
    bool takes_all = !s->asked->node_rules;
    /* Each rank's share of a sequence should still fill a block of attention. */
    int64_t most_cp = fixed->cp > 0 ? fixed->cp : (s->base->workload.sequence + 127) / 128;
    int64_t widest = s->asked->only_shares ? 1 : s->asked->widest > 0 ? s->asked->widest : ranks;
    gt_layout layout = {.pp = 1,
                        .vpp = 1,
                        .islands = base->islands,
                        .has_outer_steps = base->has_outer_steps,
                        .blocks = base->blocks,
                        .island_of = base->island_of,
                        .exchange_of = base->exchange_of,
                        .schedule = GT_1F1B,
                        .mtp_layers = base->mtp_layers,
                        .expert_imbalance = fixed->expert_imbalance};
    for (layout.tp = 1; layout.tp <= s->architecture->heads; layout.tp++) {
        for (layout.cp = 1;
             gt_allows(fixed->tp, layout.tp) && s->architecture->heads % layout.tp == 0 &&
             layout.cp <= most_cp && layout.tp * layout.cp <= widest;
             layout.cp++) {
            for (int divided = 0; divided <= (layout.tp > 1); divided++) {
                layout.sequence_parallel = divided;
                if (gt_allows(fixed->cp, layout.cp) &&
                    (!takes_all || ranks % (layout.tp * layout.cp) == 0) &&
                    s->base->workload.sequence % layout.cp == 0 &&
                    (layout.tp == 1 || gt_allows(fixed->sequence_parallel, divided)))
                    list_expert_meshes(s, layout);
            }
        }
    }
}
