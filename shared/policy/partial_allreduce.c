/* partial-allreduce: leaves slow workers out of the all-reduce, and takes them back. */
#include "policy/account.h"

#include "base/units.h"

#include <math.h>

/* Ranks are ordered by a histogram of their times, in bins 1% wide, so the cost is linear. */
enum { BINS = 1024 };
static const double BIN_RATIO = 1.01;
/* The delay per byte must move by this factor before links are timed again. */
static const double REPROBE_RATIO = 1.5;
/* Short probes are noisy: a link counts as slow only under this share of the fastest. */
static const double SLOW_LINK = 0.5;
/* What a probe sends, the longest that it takes, and a time that no job needs to weigh. */
static const double PROBE_BYTES = 256 << 10, LONGEST_PROBE_S = 1, CHEAP_PROBE_S = 0.01;
/* Of the time, for probes while they find no link slower than the others. */
static const double PROBING_SHARE = 0.003;
/* An exclusion whose risk the account cannot bear goes ahead once waiting has cost this many times
 * that risk: a straggler that has lasted so long is likely to last. Earlier losses raise the bar.
 */
static const double PROOF = 8;

typedef struct settings {
    double data_weight, margin, max_loss;
    int64_t min_workers, patience, horizon;
    int per_node, redistribute;
} settings;

static const gt_option OPTIONS[] = {
    {"data_weight", GT_OPTION_NUMBER, offsetof(settings, data_weight), 0, 100, "0.5", NULL,
     "The price of unseen data: goodput is multiplied by (share of ranks) to this power."},
    {"min_workers", GT_OPTION_INTEGER, offsetof(settings, min_workers), 1, 1e9, "half", "half",
     "The fewest ranks that take part."},
    {"margin", GT_OPTION_SHARE, offsetof(settings, margin), 0, 10, "5%", NULL,
     "The gain in goodput that an exclusion must bring."},
    {"patience", GT_OPTION_INTEGER, offsetof(settings, patience), 1, 1e6, "3", NULL,
     "Steps, or probes of an excluded rank, for which a change must look right."},
    {"horizon", GT_OPTION_INTEGER, offsetof(settings, horizon), 1, 1e9, "100", NULL,
     "Steps within which an exclusion, or a return, must repay the transfer of state."},
    GT_MAX_LOSS_OPTION(settings),
    {"unit", GT_OPTION_CHOICE, offsetof(settings, per_node), 0, 0, "rank", "rank|node",
     "Leave out single ranks, or whole nodes."},
    {"shard", GT_OPTION_CHOICE, offsetof(settings, redistribute), 0, 0, "skip", "skip|redistribute",
     "Skip an excluded rank's data, or let the others take turns on it, which waives data_weight."},
    {0}};

typedef struct worker {
    double recent_s[3]; /* compute times; their median ignores one odd step */
    double link_rate;   /* at the last probe; 0 before any */
    double step_s;      /* what a step would take if this rank were the slowest member */
    double exposed_s;   /* the part of that which is its link */
    int64_t reports, streak;
    bool fresh;
} worker;

typedef struct watch {
    double probed_delay_per_byte;
    double full_fan_out;
    double leaving_forgone_s, return_forgone_s; /* by putting off the changes that are due */
    double unbooked_steps;                      /* since the last report of a rank that is out */
    double next_probe_s;
    gt_account account;
    worker workers[];
} watch;

const gt_policy_field gt_partial_allreduce_fields[] = {
    {"probed_delay_per_byte", GT_STATE_FLOAT64, offsetof(watch, probed_delay_per_byte), 1},
    GT_OPTIONAL_FIELD(watch, full_fan_out, GT_STATE_FLOAT64),
    GT_OPTIONAL_FIELD(watch, leaving_forgone_s, GT_STATE_FLOAT64),
    GT_OPTIONAL_FIELD(watch, return_forgone_s, GT_STATE_FLOAT64),
    GT_OPTIONAL_FIELD(watch, unbooked_steps, GT_STATE_FLOAT64),
    GT_OPTIONAL_FIELD(watch, next_probe_s, GT_STATE_FLOAT64),
    GT_ACCOUNT_FIELDS(watch),
    {"recent_s.0", GT_STATE_FLOAT64, offsetof(watch, workers[0].recent_s[0]), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"recent_s.1", GT_STATE_FLOAT64, offsetof(watch, workers[0].recent_s[1]), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"recent_s.2", GT_STATE_FLOAT64, offsetof(watch, workers[0].recent_s[2]), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"link_rate", GT_STATE_FLOAT64, offsetof(watch, workers[0].link_rate), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"step_s", GT_STATE_FLOAT64, offsetof(watch, workers[0].step_s), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"exposed_s", GT_STATE_FLOAT64, offsetof(watch, workers[0].exposed_s), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"reports", GT_STATE_INT64, offsetof(watch, workers[0].reports), GT_ONE_PER_RANK,
     sizeof(worker)},
    {"streak", GT_STATE_INT64, offsetof(watch, workers[0].streak), GT_ONE_PER_RANK, sizeof(worker)},
    {"fresh", GT_STATE_BOOL, offsetof(watch, workers[0].fresh), GT_ONE_PER_RANK, sizeof(worker)},
    {0}};

