/* The closed form flatters a candidate's time and memory. Playing its schedule corrects the first,
 * and building its programs the second. */
#include "search/refinement.h"

#include "frameworks/rules.h"
#include "runtime/memory.h"
#include "scenario/parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Stages that are alike keep the even split, unless another is so much faster. */
static const double WORTH_A_LIST = 1.005;
enum { MOST_TIGHTENINGS = 8 + GT_MOST_BARRED };

double gt_open_split(gt_searcher *s, const gt_layout_candidate *c) {
    gt_split *split = &s->split;
    gt_job_shape shape = c->shape;
    bool sharded = gt_spreads_state(&shape.layout);
    if (!gt_build_layers(s, &shape, sharded))
        return INFINITY;
    gt_strategy *strategy = &s->strategy;
    strategy->accumulate = c->micro_batches;
    split->layout = shape.layout;
    split->costing =
        gt_costing_of(&s->costs, &s->models[!sharded], &split->layout, strategy, c->on->places);
    split->asked_recomputed = shape.recompute_layers;
    shape.layout.recomputed = split->recomputed;
    split->recomputes_by_stage =
        shape.recompute_layers == GT_OPEN && shape.layout.pp > 1 &&
        gt_launches_shape(s->asked->framework, s->base, &shape, c->micro_batches);
    split->is_cramped = false;
    for (int stage = 0; stage < shape.layout.pp; stage++)
        split->room_bytes[stage] = gt_room_bytes(s, c->on->places[stage].memory_bytes);
    return gt_begin_split(split);
}

bool gt_recomputes_some(const gt_searcher *s) {
    const gt_layout *layout = &s->split.layout;
    bool some = false, all = true;
    for (int stage = 0; stage < layout->pp; stage++) {
        some |= layout->recomputed[stage] > 0;
        all = all && layout->recomputed[stage] >=
                         gt_longest_chunk(layout, (int)s->architecture->layers, stage);
    }
    /* Without any, it may turn out not to fit after all. */
    return !all && (some || s->split.fullness * GT_MEMORY_SLACK * GT_MEMORY_SLACK > 1);
}

bool gt_may_beat_balance(const gt_layout_candidate *c) {
    const gt_layout *layout = &c->shape.layout;
    /* A large fleet has too many deep pipelines to look into each. */
    int most_chunks = c->on->rental->ranks <= GT_FEW_RANKS ? GT_FEW_CHUNKS : GT_FEW_CHUNKS / 2;
    return !c->on->has_like_stages && layout->pp * layout->vpp <= most_chunks &&
           c->micro_batches <= 4 * layout->pp;
}

/* Of two that take the same time, the one with less machinery comes first. */
static double ranked_s(const gt_layout_candidate *c) {
    const gt_layout *layout = &c->shape.layout;
    return c->seconds *
           (1 +
            1e-6 * (double)(layout->zero + layout->vpp + abs(layout->schedule - GT_1F1B) +
                            c->shape.recompute + layout->ep_overlap + c->on->range_count +
                            (c->shape.recompute_modules != 0) + c->shape.loss + layout->offload));
}

void gt_set_estimate(const gt_searcher *s, gt_layout_candidate *c, double seconds) {
    c->seconds = seconds * gt_handicap(s, c->shape.layout.offload);
    c->key = gt_goal_key(&s->goal, gt_standing_times(c->on->rental->per_second, ranked_s(c)));
}

static double played_s(gt_searcher *s) {
    gt_split *split = &s->split;
    return split->fullness <= 1 ? gt_play_step(&s->playback, &split->costing, &split->estimate)
                                : INFINITY;
}

static int64_t *kept_list(gt_searcher *s, const int64_t *list, int64_t count) {
    int64_t *copy = list ? gt_pool_host(&s->fleet.pool, (size_t)count, sizeof *copy) : NULL;
    return copy ? memcpy(copy, list, (size_t)count * sizeof *copy) : NULL;
}

