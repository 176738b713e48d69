/* A rank's first colour is its role, its pace, its batch and the events that slow it. On a mesh,
 * colours then spread through groups until no class splits, so a straggler splits only what it
 * reaches.
 *
 * Noise that sim/engine/noise.c draws splits nothing. */
#include "sim/engine/fold_ranks.h"

#include "base/hash.h"
#include "base/numbering.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Up to this many, nodes whose links vary apart are simulated apart. */
enum { FEW_NODES = 64 };
/* Groups that end in the middle of a node can set every rank apart from every other. Past this many
 * classes, besides one for each role, groups that differ only in their shape move in step. */
enum { MOST_EXACT_CLASSES = 256 };

typedef struct gt_group_class {
    gt_communicator *communicator;
    int group;          /* in the mesh's table */
    int *firsts, count; /* the first rank of each group */
} group_class;

typedef struct folding {
    gt_rank_fold *fold;
    gt_class_run *run;
    gt_network_model *network;
    const gt_submission *submission;
    const gt_mesh *mesh;
    const gt_cluster *cluster;
    gt_pool scratch;
    gt_group group;
    uint64_t *colours, *next, *sums; /* [ranks] */
} folding;

static bool takes_part(const folding *f, int rank) {
    return !f->submission->member || f->submission->member[rank];
}

static bool communicates(gt_axis axis) {
    return axis.size > 1;
}

static int first_of_group(gt_axis axis, int rank) {
    int position = gt_axis_position(axis, rank), first = 0;
    while (axis.section_of && axis.section_of[first] != axis.section_of[position])
        first++;
    return axis.shift ? rank : rank - (position - first) * axis.stride;
}

/* Colours by rank in `colours`, and by node in `sums`. */
static void colour_by_events(folding *f) {
    const gt_conditions *conditions = &f->run->scenario->conditions;
    gt_drawn drawn = f->fold->noise.drawn;
    bool each_rank = conditions->jitter > 0 && !drawn.jitter, each_node = false;
    for (const gt_event *e = conditions->events; !conditions->index.muted[GT_ON_COMPUTE] &&
                                                 e < conditions->events + conditions->event_count;
         e++) {
        if (gt_effect_of(e) != GT_ON_COMPUTE)
            continue;
        bool unique = e->every_s > 0 || e->trace.count > 0;
        const double facts[] = {e->kind,
                                e->value,
                                e->from_s,
                                e->until_s,
                                e->detection_s,
                                e->restart_s,
                                unique ? (double)(e - conditions->events) : -1};
        if (e->node != GT_EVERY)
            *(e->rank != GT_EVERY ? &f->colours[e->rank] : &f->sums[e->node]) +=
                gt_hash_bytes(0, facts, sizeof facts);
        else if (gt_is_random_pause(e) && !drawn.pauses)
            *(e->per_rank ? &each_rank : &each_node) = true;
    }
    for (int rank = 0; rank < f->cluster->ranks; rank++) {
        int node = f->cluster->node_of[rank];
        f->colours[rank] =
            gt_combine64(f->colours[rank] + f->sums[node], each_rank   ? (uint64_t)rank
                                                           : each_node ? (uint64_t)node
                                                                       : 0);
    }
    for (int rank = 0; gt_lengths_vary(conditions) && rank < f->cluster->ranks; rank++)
        f->colours[rank] = gt_combine64(f->colours[rank],
                                        (uint64_t)gt_replica_of(&f->run->scenario->layout, rank));
    /* Where that splits nothing else, the timeline shows each of its ranks' own jitter. */
    bool shows_own = drawn.jitter && !drawn.pauses && !gt_is_divided(f->mesh) &&
                     !gt_streams(&f->run->scenario->strategy) &&
                     f->submission->program->roles->count <= GT_FEW_OPS;
    for (int i = 0; shows_own && f->run->traced && i < f->run->traced->count; i++)
        f->colours[f->run->traced->ranks[i]] += (uint64_t)i + 1;
}

