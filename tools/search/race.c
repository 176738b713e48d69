/* Half of the budget trains the entrants on one seed, the most promising first. The rest trains the
 * best of them, and the scenario as it is, on seeds that the search never saw. */
#include "search/race.h"

#include "record/fields.h"
#include "search/entrants.h"

#include <math.h>
#include <stdlib.h>

/* In whole runs of the scenario's steps. Fewer than three seeds can tell nothing apart. */
enum { DEFAULT_RUNS = 30, LEAST_SEEDS = 3, LEAST_RUNS = 2 + 2 * LEAST_SEEDS, MOST_FINALISTS = 5 };
/* Runs of the test bed that go side by side. It is fixed, so that no answer depends on --jobs. */
enum { WAVE = 4 };
/* An entrant may be lucky, and need only this share of the steps of one that loses less. */
static const double LUCK = 0.85;
/* Only for the order of training: the share of steps that each factor e of compression adds. */
static const double STEPS_A_FACTOR = 0.1;
/* Of the search's budget, before it turns to settings near the leader's. */
static const double FIRST_HEAT = 0.75;

typedef struct race {
    gt_scores *scores;
    gt_entrants entrants;
    gt_rivals rivals;
    double budget, run_steps, fewest_steps;
    int stopped;
} race;

static bool affords(const race *r, double limit, int runs) {
    return r->scores->trained_steps + runs * r->run_steps <= limit;
}

/* The least that it can be hoped to need. */
static double hoped_s(const race *r, const gt_entrant *entrant) {
    double steps = r->rivals.keenest ? r->fewest_steps : 1;
    for (const gt_entrant *e = r->entrants.items; e < r->entrants.items + r->entrants.count; e++)
        if (gt_loses_no_more(&r->entrants, e, entrant))
            steps = fmax(steps, e->steps);
    return LUCK * steps * entrant->step_s;
}

static bool is_waiting(const race *r, const gt_entrant *entrant) {
    return entrant->steps == 0 && hoped_s(r, entrant) < r->rivals.best_s &&
           !gt_is_needless(&r->entrants, entrant);
}

static gt_entrant *most_promising(race *r) {
    gt_entrant *best = NULL;
    double least_s = INFINITY;
    for (gt_entrant *e = r->entrants.items; e < r->entrants.items + r->entrants.count; e++) {
        double expected_s = hoped_s(r, e) * (1 + STEPS_A_FACTOR * log(fmax(e->candidate.ratio, 1)));
        if (expected_s < least_s && is_waiting(r, e)) {
            best = e;
            least_s = expected_s;
        }
    }
    return best;
}

static void learn_from(race *r, gt_entrant *entrant) {
    const gt_target *target = &r->rivals.scenario->target;
    const json_t *result =
        gt_field_at(gt_scored_outcome(r->scores, &entrant->candidate, 0), "result");
    if (isinf(entrant->candidate.score)) {
        gt_curve_point last = gt_last_evaluation(target, result);
        bool stopped = last.steps < r->run_steps && !gt_field_at(result, "final.diverged");
        entrant->steps = stopped ? gt_projected_steps(&r->rivals, last) : r->run_steps;
        r->stopped += stopped;
        return;
    }
    gt_note_survivor(r->scores, &entrant->candidate);
    entrant->steps = gt_curve_reaches(target, result, gt_target_level(target)).steps;
    r->rivals.best_s = fmin(r->rivals.best_s, entrant->candidate.score);
    r->rivals.keenest = entrant->steps < r->fewest_steps ? result : r->rivals.keenest;
    r->fewest_steps = fmin(r->fewest_steps, entrant->steps);
}

static gt_status train(race *r, gt_entrant *const *wave, int count) {
    gt_candidate candidates[WAVE];
    for (int i = 0; i < count; i++)
        candidates[i] = wave[i]->candidate;
    GT_TRY(gt_score_candidates(r->scores, candidates, count, 0, 1));
    for (int i = 0; i < count; i++) {
        wave[i]->candidate = candidates[i];
        learn_from(r, wave[i]);
    }
    return GT_OK;
}

