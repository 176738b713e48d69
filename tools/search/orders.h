/* The orders in which a selection's nodes are worth trying. */
#ifndef GT_SEARCH_ORDERS_H
#define GT_SEARCH_ORDERS_H

#include "search/fleet.h"

enum { GT_MOST_ORDERS = 36 };

/* The first. None gives its stages the same places as an arrangement of an earlier call. */
gt_arrangement *gt_arrangements_of(gt_fleet *fleet, gt_selection *selection);

#endif