static void colour_by_work(folding *f) {
    const gt_submission *submission = f->submission;
    for (int rank = 0; rank < f->cluster->ranks; rank++) {
        const gt_node_group *machine = gt_group_of_rank(f->cluster, rank);
        uint64_t work = (uint64_t)gt_role_of(f->mesh, rank) << 40 |
                        (uint64_t)machine->gpu_kind << 32 |
                        (uint32_t)(submission->batch ? submission->batch[rank] : 0);
        f->colours[rank] = takes_part(f, rank)
                               ? gt_hash_double(f->colours[rank] + gt_mix64(work), machine->speed)
                               : 0;
    }
}

/* How a group lies on nodes, racks and sites. */
static uint64_t shape_of(const gt_group *group) {
    const gt_fabric *fabric = &group->cluster->network.fabric;
    uint64_t shape = (uint64_t)group->count;
    for (int n = 0; n < group->nodes; n++) {
        int node = group->cluster->node_of[group->ranks[group->node_start[n]]];
        int next = group->cluster->node_of[group->ranks[group->node_start[(n + 1) % group->nodes]]];
        int zone = !fabric->zone_of ? 0
                   : fabric->wide   ? fabric->zone_of[node]
                                    : fabric->zone_of[node] != fabric->zone_of[next];
        shape = gt_combine64(shape, (uint64_t)(fabric->routes ? node : zone) << 32 |
                                        (uint32_t)group->node_start[n]);
    }
    return shape;
}

static void colour_by_network(folding *f) {
    const gt_platform *platform = f->network->flows.platform;
    bool apart = isfinite(platform->hold_s) && f->cluster->nodes <= FEW_NODES;
    for (int rank = 0; rank < f->cluster->ranks; rank++) {
        int node = f->cluster->node_of[rank];
        const gt_node_group *machine = gt_group_of_node(f->cluster, node);
        bool own_nic = platform->conditions->names_nics ||
                       (machine->nics % machine->gpus != 0 && machine->gpus % machine->nics != 0);
        const double facts[] = {
            machine->nic_rate,     (double)machine->nics,
            (double)machine->gpus, machine->gpu_link_rate,
            apart ? node : -1,     own_nic ? gt_local_rank(f->cluster, rank) : -1};
        f->colours[rank] =
            gt_hash_bytes(f->colours[rank] + platform->node_events[node], facts, sizeof facts);
    }
}

static void colour_by_groups(folding *f, bool by_shape) {
    for (int g = 0; g < f->mesh->group_count; g++) {
        const gt_axis *axis = &f->mesh->groups[g].ranks;
        for (int rank = 0; communicates(*axis) && rank < f->cluster->ranks; rank++) {
            if (first_of_group(*axis, rank) != rank)
                continue;
            gt_group_assign_axis(&f->group, *axis, rank, f->submission->member);
            uint64_t shape = shape_of(&f->group);
            for (int m = 0; m < (axis->shift ? 1 : f->group.count); m++) {
                /* The members of a node divide its traffic, so fewer of them load each NIC more. */
                const int *node = &f->group.node_start[f->group.node_index[m]];
                uint64_t *colour = &f->colours[f->group.ranks[m]];
                *colour = gt_combine64(*colour, by_shape ? shape + (uint64_t)(node[1] - node[0])
                                                         : (uint64_t)f->group.nodes > 1);
            }
        }
    }
}

/* Each group's colour, at its first rank in `sums`. */
static void colour_groups(folding *f, gt_axis axis) {
    memset(f->sums, 0, (size_t)f->cluster->ranks * sizeof *f->sums);
    for (int rank = 0; rank < f->cluster->ranks; rank++) {
        f->sums[first_of_group(axis, rank)] += gt_mix64(f->colours[rank]);
        if (axis.shift)
            f->sums[rank] += f->colours[gt_axis_neighbour(axis, rank, axis.shift)];
    }
}

