/* Scores `tune`'s candidates, and never simulates the same thing twice. */
#ifndef GT_SEARCH_TUNE_SCORES_H
#define GT_SEARCH_TUNE_SCORES_H

#include "search/candidate.h"
#include "search/learning_curve.h"

/* The replicates that no search sees. */
enum { GT_HELD_OUT_FIRST = 1000, GT_HELD_OUT_COUNT = 6 };

typedef struct gt_scores {
    const gt_tuning *tuning;
    json_t *known; /* outcomes, by replicate and sets */
    int simulations;
    double trained_steps;    /* in all of them */
    const gt_rivals *rivals; /* if not NULL, training that cannot beat them stops early */
    bool only_times;         /* ahead of training */
    gt_error *error;
    gt_candidates *survivors; /* the latest of each compressor that has passed a cut */
} gt_scores;

/* Gives each candidate its mean score over `count` replicates from `first`. Lower is better, and a
 * candidate that is refused, does not fit in memory or misses its target scores INFINITY. */
gt_status gt_score_candidates(gt_scores *scores, gt_candidate *candidates, int candidate_count,
                              int first, int count);
/* The outcome of one replicate that has been scored, and its score. */
json_t *gt_scored_outcome(const gt_scores *scores, const gt_candidate *candidate, int replicate);
bool gt_outcome_fits(const json_t *outcome);
double gt_outcome_score(const gt_tuning *tuning, const json_t *outcome);
typedef struct gt_gain {
    double mean, low, high; /* with its 95% interval */
} gt_gain;

/* The share of the first's score that the second saves, on the first `count` held-out replicates.
 * Each replicate gives both the same luck. */
gt_gain gt_held_out_gain(const gt_scores *scores, const gt_candidate *first,
                         const gt_candidate *second, int count);
/* Whether it is neither luck nor within the simulator's own error. */
bool gt_is_clear_gain(gt_gain gain);
/* Keeps it among the survivors, unless its compressor has a better one. */
void gt_note_survivor(gt_scores *scores, const gt_candidate *candidate);

#endif
