/* Makes a scenario of a job's logs, scripts and settings. */
#include "import_job.h"
#include "model_args.h"

#include "base/units.h"
#include "base/warn.h"
#include "import/job.h"
#include "record/fields.h"
#include "scenario/variant.h"

#include <math.h>
#include <unistd.h>

enum { SHOWN_IGNORED = 12 };

/* A config.json among the files is the model. */
static gt_status read_files(import_job *job, gt_job_settings *settings, const char **model,
                            gt_error *error) {
    for (int i = 0; i < job->args->input_count; i++) {
        const char *path = job->args->inputs[i];
        gt_import_format format;
        GT_TRY(cli_spare(job->out, path, error));
        gt_stream_close(job->stream);
        GT_TRY(gt_stream_open(path, &job->stream, error));
        GT_TRY(gt_import_detect(job->stream, &format, error));
        if (format == GT_IMPORT_HUGGING_FACE)
            *model = *model ? *model : path;
        else
            GT_TRY(gt_job_settings_read(settings, job->stream, error));
    }
    return GT_OK;
}

/* From the device's name, or for AMD's from the memory that Primus logs. */
static gt_status name_gpu(gt_imported_job *real, char name[64], gt_error *error) {
    const char *device = gt_setting(real->settings, "device"),
               *memory = gt_setting(real->settings, "hip_memory");
    gt_catalog catalog = {0};
    gt_status status = gt_catalog_load(&catalog, error);
    const char *known =
        status == GT_OK && device ? gt_catalog_gpu_of_device(&catalog, device) : NULL;
    const char *total = memory && strchr(memory, '/') ? strchr(strchr(memory, '/') + 1, '/') : NULL;
    double gib = total ? strtod(total + 1, NULL) : 0;
    snprintf(name, 64, "%s",
             known       ? known
             : gib > 270 ? "mi355x"
             : gib > 220 ? "mi325x"
             : total     ? "mi300x"
                         : "h100");
    if (!known)
        gt_warn(real->assumed, "that the GPU is %s, since no file names one (--gpus)", name);
    gt_catalog_free(&catalog);
    return status;
}

static gt_status describe(import_job *job, gt_imported_job *real, json_t *nodes, gt_error *error) {
    const char *model = cli_value(job->args, "--model"), *gpus = cli_value(job->args, "--gpus"),
               *path = job->args->inputs[0];
    char name[64];
    long count = 0, node_gpus;
    GT_TRY(read_files(job, real->settings, &model, error));
    if (gpus)
        GT_TRY(cli_split_gpus(gpus, name, &count, error));
    real->ranks = count > 1 ? (double)count : 0;
    GT_TRY(gt_describe_job(real, path, error));
    if (!gpus)
        GT_TRY(name_gpu(real, name, error));
    if (!(real->ranks >= 1 && real->ranks <= GT_MAX_RANKS)) {
        real->ranks = 1;
        gt_warn(real->assumed, "one GPU, since no file has their count (--gpus 8x%s)", name);
    }
    if (model) {
        char *whole = realpath(model, NULL);
        if (!whole && access(model, F_OK) == 0)
            return GT_FAIL_AT(error, model, 1, 1,
                              "a scenario names its config.json, so give a file and not a pipe");
        json_object_del(real->workload, "architecture");
        json_object_set_new(real->workload, "model", gt_json_text(whole ? whole : model));
        free(whole);
    }
    if (!json_object_get(real->workload, "model") &&
        !json_object_get(real->workload, "architecture"))
        return GT_FAIL_AT(error, path, 1, 1,
                          "no file names the model; give --model, or its config.json too");
    if (!json_object_get(real->workload, "sequence"))
        gt_warn(real->assumed,
                "the model's usual sequence, since no file has it (workload.sequence)");
    const char *each_node = gt_setting(real->settings, "nproc_per_node");
    node_gpus = each_node ? strtol(each_node, NULL, 10) : 0;
    return cli_describe_nodes(name, (long)real->ranks, nodes, &node_gpus, real->assumed, error);
}