/* Ranks that share a NIC or an uplink slow each other, so each takes on the colours of the rest. */
static void spread_through_links(folding *f, const int *zone_of) {
    memset(f->sums, 0, (size_t)f->cluster->ranks * sizeof *f->sums);
    for (int pass = 0; pass < 2; pass++) {
        for (int rank = 0; rank < f->cluster->ranks; rank++) {
            int node = f->cluster->node_of[rank];
            const gt_node_group *machine = gt_group_of_node(f->cluster, node);
            uint64_t *sum = &f->sums[zone_of ? zone_of[node] : node];
            if (pass == 0)
                *sum += gt_mix64(f->colours[rank]);
            else if (zone_of || machine->nics < machine->gpus)
                f->next[rank] = gt_combine64(f->next[rank], *sum);
        }
    }
}

static void spread_once(folding *f) {
    const gt_fabric *fabric = &f->cluster->network.fabric;
    size_t bytes = (size_t)f->cluster->ranks * sizeof *f->colours;
    memcpy(f->next, f->colours, bytes);
    for (int g = 0; g < f->mesh->group_count; g++) {
        const gt_axis *axis = &f->mesh->groups[g].ranks;
        if (!communicates(*axis))
            continue;
        colour_groups(f, *axis);
        for (int rank = 0; rank < f->cluster->ranks; rank++) {
            uint64_t received =
                axis->shift ? gt_mix64(f->sums[gt_axis_neighbour(*axis, rank, -axis->shift)]) : 0;
            f->next[rank] =
                gt_combine64(f->next[rank], f->sums[first_of_group(*axis, rank)] + received);
        }
    }
    spread_through_links(f, NULL);
    const gt_conditions *conditions = &f->run->scenario->conditions;
    if (fabric->wide || (fabric->zone_of && fabric->oversubscription > 1) ||
        gt_event_index_has(&conditions->index, conditions->fabric_node, GT_ON_BANDWIDTH))
        spread_through_links(f, fabric->zone_of);
    memcpy(f->colours, f->next, bytes);
}

/* Numbers the classes into `class_of`, and gives how many there are. */
static int number_classes(folding *f) {
    gt_numbering numbers = {0};
    for (int rank = 0; rank < f->cluster->ranks; rank++) {
        f->fold->class_of[rank] =
            takes_part(f, rank) ? gt_number_of(&numbers, f->colours[rank]) : -1;
        if (takes_part(f, rank) && f->fold->class_of[rank] < 0)
            f->scratch.status = GT_ERR_MEMORY;
    }
    int count = numbers.count;
    gt_numbering_clear(&numbers);
    return count;
}

/* Gives the number of classes, and stops once there are over `most`. */
static int refine(folding *f, bool by_shape, int most) {
    memset(f->colours, 0, (size_t)f->cluster->ranks * sizeof *f->colours);
    memset(f->sums, 0, (size_t)f->cluster->ranks * sizeof *f->sums);
    colour_by_events(f);
    colour_by_work(f);
    if (!gt_is_divided(f->mesh))
        return number_classes(f);
    colour_by_network(f);
    colour_by_groups(f, by_shape);
    int count = number_classes(f);
    for (int before = 0; count > before && count <= most; count = number_classes(f)) {
        before = count;
        spread_once(f);
    }
    return count;
}

static int sort_into_classes(folding *f) {
    size_t ranks = (size_t)f->cluster->ranks;
    f->colours = gt_pool_host(&f->scratch, ranks, sizeof(uint64_t));
    f->next = gt_pool_host(&f->scratch, ranks, sizeof(uint64_t));
    f->sums = gt_pool_host(&f->scratch, ranks, sizeof(uint64_t));
    if (f->scratch.status != GT_OK)
        return 0;
    int most = MOST_EXACT_CLASSES + f->mesh->role_count, count = refine(f, true, most);
    if (count <= most || !gt_is_divided(f->mesh))
        return count;
    count = refine(f, false, INT_MAX);
    if (count < f->cluster->ranks)
        gt_approximate(&f->network->flows, GT_LOCKSTEP_GROUPS);
    return count;
}

