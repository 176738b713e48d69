/* Layers are dealt one at a time, each to the stage that is then done soonest. */
#include "search/split.h"

#include "base/hash.h"

#include <math.h>

/* Of one improvement: the passes that it may play. */
static const double MOST_PASSES = 150000;

typedef struct gt_stage_load load;

_Static_assert(GT_LAYER_KINDS <= 32, "gt_split.kinds has a bit for each");

static int layers_of(const gt_split *split) {
    return split->costing.model->count - 2;
}

static double bytes_of(const gt_split *split, const gt_layer_cost *cost, double held) {
    return cost->state_bytes +
           (split->layout.offload & GT_OFFLOAD_ACTIVATIONS ? 0 : held * cost->saved_bytes);
}

/* The update comes once a step. */
static double seconds_of(const gt_split *split, const gt_layer_cost *cost) {
    return gt_work_s(cost) - cost->hidden_s + cost->update_s / split->costing.micro_batches;
}

static load load_of(const gt_split *split, int stage) {
    const gt_costing *c = &split->costing;
    const double *shares = split->shares;
    int chunks = (int)(c->layout->pp * c->layout->vpp);
    bool is_last = stage == gt_stage_of_chunk(c->layout, chunks - 1);
    double held = gt_held_micro_batches(c, stage), passing_bytes = 0;
    load own = {.fixed_s =
                    (c->model->pass_idle_s[0] + c->model->pass_idle_s[1]) * (double)c->layout->vpp,
                .least = (int)fmax(0, (double)c->layout->vpp - (stage == 0) - is_last)};
    for (unsigned kinds = split->kinds; kinds; kinds &= kinds - 1) {
        int kind = __builtin_ctz(kinds);
        const gt_layer_cost *cost = gt_cost_of_layer(c, stage, kind);
        double seconds = seconds_of(split, cost), bytes = bytes_of(split, cost, held);
        if (split->asked_recomputed != 0)
            cost = gt_cost_of_layer(c, stage, kind + GT_KEPT);
        own.layer_s += shares[kind] * seconds_of(split, cost);
        own.layer_bytes += shares[kind] * bytes_of(split, cost, held);
        own.recomputing_s += shares[kind] * (seconds - seconds_of(split, cost));
        own.spared_bytes += shares[kind] * (bytes_of(split, cost, held) - bytes);
        passing_bytes = fmax(passing_bytes, cost->passing_bytes);
    }
    for (int end = 0; end < 2; end++) {
        if (end ? !is_last : stage > 0)
            continue;
        const gt_layer_cost *cost =
            gt_cost_of_layer(c, stage, end ? GT_HEAD_BLOCK : GT_EMBEDDING_BLOCK);
        own.fixed_s += seconds_of(split, cost);
        own.fixed_bytes += bytes_of(split, cost, held);
        passing_bytes = fmax(passing_bytes, end ? cost->passing_bytes : 0);
    }
    own.fixed_bytes += passing_bytes;
    return own;
}

double gt_begin_split(gt_split *split) {
    double places = layers_of(split), speed = 0, least_s = 0;
    for (int layer = split->kinds ? 0 : layers_of(split); layer > 0; layer--) {
        split->shares[split->costing.model->kind_of[layer]] += 1 / places;
        split->kinds |= 1u << split->costing.model->kind_of[layer];
    }
    for (int stage = 0; stage < split->layout.pp; stage++) {
        const load *own = &split->loads[stage];
        split->loads[stage] = load_of(split, stage);
        places += own->fixed_s / own->layer_s;
        speed += 1 / own->layer_s;
        least_s = fmax(least_s, own->fixed_s + own->least * own->layer_s);
    }
    split->barred_count = 0;
    split->even_s = places / speed;
    return fmax(least_s, split->even_s);
}

int64_t gt_longest_chunk(const gt_layout *layout, int layers, int stage) {
    int longest = 0;
    for (int chunk = 0; chunk < layout->pp * layout->vpp; chunk++)
        if (gt_stage_of_chunk(layout, chunk) == stage)
            longest = (int)fmax(longest, gt_layers_of_chunk(layout, layers, true, chunk));
    return longest;
}

static void estimate(gt_split *split) {
    gt_estimate_step(&split->costing, &split->estimate);
    split->fullness = 0;
    for (int stage = 0; stage < split->layout.pp; stage++)
        split->fullness = fmax(split->fullness, split->estimate.stages[stage].peak_bytes /
                                                    fmax(1, split->room_bytes[stage]));
}

