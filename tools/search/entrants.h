/* The settings that are worth training, chosen by timing alone. */
#ifndef GT_SEARCH_ENTRANTS_H
#define GT_SEARCH_ENTRANTS_H

#include "search/tune_scores.h"

enum { GT_MAX_ENTRANTS = 512 };

typedef struct gt_entrant {
    gt_candidate candidate; /* its score is the time to the target, once it is trained */
    double step_s;
    double steps; /* to the target: taken, or projected where it stopped; 0 until it is trained */
} gt_entrant;

typedef struct gt_entrants {
    gt_scores *timing; /* whose objective is the step time */
    const gt_tuning *tuning;
    gt_entrant items[GT_MAX_ENTRANTS];
    int count;
} gt_entrants;

/* Enters the candidate as it is, unless one like it is there. */
gt_status gt_add_entrant(gt_entrants *entrants, gt_candidate candidate);
/* Enters each with its fastest bucket, algorithm and batches, and with each lossy policy that makes
 * it faster still. */
gt_status gt_add_entrants_at_their_best(gt_entrants *entrants, const gt_candidates *list);

/* Whether `a` gives up nothing that `b` keeps, so that it should need no more steps. */
bool gt_loses_no_more(const gt_entrants *entrants, const gt_entrant *a, const gt_entrant *b);
/* Whether one that loses less is about as fast. */
bool gt_is_needless(const gt_entrants *entrants, const gt_entrant *entrant);

#endif
