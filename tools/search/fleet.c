/* A few nodes are tried in every count. Of many, the best are taken first: the quickest, the
 * cheapest for their work or the largest, in units of whole stages. */
#include "search/fleet.h"

#include "base/hash.h"
#include "result/failures.h"
#include "scenario/layers.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_COUNTS = 64, FEW_KINDS = 6 };
/* A GPU's speed beside another's varies with the layout, by less than this. */
static const double PACE_DOUBT = 1.05;

typedef struct gt_fleet_entry {
    uint64_t key;
    void *value;
    struct gt_fleet_entry *next;
} entry;

/* Its value is NULL at first. NULL without memory. */
static entry *entry_of(gt_fleet *fleet, uint64_t key) {
    entry **link = &fleet->entries[key % GT_FLEET_BUCKETS];
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    if (!*link && (*link = gt_pool_host(&fleet->pool, 1, sizeof **link)))
        (*link)->key = key;
    return *link;
}

bool gt_is_new_to(gt_fleet *fleet, uint64_t key) {
    int count = fleet->seen.count, number = gt_number_of(&fleet->seen, key);
    if (number < 0)
        fleet->pool.status = GT_ERR_MEMORY;
    return number == count;
}

/* The sums over some runs. */
typedef struct tally {
    int nodes, ranks, of_member[GT_MOST_MEMBERS];
    double price, interruptions_per_s;
    uint64_t key;
} tally;

static void add_unit(const gt_fleet *fleet, const gt_node_unit *unit, tally *sum) {
    uint64_t key = 0;
    for (const gt_node_run *run = unit->runs; run < unit->runs + unit->run_count; run++) {
        const gt_node_group *group = gt_group_of_node(fleet->lasting.cluster, run->nodes.first);
        int count = run->nodes.count;
        sum->nodes += count;
        sum->of_member[run->member] += count;
        sum->price += group->has_price ? count * group->price : NAN;
        sum->interruptions_per_s +=
            group->interrupted_every_s > 0 ? count / group->interrupted_every_s : 0;
        key = gt_combine64(key + (uint64_t)run->nodes.first, (uint64_t)count);
    }
    sum->ranks += unit->ranks;
    sum->key += key;
}

static bool keeps_rules(const gt_node_rules *rules, const tally *sum) {
    int members = 0;
    for (int m = 0; rules && m < GT_MOST_MEMBERS; m++) {
        if (sum->of_member[m] > 0 && sum->of_member[m] < rules->least_nodes[m])
            return false;
        members += sum->of_member[m] > 0;
    }
    return !rules || members >= rules->least_members;
}

/* It leaves out spares and the wait for repairs, so it errs low. */
static void fill_rental(const gt_layout_search *asked, const tally *sum, gt_rental *rental) {
    static const double LONG_JOB_S = 3e6;
    const gt_budget *job = &asked->base->budget;
    double steps = job->samples > 0 ? job->samples / (double)asked->request->global_batch : 1;
    double time_s =
        steps * gt_failing_job_on(job, sum->nodes, sum->interruptions_per_s, LONG_JOB_S).running_s /
        LONG_JOB_S;
    time_s = asked->node_rules && isfinite(time_s) ? time_s : steps;
    *rental = (gt_rental){.nodes = sum->nodes,
                          .ranks = sum->ranks,
                          .per_second = {.time_s = time_s, .cost = time_s * sum->price / 3600},
                          .own_best_s = INFINITY,
                          .best_s = INFINITY};
    if (asked->node_rules && asked->bars.count > 0)
        gt_raise_ceilings(&asked->bars, rental->per_second, rental->ceilings_s);
    else
        memcpy(rental->ceilings_s, asked->ceilings_s, sizeof rental->ceilings_s);
}

static gt_rental *rental_of(gt_fleet *fleet, const tally *sum) {
    uint64_t key = gt_hash_bytes((uint64_t)sum->ranks, sum->of_member, sizeof sum->of_member);
    entry *known = entry_of(fleet, gt_hash_double(key, isnan(sum->price) ? 0 : (float)sum->price));
    if (known && !known->value && (known->value = gt_pool_host(&fleet->pool, 1, sizeof(gt_rental))))
        fill_rental(fleet->asked, sum, known->value);
    return known ? known->value : NULL;
}

