/* `gradtwin probe`: times a few layers of the real model on one GPU, and writes a stack. */
#include "calibrate_stack.h"
#include "model_args.h"
#include "scenario_args.h"

#include "base/units.h"
#include "base/warn.h"
#include "calibrate/layer_fit.h"
#include "calibrate/stack_slopes.h"
#include "formats/reader.h"
#include "frameworks/probe.h"
#include "record/fields.h"
#include "runtime/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The stack of transformers stands in for one whose model is other code. */
static gt_status load(const cli_args *args, gt_scenario **scenario, json_t *warnings,
                      gt_error *error) {
    GT_TRY(cli_load_scenario(args, args->inputs[0], scenario, error));
    GT_TRY(cli_spare_scenario(cli_value(args, "-o"), *scenario, error));
    const gt_workload *workload = &(*scenario)->workload;
    if (!workload->has_architecture || workload->trains)
        return GT_FAIL_IN(error, gt_place_of((*scenario)->document.root, "workload"),
                          "a probe needs a language model; gradtwin.capture measures any other");
    int framework = workload->language.stack.framework;
    if (framework == GT_TRANSFORMERS || framework == GT_DEEPSPEED)
        return GT_OK;
    if (framework != GT_NO_FRAMEWORK)
        gt_warn(warnings,
                "The probe runs the model of transformers, so its stack is not one of %s. To fit "
                "that, give `gradtwin calibrate` a run.",
                gt_framework_name(framework));
    GT_TRY(cli_reload_with_stack(args, args->inputs[0], gt_framework_name(GT_TRANSFORMERS),
                                 scenario, error));
    /* The Trainer cannot divide a model, so such a job is the user's own code. */
    if (gt_divides_model(&(*scenario)->layout))
        (*scenario)->workload.language.stack.framework = GT_NO_FRAMEWORK;
    return GT_OK;
}

static gt_status read_options(const cli_args *args, gt_probe_options *options, gt_error *error) {
    const char *python = cli_value(args, "--python"), *own = getenv("GRADTWIN_PYTHON");
    double layers = 2;
    *options = (gt_probe_options){.python = python ? python
                                            : own  ? own
                                                   : "python3",
                                  .seconds = 10,
                                  .compiles = cli_value(args, "--compile")};
    GT_TRY(cli_quantity(args, "--layers", GT_OPTION_INTEGER, 1, GT_MAX_LAYERS, &layers, error));
    options->layers = (int64_t)layers;
    return cli_quantity(args, "--time", GT_OPTION_TIME, 0, 3600, &options->seconds, error);
}

static void warn_of_device(const char *device, const gt_gpu *gpu, json_t *warnings) {
    char family[32];
    snprintf(family, sizeof family, "%.*s", (int)strcspn(gpu->name, "- "), gpu->name);
    if (strncmp(device, GT_PROBED_CPU, strlen(GT_PROBED_CPU)) == 0)
        gt_warn(warnings, "PyTorch found no GPU, so this stack describes the CPU.");
    else if (!strcasestr(device, family))
        gt_warn(warnings,
                "The probe ran on %.60s, and the stack gives its times to the scenario's %.60s.",
                device, gpu->name);
}

static json_t *describe_factors(const gt_software_stack *stack) {
    json_t *factors = json_object();
    for (const gt_option *row = gt_stack_options; row->name; row++)
        if (gt_is_probed_factor(row))
            json_object_set_new(factors, row->name,
                                json_real(*(const double *)((const char *)stack + row->offset)));
    return factors;
}

static gt_status predict(gt_scenario *scenario, const gt_software_stack *stack, json_t *document,
                         const char *name, gt_error *error) {
    double step_s;
    gt_memory_need need;
    GT_TRY(gt_simulate_with_stack(scenario, stack, &step_s, NULL, error));
    GT_TRY(gt_find_memory_need(scenario, &need, error));
    json_object_set_new(document, name,
                        json_pack("{sf sf}", "step_s", step_s, "peak_bytes", need.peak.bytes));
    return GT_OK;
}

static gt_status measure(const cli_args *args, gt_scenario *scenario, gt_probe *probe,
                         json_t *document, gt_error *error) {
    const char *path = cli_value(args, "-o");
    gt_software_stack before = scenario->workload.language.stack, after;
    gt_probe_options options;
    GT_TRY(read_options(args, &options, error));
    GT_TRY(cli_check_writable(path, error));
    if (cli_value(args, "--check"))
        GT_TRY(gt_check_whole_run(scenario, error));
    GT_TRY(gt_run_probe(scenario, options, probe, error));
    json_object_set_new(document, "probe", probe->measured);
    GT_TRY(gt_fit_probe(scenario, &probe->workload, probe->measured, &after, error));
    if (path)
        GT_TRY(cli_save_stack(path, &after, error));
    warn_of_device(after.probed_on, &scenario->cluster.groups->gpu,
                   gt_field_at(document, "warnings"));
    json_object_set_new(document, "factors", describe_factors(&after));
    if (cli_value(args, "--check")) {
        options.is_whole = true;
        GT_TRY(gt_run_probe(scenario, options, probe, error));
        json_object_set_new(document, "whole", probe->measured);
    }
    scenario->budget = (gt_budget){0}; /* only the step counts */
    GT_TRY(predict(scenario, &before, document, "before", error));
    GT_TRY(predict(scenario, &after, document, "after", error));
    if (gt_field_at(document, "whole"))
        json_object_update_new(
            document,
            json_pack("{sf sf}", "step_error",
                      gt_field(document, "after.step_s") / gt_field(document, "whole.step_s") - 1,
                      "peak_error",
                      gt_field(document, "after.peak_bytes") /
                              gt_field(document, "whole.peak_bytes") -
                          1));
    return GT_OK;
}

