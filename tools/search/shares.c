/* Samples are dealt a round at a time, each to the class of ranks that is then done soonest. */
#include "search/shares.h"

#include "scenario/savings.h"
#include "search/orders.h"
#include "search/refinement.h"

#include <math.h>

enum { MOST_CLASSES = 32, LARGEST_BATCH = 256 };

/* Ranks with one kind of GPU at one speed. */
typedef struct rank_class {
    int gpu, ranks;
    double slowdown, memory_bytes;
    int batch, larger; /* so many of the ranks have one sample more */
} rank_class;

typedef struct sharing {
    gt_searcher *s;
    const gt_arrangement *on;
    gt_job_shape shape;
    rank_class classes[MOST_CLASSES];
    int class_count;
} sharing;

/* The class of one of the cluster's ranks, which is made if there is room; otherwise NULL. */
static rank_class *class_of(sharing *h, int rank) {
    const gt_node_group *group = gt_group_of_rank(&h->s->base->cluster, rank);
    double slowdown = h->s->fleet.lasting.slowdowns[rank];
    rank_class *own = h->classes;
    while (own < h->classes + h->class_count &&
           (own->gpu != group->gpu_kind || own->slowdown != slowdown))
        own++;
    if (own == h->classes + MOST_CLASSES)
        return NULL;
    if (own == h->classes + h->class_count)
        h->classes[h->class_count++] = (rank_class){
            .gpu = group->gpu_kind, .slowdown = slowdown, .memory_bytes = group->gpu.memory_bytes};
    return own;
}

/* Counts each class's ranks, or with `batches` fills that in. False if there are too many classes.
 */
static bool visit_ranks(sharing *h, int *batches) {
    const gt_cluster *cluster = &h->s->base->cluster;
    for (const gt_node_range *r = h->on->ranges; r < h->on->ranges + h->on->range_count; r++) {
        for (int rank = gt_first_rank_of_node(cluster, r->first);
             rank < cluster->ranks && cluster->node_of[rank] < r->first + r->count; rank++) {
            rank_class *own = class_of(h, rank);
            if (!own)
                return false;
            if (batches)
                *batches++ = own->batch + (own->larger-- > 0);
            else
                own->ranks++;
        }
    }
    return true;
}

/* Of a micro-batch on that class; INFINITY if it would not fit. */
static double seconds_with(sharing *h, const rank_class *own, int batch) {
    const gt_layout *layout = &h->shape.layout;
    h->shape.batch = batch;
    gt_known_layer known = gt_known_layer_on(h->s, &h->shape, layout->zero > 0, own->gpu);
    double sharded_bytes = layout->zero == 0   ? 0
                           : layout->zero == 1 ? known.state_bytes
                                               : known.whole_state_bytes;
    double bytes = known.whole_state_bytes - sharded_bytes * (1 - 1 / (double)layout->dp) +
                   known.activation_bytes;
    return batch <= LARGEST_BATCH &&
                   bytes * GT_MEMORY_SLACK <= gt_room_bytes(h->s, own->memory_bytes)
               ? known.least_s * own->slowdown
               : INFINITY;
}

/* Deals the samples of one micro-batch on every rank. Gives the class that takes longest, or NULL
 * if they do not fit or come out equal. */
static const rank_class *deal(sharing *h, int64_t samples) {
    double next_s[MOST_CLASSES] = {0};
    rank_class *last = NULL, *end = h->classes + h->class_count;
    for (rank_class *own = h->classes; own < end; own++) {
        own->batch = 1;
        own->larger = 0;
        samples -= own->ranks;
        next_s[own - h->classes] = seconds_with(h, own, 2);
    }
    while (samples > 0) {
        last = h->classes;
        for (rank_class *own = h->classes; own < end; own++)
            last = next_s[own - h->classes] < next_s[last - h->classes] ? own : last;
        if (isinf(next_s[last - h->classes]))
            return NULL;
        last->larger = samples < last->ranks ? (int)samples : 0;
        last->batch += samples >= last->ranks;
        samples -= last->ranks;
        next_s[last - h->classes] = seconds_with(h, last, last->batch + 1);
    }
    bool are_equal = true;
    double longest_s = 0;
    for (rank_class *own = h->classes; own < end; own++) {
        double own_s = seconds_with(h, own, own->batch + (own->larger > 0));
        are_equal &= own->larger == 0 && own->batch == h->classes->batch;
        last = own_s > longest_s ? own : last;
        longest_s = fmax(longest_s, own_s);
    }
    return are_equal || isinf(longest_s) ? NULL : last;
}

