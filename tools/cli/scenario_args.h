/* What the commands that take a scenario share. */
#ifndef GT_CLI_SCENARIO_ARGS_H
#define GT_CLI_SCENARIO_ARGS_H

#include "cli.h"
#include "scenario/load.h"

#define CLI_SET_FLAG                                                                               \
    { "--set", "KEY.PATH=VALUE", "change a key of the scenario; repeatable" }
#define CLI_FOLDER_FLAG                                                                            \
    { "-o", "DIR", "write summary.json, steps.csv, timeline.json and scenario.yaml there" }

#define CLI_JOBS_FLAG                                                                              \
    { "--jobs", "N", "simulations at once (one for each core)" }

/* A new array of the values of --set. */
json_t *cli_sets(const cli_args *args);
/* The file with those changes, whose `sets` are the caller's to free. */
gt_scenario_source cli_source(const cli_args *args, const char *path);
/* Loads the file with every --set applied. */
gt_status cli_load_scenario(const cli_args *args, const char *path, gt_scenario **scenario,
                            gt_error *error);

/* Replaces `*scenario`, which came from that file, by the same on a built-in stack. */
gt_status cli_reload_with_stack(const cli_args *args, const char *path, const char *stack,
                                gt_scenario **scenario, gt_error *error);

/* Fails if writing `output`, which may be NULL, would replace the scenario or a file that it names.
 */
gt_status cli_spare_scenario(const char *output, const gt_scenario *scenario, gt_error *error);

/* The same for the files of gt_scenario_files. */
gt_status cli_spare_files(const char *output, json_t *files, gt_error *error);

/* Prints the operations of a step, as a table or as JSON. */
gt_status cli_show_programs(const cli_args *args, const gt_scenario *scenario, gt_error *error);
/* Prints a summary as the flags ask: JSON, one screen of text, or only its warnings. */
void cli_show_summary(const cli_args *args, const json_t *summary);
/* Parts of that screen: the memory beside the card's, with its parts; what trains, unless that is
 * every weight as usual; and the document's "assumed". */
void cli_print_memory(const json_t *summary);
void cli_print_training(const json_t *summary);
/* Which GPU does what, where they do not all do the same. */
void cli_print_assignment(const json_t *summary);
void cli_print_assumed(const json_t *document);
/* diagnose.c: the answer, and each cause with its evidence. */
void cli_print_diagnosis(const json_t *diagnosis);
/* As a shell takes it. */
void cli_print_set(const char *before, const char *set);
/* One line for each of the first `limit` decisions. */
void cli_print_decisions(const json_t *decisions, size_t limit);

#endif
