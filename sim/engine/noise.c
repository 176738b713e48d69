/* Finds the replicas, and draws the slowest of each kind. */
#include "sim/engine/noise.h"

#include "base/hash.h"
#include "base/numbering.h"

#include <stdlib.h>

/* Operations in a step, over all ranks, up to which each rank is simulated apart. */
static const double FEW_JITTERING_OPS = 4096, FEW_PAUSING_OPS = 50000;
/* Up to this many, ranks that jitter are simulated apart for a policy that watches them. */
enum { FEW_WATCHED_RANKS = 64 };
/* A group is tight if its members never compute for this share of a step without meeting. */
static const double LONGEST_STRETCH = 0.25;
/* A pipeline keeps the pace of its slowest stage, but fills and drains at each stage's own. This
 * share of a step is the former, in the schedules that people run. */
static const double STEADY_SHARE = 0.75;

/* A replica's ranks of one class. */
typedef struct gt_noisy_part {
    const int *ranks;
    int count, class;
    double seconds; /* of compute, with the jitter that was drawn */
} part;

/* Replicas of one kind have the same classes. */
typedef struct gt_noisy_replica {
    part *parts;
    int part_count, rank_count, kind;
    double seconds, paused_s;
} replica;

typedef struct gt_known_slowdown {
    double from_s;
    gt_held held;
} known_slowdown;

typedef struct gt_noisy_class {
    double work_s, noisy_s; /* its passes in a run: undisturbed, and as drawn */
    const part *source;
    known_slowdown in_passes, in_updates;
} noisy_class;

static const gt_submission *last_submission(const gt_class_run *run) {
    return &run->submissions[run->submission_count - 1];
}

static int64_t steps_of(const gt_class_run *run) {
    return last_submission(run)->first_step + last_submission(run)->steps -
           run->submissions->first_step;
}

static bool pauses_at_random(const gt_conditions *conditions) {
    bool found = false;
    for (int e = 0; e < conditions->event_count; e++)
        found |= gt_is_random_pause(&conditions->events[e]);
    return found && !conditions->index.muted[GT_ON_COMPUTE];
}

gt_drawn gt_choose_drawn(const gt_class_run *run) {
    const gt_scenario *scenario = run->scenario;
    const gt_program *program = last_submission(run)->program;
    if (run->engine->hosted == 1)
        return (gt_drawn){0};
    double ops = (double)scenario->cluster.ranks * program->roles->count;
    bool meets_often = gt_is_divided(&program->mesh) || gt_streams(&scenario->strategy);
    bool watched = scenario->policy_count > 0 && scenario->cluster.ranks <= FEW_WATCHED_RANKS;
    return (gt_drawn){.jitter = scenario->conditions.jitter > 0 && !watched &&
                                !(meets_often && ops <= FEW_JITTERING_OPS),
                      .pauses = pauses_at_random(&scenario->conditions) && ops > FEW_PAUSING_OPS &&
                                !scenario->layout.has_outer_steps &&
                                !(scenario->controls & (GT_CONTROLS_MEMBERS | GT_CONTROLS_BATCH))};
}

/* A bit for each group that the role's passes keep waiting for. */
static uint32_t tight_groups(const gt_role *role) {
    double done_s = 0, met_s[GT_MAX_GROUPS] = {0}, longest_s[GT_MAX_GROUPS] = {0};
    for (int i = role->first[GT_STREAM_COMPUTE]; i < role->count; i = role->ops[i].next) {
        const gt_op *op = &role->ops[i];
        for (int w = 0; w < op->wait_count; w++) {
            const gt_op *met = &role->ops[op->waits[w]];
            if (!gt_op_communicates(met))
                continue;
            longest_s[met->group] =
                fmax(longest_s[met->group], (done_s - met_s[met->group]) / (met->fused + 1));
            met_s[met->group] = done_s;
        }
        done_s += op->kind == GT_OP_COMPUTE ? op->seconds / (op->fused + 1) : 0;
    }
    uint32_t tight = 0;
    for (int g = 0; g < role->mesh->group_count; g++)
        if (role->mesh->groups[g].ranks.shift ||
            fmax(longest_s[g], done_s - met_s[g]) < LONGEST_STRETCH * done_s)
            tight |= 1u << g;
    return tight & role->used_groups;
}

static int root_of(int *parent, int rank) {
    while (parent[rank] != rank)
        rank = parent[rank] = parent[parent[rank]];
    return rank;
}