static json_t *measurements(import_job *job, gt_imported_job *real) {
    double peak_bytes = real->settings->peak_bytes;
    for (size_t i = 0; real->step_s > 0 && i < json_array_size(real->assumed); i++)
        if (strstr(json_string_value(json_array_get(real->assumed, i)), "(--gpus"))
            gt_warn(job->options.warnings, "The GPUs are a guess. Give --gpus before you compare "
                                           "the measured step with a prediction.");
    if (gt_setting(real->settings, "ran_out_of_memory"))
        gt_warn(job->options.warnings, "The log shows that the job ran out of memory.");
    if (!(real->step_s > 0))
        return NULL;
    return json_pack("{so so*}", "step_time", json_sprintf("%.6gs", real->step_s), "peak_memory",
                     peak_bytes > 0 ? json_sprintf("%.5gGB", peak_bytes / 1e9) : NULL);
}

static void report(import_job *job, gt_imported_job *real) {
    json_t *ignored = json_array(), *value;
    const char *key;
    json_object_foreach(real->settings->values, key, value) {
        json_array_append(ignored, json_object_get(value, "unread"));
        json_object_del(value, "unread");
    }
    json_object_update_new(job->document,
                           json_pack("{ss ss si so* sO so}", "kind", "scenario", "framework",
                                     real->framework, "ranks", (int)real->ranks, "step_time_s",
                                     real->step_s > 0 ? json_real(real->step_s) : NULL, "assumed",
                                     real->assumed, "ignored", ignored));
    fprintf(job->summary, "Wrote %s: a job in %s on %.0f GPU%s, ", job->out, real->framework,
            real->ranks, real->ranks > 1 ? "s" : "");
    fprintf(job->summary,
            real->step_s > 0 ? "which measured %s a step after warm-up.\n"
                             : "with no measured step.\n",
            gt_show_time(real->step_s).text);
    for (size_t i = 0; i < json_array_size(real->assumed); i++)
        fprintf(job->summary, "%s  %s\n", i ? "" : "Assumed:\n",
                json_string_value(json_array_get(real->assumed, i)));
    size_t count = json_array_size(ignored);
    for (size_t i = 0; i < count && i < SHOWN_IGNORED; i++)
        fprintf(job->summary, "%s%s",
                i ? ", " : "Ignored: ", json_string_value(json_array_get(ignored, i)));
    if (count > 0)
        fprintf(job->summary,
                count > SHOWN_IGNORED ? " and %zu more, which --json lists.\n" : ".\n",
                count - SHOWN_IGNORED);
}

gt_status import_settings(import_job *job, gt_error *error) {
    gt_job_settings settings = gt_job_settings_new();
    gt_imported_job real = {&settings, json_object(), json_object(), json_object(), json_array()};
    json_t *nodes = json_object();
    json_t *root =
        json_pack("{si s{s[o]} so so so}", "steps", 4, "cluster", "nodes", nodes, "workload",
                  real.workload, "parallel", real.parallel, "strategy", real.strategy);
    gt_status status = describe(job, &real, nodes, error);
    json_object_set_new(root, "measured", measurements(job, &real));
    if (gt_setting_has(&settings, "nccl_network", "socket")) {
        json_object_set_new(json_object_get(root, "cluster"), "network",
                            json_pack("{ss}", "transport", "tcp"));
        gt_warn(job->options.warnings,
                "NCCL used sockets and no RDMA, so the scenario has transport: tcp. Their speed "
                "varies widely; calibrate it on nccl-tests.");
    }
    if (json_object_size(real.strategy) == 0)
        json_object_del(root, "strategy");
    char *text = json_dumps(root, 0);
    gt_scenario_source source = {job->out, text};
    gt_scenario *scenario = NULL;
    gt_error cause;
    if (status == GT_OK && gt_scenario_load(&source, NULL, &scenario, &cause) != GT_OK)
        status = GT_FAIL_AT(error, job->args->inputs[0], 1, 1,
                            "these settings make no scenario: %.400s", cause.message);
    if (status == GT_OK)
        status = gt_variant_write(&source, NULL, job->out, error);
    if (status == GT_OK)
        report(job, &real);
    gt_scenario_destroy(scenario);
    free(text);
    json_decref(root);
    json_decref(real.assumed);
    gt_job_settings_free(&settings);
    return status;
}
