/* Successive halving over the choices, with more seeds for the survivors; then NLopt over the
 * finalists' continuous settings; then a test of the winner on seeds that the search never saw.
 * Where a model trains, a race takes the place of the first two. */
#include "search/tune.h"

#include "base/units.h"
#include "base/warn.h"
#include "record/fields.h"
#include "record/recorder.h"
#include "scenario/load.h"
#include "scenario/variant.h"
#include "search/convergence.h"
#include "search/farm.h"
#include "search/race.h"

#include <math.h>
#include <nlopt.h>

enum { POLISHED = 2, RUNNERS_UP = 3, POLISH_EVALUATIONS = 14, MAX_KNOBS = 2 };
/* Scores this close are a tie, which goes to lighter compression, no new policy, and the given
 * bucket and compressor. */
static const double TIE = 0.005;

/* Under this, a framework spends more on each bucket than the simulator charges. */
static const double SMALLEST_BUCKET_BYTES = 1 << 20;

static bool is_random(const gt_tuning *tuning) {
    const gt_conditions *conditions = &tuning->scenario->conditions;
    bool random = conditions->jitter + conditions->length_jitter > 0;
    for (const gt_event *e = conditions->events; e < conditions->events + conditions->event_count;
         e++)
        random |= e->every_s > 0 || (e->loop && e->trace.count > 1);
    return random;
}

static bool same_family(const gt_candidate *a, const gt_candidate *b) {
    return a->family == b->family && a->shards == b->shards;
}

/* Scores the list, and keeps the best candidate of each of the best `kept` compressors. */
static gt_status halve(gt_scores *scores, gt_candidates *list, int replicates, int kept) {
    GT_TRY(gt_score_candidates(scores, list->items, list->count, 0, replicates));
    gt_candidates all = *list;
    for (list->count = 0; list->count < kept;) {
        const gt_candidate *best = NULL;
        for (const gt_candidate *c = all.items; c < all.items + all.count; c++) {
            bool taken = false;
            for (int i = 0; i < list->count; i++)
                taken |= same_family(c, &list->items[i]);
            best = !taken && isfinite(c->score) && (!best || gt_scores_better(c, best)) ? c : best;
        }
        if (!best)
            break;
        gt_candidates_add(list, *best);
        gt_note_survivor(scores, best);
    }
    return GT_OK;
}

typedef struct polishing {
    gt_scores *scores;
    int replicates;
    gt_status status;
    gt_candidate trial, best;
    double *knobs[MAX_KNOBS]; /* fields of `trial`, searched by their logarithm */
} polishing;

static double objective(unsigned count, const double *x, double *gradient, void *context) {
    (void)gradient;
    polishing *p = context;
    for (unsigned i = 0; i < count; i++)
        *p->knobs[i] = exp(x[i]);
    if (p->status == GT_OK)
        p->status = gt_score_candidates(p->scores, &p->trial, 1, 0, p->replicates);
    if (gt_scores_better(&p->trial, &p->best))
        p->best = p->trial;
    return fmin(p->trial.score, 10 * p->best.score);
}

/* Bucket sizes change time in steps, which suits DIRECT and defeats methods that follow a slope. */
static gt_status polish(gt_scores *scores, gt_candidate *candidate, int replicates) {
    const gt_tuning *tuning = scores->tuning;
    polishing p = {scores, replicates, GT_OK, *candidate, *candidate, {&p.trial.bucket_bytes}};
    double bytes = sizeof(float) * (double)tuning->scenario->workload.profile.parameters;
    double low[MAX_KNOBS] = {log(fmax(bytes / 512, fmin(SMALLEST_BUCKET_BYTES, bytes / 32)))},
           high[MAX_KNOBS] = {log(1.2 * bytes)}, x[MAX_KNOBS], least;
    unsigned count = 1;
    if (candidate->adds) {
        low[count] = log(0.01);
        high[count] = log(0.5);
        p.knobs[count++] = &p.trial.eagerness;
    }
    for (unsigned i = 0; i < count; i++)
        x[i] = (low[i] + high[i]) / 2;
    nlopt_opt search = nlopt_create(NLOPT_GN_DIRECT_L, count);
    if (!search)
        return GT_FAIL_MEMORY(scores->error);
    nlopt_set_lower_bounds(search, low);
    nlopt_set_upper_bounds(search, high);
    nlopt_set_min_objective(search, objective, &p);
    nlopt_set_maxeval(search, POLISH_EVALUATIONS + 4 * ((int)count - 1));
    nlopt_optimize(search, x, &least);
    nlopt_destroy(search);
    *candidate = p.best;
    return p.status;
}

