/* What-ifs that take back one uneven part of a layout, and so show what it is worth. */
#ifndef GT_SEARCH_UNDOINGS_H
#define GT_SEARCH_UNDOINGS_H

#include "scenario/scenario.h"

/* Appends {"change", "sets"} for each part that the scenario has. */
void gt_list_undoings(const gt_scenario *scenario, json_t *list);

#endif
