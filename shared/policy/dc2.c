/* dc2: sets the compression level from the communication delay. */
#include "policy/account.h"

#include "base/units.h"

#include <math.h>
#include <string.h>

enum { DEADLINE, AIMD, PROPORTIONAL, GRADIENT };
enum { WINDOW = 8 };

/* `deadline` grows by at most this factor a step, since it extrapolates from a smaller payload. */
static const double MAX_GROWTH = 2;
/* Two payloads must differ by this share before their delays say anything about latency. */
static const double DISTINCT_BYTES = 0.2;
/* The account must be able to bear a link that turns this many times slower. */
static const double SHOCK = 20;
/* The rise over the compressor's own level stays while what is affordable is within this share. */
static const double NEAR = 0.3;
/* Compressing the transfer to under a quarter of the latency gains too little. */
static const double LATENCY_HEADROOM = 1.25;
/* `gradient`: its thresholds over the budget, and the weight of the newest difference. */
static const double LOW = 0.5, HIGH = 1.5, TREND_WEIGHT = 0.5;

typedef struct settings {
    int law;
    double min_keep, max_keep, budget_s, slack, margin, increase, decrease, max_loss;
} settings;

static const gt_option OPTIONS[] = {
    {"law", GT_OPTION_CHOICE, offsetof(settings, law), 0, 0, "deadline",
     "deadline|aimd|proportional|gradient", "The control law."},
    {"min_keep", GT_OPTION_SHARE, offsetof(settings, min_keep), 1e-9, 1, "0.1%", NULL,
     "The heaviest compression; for a quantiser, bits / 32."},
    {"max_keep", GT_OPTION_SHARE, offsetof(settings, max_keep), 1e-9, 1, "25%", NULL,
     "The lightest compression."},
    {"budget", GT_OPTION_TIME, offsetof(settings, budget_s), 1e-9, 1e6, NULL, NULL,
     "The delay to aim for; by default what compute can hide, plus `slack`."},
    {"slack", GT_OPTION_SHARE, offsetof(settings, slack), 0, 100, "10%", NULL,
     "Exposed delay to accept, as a share of compute time."},
    {"margin", GT_OPTION_SHARE, offsetof(settings, margin), 0, 1, "10%", NULL,
     "How far the delay may stray from the budget before the level is cut."},
    GT_MAX_LOSS_OPTION(settings),
    {"increase", GT_OPTION_SHARE, offsetof(settings, increase), 1e-9, 1, "1%", NULL,
     "aimd, proportional, gradient: what a good step adds to the level."},
    {"decrease", GT_OPTION_SHARE, offsetof(settings, decrease), 0.01, 0.99, "50%", NULL,
     "aimd, proportional, gradient: the factor beta of a cut."},
    {0}};

typedef struct monitor {
    int64_t samples;
    double level; /* unrounded, which a quantiser's level in force is not */
    double delay_s, payload_bytes;
    double latency_s[WINDOW];   /* the latest estimates, from successive steps; negative for none */
    double trend;               /* smoothed relative change of the delay per byte */
    double full_fan_out;        /* traffic over payload when every rank takes part */
    double own_compression_s;   /* a step's encoding and decoding at the compressor's own level */
    double compression_slope_s; /* what a level of 1 more adds to that */
    double hidden_share;        /* of the delay, as measured, smoothed */
    gt_account account;
} monitor;

const gt_policy_field gt_dc2_fields[] = {
    {"samples", GT_STATE_INT64, offsetof(monitor, samples), 1},
    {"level", GT_STATE_FLOAT64, offsetof(monitor, level), 1},
    {"delay_s", GT_STATE_FLOAT64, offsetof(monitor, delay_s), 1},
    {"payload_bytes", GT_STATE_FLOAT64, offsetof(monitor, payload_bytes), 1},
    {"latency_s", GT_STATE_FLOAT64, offsetof(monitor, latency_s), WINDOW},
    {"trend", GT_STATE_FLOAT64, offsetof(monitor, trend), 1},
    {"full_fan_out", GT_STATE_FLOAT64, offsetof(monitor, full_fan_out), 1},
    GT_OPTIONAL_FIELD(monitor, own_compression_s, GT_STATE_FLOAT64),
    GT_OPTIONAL_FIELD(monitor, compression_slope_s, GT_STATE_FLOAT64),
    GT_OPTIONAL_FIELD(monitor, hidden_share, GT_STATE_FLOAT64),
    GT_ACCOUNT_FIELDS(monitor),
    {0}};