/* Only for a lossy one with no level to set, and where no measured error speaks for another. */
static gt_candidate with_given_compressor(const gt_tuning *tuning, const gt_candidates *allowed,
                                          gt_candidate c) {
    const gt_compressor *given = tuning->scenario->compression.spec.compressor;
    if (!c.family || gt_compressor_of(tuning, &c)->lossless || c.adds || tuning->sample)
        return c;
    for (const gt_candidate *a = allowed->items; a < allowed->items + allowed->count; a++)
        if (a->family && !a->family->key && a->shards == c.shards &&
            gt_compressor_of(tuning, a) == given) {
            c.family = a->family;
            c.amount = c.least = 0;
        }
    return c;
}

static gt_status take_if_tied(gt_scores *scores, gt_candidate c, double best, int replicates,
                              gt_candidate *winner) {
    GT_TRY(gt_score_candidates(scores, &c, 1, 0, replicates));
    if (c.score <= best * (1 + TIE))
        *winner = c;
    return GT_OK;
}

static gt_status search(gt_scores *scores, gt_candidate *winner) {
    const gt_tuning *tuning = scores->tuning;
    int more = is_random(tuning) ? 2 : 1;
    gt_candidates list = {0};
    GT_TRY(gt_first_candidates(tuning, &list, scores->error));
    const gt_candidates allowed = list;
    GT_TRY(halve(scores, &list, 1, 6));
    for (int i = 0, count = list.count; i < count; i++)
        gt_vary_outer_step(tuning, list.items[i], &list);
    GT_TRY(halve(scores, &list, 1, 6));
    for (int i = 0, count = list.count; i < count; i++)
        gt_vary_bucket(tuning, list.items[i], &list);
    GT_TRY(halve(scores, &list, 1, 3));
    for (int i = 0, count = list.count; i < count; i++)
        gt_vary_choices(tuning, list.items[i], &list);
    GT_TRY(halve(scores, &list, more, 3));
    for (int i = 0; i < list.count && i < POLISHED; i++)
        GT_TRY(polish(scores, &list.items[i], more));
    GT_TRY(halve(scores, &list, more * more, 3));
    if (list.count > 0)
        gt_vary_lighter(list.items[0], &list);
    GT_TRY(gt_score_candidates(scores, list.items, list.count, 0, more * more));
    double best = INFINITY;
    for (int i = 0; i < list.count; i++)
        best = fmin(best, list.items[i].score);
    *winner = (gt_candidate){0};
    double least_loss = INFINITY; /* the error where it is measured, and otherwise the ratio */
    for (const gt_candidate *c = list.items; c < list.items + list.count; c++) {
        double loss;
        GT_TRY(gt_family_error(tuning, c->family, c->amount, c->shards, &loss, scores->error));
        loss = isnan(loss) ? c->ratio : loss;
        if (c->score <= best * (1 + TIE) && loss < least_loss) {
            *winner = *c;
            least_loss = loss;
        }
    }
    gt_candidate plainer = *winner;
    plainer.adds = 0;
    GT_TRY(take_if_tied(scores, plainer, best, more * more, winner));
    plainer = *winner;
    plainer.bucket_bytes = 0;
    GT_TRY(take_if_tied(scores, plainer, best, more * more, winner));
    plainer = with_given_compressor(tuning, &allowed, *winner);
    return take_if_tied(scores, plainer, best, more * more, winner);
}

/* The least and the greatest score on the held-out seeds. */
static json_t *range_of(const gt_scores *scores, const gt_candidate *c, int count) {
    double low = INFINITY, high = 0;
    for (int r = GT_HELD_OUT_FIRST; r < GT_HELD_OUT_FIRST + count; r++) {
        double score = gt_outcome_score(scores->tuning, gt_scored_outcome(scores, c, r));
        low = fmin(low, score);
        high = fmax(high, score);
    }
    return json_pack("[oo]", gt_json_number(low), gt_json_number(high));
}

