/* Lists all stages' passes in one order, in which each comes after those that it waits for. */
#include "search/playback.h"

#include "base/hash.h"
#include "parallel/pipeline.h"

#include <math.h>
#include <stdlib.h>

/* Past so many rounds of a micro-batch for each stage, one round is like the last. */
enum { PLAYED_ROUNDS = 4 };

enum { NO_LINK = -1, UPDATES = GT_PASSES };

typedef struct gt_played_pass {
    int64_t turn;
    int stage, chunk, kind; /* a gt_pass_kind, or UPDATES */
    int input, output;      /* places in `ready_s`; 0 is always ready, and 1 is never read */
    int link;               /* that its output takes: twice the stage before it, plus the way */
    bool paired;
} played_pass;

typedef struct gt_played_order order;

static int place_of(const gt_layout *layout, int micro_batches, gt_chunk_pass pass, int chunk) {
    int chunks = (int)(layout->pp * layout->vpp);
    return 2 + ((pass.kind != GT_PASS_FORWARD) * chunks + chunk) * micro_batches + pass.micro_batch;
}

static played_pass describe(const gt_layout *layout, int micro_batches, gt_chunk_pass pass,
                            int64_t turn) {
    int stage = gt_stage_of_chunk(layout, pass.chunk), way = pass.kind == GT_PASS_FORWARD ? 1 : -1,
        next = pass.chunk + way;
    played_pass played = {.turn = turn,
                          .stage = stage,
                          .chunk = pass.chunk,
                          .kind = (int)pass.kind,
                          .output = 1,
                          .link = NO_LINK};
    if (pass.kind == GT_PASS_WEIGHT_GRADIENT)
        return played;
    played.input = place_of(layout, micro_batches, pass, pass.chunk);
    if (next < 0 || next == layout->pp * layout->vpp)
        return played;
    played.output = place_of(layout, micro_batches, pass, next);
    int receiver = gt_stage_of_chunk(layout, next);
    bool onwards = gt_schedule_of(layout)->turns_back ? receiver > stage : way > 0;
    if (receiver != stage)
        played.link = onwards ? 2 * stage : 2 * receiver + 1;
    return played;
}

static int by_turn(const void *a, const void *b) {
    const played_pass *x = a, *y = b;
    return x->turn != y->turn     ? (x->turn > y->turn) - (x->turn < y->turn)
           : x->stage != y->stage ? x->stage - y->stage
                                  : x->kind - y->kind;
}

static void list_passes(const gt_layout *layout, int micro_batches, const gt_stage_actions *stages,
                        order *listed) {
    for (int stage = 0; stage < layout->pp; stage++) {
        for (const gt_stage_action *a = stages[stage].items;
             a < stages[stage].items + stages[stage].count; a++) {
            played_pass *next = &listed->passes[listed->count];
            if (a->kind == GT_STAGE_UPDATES)
                *next = (played_pass){
                    .turn = a->turn, .stage = stage, .kind = UPDATES, .output = 1, .link = NO_LINK};
            else if (a->kind == GT_STAGE_COMPUTES)
                *next = describe(layout, micro_batches, a->pass, a->turn);
            else
                continue;
            next->paired = a->kind == GT_STAGE_COMPUTES && a->pass.paired;
            if (next->paired)
                next[1] = describe(layout, micro_batches, a->partner, a->turn);
            listed->count += 1 + next->paired;
        }
    }
    qsort(listed->passes, (size_t)listed->count, sizeof(played_pass), by_turn);
}

/* NULL without memory. */
static const order *order_of(gt_playback *playback, const gt_layout *layout, int micro_batches) {
    uint64_t key = gt_combine64((uint64_t)(layout->pp << 32 | layout->vpp << 8 |
                                           layout->schedule << 1 | layout->ep_overlap),
                                (uint64_t)micro_batches);
    order *kept = &playback->orders[key % GT_KEPT_ORDERS];
    if (kept->key == key)
        return kept;
    free(kept->passes);
    free(kept->ready_s);
    size_t length = (gt_schedule_length(layout, micro_batches) + 1) * (size_t)layout->pp;
    *kept = (order){.passes = malloc(length * sizeof(played_pass)),
                    .ready_s = calloc(length + 2, sizeof(double))};
    gt_pool pool = {0};
    gt_stage_actions *stages;
    if (kept->passes && kept->ready_s &&
        gt_order_pipeline(layout, micro_batches, &pool, &stages, NULL) == GT_OK) {
        list_passes(layout, micro_batches, stages, kept);
        kept->key = key;
    }
    gt_pool_free(&pool);
    return kept->key == key ? kept : NULL;
}

