/* What every command of the gradtwin program shares: its row, its arguments and its errors. */
#ifndef GT_CLI_H
#define GT_CLI_H

#include "gradtwin/option.h"
#include "scenario/source.h"

#include <jansson.h>

/* A table of flags ends with a row whose name is NULL. */
typedef struct cli_flag {
    const char *name;  /* "--set", or "-o", which also answers to "--output" */
    const char *value; /* what it takes, as shown in the help; NULL for a switch */
    const char *help;
} cli_flag;

typedef struct cli_args {
    int argc; /* the whole command line, for commands that start the program again */
    char **argv;
    const struct cli_command *const *commands; /* all that the program has, and then NULL */
    const char **inputs;                       /* the arguments that are not flags */
    int input_count;
    const char **names, **values; /* the flags, in order */
    int flag_count;
    char **rest; /* the words after "--", for a command that has that flag; else NULL */
    const char *scenario_text;        /* in place of the scenario's file; or NULL */
    const gt_policy *const *policies; /* these two as a gt_scenario_source's */
    const gt_user_model *user_model;
    json_t *flag_sets; /* the changes that other flags than --set stand for; or NULL */
    json_t *assumed;   /* sentences, where the scenario is made for a model; or NULL */
    bool json, quiet;
} cli_args;

typedef struct cli_command {
    const char *name, *usage, *summary;
    const char *examples;  /* lines of the help, each ending in \n */
    const cli_flag *flags; /* besides --json, --quiet and --help; may be NULL */
    int min_inputs, max_inputs;
    /* GT_ERR_INPUT exits with 2 and any other failure with 1, after the error is printed. */
    gt_status (*run)(const cli_args *args, gt_error *error);
    bool rereads; /* it may open an input more than once */
} cli_command;

/* Runs the command of argv[1]. `given` has the text, policies and model of a program that calls it.
 */
gt_status cli_dispatch(int argc, char **argv, gt_scenario_source given, gt_error *error);
void cli_print_overview(FILE *stream);

gt_status cli_args_parse(const cli_command *command, int argc, char **argv, cli_args *args,
                         gt_error *error);
void cli_args_free(cli_args *args);

/* The last value of a flag, "" for a switch that is present, and NULL for an absent flag. */
const char *cli_value(const cli_args *args, const char *name);
/* Parses a flag into `*value`, which keeps its default when the flag is absent. */
gt_status cli_quantity(const cli_args *args, const char *name, gt_option_type type, double min,
                       double max, double *value, gt_error *error);
/* The same for the index of a flag's value among "a|b|c". */
gt_status cli_choice(const cli_args *args, const char *name, const char *choices, int *choice,
                     gt_error *error);
/* Fails if any flag of "--a|--b" is present, saying that it "has no effect `where`". */
gt_status cli_refuse(const cli_args *args, const char *names, const char *where, gt_error *error);

/* outputs.c. A path that is NULL passes. */
/* Fails if writing `output` would replace `other`, which the command reads or also writes. */
gt_status cli_spare(const char *output, const char *other, gt_error *error);
/* Fails now, and not after long work, if the file cannot be written. */
gt_status cli_check_writable(const char *path, gt_error *error);
/* Fails if a result in that folder would replace a scenario.yaml of the user's own. */
gt_status cli_check_result_folder(const char *folder, gt_error *error);

/* From now on, JSON documents and warnings are not printed, but join the arrays "documents" and
 * "warnings" of `heard`. NULL ends that. */
void cli_listen(json_t *heard);
/* Prints FILE:LINE:COLUMN, the cause, the line and a caret on standard error. */
void cli_print_error(const gt_error *error);
/* Prints one JSON document on standard output. */
void cli_print_json(const json_t *document);
void cli_write_json(FILE *stream, const json_t *document);
/* Prints an array of rows of text in aligned columns. */
void cli_print_table(const json_t *rows);
/* The same, with a bit set for each column of words. */
void cli_print_columns(const json_t *rows, unsigned left_aligned);
/* Prints an array of sentences on standard error. */
void cli_print_warnings(const json_t *warnings);
void cli_say_written(const cli_args *args, const char *path);

#endif
