/* Copies pipes to unnamed files, which /dev/fd opens anew from their start. */
#include "pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_GIB = 4 };

typedef struct copy {
    const char *pipe;
    FILE *file;
    char path[32];
} copy;

static gt_status make_copy(copy *c, gt_error *error) {
    int source = open(c->pipe, O_RDONLY | O_CLOEXEC);
    ssize_t moved = source >= 0 && (c->file = tmpfile()) ? 1 : -1;
    for (int64_t bytes = 0; moved > 0 && bytes <= (int64_t)MOST_GIB << 30; bytes += moved)
        moved = splice(source, NULL, fileno(c->file), NULL, 1 << 20, 0);
    int cause = errno;
    if (source >= 0)
        close(source);
    if (moved < 0)
        return GT_FAIL_AT(error, c->pipe, 1, 1, "cannot copy the pipe: %s", strerror(cause));
    if (moved > 0)
        return GT_FAIL_AT(error, c->pipe, 1, 1, "the pipe is over the limit of %d GiB; give a file",
                          MOST_GIB);
    snprintf(c->path, sizeof c->path, "/dev/fd/%d", fileno(c->file));
    return GT_OK;
}

gt_status cli_run_on_copies(const cli_command *command, cli_args *args, gt_error *error) {
    copy *copies = calloc((size_t)args->input_count, sizeof *copies);
    gt_status status = copies ? GT_OK : GT_FAIL_MEMORY(error);
    for (int i = 0; status == GT_OK && i < args->input_count; i++) {
        struct stat info;
        if (stat(args->inputs[i], &info) != 0 || !S_ISFIFO(info.st_mode))
            continue;
        copies[i].pipe = args->inputs[i];
        args->inputs[i] = copies[i].path;
        status = make_copy(&copies[i], error);
    }
    if (status == GT_OK)
        status = command->run(args, error);
    for (int i = 0; copies && i < args->input_count; i++) {
        if (!copies[i].file)
            continue;
        if (status != GT_OK && strcmp(error->file, copies[i].path) == 0)
            snprintf(error->file, sizeof error->file, "%s", copies[i].pipe);
        fclose(copies[i].file);
    }
    free(copies);
    return status;
}
