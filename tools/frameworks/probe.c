/* Writes the files of a Trainer's launch and templates/probe.py to a folder, and runs that. */
#include "frameworks/probe.h"

#include "base/file.h"
#include "frameworks/hugging_face_launch.h"
#include "frameworks/rules.h"
#include "model/hugging_face.h"
#include "scenario/layers.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_STEPS = 10000, LOG_BYTES = 64 << 20 };

typedef struct path {
    char text[GT_TEXT_MAX + 32];
} path;

static path path_in(const char *folder, const char *name) {
    path joined;
    snprintf(joined.text, sizeof joined.text, "%.1000s/%s", folder, name);
    return joined;
}

/* The first layers, as far as the last one that is the first of its kind. */
static int64_t layers_to_build(const gt_architecture *architecture, int64_t least) {
    bool seen[GT_LAYER_KINDS] = {0};
    int64_t count = least < architecture->layers ? least : architecture->layers;
    for (int64_t layer = 0; layer < architecture->layers; layer++) {
        int kind = gt_kind_of_layer(architecture, layer);
        count = !seen[kind] && layer >= count ? layer + 1 : count;
        seen[kind] = true;
    }
    return count;
}

/* A sharded model computes on 16-bit weights, which one device does only without master weights. */
static void put_on_one_device(gt_scenario *scenario) {
    gt_workload *workload = &scenario->workload;
    gt_language_model *language = &workload->language;
    gt_training_setup setup = gt_training_setup_of(workload, &scenario->layout);
    bool widens = setup.recipe.lora_rank > 0 ? setup.stack->float32_adapters && !setup.sharded
                                             : gt_uses_autocast(&setup);
    if (workload->precision == GT_BF16 && (!widens || setup.recipe.lacks_master)) {
        language->recipe.lacks_master = true;
        language->recipe.moment_bits = language->recipe.moment_bits == 8 ? 8 : 16;
    }
    language->stack.autocast = true;
    language->recipe.optimizer_in_backward = false;
    if (setup.keeps_some_layers) /* what those keep shows only without recomputation */
        language->recipe.recompute = GT_RECOMPUTE_NONE;
    language->recompute_layers = language->offload = 0;
    workload->sequence /= scenario->layout.cp;
    scenario->strategy.overlap = true;
    scenario->layout = gt_alone;
}

static gt_status write_files(const gt_scenario *alone, json_t *constants, const char *folder,
                             gt_error *error) {
    gt_launch launch = {.scenario = alone, .steps = MOST_STEPS, .notes = json_array()};
    FILE *stream;
    gt_status status = gt_launch_add_trainer(&launch, error);
    if (status == GT_OK)
        status = gt_launch_add_file(&launch, "probe.py", &stream, error);
    if (status == GT_OK)
        gt_fill_template(stream, "probe.py", json_incref(constants));
    for (gt_launch_file *file = launch.files;
         status == GT_OK && file < launch.files + launch.file_count; file++)
        status = fflush(file->stream) == 0 ? gt_file_write(path_in(folder, file->name).text,
                                                           file->text, file->bytes, error)
                                           : GT_FAIL_MEMORY(error);
    gt_launch_free(&launch);
    return status;
}

/* Python's last line names its exception. */
static gt_status fail_as_logged(const char *log, const char *python, int ending, gt_error *error) {
    char *text;
    size_t bytes;
    if (WIFSIGNALED(ending))
        return GT_FAIL(error, GT_ERR_RUN,
                       "the probe was ended by signal %d; it may have run out of memory",
                       WTERMSIG(ending));
    GT_TRY(gt_file_read(log, LOG_BYTES, &text, &bytes, error));
    while (bytes > 0 && text[bytes - 1] == '\n')
        text[--bytes] = 0;
    const char *end_before = strrchr(text, '\n');
    const char *cause = end_before ? end_before + 1 : text;
    gt_status status =
        GT_FAIL(error, GT_ERR_RUN, "the probe failed in %.100s: %.300s%s", python, cause,
                strstr(cause, "No module named")
                    ? ". Install it there, or name another Python with --python"
                    : "");
    free(text);
    return status;
}