int gt_fewest_members(const void *config, const gt_policy_setup *setup) {
    const settings *s = config;
    return s->min_workers < 0 ? (setup->ranks + 1) / 2 : (int)s->min_workers;
}

static gt_status check(const void *config, const gt_policy_setup *setup, gt_error *error) {
    if (gt_fewest_members(config, setup) > setup->ranks)
        return GT_FAIL(error, GT_ERR_INPUT, "min_workers is more than the cluster's %d ranks",
                       setup->ranks);
    return GT_OK;
}

static size_t state_bytes(const void *config, const gt_policy_setup *setup) {
    (void)config;
    return sizeof(watch) + (size_t)setup->ranks * sizeof(worker);
}

static void start(const void *config, const gt_policy_setup *setup, void *state,
                  gt_decision *decision) {
    (void)state;
    decision->redistribute = ((const settings *)config)->redistribute;
    decision->probe_links = PROBE_BYTES / setup->link_rate < CHEAP_PROBE_S;
}

static void remember(worker *w, const gt_rank_observation *seen) {
    if (!isnan(seen->link_rate))
        w->link_rate = fmax(seen->link_rate, 1e-3);
    w->fresh = !isnan(seen->compute_s);
    if (w->fresh && !seen->member && isnan(seen->link_rate)) /* it is not timing its link */
        w->link_rate = 0;
    if (!w->fresh)
        return;
    if (w->reports == 0)
        w->recent_s[0] = w->recent_s[1] = w->recent_s[2] = seen->compute_s;
    w->recent_s[w->reports++ % 3] = seen->compute_s;
}

static double compute_s(const worker *w) {
    const double *t = w->recent_s;
    return fmax(fmin(t[0], t[1]), fmin(fmax(t[0], t[1]), t[2]));
}

static double link_share(const worker *w, double fastest_rate) {
    return w->link_rate > 0 && w->link_rate < SLOW_LINK * fastest_rate ? w->link_rate / fastest_rate
                                                                       : 1;
}

static double fastest_link_rate(const gt_policy_setup *setup, const worker *workers) {
    double rate = 0;
    for (int r = 0; r < setup->ranks; r++)
        rate = fmax(rate, workers[r].link_rate);
    return rate;
}

/* Among the members. */
static double slowest_link_share(const gt_policy_setup *setup, const gt_observation *seen,
                                 const worker *workers) {
    double fastest_rate = fastest_link_rate(setup, workers), share = 1;
    for (int r = 0; r < setup->ranks; r++)
        if (seen->rank[r].member)
            share = fmin(share, link_share(&workers[r], fastest_rate));
    return share;
}

/* The measured delay is that of the slowest member's link; other links scale it, and so do the
 * bytes that a return would add. Returns whether any link is slow. */
static bool estimate_steps(const gt_policy_setup *setup, const gt_observation *seen, watch *w) {
    worker *workers = w->workers;
    double growth = gt_growth_with_all(&w->full_fan_out, setup, seen);
    double hidden_share = gt_hidden_share(setup, seen);
    bool any_slow = false;
    for (int r = 0; r < setup->ranks; r++)
        remember(&workers[r], &seen->rank[r]);
    double fastest_rate = fastest_link_rate(setup, workers);
    double slowest_share = slowest_link_share(setup, seen, workers);
    for (int r = 0; r < setup->ranks; r++) {
        double share = link_share(&workers[r], fastest_rate);
        any_slow |= share < 1;
        double delay_s = seen->communication_s * (seen->rank[r].member ? 1 : growth);
        /* A link that is still slow would cost no less than it did. */
        double least_s = !seen->rank[r].member && share < 1 ? workers[r].exposed_s : 0;
        workers[r].exposed_s =
            fmax(least_s, delay_s * slowest_share / share - hidden_share * compute_s(&workers[r]));
        /* Nobody leaves for a slowdown that has just ended. */
        double own_s =
            fmin(compute_s(&workers[r]), seen->rank[r].member ? seen->rank[r].compute_s : NAN);
        workers[r].step_s =
            seen->rank[r].down ? INFINITY : fmax(own_s + workers[r].exposed_s, 1e-12);
    }
    return any_slow;
}