static void count_gpus(gt_fleet *fleet, gt_selection *selection) {
    const gt_cluster *cluster = fleet->lasting.cluster;
    double *ranks = gt_pool_host(&fleet->pool, (size_t)cluster->gpu_kinds, sizeof *ranks);
    for (const gt_node_unit *unit = selection->units;
         ranks && unit < selection->units + selection->unit_count; unit++) {
        for (const gt_node_run *run = unit->runs; run < unit->runs + unit->run_count; run++) {
            int first = gt_first_rank_of_node(cluster, run->nodes.first);
            for (int rank = first; rank < first + run->gpus; rank++)
                ranks[gt_group_of_rank(cluster, rank)->gpu_kind] +=
                    run->nodes.count / fleet->lasting.slowdowns[rank];
        }
    }
    selection->ranks_of_gpu = ranks;
}

/* The selections for one size of stage, while they are listed. */
typedef struct listing {
    gt_fleet *fleet;
    int stage_ranks;
    gt_selection **end;
} listing;

static void offer(listing *l, const gt_node_unit *units, int count, const tally *sum) {
    gt_fleet *fleet = l->fleet;
    int stage_ranks = l->stage_ranks == GT_ONE_STAGE ? sum->ranks : l->stage_ranks,
        ranks = sum->ranks / gt_block_count(&fleet->asked->base->layout);
    if (sum->ranks == 0 || ranks % stage_ranks != 0 || ranks / stage_ranks > fleet->most_stages ||
        !keeps_rules(fleet->asked->node_rules, sum) ||
        !gt_is_new_to(fleet, gt_combine64(sum->key, (uint64_t)l->stage_ranks)))
        return;
    gt_selection *selection = gt_pool_host(&fleet->pool, 1, sizeof *selection);
    if (!selection)
        return;
    *selection = (gt_selection){.rental = rental_of(fleet, sum),
                                .stage_ranks = stage_ranks,
                                .stages = ranks / stage_ranks,
                                .units = units,
                                .unit_count = count};
    count_gpus(fleet, selection);
    if (fleet->pool.status != GT_OK)
        return;
    *l->end = selection;
    l->end = &selection->next;
}

static void offer_all(listing *l, const gt_node_unit *units, int count) {
    tally sum = {0};
    for (int u = 0; u < count; u++)
        add_unit(l->fleet, &units[u], &sum);
    offer(l, units, count, &sum);
}

/* `kinds` are the first run of each, and `counts` how many nodes to take of them. */
static void offer_counts(listing *l, const gt_node_run *const *kinds, const int *counts,
                         int kind_count) {
    gt_fleet *fleet = l->fleet;
    int nodes = 0, ranks = 0, taken = 0;
    for (int k = 0; k < kind_count; k++) {
        nodes += counts[k];
        ranks += counts[k] * kinds[k]->gpus;
    }
    if (nodes == 0 || (l->stage_ranks != GT_ONE_STAGE && ranks % l->stage_ranks != 0))
        return;
    gt_node_run *runs = gt_pool_host(&fleet->pool, (size_t)nodes, sizeof *runs);
    gt_node_unit *units = gt_pool_host(&fleet->pool, (size_t)nodes, sizeof *units);
    for (int k = 0; runs && units && k < kind_count; k++) {
        int left = counts[k];
        for (const gt_node_run *run = kinds[k]; left > 0; run++) {
            for (int n = 0; run->kind == kinds[k]->kind && n < run->nodes.count && left > 0;
                 n++, left--, taken++) {
                runs[taken] = *run;
                runs[taken].nodes = (gt_node_range){.first = run->nodes.first + n, .count = 1};
                units[taken] = (gt_node_unit){&runs[taken], .run_count = 1, .ranks = run->gpus};
            }
        }
    }
    offer_all(l, units, taken);
}

/* False if there are too many. */
static bool offer_every_count(listing *l) {
    const gt_node_run *kinds[FEW_KINDS];
    int most[FEW_KINDS] = {0}, counts[FEW_KINDS], kind_count = 0;
    for (const gt_node_run *run = l->fleet->runs; run < l->fleet->runs + l->fleet->run_count;
         run++) {
        int k = 0;
        while (k < kind_count && kinds[k]->kind != run->kind)
            k++;
        if (k == FEW_KINDS)
            return false;
        if (k == kind_count)
            kinds[kind_count++] = run;
        most[k] += run->nodes.count;
    }
    double choices = 1;
    for (int k = 0; k < kind_count; k++)
        choices *= most[k] + 1;
    for (int choice = (int)fmin(choices, FEW_COUNTS + 1); choices <= FEW_COUNTS && choice-- > 0;) {
        for (int k = 0, rest = choice; k < kind_count; rest /= most[k++] + 1)
            counts[k] = rest % (most[k] + 1);
        offer_counts(l, kinds, counts, kind_count);
    }
    return choices <= FEW_COUNTS;
}

