/* Runs each task in a child process. SimGrid is global, so threads cannot share the work, and a
 * fresh child makes a task's answer independent of those before it. */
#ifndef GT_SEARCH_FARM_H
#define GT_SEARCH_FARM_H

#include "gradtwin/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

enum { GT_MAX_JOBS = 1024 };

typedef struct gt_farm {
    int jobs;        /* at once; 0 means one for each core */
    bool in_process; /* one task at a time, and no child: for code that cannot be forked */
    void *context;
    /* In the child. `*result` is a new reference. */
    gt_status (*run)(void *context, size_t task, json_t **result, gt_error *error);
    /* In the parent, in any order: borrows {"result": ...} or {"error": text, "status": number}. */
    gt_status (*done)(void *context, size_t task, json_t *outcome, gt_error *error);
} gt_farm;

/* What starts a child. A host whose own code runs in the children puts its own way here. */
extern pid_t (*gt_farm_fork)(void);

/* A task that fails or crashes is an outcome. Only a failure of `done` stops the rest. */
gt_status gt_farm_run(const gt_farm *farm, size_t tasks, gt_error *error);

/* Turns an error into an outcome, and back. */
json_t *gt_failed_outcome(const gt_error *error);
gt_status gt_outcome_status(const json_t *outcome, gt_error *error);

#endif
