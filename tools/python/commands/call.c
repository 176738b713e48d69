/* Runs one of the program's commands inside Python's process. */
#include "api/turn.h"
#include "cli/cli.h"
#include "search/farm.h"
#include "sim/network/clock.h"

#include <signal.h>
#include <stdlib.h>

#define GT_EXPORTED __attribute__((visibility("default")))

/* `scenario`, if it is not NULL, is the text of the scenario that the words name, and `policies`
 * and `model` are as a gt_scenario_source's. `*answer` is the JSON of {"documents", "warnings"},
 * which lasts until this thread's next call. */
GT_EXPORTED gt_status gt_python_call(int count, char **words, const char *scenario,
                                     const gt_policy *const *policies, const gt_user_model *model,
                                     bool interruptible, const char **answer, gt_error *error);

/* Python code can run only in a child that Python has forked itself. */
GT_EXPORTED void gt_python_fork_with(pid_t (*start)(void));

void gt_python_fork_with(pid_t (*start)(void)) {
    gt_farm_fork = start;
}

static struct sigaction pythons;

/* Python's handler only takes note, and raises once the call has returned. */
static void interrupt(int number) {
    gt_interrupted = true;
    pythons.sa_handler(number);
}

gt_status gt_python_call(int count, char **words, const char *scenario,
                         const gt_policy *const *policies, const gt_user_model *model,
                         bool interruptible, const char **answer, gt_error *error) {
    static _Thread_local char *text;
    gt_turn turn = gt_turn_begin();
    json_t *heard = json_pack("{s[] s[]}", "documents", "warnings");
    if (interruptible)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt}, &pythons);
    cli_listen(heard);
    gt_status status = cli_dispatch(
        count, words,
        (gt_scenario_source){.text = scenario, .policies = policies, .user_model = model}, error);
    cli_listen(NULL);
    if (interruptible)
        sigaction(SIGINT, &pythons, NULL);
    gt_interrupted = false;
    free(text);
    *answer = text = json_dumps(heard, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(heard);
    gt_turn_end(turn);
    return status == GT_OK && !text ? GT_FAIL_MEMORY(error) : status;
}