static void make_classes(folding *f, int count) {
    gt_rank_fold *fold = f->fold;
    const gt_engine *engine = f->run->engine;
    const gt_traced *traced = f->run->traced;
    if (!(fold->classes = gt_pool_host(&fold->pool, (size_t)count, sizeof *fold->classes)))
        return;
    fold->class_count = count;
    for (int rank = engine->first_rank; gt_hosts(engine, rank); rank++) {
        int number = fold->class_of[rank - engine->first_rank];
        if (number >= 0 && fold->classes[number].count++ == 0) {
            fold->classes[number].run = f->run;
            fold->classes[number].rank = rank;
        }
    }
    for (int i = 0; traced && i < traced->count; i++)
        if (gt_hosts(engine, traced->ranks[i]) &&
            fold->class_of[traced->ranks[i] - engine->first_rank] >= 0)
            fold->classes[fold->class_of[traced->ranks[i] - engine->first_rank]].traced |= 1u << i;
    for (int c = 0; f->run->scenario->controls & GT_CONTROLS_BATCH && c < count; c++)
        fold->classes[c].resized =
            gt_pool_host(&fold->pool, (size_t)f->mesh->stream_count, sizeof(gt_op));
    if (engine->device[GT_STREAM_COMPUTE]->holds_values)
        fold->classes->values = gt_pool_host(&fold->pool, GT_MAX_STREAMS, sizeof(gt_collective));
}

/* Whether any of the run's programs for this rank uses the group. */
static bool uses_group(const gt_class_run *run, int rank, int group) {
    for (const gt_submission *s = run->submissions; s < run->submissions + run->submission_count;
         s++)
        if (gt_role_for(s->program, rank)->used_groups >> group & 1)
            return true;
    return false;
}

/* The communicator of the rank's group, or of the pair in which it receives. Others find it by
 * those ranks. */
static gt_communicator *hold_group(folding *f, int group, bool receives, int rank) {
    gt_axis axis = f->mesh->groups[group].ranks;
    if (!f->group.ranks)
        gt_group_init(&f->group, f->cluster, &f->scratch);
    if (f->scratch.status != GT_OK)
        return NULL;
    gt_group_assign_axis(&f->group, axis,
                         receives ? gt_axis_neighbour(axis, rank, -axis.shift) : rank,
                         f->submission->member);
    f->group.id += (uint64_t)group << 32; /* two groups may have the same ranks */
    gt_communicator *held = gt_communicator_hold(f->network, &f->group);
    f->scratch.status = held ? GT_OK : GT_ERR_MEMORY;
    return held;
}

/* An engine of one rank, or classes that are all in one group. */
static void join_groups(folding *f) {
    gt_rank_class *first = f->fold->classes;
    for (int group = 0; group < f->mesh->group_count; group++) {
        if (first->communicators[group][0] || !uses_group(f->run, first->rank, group))
            continue;
        for (int receives = 0; receives <= (f->mesh->groups[group].ranks.shift != 0); receives++) {
            gt_communicator *held = hold_group(f, group, receives, first->rank);
            for (int c = 0; held && c < f->fold->class_count; c++)
                first[c].communicators[group][receives] = held;
        }
    }
}

static void join_axis(folding *f, int name, int *number_at) {
    gt_rank_fold *fold = f->fold;
    gt_axis axis = f->mesh->groups[name].ranks;
    group_class *groups = fold->groups + fold->group_count;
    gt_numbering numbers = {0};
    colour_groups(f, axis);
    for (int rank = 0; rank < f->cluster->ranks; rank++) {
        int first = first_of_group(axis, rank);
        bool counted = number_at[first] >= 0;
        if (!takes_part(f, rank) || counted)
            continue;
        if ((number_at[first] = gt_number_of(&numbers, f->sums[first])) < 0)
            f->scratch.status = GT_ERR_MEMORY;
        else
            groups[number_at[first]].count++;
    }
    fold->group_count += numbers.count;
    gt_numbering_clear(&numbers);
    for (int rank = 0; rank < f->cluster->ranks && f->scratch.status == GT_OK; rank++) {
        group_class *class = number_at[rank] >= 0 ? &groups[number_at[rank]] : NULL;
        if (class && !class->communicator) {
            gt_group_assign_axis(&f->group, axis, rank, f->submission->member);
            *class = (group_class){
                .communicator =
                    gt_communicator_create(f->network, &f->group, class->count * f->group.count),
                .group = name,
                .firsts = gt_pool_host(&fold->pool, (size_t) class->count, sizeof(int))};
            f->scratch.status = class->communicator && class->firsts ? GT_OK : GT_ERR_MEMORY;
        }
        if (class && f->scratch.status == GT_OK)
            class->firsts[class->count++] = rank;
    }
    for (gt_rank_class *class = fold->classes;
         f->scratch.status == GT_OK && class < fold->classes + fold->class_count; class ++) {
        class->communicators[name][0] =
            groups[number_at[first_of_group(axis, class->rank)]].communicator;
        if (axis.shift)
            class->communicators[name][1] =
                groups[number_at[gt_axis_neighbour(axis, class->rank, -axis.shift)]].communicator;
    }
}