/* Within the rooms of the open split. */
static void find_split(gt_searcher *s, gt_layout_candidate *c) {
    gt_split *split = &s->split;
    gt_split_evenly(split);
    double seconds = played_s(s);
    if (split->layout.pp > 1) {
        gt_split_by_speed(split);
        double uneven_s = played_s(s);
        if (uneven_s <= GT_NEAR_BEST * gt_longest_kept_s(s, c->on->rental, c->roughness) ||
            (gt_may_beat_balance(c) && isfinite(uneven_s)))
            uneven_s = gt_improve_split(split, &s->playback, uneven_s);
        if (uneven_s * (c->on->has_like_stages ? WORTH_A_LIST : 1) < seconds)
            seconds = uneven_s;
        else
            gt_split_evenly(split);
    }
    gt_layout *layout = &c->shape.layout;
    layout->chunk_layers = kept_list(s, split->layout.chunk_layers, layout->pp * layout->vpp);
    layout->recomputed = kept_list(s, split->layout.recomputed, layout->pp);
    gt_set_estimate(s, c, seconds);
    if (isinf(seconds) || (c->shape.recompute_layers == GT_OPEN && !gt_recomputes_some(s)))
        c->certainty = GT_RULED_OUT;
}

gt_job_shape gt_final_shape(const gt_searcher *s, const gt_layout_candidate *c) {
    gt_job_shape shape = c->shape;
    const int64_t *counts = shape.layout.recomputed;
    int64_t most = 0;
    bool is_even = true;
    for (int stage = 0; counts && stage < shape.layout.pp; stage++)
        most = counts[stage] > most ? counts[stage] : most;
    for (int stage = 0; counts && stage < shape.layout.pp; stage++)
        is_even &=
            counts[stage] == most ||
            counts[stage] >= gt_longest_chunk(&shape.layout, (int)s->architecture->layers, stage);
    shape.recompute_layers = is_even ? most : 0;
    shape.layout.recomputed = is_even ? NULL : shape.layout.recomputed;
    if (counts && most == 0)
        shape.recompute = GT_RECOMPUTE_NONE;
    return shape;
}

/* Fills [pp] with the most that a GPU of each stage is short of. False if the host is too small. */
static bool find_shortages(const gt_searcher *s, const gt_scenario *job, double *short_bytes) {
    double share = 1 - s->request->settings.headroom;
    gt_memory_need need;
    if (gt_find_memory_need(job, &need, NULL) != GT_OK)
        return false;
    gt_mesh mesh = gt_mesh_of(&job->layout);
    gt_job_part part = {0};
    short_bytes[need.stage] = need.needed_bytes - share * need.gpu->memory_bytes;
    for (int i = 0; i < GT_LISTED_PARTS && gt_next_part(job, &mesh, &part); i++)
        short_bytes[part.role] =
            fmax(short_bytes[part.role], need.of_parts[i] - share * part.group->gpu.memory_bytes);
    return need.host_bytes <= share * need.host_capacity_bytes;
}

/* Gives whether the candidate's programs can be built at all. Only their sizes count, which are the
 * same on every GPU. */
static bool measure_memory(const gt_searcher *s, const gt_layout_candidate *c,
                           double *short_bytes) {
    gt_scenario arranged = *s->base, job;
    gt_job_shape shape = gt_final_shape(s, c);
    bool exists = gt_select_nodes(&s->base->cluster, c->on->ranges, c->on->range_count,
                                  &arranged.cluster, NULL) == GT_OK;
    arranged.cluster.gpu_kinds = 1;
    for (int g = 0; g < arranged.cluster.group_count; g++)
        arranged.cluster.groups[g].gpu_kind = 0;
    if (exists) {
        exists = gt_reshape(&arranged, &shape, s->request->global_batch, &job, NULL) == GT_OK &&
                 find_shortages(s, &job, short_bytes);
        gt_reshaped_free(&job);
    }
    gt_cluster_free(&arranged.cluster);
    return exists;
}

