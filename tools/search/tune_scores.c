/* Hands the evaluator what has not been simulated yet. */
#include "search/tune_scores.h"

#include "record/fields.h"
#include "search/goal.h"
#include "search/statistics.h"
#include "search/trials.h"

#include <stdlib.h>

static const double WORTHWHILE = 0.01;

/* The outcome if it is known, and otherwise a candidate for the evaluator, which joins `batch`. */
static json_t *find(const gt_scores *scores, const gt_candidate *candidate, int replicate,
                    json_t *batch) {
    json_t *sets = gt_candidate_sets(scores->tuning, candidate);
    if (scores->tuning->objective == GT_TIME_TO_ACCURACY)
        gt_add_set(sets, "target.stop=true");
    json_t *asked = json_pack("{si so}", "replicate", replicate, "sets", sets);
    char *key = json_dumps(asked, 0);
    if (batch && !json_object_get(scores->known, key) &&
        json_object_set(scores->known, key, asked) == 0)
        json_array_append(batch, asked);
    json_t *found = json_object_get(scores->known, key);
    json_decref(asked);
    free(key);
    return found;
}

json_t *gt_scored_outcome(const gt_scores *scores, const gt_candidate *candidate, int replicate) {
    return find(scores, candidate, replicate, NULL);
}

static gt_status count_simulation(void *context, size_t index, json_t *outcome, gt_error *error) {
    (void)index, (void)error;
    gt_scores *scores = context;
    scores->simulations += gt_field_at(outcome, "result") != NULL;
    scores->trained_steps += fmax(
        0, gt_last_evaluation(&scores->tuning->scenario->target, gt_field_at(outcome, "result"))
               .steps);
    scores->tuning->progress(scores->tuning->context, scores->simulations);
    return GT_OK;
}

/* Timing alone gives no loss, so it goes without the policies that need one. */
static gt_status prepare(void *context, json_t *candidate, gt_scenario *scenario, gt_error *error) {
    (void)candidate, (void)error;
    const gt_scores *scores = context;
    scenario->target.gives_up = scores->rivals ? gt_is_hopeless : NULL;
    scenario->target.context = scores->rivals;
    int kept = 0;
    for (int p = 0; p < scenario->policy_count; p++)
        if (!scores->only_times || !(scenario->policies[p].policy->controls & GT_NEEDS_LOSS))
            scenario->policies[kept++] = scenario->policies[p];
    scenario->policy_count = kept;
    return GT_OK;
}

bool gt_outcome_fits(const json_t *outcome) {
    return !gt_standing_of(gt_field_at(outcome, "result")).too_large;
}

double gt_outcome_score(const gt_tuning *tuning, const json_t *outcome) {
    static const gt_measure MEASURES[] = {[GT_STEP_TIME] = GT_PACE,
                                          [GT_TAIL] = GT_SLOW_STEPS,
                                          [GT_COST] = GT_JOB_OR_SAMPLES,
                                          [GT_TIME_TO_ACCURACY] = GT_TO_TARGET};
    /* A step without some ranks does less, so step time is that of a full batch's worth. */
    gt_goal goal = {.measure = MEASURES[tuning->objective],
                    .cheapest = tuning->objective == GT_COST,
                    .samples =
                        tuning->objective == GT_COST ? 1e6 : gt_step_samples(tuning->scenario)};
    gt_standing standing = gt_standing_for(&goal, gt_field_at(outcome, "result"));
    const gt_target *target = &tuning->scenario->target;
    if (tuning->objective == GT_TIME_TO_ACCURACY && isfinite(standing.time_s))
        standing.time_s =
            gt_curve_reaches(target, gt_field_at(outcome, "result"), gt_target_level(target))
                .time_s;
    return standing.too_large || (goal.cheapest && isnan(standing.cost))
               ? INFINITY
               : gt_goal_score(&goal, standing);
}

gt_status gt_score_candidates(gt_scores *scores, gt_candidate *candidates, int candidate_count,
                              int first, int count) {
    const gt_tuning *tuning = scores->tuning;
    json_t *batch = json_array();
    for (int i = 0; i < candidate_count * count; i++)
        find(scores, &candidates[i / count], first + i % count, batch);
    gt_trials trials = {.source = &tuning->source,
                        .options.numeric = tuning->objective == GT_TIME_TO_ACCURACY,
                        .jobs = tuning->jobs,
                        .shifts_traces = true,
                        .context = scores,
                        .prepare = prepare,
                        .heard = count_simulation};
    gt_status status = gt_trials_run(&trials, batch, scores->error);
    json_decref(batch);
    for (gt_candidate *c = candidates; c < candidates + candidate_count; c++) {
        c->score = 0;
        for (int replicate = first; replicate < first + count; replicate++) {
            const json_t *outcome = gt_scored_outcome(scores, c, replicate);
            c->score += gt_outcome_score(tuning, outcome) / count;
            c->ratio = gt_field(outcome, "result.compression_ratio");
        }
    }
    return status;
}

/* Luck multiplies a score, so the interval is that of the logarithm of each seed's ratio. */
gt_gain gt_held_out_gain(const gt_scores *scores, const gt_candidate *first,
                         const gt_candidate *second, int count) {
    if (!isfinite(first->score + second->score)) {
        double gain = isfinite(second->score) ? 1 : isfinite(first->score) ? -INFINITY : 0;
        return (gt_gain){gain, gain, gain};
    }
    double logarithms[GT_HELD_OUT_COUNT];
    for (int r = 0; r < count; r++) {
        int replicate = GT_HELD_OUT_FIRST + r;
        double before =
                   gt_outcome_score(scores->tuning, gt_scored_outcome(scores, first, replicate)),
               after =
                   gt_outcome_score(scores->tuning, gt_scored_outcome(scores, second, replicate));
        logarithms[r] = before == after ? 0 : log(after / before);
    }
    gt_estimate ratio = gt_estimate_mean(logarithms, count);
    return (gt_gain){first->score == second->score ? 0 : 1 - second->score / first->score,
                     1 - exp(ratio.mean + ratio.margin), 1 - exp(ratio.mean - ratio.margin)};
}

bool gt_is_clear_gain(gt_gain gain) {
    return gain.mean >= WORTHWHILE && gain.low > 0;
}

void gt_note_survivor(gt_scores *scores, const gt_candidate *candidate) {
    gt_candidates *survivors = scores->survivors;
    int at = 0;
    while (at < survivors->count && survivors->items[at].family != candidate->family)
        at++;
    if (at == survivors->count)
        gt_candidates_add(survivors, *candidate);
    else if (!gt_scores_better(&survivors->items[at], candidate))
        survivors->items[at] = *candidate;
}