static gt_status check(const void *config, const gt_policy_setup *setup, gt_error *error) {
    const settings *s = config;
    if (setup->level == 0)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "dc2 needs a compressor with a level, such as topk, fft or qsgd");
    if (s->min_keep > s->max_keep)
        return GT_FAIL(error, GT_ERR_INPUT, "dc2: min_keep is above max_keep");
    return GT_OK;
}

static size_t state_bytes(const void *config, const gt_policy_setup *setup) {
    (void)config, (void)setup;
    return sizeof(monitor);
}

static double bounded(const settings *s, double level) {
    return fmin(fmax(level, s->min_keep), s->max_keep);
}

static double attainable(const settings *s, const gt_policy_setup *setup, double level) {
    return bounded(s, setup->level_is_bits ? floor(32 * level + 1e-9) / 32 : level);
}

static void start(const void *config, const gt_policy_setup *setup, void *state,
                  gt_decision *decision) {
    monitor *m = state;
    m->level = bounded(config, setup->level);
    double before = gt_level_in_force(setup, decision);
    decision->level = attainable(config, setup, m->level);
    for (int i = 0; i < WINDOW; i++)
        m->latency_s[i] = -1;
    if (decision->level != before)
        gt_explain(decision, gt_level_action(setup, decision->level),
                   "it starts from the compressor's own level, within min_keep to max_keep");
}

static void observe(monitor *m, double delay_s, double bytes) {
    double latency_s = -1;
    if (m->samples > 0 && m->delay_s > 0 && bytes > 0 && m->payload_bytes > 0) {
        double change = (delay_s / bytes) / (m->delay_s / m->payload_bytes) - 1;
        m->trend += TREND_WEIGHT * (change - m->trend);
        if (fabs(bytes / m->payload_bytes - 1) > DISTINCT_BYTES) {
            double slope = (delay_s - m->delay_s) / (bytes - m->payload_bytes);
            latency_s = slope >= 0 ? fmax(0, delay_s - slope * bytes) : -1;
        }
    }
    if (latency_s >= 0) {
        memmove(m->latency_s + 1, m->latency_s, (WINDOW - 1) * sizeof latency_s);
        m->latency_s[0] = latency_s;
    }
    m->samples++;
    m->delay_s = delay_s;
    m->payload_bytes = bytes;
}

/* The median of the estimates, since a change of bandwidth between two steps spoils one. No latency
 * is more than the whole delay. */
static double recent_latency_s(const monitor *m) {
    int count = 0;
    for (int i = 0; i < WINDOW; i++)
        count += m->latency_s[i] >= 0 && m->latency_s[i] < m->delay_s;
    double median_s = count > 0 ? INFINITY : 0;
    for (int i = 0; i < WINDOW; i++) {
        int up_to = 0;
        for (int k = 0; k < WINDOW; k++)
            up_to += m->latency_s[k] >= 0 && m->latency_s[k] <= m->latency_s[i];
        if (up_to > 0 && 2 * up_to >= count)
            median_s = fmin(median_s, m->latency_s[i]);
    }
    return count > 0 ? median_s : 0;
}

static double meet_deadline(const settings *s, const monitor *m, double level, double budget_s) {
    double latency_s = recent_latency_s(m);
    if (fabs(m->delay_s - budget_s) <= s->margin * (budget_s - latency_s))
        return level;
    return level * fmin((budget_s - latency_s) / (m->delay_s - latency_s), MAX_GROWTH);
}

/* For `deadline`, latency that no compression removes is not over budget. */
static double budget_of(const settings *s, const gt_policy_setup *setup, const monitor *m,
                        const gt_observation *seen) {
    double latency_s = s->law == DEADLINE ? recent_latency_s(m) : 0;
    double slack_s = s->slack * gt_fastest_compute_s(setup, seen);
    return fmax(s->budget_s > 0 ? s->budget_s : fmax(seen->hideable_s, latency_s) + slack_s,
                LATENCY_HEADROOM * latency_s);
}

/* Books what the level in force has saved or cost against the compressor's own. Gives the highest
 * level that the account can afford. */