static gt_status run_heat(race *r, double limit) {
    int width = r->scores->tuning->source.user_model ? 1 : WAVE;
    for (;;) {
        gt_entrant *wave[WAVE];
        int count = 0;
        while (count < width && affords(r, limit, count + 1) && (wave[count] = most_promising(r)))
            wave[count++]->steps = 1; /* no longer waiting */
        if (count == 0)
            return GT_OK;
        GT_TRY(train(r, wave, count));
    }
}

static int by_score(const void *a, const void *b) {
    return gt_scores_better(b, a) - gt_scores_better(a, b);
}

static gt_candidate leader_of(const race *r) {
    gt_candidates *survivors = r->scores->survivors;
    qsort(survivors->items, (size_t)survivors->count, sizeof *survivors->items, by_score);
    return survivors->count > 0 ? survivors->items[0] : (gt_candidate){0};
}

static gt_status enter_neighbours(race *r, const gt_candidates *first) {
    gt_candidate leader = leader_of(r);
    gt_candidates near = {0};
    gt_vary_outer_step(r->scores->tuning, leader, &near);
    for (int lighter = 0; leader.amount > 0 && lighter < 2; lighter++) {
        gt_candidate other = leader;
        other.amount = gt_tidy_amount(&leader, leader.amount * (lighter ? 2.5 : 0.4));
        gt_candidates_add(&near, other);
    }
    for (int i = 0; leader.local_steps > 0 && i < first->count; i++) {
        gt_candidate other = first->items[i];
        other.local_steps = leader.local_steps;
        other.fragments = leader.fragments;
        gt_candidates_add(&near, other);
    }
    for (int i = 0; i < near.count; i++)
        GT_TRY(gt_add_entrant(&r->entrants, near.items[i]));
    return GT_OK;
}

/* If plain data parallelism misses the target, so will the rest. */
static gt_status train_as_given(race *r) {
    const gt_scenario *scenario = r->rivals.scenario;
    gt_entrant *given = r->entrants.items;
    GT_TRY(train(r, &given, 1));
    const json_t *outcome = gt_scored_outcome(r->scores, &given->candidate, 0);
    if (isfinite(given->candidate.score) || !gt_outcome_fits(outcome) ||
        !scenario->compression.spec.compressor->lossless || scenario->layout.has_outer_steps ||
        scenario->policy_count > 0 || scenario->strategy.kind == GT_PARAMETER_SERVER)
        return GT_OK;
    return GT_FAIL(
        r->scores->error, GT_ERR_RUN,
        "even without compression the job ends at %s of %.4g, short of the target; "
        "raise steps or ease the target",
        scenario->target.accuracy > 0 ? "an accuracy" : "a loss",
        fabs(gt_last_evaluation(&scenario->target, gt_field_at(outcome, "result")).level));
}

static gt_status search(race *r) {
    const gt_tuning *tuning = r->scores->tuning;
    double limit = fmin(r->budget / 2, r->budget - 2 * LEAST_SEEDS * r->run_steps);
    gt_candidates first = {0}, outer = {0};
    GT_TRY(gt_first_candidates(tuning, &first, r->scores->error));
    GT_TRY(gt_add_entrant(&r->entrants, (gt_candidate){0}));
    GT_TRY(train_as_given(r));
    gt_vary_outer_step(tuning, (gt_candidate){0}, &outer);
    GT_TRY(gt_add_entrants_at_their_best(&r->entrants, &first));
    GT_TRY(gt_add_entrants_at_their_best(&r->entrants, &outer));
    r->scores->rivals = &r->rivals;
    GT_TRY(run_heat(r, FIRST_HEAT * limit));
    GT_TRY(enter_neighbours(r, &first));
    return run_heat(r, limit);
}

/* The search's one seed may have misled it. */
static bool overturns(const gt_scores *scores, const gt_candidate *other, const gt_candidate *given,
                      const gt_race_result *so_far) {
    const gt_candidate *winner = &so_far->winner;
    return gt_is_clear_gain(gt_held_out_gain(scores, winner, other, so_far->seeds)) ||
           (gt_is_clear_gain(gt_held_out_gain(scores, given, other, so_far->seeds)) &&
            !gt_is_clear_gain(gt_held_out_gain(scores, given, winner, so_far->seeds)));
}

