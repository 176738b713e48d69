/* The settings that `tune` may try, within the user's bounds on loss. */
#ifndef GT_SEARCH_CANDIDATE_H
#define GT_SEARCH_CANDIDATE_H

#include "search/loss_bound.h"

enum { GT_ADDS_DC2 = 1, GT_ADDS_EXCLUSION = 2, GT_ADDS_REBALANCE = 4, GT_MAX_CANDIDATES = 128 };

/* Changes to the scenario. A field that is 0 leaves the scenario's setting. */
typedef struct gt_candidate {
    const gt_family_row *family;
    double amount, least; /* of the family's key; `least` is the lowest within the bounds */
    bool shards;
    const char *algorithm;
    double bucket_bytes;
    unsigned adds;                  /* policies */
    double eagerness;               /* of those: dc2's slack, and the others' margin */
    int64_t local_steps, fragments; /* as gt_set_outer_step takes them */
    double score, ratio;
} gt_candidate;

typedef struct gt_candidates {
    gt_candidate items[GT_MAX_CANDIDATES];
    int count;
} gt_candidates;

static inline bool gt_scores_better(const gt_candidate *a, const gt_candidate *b) {
    return a->score < b->score * (1 - 1e-9);
}

void gt_candidates_add(gt_candidates *list, gt_candidate candidate);

/* The scenario as it is, and each compressor that the bounds allow. */
gt_status gt_first_candidates(const gt_tuning *tuning, gt_candidates *list, gt_error *error);
/* Each adds the candidate with other choices of one kind. */
void gt_vary_bucket(const gt_tuning *tuning, gt_candidate candidate, gt_candidates *list);
void gt_vary_choices(const gt_tuning *tuning, gt_candidate candidate, gt_candidates *list);
void gt_vary_outer_step(const gt_tuning *tuning, gt_candidate candidate, gt_candidates *list);
void gt_vary_lighter(gt_candidate candidate, gt_candidates *list);

/* The compressor that it has, which may be the scenario's. */
const gt_compressor *gt_compressor_of(const gt_tuning *tuning, const gt_candidate *candidate);
/* The nearest amount within the bounds that a person would write. */
double gt_tidy_amount(const gt_candidate *candidate, double amount);
/* A new array of "KEY=VALUE". */
json_t *gt_candidate_sets(const gt_tuning *tuning, const gt_candidate *candidate);

#endif