/* The ranks that leave and return together with `first`: itself, or its node. */
static int unit_end(const settings *s, const gt_policy_setup *setup, int first) {
    int end = first + 1;
    while (s->per_node && end < setup->ranks && setup->node_of[end] == setup->node_of[first])
        end++;
    return end;
}

static void level_units(const settings *s, const gt_policy_setup *setup, worker *workers) {
    for (int first = 0, end; s->per_node && first < setup->ranks; first = end) {
        end = unit_end(s, setup, first);
        double slowest_s = 0;
        for (int r = first; r < end; r++)
            slowest_s = fmax(slowest_s, workers[r].step_s);
        for (int r = first; r < end; r++)
            workers[r].step_s = slowest_s;
    }
}

typedef struct limits {
    double leave_s, return_s; /* a member over the first leaves; others under the second return */
    int kept;                 /* ranks within leave_s */
} limits;

/* Goodput is G(m) = m (m / N)^gamma / t(m). Each limit is the time of the largest m whose goodput
 * is within a margin of the best; returning needs half the margin, which gives hysteresis. */
static limits find_limits(const settings *s, const gt_policy_setup *setup, const worker *workers) {
    int count[BINS] = {0};
    double slowest_s[BINS] = {0}, goodput[BINS] = {0}, fastest_s = INFINITY, best = 0;
    for (int r = 0; r < setup->ranks; r++)
        fastest_s = fmin(fastest_s, workers[r].step_s);
    for (int r = 0; r < setup->ranks; r++) {
        if (isinf(workers[r].step_s))
            continue;
        int bin = (int)fmin(log(workers[r].step_s / fastest_s) / log(BIN_RATIO), BINS - 1);
        count[bin]++;
        slowest_s[bin] = fmax(slowest_s[bin], workers[r].step_s);
    }
    double gamma = s->redistribute ? 0 : s->data_weight;
    for (int bin = 0, kept = 0; bin < BINS; bin++) {
        count[bin] = kept += count[bin];
        if (slowest_s[bin] > 0 && kept >= gt_fewest_members(s, setup))
            goodput[bin] = pow((double)kept / setup->ranks, 1 + gamma) / slowest_s[bin];
        best = fmax(best, goodput[bin]);
    }
    limits found = {INFINITY, INFINITY, setup->ranks};
    for (int bin = 0; bin < BINS && best > 0; bin++) {
        if (goodput[bin] * (1 + s->margin) >= best)
            found = (limits){slowest_s[bin], found.return_s, count[bin]};
        if (goodput[bin] * (1 + s->margin / 2) >= best)
            found.return_s = slowest_s[bin];
    }
    return found;
}

static bool is_due(const worker *w, bool member, const limits *limit) {
    return member ? w->step_s > limit->leave_s
                  : isfinite(w->step_s) && w->step_s <= limit->return_s;
}

/* The ranks, and the times of a step, that the account turns on. Those who are down do not count.
 */
typedef struct census {
    int members, leaving, out, returning;
    double step_s;        /* with the members */
    double unmanaged_s;   /* with those who are out and have just reported; 0 if none has */
    double slowest_share; /* of the fastest link, that the slowest member's has */
} census;

static census take_census(const gt_policy_setup *setup, const gt_observation *seen, watch *w,
                          const limits *limit) {
    census c = {.slowest_share = slowest_link_share(setup, seen, w->workers)};
    double growth = gt_growth_with_all(&w->full_fan_out, setup, seen);
    for (int r = 0; r < setup->ranks; r++) {
        const worker *one = &w->workers[r];
        bool member = seen->rank[r].member, due = is_due(one, member, limit);
        if (isinf(one->step_s))
            continue;
        *(member ? &c.members : &c.out) += 1;
        *(member ? &c.leaving : &c.returning) += due;
        c.step_s = fmax(c.step_s, member ? one->step_s : 0);
        if (!member && one->fresh)
            c.unmanaged_s = fmax(c.unmanaged_s, seen->rank[r].compute_s + one->exposed_s / growth);
    }
    return c;
}