/* The step is that of equal replicas which are all like the one that takes longest. */
static void try_micro_batches(sharing *h, int64_t micro_batches) {
    gt_searcher *s = h->s;
    gt_layout_candidate c = {.on = h->on,
                             .micro_batches = micro_batches,
                             .certainty = GT_PLAYED,
                             .roughness = GT_SHORT_STEP};
    const char *key;
    const rank_class *slowest = deal(h, s->request->global_batch / micro_batches);
    double longest_s = gt_longest_kept_s(s, h->on->rental, c.roughness);
    if (!slowest || gt_savings_fault(&s->base->workload, &h->shape.layout, micro_batches, &key) ||
        (double)micro_batches * seconds_with(h, slowest, slowest->batch + (slowest->larger > 0)) >
            GT_MEMORY_SLACK * longest_s)
        return;
    gt_arrangement alike = *h->on;
    gt_stage_place place = *alike.places;
    place.gpu = slowest->gpu;
    place.slowdown = slowest->slowdown;
    gt_name_place(&place);
    alike.places = &place;
    c.shape = h->shape;
    c.on = &alike;
    gt_open_split(s, &c);
    gt_split_evenly(&s->split);
    s->considered++;
    c.on = h->on;
    gt_set_estimate(s, &c, s->split.estimate.seconds);
    int ranks = h->on->rental->ranks;
    int *batches =
        c.seconds <= longest_s ? gt_pool_host(&s->fleet.pool, (size_t)ranks, sizeof(int)) : NULL;
    if (!batches)
        return;
    visit_ranks(h, c.shape.layout.batches = batches);
    for (int rank = 0; rank < ranks; rank++)
        c.shape.batch = batches[rank] > c.shape.batch ? batches[rank] : c.shape.batch;
    gt_append_candidate(s, &s->trial, c);
}

static void try_arrangement(gt_searcher *s, const gt_job_shape *shape, const gt_arrangement *on) {
    sharing h = {.s = s, .on = on, .shape = *shape};
    gt_layout *layout = &h.shape.layout;
    int64_t global = s->request->global_batch, ranks = on->rental->ranks;
    layout->dp = layout->shard = ranks;
    if (!visit_ranks(&h, NULL))
        return;
    for (layout->zero = 0; layout->zero <= 3; layout->zero++) {
        for (int64_t count = 1; gt_allows(s->fixed->zero, layout->zero) &&
                                count * ranks <= global && count <= GT_MAX_MICRO_BATCHES;
             count = gt_next_divisor(global, count))
            if (global / count <= LARGEST_BATCH * ranks)
                try_micro_batches(&h, count);
    }
}

void gt_try_shares(gt_searcher *s) {
    const gt_fixed_keys *fixed = s->fixed;
    const gt_layout_candidate *inner = s->inner.items, *end = inner + s->inner.count;
    while (inner < end &&
           gt_replica_ranks(&inner->shape.layout) * gt_expert_ranks(&inner->shape.layout) > 1)
        inner++;
    if (inner == end || !gt_allows(fixed->pp, 1) || fixed->batch != GT_OPEN ||
        fixed->shard != GT_OPEN || fixed->offload > 0 || s->base->layout.has_outer_steps ||
        s->base->policy_count > 0)
        return;
    double rates[s->base->cluster.gpu_kinds];
    for (const gt_saving *saving = s->savings; saving < s->savings + s->saving_count; saving++) {
        gt_job_shape shape = gt_with_saving(inner->shape, *saving);
        if (saving->layers != 0)
            continue;
        gt_step_rates(s, shape, rates);
        for (gt_selection *each = gt_selections_for(&s->fleet, GT_ONE_STAGE); each;
             each = each->next) {
            /* A batch between those that were timed may be a little quicker than any. */
            if (gt_least_step_on(s, rates, each->ranks_of_gpu, each->rental->ranks) >
                GT_NEAR_BEST * gt_longest_kept_s(s, each->rental, GT_SHORT_STEP))
                continue;
            for (const gt_arrangement *on = gt_arrangements_of(&s->fleet, each); on; on = on->next)
                try_arrangement(s, &shape, on);
            gt_keep_trial(s);
        }
    }
}