/* Fills [ranks] with a rank that stands for each one's replica. Over several steps, every group of
 * the step's program is tight. */
static void join_replicas(const gt_class_run *run, int *parent) {
    const gt_submission *longest = run->submissions;
    for (const gt_submission *s = longest; s <= last_submission(run); s++)
        longest = s->steps > longest->steps ? s : longest;
    const gt_program *program = longest->program;
    uint32_t tight = 0;
    for (const gt_role *role = program->roles; role < program->roles + program->mesh.role_count;
         role++)
        tight |= longest->steps > 1 ? role->used_groups : tight_groups(role);
    int ranks = run->engine->hosted;
    for (int rank = 0; rank < ranks; rank++)
        parent[rank] = rank;
    for (; tight; tight &= tight - 1) {
        gt_axis axis = program->mesh.groups[__builtin_ctz(tight)].ranks;
        for (int rank = 0; rank < ranks; rank++) {
            int other = root_of(parent, gt_axis_neighbour(axis, rank, axis.shift ? axis.shift : 1));
            parent[root_of(parent, rank)] = other;
        }
    }
    for (int rank = 0; rank < ranks; rank++)
        parent[rank] = root_of(parent, rank);
}

typedef struct placed_rank {
    int replica, class, rank;
} placed_rank;

static int by_replica_and_class(const void *a, const void *b) {
    const placed_rank *x = a, *y = b;
    return x->replica != y->replica ? x->replica - y->replica : x->class - y->class;
}

static void list_replicas(gt_noise *noise, const placed_rank *placed, int count) {
    part *next_part = noise->parts;
    for (int i = 0; i < count; i++) {
        if (i == 0 || placed[i].replica != placed[i - 1].replica)
            noise->replicas[noise->replica_count++].parts = next_part;
        replica *last = &noise->replicas[noise->replica_count - 1];
        if (last->rank_count++ == 0 || placed[i].class != placed[i - 1].class) {
            *next_part++ = (part){.ranks = &noise->ranks[i], .class = placed[i].class};
            last->part_count++;
        }
        noise->ranks[i] = placed[i].rank;
        next_part[-1].count++;
    }
    gt_numbering kinds = {0};
    for (replica *r = noise->replicas; r < noise->replicas + noise->replica_count; r++) {
        uint64_t classes = 1;
        for (int p = 0; p < r->part_count; p++)
            classes = gt_combine64(classes, (uint64_t)r->parts[p].class);
        if ((r->kind = gt_number_of(&kinds, classes)) < 0)
            noise->pool.status = GT_ERR_MEMORY;
    }
    noise->kind_count = kinds.count;
    gt_numbering_clear(&kinds);
}

static double work_s_of(const gt_class_run *run, int rank) {
    const gt_node_group *machine = gt_group_of_rank(&run->scenario->cluster, rank);
    double work_s = 0;
    for (const gt_submission *s = run->submissions; s <= last_submission(run); s++) {
        const gt_role *role = gt_role_for(s->program, rank);
        for (const gt_op *op = role->ops; op < role->ops + role->count; op++)
            if (op->kind == GT_OP_COMPUTE)
                work_s +=
                    (double)s->steps / machine->speed *
                    (s->batch ? gt_batch_factor(run->scenario, op, rank, s->batch[rank]) : 1) *
                    gt_op_seconds(role, op, machine->gpu_kind);
    }
    return work_s;
}

static bool holds_at(const known_slowdown *known, double time_s) {
    return known->from_s <= time_s && time_s < known->held.until_s;
}

/* Makes `slowest` follow this rank too. */
static void follow(gt_noise *noise, int rank, double time_s, gt_held *slowest) {
    const gt_scenario *scenario = noise->run->scenario;
    known_slowdown *known = &noise->known[rank];
    if (!holds_at(known, time_s))
        *known = (known_slowdown){.from_s = time_s,
                                  .held = gt_conditions_slowdown(&scenario->conditions, rank,
                                                                 scenario->cluster.node_of[rank],
                                                                 time_s, time_s)};
    slowest->value = known->held.value > slowest->value ? known->held.value : slowest->value;
    slowest->until_s =
        known->held.until_s < slowest->until_s ? known->held.until_s : slowest->until_s;
}

static gt_held slowest_of(gt_noise *noise, const int *ranks, int count, double time_s) {
    gt_held slowest = {.value = 0, .until_s = INFINITY};
    for (int i = 0; i < count; i++)
        follow(noise, ranks[i], time_s, &slowest);
    return slowest;
}