static void print_blocks(const json_t *probe) {
    const json_t *blocks = gt_field_at(probe, "blocks");
    json_t *table = json_pack("[[ssss]]", "part", "forward", "backward", "keeps");
    for (size_t i = 0, head = json_array_size(blocks) - 1; i <= head; i++) {
        const json_t *block = json_array_get(blocks, i);
        json_array_append_new(table, json_pack("[osss]",
                                               i == 0      ? json_string("embedding")
                                               : i == head ? json_string("head and loss")
                                                           : json_sprintf("layer %zu", i),
                                               gt_show_time(gt_field(block, "forward_s")).text,
                                               gt_show_time(gt_field(block, "backward_s")).text,
                                               gt_show_bytes(gt_field(block, "kept_bytes")).text));
    }
    printf("Measured over %.0f steps in %s (%s):\n\n", gt_field(probe, "steps"),
           gt_field_text(probe, "software"), gt_field_text(probe, "device"));
    cli_print_table(table);
    json_decref(table);
    printf("\nTheir update takes %s.\n\n", gt_show_time(gt_field(probe, "update_s")).text);
}

static void print(const json_t *document) {
    static const char *const ROWS[][2] = {
        {"before", "without the probe"}, {"after", "with it"}, {"whole", "really run"}};
    json_t *table = json_pack("[[sss]]", "the whole model", "step", "peak of tensors");
    for (size_t i = 0; i < 3 && gt_field_at(document, ROWS[i][0]); i++) {
        const json_t *row = gt_field_at(document, ROWS[i][0]);
        json_array_append_new(table, json_pack("[sss]", ROWS[i][1],
                                               gt_show_time(gt_field(row, "step_s")).text,
                                               gt_show_bytes(gt_field(row, "peak_bytes")).text));
    }
    print_blocks(gt_field_at(document, "probe"));
    cli_print_table(table);
    json_decref(table);
    if (gt_field_at(document, "whole"))
        printf("\nThe prediction is %+.1f%% off in time, and %+.1f%% in memory.\n",
               100 * gt_field(document, "step_error"), 100 * gt_field(document, "peak_error"));
    cli_print_assumed(document);
}

static gt_status probe(const cli_args *args, gt_error *error) {
    double tolerance = INFINITY;
    GT_TRY(cli_quantity(args, "--tolerance", GT_OPTION_SHARE, 0, 100, &tolerance, error));
    if (!cli_value(args, "--check"))
        GT_TRY(cli_refuse(args, "--tolerance", "without --check", error));
    json_t *warnings = json_array(),
           *document = json_pack("{si so}", "schema", 1, "warnings", warnings);
    json_object_set(document, "assumed", args->assumed);
    gt_scenario *scenario = NULL;
    gt_probe *ran = malloc(sizeof *ran);
    gt_status status = ran ? load(args, &scenario, warnings, error) : GT_FAIL_MEMORY(error);
    if (status == GT_OK)
        status = measure(args, scenario, ran, document, error);
    if (status == GT_OK && args->json)
        cli_print_json(document);
    if (status == GT_OK && !args->json) {
        if (!args->quiet)
            print(document);
        cli_print_warnings(warnings);
        if (cli_value(args, "-o"))
            cli_say_written(args, cli_value(args, "-o"));
    }
    if (status == GT_OK && fabs(gt_field(document, "step_error")) > tolerance)
        status = GT_FAIL(error, GT_ERR_RUN, "the predicted step is %+.1f%% off, past the tolerance",
                         100 * gt_field(document, "step_error"));
    free(ran);
    json_decref(document);
    gt_scenario_destroy(scenario);
    return status;
}

static gt_status run(const cli_args *args, gt_error *error) {
    return cli_with_model(args, true, probe, error);
}

static const cli_flag FLAGS[] = {
    CLI_MODEL_FLAGS,
    CLI_SET_FLAG,
    {"-o", "FILE", "write the stack there, for workload.stack"},
    {"--compile", NULL, "run each layer and the loss under torch.compile"},
    {"--layers", "N", "layers to build, and more if that leaves out a kind (2)"},
    {"--time", "TIME", "how long to time steps for (10s)"},
    {"--check", NULL, "also run the whole model, and compare"},
    {"--tolerance", "SHARE", "with --check: fail if the time is further off than this"},
    {"--python", "PROGRAM", "the Python that has transformers and accelerate"},
    {0}};

const cli_command cli_probe = {
    .name = "probe",
    .usage = "SCENARIO|MODEL",
    .summary = "Time a few layers of the real model on one GPU, to predict it on any number.",
    .examples = "  gradtwin probe job.yaml -o stack.yaml\n"
                "  gradtwin probe Qwen/Qwen3-0.6B --gpus h100 --compile --check\n",
    .flags = FLAGS,
    .min_inputs = 1,
    .max_inputs = 1,
    .run = run};
