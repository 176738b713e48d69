/* A scenario's programs as they are at its first step, to print and to take the memory from. */
#ifndef GT_RUNTIME_FIRST_PROGRAMS_H
#define GT_RUNTIME_FIRST_PROGRAMS_H

#include "program/file.h"
#include "runtime/programs.h"

enum { GT_MAX_STEP_PARTS = 3 };

/* An outline is enough to count memory. */
typedef enum gt_extent { GT_OUTLINES, GT_WHOLE_PROGRAMS } gt_extent;

typedef struct gt_first_programs {
    gt_titled_program parts[GT_MAX_STEP_PARTS];
    int count;

    gt_pool pool;
    gt_programs programs;
    gt_program served[GT_MAX_STEP_PARTS]; /* those of a parameter server and its workers */
} gt_first_programs;

/* With `outline`, builds only what memory depends on. Free them even after a failure. */
gt_status gt_first_programs_build(gt_first_programs *first, const gt_scenario *scenario,
                                  gt_extent extent, gt_error *error);
void gt_first_programs_free(gt_first_programs *first);

#endif
