/* The files that start a scenario in a training framework. */
#ifndef GT_FRAMEWORKS_LAUNCH_H
#define GT_FRAMEWORKS_LAUNCH_H

#include "record/result.h"
#include "scenario/scenario.h"

#include <stdio.h>

enum { GT_LAUNCH_FILES = 8 };

typedef struct gt_launch_file {
    const char *name;
    FILE *stream; /* which fills the next two */
    char *text;
    size_t bytes;
} gt_launch_file;

typedef struct gt_launch {
    const gt_scenario *scenario;
    int64_t steps;
    int64_t checkpoint_steps; /* 0 for no checkpoints */
    /* The first has the framework's own settings. */
    gt_launch_file files[GT_LAUNCH_FILES];
    int file_count;
    json_t *notes; /* an array of sentences: what the user still has to do */
} gt_launch;

/* As gt_write_launch takes them. */
void gt_launch_begin(gt_launch *launch, const gt_scenario *scenario, const gt_result *result);
gt_status gt_launch_finish(gt_launch *launch, gt_error *error);
void gt_launch_free(gt_launch *launch);

/* For the frameworks' own files. */

gt_status gt_launch_add_file(gt_launch *launch, const char *name, FILE **stream, gt_error *error);
/* Adds launch.sh, and writes its first lines. */
gt_status gt_launch_add_script(gt_launch *launch, const char *purpose, FILE **stream,
                               gt_error *error);
/* The script's last command, up to the program that each rank runs. */
void gt_write_torchrun(FILE *stream, const gt_cluster *cluster);
/* Copies a Python file of templates/, in which each member of `values`, which is released, replaces
 * the value of the constant with its name. */
void gt_fill_template(FILE *stream, const char *name, json_t *values);
/* The gradient's values on one rank that the simulation reduces together. */
int64_t gt_ddp_bucket_size(const gt_scenario *scenario);

#endif