/* Raises the count of each stage that is too full. False if none could rise. */
static bool recompute_more(gt_split *split) {
    int stages = (int)split->layout.pp;
    int64_t most = 0;
    bool has_risen = false;
    for (int stage = 0; stage < stages; stage++) {
        double over_bytes = split->estimate.stages[stage].peak_bytes - split->room_bytes[stage],
               each_bytes = split->loads[stage].spared_bytes * (double)split->layout.vpp;
        int64_t *count = &split->recomputed[stage],
                all =
                    over_bytes > 0 ? gt_longest_chunk(&split->layout, layers_of(split), stage) : 0;
        if (*count < all && each_bytes > 0) {
            *count = (int64_t)fmin((double)all, (double)*count + ceil(over_bytes / each_bytes));
            has_risen = true;
        }
        most = *count > most ? *count : most;
    }
    for (int stage = 0; !split->recomputes_by_stage && stage < stages; stage++)
        split->recomputed[stage] = most;
    return has_risen;
}

static void choose_recomputed(gt_split *split) {
    split->layout.recomputed = split->asked_recomputed != 0 ? split->recomputed : NULL;
    for (int stage = 0; stage < split->layout.pp; stage++)
        split->recomputed[stage] = split->asked_recomputed > 0 ? split->asked_recomputed : 0;
    do
        estimate(split);
    while (split->asked_recomputed < 0 && split->fullness > 1 && recompute_more(split));
}

void gt_split_evenly(gt_split *split) {
    split->layout.chunk_layers = NULL;
    choose_recomputed(split);
}

/* What the stage would take with so many layers. One that does not fit takes far longer, the more
 * so the fuller it is. */
static double seconds_with(const gt_split *split, int stage, int count) {
    static const double TOO_FULL_S = 1e12;
    const load *own = &split->loads[stage];
    double room_bytes = split->room_bytes[stage] > 1 ? split->room_bytes[stage] : 1,
           bytes = own->fixed_bytes + count * own->layer_bytes;
    double recomputed = (double)(split->asked_recomputed * split->layout.vpp);
    if (recomputed < 0)
        recomputed = bytes > room_bytes ? ceil((bytes - room_bytes) / own->spared_bytes) : 0;
    recomputed = recomputed < count ? recomputed : count;
    bytes -= recomputed * own->spared_bytes;
    return bytes > room_bytes ? TOO_FULL_S * bytes / room_bytes
                              : own->fixed_s + own->waiting_s + count * own->layer_s +
                                    recomputed * own->recomputing_s;
}

/* Each layer goes to the stage's chunk that has least to do, or of equals to the latest. */
static void fill_chunks(gt_split *split, int stage) {
    const gt_layout *layout = &split->layout;
    int chunks = (int)(layout->pp * layout->vpp), count = (int)layout->vpp, own[count];
    double fixed[count]; /* the embedding's and the head's time, in layers */
    const load *work = &split->loads[stage];
    for (int i = 0; i < count; i++) {
        own[i] = i == 1 && gt_schedule_of(layout)->turns_back ? chunks - 1 - stage
                                                              : stage + i * (int)layout->pp;
        bool is_end = own[i] == 0 || own[i] == chunks - 1;
        split->chunk_layers[own[i]] = !is_end;
        fixed[i] =
            !is_end || count == 1
                ? 0
                : seconds_of(split, gt_cost_of_layer(&split->costing, stage,
                                                     own[i] ? GT_HEAD_BLOCK : GT_EMBEDDING_BLOCK)) /
                      work->layer_s;
    }
    int left = work->count - work->least;
    if (stage > 0 && stage < layout->pp - 1) { /* nothing sets its chunks apart */
        for (int i = 0; i < count; i++)
            split->chunk_layers[own[i]] += (left + i) / count;
        return;
    }
    for (; left > 0; left--) {
        int least = 0;
        for (int i = 1; i < count; i++)
            if ((double)split->chunk_layers[own[i]] + fixed[i] <=
                (double)split->chunk_layers[own[least]] + fixed[least])
                least = i;
        split->chunk_layers[own[least]]++;
    }
}

/* Fills [pp] with what each stage would take with one layer more. Gives the last that was dealt. */
static double deal_layers(gt_split *split, double *next_s) {
    int stages = (int)split->layout.pp, left = layers_of(split);
    double longest_s = 0;
    /* The layers that a stage has time for in a perfect balance would come to it anyway. */
    for (double share = 1; share >= 0 && (share == 1 || left < 0); share--) {
        left = layers_of(split);
        longest_s = share * split->even_s;
        for (int stage = 0; stage < stages; stage++) {
            load *own = &split->loads[stage];
            double timely = (longest_s - own->fixed_s - own->waiting_s) / own->layer_s,
                   fitting = (split->room_bytes[stage] - own->fixed_bytes) / own->layer_bytes,
                   count = split->asked_recomputed > 0 ? 0
                           : timely < fitting          ? timely
                                                       : fitting;
            left -= own->count = count > own->least ? (int)count : own->least;
            next_s[stage] = seconds_with(split, stage, own->count + 1);
        }
    }
    for (; left > 0; left--) {
        int soonest = 0;
        for (int stage = 1; stage < stages; stage++)
            soonest = next_s[stage] < next_s[soonest] ? stage : soonest;
        longest_s = next_s[soonest];
        next_s[soonest] = seconds_with(split, soonest, ++split->loads[soonest].count + 1);
    }
    return longest_s;
}