static gt_status run_script(const char *python, const char *folder, gt_error *error) {
    path script = path_in(folder, "probe.py"), log = path_in(folder, "log");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.text, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    int ending, failure = posix_spawnp(&child, python, &actions, NULL,
                                       (char *[]){(char *)python, script.text, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return GT_FAIL(error, GT_ERR_INPUT, "cannot start %.200s: %s", python, strerror(failure));
    if (TEMP_FAILURE_RETRY(waitpid(child, &ending, 0)) < 0)
        return GT_FAIL(error, GT_ERR_RUN, "cannot wait for the probe: %s", strerror(errno));
    return ending == 0 ? GT_OK : fail_as_logged(log.text, python, ending, error);
}

/* The script has cut config.json, so both sides describe the same model. */
static gt_status read_results(const char *folder, gt_probe *probe, gt_error *error) {
    json_t *warnings = json_array();
    gt_status status =
        gt_architecture_from_config(path_in(folder, "config.json").text,
                                    &probe->workload.language.architecture, warnings, error);
    json_decref(warnings);
    GT_TRY(status);
    json_error_t problem;
    probe->measured = json_load_file(path_in(folder, "measured.json").text, 0, &problem);
    if (!probe->measured)
        return GT_FAIL(error, GT_ERR_RUN, "the probe left no measurements: %s", problem.text);
    return GT_OK;
}

static gt_status run_in_folder(const gt_scenario *alone, const char *python, json_t *constants,
                               gt_probe *probe, gt_error *error) {
    char folder[GT_TEXT_MAX];
    GT_TRY(gt_scratch_folder_create(NULL, folder, error));
    gt_status status = write_files(alone, constants, folder, error);
    if (status == GT_OK)
        status = run_script(python, folder, error);
    if (status == GT_OK)
        status = read_results(folder, probe, error);
    gt_scratch_folder_remove(folder);
    return status;
}

gt_status gt_check_whole_run(const gt_scenario *scenario, gt_error *error) {
    if (scenario->cluster.ranks > 1 ||
        scenario->workload.language.stack.framework != GT_TRANSFORMERS)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "--check runs the whole job in transformers' Trainer, so the scenario must "
                       "have one GPU, and not DeepSpeed's stack");
    return gt_check_launch(scenario, GT_TRANSFORMERS, error);
}

gt_status gt_run_probe(const gt_scenario *scenario, gt_probe_options options, gt_probe *probe,
                       gt_error *error) {
    const gt_layout *layout = &scenario->layout;
    gt_scenario *alone = malloc(sizeof *alone);
    if (!alone)
        return GT_FAIL_MEMORY(error);
    *alone = *scenario;
    if (!options.is_whole)
        put_on_one_device(alone);
    *probe = (gt_probe){.workload = alone->workload};
    if (!options.is_whole && alone->strategy.accumulate > 2)
        alone->strategy.accumulate = 2;
    const gt_architecture *architecture = &scenario->workload.language.architecture;
    int64_t layers =
        options.is_whole ? architecture->layers : layers_to_build(architecture, options.layers);
    json_t *constants = json_pack("{sI sI sI sI sI sb sf}", "LAYERS", (json_int_t)layers, "TP",
                                  (json_int_t)layout->tp, "EP", (json_int_t)layout->ep, "EXPERT_TP",
                                  (json_int_t)gt_expert_tp(layout), "MICRO_BATCHES",
                                  (json_int_t)scenario->strategy.accumulate, "COMPILE",
                                  options.compiles, "SECONDS", options.seconds);
    gt_status status = gt_check_layers(alone, GT_TRANSFORMERS, error);
    if (status == GT_OK)
        status = run_in_folder(alone, options.python, constants, probe, error);
    json_decref(constants);
    free(alone);
    return status;
}