static bool is_used(const folding *f, int group) {
    bool used = false;
    for (int c = 0; c < f->fold->class_count; c++)
        used |= uses_group(f->run, f->fold->classes[c].rank, group);
    return used;
}

/* On a mesh, groups of one colour share a communicator. A class of ranks is in one class of groups
 * on each axis. */
static void join_group_classes(folding *f) {
    gt_rank_fold *fold = f->fold;
    int *number_at = gt_pool_host(&f->scratch, (size_t)f->cluster->ranks, sizeof(int));
    fold->groups = gt_pool_host(
        &fold->pool, (size_t)fold->class_count * (size_t)f->mesh->group_count, sizeof(group_class));
    for (int name = 0; number_at && fold->groups && name < f->mesh->group_count; name++) {
        memset(number_at, -1, (size_t)f->cluster->ranks * sizeof(int));
        if (communicates(f->mesh->groups[name].ranks) || is_used(f, name))
            join_axis(f, name, number_at);
    }
}

/* Gives the class an entry for each pattern of its operations. True if one is new. */
static bool list_patterns(folding *f, const group_class *class, double *longest_round_s) {
    gt_communicator *communicator = class->communicator;
    const gt_pattern_traffic *newest = communicator->patterns;
    int stream = f->mesh->groups[class->group].stream;
    for (const gt_submission *s = f->run->submissions;
         s < f->run->submissions + f->run->submission_count; s++) {
        const gt_role *role = gt_role_for(s->program, communicator->group.ranks[0]);
        for (int i = role->first[stream]; i < role->count; i = role->ops[i].next) {
            if (!gt_op_communicates(&role->ops[i]) || role->ops[i].group != class->group)
                continue;
            const gt_cached_plan *plan = gt_communicator_plan(communicator, &role->ops[i]);
            for (const gt_phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
                 phase++) {
                gt_pattern_traffic *pattern = gt_shared_pattern(communicator, phase->pattern);
                if (pattern) /* a broadcast's root changes only with the members */
                    pattern->argument = phase->argument;
                else
                    f->scratch.status = GT_ERR_MEMORY;
                if (communicator->group.nodes > 1 && isfinite(f->network->flows.platform->hold_s))
                    *longest_round_s =
                        fmax(*longest_round_s, gt_round_undisturbed_s(&communicator->group, phase));
            }
        }
    }
    return communicator->patterns != newest;
}