/* What pauses add to work that starts now, for ranks that keep the pace of their slowest. */
static double paused_s(gt_noise *noise, const int *ranks, int count, double work_s) {
    double lost_s = 0;
    for (double time_s = noise->run->clock->job_s; noise->drawn.pauses && isfinite(time_s);) {
        gt_held factor = slowest_of(noise, ranks, count, time_s);
        double span_s = factor.until_s - time_s;
        if (isfinite(factor.value) && work_s * factor.value <= span_s)
            return lost_s + work_s * (factor.value - 1);
        work_s -= span_s / factor.value;
        lost_s += span_s * (1 - 1 / factor.value);
        time_s = factor.until_s;
    }
    return lost_s;
}

/* Events that are not drawn slow all the ranks of a class alike. */
static double steady_work_s(const gt_noise *noise, int class) {
    const gt_scenario *scenario = noise->run->scenario;
    int rank = noise->classes[class].rank;
    double now_s = noise->run->clock->job_s, factor = 1;
    if (!noise->drawn.pauses && scenario->conditions.event_count > 0)
        factor = gt_conditions_slowdown(&scenario->conditions, rank,
                                        scenario->cluster.node_of[rank], now_s, now_s)
                     .value;
    return noise->noisy[class].work_s * (isfinite(factor) ? factor : 1);
}

/* The passes of the run's steps, each at the pace of the part's slowest rank. */
static void draw_part(gt_noise *noise, part *p) {
    const gt_class_run *run = noise->run;
    double work_s = steady_work_s(noise, p->class);
    int64_t first = run->submissions->first_step, steps = steps_of(run);
    p->seconds = 0;
    for (int i = 0; i < p->count; i++)
        noise->own_s[p->ranks[i]] = paused_s(noise, &p->ranks[i], 1, work_s);
    for (int64_t step = first; step < first + steps; step++) {
        double slowest_s = 0;
        for (int i = 0; i < p->count; i++) {
            double own_s = work_s / (double)steps *
                           gt_conditions_jitter(&run->scenario->conditions, p->ranks[i], step);
            noise->own_s[p->ranks[i]] += own_s;
            slowest_s = own_s > slowest_s ? own_s : slowest_s;
        }
        p->seconds += slowest_s;
    }
}

static void draw_replica(gt_noise *noise, replica *r) {
    double longest_s = 0, sum_s = 0;
    for (part *p = r->parts; p < r->parts + r->part_count; p++) {
        draw_part(noise, p);
        longest_s = fmax(longest_s, p->seconds);
        sum_s += p->seconds;
    }
    /* A pause in any stage holds up the whole pipeline. */
    r->paused_s = paused_s(noise, r->parts->ranks, r->rank_count,
                           noise->window_s > 0 ? noise->window_s : longest_s);
    r->seconds =
        STEADY_SHARE * longest_s + (1 - STEADY_SHARE) * sum_s / r->part_count + r->paused_s;
}

double gt_noise_draw(gt_noise *noise) {
    if (!noise->replicas)
        return 0;
    for (int kind = 0; kind < noise->kind_count; kind++)
        noise->slowest[kind].seconds = -1;
    for (replica *r = noise->replicas; r < noise->replicas + noise->replica_count; r++) {
        draw_replica(noise, r);
        if (r->seconds > noise->slowest[r->kind].seconds)
            noise->slowest[r->kind] = *r;
    }
    for (noisy_class *class = noise->noisy; class < noise->noisy + noise->class_count; class ++)
        *class = (noisy_class){.work_s = class->work_s};
    const replica *slowest = noise->slowest;
    for (const replica *r = noise->slowest; r < noise->slowest + noise->kind_count; r++) {
        slowest = r->seconds > slowest->seconds ? r : slowest;
        for (const part *p = r->parts; p < r->parts + r->part_count; p++) {
            noisy_class *class = &noise->noisy[p->class];
            double noisy_s = p->seconds + paused_s(noise, p->ranks, p->count, class->work_s);
            if (!class->source || noisy_s > class->noisy_s)
                *class = (noisy_class){.work_s = class->work_s, .noisy_s = noisy_s, .source = p};
        }
    }
    noise->paused_s = slowest->paused_s;
    return slowest->seconds;
}