typedef enum merit { BY_SPEED, BY_PRICE, BY_MEMORY, MERITS } merit;
/* What the nodes of one stage have in common. A striped stage has an equal part at each site. */
typedef enum mixing { ANY_NODES, ONE_SITE, ONE_MEMBER, STRIPED, MIXINGS } mixing;

typedef struct packing {
    merit merit;
    mixing mixing;
    bool only_healthy;
} packing;

static int compare(double a, double b) {
    return (a > b) - (a < b);
}

static int by_merit(const gt_node_run *a, const gt_node_run *b, merit first) {
    const int orders[] = {first == BY_PRICE    ? compare(a->dearness, b->dearness)
                          : first == BY_MEMORY ? compare(a->smallness, b->smallness)
                                               : 0,
                          compare(a->pace, b->pace), compare(a->hindrance, b->hindrance),
                          compare(a->smallness, b->smallness), compare(a->dearness, b->dearness)};
    for (size_t i = 0; i < sizeof orders / sizeof orders[0]; i++)
        if (orders[i] != 0)
            return orders[i];
    return a->nodes.first - b->nodes.first;
}

/* Nodes of different bins never share a stage, or a part of a striped one. */
static int bin_of(const gt_node_run *run, mixing rule) {
    return rule == ANY_NODES ? 0
                             : run->site * GT_MOST_MEMBERS + (rule == ONE_MEMBER ? run->member : 0);
}

static int by_bin(const void *a, const void *b, void *context) {
    const packing *how = context;
    int bins = bin_of(a, how->mixing) - bin_of(b, how->mixing);
    return bins != 0 ? bins : by_merit(a, b, how->merit);
}

static int by_weakest(const void *a, const void *b, void *context) {
    const gt_node_unit *x = a, *y = b;
    return by_merit(&x->runs[x->run_count - 1], &y->runs[y->run_count - 1],
                    ((const packing *)context)->merit);
}

/* Units, and the runs that they are cut into. */
typedef struct packed {
    gt_node_run *runs;
    gt_node_unit *units;
    int run_count, unit_count;
} packed;

/* Cuts one bin's runs into the smallest units of whole stages. What is left over stays out. */
static void pack_bin(const gt_node_run *run, const gt_node_run *end, int stage_ranks,
                     int most_ranks, packed *into) {
    gt_node_unit open = {.runs = &into->runs[into->run_count]};
    for (int used = 0; run < end && most_ranks > 0;) {
        int count = 0;
        do
            count++;
        while (
            used + count < run->nodes.count &&
            (stage_ranks == GT_ONE_STAGE || (open.ranks + count * run->gpus) % stage_ranks != 0));
        gt_node_run *own = &into->runs[into->run_count++];
        *own = *run;
        own->nodes = (gt_node_range){.first = run->nodes.first + used, .count = count};
        open.run_count++;
        open.ranks += count * run->gpus;
        if ((used += count) == run->nodes.count) {
            run++;
            used = 0;
        }
        if (stage_ranks != GT_ONE_STAGE && open.ranks % stage_ranks != 0)
            continue;
        most_ranks -= open.ranks;
        into->units[into->unit_count++] = open;
        open = (gt_node_unit){.runs = own + 1};
    }
}

/* Joins the first unit of each site into one, then the second, and so on. */
static void stripe(const int *starts, int sites, int part_ranks, packed *p) {
    gt_node_unit *joined = p->units + p->unit_count;
    int count = 0;
    for (bool is_whole = true; is_whole; count += is_whole) {
        joined[count] = (gt_node_unit){.runs = &p->runs[p->run_count]};
        for (int site = 0; is_whole && site < sites; site++) {
            const gt_node_unit *part = &p->units[starts[site] + count];
            if (!(is_whole = starts[site] + count < starts[site + 1] && part->ranks == part_ranks))
                break;
            memcpy(&p->runs[p->run_count], part->runs, (size_t)part->run_count * sizeof *p->runs);
            p->run_count += part->run_count;
            joined[count].run_count += part->run_count;
            joined[count].ranks += part_ranks;
        }
    }
    p->units = joined;
    p->unit_count = count;
}