/* Whether those who are due may leave. At worst they recover at once, and sit out some steps before
 * they are sent the state, over a link that has recovered too. */
static bool may_leave(const settings *s, const gt_policy_setup *setup, watch *w,
                      const gt_statement *now, const census *c, const limits *limit) {
    double absent = (double)(c->leaving + c->out) / (c->members + c->out);
    double gain_s = c->step_s * (c->members - c->leaving) / c->members - limit->leave_s;
    double transfer_s = setup->rejoin_bytes * now->byte_s * c->slowest_share;
    double noticing_s = ((double)s->patience + 1) * (absent * limit->leave_s + now->agreement_s);
    double risk_s = fmin(transfer_s + noticing_s, now->steps_left * absent * limit->leave_s);
    /* One slow step says little of the unobserved ones before it. */
    double steps = w->leaving_forgone_s > 0 ? fmin(now->steps, w->leaving_forgone_s / gain_s) : 1;
    w->leaving_forgone_s = c->leaving > 0 ? w->leaving_forgone_s + fmax(1, steps) * gain_s : 0;
    bool repays =
        fmin(now->steps_left, (double)s->horizon) * (c->step_s - limit->leave_s) > transfer_s;
    double lost_s = fmax(0, -w->account.saved_s - now->released_s / 2);
    return repays && (risk_s <= w->account.saved_s + now->allowance_s ||
                      w->leaving_forgone_s >= PROOF * (risk_s + 4 * lost_s));
}

/* Whether those who are due may return. They share one transfer, at today's speed. If the account
 * cannot bear that, they wait for a faster link until waiting has cost as much. */
static bool may_return(const settings *s, const gt_policy_setup *setup, watch *w,
                       const gt_statement *now, const census *c, const limits *limit) {
    double gamma = s->redistribute ? 0 : s->data_weight;
    double share = pow((double)c->members / (c->members + c->returning), 1 + gamma);
    double gain_s = c->step_s - share * fmax(c->step_s, limit->return_s);
    double transfer_s = setup->rejoin_bytes * now->byte_s;
    w->return_forgone_s = c->returning > 0 ? w->return_forgone_s + now->steps * gain_s : 0;
    bool repays_soon = (double)s->horizon * gain_s > transfer_s && transfer_s <= gt_room_s(now);
    return now->steps_left * gain_s > transfer_s &&
           (repays_soon || w->return_forgone_s >= transfer_s / 2);
}

static void explain_change(gt_decision *decision, int rank, const worker *w, const limits *limit) {
    if (decision->member[rank])
        gt_explain(decision, (gt_action){"rejoin", rank},
                   "its probes show a step of %s, which no longer holds the others back",
                   gt_show_time(w->step_s).text);
    else if (isinf(w->step_s))
        gt_explain(decision, (gt_action){"exclude", rank}, "its node has failed");
    else
        gt_explain(decision, (gt_action){"exclude", rank},
                   "a step takes %s with it (compute %s, exposed communication %s) and %s with the "
                   "fastest %d ranks",
                   gt_show_time(w->step_s).text, gt_show_time(compute_s(w)).text,
                   gt_show_time(w->exposed_s).text, gt_show_time(limit->leave_s).text, limit->kept);
}

typedef struct verdict {
    bool may_leave, may_return;
    bool is_pending, is_near, has_returned; /* a change is due; it waits only for patience */
} verdict;

static void change_members(const settings *s, const gt_policy_setup *setup, watch *w,
                           const limits *limit, verdict *v, gt_decision *decision) {
    int stayers = 0; /* only these have current weights, so returners do not count */
    for (int r = 0; r < setup->ranks; r++)
        stayers += decision->member[r];
    for (int first = 0, end; first < setup->ranks; first = end) {
        end = unit_end(s, setup, first);
        worker *unit = &w->workers[first];
        bool member = decision->member[first], down = isinf(unit->step_s);
        bool due = is_due(unit, member, limit);
        unit->streak = due ? unit->streak + unit->fresh : 0;
        v->is_pending |= due;
        if (!due || (member && stayers - (end - first) < gt_fewest_members(s, setup)) ||
            !(down || (member ? v->may_leave : v->may_return)))
            continue;
        v->is_near = true;
        if (!down && unit->streak < s->patience)
            continue;
        stayers -= member ? end - first : 0;
        unit->streak = 0;
        v->has_returned |= !member;
        for (int r = first; r < end; r++) {
            decision->member[r] = !member;
            explain_change(decision, r, &w->workers[r], limit);
        }
    }
}