/* Adds what is known of the candidate's cost in convergence to `described`. */
static gt_status describe_cost(const gt_scores *scores, const gt_candidate *c, json_t *described) {
    const gt_tuning *tuning = scores->tuning;
    json_t *sets = gt_candidate_sets(tuning, c);
    gt_scenario *scenario;
    double relative;
    gt_status status = gt_scenario_load(&tuning->source, sets, &scenario, scores->error);
    json_decref(sets);
    GT_TRY(status);
    json_object_set_new(described, "convergence",
                        gt_convergence_of(scenario, tuning->objective == GT_TIME_TO_ACCURACY));
    gt_scenario_destroy(scenario);
    GT_TRY(gt_family_error(tuning, c->family, c->amount, c->shards, &relative, scores->error));
    json_object_set_new(described, "relative_error", gt_json_number(relative));
    return GT_OK;
}

/* The best with each of the next best compressors, on the seeds that the winner was tested on. */
static gt_status list_runners_up(gt_scores *scores, const gt_candidate *chosen, int count,
                                 json_t *list) {
    gt_candidates *rest = scores->survivors;
    while (json_array_size(list) < RUNNERS_UP && rest->count > 0) {
        gt_candidate *best = rest->items;
        for (gt_candidate *c = rest->items; c < rest->items + rest->count; c++)
            best = gt_scores_better(c, best) ? c : best;
        gt_candidate next = *best;
        *best = rest->items[--rest->count];
        if (next.family == chosen->family)
            continue;
        GT_TRY(gt_score_candidates(scores, &next, 1, GT_HELD_OUT_FIRST, count));
        bool ties = !gt_is_clear_gain(gt_held_out_gain(scores, &next, chosen, count)) &&
                    !gt_is_clear_gain(gt_held_out_gain(scores, chosen, &next, count));
        json_t *entry =
            json_pack("{so so so sb so}", "sets", gt_candidate_sets(scores->tuning, &next), "score",
                      gt_json_number(next.score), "range", range_of(scores, &next, count), "tie",
                      ties, "compression_ratio", gt_json_number(next.ratio));
        size_t place = 0;
        while (gt_field(json_array_get(list, place), "score") <= next.score)
            place++;
        json_array_insert_new(list, place, entry);
        GT_TRY(describe_cost(scores, &next, entry));
    }
    return GT_OK;
}

static gt_status conclude(gt_scores *scores, gt_candidate winner, int count, json_t **document) {
    const gt_tuning *tuning = scores->tuning;
    int searched = scores->simulations;
    gt_candidate pair[2] = {{0}, winner};
    GT_TRY(gt_score_candidates(scores, pair, 2, GT_HELD_OUT_FIRST, count));
    if (isinf(pair[0].score) && isinf(pair[1].score))
        return GT_FAIL(
            scores->error, GT_ERR_RUN, "%s",
            gt_outcome_fits(gt_scored_outcome(scores, pair, GT_HELD_OUT_FIRST))
                ? "no setting reaches the target with every seed; raise steps or ease the target"
                : "no setting that was tried fits in memory and finishes; `gradtwin sim` says what "
                  "would fit");
    gt_gain gain = gt_held_out_gain(scores, &pair[0], &pair[1], count);
    bool changed = gt_is_clear_gain(gain);
    const gt_candidate *chosen = &pair[changed];
    json_t *outcome = gt_scored_outcome(scores, chosen, GT_HELD_OUT_FIRST);
    if (!chosen->family)
        GT_TRY(gt_warn_outside_bounds(tuning, gt_field_at(outcome, "result"), scores->error));
    *document =
        json_pack("{si sb so s{si so so so so s[oo]} si sO}", "schema", 1, "changed", changed,
                  "sets", gt_candidate_sets(tuning, chosen), "held_out", "seeds", count, "before",
                  gt_json_number(pair[0].score), "after", gt_json_number(chosen->score), "finalist",
                  gt_json_number(pair[1].score), "gain", gt_json_number(gain.mean),
                  "gain_interval_95", gt_json_number(gain.low), gt_json_number(gain.high),
                  "evaluations", searched, "result", gt_field_at(outcome, "result"));
    json_t *held_out = json_object_get(*document, "held_out");
    json_object_set_new(held_out, "before_range", range_of(scores, &pair[0], count));
    json_object_set_new(held_out, "after_range", range_of(scores, chosen, count));
    if (json_object_set_new(*document, "runners_up", json_array()) != 0)
        return GT_FAIL_MEMORY(scores->error);
    GT_TRY(describe_cost(scores, chosen, *document));
    gt_drop_unknown_cost_warning(json_object_get(*document, "result"),
                                 json_object_get(*document, "convergence"));
    return list_runners_up(scores, chosen, count, json_object_get(*document, "runners_up"));
}

