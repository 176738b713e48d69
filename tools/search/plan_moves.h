/* In a short step of a few GPUs, one layer matters as much as the error of a played schedule. Such
 * a job is quick to simulate, so its best plans are tried with each layer moved. */
#ifndef GT_SEARCH_PLAN_MOVES_H
#define GT_SEARCH_PLAN_MOVES_H

#include "search/plan_contest.h"

/* Enters the moves of each leading plan whose candidate lists its "movable" layers by chunk. */
void gt_enter_moves(gt_contest *contest);

/* True of a move's trial that failed, took too much memory or saved no time. */
bool gt_is_futile_move(const gt_contest *contest, const json_t *trial);

#endif
