/* Forks a child for each task, and reads its outcome from a pipe. */
#include "search/farm.h"

#include "record/fields.h"
#include "sim/network/clock.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_BYTES = 32 << 20 };

pid_t (*gt_farm_fork)(void) = fork;

typedef struct child {
    pid_t pid; /* 0 for a free place */
    size_t task;
    FILE *stream;
    char *text;
    size_t bytes;
} child;

json_t *gt_failed_outcome(const gt_error *error) {
    char text[sizeof error->file + sizeof error->message + 64];
    if (error->line > 0)
        snprintf(text, sizeof text, "%s:%d:%d: %s", error->file, error->line, error->column,
                 error->message);
    else
        snprintf(text, sizeof text, "%s%s%s", error->file, error->file[0] ? ": " : "",
                 error->message);
    return json_pack("{so si s[oiio]}", "error", gt_json_text(text), "status", error->status,
                     "cause", gt_json_text(error->file), error->line, error->column,
                     gt_json_text(error->message));
}

gt_status gt_outcome_status(const json_t *outcome, gt_error *error) {
    if (gt_field_at(outcome, "result"))
        return GT_OK;
    const char *file = "", *message = gt_field_text(outcome, "error");
    int line = 0, column = 0;
    json_unpack(gt_field_at(outcome, "cause"), "[siis]", &file, &line, &column, &message);
    gt_status status = gt_field(outcome, "status") == GT_ERR_INPUT ? GT_ERR_INPUT : GT_ERR_RUN;
    gt_error_set(error, status, file, line, column, "%s", message);
    return status;
}

static json_t *outcome_of(const gt_farm *farm, size_t task) {
    gt_error error = {0};
    json_t *result = NULL;
    error.status = farm->run(farm->context, task, &result, &error);
    return error.status == GT_OK ? json_pack("{so}", "result", result) : gt_failed_outcome(&error);
}

static void work(const gt_farm *farm, size_t task, int output, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    /* Programs are built and freed again and again, and fresh pages cost more than filling them. */
    mallopt(M_MMAP_THRESHOLD, KEPT_BYTES);
    mallopt(M_TRIM_THRESHOLD, 4 * KEPT_BYTES);
    json_t *outcome = outcome_of(farm, task);
    FILE *stream = fdopen(output, "w");
    _exit(!stream || json_dumpf(outcome, stream, JSON_COMPACT) != 0 || fclose(stream) != 0);
}

static gt_status begin(const gt_farm *farm, size_t task, child *c, struct pollfd *watch,
                       gt_error *error) {
    int ends[2] = {-1, -1};
    pid_t parent = getpid();
    *c = (child){.task = task};
    c->stream = open_memstream(&c->text, &c->bytes);
    pid_t pid = c->stream && pipe(ends) == 0 ? gt_farm_fork() : -1;
    int cause = errno;
    if (pid == 0)
        work(farm, task, ends[1], parent);
    close(ends[1]);
    if (pid > 0) {
        c->pid = pid;
        watch->fd = ends[0];
        return GT_OK;
    }
    close(ends[0]);
    if (c->stream)
        fclose(c->stream);
    free(c->text);
    *c = (child){0};
    return GT_FAIL(error, GT_ERR_RUN, "cannot start a process: %s; try fewer --jobs",
                   strerror(cause));
}

/* Frees the child's place, and gives its outcome. */
static json_t *reap(child *c, struct pollfd *watch) {
    int status = 0;
    close(watch->fd);
    waitpid(c->pid, &status, 0);
    fclose(c->stream);
    json_t *outcome = json_loadb(c->text, c->bytes, 0, NULL);
    free(c->text);
    *c = (child){.task = c->task};
    watch->fd = -1;
    if (outcome)
        return outcome;
    gt_error error;
    gt_error_set(&error, GT_ERR_RUN, NULL, 0, 0, "the simulation died (%s)",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no result");
    return gt_failed_outcome(&error);
}

static gt_status listen(const gt_farm *farm, child *c, struct pollfd *watch, gt_error *error) {
    char buffer[16384];
    ssize_t count = read(watch->fd, buffer, sizeof buffer);
    if (count > 0)
        fwrite(buffer, 1, (size_t)count, c->stream);
    if (count > 0 || (count < 0 && errno == EINTR))
        return GT_OK;
    json_t *outcome = reap(c, watch);
    gt_status status = farm->done(farm->context, c->task, outcome, error);
    json_decref(outcome);
    return status;
}

static gt_status tend(const gt_farm *farm, size_t tasks, int jobs, child *children,
                      struct pollfd *watches, gt_error *error) {
    for (size_t next = 0;;) {
        int busy = 0;
        if (gt_interrupted)
            return gt_fail_interrupted(error);
        for (int j = 0; j < jobs; j++) {
            if (children[j].pid == 0 && next < tasks)
                GT_TRY(begin(farm, next++, &children[j], &watches[j], error));
            busy += children[j].pid != 0;
        }
        if (busy == 0)
            return GT_OK;
        if (poll(watches, (nfds_t)jobs, -1) < 0)
            continue;
        for (int j = 0; j < jobs; j++)
            if (children[j].pid != 0 && watches[j].revents)
                GT_TRY(listen(farm, &children[j], &watches[j], error));
    }
}

static gt_status run_in_process(const gt_farm *farm, size_t tasks, gt_error *error) {
    gt_status status = GT_OK;
    for (size_t task = 0; task < tasks && status == GT_OK; task++) {
        json_t *outcome = outcome_of(farm, task);
        status = gt_interrupted ? gt_fail_interrupted(error)
                                : farm->done(farm->context, task, outcome, error);
        json_decref(outcome);
    }
    return status;
}

gt_status gt_farm_run(const gt_farm *farm, size_t tasks, gt_error *error) {
    if (farm->in_process)
        return run_in_process(farm, tasks, error);
    cpu_set_t cores;
    int jobs = farm->jobs > 0                                    ? farm->jobs
               : sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                 : 1;
    child *children = calloc((size_t)jobs, sizeof *children);
    struct pollfd *watches = calloc((size_t)jobs, sizeof *watches);
    for (int j = 0; watches && j < jobs; j++)
        watches[j] = (struct pollfd){-1, POLLIN};
    gt_status status = children && watches ? tend(farm, tasks, jobs, children, watches, error)
                                           : GT_FAIL_MEMORY(error);
    for (int j = 0; children && watches && j < jobs; j++) {
        if (children[j].pid != 0) {
            kill(children[j].pid, SIGKILL);
            json_decref(reap(&children[j], &watches[j]));
        }
    }
    free(children);
    free(watches);
    return status;
}