static void offer_best_first(listing *l, packing how, gt_node_run *sorted) {
    gt_fleet *fleet = l->fleet;
    int count = 0, bins = 0, starts[GT_MAX_SITES * GT_MOST_MEMBERS + 1] = {0};
    for (const gt_node_run *run = fleet->runs; run < fleet->runs + fleet->run_count; run++)
        if (!how.only_healthy || run->hindrance == 1)
            sorted[count++] = *run;
    qsort_r(sorted, (size_t)count, sizeof *sorted, by_bin, &how);
    uint64_t key = gt_combine64((uint64_t)l->stage_ranks, how.mixing == STRIPED);
    for (int r = 0; r < count; r++) {
        bins += r == 0 || bin_of(&sorted[r], how.mixing) != bin_of(&sorted[r - 1], how.mixing);
        key = gt_combine64(key + (uint64_t)bins, (uint64_t)sorted[r].nodes.first);
    }
    if (count == 0 || !gt_is_new_to(fleet, key + (bins > 1 ? how.merit : 0)) ||
        (how.mixing == STRIPED &&
         (bins == 1 || l->stage_ranks < bins || l->stage_ranks % bins != 0)))
        return;
    int part_ranks = l->stage_ranks / (how.mixing == STRIPED ? bins : 1);
    size_t room = 2 * ((size_t)count + (size_t)bins * (size_t)fleet->most_stages) + 1;
    packed p = {.runs = gt_pool_host(&fleet->pool, room, sizeof *p.runs),
                .units = gt_pool_host(&fleet->pool, room, sizeof *p.units)};
    if (!p.runs || !p.units)
        return;
    for (int first = 0, end = 0, bin = 1; first < count;
         first = end, starts[bin++] = p.unit_count) {
        while (end < count &&
               bin_of(&sorted[end], how.mixing) == bin_of(&sorted[first], how.mixing))
            end++;
        double most_ranks = part_ranks ? (double)part_ranks * fleet->most_stages : GT_MAX_RANKS;
        pack_bin(sorted + first, sorted + end, part_ranks, (int)fmin(most_ranks, GT_MAX_RANKS), &p);
    }
    if (how.mixing == STRIPED)
        stripe(starts, bins, part_ranks, &p);
    qsort_r(p.units, (size_t)p.unit_count, sizeof *p.units, by_weakest, &how);
    tally sum = {0};
    for (int u = 0; u < p.unit_count; u++) {
        add_unit(fleet, &p.units[u], &sum);
        offer(l, p.units, u + 1, &sum);
    }
}

static void list_selections(listing *l) {
    gt_fleet *fleet = l->fleet;
    const gt_layout_search *asked = fleet->asked;
    offer_all(l, fleet->ideal.units, 1);
    if (!asked->node_rules)
        return;
    bool has_every_count = offer_every_count(l),
         weighs_cost = asked->request->settings.deadline_s + asked->request->settings.budget > 0;
    gt_node_run *sorted = gt_pool_host(&fleet->pool, (size_t)fleet->run_count, sizeof *sorted);
    for (int way = 0; sorted && way < 2 * MERITS * MIXINGS; way++) {
        packing how = {.mixing = (mixing)(way % MIXINGS),
                       .merit = (merit)(way / MIXINGS % MERITS),
                       .only_healthy = way >= MERITS * MIXINGS};
        if ((how.merit != BY_PRICE || weighs_cost) && (!has_every_count || how.mixing == STRIPED))
            offer_best_first(l, how, sorted);
    }
}

gt_selection *gt_selections_for(gt_fleet *fleet, int stage_ranks) {
    entry *known = entry_of(fleet, gt_mix64((uint64_t)stage_ranks + 1));
    if (known && !known->value &&
        (known->value = gt_pool_host(&fleet->pool, 1, sizeof(gt_selection *))))
        list_selections(
            &(listing){.fleet = fleet, .stage_ranks = stage_ranks, .end = known->value});
    return known && known->value ? *(gt_selection **)known->value : NULL;
}