static gt_status race_and_conclude(gt_scores *scores, json_t **document) {
    gt_race_result race;
    GT_TRY(gt_race(scores, &race));
    gt_status status = conclude(scores, race.winner, race.seeds, document);
    if (status == GT_OK && gt_field(race.report, "untried") > 0)
        gt_warn(gt_field_at(*document, "result.warnings"),
                "The budget ran out before %.0f settings were trained that might be faster. Raise "
                "it, or name fewer compressors.",
                gt_field(race.report, "untried"));
    json_object_set_new(*document, "training", race.report);
    return status;
}

static gt_status check_and_search(gt_scores *scores, json_t **document) {
    const gt_tuning *tuning = scores->tuning;
    const gt_scenario *scenario = tuning->scenario;
    gt_yaml_place top = scenario->document.root->at;
    gt_candidate given = {0}, winner;
    if (tuning->objective == GT_TIME_TO_ACCURACY &&
        scenario->target.accuracy + scenario->target.loss == 0)
        return GT_FAIL_IN(scores->error, top,
                          scenario->workload.user_model
                              ? "tuning by training needs a loss to reach; add target: {loss: ...}"
                              : "time-to-accuracy needs workload.train and a target");
    GT_TRY(gt_check_budget(tuning, scores->error));
    if (tuning->max_local_steps > 0 && !scenario->layout.has_outer_steps)
        return GT_FAIL_IN(scores->error, top, "--max-local-steps needs strategy.kind: local-sgd");
    GT_TRY(gt_score_candidates(scores, &given, 1, 0, 1));
    GT_TRY(gt_outcome_status(gt_scored_outcome(scores, &given, 0), scores->error));
    const json_t *outcome = gt_scored_outcome(scores, &given, 0);
    double needed_bytes = gt_field(outcome, "result.memory.peak_bytes") -
                          gt_field(outcome, "result.memory.parts_bytes.buffers");
    if (needed_bytes >
        gt_field(outcome, "result.memory.capacity_bytes")) /* tune changes only the buffers */
        return GT_FAIL_IN(scores->error, top,
                          "the job needs %s on a GPU of %s, and nothing that tune changes makes it "
                          "fit; `gradtwin sim` says what would",
                          gt_show_bytes(gt_field(outcome, "result.memory.peak_bytes")).text,
                          gt_show_bytes(gt_field(outcome, "result.memory.capacity_bytes")).text);
    if (tuning->objective != GT_TIME_TO_ACCURACY && isinf(given.score) && gt_outcome_fits(outcome))
        return GT_FAIL_IN(scores->error, top, "%s",
                          tuning->objective == GT_COST
                              ? "the cost needs a price for every node group"
                              : "its steps take no time");
    if (tuning->objective == GT_TIME_TO_ACCURACY)
        return race_and_conclude(scores, document);
    GT_TRY(search(scores, &winner));
    return conclude(scores, winner, is_random(tuning) ? GT_HELD_OUT_COUNT : 1, document);
}

gt_status gt_tune(const gt_tuning *tuning, json_t **document, gt_error *error) {
    gt_candidates survivors = {0};
    gt_scores scores = {
        .tuning = tuning, .known = json_object(), .error = error, .survivors = &survivors};
    gt_status status = check_and_search(&scores, document);
    json_decref(scores.known);
    return status;
}
