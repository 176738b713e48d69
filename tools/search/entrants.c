/* Training costs a thousand times what timing does, so timing settles all that it can. */
#include "search/entrants.h"

#include "record/fields.h"

#include <math.h>

/* A setting that loses more must shorten the step by this share. */
static const double WORTH_A_LOSS = 0.05;
/* And any other change by this one. */
static const double WORTH_A_CHANGE = 0.01;
enum { LOSSY_POLICIES = GT_ADDS_DC2 | GT_ADDS_EXCLUSION };

static gt_status time_candidate(gt_entrants *entrants, gt_candidate c, gt_entrant *timed) {
    GT_TRY(gt_score_candidates(entrants->timing, &c, 1, 0, 1));
    double step_s = gt_field(gt_scored_outcome(entrants->timing, &c, 0), "result.step_time_s.mean");
    *timed = (gt_entrant){c, isfinite(c.score) ? step_s : INFINITY};
    timed->candidate.score = INFINITY;
    return GT_OK;
}

gt_status gt_add_entrant(gt_entrants *entrants, gt_candidate candidate) {
    gt_entrant timed;
    GT_TRY(time_candidate(entrants, candidate, &timed));
    const json_t *outcome = gt_scored_outcome(entrants->timing, &candidate, 0);
    for (const gt_entrant *e = entrants->items; e < entrants->items + entrants->count; e++)
        if (gt_scored_outcome(entrants->timing, &e->candidate, 0) == outcome)
            return GT_OK;
    if (entrants->count < GT_MAX_ENTRANTS)
        entrants->items[entrants->count++] = timed;
    return GT_OK;
}

/* Replaces `*best` with the fastest of those in the list that have these lossy policies. */
static gt_status take_fastest(gt_entrants *entrants, gt_candidates *list, unsigned lossy,
                              gt_entrant *best) {
    GT_TRY(gt_score_candidates(entrants->timing, list->items, list->count, 0, 1));
    for (int i = list->count; i-- > 0;) { /* the last have the fewest policies */
        gt_entrant timed;
        GT_TRY(time_candidate(entrants, list->items[i], &timed));
        if ((timed.candidate.adds & LOSSY_POLICIES) == lossy &&
            timed.step_s < (1 - WORTH_A_CHANGE) * best->step_s)
            *best = timed;
    }
    return GT_OK;
}

gt_status gt_add_entrants_at_their_best(gt_entrants *entrants, const gt_candidates *list) {
    for (const gt_candidate *c = list->items; c < list->items + list->count; c++) {
        gt_entrant plain;
        gt_candidates buckets = {0}, choices = {0};
        GT_TRY(time_candidate(entrants, *c, &plain));
        gt_vary_bucket(entrants->tuning, *c, &buckets);
        GT_TRY(take_fastest(entrants, &buckets, c->adds & LOSSY_POLICIES, &plain));
        gt_vary_choices(entrants->tuning, plain.candidate, &choices);
        for (unsigned lossy = 0; lossy <= LOSSY_POLICIES; lossy++) {
            gt_entrant best = plain;
            GT_TRY(take_fastest(entrants, &choices, lossy, &best));
            if (isfinite(best.step_s))
                GT_TRY(gt_add_entrant(entrants, best.candidate));
        }
    }
    return GT_OK;
}

bool gt_loses_no_more(const gt_entrants *entrants, const gt_entrant *a, const gt_entrant *b) {
    const gt_candidate *x = &a->candidate, *y = &b->candidate;
    const gt_strategy *given = &entrants->tuning->scenario->strategy;
    bool compresses_less =
        gt_compressor_of(entrants->tuning, x)->lossless ||
        (x->family == y->family && x->amount >= y->amount && x->shards <= y->shards);
    return compresses_less && !(x->adds & ~y->adds & LOSSY_POLICIES) &&
           (x->local_steps ? x->local_steps : given->local_steps) <=
               (y->local_steps ? y->local_steps : given->local_steps) &&
           (x->fragments ? x->fragments : given->fragments) ==
               (y->fragments ? y->fragments : given->fragments);
}

bool gt_is_needless(const gt_entrants *entrants, const gt_entrant *entrant) {
    for (const gt_entrant *e = entrants->items; e < entrants->items + entrants->count; e++) {
        bool loses_less =
            gt_loses_no_more(entrants, e, entrant) && !gt_loses_no_more(entrants, entrant, e);
        if (loses_less && entrant->step_s > (1 - WORTH_A_LOSS) * e->step_s)
            return true;
    }
    return false;
}