static bool is_short(const double *short_bytes, int64_t stages) {
    for (int stage = 0; stage < stages; stage++)
        if (short_bytes[stage] > 0)
            return true;
    return false;
}

/* Takes from each stage's room what it is short of. */
static void tighten(gt_searcher *s, const double *short_bytes) {
    gt_split *split = &s->split;
    for (int stage = 0; stage < split->layout.pp; stage++)
        if (short_bytes[stage] > 0)
            split->room_bytes[stage] =
                split->estimate.stages[stage].peak_bytes -
                short_bytes[stage] / (1 + s->base->workload.language.stack.reserved_share);
}

static void make_it_fit(gt_searcher *s, gt_layout_candidate *c) {
    double short_bytes[c->shape.layout.pp];
    gt_open_split(s, c);
    gt_estimate_step(&s->split.costing, &s->split.estimate);
    for (int tries = 0; tries < MOST_TIGHTENINGS && c->certainty == GT_PLAYED; tries++) {
        memset(short_bytes, 0, sizeof short_bytes);
        if (!measure_memory(s, c, short_bytes))
            break;
        if (!is_short(short_bytes, c->shape.layout.pp)) {
            c->certainty = GT_FITTING;
            return;
        }
        if (c->shape.layout.batches)
            break;
        if (!gt_bar_split(&s->split))
            tighten(s, short_bytes);
        find_split(s, c);
        if (c->seconds > gt_longest_kept_s(s, c->on->rental, c->roughness))
            break;
    }
    c->certainty = GT_RULED_OUT;
}

void gt_refine(gt_searcher *s, gt_layout_candidate *c) {
    if (c->certainty == GT_PLAYED) {
        make_it_fit(s, c);
        return;
    }
    c->certainty = GT_PLAYED;
    gt_open_split(s, c);
    find_split(s, c);
}

static int by_key(const void *a, const void *b) {
    const gt_layout_candidate *x = a, *y = b;
    return (x->key > y->key) - (x->key < y->key);
}

void gt_sort_candidates(gt_layout_candidates *list) {
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, by_key);
}

static void note_family(gt_searcher *s, const gt_layout_candidate *c) {
    struct gt_family_best own = {gt_family_of(&c->shape.layout), ranked_s(c)}, *at = s->families;
    while (at < s->families + GT_MOST_FAMILIES - 1 && at->family != own.family)
        at++;
    for (; at > s->families && (at[-1].seconds == 0 || at[-1].seconds > own.seconds); at--)
        *at = at[-1];
    *at = own;
}

/* What the candidate must beat to be the best so far, on any nodes or in its family. */
static double bar_s(const gt_searcher *s, const gt_layout_candidate *c) {
    gt_rental *rental = c->on->rental;
    double longest_s = gt_longest_kept_s(s, rental, c->roughness);
    return fmin(longest_s, s->asked->one_a_family ? gt_family_bar_s(s, &c->shape.layout)
                                                  : gt_best_step_s(s, rental));
}

void gt_keep_trial(gt_searcher *s) {
    gt_sort_candidates(&s->trial);
    for (gt_layout_candidate *c = s->trial.items; c < s->trial.items + s->trial.count; c++) {
        gt_rental *rental = c->on->rental;
        while (c->certainty < GT_FITTING && ranked_s(c) < bar_s(s, c))
            gt_refine(s, c);
        if (c->certainty == GT_FITTING && s->asked->one_a_family && ranked_s(c) < bar_s(s, c))
            note_family(s, c);
        if (c->certainty == GT_FITTING && ranked_s(c) < gt_best_step_s(s, rental)) {
            rental->own_best_s = rental->best_s = ranked_s(c);
            s->has_best = true;
            s->best = gt_standing_times(rental->per_second, rental->best_s);
            rental->best_revision = ++s->best_revision;
        }
        if (c->certainty != GT_RULED_OUT)
            gt_append_candidate(s, &s->kept, *c);
    }
    s->trial.count = 0;
}