static double later(double a_s, double b_s) {
    return a_s > b_s ? a_s : b_s;
}

/* When each stage, and each way of each link, is next free. */
typedef struct clocks {
    double *stages_s, *links_s;
} clocks;

static void hand_on(const gt_costing *c, const gt_step_estimate *estimate, const played_pass *pass,
                    double end_s, double *ready_s, clocks at) {
    if (pass->link == NO_LINK) {
        ready_s[pass->output] = end_s;
        return;
    }
    double transfer_s = estimate->stages[pass->link / 2].transfer_s,
           *own_s = &at.stages_s[pass->stage];
    ready_s[pass->output] = at.links_s[pass->link] =
        later(end_s, at.links_s[pass->link]) + transfer_s;
    *own_s = c->model->overlaps_sends
                 ? *own_s + c->memory->cluster->network.transport.interference * transfer_s
                 : later(*own_s, ready_s[pass->output]);
}

static double play(gt_playback *playback, const gt_costing *c, const gt_step_estimate *estimate,
                   int micro_batches) {
    const order *listed = order_of(playback, c->layout, micro_batches);
    if (!listed)
        return NAN;
    int count = (int)c->layout->pp;
    bool updates_first = gt_schedule_of(c->layout)->overlaps_steps;
    double stages_s[count], links_s[2 * count], *ready_s = listed->ready_s, step_s = 0;
    clocks at = {.stages_s = stages_s, .links_s = links_s};
    for (int stage = 0; stage < count; stage++) {
        stages_s[stage] = updates_first ? 0 : estimate->stages[stage].gather_s;
        links_s[2 * stage] = links_s[2 * stage + 1] = 0;
    }
    playback->passes += listed->count;
    for (const played_pass *pass = listed->passes; pass < listed->passes + listed->count; pass++) {
        const gt_stage_estimate *stage = &estimate->stages[pass->stage];
        double *own_s = &stages_s[pass->stage];
        if (pass->kind == UPDATES) {
            *own_s += stage->finish_s + (updates_first ? stage->gather_s : 0);
            continue;
        }
        const gt_chunk_estimate *chunk = &estimate->chunks[pass->chunk];
        double end_s = later(*own_s, ready_s[pass->input]) + chunk->seconds[pass->kind];
        if (pass->kind == GT_PASS_BACKWARD) /* a schedule that splits some may run others whole */
            end_s +=
                chunk->seconds[GT_PASS_INPUT_GRADIENT] + chunk->seconds[GT_PASS_WEIGHT_GRADIENT];
        if (pass->paired) {
            const gt_chunk_estimate *other = &estimate->chunks[pass[1].chunk];
            end_s = later(end_s, ready_s[pass[1].input] + chunk->seconds[pass->kind]) +
                    other->seconds[GT_PASS_BACKWARD] + other->seconds[GT_PASS_INPUT_GRADIENT] +
                    other->seconds[GT_PASS_WEIGHT_GRADIENT] -
                    fmin(chunk->hidden_s, other->hidden_s);
        }
        *own_s = end_s;
        hand_on(c, estimate, pass, end_s, ready_s, at);
        if (pass->paired)
            hand_on(c, estimate, ++pass, end_s, ready_s, at);
    }
    for (int stage = 0; stage < count; stage++)
        step_s = later(step_s, stages_s[stage] + (stage == 0 ? estimate->swap_s : 0));
    return step_s;
}

double gt_play_step(gt_playback *playback, const gt_costing *c, const gt_step_estimate *estimate) {
    int stages = (int)c->layout->pp, all = c->micro_batches;
    if (stages == 1)
        return estimate->seconds;
    int played = all > 2 * PLAYED_ROUNDS * stages ? PLAYED_ROUNDS * stages + all % stages : all;
    double seconds = play(playback, c, estimate, played);
    if (played < all) {
        double period_s = (seconds - play(playback, c, estimate, played - stages)) / stages;
        for (const gt_stage_estimate *s = estimate->stages; s < estimate->stages + stages; s++)
            period_s = later(gt_work_s(&s->cost) - s->cost.hidden_s, period_s);
        seconds += (all - played) * period_s;
    }
    return isnan(seconds) ? estimate->seconds : seconds;
}

void gt_playback_free(gt_playback *playback) {
    for (order *kept = playback->orders; kept < playback->orders + GT_KEPT_ORDERS; kept++) {
        free(kept->passes);
        free(kept->ready_s);
    }
}