/* A seed is begun only if all finalists could run it to the end. */
static gt_status run_final(race *r, gt_race_result *result) {
    gt_scores *scores = r->scores;
    gt_candidates *survivors = scores->survivors, finalists = {.count = 1}; /* as it is */
    result->winner = leader_of(r);
    const json_t *given = gt_scored_outcome(scores, finalists.items, 0);
    int kept = 0;
    for (; kept < survivors->count; kept++) {
        const gt_candidate *next = &survivors->items[kept];
        if (gt_scored_outcome(scores, next, 0) == given)
            continue;
        if (finalists.count == MOST_FINALISTS ||
            !affords(r, r->budget, LEAST_SEEDS * (finalists.count + 1)))
            break;
        gt_candidates_add(&finalists, *next);
    }
    survivors->count = kept;
    scores->rivals = NULL;
    while (result->seeds < GT_HELD_OUT_COUNT && affords(r, r->budget, finalists.count))
        GT_TRY(gt_score_candidates(scores, finalists.items, finalists.count, GT_HELD_OUT_FIRST,
                                   ++result->seeds));
    GT_TRY(gt_score_candidates(scores, &result->winner, 1, GT_HELD_OUT_FIRST, result->seeds));
    for (int i = 1; i < finalists.count; i++)
        if (overturns(scores, &finalists.items[i], finalists.items, result))
            result->winner = finalists.items[i];
    return GT_OK;
}

static json_t *report_on(const race *r) {
    int trained = 0, untried = 0;
    for (const gt_entrant *e = r->entrants.items; e < r->entrants.items + r->entrants.count; e++) {
        trained += e->steps > 0;
        untried += is_waiting(r, e);
    }
    return json_pack("{sI sI si si si si}", "budget_steps", (json_int_t)r->budget, "used_steps",
                     (json_int_t)r->scores->trained_steps, "ruled_out",
                     r->entrants.count - trained - untried, "trained", trained, "stopped_early",
                     r->stopped, "untried", untried);
}

gt_status gt_check_budget(const gt_tuning *tuning, gt_error *error) {
    double run_steps = (double)tuning->scenario->steps, budget = tuning->budget_steps;
    if (budget > 0 && tuning->objective != GT_TIME_TO_ACCURACY)
        return GT_FAIL(
            error, GT_ERR_INPUT,
            "a budget is of real training; it needs --objective time-to-accuracy, or train=");
    if (budget > 0 && budget < LEAST_RUNS * run_steps)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "the budget must be at least %.0f steps: %d runs of the scenario's %.0f, to "
                       "try one change and test it on %d seeds",
                       LEAST_RUNS * run_steps, LEAST_RUNS, run_steps, LEAST_SEEDS);
    return GT_OK;
}

gt_status gt_race(gt_scores *scores, gt_race_result *result) {
    gt_tuning by_time = *scores->tuning;
    by_time.objective = GT_STEP_TIME;
    double run_steps = (double)by_time.scenario->steps,
           budget = by_time.budget_steps > 0 ? by_time.budget_steps : DEFAULT_RUNS * run_steps;
    *result = (gt_race_result){0};
    gt_scores timing = {
        .tuning = &by_time, .known = json_object(), .only_times = true, .error = scores->error};
    race r = {.scores = scores,
              .entrants = {.timing = &timing, .tuning = scores->tuning},
              .rivals = {.scenario = by_time.scenario, .best_s = INFINITY},
              .budget = budget,
              .run_steps = run_steps,
              .fewest_steps = INFINITY};
    gt_status status = search(&r);
    if (status == GT_OK)
        status = run_final(&r, result);
    if (status == GT_OK)
        result->report = report_on(&r);
    scores->rivals = NULL;
    scores->simulations += timing.simulations;
    json_decref(timing.known);
    return status;
}