static gt_status fold_mesh_links(folding *f) {
    gt_rank_fold *fold = f->fold;
    const gt_platform *platform = f->network->flows.platform;
    bool grown = false;
    double longest_round_s = 0;
    for (int g = 0; g < fold->group_count; g++)
        grown |= list_patterns(f, &fold->groups[g], &longest_round_s);
    gt_fold_request *requests =
        grown ? gt_pool_host(&f->scratch, (size_t)fold->group_count * GT_PATTERN_FAN_IN,
                             sizeof *requests)
              : NULL;
    int count = 0;
    for (const group_class *class = fold->groups;
         requests && class < fold->groups + fold->group_count; class ++)
        for (gt_pattern_traffic *pattern = class->communicator->patterns; pattern;
             pattern = pattern->next)
            requests[count++] = (gt_fold_request){.pattern = pattern->pattern,
                                                  .argument = pattern->argument,
                                                  .axis = f->mesh->groups[class->group].ranks,
                                                  .member = f->submission->member,
                                                  .ranks = class->firsts,
                                                  .rank_count = class->count,
                                                  .traffic = &pattern->traffic};
    if (count == 0)
        return GT_OK;
    gt_node_view view = {.apart = isfinite(platform->hold_s)};
    if (f->cluster->nodes > FEW_NODES)
        view = gt_choose_node_view(platform, longest_round_s, f->cluster->nodes, INFINITY);
    gt_link_fold_free(&fold->links);
    return gt_fold_links(&fold->links, &f->network->messages, view, requests, count,
                         f->run->engine->error);
}

static void fold_anew(folding *f) {
    gt_rank_fold *fold = f->fold;
    const gt_engine *engine = f->run->engine;
    fold->class_of = gt_pool_host(&fold->pool, (size_t)engine->hosted, sizeof(int));
    if (engine->hosted > 1)
        gt_group_init(&f->group, f->cluster, &f->scratch);
    if (fold->pool.status != GT_OK || f->scratch.status != GT_OK)
        return;
    fold->noise.drawn = gt_choose_drawn(f->run);
    int count = engine->hosted == 1 ? 1 : sort_into_classes(f);
    if (f->scratch.status == GT_OK)
        make_classes(f, count);
    if (fold->classes && engine->hosted > 1 && gt_is_divided(f->mesh))
        join_group_classes(f);
}

uint64_t gt_programs_key(const gt_class_run *run) {
    uint64_t key = 1;
    for (const gt_submission *s = run->submissions; s < run->submissions + run->submission_count;
         s++)
        key = gt_combine64(key + (uintptr_t)s->program,
                           s->program->revision + ((uint64_t)s->steps << 32));
    return key;
}

gt_status gt_fold_ranks(gt_rank_fold *fold, gt_class_run *run, gt_network_model *network) {
    folding f = {.fold = fold,
                 .run = run,
                 .network = network,
                 .submission = run->submissions,
                 .mesh = &run->submissions->program->mesh,
                 .cluster = &run->scenario->cluster};
    uint64_t key = f.submission->membership, programs = gt_programs_key(run);
    if (f.submission->batch && run->engine->hosted > 1)
        key = gt_hash_bytes(key, f.submission->batch, (size_t)f.cluster->ranks * sizeof(int));
    if (fold->classes && fold->key == key && fold->planned_for == programs)
        return GT_OK;
    if (!fold->classes || fold->key != key) {
        gt_rank_fold_free(fold);
        fold_anew(&f);
    }
    gt_status status = GT_OK;
    if (fold->pool.status == GT_OK && f.scratch.status == GT_OK && fold->groups)
        status = fold_mesh_links(&f);
    else if (fold->pool.status == GT_OK && f.scratch.status == GT_OK)
        join_groups(&f);
    if (fold->pool.status != GT_OK || f.scratch.status != GT_OK)
        status = GT_FAIL_MEMORY(run->engine->error);
    if (status == GT_OK)
        status = gt_noise_plan(&fold->noise, run, fold->classes, fold->class_count, fold->class_of);
    gt_pool_free(&f.scratch);
    fold->key = key;
    fold->planned_for = programs;
    return status;
}

void gt_rank_fold_free(gt_rank_fold *fold) {
    for (int group = 0; fold->classes && !fold->groups && group < GT_MAX_GROUPS; group++)
        for (int receives = 0; receives < 2; receives++)
            if (fold->classes->communicators[group][receives])
                fold->classes->communicators[group][receives]->holders--;
    for (int g = 0; fold->groups && g < fold->group_count; g++)
        gt_communicator_destroy(fold->groups[g].communicator);
    gt_noise_free(&fold->noise);
    gt_link_fold_free(&fold->links);
    gt_pool_free(&fold->pool);
    *fold = (gt_rank_fold){0};
}
