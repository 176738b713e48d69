/* Starts local ranks through mpirun, and sees that none outlives this process. */
#include "exec/launcher.h"
#include "exec/mpi/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_FOUND = 127, MOST_PREFIX_WORDS = 8 };

/* Defaults only: what the user has set stays. */
static const char *const SETTINGS[][2] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"}, /* a rank has several threads */
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    {"OMPI_MCA_orte_execute_quiet", "1"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"EVENT_NOEPOLL", "1"}, /* or mpirun may print libevent warnings as it ends the ranks */
    {"OMPI_MCA_opal_event_include", "poll"}, /* Open MPI 5 would otherwise accept only epoll */
    {"HOME", "/"}, /* PMIx crashes for a user who has none, as in some containers */
    {"GRADTWIN_LAUNCHED", "1"},
};

static bool is_from_slurm(const char *entry) {
    return strncmp(entry, "SLURM_", 6) == 0 || strncmp(entry, "PMI_", 4) == 0 ||
           (strncmp(entry, "PMIX_", 5) == 0 && strncmp(entry, "PMIX_MCA_", 9) != 0);
}

/* Inside an allocation, mpirun would place the ranks on its nodes instead of on this machine. */
static void hide_slurm(void) {
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (!is_from_slurm(*entry))
            *kept++ = *entry;
    *kept = NULL;
}

/* mpirun gets a process group of its own, since a second signal would cut its clean-up short. */
static void become_mpirun(char **words, int output, pid_t parent) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(1);
    hide_slurm();
    for (size_t i = 0; i < sizeof SETTINGS / sizeof SETTINGS[0]; i++)
        setenv(SETTINGS[i][0], SETTINGS[i][1], 0);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    execvp(words[0], words);
    _exit(NOT_FOUND);
}

static char *read_all(int input) {
    char *text = NULL, buffer[4096];
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return NULL;
    for (ssize_t count; (count = read(input, buffer, sizeof buffer)) != 0;) {
        if (count > 0)
            fwrite(buffer, 1, (size_t)count, stream);
        else if (errno != EINTR)
            break;
    }
    fclose(stream);
    return text;
}

static gt_status explain_exit(int status, gt_error *error) {
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (code == 0)
        return GT_OK;
    if (code == NOT_FOUND)
        return GT_FAIL(error, GT_ERR_UNSUPPORTED,
                       "cannot start mpirun; install Open MPI (Debian: openmpi-bin)");
    if (code == GT_EXIT_EXPLAINED + 1 || code == GT_EXIT_EXPLAINED + 2)
        return GT_FAIL(error, code == GT_EXIT_EXPLAINED + 2 ? GT_ERR_INPUT : GT_ERR_RUN, "%s", "");
    if (code > 128)
        return GT_FAIL(error, GT_ERR_RUN, "a rank died (%s), so the run was stopped%s",
                       strsignal(code - 128),
                       code - 128 == SIGKILL ? "; the machine may be out of memory" : "");
    return GT_FAIL(error, GT_ERR_RUN,
                   "mpirun failed with status %d; set OMPI_MCA_orte_execute_quiet=0 for its reason",
                   code);
}

gt_status gt_exec_launch(gt_launch launch, char *const *argv, char **output, gt_error *error) {
    int processes = launch.processes;
    *output = NULL;
    GT_TRY(gt_exec_check_alone(error));
    if (processes > GT_MAX_LOCAL_PROCESSES)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "%d processes are over the limit of %d on one machine; use a smaller "
                       "cluster, or start gradtwin with mpirun or srun",
                       processes, GT_MAX_LOCAL_PROCESSES);
    size_t count = 0;
    while (argv[count])
        count++;
    char number[16], **words = calloc(MOST_PREFIX_WORDS + count + 1, sizeof *words);
    if (!words)
        return GT_FAIL_MEMORY(error);
    snprintf(number, sizeof number, "%d", processes);
    char *prefix[] = {"mpirun", "-n", number}, **next = mempcpy(words, prefix, sizeof prefix);
    for (const char *const *flag = gt_ulfm_flags; launch.outlives_deaths && *flag; flag++)
        *next++ = (char *)*flag;
    memcpy(next, argv, count * sizeof *words);
    int ends[2] = {-1, -1}, status = 0;
    pid_t parent = getpid(), child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    int cause = errno;
    if (child == 0)
        become_mpirun(words, ends[1], parent);
    free(words);
    close(ends[1]);
    if (child > 0)
        *output = read_all(ends[0]);
    close(ends[0]);
    if (child < 0)
        return GT_FAIL(error, GT_ERR_RUN, "cannot start mpirun: %s", strerror(cause));
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    GT_TRY(explain_exit(status, error));
    if (launch.outlives_deaths && *output && !**output) /* which is no failure to mpirun */
        return GT_FAIL(error, GT_ERR_RUN, "every rank died, so the run has no result");
    return *output ? GT_OK : GT_FAIL_MEMORY(error);
}