static gt_node_run run_at(const gt_fleet *fleet, int node) {
    const gt_layout_search *asked = fleet->asked;
    const gt_cluster *cluster = fleet->lasting.cluster;
    const gt_fabric *fabric = &cluster->network.fabric;
    const gt_node_group *group = gt_group_of_node(cluster, node);
    const gt_lasting_node *own = &fleet->lasting.nodes[node];
    int listed = gt_listed_cluster(asked->base)->group_of[group->listed_node],
        zone = fabric->zone_of ? fabric->zone_of[node] : 0;
    gt_node_run run = {
        .nodes = {.first = node, .count = own->alike_until - node},
        .gpus = (int)group->gpus,
        .member = asked->node_rules ? (int)json_integer_value(json_array_get(
                                          asked->node_rules->member_of, (size_t)listed))
                                    : 0,
        .site = fabric->wide ? zone : 0,
        .pace = group->pace * group->speed * own->slowdown,
        .hindrance =
            (group->nic_rate > 0 ? group->nic_rate / own->nic_rate : 1) *
            (fabric->uplink_rate ? fabric->uplink_rate[zone] / fleet->lasting.fabric_rate[zone]
                                 : 1),
        .smallness = 1 / group->gpu.memory_bytes};
    run.dearness = run.pace * group->price / run.gpus;
    const double facts[] = {run.member,      run.site,
                            run.pace,        run.hindrance,
                            run.gpus,        group->gpu_kind,
                            group->nic_rate, (double)group->nics,
                            group->price,    own->is_uneven ? node : -1};
    run.kind = gt_hash_bytes(0, facts, sizeof facts);
    return run;
}

/* All the nodes, as if each did its work for as little as the cheapest, and none ever failed. */
static void describe_ideal(gt_fleet *fleet, gt_node_unit *all) {
    const gt_scenario *base = fleet->asked->base;
    tally sum = {0};
    double least = INFINITY, speed = 0;
    *all = (gt_node_unit){
        .runs = fleet->runs, .run_count = fleet->run_count, .ranks = base->cluster.ranks};
    add_unit(fleet, all, &sum);
    for (const gt_node_run *run = fleet->runs; run < fleet->runs + fleet->run_count; run++) {
        least = fmin(least, run->dearness);
        speed += run->nodes.count * run->gpus / run->pace;
    }
    fleet->ideal = (gt_selection){.units = all, .unit_count = 1};
    count_gpus(fleet, &fleet->ideal);
    if (!fleet->asked->node_rules) {
        fleet->ideal.rental = rental_of(fleet, &sum);
    } else if ((fleet->ideal.rental = gt_pool_host(&fleet->pool, 1, sizeof(gt_rental)))) {
        sum.price = isnan(sum.price)
                        ? NAN
                        : least * speed / PACE_DOUBT / gt_slowest_rank_factor(base, sum.ranks);
        sum.nodes = 0;
        sum.interruptions_per_s = 0;
        fill_rental(fleet->asked, &sum, fleet->ideal.rental);
    }
}

gt_status gt_fleet_init(gt_fleet *fleet, const gt_layout_search *asked, gt_error *error) {
    const gt_scenario *base = asked->base;
    *fleet =
        (gt_fleet){.asked = asked,
                   .most_stages = (int)fmin((double)base->workload.language.architecture.layers + 2,
                                            GT_MAX_CHUNKS)};
    GT_TRY(gt_lasting_init(&fleet->lasting, &base->cluster, &base->conditions, error));
    const gt_lasting_node *nodes = fleet->lasting.nodes;
    for (int node = 0; node < base->cluster.nodes; node = nodes[node].alike_until)
        fleet->run_count++;
    gt_node_run *run = fleet->runs =
        gt_pool_host(&fleet->pool, (size_t)fleet->run_count, sizeof *run);
    gt_node_unit *all = gt_pool_host(&fleet->pool, 1, sizeof *all);
    GT_TRY(gt_pool_check(&fleet->pool, error));
    double least_hindrance = INFINITY;
    for (int node = 0; node < base->cluster.nodes; node = nodes[node].alike_until, run++) {
        *run = run_at(fleet, node);
        least_hindrance = fmin(least_hindrance, run->hindrance);
    }
    for (run = fleet->runs; run < fleet->runs + fleet->run_count; run++)
        run->hindrance /= least_hindrance;
    describe_ideal(fleet, all);
    return gt_pool_check(&fleet->pool, error);
}

void gt_fleet_free(gt_fleet *fleet) {
    gt_lasting_free(&fleet->lasting);
    gt_numbering_clear(&fleet->seen);
    gt_pool_free(&fleet->pool);
}