double gt_least_period_s(gt_split *split) {
    double next_s[split->layout.pp];
    for (int stage = 0; stage < split->layout.pp; stage++)
        split->room_bytes[stage] = INFINITY;
    return deal_layers(split, next_s);
}

/* The stages at both ends of a slow link have that much less time for layers. */
static void charge_links(gt_split *split) {
    int stages = (int)split->layout.pp;
    double before_s = gt_handover_s(&split->costing, stages - 1), least_s = INFINITY;
    for (int stage = 0; stage < stages; stage++) {
        double after_s = gt_handover_s(&split->costing, stage);
        split->loads[stage].waiting_s = (double)split->layout.vpp * fmax(before_s, after_s);
        least_s = fmin(least_s, split->loads[stage].waiting_s);
        before_s = after_s;
    }
    for (int stage = 0; stage < stages; stage++)
        split->loads[stage].waiting_s -= least_s;
}

void gt_split_by_speed(gt_split *split) {
    int stages = (int)split->layout.pp;
    if (gt_waits_for_handovers(&split->costing))
        charge_links(split);
    double next_s[stages], longest_s = deal_layers(split, next_s);
    split->is_cramped = false;
    for (int stage = 0; stage < stages; stage++) {
        const load *own = &split->loads[stage];
        split->is_cramped |=
            own->fixed_s + own->waiting_s + (own->count + 1) * own->layer_s < longest_s &&
            next_s[stage] > longest_s &&
            own->fixed_bytes + (own->count + 1) * own->layer_bytes > split->room_bytes[stage];
        fill_chunks(split, stage);
    }
    split->layout.chunk_layers = split->chunk_layers;
    choose_recomputed(split);
}

/* `from` and `to` are chunks if there are few, and otherwise stages. False if it has none to give.
 */
static bool move_layer(gt_split *split, int from, int to) {
    int chunks = (int)(split->layout.pp * split->layout.vpp);
    if (chunks <= GT_FEW_CHUNKS ? split->chunk_layers[from] <= (from > 0 && from < chunks - 1)
                                : split->loads[from].count == split->loads[from].least)
        return false;
    if (chunks <= GT_FEW_CHUNKS) {
        split->chunk_layers[from]--;
        split->chunk_layers[to]++;
        return true;
    }
    split->loads[from].count--;
    split->loads[to].count++;
    fill_chunks(split, from);
    fill_chunks(split, to);
    return true;
}

static uint64_t hash_of(const gt_layout *layout) {
    return gt_hash_bytes(1, layout->chunk_layers,
                         (size_t)(layout->pp * layout->vpp) * sizeof(int64_t));
}

static bool is_barred(const gt_split *split) {
    for (int i = 0; i < split->barred_count; i++)
        if (split->barred[i] == hash_of(&split->layout))
            return true;
    return false;
}

bool gt_bar_split(gt_split *split) {
    const gt_layout *layout = &split->layout;
    if (!layout->chunk_layers || layout->vpp == 1 || layout->pp * layout->vpp > GT_FEW_CHUNKS ||
        split->asked_recomputed < 0 || split->barred_count == GT_MOST_BARRED || is_barred(split))
        return false;
    split->barred[split->barred_count++] = hash_of(layout);
    return true;
}

double gt_improve_split(gt_split *split, gt_playback *playback, double played_s) {
    int chunks = (int)(split->layout.pp * split->layout.vpp),
        places = chunks <= GT_FEW_CHUNKS ? chunks : (int)split->layout.pp, moves = places * places;
    double limit = playback->passes + MOST_PASSES;
    for (int move = 0, since = 0; since < moves && playback->passes < limit; since++) {
        int from = move / places, to = move % places;
        bool gains = false;
        if (from != to && move_layer(split, from, to)) {
            choose_recomputed(split);
            /* The closed form is cheaper, and rules out most moves. */
            bool may_gain = split->fullness <= 1 && !is_barred(split) &&
                            split->estimate.seconds < 1.1 * played_s;
            double moved_s =
                may_gain ? gt_play_step(playback, &split->costing, &split->estimate) : INFINITY;
            playback->passes += chunks;
            if ((gains = moved_s < played_s * (1 - 1e-6)))
                played_s = moved_s;
            else
                move_layer(split, to, from);
        }
        since = gains ? -1 : since;
        move = gains ? move : (move + 1) % moves;
    }
    choose_recomputed(split);
    return played_s;
}