static void probe_if_worthwhile(const gt_policy_setup *setup, const gt_observation *seen, watch *w,
                                const gt_statement *now, bool slow_link, bool is_pending,
                                gt_decision *decision) {
    double delay_per_byte = seen->communication_s / fmax(seen->traffic_bytes, 1);
    double probe_s = fmin(PROBE_BYTES * now->byte_s, LONGEST_PROBE_S);
    bool moved = delay_per_byte > w->probed_delay_per_byte * REPROBE_RATIO ||
                 delay_per_byte < w->probed_delay_per_byte / REPROBE_RATIO;
    /* A delay that compute hides cannot be worth an exclusion, nor the cost of a probe. */
    bool is_wanted = (moved && (slow_link || seen->communication_s > seen->hideable_s)) ||
                     (slow_link && is_pending);
    if (is_wanted && !slow_link && seen->time_s < w->next_probe_s)
        return;
    if (is_wanted && probe_s > gt_room_s(now) / 4) { /* nobody leaves on the word of an old probe */
        for (int r = 0; r < setup->ranks; r++)
            w->workers[r].link_rate = decision->member[r] ? 0 : w->workers[r].link_rate;
        return;
    }
    if (moved)
        w->probed_delay_per_byte = delay_per_byte;
    decision->probe_links |= is_wanted;
    w->account.saved_s -= is_wanted ? probe_s : 0;
    w->next_probe_s = is_wanted ? seen->time_s + probe_s / PROBING_SHARE : w->next_probe_s;
}

/* Whether a report is far from the median that stands for its rank, which may soon follow. */
static bool has_news(const gt_policy_setup *setup, const gt_observation *seen, const watch *w) {
    const double FAR = 1.5;
    for (int r = 0; r < setup->ranks; r++)
        if (fabs(log(seen->rank[r].compute_s / compute_s(&w->workers[r]))) > log(FAR))
            return true;
    return false;
}

static void decide(const void *config, const gt_policy_setup *setup, void *state,
                   const gt_observation *seen, gt_decision *decision) {
    const settings *s = config;
    watch *w = state;
    gt_statement now = gt_account_open(&w->account, setup, seen, s->max_loss);
    bool slow_link = estimate_steps(setup, seen, w);
    level_units(s, setup, w->workers);
    limits limit = find_limits(s, setup, w->workers);
    census c = take_census(setup, seen, w, &limit);
    w->unbooked_steps = c.out > 0 ? w->unbooked_steps + now.steps : 0;
    if (c.unmanaged_s > 0) {
        double own_s = fmax(c.step_s, now.step_s);
        gt_account_book(&now, w->unbooked_steps, (double)c.members / (c.members + c.out), own_s,
                        fmax(c.unmanaged_s, own_s));
        w->unbooked_steps = 0;
    }
    verdict v = {.may_leave = may_leave(s, setup, w, &now, &c, &limit),
                 .may_return = may_return(s, setup, w, &now, &c, &limit)};
    change_members(s, setup, w, &limit, &v, decision);
    if (v.has_returned)
        w->account.saved_s -= setup->rejoin_bytes * now.byte_s;
    probe_if_worthwhile(setup, seen, w, &now, slow_link, v.is_pending, decision);
    bool is_settled = !v.is_near && !decision->probe_links && !has_news(setup, seen, w);
    int out = 0;
    for (int r = 0; r < setup->ranks; r++)
        out += !decision->member[r];
    gt_account_close(&now, is_settled, c.step_s * out / setup->ranks, decision);
}

const gt_policy gt_policy_partial_allreduce = {
    "partial-allreduce",
    "Leaves slow workers out of the all-reduce, and takes them back when they recover.",
    OPTIONS,
    GT_CONTROLS_MEMBERS,
    check,
    state_bytes,
    start,
    decide};