/* Pauses matter until the last pass has ended, which only a simulation can tell. */
bool gt_noise_learn(gt_noise *noise, double start_s) {
    if (!noise->drawn.pauses || noise->window_s > 0)
        return true;
    for (int c = 0; c < noise->class_count; c++)
        noise->window_s =
            fmax(noise->window_s, fmax(noise->noisy[c].work_s,
                                       noise->classes[c].passes_end_s - start_s - noise->paused_s));
    return false;
}

bool gt_noise_approximates(const gt_noise *noise) {
    const gt_class_run *run = noise->run;
    return noise->drawn.pauses ||
           (noise->drawn.jitter && (gt_is_divided(&run->submissions->program->mesh) ||
                                    gt_streams(&run->scenario->strategy)));
}

static double jitter_of(const gt_rank_class *class, int64_t step) {
    const gt_noise *noise = class->run->noise;
    const gt_conditions *conditions = &class->run->scenario->conditions;
    const part *source = noise->noisy[class - noise->classes].source;
    double slowest = 0;
    for (int i = 0; i < source->count; i++)
        slowest = fmax(slowest, gt_conditions_jitter(conditions, source->ranks[i], step));
    return slowest;
}

/* All the replicas start their update together, so the step waits for a pause in any of them. */
static gt_held slowdown_of(const gt_rank_class *class, gt_op_kind kind) {
    gt_noise *noise = class->run->noise;
    int number = (int)(class - noise->classes);
    noisy_class *noisy = &noise->noisy[number];
    known_slowdown *known = kind == GT_OP_UPDATE ? &noisy->in_updates : &noisy->in_passes;
    double now_s = noise->run->clock->job_s;
    if (holds_at(known, now_s))
        return known->held;
    *known = (known_slowdown){
        .from_s = now_s,
        .held = slowest_of(noise, noisy->source->ranks, noisy->source->count, now_s)};
    for (int rank = 0; kind == GT_OP_UPDATE && rank < noise->run->engine->hosted; rank++)
        if (noise->class_of[rank] == number)
            follow(noise, rank, now_s, &known->held);
    return known->held;
}

double gt_noise_own_share(const gt_noise *noise, int rank) {
    double class_s = noise->replicas ? noise->noisy[noise->class_of[rank]].noisy_s : 0;
    return class_s > 0 ? noise->own_s[rank] / class_s : 1;
}

gt_status gt_noise_plan(gt_noise *noise, gt_class_run *run, gt_rank_class *classes, int class_count,
                        const int *class_of) {
    gt_drawn drawn = noise->drawn;
    gt_noise_free(noise);
    *noise = (gt_noise){.drawn = drawn,
                        .run = run,
                        .classes = classes,
                        .class_count = class_count,
                        .class_of = class_of};
    run->noise = noise;
    run->jitter_of = drawn.jitter ? jitter_of : NULL;
    run->slowdown_of = drawn.pauses ? slowdown_of : NULL;
    if (!drawn.jitter && !drawn.pauses)
        return GT_OK;
    gt_pool *pool = &noise->pool;
    size_t ranks = (size_t)run->engine->hosted;
    placed_rank *placed = gt_pool_host(pool, ranks, sizeof *placed);
    noise->ranks = gt_pool_host(pool, ranks, sizeof *noise->ranks);
    noise->own_s = gt_pool_host(pool, ranks, sizeof *noise->own_s);
    noise->known = gt_pool_host(pool, drawn.pauses ? ranks : 1, sizeof *noise->known);
    noise->parts = gt_pool_host(pool, ranks, sizeof *noise->parts);
    noise->replicas = gt_pool_host(pool, ranks, sizeof *noise->replicas);
    noise->noisy = gt_pool_host(pool, (size_t)class_count, sizeof *noise->noisy);
    GT_TRY(gt_pool_check(pool, run->engine->error));
    join_replicas(run, noise->ranks);
    int count = 0;
    for (int rank = 0; rank < run->engine->hosted; rank++)
        if (class_of[rank] >= 0)
            placed[count++] =
                (placed_rank){.replica = noise->ranks[rank], .class = class_of[rank], .rank = rank};
    qsort(placed, (size_t)count, sizeof *placed, by_replica_and_class);
    list_replicas(noise, placed, count);
    noise->slowest = gt_pool_host(pool, (size_t)noise->kind_count, sizeof *noise->slowest);
    for (int c = 0; c < class_count; c++)
        noise->noisy[c].work_s = work_s_of(run, classes[c].rank);
    return gt_pool_check(pool, run->engine->error);
}

void gt_noise_free(gt_noise *noise) {
    gt_pool_free(&noise->pool);
    *noise = (gt_noise){0};
}
