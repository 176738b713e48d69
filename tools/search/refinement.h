/* Makes a candidate's estimate surer, in the steps of gt_certainty. */
#ifndef GT_SEARCH_REFINEMENT_H
#define GT_SEARCH_REFINEMENT_H

#include "search/inner_parts.h"

/* Readies `s->split` for the candidate, and gives gt_begin_split's bound. INFINITY if the model
 * cannot be divided so. */
double gt_open_split(gt_searcher *s, const gt_layout_candidate *candidate);
/* Whether a split with an open count recomputes some layers and not all, as no other saving does.
 */
bool gt_recomputes_some(const gt_searcher *s);

void gt_set_estimate(const gt_searcher *s, gt_layout_candidate *candidate, double seconds);
/* One step on. From GT_PLAYED, the lists of its layout are filled. */
void gt_refine(gt_searcher *s, gt_layout_candidate *candidate);
/* As a scenario would say it, with no list that a simpler key can stand for. */
gt_job_shape gt_final_shape(const gt_searcher *s, const gt_layout_candidate *candidate);

/* Refines the candidates of `s->trial` that could be the best so far, and moves them to `s->kept`.
 */
void gt_keep_trial(gt_searcher *s);
void gt_sort_candidates(gt_layout_candidates *list);

/* Jobs up to this size are quick to search, and get a closer look. */
enum { GT_FEW_RANKS = 8 };

/* In a short pipeline of unlike stages, the sum of their times counts as much as the longest. So
 * the fast ones may do best with more layers than would balance them. */
bool gt_may_beat_balance(const gt_layout_candidate *c);

#endif