static double affordable_level(const settings *s, const gt_policy_setup *setup, monitor *m,
                               const gt_observation *seen, const gt_statement *now,
                               double in_force) {
    double own = attainable(s, setup, setup->level), above = in_force - own;
    double slowest_s = gt_slowest_compute_s(setup, seen);
    double transfer_s = fmax(0, seen->communication_s - recent_latency_s(m)) / in_force;
    double hidden_s = gt_hidden_share(setup, seen) * slowest_s;
    /* A step that is longer than all of its parts had something else in it, such as a return. */
    double share = 1 - (now->step_s - slowest_s - seen->compression_s) / seen->communication_s;
    if (now->steps == 1 && share > -0.5)
        m->hidden_share += TREND_WEIGHT * (fmin(1, fmax(0, share)) - m->hidden_share);
    double exposed_s =
        fmax((1 - m->hidden_share) * seen->communication_s, seen->communication_s - hidden_s);
    if (above == 0 || m->own_compression_s == 0)
        m->own_compression_s = seen->compression_s;
    else if (above > 0)
        m->compression_slope_s = fmax(0, seen->compression_s - m->own_compression_s) / above;
    /* Of a level of 1 more. The last bucket is exposed in proportion, and so is all of an overflow.
     */
    double overflow_s = fmax(0, seen->communication_s - hidden_s);
    double cost_s = m->compression_slope_s +
                    fmin(transfer_s, exposed_s / in_force + (above > 0 ? overflow_s / above : 0));
    if (above > 0) {
        m->account.saved_s -= now->steps * above * cost_s;
    } else if (m->latency_s[0] >= 0) {
        double spared_s = fmax(0, -above * transfer_s - fmax(0, hidden_s - seen->communication_s));
        gt_account_book(now, now->steps, 1, now->step_s, now->step_s + spared_s);
    }
    if (gt_room_s(now) <= 0)
        return own;
    double spending_s = fmax(0, now->income_s);
    double shock_s = gt_room_s(now) / 2 / (now->most_quiet_steps + 1) + seen->hideable_s;
    double most = fmin(spending_s / cost_s, shock_s / (SHOCK * transfer_s));
    bool is_near = most >= above / (1 + NEAR) &&
                   most <= fmax(above * (1 + NEAR), above + s->margin * in_force);
    return is_near && above >= 0 ? in_force : own + most;
}

static double follow_trend(const settings *s, const monitor *m, double budget_s) {
    if (m->delay_s > HIGH * budget_s)
        return m->level * (1 - s->decrease * (1 - HIGH * budget_s / m->delay_s));
    if (m->delay_s < LOW * budget_s || m->trend <= 1e-9)
        return m->level + s->increase;
    return m->level * (1 - s->decrease * fmin(m->trend, 1));
}

static double next_level(const settings *s, const monitor *m, double in_force, double budget_s) {
    bool late = m->delay_s > budget_s * (1 + s->margin);
    switch (s->law) {
    case AIMD:
        return late ? m->level * s->decrease : m->level + s->increase;
    case PROPORTIONAL:
        return late ? m->level * (1 - s->decrease * (m->delay_s - budget_s) / m->delay_s)
                    : m->level + s->increase;
    case GRADIENT:
        return follow_trend(s, m, budget_s);
    default:
        return meet_deadline(s, m, in_force, budget_s);
    }
}

static void decide(const void *config, const gt_policy_setup *setup, void *state,
                   const gt_observation *seen, gt_decision *decision) {
    const settings *s = config;
    monitor *m = state;
    if (!decision->compress || seen->payload_bytes == setup->dense_bytes)
        return; /* another policy has turned compression off */
    /* With every rank, so that leaving out a slow GPU does not look like a faster network. */
    observe(m, seen->communication_s * gt_growth_with_all(&m->full_fan_out, setup, seen),
            seen->payload_bytes);
    double budget_s = budget_of(s, setup, m, seen), in_force = gt_level_in_force(setup, decision);
    m->level = bounded(s, next_level(s, m, in_force, budget_s));
    if (s->law == DEADLINE && s->budget_s == 0) { /* the other laws are as published */
        gt_statement now = gt_account_open(&m->account, setup, seen, s->max_loss);
        m->level = bounded(s, fmin(m->level, affordable_level(s, setup, m, seen, &now, in_force)));
        gt_account_close(&now, attainable(s, setup, m->level) == in_force, 0, decision);
    }
    decision->level = attainable(s, setup, m->level);
    if (decision->level != in_force)
        gt_explain(decision, gt_level_action(setup, decision->level),
                   "communication took %s at %.3g%%, against a budget of %s",
                   gt_show_time(m->delay_s).text, 100 * in_force, gt_show_time(budget_s).text);
}

const gt_policy gt_policy_dc2 = {
    "dc2",   "Sets the compression level from the communication delay.",
    OPTIONS, GT_CONTROLS_LEVEL,
    check,   state_bytes,
    start,   decide};
