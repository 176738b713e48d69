/* Lets a command read a piped input, such as <(zcat log.gz), more than once. */
#ifndef GT_CLI_PIPES_H
#define GT_CLI_PIPES_H

#include "cli.h"

/* Runs the command with each input that is a pipe replaced by a temporary copy. */
gt_status cli_run_on_copies(const cli_command *command, cli_args *args, gt_error *error);

#endif
