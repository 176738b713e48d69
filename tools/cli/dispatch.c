/* Finds the command that a line names, and runs it or prints its help. */
#include "cli.h"
#include "pipes.h"

#include "base/file.h"
#include "base/suggest.h"
#include "formats/reader.h"

#include <stdlib.h>
#include <string.h>

#define COMMAND(row) extern const cli_command row;
#include "commands.def"
#undef COMMAND

static const cli_command *const COMMANDS[] = {
#define COMMAND(row) &(row),
#include "commands.def"
#undef COMMAND
    NULL};

void cli_print_overview(FILE *stream) {
    fputs("gradtwin plans, predicts and runs distributed training from one YAML scenario.\n\n"
          "Usage: gradtwin COMMAND [ARGUMENTS]\n\nCommands:\n",
          stream);
    for (const cli_command *const *command = COMMANDS; *command; command++)
        fprintf(stream, "  %-10s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExample:\n  gradtwin sim scenarios/resnet50.yaml\n\n"
          "'gradtwin COMMAND --help' shows a command's flags and examples.\n",
          stream);
}

static void print_help(const cli_command *command) {
    printf("%s\n\nUsage: gradtwin %s %s\n\nFlags:\n", command->summary, command->name,
           command->usage);
    for (const cli_flag *flag = command->flags; flag && flag->name; flag++) {
        char left[64];
        snprintf(left, sizeof left, "%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %-24s %s\n", left, flag->help);
    }
    printf("  %-24s %s\n", "--json", "print one JSON document and nothing else");
    printf("  %-24s %s\n", "--quiet", "print no progress and no summary");
    printf("\nExamples:\n%s", command->examples);
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* "-" is a scenario on standard input, for the commands that do not start other processes. */
static gt_status read_piped_scenario(const cli_command *command, cli_args *args, char **text,
                                     gt_error *error) {
    int last = args->input_count - 1;
    if (last < 0 || strcmp(args->inputs[last], "-") != 0 ||
        !gt_word_in("sim|plan|check|export|sweep|tune", command->name))
        return GT_OK;
    size_t bytes;
    GT_TRY(gt_file_read_text("/dev/stdin", GT_YAML_MAX_BYTES, text, &bytes, error));
    args->scenario_text = *text;
    args->inputs[last] = "stdin";
    return GT_OK;
}

static gt_status run_command(const cli_command *command, int argc, char **argv,
                             gt_scenario_source given, gt_error *error) {
    for (int i = 2; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (asks_for_help(argv[i])) {
            print_help(command);
            return GT_OK;
        }
    }
    cli_args args;
    gt_status status = cli_args_parse(command, argc, argv, &args, error);
    args.commands = COMMANDS;
    args.scenario_text = given.text;
    args.policies = given.policies;
    args.user_model = given.user_model;
    char *piped = NULL;
    if (status == GT_OK && !given.text)
        status = read_piped_scenario(command, &args, &piped, error);
    if (status == GT_OK)
        status = command->rereads ? cli_run_on_copies(command, &args, error)
                                  : command->run(&args, error);
    free(piped);
    cli_args_free(&args);
    return status;
}

gt_status cli_dispatch(int argc, char **argv, gt_scenario_source given, gt_error *error) {
    bool helps = asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0;
    if (helps && argc > 2 && argv[2][0] != '-' && strcmp(argv[2], "help") != 0)
        return cli_dispatch(3, (char *[]){argv[0], argv[2], "--help", NULL}, given, error);
    if (helps) {
        cli_print_overview(stdout);
        return GT_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("gradtwin " GT_VERSION);
        return GT_OK;
    }
    gt_suggest suggest = {.typed = argv[1]};
    for (const cli_command *const *command = COMMANDS; *command; command++) {
        if (strcmp((*command)->name, argv[1]) == 0)
            return run_command(*command, argc, argv, given, error);
        gt_suggest_offer(&suggest, (*command)->name);
    }
    return GT_FAIL(error, GT_ERR_INPUT, "unknown command '%.60s'; %s", argv[1],
                   gt_suggest_hint(&suggest));
}
