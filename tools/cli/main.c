/* The gradtwin program: runs a command and turns its status into an exit code. */
#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        cli_print_overview(stderr);
        return 2;
    }
    /* A closed pipe and a file-size limit are reported like any other failed write. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    gt_error error = {0};
    gt_status status = cli_dispatch(argc, argv, (gt_scenario_source){0}, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == GT_OK)
        status = GT_FAIL(&error, GT_ERR_IO, "cannot write to standard output: %s", strerror(errno));
    if (status == GT_OK)
        return 0;
    if (error.message[0]) /* empty when another process has already reported the cause */
        cli_print_error(&error);
    return status == GT_ERR_INPUT ? 2 : 1;
}
